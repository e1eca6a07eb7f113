"""What the readers of tables that are no time series have in common."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Ints
from discover.reading.names import named, symbols, unit_of
from discover.reading.records import ColumnRole, Reading
from discover.reading.table import Column, Table, check_rows, listed, row_notes
from discover.reading.times.clock import named_time


def numeric(table: Table, taken: Iterable[str | None]) -> list[str]:
    """The other columns that hold numbers, and not one number only."""
    return [
        name
        for name, column in table.columns.items()
        if name not in taken and column.kind == "number" and varies(column)
    ]


def clock_of(table: Table, groups: Ints, taken: Iterable[str | None] = ()) -> str | None:
    return named_time(table, groups, [name for name in taken if name])


def run_of(table: Table, given: str | None) -> str | None:
    return given or next(iter(named("run|trial", table.columns)), None)


def placed(table: Table, *names: str) -> tuple[Table, list[str]]:
    """The rows that have a value in any of the columns, and notes on the others."""
    known = np.any([~np.isnan(table.columns[name].values) for name in names], axis=0)
    notes = row_notes(table, ~known & table.filled(), f"skipped {{}}, with no {listed(names)}")
    return table.take(known), notes


def varies(column: Column) -> bool:
    """Whether it holds several values, or values that could not be read."""
    known = column.values[~np.isnan(column.values)]
    return bool(column.problem or (known != known[:1]).any())


def is_signal(values: Floats) -> bool:
    """Whether each row is much like the row before, as in a recording and not among trials."""
    known = values[~np.isnan(values)]
    return len(known) > 2 and bool(np.mean(np.diff(known) ** 2) < 0.5 * known.var())


def channels(table: Table, names: Iterable[str]) -> dict[str, Channel]:
    return {n: Channel(n, symbol, unit_of(table, n)) for n, symbol in symbols([*names]).items()}


def groups_of(groups: Ints) -> list[Ints]:
    """The rows of each run."""
    return [np.flatnonzero(groups == group) for group in np.unique(groups)]


def label_channel(name: str, labels: tuple[str, ...], shape: tuple[int, ...] = ()) -> Channel:
    return Channel(name, symbols([name])[name], kind="symbol", shape=shape, labels=labels)


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Names that differ only in case, in the form of a letter or by a full stop get the commonest
    spelling. Single letters stay apart."""

    def key(label: str) -> str:
        plain = re.sub(r"(?<=\w\w)\.$", "", unicodedata.normalize("NFKC", label))
        return plain.casefold() if len(plain) > 1 else plain

    common = [label for label, _ in Counter(labels).most_common()]
    first = {key(label): label for label in reversed(common)}
    return {label: first[key(label)] for label in common}


def labelled(table: Table, name: str) -> tuple[Floats, tuple[str, ...]]:
    """A column as numbers from 0 up, and what each stands for, in sorted order."""
    column = table.columns[name]
    known = ~np.isnan(column.values)
    seen, codes = np.unique(column.values[known], return_inverse=True)
    labels = [column.labels[int(v)] if column.labels else f"{v:.10g}" for v in seen]
    spelt = spellings(labels[code] for code in codes.tolist())
    kept = [label for label in labels if spelt[label] == label]
    places = {label: place for place, label in enumerate(sorted(kept) if column.labels else kept)}
    values = np.full(len(known), np.nan)
    values[known] = np.array([places[spelt[label]] for label in labels])[codes]
    return values, tuple(places)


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
