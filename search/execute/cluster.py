"""Fit proposals on Ray workers, started here or in a cluster."""

import contextlib
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

from discover.evaluators.preemption import POLL_SECONDS
from discover.evaluators.scorer import Scorer
from discover.search.attempt import failed
from discover.search.execute.executors import HANGS, PATIENCE_SECONDS, Culprits, Round
from discover.search.execute.link import Link, linked
from discover.search.execute.relay import LOCAL, Cancel, Done, Pulse, Share, Task, Trouble
from discover.search.execute.worker import Batch, pack, pack_scorer, unpack
from discover.search.records import Proposal, Trial

CRASHES = "it crashes or freezes its worker"
_LARGEST_BATCH = 8
_LIVES = 3
"""Workers that may die on one proposal. Only the first death can be in a batch with others."""


@dataclass(eq=False)
class _Backlog:
    """The proposals of a round that have no trial yet."""

    fresh: deque[Proposal]
    again: deque[Proposal] = field(default_factory=deque)
    flying: dict[int, Sequence[Proposal]] = field(default_factory=dict)
    deaths: Counter[Proposal] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self.fresh or self.again or self.flying)

    def take(self, slots: int) -> list[Proposal]:
        """Batches shrink as the round drains, so that workers finish together. Retries go alone."""
        if self.again:
            return [self.again.popleft()]
        size = min(len(self.fresh) // (4 * slots) + 1, len(self.fresh), _LARGEST_BATCH)
        return [self.fresh.popleft() for _ in range(size)]


@dataclass(eq=False)
class RayExecutor:
    """An executor for the length of a `with` block. Its trials are those of `Threads`."""

    where: str
    """`local`, `auto`, or the head's HOST:PORT."""
    workers: int | None = None
    """Fits at once. None, for a cluster, follows its number of CPUs as that changes."""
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

    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        if work.scorer is not self._shared:
            self._link.send(Share(pack_scorer(work.scorer, self.plugins)))
            self._shared = work.scorer
        backlog, pack_once = _Backlog(deque(work.proposals)), cache(pack)
        silent_seconds = 0.0
        try:
            while backlog and wanted():
                while self._has_room(backlog) and (taken := backlog.take(self._slots)):
                    yield from self._submit(work, backlog, taken, pack_once)
                match self._link.receive(POLL_SECONDS):
                    case Done(number) as done if number in backlog.flying:
                        silent_seconds = 0.0
                        yield from self._land(work, backlog, done)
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

    def _submit(
        self, work: Round, backlog: _Backlog, taken: list[Proposal], pack_once: Callable[..., bytes]
    ) -> Iterator[Trial]:
        """Send a batch, and yield the failures of those in it that are known to be hopeless."""
        reasons = {proposal: self._culprits.reason(proposal) for proposal in taken}
        if sound := [proposal for proposal, reason in reasons.items() if not reason]:
            pairs = [(replace(p, parent=None), pack_once(p.parent)) for p in sound]
            backlog.flying[number := next(self._numbers)] = sound
            batch = Batch(pairs, work.number, work.bar_nats, self.patience_seconds)
            self._link.send(Task(number, pack(batch)))
        yield from (failed(p, work.number, reason) for p, reason in reasons.items() if reason)

    def _land(self, work: Round, backlog: _Backlog, done: Done) -> Iterator[Trial]:
        proposals = backlog.flying.pop(done.number)
        if done.packed is not None:
            trials: list[Trial] = unpack(done.packed)
            hung = {trial.scored.program for trial in trials if trial.scored.fit.failure == HANGS}
            for proposal in (p for p in proposals if p.program in hung):
                self._culprits.blame(proposal, HANGS)
            yield from trials
            return
        self.retries += 1
        for proposal in proposals:
            backlog.deaths[proposal] += done.crashed
            if backlog.deaths[proposal] < _LIVES:
                backlog.again.append(proposal)
            else:
                self._culprits.blame(proposal, CRASHES)
                yield failed(proposal, work.number, CRASHES)
