"""How the filter sees one channel: what it misses, and how it corrects the state for that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array
from discover.evaluators.direct import gaussian_nats
from discover.evaluators.fields.dynamics import FieldDynamics, State
from discover.evaluators.fields.moment import Moment
from discover.evaluators.fields.stepping import exponentials
from discover.evaluators.fields.survey import Geometry, Survey
from discover.evaluators.fields.windows import Windows
from discover.grammar.expr import ZERO, Expr
from discover.grammar.fields.system import FieldModel

_WIDEST = 1e11
EDGE_CONSTANTS = 4
"""Of the autoregression that codes the sites which are an input."""
_SURELY = 12.0
"""The square of the deviations from which a start's mode is no noise."""


@dataclass(frozen=True, eq=False)
class Misses:
    """What the filter missed of one channel, whitened but for the noise level."""

    coded: Any
    """(lane, row, window, entry), in the units of the user's values. Zero where none is scored."""
    modal: Any
    """(row, window, mode or object): the same for lane 0, as far as the state holds it."""
    counts: Floats
    """(window, entry): the real numbers that are scored."""
    floors: Floats
    """Of the noise variance: one for all entries, if they share it."""
    beyond: tuple[Floats, Floats]
    """By window, the squares and the number of the values that lie outside the modes."""
    apart: tuple[Floats, Floats]
    """By window, nats that do not depend on the noise level, and the values that only they code."""

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray((np.abs(self.coded[0]) ** 2).sum(axis=0))

    @property
    def variance(self) -> Floats:
        """The most likely one, for lane 0."""
        squares, counts = self._squares.sum(axis=0), self.counts.sum(axis=0)
        if len(self.floors) == 1:
            squares, counts = (
                squares.sum() + self.beyond[0].sum(),
                counts.sum() + self.beyond[1].sum(),
            )
        return np.asarray(np.maximum(squares / np.maximum(counts, 1), self.floors))

    def nats(self, variance: Floats) -> Floats:
        """The log loss of each window, for lane 0."""
        inside = gaussian_nats(self._squares, self.counts, variance).sum(axis=1)
        return np.asarray(inside + gaussian_nats(*self.beyond, variance[0]) + self.apart[0])

    @property
    def values(self) -> Floats:
        return np.asarray(self.counts.sum(axis=1) + self.beyond[1] + self.apart[1])


@dataclass(frozen=True, eq=False)
class Gains:
    """Arrays are (row, entry)."""

    own: Floats
    velocity: Floats
    """Of the velocity, if that is not measured. In row 0, the trust in a difference of the data."""
    wide: Floats
    """The variance of a miss over the noise's."""


