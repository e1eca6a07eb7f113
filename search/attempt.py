"""The unit of work: fit and score one proposal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

from discover.evaluators.fit import Abandoned
from discover.evaluators.results import Fit, Scored
from discover.evaluators.row_selection import EDITION
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.scorer import BLOCK_ENDS, SeriesScorer
from discover.evaluators.tasks import Task
from discover.grammar.errors import DiscoverError
from discover.grammar.model import Model
from discover.search.records import Proposal, Trial
from discover.search.starts import warm_starts

_NO_EQUATIONS = Model.stated("none", (), (), {})


@dataclass(frozen=True, eq=False)
class Attempt(Task):
    proposal: Proposal
    round: int = 0
    bar_nats: float = math.inf

    def run(self, scorer: Scorer, wanted: Callable[[], bool]) -> Trial:
        return attempt(scorer, self.proposal, self.round, self.bar_nats, wanted)

    @property
    def dear(self) -> bool:
        return self.proposal.task is not None


def attempt(
    scorer: Scorer, proposal: Proposal, round: int, bar_nats: float, wanted: Callable[[], bool]
) -> Trial:
    """The result depends on nothing but the arguments. Raises `Abandoned` when not `wanted`.

    Whatever else goes wrong, in a plug-in too, makes a failed trial.
    """
    try:
        proposal = proposal.task(scorer, wanted) if proposal.task else proposal
        equations = scorer.lower(proposal.program)
        if not wanted():
            raise Abandoned
        starts = _starts(scorer, proposal, equations, wanted)
        scored = scorer.score(proposal.program, equations, starts, bar_nats, wanted)
    except Abandoned:
        raise
    except DiscoverError as error:
        return failed(proposal, round, str(error))
    except (Exception, SystemExit) as error:
        return failed(proposal, round, f"the fit failed: {type(error).__name__}: {error}")
    if not (scored.fit.failure or math.isfinite(scored.total_nats)):
        return failed(proposal, round, "its score overflows")
    return _trial(proposal, round, scored)


def up_to_date(scorer: Scorer, stored: Scored) -> Scored:
    """A program that was stored under the scorer's protocol, with nats that compare with new ones.

    Under an earlier edition of the score, it is fitted again from its stored constants.
    """
    if scorer.protocol.edition == EDITION:
        return stored
    proposal = Proposal(stored.program, hints=(stored.fit.values,), fitted=True)
    scored = attempt(scorer, proposal, 0, math.inf, lambda: True).scored
    if scored.fit.failure:
        raise DiscoverError(
            f"a program from an earlier release cannot be scored again: {scored.fit.failure}; "
            "`discover resume` brings the study up to date"
        )
    return scored


@singledispatch
def _starts(
    scorer: Scorer, proposal: Proposal, equations: Model, wanted: Callable[[], bool]
) -> list[dict[str, float]]:
    """What the parent has, under each hint. A kind of scorer may know better."""
    inherited = proposal.parent.fit.values if proposal.parent else {}
    return [{**inherited, **hint} for hint in proposal.hints]


@_starts.register
def _series_starts(
    scorer: SeriesScorer, proposal: Proposal, equations: Model, wanted: Callable[[], bool]
) -> list[dict[str, float]]:
    starts = warm_starts(scorer, proposal, equations)
    if proposal.parent is None and not proposal.fitted:
        # Rough fits to the first rows lead a start in. Process noise leaves few false minima.
        ends = BLOCK_ENDS[1:2] if equations.stochastic else BLOCK_ENDS[:-1]
        heads = (scorer.blocks(equations, start, wanted, ends, -math.inf) for start in starts)
        starts += [dict(fit.values) for own in [*heads] for fit in own[-1:] if fit.values]
    return starts


def failed(proposal: Proposal, round: int, reason: str) -> Trial:
    """The record of a proposal that has no score, and may not even have equations."""
    fit = Fit({}, {}, math.inf, " ".join(reason.split()))
    return _trial(proposal, round, Scored(proposal.program, _NO_EQUATIONS, fit, 0.0, 0.0))


def _trial(proposal: Proposal, round: int, scored: Scored) -> Trial:
    if proposal.parent is None:
        return Trial(scored, round, None, math.inf)
    return Trial(scored, round, proposal.parent.program, proposal.parent.total_nats)
