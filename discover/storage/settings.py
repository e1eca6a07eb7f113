"""What the user asked of a search, as far as it is fixed for the life of a study."""

import math
import re
from dataclasses import dataclass, field

from discover.audit.seal import Seal
from discover.columns import Columns
from discover.grammar.errors import DiscoverError

_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Physics:
    """What the user knows, as they wrote it."""

    start: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    compare: tuple[str, ...] = ()
    fix: tuple[tuple[str, float], ...] = ()
    guess: tuple[tuple[str, float], ...] = ()
    factor: tuple[str, ...] = ()
    initial: tuple[tuple[str, str], ...] = ()
    per_run: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    columns: Columns
    seed: int
    holdout: float
    seal: Seal
    set_aside: tuple[tuple[str, str], ...]
    """Columns that were left out, each with the reason."""
    physics: Physics = field(default_factory=Physics)
    plugin_modules: tuple[str, ...] = ()
    """The names of the module types that plug-ins added. Nothing is ever loaded by them."""
    notes: tuple[str, ...] = ()
    """Each guess that the reader made, and everything that it skipped."""
    known_inputs: tuple[str, ...] = ()
    """The inputs that the search sees in sealed rows too."""
    unsealed_because: str = ""
    """Why the default holdout was not taken."""
    repeats: tuple[int, ...] = ()
    """The runs that only repeat another. Nothing is fitted to them, and none is sealed."""


def seconds(budget: float | str) -> float:
    """A number of seconds, or text such as 90s, 5m or 1h."""
    found = re.fullmatch(
        r"([0-9.]+(?:e[+-]?\d+)?|inf)\s*(ms|s|min|m|h|)", str(budget).strip().lower()
    )
    try:
        value = float(found[1]) * _SECONDS[found[2]] if found else math.nan
    except ValueError:
        value = math.nan
    if not value > 0:
        raise DiscoverError(
            f"--budget takes a time above zero such as 30s, 5m or 1h, not {budget!r}"
        )
    return value
