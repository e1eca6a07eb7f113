"""Scores of simplex, operational and coherent programs on counts by preparation and measurement."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints
from discover.evaluators.direct import Assessment, DirectScorer, Forecast, Request, Starts, Wanted
from discover.evaluators.fit import Abandoned
from discover.evaluators.results import Fit, Scored
from discover.grammar.equations import Domain, Equations, marked, sized
from discover.grammar.errors import DiscoverError
from discover.grammar.module import Module
from discover.grammar.modules.menu import LEVELS, RANKS, outcome_modules
from discover.grammar.program import Program

_VISIBILITY = "visibility()/V"
_NUDGE, _LEAST = 1e-6, 1e-7
_STARTS, _HEAT, _ITERATIONS = 6, 12, 120
_SEATS, _RESEATINGS = 256, 5


def modules(dataset: Dataset) -> tuple[Module, ...]:
    return outcome_modules()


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
        found = (
            found + np.sqrt(found**2 + (1e-3 if self.kind == "operational" else _LEAST) ** 2)
        ) / 2
        return np.asarray(found / found.sum(axis=2, keepdims=True))

    def _born(self, states: Floats, effects: Floats, shared: Floats) -> Any:
        d, o, unit = self.size, self.outcomes, np.array([1, 1j][: 1 + self.complex])
        psi = states[:, : d * len(unit)].reshape(len(states), d, -1) @ unit
        frames = np.linalg.qr(effects.reshape(len(effects), -1, d, len(unit)) @ unit).Q
        pure = (
            np.abs(np.einsum("mod,pd->pmo", frames, psi / np.linalg.norm(psi, axis=1)[:, None]))
            ** 2
        )
        visible = np.prod(np.cos(shared) ** 2) * np.prod(
            np.cos(states[:, d * len(unit) :]) ** 2, axis=1
        )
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


def _cells(dataset: Dataset) -> list[tuple[Ints, Ints, Floats]]:
    """For each run: the preparation, measurement and counts of each row that has them."""
    runs = (run.take(run.complete) for run in dataset.runs)
    first, second = (channel.name for channel in dataset.inputs)
    return [
        (r.inputs[first].astype(int), r.inputs[second].astype(int), r.observed["counts"])
        for r in runs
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
        return self._measured * (self._counts.shape[2] - 1)

    def theory(self, program: Program) -> Theory:
        (main,), extras = (
            self.language.law(program),
            {t.module for t in program.terms if not t.site},
        )
        size = (LEVELS if main.module == "hilbert" else RANKS)[main.site[0]]
        allowed = {
            "hilbert": {"visibility", "mixed"},
            "simplex": {"unbiased"} if size == 2 else set(),
        }
        if not extras <= allowed.get(main.module, set()):
            raise DiscoverError("it has a term with nothing to act on")
        return Theory(
            main.module, size, self._counts.shape[2], main.site[1:] == (1,), frozenset(extras)
        )

    def lower(self, program: Program) -> Equations:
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
        constants = [sized(_VISIBILITY, "V", "visibility", Domain.POSITIVE)] * t.widths[2]
        labels[str(self.language.law(program)[0])] = line.partition(":")[0]
        return Equations.stated(family, lines, constants, labels)

    def _parts(self, theory: Theory, free: Floats) -> list[Floats]:
        shapes = list(zip((*self._counts.shape[:2], 1), theory.widths, strict=True))
        parts = np.split(free, np.cumsum([a * b for a, b in shapes])[:2])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _slopes(self, theory: Theory, free: Floats) -> _Slopes:
        """One pass nudges a number of every preparation at once."""
        parts = self._parts(theory, free)
        chances, slopes = theory.chances(*parts), []
        for which, part in enumerate(parts):
            for nudge in _NUDGE * np.eye(part.shape[1]):
                moved = (p + nudge if i == which else p for i, p in enumerate(parts))
                slopes.append((theory.chances(*moved) - chances) / _NUDGE)
        states, effects, shared = self._parts(theory, np.arange(len(free), dtype=float))
        sides = (states[:, None], effects[None], shared[None])
        owners = [np.broadcast_to(s, (*chances.shape[:2], s.shape[2])) for s in sides]
        places = np.concatenate(owners, axis=2).astype(np.int64)
        return _Slopes(chances, np.stack(slopes, axis=3), places, len(free))

    def _random(self, theory: Theory, seed: int) -> Floats:
        count = int(np.dot((*self._counts.shape[:2], 1), theory.widths))
        return np.random.default_rng(seed).standard_normal(count) * (
            0.3 if theory.kind != "simplex" else 1
        )

    def constant_count(self, program: Program, equations: Equations) -> int:
        """The dimension of the tables that the program can make, which no gauge adds to."""
        theory = self.theory(program)
        slopes = self._slopes(theory, self._random(theory, 0) * 0.5)
        squared_gains = np.linalg.eigvalsh(slopes.gram(np.ones_like(slopes.chances)))
        return int(np.sum(squared_gains > 1e-8 * squared_gains[-1]))

    def _loss(self, theory: Theory, free: Floats) -> float:
        return -float((self._counts * np.log(theory.chances(*self._parts(theory, free)))).sum())

    def _climb(
        self, theory: Theory, free: Floats, iterations: int, wanted: Wanted
    ) -> tuple[float, Floats]:
        loss, damping, shots = (
            self._loss(theory, free),
            1.0,
            self._counts.sum(axis=2, keepdims=True),
        )
        for _ in range(iterations):
            if not wanted():
                raise Abandoned
            slopes = self._slopes(theory, free)
            implied = self._counts / slopes.chances
            gradient, before = slopes.gradient(implied), loss
            fisher = slopes.gram(np.maximum(shots, implied) / slopes.chances)
            for _ in range(8):
                moved = free + np.linalg.solve(
                    fisher + damping * shots.mean() * np.eye(len(free)), gradient
                )
                if (after := self._loss(theory, moved)) < loss:
                    free, loss, damping = moved, after, max(damping / 5, 1e-6)
                    break
                damping *= 6
            if before - loss < 0.02:
                break
        return loss, free

    def _reseated(self, theory: Theory, free: Floats, random: np.random.Generator) -> Floats:
        """Each preparation, then each measurement, in the best of many places, its own included.

        Small steps cannot move one that has settled at a mirror image of its true place.
        """
        parts = self._parts(theory, free)
        for side, sums in enumerate(("pmo,smo->ps", "pmo,pso->ms")):
            own = parts[side]
            others = own.std() * random.standard_normal((_SEATS, own.shape[1]))
            parts[side] = np.vstack([own, others])
            fits = np.einsum(sums, self._counts, np.log(theory.chances(*parts)), optimize=True)
            parts[side] = parts[side][np.nan_to_num(fits, nan=-math.inf).argmax(axis=1)]
        return np.concatenate([part.ravel() for part in parts])

    def _heat(self, theory: Theory, seed: int, wanted: Wanted) -> tuple[float, Floats]:
        random = np.random.default_rng([seed, 1])
        loss, free = self._climb(theory, self._random(theory, seed), _HEAT, wanted)
        for _ in range(_RESEATINGS):
            before, moved = loss, self._reseated(theory, free, random)
            loss, free = self._climb(theory, moved, _HEAT, wanted)
            if loss > before - 1:
                break
        return loss, free

    def fit(
        self, program: Program, equations: Equations, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        """The prior holds the information of one shot in each cell, which no gauge can change.

        With m shots a cell, Laplace's factor is then ½ ln(1 + m) for each free dimension.
        """
        theory = self.theory(program)
        heats = (self._heat(theory, seed, wanted) for seed in range(_STARTS))
        loss, free = self._climb(
            theory, min(heats, key=lambda each: each[0])[1], _ITERATIONS, wanted
        )
        values, errors = {f"free/{i}": value for i, value in enumerate(free.tolist())}, {}
        if theory.widths[2]:
            slopes = self._slopes(theory, free)
            fisher = slopes.gram(self._counts.sum(axis=2, keepdims=True) / slopes.chances)
            angle = math.sqrt(np.linalg.inv(fisher + 0.01 * np.eye(len(free)))[-1, -1])
            values[_VISIBILITY] = math.cos(free[-1]) ** 2
            errors[_VISIBILITY] = abs(math.sin(2 * free[-1])) * angle + min(angle, 1.0) ** 2
        each = 0.5 * math.log1p(self._counts.sum() / self._measured)
        return Fit(values, errors, loss + each * self.constant_count(program, equations))

    def chances(self, program: Program, values: Mapping[str, float]) -> Floats:
        theory = self.theory(program)
        free = np.array([values[f"free/{i}"] for i in range(len(self._random(theory, 0)))])
        if theory.widths[2]:
            free[-1] = math.acos(math.sqrt(min(max(values[_VISIBILITY], 0), 1)))
        return theory.chances(*self._parts(theory, free))

    def _assess(self, chances: Floats, dataset: Dataset) -> Assessment:
        nats, shots, surprises = [], [], [np.empty(0)]
        for first, second, counts in _cells(dataset):
            own, total = chances[first, second], counts.sum(axis=1, keepdims=True)
            nats.append(-(counts * np.log(np.maximum(own, 1e-4 / total))).sum())
            shots.append(int(total.sum()))
            surprises.append(
                ((counts - total * own) / np.sqrt(total * own * (1 - own) + 0.25)).ravel()
            )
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
        outcomes = self.dataset.observed[0].labels
        return Forecast(
            [table | {f"p({o})": chances[..., i].ravel() for i, o in enumerate(outcomes)}]
        )
