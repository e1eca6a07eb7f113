"""What more workers gain: python -m benchmarks.timing.workers [ROW]...

With no row named, all are run. `ray` and `batch` need an otherwise idle machine.
"""

import os
import signal
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import discover
from benchmarks import chaos
from benchmarks.common import Line, header
from benchmarks.parts import loopback
from benchmarks.timing.probe import Probe, probed
from benchmarks.timing.speed import DUFFING

_LORENZ, _WELLS = 28, 96
SEARCHES = {
    "one body, 800 rows": lambda: DUFFING.observe(0),
    "one body, 10,000 rows": lambda: DUFFING.observe(0, samples=10_000),
    "Lorenz, 5,000 rows": lambda: chaos.systems()[_LORENZ - 1].measure(0.01, 5, 0),
}
_SMALL = next(iter(SEARCHES))


@cache
def _searched(name: str, workers: int = 1, ray: str | None = None) -> Probe:
    return probed(SEARCHES[name](), workers=workers, ray=ray)


def driver() -> Iterator[Line]:
    for name in SEARCHES:
        share = (probe := _searched(name)).driver_cpu_seconds / probe.process_cpu_seconds
        yield Line(f"the driver's share of CPU time: {name}", f"{share:.1%}", "3%", share <= 0.03)


def ray() -> Iterator[Line]:
    for name in SEARCHES:
        one, two = (_searched(name, workers, "local").search_seconds for workers in (1, 2))
        value = f"{one / two:.2f}× ({one:.1f} s, {two:.1f} s)"
        yield Line(f"2 Ray workers against 1: {name}", value, "1.8×", one / two >= 1.8)
    yield Line("starting Ray, left out above", f"{_searched(name, 2, 'local').start_seconds:.1f} s")


def projection() -> Iterator[Line]:
    """One thread's task times, replayed. The driver's time is what it took beside Ray."""
    for name in SEARCHES:
        probe, beside = _searched(name), _searched(name, 1, "local").process_cpu_seconds
        one, *more = (probe.replayed(workers, beside) for workers in (1, 2, 8, 64, 1000))
        value = ", ".join(f"{one / seconds:.1f}×" for seconds in more)
        yield Line(f"projected for 2, 8, 64 and 1,000 workers: {name}", value)


def _plate(folder: Path) -> None:
    """In each well a substrate is used up at a saturating rate of its own."""
    random, times = np.random.default_rng(0), np.linspace(0, 60, 121)
    folder.mkdir()
    for well in range(_WELLS):
        rate, half = random.uniform([0.2, 1], [0.6, 5])
        amounts = np.geomspace(10, 1e-12, 4000)
        spent = (10 - amounts + half * np.log(10 / amounts)) / rate
        substrate = np.interp(times, spent, amounts) + random.normal(0, 0.05, len(times))
        pd.DataFrame({"t": times, "S": substrate}).to_csv(folder / f"{well}.csv", index=False)


def batch() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        _plate(plate := Path(folder, "plate"))
        seconds = []
        for workers in (1, 2):
            began = time.perf_counter()
            discover.batch(plate, out=Path(folder, str(workers)), workers=workers, ray="local")
            seconds.append(time.perf_counter() - began)
    one, two = seconds
    value = f"{one / two:.2f}× ({one:.0f} s, {two:.0f} s)"
    yield Line(f"2 Ray workers against 1: a batch of {_WELLS}", value, "1.8×", one / two >= 1.8)


def same() -> Iterator[Line]:
    killed = []

    def kill_one(count, law):
        if count > 40 and not killed and (busy := loopback.workers()):
            killed.append(busy[0])
            os.kill(busy[0], signal.SIGKILL)

    probes = {"2 threads": _searched(_SMALL, 2)}
    probes |= {f"{n} on Ray": _searched(_SMALL, n, "local") for n in (1, 2)}
    with loopback.cluster() as nodes:
        probes["a head and two nodes"] = probed(SEARCHES[_SMALL](), ray=nodes.address)
    hurt = probed(SEARCHES[_SMALL](), ray="local", workers=2, progress=kill_one)
    if not killed:
        raise RuntimeError("no worker was found to kill")
    probes[f"a killed worker ({hurt.executor.retries} retried)"] = hurt
    alone = _searched(_SMALL)
    expected = alone.trials
    for name, probe in probes.items():
        equal = probe.trials == expected and probe.study.result.review == alone.study.result.review
        value = f"{sum(trial in expected for trial in probe.trials)} of {len(expected)} identical"
        yield Line(f"{name} against 1 thread, with the alarms", value, "all", equal)


ROWS = {row.__name__: row for row in (driver, ray, projection, batch, same)}


def main(names: Annotated[list[str] | None, typer.Argument(help=", ".join(ROWS))] = None) -> None:
    discover.run(DUFFING.observe(1, samples=200))  # imports are not timed
    header("measure", "measured", "target", "")
    for name in names or ROWS:
        for line in ROWS[name]():
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
