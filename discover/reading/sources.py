"""Any source as tables, and several tables as one."""

import csv
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from discover.grammar.errors import DiscoverError
from discover.reading.formats.arrays import array_table, frame_table, load_variables
from discover.reading.formats.text import read_text
from discover.reading.formats.workbook import load_sheets, sheet_tables
from discover.reading.names import bare, folded, split_unit, units_differ
from discover.reading.records import Source
from discover.reading.side_by_side import split_side_by_side
from discover.reading.table import MAX_BYTES, Column, Table, check_size, quoted

Loaded = TypeVar("Loaded")
_ARRAY_FILES = {
    ".mat": "save it from MATLAB with -v7",
    ".npz": "save plain arrays with numpy.savez",
    ".npy": "save a plain array with numpy.save",
}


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


def variables_of(source: Source) -> Mapping[str, Any] | None:
    """The named arrays of a mapping or an array file."""
    if isinstance(source, Mapping):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and path.suffix.lower() in _ARRAY_FILES and os.access(path, os.R_OK):
        readable = path.is_file() and 0 < path.stat().st_size <= MAX_BYTES
        return (
            _unpack(load_variables, path, _ARRAY_FILES[path.suffix.lower()]) if readable else None
        )
    return None


def _load_one(source: Source, label: str) -> tuple[list[Table], list[str]]:
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source))
    if isinstance(source, pd.DataFrame | pd.Series):
        return [frame_table(pd.DataFrame(source), label)], []
    if not isinstance(source, Mapping | np.ndarray):
        raise DiscoverError(
            f"{label} is a {type(source).__name__}; give a path, a DataFrame, a dict or an array"
        )
    variables = source if isinstance(source, Mapping) else {"": source}
    table, notes = array_table(variables, label, from_file=False)
    return [table], notes


def _load_file(path: Path) -> tuple[list[Table], list[str]]:
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            raise DiscoverError(f"{path} is a folder; name the files in it")
        if path.stat().st_size > MAX_BYTES:
            raise DiscoverError(f"{path.name} is over 1 GB; thin it or take a stretch of it")
        if path.is_file() and not path.stat().st_size:
            raise DiscoverError(f"{path.name} is empty; export the measurements again")
        if suffix in (".xlsx", ".xlsm", ".xls"):
            return sheet_tables(path.name, _unpack(load_sheets, path, "save it as .xlsx or CSV"))
        if suffix in _ARRAY_FILES:
            variables = _unpack(load_variables, path, _ARRAY_FILES[suffix])
            table, notes = array_table(variables, path.name, from_file=True)
        else:
            table, notes = read_text(path)
    except OSError as error:
        raise DiscoverError(f"cannot open {path}: {error.strerror}; check the path") from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise DiscoverError(
            f"{path.name} is not a table of text cells; look for a quote that is never closed"
        ) from error
    return [table], notes


def _unpack(loader: Callable[[Path], Loaded], path: Path, fix: str) -> Loaded:
    try:
        return loader(path)
    except (DiscoverError, PermissionError):
        raise
    except Exception as error:  # the libraries raise a dozen kinds for a damaged file
        raise DiscoverError(
            f"{path.name} is damaged, or not a {path.suffix} file that can be read; {fix}"
        ) from error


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
