"""What a review leaves in the study. Reading it needs no compiled code."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from discover.audit.alarms.alarm import Alarm
from discover.grammar.program import Program


@dataclass(frozen=True)
class Candidate:
    program: Program
    change: str
    """Its difference from the selected program. Empty for that program itself."""
    nats: float
    """Its score less the shortest."""


@dataclass(frozen=True)
class CandidateSet:
    """The programs that the data cannot rule out, the selected one first."""

    members: tuple[Candidate, ...]
    threshold_nats: float
    assumption: str


@dataclass(frozen=True)
class BicRow:
    """One program beside the selected one. Negative differences favour it."""

    program: Program
    change: str
    constants: int
    delta_bic: float
    delta_nats: float


@dataclass(frozen=True)
class Part:
    """What a part of the selected program saves, against the best program that lacks it."""

    kind: Literal["term", "object", "attribute", "concept"]
    name: str
    gain_nats: float | None
    """None if no program could be fitted without it."""


@dataclass(frozen=True)
class Symmetry:
    """A continuous family of maps that carry the selected program's motions into one another."""

    name: str
    generator: str
    equivariance: float
    """How far the rates fail to follow a finite map, as a share of their size."""
    cocycle: float
    """How far two routes of maps and motions end apart, as a share of the data's spread."""
    paired_nats: float | None
    """The loss a value when the data are mapped to another observer's, if they can be."""
    conserved: str = ""
    """Noether's quantity, if the law has an energy and nothing that changes it."""
    formula: str = ""
    drift: float | None = None
    """Its scatter between separate stretches of the data, as a share of its size."""


MISFITS = ("residuals", "drift", "fit-gap")
"""The alarms which say that the law leaves a pattern in the data."""
SLIGHT = 0.1
"""In spreads of the data: a forecast that moves by less has barely moved."""


@dataclass(frozen=True)
class Outlook:
    """How far off the selected law's forecasts may be, as RMS distances in spreads of the data."""

    miss: float
    """Of its free runs from the data, beyond the sensors' white noise."""
    doubt: float
    """A little beyond the data, from the errors of its constants and from the live rivals."""
    rival: str = ""
    """The one that adds the most doubt, by its difference from the selected law."""
    where: str = ""
    """The start or the row at which they differ most, in words."""
    leeway: float = 0.0
    """Of a formula that the search found: how far a correction that the rows allow may move it."""


@dataclass(frozen=True)
class Review:
    alarms: tuple[Alarm, ...]
    errors: Mapping[str, float]
    """The selected program's standard errors by `Constant.key`, never below those of its fit."""
    candidates: CandidateSet
    bic: tuple[BicRow, ...]
    """The selected program first. Empty if the check was not run."""
    parts: tuple[Part, ...] = ()
    symmetries: tuple[Symmetry, ...] = ()
    energy_drift: float | None = None
    """Of a law of fields, in a free run without its ports and drives."""
    outlook: Outlook | None = None
    correlations: tuple[tuple[float, ...], ...] = ()
    """Between the selected program's constants, in their order."""
    lyapunov: tuple[float, float] | None = None
    """If the law is chaotic, its largest exponent and that estimate's standard error."""
