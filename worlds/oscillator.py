"""One degree of freedom: x'' = -k x - β x³ - σ x' + F cos ωt, with only the position measured."""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.worlds.world import Columns, Knob, noisy, world


@dataclass(frozen=True)
class Oscillator:
    stiffness: float = 2.25
    quartic: float = 0.0
    damping: float = 0.0
    force: float = 0.0
    frequency: float = 0.9

    def observe(
        self, seed: int, *, noise: float = 0.01, amplitude: float = 1.0, samples: int = 800,
        step: float = 0.05, show_drive: bool = True,
    ) -> Dataset:  # fmt: skip
        """One swing from rest. `noise` is a fraction of the position's standard deviation.

        With `show_drive`, the waveform cos ωt is an input column, even when its force is zero.
        """
        times = step * np.arange(samples, dtype=np.float64)

        def rates(t: float, state: Floats) -> tuple[float, float]:
            x, v = state
            push = self.force * np.cos(self.frequency * t)
            return v, push - self.stiffness * x - self.quartic * x**3 - self.damping * v

        span = (0, times[-1])
        path = solve_ivp(rates, span, [amplitude, 0], "DOP853", times, rtol=1e-11, atol=1e-13)
        if not path.success:
            raise ValueError("the motion runs away at these settings")
        x = noisy(path.y[0], noise, np.random.default_rng(seed))
        inputs = {"u": np.cos(self.frequency * times)} if show_drive else {}
        run = Run(times, {"x": x}, inputs)
        channels = tuple(Channel(name, name) for name in inputs)
        return Dataset((run,), Channel("t", "t"), (Channel("x", "x"),), channels)


@world(vary={"amplitude": Knob(0.05, 2.0, means="x")})
def oscillator(
    seed: int, stiffness: float = 2.25, quartic: float = 0.0, damping: float = 0.1,
    force: float = 0.0, frequency: float = 0.9, amplitude: float = 1.0, noise: float = 0.01,
    samples: int = 800, step: float = 0.05, show_drive: bool = False,
) -> Dataset:  # fmt: skip
    """a damped, driven Duffing oscillator whose position is measured"""
    if samples < 2 or step <= 0 or noise < 0:
        raise ValueError("it needs 2 samples or more, a step above 0, and a noise from 0 up")
    return Oscillator(stiffness, quartic, damping, force, frequency).observe(
        seed, noise=noise, amplitude=amplitude, samples=samples, step=step, show_drive=show_drive
    )


LADDER = tuple(
    Oscillator(damping=damping, force=force)
    for damping, force in [
        (0, 0), (0.3, 0), (0.1, 0), (0.05, 0), (0.02, 0), (0.3, 0.5), (0.3, 0.1), (0.3, 0.03),
    ]
)  # fmt: skip
"""Dissipation and then the drive, each stepping down towards zero."""


@world
def orbit(
    seed: int, anisotropy: float = 0.0, power: float = -1.0, noise: float = 0.01, samples: int = 600
) -> Columns:
    """a body in a plane, in the potential r^power / power, with r² = x² + (1 + anisotropy) y²"""
    random, squeeze = np.random.default_rng(seed), np.array([1, 1 + anisotropy])

    def rates(t: float, state: Floats) -> Floats:
        place = state[:2]
        return np.append(state[2:], -squeeze * place * (squeeze @ place**2) ** (power / 2 - 1))

    times, turn = 0.05 * np.arange(samples), np.exp(2j * np.pi * random.random())
    velocity = turn * (0.1 + 1j * random.uniform(1.1, 1.2))
    start = [turn.real, turn.imag, velocity.real, velocity.imag]
    x, y, *_ = solve_ivp(rates, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-13).y
    return {"t": times, "x": noisy(x, noise, random), "y": noisy(y, noise, random)}
