"""The one-degree-of-freedom worlds, by open search: python -m benchmarks.ladder [TABLE]..."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import discover
from benchmarks.common import header, in_parallel, row
from discover.worlds.oscillator import LADDER, Oscillator


def _truth(world: Oscillator, show_drive: bool) -> dict[str, float]:
    values = {"spring(0)/k": world.stiffness, "viscous(0)/c": world.damping}
    if world.force:
        values |= (
            {"forcing(0,0)/b": world.force}
            if show_drive
            else {"periodic(0)/omega": world.frequency}
        )
    return {key: value for key, value in values.items() if value}


def trial(world: Oscillator, seed: int, noise: float, show_drive: bool, alarms: bool) -> dict:
    data = world.observe(seed, noise=noise, show_drive=show_drive)
    study = discover.run(data, seed=seed, workers=1, alarms=alarms)
    law, truth = study.selected, _truth(world, show_drive)
    found = dict(zip((c.key for c in law.scored.equations.constants), law.parameters, strict=True))
    terms = {key.partition("/")[0] for key in found if "noise" not in key}
    right = terms == {key.partition("/")[0] for key in truth}
    # In standard errors and as a share. A constant that the search lost is infinitely far off.
    misses = [
        (abs(found[k].value - v) / found[k].stderr, abs(found[k].value / v - 1))
        if k in found
        else (np.inf, np.inf)
        for k, v in truth.items()
    ]
    if not right:
        print(f"{world}, seed {seed}, noise {noise}: {law.text}", file=sys.stderr)
    return {
        "right": right,
        "close": right and all(errors < 3 or share < 0.01 for errors, share in misses),
        "covered": [errors < 1.96 for errors, _ in misses],
        "family": law.family,
        "alarms": [alarm.name for alarm in study.alarms if alarm.fired],
    }


def _count(results: list[dict], key: str) -> str:
    return f"{sum(bool(result[key]) for result in results)}/{len(results)}"


def structure(jobs: int) -> None:
    plans = [("1% noise", LADDER, 0.01, True), ("5% noise", LADDER, 0.05, True)]
    for name, worlds, noise, shown in [
        *plans,
        ("1% noise, drive withheld", LADDER[5:], 0.01, False),
    ]:
        cases = [
            (world, 5 * place + seed, noise, shown, False)
            for place, world in enumerate(worlds)
            for seed in range(5)
        ]
        results = list(in_parallel(trial, cases, jobs))
        row(f"ladder, {name}: right structure", _count(results, "right"))
        row("the same, constants within 1% or 3 errors", _count(results, "close"))


def conservative(jobs: int) -> None:
    cases = [(LADDER[0], seed, 0.01, True, False) for seed in range(100, 200)]
    families = [result["family"] for result in in_parallel(trial, cases, jobs)]
    row("100 conservative runs: not plain H", sum(family != "H" for family in families))


def coverage(jobs: int) -> None:
    cases = [(LADDER[seed % 8], seed, 0.01, True, True) for seed in range(200, 400)]
    results = list(in_parallel(trial, cases, jobs))
    covered = [hit for result in results for hit in result["covered"]]
    row(f"95% intervals that cover, of {len(covered)} in 200 runs", f"{np.mean(covered):.1%}")
    row("right structure in those runs", _count(results, "right"))
    right = [result for result in results if result["right"]]
    fired = sorted({name for result in right for name in result["alarms"]})
    row("any alarm on a right program", f"{_count(right, 'alarms')} {', '.join(fired)}")


def cost(jobs: int) -> None:
    """Whole commands, with Python's start-up. The first has to compile into an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "swing.csv")
        discover.sample_world("oscillator").save(data)
        command = [
            "env",
            f"NUMBA_CACHE_DIR={folder}",
            sys.executable,
            "-m",
            "discover",
            "run",
            data,
        ]
        for name, more in (("first run", ()), ("no alarms", ("--no-alarms",)), ("default", ())):
            began = time.perf_counter()
            child = subprocess.Popen([*command, *more], cwd=folder, stdout=subprocess.DEVNULL)
            usage = os.wait4(child.pid, 0)[2]
            seconds = time.perf_counter() - began
            row(f"800 samples, {name}", f"{seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


TABLES = {table.__name__: table for table in (structure, conservative, coverage, cost)}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(TABLES))] = None, jobs: int = 2
) -> None:
    header("measure", "result")
    for name in names or TABLES:
        TABLES[name](jobs)


if __name__ == "__main__":
    typer.run(main)
