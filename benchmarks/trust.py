"""Trust and bands: python -m benchmarks.trust odebench|tables|exports|bands|heater

A law is right if it predicts a little beyond its data: R² above 0.9 from each of five starts that
lie up to a quarter of the data's range outside it. For a chaotic system, it must be exact.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from scipy.integrate import solve_ivp

import discover
from benchmarks.common import data_folder, header, in_parallel, row
from benchmarks.parts.odebench_data import System, exact, integrate, r2, systems
from benchmarks.rigs import EXPORTS

app = typer.Typer(add_completion=False)
_STARTS, _MARGIN, _RIGHT = 5, 0.25, 0.9
FORMULAS = {
    "saturation": lambda a, b: 3 * a * b / (2 + a),
    "decay": lambda a, b: 2 * b * np.exp(-0.7 * a),
    "power": lambda a, b: a**1.5 / b,
    "resonance": lambda a, b: b / np.sqrt((9 - a * a) ** 2 + 4 * a * a),
    "wave": lambda a, b: b * np.sin(1.3 * a) + a,
    "hinge": lambda a, b: np.maximum(a - 4.5, 0) ** 2 * 8 + b,
    "sigmoid": lambda a, b: b / (1 + np.exp(8 - 2 * a)),
    "outside": lambda a, b: np.abs(np.sin(a * b / 6)) ** 0.7 + np.arctan(a - b),
}


def _tally(results: Iterable[tuple[str, str, bool, str]]) -> None:
    header("case", "trust", "right", "note")
    counts = Counter()
    for name, trust, right, note in results:
        row(name, trust, right, note)
        counts[trust, right] += 1
    for trust in ("high", "medium", "low"):
        print(f"{trust}: {counts[trust, True]} right, {counts[trust, False]} wrong")


def _holds(system: System, rates: dict, random: np.random.Generator) -> bool:
    if set(rates) != set(map(str, system.states)):
        return False
    path = integrate(system.states, system.rates, system.starts[0])
    nudged = integrate(system.states, system.rates, np.add(system.starts[0], 1e-3 * path.std(1)))
    if len(path) > 2 and np.abs(nudged - path).max() > 0.05 * path.std(1).max():
        return exact(system, rates)
    low, high, width = path.min(1), path.max(1), _MARGIN * np.ptp(path, axis=1)
    low = np.where(low > 0, np.maximum(low - width, low / 2), low - width)
    for start in np.column_stack(
        [*map(random.permutation, np.linspace(low, high + width, _STARTS).T)]
    ):
        truth = integrate(system.states, system.rates, start)
        found = integrate(system.states, [rates[str(x)] for x in system.states], start)
        spread = np.maximum(truth.var(1), path.var(1)).sum()
        if np.isfinite(spread) and not 1 - ((found - truth) ** 2).mean(1).sum() / spread > _RIGHT:
            return False
    return True


def _system(system: System, noise: float, seed: int, budget: float) -> tuple:
    study = discover.run(system.measure(noise, seed), holdout=0, budget=budget, workers=1)
    rates, random = study.selected.rates, np.random.default_rng([system.id, seed])
    with np.errstate(all="ignore"):
        note = f"exact {exact(system, rates)}; unseen start R² {max(r2(system, rates, 1), -9):.2f}"
        return f"{system.id} at {noise:.0%}", study.trust, _holds(system, rates, random), note


@app.command()
def odebench(
    ids: Annotated[list[int] | None, typer.Argument()] = None,
    seed: int = 1,
    budget: float = 60,
    jobs: int = 2,
) -> None:
    """Each system once, at 1% and 5% noise by turns. The thresholds were set on seed 0."""
    chosen = [s for s in systems(data_folder()) if not ids or s.id in ids]
    cases = [(s, (0.01, 0.05)[(s.id + seed) % 2], seed, budget) for s in chosen]
    _tally(in_parallel(_system, cases, jobs))


def _table(name: str, noise: float, budget: float) -> tuple:
    random, formula = np.random.default_rng(round(1e3 * noise)), FORMULAS[name]
    (a, b), beyond = random.uniform(1, 5, (2, 150)), random.uniform(0.5, 6, (2, 2000))
    y = formula(a, b) + noise * formula(a, b).std() * random.standard_normal(len(a))
    study = discover.run({"a": a, "b": b, "y": y}, target="y", budget=budget, workers=1)
    found = study.validate({"a": beyond[0], "b": beyond[1], "y": formula(*beyond)}).columns["y"]
    return f"{name} at {noise:.0%}", study.trust, (found.r2 or 0) > _RIGHT, study.selected.text


@app.command()
def tables(budget: float = 60, jobs: int = 2) -> None:
    _tally(in_parallel(_table, itertools.product(FORMULAS, (0.02, 0.2), [budget]), jobs))


@app.command()
def exports() -> None:
    """Real ring-downs. Nothing here says whether they are right."""
    header("file", "trust", "R²", "alarms", "remarks", "lines")
    for name, column in EXPORTS.items():
        with TemporaryDirectory() as folder:
            path, out = data_folder() / "lab-exports" / name, Path(folder, "a.study")
            study = discover.run(path, out=out, observe=column, workers=1)
            fired = " ".join(alarm.name for alarm in study.alarms if alarm.fired)
            remarks = " ".join(alarm.name for alarm in study.alarms if alarm.remark)
            fit, lines = f"{study.selected.free_run_r2:.4f}", len(repr(study).splitlines())
            row(name, study.trust, fit, fired, remarks, lines)


def _record(kind: str, random: np.random.Generator) -> dict[str, np.ndarray]:
    t, start, phase = 0.05 * np.arange(400), random.uniform(0.6, 1.2), random.uniform(0, 6)

    def u(t):
        return np.sin(0.7 * t + phase) + np.sin(1.9 * t)

    rates = {
        "ring-down": lambda t, s: (s[1], -2.25 * s[0] - 0.1 * s[1]),
        "Duffing": lambda t, s: (s[1], -s[0] - s[0] ** 3 - 0.15 * s[1]),
        "logistic": lambda t, s: (0.5 * s[0] * (1 - s[0] / 8), 0),
        "driven lag": lambda t, s: (u(t) - s[0] / 2, 0),
    }[kind]
    x = solve_ivp(rates, t[[0, -1]], (start, 0), t_eval=t, rtol=1e-9, atol=1e-11).y[0]
    return {"t": t, "x": x + 0.03 * random.standard_normal(len(t))} | (
        {"u": u(t)} if kind == "driven lag" else {}
    )


@app.command()
def bands(searches: int = 4, runs: int = 20) -> None:
    header("system", "coverage", "least and most of one search")
    for number, kind in enumerate(("ring-down", "Duffing", "logistic", "driven lag")):
        random, found = np.random.default_rng(number), []
        for _ in range(searches):
            data = _record(kind, random)
            study = discover.run(data, input="u" if "u" in data else None, workers=1)
            found.append(study.validate([_record(kind, random) for _ in range(runs)]).columns["x"])
        shares = [each.coverage for each in found]
        row(kind, f"{np.mean(shares):.1%}", f"{min(shares):.1%} to {max(shares):.1%}")


@app.command()
def heater() -> None:
    """Each TCLab test against its two repeats."""
    header("searched", "trust", "RMS on the repeats", "coverage")
    files, shares = sorted((data_folder() / "tclab").glob("*.csv")), []
    for file in files:
        with TemporaryDirectory() as folder:
            out = Path(folder, "a.study")
            study = discover.run(file, out=out, input="Q1", observe="T1", workers=1)
            repeats = [f for f in files if f != file and f.stem[:-1] == file.stem[:-1]]
            shares.append((found := study.validate(repeats).columns["T1"]).coverage)
            row(file.stem, study.trust, f"{found.rms:.2f} °C", f"{found.coverage:.0%}")
    print(f"mean coverage: {np.mean(shares):.1%}")


if __name__ == "__main__":
    app()
