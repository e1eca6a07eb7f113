"""Where the table lies in a grid of cells: titles, header, units, data and footer."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, zip_longest

import pandas as pd

from discover.reading.cells import UNMEASURED, cell_kind
from discover.reading.formats.files import NotATable
from discover.reading.names import UNIT, bare, split_unit
from discover.reading.table import Origin, numbered, quoted
from discover.reading.times.clock import time_naming

HEAD_ROWS = 1_000
"""The header is looked for in this many rows."""
COMMENT_MARKS = ("#", "%", "//")
_RULE = re.compile(r"[-=_:+*]{3,}")
_DATE_FORM = re.compile(r"yy|hh:mm|mm:ss|^(?:TS|UTC|GMT)$", re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{UNIT}")


@dataclass(frozen=True)
class Row:
    number: int
    cells: tuple[str, ...]
    comment: bool = False

    def holding(self, kind: str) -> set[int]:
        kinds = ("empty" if UNMEASURED.fullmatch(cell) else cell_kind(cell) for cell in self.cells)
        return {place for place, own in enumerate(kinds) if own == kind}

    @property
    def used(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell}


@dataclass(frozen=True)
class Heading:
    names: tuple[str, ...]
    """Empty when no row names the columns."""
    first_row: int
    description: str
    misfit: Row | None = None
    """A row that looks like a header but has too few names to say which column has which."""
    above: tuple[Row, ...] = ()
    """All that stands above the data. It may come again, at the top of each page or run."""


def find_layout(grid: Sequence[Row], origin: Origin) -> Heading | None:
    """The layout of a grid's first rows, or None if they hold no numbers."""
    rows = [row for row in grid if row.used and not _RULE.fullmatch("".join(row.cells))]
    start = _first_data_row(rows)
    if start is None:
        return _of_labels(rows, origin)
    body = [row for row in rows[start : start + 20] if not row.comment]
    counts = Counter(place for row in body for place in row.used)
    filled = {place for place, count in counts.items() if count > len(body) / 2} or set(counts)
    above = rows[:start]
    at = None if _ends_in_settings(above, rows[start]) else _header_row(above, filled)
    word = origin.row_word
    names: tuple[str, ...] = ()
    misfit: Row | None = None
    said, used = ["no header"], []
    if at is None:
        last = above[-1] if above and not _ends_in_settings(above, rows[start]) else None
        if last and len(last.used) > 1 and not last.holding("value"):
            misfit = last
            said = [f"no header: {word} {misfit.number} does not have one name for each column"]
    else:
        header, units = above[at], None
        upper = above[at - 1]
        paired = upper.number == header.number - 1 and upper.comment == header.comment
        # 'Horizontal Scale,0.001' is a setting, though 'x-axis,1' names a channel.
        paired &= not (
            len(upper.used) == 2 and upper.holding("value") and "." in "".join(upper.cells)
        )
        if paired and is_units(header) and _names_all(upper, filled):
            header, units, at = upper, header, at - 1
        elif at + 1 < len(above) and (is_units(above[at + 1]) or _qualifies(*above[at : at + 2])):
            units = above[at + 1]
        names, used, said = header.cells, [header], [f"header on {word} {header.number}"]
        if at and len(set(filter(None, names))) < len(header.used):
            names = _with_groups(names, above[at - 1].cells)
        if units:
            names = with_units(names, units.cells)
            used.append(units)
            said.append(f"units on {word} {units.number}")
    if misfit and (leading := _leading(misfit, body)):
        names, used = (*[""] * leading, *misfit.cells), [misfit]
        said, misfit = [f"header on {word} {misfit.number}, for the last columns"], None
    if skipped := [row.number for row in above if row not in used]:
        said.append(f"skipped {numbered(word, skipped)} above the data")
    return Heading(names, rows[start].number, ", ".join(said), misfit, tuple(above))


def _ends_in_settings(above: Sequence[Row], first: Row) -> bool:
    """Names with their values, such as 'Serial Number,C030598', and then an empty row."""
    pairs = len(above) > 1 and all(row.used == {0, 1} for row in above[-2:])
    coded = pairs and all(re.search(r"\d{4}", row.cells[1]) for row in above[-2:])
    return coded and first.number > above[-1].number + 1


