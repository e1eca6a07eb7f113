"""Arrays whose samples have a shape: fields on sites or modes, many objects, and images."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.columns import Columns
from discover.evaluators.dataset import Axis, Channel, Dataset, Floats, Run
from discover.grammar.errors import DiscoverError
from discover.reading.formats.arrays import is_real
from discover.reading.formats.netcdf import is_xarray, xarray_variables
from discover.reading.layouts.axes import (
    FEWEST_SITES,
    Arrays,
    Frame,
    frame_of,
    positions_of,
    repeats_first,
    without_meshes,
)
from discover.reading.layouts.images import image_reading
from discover.reading.names import folded, match_one, matches, split_list, split_unit, symbols
from discover.reading.records import ColumnRole, Reading, Source
from discover.reading.sources import variables_of
from discover.reading.table import check_rows, listed, quoted

_PARTS, _MOST_PARTS = "xyz", 4
_FEWEST_SNAPSHOTS = 4
"""Many sites or objects make up for few rows."""
_SOLVERS = 1e-4
"""An imaginary part this much smaller than the real one is the error of a spectral solver."""


@dataclass
class _Sorted:
    """Every array with a leading axis of runs, by what it is."""

    observed: dict[str, Floats] = field(default_factory=dict)
    inputs: dict[str, Floats] = field(default_factory=dict)
    context: dict[str, Floats] = field(default_factory=dict)
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)


def _names(option: str, typed: Sequence[str], known: Sequence[str]) -> list[str]:
    parts = (name for text in typed for name in split_list(text, lambda n: matches(n, known)))
    return [match_one(option, name, known) for name in parts]


def _sample(frame: Frame, name: str, array: NDArray[Any]) -> dict[str, tuple[Floats, list[str]]]:
    """An array as (run, row, ...) with its axes' names. Several, if it holds vectors."""
    for rows in frame.along_time(array):
        tail, ring = rows.shape[2:], [axis.name for axis in frame.ring]
        if frame.ring and frame.ring[0].kind == "modes":
            if np.iscomplexobj(rows) and tail == frame.shape:
                return {name: (np.stack([rows.real, -rows.imag], axis=-1), ring)}
            if tail == (*frame.shape, 2):
                return {name: (rows, ring)}
        elif frame.ring and tail == frame.shape and not np.iscomplexobj(rows):
            return {name: (rows, ring)}
        if np.iscomplexobj(rows) and tail == frame.shape:
            return {f"{name}_re": (rows.real, ring), f"{name}_im": (rows.imag, ring)}
        if (
            frame.ring
            and tail[:-1] == frame.shape
            and tail[-1] <= _MOST_PARTS
            and rows.dtype.kind != "c"
        ):
            parts = np.moveaxis(rows, -1, 0)
            return {
                f"{name}_{place}" * (len(parts) > 1) or name: (each, ring)
                for place, each in enumerate(parts, 1)
            }
        if not tail:
            return {name: (rows.real, [])}
        if frame.objects and tail[0] == len(frame.objects.values) and not np.iscomplexobj(rows):
            if len(tail) == 1:
                return {name: (rows, [frame.objects.name])}
            if len(tail) == 2 and tail[1] <= len(_PARTS):
                along = zip(_PARTS, np.moveaxis(rows, -1, 0), strict=False)
                return {f"{name}_{part}": (each, [frame.objects.name]) for part, each in along}
    return {}


def _setting(frame: Frame, array: NDArray[Any]) -> Floats | None:
    """A context as (run,) or (run, object)."""
    count = len(frame.objects.values) if frame.objects else -1
    if np.iscomplexobj(array) or not np.isfinite(array).all():
        return None
    if array.shape in ((count,), (frame.runs, count)):
        return np.broadcast_to(array, (frame.runs, count))
    if array.size == 1 or array.shape in ((frame.runs,), (frame.runs, 1)):
        return np.broadcast_to(array.ravel(), (frame.runs,))
    return None


