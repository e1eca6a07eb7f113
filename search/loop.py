"""A whole search: survey the data, run the beam round by round, and keep the journal."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from discover.evaluators.dataset import Dataset
from discover.evaluators.protocol import Protocol
from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer, warm_up
from discover.grammar.language import Language
from discover.search.beam import WIDTH, Beam
from discover.search.executors import Executor, Round
from discover.search.proposers import BUILT_IN
from discover.search.records import Entry, Journal, Outcome, Proposer, Stage, Status, Trial
from discover.search.survey import refined, survey

_RIVALS = 8
_UNPROVEN = 3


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
    _stage: int = 0
    _past_rounds: int = 0
    _past_candidates: int = 0
    _cut_short: list[Trial] = field(default_factory=list)

    def run(self, seconds: float, rounds: int | None = None) -> None:
        """Search on until converged, `seconds` are spent, or `rounds` more rounds are done."""
        warm_up()
        deadline = time.monotonic() + seconds
        beam = self._resume()
        limit = self._past_rounds + beam.rounds + rounds if rounds else math.inf

        def wanted() -> bool:
            return not self.interrupted() and time.monotonic() < deadline

        while True:
            if beam.rounds and (finer := refined(beam.scorer, beam.rungs[-1])):
                if not wanted() or self._past_rounds + beam.rounds >= limit:
                    break
                beam = self._advance(beam, finer)
            elif beam.converged:
                self._record(beam, [], "converged")
                return
            if beam.rounds and not (wanted() and self._past_rounds + beam.rounds < limit):
                break
            if not self._round(beam, wanted):
                return
        self._record(beam, [], self._why_stopped())

    def _why_stopped(self) -> Status:
        return "interrupted" if self.interrupted() else "budget"

    def _round(self, beam: Beam, wanted: Callable[[], bool]) -> bool:
        """Whether the round was finished. If not, its trials still count towards the answer."""
        work = beam.propose(self.proposers, wanted)
        stored = {trial.scored.program: trial for trial in self._cut_short}
        trials = [stored[p.program] for p in work.proposals if p.program in stored]
        todo = [p for p in work.proposals if p.program not in stored]
        self._cut_short, reused = [], len(trials)
        if not beam.rounds and not stored:  # a stage is never left without an answer
            first = Round(work.scorer, todo[:1], work.number, work.bar_nats)
            trials, todo = list(self.executor.run(first, lambda: True)), todo[1:]
        for trial in self.executor.run(
            Round(work.scorer, todo, work.number, work.bar_nats), wanted
        ):
            trials.append(trial)
            count = self._past_candidates + len(beam.best) + len(trials)
            self.on_progress(count, beam.rungs[-1] if beam.rungs else None)
        finished = len(trials) == len(work.proposals)
        beam.absorb(trials)
        status = "interrupted" if finished else self._why_stopped()
        self._record(beam, trials[reused:], status, beam.rounds - (not finished))
        return finished

    def _resume(self) -> Beam:
        stages = self.journal.stages()
        first = stages[0].protocol if stages else survey(self.language, self.dataset)
        beam = Beam(Scorer(self.language, self.dataset, first))
        for index, stage in enumerate(stages):
            beam = self._advance(beam, stage.protocol) if index else beam
            for number in range(stage.rounds):
                beam.absorb([trial for trial in stage.trials if trial.round == number])
            self._cut_short = [trial for trial in stage.trials if trial.round == stage.rounds]
        return beam

    def _advance(self, beam: Beam, protocol: Protocol) -> Beam:
        self._stage += 1
        self._past_rounds += beam.rounds
        self._past_candidates += len(beam.best)
        best = dict.fromkeys([beam.rungs[-1], *beam.ranked[:WIDTH]])
        return Beam(Scorer(self.language, self.dataset, protocol), list(best))

    def _milestones(self, rungs: Sequence[Scored]) -> list[Scored]:
        """Of consecutive rungs with one law and different noises, only the best."""
        runs = itertools.groupby(rungs, key=lambda scored: self.language.law(scored.program))
        return [list(same)[-1] for _, same in runs]

    def _record(
        self, beam: Beam, trials: Sequence[Trial], status: Status, rounds: int | None = None
    ) -> None:
        scorer, selected = beam.scorer, beam.rungs[-1]
        place = beam.ranked.index(selected)

        def entries(programs: Sequence[Scored]) -> tuple[Entry, ...]:
            return tuple(Entry(scored, scorer.free_run_r2(scored)) for scored in programs)

        outcome = Outcome(
            status,
            scorer.protocol,
            rows_scored=len(set(scorer.rows.scored_rows.tolist())),
            candidates_scored=self._past_candidates + len(beam.best),
            ladder=entries(self._milestones(beam.rungs)),
            rivals=entries(beam.ranked[place + 1 :][:_RIVALS]),
            unproven=entries(beam.ranked[:place][:_UNPROVEN]),
        )
        stage = Stage(scorer.protocol, beam.rounds if rounds is None else rounds, trials)
        self.journal.record(self._stage, stage, outcome)
        self.on_record()
