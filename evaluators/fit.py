"""The most probable constants by damped Fisher scoring, and the evidence around them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats, Mask
from discover.evaluators.kalman import information
from discover.evaluators.lanes import WIDTH
from discover.evaluators.model import Model
from discover.evaluators.prior import Prior
from discover.evaluators.results import Fit

_ITERATIONS = 40
_HEAT = 2
"""Iterations after which the slower half of the starts is dropped."""
_SETTLED_NATS = 0.01
_PROBES = WIDTH - 1


class Abandoned(Exception):
    """The caller no longer wants this fit."""


@dataclass(frozen=True, eq=False)
class Slopes:
    """How each scored value's prediction moves with θ, the unit-free form of the constants."""

    residuals: Floats
    """Each innovation over its predicted deviation."""
    mean: Floats
    """(scored value, constant): d innovation / dθ, over the predicted deviation."""
    spread: Floats
    """(scored value, constant): d log variance / dθ."""
    precision: Floats
    """The prior's curvature in each θ."""
    units: Floats
    """d value / dθ."""

    @property
    def fisher(self) -> Floats:
        return np.asarray(self.mean.T @ self.mean + 0.5 * self.spread.T @ self.spread)


@dataclass(frozen=True, eq=False)
class _Point:
    """The log loss plus the prior's cost, to second order."""

    theta: Floats
    nats: float
    gradient: Floats
    curvature: Floats
    misfit: float
    """The root mean square of the innovations over their predicted deviations."""
    blind: Mask
    """Constants inside a term whose coefficient is still zero. The prior must not drag them off."""

    def step(self, prior: Prior, damping: float = 0.0) -> tuple[Floats, float]:
        """The damped Newton step that respects the bounds, and the gain that it promises."""
        free = ~(self.blind | (prior.bounded & (self.theta <= 0) & (self.gradient > 0)))
        scale = free / np.sqrt(self.curvature.diagonal())
        matrix = self.curvature * scale * scale[:, None]
        np.fill_diagonal(matrix, 1 + damping + 1e-13)
        step = -scale * np.linalg.solve(matrix, scale * self.gradient)
        promise = -float(self.gradient @ step) - 0.5 * float(step @ self.curvature @ step)
        # Scoring is exact in a variance, so a log deviation moves by log(1 + 2δ) / 2.
        noise = 0.5 * np.log(np.maximum(1 + 2 * step, np.where(step < -0.6, 0.1, 1e-3)))
        step = np.where(prior.noise, noise, np.where(prior.logarithmic, step.clip(-1, 1), step))
        return np.where(prior.bounded, np.maximum(step, -self.theta), step), promise

    def evidence(self) -> float:
        """Laplace's approximation."""
        scale = np.sqrt(self.curvature.diagonal())
        spectrum = np.linalg.eigvalsh(self.curvature / scale / scale[:, None]).clip(1e-15)
        volume = 0.5 * np.log(spectrum / (2 * math.pi)).sum() + np.log(scale).sum()
        return self.nats + float(volume)


