"""Worlds that need more than one chart, each with the setting that makes it need only one."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.linalg import expm, solve_continuous_lyapunov

from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.worlds.world import Knob, noisy, world

_TIME, _X = Channel("t", "t"), Channel("x", "x")
_STEP = 0.05


def _swing(
    force: Callable[[float, float, float], float], amplitude: float, samples: int, noise: float,
    seed: int,
) -> Dataset:  # fmt: skip
    def rates(t: float, state: Floats) -> tuple[float, float]:
        return state[1], force(t, *state)

    times, start = _STEP * np.arange(float(samples)), [amplitude, 0]
    span = (0, times[-1])
    x = solve_ivp(rates, span, start, "DOP853", times, rtol=1e-10, atol=1e-12, max_step=_STEP).y[0]
    return Dataset((Run(times, {"x": noisy(x, noise, np.random.default_rng(seed))}),), _TIME, (_X,))


@world(vary={"amplitude": Knob(0.05, 1.0, means="x")})
def stop(
    seed: int, wall: float = -0.5, contact: float = 12.0, damping: float = 0.04,
    amplitude: float = 1.0, noise: float = 0.01, samples: int = 800,
) -> Dataset:  # fmt: skip
    """a damped spring that presses into an elastic stop below x = wall"""

    def force(t: float, x: float, v: float) -> float:
        return -2.25 * x - damping * v - contact * min(x - wall, 0)

    return _swing(force, amplitude, samples, noise, seed)


@world
def changed_rig(
    seed: int, when: float = 21.0, stiffness_after: float = 3.0, damping: float = 0.05,
    noise: float = 0.01, samples: int = 800,
) -> Dataset:  # fmt: skip
    """a damped spring of stiffness 2.25 that is exchanged for another during the record"""

    def force(t: float, x: float, v: float) -> float:
        return -(2.25 if t < when else stiffness_after) * x - damping * v

    return _swing(force, 1.0, samples, noise, seed)


@world
def triangle(seed: int, holonomy: float = -1.0, noise: float = 0.05, samples: int = 200) -> Dataset:
    """three instruments, read in pairs, on a shaken spring; once round, x becomes holonomy × x"""
    random, step = np.random.default_rng(seed), 0.25
    drift = np.array([[0, 1], [-2.25, -0.4]])
    flow, steady = expm(step * drift), solve_continuous_lyapunov(drift, -np.diag([0, 1.8]))
    kicks = np.linalg.cholesky(steady - flow @ steady @ flow.T)
    readouts = {"a": (1.0, 0.0), "b": (2.0, 0.5), "c": (0.7, -1.0)}
    runs = []
    for pair in ("ab", "bc", "ca"):
        states = [random.multivariate_normal(np.zeros(2), steady)]
        for _ in range(samples - 1):
            states.append(flow @ states[-1] + kicks @ random.standard_normal(2))
        observed = {name: np.full(samples, np.nan) for name in readouts}
        for name in pair:
            gain, zero = readouts[name]
            twist = holonomy if (pair, name) == ("ca", "a") else 1.0
            observed[name] = noisy(twist * gain * np.array(states)[:, 0] + zero, noise, random)
        runs.append(Run(step * np.arange(float(samples)), observed))
    return Dataset(tuple(runs), _TIME, tuple(Channel(name, name) for name in readouts))
