"""DataFrames, and arrays from Python, .mat, .npz and .npy."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discover.grammar.errors import DiscoverError
from discover.reading.cells import as_text, to_column
from discover.reading.names import distinct_names, split_unit
from discover.reading.table import MAX_BYTES, Origin, Table, check_size, listed, quoted


def frame_table(frame: pd.DataFrame, label: str) -> Table:
    """Rows are numbered from 0, as `iloc` counts them."""
    check_size(label, *frame.shape)
    names = [_header(name, place) for place, name in enumerate(frame.columns)]
    series = [frame.iloc[:, place] for place in range(frame.shape[1])]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        # Unnamed whole numbers only count the rows.
        if index.name is not None or index.dtype.kind in "Mmf":
            name = "index" if index.name is None else as_text(index.name)
            if name not in names:
                names.insert(0, name)
                series.insert(0, index.to_series())
    origin = Origin(label)
    columns = {
        name: to_column(cells.reset_index(drop=True), name, origin, None)
        for name, cells in zip(distinct_names(names), series, strict=True)
    }
    return Table.of(origin, columns, np.arange(len(frame)))


def _header(name: object, place: int) -> str:
    if isinstance(name, int | np.integer) and name == place:
        return f"column {place + 1}"
    text = " ".join(map(as_text, name)).strip() if isinstance(name, tuple) else as_text(name)
    return text or f"column {place + 1}"


def load_variables(path: Path) -> dict[str, Any]:
    """The variables of an array file. None stands for one that only unpickling could read."""
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat  # slow to import, and seldom needed

        found = loadmat(str(path), simplify_cells=True)
        variables: dict[str, Any] = {}
        for name, value in found.items():
            if isinstance(value, dict):
                variables |= {f"{name}.{field}": inner for field, inner in value.items()}
            elif not name.startswith("__"):
                variables[name] = None if isinstance(value, list) else value
        return variables
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        if sum(member.file_size for member in loaded.zip.infolist()) > MAX_BYTES:
            raise DiscoverError(f"{path.name} unpacks to over 1 GB; keep fewer rows or arrays")
        return {name: _member(loaded, name) for name in loaded.files}


def _member(archive: Mapping[str, Any], name: str) -> Any:
    try:
        return archive[name]
    except ValueError:
        return None


def array_table(
    variables: Mapping[str, Any], label: str, *, from_file: bool
) -> tuple[Table, list[str]]:
    """A file may hold other arrays beside the measurements; in a mapping they are a mistake."""
    arrays: dict[str, NDArray[Any]] = {}
    scalars, unusable = [], []
    one_row = not from_file and all(
        _as_array(v).shape == () != np.shape(v) for v in variables.values()
    )
    for name, value in variables.items():
        array = _as_array(value).ravel() if one_row else _as_array(value)
        if array.dtype.names and array.ndim == 1:
            arrays |= {field: array[field] for field in array.dtype.names}
        elif array.size == 1 and array.dtype.kind in "biuf" and not one_row:
            scalars.append(f"{name} = {array.item():.10g}")
        elif array.ndim in (1, 2) and array.size and not (from_file and array.dtype.kind == "O"):
            arrays[str(name)] = array
        else:
            unusable.append(name or "the array")
    if not arrays:
        held = f" (only {listed([*unusable, *scalars])})" if variables else ""
        raise DiscoverError(
            f"{label} holds no plain vector or matrix of numbers{held}; "
            "save each quantity as a vector, not in a cell array or object"
        )
    rows = _row_count(list(arrays.values()))
    misfits = [name for name, array in arrays.items() if rows not in array.shape]
    if misfits and not from_file:
        raise DiscoverError(
            f"{label}: {quoted(misfits[0])} has {len(arrays[misfits[0]])} rows and others have "
            f"{rows}; give arrays of one length, with NaN for gaps"
        )
    fitting = {name: array for name, array in arrays.items() if name not in misfits}
    check_size(label, rows, sum(array.size // rows for array in fitting.values()))
    notes = []
    columns: list[pd.Series[Any]] = []
    for name, array in fitting.items():
        if len(array) != rows:
            array = array.T
            notes.append(f"{label}: each row of {quoted(name or 'the array')} is a column here")
        stem, unit = split_unit(name or "column")
        block = array.reshape(rows, -1).astype(array.dtype.newbyteorder("="), copy=False)
        for place, values in enumerate(block.T, 1):
            header = f"{stem} {place}" + (f" ({unit})" if unit else "")
            columns.append(pd.Series(values, name=name if name and array.ndim == 1 else header))
    for what, names in [
        ("single numbers, not used", scalars),
        (f"not {rows} rows long, not used", misfits),
        ("not plain vectors or matrices, not used", unusable),
    ]:
        if names:
            notes.append(f"{label}: {what}: {listed(names)}")
    return frame_table(pd.concat(columns, axis=1), label), notes


def _as_array(value: Any) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf":
        value = np.where(value.mask, np.nan, value.data)
    try:
        return np.squeeze(np.asarray(value))
    except ValueError:  # lists of unequal length
        return np.empty(0)


def _row_count(arrays: list[NDArray[Any]]) -> int:
    """The length that accounts for the most numbers; a lone matrix is longer than it is wide."""
    sizes: Counter[int] = Counter()
    for array in arrays:
        for length in set(array.shape):
            sizes[length] += array.size
    return max(sizes, key=lambda length: (sizes[length], length))
