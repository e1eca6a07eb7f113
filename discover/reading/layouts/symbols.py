"""A sequence of symbols, one a row."""

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.special import (
    account,
    clock_of,
    groups_of,
    label_channel,
    labelled,
    varies,
)
from discover.reading.names import match_one, named
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.table import Table, listed, quoted, row_notes
from discover.reading.times.clock import is_counter
from discover.reading.times.runs import group_rows

MOST_SYMBOLS = 32
_FEW_SYMBOLS, _TIMED_SYMBOLS = 6, 100
_REMARKS = "(remark|note|comment)s?"


def _symbol_column(table: Table, choice: Roles, columns: Columns) -> str | None:
    """The only column beside a clock, if it holds text or leaps about among a few whole numbers."""
    if columns.symbols:
        return match_one("--symbols", columns.symbols, table.columns)
    if choice.input or choice.context:
        return None
    time = choice.time or clock_of(table, table.parts)
    taken = (time, choice.run, *named(_REMARKS, table.columns))
    others = list(choice.observe) or [
        name
        for name, column in table.columns.items()
        if name not in taken and varies(column) and not is_counter(column.values, table.parts)
    ]
    if columns.layout:  # beside a study, a few rows may all hold one symbol
        others = others or [name for name in table.columns if name not in taken]
        return others[0] if len(others) == 1 else None
    if len(others) != 1 or (column := table.columns[others[0]]).problem or column.is_stamp:
        return None
    values = column.values[~np.isnan(column.values)]
    kinds = len(np.unique(values))
    if kinds < 2 or len(values) < 4 * kinds:
        return None
    if column.kind == "text":
        return others[0] if kinds <= MOST_SYMBOLS else None
    if kinds > _FEW_SYMBOLS or (values % 1).any() or choice.time or columns.dt is not None:
        return None
    leaps = np.mean(np.diff(values) ** 2) > values.var() * (0.1 if kinds == 2 else 1)
    return others[0] if time is None or (leaps and len(values) >= _TIMED_SYMBOLS) else None


def symbol_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    if (name := _symbol_column(table, choice, columns)) is None:
        return None
    inside = np.arange(len(table)) <= np.flatnonzero(table.filled()).max(initial=0)
    notes = row_notes(table, inside & ~table.filled(), "skipped {}, with no symbol")
    table, groups, said = group_rows(table.take(table.filled()), choice.run)
    values, labels = labelled(table, name)
    notes += said + row_notes(table, np.isnan(values), "no symbol at {}: kept as gaps")
    if not (1 - columns.lenient) < len(labels) <= MOST_SYMBOLS:
        raise DiscoverError(
            f"a sequence has 2 to {MOST_SYMBOLS} different symbols, and {quoted(name)} has "
            f"{len(labels)}"
        )
    counts = np.bincount(values[~np.isnan(values)].astype(int), minlength=len(labels))
    if once := [label for label, count in zip(labels, counts, strict=True) if count == 1]:
        notes.append(f"seen only once, so perhaps mistyped: {listed(once)}")
    runs = (Run(np.arange(float(len(rows))), {name: values[rows]}) for rows in groups_of(groups))
    dataset = Dataset(tuple(runs), None, (label_channel(name, labels),), layout="symbols")
    note = f"read as a sequence of the symbols {listed(labels)}, in the order of the rows"
    return account(table, dataset, {name: "observed", choice.run: "run"}, note, columns, notes)
