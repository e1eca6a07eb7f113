"""What the outermost sites suggest about the ends of an axis, with no law."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.scorer import FieldScorer
from discover.grammar.fields.frames import MARGINS
from discover.grammar.program import Term

_TOLERANCES = (0.01, 0.1)
"""How far a condition on a field, and on its slope, may seem to be off, as shares of their sizes.
The slope is extrapolated, and so is less sure."""
_CUBIC, _MIRRORED = (0, 1, 2, 3), (0, 1, 2, 4)
"""The powers that are fitted near an end. At an insulated one, a field mirrors itself."""
_BLOCK = 5
MEASURED = 3.0
"""The doubt at which the outermost sites had better serve as an input."""


@dataclass(frozen=True, eq=False)
class Condition:
    term: Term
    hints: Mapping[str, float]
    doubt: float
    """About the mean square of what it misses over that of the noise, with a little for length."""


def _blocks(scorer: FieldScorer, values: Floats) -> Floats:
    """Means over a few rows, from (row, window, ...)."""
    w = scorer.survey.windows
    parts = (
        np.array_split(values[:n, i], max(n // _BLOCK, min(n, 4))) for i, n in enumerate(w.lengths)
    )
    return np.array([part.mean(axis=0) for each in parts for part in each])


class _Edge:
    """A field and its slope at one end, extrapolated from the sites near it."""

    def __init__(
        self, scorer: FieldScorer, field: int, axis: int, side: int, margin: float
    ) -> None:
        survey, sites = scorer.survey, scorer.scene.places[axis]
        self.step, count = scorer.scene.contents.spans[axis].step, len(sites) / survey.reach[axis]
        count = int(min(max(count, 4 + (len(sites) > 20)), max(len(sites) // 3, 4)))
        near = slice(-count, None) if side else slice(count)
        values = _blocks(scorer, np.moveaxis(survey.windows.samples[field], axis + 2, -1))
        self.values = values[..., near]
        self.offsets = (sites[near] - sites[-side]) / self.step - (2 * side - 1) * margin
        self.noise = survey.sizes[field].noise[0] * len(values) / survey.windows.lengths.sum()
        steepness = (np.diff(values) / np.diff(sites)).var() - 2 * self.noise / self.step**2
        self.sizes = values.var(), max(steepness, values.var() / np.ptp(sites) ** 2)

    def estimate(self, order: int, powers: Sequence[int] = _CUBIC) -> tuple[Floats, float]:
        """The field or its slope in each block of rows, and the variance that is allowed it."""
        weights = np.linalg.pinv(self.offsets[:, None] ** powers)[order] / self.step**order
        allowed = self.noise * weights @ weights + _TOLERANCES[order] ** 2 * self.sizes[order]
        return self.values @ weights, float(allowed)

    def fitted(self, term: Term, order: int, columns: Mapping[str, Floats]) -> Condition:
        """A condition that is a sum of these columns."""
        target, allowed = self.estimate(order, _CUBIC if columns or not order else _MIRRORED)
        table = np.zeros((target.size, len(columns)))
        for place, column in enumerate(columns.values()):
            table[:, place] = np.broadcast_to(column.T, target.T.shape).T.ravel()
        own = np.linalg.lstsq(table, target.ravel())[0]
        # A start need not meet the condition, so the worst few blocks are left out.
        misses = np.sort(
            ((target.ravel() - table @ own) ** 2).reshape(len(target), -1).mean(axis=1)
        )
        doubt = max(misses[: len(misses) - len(misses) // 8].mean() / allowed, 0.3)
        hints = {term.key(name): float(value) for name, value in zip(columns, own, strict=True)}
        return Condition(term, hints, doubt + 0.3 * len(columns) - 0.01 * order)


def given_ends(scorer: FieldScorer) -> dict[tuple[int, int, int], Term]:
    """The user's own conditions, by the field, the axis and the side."""
    required = scorer.language.knowledge.required
    return {place: term for term in required if (place := scorer.setting.module(term).closes)}


