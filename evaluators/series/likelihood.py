"""The filter's likelihood as a surface to be climbed, and its slopes."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.fit import Abandoned, Point, Starts, Surface
from discover.evaluators.prior import Prior
from discover.evaluators.results import Fit
from discover.evaluators.row_selection import DEAR_ROWS
from discover.evaluators.series.bank import Filter
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.kalman import information
from discover.evaluators.series.lanes import WIDTH
from discover.grammar.constants import Constant

_PROBES = WIDTH - 1
_TRUSTED_NATS, _FAR_NATS = 5.0, 30.0
_THREAD = threading.local()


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


class _Probe:
    """Passes of one filter, one for every 15 of its constants: each lane nudges one of them."""

    def __init__(self, kalman: KalmanFilter, start_ups: bool = True) -> None:
        self.kalman, self.prior, rows = kalman, Prior(kalman.space.constants), kalman.rows
        index = np.arange(len(self.prior.keys))
        self._lanes = index // _PROBES * WIDTH + index % _PROBES + 1
        self._groups = max(math.ceil(len(index) / _PROBES), 1)
        self._nudged = np.arange(self._groups * WIDTH)[:, None] == self._lanes
        self._values = int(rows.coded.sum())
        self._coded = self._values if start_ups else rows.count
        units = math.sqrt(2 * math.pi) / np.array(rows.spreads)
        self._unit_nats = float(rows.coded @ np.log(units))

    def _run(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """The nudges, and the innovations and variances as (2, group, value, lane)."""
        nudges = np.where(self.prior.noise, 1e-4, 3e-8 * np.maximum(1, np.abs(theta)))
        values = self.prior.values(theta + self._nudged * nudges).T
        out = _scratch((2, self._groups, self._values, WIDTH))
        for group in range(self._groups):
            lanes = values[:, group * WIDTH : (group + 1) * WIDTH]
            if self.kalman.run(lanes, out=out[:, group]).failed_at is not None:
                return None
        return nudges, out

    def slopes(self, theta: Floats) -> Slopes | None:
        if not (found := self._run(theta)):
            return None
        (nudges, out), count = found, self.kalman.rows.count
        innovations, variances = out[:, 0, :, :1]
        moved = out[:, self._lanes // WIDTH, :, self._lanes % WIDTH].transpose(1, 2, 0)
        mean, first = np.split((moved[0] - innovations) / np.sqrt(variances) / nudges, [count])
        return Slopes(
            (innovations / np.sqrt(variances))[:count, 0],
            mean,
            ((moved[1] - variances) / variances / nudges)[:count],
            _walled(self.prior, theta, self.prior.cost(theta)[1]),
            self.prior.slopes(theta),
            first.T @ first * bool(self.kalman.equations.dynamics.starts),
        )

    def loss(self, theta: Floats) -> tuple[float, Floats, Floats, float] | None:
        """With its gradient and Fisher information, and the sum of the squared residuals."""
        if not (found := self._run(theta)):
            return None
        (nudges, out), lanes = found, self._lanes
        size, work = self._groups * WIDTH, np.zeros((3, self._groups, WIDTH))
        gradient, fisher = work[0].reshape(size), np.zeros((size, size))
        loss = information(out[0], out[1], self._coded, gradient, fisher, work[1], work[2])
        misses, variances = out[:, 0, : self.kalman.rows.count, 0]
        fisher = fisher[lanes][:, lanes] / nudges / nudges[:, None]
        return loss + self._unit_nats, gradient[lanes] / nudges, fisher, misses / variances @ misses


def _scratch(shape: tuple[int, ...]) -> Floats:
    """One array a thread, since a fresh one would cost more than the pass that fills it."""
    if len(vars(_THREAD).get("scratch", ())) < (size := math.prod(shape)):
        _THREAD.scratch = np.empty(size)
    return np.asarray(_THREAD.scratch[:size].reshape(shape))


def _walled(prior: Prior, theta: Floats, precision: Floats) -> Floats:
    """Fisher's information misses the wall that holds down a noise the data do not need."""
    return np.asarray(precision * (1 - 2 * prior.noise * np.minimum(theta, 0)))


def places_of(kalman: KalmanFilter, constants: Sequence[Constant]) -> Ints:
    """Where a filter's constants are among these."""
    places = {constant.key: place for place, constant in enumerate(constants)}
    return np.array([places[constant.key] for constant in kalman.space.constants], np.int64)


