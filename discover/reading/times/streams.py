"""Quantities that were each recorded at times of their own, on one timeline with gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints
from discover.grammar.errors import DiscoverError
from discover.reading.table import Column, Table, check_size, listed, row_notes
from discover.reading.times.runs import plain_restarts


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    rows: Ints
    """Its rows in the table."""
    times: Floats
    columns: Mapping[str, Column]
    """With a value for each of those rows."""


def _restarts(stream: Stream, groups: Ints) -> Ints:
    """Its rows at which a run begins. None do, if the rows are simply out of order."""
    falls = np.count_nonzero((np.diff(stream.times) < 0) & (np.diff(groups) == 0))
    restarts = plain_restarts(stream.times, groups)
    return restarts if len(restarts) == falls else restarts[:0]


def merge(
    table: Table, groups: Ints, time: str, streams: Sequence[Stream], shared: Sequence[str]
) -> tuple[Table, list[str]]:
    """A row for each time of any stream, and a part for each run.

    A `shared` column is kept if the streams agree on it wherever their times meet.
    """
    restarts = [_restarts(stream, groups[stream.rows]) for stream in streams]
    if len({len(each) for each in restarts}) > 1:
        raise DiscoverError(
            f"{table.label}: the times of {listed(s.name for s in streams)} do not restart "
            "together; name a column of runs with --run"
        )
    notes = row_notes(
        table, streams[0].rows[restarts[0]], "the time restarts, and a new run begins, at {}"
    )
    rows = np.concatenate([stream.rows for stream in streams])
    times = np.concatenate([stream.times for stream in streams])
    owner = np.repeat(np.arange(len(streams)), [len(stream.rows) for stream in streams])
    later = [
        np.searchsorted(own, np.arange(len(stream.rows)), side="right")
        for stream, own in zip(streams, restarts, strict=True)
    ]
    # Sums such as 0.1 + 0.2 and 0.3 are one time.
    distinct, moment = np.unique(times, return_inverse=True)
    apart = np.diff(distinct) > 1e-7 * np.ptp(distinct) / len(distinct)
    moment, distinct = np.append(0, np.cumsum(apart))[moment], distinct[np.append(True, apart)]
    keys = pd.DataFrame({"run": groups[rows] + np.concatenate(later), "moment": moment})
    keys["repeat"] = keys.groupby([keys["run"], keys["moment"], owner]).cumcount()
    place = keys.groupby(list(keys.columns)).ngroup().to_numpy()
    first = np.unique(place, return_index=True)[1]
    check_size(table.label, len(first), sum(len(stream.columns) for stream in streams))
    columns = {time: replace(table.columns[time], values=distinct[moment[first]])}
    for number, stream in enumerate(streams):
        for name, column in stream.columns.items():
            values = np.full(len(first), np.nan)
            values[place[owner == number]] = column.values
            columns[name] = replace(column, values=values)
    lost = []
    for name in shared:
        together = pd.Series(table.columns[name].values[rows]).groupby(place)
        if name in columns or (together.min() < together.max()).any():
            lost.append(name)
        else:
            columns[name] = replace(table.columns[name], values=together.first().to_numpy())
    if lost:
        notes.append(f"skipped {listed(lost)}, with no one value at each time")
    _, starts, parts = np.unique(
        keys["run"].to_numpy()[first], return_index=True, return_inverse=True
    )
    origins = tuple(table.origins[part] for part in table.parts[rows[first[starts]]])
    return Table(columns, table.rows[rows[first]], parts, origins), notes
