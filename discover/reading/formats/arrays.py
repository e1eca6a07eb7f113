"""DataFrames and named arrays as tables."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discover.grammar.errors import DiscoverError
from discover.reading.cells import as_text, to_column
from discover.reading.formats.files import NotATable
from discover.reading.formats.nested import side_by_side, vector
from discover.reading.names import distinct_names, split_unit
from discover.reading.table import Origin, Table, check_size, listed, quoted
from discover.reading.times.stated import with_stated_time

_ROUNDING = 1e-6
"""An imaginary part that is this much smaller than the real one is what an FFT left behind."""


def is_real(values: NDArray[Any], share: float = _ROUNDING) -> bool:
    known = values[np.isfinite(values)]
    return bool(np.abs(known.imag).max(initial=0) <= share * np.abs(known.real).max(initial=0))


def frame_table(frame: pd.DataFrame, label: str) -> tuple[Table, list[str]]:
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
    origin, notes = Origin(label), []
    plain: list[tuple[str, pd.Series[Any]]] = []
    for name, cells in zip(names, series, strict=True):
        parts, note = _parts(name, cells.reset_index(drop=True))
        plain += parts.items()
        notes += [f"{label}: {quoted(name)} {note}"] * bool(note)
    check_size(label, len(frame), len(plain))
    columns = {
        name: to_column(cells, name, origin, None)
        for name, (_, cells) in zip(distinct_names([n for n, _ in plain]), plain, strict=True)
    }
    return Table.of(origin, columns, np.arange(len(frame))), notes


def _parts(name: str, cells: "pd.Series[Any]") -> tuple[dict[str, "pd.Series[Any]"], str]:
    """Complex numbers and lists need several columns. Also says what was done."""
    if cells.dtype == object and (first := cells.first_valid_index()) is not None:
        if isinstance(cells[first], list | np.ndarray):
            block = vector(cells.where(cells.notna(), None).tolist())
            if block is not None and block.ndim == 2:
                return {_tagged(name, f" {n}"): pd.Series(v) for n, v in enumerate(block.T, 1)}, ""
        elif pd.api.types.infer_dtype(cells.dropna()) == "complex":
            cells = cells.astype(complex)
    if cells.dtype.kind != "c":
        return {name: cells}, ""
    values = cells.to_numpy()
    if is_real(values):
        return {name: pd.Series(values.real)}, "is stored as complex, but is real"
    values = np.where(np.isfinite(values), values, complex(np.nan, np.nan))
    parts = {_tagged(name, "_re"): values.real, _tagged(name, "_im"): values.imag}
    note = f"is complex, and was read as its two parts {listed(parts)}"
    return {header: pd.Series(part) for header, part in parts.items()}, note


def _tagged(name: str, tag: str) -> str:
    stem, unit = split_unit(name)
    return stem + tag + (f" ({unit})" if unit else "")


def _header(name: object, place: int) -> str:
    if isinstance(name, int | np.integer) and name == place:
        return f"column {place + 1}"
    text = " ".join(map(as_text, name)).strip() if isinstance(name, tuple) else as_text(name)
    return text or f"column {place + 1}"


def array_table(
    variables: Mapping[str, Any], label: str, *, from_file: bool
) -> tuple[Table, list[str]]:
    """A file may hold other arrays beside the measurements; in a mapping they are a mistake."""
    arrays: dict[str, NDArray[Any]] = {}
    scalars, unusable = dict[str, float](), []
    one_row = not from_file and all(
        _as_array(v).shape == () != np.shape(v) for v in variables.values()
    )
    for name, value in variables.items():
        array = _as_array(value).ravel() if one_row else _as_array(value)
        if array.dtype.names and array.ndim == 1:
            for field in array.dtype.names:
                arrays[f"{name}.{field}" if field in arrays else field] = array[field]
        elif array.size == 1 and array.dtype.kind in "biuf" and not one_row:
            scalars[str(name)] = array.item()
        elif array.ndim in (1, 2) and array.size and not (from_file and array.dtype.kind == "O"):
            arrays[str(name)] = array
        else:
            unusable.append(name or "the array")
    singles = {name: f"{name} = {value:.10g}" for name, value in scalars.items()}
    if not arrays:
        held = f" (only {listed([*unusable, *singles.values()])})" if variables else ""
        raise NotATable(
            f"{label} holds no plain vector or matrix of numbers{held}; "
            "save each quantity as a vector, not in an object such as a MATLAB table"
        )
    arrays = side_by_side(arrays)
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
        if array.dtype.kind == "S":
            array = np.char.decode(array, errors="replace")
        block = array.reshape(rows, -1).astype(array.dtype.newbyteorder("="), copy=False)
        for place, values in enumerate(block.T, 1):
            header = _tagged(name or "column", f" {place}")
            columns.append(pd.Series(values, name=name if name and array.ndim == 1 else header))
    table, more = frame_table(pd.concat(columns, axis=1), label)
    table, said = with_stated_time(table, [(name, repr(x)) for name, x in scalars.items()])
    for what, names in [
        ("single numbers, not used", [s for n, s in singles.items() if quoted(n) not in str(said)]),
        (f"not {rows} rows long, not used", misfits),
        ("not plain vectors or matrices, not used", unusable),
    ]:
        if names:
            notes.append(f"{label}: {what}: {listed(names)}")
    return table, said + notes + more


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
