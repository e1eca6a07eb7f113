"""The one shape that every source is brought to, and the limits on its size."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from discover.evaluators.dataset import Floats, Ints, Mask
from discover.grammar.errors import DiscoverError

MIN_ROWS = 12
_FEWEST_ROWS, _FEWEST_VALUES = 4, 6
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
MAX_BYTES = 1_000_000_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = re.compile(r"[\u200b\u200e\u200f\u2060\ufeff]")


@dataclass(frozen=True, eq=False)
class Column:
    """The cells under one header, as floats with NaN for an empty cell."""

    values: Floats
    """Seconds for dates and clock times; for text, a number for each distinct label."""
    kind: Literal["number", "date", "clock", "text"] = "number"
    unit: str = ""
    """A unit that the cells state, rather than the header."""
    problem: str = ""
    """Why the values cannot be trusted. It stops the reading only if the column is needed."""
    note: str = ""
    labels: tuple[str, ...] = ()
    """For text, what each number stands for."""
    epoch: float = 0.0
    """For dates, the midnight that they count from, in seconds since 1970."""
    local: bool = False
    """Whether they are dates without a zone, so that summer time may shift them."""
    form: str = ""
    """The `--time-format` that says how the cells were read, where there was a choice."""
    cells: Any = None
    """A date or time's cells as they were written, until its format is settled."""

    @property
    def is_stamp(self) -> bool:
        return self.kind in ("date", "clock")


@dataclass(frozen=True)
class Origin:
    """A file, sheet or array, as messages name it."""

    label: str
    row_word: str = "row"
    run_number: int | None = None
    """Which of the runs that stand side by side there."""

    def at(self, row: int) -> str:
        return f"{self.label}, {self.row_word} {row}"


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, with the place that each row came from."""

    columns: Mapping[str, Column]
    rows: Ints
    """The number by which the user finds each row in its origin."""
    parts: Ints
    """For each row, an index into `origins`."""
    origins: tuple[Origin, ...]

    @classmethod
    def of(cls, origin: Origin, columns: Mapping[str, Column], rows: Ints) -> "Table":
        return cls(columns, rows, np.zeros(len(rows), dtype=np.int64), (origin,))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def label(self) -> str:
        return self.origins[0].label

    def where(self, index: int) -> str:
        return self.origins[int(self.parts[index])].at(int(self.rows[index]))

    def take(self, index: Ints | Mask) -> "Table":
        columns = {name: replace(c, values=c.values[index]) for name, c in self.columns.items()}
        return Table(columns, self.rows[index], self.parts[index], self.origins)

    def filled(self) -> Mask:
        """The rows that hold anything."""
        found = np.zeros(len(self), dtype=bool)
        for column in self.columns.values():
            found |= ~np.isnan(column.values)
        return found


def check_size(label: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DiscoverError(f"{label} has over {MAX_COLUMNS:,} columns; keep only those you need")
    if rows > MAX_ROWS:
        raise DiscoverError(f"{label} has over {MAX_ROWS:,} rows; thin it or take a stretch of it")
    if rows * columns > MAX_CELLS:
        raise DiscoverError(f"{label} has over {MAX_CELLS:,} cells; keep fewer rows or columns")


def check_bytes(label: str, size: int) -> None:
    if size > MAX_BYTES:
        raise DiscoverError(f"{label} holds over 1 GB of data; thin it or take a stretch of it")


def printable(text: str) -> str:
    """Text that cannot steer a terminal: an escape code is spelt out, as '\\x1b'."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], _INVISIBLE.sub("", text))


def quoted(text: object) -> str:
    """A name or a cell for a one-line message."""
    line = printable(" ".join(str(text).split()))
    return f"'{line if len(line) <= 60 else line[:57] + '...'}'"


def listed(items: Iterable[object], most: int = 20) -> str:
    shown = [quoted(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def numbered(word: str, numbers: Iterable[int]) -> str:
    """'line 3', 'lines 1-7' or 'lines 2, 5, 9'."""
    found = sorted(numbers)
    if len(found) == 1:
        return f"{word} {found[0]}"
    if found[-1] - found[0] == len(found) - 1:
        return f"{word}s {found[0]}-{found[-1]}"
    rest = f" and {len(found) - 5} more" if len(found) > 5 else ""
    return f"{word}s {', '.join(map(str, found[:5]))}{rest}"


def row_notes(table: Table, rows: Ints | Mask, template: str) -> list[str]:
    """A note for each origin that has some of the rows, with their numbers in place of '{}'."""
    found: dict[Origin, list[int]] = {}
    for part, number in zip(table.parts[rows].tolist(), table.rows[rows].tolist(), strict=True):
        found.setdefault(table.origins[part], []).append(number)
    return [
        f"{origin.label}: {template.replace('{}', numbered(origin.row_word, set(numbers)), 1)}"
        for origin, numbers in found.items()
    ]


def check_usable(table: Table, name: str, role: str, lacking: Mapping[str, str]) -> None:
    column = table.columns[name]
    if name in lacking:
        raise DiscoverError(
            f"{lacking[name]} has no column {quoted(name)}; give all the data the same columns"
        )
    if column.problem and role != "run":
        raise DiscoverError(column.problem)
    if np.isnan(column.values).all():
        raise DiscoverError(f"{table.label}: {quoted(name)} is empty; fill it or name another")
    if role != "run" and (column.kind == "text" or (column.is_stamp and role != "time")):
        raise DiscoverError(
            f"{table.label}: {quoted(name)} does not hold "
            f"{'numbers or dates' if role == 'time' else 'numbers'}; name another column as {role}"
            + ", or say how it is written with --time-format"
            * (role == "time")
        )


def check_values(rows: int, values: int) -> None:
    """Few rows do for a series, if they hold more values than a short law has constants."""
    if rows < _FEWEST_ROWS or values < _FEWEST_VALUES:
        raise DiscoverError(
            f"the data has {rows} row{'s' * (rows != 1)} of measurements, and at least "
            f"{_FEWEST_VALUES} values in {_FEWEST_ROWS} rows are needed; "
            "record for longer or add runs"
        )


def check_rows(rows: int) -> None:
    if rows < MIN_ROWS:
        raise DiscoverError(
            f"the data has {rows} row{'s' * (rows != 1)} of measurements, and at least {MIN_ROWS} "
            "are needed; record for longer or add runs"
        )
