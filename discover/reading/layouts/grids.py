"""A field as a long table: a row for each time and site."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discover.columns import Columns
from discover.evaluators.dataset import Axis, Floats, Ints
from discover.reading.cells import VALUE_HEADER
from discover.reading.gathering import Gathered, present, with_gaps
from discover.reading.layouts.axes import FEWEST_SENSORS, FEWEST_SITES, OBJECTS, SITES, Frame
from discover.reading.layouts.sensors import sensor_table
from discover.reading.layouts.shaped import as_runs, field_reading
from discover.reading.layouts.special import groups_of, placed, run_of, varies
from discover.reading.long_tables import COORDINATE, QUANTITY
from discover.reading.names import named
from discover.reading.options import resolve
from discover.reading.records import ColumnRole, Reading
from discover.reading.table import Table, check_usable, listed
from discover.reading.times.clock import is_counter
from discover.reading.times.runs import group_rows

_PLACE = r"(?:[xyz]|pos|position|depth|distance|radius|height|altitude)(?:[nuμmck]?m|px)?"
"""Only a column of such a name is an axis with few or uneven sites."""
_FILLED = 0.6


def _sites(values: Floats, is_place: bool) -> Floats | None:
    """A column's places, made even if they are so to within the rounding of a text file."""
    sites = np.unique(values[~np.isnan(values)])
    if not (FEWEST_SENSORS if is_place else FEWEST_SITES) <= len(sites) <= len(values) / 2:
        return None
    even = np.linspace(sites[0], sites[-1], len(sites))
    rounding = next(
        (10.0**-n for n in range(12) if np.allclose(sites, sites.round(n), 1e-13, 0)), 0
    )
    if np.abs(sites - even).max() < np.clip(rounding / (even[1] - even[0]), 0.005, 0.1) * (
        even[1] - even[0]
    ):
        return even
    return sites if is_place else None


def _cells(table: Table, names: list[str], rows: Ints) -> tuple[Ints, tuple[int, ...]]:
    """Each row's place in the grid of the columns' values, and the grid's shape."""
    codes = [np.unique(table.columns[n].values[rows], return_inverse=True)[1] for n in names]
    shape = tuple(int(each.max()) + 1 for each in codes)
    return np.asarray(np.ravel_multi_index(codes, shape)), shape


def _fills_grid(table: Table, names: list[str], rows: Ints) -> bool:
    cells, shape = _cells(table, names, rows)
    counts = np.unique(cells, return_counts=True)[1]
    usual = np.bincount(counts).argmax()
    return shape[0] > 1 and bool((counts == usual).sum() >= _FILLED * np.prod(shape))


def _told_apart(table: Table, names: list[str], groups: Ints) -> tuple[Ints, list[str]]:
    """The groups, split by each column whose every value has grids of its own, and those."""
    cells, telling = _cells(table, names, np.arange(len(table)))[0], list[str]()
    for name, column in table.columns.items():
        repeats = pd.Series(cells).groupby([groups, cells]).size().max()
        levels, codes = np.unique(column.values, return_inverse=True)
        if name not in names and 1 < len(levels) <= repeats:
            finer = np.unique(groups * len(levels) + codes, return_inverse=True)[1]
            shares = (
                len(np.unique(cells[rows])) / len(np.unique(cells[groups == groups[rows[0]]]))
                for rows in groups_of(finer)
                if _fills_grid(table, names, rows)
            )
            if sum(share >= _FILLED for share in shares) == finer.max() + 1:
                groups, telling = finer, [*telling, name]
    return groups, telling


def _by_quantity(table: Table, places: list[str]) -> Table:
    """With a column for each field, if a column names the field that a row's value belongs to."""
    keys = [name for name in named(QUANTITY, table.columns) if table.columns[name].labels]
    if not keys or not (values := named(VALUE_HEADER, table.columns)):
        return table
    key, value = table.columns[keys[0]], table.columns[values[0]]
    frame = pd.DataFrame({name: table.columns[name].values for name in places}, copy=False)
    by = [table.parts, *(frame[name] for name in places)]
    again = frame.groupby([*by, key.values], dropna=False).cumcount()
    row = frame.groupby([*by, again], dropna=False, sort=False).ngroup().to_numpy()
    first = table.take(np.unique(row, return_index=True)[1])
    columns = {name: c for name, c in first.columns.items() if name not in (keys[0], values[0])}
    for code, label in enumerate(key.labels):
        columns[label] = replace(value, values=np.full(len(first), np.nan))
        columns[label].values[row[key.values == code]] = value.values[key.values == code]
    return replace(first, columns=columns)


