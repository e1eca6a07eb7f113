"""Scoring for data that no Kalman filter reads: each layout brings a likelihood of its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints, Run, spans
from discover.evaluators.fit import Starts, Wanted
from discover.evaluators.prior import Prior, parameter_nats
from discover.evaluators.results import ONE_SIDED_95, Contrast, Fit, Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.code import structure_nats
from discover.grammar.language import Language
from discover.grammar.model import Model
from discover.grammar.program import Program

GIVEN_ROWS = 50
"""The rows from which a free run takes its start, unless told otherwise."""


@dataclass(frozen=True, eq=False)
class Assessment:
    """How a fitted program, with its constants frozen, predicts some runs."""

    nats: Floats
    """The log loss of each run."""
    values: Ints
    """How many values each run has scored."""
    residuals: Floats
    """(step, series): white and of unit variance if the program is right. NaN parts sequences."""

    @staticmethod
    def of(
        dataset: Dataset, owners: Ints, nats: Floats, values: Floats, residuals: Floats
    ) -> "Assessment":
        """From the loss and the values of some parts, and the run that owns each part."""
        counts = by_run(dataset, owners, values).round().astype(np.int64)
        return Assessment(by_run(dataset, owners, nats), counts, residuals)


@dataclass(frozen=True, eq=False)
class Linearised:
    """A program's view of some data, in units of its noise."""

    residuals: Floats
    slopes: Any
    """(value, constant), dense or sparse: by θ, the unit-free form of the constants."""
    prior: Prior
    theta: Floats


@dataclass(frozen=True, eq=False)
class Request:
    """What a free run is asked for."""

    dataset: Dataset
    """It gives the times, inputs and context."""
    recorded: Dataset
    """Its first `given` rows give the start, under the law and context of `recorder`."""
    recorder: Scored
    given: int
    until: float | None


@dataclass(frozen=True, eq=False)
class Forecast:
    runs: Sequence[Mapping[str, Any]]
    """Each run's columns by name."""
    diverged_at: float | None = None


class DirectScorer(ABC):
    """Scores programs on one dataset. Safe to share between threads."""

    block_rows = 1
    """The fewest rows of a block that counts as a unit of evidence."""
    control_name: str

    def __init__(
        self,
        language: Language,
        dataset: Dataset,
        protocol: RowSelection,
        device: str | None = None,
        replayed: Dataset | None = None,
    ) -> None:
        self.language, self.dataset, self.protocol = language, dataset, protocol
        self.device, self.replayed = device, replayed or dataset

    @staticmethod  # noqa: B027
    def warm_up() -> None:
        """Compile any kernels, or load them from disk, so that no budget is charged for it."""

    @abstractmethod
    def lower(self, program: Program) -> Model:
        """The program's family, constants and statement."""

    @abstractmethod
    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        """`bar` is the data nats beyond which the result need not be exact."""

    @abstractmethod
    def assess(self, scored: Scored, dataset: Dataset) -> Assessment: ...

    @abstractmethod
    def control(self, train: Dataset, test: Dataset) -> Floats:
        """The log loss on each run of `test` of a predictor with no law, on the same values."""

    @abstractmethod
    def predict(self, scored: Scored, request: Request) -> Forecast: ...

    def contrasts(self, selected: Scored) -> Iterator[Contrast]:
        """Comparisons beyond those of the lifts."""
        return iter(())

    def contexts(self, program: Program) -> set[int]:
        """The contexts that the law depends on."""
        return set()

    def energy_drift(self, scored: Scored) -> float | None:
        """The largest relative change of the energy in a free run without ports and drives."""
        return None

    def errors(self, scored: Scored) -> Mapping[str, float]:
        """The standard errors to report for the selected program."""
        return scored.fit.errors

    @cached_property
    def rows_scored(self) -> int:
        return sum(int(run.complete.sum()) for run in self.dataset.runs)

    @property
    def count(self) -> int:
        return self.rows_scored

    @cached_property
    def values_scored(self) -> int:
        """The numbers that the likelihood codes."""
        return self.rows_scored * sum(math.prod(c.shape) for c in self.dataset.observed)

    def constant_count(self, program: Program, equations: Model) -> int:
        """Those that are free, where the statement shows more or fewer."""
        return len(equations.constants)

    def structure_nats(self, program: Program) -> float:
        return structure_nats(self.language, program)

    def score(
        self, program: Program, equations: Model, starts: Starts, bar_nats: float = math.inf,
        wanted: Wanted = lambda: True,
    ) -> Scored:  # fmt: skip
        structure = self.structure_nats(program)
        parameters = parameter_nats(self.constant_count(program, equations), self.values_scored)
        with np.errstate(all="ignore"):
            fit = self.fit(program, equations, starts, bar_nats - structure - parameters, wanted)
        return Scored(program, equations, fit, structure, parameters)

    def gain_bound(self, simpler: Scored, richer: Scored) -> float:
        return gain_bound(simpler, richer)

    def residuals_are_white(self, scored: Scored) -> bool:
        return False

    def is_solver_error(self, simpler: Scored, richer: Scored) -> bool:
        return False

    def latent_part_count(self, scored: Scored) -> int:
        """How many parts may only be mopping up something that the grammar lacks."""
        return 0

    def free_run_r2(self, scored: Scored) -> float:
        """Of what `predict` gives for the scorer's own data."""
        return math.nan

    def forecast_horizon(self, scored: Scored) -> float:
        return math.nan

    def short_run_r2(self, scored: Scored) -> float:
        """Of a few short free runs, which are cheap enough for selection to compare."""
        return math.nan


