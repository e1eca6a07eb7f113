"""Scores of simplex, operational and coherent programs on counts by preparation and measurement."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints
from discover.evaluators.direct import Assessment, DirectScorer, Forecast, Request, complete
from discover.evaluators.fit import Differences, Point, Starts, Surface, Wanted
from discover.evaluators.results import Fit, Scored
from discover.grammar.constants import Support, sized
from discover.grammar.errors import DiscoverError
from discover.grammar.model import Model, marked
from discover.grammar.modules.menu import LEVELS, RANKS
from discover.grammar.program import Program

_VISIBILITY = "visibility()/V"
_DIFFERENCES, _LEAST = Differences(1e-6), 1e-7
_STARTS, _HEAT, _ITERATIONS = 6, 12, 120
_RIDGE = 0.1
"""Of a cell's shots. It keeps steps out of the gauge, along which the loss is flat. With a tenth of
this, simplex fits to the interferometer stop up to 20 nats short."""
_SEATS, _RESEATINGS = 256, 5


@dataclass(frozen=True)
class Theory:
    """A class of states and effects. Its free numbers are unconstrained, and not unique."""

    kind: str
    size: int
    outcomes: int
    complex: bool
    extras: frozenset[str]

    @property
    def widths(self) -> tuple[int, int, int]:
        """The numbers for each preparation, for each measurement, and for all."""
        r, o, parts = self.size, self.outcomes, 1 + self.complex
        if self.kind == "hilbert":
            state = r * parts + ("mixed" in self.extras)
            return state, max(o, r) * r * parts, int("visibility" in self.extras)
        return r - (self.kind == "operational"), o if "unbiased" in self.extras else r * o, 0

    def chances(self, states: Floats, effects: Floats, shared: Floats) -> Floats:
        """(preparation, measurement, outcome)."""
        r, o = self.size, self.outcomes
        if self.kind == "hilbert":
            found = self._born(states, effects, shared)
        elif self.kind == "operational":
            slopes = effects.reshape(len(effects), r, o)
            slopes = (slopes - slopes.mean(axis=2, keepdims=True)) / o
            found = 1 / o + np.einsum("pr,mro->pmo", np.insert(states, 0, 1, axis=1), slopes)
        else:
            responses = _shares(effects.reshape(len(effects), -1, o))
            if "unbiased" in self.extras:
                responses = np.concatenate([responses, responses[..., ::-1]], axis=1)
            found = np.einsum("pr,mro->pmo", _shares(states), responses)
        least = 1e-3 if self.kind == "operational" else _LEAST
        found = (found + np.sqrt(found**2 + least**2)) / 2
        return np.asarray(found / found.sum(axis=2, keepdims=True))

    def _born(self, states: Floats, effects: Floats, shared: Floats) -> Any:
        d, o, unit = self.size, self.outcomes, np.array([1, 1j][: 1 + self.complex])
        psi = states[:, : d * len(unit)].reshape(len(states), d, -1) @ unit
        frames = np.linalg.qr(effects.reshape(len(effects), -1, d, len(unit)) @ unit).Q
        psi = psi / np.linalg.norm(psi, axis=1)[:, None]
        pure = np.abs(np.einsum("mod,pd->pmo", frames, psi)) ** 2
        kept = np.cos(states[:, d * len(unit) :]) ** 2
        visible = np.prod(np.cos(shared) ** 2) * np.prod(kept, axis=1)
        flat = (np.abs(frames) ** 2).mean(axis=2)
        return np.add.reduceat(flat + visible[:, None, None] * (pure - flat), range(o), axis=2)


def _shares(roots: Floats) -> Floats:
    return np.asarray(roots**2 / (roots**2).sum(axis=-1, keepdims=True))


@dataclass(frozen=True, eq=False)
class _Slopes:
    """A cell's chances depend only on the numbers of its own preparation and measurement."""

    chances: Floats
    values: Floats
    """(preparation, measurement, outcome, number of the cell)."""
    places: Ints
    """(preparation, measurement, number of the cell): its place among all free numbers."""
    count: int

    def gradient(self, weights: Floats) -> Floats:
        each = np.einsum("pmo,pmon->pmn", weights, self.values)
        return np.asarray(np.bincount(self.places.ravel(), each.ravel(), self.count), float)

    def gram(self, weights: Floats) -> Floats:
        each = (self.values * weights[..., None]).swapaxes(2, 3) @ self.values
        cells = self.places[..., None] * self.count + self.places[..., None, :]
        total = np.bincount(cells.ravel(), each.ravel(), self.count**2)
        return np.asarray(total, float).reshape(self.count, self.count)


