"""Fit the learned energy. Everything here is free of units.

A force is known by its values at a few positions z, and the data by the sum of squares
|matrix @ force - target|². Each problem is small, so many starts are descended at once.
The code uses only what numpy and torch share, so that `--device` can move it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device

_DRAWS, _STARTS, _STEPS = 192, 4, 60
_NUDGE = 1e-6
_RIDGE = 1e-10
_STEEPEST = 12.0
"""A steeper unit could hide a spike between the positions at which the force is known."""

Residuals = Callable[[Array], tuple[Array, Array]]
"""From parameters (..., parameter) to the residuals (..., row) and the best linear weights."""


@dataclass(frozen=True, eq=False)
class Evidence:
    z: Floats
    matrix: Floats
    target: Floats
    device: str | None = None


@dataclass(frozen=True, eq=False)
class Potential:
    """The energy k (z - centre)² / 2 + Σ weight tanh(slope (z - place)), with k > 0."""

    k: float
    centre: float
    weights: Floats
    slopes: Floats
    places: Floats

    def energy(self, z: Floats) -> Floats:
        """But for a constant, beside which a far centre would leave nothing else."""
        steps = np.tanh(self.slopes * (z[:, None] - self.places))
        return np.asarray(self.k * z * (z / 2 - self.centre) + steps @ self.weights)


def _solve(on: Device, gram: Array, ridge: Array, right: Array) -> Array:
    """A draw whose system is not finite gets a harmless one, so that it cannot fail the others."""
    eye = on.put(np.eye(gram.shape[-1]))
    system = gram + (ridge + 1e-30)[..., None] * eye
    finite = on.xp.isfinite(system.sum((-2, -1)))[..., None, None]
    return on.xp.linalg.solve(on.xp.where(finite, system, eye), right)


def _project(on: Device, columns: Array, target: Array) -> tuple[Array, Array]:
    """Linear least squares for columns (..., column, row): the weights need no descent."""
    ridge = _RIDGE * (columns**2).sum(-1)
    weights = _solve(on, columns @ columns.mT, ridge, columns @ target[..., None])
    return (columns * weights).sum(-2) - target, weights[..., 0]


def _descend(on: Device, residuals: Residuals, draws: Array) -> tuple[Array, float]:
    """Levenberg-Marquardt from the best of the draws. The best parameters, and their loss."""
    xp, count = on.xp, draws.shape[1]

    def squares(misses: Array) -> Array:
        return xp.nan_to_num((misses**2).sum(-1), nan=math.inf, posinf=math.inf)

    theta = draws[xp.argsort(squares(residuals(draws)[0]), stable=True)[:_STARTS]]
    nudges = on.put(_NUDGE * np.eye(count + 1, count, -1))
    damping = xp.full_like(theta[:, :1], 1e-2)
    probed = residuals(theta[:, None] + nudges)[0]
    for _ in range(_STEPS):
        slopes = (probed[:, 1:] - probed[:, :1]) / _NUDGE
        ridge = (damping + 1e-14) * (slopes**2).sum((1, 2))[:, None] / count
        moved = theta - _solve(on, slopes @ slopes.mT, ridge, slopes @ probed[:, :1].mT)[..., 0]
        tried = residuals(moved[:, None] + nudges)[0]
        better = squares(tried[:, :1]) < squares(probed[:, :1])
        theta = xp.where(better, moved, theta)
        probed = xp.where(better[..., None], tried, probed)
        damping = xp.where(better, 0.1 * damping, 8 * damping)
    losses = squares(probed[:, 0])
    return theta[losses.argmin()], float(losses.min())


def _arrays(evidence: Evidence) -> tuple[Device, Array, Array, Array]:
    on = Device(evidence.device)
    return on, on.put(evidence.z), on.put(evidence.matrix), on.put(evidence.target)


def train(evidence: Evidence, widest: int) -> Iterator[tuple[Potential, float]]:
    """Networks of 1 to `widest` units with their sums of squares, each grown from the last."""
    on, z, matrix, target = _arrays(evidence)
    xp, rng, theta = on.xp, np.random.default_rng(0), on.put(np.zeros(1))

    def units(theta: Array) -> tuple[Array, Array]:
        return _STEEPEST / (1 + xp.exp(-theta[..., 1::2])), theta[..., 2::2]

    def residuals(theta: Array) -> tuple[Array, Array]:
        slopes, places = units(theta)
        bumps = slopes[..., None] / xp.cosh(slopes[..., None] * (z - places[..., None])) ** 2
        forces = xp.concatenate([xp.ones_like(bumps[..., :1, :]), -bumps], -2)
        return _project(on, forces @ matrix.T, target + xp.exp(theta[..., :1]) * (matrix @ z))

    for _ in range(widest):
        new = rng.uniform((-3.5, evidence.z[0] - 0.5), (0, evidence.z[-1] + 0.5), (_DRAWS, 2))
        draws = on.put(np.hstack([np.tile(on.get(theta), (_DRAWS, 1)), new]))
        with np.errstate(all="ignore"):
            theta, squares = _descend(
                on,
                residuals,
                draws,
            )
            weights, k = on.get(residuals(theta)[1]), float(xp.exp(theta[0]))
            slopes, places = map(on.get, units(theta))
        if k > 0 and math.isfinite(squares):
            yield Potential(k, float(weights[0]) / k, weights[1:], slopes, places), squares
