"""Where a search stands in its journal: resuming, changes of row selection, and storing rounds."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import EDITION, RowSelection
from discover.evaluators.scorer import Preparation, Scorer
from discover.evaluators.tasks import Call, Executor, results, unwrapped
from discover.grammar.program import Program
from discover.search.clock import Clock
from discover.search.outcome import outcome
from discover.search.policy import POLICY
from discover.search.pool import Pool
from discover.search.records import Ending, Journal, Outcome, Stage, Trial


@dataclass
class Stages:
    """A stage is the part of a search under one row selection. Its scores meet no others."""

    journal: Journal
    scorer_for: Callable[[RowSelection], Scorer]
    preparation: Preparation[Any]
    executor: Executor
    clock: Clock
    on_record: Callable[[], None]
    cut_short: dict[Program, Trial] = field(default_factory=dict)
    """The stored trials of a round that was not finished."""
    _index: int = 0
    _past_candidates: int = 0
    _before: Pool | None = None
    """The pool of the stage before, if that saw the same data."""
    _unfinished: bool = False
    """Whether the pool has taken in a round that was cut short."""

    def resume(self, every_row: Callable[[], RowSelection], added: int) -> Pool:
        """Replay the stages with all `added` runs and today's score. Others hand on their best."""
        stages, wanted = self.journal.stages(), self.clock.until()
        marks = [(stage.protocol.added, stage.protocol.edition) for stage in stages]
        self._index = sum(mark != (added, EDITION) for mark in marks)
        older, current = stages[: self._index], stages[self._index :]
        self._past_candidates = sum(len({t.scored.program for t in s.trials}) for s in older)
        if current:
            first = current[0].protocol
        else:
            whole = while_wanted(wanted, lambda: self.scorer_for(every_row()))
            first = self._ask(whole, Call(self.preparation.survey), wanted)
        inherited = _handed_on(older, self.journal.outcome())
        return while_wanted(
            wanted, lambda: self._replayed(replace(first, added=added), inherited, current)
        )

    def _replayed(
        self, first: RowSelection, inherited: Sequence[Scored], stages: Sequence[Stage]
    ) -> Pool:
        pool = Pool(self.scorer_for(first), inherited)
        for index, stage in enumerate(stages):
            pool = self.advance(pool, stage.protocol) if index else pool
            for number in range(stage.rounds):
                pool = pool.after([trial for trial in stage.trials if trial.round == number])
            self.cut_short = {t.scored.program: t for t in stage.trials if t.round == stage.rounds}
        return pool

    def candidates_scored(self, pool: Pool) -> int:
        return self._past_candidates + len(pool.candidates)

    def finer(self, pool: Pool) -> RowSelection | None:
        """The selection that the next round should change to, if any.

        Process noise can make a wrong law look complete, so edits get their chance first. Few rows
        may not prove it, so the selected law is also looked at with it, and so is the shortest
        where none is selected, or where it needs no process noise and edits have stalled.
        """
        if not pool.rounds:
            return None
        own, law = pool.selected.program, pool.scorer.language.law
        latent = pool.scorer.latent_part_count
        alike = (
            s
            for s in pool.ranking.ranked
            if s.equations.stochastic and (s.program.slots, law(s.program)) == (own.slots, law(own))
            if latent(s) == latent(pool.selected)  # a sensor's curve is more than another noise
        )
        shortest = pool.ranking.ranked[0]
        exact = pool.idle_rounds and not shortest.equations.stochastic
        unproven = [shortest] if exact or not law(own) else []
        tried = dict.fromkeys([pool.selected, *itertools.islice(alike, 1), *unproven])
        ripe = [s for s in tried if pool.idle_rounds or not s.equations.stochastic]
        stalled = pool.selected if pool.idle_rounds else None
        task = Call(_finer, (self.preparation, ripe, stalled))
        found: RowSelection | None = self._ask(pool.scorer, task, self.clock.at_most())
        return found

    def _ask(self, scorer: Scorer, task: Call, wanted: Callable[[], bool]) -> Any:
        return unwrapped(*results(self.executor, scorer, [task], wanted))

    def advance(self, pool: Pool, protocol: RowSelection) -> Pool:
        """Begin a stage, with the best programs of this one."""
        self._index, self._past_candidates = self._index + 1, self.candidates_scored(pool)
        self._before = pool
        best = dict.fromkeys([pool.selected, *pool.ranking.ranked[: POLICY.width]])
        return Pool(self.scorer_for(protocol), list(best))

    def take_in(self, pool: Pool, trials: Sequence[Trial], finished: bool) -> tuple[Pool, bool]:
        """Store a round. Returns the pool after it, and whether the round is done with.

        A part of a first round must hold an answer, and must not outvote a whole earlier stage.
        """
        fresh = [trial for trial in trials if trial.scored.program not in self.cut_short]
        self.cut_short = {}
        usable = self._before is None and not all(trial.scored.fit.failure for trial in trials)
        with contextlib.suppress(Abandoned):
            if finished or pool.rounds or usable:
                pool, self._unfinished = self.clock.in_time(pool.after, trials), not finished
                self.record(pool, fresh, None)
                return pool, finished
        self.journal.record(self._index, Stage(pool.scorer.protocol, pool.rounds, fresh), None)
        return pool, False

    def answer(self, pool: Pool) -> Pool:
        """A stage that never finished its first round leaves the answer to the stage before."""
        if pool.rounds or self._before is None:
            return pool
        self._index -= 1
        self._past_candidates -= len(self._before.candidates)
        return self._before

    def record(self, pool: Pool, trials: Sequence[Trial], ending: Ending | None) -> None:
        stage = Stage(pool.scorer.protocol, pool.rounds - self._unfinished, trials)
        found = outcome(pool, ending, self.candidates_scored(pool), self.executor, self.clock)
        self.journal.record(self._index, stage, found)
        self.on_record()

    def conclude(self, found: Outcome) -> None:
        """Store an answer that no later search goes on from."""
        self.journal.conclude(found)
        self.on_record()

    def let_stand(self, ending: Ending) -> None:
        """There was no time to improve on the stored answer."""
        if (stored := self.journal.outcome()) and stored.status != "converged":
            self.conclude(replace(stored, status=ending))


def _finer(
    scorer: Scorer, preparation: Preparation[Any], ripe: Sequence[Scored], stalled: Scored | None
) -> RowSelection | None:
    found = next(filter(None, (preparation.refined(scorer, scored) for scored in ripe)), None)
    return found or (preparation.when_stalled(scorer, stalled) if stalled else None)


def _handed_on(stages: Sequence[Stage], stored: Outcome | None) -> list[Scored]:
    """All that an answer under an earlier score lists, or else the last stage's shortest."""
    if stored and stored.protocol.edition != EDITION:
        return [e.scored for e in (*stored.ladder[::-1], *stored.unproven, *stored.rivals)]
    for stage in reversed(stages):
        valid = (trial.scored for trial in stage.trials if not trial.scored.fit.failure)
        best = {s.program: s for s in sorted(valid, key=lambda s: -s.total_nats)}
        if best:
            return sorted(best.values(), key=lambda s: (s.total_nats, s.program))[: POLICY.width]
    return []
