"""The likelihood of a field program: an innovation filter with one gain for each mode or object.

A full covariance would cost the square of the sites. In each short window the filter averages what
it has seen, as Kalman's would if the motion only turned the noise about. Modes that hold little but
noise are shrunk from the start, or any diffusion would be paid for wiping that noise out.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Device
from discover.evaluators.fields.dynamics import FieldDynamics, State
from discover.evaluators.fields.sensors import Gains, Misses, SiteSensor, sensors
from discover.evaluators.fields.stepping import Stepper
from discover.evaluators.fields.survey import Geometry, Survey
from discover.evaluators.fields.windows import Windows
from discover.evaluators.fit import Differences, Point, Surface, Wanted
from discover.grammar.constants import Constant
from discover.grammar.fields.system import FieldModel

_SOLVER_SHARE = 0.01
"""The solver's error in a row, as a share of the noise."""
_SMALL = 3000
"""Beyond so many entries in a batch, a larger share is allowed, up to ten times."""
_WORK, _SAME_NATS = 2**18, 6.0
_SHORT = 0.4
_MOST_STEPS = 12
"""Of a fit. The weak form starts a right law within a few."""
_BATCH = 60_000
"""The entries of all lanes that are stepped together."""
Values = Mapping[str, Floats | float]


@dataclass(frozen=True, eq=False)
class Scheme:
    """What a fit holds fixed."""

    parts: int
    """The solver's steps in a row."""
    gains: Sequence[Gains]
    follows: bool = True
    """False if even the most steps leave an error as large as the noise."""

    def is_like(self, other: "Scheme", windows: int) -> bool:
        pairs = zip(self.gains, other.gains, strict=True)
        return self.parts >= other.parts and all(
            np.abs(np.log(a.wide / b.wide)).sum() * windows < _SAME_NATS for a, b in pairs
        )


