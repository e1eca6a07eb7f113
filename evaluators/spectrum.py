"""Frequencies in unevenly sampled values."""

import math

import numpy as np

from discover.evaluators.dataset import Floats, Ints

_GRID_LIMIT = 2**20


def peaks(times: Floats, values: Floats, channels: Ints, count: int) -> list[float]:
    """The angular frequencies of the highest peaks of the power summed over channels.

    Values are dropped into a grid four times finer than their spacing, so uneven times reveal
    frequencies above the mean Nyquist rate. Runs that share a clock add up in phase.
    """
    steps = np.diff(np.unique(times))
    if not len(steps):
        return []
    elapsed, spacing = times - times.min(), float(np.median(steps))
    step = max(spacing / 4, elapsed.max() / _GRID_LIMIT)
    cells = np.round(elapsed / step).astype(int)
    size = 2 ** math.ceil(math.log2(4 * (cells.max() + 1)))
    power = np.zeros(size // 2 + 1)
    for channel in np.unique(channels):
        own = channels == channel
        grid = np.bincount(cells[own], values[own] - values[own].mean())
        power += np.abs(np.fft.rfft(grid, size)) ** 2
    frequencies = 2 * math.pi * np.fft.rfftfreq(size, step)
    uneven = np.median(np.abs(steps - spacing)) > 0.02 * spacing
    top = np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:])) + 1
    top = top[frequencies[top] < (1 + uneven) * math.pi / spacing]
    return [float(f) for f in frequencies[top[np.argsort(-power[top], kind="stable")[:count]]]]
