"""A program lowered to a state-space model. It stands alone: using it needs no module."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from discover.grammar.expr import ZERO, Expr
from discover.grammar.variables import Variable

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
    FRACTION = "fraction"
    """exp(-θ), with θ half-Cauchy. A fit may rest at the bound, 1."""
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
    least: float | None = None
    linear: bool = False
    """Whether it multiplies a whole term."""
    spectral: bool = False
    """Whether it is a frequency, to be started from the peaks of the parent's residuals."""

    @property
    def leaf(self) -> Expr:
        return Expr("constant", label=self.key)

    @property
    def term(self) -> str:
        return term_of(self.key)


def sized(
    key: str, name: str, meaning: str, domain: Domain, size: float = 1.0, centre: float = 0.0
) -> Constant:
    """A constant of a law without states, whose unit is not worked out."""
    return Constant(key, name, 0, meaning, domain, size, (("?", 1.0),), centre)


def term_of(key: str) -> str:
    """The term that a constant's key belongs to, as text."""
    return key.rpartition("/")[0]


MARK = "\ue000"


def marked(name: str | int) -> str:
    """In a statement: a constant by its key, or a `Variable`."""
    return f"{MARK}{name}{MARK}"


def rate_of(state: int) -> Expr:
    return Expr("rate", label=state)


@dataclass(frozen=True)
class Readout:
    """A channel that has no state of its own, and reads gain × another's state + offset."""

    channel: int
    gain: Expr
    offset: Expr
    beside: int = -1
    """If not negative, the map holds only in rows that have a value of this channel too."""


@dataclass(frozen=True)
class Flow:
    """A constant that runs with a context Λ: dg / d ln Λ = beta, written in the constant's leaf."""

    key: str
    input: int
    beta: Expr


@dataclass(frozen=True)
class Equations:
    family: str
    states: tuple[Variable, ...]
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
    """For reading: `rates` with other bodies' accelerations left in, or with impacts left out."""
    centred: tuple[int, ...] = ()
    """The channels whose zero is fitted."""
    readouts: tuple[Readout, ...] = ()
    counted: tuple[int, ...] = ()
    """The channels that count objects, and so are whole numbers without having been rounded."""
    flows: tuple[Flow, ...] = ()
    statement: tuple[str, ...] = ()
    """Lines that say what `rates` cannot, with `marked` names. Without states, the whole law."""
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Words for the terms of a law without states, by the term as text."""
    names: tuple[str, ...] = ()
    """What such a law calls its own variables, or a machine its states."""

    @staticmethod
    def stated(
        family: str, lines: Iterable[str], constants: Iterable[Constant], labels: Mapping[str, str],
        names: Iterable[str] = (),
    ) -> "Equations":  # fmt: skip
        """A law that is no state-space model."""
        empty = Equations(family, (), (), (), (), (), (), (), (), ZERO, tuple(constants))
        return replace(empty, statement=tuple(lines), labels=labels, names=tuple(names))

    @property
    def stochastic(self) -> bool:
        """Whether any noise enters the motion itself."""
        return any(e != ZERO for e in self.diffusion)

    @property
    def own(self) -> dict[int, int]:
        """The channels that are a state themselves, each with its index in `states`."""
        reading = {readout.channel for readout in self.readouts}
        return {c: place for c, place in enumerate(self.sensed) if c not in reading}
