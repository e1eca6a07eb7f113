"""Find the shortest law that predicts a set of measurements."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discover.api import load, peek, run
    from discover.grammar.errors import DiscoverError, Diverged
    from discover.law import Law
    from discover.study import Study

__all__ = ["DiscoverError", "Diverged", "Law", "Study", "load", "peek", "run"]

_HOMES = {
    "DiscoverError": "grammar.errors",
    "Diverged": "grammar.errors",
    "Law": "law",
    "Study": "study",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `discover --help` need not load the numerical libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'discover' has no attribute {name!r}")
    return getattr(importlib.import_module(f"discover.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
