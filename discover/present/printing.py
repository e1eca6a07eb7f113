"""Tables and paragraphs as text."""

import contextlib
import math
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TextIO

from discover.grammar.errors import DiscoverError

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = re.compile(r"[-+][\d.]+")


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """An indented table. The columns in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join(
            cell.rjust(width) if i in right else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True)) if width
        ).rstrip()
        for row in rows
    ]  # fmt: skip


def wrapped(text: str, indent: int = 2, most: int | None = None) -> list[str]:
    """A paragraph of at `most` so many lines. No line parts a value from its error or its name."""
    glued = re.sub(r" ([±=]) ", "\0\\1\0", text)
    lines = textwrap.wrap(
        glued, 100, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2),
        max_lines=most, placeholder=" …", break_on_hyphens=False, break_long_words=False,
    )  # fmt: skip
    return [line.replace("\0", " ") for line in lines]


class _Estimate(Protocol):
    @property
    def value(self) -> float: ...

    @property
    def stderr(self) -> float: ...


def measured(estimate: _Estimate) -> str:
    """An error to two digits, and its value to the same place."""
    value, error = estimate.value, estimate.stderr
    if error == 0:
        return f"{value:.5g}"
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:.5g} ± {error:.2g}"
    places, size = 1 - math.floor(math.log10(float(f"{error:.2g}"))), max(abs(value), error)
    if 1e-4 <= size < 1e6 and places <= 12:
        shown, bar = (f"{round(x, places) + 0:.{max(places, 0)}f}" for x in (value, error))
        return f"{shown} ± {bar if places <= 7 else f'{error:.1e}'}"
    digits = min(math.floor(math.log10(size)) + places, 14)
    return f"{value:.{max(digits, 1)}e} ± {error:.1e}"


def finite(number: float) -> float | None:
    """The number, or None for NaN and infinities, which JSON lacks."""
    return float(number) if math.isfinite(number) else None


def one_line(text: str) -> str:
    """The text with a space for each character that a comment, LaTeX or XML cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text).strip()


def to_lists(table: "pd.DataFrame") -> dict[Any, list[Any]]:
    """The columns for JSON, which has no NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("list")


def to_csv(table: "pd.DataFrame", file: TextIO) -> None:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky and not _NUMBER.fullmatch(str(cell)) else cell

    words = {name: table[name].map(inert) for name in table if table[name].dtype.kind not in "fiu"}
    header = [str(inert(name)) for name in table.columns]
    table.assign(**words).to_csv(file, index=False, header=header, lineterminator="\n")  # type: ignore[arg-type]


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str], *, binary: bool = False) -> Iterator[Any]:
    """Open for writing. No file is ever overwritten."""
    try:
        with Path(path).open("xb") if binary else Path(path).open("x", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise DiscoverError(f"cannot write {path}: {error.strerror}") from error


def write_csv(table: "pd.DataFrame", path: Path) -> Path:
    with new_file(path) as file:
        to_csv(table, file)
    return path
