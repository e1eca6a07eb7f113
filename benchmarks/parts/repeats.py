"""Sets of independent runs, and altered copies, for `python -m benchmarks.audit repeats`."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter, savgol_filter

import discover
from discover.evaluators.dataset import Run

Cases = Iterator[tuple[str, list[Run]]]


def figures(values: np.ndarray, count: int) -> np.ndarray:
    return np.array([float(f"{value:.{count}g}") for value in values])


def _each(change: Callable[[np.ndarray], np.ndarray]) -> Callable[[Run], Run]:
    return lambda run: replace(run, observed={k: change(v) for k, v in run.observed.items()})


def _coarser(values: np.ndarray) -> np.ndarray:
    """To about three times the noise, or the sensor's step if that is larger."""
    step = float(f"{3 * max(np.diff(values, 4).std() / 8.4, np.diff(np.unique(values)).min()):.1g}")
    return np.round(values / step) * step


def _mean(rows: int, **options: object) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: pd.Series(x).rolling(rows, **options).mean().to_numpy()


def _middle(run: Run) -> Run:
    return run.take(slice(len(run) // 3, 2 * len(run) // 3))


ALTERED: dict[str, Callable[[Run], Run]] = {
    "unchanged": lambda run: run,
    "rescaled": _each(lambda x: figures(1.01 * x, 6)),
    "offset": _each(lambda x: x + 273.15),
    "another unit": _each(lambda x: (1.8 * x + 32).round(3)),
    "sign flipped": _each(np.negative),
    "another clock": lambda run: replace(run, times=1000 * run.times + 1.7e9),
    "a third": _middle,
    "a third, rescaled": lambda run: _each(lambda x: 2.54 * x)(_middle(run)),
    "every 2nd row": lambda run: run.take(slice(1, None, 2)),
    "every 5th row, rescaled": lambda run: _each(lambda x: x / 3)(run.take(slice(2, None, 5))),
    "rows deleted": lambda run: run.take(np.arange(len(run)) % 300 != 299),
    "mean of 3, padded": _each(lambda x: np.convolve(x, np.ones(3) / 3, "same")),
    "mean of 10, trailing": _each(_mean(10)),
    "mean of 25, centred": _each(lambda x: figures(_mean(25, center=True, min_periods=1)(x), 6)),
    "Savitzky-Golay 11": _each(lambda x: figures(savgol_filter(x, 11, 3), 6)),
    "Savitzky-Golay 51": _each(lambda x: savgol_filter(x, 51, 2)),
    "Gaussian 1": _each(lambda x: gaussian_filter1d(x, 1).round(4)),
    "Gaussian 5": _each(lambda x: gaussian_filter1d(x, 5)),
    "exponential 0.5": _each(lambda x: pd.Series(x).ewm(alpha=0.5).mean().to_numpy().round(4)),
    "exponential 0.05": _each(lambda x: pd.Series(x).ewm(alpha=0.05).mean().to_numpy()),
    "smoothed, rescaled, cut": lambda run: _middle(_each(lambda x: 5 - 3 * _mean(5)(x))(run)),
    "smoothed, thinned": lambda run: _each(_mean(4))(run).take(slice(3, None, 4)),
    "rounded coarsely": _each(_coarser),
}


def _run(x: np.ndarray, u: np.ndarray | None = None, **context: float) -> Run:
    return Run(0.05 * np.arange(len(x)), {"x": x}, {} if u is None else {"u": u}, context=context)


def swing(rows: int, phase: float = 0.0, rate: float = 1.5) -> np.ndarray:
    t = 0.05 * np.arange(rows)
    return np.exp(-0.05 * t) * np.cos(rate * t + phase)


def _prbs(random: np.random.Generator, rows: int, hold: int) -> np.ndarray:
    return np.repeat(random.choice([-1.0, 1.0], rows), hold)[:rows]


def _lag(u: np.ndarray, start: float = 0.0, most: float = np.inf, cubic: float = 0.0) -> np.ndarray:
    def step(x: float, drive: float) -> float:
        return min(0.8 * x - cubic * x**3 + 0.2 * drive, most)

    return np.array([*itertools.accumulate(u[:-1], step, initial=start)])


def _solved(start: float, times: np.ndarray, rtol: float) -> np.ndarray:
    def rates(_: float, z: np.ndarray) -> list[float]:
        return [z[1], -2.25 * z[0] - 0.1 * z[1]]

    return solve_ivp(rates, (0, times[-1]), [start, 0], t_eval=times, rtol=rtol).y[0]


def noise_free(random: np.random.Generator) -> Cases:
    for rows, decimals in itertools.product((12, 40, 800), (2, 3, 6, 15)):
        u, t, sizes = _prbs(random, rows, 3), 0.05 * np.arange(rows), (1, 2, -1, 3, 0.1)
        uneven, late = np.sort(random.uniform(0, 40, rows)), np.append(np.zeros(12), u)[:rows]
        modes = sum(swing(rows, *random.uniform(0, 9, 2)) for _ in range(3))
        families = {
            "starts": [_run(swing(rows, phase)) for phase in np.arange(6) * np.pi / 3],
            "amplitudes": [_run(a * swing(rows)) for a in sizes],
            "amplitudes of three modes": [_run(a * modes) for a in sizes],
            "amplitudes, from a solver": [_run(_solved(a, t, 1e-3)) for a in sizes],
            "amplitudes, at uneven times": [
                Run(uneven, {"x": a * np.cos(uneven / 4)}) for a in sizes
            ],
            "amplitudes of a bounce": [_run(a * np.abs(swing(rows, 1))) for a in sizes],
            "coolings": [_run(20 + 30 * a * np.exp(-t / 9)) for a in sizes],
            "settings": [_run(swing(rows, 0, k), k=k) for k in (1, 1.5, 1.501, 3)],
            "a setting with no effect": [_run(swing(rows), k=k) for k in (1, 2)],
            "ramps": [_run(a * t) for a in sizes],
            "rest, then apart": [_run(np.pad(a * swing(rows), (rows, 0))) for a in sizes],
            "saturated": [_run((a * 3 * swing(rows)).clip(-1, 1)) for a in (1, 1.2, 2, 3)],
            "PRBS, gains": [_run(a * _lag(u), u) for a in sizes],
            "PRBS, gains and a dead time": [_run(a * _lag(late), u) for a in sizes],
            "PRBS, starts": [_run(_lag(u, a, cubic=0.1), u) for a in (0, 1, -0.5)],
            "PRBS unrecorded, starts": [_run(_lag(u, a)) for a in (0, 1, -0.5)],
            "PRBS, the same first rows": [
                _run(_lag(v, cubic=0.3), v) for v in (u, np.where(t > t[rows // 2], 0.3, u))
            ],
        }
        for name, runs in families.items():
            yield f"{name}, {rows} rows", [*map(_each(lambda x, d=decimals: x.round(d)), runs)]
        sizes = (1, 10, 2, 3)
        yield f"few figures, {rows} rows", [_run(figures(a * modes, decimals + 1)) for a in sizes]
        yield f"an encoder, {rows} rows", [_run(np.round(9 * a * modes) * 0.32) for a in sizes]


def noisy(random: np.random.Generator) -> Cases:
    def repeats(signal: np.ndarray, noise: float, step: float = 0, u: object = None) -> list[Run]:
        values = signal + noise * random.standard_normal((6, len(signal)))
        return [_run(np.round(x / step) * step if step else x, u) for x in values]

    for rows in (12, 40, 200, 2000):
        u, hum = _prbs(random, rows, 1), 0.05 * np.sin(2.1 * np.arange(rows))
        for noise in (1e-5, 1e-3, 0.1):
            yield f"one signal, {rows} rows", repeats(swing(rows), noise)
            yield f"mains hum, {rows} rows", repeats(swing(rows) + hum, noise, noise / 2)
            yield f"PRBS, {rows} rows", repeats(_lag(u, cubic=0.1), noise, 0, u)
            yield f"PRBS unrecorded, {rows} rows", repeats(_lag(u), noise)
            yield f"PRBS unrecorded and rounded, {rows} rows", repeats(_lag(u), noise, 2 * noise)
        for share, step in itertools.product((0.1, 0.3, 1), (1, 0.32)):
            for name, steps in (("fast", 5 * swing(rows)), ("slow", np.linspace(0, 9, rows))):
                yield (
                    f"coarse sensor, {name}, {rows} rows",
                    repeats(steps * step, share * step, step),
                )
        late = [repeats(np.pad(5 * swing(rows), (i, 0), "edge"), 0.03, 0.32)[0] for i in range(6)]
        yield f"coarse sensor, triggered late, {rows} rows", late
        mixed = [
            run
            for noise, step in ((0, 0), (0, 0.1), (0.002, 0), (0.02, 0), (0.02, 0.1))
            for run in repeats((1 + step + noise) * swing(rows), noise, step)[:1]
        ]
        yield f"unlike sensors, {rows} rows", mixed
        smooth = _each(lambda x: lfilter([0.2], [1, -0.8], x).round(3))
        runs = repeats(swing(rows), 0.01)
        yield f"some runs smoothed, {rows} rows", [*runs[:3], *map(smooth, runs[3:])]
        for mean in (0.05, 1, 30):
            yield f"counts, {rows} rows", [_run(x * 1.0) for x in random.poisson(mean, (6, rows))]
        lives = random.exponential(rows / 3, (6, 10, 1))
        yield f"decays of ten, {rows} rows", [*map(_run, (lives > np.arange(rows)).sum(1) * 1.0)]
        yield f"coins, {rows} rows", [_run(x * 1.0) for x in random.integers(2, size=(6, rows))]
    cycle = np.resize(random.integers(3, size=37), 2000)
    slips = random.random((6, 2000)) < 0.005
    yield "a cycle of symbols with slips", [_run((cycle + own) % 3.0) for own in slips]


def worlds(seed: int) -> Cases:
    for world in discover.list_worlds():
        for name, quiet in ((world.name, {}), (f"{world.name}, noise-free", {"noise": 0})):
            if quiet.keys() <= world.settings.keys():
                samples = [discover.sample_world(world, quiet, seed=seed + i) for i in (0, 1)]
                first, second = (discover.peek(s.data, **s.options).dataset for s in samples)
                yield name, [*first.runs, *second.runs[: 0 if quiet else None]]


def heaters(folder: Path, observe: str) -> list[Run]:
    files = sorted((folder / "tclab").glob("*.csv"))
    return [*discover.peek(files, observe=observe, input="Q1").dataset.runs]


def recorded(folder: Path) -> Cases:
    for observe in ("T1", "T2", "T1,T2"):
        for pair in itertools.combinations(heaters(folder, observe), 2):
            yield f"pairs of heater runs, {observe}", [*pair]
    capstone = folder / "lab-exports" / "capstone_ten_runs.csv"
    for observe in (None, "Angle, Ch 1+2 (rad)", "Output Voltage (V)"):
        yield "Capstone", [*discover.peek(capstone, observe=observe and [observe]).dataset.runs]
    drug = folder / "theophylline" / "Theoph.csv"
    reading = discover.peek(drug, time="Time", run="Subject", observe="conc")
    yield "theophylline", [*reading.dataset.runs]


def swings(random: np.random.Generator, runs: int, rows: int) -> list[Run]:
    return [_run(swing(rows) + 0.007 * random.standard_normal(rows)) for _ in range(runs)]