def _sort(frame: Frame, arrays: Mapping[str, NDArray[Any]], columns: Columns) -> _Sorted:
    known, found = list(arrays), _Sorted()
    observe = _names("--observe", columns.observe, known)
    inputs = _names("--input", columns.input, known)
    context = _names("--context", columns.context, known)
    for name, array in arrays.items():
        if name in frame.used:
            continue
        samples = {} if name in context else _sample(frame, name, array)
        for own, (values, axes) in samples.items():
            if axes and observe and name not in (*observe, *inputs):
                found.unused[own] = "not named in --observe"
                continue
            table = found.observed if axes and name not in inputs else found.inputs
            table[own], found.axes[own] = values, tuple(axes)
        if not samples and (setting := _setting(frame, array)) is not None:
            found.context[name] = setting
            found.axes[name] = (frame.objects.name,) if frame.objects and setting.ndim > 1 else ()
        elif not samples:
            found.unused[name] = f"its shape {array.shape} fits neither the times nor an axis"
    return found


def field_reading(
    frame: Frame, arrays: Mapping[str, NDArray[Any]], columns: Columns
) -> Reading | None:
    modes = bool(frame.ring) and frame.ring[0].kind == "modes"
    real = {
        n: a.real
        for n, a in arrays.items()
        if a.dtype.kind == "c" and not modes
        if is_real(a, _SOLVERS)
    }
    found = _sort(frame, {**arrays, **real}, columns)
    if not found.observed:
        return None
    notes = [f"{quoted(name)} is stored as complex, but is real" for name in real]
    ring = tuple(axis.name for axis in frame.ring)
    if frame.ring and frame.ring[0].kind == "sites":
        on_ring = [name for name, axes in found.axes.items() if axes == ring]
        for place, axis in enumerate(frame.ring):
            if (np.diff(axis.values) < 0).any():
                order, axis = np.argsort(axis.values), replace(axis, values=(*sorted(axis.values),))
                notes.append(f"the sites of {quoted(axis.name)} were put in rising order")
                frame.ring[place] = axis
                for table in (found.observed, found.inputs):
                    table |= {n: table[n].take(order, 2 + place) for n in on_ring if n in table}
            fields = {name: found.observed[name] for name in on_ring if name in found.observed}
            if fields and repeats_first(fields, axis, 2 + place):
                notes.append(f"the last site of {quoted(axis.name)} repeats the first: left out")
                frame.ring[place] = replace(axis, values=axis.values[:-1])
                for table in (found.observed, found.inputs):
                    table |= {n: np.delete(table[n], -1, 2 + place) for n in on_ring if n in table}
    tables = (found.observed, found.inputs, found.context)
    symbol = symbols([name for table in tables for name in table])
    observed, inputs, context = (
        tuple(
            Channel(n, symbol[n], split_unit(n)[1], shape=v.shape[lead:], axes=found.axes[n])
            for n, v in table.items()
        )
        for table, lead in zip(tables, (2, 2, 1), strict=True)
    )
    runs = []
    for run, times in enumerate(frame.times):
        own = [{n: np.array(v[run], np.float64, order="C") for n, v in t.items()} for t in tables]
        # A field's sites may have gaps. Modes and objects are followed only in whole rows.
        for name, values in (*own[0].items(), *own[1].items()):
            values[np.isinf(values)] = np.nan
            if modes or found.axes[name] != ring:
                values[np.isnan(values).reshape(len(times), -1).any(axis=1)] = np.nan
        runs.append(Run(times, own[0], own[1], {}, {n: v.tolist() for n, v in own[2].items()}))
    if gaps := sum(int((~run.complete).sum()) for run in runs):
        notes.append(f"{gaps} rows lack some value, and are kept as gaps")
    axes: list[Axis] = [*frame.ring, *([frame.objects] if frame.objects else [])]
    clock = Channel(frame.time, "t", split_unit(frame.time)[1]) if frame.time else None
    dataset = Dataset(tuple(runs), clock, observed, inputs, context, "fields", tuple(axes))
    roles = [ColumnRole(n, "time" if n == frame.time else "axis", "", "") for n in frame.used]
    for role, group in (("observed", observed), ("input", inputs), ("context", context)):
        roles += [ColumnRole(channel.name, role, channel.unit, "") for channel in group]
    roles += [ColumnRole(name, "set aside", "", why) for name, why in found.unused.items()]
    for axis in axes:
        if along := [channel.name for channel in observed if axis.name in channel.axes]:
            notes.append(f"{listed(along)}: on the {len(axis.values)} {axis.kind} {axis.name}")
    if frame.objects and frame.objects.name not in arrays and not columns.layout:
        notes.append("if that axis counts runs and not objects, give --layout series")
    return Reading(dataset, tuple(roles), tuple(notes), None)