class _Surface(Surface):
    """Of filters that share constants."""

    def __init__(
        self, filters: Sequence[KalmanFilter], wanted: Callable[[], bool], start_ups: bool,
        prefix: Callable[[], Filter] | None = None,
    ) -> None:  # fmt: skip
        self._prefix = prefix
        constants = {c.key: c for kalman in filters for c in kalman.space.constants}
        super().__init__([*constants.values()], wanted)
        self._parts = [(_Probe(own, start_ups), places_of(own, self.constants)) for own in filters]
        self._count = max(sum(kalman.rows.count for kalman in filters), 1)
        long = len(filters[0].rows.times) > DEAR_ROWS
        if long or len(filters) > 1:  # a pass is dear, and the surface is nearly a parabola
            self.patience, self.trusted_nats = 1, _TRUSTED_NATS * long

    def at(self, theta: Floats) -> Point | None:
        nats, precision = self.prior.cost(theta)
        slope, curvature, squares = precision * theta, np.zeros((len(theta),) * 2), 0.0
        for probe, own in self._parts:
            self.check_wanted()
            if not (found := probe.loss(theta[own])):
                return None
            nats, squares = nats + found[0], squares + found[3]
            slope[own] += found[1]
            curvature[own[:, None], own] += found[2]
        blind = (curvature.diagonal() < 1e-6 * precision) & ~self.prior.noise
        curvature += np.diag(_walled(self.prior, theta, precision))
        if not math.isfinite(nats + curvature.sum()):
            return None
        return Point(theta, nats, slope, curvature, math.sqrt(squares / self._count), blind)

    def entries(self, starts: Starts, bar: float) -> list[Point]:
        """On a long record, a fit with far to go takes its first steps on a prefix. Where that
        leads to the best point yet, it has won the race."""
        points = super().entries(starts, bar)
        if not (self._prefix and points and math.isfinite(bar)):
            return points
        if len(points) == 1 and points[0].step(self.prior)[1] < _FAR_NATS:
            return points
        short = _Surface(self._prefix().filters, self._wanted, True)
        entered = [self.prior.named(self.prior.values(point.theta)) for point in points]
        rough = short.fit(entered, bar * short._count / self._count).values
        led = self.enter(self.prior.theta(rough)) if rough else None
        if led is None or led.nats > min(point.nats for point in points):
            return points
        self.patience = 0
        return [led]

    def enter(self, theta: Floats) -> Point | None:
        """Raise the noise to cover the misfit first, or any step would pass for a gain."""
        point = self.at(theta)
        for _ in range(3):
            if point is None or point.misfit < 1.5:
                break
            point = self.at(point.theta + self.prior.noise * math.log(point.misfit))
        return point


def _apart(filters: Sequence[KalmanFilter]) -> list[list[KalmanFilter]]:
    """In groups that share no constant."""
    joined, owners = DisjointSet(range(len(filters))), dict[str, int]()
    for index, kalman in enumerate(filters):
        for constant in kalman.space.constants:
            joined.merge(index, owners.setdefault(constant.key, index))
    return [[filters[i] for i in sorted(own)] for own in sorted(joined.subsets(), key=min)]


def fit(
    kalman: Filter,
    starts: Sequence[Mapping[str, float]],
    bar: float = math.inf,
    wanted: Callable[[], bool] = lambda: True,
    *,
    start_ups: bool = True,
    prefix: Callable[[], Filter] | None = None,
) -> Fit:
    """See `Surface.fit`. Without `start_ups` the starts are free, and the result is no score.
    `prefix` makes the same filter for the first rows.

    Parts of a bank that share no constant are separate problems. One that an edit has not touched
    starts at its optimum, and so costs one pass.
    """
    if isinstance(kalman, KalmanFilter):
        return _Surface([kalman], wanted, start_ups, prefix).fit(starts, bar)
    groups, fits = _apart(kalman.filters), list[Fit]()
    for group in groups:
        own = bar if len(groups) == 1 or bar == -math.inf else math.inf
        if not (found := _Surface(group, wanted, start_ups).fit(starts, own)).values:
            return found
        fits.append(found)
    return Fit(
        {key: value for own in fits for key, value in own.values.items()},
        {key: error for own in fits for key, error in own.errors.items()},
        sum(own.data_nats for own in fits),
        max(own.failure for own in fits),
    )


def linearise(
    kalman: KalmanFilter, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Slopes:
    """Raises `ArithmeticError` if the law cannot be followed at these values."""
    if not wanted():
        raise Abandoned
    probe = _Probe(kalman)
    with np.errstate(all="ignore"):
        slopes = probe.slopes(probe.prior.theta(values))
    if slopes is None or not np.isfinite(slopes.fisher).all():
        raise ArithmeticError("the law runs away at its fitted constants")
    return slopes


@dataclass(frozen=True, eq=False)
class Curvature:
    """Of the log posterior in all of a model's θ, with each filter's slopes and their places."""

    fisher: Floats
    precision: Floats
    units: Floats
    parts: Sequence[tuple[Slopes, Ints]]


def curvature(
    kalman: Filter, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Curvature:
    """Raises as `linearise` does."""
    constants = kalman.equations.constants
    parts = [(linearise(own, values, wanted), places_of(own, constants)) for own in kalman.filters]
    fisher, (precision, units) = np.zeros((len(constants),) * 2), np.ones((2, len(constants)))
    for slopes, own in parts:
        fisher[own[:, None], own] += slopes.fisher
        precision[own], units[own] = slopes.precision, slopes.units
    return Curvature(fisher, precision, units, parts)
