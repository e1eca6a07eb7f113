"""HDF5 files, and the MATLAB v7.3 files that are written in it, as nested arrays."""

from dataclasses import dataclass
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

from discover.grammar.errors import DiscoverError
from discover.reading.names import split_unit
from discover.reading.table import check_bytes

_NODE_BYTES = 10_000
"""What a group or array counts for, since links let a small file hold any number of them."""


def hdf5_tree(stream: IO[bytes], label: str) -> Any:
    with h5py.File(stream, "r") as root:
        return _Walk(label).node(root, ())


def _attribute(node: Any, *names: str) -> str:
    value = next((node.attrs[name] for name in names if name in node.attrs), "")
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else ""


@dataclass
class _Walk:
    """None stands for what is not read: an object, or anything stored in another file."""

    label: str
    size: int = 0

    def node(self, node: Any, parents: tuple[Any, ...]) -> Any:
        self.size += _NODE_BYTES + getattr(node, "nbytes", 0)
        check_bytes(self.label, self.size)
        special = {"MATLAB_object_decode", "MATLAB_sparse", "MATLAB_empty"}
        if node in parents or special & set(node.attrs):
            return None
        if isinstance(node, h5py.Group):
            return self._group(node, (*parents, node))
        if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual or not node.size:
            return None
        return self._array(node, (*parents, node))

    def _group(self, group: Any, parents: tuple[Any, ...]) -> Any:
        found: dict[str, Any] = {}
        for name in group:
            if name in ("#refs#", "#subsystem#"):
                continue
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                found[name] = None
                continue
            unit = _attribute(group[name], "units", "unit", "Units", "Unit")
            named = unit and isinstance(group[name], h5py.Dataset) and not split_unit(name)[1]
            found[f"{name} ({unit})" if named else name] = self.node(group[name], parents)
        if "pandas_type" in group.attrs:
            return self._frame(group, found)
        if _attribute(group, "MATLAB_class") != "struct":
            return found
        if "MATLAB_fields" in group.attrs:
            order = [b"".join(letters).decode() for letters in group.attrs["MATLAB_fields"]]
            found = {name: found[name] for name in order if name in found} | found
        # An array of structs is stored as a struct of lists that have no class of their own.
        if found and all(
            isinstance(value, list) and "MATLAB_class" not in group[name].attrs
            for name, value in found.items()
        ):
            return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
        return found

    def _array(self, dataset: Any, parents: tuple[Any, ...]) -> Any:
        if h5py.check_string_dtype(dataset.dtype):
            return np.asarray(dataset.asstr("utf-8", "replace")[()], dtype=str)
        values: NDArray[Any] = np.asarray(dataset[()])
        if h5py.check_ref_dtype(dataset.dtype) is h5py.Reference:
            return [self.node(dataset.file[ref], parents) if ref else None for ref in values.flat]
        if values.dtype.names == ("real", "imag"):
            values = values["real"] + 1j * values["imag"]
        kind = _attribute(dataset, "MATLAB_class")
        if kind == "char":
            if values.ndim > 2:
                return None
            return np.squeeze(["".join(map(chr, row)) for row in np.atleast_2d(values.T)])
        return np.squeeze(values.T) if kind else values

    def _frame(self, group: Any, parts: dict[str, Any]) -> dict[str, Any]:
        """What pandas' `to_hdf` writes. Its own reader would unpickle the file's attributes."""
        if "axis0" not in parts or "axis1" not in parts:
            raise DiscoverError(
                f"{self.label} is a pandas store that only unpickling could read; "
                "save a DataFrame with to_parquet, or to_hdf(format='fixed')"
            )

        def typed(name: str, attribute: str) -> Any:
            kind = _attribute(group[name], attribute).partition(",")[0].rstrip("]")
            if not kind.startswith(("datetime64", "timedelta64")):
                return parts[name]
            return parts[name].view(f"{kind}]" if "[" in kind else f"{kind}[ns]")

        index, columns = typed("axis1", "kind"), {}
        for block in range(group.attrs["nblocks"]):
            values = typed(f"block{block}_values", "value_type")
            for place, name in enumerate(parts[f"block{block}_items"]):
                columns[name] = values[:, place] if np.ndim(values) == 2 else None
        frame = {str(name): columns[name] for name in parts["axis0"]}
        return frame if np.array_equal(index, np.arange(len(index))) else {"index": index} | frame
