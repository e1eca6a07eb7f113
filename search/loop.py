"""A whole search: survey the data, run the beam round by round, and keep the journal."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TypeVar

from discover.evaluators.dataset import Dataset
from discover.evaluators.fit import Abandoned
from discover.evaluators.judges import judge
from discover.evaluators.preemption import while_wanted, with_grace
from discover.evaluators.preparation.survey import in_full, is_long, refined, survey, unsurveyed
from discover.evaluators.results import FOLLOWING_R2, Gap, Scored
from discover.evaluators.row_selection import EDITION, RowSelection
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.replay import Replay
from discover.grammar.language import Language
from discover.grammar.modules.instrument import SENSOR_NOISES
from discover.search.beam import WIDTH, Beam
from discover.search.execute.executors import Executor
from discover.search.gaps import gaps
from discover.search.propose.known import best_of
from discover.search.propose.proposers import BUILT_IN
from discover.search.records import (
    Ending,
    Entry,
    Journal,
    Outcome,
    Proposal,
    Proposer,
    Stage,
    Trial,
)

T = TypeVar("T")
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
    replayed: Dataset | None = None
    """The same with all of its inputs, if some of those are sealed."""
    _stage: int = 0
    _first: int = 0
    """The first stage that saw all of the data."""
    _past_rounds: int = 0
    _past_candidates: int = 0
    _unfinished: bool = False
    """Whether the beam has taken in a round that was cut short."""
    _before: Beam | None = None
    _cut_short: list[Trial] = field(default_factory=list)
    _deadline: float = math.inf
    _scorer: Scorer | None = None

    def __post_init__(self) -> None:
        self._replay = lru_cache(1)(partial(Replay, self.replayed or self.dataset))

    def run(self, seconds: float, rounds: int | None = None, spare: float = 0.0) -> Beam | None:
        """Search on until converged, `seconds` are spent, or `rounds` more rounds are done.

        The last `spare` seconds are not for fits, only for choosing among them. Returns the beam
        that the outcome comes from, or None if there was no time to improve on the stored one.
        """
        began = time.monotonic()
        self._deadline = began + seconds

        def until(share: float) -> Callable[[], bool]:
            end = began + share * (seconds - spare)
            return lambda: not self.interrupted() and time.monotonic() < end

        if self.journal.outcome() is None:
            self._conclude(self._null_outcome())
        try:
            resume = partial(self._resume, self.journal.stages(), self.journal.outcome())
            beam = while_wanted(until(1), resume)
        except Abandoned:
            self._stand(self._why_stopped())
            return None
        limit = self._past_rounds + beam.rounds + rounds if rounds else math.inf
        long = is_long(self.dataset, beam.scorer.protocol)
        beam, status = self._climb(beam, until(1 - _FULL_PASS_SHARE * long), limit)
        if not beam.rounds:
            self._stand(status)
            return None
        self._record(beam, [], status)
        with contextlib.suppress(Abandoned):
            return self._full_pass(beam, until(1), status) if long else beam
        return beam

    def _in_time(self, work: Callable[[], T]) -> T:
        """Work that turns fits into an answer, and so may go on a little after a stop."""
        wanted = with_grace(lambda: not self.interrupted() and time.monotonic() < self._deadline)
        return while_wanted(wanted, work)

    def _climb(self, beam: Beam, wanted: Callable[[], bool], limit: float) -> tuple[Beam, Ending]:
        while True:
            try:
                finer = self._in_time(partial(_finer, beam))
            except Abandoned:
                return beam, self._why_stopped()
            if beam.converged and not finer:
                return beam, "converged"
            if beam.rounds and not wanted():
                return beam, self._why_stopped()
            if self._past_rounds + beam.rounds >= limit:
                return beam, "rounds"
            beam, finished = self._round(self._advance(beam, finer) if finer else beam, wanted)
            if not finished:
                return self._fall_back(beam), self._why_stopped()

    def _full_pass(self, beam: Beam, wanted: Callable[[], bool], status: Ending) -> Beam:
        """Compare the finalists on all rows. Resuming goes on from `beam`, not from this."""
        final = while_wanted(wanted, lambda: self._finalists(beam))
        if final is None:
            return beam
        trials = list(self.executor.run(final.round(list(final.propose((), wanted))), wanted))
        selected = beam.rungs[-1].program
        if not any(t.scored.program == selected and not t.scored.fit.failure for t in trials):
            return beam
        final = self._in_time(partial(final.after, trials))
        self._conclude(self._outcome(final, status, self._past_candidates + len(beam.best)))
        return final

    def _finalists(self, beam: Beam) -> Beam | None:
        if not (whole := in_full(beam.scorer, beam.rungs[-1])):
            return None
        lower = self._milestones(beam.rungs)[::-1][:_FINAL_RUNGS]
        finalists = dict.fromkeys([*lower, *filter(None, self._compared(beam)), *beam.ranked[:2]])
        for gap in gaps(beam.scorer, beam.rungs[-1], beam.ranked):
            finalists |= {gap.base: None} if gap.lifted is beam.rungs[-1] else {}
        return Beam(self._judge(whole), list(finalists))

    def _why_stopped(self) -> Ending:
        return "interrupted" if self.interrupted() else "budget"

    def _round(self, beam: Beam, wanted: Callable[[], bool]) -> tuple[Beam, bool]:
        """The next beam, and whether the round was finished. If not, its trials still count."""
        stored, self._cut_short = {trial.scored.program: trial for trial in self._cut_short}, []
        proposals, offered = list[Proposal](), beam.propose(self.proposers, wanted, self.device)
        with contextlib.suppress(Abandoned):
            proposals = while_wanted(wanted, lambda: list(offered))
        all_proposed, fresh = wanted(), list[Trial]()
        todo = [p for p in proposals if p.program not in stored]
        for trial in self.executor.run(beam.round(todo), wanted):
            fresh.append(trial)
            done = len(proposals) - len(todo) + len(fresh)
            count = self._past_candidates + len(beam.best) + done
            self.on_progress(count, next(iter(beam.rungs[-1:] or beam.inherited), None))
        finished = all_proposed and len(fresh) == len(todo)
        reused = [p.program for p in proposals if p.program in stored] if finished else stored
        trials = [*(stored[program] for program in reused), *fresh]
        # A part of a first round must hold an answer, and must not outvote a whole earlier stage.
        usable = self._stage == self._first and not all(t.scored.fit.failure for t in trials)
        with contextlib.suppress(Abandoned):
            if finished or beam.rounds or usable:
                beam, self._unfinished = self._in_time(partial(beam.after, trials)), not finished
                self._record(beam, fresh, None)
                return beam, finished
        self.journal.record(self._stage, Stage(beam.scorer.protocol, beam.rounds, fresh), None)
        return beam, False

    def _null_outcome(self) -> Outcome:
        """An answer before the search begins: the first program that can be fitted at all.

        This alone cannot be cut short, so every layout first proposes its cheapest program.
        """
        beam, trials = Beam(self._judge(unsurveyed(self.dataset))), list[Trial]()
        for proposal in beam.propose(self.proposers, lambda: True):
            trials += self.executor.run(beam.round([proposal]), lambda: True)
            if not trials[-1].scored.fit.failure:
                break
        return self._bare_outcome(beam.after(trials), None)

    def _stand(self, status: Ending) -> None:
        """Let the stored answer stand."""
        if (outcome := self.journal.outcome()) and outcome.status != "converged":
            self._conclude(replace(outcome, status=status))

    def _conclude(self, outcome: Outcome) -> None:
        self.journal.conclude(outcome)
        self.on_record()

    def _fall_back(self, beam: Beam) -> Beam:
        """A stage that never finished its first round leaves the answer to the stage before."""
        if beam.rounds or self._before is None:
            return beam
        self._stage -= 1
        self._past_candidates -= len(self._before.best)
        return self._before

    def _judge(self, protocol: RowSelection) -> Scorer:
        """The search goes on with the null program's scorer if it can: a field's is dear."""
        if self._scorer is None or self._scorer.protocol != protocol:
            self._scorer = judge(self.language, self.dataset, protocol, self.device)
        return self._scorer

    def _resume(self, stages: Sequence[Stage], outcome: Outcome | None) -> Beam:
        """Replay the stages with all of the data and today's score. Others hand on their best."""
        marks = [(stage.protocol.added, stage.protocol.edition) for stage in stages]
        self._stage = self._first = sum(mark != (self.added, EDITION) for mark in marks)
        older, current = stages[: self._first], stages[self._first :]
        self._past_rounds = sum(stage.rounds for stage in older)
        self._past_candidates = sum(len({t.scored.program for t in s.trials}) for s in older)
        first = current[0].protocol if current else survey(self.language, self.dataset)
        beam = Beam(self._judge(replace(first, added=self.added)), _handed_on(older, outcome))
        for index, stage in enumerate(current):
            beam = self._advance(beam, stage.protocol) if index else beam
            for number in range(stage.rounds):
                beam = beam.after([trial for trial in stage.trials if trial.round == number])
            self._cut_short = [trial for trial in stage.trials if trial.round == stage.rounds]
        return beam

    def _advance(self, beam: Beam, protocol: RowSelection) -> Beam:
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

    def _record(self, beam: Beam, trials: Sequence[Trial], status: Ending | None) -> None:
        stage = Stage(beam.scorer.protocol, beam.rounds - self._unfinished, trials)
        outcome = self._outcome(beam, status, self._past_candidates + len(beam.best))
        self.journal.record(self._stage, stage, outcome)
        self.on_record()

    def _bare_outcome(self, beam: Beam, status: Ending | None) -> Outcome:
        """The part of an outcome that takes no pass over the data."""
        scorer, selected = beam.scorer, beam.rungs[-1]
        listed = _distinct(beam.ranked, selected)
        place = listed.index(selected)

        def entries(programs: Sequence[Scored]) -> tuple[Entry, ...]:
            return tuple(Entry(scored, math.nan) for scored in programs)

        return Outcome(
            status or "interrupted",
            scorer.protocol,
            rows_scored=scorer.rows_scored,
            candidates_scored=len(beam.best),
            ladder=entries(self._milestones(beam.rungs)),
            rivals=entries(listed[place + 1 :][:_RIVALS]),
            unproven=entries(listed[:place][:_UNPROVEN]),
            compared=tuple(entries([s])[0] if s else None for s in self._compared(beam)),
        )

    def _outcome(self, beam: Beam, status: Ending | None, candidates: int) -> Outcome:
        """With the free runs and gaps that there is time for, the selected program's first.

        Without a status the search goes on, and spends no time on rivals.
        """
        scorer, selected, bare = beam.scorer, beam.rungs[-1], self._bare_outcome(beam, status)
        entries, found = dict[Scored, Entry](), list[Gap]()
        replay = self._replay(scorer.protocol) if self.dataset.filtered else None
        r2 = replay.r2 if replay else scorer.free_run_r2

        def measure() -> None:
            entries[selected] = own = Entry(selected, r2(selected))
            if not status:
                return
            if replay and own.free_run_r2 < FOLLOWING_R2:
                entries[selected] = replace(own, forecast_horizon=replay.horizon(selected))
            found.extend(gaps(scorer, selected, beam.ranked))
            for e in filter(None, (*bare.compared, *bare.ladder, *bare.rivals, *bare.unproven)):
                entries.setdefault(e.scored, Entry(e.scored, r2(e.scored)))

        def measured(entry: Entry) -> Entry:
            return entries.get(entry.scored, entry)

        with contextlib.suppress(Abandoned):
            self._in_time(measure)
        return replace(
            bare,
            candidates_scored=candidates,
            ladder=tuple(map(measured, bare.ladder)),
            rivals=tuple(map(measured, bare.rivals)),
            unproven=tuple(map(measured, bare.unproven)),
            compared=tuple(entry and measured(entry) for entry in bare.compared),
            gaps=tuple(found),
        )


