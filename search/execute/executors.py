"""Threads that run tasks, and survive a plug-in that hangs."""

import contextlib
import gc
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import POLL_SECONDS, Job
from discover.evaluators.scorer import Scorer
from discover.evaluators.tasks import Task
from discover.grammar.errors import DiscoverError
from discover.grammar.language import BUILT_IN
from discover.grammar.program import Program, Term
from discover.search.attempt import Attempt, failed

PATIENCE_SECONDS = 10.0
"""How long a program may take to become equations, which is normally under a millisecond."""
HANGS = "it hangs"
_GRACE_SECONDS = 0.3
_YOUNG_OBJECTS = 200_000
_OWN_MODULES = frozenset(module.name for module in BUILT_IN)


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """A search makes many small objects and few cycles, so Python's usual pace is a waste."""
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], _YOUNG_OBJECTS))
    try:
        yield
    finally:
        if usual[0] < _YOUNG_OBJECTS:  # else another search, or the user, has set it
            gc.set_threshold(*usual)


def failure(task: Task, reason: str) -> object:
    """The result of a task that has none. A search goes on without a fit, but with nothing else."""
    if isinstance(task, Attempt):
        return failed(task.proposal, task.round, reason)
    return DiscoverError(f"a task of the search failed: {reason}")


@dataclass(frozen=True, eq=False)
class Culprits:
    """Plug-in terms that hung or crashed a fit, so that the wait is not repeated for each edit."""

    reasons: dict[Term, str] = field(default_factory=dict)

    def blame(self, task: Task, reason: str) -> None:
        """Only a term that is the sole newcomer can be told from its company."""
        if isinstance(task, Attempt):
            program, parent = task.proposal.program, task.proposal.parent
            new = _plugged_in(program) - (_plugged_in(parent.program) if parent else set())
            if len(new) == 1:
                self.reasons[new.pop()] = reason

    def reason(self, task: Task) -> str | None:
        if not (self.reasons and isinstance(task, Attempt)):
            return None
        terms = sorted(_plugged_in(task.proposal.program))
        return next((self.reasons[term] for term in terms if term in self.reasons), None)


def _plugged_in(program: Program) -> set[Term]:
    parts = (part for term in program.terms for part in (term, *term.factors))
    return {part for part in parts if part.module not in _OWN_MODULES}


@dataclass(eq=False)
class _Watch:
    """A task in progress. A fit shows that it is alive by asking whether it is still wanted."""

    task: Task
    job: Job[None]
    lowered: bool = False
    silent_seconds: float = 0.0


class _Crew:
    """The threads that serve one queue of tasks."""

    def __init__(
        self, scorer: Scorer, waiting: deque[Task], wanted: Callable[[], bool], culprits: Culprits
    ) -> None:
        self.scorer, self.waiting, self.wanted, self.culprits = scorer, waiting, wanted, culprits
        self.finished = queue.SimpleQueue[tuple[Task, Any]]()
        self.watches = set[_Watch]()
        self._lock, self._disbanded, self._hands = threading.Lock(), False, 0

    def staff(self, most: int) -> bool:
        """Start threads for the tasks that wait. Returns whether any result is still to come."""
        with self._lock:
            for _ in range(min(most - self._hands, len(self.waiting))):
                self._hire()
            return bool(self.waiting or self.watches) or not self.finished.empty()

    def _hire(self) -> None:
        job: Job[None] = Job(lambda: self._serve(job))
        job.thread.start()
        self._hands += 1

    def dismiss(self, watch: _Watch) -> bool:
        """Give up on a task, unless it has just ended.

        The exception stops a loop in Python. A thread that is blocked in C stays, and is ignored.
        """
        with self._lock:
            if watch not in self.watches:
                return False
            self.watches.remove(watch)
            self._hands -= 1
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
            done = self._do(watch)
            with self._lock:
                if watch not in self.watches:
                    return
                self.watches.remove(watch)
                if done:
                    self.finished.put(done)

    def _begin(self, job: Job[None]) -> _Watch | None:
        with self._lock:
            if self._disbanded or not self.waiting:
                self._hands -= 1
                return None
            watch = _Watch(self.waiting.popleft(), job)
            self.watches.add(watch)
            return watch

    def _do(self, watch: _Watch) -> tuple[Task, Any] | None:
        def alive() -> bool:
            watch.lowered, watch.silent_seconds = True, 0.0
            return not self._disbanded and self.wanted()

        if reason := self.culprits.reason(task := watch.task):
            return task, failure(task, reason)
        with contextlib.suppress(Abandoned):
            if self.wanted():
                return task, task.result(self.scorer, alive)
        return None


@dataclass(frozen=True)
class Threads:
    """Threads of this process. The filter releases the GIL."""

    workers: int
    patience_seconds: float = PATIENCE_SECONDS
    culprits: Culprits = field(default_factory=Culprits, compare=False, repr=False)

    def run(
        self, scorer: Scorer, tasks: deque[Task], wanted: Callable[[], bool]
    ) -> Iterator[tuple[Task, Any]]:
        crew, looked = _Crew(scorer, tasks, wanted, self.culprits), time.monotonic()
        try:
            while wanted() and crew.staff(self.workers):
                with contextlib.suppress(queue.Empty):
                    yield crew.finished.get(timeout=POLL_SECONDS)
                before, looked = looked, time.monotonic()
                # The cap keeps a suspended process or a sleeping laptop from counting as a hang.
                self._look(crew, min(looked - before, 5 * POLL_SECONDS))
        finally:
            crew.disband()
        while not crew.finished.empty():
            yield crew.finished.get()

    def _look(self, crew: _Crew, elapsed_seconds: float) -> None:
        """The filter bounds its own effort, so a pass over the data gets a far longer wait."""
        for watch in crew.watches.copy():
            watch.silent_seconds += elapsed_seconds
            if watch.silent_seconds > self.patience_seconds and isinstance(watch.task, Attempt):
                patiences = 30 + crew.scorer.dataset.rows / 1e4 if watch.lowered else 1
                if watch.silent_seconds > patiences * self.patience_seconds and crew.dismiss(watch):
                    self.culprits.blame(watch.task, HANGS)
                    crew.finished.put((watch.task, failure(watch.task, HANGS)))
