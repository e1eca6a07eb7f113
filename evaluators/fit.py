"""The most probable constants by damped Fisher scoring, and the evidence around them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats, Mask
from discover.evaluators.prior import Prior
from discover.evaluators.results import Fit
from discover.grammar.constants import Constant

_ITERATIONS = 40
_HEAT = 2
"""Iterations after which the slower half of the starts is dropped."""
_SETTLED_NATS = 0.01
RIVAL_NATS, EXACT_NATS = 40.0, 6.0
"""How far behind its selected program a search sets the bar, and how far behind fits are exact."""
_ROUGH_SHARE, _ROUGHEST_NATS = 0.1, 2.0
"""A fit may stop when it could gain only this share of what it trails by, and no more than this."""
Starts = Sequence[Mapping[str, float]]
Wanted = Callable[[], bool]


class Abandoned(Exception):
    """The caller no longer wants this fit."""


def square_root(precision: Floats) -> Floats:
    """A matrix S such that S Sᵀ is the inverse of `precision`."""
    scale = np.sqrt(precision.diagonal())
    spectrum, axes = np.linalg.eigh(precision / scale / scale[:, None])
    return np.asarray(axes / np.sqrt(spectrum.clip(1e-15)) / scale[:, None])


@dataclass(frozen=True)
class Differences:
    """Forward differences in one batch. Lane 0 is the point, and each other nudges one number."""

    nudge: float

    def lanes(self, point: Floats) -> Floats:
        return np.vstack([point, point + self.nudge * np.eye(len(point))])

    def slopes(self, results: Floats) -> Floats:
        """From (lane, ...) to (number, ...)."""
        return np.asarray((results[1:] - results[0]) / self.nudge)


@dataclass(frozen=True, eq=False)
class Point:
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
        if (far := prior.logarithmic & ~prior.noise & (np.abs(step) > 1)).any():
            # The others' steps assumed the whole of such a step, so they are found again.
            matrix[far], pull = np.eye(len(step))[far], -scale * self.gradient
            pull[far] = np.sign(step[far]) / scale[far]
            step = scale * np.linalg.solve(matrix, pull)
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


class Surface(ABC):
    """A likelihood over θ, the unit-free form of some constants."""

    trusted_nats = 0.0
    """A step that promises less than this is taken on trust, where a pass over the data is dear."""
    patience = 3
    """Iterations before a fit that crawls far above the bar may stop."""

    def __init__(self, constants: Sequence[Constant], wanted: Wanted) -> None:
        self.constants, self.prior, self._wanted = constants, Prior(constants), wanted

    @abstractmethod
    def at(self, theta: Floats) -> Point | None:
        """None where the law cannot be followed."""

    def check_wanted(self) -> None:
        if not self._wanted():
            raise Abandoned

    def point(self, theta: Floats, loss: float, gradient: Floats, fisher: Floats) -> Point | None:
        """The log loss to second order, joined with the prior."""
        cost, precision = self.prior.cost(theta)
        if not math.isfinite(loss + fisher.sum() + gradient.sum()):
            return None
        blind = fisher.diagonal() < 1e-6 * precision
        slope, curvature = gradient + precision * theta, fisher + np.diag(precision)
        return Point(theta, loss + cost, slope, curvature, 1.0, blind)

    def enter(self, theta: Floats) -> Point | None:
        return self.at(theta)

    def entries(self, starts: Starts, bar: float) -> list[Point]:
        """The points that race."""
        return [point for start in starts if (point := self.enter(self.prior.theta(start)))]

    def stepped(self, point: Point, step: Floats) -> Point | None:
        """Where a step leads. None if it is known to gain nothing."""
        return self.at(point.theta + step)

    def descend(self, point: Point, iterations: int, bar: float) -> Point:
        damping, first = 0.0, point
        for iteration in range(iterations):
            step, promise = point.step(self.prior, damping)
            behind = point.nats - bar if iteration >= self.patience else 0.0
            if promise < self.trusted_nats and not damping:
                gain = -float(point.gradient @ step) - 0.5 * float(step @ point.curvature @ step)
                if gain > 0.99 * promise:  # no bound has cut the step
                    return replace(point, theta=point.theta + step, nats=point.nats - gain)
            if promise < max(_SETTLED_NATS, 0.03 * behind):
                break
            near = point is not first and promise < _ROUGHEST_NATS and math.isfinite(bar)
            if near and promise < _ROUGH_SHARE * (point.evidence() - bar + RIVAL_NATS - EXACT_NATS):
                break
            moved = self.stepped(point, step)
            if moved is None or moved.nats >= point.nats:
                damping = max(12 * damping, 3e-3)
            else:
                point, damping = moved, damping / 8
        return point

    def fit(self, starts: Starts, bar: float = math.inf) -> Fit:
        """Race the starts and finish the best.

        `bar` is the data nats that the program must reach to matter. A fit that crawls far above it
        stops early, so its score is an upper bound. Raises `Abandoned` once it is not wanted.
        """
        prior = self.prior
        with np.errstate(all="ignore"):
            if not (points := self.entries(starts, bar)):
                return Fit({}, {}, math.inf, "it runs away from every start")
            while len(points) > 1:
                points = [self.descend(point, _HEAT, bar) for point in points]
                points = sorted(points, key=Point.evidence)[: len(points) // 2]
            best = self.descend(points[0], _ITERATIONS, bar)
            errors = np.linalg.norm(square_root(best.curvature), axis=1)
        values = prior.named(prior.values(best.theta))
        stuck = (prior.bounded & ~prior.fraction & (best.theta <= 0)).any() or any(
            (c.most is not None and values[c.key] > c.most)
            or (c.least is not None and values[c.key] < c.least)
            for c in self.constants
        )
        failure = "a constant is stuck at its bound" if stuck else ""
        deviations = prior.named(errors * abs(prior.slopes(best.theta)))
        return Fit(values, deviations, best.evidence(), failure)
