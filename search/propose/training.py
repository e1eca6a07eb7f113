"""Fit the learned energy, and distil it. Everything here is free of units.

A force is known by its values at a few positions z, and the data by the sum of squares
|matrix @ force - target|². Each problem is small, so many starts are descended at once.
The code uses only what numpy and torch share, so that `--device` can move it.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device
from discover.grammar.expr import Expr, derivative, evaluate, functions_of, substitute
from discover.grammar.operators import cos, exp, log, sqrt, tanh

_U = Expr("argument")
_FUNCTIONS = (_U**2, exp(_U), 1 / _U, sqrt(_U), log(_U), cos(_U), tanh(_U), abs(_U))
_DRAWS, _STARTS, _STEPS = 192, 4, 20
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

    def force(self, z: Floats) -> Floats:
        steps = np.tanh(self.slopes * (z[:, None] - self.places))
        correction: Floats = (1 - steps**2) @ (self.weights * self.slopes)
        return -self.k * (z - self.centre) - correction


@dataclass(frozen=True)
class Chain:
    """An energy in proportion to f(a g(b z + c) + d), or to g(b z + c), beside a polynomial."""

    functions: tuple[Expr, ...]
    """Innermost first."""
    affine: tuple[tuple[float, float], ...]
    """The factor and the offset of each function's argument."""
    powers: tuple[float, ...]
    """The coefficients of 1 and z in the rest of the force, as far as it has them."""
    squares: float

    def of(self, z: Expr) -> Expr:
        for function, (factor, offset) in zip(self.functions, self.affine, strict=True):
            z = substitute(function, {_U: factor * z + offset})
        return z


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


def _descend(on: Device, residuals: Residuals, draws: Array, steps: int) -> tuple[Array, float]:
    """Levenberg-Marquardt from the best of the draws. The best parameters, and their loss."""
    xp, count = on.xp, draws.shape[1]

    def squares(misses: Array) -> Array:
        return xp.nan_to_num((misses**2).sum(-1), nan=math.inf, posinf=math.inf)

    theta = draws[xp.argsort(squares(residuals(draws)[0]), stable=True)[:_STARTS]]
    nudges = on.put(_NUDGE * np.eye(count + 1, count, -1))
    damping = xp.full_like(theta[:, :1], 1e-2)
    probed = residuals(theta[:, None] + nudges)[0]
    for _ in range(steps):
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
            theta, squares = _descend(on, residuals, draws, 3 * _STEPS)
            weights, k = on.get(residuals(theta)[1]), float(xp.exp(theta[0]))
            slopes, places = map(on.get, units(theta))
        if k > 0 and math.isfinite(squares):
            yield Potential(k, float(weights[0]) / k, weights[1:], slopes, places), squares


@np.errstate(all="ignore")
def _chain(evidence: Evidence, functions: Sequence[Expr], powers: int) -> Chain:
    on, z, matrix, target = _arrays(evidence)
    xp, library = on.xp, functions_of(on.xp)
    plain = xp.stack([xp.ones_like(z), z])[:powers] @ matrix.T

    def residuals(theta: Array) -> tuple[Array, Array]:
        u, slope = z, xp.ones_like(z)
        for n, function in enumerate(functions):
            factor, offset = theta[..., 2 * n, None], theta[..., 2 * n + 1, None]
            at = {_U: factor * u + offset}
            u = evaluate(function, at, library)
            slope = slope * factor * evaluate(derivative(function, _U), at, library)
        # A logarithm's slope is finite even where the logarithm is not defined.
        column = (xp.where(xp.isnan(u), u, slope) @ matrix.T)[..., None, :]
        others = xp.broadcast_to(plain, (*theta.shape[:-1], *plain.shape))
        return _project(on, xp.concatenate([column, others], -2), target)

    draws = on.put(np.random.default_rng(0).normal(0, 1.5, (_DRAWS, 2 * len(functions))))
    theta, squares = _descend(on, residuals, draws, _STEPS)
    affine = tuple((a, b) for a, b in theta.reshape(-1, 2).tolist())
    return Chain(tuple(functions), affine, tuple(residuals(theta)[1][1:].tolist()), squares)


def distil(
    evidence: Evidence, network: Potential, keep: int, wanted: Callable[[], bool]
) -> list[Chain]:
    """Every function of a function, fitted to the network's force where the data constrain it.

    All are tried beside a spring. The `keep` best of each depth are also tried with less.
    """
    taught = replace(evidence, target=evidence.matrix @ network.force(evidence.z))
    found = []
    for depth in (1, 2):
        shapes = itertools.product(_FUNCTIONS, repeat=depth)
        chains = [_chain(taught, functions, 2) for functions in shapes if wanted()]
        for chain in sorted(chains, key=lambda chain: chain.squares)[:keep]:
            found += [chain, *(_chain(taught, chain.functions, n) for n in (0, 1) if wanted())]
    return [chain for chain in found if math.isfinite(chain.squares)]
