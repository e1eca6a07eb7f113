"""A whole search: a first answer, the beam from where the journal ends, and a last pass."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from discover.evaluators.dataset import Dataset
from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted
from discover.evaluators.preparation.survey import SURVEYED
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.scorer import Preparation, Scorer
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.tasks import Executor
from discover.grammar.language import Language
from discover.search.beam import BeamSearch
from discover.search.clock import Clock
from discover.search.gaps import gaps
from discover.search.journal import Stages
from discover.search.outcome import compared, milestones, outcome
from discover.search.policy import POLICY
from discover.search.pool import Pool
from discover.search.propose.proposers import BUILT_IN
from discover.search.propose.trims import without_idle_terms
from discover.search.records import Ending, Journal, Outcome, Proposer, Trial, well_formed


@dataclass(frozen=True)
class Search:
    """The defaults are those of a time series."""

    language: Language
    dataset: Dataset
    """Without its sealed rows."""
    journal: Journal
    executor: Executor
    interrupted: Callable[[], bool] = lambda: False
    on_progress: Callable[[int, Scored | None], None] = lambda count, best: None
    on_record: Callable[[], None] = lambda: None
    proposers: Sequence[Proposer] = BUILT_IN
    added: int = 0
    """How many of the runs were added after the study began."""
    device: str | None = None
    scorer: Callable[[Language, Dataset, RowSelection], Scorer] = SeriesScorer
    preparation: Preparation[Any] = SURVEYED

    def run(self, seconds: float, rounds: int | None = None, spare: float = 0.0) -> Pool | None:
        """Search on until converged, `seconds` are spent, or `rounds` more rounds are done.

        The last `spare` seconds are not for fits, only for choosing among them. Returns the pool
        that the outcome comes from, or None if there was no time to improve on the stored one.
        """
        clock, journal = Clock(seconds, spare, self.interrupted), self.journal
        # The search goes on with the null program's scorer if it can: a field's is dear.
        scorer_for = lru_cache(1)(partial(self.scorer, self.language, self.dataset))
        stages = Stages(journal, scorer_for, self.preparation, self.executor, clock, self.on_record)
        beam = BeamSearch(
            self.proposers, self.executor, stages, clock, self.on_progress, self.device
        )
        every_row = cache(partial(self.preparation.every_row, self.dataset))
        if journal.outcome() is None:
            stages.conclude(_null_outcome(beam, every_row()))
        try:
            pool = stages.resume(every_row, self.added)
        except Abandoned:
            stages.let_stand(clock.ending)
            return None
        long = self.preparation.is_long(pool.scorer)
        wanted = clock.until(1 - POLICY.full_pass_share * long)
        pool, ending = beam.run(pool, wanted, rounds or math.inf)
        if not pool.rounds:
            stages.let_stand(ending)
            return None
        stages.record(pool, [], ending)
        scored = stages.candidates_scored(pool)
        with contextlib.suppress(Abandoned):
            if ending == "budget" and (plainer := _pruned(beam, pool)):
                stages.conclude(outcome(plainer, ending, scored, self.executor, clock))
                pool = plainer
            return _full_pass(beam, pool, ending, scored) if long else pool
        return pool


def _null_outcome(beam: BeamSearch, every_row: RowSelection) -> Outcome:
    """An answer before the search begins: the first program that can be fitted at all.

    This alone cannot be cut short, so every layout first proposes its cheapest program.
    """
    pool, trials = Pool(beam.stages.scorer_for(every_row)), list[Trial]()
    for offer in beam.offers(pool, lambda: True):
        trials += beam.fit(pool, [offer], lambda: True)
        if not all(trial.scored.fit.failure for trial in trials):
            break
    return outcome(pool.after(trials), None, len(trials), beam.executor, None)


def _pruned(beam: BeamSearch, pool: Pool) -> Pool | None:
    """A search that was cut short may hold terms that do nothing. None if it holds none.

    Resuming goes on from `pool`, not from this.
    """
    plainer, wanted = pool, beam.clock.at_most()
    for _ in range(POLICY.prunings):
        held = plainer.selected
        offers = well_formed(pool.scorer.language, without_idle_terms(pool.scorer.language, held))
        if trials := beam.fit(plainer, offers, wanted):
            plainer = while_wanted(wanted, partial(plainer.after, trials))
        if plainer.selected is held:
            break
    return None if plainer.selected is pool.selected else plainer


def _finalists(stages: Stages, pool: Pool) -> Pool | None:
    selected, ranked = pool.selected, pool.ranking.ranked
    if not (whole := stages.preparation.in_full(pool.scorer, selected)):
        return None
    rungs = milestones(pool)[::-1][: POLICY.final_rungs]
    opponents = (g.base for g in gaps(pool.scorer, selected, ranked) if g.lifted is selected)
    finalists = dict.fromkeys([*rungs, *filter(None, compared(pool)), *ranked[:2], *opponents])
    return Pool(stages.scorer_for(whole), list(finalists))


def _full_pass(beam: BeamSearch, pool: Pool, ending: Ending, scored: int) -> Pool:
    """Compare the finalists on all rows. Resuming goes on from `pool`, not from this."""
    stages, clock, wanted = beam.stages, beam.clock, beam.clock.until()
    if (final := while_wanted(wanted, partial(_finalists, stages, pool))) is None:
        return pool
    selected, *others = final.carried()
    first = beam.fit(final, [selected], wanted)
    if not first or first[0].scored.fit.failure:
        return pool
    final = clock.in_time(final.after, first)  # the others need be exact only if they come near
    final = clock.in_time(final.after, beam.fit(final, others, wanted))
    stages.conclude(outcome(final, ending, scored, beam.executor, clock))
    return final
