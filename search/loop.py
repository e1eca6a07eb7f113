"""A whole search: survey the data, run the beam round by round, and keep the journal."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from discover.evaluators.dataset import Dataset
from discover.evaluators.judges import Judge, judge
from discover.evaluators.protocol import Protocol
from discover.evaluators.results import Scored
from discover.grammar.instrument import SENSOR_NOISES
from discover.grammar.language import Language
from discover.search.beam import WIDTH, Beam
from discover.search.executors import Executor
from discover.search.gaps import gaps
from discover.search.known import best_of
from discover.search.proposers import BUILT_IN
from discover.search.records import Entry, Journal, Outcome, Proposer, Stage, Status, Trial
from discover.search.survey import in_full, is_long, refined, survey

_RIVALS = 8
_UNPROVEN = 3
_FINAL_RUNGS = 4
_FULL_PASS_SHARE = 0.25
"""The part of the budget that is kept for scoring the finalists on all of a long record."""


@dataclass
class Search:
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
    _stage: int = 0
    _first: int = 0
    """The first stage that saw all of the data."""
    _past_rounds: int = 0
    _past_candidates: int = 0
    _unfinished: bool = False
    """Whether the beam has taken in a round that was cut short."""
    _before: Beam | None = None
    _cut_short: list[Trial] = field(default_factory=list)

    def run(self, seconds: float, rounds: int | None = None) -> Beam:
        """Search on until converged, `seconds` are spent, or `rounds` more rounds are done.

        Returns the beam that the outcome comes from.
        """
        began = time.monotonic()
        beam = self._resume()

        def until(share: float) -> Callable[[], bool]:
            return lambda: not self.interrupted() and time.monotonic() < began + share * seconds

        limit = self._past_rounds + beam.rounds + rounds if rounds else math.inf
        long = is_long(self.dataset, beam.scorer.protocol)
        beam, status = self._climb(beam, until(1 - _FULL_PASS_SHARE * long), limit)
        self._record(beam, [], status)
        whole = in_full(beam.scorer, beam.rungs[-1]) if long and not self.interrupted() else None
        return self._full_pass(beam, whole, until(1), status) if whole else beam

    def _climb(self, beam: Beam, wanted: Callable[[], bool], limit: float) -> tuple[Beam, Status]:
        while True:
            # Process noise can make a wrong law look complete, so edits get their chance first.
            ripe = beam.rounds and (beam.idle_rounds or not beam.rungs[-1].equations.stochastic)
            finer = refined(beam.scorer, beam.rungs[-1]) if ripe else None
            if beam.converged and not finer:
                return beam, "converged"
            if beam.rounds and not (wanted() and self._past_rounds + beam.rounds < limit):
                return beam, self._why_stopped()
            beam = self._advance(beam, finer) if finer else beam
            if not self._round(beam, wanted):
                return self._fall_back(beam), self._why_stopped()

    def _full_pass(
        self, beam: Beam, whole: Protocol, wanted: Callable[[], bool], status: Status
    ) -> Beam:
        """Compare the finalists on all rows. Resuming goes on from `beam`, not from this."""
        lower = self._milestones(beam.rungs)[::-1][:_FINAL_RUNGS]
        finalists = dict.fromkeys([*lower, *filter(None, self._compared(beam)), *beam.ranked[:2]])
        for gap in gaps(beam.scorer, beam.rungs[-1], beam.ranked):
            finalists |= {gap.base: None} if gap.lifted is beam.rungs[-1] else {}
        final = Beam(self._judge(whole), list(finalists))
        trials = list(self.executor.run(final.propose((), wanted), wanted))
        if not any(
            t.scored.program == lower[0].program and not t.scored.fit.failure for t in trials
        ):
            return beam
        final.absorb(trials)
        stage = Stage(beam.scorer.protocol, beam.rounds - self._unfinished, [])
        outcome = self._outcome(final, status, self._past_candidates + len(beam.best))
        self.journal.record(self._stage, stage, outcome)
        self.on_record()
        return final

    def _why_stopped(self) -> Status:
        return "interrupted" if self.interrupted() else "budget"

    def _round(self, beam: Beam, wanted: Callable[[], bool]) -> bool:
        """Whether the round was finished. If not, its trials still count towards the answer."""
        work = beam.propose(self.proposers, wanted)
        all_proposed = wanted()
        stored = {trial.scored.program: trial for trial in self._cut_short}
        trials = [stored[p.program] for p in work.proposals if p.program in stored]
        todo = [p for p in work.proposals if p.program not in stored]
        self._cut_short, reused = [], len(trials)
        later = self._stage > self._first
        if not (later or beam.rounds or stored):  # never leave a study without an answer
            trials, todo = (
                list(self.executor.run(replace(work, proposals=todo[:2]), lambda: True)),
                todo[2:],
            )
        for trial in self.executor.run(replace(work, proposals=todo), wanted):
            trials.append(trial)
            count = self._past_candidates + len(beam.best) + len(trials)
            self.on_progress(count, next(iter(beam.rungs[-1:] or beam.inherited), None))
        finished = all_proposed and len(trials) == len(work.proposals)
        if later and not (beam.rounds or finished):
            self.journal.record(self._stage, Stage(beam.scorer.protocol, 0, trials[reused:]), None)
            return False
        beam.absorb(trials)
        self._unfinished = not finished
        self._record(beam, trials[reused:], None)
        return finished

    def _fall_back(self, beam: Beam) -> Beam:
        """A stage that never finished its first round leaves the answer to the stage before."""
        if beam.rounds or self._before is None:
            return beam
        self._stage -= 1
        self._past_candidates -= len(self._before.best)
        return self._before

    def _judge(self, protocol: Protocol) -> Judge:
        return judge(self.language, self.dataset, protocol, self.device)

    def _resume(self) -> Beam:
        """Replay the stages that saw all of the data. Earlier ones only hand on their best."""
        stages = self.journal.stages()
        self._stage = self._first = sum(stage.protocol.added != self.added for stage in stages)
        older, current = stages[: self._first], stages[self._first :]
        self._past_rounds = sum(stage.rounds for stage in older)
        self._past_candidates = sum(len({t.scored.program for t in s.trials}) for s in older)
        first = current[0].protocol if current else survey(self.language, self.dataset)
        beam = Beam(self._judge(replace(first, added=self.added)), _handed_on(older))
        for index, stage in enumerate(current):
            beam = self._advance(beam, stage.protocol) if index else beam
            for number in range(stage.rounds):
                beam.absorb([trial for trial in stage.trials if trial.round == number])
            self._cut_short = [trial for trial in stage.trials if trial.round == stage.rounds]
        return beam

    def _advance(self, beam: Beam, protocol: Protocol) -> Beam:
        self._stage += 1
        self._past_rounds += beam.rounds
        self._past_candidates += len(beam.best)
        self._before = beam
        best = dict.fromkeys([beam.rungs[-1], *beam.ranked[:WIDTH]])
        return Beam(self._judge(protocol), list(best))

    def _compared(self, beam: Beam) -> list[Scored | None]:
        fitted = [trial.scored for trial in beam.best.values() if trial.scored.fit.values]
        return [best_of(self.language, law, fitted) for law in self.language.knowledge.compared]

    def _milestones(self, rungs: Sequence[Scored]) -> list[Scored]:
        """Of consecutive rungs with one law and different noises, only the best."""
        runs = itertools.groupby(rungs, key=lambda scored: self.language.law(scored.program))
        return [list(same)[-1] for _, same in runs]

    def _record(self, beam: Beam, trials: Sequence[Trial], status: Status | None) -> None:
        stage = Stage(beam.scorer.protocol, beam.rounds - self._unfinished, trials)
        outcome = self._outcome(beam, status, self._past_candidates + len(beam.best))
        self.journal.record(self._stage, stage, outcome)
        self.on_record()

    def _outcome(self, beam: Beam, status: Status | None, candidates: int) -> Outcome:
        """Without a status the search goes on, and spends no time on the free runs of rivals."""
        scorer, selected = beam.scorer, beam.rungs[-1]
        listed = _distinct(beam.ranked, selected)
        place = listed.index(selected)

        def entries(programs: Sequence[Scored]) -> tuple[Entry, ...]:
            return tuple(
                Entry(s, scorer.free_run_r2(s) if status or s is selected else math.nan)
                for s in programs
            )

        return Outcome(
            status or "interrupted",
            scorer.protocol,
            rows_scored=scorer.rows_scored,
            candidates_scored=candidates,
            ladder=entries(self._milestones(beam.rungs)),
            rivals=entries(listed[place + 1 :][:_RIVALS]),
            unproven=entries(listed[:place][:_UNPROVEN]),
            compared=tuple(entries([s])[0] if s else None for s in self._compared(beam)),
            gaps=tuple(gaps(scorer, selected, beam.ranked)) if status else (),
        )


def _distinct(ranked: Sequence[Scored], selected: Scored) -> list[Scored]:
    """The selected program, and the shortest of any others that differ only in sensor noise."""
    sensors, first = {module.name for module in SENSOR_NOISES}, dict[object, Scored]()
    for scored in ranked:
        terms = tuple(term for term in scored.program.terms if term.module not in sensors)
        first.setdefault((scored == selected, scored.program.slots, terms), scored)
    return list(first.values())


def _handed_on(stages: Sequence[Stage]) -> list[Scored]:
    """The shortest programs of the last stage that scored any."""
    for stage in reversed(stages):
        valid = (trial.scored for trial in stage.trials if not trial.scored.fit.failure)
        best = {s.program: s for s in sorted(valid, key=lambda s: -s.total_nats)}
        if best:
            return sorted(best.values(), key=lambda s: (s.total_nats, s.program))[:WIDTH]
    return []
