"""Time and memory at ten times the size: python -m benchmarks.timing.scaling [WHAT]...

Each search runs on one thread of a new process, from its file to its alarms.
"""

import math
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import discover
from benchmarks import wide
from benchmarks.common import header, row
from discover.worlds.oscillator import Oscillator

RSS_BYTES = 1 if sys.platform == "darwin" else 1024
Maker = Callable[[Path, int], tuple[object, dict]]
"""Saves data of a size in a folder. Returns where they are, and how to read them."""


def _saved(path: Path, columns: dict) -> Path:
    pd.DataFrame(columns).to_csv(path, index=False, float_format="%.9g")
    return path


def _driven(count: int, tones: np.ndarray) -> dict[str, np.ndarray]:
    """x'' = -2.25 x - 0.1 x' + u0 + u1 + … in closed form. Each input is a row of tones."""
    t = 0.05 * np.arange(count)
    waves = np.exp(1j * (t[:, None, None] * tones + 7 * tones))
    free = np.exp(-0.05 * t) * np.cos(math.sqrt(2.25 - 0.05**2) * t)
    x = free + (waves / (2.25 - tones**2 + 0.1j * tones)).real.sum(axis=(1, 2))
    x += 0.01 * x.std() * np.random.default_rng(0).standard_normal(count)
    return {"t": t, "x": x} | {f"u{j}": u for j, u in enumerate(waves.real.sum(axis=2).T)}


def rows(folder: Path, count: int) -> tuple[Path, dict]:
    columns = _driven(count, np.array([[0.9, 1.37, 2.11]]))
    return _saved(folder / "rows.csv", columns), {"input": "u0"}


def inputs(folder: Path, count: int) -> tuple[Path, dict]:
    columns = _driven(4000, np.random.default_rng(0).uniform(0.3, 3, (count, 3)))
    return _saved(folder / "inputs.csv", columns), {"input": [f"u{j}" for j in range(count)]}


def runs(folder: Path, count: int) -> tuple[list[Path], dict]:
    world, found = Oscillator(quartic=1.0, damping=0.1), []
    for seed in range(count):
        (run,) = world.observe(seed, amplitude=1 + seed / count, samples=400, show_drive=False).runs
        found.append(_saved(folder / f"{seed}.csv", {"t": run.times, **run.observed}))
    return found, {}


def variables(folder: Path, count: int) -> tuple[Path, dict]:
    return _saved(folder / "lorenz96.csv", wide.drawn(f"lorenz96:{count}").runs[0]), {}


def sites(folder: Path, count: int) -> tuple[Path, dict]:
    experiment = discover.sample_world("fluid", {"sites": count})
    experiment.save(folder / "fluid.npz")
    return folder / "fluid.npz", dict(experiment.options)


SIZES = {variables: (6,), inputs: (2,), runs: (4,), sites: (32,), rows: (10**4, 10**5)}
"""Each is compared with ten times itself."""


@dataclass(frozen=True)
class Spent:
    seconds: float
    peak_bytes: int
    ending: str
    constants: int


def _search(data: object, options: dict) -> Spent:
    discover.run(Oscillator().observe(0, samples=100), rounds=1)  # imports are not timed
    began = time.perf_counter()
    study = discover.run(data, workers=1, **options)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Spent(seconds, peak * RSS_BYTES, study.status, len(study.selected.parameters))


def apart(make: Maker, size: int, **options) -> Spent:
    """In a new process, so that the peak memory is this search's own."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        data, roles = fresh.submit(make, Path(folder), size).result()
        out = {"out": Path(folder, "timed.study")}
        return fresh.submit(_search, data, roles | out | options).result()


def main(only: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    header("what", "sizes", "s", "MB", "constants found", "time", "memory", "ending")
    for make in (make for make in SIZES if not only or make.__name__ in only):
        sizes = (*SIZES[make], 10 * SIZES[make][-1])
        spent = {size: apart(make, size, budget=600) for size in sizes}
        for size in SIZES[make]:
            a, b = spent[size], spent[10 * size]
            row(
                make.__name__, f"{size:,}, {10 * size:,}", f"{a.seconds:.1f}, {b.seconds:.1f}",
                f"{a.peak_bytes / 1e6:.0f}, {b.peak_bytes / 1e6:.0f}",
                f"{a.constants}, {b.constants}", f"{b.seconds / a.seconds:.1f}×",
                f"{b.peak_bytes / a.peak_bytes:.1f}×", b.ending,
            )  # fmt: skip


if __name__ == "__main__":
    typer.run(main)
