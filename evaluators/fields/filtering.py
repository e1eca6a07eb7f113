"""The likelihood of a field program: an innovation filter with one gain for each mode or object.

A full covariance would cost the square of the sites. In each short window the filter averages what
it has seen, as Kalman's would if the motion only turned the noise about. Modes that hold little but
noise are shrunk from the start, or any diffusion would be paid for wiping that noise out.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Device
from discover.evaluators.direct import gaussian_nats
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.model import FieldModel
from discover.evaluators.fields.stepping import EXPLICIT, Scheme, State, Stepper
from discover.evaluators.fields.windows import Survey, Windows
from discover.evaluators.fit import Differences, Point, Surface, Wanted
from discover.grammar.constants import Constant
from discover.grammar.modules.fields import FORGETTING

_SOLVER_SHARE = 0.01
_WIDEST = 1e12


@dataclass(frozen=True, eq=False)
class Innovations:
    """For each channel, fields first: what the filter missed, whitened but for the noise level."""

    misses: list[Any]
    """(lane, row, window, entry), in the units of the user's values. Zero in padded rows."""
    weights: list[Floats]
    """The real numbers that each entry stands for."""
    beyond: list[tuple[Floats, float]]
    """The squares, by window, and the values a row, that lie outside the modes that move."""
    rows: Floats
    """The scored rows of each window."""
    widening_nats: Floats
    """For each window, the cost of the filter's own uncertainty."""

    def variances(self, floors: Sequence[Floats], pooled: Sequence[bool]) -> list[Floats]:
        """The most likely noise variance of each entry, for lane 0."""
        found, rows = [], self.rows.sum()
        for miss, weight, (extra, more), floor, one in zip(
            self.misses, self.weights, self.beyond, floors, pooled, strict=True
        ):
            squares = (np.abs(miss[0]) ** 2).sum(axis=(0, 1))
            overall = (squares.sum() + extra.sum()) / (rows * (weight.sum() + more))
            found.append(np.maximum(overall if one else squares / (rows * weight), floor))
        return found

    def nats(self, variances: Sequence[Floats]) -> Floats:
        """The log loss of each window, for lane 0."""
        total = self.widening_nats.copy()
        for miss, weight, (extra, more), v in zip(
            self.misses, self.weights, self.beyond, variances, strict=True
        ):
            squares = (np.abs(miss[0]) ** 2).sum(axis=0)
            total += gaussian_nats(squares, self.rows[:, None] * weight, v).sum(axis=1)
            total += gaussian_nats(extra, self.rows * more, v[0])
        return total

    @property
    def values(self) -> Floats:
        each = sum(w.sum() + more for w, (_, more) in zip(self.weights, self.beyond, strict=True))
        return np.asarray(self.rows * each)

    def whitened(self, variances: Sequence[Floats]) -> Floats:
        """(lane, value)."""
        parts = (m / np.sqrt(v) for m, v in zip(self.misses, variances, strict=True))
        return np.hstack(
            [np.ascontiguousarray(p).view(np.float64).reshape(len(p), -1) for p in parts]
        )


