"""The worlds of fields and particles, by open search: python -m benchmarks.fields [PART]...

A forecast is shown as its median normalised mean squared error, then its worst energy drift.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import discover
from benchmarks import fields_gates
from benchmarks.common import header, in_parallel, row
from benchmarks.parts import fields_trials
from benchmarks.parts.fields_trials import CHARGES, found, found_or_alarmed
from discover.worlds.cavity import REGIMES

NOISES = (0.0, 0.01)
FOLLOWS = 0.01
"""A forecast with a smaller error follows the truth."""
Results = list[dict]


def _call(function: Callable, *arguments: object) -> dict:
    """A trial that fails is a miss, not the end of the run."""
    try:
        return function(*arguments)
    except discover.DiscoverError as error:
        print(f"{function.__name__}{arguments}: {error}", file=sys.stderr)
        return {}


@dataclass(frozen=True)
class Plan:
    seeds: int
    long_seeds: int
    jobs: int

    def each(self, case: Callable[[int, float], tuple], noises=NOISES) -> list[Results]:
        """For each noise, the results of every seed. A case is a function and its arguments."""
        cases = [case(seed, noise) for noise in noises for seed in range(self.seeds)]
        results = list(in_parallel(_call, cases, self.jobs))
        return [results[i : i + self.seeds] for i in range(0, len(results), self.seeds)]

    def searches(self, name: str, noises=NOISES, **settings) -> list[Results]:
        return self.each(lambda seed, n: (found, name, seed, settings | {"noise": n}), noises)


def _count(results: Results, key: str = "right") -> str:
    return f"{sum(bool(result.get(key)) for result in results)}/{len(results)}"


def _errors(results: Results, *keys: str) -> np.ndarray:
    """Each seed's worst relative error among these constants, or among all."""
    tables = [result.get("errors", {}) for result in results]
    return np.array([max(map(t.get, keys or t)) if t else np.inf for t in tables])


def _misses(results: Results, key: str) -> np.ndarray:
    return np.array([result.get(key, (np.inf, np.inf)) for result in results]).T


def _forecast(results: Results, key: str) -> str:
    errors, drifts = _misses(results, key)
    follow = f"{(errors < FOLLOWS).sum()}/{len(errors)}"
    return f"{follow}, {np.median(errors):.2g} (drift {drifts.max():.1e})"


def _ratio(results: Results, key: str, base: str) -> str:
    ratios = _misses(results, key)[0] / _misses(results, base)[0]
    within = f"{(ratios <= 1.1).sum()}/{len(ratios)} within 1.1×"
    return f"median {np.median(ratios):.2f}×, worst {ratios.max():.2f}×, {within}"


def _drift(results: Results) -> str:
    if not (drifts := [result["long"] for result in results if "long" in result]):
        return "not run"
    true, own = np.max(drifts, axis=0)
    return f"{true:.1e} (the law's own {own:.0e}); seeds: {len(drifts)}"


def _rows(name: str, tables: list[Results], cell: Callable[..., str], *arguments: str) -> None:
    row(name, *(cell(results, *arguments) for results in tables))


def _worst(results: Results, *keys: str) -> str:
    return f"{_errors(results, *keys).max():.1e}"


def _structure(name: str, regimes: list[list[Results]]) -> None:
    whole = [[r for results in own for r in results] for own in zip(*regimes, strict=True)]
    _rows(f"{name}, three regimes: exactly the true terms", whole, _count)
    seconds = ([r.get("seconds", np.inf) for r in results] for results in whole)
    row(f"{name}: CPU of the slowest search", *(f"{max(each):.1f} s" for each in seconds))


def cavity(plan: Plan) -> None:
    closed = plan.each(lambda s, n: (fields_trials.charges, s, n, s < plan.long_seeds))
    damped = plan.each(lambda s, n: (fields_trials.ports, s, n))
    _structure("cavity", [closed, damped, plan.searches("cavity", regime=REGIMES[2])])
    _rows("σ = 0.5: worst relative error", damped, _worst, "damping(1)/k")
    _rows("forecast, charge as in training", closed, _forecast, "same")
    for name in CHARGES:
        _rows(f"charge {name}", closed, _forecast, name)
        _rows(f"oracle, charge {name}", closed, _forecast, f"{name}, oracle")
        _rows(f"charge {name}, over the oracle", closed, _ratio, name, f"{name}, oracle")
    _rows("unstructured, charge as in training", closed, _forecast, "same, unstructured")
    for name in ("unstructured", "non-factored"):
        _rows(f"{name}, charge flipped", closed, _forecast, f"flipped, {name}")
    rates = (max(result.get("rate", np.inf) for result in results) for results in damped)
    row("σ 0.5 → 0.25: worst error of the rate", *(f"{rate:.1e}" for rate in rates))
    _rows("σ 0.5 → 0.25: forecast", damped, _forecast, "halved")
    _rows("σ → −0.5: refused by the port", damped, _count, "refused")
    _rows("σ → −0.5: sign-free port", damped, _forecast, "sign-free")
    _rows("after a kick", closed, _forecast, "kick")
    _rows("after a third particle is inserted", closed, _forecast, "inserted")
    for given in (1, 3):
        _rows(f"state re-identified, frames: {given}", closed, _forecast, f"from {given}")
    _rows("cavity: worst energy drift at 100× the horizon", closed, _drift)


