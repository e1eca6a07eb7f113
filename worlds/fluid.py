"""Shallow water on a ring: hₜ = -(h u)ₓ, uₜ = -(u²/2 + g h^(γ - 1))ₓ - ν u + wind.

Modes above a third of the sites are cut off, which keeps the truncated system Hamiltonian.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.worlds.cavity import REGIMES, regime_truth
from discover.worlds.world import Columns, Knob, chosen, noisy, world

_CUBE_ROOT = 2 ** (1 / 3)
FOURTH_ORDER = tuple(share / (2 - _CUBE_ROOT) for share in (1, -_CUBE_ROOT, 1))
_WIND_FREQUENCY = 1.3
_STEP = 0.01


@dataclass(frozen=True)
class Fluid:
    """A state is (2, run, site): the height and the velocity."""

    gravity: float = 1.0
    gamma: float = 2.0
    viscosity: float = 0.0
    wind: float = 0.0
    sites: int = 64

    @property
    def x(self) -> Floats:
        return 2 * np.pi * np.arange(self.sites) / self.sites

    def start(self, random: np.random.Generator, runs: int, amplitude: float) -> Floats:
        """Three waves, with the height within ±amplitude of 1."""
        k = np.arange(1, 4)[:, None]
        phases = random.uniform(0, 2 * np.pi, (2, runs, 3, 1))
        waves = (random.uniform(0.5, 1, (2, runs, 3, 1)) * np.cos(k * self.x + phases) / k).sum(
            axis=2
        )
        waves *= amplitude / np.abs(waves).max(axis=2, keepdims=True)
        return np.asarray(waves + np.array([1, 0])[:, None, None])

    def energy(self, state: Floats) -> Floats:
        """Above that of the water at rest."""
        h, u = state
        potential = (h**self.gamma - h.mean(axis=-1, keepdims=True) ** self.gamma) / self.gamma
        return np.asarray(2 * np.pi * (h * u * u / 2 + self.gravity * potential).mean(axis=-1))

    def step(
        self, state: Floats, time: float, h: float, phase: Any = 0.0, shares: Any = FOURTH_ORDER
    ) -> Floats:
        """A composition of implicit midpoint steps."""
        k = np.arange(self.sites // 2 + 1)
        slope = -1j * k * (3 * k < self.sites)
        for share in shares:
            blowing = self.wind * waveform(time + share * h / 2, phase) * np.sin(self.x)
            middle = state
            for _ in range(60):
                height, u = middle
                fluxes = np.array(
                    [height * u, u * u / 2 + self.gravity * height ** (self.gamma - 1)]
                )
                rates = np.fft.irfft(slope * np.fft.rfft(fluxes), self.sites)
                rates[1] += blowing - self.viscosity * u
                last, middle = middle, state + share * h / 2 * rates
                if np.abs(middle - last).max() < 1e-14:
                    break
            else:
                raise ValueError("the water runs dry, or moves too fast for the step")
            state, time = 2 * middle - state, time + share * h
        return state

    def record(self, state: Floats, rows: int, step: float, phase: Any = 0.0) -> Floats:
        """(2, run, row, site)."""
        parts, frames = max(round(step / _STEP * self.sites / 64), 1), [state]
        for row in range(rows - 1):
            for part in range(parts):
                state = self.step(state, step * (row + part / parts), step / parts, phase)
            frames.append(state)
        return np.stack(frames, axis=2)


def waveform(time: Any, phase: Any) -> Any:
    return np.cos(_WIND_FREQUENCY * time + phase)


@world(
    vary={"amplitude": Knob(0.005, 0.1, means="h")}, truth=regime_truth, first={"runs": 2},
    later={"runs": 1},
)  # fmt: skip
def fluid(
    seed: int, regime: str = "conservative", g: float = 1.0, gamma: float = 2.0, nu: float = 0.5,
    amplitude: float = 0.1, noise: float = 0.01, sites: int = 64, runs: int = 8,
    samples: int = 60, step: float = 0.04,
) -> Columns:  # fmt: skip
    """shallow water with viscosity and wind, in the cavity's regimes; gamma=3 is polytropic"""
    level, random = chosen("regime", regime, REGIMES), np.random.default_rng(seed)
    if runs < 1 or samples < 2 or step <= 0 or sites < 16 or not 0 <= amplitude < 1:
        raise ValueError("it needs a run, 2 samples, 16 sites, and an amplitude from 0 to below 1")
    water = Fluid(g, gamma, nu * (level > 0), 0.05 * (level > 1), sites)
    state, phase = water.start(random, runs, amplitude), random.uniform(0, 2 * np.pi, (runs, 1))
    times, (h, u) = step * np.arange(samples), water.record(state, samples, step, phase)
    fields = {"h": noisy(h, noise, random), "u": noisy(u, noise, random)}
    return {"t": times, "x": water.x, "g": g, **fields, "wind": waveform(times, phase)}
