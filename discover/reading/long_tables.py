"""Long tables, in which a column says which quantity each row holds."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Ints
from discover.grammar.errors import DiscoverError
from discover.reading.cells import VALUE_HEADER
from discover.reading.names import bare, matches, named, split_unit
from discover.reading.switches import levels
from discover.reading.table import MAX_COLUMNS, MIN_ROWS, Column, Table, listed, quoted, row_notes
from discover.reading.times.clock import is_counter
from discover.reading.times.streams import Stream, merge
from discover.reading.times.ticks import OFTEN, labels_rows

COORDINATE = r"(?:[xyzr]|pos|position|depth|distance|site|coord(?:inate)?)(?:[nuμmck]?m|px)?"
QUANTITY = (
    r"(?:var|variable|channel|chan|ch|sensor|signal|tag|param|parameter|quantity|metric|field"
    r"|measure|measurement|measurand|species|compartment|analyte|probe|topic|entity|key|indicator"
    r"|observable|kanal|größe|messgröße)(?:name|id|no|type)?"
)
_NAME = r"name|label|series|type|kind|item|column|component|state"
_ERRORS = r"err(or)?|sd|std|sigma|unc(ertainty)?"
_RUN = (
    r"(?:run|trial|rep|replicate|subject|patient|sample|experiment|batch|well|traj|trajectory|"
    r"object|particle|track|condition|group|case|test)(?:id|no|number|name)?"
)


def _labels(column: Column, key: str) -> dict[float, str]:
    codes = pd.unique(column.values[~np.isnan(column.values)])
    if column.labels:
        return {code: column.labels[int(code)] for code in codes}
    return {code: f"{bare(key)} {code:.10g}" for code in codes}


def _share_the_time(table: Table, groups: Ints, time: str, key: str) -> bool:
    """Whether the labels take turns or each go over the same times, as no mode of a rig does."""
    times, codes = table.columns[time].values, table.columns[key].values
    rows = pd.DataFrame({"group": groups, "time": times, "code": codes}).dropna()
    if not 1 < rows["code"].nunique() <= min(len(rows) / 3, MAX_COLUMNS):
        return False
    rows = rows.drop_duplicates()
    ordered = rows.sort_values(["group", "time"], kind="stable")["code"].to_numpy()
    turns = np.count_nonzero(np.diff(ordered))
    # A slow sensor stands alone among the rows of a fast one.
    fewest = len(rows) - rows["code"].value_counts().iloc[0]
    return bool(turns > 0.8 * fewest)


def _measured(table: Table, taken: Collection[str | None]) -> list[str]:
    numbers = [
        name
        for name, column in table.columns.items()
        if name not in taken and column.kind == "number"
    ]
    return named(VALUE_HEADER, numbers)[:1] or [
        name
        for name in numbers
        if not is_counter(values := table.columns[name].values, table.parts)
        if np.isnan(values).all() or np.nanmin(values) < np.nanmax(values)
    ]


def _names(label: str, key: str, measured: Sequence[str]) -> list[str]:
    return [label] if len(measured) == 1 else [f"{label} {name}" for name in measured]


def _is_key(
    table: Table, groups: Ints, time: str, key: str, measured: Sequence[str], typed: Sequence[str]
) -> bool:
    """Whether a column's labels name quantities. `typed` are the names that the user gave."""
    column, times = table.columns[key], table.columns[time].values
    generic = bool(named(VALUE_HEADER, measured))
    if column.kind == "number":
        frames = np.cumsum(np.diff(times, prepend=np.nan) != 0)
        in_turn = frames[-1] <= (1 - OFTEN) * len(frames) and labels_rows(column.values, frames)
        # In blocks, a coordinate is as likely a setting of each run.
        blocks = np.count_nonzero(np.diff(column.values)) < len(times) / MIN_ROWS
        likely = in_turn or (blocks and bool(named(QUANTITY, [key])))
        return bool(likely) and _share_the_time(table, groups, time, key)
    if len(column.labels) > MAX_COLUMNS:
        return False
    names = [name for label in column.labels for name in _names(label, key, measured)]
    if any(matches(name, names) for name in typed if not matches(name, table.columns)):
        return True
    stalls = bool((np.diff(times) <= 0).any())
    if named(_RUN, [key]) or (levels(column) and not (generic and stalls)):
        return False
    if not _share_the_time(table, groups, time, key):
        return False
    with_units = any(split_unit(label)[1] for label in column.labels)
    if with_units or named(f"{QUANTITY}|{_NAME}" if generic else QUANTITY, [key]):
        return True
    if len(measured) > 1 or split_unit(measured[0])[1]:
        return False
    values = pd.Series(table.columns[measured[0]].values).groupby(column.values)
    apart = bool(values.min().max() > values.max().min())
    if generic != apart and stalls:
        raise DiscoverError(
            f"{table.label}: the labels in {quoted(key)} may name runs or quantities; "
            f'give --run "{key}" or --layout long'
        )
    return generic and apart