class Filter:
    def __init__(
        self, survey: Survey, model: FieldModel, windows: Windows, device: Device,
        geometry: Geometry | None = None,
    ) -> None:  # fmt: skip
        self.survey, self.model, self.windows, self.device = survey, model, windows, device
        self.geometry = geometry or survey.geometry(model)
        self.sensors = sensors(survey, model, self.geometry, windows)
        each = len(model.fields) * self.geometry.plain.modes + len(model.variables) * windows.count
        self.entries = each * len(windows.runs)
        self.most_parts = int(np.clip(_WORK // self.entries, 8, 64))
        self.leeway = float(np.clip(self.entries / _SMALL, 1, 10))

    def law(self, values: Values, windows: Windows | None = None) -> FieldDynamics:
        windows = windows or self.windows
        return FieldDynamics(self.model, self.geometry, values, windows, self.device)

    def gains(self, law: FieldDynamics) -> list[Gains]:
        return [sensor.gains(law) for sensor in self.sensors]

    def start(self, law: FieldDynamics, gains: Sequence[Gains]) -> State:
        model, w, space = self.model, self.windows, self.geometry.plain
        batch = (max(map(np.size, law.fixed.constants.values()), default=1), len(w.runs))
        fields = np.zeros(
            (len(model.fields), *batch, space.modes), complex if space.rings else float
        )
        objects = np.zeros((len(model.variables), *batch, w.count))
        state = self.device.put(fields), self.device.put(objects)
        for sensor, own in zip(self.sensors, gains, strict=True):
            for place, values in sensor.start(own, law).items():
                state[sensor.kind][place] = values
        for sensor in self.sensors:
            if isinstance(sensor, SiteSensor) and sensor.is_flawed:
                offsets = sensor.offsets(law.at(state, 0, 0.0))
                state[0][sensor.place] -= sensor.space.encode(offsets, self.device)
        return state

    def error(self, a: State, b: State, variances: Sequence[Floats]) -> float:
        """How far apart two states are, in deviations of the noise, for the worst channel."""
        found = []
        for sensor, variance in zip(self.sensors, variances, strict=True):
            apart = np.abs(self.device.get(a[sensor.kind] - b[sensor.kind]))
            own = apart[sensor.place]
            if sensor.hidden is not None:
                own = own + 4 * self.survey.step * apart[sensor.hidden]
            by_mode = sensor.kind or not sensor.space.intervals
            scale = sensor.scale if by_mode else np.median(sensor.scale[:4])
            variance = variance if len(variance) == own.shape[-1] else variance.mean()
            found.append(np.mean((own * scale) ** 2 / variance))
        return math.sqrt(np.max(found)) if np.isfinite(found).all() else math.inf

    def scheme(self, values: Mapping[str, float], variances: Sequence[Floats]) -> Scheme:
        """With the fewest steps whose error over the first row is far below the noise."""
        law = self.law(values)
        start, parts = self.start(law, self.gains(law)), 1
        gains, allowed = [s.gains(law, start) for s in self.sensors], _SOLVER_SHARE * self.leeway
        if law.is_linear or len(self.windows.times) < 2:
            return Scheme(parts, gains)
        stepper = Stepper(law, start)
        end = stepper.step(start, 0, parts)
        while parts < self.most_parts:
            last, end = end, stepper.step(start, 0, 2 * parts)
            if (error := self.error(last, end, variances)) < allowed:
                break
            if error < 4 * allowed and parts > 1:  # the error falls as the fourth power
                return Scheme(parts * 3 // 2, gains)
            parts *= 2
        return Scheme(parts, gains, error < 1 or parts < self.most_parts)

    def run(self, values: Values, scheme: Scheme) -> tuple[list[Misses], State]:
        """Also returns the last estimate."""
        law, put, get = self.law(values), self.device.put, self.device.get
        state = self.start(law, scheme.gains)
        stepper, seen = Stepper(law, state), [list[tuple[Any, Any]]() for _ in self.sensors]
        for row in range(1, len(self.windows.times)):
            state = stepper.step(state, row - 1, scheme.parts)
            now = law.at(state, row, 0.0)
            for sensor, gains, own in zip(self.sensors, scheme.gains, seen, strict=True):
                kind = state[sensor.kind]
                modal, coded = sensor.miss(now, kind[sensor.place], row, gains.wide[row])
                own.append((get(coded), get(modal[0])))
                kind[sensor.place] += put(gains.own[row]) * modal
                if sensor.hidden is not None:
                    kind[sensor.hidden] += put(gains.velocity[row]) * modal
        return [
            sensor.misses(np.stack([c for c, _ in own], 1), np.array([m for _, m in own]), g.wide)
            for sensor, g, own in zip(self.sensors, scheme.gains, seen, strict=True)
        ], state

    def twin(
        self, values: Mapping[str, float], scheme: Scheme, variances: Sequence[Floats]
    ) -> list[Misses]:
        """What the filter misses in data that the program made, with white noise of these sizes.

        Its gains ignore how noise passes between channels, which leaves even those correlated.
        """
        if self.model.forgetting:
            return []
        law, w, random = self.law(values), self.windows, np.random.default_rng(0)
        state, rows = self.start(law, scheme.gains), []
        stepper = Stepper(law, state)
        for row in range(len(w.times)):
            state = stepper.step(state, row - 1, scheme.parts) if row else state
            rows.append([sensor.read(law.at(state, row, 0.0)) for sensor in self.sensors])
        made = {}
        for channel, own, variance in zip(
            w.scene.observed, zip(*rows, strict=True), variances, strict=True
        ):
            each = np.array(own)
            size = (
                np.sqrt(variance)[:, None]
                if channel in w.scene.fields and w.scene.amplitudes
                else np.sqrt(variance)
            )
            made[channel.name] = each + size * random.standard_normal(each.shape)
        if not all(np.isfinite(each).all() for each in made.values()):
            return []
        runs = [
            replace(run, observed={name: each[: len(run), i] for name, each in made.items()})
            for i, run in enumerate(w.runs)
        ]
        other = Filter(self.survey, self.model, Windows(w.scene, runs), self.device, self.geometry)
        return other.run(values, scheme)[0]


class FieldSurface(Surface):
    """The noise levels are profiled out, and each lane of a pass nudges one constant."""

    patience = 0
    differences = Differences(1e-7)

    def __init__(
        self, constants: Sequence[Constant], filter: Filter, scheme: Scheme, wanted: Wanted
    ) -> None:
        super().__init__(constants, wanted)
        self.filter, self.scheme, self._steps = filter, scheme, 0
        self.trusted_nats = min(filter.entries * len(filter.windows.times) / 1000, 30.0)
        self.trusted_nats /= 100 if filter.survey.bridged else 1

    def stepped(self, point: Point, step: Floats) -> Point | None:
        """Noise in the state adds to Fisher's curvature and not to the true one. So a step that
        leaves most of the slope is lengthened, by the secant."""
        self._steps += 1
        if self._steps > _MOST_STEPS or not (moved := super().stepped(point, step)):
            return None
        left = float(moved.gradient @ step) / float(point.gradient @ step)
        if moved.nats < point.nats and left > _SHORT:
            theta = point.theta + step / max(1 - left, 0.1)
            further = self.at(np.where(self.prior.bounded, theta.clip(0), theta))
            return further if further and further.nats < moved.nats else moved
        return moved

    def lanes(self, theta: Floats) -> list[Misses]:
        table, batches = self.prior.values(self.differences.lanes(theta)), []
        for values in np.array_split(
            table, min(len(table) * self.filter.entries // _BATCH + 1, len(table))
        ):
            self.check_wanted()
            named = dict(zip(self.prior.keys, values.T, strict=True))
            batches.append(self.filter.run(named, self.scheme)[0])
        return [
            replace(own[0], coded=np.concatenate([each.coded for each in own]))
            if own[1:]
            else own[0]
            for own in zip(*batches, strict=True)
        ]

    def slopes(self, seen: Sequence[Misses], variances: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The whitened misses, and their slopes as (constant, value)."""
        parts = (own.coded / np.sqrt(v) for own, v in zip(seen, variances, strict=True))
        table = np.hstack([np.ascontiguousarray(p).view(float).reshape(len(p), -1) for p in parts])
        return table[0], self.differences.slopes(table)

    def at(self, theta: Floats) -> Point | None:
        seen = self.lanes(theta)
        residuals, slopes = self.slopes(seen, [own.variance for own in seen])
        nats = sum(own.nats(own.variance).sum() for own in seen)
        return self.point(theta, nats, slopes @ residuals, slopes @ slopes.T)
