"""Error bars that stay honest when the residuals are correlated or heavy-tailed.

A fit's own errors take its residuals to be independent. Here each channel's residuals are given an
autoregression, and its correlations go into the sandwich A⁻¹ B A⁻¹, where A is the curvature of the
log posterior and B the covariance of its gradient.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # loads each part at its first use

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.bank import Filter
from discover.evaluators.series.likelihood import Slopes, curvature
from discover.evaluators.series.rows import Rows

_MOST_ORDER = 12
_MOST_PERSISTENCE = 0.999


@dataclass(frozen=True)
class Spread:
    """The uncertainty of a fit's constants, by key and in the user's units."""

    errors: Mapping[str, float]
    inflation: Mapping[str, float]
    """The variance over that for independent residuals. At least one."""
    unaided: Mapping[str, float]
    """The errors without the prior's help: huge for a constant that the data do not fix."""


def series(rows: Rows) -> list[tuple[Ints, Ints]]:
    """For each channel, its places among the scored values and the piece that each lies in."""
    piece = np.searchsorted(rows.segments[:, 0], rows.scored_rows, "right") - 1
    places = (np.flatnonzero(rows.scored_channels == c) for c in range(rows.values.shape[1]))
    return [(own, piece[own]) for own in places]


def _reflections(residuals: Floats, piece: Ints) -> list[float]:
    """Burg's partial autocorrelations within pieces, to the order that Hannan-Quinn chooses."""
    forward, backward = residuals, residuals
    found: list[float] = []
    costs = [0.0]
    for lag in range(1, min(_MOST_ORDER, len(residuals) // 25 + 1) + 1):
        forward, backward, paired = forward[1:], backward[:-1], piece[lag:] == piece[:-lag]
        a, b = forward[paired], backward[paired]
        if len(a) < 8 or not a @ a + b @ b > 0:
            break
        k = float(np.clip(2 * (a @ b) / (a @ a + b @ b), -_MOST_PERSISTENCE, _MOST_PERSISTENCE))
        forward, backward = forward - k * backward, backward - k * forward
        found.append(k)
        costs.append(costs[-1] + len(a) * math.log1p(-k * k) + 2 * math.log(math.log(len(a) + 8)))
    return found[: int(np.argmin(costs))]


def autocovariance(residuals: Floats, piece: Ints, fitted: float = 0.0) -> Floats:
    """At lags 0, 1, ..., as far as the longest piece reaches, in units of the mean square.

    Each of the `fitted` constants took a slow shape out of the residuals, which lowered their
    correlation ρ at lag 1 by about (1 + ρ) / n. That is put back, and the variance with it.
    """
    reflections = _reflections(residuals, piece)
    if not reflections:
        return np.ones(1)
    first = reflections[0]
    if first > 0:
        bias = (2 * first + fitted * (1 + first)) / len(residuals)
        reflections[0] = min(first + bias, _MOST_PERSISTENCE)
    weights, known, unexplained = np.empty(0), [1.0], 1.0
    for k in reflections:  # Levinson's recursion
        known.append(float(weights @ known[:0:-1]) + k * unexplained)
        weights, unexplained = np.append(weights - k * weights[::-1], k), unexplained * (1 - k * k)
    poles, reach = np.append(1.0, -weights), int(np.bincount(piece).max())
    past = scipy.signal.lfiltic([1.0], poles, known[:0:-1])
    tail = scipy.signal.lfilter([1.0], poles, np.zeros(reach), zi=past)[0]
    variance = (1 - first**2) / (1 - reflections[0] ** 2)
    return np.asarray(variance * np.concatenate([known, tail])[:reach])


def _weighed(slopes: Floats, piece: Ints, lagged: Floats) -> Floats:
    """slopesᵀ R slopes, where R holds the covariance of any two values of one piece."""
    if len(lagged) == 1:
        return np.asarray(lagged[0] * slopes.T @ slopes)
    total = np.zeros((slopes.shape[1],) * 2)
    for part in np.split(slopes, np.flatnonzero(np.diff(piece)) + 1):
        near = lagged[: len(part)]
        kernel = np.concatenate([near[:0:-1], near])[:, None]
        total += part.T @ scipy.signal.fftconvolve(part, kernel, "same", axes=0)
    return total


def _inverse(matrix: Floats) -> Floats:
    scale = np.sqrt(matrix.diagonal()).clip(1e-12)
    spectrum, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    return np.asarray((axes / spectrum.clip(1e-14)) @ axes.T / scale / scale[:, None])


def _by_key(keys: Sequence[str], numbers: Floats) -> dict[str, float]:
    return dict(zip(keys, numbers.tolist(), strict=True))


def _scatter(slopes: Slopes, rows: Rows, covariance: Floats, states: float) -> Floats:
    """The covariance of one filter's gradient. There are so many `states` for each channel."""
    leverage, total = np.sum(slopes.mean @ covariance * slopes.mean, axis=1), slopes.opening.copy()
    for places, piece in series(rows):
        z, fitted = slopes.residuals[places], float(leverage[places].sum())
        if len(z) < 2:
            continue
        lagged = autocovariance(z, piece, fitted + states)
        power = float(z @ z) / max(len(z) - fitted, 1)
        total += power * _weighed(slopes.mean[places], piece, lagged)
        squared = (lagged / lagged[0]) ** 2
        total += np.var(z * z) / 4 * _weighed(slopes.spread[places], piece, squared)
    return total


def spread(
    kalman: Filter, values: Mapping[str, float], wanted: Callable[[], bool] = lambda: True
) -> Spread:
    """The uncertainty around fitted `values`. No error is below the fit's own."""
    found, equations = curvature(kalman, values, wanted), kalman.equations
    keys, states = (
        [c.key for c in equations.constants],
        len(equations.states) / len(equations.observe),
    )
    covariance, scatter = (
        _inverse(found.fisher + np.diag(found.precision)),
        np.diag(found.precision),
    )
    for own, (slopes, places) in zip(kalman.filters, found.parts, strict=True):
        cells = places[:, None], places
        scatter[cells] += _scatter(slopes, own.rows, covariance[cells], states)
    plain = covariance.diagonal()
    inflation = np.maximum((covariance @ scatter @ covariance).diagonal() / plain, 1)
    unaided = _inverse(found.fisher).diagonal()
    return Spread(
        _by_key(keys, np.sqrt(plain * inflation) * abs(found.units)),
        _by_key(keys, inflation),
        _by_key(keys, np.sqrt(unaided * inflation) * abs(found.units)),
    )
