"""The cells under a header, as a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from discover.reading.cells import MISSING, as_text, cell_kind, to_column
from discover.reading.formats.layout import HEAD_ROWS, Heading, Row
from discover.reading.names import distinct_names, split_unit
from discover.reading.stamps import STAMP
from discover.reading.table import Origin, Table, numbered, quoted
from discover.reading.times.clock import time_naming

_FOOTER_ROWS, _MARGIN_ROWS = 20, 30
_PLUS_MINUS = re.compile(r"\s*(?:±|\+/-)\s*")
_YEAR = re.compile(r"1[6-9]\d\d|20\d\d")
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def build_table(
    body: pd.DataFrame,
    layout: Heading,
    origin: Origin,
    decimal: str | None,
    faults: Mapping[int, str] | None = None,
) -> tuple[Table, list[str]]:
    """The table whose cells are `body`, which is indexed by row number.

    `faults` says, by their place, what is wrong with columns that are not to be trusted.
    """
    notes = []
    if margin := _margin(body, layout):
        where = numbered("column", (place + 1 for place in margin))
        notes.append(f"{origin.label}: skipped {where}, with settings beside the first rows")
        body = body.drop(columns=margin).reindex(columns=body.columns)
    if words := _word_rows(body):
        notes.append(
            f"{origin.label}: skipped {numbered(origin.row_word, words)}, "
            "with words in place of numbers"
        )
        body = body.drop(index=words)
    headers = [*layout.names, *[""] * body.shape[1]]
    width = max(body.shape[1], len(layout.names))
    body = body.reindex(columns=range(width))
    kept = [place for place in range(width) if headers[place] or body[place].notna().any()]
    names = distinct_names([headers[place] or f"column {place + 1}" for place in kept])
    columns = {
        header: to_column(cells, header, origin, decimal)
        for name, place in zip(names, kept, strict=True)
        for header, cells in _with_errors(name, body[place]).items()
    }
    for name, place in zip(names, kept, strict=True):
        if faults and place in faults:
            problem = f"{origin.label}: {quoted(name)} {faults[place]}"
            columns[name] = replace(columns[name], problem=problem)
    return Table.of(origin, columns, body.index.to_numpy(dtype=np.int64)), notes


def _first_time(row: Row) -> int | None:
    """Where a row's times begin: after their name, or as dates or years that rise to its end."""
    cells, first = row.cells, max(row.holding("text"), default=-1) + 1
    times = [cell for cell in cells[first:] if cell]
    if len(row.holding("value")) < 4 or len(times) < 4 or not first:
        return None
    years = all(map(_YEAR.fullmatch, times)) and times == sorted({*times})
    dated = all(map(STAMP.fullmatch, times)) and len({*times}) == len(times)
    return first if years or dated or (first == 1 and time_naming(cells[0]) > 1) else None


def table_across(grid: Sequence[Row], origin: Origin) -> tuple[Table, list[str]] | None:
    """A table with its times along a row, and a row for each quantity under its name."""
    rows = [row for row in grid if len(row.holding("value")) >= 4]
    if not 1 < len(rows) <= len(grid) < HEAD_ROWS or not all(row.holding("text") for row in rows):
        return None
    top = next(row for row in grid if len(row.used) >= 4)  # under a header, a row is data
    heads = [row for row in rows if row is top or time_naming(row.cells[0]) > 1]
    clock, first = next(((row, at) for row in heads if (at := _first_time(row))), (rows[0], 0))
    if not first or any(max(row.holding("text")) >= first for row in rows):
        return None
    names = [" ".join(row.cells[place] for place in sorted(row.holding("text"))) for row in rows]
    if first > 1 or not time_naming(clock.cells[0]):
        names[rows.index(clock)] = "year" if _YEAR.fullmatch(clock.cells[first]) else "time"
    body = pd.DataFrame([row.cells[first:] for row in rows], dtype=object).T.replace("", None)
    table, notes = build_table(
        body.set_axis(body.index + first + 1), Heading(tuple(names), first + 1, ""),
        replace(origin, row_word="column"), None,
    )  # fmt: skip
    where = numbered(origin.row_word, (row.number for row in rows))
    return table, [f"{origin.label}: the times run across, so {where} are the columns", *notes]


def _margin(body: pd.DataFrame, layout: Heading) -> list[int]:
    """Columns with no header that end early, if there are words among them."""
    if len(body) < 3 * _MARGIN_ROWS:
        return []
    unnamed = [place for place in range(body.shape[1]) if not "".join(layout.names[place:][:1])]
    short = [place for place in unnamed if body[place].iloc[_MARGIN_ROWS:].isna().all()]
    cells = {place: body[place].iloc[:_MARGIN_ROWS].dropna().map(as_text) for place in short}
    worded = any(cell_kind(cell) == "text" for own in cells.values() for cell in own)
    return [place for place, own in cells.items() if len(own) and worded]


def _with_errors(name: str, cells: "pd.Series[Any]") -> dict[str, "pd.Series[Any]"]:
    """'1.2 ± 0.1' is a value and its error bar."""
    if cells.dtype.kind != "O" or not (sample := cells.dropna().head(_MARGIN_ROWS).tolist()):
        return {name: cells}
    parts = [[*map(cell_kind, _PLUS_MINUS.split(as_text(cell)))] for cell in sample]
    if parts.count(["value", "value"]) <= len(parts) / 2:
        return {name: cells}
    split = cells.map(as_text, na_action="ignore").str.split(_PLUS_MINUS, n=1, expand=True)
    stem, unit = split_unit(name)
    return {name: split[0], f"{stem}_error" + f" ({unit})" * bool(unit): split[1]}


def _word_rows(body: pd.DataFrame) -> list[int]:
    """Rows that are no measurement: a repeated header or a remark, and totals at the end."""
    probe = body.iloc[:: len(body) // 200 + 1]
    mixed, plain = [], []
    for place, dtype in enumerate(body.dtypes):
        kinds = Counter(cell_kind(as_text(cell)) for cell in probe[place])
        if dtype.kind != "O":
            plain.append(place)
        elif kinds["value"] > kinds["text"]:
            mixed.append(place)
    found = set()
    # In a lone column a word stands where a measurement should, so it is reported instead.
    if mixed and body.shape[1] > 1:
        wordy = body.loc[body[plain].isna().all(axis=1), mixed].dropna(how="all")
        for number, cells in zip(wordy.index, wordy.to_numpy(), strict=True):
            if any(isinstance(cell, float) and not np.isnan(cell) for cell in cells):
                continue
            texts = [as_text(cell) for cell in cells]
            if all(cell_kind(text) != "value" for text in texts) and set(texts) - MISSING:
                found.add(int(number))
    tail = body.tail(5 * _FOOTER_ROWS).dropna(how="all").tail(_FOOTER_ROWS)
    for number, cells in zip(tail.index[::-1], tail.to_numpy()[::-1], strict=True):
        texts = [as_text(cell) for cell in cells]
        place = next((i for i, text in enumerate(texts) if text not in MISSING), 0)
        labelled = [place] == mixed[:1] and not re.search(r"\d", texts[place])
        if _TOTAL.fullmatch(texts[place]):  # under a column of labels, where it is no other's
            labelled |= body.shape[1] > 1 and (body[place] == cells[place]).sum() == 1
        if number not in found and not (labelled and cell_kind(texts[place]) == "text"):
            break
        found.add(int(number))
    return sorted(found)
