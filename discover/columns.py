"""Which column is what, as the user said it. Opening a study needs this, and no reader."""

from dataclasses import dataclass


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
