"""What a search leaves behind, and the interface of whatever stores it."""

import math
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal

from typing_extensions import TypeVar

from discover.evaluators.results import Gap, Scored
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.tasks import Task
from discover.grammar.language import Language
from discover.grammar.program import Program, Role
from discover.search.policy import POLICY

if typing.TYPE_CHECKING:
    from discover.evaluators.series.scorer import SeriesScorer

S = TypeVar("S", default="SeriesScorer")
Status = Literal["converged", "budget", "interrupted"]
Ending = Status | Literal["rounds"]


@dataclass(frozen=True, eq=False)
class Proposal:
    program: Program
    parent: Scored | None = None
    """The fitted program whose constants it inherits."""
    hints: tuple[Mapping[str, float], ...] = ({},)
    """Starting values by key. Each mapping is a start of its own."""
    regress: bool = False
    """Whether to start the coefficients by regression on the data, not from the parent's rates."""
    fitted: bool = False
    """Whether the hints are already a fit, under an earlier protocol."""
    task: Callable[[typing.Any, Callable[[], bool]], "Proposal"] | None = None
    """A search for a worker to make, given its scorer and `wanted`. What it returns is fitted, and
    `program` only tells tasks apart. It must pickle, and depend on nothing else."""


@dataclass(frozen=True, eq=False)
class Trial:
    scored: Scored
    round: int
    parent: Program | None
    parent_nats: float
    """The parent's total at the time. A much better parent earns the program a second fit."""


@dataclass(frozen=True, eq=False)
class View(Generic[S]):
    """What a proposer sees of the search before a round."""

    scorer: S
    members: Sequence[Scored]
    """The programs to edit now, the most promising first."""
    leaders: Sequence[Scored]
    """The selected program, then the shortest with other kinds of variable. Empty at first."""
    latest: Sequence[Trial]
    """The last round's trials."""
    last_chance: bool
    """Whether the search ends if this round brings no gain: the moment for costly proposals."""
    wanted: Callable[[], bool]
    """Turns false when the budget is spent or the user interrupts."""
    device: str | None = None
    """The torch device that the user named."""
    inherits: bool = False
    """Whether the best programs under an earlier choice of rows are carried over."""

    @property
    def fresh(self) -> bool:
        """Whether there is nothing to go on but the data."""
        return not (self.leaders or self.inherits)

    @property
    def seeds(self) -> list[Scored]:
        """The last round's valid programs that had no parent."""
        return [t.scored for t in self.latest if t.parent is None and not t.scored.fit.failure]

    def is_wordy(self: "View[SeriesScorer]", scored: Scored) -> bool:
        """Whether its many terms may be a long way to write a short law."""
        moving = scored.program.having(Role.LEVEL, Role.POSITION)
        return len(self.scorer.language.law(scored.program)) > POLICY.plain_terms * len(moving)

    @property
    def wants_seeds(self: "View[SeriesScorer]") -> bool:
        """Whether a start from elsewhere may still win. Nothing beats a short law that leaves only
        sensor noise, and where the misses are white, edits get their chance first."""
        if not self.leaders:
            return False
        short = self.settled and not self.is_wordy(self.leaders[0])
        short &= bool(self.scorer.language.law(self.leaders[0].program))
        white = self.scorer.residuals_are_white(self.leaders[0])
        return not (white and (short or not self.last_chance))

    @property
    def wants_bodies(self: "View[SeriesScorer]") -> bool:
        """Whether to try the columns as positions. For one column that is cheap. For several, a
        first-order law with many constants may only be tracing one orbit of theirs."""
        channels = self.scorer.language.channels
        if not self.leaders:
            return channels == 1 and self.fresh
        best = self.leaders[0]
        many = len(best.equations.law_constants) > POLICY.plain_terms * channels
        traced = many and channels > 1 and not best.program.having(Role.POSITION)
        return self.wants_seeds or traced or self.is_wordy(best)

    @property
    def wants_more(self: "View[SeriesScorer]") -> bool:
        """Whether the selected program leaves more than sensor noise, or leans on process noise."""
        selected = self.leaders[0]
        leans = selected.equations.stochastic and self.last_chance
        return leans or not self.scorer.residuals_are_white(selected)

    @property
    def settled(self: "View[SeriesScorer]") -> bool:
        """Whether the selected program leaves only white noise, and has no process noise."""
        calm = (own for own in self.leaders[:1] if not own.equations.stochastic)
        return any(map(self.scorer.residuals_are_white, calm))

    @property
    def nearly_settled(self: "View[SeriesScorer]") -> bool:
        """Or else follows the record so closely that edits may yet rid it of its process noise."""
        if self.settled or not self.leaders or self.wants_more:
            return self.settled
        return 1 - self.scorer.short_run_r2(self.leaders[0]) < POLICY.slight_miss

    @property
    def ripe(self) -> list[Scored]:
        """The selected program, when it is first edited and again before the search ends."""
        return [own for own in self.leaders[:1] if own in self.members or self.last_chance]

    def errand(
        self, work: Callable[..., Iterable["Offer"]], *arguments: object, dear: bool = True
    ) -> "Errand":
        """`work(view, *arguments)`, for any worker. Of the last round it sees only the seeds, and
        the trials of the members and the leaders."""
        own = {*self.members, *self.leaders}
        latest = [trial for trial in self.latest if trial.parent is None or trial.scored in own]
        light = replace(typing.cast(View[None], self), scorer=None, wanted=bool, latest=latest)
        return Errand(work, light, arguments, dear)