def _leading(comment: Row, body: Sequence[Row]) -> int:
    """How many columns precede those that a comment names, if they only count trials and time."""
    count = len(body[0].cells) - len(comment.cells)
    timed = any(time_naming(cell) > 1 for cell in comment.cells)
    if not comment.comment or count < 1 or len(body) < 12 or timed:
        return 0
    table = pd.DataFrame([row.cells for row in body]).apply(pd.to_numeric, errors="coerce")
    steps = table.iloc[:, :count].diff().iloc[1:]
    even = (steps.max() - steps.min() <= steps.median()).all()
    return count * bool(even and steps.to_numpy().any())


def settings_above(grid: Sequence[Row], first_row: int) -> list[tuple[str, str]]:
    """Each cell above the data, with what follows its colon, stands beside it or under it."""
    rows = [[*filter(None, row.cells)] for row in grid if row.number < first_row]
    texts = (text for cells in rows for text in (" ".join(cells), *cells))
    split = (re.split(r"\s*[:=]\s*", text, maxsplit=1) for text in texts)
    found = [(cells[0], cells[1]) for cells in (*split, *rows) if len(cells) > 1]
    return found + [pair for a, b in pairwise(rows) for pair in zip(a, b, strict=False)]


def _of_labels(rows: Sequence[Row], origin: Origin) -> Heading | None:
    """Columns of a few labels that recur, under any that do not."""
    counts = Counter(cell for row in rows for cell in enumerate(row.cells) if cell[1])
    recurs = (any(counts[cell] > 1 for cell in enumerate(row.cells)) for row in rows)
    start = next((i for i, found in enumerate(recurs) if found), len(rows))
    if len(rows) - start < 4 * max(Counter(place for place, _ in counts).values(), default=1):
        return None
    if not start:
        return Heading((), rows[0].number, "no header")
    header = rows[start - 1]
    names = header.cells[: len(rows[start].cells)]
    return Heading(names, rows[start].number, f"header on {origin.row_word} {header.number}")


def _first_data_row(rows: Sequence[Row]) -> int | None:
    values = [set() if row.comment else row.holding("value") for row in rows]
    texts = [row.holding("text") for row in rows]
    valued = [i for i in range(len(rows)) if values[i]]
    if not valued:
        return None
    # The later half of all values, since settings may fill more rows than a short table does.
    so_far = list(accumulate(len(values[i]) for i in valued))
    late = [i for i, count in zip(valued, so_far, strict=True) if 2 * count > so_far[-1]]
    value_count = Counter(place for i in late for place in values[i])
    text_count = Counter(place for i in late for place in texts[i])
    numeric = {place for place in value_count if value_count[place] > text_count[place]}
    clean = [bool(values[i]) and not texts[i] & numeric for i in range(len(rows))]

    def names_columns(i: int) -> bool:
        return not values[i] and numeric <= texts[i] and not rows[i].comment

    # Settings above the header can look like data, but a header follows them soon.
    first_header = next((i for i in range(late[0]) if names_columns(i)), -1)
    if sum(clean[: first_header + 1]) > 10:
        first_header = -1
    for i in range(first_header + 1, late[0]) if first_header >= 0 else ():
        if 0 not in texts[i] or sum(clean[: i + 1]) > 10:  # each setting begins with its name
            break
        if names_columns(i) and any(clean[first_header:i]) and 0 not in texts[i + 1]:
            first_header = i
    start = next((i for i in valued if i > first_header and clean[i]), late[0])
    if start == 0 and len(rows) > 2 and _is_default_header(*rows[:3]):
        return start + 1
    # Among labels that are mostly digits, the first may be a sign or a letter.
    firsts = Counter(row.cells[0] for row in rows if len(row.cells) == len(rows[start].cells))
    signs = {first for first, count in firsts.items() if count > 2 and 0 < len(first) < 3}
    while start and rows[start - 1].cells[0] in signs and numeric - {0} <= values[start - 1]:
        start -= 1
    # A mistyped number in the first rows is an error to report, not a title to skip.
    while start and values[start - 1] and _mistyped(rows[start - 1], numeric):
        start -= 1
    return start


def _is_default_header(row: Row, second: Row, third: Row) -> bool:
    """pandas heads unnamed columns with '0,1,2', after an empty cell if it writes the index."""
    indexed = not row.cells[0]
    names = row.cells[indexed:]
    if len(names) < 2 or names != tuple(map(str, range(len(names)))):
        return False
    # A record can also start at time 0 from (1, 2), but then its first two steps are equal.
    one, two = (
        pd.to_numeric(r.cells[0].replace(",", "."), errors="coerce") for r in (second, third)
    )
    return indexed or (
        all("." in cell for cell in second.cells) and abs(two - 2 * one) > (two - one) / 2
    )


