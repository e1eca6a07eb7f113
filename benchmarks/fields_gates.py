"""What the worlds of fields conserve, and their order: python -m benchmarks.fields_gates"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import typer
from scipy.stats import norm, wasserstein_distance

from benchmarks.common import header, in_parallel, row
from discover.worlds.cavity import MODES, Cavity, bath_steps
from discover.worlds.fluid import Fluid
from discover.worlds.grid import Grid

Gates = list[tuple[str, float, float | str]]
"""What is measured, its value, and its bound or the order that is expected."""
_LOOKS = 100


def _order(end: Callable[[int], np.ndarray], steps: int) -> float:
    """From the ends of one stretch of time, in so many steps, twice and four times as many."""
    coarse, middle, fine = (end(steps * factor) for factor in (1, 2, 4))
    return float(np.log2(np.abs(coarse - middle).max() / np.abs(middle - fine).max()))


def _particles(world: Cavity | Grid, start, h: float, steps: int) -> tuple[float, float, float]:
    """The energy's drift, the residual of Gauss's law, and the order."""
    state, drift, gauss = deepcopy(start), 0.0, 0.0
    for step in range(1, steps + 1):
        world.step(state, h)
        if step % _LOOKS == 0:
            drift = max(drift, np.abs(world.energy(state) / world.energy(start) - 1).max())
            gauss = max(gauss, world.gauss_residual(state))

    def end(count: int) -> np.ndarray:
        state = deepcopy(start)
        for _ in range(count):
            world.step(state, 40 * h / count)
        return state.e if isinstance(world, Cavity) else state.fields

    return drift, gauss, _order(end, 40)


def cavity(steps: int) -> Gates:
    ring = Cavity()
    drift, gauss, order = _particles(ring, ring.start(np.random.default_rng(0), 1), 0.0125, steps)
    return [("energy drift", drift, 1e-4), ("Gauss residual", gauss, 1e-10), ("order", order, "6")]


def grid(steps: int) -> Gates:
    box, alone, random = Grid((0.5,) * 4), Grid((0.5,)), np.random.default_rng(0)
    drift, gauss, order = _particles(box, box.start(random), 0.01, steps)
    rests = [alone.start(random, amplitude=0.0) for _ in range(20)]
    force = max(np.abs(alone.gathered(s)).max() / np.abs(s.fields).max() for s in rests)
    gates = [("energy drift", drift, 1e-2), ("Gauss residual", gauss, 1e-10), ("order", order, "2")]
    return [*gates, ("a charge's own field at itself, over that field's peak", force, "none")]


def fluid(steps: int) -> Gates:
    water, h = Fluid(), 0.01
    state = start = water.start(np.random.default_rng(0), 1, 0.1)
    mass, drift = 0.0, 0.0
    for step in range(1, steps + 1):
        state = water.step(state, 0.0, h)
        if step % _LOOKS == 0:
            mass = max(mass, abs(state[0].mean() / start[0].mean() - 1))
            drift = max(drift, abs(water.energy(state) / water.energy(start) - 1).max())

    def end(count: int) -> np.ndarray:
        state = start
        for _ in range(count):
            state = water.step(state, 0.0, 40 * h / count)
        return state

    def rate(water: Fluid) -> complex:
        """The complex frequency of a small wave, from its two-step recurrence."""
        wave = np.array([1 + 1e-4 * np.cos(water.x), 0 * water.x])[:, None]
        a = water.record(wave, 60, 0.04)[0, 0] @ np.cos(water.x)
        first, second = np.linalg.lstsq(np.array([a[1:-1], a[:-2]]).T, a[2:])[0]
        return np.log(np.roots([1, -first, -second])[0]) / 0.04

    return [
        ("mass drift", mass, 1e-12),
        ("energy drift", drift, 1e-4),
        ("error of the wave speed", abs(abs(rate(Fluid(1.5)).imag) / 1.5**0.5 - 1), 0.01),
        ("error of the decay rate", abs(rate(Fluid(viscosity=0.5)).real / -0.25 - 1), 0.01),
        ("order", _order(end, 40), "4"),
    ]


def bath(steps: int) -> Gates:
    random, temperature, seen = np.random.default_rng(0), 0.5, []
    state = Cavity().start(random, 4, amplitude=0.0)
    bath_steps(state, random, 0.5, temperature, 0.0125, 2000)
    for _ in range(steps // _LOOKS):
        bath_steps(state, random, 0.5, temperature, 0.0125, _LOOKS)
        seen.append([state.e, MODES * state.a])
    values = np.array(seen).view(float).ravel() / np.sqrt(temperature)
    normal = norm.ppf((np.arange(len(values)) + 0.5) / len(values))

    def end(count: int) -> np.ndarray:
        cold = deepcopy(state)
        bath_steps(cold, random, 0.5, 0.0, 0.5 / count, count)
        return cold.e

    return [
        ("error of the temperature", abs(values.var() - 1), 0.02),
        ("Wasserstein distance, in standard deviations", wasserstein_distance(values, normal), 0.1),
        ("order without the kicks", _order(end, 40), "2"),
    ]


WORLDS = (cavity, grid, fluid, bath)


def _measure(world: Callable[[int], Gates], steps: int) -> Gates:
    return world(steps)


def main(steps: int = 50_000, jobs: int = 2) -> None:
    header("world", f"over {steps:,} steps", "measured", "gate")
    results = in_parallel(_measure, [(world, steps) for world in WORLDS], jobs)
    for world, gates in zip(WORLDS, results, strict=True):
        for name, value, gate in gates:
            row(world.__name__, name, f"{value:.3g}", gate)


if __name__ == "__main__":
    typer.run(main)
