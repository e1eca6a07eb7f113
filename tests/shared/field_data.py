"""Fields and bodies as a user would bring them: solved by scipy, with no code of the package."""

import numpy as np
from scipy.integrate import solve_ivp

SITES = 32
X = 2 * np.pi * np.arange(SITES) / SITES
_K = np.arange(SITES // 2 + 1)


def d(u, order=1):
    """A derivative on the ring, without the modes that products would alias."""
    return np.fft.irfft((1j * _K) ** order * (3 * _K < SITES) * np.fft.rfft(u), SITES)


def _solve(rates, start, times):
    def flat(t, z):
        return np.ravel(rates(t, *z.reshape(start.shape)))

    found = solve_ivp(flat, times[[0, -1]], start.ravel(), "DOP853", times, rtol=1e-9, atol=1e-11)
    return np.moveaxis(found.y.reshape(*start.shape, -1), -1, 2)


def _measured(names, values, noise, random):
    return {
        name: each + noise * each.std() * random.standard_normal(each.shape)
        for name, each in zip(names, values, strict=True)
    }


def ring(rates, names="u", runs=3, rows=48, step=0.05, size=0.3, noise=0.01, seed=0):
    """`rates(t, *fields)` takes each field as (run, site). The start is three random waves."""
    random, k, times = np.random.default_rng(seed), np.arange(1, 4)[:, None], step * np.arange(rows)
    phases = random.uniform(0, 2 * np.pi, (len(names), runs, 3, 1))
    start = size * (np.cos(k * X + phases) / k).sum(axis=2)
    return {"t": times, "x": X} | _measured(names, _solve(rates, start, times), noise, random)


def wave(speed=1.0, damping=0.0, drive=lambda t: 0.0, **options):
    def rates(t, u, v):
        return v, speed**2 * d(u, 2) - damping * v + drive(t)

    return ring(rates, "uv", **options)


def bodies(force, count=3, runs=3, rows=48, step=0.05, noise=0.01, seed=0):
    """`force(r, v)` takes places and velocities in a plane, as complex (run, body)."""
    random, times = np.random.default_rng(seed), step * np.arange(rows)
    circle = np.exp(2j * np.pi * np.arange(count) / count)
    r, v = [[2 * circle], [0.4j * circle]] + 0.2 * random.standard_normal((2, runs, count, 2)) @ [
        1,
        1j,
    ]
    r, v = _solve(lambda t, r, v: (v, force(r, v)), np.array([r, v]), times)
    vectors = [np.stack([z.real, z.imag], axis=-1) for z in (r, v)]
    return {"t": times} | _measured("rv", vectors, noise, random)


def pull(r, power, strengths=1.0):
    """The force of a pair energy distance**power / power, between objects of these strengths."""
    apart = r[..., None] - r[..., None, :]
    distance, own = np.abs(apart) + np.eye(r.shape[-1]), np.broadcast_to(strengths, r.shape)
    return -own * (own[..., None, :] * apart * distance ** (power - 2.0)).sum(axis=-1)
