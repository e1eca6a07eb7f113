"""How far a new measurement may lie from a free run, if the law is right. All to first order."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import Piece, thin
from discover.evaluators.series.bank import Filter
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.likelihood import curvature
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator

NUDGE = 1e-3
"""The step of a finite difference, in standard errors."""
_PROBED_ROWS = 2000
_FEWEST_GIVEN = 6
_PLAIN: dict[str, Any] = {"counts": False, "low": None, "high": None, "tails": 0, "by_run": False}
"""An observation for which the filter states the variance itself, and no stand-in for it."""


def correlated(precision: Floats) -> Floats:
    """The correlations of constants whose posterior has this precision."""
    scale = np.sqrt(precision.diagonal()).clip(1e-150)
    spectrum, axes = np.linalg.eigh(precision / scale / scale[:, None])
    root = axes / np.sqrt(spectrum.clip(1e-15))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T)


def correlations(
    kalman: Filter, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Floats:
    """Between the fitted constants, in their order. None are seen if the law runs away."""
    try:
        slopes = curvature(kalman, values, wanted)
    except ArithmeticError:
        return np.eye(len(kalman.equations.constants))
    signs = np.sign(slopes.units)
    return correlated(slopes.fisher + np.diag(slopes.precision)) * signs * signs[:, None]


def moves(errors: Floats, correlations: Floats) -> Floats:
    """(constant, direction): independent moves of the constants, by one standard error each."""
    spectrum, axes = np.linalg.eigh(correlations)
    return np.asarray(errors[:, None] * axes * np.sqrt(spectrum.clip(0)))


def variances(
    simulator: Simulator, shifts: Floats, piece: Piece, curve: Floats, origin: Piece | Floats,
    unsettled: int = 0, *, about_curve: bool = True,
) -> Floats:  # fmt: skip
    """(row, channel): from the noises, and from the errors of the start and of the constants.

    The filter states a variance only where it is given a value. So it is given the curve, with an
    error bar too wide to learn from, and that error bar is taken off again.

    Args:
        simulator: The law.
        shifts: What `moves` gives for its constants.
        piece: The times, inputs and error bars.
        curve: The free run's readings. Where they are NaN, so is the result.
        origin: The rows that gave its start, or else that start, which is then taken as exact.
        unsettled: How many of the first `shifts` are new in this run, and judged by those rows.
        about_curve: Under process noise the filter goes on from the last given row, and so beside
            the curve. This counts that distance too.
    """
    protocol, result = simulator.protocol, np.full_like(curve, np.nan)
    finite = np.asarray(np.isfinite(curve).all(axis=1))
    values, later = np.full_like(curve, np.nan), np.flatnonzero(finite)
    if isinstance(origin, Piece):
        # The noise was fitted at the scored rows' spacing, and closer rows would seem to say more.
        spacing = min(protocol.horizon, float(np.ptp(origin.times)) / _FEWEST_GIVEN)
        given = thin(origin, spacing) if spacing and origin.seen.any() else origin
        later = later[piece.times[later] > origin.times[-1]]
        if not len(later):
            start = simulator.starts([origin])[0]
            return variances(simulator, shifts, piece, curve, start, unsettled)
        values[np.searchsorted(piece.times, given.times[given.seen])] = given.values[given.seen]
    if not len(later):
        return result
    asked = np.union1d(later[:: math.ceil(len(later) / _PROBED_ROWS)], later[-1:])
    wide = np.multiply(protocol.scales.spreads, math.sqrt(1e3 * len(asked)))
    errors = piece.errors.copy()
    values[asked], errors[asked] = curve[asked], np.hypot(wide, errors[asked])
    probe = replace(piece, values=values, errors=errors).take(slice(asked[-1] + 1))
    found = _probed(simulator, shifts, probe, origin, unsettled)[:, asked]
    found = found[0] + found[1] * (about_curve and simulator.equations.forgiving) - wide**2
    answered = np.isfinite(found).all(axis=1)
    asked, found = asked[answered], found[answered]
    if not len(asked):
        return result
    constants = simulator.equations.at(simulator.values)
    for channel, observation in enumerate(simulator.equations.observe):
        noise = observation.variance(constants, curve[finite, channel])
        between = np.interp(piece.times[finite], piece.times[asked], found[:, channel])
        result[finite, channel] = np.maximum(between, noise + protocol.floors[channel] ** 2)
    return result


def _probed(
    simulator: Simulator, shifts: Floats, probe: Piece, origin: Piece | Floats, unsettled: int
) -> Floats:
    """(2, row, channel): each value's variance and squared miss. NaN if the filter fails."""
    observe = tuple(replace(each, **_PLAIN) for each in simulator.equations.observe)
    equations = replace(simulator.equations, observe=observe)
    rows = Rows(simulator.protocol, [probe], None if isinstance(origin, Piece) else [0])
    kalman, found = KalmanFilter(equations, rows), np.full((2, *probe.values.shape), np.nan)
    if not isinstance(origin, Piece):
        certain = 0 * kalman.record.prior_covariance
        kalman.revise(
            guess=origin[None].copy(), prior_covariance=certain, leads=np.full(1, math.nan)
        )
    centre = np.array([simulator.values[c.key] for c in equations.constants])[:, None]
    total = np.zeros(rows.count)
    for first in range(0, max(shifts.shape[1], 1), WIDTH - 1):
        own, lanes = shifts[:, first : first + WIDTH - 1], centre.repeat(WIDTH, 1)
        lanes[:, 1 : 1 + own.shape[1]] += NUDGE * own
        seen = kalman.run(lanes)
        if seen.failed_at is not None:
            return found
        slopes = (seen.innovations[:, 1:] - seen.innovations[:, :1]) / NUDGE
        weighted = slopes / seen.variances[:, :1]
        left = 1 / (1 + np.sum(weighted * slopes, axis=0))
        squares = left + (left * (seen.innovations[:, 0] @ weighted)) ** 2
        total += slopes**2 @ np.where(first + np.arange(WIDTH - 1) < unsettled, squares, 1)
    variance, miss = total + seen.variances[:, 0], seen.innovations[:, 0]
    found[:, rows.scored_rows, rows.scored_channels] = variance, miss**2
    return found
