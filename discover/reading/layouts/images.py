"""A stack of images of the sky, with the settings that each was taken at."""

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.axes import Arrays, times_of
from discover.reading.names import folded, split_unit
from discover.reading.records import ColumnRole, Reading
from discover.reading.table import quoted

SETTINGS = {"ra": None, "dec": None, "zoom": None, "roll": 0, "band": 0, "east": 0, "north": 0}
"""Each with its default. Angles are in degrees, and `zoom` is the focal length in pixels."""


def image_reading(arrays: Arrays, label: str, columns: Columns) -> Reading | None:
    name, images = max(arrays.items(), key=lambda item: item[1].size)
    if images.ndim < 3:
        return None
    if images.ndim > 3 or np.iscomplexobj(images):
        raise DiscoverError(
            f"{label}: {quoted(name)} must be real, with the axes (image, row, column); "
            "give each colour as an image of its own, with its 'band'"
        )
    time, times = times_of(arrays, columns) or (None, None)
    if times is not None and images.shape[:1] != times.shape == images.shape[2:]:
        images = np.moveaxis(images, -1, 0)  # as MATLAB stacks them
    if times is None or times.shape != images.shape[:1] or not np.isfinite(times).all():
        raise DiscoverError(f"{label} needs a vector 't' with the time of each image, or --dt")
    headers = {folded(split_unit(header)[0]): header for header in arrays}
    inputs = {}
    for setting, default in SETTINGS.items():
        values = np.ravel(arrays[headers[setting]] if setting in headers else default or 0)
        absent = default is None and setting not in headers
        if absent or len(values) not in (1, len(times)) or not np.isfinite(values).all():
            raise DiscoverError(
                f"{label} needs {quoted(setting)}: one number, or one for each image"
            )
        inputs[setting] = np.broadcast_to(values, times.shape).astype(np.float64)
    if (inputs["zoom"] <= 0).any() or not np.isin(inputs["band"], range(8)).all():
        raise DiscoverError(f"{label}: 'zoom' must be above zero, and 'band' a number from 0 to 7")
    if (np.abs(inputs["dec"]) > 90).any():
        raise DiscoverError(f"{label}: 'dec' must lie between -90 and 90 degrees")
    pixels = images.astype(np.float64)
    # A pixel that is exactly zero in every image lies behind the mask.
    pixels[:, ~np.nan_to_num(pixels).any(axis=0)] = np.nan
    if np.isnan(pixels).all() and not columns.lenient:
        raise DiscoverError(f"{label}: every pixel of {quoted(name)} is zero or missing")
    run = Run(times, {name: np.where(np.isinf(pixels), np.nan, pixels)}, inputs)
    dataset = Dataset(
        (run.take(np.argsort(times, kind="stable")),), Channel(time, "t") if time else None,
        (Channel(name, "image", shape=images.shape[1:]),),
        tuple(Channel(setting, setting) for setting in SETTINGS), layout="images",
    )  # fmt: skip
    roles = {headers.get(setting): "input" for setting in SETTINGS} | {
        time: "time",
        name: "observed",
    }
    account = (
        ColumnRole(n, roles.get(n, "set aside"), "", "" if n in roles else "not a camera's setting")
        for n in arrays
    )
    note = f"read as {len(times)} images of the sky, {images.shape[2]} by {images.shape[1]} pixels"
    return Reading(dataset, tuple(account), (note,), None)
