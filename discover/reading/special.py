"""What the readers of tables that are no time series have in common."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Ints
from discover.reading.clock import named_time
from discover.reading.names import bare, folded, symbols, unit_of
from discover.reading.records import ColumnRole, Reading
from discover.reading.table import Table, check_rows, numbered, quoted


def named(table: Table, pattern: str, among: Iterable[str] | None = None) -> list[str]:
    """The columns whose header, without unit, case or punctuation, matches."""
    return [
        name
        for name in (table.columns if among is None else among)
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", folded(bare(name))))
    ]


def numeric(table: Table, taken: Iterable[str | None]) -> list[str]:
    """The other columns that hold numbers, and not one number only."""
    return [
        name
        for name, column in table.columns.items()
        if name not in taken and column.kind == "number"
        if column.problem or len(np.unique(column.values[~np.isnan(column.values)])) > 1
    ]


def clock_of(table: Table, groups: Ints, taken: Iterable[str | None] = ()) -> str | None:
    return named_time(table, groups, [name for name in taken if name])


def run_of(table: Table, given: str | None) -> str | None:
    return given or next(iter(named(table, "run|trial")), None)


def placed(table: Table, name: str) -> tuple[Table, list[str]]:
    """The rows that have a value of `name`, and notes on the others."""
    known = ~np.isnan(table.columns[name].values)
    lost = ~known & table.filled()
    notes = [
        f"{origin.label}: skipped {numbered(origin.row_word, rows)}, with no {quoted(name)}"
        for part, origin in enumerate(table.origins)
        if len(rows := table.rows[lost & (table.parts == part)])
    ]
    return table.take(known), notes


def channels(table: Table, names: Iterable[str]) -> dict[str, Channel]:
    return {n: Channel(n, symbol, unit_of(table, n)) for n, symbol in symbols([*names]).items()}


def groups_of(groups: Ints) -> list[Ints]:
    """The rows of each run."""
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


def labelled(table: Table, name: str) -> tuple[Floats, tuple[str, ...]]:
    """A column as numbers from 0 up, and what each stands for, in sorted order."""
    column = table.columns[name]
    known = ~np.isnan(column.values)
    seen, codes = np.unique(column.values[known], return_inverse=True)
    labels = [column.labels[int(v)] if column.labels else f"{v:.10g}" for v in seen]
    order = np.argsort(labels, kind="stable") if column.labels else np.arange(len(labels))
    values = np.full(len(known), np.nan)
    values[known] = np.argsort(order)[codes]
    return values, tuple(labels[i] for i in order)


def account(
    table: Table, dataset: Dataset, roles: Mapping[str | None, str], note: str, columns: Columns,
    more: Iterable[str] = (),
) -> Reading:  # fmt: skip
    if not columns.lenient:
        check_rows(dataset.rows)
    found = tuple(
        ColumnRole(name, roles[name], unit_of(table, name), "")
        if name in roles
        else ColumnRole(name, "set aside", unit_of(table, name), "not needed in such a table")
        for name in table.columns
    )
    return Reading(dataset, found, (note, *more), None)
