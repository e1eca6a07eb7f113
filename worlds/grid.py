"""A particle-in-cell cavity: Yee's grid, Boris's push and Esirkepov's currents, on a torus.

Ex lies half a cell along x from the nodes, Ey half a cell along y, and Bz half a cell along both.
A field is gathered with one order less along each axis on which it is staggered, and sources and
gathered fields are smoothed alike. Together those leave a charge almost no force on itself.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.worlds.cavity import REGIMES, regime_truth, waveform
from discover.worlds.world import Columns, chosen, noisy, world

_PASSES = 8
_STEP = 0.01
_CHARGE = 0.5


@dataclass
class GridState:
    fields: Floats
    """Ex, Ey and Bz, each (x, y)."""
    position: Floats
    """(axis, particle)."""
    velocity: Floats
    time: float = 0.0


def _ahead(field: Floats, axis: int) -> Floats:
    return np.roll(field, -1, axis) - field


def _behind(field: Floats, axis: int) -> Floats:
    return field - np.roll(field, 1, axis)


@dataclass(frozen=True)
class Grid:
    charges: tuple[float, ...]
    sigma: float = 0.0
    antenna: float = 0.0
    sites: int = 64

    @property
    def dx(self) -> float:
        return 2 * np.pi / self.sites

    @cached_property
    def _smoothing(self) -> Floats:
        one = np.eye(self.sites)
        binomial = (np.roll(one, 1, 0) + 2 * one + np.roll(one, -1, 0)) / 4
        return np.linalg.matrix_power(binomial, _PASSES)

    def _distances(self, position: Floats, offset: float) -> Floats:
        """(axis, particle, site): in cells, from each particle to sites `offset` past the nodes."""
        cells = np.arange(self.sites) + offset - position[..., None] / self.dx
        return np.asarray((cells + self.sites / 2) % self.sites - self.sites / 2)

    def _quadratic(self, position: Floats) -> Floats:
        d = np.abs(self._distances(position, 0.0))
        shares = np.where(d < 0.5, 0.75 - d * d, 0.5 * np.maximum(1.5 - d, 0) ** 2)
        return np.asarray(shares @ self._smoothing)

    def _linear(self, position: Floats) -> Floats:
        return np.asarray(
            np.maximum(1 - np.abs(self._distances(position, 0.5)), 0) @ self._smoothing
        )

    def density(self, position: Floats) -> Floats:
        x, y = self._quadratic(position)
        found = (x.T * self.charges) @ y / self.dx**2
        return np.asarray(found - found.mean())

    def gauss_residual(self, state: GridState) -> float:
        divergence = (_behind(state.fields[0], 0) + _behind(state.fields[1], 1)) / self.dx
        return float(np.abs(divergence - self.density(state.position)).max())

    def start(self, random: np.random.Generator, amplitude: float = 1.0) -> GridState:
        """The charges' own field, and smooth random waves with no divergence."""
        position = random.uniform(0, 2 * np.pi, (2, len(self.charges)))
        k = np.fft.fftfreq(self.sites, 1 / self.sites)
        square = (2 * np.sin(k * self.dx / 2) / self.dx) ** 2
        square = square + square[:, None]
        square[0, 0] = np.inf
        potential = np.fft.ifft2(np.fft.fft2(self.density(position)) / square).real
        white = np.fft.fft2(random.standard_normal((2, self.sites, self.sites)))
        stream, bz = np.fft.ifft2(white * np.exp(-square / 40) / np.sqrt(square)).real
        waves = np.array([_behind(stream, 1), -_behind(stream, 0), bz])
        waves *= 0.2 * amplitude / np.array([waves[:2].std()] * 2 + [bz.std()])[:, None, None]
        waves[:2] -= np.array([_ahead(potential, 0), _ahead(potential, 1)]) / self.dx
        return GridState(waves, position, 0.5 * amplitude * random.standard_normal(position.shape))

    def energy(self, state: GridState) -> float:
        return float((state.fields**2).sum() * self.dx**2 + (state.velocity**2).sum()) / 2

    def gathered(self, state: GridState) -> Floats:
        (x, y), (half_x, half_y) = self._quadratic(state.position), self._linear(state.position)
        pairs = zip(state.fields, ((half_x, y), (x, half_y), (half_x, half_y)), strict=True)
        return np.array([((a @ field) * b).sum(axis=1) for field, (a, b) in pairs])

    def _boris(self, state: GridState, h: float) -> None:
        pushes = self.gathered(state) * self.charges * h / 2
        before = (state.velocity + pushes[:2]).T @ [1, 1j]
        turned = before * (1 - 1j * pushes[2]) / (1 + 1j * pushes[2])
        state.velocity = np.array([turned.real, turned.imag]) + pushes[:2]

    def _faraday(self, state: GridState, h: float) -> None:
        ex, ey, _ = state.fields
        state.fields[2] += h * (_ahead(ex, 1) - _ahead(ey, 0)) / self.dx

    def _currents(self, old: Floats, new: Floats) -> Floats:
        """The charge that crosses each face, over its width."""
        before, after = self._quadratic(old), self._quadratic(new)
        crossed = -np.cumsum(after - before, axis=-1)
        farthest = np.abs(self._distances(old, 0.5)).argmax(axis=-1)[..., None]
        crossed -= np.take_along_axis(crossed, farthest, -1)
        middle, q = (before + after) / 2, np.array(self.charges)
        faces = [(crossed[0].T * q) @ middle[1], (middle[0].T * q) @ crossed[1]]
        return np.asarray(np.array(faces) / self.dx)

    def step(self, state: GridState, h: float, phase: float = 0.0) -> None:
        """Everything is at one time before and after it."""
        self._boris(state, h / 2)
        self._faraday(state, h / 2)
        old, state.position = state.position, state.position + h * state.velocity
        bz, loss = state.fields[2], self.sigma * h / 2
        change = h * np.array([_behind(bz, 1), -_behind(bz, 0)]) / self.dx
        change -= self._currents(old, state.position)
        wave = np.cos(2 * self.dx * np.arange(self.sites))[:, None]
        change[1] += h * self.antenna * waveform(state.time + h / 2, phase) * wave
        state.fields[:2] = ((1 - loss) * state.fields[:2] + change) / (1 + loss)
        self._faraday(state, h / 2)
        self._boris(state, h / 2)
        state.time += h

    def at_nodes(self, fields: Floats) -> Floats:
        """The staggered fields, interpolated by their Fourier series."""
        back = np.exp(-0.5j * np.fft.fftfreq(self.sites, 1 / self.sites) * self.dx)
        shifts = np.array(np.broadcast_arrays(back[:, None], back, back[:, None] * back))
        return np.asarray(np.fft.ifft2(np.fft.fft2(fields) * shifts).real)