class Sensor:
    """A channel whose entries are those of its state: objects, or all the modes of a ring."""

    def __init__(
        self, survey: Survey, model: FieldModel, geometry: Geometry, windows: Windows, place: int
    ) -> None:
        fields = len(model.contents.fields)
        self.survey, self.model, self.windows = survey, model, windows
        self.kind, self.place = (0, place) if place < fields else (1, place - fields)
        states = model.variables if self.kind else model.fields
        self.leaf, self.space = states[self.place], geometry[states[self.place]]
        self.is_flawed = self.leaf in model.zeros or self.leaf in model.shifts
        rate = model.velocities.get(self.leaf)
        self.hidden = None if rate in (None, *model.contents.variables) else states.index(rate)
        """The place of its velocity, if that is not measured."""
        if self.kind:
            self.sizes, self.data = survey.sizes[place], windows.objects[self.place]
            self.scale = self.weight = np.ones(windows.count)
        else:
            self.sizes = survey.field_sizes(place, self.space)
            self.data, self.scale = windows.modes(place, self.space), self.space.scale
            self.weight = self.space.weight
        self.priors, self.centres = self.sizes.priors.clip(0, _WIDEST), self.sizes.centres
        if self.centres.shape != self.scale.shape:  # other objects than the study's
            self.priors, self.centres = np.full(len(self.scale), _WIDEST), 0 * self.scale

    def trust_start(self) -> None:
        """Keep whatever the first row plainly holds, even if the study's data never did."""
        squares = np.abs((self.data[0, 0] - self.centres) * self.scale) ** 2 / self.weight
        ratios = squares / self.sizes.noise.mean()
        self.priors = np.maximum(self.priors, np.where(ratios > _SURELY, ratios, 0)).clip(
            0, _WIDEST
        )

    def _transition(self, law: FieldDynamics, step: float, start: State | None) -> Floats:
        """(2, 2, entry): how the linear part moves the errors of an entry and of its velocity."""
        linear = np.zeros((2, 2, 1, 1, len(self.scale)))
        if self.hidden is None and start and not self.kind:
            linear[0, 0] = np.minimum(law.growth(start, self.place), 1 / abs(step))
        elif self.hidden is not None:
            linear[0, 1] = 1
            for column, source in enumerate(() if self.kind else (self.place, self.hidden)):
                own = law.linear.get((self.hidden, source), np.zeros((1, 1, 1)))
                linear[1, column] = np.minimum(own[:1].real.mean(axis=1), 0)
        return np.asarray([*exponentials(linear * step)][1][0][:, :, 0, 0] + np.eye(2)[..., None])

    def gains(self, law: FieldDynamics, start: State | None = None) -> Gains:
        """Kalman's, as if each entry moved by itself: turning its error about, swinging, or
        growing as it can near the `start`."""
        w, survey = self.windows, self.survey
        step = float(np.median(np.diff(w.times, axis=0))) if len(w.times) > 1 else survey.step
        spread, added = np.zeros((2, 2, len(self.scale))), np.zeros((2, 2, 1))
        spread[0, 0], trust = self.priors, 0 * self.priors
        added[0, 0] = self.model.forgetting
        if self.hidden is not None:
            paces = self.sizes.change(1) / (self.sizes.power + 1e-300) / survey.step**2
            paces = paces if paces.shape == trust.shape else paces.mean()
            spread[1, 1] = self.priors * np.clip(paces, survey.time**-2, 2 / survey.step**2)
            noise = (w.differences[:, 0] ** 2).sum(axis=1).mean()
            trust = spread[1, 1] / (spread[1, 1] + noise + 1e-300)
            added = added[::-1, ::-1] / survey.step**2
        move, found = self._transition(law, step, start), []
        for _ in w.times:
            wide = 1 + spread[0, 0]
            found.append((spread[0, 0] / wide, spread[1, 0] / wide, wide))
            rest = np.maximum(spread[1, 1] - spread[1, 0] ** 2 / wide, 0)
            spread = np.array([found[-1][:2], [found[-1][1], rest]])
            spread = np.einsum("ijn,jkn,lkn->iln", move, spread, move)
            spread += added * np.minimum(self.priors, 1)
        own, velocity, wide = np.array(found).swapaxes(0, 1)
        velocity[0] = trust
        return Gains(own, velocity, wide)

    def start(self, gains: Gains, law: FieldDynamics) -> dict[int, Array]:
        """By their places in the state."""
        found = {self.place: self.centres + gains.own[0] * (self.data[0] - self.centres)}
        if self.hidden is not None:
            slope = np.einsum("wr,rwe->we", self.windows.differences[:, 0], self.data)
            found[self.hidden] = gains.velocity[0] * slope
        return {place: law.device.put(each[None]) for place, each in found.items()}

    def miss(self, now: Moment, own: Array, row: int, wide: Floats) -> tuple[Array, Array]:
        """In the state's entries, and as it is coded. `own` is the channel's state."""
        put = now.device.put
        modal = (put(self.data[row]) - own) * put(1.0 * self.windows.shown[row, :, None])
        return modal, modal * put(self.scale / np.sqrt(wide))

    def read(self, now: Moment) -> Any:
        """(window, ...): the user's values, for lane 0."""
        if self.kind:
            return now.device.get(now[self.leaf])[0]
        return self.space.decode(now.device.get(now.extended(self.leaf))[0])

    def misses(self, coded: Any, modal: Any, wide: Floats) -> Misses:
        w, rows = self.windows, self.windows.lengths - 1.0
        beyond = (0 * rows, 0 * rows)
        if not (self.kind or self.space.amplitudes):
            samples = w.samples[self.place]

            def outside() -> Floats:
                left = (samples - self.space.decode(self.data)) ** 2
                return np.asarray(
                    (left.reshape(*w.shown.shape, -1).sum(axis=-1) * w.shown)[1:].sum(0)
                )

            count = math.prod(samples.shape[2:]) - self.weight.sum()
            beyond = w.remembered(("beyond", self.place, self.space), outside), rows * count
        widening = 0.5 * np.log(wide[1:]) @ self.weight @ w.shown[1:]
        counts = rows[:, None] * self.weight
        return Misses(coded, coded[0], counts, self.sizes.floors, beyond, (widening, 0 * rows))


