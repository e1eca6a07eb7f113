"""The cells under a header, as a table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from discover.evaluators.dataset import spans
from discover.grammar.errors import DiscoverError
from discover.reading.cells import MISSING, as_text, cell_kind, to_column
from discover.reading.formats.layout import HEAD_ROWS, Heading, Row
from discover.reading.names import bare, distinct_names, split_unit
from discover.reading.side_by_side import split_header
from discover.reading.stamps import STAMP
from discover.reading.table import Origin, Table, numbered, quoted
from discover.reading.times.clock import time_naming

_FOOTER_ROWS, _MARGIN_ROWS, _FEWEST_ROWS, _MOST_BREAKS = 20, 30, 4, 100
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
    if (end := _end(body, layout, origin)) is not None:
        notes.append(
            f"{origin.label}: the table ends before {origin.row_word} {end}, and all that follows "
            "was skipped; to read another table there, save it by itself"
        )
        body = body.loc[: end - 1]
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


def _end(body: pd.DataFrame, layout: Heading, origin: Origin) -> int | None:
    """The row at which another table, or a list of settings, follows the first table."""

    def row(number: int) -> Row:
        return Row(number, tuple("" if pd.isna(c) else as_text(c) for c in body.loc[number]))

    numeric = sorted(
        set[int]().union(*(row(n).holding("value") for n in body.index[:_FEWEST_ROWS]))
    )
    if len(numeric) < 2 or body[numeric[0]].dtype.kind != "O":
        return None
    lead, clean = body[numeric[0]].dropna(), body[numeric].select_dtypes("number")
    doubtful = clean.isna().any(axis=1)[lead.index] | (clean.shape[1] < len(numeric) - 1)
    worded = np.zeros(len(lead), dtype=bool)
    worded[doubtful] = [cell_kind(as_text(cell)) == "text" for cell in lead[doubtful]]
    headed = any(_share(own, layout) == 1 for own in layout.above)
    breaks = spans(worded)[:_MOST_BREAKS].tolist()
    for (first, end), (following, _) in pairwise([*breaks, [len(lead), 0]]):
        rows = [row(number) for number in lead.index[first:end][:HEAD_ROWS]]
        if first < _FEWEST_ROWS or len(rows[0].holding("value")) > len(numeric) / 2:
            continue
        headers = (own for own in rows if len(own.used) > len(numeric) / 2 and headed)
        renamed = any(0 < _share(own, layout) < 1 and not own.holding("value") for own in headers)
        if renamed and following - end > 2 * first:
            raise DiscoverError(
                f"{origin.at(lead.index[end])}: a longer table with other columns begins here; "
                "save the one to read by itself"
            )
        if renamed or (end == len(lead) and len(rows) >= _FEWEST_ROWS):
            return int(lead.index[first - 1]) + 1
    return None


def _share(row: Row, layout: Heading) -> float:
    """The share of the table's names that a row has, in their places."""
    pairs = zip_longest(layout.names, row.cells, fillvalue="")
    same = [bare(name).endswith(bare(cell)) and bool(cell) for name, cell in pairs if name]
    return sum(same) / max(len(same), 1)


def _first_time(row: Row) -> int | None:
    """Where a row's times begin: after their name, or as dates or years that rise to its end."""
    cells, first = row.cells, max(row.holding("text"), default=-1) + 1
    times = [cell for cell in cells[first:] if cell]
    if len(row.holding("value")) < 4 or len(times) < 4 or not first:
        return None
    years = all(map(_YEAR.fullmatch, times)) and times == sorted({*times})
    dated = all(map(STAMP.fullmatch, times)) and len({*times}) == len(times)
    return first if years or dated or _names_time(row) else None


def _names_time(row: Row) -> bool:
    """Whether a time's name stands directly before all of a row's values."""
    first = min(row.holding("value"))
    return max(row.holding("text")) == first - 1 and time_naming(row.cells[first - 1]) > 1


def table_across(grid: Sequence[Row], origin: Origin) -> tuple[Table, list[str]] | None:
    """A table with its times along a row, and a row for each quantity under its name."""
    long = [row for row in grid if len(row.holding("value")) >= 4]
    rows = list(takewhile(lambda row: row.holding("text"), long))
    # Only far below the table may a row have no name, as in the map of a plate.
    adjoins = 0 < len(rows) < len(long) and long[len(rows)].number < rows[-1].number + _FEWEST_ROWS
    if not 1 < len(rows) <= len(grid) < HEAD_ROWS or adjoins or 2 * len(rows) <= len(long):
        return None
    top = next(row for row in grid if len(row.used) >= 4)  # under a header, a row is data
    heads = [row for row in rows if row is top or _names_time(row)]
    if len(heads) > max(2, len(rows) / 2):  # such as a column of labels that say 'time'
        return None
    clock, first = next(((row, at) for row in heads if (at := _first_time(row))), (rows[0], 0))
    if not first or any(max(row.holding("text")) >= first for row in rows):
        return None
    if first > 1 and _names_time(clock) and any(min(r.holding("value")) < first for r in rows):
        return None  # a header such as 'well,time,1,2,3,4'
    notes = []
    if title := _next_title(grid, clock, heads):
        rows = [row for row in rows if row.number < title.number]
        notes.append(
            f"{origin.label}: skipped all from {quoted(title.cells[0])} on {origin.row_word} "
            f"{title.number}; to read another table there, save it by itself"
        )
    names = [" ".join(row.cells[place] for place in sorted(row.holding("text"))) for row in rows]
    own = "year" if _YEAR.fullmatch(clock.cells[first]) else "time"
    names[rows.index(clock)] = (
        clock.cells[first - 1] if time_naming(clock.cells[first - 1]) else own
    )
    body = pd.DataFrame([row.cells[first:] for row in rows], dtype=object).T.replace("", None)
    table, said = build_table(
        body.set_axis(body.index + first + 1), Heading(tuple(names), first + 1, ""),
        replace(origin, row_word="column"), None,
    )  # fmt: skip
    where = numbered(origin.row_word, (row.number for row in rows))
    return table, [
        f"{origin.label}: the times run across, so {where} are the columns",
        *notes,
        *said,
    ]


def _next_title(grid: Sequence[Row], clock: Row, heads: Sequence[Row]) -> Row | None:
    """A plate reader heads each measure's block with its name. A run's number is no such name."""
    for head in (row for row in heads if row.number > clock.number and _names_time(row)):
        above = (row for row in reversed(grid) if 0 < head.number - row.number < _FEWEST_ROWS)
        title = next((row for row in above if row.holding("text") == row.used == {0}), None)
        if title and title.number > clock.number and split_header(title.cells[0])[1] is None:
            return title
    return None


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
