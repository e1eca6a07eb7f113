"""Any source as tables, and several tables as one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discover.grammar.errors import DiscoverError
from discover.reading.formats.arrays import array_table, frame_table
from discover.reading.formats.loader import tables_at, variables_at
from discover.reading.formats.nested import without_parents
from discover.reading.names import bare, folded, split_unit, units_differ
from discover.reading.records import Source
from discover.reading.side_by_side import split_side_by_side
from discover.reading.table import Column, Table, check_size, printable, quoted


def load(sources: Sequence[Source]) -> tuple[list[Table], list[str]]:
    """One table for each file, sheet and run that stands beside another."""
    if not sources:
        raise DiscoverError("no data was given; name a file, or pass a DataFrame or arrays")
    tables, notes = [], []
    for number, source in enumerate(sources, 1):
        found, said = _load_one(source, "the data" if len(sources) == 1 else f"source {number}")
        notes += said
        for table in found:
            runs = split_side_by_side(table)
            if len(runs) > 1:
                notes.append(f"{table.label}: {len(runs)} runs stand side by side")
            tables += runs
        check_size("the data", sum(map(len, tables)), len(tables[0].columns))
    return tables, notes


def variables_of(source: Source) -> dict[str, Mapping[str, Any]]:
    """The named arrays of a mapping, or of each run of an array file, by label."""
    if isinstance(source, Mapping):
        return {"the data": {printable(str(name)): value for name, value in source.items()}}
    found = variables_at(Path(source)) if isinstance(source, str | os.PathLike) else {}
    return {label: without_parents(variables) for label, variables in found.items()}


def _load_one(source: Source, label: str) -> tuple[list[Table], list[str]]:
    if isinstance(source, str | os.PathLike):
        return tables_at(Path(source))
    if isinstance(source, pd.DataFrame | pd.Series):
        table, notes = frame_table(pd.DataFrame(source), label)
    elif isinstance(source, Mapping | np.ndarray):
        variables = source if isinstance(source, Mapping) else {"": source}
        table, notes = array_table(variables, label, from_file=False)
    else:
        raise DiscoverError(
            f"{label} is a {type(source).__name__}; give a path, a DataFrame, a dict or an array"
        )
    return [table], notes


def stack(tables: Sequence[Table]) -> tuple[Table, dict[str, str]]:
    """The tables one under another, and for each column that some lack, one that lacks it."""
    if len(tables) == 1:
        return tables[0], {}
    pieces: dict[str, dict[int, Column]] = {}
    for part, table in enumerate(tables):
        for name, column in table.columns.items():
            others = [known for known in pieces if known not in table.columns]
            known = name if name in pieces else _same_column(name, others, table.label)
            pieces.setdefault(known, {})[part] = column
    lacking = {
        name: next(table.label for part, table in enumerate(tables) if part not in found)
        for name, found in pieces.items()
        if len(found) < len(tables)
    }
    lengths = [len(table) for table in tables]
    check_size("the data", sum(lengths), len(pieces))
    stacked = Table(
        {name: _joined(name, found, tables) for name, found in pieces.items()},
        np.concatenate([table.rows for table in tables]),
        np.repeat(np.arange(len(tables)), lengths),
        tuple(table.origins[0] for table in tables),
    )
    return stacked, lacking


def _same_column(name: str, known: Sequence[str], label: str) -> str:
    for other in known:
        if folded(bare(other)) == folded(bare(name)):
            if units_differ(split_unit(other)[1], split_unit(name)[1]):
                raise DiscoverError(
                    f"{label} has {quoted(name)} where earlier data has {quoted(other)}; "
                    "convert them to one unit"
                )
            return other
    return name


def relabelled(column: Column, labels: Sequence[str]) -> Column:
    """A column of text, numbered by a list that holds all of its labels."""
    if not column.labels:
        return column
    place = {label: number for number, label in enumerate(labels)}
    numbers = np.array([*map(place.__getitem__, column.labels), np.nan])
    values = numbers[np.nan_to_num(column.values, nan=-1).astype(int)]
    return replace(column, values=values, labels=tuple(labels))


def _joined(name: str, found: Mapping[int, Column], tables: Sequence[Table]) -> Column:
    labels = tuple(dict.fromkeys(label for column in found.values() for label in column.labels))
    found = {part: relabelled(column, labels) for part, column in found.items()}
    values = np.concatenate(
        [
            found[part].values if part in found else np.full(len(table), np.nan)
            for part, table in enumerate(tables)
        ]
    )
    filled = {part: c for part, c in found.items() if c.problem or not np.isnan(c.values).all()}
    first = next(iter((filled or found).values()))
    problems = [column.problem for column in filled.values() if column.problem]
    problems += [
        f"{tables[part].label}: {quoted(name)} holds another kind of value or unit than in "
        "earlier data; write them all the same way"
        for part, column in filled.items()
        if (column.kind == "text", column.is_stamp) != (first.kind == "text", first.is_stamp)
        or units_differ(column.unit, first.unit)
    ]
    return replace(first, values=values, problem=problems[0] if problems else "")