def _mistyped(row: Row, numeric: set[int]) -> bool:
    """One cell is wrong, and it is not the label of a setting such as 'delta t,2e-6'."""
    wrong = row.holding("text") & numeric
    labelled = wrong == {min(row.used)} and not re.search(r"\d", row.cells[min(row.used)])
    return len(wrong) == 1 and numeric <= row.used and not labelled


def _names_all(row: Row, filled: set[int]) -> bool:
    """An index column or a side calculation may go unnamed, but only in a row padded for it."""
    named = len(filled & row.used)
    return len(row.cells) > max(filled) and (named > len(filled) / 2 or filled - row.used == {0})


def _header_row(above: Sequence[Row], filled: set[int]) -> int | None:
    fitting = [i for i, row in enumerate(above) if _names_all(row, filled)]
    worded = [i for i in fitting if above[i].holding("text") and not above[i].holding("value")]
    # Under its header a logger may write the units, and then a remark on each column.
    for i in worded[-3:]:
        under = above[i + 1 :]
        remarks = len(under) == 2 and is_units(under[0]) and not _timed(under[1].cells)
        if remarks and not is_units(above[i]) and _repeats(under[1]):
            return i  # names differ, and remarks such as 'Avg' do not
        if under and all(_qualifies(above[i], row) for row in under[: 1 if remarks else None]):
            return i
    plain = [i for i in worded if not above[i].comment]
    if plain or worded:
        return (plain or worded)[-1]
    # Columns may be named by numbers, as in 'time,1,2,3'; 'rate,100' is a setting.
    last = len(above) - 1
    return last if last in fitting and len(above[last].used) > 1 + (last > 0) else None


def _repeats(row: Row) -> bool:
    return len({row.cells[place] for place in row.used}) < len(row.used)


def _timed(cells: Sequence[str]) -> bool:
    return any(time_naming(cell) == 3 or bare(cell).casefold() == "date" for cell in cells)


def _qualifies(header: Row, row: Row) -> bool:
    """Whether a row only says more of the columns of a header that names a time."""
    if row.comment != header.comment or row.holding("value") or not row.used <= header.used:
        return False
    if _timed(row.cells) or any(split_unit(c)[1] for c in row.cells if not _UNIT_CELL.fullmatch(c)):
        return False
    unnamed = header.used - row.holding("text")
    known = any(_UNIT_CELL.fullmatch(cell) or _DATE_FORM.search(cell) for cell in row.cells)
    if _timed(header.cells):
        return bool(unnamed) or known
    return any(time_naming(header.cells[place]) for place in unnamed)


def is_units(row: Row) -> bool:
    cells = [cell for cell in row.cells if cell_kind(cell) != "empty"]
    known = sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in cells)
    timed = any(cell.casefold() in ("t", "time") or split_unit(cell)[1] for cell in cells)
    return known > 0 and 2 * known >= len(cells) and not timed


def with_units(names: Sequence[str], units: Sequence[str]) -> tuple[str, ...]:
    def has_unit(name: str) -> bool:
        """The brackets of 'X(CH1)' hold none."""
        own = split_unit(name)[1]
        return bool(own) and not (re.search(r"\S\(", name) and re.fullmatch(r"[A-Z]+\d+", own))

    return tuple(
        f"{name} ({unit.strip('()[]')})"
        if name and cell_kind(unit) == "text" and not (has_unit(name) or _DATE_FORM.search(unit))
        else name
        for name, unit in zip_longest(names, units, fillvalue="")
    )


def _with_groups(names: Sequence[str], groups: Sequence[str]) -> tuple[str, ...]:
    """Tracker heads 't,x,y,x,y' with ',mass_A,,mass_B,': the row above tells repeats apart."""
    if sum(map(bool, groups)) < 2:
        return tuple(names)
    spread = [next(filter(None, groups[place::-1]), "") for place in range(len(names))]
    return tuple(
        f"{group} {name}".strip() if name and names.count(name) > 1 else name
        for name, group in zip(names, spread, strict=False)
    )


def no_table(label: str, grid: Sequence[Row]) -> NotATable:
    first = next((row for row in grid if row.used), None)
    if first is None:
        return NotATable(f"{label} is empty; export the measurements again")
    return NotATable(
        f"{label} has no rows of numbers under {quoted(' '.join(first.cells))}; "
        "give a table with one row for each time"
    )
