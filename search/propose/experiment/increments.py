"""A record's changes over short windows, against integrals of terms over the same windows.

Unlike the leaky weak form, a window needs no even steps, and one bad row spoils only its own.
"""

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.series.weak import WeakForm, quadrature


class Increments:
    def __init__(self, weak: WeakForm, rows: int) -> None:
        """Each window spans so many `rows`, or what is left of a stretch."""
        steps = np.diff(weak.times, prepend=weak.times[0])
        steps[weak.firsts] = 0
        self._taps = quadrature(steps)
        edges = np.union1d(np.arange(0, len(weak), rows), [*weak.firsts, len(weak) - 1])
        edges = np.union1d(edges, weak.firsts[1:] - 1)
        self._edges, self._kept = edges, ~np.isin(edges[1:], weak.firsts)
        self.broken = self.changes(np.cumsum(weak.breaks)) > 0
        """The windows that hold a gap which is long beside the usual step."""

    def changes(self, values: Floats) -> Floats:
        """(..., window) from (..., row)."""
        return np.asarray(np.diff(values[..., self._edges])[..., self._kept])

    def integrals(self, values: Floats) -> Floats:
        """(..., window) from (..., row). NaN where a row that it needs is."""
        taps = zip(self._taps, (2, 1, 0, -1), strict=True)
        parts = sum(np.where(tap, tap * np.roll(values, back, axis=-1), 0) for tap, back in taps)
        return np.asarray(np.add.reduceat(parts, self._edges[:-1] + 1, axis=-1)[..., self._kept])
