"""Delimited text: the separator and decimal mark from the data rows, then one `read_csv`."""

import csv
import io
import re
import warnings
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Ints
from discover.grammar.errors import DiscoverError
from discover.reading.cells import MISSING, as_text, cell_kind, decimal_mark, needs_text
from discover.reading.clock import time_naming
from discover.reading.formats.body import build_table
from discover.reading.formats.layout import (
    COMMENT_MARKS,
    HEAD_ROWS,
    Layout,
    Row,
    find_layout,
    no_table,
)
from discover.reading.table import Origin, Table, check_size, numbered

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ONE_COLUMN = "\x1f"
# Among names separated by spaces, a unit in brackets belongs to the name before it.
_WORD = re.compile(r'"([^"]*)"|(\S+(?: [(\[][^\d()\[\]][^()\[\]]*[)\]])?)')


@dataclass(frozen=True, eq=False)
class _Body:
    content: io.BytesIO
    numbers: Ints
    widths: Ints
    skipped: list[int]


def read_text(path: Path) -> tuple[Table, list[str]]:
    origin = Origin(path.name, "line")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = list(islice(file, HEAD_ROWS))
        if any("\0" in line for line in head):
            raise DiscoverError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8 or as .xlsx")
        separator = _separator(head)
        check_size(path.name, 0, max((_width(line, separator) for line in head[-5:]), default=0))
        grid = _grid(head, separator)
        layout = find_layout(grid, origin)
        if layout is None:
            raise no_table(path.name, grid)
        body = _body(chain(head, file), layout.first_row, separator, origin)
    data = [row for row in grid if row.number >= layout.first_row and not row.comment]
    width = max(len(row.cells) for row in data)
    miscut = len(layout.names) > width or any(name.endswith((",", ";")) for name in layout.names)
    if not layout.names or (separator == " " and miscut):
        layout = _loose_header(head, layout, width)
    decimal = decimal_mark(cell for row in data for cell in row.cells)
    if decimal is None and separator == ";" and any("," in "".join(row.cells) for row in data):
        decimal = ","  # semicolons are what spreadsheets write where the comma is taken
    frame = _parse(body, separator, decimal or ".")
    parts = "one column" if separator == _ONE_COLUMN else f"separated by {_SEPARATORS[separator]}"
    mark = "decimal comma" if decimal == "," else "decimal point"
    notes = [f"{path.name}: {parts}, {mark}, {layout.description}"]
    if body.skipped:
        notes.append(f"{path.name}: skipped {numbered('line', body.skipped)}, blank or comment")
    if len(frame) < len(body.numbers):
        notes.append(f"{path.name}: quoted cells span lines, so later line numbers are too low")
    table, more = build_table(frame, layout, origin, decimal)
    _check_widths(frame, body, layout, separator, table)
    return table, notes + more


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [inside or word for inside, word in _WORD.findall(line)]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _width(line: str, separator: str) -> int:
    return len(line.split()) if separator == " " else line.count(separator) + 1


