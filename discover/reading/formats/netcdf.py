"""netCDF files and xarray objects, whose arrays name their axes, as plain arrays."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from discover.grammar.errors import DiscoverError
from discover.reading.formats.files import File
from discover.reading.names import named, split_unit
from discover.reading.table import check_bytes, printable
from discover.reading.times.clock import time_naming

_RUNS = r"(?:run|trial|rep|replicate|member|ensemble|realization|sample|batch|experiment|case)s?"
_UNITLESS = ("", "1", "none", "dimensionless")


@dataclass(frozen=True, eq=False)
class _Variable:
    axes: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, Any]

    @property
    def unit(self) -> str:
        unit = self.attributes.get("units", "")
        return printable(unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit))

    @property
    def is_clock(self) -> bool:
        return self.values.dtype.kind in "Mm" or " since " in self.unit

    def unpacked(self) -> tuple[NDArray[Any], str]:
        """As the CF conventions say, with the unit. Dates become seconds from the first."""
        values, given = self.values, self.attributes
        if values.dtype.kind in "Mm":
            first = values.ravel()[0] if values.dtype.kind == "M" else np.timedelta64(0)
            return (values - first) / np.timedelta64(1, "s"), "s"
        if values.dtype.kind not in "iuf":
            return values, ""
        marks = [np.ravel(given[name]) for name in ("_FillValue", "missing_value") if name in given]
        if (gaps := np.isin(values, np.concatenate([[], *marks]))).any():
            values = np.where(gaps, np.nan, values)
        if "scale_factor" in given or "add_offset" in given:
            scale, offset = (
                np.ravel(given.get(*own))[0] for own in (("scale_factor", 1), ("add_offset", 0))
            )
            values = values * float(scale) + float(offset)
        unit = self.unit.partition(" since ")[0].strip()
        return values, unit * (unit.casefold() not in _UNITLESS)


def _plain(variables: Mapping[str, _Variable]) -> dict[str, Any]:
    """With the axes of every array in the order that the readers take: runs, time, and by name."""
    axes = sorted({axis for variable in variables.values() for axis in variable.axes})
    clocks = [a for a in axes if time_naming(a) == 3 or (a in variables and variables[a].is_clock)]
    order = dict.fromkeys([*named(_RUNS, axes), *clocks[:1], *axes])
    sizes = {a: n for v in variables.values() for a, n in zip(v.axes, v.values.shape, strict=True)}
    found: dict[str, Any] = {}
    for name, variable in variables.items():
        values, unit = variable.unpacked()
        values = values.transpose([variable.axes.index(a) for a in order if a in variable.axes])
        if name in clocks[:1] and time_naming(name) < 3:
            name = "time"
        if not (name in axes and named(_RUNS, [name])) and not re.search("_(bnds|bounds)$", name):
            single = [i for i, size in enumerate(values.shape) if size == 1 and values.ndim > 1]
            header = f"{name} ({unit})" if unit and not split_unit(name)[1] else name
            found[printable(header)] = values.squeeze(tuple(single))
    spaces = (a for a in axes if a not in variables and a not in (*clocks, *named(_RUNS, axes)))
    counted = (a for a in spaces if not any(v.axes == (a,) for v in variables.values()))
    return found | {
        printable(a): np.arange(float(sizes[a])) for a in counted if named("[xyz]", [a])
    }


def is_xarray(source: object) -> bool:
    return type(source).__module__.partition(".")[0] == "xarray"


def xarray_variables(source: Any) -> dict[str, Any]:
    """The named arrays of an xarray Dataset or DataArray."""
    data = source if isinstance(source, Mapping) else source.to_dataset(name=source.name or "u")
    return _plain(
        {
            str(name): _Variable(tuple(map(str, own.dims)), np.asarray(own.values), own.attrs)
            for name, own in data.variables.items()  # type: ignore[union-attr]
        }
    )


def netcdf_tree(file: File, stream: IO[bytes]) -> dict[str, Any]:
    classic = stream.read(3) == b"CDF"
    stream.seek(0)
    return _plain(_classic(stream) if classic else _in_hdf5(file, stream))


def _classic(stream: IO[bytes]) -> dict[str, _Variable]:
    from scipy.io import netcdf_file

    opened: Any = netcdf_file(stream, mmap=False)
    return {
        name: _Variable(
            own.dimensions, own.data.astype(own.data.dtype.newbyteorder("=")), own._attributes
        )
        for name, own in opened.variables.items()
    }


def _in_hdf5(file: File, stream: IO[bytes]) -> dict[str, _Variable]:
    """Only the root group, and nothing that is stored in another file."""
    import h5py

    found, size = {}, 0
    with h5py.File(stream, "r") as root:
        for name in root:
            own = root[name] if isinstance(root.get(name, getlink=True), h5py.HardLink) else None
            if not isinstance(own, h5py.Dataset) or own.external or own.is_virtual:
                continue
            if b"not a netCDF variable" in bytes(np.bytes_(own.attrs.get("NAME", b""))):
                continue
            check_bytes(file.label, size := size + own.nbytes)
            axes = [
                name
                if own.is_scale
                else axis[0].name.rpartition("/")[2]
                if len(axis)
                else f"{name} {i}"
                for i, axis in enumerate(own.dims)
            ]
            wanted = ("units", "_FillValue", "missing_value", "scale_factor", "add_offset")
            attributes = {key: own.attrs[key] for key in wanted if key in own.attrs}
            found[name] = _Variable(tuple(axes), np.asarray(own[()]), attributes)
    if not found:
        raise DiscoverError(
            f"{file.label} has no variable outside its groups; save one group alone"
        )
    return found
