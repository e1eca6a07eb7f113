"""The free constants of a model."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from discover.grammar.expr import Expr

Dimension = tuple[tuple[str, float], ...]
"""Powers of the base units "t", "x<slot>" and "u<input>". The base "?" marks an unknown unit."""


class Support(StrEnum):
    """How a constant's value follows from θ, the number that is fitted, and θ's prior."""

    REAL = "real"
    """centre + size θ, with θ Cauchy."""
    NONNEGATIVE = "nonnegative"
    """size θ, with θ half-Cauchy."""
    POSITIVE = "positive"
    """size exp θ, with θ normal."""
    FRACTION = "fraction"
    """exp(-θ), with θ half-Cauchy. A fit may rest at the bound, 1."""
    NOISE = "noise"
    """A standard deviation: as POSITIVE, with a wider prior."""
    UNKNOWN = "unknown"
    """size sinh θ, with θ normal and very wide: either sign, and any decade above `size`."""


@dataclass(frozen=True)
class Constant:
    key: str
    """The same in every program that holds this constant. Warm starts go by it."""
    name: str
    slot: int
    """The slot that it belongs to, which tells namesakes apart."""
    meaning: str
    domain: Support
    size: float
    dimension: Dimension
    centre: float = 0.0
    starts: tuple[float, ...] = (0.0,)
    """Values of θ to try when no parent supplies one."""
    most: float | None = None
    """A value above which the term would be another law in disguise."""
    least: float | None = None
    linear: bool = False
    """Whether it multiplies a whole term."""
    spectral: bool = False
    """Whether it is a frequency, to be started from the peaks of the parent's residuals."""

    @property
    def leaf(self) -> Expr:
        return _leaf(self.key)

    @property
    def term(self) -> str:
        return term_of(self.key)


@lru_cache(10_000)
def _leaf(key: str) -> Expr:
    return Expr("constant", label=key)


def sized(
    key: str, name: str, meaning: str, domain: Support, size: float = 1.0, centre: float = 0.0
) -> Constant:
    """A constant of a law without states, whose unit is not worked out."""
    return Constant(key, name, 0, meaning, domain, size, (("?", 1.0),), centre)


def term_of(key: str) -> str:
    """The term that a constant's key belongs to, as text."""
    return key.rpartition("/")[0]