@world(truth=regime_truth, later={"runs": 1})
def grid(
    seed: int, regime: str = "conservative", sigma: float = 0.5, particles: int = 4,
    noise: float = 0.01, sites: int = 64, runs: int = 2, samples: int = 80, step: float = 0.05,
) -> Columns:  # fmt: skip
    """the cavity in two dimensions, as particles in cells of a grid"""
    level, random = chosen("regime", regime, REGIMES), np.random.default_rng(seed)
    if min(runs, particles) < 1 or samples < 2 or step <= 0 or sites < 32:
        raise ValueError("it needs a run, a particle, 2 samples, 32 sites and a step above 0")
    box = Grid((_CHARGE,) * particles, sigma * (level > 0), 0.3 * (level > 1), sites)
    phases, parts = random.uniform(0, 2 * np.pi, runs), max(round(step / _STEP), 1)
    frames: list[tuple[Floats, ...]] = []
    for phase in phases:
        state = box.start(random)
        for _ in range(samples):
            frames.append((*box.at_nodes(state.fields), *state.position, *state.velocity))
            for _ in range(parts):
                box.step(state, step / parts, phase)
    times, axis = step * np.arange(samples), box.dx * np.arange(sites)
    arrays: dict[str, Any] = {"t": times, "x": axis, "y": axis, "particle": np.arange(particles)}
    for name, rows in zip(
        ("Ex", "Ey", "Bz", "px", "py", "vx", "vy"), zip(*frames, strict=True), strict=True
    ):
        values = np.reshape(rows, (runs, samples, *rows[0].shape))
        arrays[name] = noisy(values, noise, random, np.sqrt(values.var(axis=1).mean()))
    return arrays | {"q": np.array(box.charges), "antenna": waveform(times, phases[:, None])}
