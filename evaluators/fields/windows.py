"""Runs of fields and objects as equal batches of rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import distance_transform_edt
from scipy.sparse.linalg import LinearOperator, cg

from discover.evaluators.dataset import Dataset, Floats, Ints, Mask, Run
from discover.evaluators.fields.scene import Scene
from discover.evaluators.fields.space import Space
from discover.grammar.expr import Expr

NODES = (1 - np.cos(np.pi * np.arange(6) / 5)) / 2
"""The shares of a row at which a known series is held. They fix a quintic."""
_PAUSE, _SUDDEN = 4.0, 10.0
_SMOOTHNESS, _FILLING_STEPS, _LEAST_WEIGHT = 3, 150, 0.03


def spline(times: Floats, values: Any, degree: int = 5) -> Any:
    order, degree = np.argsort(times), min(degree, len(times) - 1)
    return make_interp_spline(times[order], values[order], degree - (degree == 4))


def _interpolated(times: Floats, values: Any, when: Floats) -> Any:
    """`values` are (row, entry), and may have gaps."""
    known = np.isfinite(values).all(axis=1)
    if known.sum() < 2:
        return np.zeros((*when.shape, 1)) + np.nan_to_num(values[known.argmax()])
    seen, gap = times[known], int(np.diff(np.flatnonzero(known)).max())
    if gap > _PAUSE and len(seen) > 2 * gap:  # the noise of near rows would swing across it
        few = np.unique(np.r_[: len(seen) : gap // 2, len(seen) - 1])
        across = spline(seen[few], values[known][few], 3)(times.clip(seen.min(), seen.max()))
        return spline(times, np.where(known[:, None], values, across))(
            when.clip(times.min(), times.max())
        )
    return spline(seen, values[known])(when.clip(seen.min(), seen.max()))


def jumps(values: Floats) -> Floats:
    """(row - 1, entry): each step that is far larger than most and than those beside it, else 0."""
    steps = np.nan_to_num(np.diff(values, axis=0))
    sizes = np.pad(np.abs(steps), ((1, 1), (0, 0)))
    usual = np.maximum(np.maximum(sizes[:-2], sizes[2:]), np.median(sizes, axis=0))
    return np.asarray(steps * (sizes[1:-1] > _SUDDEN * usual) * (len(steps) > 2))


def filled(values: Floats) -> Floats:
    """With the gaps that make a run's values smoothest, along the time and every axis."""
    gaps = np.isnan(values)
    if not gaps.any() or gaps.all():
        return np.nan_to_num(values)
    weights = {}
    for axis, size in enumerate(values.shape):
        order = min(_SMOOTHNESS, size - 1)
        bends = np.diff(values, order, axis)
        known = bends[np.isfinite(bends)]
        weights[axis, order] = 1 / (
            (np.mean(known**2) if known.size else 0) + 1e-6 * np.nanvar(values) + 1e-300
        )

    def roughness(z: Floats) -> Floats:
        total = np.zeros_like(z)
        for (axis, order), weight in weights.items():
            padding = [(order * (i == axis),) * 2 for i in range(z.ndim)]
            bends = np.pad(np.diff(z, order, axis), padding)
            share = max(weight / max(weights.values()), _LEAST_WEIGHT)
            total += (-1) ** order * share * np.diff(bends, order, axis)
        return np.asarray(total[gaps])

    def within(missing: Any) -> Floats:
        z = np.zeros(values.shape)
        z[gaps] = missing
        return roughness(z)

    nearest = distance_transform_edt(gaps, return_distances=False, return_indices=True)
    found: Floats = values[*nearest]
    operator = LinearOperator((int(gaps.sum()),) * 2, within, dtype=np.float64)
    found[gaps] += cg(operator, -roughness(found), rtol=1e-7, maxiter=_FILLING_STEPS)[0]
    return found


