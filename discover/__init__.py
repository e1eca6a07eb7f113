"""Find the shortest law that predicts a set of measurements."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from discover.api import load, peek, run
    from discover.batches.running import batch
    from discover.exploring import explore
    from discover.extend.checking import Check, check_module
    from discover.extend.listing import modules
    from discover.extend.sampling import Experiment, list_worlds, sample_world
    from discover.grammar.errors import DiscoverError, Diverged
    from discover.law import Law
    from discover.regressor import Regressor as Regressor
    from discover.study import Study

__all__ = [
    "Check", "DiscoverError", "Diverged", "Experiment", "Law", "Study", "batch", "check_module",
    "explore", "list_worlds", "load", "modules", "peek", "run", "sample_world",
]  # fmt: skip

_HOMES = {
    "batches.running": ("batch",),
    "extend.checking": ("Check", "check_module"),
    "extend.listing": ("modules",),
    "extend.sampling": ("Experiment", "list_worlds", "sample_world"),
    "exploring": ("explore",),
    "grammar.errors": ("DiscoverError", "Diverged"),
    "law": ("Law",),
    "regressor": ("Regressor",),
    "study": ("Study",),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `discover --help` need not load the numerical libraries."""
    if name not in (*__all__, "Regressor"):  # `import *` must work without scikit-learn
        raise AttributeError(f"module 'discover' has no attribute {name!r}")
    home = next((home for home, names in _HOMES.items() if name in names), "api")
    return getattr(importlib.import_module(f"discover.{home}"), name)


def __dir__() -> list[str]:
    return __all__