class _Table(Surface):
    """The log loss of some counts, over a theory's free numbers. A prior would fix their gauge."""

    def __init__(self, theory: Theory, counts: Floats, wanted: Wanted) -> None:
        self.theory, self._counts, self.shots = theory, counts, counts.sum(axis=2, keepdims=True)
        self._shapes = list(zip((*counts.shape[:2], 1), theory.widths, strict=True))
        self._ends = np.cumsum([a * b for a, b in self._shapes])
        free = [sized(f"free/{i}", "", "", Support.REAL) for i in range(self._ends[-1])]
        super().__init__(free, wanted)

    def parts(self, free: Floats) -> list[Floats]:
        pairs = zip(np.split(free, self._ends[:2]), self._shapes, strict=True)
        return [part.reshape(shape) for part, shape in pairs]

    def slopes(self, free: Floats) -> _Slopes:
        """One lane nudges a number of every preparation, or of every measurement, at once."""
        parts, widths = self.parts(free), np.cumsum(self.theory.widths)
        lanes = (np.split(lane, widths[:2]) for lane in _DIFFERENCES.lanes(np.zeros(widths[-1])))
        chances = np.array([self.theory.chances(*map(np.add, parts, lane)) for lane in lanes])
        states, effects, shared = self.parts(np.arange(len(free), dtype=float))
        sides = (states[:, None], effects[None], shared[None])
        owners = [np.broadcast_to(s, (*chances.shape[1:3], s.shape[2])) for s in sides]
        places = np.concatenate(owners, axis=2).astype(np.int64)
        slopes = np.moveaxis(_DIFFERENCES.slopes(chances), 0, 3)
        return _Slopes(chances[0], slopes, places, len(free))

    def _loss(self, chances: Floats) -> float:
        return -float((self._counts * np.log(chances)).sum())

    def at(self, theta: Floats) -> Point:
        self.check_wanted()
        slopes = self.slopes(theta)
        implied, loss = self._counts / slopes.chances, self._loss(slopes.chances)
        curvature = slopes.gram(np.maximum(self.shots, implied) / slopes.chances)
        curvature += _RIDGE * self.shots.mean() * np.eye(len(theta))
        blind = np.zeros(len(theta), dtype=bool)
        return Point(theta, loss, -slopes.gradient(implied), curvature, 1.0, blind)

    def stepped(self, point: Point, step: Floats) -> Point | None:
        gains = self._loss(self.theory.chances(*self.parts(point.theta + step))) < point.nats
        return self.at(point.theta + step) if gains else None

    def _random(self, seed: int) -> Floats:
        size = 1 if self.theory.kind == "simplex" else 0.3
        return size * np.random.default_rng(seed).standard_normal(len(self.constants))

    def dimension(self) -> int:
        """Of the tables that the theory can make, which no gauge adds to."""
        slopes = self.slopes(self._random(0) * 0.5)
        squared_gains = np.linalg.eigvalsh(slopes.gram(np.ones_like(slopes.chances)))
        return int(np.sum(squared_gains > 1e-8 * squared_gains[-1]))

    def _reseated(self, free: Floats, random: np.random.Generator) -> Floats:
        """Each preparation, then each measurement, in the best of many places, its own included.

        Small steps cannot move one that has settled at a mirror image of its true place.
        """
        parts = self.parts(free)
        for side, sums in enumerate(("pmo,smo->ps", "pmo,pso->ms")):
            own = parts[side]
            others = own.std() * random.standard_normal((_SEATS, own.shape[1]))
            parts[side] = np.vstack([own, others])
            fits = np.einsum(sums, self._counts, np.log(self.theory.chances(*parts)), optimize=True)
            parts[side] = parts[side][np.nan_to_num(fits, nan=-math.inf).argmax(axis=1)]
        return np.concatenate([part.ravel() for part in parts])

    def heat(self, seed: int) -> Point:
        """A short fit from a random start."""
        random = np.random.default_rng([seed, 1])
        point = self.descend(self.at(self._random(seed)), _HEAT, math.inf)
        for _ in range(_RESEATINGS):
            before, moved = point.nats, self._reseated(point.theta, random)
            point = self.descend(self.at(moved), _HEAT, math.inf)
            if point.nats > before - 1:
                break
        return point


def _cells(dataset: Dataset) -> list[tuple[Ints, Ints, Floats]]:
    """For each run: the preparation, measurement and counts of each row that has them."""
    first, second = (channel.name for channel in dataset.inputs)
    return [
        (r.inputs[first].astype(int), r.inputs[second].astype(int), r.observed["counts"])
        for r in complete(dataset)
    ]