def _finer(beam: Beam) -> RowSelection | None:
    """Process noise can make a wrong law look complete, so edits get their chance first.

    Few rows may not prove it, so the selected law is also looked at with it.
    """
    if not beam.rounds:
        return None
    selected, law = beam.rungs[-1], beam.scorer.language.law
    alike = (
        s
        for s in beam.ranked
        if s.equations.stochastic
        and (s.program.slots, law(s.program)) == (selected.program.slots, law(selected.program))
    )
    tried = dict.fromkeys([selected, *itertools.islice(alike, 1)])
    ripe = (s for s in tried if beam.idle_rounds or not s.equations.stochastic)
    return next(filter(None, (refined(beam.scorer, s) for s in ripe)), None)


def _distinct(ranked: Sequence[Scored], selected: Scored) -> list[Scored]:
    """The selected program, and the shortest of any others that differ only in sensor noise."""
    sensors, first = {module.name for module in SENSOR_NOISES}, dict[object, Scored]()
    for scored in ranked:
        terms = tuple(term for term in scored.program.terms if term.module not in sensors)
        first.setdefault((scored == selected, scored.program.slots, terms), scored)
    return list(first.values())


def _handed_on(stages: Sequence[Stage], outcome: Outcome | None) -> list[Scored]:
    """All that an answer under an earlier score lists, or else the last stage's shortest."""
    if outcome and outcome.protocol.edition != EDITION:
        return [e.scored for e in (*outcome.ladder[::-1], *outcome.unproven, *outcome.rivals)]
    for stage in reversed(stages):
        valid = (trial.scored for trial in stage.trials if not trial.scored.fit.failure)
        best = {s.program: s for s in sorted(valid, key=lambda s: -s.total_nats)}
        if best:
            return sorted(best.values(), key=lambda s: (s.total_nats, s.program))[:WIDTH]
    return []
