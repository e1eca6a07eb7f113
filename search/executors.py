"""Where proposals are fitted."""

import contextlib
import typing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from discover.evaluators.fit import Abandoned
from discover.evaluators.score import Scorer
from discover.search.attempt import attempt
from discover.search.records import Proposal, Trial


@dataclass(frozen=True, eq=False)
class Round:
    scorer: Scorer
    proposals: Sequence[Proposal]
    number: int
    bar_nats: float


class Executor(typing.Protocol):
    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        """Yield trials in any order. Once `wanted` turns false, the rest may be left out."""


@dataclass(frozen=True)
class Threads:
    """Threads of this process. The filter releases the GIL."""

    workers: int

    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        def task(proposal: Proposal) -> Trial | None:
            with contextlib.suppress(Abandoned):
                if wanted():
                    return attempt(work.scorer, proposal, work.number, work.bar_nats, wanted)
            return None

        pool = ThreadPoolExecutor(self.workers)
        try:
            for future in as_completed([pool.submit(task, p) for p in work.proposals]):
                if trial := future.result():
                    yield trial
        finally:
            pool.shutdown(cancel_futures=True)