class OutcomeScorer(DirectScorer):
    control_name = "a product of each preparation's and measurement's own frequencies"

    def tally(self, dataset: Dataset) -> Floats:
        shape = [len(c.labels) for c in (*self.dataset.inputs, *self.dataset.observed)]
        counts = np.zeros(shape)
        for first, second, own in _cells(dataset):
            np.add.at(counts, (first, second), own)
        return counts

    @cached_property
    def _counts(self) -> Floats:
        return self.tally(self.dataset)

    @cached_property
    def _measured(self) -> int:
        return int(self._counts.any(axis=2).sum())

    @cached_property
    def values_scored(self) -> int:
        """The counts of each cell, less the one that its shots fix."""
        return self._measured * (len(self.dataset.observed[0].labels) - 1)

    def theory(self, program: Program) -> Theory:
        (main,) = self.language.law(program)
        extras = frozenset(term.module for term in program.terms if not term.site)
        size = (LEVELS if main.module == "hilbert" else RANKS)[main.site[0]]
        allowed = {"hilbert": ["visibility", "mixed"], "simplex": ["unbiased"] * (size == 2)}
        if not extras.issubset(allowed.get(main.module, ())):
            raise DiscoverError("it has a term with nothing to act on")
        return Theory(main.module, size, self._counts.shape[2], main.site[1:] == (1,), extras)

    def lower(self, program: Program) -> Model:
        t = self.theory(program)
        values, field = "value" + "s" * (t.size > 1), "complex" if t.complex else "real"
        line = {
            "simplex": f"a classical hidden state with {t.size} {values}: p = Σ μ(λ) ξ(o | λ)",
            "operational": f"states in a convex set of dimension {t.size - 1}: p = e(ω)",
            "hilbert": f"{t.size} {field} amplitudes: p = Tr ρ E",
        }[t.kind]
        family = "coherent" if t.kind == "hilbert" else t.kind
        labels = {str(term): self.language[term].meaning for term in program.terms}
        lines = [line, *(labels[f"{name}()"] for name in sorted(t.extras - {"visibility"}))]
        lines += [f"the visibility is {marked(_VISIBILITY)}"] * t.widths[2]
        constants = [sized(_VISIBILITY, "V", "visibility", Support.POSITIVE)] * t.widths[2]
        labels[str(self.language.law(program)[0])] = line.partition(":")[0]
        return Model.stated(family, lines, constants, labels)

    def _table(self, program: Program, wanted: Wanted = lambda: True) -> _Table:
        return _Table(self.theory(program), self._counts, wanted)

    def constant_count(self, program: Program, equations: Model) -> int:
        return self._table(program).dimension()

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        """The prior holds the information of one shot in each cell, which no gauge can change.

        With m shots a cell, Laplace's factor is then ½ ln(1 + m) for each free dimension.
        """
        table = self._table(program, wanted)
        best = min(map(table.heat, range(_STARTS)), key=lambda point: point.nats)
        best = table.descend(best, _ITERATIONS, math.inf)
        free, values, errors = best.theta, table.prior.named(best.theta), {}
        if table.theory.widths[2]:
            slopes = table.slopes(free)
            fisher = slopes.gram(table.shots / slopes.chances)
            angle = math.sqrt(np.linalg.inv(fisher + 0.01 * np.eye(len(free)))[-1, -1])
            values[_VISIBILITY] = math.cos(free[-1]) ** 2
            errors[_VISIBILITY] = abs(math.sin(2 * free[-1])) * angle + min(angle, 1.0) ** 2
        each = 0.5 * math.log1p(self._counts.sum() / self._measured)
        return Fit(values, errors, best.nats + each * table.dimension())

    def chances(self, program: Program, values: Mapping[str, float]) -> Floats:
        table = self._table(program)
        free = table.prior.theta(values)
        if table.theory.widths[2]:
            free[-1] = math.acos(math.sqrt(min(max(values[_VISIBILITY], 0), 1)))
        return table.theory.chances(*table.parts(free))

    def _assess(self, chances: Floats, dataset: Dataset) -> Assessment:
        nats, shots, surprises = [], [], [np.empty(0)]
        for first, second, counts in _cells(dataset):
            own, total = chances[first, second], counts.sum(axis=1, keepdims=True)
            nats.append(-(counts * np.log(np.maximum(own, 1e-4 / total))).sum())
            shots.append(int(total.sum()))
            deviations = np.sqrt(total * own * (1 - own) + 0.25)
            surprises.append(((counts - total * own) / deviations).ravel())
        return Assessment(np.array(nats), np.array(shots), np.concatenate(surprises)[None])

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        return self._assess(self.chances(scored.program, scored.fit.values), dataset)

    def control(self, train: Dataset, test: Dataset) -> Floats:
        counts = self.tally(train)
        first, second, both = (counts.sum(axis=a, keepdims=True) + 0.5 for a in (1, 0, (0, 1)))
        chances = first * second / both
        return self._assess(chances / chances.sum(axis=2, keepdims=True), test).nats

    def predict(self, scored: Scored, request: Request) -> Forecast:
        """The chance of each outcome, for every preparation and measurement."""
        chances = self.chances(scored.program, scored.fit.values)
        places = np.indices(chances.shape[:2]).reshape(2, -1)
        table: dict[str, Any] = {
            channel.name: np.take(channel.labels, own)
            for channel, own in zip(self.dataset.inputs, places, strict=True)
        }
        for i, outcome in enumerate(self.dataset.observed[0].labels):
            table[f"p({outcome})"] = chances[..., i].ravel()
        return Forecast([table])