class Filter:
    def __init__(self, survey: Survey, model: FieldModel, windows: Windows, device: Device) -> None:
        self.survey, self.model, self.windows, self.device = survey, model, windows, device
        self._scales = (survey.scene.space.scale, np.ones(windows.objects.shape[-1]))
        self._data = (windows.fields, windows.objects)
        self.floors = [floor for sizes in survey.sizes for floor in sizes.floors]
        self.pooled = [not survey.scene.space.spectral] * len(windows.fields)
        self.pooled += [False] * len(windows.objects)

    def law(self, values: Mapping[str, Floats | float]) -> FieldDynamics:
        w = self.windows
        return FieldDynamics(self.model, values, w.context, w.objects.shape[-1], self.device)

    def gains(self, kind: int) -> tuple[Floats, Floats]:
        """(row, channel, entry): the gain, and the state's variance over the noise's before it."""
        added = sum(FORGETTING[term.site[0]] for term in self.model.by["forgetting"])
        ratios, shape = self.survey.sizes[kind].ratios, self._data[kind].shape[::3]
        before = [np.minimum(ratios, _WIDEST) if ratios.shape == shape else np.full(shape, _WIDEST)]
        for _ in self.windows.times[1:]:
            before.append(before[-1] / (1 + before[-1]) + added * np.minimum(before[0], 1))
        return np.array(before) / (1 + np.array(before)), np.array(before)

    def start(self, lanes: int = 1) -> State:
        found = []
        for kind, data in enumerate(self._data):
            centres, first = self.survey.sizes[kind].centres, data[:, 0]
            if centres.shape == data.shape[::3]:
                gain = self.gains(kind)[0][0]
                first = centres[:, None] + gain[:, None] * (first - centres[:, None])
            found.append(self.device.put(np.repeat(first[:, None], lanes, axis=1)))
        return found[0], found[1]

    def scheme(self, values: Mapping[str, float], variances: Sequence[Floats]) -> Scheme:
        """The cheapest whose error over the first row is far below the noise."""
        law, start, get = self.law(values), self.start(), self.device.get
        exact = all(a.max() <= b.max() for a, b in zip(variances, self.floors, strict=True))
        schemes = EXPLICIT[exact:]  # with no noise to hide in, the solver's error is the constants'
        ends = (Stepper(law, self.windows, scheme).explicit(start, 0) for scheme in schemes)
        last = next(ends)
        for scheme, end in zip(schemes, ends, strict=False):
            apart = [
                np.mean(np.abs(each * scale) ** 2, axis=(0, 1))
                for a, b, scale in zip(last, end, self._scales, strict=True)
                for each in get(a - b)
            ]
            pairs = zip(apart, variances, strict=True)
            if all(np.mean(error / variance) < _SOLVER_SHARE**2 for error, variance in pairs):
                return scheme
            last = end
        return EXPLICIT[-1]

    def run(
        self, values: Mapping[str, Floats | float], scheme: Scheme, *, free: bool = False
    ) -> tuple[Innovations, State]:
        """Also returns the last estimate. A `free` run takes in no row after the first."""
        w, put, space = self.windows, self.device.put, self.survey.scene.space
        stepper = Stepper(self.law(values), w, scheme)
        state = self.start(max(map(np.size, values.values()), default=1))
        gains, spreads = zip(*map(self.gains, (0, 1)), strict=True)
        data = [put(each[:, :, None]) for each in self._data]
        gain = [put(each[:, :, None, None] * (not free)) for each in gains]
        shown, missed = put(w.shown[:, :, None] * 1.0), ([], [])  # type: ignore[var-annotated]
        for row in range(1, len(w.times)):
            state = stepper.explicit(state, row - 1)
            for kind in (0, 1):
                missed[kind].append((data[kind][:, row] - state[kind]) * shown[row])
            state = state[0] + gain[0][row] * missed[0][-1], state[1] + gain[1][row] * missed[1][-1]
        weights = [space.weight] * len(w.fields) + [self._scales[1]] * len(w.objects)
        misses, widening = [], np.zeros(len(w.times) - 1)
        for kind, weight in enumerate((space.weight, self._scales[1])):
            wide = 1 + spreads[kind][1:] * (not free)
            stacked = self.device.get(self.device.xp.stack(missed[kind], 2))
            misses += list(
                stacked * (self._scales[kind] / np.sqrt(wide)).swapaxes(0, 1)[:, None, :, None]
            )
            widening += 0.5 * (np.log(wide) * weight).sum(axis=(1, 2))
        outside = 0.0 if space.spectral else math.prod(space.grid) - space.weight.sum()
        beyond = [((each * w.shown)[1:].sum(axis=0), outside) for each in w.beyond]
        beyond += [(np.zeros(len(w.runs)), 0.0)] * len(w.objects)
        return Innovations(misses, weights, beyond, w.lengths - 1.0, widening @ w.shown[1:]), state

    def twin(
        self, values: Mapping[str, float], scheme: Scheme, variances: Sequence[Floats]
    ) -> list[Any]:
        """What the filter misses in data that the program made, with white noise of these sizes.

        Its gains ignore how noise passes between channels, which leaves even those correlated.
        """
        if self.model.by["forgetting"]:
            return []
        w, random = copy.copy(self.windows), np.random.default_rng(0)
        stepper, states = Stepper(self.law(values), w, scheme), [self.start()]
        for row in range(len(w.times) - 1):
            states.append(stepper.explicit(states[-1], row))
        w.fields, w.objects = (
            np.concatenate([self.device.get(z) for z in kind], axis=1)
            for kind in zip(*states, strict=True)
        )
        space = self.survey.scene.space
        for field, variance in zip(w.fields, variances, strict=False):
            white = random.standard_normal((*field.shape[:2], *self.survey.scene.fields[0].shape))
            field += np.sqrt(variance) * space.encode(white)
        for track, variance in zip(w.objects, variances[len(w.fields) :], strict=True):
            track += np.sqrt(variance) * random.standard_normal(track.shape)
        return Filter(self.survey, self.model, w, self.device).run(values, scheme)[0].misses


class FieldSurface(Surface):
    """The noise levels are profiled out, and each lane of a pass nudges one constant."""

    trusted_nats = 30.0
    patience = 0
    differences = Differences(1e-7)

    def __init__(
        self, constants: Sequence[Constant], filter: Filter, scheme: Scheme, wanted: Wanted
    ) -> None:
        super().__init__(constants, wanted)
        self.filter, self.scheme = filter, scheme

    def lanes(self, theta: Floats) -> Innovations:
        self.check_wanted()
        values = self.prior.values(self.differences.lanes(theta))
        return self.filter.run(dict(zip(self.prior.keys, values.T, strict=True)), self.scheme)[0]

    def slopes(self, seen: Innovations, variances: Sequence[Floats]) -> tuple[Floats, Floats]:
        table = seen.whitened(variances)
        return table[0], self.differences.slopes(table)

    def at(self, theta: Floats) -> Point | None:
        seen = self.lanes(theta)
        variances = seen.variances(self.filter.floors, self.filter.pooled)
        residuals, slopes = self.slopes(seen, variances)
        return self.point(theta, seen.nats(variances).sum(), slopes @ residuals, slopes @ slopes.T)
