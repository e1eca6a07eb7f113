"""Whether residuals are noise: in rows that lie close together, a misfit has the same sign."""

import math

import numpy as np
import scipy
from scipy.spatial import KDTree

from discover.evaluators.dataset import Floats

_NEAREST, _MOST_ROWS = 3, 4000
CLEAR_DEVIATIONS = 3.5


def likeness(columns: Floats, residuals: Floats) -> tuple[float, float]:
    """The correlation between the residuals of neighbours, and that in units of its own error.

    Args:
        columns: (variable, row). Only their ranks count.
        residuals: One for each row.
    """
    stride = len(residuals) // _MOST_ROWS + 1
    own, count = residuals[::stride], len(residuals[::stride])
    if count <= 2 * _NEAREST or not len(columns) or not own.any():
        return 0.0, 0.0
    points = scipy.stats.rankdata(columns[:, ::stride], axis=1).T
    points += np.random.default_rng(0).uniform(0, 1e-3, points.shape)  # repeats pair at random
    near = np.asarray(KDTree(points).query(points, min(_NEAREST, count // 8) + 1, eps=0.5)[1])
    near = near.reshape(count, -1)[:, 1:]
    rows = np.broadcast_to(np.arange(count)[:, None], near.shape)
    first, second = np.divmod(
        np.unique(np.minimum(rows, near) * count + np.maximum(rows, near)), count
    )
    own = own / np.abs(own).max()
    products = own[first] * own[second]
    if not products.any():
        return 0.0, 0.0
    return float(products.mean() / np.mean(own**2)), float(products.sum()) / math.sqrt(
        products @ products
    )
