"""Which column is what, as the user said it. Opening a study needs this, and no reader."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

Names = str | Sequence[str]
"""One column, a comma-separated list, or a sequence of them."""


class ColumnOptions(TypedDict, total=False):
    """Which column is what. `peek`, `run` and `batch` take these."""

    time: str | None
    """The time column."""
    dt: float | None
    """The time between rows, if no column holds it."""
    observe: Names | None
    """Columns that the law must explain."""
    input: Names | None
    """Columns that drove the system."""
    run: str | None
    """The column that says which run a row is in."""
    context: Names | None
    """Settings that are constant in each run."""
    error: Names | None
    """Error bars of the observed columns, in their order."""
    scale: str | None
    """The column of scales, in a table of couplings."""
    symbols: str | None
    """A column whose values are symbols."""
    layout: str | None
    """What kind of data it is, such as "series" or "fields"."""
    time_format: str | None
    """How the times are written, such as "%M:%S"."""
    target: str | None
    """The column to find as a formula of the others, or of `input`."""
    positions: Names | Sequence[float] | None
    """Where the sensor of each observed column is, if they sample one field."""


def texts(given: str | Iterable[object] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else () if given is None else (*map(str, given),)


@dataclass(frozen=True)
class Columns:
    """`ColumnOptions` as a study keeps them. Each string is as typed, so it may hold commas."""

    time: str | None = None
    dt: float | None = None
    observe: tuple[str, ...] = ()
    input: tuple[str, ...] = ()
    run: str | None = None
    context: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    """The i-th error column belongs to the i-th observed column."""
    scale: str | None = None
    symbols: str | None = None
    lenient: bool = False
    """Whether a few rows are enough, as they are beside a study that exists."""
    layout: str | None = None
    time_format: str | None = None
    target: str | None = None
    positions: tuple[str, ...] = ()
    """Where each observed column's sensor is, if they sample one field."""


def column_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's arguments that say which column is what."""
    return {
        f.name: texts(arguments[f.name]) if f.default == () else arguments[f.name]
        for f in fields(Columns)
        if f.name in arguments
    }
