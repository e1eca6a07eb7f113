"""What the outermost sites suggest about the ends of an axis, with no law."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.scorer import FieldScorer
from discover.grammar.fields.frames import MARGINS
from discover.grammar.program import Term

_TOLERANCES = (0.01, 0.1)
"""How far a condition on a field, and on its slope, may seem to be off, as shares of their sizes.
The slope is extrapolated, and so is less sure."""
_DEGREE, _BLOCK = 3, 5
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


def conditions(
    scorer: FieldScorer, field: int, axis: int, side: int, margin: float
) -> list[Condition]:
    """For one end, the likeliest first."""
    survey, w, contents = scorer.survey, scorer.survey.windows, scorer.scene.contents
    sites, span = scorer.scene.places[axis], contents.spans[axis]
    count = int(
        min(
            max(len(sites) / survey.reach[axis], _DEGREE + 1 + (len(sites) > 20)),
            max(len(sites) // 3, 4),
        )
    )
    near = slice(-count, None) if side else slice(count)
    end = sites[-side] + (2 * side - 1) * margin * span.step
    fit = np.linalg.pinv(np.vander((sites[near] - end) / span.step, min(_DEGREE + 1, count), True))
    values = _blocks(scorer, np.moveaxis(w.samples[field], axis + 2, -1))
    level, slope = (values[..., near] @ fit[order] / span.step**order for order in (0, 1))
    noise = survey.sizes[field].noise[0] * len(values) / w.lengths.sum()
    steepness = (np.diff(values) / np.diff(sites)).var() - 2 * noise / span.step**2
    sizes = values.var(), max(steepness, values.var() / np.ptp(sites) ** 2)
    site, found = (
        (field, axis, side),
        [Condition(Term("measured", (field, axis, side)), {}, MEASURED)],
    )

    def offer(term: Term, order: int, columns: Mapping[str, Floats]) -> dict[str, float]:
        target = (level, slope)[order]
        table = np.zeros((target.size, len(columns)))
        for place, column in enumerate(columns.values()):
            table[:, place] = np.broadcast_to(column.T, target.T.shape).T.ravel()
        own = np.linalg.lstsq(table, target.ravel())[0]
        expected = noise * (fit[order] @ fit[order]) / span.step ** (2 * order)
        allowed = expected + _TOLERANCES[order] ** 2 * sizes[order]
        doubt = max(np.mean((target.ravel() - table @ own) ** 2) / allowed, 0.3)
        hints = {term.key(name): float(value) for name, value in zip(columns, own, strict=True)}
        found.append(Condition(term, hints, doubt + 0.4 * len(columns) - 0.01 * order))
        return hints

    one = np.ones(1)
    for order in (0, 1):
        offer(Term("wall", (*site, order)), order, {})
        offer(Term("held", (*site, order)), order, {"g": one})
        for j, leaf in enumerate(contents.inputs):
            if leaf.op == "input":
                source = _blocks(scorer, w.input(leaf, survey.space)[:, 0, :, 0])
                offer(Term("driven", (*site, order, j)), order, {"g": one, "b": source})
    robin = Term("robin", site)
    hints = offer(robin, 1, {"g": one, "h": level})
    hints[robin.key("g")] /= -hints[robin.key("h")] or 1.0
    if hints[robin.key("h")] * (1 - 2 * side) <= 0 or abs(hints[robin.key("h")]) * span.step > 1:
        found.pop()  # it would feed the field, or is as good as held
    allowed = (each for each in found if not scorer.language.knowledge.forbids(each.term))
    return sorted(allowed, key=lambda condition: condition.doubt)


@dataclass(frozen=True, eq=False)
class Closure:
    """A condition for each field at both ends of an axis."""

    terms: frozenset[Term]
    hints: Mapping[str, float]
    doubt: float


def closures(scorer: FieldScorer, axis: int) -> list[Closure]:
    """The likeliest first: the best at each margin, each change of one end or of all, and the
    outermost sites as inputs."""
    found: dict[frozenset[Term], Closure] = {}
    places = list(itertools.product(range(len(scorer.scene.fields)), (0, 1)))
    for number, margin in enumerate((0.0, *MARGINS)):
        each = [conditions(scorer, field, axis, side, margin) for field, side in places]
        for chosen in _choices(each):
            terms = {c.term for c in chosen}
            beyond = margin and any(term.module != "measured" for term in terms)
            terms |= {Term("margin", (axis, number - 1))} if beyond else set()
            hints = {key: value for c in chosen for key, value in c.hints.items()}
            doubt = np.mean([c.doubt for c in chosen]) + 0.2 * bool(beyond)
            found.setdefault(frozenset(terms), Closure(frozenset(terms), hints, float(doubt)))
    return sorted(found.values(), key=lambda closure: closure.doubt)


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