class Windows:
    """Arrays are (row, window, ...). A short window repeats its last row, as its time goes on."""

    def __init__(
        self, scene: Scene, runs: Sequence[Run], owners: Sequence[int] = (), stride: int = 1
    ) -> None:
        """Only every `stride`-th row counts, but inputs are followed through all."""
        self.scene, self.whole, self.owners = scene, runs, np.array(owners or range(len(runs)))
        self.runs = [
            run.take(slice(None, None, max(min(stride, len(run) // 4), 1))) for run in runs
        ]
        self.lengths = np.array([len(run) for run in self.runs])
        beyond = np.arange(self.lengths.max())[:, None] + 1 - self.lengths
        self.shown: Mask = beyond <= 0
        last = np.array([np.diff(run.times[-2:]).sum() for run in self.runs])
        self.times = self.padded([run.times for run in self.runs]) + beyond.clip(0) * last
        self.context = {
            leaf: np.array([np.ravel(run.context[channel.name]) for run in runs], dtype=np.float64)
            for leaf, channel in zip(scene.contents.contexts, scene.context, strict=True)
        }
        self.count = runs[0].observed[scene.variables[0].name].shape[1] if scene.variables else 0
        """Of the objects."""
        self._memory: dict[Any, Any] = {}

    def padded(self, arrays: Sequence[Any]) -> Any:
        rows = np.arange(self.lengths.max())
        return np.stack([array[np.minimum(rows, len(array) - 1)] for array in arrays], axis=1)

    def remembered(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._memory[key] = make()
        return self._memory[key]

    @cached_property
    def samples(self) -> list[Floats]:
        """Each field's values, with any gaps filled."""
        return [
            self.padded([filled(r.observed[c.name]) for r in self.runs]) for c in self.scene.fields
        ]

    @cached_property
    def known(self) -> list[Mask]:
        return [
            self.padded([np.isfinite(run.observed[channel.name]) for run in self.runs])
            for channel in self.scene.fields
        ]

    def modes(self, field: int, space: Space) -> Any:
        return self.remembered((field, space), lambda: space.encode(self.samples[field]))

    @cached_property
    def objects(self) -> Floats:
        """(variable, row, window, object)."""
        tracks = [
            self.padded([r.observed[c.name] for r in self.runs]) for c in self.scene.variables
        ]
        for track in tracks:
            for period in periods(track, [span.period for span in self.scene.contents.spans]):
                track[:] = np.unwrap(track, period=period, axis=0)
        return np.array(tracks) if tracks else np.zeros((0, *self.times.shape, 0))

    @cached_property
    def differences(self) -> Floats:
        """(window, row, row): what takes the time derivative of a series."""
        found = np.zeros((len(self.runs), len(self.times), len(self.times)))
        for own, run in zip(found, self.runs, strict=True):
            if len(run) > 1:
                own[: len(run), : len(run)] = spline(run.times, np.eye(len(run)))(run.times, 1)
        return found

    def rate(self, values: Any) -> Any:
        """The time derivative of (row, window, entry)."""
        return (self.differences @ values.swapaxes(0, 1)).swapaxes(0, 1)

    def series(self, key: Any, values: Callable[[Run], Any], early: float | None = None) -> Any:
        """(row, node, window, entry): what `values` gives for each run, between its rows.

        With `early`, a jump stays one, and comes this share of a row before the row that shows it.
        """

        def between(run: Run, times: Floats) -> Any:
            own = values(run).reshape(len(run), -1)
            when = times[:, None] + np.diff(times, append=times[-1:])[:, None] * NODES
            if early is None:
                return _interpolated(run.times, own, when)
            steps = np.pad(jumps(own), ((1, 1), (0, 0)))
            inside = when + 1e-6 * (when.mean(axis=1, keepdims=True) - when)
            rows, stairs = np.searchsorted(run.times, inside, "right") - 1, steps.cumsum(axis=0)
            held = stairs[rows] + early * steps[rows + 1]
            return _interpolated(run.times, own - stairs[:-1], when) + held

        return self.remembered(
            (key, early), lambda: np.stack(list(map(between, self.whole, self.times.T)), axis=2)
        )

    def input(self, leaf: Expr, space: Space, early: float = 0.0) -> Any:
        """As a `series`. A field is held in modes."""
        name = self.scene.inputs[self.scene.contents.inputs.index(leaf)].name
        if leaf.op != "forcing":
            return self.series(leaf, lambda run: run.inputs[name], early)
        return self.series((leaf, space), lambda run: space.encode(_rows_filled(run.inputs[name])))

    def face(self, field: int, space: Space, axis: int, side: int) -> Any:
        """A field's outermost sites, as a `series`."""
        name = self.scene.fields[field].name

        def outermost(run: Run) -> Any:
            edge = np.take(run.observed[name], [-side], axis + 1)
            return space.face(_rows_filled(edge), axis, side)

        return self.series((field, space, axis, side), outermost)


def _rows_filled(values: Floats) -> Floats:
    """Rows without any value stay gaps."""
    some, found = np.isfinite(values).reshape(len(values), -1).any(axis=1), values.copy()
    found[some] = filled(values[some])
    return found


def periods(track: Floats, lengths: Sequence[float]) -> list[float]:
    """A position that is given within the domain leaps by its length at the edge."""
    leaps = np.abs(np.nan_to_num(np.diff(track, axis=0)))
    return [
        length
        for length in lengths
        if (leaps > 0.8 * length).any() and not (np.abs(leaps - length / 2) < 0.3 * length).any()
    ]


@dataclass(frozen=True, eq=False)
class Stretch:
    """Complete rows of one run, with no pause between them."""

    run: int
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def of(self, dataset: Dataset) -> Run:
        unbroken = self.rows[-1] - self.rows[0] < len(self)
        rows = slice(self.rows[0], self.rows[-1] + 1) if unbroken else self.rows
        return dataset.runs[self.run].take(rows)


def unbroken(dataset: Dataset, bridged: float = 0.0) -> list[Stretch]:
    """A pause is a step far longer than most and than the one before, and than `bridged`."""
    found = []
    for index, run in enumerate(dataset.runs):
        rows = np.flatnonzero(run.complete)
        if len(steps := np.diff(run.times[rows])):
            usual = np.maximum(np.median(np.diff(run.times)), np.r_[0, steps[:-1]] / 1.5)
            parts = np.split(rows, np.flatnonzero(steps > np.maximum(_PAUSE * usual, bridged)) + 1)
            found += [Stretch(index, part) for part in parts if len(part) > 1]
    return found


def cut(stretches: Sequence[Stretch], rows: int) -> list[Stretch]:
    """Into parts of at most so many rows."""
    return [
        Stretch(each.run, part)
        for each in stretches
        for part in np.array_split(each.rows, math.ceil(len(each) / rows))
    ]


def windows_of(
    scene: Scene, dataset: Dataset, stretches: Sequence[Stretch], stride: int = 1
) -> Windows:
    runs = [stretch.of(dataset) for stretch in stretches]
    return Windows(scene, runs, [stretch.run for stretch in stretches], stride)
