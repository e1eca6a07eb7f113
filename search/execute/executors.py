"""Where proposals are fitted."""

import contextlib
import queue
import threading
import time
import typing
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import POLL_SECONDS, Job
from discover.evaluators.scorer import Scorer
from discover.grammar.language import BUILT_IN
from discover.grammar.program import Program, Term
from discover.search.attempt import attempt, failed
from discover.search.records import Proposal, Trial

PATIENCE_SECONDS = 10.0
"""How long a program may take to become equations, which is normally under a millisecond."""
HANGS = "it hangs"
_GRACE_SECONDS = 0.3
_OWN_MODULES = frozenset(module.name for module in BUILT_IN)


@dataclass(frozen=True, eq=False)
class Round:
    scorer: Scorer
    proposals: Sequence[Proposal]
    number: int
    bar_nats: float


class Executor(typing.Protocol):
    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        """Yield trials in any order. Once `wanted` turns false, the rest may be left out."""


@dataclass(frozen=True, eq=False)
class Culprits:
    """Plug-in terms that hung or crashed a fit, so that the wait is not repeated for each edit."""

    reasons: dict[Term, str] = field(default_factory=dict)

    def blame(self, proposal: Proposal, reason: str) -> None:
        """Only a term that is the sole newcomer can be told from its company."""
        inherited = _plugged_in(proposal.parent.program) if proposal.parent else set()
        if len(new := _plugged_in(proposal.program) - inherited) == 1:
            self.reasons[new.pop()] = reason

    def reason(self, proposal: Proposal) -> str | None:
        terms = sorted(_plugged_in(proposal.program)) if self.reasons else ()
        return next((self.reasons[term] for term in terms if term in self.reasons), None)


def _plugged_in(program: Program) -> set[Term]:
    parts = (part for term in program.terms for part in (term, *term.factors))
    return {part for part in parts if part.module not in _OWN_MODULES}


@dataclass(eq=False)
class _Watch:
    """A fit in progress. It shows that it is alive by asking whether it is still wanted."""

    proposal: Proposal
    job: Job[None]
    lowered: bool = False
    silent_seconds: float = 0.0


class _Crew:
    """The threads of one round."""

    def __init__(self, work: Round, wanted: Callable[[], bool], culprits: Culprits) -> None:
        self.work, self.wanted, self.culprits = work, wanted, culprits
        self.waiting = deque(work.proposals)
        self.finished = queue.SimpleQueue[Trial | None]()
        """One entry for each proposal that was begun: None if it was abandoned."""
        self.watches = set[_Watch]()
        self._lock, self._disbanded = threading.Lock(), False

    def hire(self) -> None:
        job: Job[None] = Job(lambda: self._serve(job))
        job.thread.start()

    def dismiss(self, watch: _Watch) -> bool:
        """Give up on a fit, unless it has just ended.

        The exception stops a loop in Python. A thread that is blocked in C stays, and is ignored.
        """
        with self._lock:
            if watch not in self.watches:
                return False
            self.watches.remove(watch)
        watch.job.stop()
        return True

    def disband(self) -> None:
        """A fit stops by itself at its next pass over the data. Only a stuck one is dismissed."""
        self._disbanded = True
        deadline = time.monotonic() + _GRACE_SECONDS
        while self.watches and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS / 10)
        for watch in self.watches.copy():
            self.dismiss(watch)

    def _serve(self, job: Job[None]) -> None:
        while watch := self._begin(job):
            trial = self._fit(watch)
            with self._lock:
                if watch not in self.watches:
                    return
                self.watches.remove(watch)
            self.finished.put(trial)

    def _begin(self, job: Job[None]) -> _Watch | None:
        with self._lock:
            if self._disbanded or not self.waiting:
                return None
            watch = _Watch(self.waiting.popleft(), job)
            self.watches.add(watch)
            return watch

    def _fit(self, watch: _Watch) -> Trial | None:
        def alive() -> bool:
            watch.lowered, watch.silent_seconds = True, 0.0
            return not self._disbanded and self.wanted()

        work, proposal = self.work, watch.proposal
        if reason := self.culprits.reason(proposal):
            return failed(proposal, work.number, reason)
        with contextlib.suppress(Abandoned):
            if self.wanted():
                return attempt(work.scorer, proposal, work.number, work.bar_nats, alive)
        return None


@dataclass(frozen=True)
class Threads:
    """Threads of this process. The filter releases the GIL."""

    workers: int
    patience_seconds: float = PATIENCE_SECONDS
    culprits: Culprits = field(default_factory=Culprits, compare=False, repr=False)

    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        crew, left = _Crew(work, wanted, self.culprits), len(work.proposals)
        try:
            for _ in range(min(self.workers, left)):
                crew.hire()
            looked = time.monotonic()
            while left and wanted():
                with contextlib.suppress(queue.Empty):
                    trial = crew.finished.get(timeout=POLL_SECONDS)
                    left -= 1
                    if trial:
                        yield trial
                before, looked = looked, time.monotonic()
                # The cap keeps a suspended process or a sleeping laptop from counting as a hang.
                self._look(crew, min(looked - before, 5 * POLL_SECONDS))
        finally:
            crew.disband()
        while not crew.finished.empty():
            if trial := crew.finished.get():
                yield trial

    def _look(self, crew: _Crew, elapsed_seconds: float) -> None:
        """The filter bounds its own effort, so a pass over the data gets a far longer wait."""
        pass_seconds = self.patience_seconds * (30 + crew.work.scorer.dataset.rows / 1e4)
        for watch in crew.watches.copy():
            watch.silent_seconds += elapsed_seconds
            limit = pass_seconds if watch.lowered else self.patience_seconds
            if watch.silent_seconds > limit and crew.dismiss(watch):
                self.culprits.blame(watch.proposal, HANGS)
                crew.finished.put(failed(watch.proposal, crew.work.number, HANGS))
                crew.hire()
