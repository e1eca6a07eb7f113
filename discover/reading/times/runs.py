"""Rows into runs: by a run column, and where the time plainly starts again."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints, Mask, Run
from discover.grammar.errors import DiscoverError
from discover.reading.names import RUN_LABEL, named
from discover.reading.table import MIN_ROWS, Table, quoted, row_notes
from discover.reading.times.ticks import distinct_times, unrounded

_SHORTEST_RESTARTED_RUN = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """A table whose rows are in order of run, and within a run in order of time."""

    table: Table
    times: Floats
    run_of: Ints
    """For each row, its run, counted from 0."""

    def runs(
        self,
        observed: Mapping[str, Floats],
        inputs: Mapping[str, Floats],
        errors: Mapping[str, Floats],
        context: Mapping[str, Floats],
    ) -> tuple[Run, ...]:
        whole = Run(self.times, observed, inputs, errors)
        runs = []
        for start, end in pairwise([*_starts(self.run_of), len(self.times)]):
            run = whole.take(slice(start, end))
            settings = {
                name: self._setting(name, v[start:end], start) for name, v in context.items()
            }
            runs.append(Run(run.times, run.observed, run.inputs, run.errors, settings))
        return tuple(runs)

    def _setting(self, name: str, values: Floats, start: int) -> float:
        known = np.flatnonzero(~np.isnan(values))
        if not len(known):
            raise DiscoverError(
                f"{self.table.where(start)}: this run has no value of {quoted(name)}; fill one in"
            )
        if (changed := known[values[known] != values[known[0]]]).size:
            raise DiscoverError(
                f"{self.table.where(start + changed[0])}: the context {quoted(name)} changes "
                "within a run; name it with --input, or tell the runs apart with --run"
            )
        return float(values[known[0]])


def _starts(groups: Ints) -> Ints:
    return np.flatnonzero(np.diff(groups, prepend=-1))


def group_rows(table: Table, run: str | None) -> tuple[Table, Ints, list[str]]:
    """Bring the rows of each run together, and number the groups."""
    if run is None:
        return table, table.parts, []
    labels = pd.Series(table.columns[run].values)
    # Spreadsheets often label only the first row of each run.
    carried = labels.groupby(table.parts).ffill()
    if (unlabelled := carried.isna().to_numpy() & table.filled()).any():
        raise DiscoverError(
            f"{table.where(int(unlabelled.argmax()))}: {quoted(run)} is empty; label the row's run"
        )
    codes = pd.factorize(carried, use_na_sentinel=False)[0]
    groups = pd.factorize(table.parts * len(table) + codes)[0].astype(np.int64)
    order = np.argsort(groups, kind="stable")
    notes = []
    if (labels.isna().to_numpy() & table.filled()).any():
        notes.append(f"rows with no {quoted(run)} belong to the run above them")
    return table.take(order), groups[order], notes


def plain_restarts(times: Floats, groups: Ints) -> Ints:
    """The rows at which the time goes back most of the way to its start and runs on from there."""
    falls = np.flatnonzero((np.diff(times) < 0) & (np.diff(groups) == 0)) + 1
    edges = np.union1d(np.append(_starts(groups), len(times)), falls)
    place = np.searchsorted(edges, falls)
    start, end = edges[place - 1], edges[place + 1]
    long = np.minimum(falls - start, end - falls) >= _SHORTEST_RESTARTED_RUN
    falls, start = falls[long], start[long]
    far = times[falls] <= (times[start] + times[falls - 1]) / 2
    # After one stray value the time leaps straight back to where it was.
    stays = times[falls + 1] < times[falls - 1]
    return np.asarray(falls[far & stays], dtype=np.int64)


def _labelled_restarts(table: Table, times: Floats, groups: Ints) -> Ints:
    """The rows at which the time goes back, if a column such as `subject` changes at each."""
    falls = np.flatnonzero((np.diff(times) < 0) & (np.diff(groups) == 0))
    for name in named(RUN_LABEL, table.columns):
        changes = np.flatnonzero(np.abs(np.diff(table.columns[name].values)) > 0)
        if len(falls) and np.isin(falls, changes).all() and len(changes) <= 2 * len(falls):
            return changes + 1
    return falls[:0]


def _stray_starts(times: Floats, groups: Ints) -> Mask:
    """A logger's first row may be left over from before its clock was set to zero."""
    found = np.zeros(len(times), dtype=bool)
    for start, end in pairwise([*_starts(groups), len(times)]):
        if end - start > MIN_ROWS and times[start] > times[start + 3]:
            found[start] = (np.diff(times[start + 1 : start + MIN_ROWS]) > 0).all()
    return found


