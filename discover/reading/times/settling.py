"""Which columns hold times, and in which format: by the user's word, the header or the values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from discover.grammar.errors import DiscoverError
from discover.reading.names import bare, matches
from discover.reading.stamps import (
    HOURS_FIRST,
    MINUTES_FIRST,
)
from discover.reading.table import Column, Table, quoted
from discover.reading.times.clock import time_naming, words_of
from discover.reading.times.packed import joined_parts, one_way, unpacked, unusual
from discover.reading.times.patterns import (
    NUMBER,
    by_pattern,
    parsed,
)

_RISING = 0.9


def settle_times(
    tables: Sequence[Table], time: str | None, others: Sequence[str], pattern: str, *, strict: bool
) -> list[Table]:
    """The tables with every date and clock time in seconds, and all dates from one midnight.

    `others` name columns that have another role. Unless `strict`, a `pattern` that fits no
    column is passed over.
    """
    settled = []
    for table in tables:
        given = matches(time, table.columns) if time else []
        taken = {header for name in others for header in matches(name, table.columns)}
        if not given and pattern != NUMBER:
            table = joined_parts(table, taken)
        settled.append(_settle(table, given, taken, pattern, strict))
    dates = [c for table in settled for c in table.columns.values() if c.kind == "date"]

    def shifted(column: Column) -> Column:
        if column.kind != "date" or column.epoch == dates[0].epoch:
            return column
        values = column.values + (column.epoch - dates[0].epoch)
        return replace(column, values=values, epoch=dates[0].epoch)

    return [replace(t, columns={n: shifted(c) for n, c in t.columns.items()}) for t in settled]


def _settle(table: Table, given: list[str], taken: set[str], pattern: str, strict: bool) -> Table:
    columns = dict(table.columns)
    free = [name for name in columns if name not in taken]
    likely = [n for n in free if n in given or columns[n].is_stamp or _is_named(n)]
    fitted = {}
    if pattern not in ("", NUMBER):
        for name in likely or free:
            column = by_pattern(table, name, pattern)
            if column and (name in given or columns[name].kind != "number" or one_way(column)):
                fitted[name] = column
                if not likely:
                    break
        if strict and (not fitted or (given and not {*given} & {*fitted})):
            raise _misfit(table, (given or likely or [*columns])[0], pattern)
    unnamed = [name for name in free[1:] if words_of(name) == ["column"]]
    for name in likely or [*free[:1], *filter(lambda n: _ticks(columns[n]), unnamed)]:
        if name not in fitted and pattern != NUMBER:
            columns[name] = unpacked(table, name) or unusual(table, name) or columns[name]
    columns |= fitted
    dated = any(column.kind == "date" for column in columns.values())
    for name, column in columns.items():
        doubtful = column.form in (HOURS_FIRST, MINUTES_FIRST, "%H%M", "%M%S")
        hint = _header_hint(name) or HOURS_FIRST * (dated and bool(column.problem))
        if doubtful and hint and name not in fitted:
            hint = hint if ":" in column.form else hint.replace(":", "")
            columns[name] = by_pattern(table, name, hint) or column
    return replace(table, columns={n: replace(c, cells=None) for n, c in columns.items()})


def _ticks(column: Column) -> bool:
    """Whether it rises at nearly every row, which few measurements do."""
    return column.kind == "number" and bool(np.mean(np.diff(column.values) > 0) > _RISING)


def _is_named(name: str) -> bool:
    spelt = re.search(r"(?i)date|yymm|hhmm|mmss|uhrzeit|clock|utc", name)
    return bool(spelt or (time_naming(name) and bare(name) != "T"))


def _header_hint(name: str) -> str:
    text = name.casefold()
    if re.search(r"\bh+r?\W?m+(in)?\b|\(h\)|\[h\]|hours?|of day|uhrzeit", text):
        return HOURS_FIRST
    return MINUTES_FIRST * bool(re.search(r"\bm+(in)?\W?s+(ec)?\b|\bmin|\bsec|[(\[]s[)\]]", text))


def _misfit(table: Table, name: str, pattern: str) -> DiscoverError:
    column = table.columns[name]
    row = int((np.isnan(parsed(column, pattern).values) & ~np.isnan(column.values)).argmax())
    return DiscoverError(
        f"{table.where(row)}: {quoted(name)} is not written as --time-format {quoted(pattern)} "
        "says; correct one of them, or name the column with --time"
    )
