"""The filter's likelihood as a surface to be climbed, and its slopes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fit import Point, Surface
from discover.evaluators.results import Fit
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.kalman import information
from discover.evaluators.series.lanes import WIDTH

_PROBES = WIDTH - 1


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
    opening: Floats
    """The information in the start-ups' values, where the start is known and needs none of it."""

    @property
    def fisher(self) -> Floats:
        return np.asarray(
            self.opening + self.mean.T @ self.mean + 0.5 * self.spread.T @ self.spread
        )


class _Surface(Surface):
    def __init__(
        self, kalman: KalmanFilter, wanted: Callable[[], bool], start_ups: bool = True
    ) -> None:
        super().__init__(kalman.equations.constants, wanted)
        self.kalman = kalman
        index = np.arange(len(self.prior.keys))
        self._lanes = index // _PROBES * WIDTH + index % _PROBES + 1
        self._groups = math.ceil(len(index) / _PROBES)
        rows = kalman.rows
        self._out = np.empty((2, self._groups, rows.coded.sum(), WIDTH))
        self._scored = self._out[:, :, : rows.count]
        self._fitted = self._out if start_ups else self._scored
        units = math.sqrt(2 * math.pi) / np.array(rows.protocol.scales.spreads)
        self._unit_nats = float(rows.coded @ np.log(units))

    def _probe(self, theta: Floats) -> Floats | None:
        """One pass for every 15 constants: each lane nudges one of them. Returns the nudges."""
        self.check_wanted()
        nudges = np.where(self.prior.noise, 1e-4, 3e-8 * np.maximum(1, np.abs(theta)))
        thetas = np.tile(theta, (self._groups * WIDTH, 1))
        thetas[self._lanes, np.arange(len(theta))] += nudges
        values = self.prior.values(thetas).T
        for group in range(self._groups):
            lanes = values[:, group * WIDTH : (group + 1) * WIDTH]
            if self.kalman.run(lanes, out=self._out[:, group]).failed_at is not None:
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
        count = self.kalman.rows.count
        mean, first = np.split((moved[0] - innovations) / np.sqrt(variances) / nudges, [count])
        return Slopes(
            (innovations / np.sqrt(variances))[:count, 0],
            mean,
            ((moved[1] - variances) / variances / nudges)[:count],
            self._precision(theta, self.prior.cost(theta)[1]),
            self.prior.slopes(theta),
            first.T @ first * bool(self.kalman.equations.dynamics.starts),
        )

    def at(self, theta: Floats) -> Point | None:
        if (nudges := self._probe(theta)) is None:
            return None
        loss, gradient, fisher = information(*map(np.ascontiguousarray, self._fitted))
        cost, precision = self.prior.cost(theta)
        curvature = fisher[self._lanes][:, self._lanes] / nudges / nudges[:, None]
        blind = (curvature.diagonal() < 1e-6 * precision) & ~self.prior.noise
        curvature += np.diag(self._precision(theta, precision))
        if not math.isfinite(loss + curvature.sum()):
            return None
        slope = gradient[self._lanes] / nudges + precision * theta
        misfit = math.sqrt(np.mean(self._scored[0, 0, :, 0] ** 2 / self._scored[1, 0, :, 0]))
        return Point(theta, loss + self._unit_nats + cost, slope, curvature, misfit, blind)

    def enter(self, theta: Floats) -> Point | None:
        """Raise the noise to cover the misfit first, or any step would pass for a gain."""
        point = self.at(theta)
        for _ in range(3):
            if point is None or point.misfit < 1.5:
                break
            point = self.at(point.theta + self.prior.noise * math.log(point.misfit))
        return point


def fit(
    kalman: KalmanFilter,
    starts: Sequence[Mapping[str, float]],
    bar: float = math.inf,
    wanted: Callable[[], bool] = lambda: True,
    *,
    start_ups: bool = True,
) -> Fit:
    """See `Surface.fit`. Without `start_ups` the starts are free, and the result is no score."""
    return _Surface(kalman, wanted, start_ups).fit(starts, bar)


def linearise(
    kalman: KalmanFilter, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Slopes:
    """Raises `ArithmeticError` if the law cannot be followed at these values."""
    surface = _Surface(kalman, wanted)
    with np.errstate(all="ignore"):
        slopes = surface.slopes(surface.prior.theta(values))
    if slopes is None or not np.isfinite(slopes.fisher).all():
        raise ArithmeticError("the law runs away at its fitted constants")
    return slopes
