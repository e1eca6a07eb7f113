"""What scoring a program gives. Reading these needs no compiled code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from discover.grammar.model import Model
from discover.grammar.program import Program

ONE_SIDED_95 = 1.645
FOLLOWING_R2 = 0.5
"""A free run or a forecast with a lower R² than this no longer follows the record."""


@dataclass(frozen=True)
class Fit:
    values: Mapping[str, float]
    """By `Constant.key`, in the user's units."""
    errors: Mapping[str, float]
    data_nats: float
    """-log of the probability of the scored values, averaged over the constants' prior."""
    failure: str = ""
    """Why the program cannot be selected, if it cannot."""


@dataclass(frozen=True, eq=False)
class Scored:
    program: Program
    equations: Model = field(repr=False)
    fit: Fit
    structure_nats: float
    parameter_nats: float

    @property
    def code_nats(self) -> float:
        return self.structure_nats + self.parameter_nats

    @property
    def total_nats(self) -> float:
        return self.fit.data_nats + self.code_nats


@dataclass(frozen=True, eq=False)
class Gap:
    """The shortest program of a richer class against the shortest of the class that it lifts."""

    name: str
    meaning: str
    lifted: Scored
    base: Scored
    lower_nats: float
    """A one-sided 95% bound on `nats`."""

    @property
    def nats(self) -> float:
        return self.base.total_nats - self.lifted.total_nats


@dataclass(frozen=True, eq=False)
class Contrast:
    """Two classes of programs whose shortest members are to be compared."""

    name: str
    meaning: str
    lifted: Callable[[Scored], bool]
    base: Callable[[Scored], bool]