def gain_bound(simpler: Scored, richer: Scored, design_effect: float = 1.0) -> float:
    """A gain of G nats in independent values is half a noncentral χ², of variance about 2G."""
    variance = 2 * abs(simpler.fit.data_nats - richer.fit.data_nats) * design_effect
    return simpler.total_nats - richer.total_nats - ONE_SIDED_95 * math.sqrt(variance)


def stretches(dataset: Dataset) -> list[Run]:
    """The unbroken stretches of complete rows."""
    return [run.take(slice(*span)) for run in dataset.runs for span in spans(run.complete)]


def blocks(runs: Sequence[Run], wanted: int, fewest_rows: int) -> tuple[list[Run], list[bool]]:
    """The runs, with long ones cut until there are enough, and whether each follows the last."""
    sizes, cuts = np.array([len(run) for run in runs]), np.ones(len(runs), dtype=int)
    while cuts.sum() < wanted and (room := cuts < sizes // fewest_rows).any():
        cuts[np.argmax(room * sizes / (cuts + 1))] += 1
    parts = [
        (run.take(rows), place > 0)
        for run, count in zip(runs, cuts, strict=True)
        for place, rows in enumerate(np.array_split(np.arange(len(run)), count))
    ]
    return [run for run, _ in parts], [follows for _, follows in parts]


def complete(dataset: Dataset) -> list[Run]:
    """Each run's complete rows."""
    return [run.take(run.complete) for run in dataset.runs]


def owners_of(runs: Sequence[Run]) -> Ints:
    """For the rows of all these runs, the run that each is from."""
    return np.repeat(range(len(runs)), [len(run) for run in runs])


def by_run(dataset: Dataset, owners: Ints, amounts: Floats) -> Floats:
    return np.bincount(owners, amounts, len(dataset.runs)).astype(np.float64)


def printable(labels: Sequence[str]) -> list[str]:
    return ["".join(c if c.isprintable() else "?" for c in label) for label in labels]


def gaussian_nats(squares: Floats, count: Floats | float, variance: Floats | float) -> Floats:
    """The log loss of `count` normal values whose squares sum to `squares`."""
    return np.asarray(0.5 * (count * np.log(2 * math.pi * variance) + squares / variance))


def series(parts: Sequence[Floats]) -> Floats:
    """Sequences of residuals one after another, parted by a row of NaN."""
    tables = [np.reshape(part, (len(part), -1)) for part in parts if len(part)]
    parted = [np.pad(table, ((0, 1), (0, 0)), constant_values=np.nan) for table in tables]
    return np.concatenate(parted) if parted else np.empty((0, 1))
