"""Which vectors of an array file are its times, its sites or modes, and its objects."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.columns import Columns
from discover.evaluators.dataset import Axis, Floats
from discover.grammar.errors import DiscoverError
from discover.reading.names import bare, folded, match_one, named
from discover.reading.table import listed, quoted
from discover.reading.times.clock import time_naming

Arrays = Mapping[str, NDArray[Any]]
_MODES = ("k", "wavenumber", "wavenumbers")
OBJECTS = ("object", "objects", "particle", "particles", "body", "bodies")
_TIMES = ("tt", "tout", "tspan", "tvec")
"""What MATLAB scripts call their vector of times."""
SITES = (
    r"(?:[xyzr]|xx|pos|positions?|depths?|distances?|radius|heights?|altitude|elevation"
    r"|location|sites?|lon|lat|longitude|latitude)(?:[nuμmck]?m|px)?"
)
FEWEST_SITES, FEWEST_SENSORS = 16, 5
"""Along an axis that only its even steps give away, and along one that is named as a place."""
NUMBER, LENGTH = r"(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+)", r"[nuμµmck]?m|px|in|ft"
_SEAM = 3.0
"""How many times rougher than anywhere else a field may be where its ends meet."""


@dataclass(frozen=True, eq=False)
class Frame:
    time: str | None
    times: Floats
    """(run, row)."""
    ring: list[Axis]
    objects: Axis | None
    used: tuple[str, ...]
    """The arrays that these came from."""

    @property
    def runs(self) -> int:
        return len(self.times)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.ring)

    def along_time(self, array: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """The ways to see an array as (run, row, ...). MATLAB files often hold the time last."""
        runs, rows = self.times.shape
        if array.shape[:2] == (runs, rows):
            yield array
        if array.shape[:1] == (rows,) and (runs == 1 or array.ndim == 1):
            yield np.broadcast_to(array, (runs, *array.shape))
        if array.shape[-1:] == (rows,) and runs == 1:
            yield np.moveaxis(array, -1, 0)[None]


def times_of(arrays: Arrays, columns: Columns) -> tuple[str | None, Floats] | None:
    """The name of the time, and its values as (run, row) or (row,)."""
    if columns.dt is not None:
        return None, columns.dt * np.arange(float(len(max(arrays.values(), key=np.size))))
    if columns.time:
        name = match_one("--time", columns.time, arrays)
    elif (name := next((n for n in arrays if time_naming(n) == 3 or n in _TIMES), "")) == "":
        return None
    times = np.atleast_1d(np.squeeze(arrays[name])).real.astype(np.float64)
    return (name, times) if times.ndim <= 2 else None


def positions_of(columns: Columns) -> tuple[Floats, str]:
    """What --positions gives, and its unit."""
    typed = [
        text.strip() for texts in columns.positions for text in texts.split(",") if text.strip()
    ]
    found = [re.fullmatch(rf"([-+]?{NUMBER})\s*({LENGTH})?", text) for text in typed]
    units = {match[2] for match in found if match and match[2]}
    if not all(found) or len(units) > 1:
        raise DiscoverError(
            f"--positions takes numbers in one unit, such as 3,8,13, not {listed(typed)}"
        )
    places = np.array([float(match[1]) for match in found if match])
    if len(np.unique(places[np.isfinite(places)])) < max(len(places), FEWEST_SENSORS):
        raise DiscoverError(
            f"--positions takes {FEWEST_SENSORS} or more different places; with fewer, leave it out"
        )
    return places, "".join(units)


def without_meshes(arrays: Arrays) -> Arrays:
    """With vectors for coordinates that were spread over a grid, as meshgrid spreads them."""
    found, axes = dict(arrays), dict[str, int]()
    times = [name for name in arrays if time_naming(name) == 3 or name in _TIMES]
    for name in (name for name in (*named(SITES, arrays), *times) if arrays[name].ndim > 1):
        mesh = arrays[name]
        if name in times and not any(arrays[other].shape == mesh.shape for other in axes):
            continue
        for axis in (axis for axis, size in enumerate(mesh.shape) if 1 < size < mesh.size):
            line = np.moveaxis(mesh, axis, -1)[(0,) * (mesh.ndim - 1)]
            if _one_way(line) and (np.moveaxis(mesh, axis, -1) == line).all():
                found[name], axes[name] = line, axis
    shapes = {arrays[name].shape for name in axes}
    if len(shapes) == 1 and sorted(axes.values()) == list(range(len(shape := shapes.pop()))):
        order = [axes[name] for name in sorted(axes, key=lambda name: (name not in times, name))]
        for name, array in arrays.items():
            if name not in axes and array.shape[-len(shape) :] == shape:
                lead = array.ndim - len(shape)
                found[name] = array.transpose([*range(lead), *(lead + axis for axis in order)])
    return found


def check_rising(times: Floats, name: str | None, label: str) -> None:
    if (faults := ~(np.diff(times) > 0)).any():
        row = int(np.argwhere(faults)[0][-1]) + 1
        raise DiscoverError(f"{label}: the time {quoted(name)} does not rise at row {row}; sort it")


def is_uniform(values: NDArray[Any]) -> bool:
    steps = np.diff(values.real)
    return bool(len(steps) and steps[0] > 0 and np.allclose(steps, steps.mean(), rtol=1e-3, atol=0))


def _one_way(values: NDArray[Any]) -> bool:
    return len(values) > 3 and len(set(np.sign(np.diff(values.real * 1.0)))) == 1


def _ring(arrays: Arrays, vectors: Arrays, rows: int, label: str) -> list[Axis]:
    """Wavenumbers, or the sites that a larger array runs along beside the time."""
    for name, values in vectors.items():
        amplitudes = (a for a in arrays.values() if a.ndim > 2 or np.iscomplexobj(a))
        if folded(bare(name)) in _MODES and any(len(values) in a.shape for a in amplitudes):
            order = values / np.diff(values, prepend=0).min()
            if not (
                values[0] > 0 and np.allclose(order, order.round(), atol=1e-3) and order[0] > 0
            ):
                raise DiscoverError(
                    f"{label}: {quoted(name)} must be rising multiples of one wavenumber above zero"
                )
            return [Axis(name, "modes", tuple(values.astype(float).tolist()))]
    shape = max(arrays.values(), key=np.size).shape
    left = Counter(shape)
    left[rows] -= 1
    ring = []
    for name, values in sorted(vectors.items()):
        placed = bool(named(SITES, [name])) and len(values) >= FEWEST_SENSORS
        even = len(values) >= FEWEST_SITES and (is_uniform(values) or is_uniform(-values))
        if left[len(values)] > 0 and values.dtype.kind != "c" and (even or placed):
            if len(np.unique(values[np.isfinite(values)])) < len(values):
                if len(values) == rows:
                    continue
                raise DiscoverError(
                    f"{label}: as a field's axis, {quoted(name)} must hold each site once"
                )
            if len(values) == rows and not (even or _one_way(values)):
                continue
            left[len(values)] -= 1
            ring.append(Axis(name, "sites", tuple(values.astype(float).tolist())))
    return sorted(ring, key=lambda axis: -shape[::-1].index(len(axis.values)))


def frame_of(arrays: Arrays, label: str, columns: Columns) -> Frame | None:
    """None if nothing says that the arrays are more than columns."""
    if not arrays or (clock := times_of(arrays, columns)) is None:
        return None
    time, times = clock
    rows = times.shape[-1]
    vectors = {n: np.squeeze(a) for n, a in arrays.items() if n != time and np.squeeze(a).ndim == 1}
    numbered = next((n for n in arrays if folded(bare(n)) in OBJECTS and arrays[n].ndim == 1), None)
    ring = _ring(arrays, {n: v for n, v in vectors.items() if n != numbered}, rows, label)
    largest = max(arrays.values(), key=np.size)
    if not (ring or numbered or largest.ndim > 2) or rows not in largest.shape:
        return None
    rank = len(ring) + (bool(ring) and ring[0].kind == "modes" and not np.iscomplexobj(largest))
    by_run = largest.shape[1:2] == (rows,) and (
        largest.ndim > rank + 1 if ring else largest.ndim > 2
    )
    runs = len(times) if times.ndim == 2 else len(largest) if by_run else 1
    check_rising(times, time, label)
    used = (*([time] if time else []), *(axis.name for axis in ring))
    frame = Frame(time, np.broadcast_to(times, (runs, rows)), ring, None, used)
    tails = Counter(
        each.shape[2]
        for name, array in arrays.items()
        for each in list(frame.along_time(array))[:1]
        if name not in used
        and each.ndim > 2
        and not (ring and each.shape[2:][: len(ring)] == frame.shape)
    )
    if not (numbered or tails):
        return frame
    count = len(arrays[numbered]) if numbered else tails.most_common(1)[0][0]
    objects = Axis(numbered or "object", "objects", tuple(map(float, range(count))))
    return Frame(time, frame.times, ring, objects, (*used, *([numbered] if numbered else [])))


def repeats_first(fields: Mapping[str, Floats], axis: Axis, place: int) -> bool:
    """Whether an axis is a ring whose last site is its first again.

    Then the two agree but for noise, while they move, and the field is smooth across them.
    """
    if len(axis.values) <= FEWEST_SITES or not is_uniform(np.array(axis.values)):
        return False
    found = []
    for values in fields.values():
        near = np.moveaxis(np.take(values, [-4, -3, -2, -1, 0, 1, 2, 3], place), place, 0)
        near = near.reshape(8, -1)[:, np.isfinite(near).all(axis=0).ravel()]
        if not near.size or not near.std(axis=1).any():
            continue
        gap, across = near[4] - near[3], near[5] - near[2]
        noise = min(np.mean(np.diff(side, 3, axis=0) ** 2) for side in (near[:4], near[4:])) / 20
        moves = near[3:5].var(axis=1).min() > max(4 * noise, 1e-12 * near.var())
        bends = np.mean(np.diff(np.delete(near, 3, 0), 2, axis=0) ** 2, axis=1)
        smooth = bends[2] < _SEAM**2 * bends[[0, 4]].max()
        # Between two distinct sites, the field would change by a third of what it does across.
        steep = np.mean(across**2) > 4 * noise
        same = np.mean(gap**2) <= 1e-6 * np.mean((near[5] - near[4]) ** 2) or (
            steep and abs(gap @ across) < across @ across / 8 and np.mean(gap**2) < 4 * noise
        )
        found.append(bool(moves and smooth and same))
    return bool(found) and all(found)
