"""What fields and objects show with no model: their noise, their band, and the rows to score."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import convolve1d

from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.fields.scene import Scene, Walls
from discover.evaluators.fields.space import Space
from discover.evaluators.fields.windows import Stretch, Windows, cut, unbroken, windows_of
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.fields.contents import Extents
from discover.grammar.fields.statement import end_of
from discover.grammar.fields.system import FieldModel

FLOOR = 1e-4
"""The least noise that a program may claim, as a share of a spread. The solver stays far below."""
_ROWS, _FEWEST_ROWS = (16, 32), 8
_MOST_ROWS, _MOST_VALUES, _FEWEST_WINDOWS = 1500, 200_000, 3
_LOOKED_AT, _MOST_MODES = 2_000_000, 30_000
_TIME_SCALES, _LONGEST, _NOISY = 6, 128, 1e-3
"""A window spans so many time scales. Its rows are few, which is quicker, unless the noise has more
than this share of the variance in it."""
_VERY_NOISY = 0.05
"""From here on, a window spans more time scales too, to average the noise."""
_ROWS_A_TIME = 8
"""More rows than this in a time scale may be passed over, where not all can be scored."""
_LAGS = 4
_SIGNIFICANT, _FAINT, SIGNAL, _CERTAIN = 3.5, 9.0, 3.0, 40.0
_DOUBT = 1.5
"""Power counts as signal beyond this many times the noise's, since a few values estimate it."""
_SEAM = 2.0
"""How many times rougher than nearby a ring may be where its ends meet."""


