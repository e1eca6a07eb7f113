"""What the benchmarks share: where the data are, how work is spread, and how rows are printed."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path


def data_folder() -> Path:
    if not (folder := os.environ.get("DISCOVER_DATA")):
        sys.exit("set DISCOVER_DATA to the folder of public measurements")
    return Path(folder)


def in_parallel(function: Callable, cases: Iterable[tuple], jobs: int) -> Iterator:
    """One case a process at a time, so that each search has one core. Results come in order."""
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(function, *zip(*cases, strict=True))


@dataclass(frozen=True)
class Line:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.measure} | {self.value} | {self.target} | {verdict} |"


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