def _separator(head: Sequence[str]) -> str:
    """Judge by the last rows, because titles and settings are punctuated freely."""
    lines = [line for line in head if line.strip() and not line.startswith(COMMENT_MARKS)]
    numeric = [line for line in lines if re.search(r"\d", line)]
    if len(numeric) < len(lines) / 2:  # a table of labels
        for separator in "\t;,":
            widths = {len(_split(line, separator)) for line in lines[len(lines) // 2 :]}
            if len(widths) == 1 and widths != {1}:
                return separator
    sample = [line[:10_000] for line in numeric[len(numeric) // 2 :][-50:]]
    shares = {}
    for separator in _SEPARATORS:
        rows = [_split(line, separator) for line in sample]
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            kinds = [cell_kind(cell) for row in rows for cell in row]
            if "value" in kinds and not any(row[0].endswith((",", ";")) for row in rows if row):
                shares[separator] = 1 - kinds.count("text") / len(kinds)
    # Commas and spaces also occur inside cells, so they separate only if nothing else does.
    if strong := [separator for separator in shares if separator not in ", "]:
        return strong[0]
    best = max(shares, key=shares.__getitem__, default=_ONE_COLUMN)
    if best == "," and all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in sample):
        titles = [line for line in lines if cell_kind(line.strip()) == "text"]
        if titles and not any("," in line for line in titles):
            return _ONE_COLUMN
    return best


def _grid(head: Sequence[str], separator: str) -> list[Row]:
    # '#,t,x' is a header whose first column is called '#'; '# t,x' is a comment that names two.
    marked = [_is_comment(line, separator) for line in head]
    lines = [
        line.lstrip().lstrip("#%/") if comment else line
        for line, comment in zip(head, marked, strict=True)
    ]
    if separator == " ":
        return [Row(i + 1, tuple(_split(line, " ")), marked[i]) for i, line in enumerate(lines)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    grid: list[Row] = []
    done = 0
    for cells in reader:
        grid.append(Row(done + 1, tuple(map(as_text, cells)), marked[done]))
        done = reader.line_num
    return grid


def _is_comment(line: str, separator: str) -> bool:
    if not line.lstrip().startswith(COMMENT_MARKS):
        return False
    first = line.strip().split(separator)[0]
    return first not in MISSING and (separator == " " or first not in ("#", "%") or len(line) < 3)


def _loose_header(head: Sequence[str], layout: Layout, width: int) -> Layout:
    """A header typed by hand is often not separated the way the numbers under it are."""
    above = [(n, line.strip()) for n, line in enumerate(head[: layout.first_row - 1], 1)]
    for number, line in [(n, line) for n, line in above if line][-1:]:
        text = line.lstrip("#%/ ")
        for names in (re.split(r"\s*[,;\t]\s*|\s{2,}", text), _split(text, " ")):
            # A title can have as many words as there are columns, but it names no time.
            meant = text != line or layout.names or any(map(time_naming, names))
            if meant and len(names) == width and {*map(cell_kind, names)} == {"text"}:
                skipped = ", skipped the lines above it" * (number > 1)
                return Layout(tuple(names), layout.first_row, f"header on line {number}{skipped}")
    if not layout.names:
        return layout
    said = "no header: the line above the data does not have one name for each column"
    return Layout((), layout.first_row, said)


def _body(lines: Iterable[str], first: int, separator: str, origin: Origin) -> _Body:
    content, numbers, widths = io.BytesIO(), array("q"), array("q")
    skipped: list[int] = []
    for number, line in islice(enumerate(lines, 1), first - 1, None):
        # In a file of one column, a blank line is an empty cell.
        blank = line.isspace() and separator != _ONE_COLUMN and "\t" not in line
        if blank or (line.startswith(COMMENT_MARKS) and _is_comment(line, separator)):
            skipped.append(number)
            continue
        content.write(line.encode())
        numbers.append(number)
        widths.append(_width(line, separator))
        if not len(numbers) % 10_000:
            check_size(origin.label, len(numbers), widths[-1])
    check_size(origin.label, len(numbers), max(widths))
    content.seek(0)
    inside = [number for number in skipped if number < numbers[-1]]
    return _Body(content, np.array(numbers), np.array(widths), inside)


def _parse(body: _Body, separator: str, decimal: str) -> pd.DataFrame:
    def read(gaps: Iterable[str], dtype: type | None) -> pd.DataFrame:
        body.content.seek(0)
        return pd.read_csv(
            body.content,
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            header=None,
            names=list(range(body.widths.max())),
            index_col=False,
            dtype=dtype,
            na_values=list(gaps),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )

    # A column that mixes numbers and words is sorted out cell by cell afterwards.
    with body.content, warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = read(MISSING, None)
        if doubtful := [place for place in frame if needs_text(frame[place])]:
            frame[doubtful] = read([""], object)[doubtful]
    return frame.set_axis(body.numbers[: len(frame)])


def _check_widths(
    frame: pd.DataFrame, body: _Body, layout: Layout, separator: str, table: Table
) -> None:
    """Refuse rows whose numbers may have slid under the wrong header."""
    origin = table.origins[0]
    if separator == " ":
        rows = np.isin(body.numbers, table.rows) & (body.widths > 0)
        widths, numbers = body.widths[rows], body.numbers[rows]
        kinds = [column.kind for column in table.columns.values()]
        needed = max((place + 1 for place, kind in enumerate(kinds) if kind != "text"), default=0)
        needed = min(needed, int(widths.max(initial=0)))
        # The last line is short when a logger was stopped as it wrote.
        if (short := np.flatnonzero(widths[:-1] < needed)).size:
            raise DiscoverError(
                f"{origin.at(numbers[short[0]])} has {widths[short[0]]} of {needed} cells, and "
                "spaces do not show which is missing; write NaN in its place"
            )
    elif separator == ",":
        named = len(layout.misfit.cells if layout.misfit else layout.names)
        if not named or (layout.misfit and layout.misfit.comment):
            return
        extra = frame.iloc[:, named:].select_dtypes("number").notna().any(axis=1)
        if extra.any():
            raise DiscoverError(
                f"{origin.at(extra.index[extra][0])} has more numbers than the header has names; "
                "name every column, and put numbers that hold commas in quotes"
            )
