"""Fit the learned energy in torch, and distil it. Everything here is free of units.

A force is known by its values at a few positions z, and the data by the sum of squares
|matrix @ force - target|². Each problem is small, so many starts are descended at once.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from discover.evaluators.dataset import Floats
from discover.grammar.expr import Expr, derivative, evaluate, functions_of, substitute
from discover.grammar.operators import cos, exp, log, sqrt, tanh

_U = Expr("argument")
_FUNCTIONS = (_U**2, exp(_U), 1 / _U, sqrt(_U), log(_U), cos(_U), tanh(_U), abs(_U))
_TORCH = functions_of(torch)
_DRAWS, _STARTS, _STEPS = 192, 4, 20
_NUDGE = 1e-6
_RIDGE = 1e-10
_STEEPEST = 12.0
"""A steeper unit could hide a spike between the positions at which the force is known."""

Residuals = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From parameters (..., parameter) to the residuals (..., row) and the best linear weights."""


@dataclass(frozen=True, eq=False)
class Evidence:
    z: Floats
    matrix: Floats
    target: Floats
    device: str = "cpu"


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


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """The order of a sum, and so its last bits, would depend on the number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _project(columns: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Linear least squares for columns (..., column, row): the weights need no descent."""
    gram = columns @ columns.mT
    gram = gram + torch.diag_embed(_RIDGE * gram.diagonal(dim1=-2, dim2=-1) + 1e-30)
    weights = torch.linalg.solve_ex(gram, columns @ target[..., None])[0]
    return (columns * weights).sum(-2) - target, weights[..., 0]


def _squares(residuals: Tensor) -> Tensor:
    return residuals.square().sum(-1).nan_to_num(math.inf, math.inf)


def _descend(residuals: Residuals, draws: Tensor, steps: int) -> tuple[Tensor, float]:
    """Levenberg-Marquardt from the best of the draws. The best parameters, and their loss."""
    theta = draws[_squares(residuals(draws)[0]).argsort(stable=True)[:_STARTS]]
    eye = torch.eye(theta.shape[1], dtype=theta.dtype, device=theta.device)
    nudges = torch.cat([0 * eye[:1], _NUDGE * eye])
    damping = torch.full_like(theta[:, 0], 1e-2)
    probed = residuals(theta[:, None] + nudges)[0]
    for _ in range(steps):
        slopes = (probed[:, 1:] - probed[:, :1]) / _NUDGE
        gram = slopes @ slopes.mT
        floor = damping * gram.diagonal(dim1=1, dim2=2).mean(1)
        step = torch.linalg.solve_ex(gram + floor[:, None, None] * eye, slopes @ probed[:, :1].mT)
        moved = theta - step[0][..., 0]
        tried = residuals(moved[:, None] + nudges)[0]
        better = _squares(tried[:, 0]) < _squares(probed[:, 0])
        theta = torch.where(better[:, None], moved, theta)
        probed = torch.where(better[:, None, None], tried, probed)
        damping = damping * torch.where(better, 0.1, 8.0)
    loss, best = _squares(probed[:, 0]).min(0)
    return theta[best], float(loss)


def _tensors(evidence: Evidence) -> Iterator[Tensor]:
    parts = evidence.z, evidence.matrix, evidence.target
    return (torch.as_tensor(part, device=evidence.device) for part in parts)


def train(evidence: Evidence, widest: int) -> Iterator[tuple[Potential, float]]:
    """Networks of 1 to `widest` units with their sums of squares, each grown from the last."""
    z, matrix, target = _tensors(evidence)
    rng, theta = np.random.default_rng(0), z.new_zeros(1)

    def units(theta: Tensor) -> tuple[Tensor, Tensor]:
        return _STEEPEST * theta[..., 1::2].sigmoid(), theta[..., 2::2]

    def residuals(theta: Tensor) -> tuple[Tensor, Tensor]:
        slopes, places = units(theta)
        bumps = slopes[..., None] * (slopes[..., None] * (z - places[..., None])).cosh() ** -2
        forces = torch.cat([torch.ones_like(bumps[..., :1, :]), -bumps], -2)
        return _project(forces @ matrix.T, target + theta[..., :1].exp() * (matrix @ z))

    for _ in range(widest):
        new = rng.uniform((-3.5, evidence.z[0] - 0.5), (0, evidence.z[-1] + 0.5), (_DRAWS, 2))
        draws = torch.cat([theta.expand(_DRAWS, -1), z.new_tensor(new)], 1)
        theta, squares = _descend(residuals, draws, 3 * _STEPS)
        weights, k = residuals(theta)[1].numpy(force=True), float(theta[0].exp())
        slopes, places = (tensor.numpy(force=True) for tensor in units(theta))
        if k > 0 and math.isfinite(squares):
            yield Potential(k, float(weights[0]) / k, weights[1:], slopes, places), squares


def _chain(evidence: Evidence, functions: Sequence[Expr], powers: int) -> Chain:
    z, matrix, target = _tensors(evidence)
    plain = torch.stack([torch.ones_like(z), z])[:powers] @ matrix.T

    def residuals(theta: Tensor) -> tuple[Tensor, Tensor]:
        u, slope = z, torch.ones_like(z)
        for n, function in enumerate(functions):
            factor, offset = theta[..., 2 * n, None], theta[..., 2 * n + 1, None]
            at = {_U: factor * u + offset}
            u = evaluate(function, at, _TORCH)
            slope = slope * factor * evaluate(derivative(function, _U), at, _TORCH)
        # A logarithm's slope is finite even where the logarithm is not defined.
        column = (slope.where(~u.isnan(), u) @ matrix.T)[..., None, :]
        return _project(torch.cat([column, plain.expand(*theta.shape[:-1], -1, -1)], -2), target)

    draws = z.new_tensor(np.random.default_rng(0).normal(0, 1.5, (_DRAWS, 2 * len(functions))))
    theta, squares = _descend(residuals, draws, _STEPS)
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