def conditions(
    scorer: FieldScorer, field: int, axis: int, side: int, margin: float
) -> list[Condition]:
    """For one end, the likeliest first."""
    if given := given_ends(scorer).get((field, axis, side)):
        return [Condition(given, {}, 0.0)]
    edge, site, one = _Edge(scorer, field, axis, side, margin), (field, axis, side), np.ones(1)
    survey = scorer.survey
    seen = np.take(survey.windows.known[field], -side, axis + 2).mean() > 0.5
    found = [Condition(Term("measured", site), {}, MEASURED)] * bool(seen)
    for order in (0, 1):
        found.append(edge.fitted(Term("wall", (*site, order)), order, {}))
        found.append(edge.fitted(Term("held", (*site, order)), order, {"g": one}))
        for j, leaf in enumerate(scorer.scene.contents.inputs):
            if leaf.op == "input":
                source = _blocks(scorer, survey.windows.input(leaf, survey.space)[:, 0, :, 0])
                found.append(
                    edge.fitted(Term("driven", (*site, order, j)), order, {"g": one, "b": source})
                )
    robin = edge.fitted(Term("robin", site), 1, {"g": one, "h": edge.estimate(0)[0]})
    offset, gain = robin.hints.values()
    if 0 < gain * (1 - 2 * side) < 1 / edge.step:  # else it feeds the field, or as good as holds it
        found.append(replace(robin, hints={**robin.hints, robin.term.key("g"): -offset / gain}))
    allowed = (each for each in found if not scorer.language.knowledge.forbids(each.term))
    return sorted(allowed, key=lambda condition: condition.doubt)


@dataclass(frozen=True, eq=False)
class Closure:
    """A condition for each field at both ends of an axis."""

    terms: frozenset[Term]
    hints: Mapping[str, float]
    doubt: float

    @property
    def is_measured(self) -> bool:
        return all(term.module == "measured" or not term.site for term in self.terms)


def closures(scorer: FieldScorer, axis: int) -> list[Closure]:
    """The likeliest first: the best at each margin, each change of one end or of all, and the
    outermost sites as inputs."""
    found: dict[frozenset[Term], Closure] = {}
    span = scorer.scene.contents.spans[axis]
    places = list(itertools.product(range(len(scorer.scene.fields)), (0, 1)))
    at = functools.cache(functools.partial(conditions, scorer))
    for number, steps in enumerate(((0.0, 0.0), *MARGINS)):
        # An axis most often starts at zero, and its two sides are most often alike.
        unusual = (0.3, 0.6)[span.first == 0] * (abs(span.first / span.step - steps[0]) > 0.01)
        unusual += 0.6 * (steps[0] != steps[1])
        each = [at(field, axis, side, steps[side]) for field, side in places]
        for chosen in _choices(each):
            terms = {c.term for c in chosen}
            beyond = any(t.module != "measured" and t.site and steps[t.site[2]] for t in terms)
            terms |= {Term("margin", (axis, number - 1))} if beyond else set()
            hints = {key: value for c in chosen for key, value in c.hints.items()}
            doubt = np.mean([c.doubt for c in chosen]) + bool(beyond) * unusual
            found.setdefault(frozenset(terms), Closure(frozenset(terms), hints, float(doubt)))
    return sorted(found.values(), key=lambda closure: closure.doubt)


def bent(closure: Closure, swings: bool) -> Iterator[Closure]:
    """For a law with a fourth derivative. A wall may be a clamp, and if the law `swings`, an end
    that moves may be free."""

    def ways(term: Term) -> list[Term]:
        if term.module == "margin" or not term.site:
            return [term]
        wall, moves = term.module == "wall", term.module != "wall" or term.site[3]
        names = ["clamped"] * (wall and (swings or not moves)) + ["free"] * bool(swings and moves)
        return [term] * wall + [Term(name, term.site[:3]) for name in names]

    for terms in itertools.product(*map(ways, sorted(closure.terms))):
        yield Closure(frozenset(terms), {}, closure.doubt)


def _choices(each: list[list[Condition]]) -> Iterator[list[Condition]]:
    best = [own[0] for own in each]
    yield best
    for place, own in enumerate(each):
        for other in own[1:]:
            yield [*best[:place], other, *best[place + 1 :]]
    for kind in {(c.term.module, c.term.site[3:]): 0 for c in each[0]}:
        alike = [c for own in each for c in own if (c.term.module, c.term.site[3:]) == kind]
        if len(alike) == len(each):
            yield alike
