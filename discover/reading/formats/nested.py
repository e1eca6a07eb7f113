"""Structs, groups and records as arrays with dotted names, and which of them are runs."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from string import digits
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from discover.reading.table import MIN_ROWS, printable
from discover.reading.times.clock import time_naming

Variables = dict[str, Any]
"""Arrays by name. None stands for something that is no plain array."""

_RUN = re.compile(
    r"((?:run|trial|shot|test|take|rep|repeat|exp|experiment|episode|traj|trajectory)s?"
    r"|id|identification|estimation|train|training|val|validation)[\W_]*\d*|\d+",
    re.IGNORECASE,
)
_PARENTS = re.compile(r"^(?:[^.\[\]]+\.)+(?=[^\W\d])(?![^(]*\)$)")


class _Leaf(NamedTuple):
    run: str
    """Empty for what all the runs share."""
    name: str
    value: Any


def vector(cells: Sequence[Any]) -> NDArray[Any] | None:
    """A list of numbers, of words or of equal lists as an array. None in it is a gap."""
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, list | np.ndarray):
        shape = np.shape(np.array(first, dtype=object))
        cells = [np.full(shape, np.nan) if cell is None else cell for cell in cells]
    try:
        return np.array(cells, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        if any(isinstance(cell, list | dict) or np.ndim(cell) for cell in cells):
            return None
        return np.array(["" if cell is None else str(cell) for cell in cells])


def runs_of(tree: Any) -> dict[str, Variables]:
    """The variables of each run, by the name of the part that holds it, or all under ''."""
    leaves = _with_cells_opened(list(_leaves(tree, "", "")))
    shared = {leaf.name: leaf.value for leaf in leaves if not leaf.run}
    runs: dict[str, Variables] = {}
    for leaf in leaves:
        if leaf.run:
            runs.setdefault(leaf.run, {})[leaf.name] = leaf.value
    if sum(map(_size, runs.values())) <= _size(shared):
        return {"": shared | dict.fromkeys(runs)}
    for name, own in runs.items():
        lengths = {length for value in own.values() for length in np.shape(value)}
        fits = {n: v if lengths >= set(np.shape(v)) else None for n, v in shared.items()}
        runs[name] = fits | own
    return runs


def without_parents(variables: Mapping[str, Any]) -> Variables:
    """'grid.x' as 'x', where no other array has that name."""
    short = {name: _PARENTS.sub("", name) for name in variables}
    taken = list(short.values())
    return {short[n] if taken.count(short[n]) == 1 else n: v for n, v in variables.items()}


def without_common_parent(variables: Mapping[str, Any]) -> Variables:
    """'data.t' and 'data.x' as 't' and 'x'."""
    parents = [
        match[0] if (match := _PARENTS.match(name)) else ""
        for name, value in variables.items()
        if np.size(value) >= MIN_ROWS
    ]
    common = "".join(os.path.commonprefix(parents).rpartition(".")[:2])  # noqa: RUF071
    short = {name: name.removeprefix(common) for name in variables}
    return {n if short[n] in variables else short[n]: v for n, v in variables.items()}


def side_by_side(arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Groups that each have a time, laid out as in a sheet: the time first, and gaps at the end."""
    clocks = {
        match[0]: name
        for name, array in arrays.items()
        if (match := _PARENTS.match(name)) and time_naming(name[match.end() :]) == 3
        if array.ndim == 1 and array.dtype.kind in "iuf" and len(array) >= MIN_ROWS
    }
    if len(clocks) < 2:
        return dict(arrays)
    rows = max(len(arrays[clock]) for clock in clocks.values())
    found = {}
    for parent, clock in clocks.items():
        length = len(arrays[clock])
        for name in (clock, *arrays):
            array = arrays[name]
            owner = max((each for each in clocks if name.startswith(each)), key=len, default="")
            if owner == parent and length in array.shape and array.dtype.kind in "biufc":
                array = array if len(array) == length else array.T
                gaps = np.full((rows - length, *array.shape[1:]), np.nan)
                found[name] = np.concatenate([array, gaps])
    return found | {name: array for name, array in arrays.items() if name not in found}


def _size(variables: Mapping[str, Any]) -> int:
    return sum(np.size(v) for v in variables.values() if v is not None and not isinstance(v, list))


def _leaves(node: Any, name: str, run: str) -> Iterator[_Leaf]:
    if isinstance(node, np.ndarray) and node.dtype.kind == "O":
        if node.ndim == 2:
            yield from _cell_matrix(node, name, run)
            return
        node = list(node) if node.ndim == 1 else None
    if isinstance(node, list) and node and isinstance(node[0], int | float | str):
        node = vector(node)
    if isinstance(node, dict):
        yield from _fields(node, name, run)
    elif not isinstance(node, list):
        yield _Leaf(run, name, node)
    elif len(node) == 1:
        yield from _leaves(node[0], name, run)
    elif node and all(isinstance(item, dict) for item in node):
        yield from _structs(node, name, run)
    elif all(np.ndim(item) == 0 for item in node if not isinstance(item, list)):
        yield _Leaf(run, name, vector(node))
    else:
        yield _Leaf(run, name, node)