def field_table(data: Gathered, columns: Columns) -> Reading | None:
    if reading := sensor_table(data, columns):
        return reading
    table, time = data.table, data.time
    names = list(table.columns) if columns.layout else named(f"{COORDINATE}|{SITES}", table.columns)
    if time is None or not names or not (np.diff(table.columns[time].values) <= 0).any():
        return None
    names = [name for name in names if table.columns[name].kind == "number"]
    axes = {
        n: sites
        for n in names
        if n != time
        and (sites := _sites(table.columns[n].values, bool(named(_PLACE, [n])))) is not None
    }
    if counted := named("|".join(OBJECTS), table.columns)[:1] * bool(columns.layout):
        axes = {name: np.unique(table.columns[name].values) for name in counted}
    if not axes:
        return None
    table = _by_quantity(table, [time, *axes, *filter(None, [present(columns.run, table)])])
    data = replace(data, table=table)
    choice = resolve(columns, table.columns)
    data = with_gaps(replace(data, notes=()), choice)
    table, notes = data.table, list(data.notes)
    free = [name for name in axes if name not in dict(choice.roles())][:3]
    for name in (time, *free):
        table, skipped = placed(table, name)
        notes += skipped
    run = run_of(table, choice.run) or next(iter(named("rep|replicate|well", table.columns)), None)
    table, groups, said = group_rows(table, run)
    for sited in [free, free[:2], *([name] for name in free)] if free else []:
        if all(_fills_grid(table, [time, *sited], rows) for rows in groups_of(groups)):
            break
    else:
        return None
    groups, telling = _told_apart(table, [time, *sited], groups)
    # A cell that still comes again belongs to another run.
    cells, _ = _cells(table, [time, *sited], np.arange(len(table)))
    again = pd.Series(cells).groupby([groups, cells]).cumcount().to_numpy()
    runs = groups_of(groups * (again.max() + 1) + again)
    others = [
        name
        for name, column in table.columns.items()
        if name not in (time, run, *sited) and column.kind == "number"
        if varies(column) or columns.lenient or name in choice.context
        if not is_counter(column.values, groups)
    ]
    for name in (time, *sited * (not counted), *others):
        check_usable(table, name, "time" if name == time else "observed", data.lacking)
    ring = [
        Axis(name, "objects" if counted else "sites", tuple(axes[name].tolist())) for name in sited
    ]
    grids = [_grids(table, time, ring, others, rows) for rows in runs]
    for name in others:  # a column that no site changes is an input, or a setting
        for along in (tuple(range(2, 2 + len(ring))), (1,)):
            low = [np.fmin.reduce(grid[name], along) for grid in grids]
            high = [np.fmax.reduce(grid[name], along) for grid in grids]
            if any((a < b).any() for a, b in zip(low, high, strict=True)):
                break
            for grid, values in zip(grids, low, strict=True):
                grid[name] = values
    spaces, objects = ([], ring[0]) if counted else (ring, None)
    first, *rest = (
        field_reading(Frame(time, grid[time], spaces, objects, (time, *sited)), grid, columns)
        for grid in grids
    )
    if first is None:
        return None
    reading = as_runs(first, rest, columns)
    known = {role.name for role in reading.roles}
    roles = (
        ColumnRole(name, "run", "", "")
        if name in (run, *telling)
        else ColumnRole(name, "set aside", "", "not needed in such a table")
        for name in table.columns
        if name not in known
    )
    what = "objects" if counted else "a field"
    note = f"read as {what}, with a row for each time and each {listed(sited)}"
    return replace(
        reading, roles=(*reading.roles, *roles), notes=(note, *notes, *said, *reading.notes)
    )


def _grids(
    table: Table, time: str, ring: list[Axis], names: list[str], rows: Ints
) -> dict[str, NDArray[Any]]:
    """One run's columns as arrays of (1, time, sites...)."""
    times, moments = np.unique(table.columns[time].values[rows], return_inverse=True)
    places = [
        np.searchsorted(np.unique(own := table.columns[axis.name].values), own[rows])
        for axis in ring
    ]
    grids = {time: (times - times[0] * table.columns[time].is_stamp)[None]}
    for name in names:
        grids[name] = np.full((1, len(times), *(len(axis.values) for axis in ring)), np.nan)
        grids[name][(0, moments, *places)] = table.columns[name].values[rows]
    return grids
