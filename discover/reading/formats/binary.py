"""NumPy, MATLAB, Parquet and WAV files, each through its library. Nothing is unpickled."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pandas as pd

from discover.grammar.errors import DiscoverError
from discover.reading.formats.files import File, check_unpacked
from discover.reading.table import check_bytes, check_size

_MATLAB_BYTES = {"sparse": 0, "logical": 1, "uint8": 1, "int16": 2, "uint16": 2, "single": 4}

# The libraries are slow to import and seldom needed, so each is imported where it is used.


def numpy_tree(file: File, stream: IO[bytes]) -> Any:
    loaded = np.load(stream, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"": loaded}
    check_unpacked(file, stream)
    return {name: _member(loaded, name) for name in loaded.files}


def _member(archive: Mapping[str, Any], name: str) -> Any:
    try:
        return archive[name]
    except ValueError:
        return None


def hdf5_tree(file: File, stream: IO[bytes]) -> Any:
    from discover.reading.formats import hdf5

    return hdf5.hdf5_tree(stream, file.label)


def matlab_tree(file: File, stream: Any) -> Any:
    from scipy.io import matlab

    if matlab.matfile_version(stream)[0] == 2:
        return hdf5_tree(file, stream)
    # scipy cannot list a file that holds objects, which loadmat passes over.
    with suppress(TypeError):
        listing = matlab.whosmat(stream)
        sizes = (math.prod(shape) * _MATLAB_BYTES.get(kind, 8) for _, shape, kind in listing)
        check_bytes(file.label, sum(sizes))
    with warnings.catch_warnings(action="ignore"):  # of objects, which are named as not read
        found = matlab.loadmat(stream, simplify_cells=True)

    def plain(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: plain(value) for key, value in node.items() if not key.startswith("__")}
        if isinstance(node, list):
            return [plain(item) for item in node]
        # Tables, timeseries and function handles come as subclasses of the array.
        return node if type(node) is np.ndarray or np.isscalar(node) else None

    return plain(found)


def parquet_frame(file: File, stream: IO[bytes]) -> pd.DataFrame:
    try:
        from pyarrow import parquet
    except ImportError as error:
        raise DiscoverError(
            f'{file.label} needs the Parquet reader; run pip install ".[parquet]"'
        ) from error
    stored = parquet.ParquetFile(stream)
    about = stored.metadata
    check_size(file.label, about.num_rows, about.num_columns)
    groups = map(about.row_group, range(about.num_row_groups))
    check_bytes(file.label, sum(group.total_byte_size for group in groups))
    frame: pd.DataFrame = stored.read().flatten().to_pandas()
    return frame


def wav_frame(file: File, stream: IO[bytes]) -> tuple[pd.DataFrame, str]:
    """The samples beside their times, and a note on both."""
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):  # of tags
        rate, samples = wavfile.read(stream)
    channels = math.prod(samples.shape[1:])
    check_size(file.label, len(samples), channels + 1)
    values = samples.reshape(len(samples), channels).astype(np.float64)
    if samples.dtype.kind != "f":
        full = 2.0 ** (8 * samples.itemsize - 1)
        values = values / full - (samples.dtype.kind == "u")
    names = ["amplitude"] if channels == 1 else [f"channel {n + 1}" for n in range(channels)]
    frame = pd.DataFrame(values, columns=names)
    frame.insert(0, "time (s)", np.arange(len(frame)) / int(rate))
    return frame, f"{file.label}: {rate} samples a second, as fractions of the full scale"