def timed_rows(
    table: Table, groups: Ints, time: str, *, as_written: bool
) -> tuple[Timeline, list[str]]:
    """Order the rows into runs by their times. Visible rounding is undone, unless `as_written`."""
    column = table.columns[time]
    timed = ~np.isnan(column.values)
    notes = row_notes(table, ~timed & table.filled(), "skipped {}, with no time")
    if not timed.all():
        table, groups = table.take(timed), groups[timed]
    if column.is_stamp and len(order := _oldest_first(table.columns[time].values, groups)):
        table = table.take(order)
        notes.append(f"{quoted(time)} runs backwards, so the rows were read from the last")
    if (strays := _stray_starts(table.columns[time].values, groups)).any():
        notes += row_notes(table, strays, "skipped {}, whose time lies after that of the next rows")
        table, groups = table.take(~strays), groups[~strays]
    times = table.columns[time].values
    restarts = np.union1d(plain_restarts(times, groups), _labelled_restarts(table, times, groups))
    notes += row_notes(table, restarts, "the time restarts, and a new run begins, at {}")
    begins = np.zeros(len(times), dtype=bool)
    begins[_starts(groups)] = begins[restarts] = True
    if (faults := np.flatnonzero((np.diff(times) < 0) & ~begins[1:]) + 1).size:
        row = faults[0]
        shown = "" if column.is_stamp else f" ({times[row]:.15g} after {times[row - 1]:.15g})"
        raise DiscoverError(
            f"{table.where(row)}: the time {quoted(time)} goes back{shown}; correct or sort the "
            "rows, name a column of runs with --run, or give the step with --dt"
        )
    table, run_of, said = distinct_times(table, np.cumsum(begins) - 1, time)
    if not (as_written or said):
        table, said = unrounded(table, run_of, time)
    times = table.columns[time].values
    if column.is_stamp:
        times = np.round(times - times[_starts(run_of)][run_of], 9)
    return Timeline(table, times, run_of), notes + said


def _oldest_first(times: Floats, groups: Ints) -> Ints:
    """The order that turns round each group whose newest row is first. Empty if none is."""
    steps, within = np.diff(times), np.diff(groups) == 0
    backward = np.setdiff1d(groups[1:][within & (steps < 0)], groups[1:][within & (steps > 0)])
    if not len(backward):
        return groups[:0]
    return np.lexsort((np.where(np.isin(groups, backward), -1, 1) * np.arange(len(times)), groups))


def stepped_rows(table: Table, groups: Ints, dt: float, *, trim: bool) -> Timeline:
    """Rows `dt` apart. An empty row keeps its place in time; `trim` drops those that end a run."""
    if trim:
        rows = np.arange(len(table))
        last = np.full(int(groups.max(initial=0)) + 1, -1)
        np.maximum.at(last, groups, np.where(table.filled(), rows, -1))
        table, groups = table.take(rows <= last[groups]), groups[rows <= last[groups]]
    run_of = np.cumsum(np.diff(groups, prepend=-1) != 0) - 1
    return Timeline(table, (np.arange(len(table)) - _starts(groups)[run_of]) * float(dt), run_of)
