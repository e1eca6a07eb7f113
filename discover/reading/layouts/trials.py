"""Arrays with an axis of runs, which are time series and no field."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.columns import Columns
from discover.reading.formats.arrays import array_table
from discover.reading.layouts.axes import OBJECTS, SITES, Arrays, times_of
from discover.reading.names import named
from discover.reading.table import Table, listed

_MOST_COLUMNS = 10
_OF_OBJECTS = "m|mass(es)?|q|charges?|radius|radii"


def trial_tables(
    parts: Sequence[tuple[str, Arrays]], columns: Columns
) -> tuple[list[Table], list[str]] | None:
    """A table for each run, and notes. None, unless every part holds several."""
    if not parts or columns.layout not in (None, "series") or columns.positions:
        return None
    tables, notes = [], []
    for label, arrays in parts:
        if not (runs := _runs(arrays, columns)):
            return None
        other = "" if columns.layout else "; if the columns are objects, give --layout fields"
        notes.append(f"{label}: {len(runs)} runs lie along an axis of the arrays{other}")
        if unused := [name for name in arrays if name not in runs[0]]:
            notes.append(f"{label}: of another shape, not used: {listed(unused)}")
        for number, run in enumerate(runs, 1):
            tables.append(array_table(run, f"{label}, run {number}", from_file=False)[0])
    return tables, notes


def _runs(arrays: Arrays, columns: Columns) -> list[Arrays]:
    largest = max(arrays.values(), key=np.size, default=np.empty(0))
    if largest.ndim not in (2, 3) or (clock := times_of(arrays, columns)) is None:
        return []
    time, times = clock
    rows = times.shape[-1] if time else max(largest.shape)
    if rows not in largest.shape or (largest.ndim == 2 and times.shape != largest.shape):
        return []
    along = 1 if largest.shape[1] == rows else largest.shape.index(rows)
    count, *width = np.delete(largest.shape, along)
    if not columns.layout:
        vectors = {name: array for name, array in arrays.items() if array.shape == tuple(width)}
        crowd = named("|".join(OBJECTS), arrays) or named(f"{_OF_OBJECTS}|k|{SITES}", vectors)
        tall = count > rows or (count == rows and times.ndim == 1)
        if along != 1 or crowd or (tall and not width) or max(width, default=1) > _MOST_COLUMNS:
            return []

    def by_run(array: NDArray[Any]) -> NDArray[Any] | None:
        if array.ndim == 3 and array.shape[along] == rows:
            array = np.moveaxis(array, along, 1)
        elif array.shape == (rows, count) != (count, rows):
            array = array.T
        elif array.size == rows:
            array = np.broadcast_to(array.ravel(), (count, rows))
        elif array.shape == (count,):
            array = np.broadcast_to(array[:, None], (count, rows))
        return array if array.shape[:2] == (count, rows) else None

    stacks = {name: each for name, array in arrays.items() if (each := by_run(array)) is not None}
    return [{name: each[run] for name, each in stacks.items()} for run in range(count)]
