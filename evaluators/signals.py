"""What every search needs of scipy.signal, which takes a sixth of a short run to import."""

import numpy as np
from scipy.linalg.lapack import dtbtrs

from discover.evaluators.dataset import Floats, Ints, Mask


def _stand_out(tops: Floats, dips: Floats, drop: float) -> Mask:
    """Whether the signal falls by `drop` to each top's left, before it is higher than that top.

    `dips` holds the lowest value before each. A top skips those that its neighbour has passed.
    """
    height, low = np.append(np.inf, tops), np.append(0.0, dips)
    back, live = np.arange(-1, len(tops)), np.arange(1, len(height))
    while len(live):
        live = live[(height[back[live]] <= height[live]) & (height[live] - low[live] < drop)]
        low[live], back[live] = np.minimum(low[live], low[back[live]]), back[back[live]]
    return np.asarray(height - low >= drop)[1:]


def peaks(values: Floats, prominence: float) -> Ints:
    """As `find_peaks(values, prominence=prominence)[0]`."""
    moves = np.flatnonzero(np.diff(values))
    rising = values[moves + 1] > values[moves]
    turns = np.flatnonzero(rising[:-1] & ~rising[1:])
    rows = (moves[turns] + 1 + moves[turns + 1]) // 2  # the middle of a plateau
    if not len(rows):
        return rows
    tops, dips = values[rows], np.minimum.reduceat(values, np.append(0, rows))
    right = _stand_out(tops[::-1], dips[:0:-1], prominence)[::-1]
    return np.compress(_stand_out(tops, dips[:-1], prominence) & right, rows)


def leaky_sums(increments: Floats, decay: float) -> Floats:
    """s[n] = decay s[n - 1] + increments[n], along each row."""
    if not increments.size:  # scipy would let LAPACK write past the end of an empty array
        return increments
    band = np.full((increments.shape[1], 2), -decay).T
    return np.asarray(dtbtrs(band, increments.T, uplo="L", diag="U")[0].T)