@dataclass(frozen=True, eq=False)
class Errand(Task):
    """A part of a proposer's work. What it offers takes its place among the proposals."""

    work: Callable[..., Iterable["Offer"]]
    view: View[typing.Any]
    arguments: tuple[object, ...]
    dear: bool = True

    def run(self, scorer: typing.Any, wanted: Callable[[], bool]) -> list["Offer"]:
        view = replace(self.view, scorer=scorer, wanted=wanted)
        return [*well_formed(scorer.language, self.work(view, *self.arguments))]


Offer = Proposal | Errand
Proposer = Callable[[View[typing.Any]], Iterable[Offer]]


def well_formed(language: Language, offers: Iterable[Offer]) -> Iterator[Offer]:
    """Without the programs that the grammar refuses, even with the user's required terms."""
    for offer in offers:
        if isinstance(offer, Errand) or language.admits(offer.program):
            yield offer
        elif language.admits(whole := offer.program.edited(add=language.knowledge.required)):
            yield replace(offer, program=whole)


@dataclass(frozen=True, eq=False)
class Stage:
    """The part of a search that ran under one protocol."""

    protocol: RowSelection
    rounds: int
    """Finished rounds. Trials of a later round were cut short, and are reused on resuming."""
    trials: Sequence[Trial]


@dataclass(frozen=True, eq=False)
class Entry:
    scored: Scored
    free_run_r2: float
    """NaN if the search has not yet stopped to measure it."""
    forecast_horizon: float = math.nan
    """How far ahead it forecasts, if its free run does not follow the record."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best answer so far."""

    status: Ending
    protocol: RowSelection
    rows_scored: int
    candidates_scored: int
    ladder: tuple[Entry, ...]
    """From the simplest program to the selected one."""
    rivals: tuple[Entry, ...]
    """The next shortest programs."""
    unproven: tuple[Entry, ...]
    """Programs with a shorter score than the selected one, whose gain did not pass the tests."""
    compared: tuple[Entry | None, ...] = ()
    """The user's own equations, in order. None for one that could not be fitted."""
    gaps: tuple[Gap, ...] = ()


class Journal(typing.Protocol):
    def stages(self) -> Sequence[Stage]: ...

    def outcome(self) -> Outcome | None: ...

    def conclude(self, outcome: Outcome) -> None:
        """Store an outcome, and nothing that a later search would go on from."""

    def record(self, index: int, stage: Stage, outcome: Outcome | None) -> None:
        """Atomically add `stage.trials` to the stage at `index`, and store any outcome."""
