"""Where a search stands in its journal: resuming, changes of row selection, and storing rounds."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from discover.evaluators.fit import Abandoned
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import EDITION, RowSelection
from discover.evaluators.scorer import Preparation, Scorer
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

    def resume(
        self, stages: Sequence[Stage], stored: Outcome | None, added: int,
        survey: Callable[[], RowSelection],
    ) -> Pool:  # fmt: skip
        """Replay the stages with all `added` runs and today's score. Others hand on their best."""
        marks = [(stage.protocol.added, stage.protocol.edition) for stage in stages]
        self._index = sum(mark != (added, EDITION) for mark in marks)
        older, current = stages[: self._index], stages[self._index :]
        self._past_candidates = sum(len({t.scored.program for t in s.trials}) for s in older)
        first = replace(current[0].protocol if current else survey(), added=added)
        pool = Pool(self.scorer_for(first), _handed_on(older, stored))
        for index, stage in enumerate(current):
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
        ripe = (s for s in tried if pool.idle_rounds or not s.equations.stochastic)
        found = next(filter(None, (self.preparation.refined(pool.scorer, s) for s in ripe)), None)
        if found or not pool.idle_rounds:
            return found
        return self.preparation.when_stalled(pool.scorer, pool.selected)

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
        found = outcome(pool, ending, self.candidates_scored(pool), self.clock)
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
