"""A program lowered to a state-space model. It stands alone: using it needs no module."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from discover.grammar.expr import ZERO, Expr

Dimension = tuple[tuple[str, float], ...]
"""Powers of the base units "t", "x<slot>" and "u<input>". The base "?" marks an unknown unit."""


class Domain(StrEnum):
    """How a constant's value follows from θ, the number that is fitted, and θ's prior."""

    REAL = "real"
    """centre + size θ, with θ Cauchy."""
    NONNEGATIVE = "nonnegative"
    """size θ, with θ half-Cauchy."""
    POSITIVE = "positive"
    """size exp θ, with θ normal."""
    NOISE = "noise"
    """A standard deviation: as POSITIVE, with a wider prior."""


@dataclass(frozen=True)
class Constant:
    key: str
    """The same in every program that holds this constant. Warm starts go by it."""
    name: str
    slot: int
    """The slot that it belongs to, which tells namesakes apart."""
    meaning: str
    domain: Domain
    size: float
    dimension: Dimension
    centre: float = 0.0
    starts: tuple[float, ...] = (0.0,)
    """Values of θ to try when no parent supplies one."""
    most: float | None = None
    """A value above which the term would be another law in disguise."""
    linear: bool = False
    """Whether it multiplies a whole term."""
    spectral: bool = False
    """Whether it is a frequency, to be started from the peaks of the parent's residuals."""

    @property
    def leaf(self) -> Expr:
        return Expr("constant", label=self.key)


def variable(index: int) -> Expr:
    """2 slot for a slot's value, 2 slot + 1 for its velocity, and -1 - j for input j."""
    return Expr("state", label=index) if index >= 0 else Expr("input", label=-1 - index)


def rate_of(state: int) -> Expr:
    return Expr("rate", label=state)


@dataclass(frozen=True)
class Equations:
    family: str
    states: tuple[int, ...]
    """As `variable` numbers them."""
    rates: tuple[Expr, ...]
    diffusion: tuple[Expr, ...]
    """For each state, the variance that process noise adds in unit time."""
    sensed: tuple[int, ...]
    """For each channel, its index in `states`."""
    absolute: tuple[Expr, ...]
    """For each channel, the noise variance."""
    relative: tuple[Expr, ...]
    """For each channel, the noise variance per squared signal."""
    between: tuple[str, ...]
    """For each input, what it does between samples: held, linear or cubic."""
    rezeroed: tuple[int, ...]
    """The channels whose sensor has a zero of its own in each run. `rates` are for a zero of 0."""
    energy: Expr
    """Per unit mass of the first degree of freedom. Zero when there is none."""
    constants: tuple[Constant, ...]
    coupled: tuple[Expr, ...] = ()
    """For reading, when bodies share inertia: `rates` with the others' accelerations left in."""

    @property
    def stochastic(self) -> bool:
        """Whether any noise enters the motion itself."""
        return any(e != ZERO for e in self.diffusion)

    def to_json(self) -> dict[str, Any]:
        trees = {name: [e.to_json() for e in getattr(self, name)] for name in _EXPRESSIONS}
        constants = [vars(constant) for constant in self.constants]
        return vars(self) | trees | {"energy": self.energy.to_json(), "constants": constants}

    @staticmethod
    def from_json(tree: dict[str, Any]) -> "Equations":
        fields: dict[str, Any] = {n: tuple(map(Expr.from_json, tree[n])) for n in _EXPRESSIONS}
        fields |= {name: tuple(tree[name]) for name in ("states", "sensed", "between", "rezeroed")}
        return Equations(
            energy=Expr.from_json(tree["energy"]),
            family=tree["family"],
            constants=tuple(map(_constant, tree["constants"])),
            **fields,
        )


_EXPRESSIONS = ("rates", "diffusion", "absolute", "relative", "coupled")


def _constant(tree: dict[str, Any]) -> Constant:
    typed: dict[str, Any] = {
        "domain": Domain(tree["domain"]),
        "dimension": tuple(map(tuple, tree["dimension"])),
        "starts": tuple(tree["starts"]),
    }
    return Constant(**tree | typed)
