"""Run tasks on Ray workers, started here or in a cluster."""

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from discover.evaluators.preemption import POLL_SECONDS
from discover.evaluators.scorer import Scorer
from discover.evaluators.tasks import Task
from discover.search.execute.executors import HANGS, PATIENCE_SECONDS, Culprits, failure
from discover.search.execute.link import Link, linked
from discover.search.execute.relay import LOCAL, Cancel, Done, Pulse, Share, Trouble, Work
from discover.search.execute.worker import Batch, pack, pack_scorer, unpack
from discover.search.records import Trial

CRASHES = "it crashes or freezes its worker"
_LARGEST_BATCH, _BATCHES_EACH = 16, 2
_LIVES = 3
"""Workers that may die on one task. Only the first death can be in a batch with others."""


@dataclass(eq=False)
class _Backlog:
    """The tasks that have no result yet."""

    fresh: deque[Task]
    again: deque[Task] = field(default_factory=deque)
    flying: dict[int, Sequence[Task]] = field(default_factory=dict)
    deaths: Counter[Task] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self.fresh or self.again or self.flying)

    def take(self, slots: int) -> list[Task]:
        """Batches shrink as the queue drains, so that workers finish together. Retries go alone."""
        if self.again:
            return [self.again.popleft()]
        most = min(len(self.fresh) // (_BATCHES_EACH * slots) + 1, _LARGEST_BATCH)
        cheap = itertools.takewhile(lambda task: not task.dear, itertools.islice(self.fresh, most))
        return [self.fresh.popleft() for _ in range(len([*cheap]) or bool(self.fresh))]


@dataclass(eq=False)
class RayExecutor:
    """An executor for the length of a `with` block. Its results are those of `Threads`."""

    where: str
    """`local`, `auto`, or the head's HOST:PORT."""
    workers: int | None = None
    """Tasks at once. None, for a cluster, follows its number of CPUs as that changes."""
    plugins: Sequence[str] = ()
    """The plug-ins' specs. Those that name a module are sent along, in case nodes lack them."""
    patience_seconds: float = PATIENCE_SECONDS
    silence_seconds: float = 20.0
    """How long the cluster may stay silent, or without a CPU, before it counts as lost."""
    retries: int = field(default=0, init=False)
    """Tasks that were lost with a worker or a node."""
    _link: Link = field(init=False)
    _stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack, init=False)
    _culprits: Culprits = field(default_factory=Culprits, init=False)
    _numbers: Iterator[int] = field(default_factory=itertools.count, init=False)
    _shared: Scorer | None = field(default=None, init=False)
    _cpus: int = field(default=1, init=False)

    def __enter__(self) -> Self:
        self._link = self._stack.enter_context(linked(self.where, self.workers))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self, scorer: Scorer, tasks: deque[Task], wanted: Callable[[], bool]
    ) -> Iterator[tuple[Task, Any]]:
        if scorer is not self._shared:
            self._link.send(Share(pack_scorer(scorer, self.plugins)))
            self._shared = scorer
        backlog, silent_seconds = _Backlog(tasks), 0.0
        try:
            while backlog and wanted():
                while self._has_room(backlog) and (taken := backlog.take(self._slots)):
                    yield from self._submit(backlog, taken)
                match self._link.receive(POLL_SECONDS):
                    case Done(number) as done if number in backlog.flying:
                        silent_seconds = 0.0
                        yield from self._land(backlog, done)
                    case Pulse(cpus) if cpus:
                        silent_seconds, self._cpus = 0.0, cpus
                    case Trouble(text):
                        raise self._link.lost(text)
                    case None:
                        silent_seconds += POLL_SECONDS
                if silent_seconds > self.silence_seconds:
                    raise self._link.lost(f"no head or no node for {self.silence_seconds:.0f} s")
        finally:
            if backlog.flying:
                with contextlib.suppress(OSError):
                    self._link.connection.send(Cancel())

    @property
    def _slots(self) -> int:
        return self.workers or self._cpus

    def _has_room(self, backlog: _Backlog) -> bool:
        """A second task for each CPU hides the round trip, unless that would exceed `workers`."""
        capped = self.workers is not None and self.where != LOCAL
        return len(backlog.flying) < self._slots * (1 if capped else 2)

    def _submit(self, backlog: _Backlog, taken: list[Task]) -> Iterator[tuple[Task, Any]]:
        """Send a batch, and yield the failures of those in it that are known to be hopeless."""
        reasons = {task: self._culprits.reason(task) for task in taken}
        if sound := [task for task, reason in reasons.items() if not reason]:
            backlog.flying[number := next(self._numbers)] = sound
            self._link.send(Work(number, pack(Batch(sound, self.patience_seconds), self.plugins)))
        yield from ((task, failure(task, reason)) for task, reason in reasons.items() if reason)

    def _land(self, backlog: _Backlog, done: Done) -> Iterator[tuple[Task, Any]]:
        tasks = backlog.flying.pop(done.number)
        if done.packed is not None:
            for task, result in zip(tasks, unpack(done.packed), strict=True):
                if isinstance(result, Trial) and result.scored.fit.failure == HANGS:
                    self._culprits.blame(task, HANGS)
                yield task, result
            return
        self.retries += 1
        for task in tasks:
            backlog.deaths[task] += done.crashed
            if backlog.deaths[task] < _LIVES:
                backlog.again.append(task)
            else:
                self._culprits.blame(task, CRASHES)
                yield task, failure(task, CRASHES)
