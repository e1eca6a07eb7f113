"""A path as tables or named arrays, by its extension."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import pandas as pd

from discover.grammar.errors import DiscoverError
from discover.reading.formats import binary
from discover.reading.formats.arrays import array_table, frame_table
from discover.reading.formats.encoding import decoded
from discover.reading.formats.files import File, NotATable, files_at, refusing_damage
from discover.reading.formats.json_text import json_tree
from discover.reading.formats.nested import Variables, runs_of, without_common_parent
from discover.reading.formats.netcdf import netcdf_tree
from discover.reading.formats.parts import Loaded, as_runs, largest_alike
from discover.reading.formats.sheets import SIGNATURES, load_sheets
from discover.reading.formats.text import read_text
from discover.reading.formats.workbook import sheet_tables
from discover.reading.table import check_size, listed

_ARRAYS: dict[str, tuple[Callable[[File, IO[bytes]], Any], str]] = {
    ".mat": (binary.matlab_tree, "save it from MATLAB again, or from Octave with -v7"),
    ".npz": (binary.numpy_tree, "save plain arrays with numpy.savez"),
    ".npy": (binary.numpy_tree, "save a plain array with numpy.save"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), (binary.hdf5_tree, "write it again, and close it")),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), (netcdf_tree, "write it as netCDF-4 or classic")),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_PARQUET = (".parquet", ".pq")
_TABLES = (".csv", ".tsv", ".dat", *_WORKBOOKS, *_PARQUET)
_JSON = (".json", ".jsonl", ".ndjson")
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table|meta)", re.IGNORECASE)


def tables_at(path: Path) -> Loaded:
    files = files_at(path)
    if len(files) == 1:
        return _tables(files[0])
    label = files[0].label.partition("/")[0]
    members = {file.label.partition("/")[2]: file for file in files}
    parts: dict[str, Loaded] = {}
    refused: dict[str, DiscoverError] = {}
    for name, file in members.items():
        try:
            parts[name] = _tables(file)
        except DiscoverError as error:
            refused[name] = error
        check_size(label, sum(len(t) for part in parts.values() for t in part.tables), 1)
    # A fault in a file of the same kind as those read must not cost a run unnoticed.
    kinds = {members[name].suffix for name in largest_alike(parts)} if parts else set()
    for name, fault in refused.items():
        if not isinstance(fault, NotATable) and (members[name].suffix in kinds or not parts):
            raise fault
    if not parts:
        raise NotATable(f"{label} holds no table (only {listed(members)}); pack the measurements")
    faults = {name: fault for name, fault in refused.items() if not isinstance(fault, NotATable)}
    tables, notes = as_runs(label, parts, "files", [n for n in members if n not in faults])
    return Loaded(tables, notes + [f"skipped a file: {fault}" for fault in faults.values()])


def variables_at(path: Path) -> dict[str, Variables]:
    """The named arrays of each run, by label. Empty if the path holds no array file."""
    found: dict[str, Variables] = {}
    files = files_at(path) if path.is_file() else []
    arrays = [file for file in files if file.suffix in _ARRAYS]
    # In an archive of tables, an array file holds their settings.
    for file in arrays if len(arrays) > sum(file.suffix in _TABLES for file in files) else []:
        with file.open() as stream:
            runs = _array_runs(file, stream) if _holds_arrays(file, stream) else {}
        found |= {_run_label(file, name): variables for name, variables in runs.items()}
    return found


def _holds_arrays(file: File, stream: IO[bytes]) -> bool:
    """MATLAB's `save -ascii` writes a table of text under the name .mat."""
    numbers = re.fullmatch(rb"[\s\d.eE+-]+", stream.read(16))
    stream.seek(0)
    return file.suffix in _ARRAYS and not numbers


def _tables(file: File) -> Loaded:
    with file.open() as stream:
        start = stream.read(8)
        stream.seek(0)
        if not start:
            raise NotATable(f"{file.label} is empty; export the measurements again")
        if _holds_arrays(file, stream):
            return _run_tables(file, _array_runs(file, stream))
        # Many instruments write text and call it .xls, so that a spreadsheet opens it.
        if file.suffix in _WORKBOOKS and start.startswith(SIGNATURES):
            with refusing_damage(file, "save it as .xlsx or CSV, without a password"):
                sheets = load_sheets(file, stream)
            return sheet_tables(file.label, sheets)
        if file.suffix in _PARQUET:
            with refusing_damage(file, "write it again"):
                frame = binary.parquet_frame(file, stream)
            return _frame_tables(file, frame, [])
        if file.suffix == ".wav":
            with refusing_damage(file, "save it as uncompressed PCM"):
                frame, note = binary.wav_frame(file, stream)
            return _frame_tables(file, frame, [note])
        return _text_tables(file, stream)


def _frame_tables(file: File, frame: pd.DataFrame, notes: list[str]) -> Loaded:
    table, more = frame_table(frame, file.label)
    return Loaded([table], notes + more)


def _text_tables(file: File, stream: IO[bytes]) -> Loaded:
    text, notes = decoded(file, stream)
    with text:
        start = text.read(200)
        text.seek(0)
        if _MARKUP.match(start):
            raise NotATable(
                f"{file.label} is HTML or XML; open it in a spreadsheet and save it as .xlsx or CSV"
            )
        if file.suffix in _JSON or re.match(r'\s*\{\s*"[^"]*"\s*:.*\}\s*\n\s*\{', start):
            with refusing_damage(file, "write a list of records, or a list for each column"):
                tree, more = json_tree(text.read(), file.label)
                runs = {name: without_common_parent(run) for name, run in runs_of(tree).items()}
            tables, said = _run_tables(file, runs)
            return Loaded(tables, notes + more + said)
        try:
            table, more = read_text(text, file.label)
        except (csv.Error, pd.errors.ParserError) as error:
            raise DiscoverError(
                f"{file.label} is not a table of text cells; look for a quote that is never closed"
            ) from error
    return Loaded([table], more + notes)


def _array_runs(file: File, stream: IO[bytes]) -> dict[str, Variables]:
    reader, fix = _ARRAYS[file.suffix]
    with refusing_damage(file, fix):
        runs = runs_of(reader(file, stream))
    if reader is binary.hdf5_tree:
        return {name: without_common_parent(run) for name, run in runs.items()}
    return runs


def _run_label(file: File, name: str) -> str:
    return f"{file.label}, {name}" if name else file.label


def _run_tables(file: File, runs: dict[str, Variables]) -> Loaded:
    parts = {}
    for name, variables in runs.items():
        table, notes = array_table(variables, _run_label(file, name), from_file=True)
        # The runs of one file leave out the same things, which need be said only once.
        parts[name] = Loaded([table], [n.replace(table.label, file.label, 1) for n in notes])
    tables, notes = as_runs(file.label, parts, "parts")
    return Loaded(tables, list(dict.fromkeys(notes)))
