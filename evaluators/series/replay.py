"""How well a law's free runs repeat the record, as `simulate` makes them."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.results import FOLLOWING_R2, Scored
from discover.evaluators.row_selection import Piece, RowSelection, pieces, scored_pieces, thin
from discover.evaluators.scaling import typical_step
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator

_COMPARED_ROWS = 4000
_FINEST = 0.1
"""In time scales: the resolution of a forecast horizon."""
_ORIGINS, _FORECAST_ROWS = 48, 600
_LOST = 4.0
"""The most that one forecast may miss by, in variances. One that runs away misses by this."""


def governed(dataset: Dataset, protocol: RowSelection) -> list[Piece]:
    """The stretches that one free run each goes through, sealed rows and all."""
    found = pieces(dataset, protocol.stretches, coasts=True, from_start=protocol.from_start)
    return [piece for piece in found if len(piece) > 2]


class Replay:
    """`dataset` has gaps for its sealed values, and all of its inputs."""

    def __init__(self, dataset: Dataset, protocol: RowSelection) -> None:
        self._dataset, self._protocol = dataset, protocol
        self._pieces = governed(dataset, protocol)
        self._step = typical_step(self._pieces) if self._pieces else 1.0
        self.r2 = lru_cache(64)(self._r2)

    @cached_property
    def _compared(self) -> list[Piece]:
        """Of a long record, rows spread over all of it."""
        share = sum(int(piece.seen.sum()) for piece in self._pieces) / _COMPARED_ROWS
        return [thin(piece, share * self._step) if share > 2 else piece for piece in self._pieces]

    def _r2(self, scored: Scored) -> float:
        simulator = Simulator(scored.equations, scored.fit.values, self._protocol)
        return simulator.r2(self._compared, self._pieces) if self._pieces else math.nan

    def horizon(self, scored: Scored) -> float:
        """The lead time up to which free runs from the filter's state keep `FOLLOWING_R2`.

        NaN if they do not even for one row.
        """
        finest = _FINEST * self._protocol.scales.time
        dense = replace(
            self._protocol, horizon=finest * (finest > 2 * self._step), coasts=True, excerpts=True
        )
        rows = Rows(dense, scored_pieces(self._dataset, dense))
        if not rows.count:
            return math.nan
        states = filter_for(scored.equations, rows).predict(scored.fit.values).states
        origins = np.unique(rows.scored_rows[np.linspace(0, rows.count - 1, _ORIGINS).astype(int)])
        misses = np.vstack([self._misses(scored, rows, row, states[row]) for row in origins])
        misses = misses[np.argsort(misses[:, 0], kind="stable")]
        groups = np.array_split(misses, max(len(misses) // len(origins), 1))
        leads, squares = np.array([group.mean(axis=0) for group in groups]).T
        lost = np.append(squares > 1 - FOLLOWING_R2, True).argmax()
        return float(leads[lost - 1]) if lost else math.nan

    def _misses(self, scored: Scored, rows: Rows, origin: int, state: Floats) -> Floats:
        """(row, 2): the time since the last value that was seen, and the mean squared miss."""
        place = int(np.searchsorted(rows.segments[:, 0], origin, "right")) - 1
        whole, first = rows.pieces[place], origin - rows.segments[place, 0]
        seen = np.flatnonzero(whole.seen)
        piece = whole.take(slice(first, seen[seen >= first][:_FORECAST_ROWS][-1] + 1))
        simulator = Simulator(scored.equations, scored.fit.values, self._protocol)
        free = simulator.run([piece], state[None], precise=False)
        miss = free.readings - piece.values
        squares = np.fmin(np.abs(miss / self._protocol.scales.spreads), math.sqrt(_LOST)) ** 2
        known = np.isfinite(piece.values)[piece.seen]
        mean = (squares[piece.seen] * known).sum(axis=1) / known.sum(axis=1)
        return np.column_stack(
            [piece.times[piece.seen] - whole.times[seen[seen < first][-1]], mean]
        )
