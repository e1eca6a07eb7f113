"""Delimited text: the separator and decimal mark from the data rows, then one `read_csv`."""

import csv
import io
import re
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Ints
from discover.grammar.errors import DiscoverError
from discover.reading.cells import MISSING, as_text, cell_kind, decimal_mark, needs_text
from discover.reading.formats.body import build_table, table_across
from discover.reading.formats.layout import (
    COMMENT_MARKS,
    HEAD_ROWS,
    Heading,
    Row,
    find_layout,
    is_units,
    no_table,
    settings_above,
    with_units,
)
from discover.reading.formats.serial_log import is_labelled, labelled_table, unwrapped
from discover.reading.names import split_unit
from discover.reading.table import Origin, Table, check_size, numbered
from discover.reading.times.clock import time_naming
from discover.reading.times.stated import with_stated_time

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ONE_COLUMN = "\x1f"
_PLAIN = str.maketrans("０１２３４５６７８９．，－＋：／\u3000", "0123456789.,-+:/ ", "\0\ufeff")
"""Full-width numbers as ordinary ones. A logger that loses its power leaves zero bytes, and one
that appends may begin each line with a byte-order mark."""
_NUMBERED = re.compile(
    r"[#%/\s]*(?:name|col(?:umn)?|field)[ _#]*(\d+)\s*[=:]\s*(.+)", re.IGNORECASE
)
# Among names separated by spaces, a unit in brackets belongs to the name before it.
_WORD = re.compile(r'"([^"]*)"|(\S+(?: [(\[][^\d()\[\]][^()\[\]]*[)\]])?)')
_LEAD_IN = re.compile(r"^[^\W\d][\w ]*(?::|\s?=)\s+")
"""What stands before the names in 'Data: y x' or 'VARIABLES = "t" "x"'."""


@dataclass(frozen=True, eq=False)
class _Body:
    content: io.BytesIO
    numbers: Ints
    widths: Ints
    skipped: list[int]


def read_text(lines: Iterator[str], label: str) -> tuple[Table, list[str]]:
    origin = Origin(label, "line")
    lines = (
        line if line.isascii() and "\0" not in line else line.translate(_PLAIN) or "\n"
        for line in lines
    )
    head = list(islice(lines, HEAD_ROWS))
    if is_labelled(head):
        return labelled_table(chain(head, lines), origin)
    lines = unwrapped(head, chain(head, lines))
    head = list(islice(lines, HEAD_ROWS))
    separator = _separator(head)
    check_size(label, 0, max((_width(line, separator) for line in head[-5:]), default=0))
    grid = _grid(head, separator)
    if across := table_across(grid, origin):
        return across
    layout = find_layout(grid, origin)
    if layout is None:
        raise no_table(label, grid)
    body = _body(chain(head, lines), layout.first_row, separator, origin)
    data = [row for row in grid if row.number >= layout.first_row and not row.comment]
    width = max(len(row.cells) for row in data)
    miscut = len(layout.names) > width or any(name.endswith((",", ";")) for name in layout.names)
    if listing := _listed_names(head[: layout.first_row - 1], width):
        if not layout.names or miscut or not any(map(time_naming, layout.names)):
            layout = Heading(listing, layout.first_row, "names from the list above the data")
    elif not layout.names or (separator == " " and miscut):
        layout = _loose_header(head, layout, width)
    decimal = decimal_mark(cell for row in data for cell in row.cells)
    if decimal is None and separator == ";" and any("," in "".join(row.cells) for row in data):
        decimal = ","  # semicolons are what spreadsheets write where the comma is taken
    frame = _parse(body, separator, decimal or ".")
    parts = "one column" if separator == _ONE_COLUMN else f"separated by {_SEPARATORS[separator]}"
    mark = "decimal comma" if decimal == "," else "decimal point"
    notes = [f"{label}: {parts}, {mark}, {layout.description}"]
    if body.skipped:
        notes.append(f"{label}: skipped {numbered('line', body.skipped)}, blank or comment")
    if len(frame) < len(body.numbers):
        notes.append(f"{label}: quoted cells span lines, so later line numbers are too low")
    table, more = build_table(frame, layout, origin, decimal)
    _check_widths(frame.loc[: table.rows.max(initial=0)], body, layout, separator, table)
    table, said = with_stated_time(table, settings_above(grid, layout.first_row))
    return table, notes + more + said


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [as_text(inside or word) for inside, word in _WORD.findall(line)]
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
    words = [word for line in sample for word in _split(line, " ") if "," in word]
    if "," in shares and 2 * sum(cell_kind(word) == "text" for word in words) > len(sample):
        return ","  # the spaces are inside labels, as in 'a,0.5,run 2'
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


def _listed_names(above: Sequence[str], width: int) -> tuple[str, ...]:
    """From lines such as '# Column 2: depth (m)' or '# name 1 = prM: Pressure [db]'."""
    found = [match for line in above if (match := _NUMBERED.fullmatch(line.strip()))]
    if [int(match[1]) for match in found] not in ([*range(width)], [*range(1, width + 1)]):
        return ()
    described = (split_unit(as_text(match[2])) for match in found)
    return tuple(name.partition(": ")[0] + f" ({unit})" * bool(unit) for name, unit in described)


def _loose_header(head: Sequence[str], layout: Heading, width: int) -> Heading:
    """A header typed by hand is often not separated the way the numbers under it are."""
    # R numbers the rows, in quotes, and gives that column no name.
    numbered_rows = bool(re.match(r'"1"\s', head[layout.first_row - 1]))
    above = [
        (number, _loose_names('"row" ' * numbered_rows + line.strip(), width, bool(layout.names)))
        for number, line in enumerate(head[: layout.first_row - 1], 1)
        if line.strip(" \t\n-=_#%")
    ]
    if above and above[-1][1]:
        number, names = above[-1]
        said = f"header on line {number}"
        if len(above) > 1 and above[-2][1] and is_units(Row(number, names)):
            said = f"header on line {above[-2][0]}, units on line {number}"
            number, names = above[-2][0], with_units(above[-2][1], names)
        return Heading(
            names, layout.first_row, said + ", skipped the lines above it" * (number > 1)
        )
    if not layout.names:
        return layout
    said = "no header: the line above the data does not have one name for each column"
    return Heading((), layout.first_row, said)


def _loose_names(line: str, width: int, meant: bool) -> tuple[str, ...]:
    """One name for each column, if the line can be cut into them."""
    text = line.lstrip("#%/ ")
    for part in (text, _LEAD_IN.sub("", text)):
        marked = [re.split(gap, part) for gap in (r"\s*[,;\t]\s*|\s{2,}", r"\s{2,}")]
        for cut in (*marked, _split(part, " "), re.split(r"(?<=[)\]])\s+", part)):
            names = tuple(as_text(name).strip('"') for name in cut)
            if len(names) != width or {*map(cell_kind, names)} != {"text"} or names[0][-1] == ":":
                continue
            # A title can have as many words as there are columns, but it reads as prose.
            prose = all(name.isalpha() and len(name) > 1 for name in names) and (
                names[0][0].isupper() and any(name.islower() for name in names)
            )
            doubtful = (prose and cut not in marked) or width == 1
            if not doubtful or meant or part != line or any(map(time_naming, names)):
                return names
    return ()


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
        if doubtful := [place for place in range(frame.shape[1]) if needs_text(frame[place])]:
            frame[doubtful] = read([""], object)[doubtful]
    return frame.set_axis(body.numbers[: len(frame)])


def _check_widths(
    frame: pd.DataFrame, body: _Body, layout: Heading, separator: str, table: Table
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