def arrays_of(source: Source) -> list[tuple[str, Arrays]]:
    """The arrays of numbers in each part of a source. None, unless one has several dimensions."""
    parts = {"the data": xarray_variables(source)} if is_xarray(source) else variables_of(source)
    return [(label, _numeric(variables)) for label, variables in parts.items() or [("", {})]]


def _numeric(variables: Mapping[str, Any]) -> Arrays:
    if not any(len(getattr(v, "shape", ())) > 1 for v in variables.values()):
        return {}
    return {
        str(name): array
        for name, value in variables.items()
        if not isinstance(value, np.ma.MaskedArray | str) and value is not None
        if (array := np.asarray(value)).dtype.kind in "biufc" and array.size
    }


def _one(label: str, arrays: Arrays, columns: Columns) -> Reading | None:
    shaped = [name for name, array in arrays.items() if np.squeeze(array).ndim > 1]
    typed = (n for text in columns.observe for n in split_list(text, lambda n: matches(n, shaped)))
    if columns.observe and not any(matches(name, shaped) for name in typed):
        return None
    pointed = len({"ra", "dec", "zoom"} & {folded(split_unit(name)[0]) for name in arrays}) > 1
    if columns.layout == "images" or (pointed and not columns.layout):
        return image_reading(arrays, label, columns) if arrays else None
    arrays = without_meshes(arrays)
    if columns.positions and shaped:
        places, unit = positions_of(columns)
        if not any(len(places) in arrays[name].shape for name in shaped):
            raise DiscoverError(
                f"--positions gives {len(places)} places, and no array has as many columns"
            )
        arrays = {"x" + f" ({unit})" * bool(unit): places, **arrays}
    frame = frame_of(arrays, label, columns)
    return field_reading(frame, arrays, columns) if frame else None


def read_shaped(parts: Sequence[tuple[str, Arrays]], columns: Columns) -> Reading | None:
    """None if the sources are plain tables."""
    if not parts or (first := _one(*parts[0], columns)) is None:
        return None
    return as_runs(first, (_one(*part, columns) for part in parts[1:]), columns)


def as_runs(first: Reading, others: Iterable[Reading | None], columns: Columns) -> Reading:
    runs, dataset = list(first.dataset.runs), first.dataset
    for number, other in enumerate(others, 2):
        if other is None or vars(other.dataset) | {"runs": ()} != vars(dataset) | {"runs": ()}:
            raise DiscoverError(
                f"source {number} differs from the first in its arrays, sites or objects; "
                "give all the data the same ones"
            )
        runs += other.dataset.runs
    rows = sum(int(run.complete.sum()) for run in runs)
    sites = max(math.prod(channel.shape) for channel in dataset.observed)
    if not (columns.lenient or (rows >= _FEWEST_SNAPSHOTS and sites >= FEWEST_SITES)):
        check_rows(rows)
    return replace(first, dataset=replace(dataset, runs=tuple(runs)))
