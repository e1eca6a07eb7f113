"""Which column is what, as the user said it. Opening a study needs this, and no reader."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any


def texts(given: str | Iterable[object] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else () if given is None else (*map(str, given),)


@dataclass(frozen=True)
class Columns:
    """The user's options. Each string is as typed, so it may be a comma-separated list."""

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

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "Columns":
        return Columns(**column_options(arguments))


def column_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's arguments that say which column is what."""
    return {
        f.name: texts(arguments[f.name]) if f.default == () else arguments[f.name]
        for f in fields(Columns)
        if f.name in arguments
    }
