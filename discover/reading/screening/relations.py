"""Exact relations between columns in the same row: copies, magnitudes and angles.

Every fit has free scales and every tolerance is relative, so units decide nothing.
"""

from collections.abc import Mapping
from itertools import combinations, pairwise

import numpy as np
from scipy.optimize import minimize_scalar, nnls

from discover.evaluators.dataset import Floats
from discover.reading.table import listed

_SAMPLE = 4_000
_FEWEST = 8


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def is_count(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and known.min() >= 0 and not (known % 1).any())


def quantum(values: Floats) -> float:
    """The spacing of the grid that the values were rounded to, or 0 if they show none."""
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-12 * np.abs(values).max()]
    if len(gaps) < 2:
        return 0.0
    multiples = gaps[gaps < 20 * gaps.min()] / gaps.min()
    on_grid = len(multiples) > 1 and np.abs(multiples - multiples.round()).max() < 0.1
    if not on_grid:
        return 0.0
    # A ramp steps over its grid, which the differences between its steps still lie on.
    finer = np.diff(np.unique(gaps)) if len(gaps) == len(values) - 1 else gaps
    return float(np.min(finer[finer > 1e-12 * np.abs(values).max()], initial=gaps.min()))


def _sample(*columns: Floats) -> Floats:
    """Complete rows, evenly spread, with each column scaled to at most 1."""
    rows = np.flatnonzero(np.all([~np.isnan(values) for values in columns], axis=0))
    sample = np.array([values[rows[:: len(rows) // _SAMPLE + 1]] for values in columns])
    sizes = np.abs(sample).max(axis=1, keepdims=True, initial=0)
    return np.asarray(sample / np.where(sizes > 0, sizes, 1))


def _only_rounding(residual: Floats, spread: float, rounding: float) -> bool:
    size = rms(residual)
    if size < 1e-7 * spread:
        return True
    # A small residual that is smooth is dynamics; what rounding leaves is rough.
    roughness = rms(np.diff(residual)) / size
    if roughness < 0.3:
        return False
    # A few dozen values are too sparse to show the grid that they were rounded to.
    unseen = 2e-3 if len(residual) < 100 and roughness > 1 else 2e-4
    return size < unseen * spread or (size < 0.02 * spread and np.abs(residual).max() <= rounding)


def is_copy(values: Floats, original: Floats) -> bool:
    """Whether values = a * original + b, to within rounding."""
    y, x = _sample(values, original)
    if len(y) < _FEWEST or not x.std() or not y.std():
        return False
    slope = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
    residual = y - y.mean() - slope * (x - x.mean())
    if rms(residual) > 0.02 * y.std():
        return False
    # An even ramp lies on a grid without having been rounded to it.
    grids = [0.0 if np.ptp(np.diff(v)) < 1e-9 else quantum(v) for v in (y, x)]
    return _only_rounding(residual, float(y.std()), 0.7 * (grids[0] + abs(slope) * grids[1]))


def is_rounded_copy(values: Floats, original: Floats) -> bool:
    """As `is_copy`, with no allowance for noise, however small."""
    y, x = _sample(values, original)
    if not is_copy(y, x):
        return False
    slope, zero = np.polyfit(x - x.mean(), y, 1)
    grids = [0.0 if np.ptp(np.diff(v)) < 1e-9 else quantum(v) for v in (y, x)]
    limit = 1e-5 * y.std() + 0.7 * (grids[0] + abs(slope) * grids[1])
    return bool(np.abs(y - zero - slope * (x - x.mean())).max() <= limit)


def magnitudes(columns: Mapping[str, Floats]) -> dict[str, str]:
    """The columns that are the length of a vector of other columns, each with its reason."""
    found: dict[str, str] = {}
    for name in reversed(list(columns)):
        known = ~np.isnan(columns[name])
        others = [
            other
            for other, values in columns.items()
            if other != name and other not in found and np.isnan(values[known]).mean() < 0.2
        ]
        if np.nanmin(columns[name]) < 0 or not others:
            continue
        sample = _sample(columns[name], *(columns[other] for other in others))
        length, parts = sample[0], sample[1:]
        if len(length) < _FEWEST + len(others) or not length.std():
            continue
        weights = nnls(parts.T**2, length**2, maxiter=1_000)[0]
        residual = length - np.sqrt(weights @ parts**2)
        used = np.flatnonzero(weights * np.mean(parts**2, axis=1) > 1e-4 * np.mean(length**2))
        rounding = quantum(length) + sum(weights[i] ** 0.5 * quantum(parts[i]) for i in used)
        if _only_rounding(residual, float(length.std()), rounding) and not _conserved(parts[used]):
            found[name] = f"the magnitude of {listed(others[i] for i in used)}"
    return found


def _conserved(parts: Floats) -> bool:
    """A rigid body conserves two sums of squares, which makes one spin look like a magnitude."""
    if not 1 <= len(parts) <= 3:
        return True
    ones = np.ones(parts.shape[1])
    return rms(parts.T**2 @ np.linalg.lstsq(parts.T**2, ones)[0] - ones) < 1e-3


def angles(columns: Mapping[str, Floats]) -> dict[str, tuple[str, str]]:
    """The columns that are the direction of a point given by two other columns."""
    found: dict[str, tuple[str, str]] = {}
    # Among many columns, coordinates stand next to each other.
    pairs = list(combinations(columns, 2) if len(columns) <= 6 else pairwise(columns))
    for name in reversed(list(columns)):
        for x, y in pairs:
            if not {x, y} & {name, *found} and _is_angle(columns[name], columns[x], columns[y]):
                found[name] = x, y
                break
    return found


def _is_angle(angle: Floats, x: Floats, y: Floats) -> bool:
    """Compare changes, so that the angle's zero, its sense and where it wraps do not matter."""
    known = ~(np.isnan(angle) | np.isnan(x) | np.isnan(y))
    angle, x, y = (values[known][:20_000] for values in (angle, x, y))
    if len(angle) <= _FEWEST or not (np.ptp(angle) and np.ptp(x) and np.ptp(y)):
        return False
    angle, x, y = angle / np.ptp(angle), x / np.abs(x).max(), y / np.abs(y).max()
    # Rows far enough apart that the change stands clear of rounding.
    lag = int(np.clip(0.2 * x.std() / rms(np.diff(x)), 1, len(x) // _FEWEST))
    first = np.arange(0, len(x) - lag, len(x) // 300 + 1)
    then = first + lag
    change = angle[then] - angle[first]
    cross = x[first] * y[then] - y[first] * x[then]
    xx, yy = x[first] * x[then], y[first] * y[then]

    def misfit(log_aspect: float) -> float:
        aspect = np.exp(log_aspect)
        turn = np.arctan2(aspect * cross, xx + aspect**2 * yy)
        # A wrap shows as a jump over much of the range, against the turn.
        sense = np.sign(np.sum(np.sign(change * turn)))
        smooth = ~((np.abs(change) > 0.4) & (sense * change * turn < 0))
        a, b = change[smooth], turn[smooth]
        if smooth.mean() < 0.7 or not a.any() or not b.any():
            return 1.0
        return float(np.sum((a - b * (a @ b) / (b @ b)) ** 2) / (a @ a))

    grid = np.linspace(-5, 5, 21)
    best = min(grid, key=misfit)
    if misfit(best) > 0.1:
        return False
    fit = minimize_scalar(misfit, bounds=(best - 0.5, best + 0.5), method="bounded")
    rounding = quantum(angle) / rms(change) + min(
        quantum(v) / rms(v[then] - v[first]) for v in (x, y)
    )
    return bool(np.sqrt(fit.fun) < min(max(5e-3 if len(x) < 100 else 1e-3, rounding), 0.03))