class SiteSensor(Sensor):
    """A field that is compared site by site, since it has ends, gaps or zeros of its own."""

    @cached_property
    def _edges(self) -> Any:
        """The sites that are an input."""
        found = np.zeros(self.windows.samples[self.place].shape[2:], dtype=bool)
        for (field, axis, side), end in self.model.ends.items():
            if field == self.leaf and end.value is None:
                np.moveaxis(found, self.space.letters.index(axis), 0)[-side] = True
        return found

    @cached_property
    def _scored(self) -> Floats:
        w = self.windows
        return np.asarray(
            1.0 * (w.known[self.place] & ~self._edges) * w.shown[..., *[None] * self._edges.ndim]
        )

    def _flaws(self, now: Moment) -> tuple[Array, Array]:
        """The zeros, as (lane, 1, site), and what the shifts add, as (lane, entry, site)."""

        def each(own: Sequence[Expr]) -> Floats:
            values = (now.device.get(now.full(e, 1)) for e in own)
            return np.concatenate(np.broadcast_arrays(*values), axis=-1)

        zeros, moved = each(self.model.zeros.get(self.leaf, [ZERO])), None
        if shifts := self.model.shifts.get(self.leaf):
            ((_, line),) = self.space.intervals
            places = line.places + each(shifts)[:, 0]
            moved = line.functions(places.ravel()).reshape(*places.shape, -1)
            moved = now.device.put((moved - line.functions(line.places)).mT)
        return now.device.put(zeros), moved

    def offsets(self, now: Moment) -> Array:
        """(lane, window, site): what each sensor reads beyond the field at its stated place."""
        if (key := Expr("flaws", label=self.leaf)) not in now.fixed:
            now.fixed[key] = self._flaws(now)
        (zeros, moved), modes = now.fixed[key], now.extended(self.leaf)
        return zeros if moved is None else zeros + modes @ moved[:, : modes.shape[-1]]

    def miss(self, now: Moment, own: Array, row: int, wide: Floats) -> tuple[Array, Array]:
        device, space, scored = now.device, self.space, now.device.put(self._scored[row])
        expected = space.decode(now.extended(self.leaf), device)
        expected = expected + self.offsets(now) if self.is_flawed else expected
        missed = (device.put(self.windows.samples[self.place][row]) - expected) * scored
        modal = space.encode(missed, device, "correct")
        coded = missed - space.decode(modal * device.put(1 - wide**-0.5), device) * scored
        return modal, coded.reshape(*coded.shape[:2], -1)

    def read(self, now: Moment) -> Any:
        return super().read(now) + (now.device.get(self.offsets(now))[0] if self.is_flawed else 0)

    def _edge_nats(self) -> tuple[Floats, Floats]:
        """Sites that are an input are coded first, each from its own last rows."""

        def table(w: Windows) -> tuple[Floats, Floats, Any]:
            values = w.samples[self.place][:, :, self._edges]
            rows = np.arange(1, len(values))
            past = [values[np.maximum(rows - lag, 0)] - values[rows - 1] for lag in (2, 3)]
            level = values[rows - 1] - self.survey.windows.samples[self.place][
                :, :, self._edges
            ].mean((0, 1))
            known = w.known[self.place][:, :, self._edges] & w.shown[..., None]
            return np.stack([level, *past], axis=-1), np.diff(values, axis=0), known[1:]

        past, change, known = table(self.survey.windows)
        slopes = np.linalg.lstsq(past[known], change[known])[0]
        variance = max(np.mean((change - past @ slopes)[known] ** 2), self.sizes.floors[0])
        past, change, known = table(self.windows)
        nats = gaussian_nats((change - past @ slopes) ** 2, 1, variance) * known
        return nats.sum(axis=(0, 2)), known.sum(axis=(0, 2))

    def misses(self, coded: Any, modal: Any, wide: Floats) -> Misses:
        w, resolved = self.windows, self.space.resolved
        scored = self._scored[1:].reshape(*w.shown[1:].shape, -1)
        shares = scored.sum(axis=-1) / (~self._edges).sum()
        kept = 1 - resolved / self.weight * (1 - wide[1:] ** -0.5)
        widening, none = -np.log(kept.clip(1e-300)) @ self.weight @ shares, np.zeros(len(w.runs))
        edges = self._edge_nats() if self._edges.any() else (none, none)
        modal = modal * (self.scale / np.sqrt(wide[1:]))[:, None]
        apart = widening + edges[0], edges[1]
        return Misses(coded, modal, scored.sum(axis=0), self.sizes.floors, (none, none), apart)


def sensors(
    survey: Survey, model: FieldModel, geometry: Geometry, windows: Windows
) -> Sequence[Sensor]:
    """One for each channel, fields first."""
    by_site = [
        bool(geometry[field].intervals or field in model.zeros or not known.all())
        for field, known in zip(model.contents.fields, windows.known, strict=True)
    ]
    by_site += [False] * len(model.contents.variables)
    return [
        (SiteSensor if own else Sensor)(survey, model, geometry, windows, place)
        for place, own in enumerate(by_site)
    ]
