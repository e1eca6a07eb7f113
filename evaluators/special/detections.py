"""Scores of sector programs on tables of detections."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import expm

from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.direct import (
    Assessment,
    DirectScorer,
    Forecast,
    Request,
    series,
)
from discover.evaluators.fit import Starts, Wanted
from discover.evaluators.results import Fit, Scored
from discover.evaluators.special.losses import Losses
from discover.evaluators.special.tracking import Swarm, track
from discover.grammar.constants import Constant, Support, sized
from discover.grammar.errors import DiscoverError
from discover.grammar.model import Model, marked
from discover.grammar.module import Lift
from discover.grammar.program import Program

_SLIPS = 1e-4
"""The chance a frame of a birth, a death, a miss or a false detection where the law has none.
Without it one slip of the filter would be final, and births would be bought to repair that."""
_NOISE_FLOOR = 1e-4
_EVENTS = {
    "birth": "an object is born at the rate {}",
    "death": "each object dies at the rate {}",
    "annihilation": "each pair vanishes at the rate {}",
    "misses": "a detection is missed at odds of {}",
    "clutter": "{} detections a frame are false",
}


@dataclass(frozen=True, eq=False)
class _Frames:
    times: Floats
    counts: Floats
    points: Floats
    """(frame, detection, coordinate), standardised."""

    @cached_property
    def steps(self) -> tuple[Floats, np.ndarray]:
        """The distinct steps, and which follows each frame."""
        steps = np.diff(self.times)
        return np.unique([float(f"{step:.3g}") for step in steps], return_inverse=True)

    def at(self, frame: int) -> Floats:
        return self.points[frame, : int(np.nan_to_num(self.counts[frame]))]


class DetectionScorer(DirectScorer):
    block_rows = 10
    control_name = "a scatter around the last frame's detections"

    @staticmethod
    def warm_up() -> None:
        law, none = Swarm(np.zeros((0, 9)), np.zeros(1), np.ones(1), *[1.0] * 8), np.zeros(0)
        track(law, none, none.astype(np.int64), none, np.zeros((0, 1, 1)))

    @cached_property
    def _sizes(self) -> tuple[Floats, Floats, float, float, float]:
        """The centre, spreads and box volume of the detections, their number and the time step."""
        unit = np.ones(len(self.dataset.observed) - 1)
        runs = [self._frames(run, 0 * unit, unit) for run in self.dataset.runs]
        points = np.concatenate([f.at(i) for f in runs for i in range(len(f.times))])
        spreads = np.where(points.std(axis=0) > 0, points.std(axis=0), 1.0)
        volume = float(np.prod(np.maximum(np.ptp(points, axis=0) / spreads, 1)))
        step = float(np.median(np.concatenate([np.diff(f.times) for f in runs])))
        return points.mean(axis=0), spreads, volume, len(points) / self.rows_scored, step

    def _frames(self, run: Run, centre: Floats, spreads: Floats) -> _Frames:
        counts, *places = (run.observed[channel.name] for channel in self.dataset.observed)
        return _Frames(run.times, counts.copy(), (np.stack(places, axis=-1) - centre) / spreads)

    def frames(self, dataset: Dataset) -> list[_Frames]:
        return [self._frames(run, *self._sizes[:2]) for run in dataset.runs]

    @cached_property
    def _own(self) -> list[_Frames]:
        return self.frames(self.dataset)

    @cached_property
    def values_scored(self) -> int:
        """Each frame's count, and the coordinates of its detections."""
        return sum(int(np.nansum(1 + f.counts * f.points.shape[2])) for f in self._own)

    @cached_property
    def hop(self) -> float:
        """The usual distance from a detection to the nearest in the next frame, in spreads."""
        pairs = (
            (f.at(i), f.at(i + 1)) for f in self._own for i in range(min(len(f.times) - 1, 300))
        )
        nearest = [np.linalg.norm(a[:, None] - b, axis=2).min(axis=1) for a, b in pairs if len(b)]
        return max(float(np.median(np.concatenate([*nearest, [0.1]]))), 10 * _NOISE_FLOOR)

    def _constants(self, program: Program) -> list[Constant]:
        _, spreads, _, number, step = self._sizes
        names, speed = {term.module for term in program.terms}, self.hop / step
        coordinates, positive = self.dataset.observed[1:], Support.POSITIVE
        pace = max(speed, 1e-3 / step)
        typical = {
            "birth": 0.02 * number / step, "death": 0.02 / step, "misses": 0.1,
            "annihilation": 0.02 / step / number, "clutter": 0.2 * number, "spring": 0.3 * pace**2,
            "drag": 0.1 * pace, "objects": number, "inertia": speed,
            "wander": self.hop / step ** (1.5 if "inertia" in names else 0.5) / 3,
        }  # fmt: skip
        words = {
            "objects": ("n0", "mean number of objects at the start"),
            "inertia": ("speed", "a new object's speed, in spreads"),
            "wander": ("jitter", "process noise, in spreads"),
            "spring": ("k", "trap"), "drag": ("c", "linear damping"),
        }  # fmt: skip
        found = []
        for term in program.terms:
            name, meaning = words.get(term.module, (term.module, self.language[term].meaning))
            if term.module in typical:
                domain = Support.NOISE if term.module == "wander" else positive
                found.append(sized(term.key("k"), name, meaning, domain, typical[term.module]))
                continue
            name, scale = ("g", pace**2) if term.site else ("x0", 1)
            for axis in term.site or range(len(spreads)):
                own, size = f"{name}_{coordinates[axis].symbol}", float(spreads[axis] * scale)
                found.append(sized(term.key(str(axis)), own, meaning, Support.REAL, size))
        for axis, channel in enumerate(coordinates if "objects" in names else ()):
            size, name = 0.1 * self.hop * float(spreads[axis]), f"noise_{channel.symbol}"
            found.append(sized(f"objects()/{axis}", name, "sensor noise", positive, size))
        return found

    def lower(self, program: Program) -> Model:
        names, lines = {term.module for term in program.terms}, []
        needs = {"spring": "inertia", "drag": "inertia", "weight": "inertia", "centre": "spring"}
        if any(needs.get(name, "objects") not in names for name in names - {"clutter", "objects"}):
            raise DiscoverError("it has a term with nothing to act on")
        for axis, channel in enumerate(self.dataset.observed[1:]):
            x = channel.symbol
            place = f"({x} - {marked(f'centre()/{axis}')})" if "centre" in names else x
            forces = [f"-{marked('spring()/k')}*{place}"] * ("spring" in names)
            forces += [f"-{marked('drag()/k')}*{x}'"] * ("drag" in names)
            forces += [marked(t.key(str(axis))) for t in program.terms if t.site == (axis,)]
            forces += ["random"] * ("wander" in names)
            primes = "''" if "inertia" in names else "'"
            lines.append(f"each object: {x}{primes} = {' + '.join(forces) or 0}")
        varies = Lift.SECTOR in self.language.lifts(program)
        lines += ["the number of objects is fixed"] * (not varies)
        lines += [text.format(marked(f"{n}()/k")) for n, text in _EVENTS.items() if n in names]
        family = "H" + "+port" * ("drag" in names) if "inertia" in names else "rates"
        family = "sector" if varies else family
        if "objects" not in names:
            family = "none"
            lines = ["no law found: the detections are unrelated from frame to frame"]
        labels = {str(term): self.language[term].meaning for term in program.terms}
        return Model.stated(family, lines, self._constants(program), labels)

    def _law(self, program: Program, values: Mapping[str, float], steps: Floats) -> Swarm:
        centre, spreads, volume, _, step = self._sizes
        own = {str(term) for term in program.terms}
        known = {key: value for key, value in values.items() if key.partition("/")[0] in own}

        def k(name: str, default: float = 0.0) -> float:
            return known.get(f"{name}()/k", default)

        def each(term: str) -> Floats:
            return np.array([known.get(f"{term.format(a)}/{a}", 0.0) for a in range(len(spreads))])

        drift, noise, flows = np.array([[0, 1], [-k("spring"), -k("drag")]]), np.zeros((2, 2)), []
        noise[(int("inertia()" in own),) * 2] = k("wander") ** 2
        for h in steps:
            moved = expm(h * np.block([[drift, np.array([[0], [1]])], [np.zeros((1, 3))]]))
            spread = expm(h * np.block([[-drift, noise], [0 * noise, drift.T]]))
            spread = moved[:2, :2] @ spread[:2, 2:]
            flows.append([*moved[:2, :2].ravel(), *moved[:2, 2], *spread.ravel()[[0, 1, 3]]])
        forces = (each("weight({})") + k("spring") * (each("centre()") - centre)) / spreads
        return Swarm(
            np.reshape(flows, (-1, 9)), forces,
            (each("objects()") / spreads) ** 2 + _NOISE_FLOOR**2,
            k("inertia") ** 2, k("objects"), k("birth") + _SLIPS / step * ("objects()" in own),
            k("death") + _SLIPS / step, k("annihilation"), 1 / (1 + k("misses") + _SLIPS),
            k("clutter") + _SLIPS, volume,
        )  # fmt: skip

    def tracked(self, program: Program, values: Mapping[str, float], frames: _Frames) -> Floats:
        steps, kinds = frames.steps
        law = self._law(program, values, steps)
        return track(law, np.diff(frames.times), kinds, frames.counts, frames.points)

    def _losses(self, program: Program, equations: Model, wanted: Wanted) -> Losses:
        def losses(values: Mapping[str, float]) -> Floats:
            return np.concatenate([self.tracked(program, values, f)[:, 0] for f in self._own])

        return Losses(equations.constants, losses, wanted)

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        return self._losses(program, equations, wanted).fit(starts, bar)

    def errors(self, scored: Scored) -> Mapping[str, float]:
        losses = self._losses(scored.program, scored.equations, lambda: True)
        return losses.errors(scored.fit.values)

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        runs = self.frames(dataset)
        seen = [self.tracked(scored.program, scored.fit.values, frames) for frames in runs]
        surprises = [
            np.where(np.isnan(f.counts), np.nan, s[:, 2]) for s, f in zip(seen, runs, strict=True)
        ]
        return Assessment(
            np.array([each[:, 0].sum() for each in seen]),
            np.array([int(np.nansum(frames.counts + 1)) for frames in runs]),
            series([each[3:] for each in surprises]),
        )

    def _scatter(self, frames: _Frames, width: float, share: float) -> float:
        number, nats = self._sizes[3], 0.0
        for frame in np.flatnonzero(np.isfinite(frames.counts)).tolist():
            here = frames.at(frame)
            last = frames.at(frame - 1) if frame else here[:0]
            rest = number * (1 - share if len(last) else 1)
            norm = (2 * math.pi) ** (here.shape[1] / 2)
            near = np.exp(-0.5 * (((here[:, None] - last) / width) ** 2).sum(axis=2)).sum(axis=1)
            broad = 0.9 * np.exp(-0.5 * (here**2).sum(axis=1)) / norm + 0.1 / self._sizes[2]
            density = share * near / norm / width ** here.shape[1] + rest * broad
            nats += share * len(last) + rest - np.log(density).sum()
        return nats

    def control(self, train: Dataset, test: Dataset) -> Floats:
        options = itertools.product(self.hop * np.array([0.4, 0.8, 1.6]), (0.05, 0.5, 0.8, 0.95))
        known = self.frames(train)
        best = min(options, key=lambda o: sum(self._scatter(frames, *o) for frames in known))
        return np.array([self._scatter(frames, *best) for frames in self.frames(test)])

    def predict(self, scored: Scored, request: Request) -> Forecast:
        """The expected number of objects, from the first few frames on."""
        tables = []
        for frames in self.frames(request.dataset):
            times = frames.times
            if request.until is not None:
                step, reach = self._sizes[4], (request.until - times[-1]) / self._sizes[4]
                if not (request.until > times[0] and reach < 1e6):
                    raise DiscoverError("--until must lie after the start, within a million frames")
                later = times[-1] + step * np.arange(1, max(round(reach), 0) + 1)
                times = np.append(times[times <= request.until], later)
            rows = np.minimum(np.arange(len(times)), len(frames.times) - 1)
            given = np.arange(len(times)) < min(request.given, len(frames.times))
            counts = np.where(given, frames.counts[rows], np.nan)
            blind = replace(frames, times=times, counts=counts, points=frames.points[rows])
            number = self.tracked(scored.program, scored.fit.values, blind)[:, 1]
            tables.append({self.dataset.time_name: times, "objects": number})
        return Forecast(tables)