class _Surface:
    def __init__(self, model: Model, wanted: Callable[[], bool]) -> None:
        self.model, self.prior, self._wanted = model, Prior(model.equations.constants), wanted
        index = np.arange(len(self.prior.keys))
        self._lanes = index // _PROBES * WIDTH + index % _PROBES + 1
        self._groups = math.ceil(len(index) / _PROBES)
        self._out = np.empty((2, self._groups, model.rows.count, WIDTH))
        spreads = np.array(model.rows.protocol.scales.spreads)[model.rows.scored_channels]
        self._unit_nats = 0.5 * math.log(2 * math.pi) * len(spreads) - float(np.log(spreads).sum())

    def _probe(self, theta: Floats) -> Floats | None:
        """One pass for every 15 constants: each lane nudges one of them. Returns the nudges."""
        if not self._wanted():
            raise Abandoned
        nudges = np.where(self.prior.noise, 1e-4, 3e-8 * np.maximum(1, np.abs(theta)))
        thetas = np.tile(theta, (self._groups * WIDTH, 1))
        thetas[self._lanes, np.arange(len(theta))] += nudges
        values = self.prior.values(thetas).T
        for group in range(self._groups):
            lanes = values[:, group * WIDTH : (group + 1) * WIDTH]
            if self.model.run(lanes, out=self._out[:, group]).failed_at is not None:
                return None
        return nudges

    def _precision(self, theta: Floats, precision: Floats) -> Floats:
        """Fisher's information misses the wall that holds down a noise the data do not need."""
        return np.asarray(precision * (1 + 2 * np.where(self.prior.noise, -theta, 0).clip(0)))

    def slopes(self, theta: Floats) -> Slopes | None:
        if (nudges := self._probe(theta)) is None:
            return None
        innovations, variances = self._out[:, 0, :, :1]
        moved = self._out[:, self._lanes // WIDTH, :, self._lanes % WIDTH].transpose(1, 2, 0)
        return Slopes(
            (innovations / np.sqrt(variances))[:, 0],
            (moved[0] - innovations) / np.sqrt(variances) / nudges,
            (moved[1] - variances) / variances / nudges,
            self._precision(theta, self.prior.cost(theta)[1]),
            self.prior.slopes(theta),
        )

    def at(self, theta: Floats) -> _Point | None:
        if (nudges := self._probe(theta)) is None:
            return None
        loss, gradient, fisher = information(self._out[0], self._out[1])
        cost, precision = self.prior.cost(theta)
        curvature = fisher[self._lanes][:, self._lanes] / nudges / nudges[:, None]
        blind = (curvature.diagonal() < 1e-6 * precision) & ~self.prior.noise
        curvature += np.diag(self._precision(theta, precision))
        if not math.isfinite(loss + curvature.sum()):
            return None
        slope = gradient[self._lanes] / nudges + precision * theta
        misfit = math.sqrt(np.mean(self._out[0, 0, :, 0] ** 2 / self._out[1, 0, :, 0]))
        return _Point(theta, loss + self._unit_nats + cost, slope, curvature, misfit, blind)

    def enter(self, theta: Floats) -> _Point | None:
        """Raise the noise to cover the misfit first, or any step would pass for a gain."""
        point = self.at(theta)
        for _ in range(3):
            if point is None or point.misfit < 1.5:
                break
            point = self.at(point.theta + self.prior.noise * math.log(point.misfit))
        return point

    def descend(self, point: _Point, iterations: int, bar: float) -> _Point:
        damping = 0.0
        for iteration in range(iterations):
            step, promise = point.step(self.prior, damping)
            behind = point.nats - bar if iteration > 2 else 0.0
            if promise < max(_SETTLED_NATS, 0.03 * behind):
                break
            moved = self.at(point.theta + step)
            if moved is None or moved.nats >= point.nats:
                damping = max(12 * damping, 3e-3)
            else:
                point, damping = moved, damping / 8
        return point


def fit(
    model: Model,
    starts: Sequence[Mapping[str, float]],
    bar: float = math.inf,
    wanted: Callable[[], bool] = lambda: True,
) -> Fit:
    """Race the starts and finish the best.

    `bar` is the data nats that the program must reach to matter. A fit that crawls far above it
    stops early, so its score is an upper bound. Raises `Abandoned` once `wanted` turns false.
    """
    surface = _Surface(model, wanted)
    prior = surface.prior
    with np.errstate(all="ignore"):
        points = [point for start in starts if (point := surface.enter(prior.theta(start)))]
        if not points:
            return Fit({}, {}, math.inf, "it runs away from every start")
        while len(points) > 1:
            points = [surface.descend(point, _HEAT, bar) for point in points]
            points = sorted(points, key=lambda point: point.nats)[: len(points) // 2]
        best = surface.descend(points[0], _ITERATIONS, bar)
        scale = np.sqrt(best.curvature.diagonal())
        spectrum, axes = np.linalg.eigh(best.curvature / scale / scale[:, None])
        errors = np.sqrt(axes**2 @ (1 / spectrum.clip(1e-15))) / scale * prior.slopes(best.theta)
    values = dict(zip(prior.keys, prior.values(best.theta).tolist(), strict=True))
    stuck = (prior.bounded & (best.theta <= 0)).any() or any(
        c.most is not None and values[c.key] > c.most for c in model.equations.constants
    )
    return Fit(
        values,
        dict(zip(prior.keys, errors.tolist(), strict=True)),
        best.evidence(),
        "a constant is stuck at its bound" if stuck else "",
    )


def linearise(
    model: Model, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Slopes:
    """Raises `ArithmeticError` if the law cannot be followed at these values."""
    surface = _Surface(model, wanted)
    with np.errstate(all="ignore"):
        slopes = surface.slopes(surface.prior.theta(values))
    if slopes is None or not np.isfinite(slopes.fisher).all():
        raise ArithmeticError("the law runs away at its fitted constants")
    return slopes
