"""Local times across the night in which the clocks change."""

from dataclasses import replace

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints, spans
from discover.grammar.errors import DiscoverError
from discover.reading.stamps import HOUR, seconds
from discover.reading.table import Column, Table, quoted

_MONTHS = (3, 4, 9, 10, 11)
_NEIGHBOURS = 15


def _changes(column: Column, groups: Ints, by: float) -> Ints:
    """The rows before which the time leaps `by`, in the small hours of a Sunday in those months."""
    known = np.flatnonzero(~np.isnan(column.values))
    steps, within = np.diff(column.values[known]), np.diff(groups[known]) == 0
    if not column.local or not (steps > 0).any():
        return known[:0]
    usual = np.median(steps[steps > 0])
    leaps = within & (steps - by > 0) & (steps - by < 1.5 * usual) & (abs(steps - usual) > HOUR / 2)
    if usual > HOUR or leaps.sum() > 2 + np.nanmax(column.values) / (2_000 * HOUR):
        return known[:0]
    when = pd.to_datetime(column.epoch + column.values[known[:-1][leaps]], unit="s")
    likely = (when.day_of_week == 6) & np.isin(when.month, _MONTHS) & (when.hour < 4)
    return np.asarray(known[1:][leaps][likely], dtype=np.int64)


def _moved(table: Table, time: str, rows: Ints | list[int], by: float) -> Table:
    column = table.columns[time]
    values = column.values + by * np.searchsorted(rows, np.arange(len(table)), side="right")
    return replace(table, columns={**table.columns, time: replace(column, values=values)})


def in_zone(table: Table, time: str, zone: str) -> Table:
    """Apply the offsets of the zone that the user named."""
    column = table.columns[time]
    if not column.local:
        return table
    wall = pd.Series(pd.to_datetime(np.floor(column.epoch + column.values), unit="s"))
    early, late = (
        seconds(wall - wall.dt.tz_localize(zone, ambiguous=np.full(len(wall), summer),
                nonexistent="NaT").dt.tz_convert(None))
        for summer in (True, False)
    )  # fmt: skip
    if (absent := np.isnan(early) & ~np.isnan(column.values)).any():
        raise DiscoverError(
            f"{table.where(int(absent.argmax()))}: the clocks of {zone} skipped this time; "
            "if the logger did not, give --time-format UTC"
        )
    for start, end in spans(early > late):  # the hour that comes twice
        again = start + 1 + int(np.diff(column.values[start:end], append=np.inf).argmin())
        early[again:end] = late[again:end]
    column = replace(column, values=column.values - early, local=False)
    return replace(table, columns={**table.columns, time: column})


def undo_autumn(table: Table, time: str) -> tuple[Table, list[str]]:
    """No time goes back by an hour on such a night for any other reason."""
    rows = _changes(table.columns[time], table.parts, -HOUR)
    notes = [f"{table.where(row)}: the clocks went back, so an hour was added" for row in rows]
    return _moved(table, time, rows, HOUR) if len(rows) else table, notes


def undo_spring(table: Table, groups: Ints, time: str) -> tuple[Table, list[str]]:
    """A missing hour may also be a pause. The measurements tell: they run on, or they leap."""
    times, notes, skipped = table.columns[time].values, [], []
    for row in _changes(table.columns[time], groups, HOUR):
        own = groups == groups[row]
        votes = {
            _runs_on(times[own], column.values[own], times[row])
            for column in table.columns.values()
            if column.kind == "number" and not _is_counter(column.values[own])
        } - {None}
        if len(votes) != 1:
            raise DiscoverError(
                f"{table.where(row)}: {quoted(time)} skips an hour, as clocks do for summer time, "
                "or the record paused; write UTC offsets, or give the zone, as in --time-format "
                "Europe/Berlin, or --time-format UTC for a pause"
            )
        if votes.pop():
            skipped.append(int(row))
            notes.append(f"{table.where(row)}: the clocks went forward, so an hour was taken out")
        else:
            notes.append(f"{table.where(row)}: the missing hour is a pause, since the values leap")
    return _moved(table, time, skipped, -HOUR) if skipped else table, notes


def _is_counter(values: Floats) -> bool:
    return bool((np.diff(values) == 1).all())


def _runs_on(times: Floats, values: Floats, resumed: float) -> bool | None:
    """Whether the change across the gap is one row's and not one hour's. None if both fit."""
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    at = int(np.searchsorted(times, resumed))
    before, after = values[max(at - _NEIGHBOURS, 0) : at], values[at : at + _NEIGHBOURS]
    if min(len(before), len(after)) < 3:
        return None
    steps = np.concatenate([np.diff(before), np.diff(after)])
    places = np.delete(np.arange(1 - len(before), len(after)), len(before) - 1)
    trend = np.polyfit(places, steps, min(2, len(steps) // 6))
    spread, leap = np.std(steps - np.polyval(trend, places)), abs(after[0] - before[-1] - trend[-1])
    moves = np.abs(steps[steps != 0])
    # A coarse sensor stands still for many rows, and then moves by a whole step.
    scatter = max(
        spread,
        0.02 * abs(trend[-1]),
        moves.min() / 3 if len(moves) < len(steps) and len(moves) else 0,
    )
    if not scatter:
        return None
    if leap > 4 * scatter:
        return False if leap > 6 * scatter else None
    hours = [
        before[-1] - np.interp(times[at - 1] - HOUR, times[:at], values[:at]),
        np.interp(times[at] + HOUR, times[at:], values[at:]) - after[0],
    ]
    return True if abs(np.mean(hours)) > 6 * scatter else None
