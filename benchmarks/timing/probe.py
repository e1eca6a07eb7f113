"""A search as users run it, with clocks on the driver and on every task."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from unittest import mock

import discover
from discover import search_run
from discover.evaluators.scorer import Scorer
from discover.evaluators.tasks import Executor, Task
from discover.search.attempt import Attempt
from discover.search.loop import Search


@dataclass
class Probe:
    study: discover.Study = None
    executor: Executor = None
    queues: list[list[Task]] = field(default_factory=list)
    """The tasks between two waits for all workers, in the order in which they ended."""
    scorer: Scorer = None
    seconds: dict[Task, float] = field(default_factory=dict)
    """Each task's CPU time, where it ran in this process."""
    waits: dict[Task, int] = field(default_factory=dict)
    """How many of its queue's first tasks had to end before each was known."""
    start_seconds: float = 0.0
    """From the call to the first step of the search, which includes starting Ray."""
    search_seconds: float = 0.0
    process_cpu_seconds: float = 0.0

    @property
    def fits(self) -> list[Attempt]:
        return [task for queue in self.queues for task in queue if isinstance(task, Attempt)]

    @property
    def driver_cpu_seconds(self) -> float:
        """Spent on anything but tasks."""
        return self.process_cpu_seconds - sum(self.seconds.values())

    def run(self, scorer: Scorer, tasks: deque[Task], wanted: Callable[[], bool]) -> Iterator:
        self.queues.append(ended := [])
        self.scorer, served = scorer, deque(tasks)
        tasks.clear()
        for task, result in self.executor.run(scorer, served, wanted):
            ended.append(task)
            yield task, result
            self.waits |= dict.fromkeys(tasks, len(ended))
            served.extendleft(own for own in reversed(tasks) if not isinstance(own, Attempt))
            served.extend(own for own in tasks if isinstance(own, Attempt))
            tasks.clear()

    def replayed(self, workers: int, driver_seconds: float) -> float:
        """The time on so many workers, if each task took as long as here.

        The driver's time is added to the workers', though some of it would overlap.
        """
        total = driver_seconds
        for queue in self.queues:
            free, all_ended = [0.0] * workers, [0.0]
            for task in queue:
                begins = max(heapq.heappop(free), all_ended[self.waits.get(task, 0)])
                heapq.heappush(free, begins + self.seconds[task])
                all_ended.append(max(all_ended[-1], begins + self.seconds[task]))
            total += all_ended[-1]
        return total

    @property
    def trials(self) -> list[tuple]:
        """Every stored program with its score and constants, in a canonical order."""
        return sorted(
            (index, t.round, t.scored.program, t.scored.total_nats, [*t.scored.fit.values.items()])
            for index, stage in enumerate(self.study.result.store.stages())
            for t in stage.trials
        )


def probed(data, **options) -> Probe:
    """Search until converged, and review the answer."""
    probe, called, clocks = Probe(), time.perf_counter(), (time.perf_counter, time.process_time)
    hire, review = search_run.SearchRun._executor, search_run._review
    search, result, began = Search.run, Task.result, []

    def executor(*arguments):
        probe.executor = hire(*arguments)
        return probe

    def searched(*arguments):
        began.extend(clock() for clock in clocks)
        return search(*arguments)

    def clocked(task, *arguments):
        before = time.thread_time()
        found = result(task, *arguments)
        probe.seconds[task] = time.thread_time() - before
        return found

    def reviewed(*arguments):
        review(*arguments)
        spent = (clock() - then for clock, then in zip(clocks, began, strict=True))
        probe.search_seconds, probe.process_cpu_seconds = spent

    with (
        mock.patch.object(search_run.SearchRun, "_executor", executor),
        mock.patch.object(Search, "run", searched),
        mock.patch.object(Task, "result", clocked),
        mock.patch.object(search_run, "_review", reviewed),
    ):
        probe.study = discover.run(data, budget="inf", **options)
    probe.start_seconds = began[0] - called
    return probe
