"""Charged particles on a ring of length 2π, in a field of 16 modes, and that field in a bath.

H = Σ v²/2 + ½ Σ (E² + k²A²) + ½ Σ L², where L is the longitudinal field that Gauss's law ties to
the charges. Each part of H has an exact flow, and a palindrome of those is a symplectic step.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.worlds.world import Columns, Knob, chosen, noisy, world

REGIMES = ("conservative", "dissipative", "driven")
MODES = np.arange(1.0, 17.0)
_OUTER = (0.784513610477560, 0.235573213359357, -1.17767998417887)
SIXTH_ORDER = (*_OUTER, 1 - 2 * sum(_OUTER), *_OUTER[::-1])
"""Yoshida's composition of seven second-order steps."""
_ANTENNA_MODE, _ANTENNA_FREQUENCY = 3, 2.3
_SUBSTEPS = 4


@dataclass
class CavityState:
    """Modes are (run, mode), as cos + i sin amplitudes, and particles (run, particle)."""

    a: Any
    e: Any
    longitudinal: Any
    x: Floats
    vx: Floats
    vy: Floats
    time: float = 0.0


@dataclass(frozen=True)
class Cavity:
    charges: Any = (1.0, 1.0)
    width: float = 0.1
    magnetic: float = 1.5
    sigma: float = 0.0
    antenna: float = 0.0
    exponent: float = 2.0
    """The kernel is exp(-|k s|^exponent / 2)."""

    def _shapes(self, x: Floats) -> Any:
        """(run, particle, mode): each particle's charge, as the modes see it."""
        kernel = np.exp(-((MODES * self.width) ** self.exponent) / 2) / np.sqrt(np.pi)
        charges = (np.asarray(self.charges) + 0 * x)[..., None]
        return charges * kernel * np.exp(1j * MODES * x[..., None])

    def start(self, random: np.random.Generator, runs: int, amplitude: float = 1.0) -> CavityState:
        def modes() -> Any:
            return (
                0.5 * amplitude / np.sqrt(MODES) * (random.standard_normal((runs, 16, 2)) @ [1, 1j])
            )

        shape = (runs, np.shape(self.charges)[-1])
        x, (vx, vy) = random.uniform(0, 2 * np.pi, shape), 0.7 * random.standard_normal((2, *shape))
        return self.with_gauss(CavityState(modes() / MODES, modes(), 0, x, vx, vy))

    def with_gauss(self, state: CavityState) -> CavityState:
        return replace(state, longitudinal=1j * self._shapes(state.x).sum(axis=1) / MODES)

    def gauss_residual(self, state: CavityState) -> float:
        return float(np.abs(state.longitudinal - self.with_gauss(state).longitudinal).max())

    def energy(self, s: CavityState) -> Floats:
        field = np.abs(s.e) ** 2 + np.abs(MODES * s.a) ** 2 + np.abs(s.longitudinal) ** 2
        return np.asarray((field.sum(axis=1) + (s.vx**2 + s.vy**2).sum(axis=1)) / 2)

    def _half(self, s: CavityState, h: float, shapes: Any, phase: Any, order: slice) -> None:
        def seen(modes: Any) -> Any:
            return (shapes.conj() @ modes[..., None])[..., 0].real

        for part in ("electric", "potential", "across")[order]:
            if part == "electric":
                s.a, s.time = s.a - h * s.e, s.time + h
                s.vx, s.vy = s.vx + h * seen(s.longitudinal), s.vy + h * seen(s.e)
            elif part == "potential":
                push = MODES**2 * s.a + 0j
                push[:, _ANTENNA_MODE - 1] += self.antenna * waveform(s.time, phase)
                gathered = -np.expm1(-self.sigma * h) / self.sigma if self.sigma else h
                s.e = s.e * np.exp(-self.sigma * h) + gathered * push
            else:
                turn = seen(-1j * MODES * s.a) + self.magnetic * np.asarray(self.charges)
                s.vx, s.e = s.vx + h * turn * s.vy, s.e - h * (s.vy[:, None] @ shapes)[:, 0]

    def step(self, s: CavityState, h: float, phase: Any = 0.0, shares: Any = SIXTH_ORDER) -> None:
        shapes = self._shapes(s.x)
        for share in shares:
            self._half(s, share * h / 2, shapes, phase, slice(None))
            moved = share * h * s.vx
            before, shapes = shapes, self._shapes(s.x + moved)
            s.vy = s.vy - ((shapes - before).conj() @ s.a[..., None])[..., 0].real
            s.x, s.vy = s.x + moved, s.vy - self.magnetic * np.asarray(self.charges) * moved
            s.longitudinal = s.longitudinal + 1j * (shapes - before).sum(axis=1) / MODES
            self._half(s, share * h / 2, shapes, phase, slice(None, None, -1))

    def record(
        self, state: CavityState, rows: int, step: float, phase: Any = 0.0
    ) -> dict[str, Floats]:
        """Arrays as (run, row, ...), without noise. The state is left at the last row."""
        frames = [replace(state)]
        for _ in range(rows - 1):
            for _ in range(parts := max(round(_SUBSTEPS * step / 0.05), 1)):
                self.step(state, step / parts, phase)
            frames.append(replace(state))
        found = {n: np.stack([getattr(f, n.lower()) for f in frames], axis=1) for n in "AE"}
        found = {name: np.stack([z.real, z.imag], axis=-1) for name, z in found.items()}
        return found | {
            n: np.stack([getattr(f, n) for f in frames], axis=1) for n in ("x", "vx", "vy")
        }


