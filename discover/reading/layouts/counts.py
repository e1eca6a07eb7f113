"""Counts of outcomes, by preparation and measurement."""

import math
from collections.abc import Sequence

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.special import (
    account,
    clock_of,
    label_channel,
    labelled,
    numeric,
    varies,
)
from discover.reading.names import named
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.table import Column, Table, check_usable, listed, quoted
from discover.reading.times.clock import is_counter

MOST_SETTINGS, MOST_CELLS = 64, 10_000
_TOTALS = "totals?|shots|trials"


def _is_key(column: Column) -> bool:
    return column.kind == "text" or len(np.unique(column.values)) <= len(column.values) / 2


def _keys(table: Table, choice: Roles, columns: Columns) -> list[str]:
    """The columns of the preparation, the measurement and, if one names it, the outcome."""
    headers = table.columns
    outcome = named("outcome|result", headers)[:1]
    keys = [*named("prep.*", headers)[:1], *named("meas.*|setting|basis", headers)[:1]]
    clock = choice.time or clock_of(table, table.parts, keys)
    labels = [name for name, c in headers.items() if c.kind == "text" and varies(c)]
    if columns.layout:
        spare = [name for name in (*labels, *headers) if name not in (clock, *outcome)]
        spare = [n for n in spare if not is_counter(headers[n].values, table.parts)]
        keys = list(dict.fromkeys([*choice.input, *keys, *spare]))[:2]
        outcome = outcome or [name for name in labels if name not in keys][:1]
        return keys + outcome if len(keys) == 2 else []
    if choice.time or columns.dt is not None or set(choice.input) - {*keys, *labels}:
        return []
    if len(keys) < 2:
        return labels if len(labels) == len(headers) == 3 and outcome in ([], labels[2:]) else []
    if not all(_is_key(headers[name]) for name in keys + outcome):
        return []
    rest = numeric(table, (clock, *keys, *outcome))
    whole = all(np.mean(headers[name].values % 1 > 0) < 0.5 for name in choice.observe or rest)
    return keys + outcome if whole and (outcome or not clock) else []


def _tallies(table: Table, keys: Sequence[str], choice: Roles) -> list[str]:
    """The columns of counts. Where a column names the outcome there is one, or a row is a shot."""
    clock = choice.time or clock_of(table, table.parts, keys)
    numbers = [name for name in choice.observe if name not in keys] or [
        name
        for name, column in table.columns.items()
        if name not in (*keys, clock) and (column.kind == "number" or column.problem)
        if not is_counter(column.values, table.parts)
    ]
    totals = named(_TOTALS, numbers)
    found = [name for name in numbers if name not in totals]
    if len(keys) == 3:
        found = named("counts?|n|number", found)[:1] or found or totals
    elif len(found) == 1:
        found += named(_TOTALS, table.columns)[:1]
    if (len(found) > 1) == (len(keys) == 3):
        raise DiscoverError(
            "a table of outcomes needs a column of counts for each outcome, or the columns "
            "'outcome' and 'count'; name the counts with --observe"
        )
    return found


def outcome_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    """Counts by preparation and measurement: a column for each outcome, or a row for each."""
    if not (keys := _keys(table, choice, columns)):
        return None
    table = table.take(table.filled())
    tallies = _tallies(table, keys, choice)
    for name in (*keys, *tallies):
        check_usable(table, name, "run" if name in keys else "observed", {})
        values = table.columns[name].values
        flawed = np.isnan(values) | ((values < 0) | (values % 1 != 0)) * (name in tallies)
        if flawed.any():
            what = "a label" if name in keys else "a whole number from 0 up"
            raise DiscoverError(f"{table.where(int(flawed.argmax()))}: {quoted(name)} needs {what}")
    codes, labels = zip(*(labelled(table, name) for name in keys), strict=True)
    outcomes = labels[2] if len(keys) == 3 else tuple(tallies)
    added = np.column_stack([table.columns[n].values for n in tallies] or [np.ones(len(table))])
    if len(keys) == 2 and named(_TOTALS, tallies[1:]):  # one outcome, and the shots
        added[:, 1], outcomes = added[:, 1] - added[:, 0], (tallies[0], f"not {tallies[0]}")
        if added.min() < 0:
            where = table.where(int(added[:, 1].argmin()))
            raise DiscoverError(f"{where}: {quoted(tallies[0])} exceeds {quoted(tallies[1])}")
    shape = (len(labels[0]), len(labels[1]), len(outcomes))
    if max(shape) > MOST_SETTINGS or shape[2] < 2 or math.prod(shape) > MOST_CELLS:
        raise DiscoverError(
            f"this table has {' × '.join(map(str, shape))} preparations, measurements and "
            f"outcomes; it needs 2 outcomes, at most {MOST_SETTINGS} of each, and at most "
            f"{MOST_CELLS:,} counts in all"
        )
    counts = np.zeros(shape)
    np.add.at(counts, tuple(c.astype(int) for c in codes), added[:, 0] if codes[2:] else added)
    first, second = np.nonzero(counts.sum(axis=2))
    # Along diagonals, so that sealing a stretch of rows takes no preparation or measurement whole.
    order = np.lexsort((first, (second - first) % len(labels[1])))
    first, second = first[order], second[order]
    cells = {keys[0]: first.astype(np.float64), keys[1]: second.astype(np.float64)}
    run = Run(np.arange(float(len(first))), {"counts": counts[first, second]}, cells)
    tally = Channel("counts", "counts", kind="count", shape=(len(outcomes),), labels=outcomes)
    inputs = tuple(map(label_channel, keys[:2], labels))
    roles: dict[str | None, str] = {**dict.fromkeys(keys, "input")}
    roles |= dict.fromkeys((*keys[2:], *tallies), "observed")
    note = f"read as counts of {len(outcomes)} outcomes, by {listed(keys[:2])}"
    return account(
        table, Dataset((run,), None, (tally,), inputs, layout="counts"), roles, note, columns
    )
