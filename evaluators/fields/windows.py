"""Runs of fields and objects as equal batches of rows, and what the data shows with no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from discover.evaluators.dataset import Channel, Dataset, Floats, Ints, Mask, Run, spans
from discover.evaluators.fields.space import Complexes, Space

FLOOR = 1e-4
"""The least noise that a program may claim, as a share of a spread. The solver stays far below."""
_ROWS = (16, 32)
_MOST_ROWS, _MOST_VALUES, _FEWEST_WINDOWS = 1500, 300_000, 4
_PAUSE = 2.5
_LAGS = 4
_FAINT, _SIGNAL = 9.0, 3.0


@dataclass(frozen=True, eq=False)
class Scene:
    """Which channels are fields and which belong to objects, and the space that they share."""

    fields: tuple[Channel, ...]
    variables: tuple[Channel, ...]
    inputs: tuple[Channel, ...]
    context: tuple[Channel, ...]
    space: Space

    @staticmethod
    def of(dataset: Dataset) -> "Scene":
        ring = [axis for axis in dataset.axes if axis.kind != "objects"]
        names = tuple(axis.name for axis in ring)
        fields = tuple(channel for channel in dataset.observed if channel.axes == names)
        variables = tuple(channel for channel in dataset.observed if channel not in fields)
        space = Space.of(ring if fields else ())
        return Scene(fields, variables, dataset.inputs, dataset.context, space)

    @property
    def observed(self) -> tuple[Channel, ...]:
        """Fields first."""
        return (*self.fields, *self.variables)

    def is_field(self, channel: Channel) -> bool:
        return bool(self.fields) and channel.axes == self.fields[0].axes


class Windows:
    """Arrays are (channel, row, window, entry). A short window repeats its last row."""

    def __init__(self, scene: Scene, runs: Sequence[Run], owners: Sequence[int] = ()) -> None:
        self.scene, self.runs, self.owners = scene, runs, np.array(owners or range(len(runs)))
        self.lengths = np.array([len(run) for run in runs])
        self.shown: Mask = np.arange(self.lengths.max())[:, None] < self.lengths
        self.times = self._padded([run.times for run in runs])
        space, shape = scene.space, self.times.shape
        fields = [self._padded([run.observed[c.name] for run in runs]) for c in scene.fields]
        modes = [space.encode(field) for field in fields]
        self.fields: Complexes = np.reshape(modes, (len(modes), *shape, len(space.kept))) + 0j
        self.beyond = np.zeros((len(fields), *shape))
        """The summed squares of what lies outside the modes that move."""
        for place, field in enumerate(() if space.spectral else fields):
            outside = field - space.decode(modes[place])
            self.beyond[place] = (outside**2).reshape(*shape, -1).sum(axis=-1)
        tracks = [self._padded([run.observed[c.name] for run in runs]) for c in scene.variables]
        self.objects: Floats = np.array(tracks) if tracks else np.zeros((0, *shape, 0))
        for track in self.objects if scene.fields else ():
            for period in periods(track, space.lengths):
                track[:] = np.unwrap(track, period=period, axis=0)
        self.context = [
            np.array([np.ravel(run.context[channel.name]) for run in runs], dtype=np.float64)
            for channel in scene.context
        ]
        self._inputs: dict[tuple[float, ...], list[Any]] = {}

    def _padded(self, arrays: Sequence[Floats]) -> Floats:
        rows = np.arange(self.lengths.max())
        return np.stack([array[np.minimum(rows, len(array) - 1)] for array in arrays], axis=1)

    def inputs_at(self, shares: Sequence[float]) -> list[Any]:
        """Each input as (row, share, window, entry), that far from each row to the next."""
        if (key := tuple(shares)) not in self._inputs:
            steps = np.diff(self.times, axis=0, append=self.times[-1:])
            when = self.times[:, None] + steps[:, None] * np.array(shares)[:, None]
            self._inputs[key] = [
                np.stack(
                    [self._between(c, r, when[..., w]) for w, r in enumerate(self.runs)], axis=2
                )
                for c in self.scene.inputs
            ]
        return self._inputs[key]

    def _between(self, channel: Channel, run: Run, when: Floats) -> Any:
        values: Any = run.inputs[channel.name]
        values = self.scene.space.encode(values) if self.scene.is_field(channel) else values
        values = values.reshape(len(run), -1)
        known = np.isfinite(values).all(axis=1)
        if known.sum() < 2:
            return np.zeros((*when.shape, values.shape[1])) + np.nan_to_num(values[:1])
        times, values = run.times[known], values[known]
        order = np.argsort(times)
        return make_interp_spline(times[order], values[order], min(5, len(times) - 1))(when)


def periods(track: Floats, lengths: Sequence[float]) -> list[float]:
    """A position that is given within the domain leaps by its length at the edge."""
    leaps = np.abs(np.nan_to_num(np.diff(track, axis=0)))
    return [
        length
        for length in lengths
        if (leaps > 0.8 * length).any() and not (np.abs(leaps - length / 2) < 0.3 * length).any()
    ]


def cut(dataset: Dataset, rows: int) -> tuple[list[Run], list[int]]:
    """Windows of at most so many complete rows with no pause, and the run that each is from."""
    found, owners = [], []
    for index, run in enumerate(dataset.runs):
        steps = np.diff(run.times)
        pauses = np.flatnonzero(steps > _PAUSE * np.median(steps if len(steps) else [0])) + 1
        for first, end in spans(run.complete):
            inside = [pause - first for pause in pauses if first < pause < end]
            for part in np.split(np.arange(first, end), inside):
                parts = np.array_split(part, math.ceil(len(part) / rows)) if len(part) > 1 else []
                found += [run.take(slice(each[0], each[-1] + 1)) for each in parts]
                owners += [index] * len(parts)
    return found, owners


def _unpredictable(values: Any, shown: Mask) -> Floats:
    """(entry,): the variance that a short autoregression leaves, which bounds the white noise."""
    lags = min(_LAGS, len(values) // 3)
    usable = shown[lags:]
    if not lags or usable.sum() < 4 * lags:
        return np.zeros(values.shape[-1])
    table = np.stack([values[lags - lag : len(values) - lag][usable] for lag in range(lags + 1)])
    now, past = table[0].T[..., None], table[1:].transpose(2, 1, 0)
    gram = past.conj().mT @ past
    gram += (1e-13 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-300) * np.eye(lags)
    left = now - past @ np.linalg.solve(gram, past.conj().mT @ now)
    return np.asarray((np.abs(left[..., 0]) ** 2).sum(axis=1) / (usable.sum() - lags))


@dataclass(frozen=True, eq=False)
class Sizes:
    """Of one kind of state, fields or objects. Arrays are (channel, entry), in units of `scale`."""

    centres: Any
    power: Floats
    """The variance of one real number."""
    floors: Floats
    ratios: Floats
    """The signal's variance over the noise's where that is small, and otherwise infinite."""

    @staticmethod
    def of(values: Any, shown: Mask, scale: Floats, weight: Floats, pooled: bool) -> "Sizes":
        if not values.size:
            return Sizes(*[np.zeros((len(values), values.shape[-1]))] * 4)
        centres = values[:, shown].mean(axis=1)
        apart = (values - centres[:, None, None]) * scale / np.sqrt(weight)
        power = (np.abs(apart[:, shown]) ** 2).mean(axis=1)
        noise = np.array([_unpredictable(channel, shown) for channel in apart])
        typical = power.mean(axis=1, keepdims=True)
        floors = np.maximum(power, 1e-4 * typical)
        if pooled:
            noise, floors = np.quantile(noise, 0.3, axis=1, keepdims=True), typical + 0 * power
        floors = FLOOR**2 * np.where(floors > 0, floors, 1.0)
        ratios = np.maximum(power / np.maximum(noise, floors) - 1, 0)
        return Sizes(centres, power, floors, np.where(pooled | (ratios < _FAINT), ratios, np.inf))


@dataclass(frozen=True, eq=False)
class Survey:
    """The windows that a search scores, and the sizes that it measures things in."""

    scene: Scene
    rows: int
    windows: Windows

    @staticmethod
    def of(dataset: Dataset) -> "Survey | None":
        """None if no two complete rows follow one another."""
        scene, (runs, _) = Scene.of(dataset), cut(dataset, _ROWS[1])
        if not runs:
            return None
        look = Survey(scene, _ROWS[1], Windows(scene, _spread_out(runs, _FEWEST_WINDOWS * 2)))
        scene = replace(scene, space=look._band()) if scene.fields else scene
        rows = int(np.clip(6 * look.time / look.step, *_ROWS))
        runs = cut(dataset, rows)[0]
        values = len(scene.fields) * len(scene.space.kept) + look.windows.objects[:, 0, 0].size ** 2
        most = max(min(_MOST_ROWS, _MOST_VALUES // values) // rows, _FEWEST_WINDOWS)
        long = [run for run in runs if len(run) > rows // 2]
        chosen = _spread_out(long if len(long) >= most else runs, most)
        return Survey(scene, rows, Windows(scene, chosen))

    def _band(self) -> Space:
        """A third of the sites, which keeps products exact, or as far as the signal goes."""
        space = self.scene.space
        if space.spectral:
            return space
        shares = (np.abs(space.orders) / np.array(space.grid)[:, None]).max(axis=0)
        reach = float(shares[(self.sizes[0].ratios > _SIGNAL).any(axis=0)].max(initial=0))
        return space.within(max(reach, min(1 / 3 - 1e-6, 2 * reach + 4 / min(space.grid))))

    @cached_property
    def sizes(self) -> tuple[Sizes, Sizes]:
        """Of the fields and of the objects."""
        w, space, one = self.windows, self.scene.space, np.ones(1)
        fields = Sizes.of(w.fields, w.shown, space.scale, space.weight, not space.spectral)
        return fields, Sizes.of(w.objects, w.shown, one, one, False)

    @cached_property
    def moving(self) -> list[bool]:
        """For each channel, fields first: whether it holds more than noise. If none does, all that
        vary count."""
        strong = [bool((each > _SIGNAL).any()) for sizes in self.sizes for each in sizes.ratios]
        varying = [bool(each.any()) for sizes in self.sizes for each in sizes.power]
        return strong if any(strong) else varying

    @cached_property
    def step(self) -> float:
        return float(np.median(np.diff(self.windows.times, axis=0)[self.windows.shown[1:]]))

    @cached_property
    def time(self) -> float:
        """The time in which the quickest channel changes by its own spread."""
        w, times = self.windows, [math.inf]
        for channel in (*(w.fields * self.scene.space.scale), *w.objects):
            change = np.mean(np.abs(np.diff(channel, axis=0)[w.shown[1:]]) ** 2)
            times += [math.sqrt(channel[w.shown].var(axis=0).mean() / change)] if change else []
        return self.step * min(*times, 1e3)


def _spread_out(runs: Sequence[Run], most: int) -> list[Run]:
    places: Ints = np.unique(np.linspace(0, len(runs) - 1, most).round().astype(int))
    return [runs[place] for place in places]
