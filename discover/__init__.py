"""Find the shortest law that predicts a set of measurements."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discover.api import load, peek, run
    from discover.checking import Check, check_module
    from discover.exploring import explore
    from discover.grammar.errors import DiscoverError, Diverged
    from discover.law import Law
    from discover.listing import modules
    from discover.sampling import Experiment, list_worlds, sample_world
    from discover.study import Study

__all__ = [
    "Check", "DiscoverError", "Diverged", "Experiment", "Law", "Study", "check_module",
    "explore", "list_worlds", "load", "modules", "peek", "run", "sample_world",
]  # fmt: skip

_HOMES = {
    "Check": "checking", "check_module": "checking", "DiscoverError": "grammar.errors",
    "Diverged": "grammar.errors", "Experiment": "sampling", "list_worlds": "sampling",
    "sample_world": "sampling", "Law": "law", "Study": "study", "modules": "listing",
    "explore": "exploring",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    """Import on first use, so that `discover --help` need not load the numerical libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'discover' has no attribute {name!r}")
    return getattr(importlib.import_module(f"discover.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
