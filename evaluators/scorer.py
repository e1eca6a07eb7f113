"""What a search needs of any likelihood, and of the choice of the rows that it scores."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Contrast, Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.language import Language
from discover.grammar.model import Model
from discover.grammar.program import Program


class Scorer(Protocol):
    """Scores programs on one dataset under one row selection. Safe to share between threads.

    A worker builds its own, as `ScorerClass` says.
    """

    language: Language
    dataset: Dataset
    replayed: Dataset
    """The dataset with its sealed inputs too, for free runs."""
    protocol: RowSelection
    device: str | None

    @property
    def count(self) -> int:
        """How many values a gain is spread over."""

    @property
    def rows_scored(self) -> int: ...

    def lower(self, program: Program) -> Model: ...

    def score(
        self,
        program: Program,
        equations: Model,
        starts: Sequence[Mapping[str, float]],
        bar_nats: float = math.inf,
        wanted: Callable[[], bool] = ...,
    ) -> Scored:
        """Fit from the best of `starts`. A total beyond `bar_nats` need not be exact."""

    def gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """A one-sided 95% bound on the nats that `richer` saves."""

    def residuals_are_white(self, scored: Scored) -> bool:
        """Whether nothing is left for a longer program to explain."""

    def is_solver_error(self, simpler: Scored, richer: Scored) -> bool:
        """Whether the data look simulated, and `richer` only follows their solver's errors."""

    def latent_part_count(self, scored: Scored) -> int:
        """How many parts are unseen, and so may only be mopping up what the grammar lacks."""

    def short_run_r2(self, scored: Scored) -> float:
        """Of free runs that are cheap enough for selection to compare. NaN if there are none."""

    def free_run_r2(self, scored: Scored) -> float:
        """Of what `simulate` gives for the scorer's own data. NaN if that means nothing."""

    def forecast_horizon(self, scored: Scored) -> float:
        """How far ahead a law forecasts whose free run loses the record. NaN if unknown."""

    def contrasts(self, selected: Scored) -> Iterator[Contrast]:
        """Comparisons beyond those of the lifts."""

    def errors(self, scored: Scored) -> Mapping[str, float]:
        """The standard errors to report, which may be wider than the fit's own."""


class ScorerClass(Protocol):
    def __call__(
        self, language: Language, dataset: Dataset, protocol: RowSelection, *,
        device: str | None = None, replayed: Dataset | None = None,
    ) -> Scorer:  # fmt: skip
        ...

    def warm_up(self) -> None:
        """Compile any kernels, or load them from disk, so that no budget is charged for it."""


S_contra = TypeVar("S_contra", bound=Scorer, contravariant=True)


class Preparation(Protocol[S_contra]):
    """Chooses the rows that a search scores, from the unsealed data."""

    def every_row(self, dataset: Dataset) -> RowSelection:
        """A selection that leaves nothing out, and so needs no fit."""

    def survey(self, scorer: S_contra) -> RowSelection:
        """The selection that a search starts with, given the scorer of `every_row`."""

    def refined(self, scorer: S_contra, selected: Scored) -> RowSelection | None:
        """One with more rows, if this law shows that the survey was too careful."""

    def when_stalled(self, scorer: S_contra, selected: Scored) -> RowSelection | None:
        """One with more rows, which may show what this law still lacks."""

    def is_long(self, scorer: S_contra) -> bool:
        """Whether the search sees only a part of the data, so that `in_full` may give more."""

    def in_full(self, scorer: S_contra, selected: Scored) -> RowSelection | None:
        """The selection for the finalists' last pass."""
