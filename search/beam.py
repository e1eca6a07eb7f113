"""Algorithm 1: an anytime beam search over programs."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted
from discover.evaluators.results import Scored
from discover.evaluators.tasks import Executor, Task, unwrapped
from discover.grammar.program import Program
from discover.search.attempt import Attempt
from discover.search.clock import Clock
from discover.search.journal import Stages
from discover.search.policy import POLICY
from discover.search.pool import Pool
from discover.search.records import (
    Ending,
    Errand,
    Offer,
    Proposal,
    Proposer,
    Trial,
    View,
    well_formed,
)


class Round:
    """Fits what is offered, each program once, while errands are still out for more.

    Proposals are taken in the proposers' order, so it does not matter which errand ends first.
    """

    def __init__(
        self, pool: Pool, offers: Iterable[Offer], stored: Mapping[Program, Trial]
    ) -> None:
        """The `stored` trials are reused, not fitted again."""
        self.pool, self.stored, self.reused = pool, stored, list[Trial]()
        self._line, self._back = deque(offers), dict[Task, list[Offer]]()
        self._tasks = deque[Task](offer for offer in self._line if isinstance(offer, Errand))
        self._seen, self._fitted, self._hurried = set[Program](), 0, False

    @property
    def finished(self) -> bool:
        whole = not (self._line or self._hurried)
        return whole and self._fitted + len(self.reused) == len(self._seen)

    def trials(self, executor: Executor, wanted: Callable[[], bool]) -> Iterator[Trial]:
        self._admit()
        for task, result in executor.run(self.pool.scorer, self._tasks, wanted):
            if isinstance(result := unwrapped(result), Trial):
                self._fitted += 1
                yield result
            else:
                self._back[task] = result
                self._hurried |= not wanted()  # it may have offered only what it had so far
                self._tasks.extendleft(own for own in result[::-1] if isinstance(own, Errand))
                self._admit()

    def _admit(self) -> None:
        pool, line = self.pool, self._line
        while line and (isinstance(line[0], Proposal) or line[0] in self._back):
            if isinstance(offer := line.popleft(), Errand):
                line.extendleft(self._back.pop(offer)[::-1])
            elif offer.program not in self._seen and pool.admits(offer):
                self._seen.add(offer.program)
                if offer.program in self.stored:
                    self.reused.append(self.stored[offer.program])
                else:
                    self._tasks.append(Attempt(offer, pool.rounds, pool.bar_nats))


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
                finer = self.stages.finer(pool)
            except Abandoned:
                break
            if pool.idle_rounds >= POLICY.patience and not finer:
                return pool, "converged"
            if pool.rounds and not wanted():
                break
            if number >= rounds:
                return pool, "rounds"
            pool = self.stages.advance(pool, finer) if finer else pool
            offers = self._propose(pool, wanted)  # edits of the beam's programs
            trials, finished = self._score(pool, offers, wanted)  # each fitted, and its J
            pool, finished = self.stages.take_in(pool, trials, finished)  # rank, select, store
            if not finished:
                break
        return self.stages.answer(pool), self.clock.ending

    def offers(self, pool: Pool, wanted: Callable[[], bool]) -> Iterator[Offer]:
        last_chance = pool.idle_rounds == POLICY.patience - 1
        view = View(
            pool.scorer, pool.parents(), pool.leaders(), pool.latest, last_chance, wanted,
            self.device, bool(pool.inherited),
        )  # fmt: skip
        offered = (offer for proposer in self.proposers for offer in proposer(view))
        return well_formed(pool.scorer.language, itertools.chain(pool.carried(), offered))

    def fit(self, pool: Pool, offers: Iterable[Offer], wanted: Callable[[], bool]) -> list[Trial]:
        return [*Round(pool, offers, {}).trials(self.executor, wanted)]

    def _propose(self, pool: Pool, wanted: Callable[[], bool]) -> list[Offer]:
        with contextlib.suppress(Abandoned):
            return while_wanted(wanted, lambda: list(self.offers(pool, wanted)))
        return []

    def _score(
        self, pool: Pool, offers: Sequence[Offer], wanted: Callable[[], bool]
    ) -> tuple[list[Trial], bool]:
        """The trials, and whether they are all. Those of a round that was cut short are reused."""
        all_offered, work = wanted(), Round(pool, offers, self.stages.cut_short)
        done, fresh = self.stages.candidates_scored(pool), list[Trial]()
        for trial in work.trials(self.executor, wanted):
            fresh.append(trial)
            best = pool.ranking.rungs[-1:] or pool.inherited
            self.on_progress(done + len(work.reused) + len(fresh), next(iter(best), None))
        finished = all_offered and work.finished
        return [*(work.reused if finished else work.stored.values()), *fresh], finished