def waveform(time: Any, phase: Any) -> Any:
    return np.cos(_ANTENNA_FREQUENCY * time + phase)


def measured(
    arrays: dict[str, Floats], noise: float, random: np.random.Generator
) -> dict[str, Floats]:
    """Each mode or particle has noise in proportion to how much it varies within a run."""
    return {
        name: noisy(values, noise, random, np.sqrt(values.var(axis=1).mean(axis=0)))
        for name, values in arrays.items()
    }


def regime_truth(regime: str = "conservative", **_: Any) -> dict[str, Any]:
    return {"family": ("H", "H+port", "H+port+drive")[REGIMES.index(regime)]}


@world(vary={"q": Knob(-2.0, 2.0)}, truth=regime_truth, first={"runs": 2}, later={"runs": 1})
def cavity(
    seed: int, regime: str = "conservative", q: float = 1.0, mixed: bool = False,
    sigma: float = 0.5, width: float = 0.1, exponent: float = 2.0, particles: int = 2,
    noise: float = 0.01, runs: int = 12, samples: int = 100, step: float = 0.05,
) -> Columns:  # fmt: skip
    """charges on a ring with 16 field modes; the regime is conservative, dissipative or driven"""
    level, random = chosen("regime", regime, REGIMES), np.random.default_rng(seed)
    if min(runs, particles) < 1 or samples < 2 or step <= 0:
        raise ValueError("it needs a run, a particle, 2 samples and a step above 0")
    charges = q * (-1.0 if mixed else 1.0) ** np.arange(particles)
    ring = Cavity(
        charges, width, sigma=sigma * (level > 0), antenna=0.5 * (level > 1), exponent=exponent
    )
    state, phase = ring.start(random, runs), random.uniform(0, 2 * np.pi, runs)
    times, arrays = step * np.arange(samples), ring.record(state, samples, step, phase)
    known = {"t": times, "k": MODES, "particle": np.arange(particles), "q": charges}
    return known | measured(arrays, noise, random) | {"antenna": waveform(times, phase[:, None])}


def bath_steps(
    state: CavityState, random: np.random.Generator, sigma: float, temperature: float, h: float,
    count: int,
) -> None:  # fmt: skip
    """The free field between two exact half steps of friction and kicks on E."""
    free, kept = np.exp(1j * MODES * h), np.exp(-sigma * h / 2)
    for _ in range(count):
        for half in range(2):
            kicks = random.standard_normal((*state.e.shape, 2)) @ [1, 1j]
            state.e = kept * state.e + np.sqrt(temperature * (1 - kept**2)) * kicks
            if not half:
                a, e = MODES * state.a, state.e
                state.a = (a * free.real - e * free.imag) / MODES
                state.e = e * free.real + a * free.imag


@world(truth=lambda **_: {"family": "H+port"})
def bath(
    seed: int, sigma: float = 0.5, temperature: float = 0.5, noise: float = 0.01, runs: int = 8,
    samples: int = 200, step: float = 0.05,
) -> Columns:  # fmt: skip
    """the cavity's modes with no charges, warmed from cold by a bath"""
    if runs < 1 or samples < 2 or step <= 0 or min(sigma, temperature) < 0:
        raise ValueError("it needs a run, 2 samples, a step above 0, and no negative setting")
    random, frames = np.random.default_rng(seed), []
    state = Cavity().start(random, runs, amplitude=0.0)
    for _ in range(samples):
        bath_steps(state, random, sigma, temperature, step / _SUBSTEPS, _SUBSTEPS)
        frames.append([state.a, state.e])
    a, e = (np.stack([z.real, z.imag], axis=-1) for z in np.transpose(frames, (1, 2, 0, 3)))
    return {"t": step * np.arange(samples), "k": MODES} | measured({"A": a, "E": e}, noise, random)
