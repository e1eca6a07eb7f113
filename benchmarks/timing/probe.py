"""A search as users run it, with clocks on the loop and on its executor."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from unittest import mock

import discover
from discover.search.execute.executors import Executor, Round
from discover.search.loop import Search
from discover.search.records import Trial


@dataclass
class Probe:
    study: discover.Study = None
    executor: Executor = None
    rounds: list[Round] = field(default_factory=list)
    programs: int = 0
    start_seconds: float = 0.0
    """From the call to the first step of the search, which includes starting Ray."""
    search_seconds: float = 0.0
    fitting_seconds: float = 0.0
    """The part of the search in which the executor was at work."""
    fitting_cpu_seconds: float = 0.0
    process_cpu_seconds: float = 0.0

    @property
    def driver_cpu_seconds(self) -> float:
        """Spent on surveying, proposing, selecting and recording."""
        return self.process_cpu_seconds - self.fitting_cpu_seconds

    def run(self, work: Round, wanted: Callable[[], bool]) -> Iterator[Trial]:
        self.rounds.append(work)
        began, spent = time.perf_counter(), time.process_time()
        for trial in self.executor.run(work, wanted):
            self.programs += 1
            yield trial
        self.fitting_seconds += time.perf_counter() - began
        self.fitting_cpu_seconds += time.process_time() - spent

    @property
    def trials(self) -> list[tuple]:
        """Every stored program with its score and constants, in a canonical order."""
        return sorted(
            (index, t.round, t.scored.program, t.scored.total_nats, [*t.scored.fit.values.items()])
            for index, stage in enumerate(self.study.result.store.stages())
            for t in stage.trials
        )


def probed(data, **options) -> Probe:
    """Search until converged, without the alarms."""
    probe, run, called = Probe(), Search.run, time.perf_counter()

    def clocked(search: Search, *args, **kwargs):
        probe.executor = search.executor
        clocks = (time.perf_counter, time.process_time)
        before = [clock() for clock in clocks]
        beam = run(replace(search, executor=probe), *args, **kwargs)
        spent = (clock() - then for clock, then in zip(clocks, before, strict=True))
        probe.search_seconds, probe.process_cpu_seconds = spent
        probe.start_seconds = before[0] - called
        return beam

    with mock.patch.object(Search, "run", clocked):
        probe.study = discover.run(data, budget="inf", alarms=False, **options)
    return probe