def fluid(plan: Plan) -> None:
    closed = plan.each(lambda s, n: (fields_trials.gravity, s, n))
    _structure("fluid", [closed, *(plan.searches("fluid", regime=r) for r in REGIMES[1:])])
    _rows("polytropic fluid: V′ = h² found", plan.searches("fluid", gamma=3), _count)
    _rows("forecast, gravity as in training", closed, _forecast, "same")
    _rows("gravity 1 → 1.5", closed, _forecast, "heavier")
    _rows("non-factored, gravity 1 → 1.5", closed, _forecast, "non-factored")


def noisy(plan: Plan) -> None:
    levels = (0.005, 0.02, 0.05)
    tables = plan.searches("cavity", levels, regime="dissipative")
    for level, results in zip(levels, tables, strict=True):
        errors = _errors(results)
        cell = f"median {np.median(errors):.2g}, worst {errors.max():.2g}; right {_count(results)}"
        row(f"worst cavity coefficient error at {level:.1%} noise", "", cell)


def grid(plan: Plan) -> None:
    tables = plan.each(lambda s, n: (fields_trials.slopes, s, n, n > 0 and s < plan.long_seeds))
    _rows("grid: exactly the true terms", tables, _count)
    _rows("grid: no port or drive", tables, _count, "closed")
    _rows("grid: worst error of the electric slopes", tables, _worst, "square(0)/k", "square(1)/k")
    _rows("grid: worst error of the magnetic slope", tables, _worst, "square(2)/k")
    _rows("grid: worst energy drift at 100× the horizon", tables, _drift)


def outside(plan: Plan) -> None:
    for name, key, own in (
        ("cavity", "kernel/s", {"width": 0.16}), ("fluid", "power(0)/n", {"gamma": 2.3}),
    ):  # fmt: skip

        def case(seed: int, noise: float, name=name, key=key, own=own) -> tuple:
            return found_or_alarmed, name, seed, own | {"noise": noise}, key

        cells = (
            f"found {_count(r, 'found')}, alarmed {_count(r, 'alarmed')}" for r in plan.each(case)
        )
        row(f"{name}, {', '.join(f'{k} {v}' for k, v in own.items())}, to 1%", *cells)


def cost(plan: Plan) -> None:
    """Whole commands with their alarms and Python's start-up, then searches on more sites."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("cavity", "fluid"):
            data = Path(folder, f"{name}.npz")
            discover.sample_world(name, {"regime": "driven"}).save(data)
            command = [sys.executable, "-m", "discover", "run", data, "--workers", "1"]
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            usage = os.wait4(child.pid, 0)[2]
            cell = (
                f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB"
            )
            row(f"discover run, driven {name}", "", cell)
    counts = (64, 64, 256, 1024)  # the first pays for the imports
    results = list(in_parallel(fields_trials.sites, [(count,) for count in counts], 1))[1:]
    seconds = " / ".join(f"{result['seconds']:.1f}" for result in results)
    row("fluid on 64 / 256 / 1024 sites", "", f"{seconds} s; right {_count(results)}")


def gates(plan: Plan) -> None:
    print()
    fields_gates.main(jobs=plan.jobs)


PARTS = {part.__name__: part for part in (cavity, fluid, noisy, outside, grid, cost, gates)}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(PARTS))] = None,
    seeds: int = 10,
    long_seeds: Annotated[int, typer.Option(help="Seeds of the long runs.")] = 1,
    jobs: int = 2,
) -> None:
    header("measure", "noise-free", "1% noise")
    for name in names or PARTS:
        PARTS[name](Plan(seeds, long_seeds, jobs))


if __name__ == "__main__":
    typer.run(main)