def plain_time(table: Table, sure: bool) -> str | None:
    """The first other column of a table whose headers say that it is long, and name no time."""
    numbers = [name for name, column in table.columns.items() if column.kind != "text"]
    values = named(VALUE_HEADER, numbers)
    keys = [name for name in named(QUANTITY, table.columns) if name not in values]
    others = (name for name in numbers if name not in keys + values)
    return next(others, None) if sure or (keys and values) else None


def pivot(
    table: Table, groups: Ints, time: str, fixed: Collection[str], typed: Sequence[str], sure: bool
) -> tuple[Table, list[str]] | None:
    """A column for each quantity, or None if the table is not long and the user not `sure`."""
    given = [header for name in typed for header in matches(name, table.columns)]
    units = named("units?|einheit", table.columns)[:1]
    free = [name for name in table.columns if name not in (time, *fixed, *units)]
    texts = [name for name in free if table.columns[name].kind == "text"]
    keys = [*named(QUANTITY, free), *texts, *named(COORDINATE, free), *free * sure]
    for key in (key for key in dict.fromkeys(keys) if key not in given):
        measured = _measured(table, (time, key, *fixed))
        if not measured or table.columns[key].is_stamp or ({*given} & {*measured} and not sure):
            continue
        shared = sure and _share_the_time(table, groups, time, key)
        if shared or _is_key(table, groups, time, key, measured, typed):
            return _pivoted(table, groups, time, key, measured, next(iter(units), None))
    return None


def _pivoted(
    table: Table, groups: Ints, time: str, key: str, measured: Sequence[str], units: str | None
) -> tuple[Table, list[str]]:
    times, codes = table.columns[time].values, table.columns[key].values
    placed = ~np.isnan(times) & ~np.isnan(codes)
    bars = [name for name in named(_ERRORS, table.columns) if name not in measured]
    streams = []
    for code, label in _labels(table.columns[key], key).items():
        if not len(rows := np.flatnonzero(placed & (codes == code))):
            continue
        unit = _unit(table, units, rows, label) if units else ""
        columns = {
            f"{name} #2" if name == time else name: replace(
                column, values=column.values[rows], unit=unit or column.unit or split_unit(own)[1]
            )
            for name, own in zip(_names(label, key, measured), measured, strict=True)
            for column in [table.columns[own]]
        }
        own = table.take(rows).columns if bars else {}
        columns |= {f"{label} {bar}": own[bar] for bar in bars}
        streams.append(Stream(label, rows, times[rows], columns))
    if not streams:
        raise DiscoverError(f"{table.label}: no row has both {listed([time, key])}; fill them in")
    shared = [name for name in table.columns if name not in (time, key, units, *measured, *bars)]
    merged, said = merge(table, groups, time, streams, shared)
    note = (
        f"read as a long table, with a column for each {quoted(key)}: "
        f'{listed(stream.name for stream in streams)}; if they are runs, give --run "{key}"'
    )
    lost = row_notes(
        table, ~placed & table.filled(), f"skipped {{}}, with no time or {quoted(key)}"
    )
    return merged, [note, *lost, *said]


def _unit(table: Table, units: str, rows: Ints, label: str) -> str:
    column = table.columns[units]
    codes = np.unique(column.values[rows])
    found = [column.labels[int(code)] for code in codes[~np.isnan(codes)] if column.labels]
    if len(found) > 1:
        raise DiscoverError(
            f"{table.label}: {quoted(label)} comes in {listed(found)}; convert it to one unit"
        )
    return "".join(found)