def _cell_matrix(cells: NDArray[Any], name: str, run: str) -> Iterator[_Leaf]:
    """A run in each row and a quantity in each column, or the reverse if the lengths say so."""
    lengths = np.array([[max(np.shape(cell), default=1) for cell in row] for row in cells])
    if np.ptp(lengths, axis=1).any():
        cells, lengths = cells.T, lengths.T
    if np.ptp(lengths, axis=1).any():
        yield _Leaf(run, name, None)
        return
    for number, row in enumerate(cells, 1):
        for place, cell in enumerate(row, 1):
            yield from _leaves(cell, f"{name}_{place}", f"{run}{name}{{{number},:}}")


def _fields(struct: Mapping[str, Any], name: str, run: str) -> Iterator[_Leaf]:
    numbered = [k for k, v in struct.items() if isinstance(v, dict) and _RUN.fullmatch(k)]
    if "values" in struct and "dimensions" in struct:  # one of Simulink's signals
        yield from _leaves(struct["values"], _title(struct) or f"{name}.values", run)
        return
    for key, value in struct.items():
        path = f"{name}.{printable(key)}" if name else printable(key)
        if key in numbered and len(numbered) > 1:
            yield from _leaves(value, "", f"{run}.{path}" if run else path)
        else:
            yield from _leaves(value, path, run)


def _title(struct: Mapping[str, Any]) -> str:
    titles = (v for k, v in struct.items() if k.lower() in ("name", "label"))
    words = (str(v) for v in titles if isinstance(v, str | np.ndarray) and np.size(v) == 1)
    return printable(next(words, ""))


def _structs(structs: Sequence[Mapping[str, Any]], name: str, run: str) -> Iterator[_Leaf]:
    """An array of structs holds one row in each, one named signal in each, or one run in each."""
    sample = structs[:: len(structs) // 100 + 1]
    cells = [cell for struct in sample for cell in _cells(struct, "")]
    long = {key for key, value in cells if _is_long(value)}
    timed = {key for key, _ in cells if time_naming(_PARENTS.sub("", key)) > 1}
    if not long or (timed and not timed & long and len(structs) >= MIN_ROWS):
        columns: dict[str, list[Any]] = {}
        for row, struct in enumerate(structs):
            for key, value in _cells(struct, f"{name}." if name else ""):
                if key not in columns:
                    columns[key] = [None] * len(structs)
                columns[key][row] = value
        yield from (_Leaf(run, printable(key), vector(values)) for key, values in columns.items())
        return
    titles = [_title(struct) for struct in structs]
    titled = all(titles) and len(set(titles)) == len(titles)
    are_runs = any(
        _RUN.fullmatch(word) for word in (_PARENTS.sub("", name), titles[0].strip(digits))
    ) or (bool(timed & long) and not (titled and len(long - timed) == 1))
    titled = titled and not are_runs
    for number, (struct, title) in enumerate(zip(structs, titles, strict=True), 1):
        path = title if titled else f"{name}({number})"
        yield from _fields(struct, "", run + path) if are_runs else _fields(struct, path, run)


def _is_long(value: Any) -> bool:
    return (len(value) if isinstance(value, list) else np.size(value)) >= MIN_ROWS


def _cells(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield prefix + key, None if getattr(value, "size", 1) == 0 else value


def _with_cells_opened(leaves: Sequence[_Leaf]) -> list[_Leaf]:
    """Cell arrays that agree in their lengths, as t{k} and x{k} do, hold a run in each cell."""
    found, alike = [], dict[tuple[int, ...], list[_Leaf]]()
    for leaf in leaves:
        if not isinstance(leaf.value, list):
            found.append(leaf)
        elif all(isinstance(cell, np.ndarray) and _is_long(cell) for cell in leaf.value):
            alike.setdefault(tuple(max(cell.shape) for cell in leaf.value), []).append(leaf)
        else:
            found.append(leaf._replace(value=None))
    for lengths, group in alike.items():
        first = group[0]
        # A lone cell array of equal vectors is what MATLAB's textscan makes of columns.
        are_runs = len(group) > 1 or len(set(lengths)) > 1 or first.value[0].ndim > 1
        for leaf in group:
            for number, cell in enumerate(leaf.value, 1):
                run = f"{leaf.run}{first.name}{{{number}}}" if are_runs else leaf.run
                found.append(_Leaf(run, leaf.name if are_runs else f"{leaf.name} {number}", cell))
    return found
