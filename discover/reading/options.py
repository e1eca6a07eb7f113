"""The user's options, resolved against the real headers."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from discover.columns import Columns
from discover.grammar.errors import DiscoverError
from discover.reading.names import bare, match_one, matches, split_list
from discover.reading.side_by_side import split_header
from discover.reading.table import Table, listed, quoted


@dataclass(frozen=True)
class Roles:
    """`Columns` with every name an exact header."""

    time: str | None
    run: str | None
    observe: tuple[str, ...]
    input: tuple[str, ...]
    context: tuple[str, ...]
    error: tuple[str, ...]

    def roles(self) -> list[tuple[str, str]]:
        single = [(self.time, "time"), (self.run, "run")]
        lists = [
            (self.observe, "observed"),
            (self.input, "input"),
            (self.context, "context"),
            (self.error, "error"),
        ]
        return [(name, role) for name, role in single if name is not None] + [
            (name, role) for names, role in lists for name in names
        ]


def layout_of(columns: Columns, layouts: Iterable[str]) -> str | None:
    """The layout that the options ask for."""
    asked = {
        layout: option
        for layout, option in [
            (columns.layout and columns.layout.strip().casefold(), f"--layout {columns.layout}"),
            (columns.scale and "scale", "--scale"),
            (columns.target and "table", "--target"),
            (columns.symbols and "symbols", "--symbols"),
        ]
        if layout
    }
    if len(asked) > 1:
        raise DiscoverError(f"{' and '.join(asked.values())} ask for different layouts; give one")
    known = (*layouts, "long")  # a long table is a time series once it is pivoted
    if (layout := next(iter(asked), None)) not in (*known, None):
        raise DiscoverError(f"--layout is {quoted(layout)}; give one of {', '.join(known)}")
    return layout


def typed_names(columns: Columns) -> list[str]:
    """The names of the target, observed, inputs and errors: whole, and cut at commas."""
    texts = (*columns.observe, columns.target or "", *columns.input, *columns.error)
    return [
        name for text in texts for name in dict.fromkeys([text, *text.split(",")]) if name.strip()
    ]


def check_step(columns: Columns) -> None:
    if columns.dt is not None and columns.time is not None:
        raise DiscoverError("--time and --dt both say when the rows were taken; give only one")
    if columns.dt is not None and not (math.isfinite(columns.dt) and columns.dt > 0):
        raise DiscoverError(f"--dt is {columns.dt}; give the positive time between two rows")


def _untagged(name: str, headers: Collection[str]) -> tuple[str, int | None]:
    return (name, None) if matches(name, headers) else split_header(name)


def _typed(values: Iterable[str], headers: Collection[str]) -> list[str]:
    def fits(name: str) -> list[str]:
        return matches(_untagged(name, headers)[0], headers)

    return [name for value in values for name in split_list(value, fits)]


def runs_named(columns: Columns, tables: Sequence[Table]) -> set[int]:
    """The side-by-side runs that the options single out, as in 'Angle (rad) Run #3'."""
    headers = dict.fromkeys(name for table in tables for name in table.columns)
    values = [columns.time or "", *columns.observe, *columns.input]
    numbers = (_untagged(name, headers)[1] for name in _typed(values, headers))
    return {number for number in numbers if number is not None}


def keep_runs(tables: Sequence[Table], numbers: set[int]) -> list[Table]:
    present = {table.origins[0].run_number for table in tables} - {None}
    if absent := numbers - present:
        there = f"the runs are {listed(sorted(filter(None, present)))}" if present else "drop it"
        raise DiscoverError(f"no column is marked as run {min(absent)}; {there}")
    return [table for table in tables if table.origins[0].run_number in (*numbers, None)]


def _matrix(name: str, headers: Collection[str]) -> list[str]:
    """The columns 'q 1', 'q 2', … that a matrix 'q' became, or the two parts of a complex 'q'."""
    part = re.compile(rf"{re.escape(bare(name))}(?: \d+|(?: \d+)?_(?:re|im))")
    return [] if matches(name, headers) else [h for h in headers if part.fullmatch(bare(h))]


def resolve(columns: Columns, headers: Collection[str]) -> Roles:
    def many(option: str, values: Iterable[str]) -> tuple[str, ...]:
        names = (_untagged(name, headers)[0] for name in _typed(values, headers))
        return tuple(
            header
            for name in names
            for header in _matrix(name, headers) or [match_one(option, name, headers)]
        )

    def one(option: str, value: str | None) -> str | None:
        found = set(many(option, [value or ""]))
        if len(found) > 1:
            raise DiscoverError(f"{option} takes one column, not {listed(sorted(found))}")
        return found.pop() if found else None

    choice = Roles(
        time=one("--time", columns.time),
        run=one("--run", columns.run),
        observe=tuple(dict.fromkeys(many("--observe", columns.observe))),
        input=tuple(dict.fromkeys(many("--input", columns.input))),
        context=tuple(dict.fromkeys(many("--context", columns.context))),
        error=many("--error", columns.error),
    )
    seen: dict[str, str] = {}
    for name, role in choice.roles():
        # A setting such as a mass can also be what tells the runs apart.
        if seen.setdefault(name, role) != role and (seen[name], role) != ("run", "context"):
            raise DiscoverError(
                f"{quoted(name)} is named as both {seen[name]} and {role}; give it one role"
            )
    return choice
