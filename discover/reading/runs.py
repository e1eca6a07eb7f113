"""Rows into runs: by a run column, and where the time plainly starts again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints, Run
from discover.grammar.errors import DiscoverError
from discover.reading.table import Table, numbered, quoted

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


def timed_rows(table: Table, groups: Ints, time: str) -> tuple[Timeline, list[str]]:
    column = table.columns[time]
    timed = ~np.isnan(column.values)
    notes = _row_notes(table, np.flatnonzero(~timed & table.filled()), "skipped {}, with no time")
    if not timed.all():
        table, groups = table.take(timed), groups[timed]
    times = table.columns[time].values
    restarts = plain_restarts(times, groups)
    notes += _row_notes(table, restarts, "the time restarts, and a new run begins, at {}")
    begins = np.zeros(len(times), dtype=bool)
    begins[_starts(groups)] = begins[restarts] = True
    if (faults := np.flatnonzero((np.diff(times) <= 0) & ~begins[1:]) + 1).size:
        row = faults[0]
        before, now = times[row - 1], times[row]
        fault = "repeats" if now == before else "goes back"
        if not column.is_stamp:
            fault += f" ({now:.15g} after {before:.15g})"
        raise DiscoverError(
            f"{table.where(row)}: the time {quoted(time)} {fault}; correct or sort the rows, "
            "name a column of runs with --run, or give the step with --dt"
        )
    run_of = np.cumsum(begins) - 1
    if column.is_stamp:
        times = np.round(times - times[begins][run_of], 9)
    return Timeline(table, times, run_of), notes


def stepped_rows(table: Table, groups: Ints, dt: float, *, trim: bool) -> Timeline:
    """Rows `dt` apart. An empty row keeps its place in time; `trim` drops those that end a run."""
    if trim:
        rows = np.arange(len(table))
        last = np.full(int(groups.max(initial=0)) + 1, -1)
        np.maximum.at(last, groups, np.where(table.filled(), rows, -1))
        table, groups = table.take(rows <= last[groups]), groups[rows <= last[groups]]
    run_of = np.cumsum(np.diff(groups, prepend=-1) != 0) - 1
    return Timeline(table, (np.arange(len(table)) - _starts(groups)[run_of]) * float(dt), run_of)


def _row_notes(table: Table, rows: Sequence[int] | Ints, template: str) -> list[str]:
    parts, numbers = table.parts[rows], table.rows[rows]
    return [
        f"{origin.label}: {template.format(numbered(origin.row_word, numbers[parts == part]))}"
        for part, origin in enumerate(table.origins)
        if part in parts
    ]
