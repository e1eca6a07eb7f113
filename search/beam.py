"""Algorithm 1: an anytime beam search over programs."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted
from discover.evaluators.results import Scored
from discover.search.clock import Clock
from discover.search.execute.executors import Executor, Round
from discover.search.journal import Stages
from discover.search.policy import POLICY
from discover.search.pool import Pool
from discover.search.records import Ending, Proposal, Proposer, Trial, View


@dataclass(frozen=True)
class BeamSearch:
    proposers: Sequence[Proposer]
    executor: Executor
    stages: Stages
    clock: Clock
    on_progress: Callable[[int, Scored | None], None]
    device: str | None

    def run(self, pool: Pool, wanted: Callable[[], bool], rounds: float) -> tuple[Pool, Ending]:
        """Edit, score and select until nothing gains, or time or `rounds` are spent."""
        for number in itertools.count():
            try:
                finer = self.clock.in_time(self.stages.finer, pool)
            except Abandoned:
                break
            if pool.idle_rounds >= POLICY.patience and not finer:
                return pool, "converged"
            if pool.rounds and not wanted():
                break
            if number >= rounds:
                return pool, "rounds"
            pool = self.stages.advance(pool, finer) if finer else pool
            proposals = self._propose(pool, wanted)  # edits of the beam's programs
            trials, finished = self._score(pool, proposals, wanted)  # each fitted, and its J
            pool, finished = self.stages.take_in(pool, trials, finished)  # rank, select, store
            if not finished:
                break
        return self.stages.answer(pool), self.clock.ending

    def proposals(self, pool: Pool, wanted: Callable[[], bool]) -> Iterator[Proposal]:
        """What the proposers offer, as far as it is worth scoring."""
        last_chance = pool.idle_rounds == POLICY.patience - 1
        view = View(
            pool.scorer, pool.parents(), pool.leaders(), pool.latest, last_chance, wanted,
            self.device, bool(pool.inherited),
        )  # fmt: skip
        offered = (proposal for proposer in self.proposers for proposal in proposer(view))
        yield from pool.admit(itertools.chain(pool.carried(), offered))

    def fit(
        self, pool: Pool, proposals: Sequence[Proposal], wanted: Callable[[], bool]
    ) -> Iterator[Trial]:
        return self.executor.run(Round(pool.scorer, proposals, pool.rounds, pool.bar_nats), wanted)

    def _propose(self, pool: Pool, wanted: Callable[[], bool]) -> list[Proposal]:
        with contextlib.suppress(Abandoned):
            return while_wanted(wanted, lambda: list(self.proposals(pool, wanted)))
        return []

    def _score(
        self, pool: Pool, proposals: Sequence[Proposal], wanted: Callable[[], bool]
    ) -> tuple[list[Trial], bool]:
        """The trials, and whether they are all. Those of a round that was cut short are reused."""
        all_proposed, stored, fresh = wanted(), self.stages.cut_short, list[Trial]()
        todo = [proposal for proposal in proposals if proposal.program not in stored]
        done = self.stages.candidates_scored(pool) + len(proposals) - len(todo)
        for trial in self.fit(pool, todo, wanted):
            fresh.append(trial)
            best = pool.ranking.rungs[-1:] or pool.inherited
            self.on_progress(done + len(fresh), next(iter(best), None))
        finished = all_proposed and len(fresh) == len(todo)
        reused = [p.program for p in proposals if p.program in stored] if finished else stored
        return [*(stored[program] for program in reused), *fresh], finished