def _unpredictable(values: Any, shown: Mask) -> Floats:
    """(entry,): the variance that a short autoregression leaves, which bounds the white noise."""
    lags = min(_LAGS, len(values) // 3)
    usable = shown[lags:]
    if not lags or usable.sum() < 4 * lags:
        return np.asarray((np.abs(values[shown]) ** 2).mean(axis=0))
    table = np.stack([values[lags - lag : len(values) - lag][usable] for lag in range(lags + 1)])
    now, past = table[0].T[..., None], table[1:].transpose(2, 1, 0)
    gram = past.conj().mT @ past
    gram += (1e-13 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-300) * np.eye(lags)
    left = now - past @ np.linalg.solve(gram, past.conj().mT @ now)
    return np.asarray((np.abs(left[..., 0]) ** 2).sum(axis=1) / (usable.sum() - lags))


@dataclass(frozen=True, eq=False)
class Sizes:
    """Of one channel's entries, which are modes or objects. Variances are those of one real
    number, in the units of the user's values."""

    centres: Any
    apart: Any
    """(row, window, entry): the data about those."""
    shown: Mask
    noise: Floats
    """One for all entries, if they share it."""
    floors: Floats
    """Likewise."""

    @staticmethod
    def of(
        values: Any, shown: Mask, unit: Any, pooled: bool, like: "Sizes | None" = None
    ) -> "Sizes":
        """`unit` scales the entries. With `like`, the noise is known already."""
        centres = values[shown].mean(axis=0)
        apart = (values - centres) * unit
        if like:
            return Sizes(centres, apart, shown, like.noise, like.floors)
        power, noise = (np.abs(apart[shown]) ** 2).mean(axis=0), _unpredictable(apart, shown)
        floors = np.maximum(power, 1e-4 * power.mean())
        if pooled:
            noise, floors = np.quantile(noise, 0.3, keepdims=True), power.mean(keepdims=True)
        floors = FLOOR**2 * np.where(floors > 0, floors, 1.0)
        return Sizes(centres, apart, shown, np.maximum(noise, floors), floors)

    @cached_property
    def power(self) -> Floats:
        return np.asarray((np.abs(self.apart[self.shown]) ** 2).mean(axis=0))

    @cached_property
    def ratios(self) -> Floats:
        """The signal's variance over the noise's."""
        return np.asarray(np.maximum(self.power / self.noise - 1, 0))

    @cached_property
    def priors(self) -> Floats:
        """The same where that is small or the noise is well known, and otherwise infinite."""
        sure = self.ratios * (self.ratios > _SIGNIFICANT / math.sqrt(self.shown.sum()))
        return np.where((len(self.noise) == 1) | (self.ratios < _FAINT), sure, np.inf)

    def change(self, lag: int) -> Floats:
        """The variance of the signal's change over so many rows."""
        steps = (self.apart[lag:] - self.apart[:-lag])[self.shown[lag:]]
        return np.asarray((np.abs(steps) ** 2).mean(axis=0) - 2 * self.noise)

    @property
    def pace(self) -> float:
        """The rows in which it changes by its own spread, from a lag that outlasts the noise."""
        strong, found = self.ratios > min(SIGNAL, self.ratios.max() / 2), 1e3
        noise = float((self.noise * strong).sum())
        for lag in (lag for lag in (1, 2, 4, 8, 16) if lag < len(self.apart) and strong.any()):
            change = max(float(self.change(lag) @ strong), 0.1 * noise)
            found = lag * math.sqrt(self.power @ strong / change)
            if change > 2 * noise:
                break
        return min(found, 1e3)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The spaces of one program. They share their grid and their number of modes."""

    spaces: Mapping[Expr, Space]
    plain: Space
    """For a field with no conditions of its own."""

    def __getitem__(self, field: Expr) -> Space:
        return self.spaces.get(field, self.plain)


def _is_seamless(samples: Floats, axis: int) -> bool:
    """Whether a field is as smooth across the seam of an axis as near it, at every scale."""
    values = np.moveaxis(samples, axis, 0)
    rows = values.shape[1] // 4 * 4  # the mean of a few rows holds less noise
    values = (
        values[:, :rows].reshape(len(values), -1, 4, *values.shape[2:]).mean(2) if rows else values
    )
    values = values.reshape(len(values), -1)
    for scale in (s for s in (1, 2, 4, 8, 16, 32) if s == 1 or 16 * s <= len(values)):
        half = min(8, len(values) // 2) * scale
        near = np.r_[values[-half:], values[:half]].reshape(-1, scale, values.shape[1]).mean(axis=1)
        rough = np.sqrt(np.mean(np.diff(near, 4, axis=0) ** 2, axis=1))
        across = np.abs(np.arange(len(rough)) - (len(rough) - 1) / 2) < 2
        least = 3 * FLOOR * values.std()
        if scale == 1:  # a front may happen to lie on the seam, as others lie elsewhere
            least += 0.5 * np.sqrt(np.mean(np.diff(values, 4, axis=0) ** 2, axis=1)).max()
        if across.all() or rough[across].max() > _SEAM * rough[~across].max() + least:
            return False
    return True


class Survey:
    """The windows that a search scores, and the sizes that it measures things in."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.scene, self.stretches = dataset, Scene.of(dataset), unbroken(dataset)
        if not self.stretches:
            raise DiscoverError("no two complete rows follow one another; fill the gaps")
        self._spaces: dict[Any, Space] = {}
        scene = self.scene
        values = sum(math.prod(channel.shape) for channel in scene.observed)
        look = self._chosen(min(_LOOKED_AT // values, 8 * _ROWS[1]), _ROWS[1], 1)
        self.joins = [self._joins(look, axis) for axis in range(len(scene.axes))]
        """For each axis, whether the fields are smooth across its ends."""
        stirs = [self._stirs(look, axis) for axis in range(len(scene.axes))]
        self.stirs = [near for near, _ in stirs]
        """For each axis, whether anything moves near its ends."""
        self.walls = tuple(
            None if joins and not stirs[axis][1] else scene.open(axis)
            for axis, joins in enumerate(self.joins)
        )
        """Of the space in which the data are first seen: None for an axis that looks periodic."""
        full = scene.space(self.walls, [len(sites) for sites in scene.places])
        self._first = [
            Sizes.of(full.encode(each), look.shown, _unit(full), not scene.amplitudes)
            for each in look.samples
        ]
        self.reach: list[int] = []
        """The most waves along each axis that stand out from the noise."""
        self.band = self._band(full, int(look.shown.sum()))
        tracks = [Sizes.of(each, look.shown, 1.0, False) for each in look.objects]
        pace = min(sizes.pace for sizes in (*self._first, *tracks))
        self.time = pace * float(np.median(np.diff(look.times, axis=0)[look.shown[1:]]))
        """The time in which the quickest channel changes by its own spread."""
        self.space = self.space_of(self.walls)
        each = max(
            self.space.modes,
            values // (8 if self.space.intervals else 64) // max(len(scene.fields), 1),
        )
        each = len(scene.fields) * each + (len(scene.variables) * look.count) ** 2
        most, total = min(_MOST_ROWS, _MOST_VALUES // each), sum(map(len, self.stretches))
        self.stride = max(int(min(total / max(most, 1), pace / _ROWS_A_TIME)), 1)
        self.windows = self._chosen(
            most, int(np.clip(_TIME_SCALES * pace / self.stride, *_ROWS)), self.stride
        )
        self.rows = len(self.windows.times)
        self.step = float(np.median(np.diff(self.windows.times, axis=0)[self.windows.shown[1:]]))
        self.is_sampled = total > 1.5 * self.stride * self.windows.shown.sum()
        """Whether the windows hold only a part of the data."""
        self.scored, self.bridged = self.windows, 0.0
        """What the filter runs on, and the longest gap that it steps across."""
        self.motions = self._motions(self.windows)
        """For each channel, the variance of a value about its mean in a window."""
        shares = (
            s.noise.mean() / (m + 1e-300) for m, s in zip(self.motions, self.sizes, strict=True)
        )
        share = max(itertools.compress(shares, self.moving), default=0.0)
        scales = _TIME_SCALES * max(share / _VERY_NOISY, 1) ** 0.5
        rows = int(min(scales * pace / self.stride, _LONGEST, most // 2))
        if rows > 1.5 * self.rows and share > _NOISY:
            self.bridged = self.time
            self.scored = self._chosen(most, rows, self.stride, self.bridged)
            self.motions = self._motions(self.scored)

    def _chosen(self, most: int, rows: int, stride: int, bridged: float = 0.0) -> Windows:
        """About `most` rows, spread over the data."""
        stretches = unbroken(self.dataset, bridged) if bridged else self.stretches
        rows = min(rows, max(most // _FEWEST_WINDOWS, _FEWEST_ROWS))
        parts, count = cut(stretches, rows * stride), max(math.ceil(most / rows), 2)
        long = [part for part in parts if len(part) > rows * stride // 2]
        chosen = spread_out(long if len(long) >= count else parts, count)
        return windows_of(self.scene, self.dataset, chosen, stride)

    def _joins(self, look: Windows, axis: int) -> bool:
        scene = self.scene
        if scene.amplitudes or scene.variables or not scene.may_close(axis):
            return scene.may_close(axis)  # objects meet fields only on a ring
        return all(_is_seamless(_by_window(look, each), axis + 1) for each in look.samples)

    def _stirs(self, look: Windows, axis: int) -> tuple[bool, bool]:
        """Whether any field moves near the ends, and whether one does while its ends are still.

        Such ends join only by being held alike.
        """
        stirs = pinned = False
        for samples in () if self.scene.variables or self.scene.amplitudes else look.samples:
            seen = np.moveaxis(_by_window(look, samples), axis + 1, 0)
            moves = seen.var(axis=1).reshape(len(seen), -1).mean(axis=1)
            noise = np.mean(np.diff(seen[[0, -1]], axis=1) ** 2) / 2 + FLOOR**2 * moves.mean()
            reach, clear = len(moves) // 10 + 2, 1 + 5 / math.sqrt(seen[0].size)
            near = np.r_[moves[1:reach], moves[-reach:-1]].mean()
            own = near > clear * noise + 0.01 * (moves.mean() - noise)
            stirs, pinned = stirs or own, pinned or (own and moves[[0, -1]].mean() < 1.3 * noise)
        return bool(stirs), bool(pinned)

    def _band(self, full: Space, rows: int) -> tuple[int, ...]:
        """Beyond the signal, as far as a spectrum that falls evenly takes to reach the floor.

        That stops at a third of the sites, which keeps products exact, unless the signal goes on.
        """
        strong, band = np.zeros(full.modes, dtype=bool), []
        for sizes in self._first:
            steady = np.abs(sizes.centres * _unit(full)) ** 2 / sizes.noise
            strong |= (sizes.ratios > SIGNAL) | (steady > SIGNAL + _CERTAIN / rows)
        peak = max((sizes.ratios.max() for sizes in self._first), default=0)
        stretch = float(np.clip(-2.5 * math.log(FLOOR) / math.log(peak + 3), 1.15, 2.5))
        for k, span in zip(full.k, self.scene.contents.spans, strict=True):
            reach = math.ceil(np.abs(k[strong]).max(initial=0) * span.period / (2 * math.pi) - 1e-6)
            self.reach.append(max(reach, 1))
            band.append(max(reach, min((span.sites - 1) // 3, round(stretch * reach) + 4)))
        modes = math.prod(2 * most + 1 for most in band) / (2 if full.rings else 1)
        share = min(1.0, _MOST_MODES / modes) ** (1 / max(len(band), 1))
        return tuple(math.ceil(share * most) for most in band)

    def space_of(
        self, walls: tuple[Walls | None, ...], stencil: str | None = None,
        band: tuple[int, ...] | None = None,
    ) -> Space:  # fmt: skip
        if (key := (walls, band or self.band, stencil)) not in self._spaces:
            self._spaces.setdefault(key, self.scene.space(*key))  # another thread's may be in use
        return self._spaces[key]

    def geometry(self, model: FieldModel, band: tuple[int, ...] | None = None) -> Geometry:
        """An axis is a ring unless the program gives it an end. An end not given is insulated."""
        scene, closed = self.scene, {axis for _, axis, _ in model.ends}
        if closed and scene.amplitudes:
            raise DiscoverError("it gives ends to fields that come as modes")
        model.check_ends()

        def space(field: Expr | None) -> Space:
            walls: list[Walls | None] = []
            for place, axis in enumerate(scene.contents.axes):
                ends = [model.ends.get((field, axis, side)) if field else None for side in (0, 1)]
                left, right = (end.order if end else 1 for end in ends)
                own = Walls(end_of(model, axis, 0), end_of(model, axis, 1), (left, right))
                walls.append(own if axis in closed or not scene.may_close(place) else None)
            return self.space_of(tuple(walls), model.stencil, band)

        spaces = {field: space(field) for field in scene.contents.fields}
        spaces |= {model.velocities[f]: own for f, own in spaces.items() if f in model.velocities}
        return Geometry(spaces, space(None))

    def field_sizes(self, field: int, space: Space) -> Sizes:
        w = self.windows

        def measure() -> Sizes:
            like = None if space.amplitudes else self._first[field]
            return Sizes.of(w.modes(field, space), w.shown, _unit(space), False, like)

        sizes: Sizes = w.remembered(("sizes", field, space), measure)
        return sizes

    def denoised(self, field: int) -> Any:
        """A field's modes, as Wiener's filter leaves them in each window, frequency by frequency.

        A regression on these is not pulled to zero by the noise of a high derivative.
        """
        w, space = self.windows, self.space

        def clean() -> Any:
            found, unit = w.modes(field, space).copy(), _unit(space)
            for place, rows in enumerate(() if space.amplitudes else w.lengths):
                waves = dct(found[:rows, place], axis=0, norm="ortho")
                power = (np.abs(waves * unit) ** 2).reshape(rows, *space.shape)
                near = (1, *[5 if len(space.shape) == 1 else 3] * len(space.shape))
                for axis, size in enumerate(near):
                    power = convolve1d(power, np.ones(size) / size, axis, mode="nearest")
                kept = 1 - _DOUBT * self.sizes[field].noise[0] / (power.reshape(rows, -1) + 1e-300)
                found[:rows, place] = idct(waves * kept.clip(0), axis=0, norm="ortho")
            return found

        return w.remembered(("denoised", field), clean)

    @cached_property
    def sizes(self) -> list[Sizes]:
        """Of each channel, fields first."""
        fields = [self.field_sizes(f, self.space) for f in range(len(self.scene.fields))]
        w = self.windows
        return [*fields, *(Sizes.of(track, w.shown, 1.0, False) for track in w.objects)]

    @cached_property
    def moving(self) -> list[bool]:
        """For each channel: whether it holds more than noise. If none does, all that vary count."""
        strong = [bool((sizes.ratios > SIGNAL).any()) for sizes in self.sizes]
        return strong if any(strong) else [bool(sizes.power.any()) for sizes in self.sizes]

    def _motions(self, w: Windows) -> list[float]:
        found = []
        for values, sizes in zip((*w.samples, *w.objects), self.sizes, strict=True):
            own = np.mean([values[:n, i].var(axis=0) for i, n in enumerate(w.lengths)], axis=0)
            pooled = len(sizes.noise) == 1
            found.append(
                own.mean() - sizes.noise[0] if pooled else np.exp(np.log(own + 1e-300).mean())
            )
        return [max(float(each), 0.0) for each in found]

    @cached_property
    def extents(self) -> Extents:
        scene, w, contents = self.scene, self.windows, self.scene.contents
        seen = {f: each[w.shown] for f, each in zip(contents.fields, w.samples, strict=True)}
        nonnegative = set()
        for place, field in enumerate(() if scene.amplitudes else contents.fields):
            clean = self.space.decode(self.denoised(place)[w.shown])
            nonnegative |= {field} if np.quantile(clean, 0.01) > -0.05 * clean.max() else set()
        for leaf, channel in zip(contents.inputs, scene.inputs, strict=True):
            seen[leaf] = np.concatenate([run.inputs[channel.name] for run in w.runs])
        return Extents(
            self.time,
            self.dataset.time_range,
            float(np.abs(self.space.k).max(initial=1e-300)),
            {x: float(np.nanmean(each)) * (not scene.amplitudes) for x, each in seen.items()},
            {x: float(np.nanstd(each)) or 1.0 for x, each in seen.items()},
            frozenset(nonnegative),
            not self.space.intervals,
            tuple(tuple(self.dataset.settings(c.name).tolist()) for c in scene.context),
        )


def _by_window(windows: Windows, values: Floats) -> Floats:
    """The rows that are shown, in the order of time."""
    return np.asarray(values.swapaxes(0, 1)[windows.shown.T])


def _unit(space: Space) -> Floats:
    return np.asarray(space.scale / np.sqrt(space.weight))


def spread_out(stretches: Sequence[Stretch], most: int) -> list[Stretch]:
    places = np.unique(np.linspace(0, len(stretches) - 1, most).round().astype(int))
    return [stretches[place] for place in places]
