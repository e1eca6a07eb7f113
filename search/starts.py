"""Starting values for a child's constants, from its parent's fit."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.spectrum import peaks
from discover.grammar.constants import Constant
from discover.grammar.expr import derivative
from discover.grammar.model import Leaves, Model, table
from discover.search.records import Proposal

_MOST_STARTS, _MOST_CROSSED = 6, 4
_VISITED_ROWS = 96
_PEAKS = 2


def warm_starts(
    scorer: SeriesScorer, proposal: Proposal, equations: Model
) -> list[dict[str, float]]:
    """Inherit what the parent has, and try each new constant at each of its starts."""
    program, parent = proposal.program, proposal.parent
    linear = {constant.key for constant in equations.constants if constant.linear}
    inherited = parent.fit.values if parent else {}
    neutral = {
        term.key(name): value
        for term in program.terms
        for name, value in scorer.language[term].neutral.items()
    }
    starts = []
    for hint in proposal.hints:
        known = {**inherited, **hint}
        new = [c for c in equations.constants if c.key not in known]
        options = [_options(scorer, parent, constant, neutral) for constant in new]
        for values in itertools.islice(_combinations(options), _MOST_STARTS):
            start = known | {c.key: value for c, value in zip(new, values, strict=True)}
            if proposal.regress:
                start |= _regress(scorer, parent, equations, start)
            elif (
                parent and not linear & hint.keys() and parent.equations.states == equations.states
            ):
                start |= _imitate(scorer, parent, equations, start)
            starts.append(start)
    return starts


def _combinations(options: Sequence[Sequence[float]]) -> Iterator[list[float]]:
    """One of each, by the sum of their places. Lazily, since there are exponentially many.

    Where there are many, each is in a part of its own, and so they all move at once.
    """
    free = [i for i, own in enumerate(options) if len(own) > 1]
    if len(free) > _MOST_CROSSED:
        for place in range(max(map(len, options))):
            yield [own[place % len(own)] for own in options]
        return
    for total in range(sum(len(own) - 1 for own in options) + 1):
        for moved in [*itertools.combinations_with_replacement(free, total)][::-1]:
            places = [moved.count(i) for i in range(len(options))]
            if all(place < len(own) for place, own in zip(places, options, strict=True)):
                yield [own[place] for place, own in zip(places, options, strict=True)]


def _options(
    scorer: SeriesScorer, parent: Scored | None, constant: Constant, neutral: Mapping[str, float]
) -> list[float]:
    if parent and constant.spectral:
        return residual_peaks(scorer, parent)
    values = Prior([constant]).values(np.array(constant.starts)[:, None])[:, 0].tolist()
    return [*values, neutral[constant.key]] if parent and constant.key in neutral else values


def _peaks(parent: Scored, rows: Rows, count: int) -> list[float]:
    seen = filter_for(parent.equations, rows).predict(parent.fit.values)
    if seen.failed_at is not None:
        return []
    residuals = seen.innovations[:, 0] / np.sqrt(seen.variances[:, 0])
    return peaks(rows.times[rows.scored_rows], residuals, rows.scored_channels, count)


@lru_cache(16)
def residual_peaks(scorer: SeriesScorer, parent: Scored) -> list[float]:
    """The last is from rows that are not thinned, where a fast rhythm cannot be aliased."""
    found = _peaks(parent, scorer.rows, _PEAKS)
    if scorer.protocol.horizon:
        dense = _peaks(parent, scorer.weak_form.rows, 1)
        found += [peak for peak in dense if not np.isclose(peak, found, rtol=0.01).any()]
    return found or [1 / scorer.protocol.scales.time]


@lru_cache(16)
def visited(scorer: SeriesScorer, parent: Scored) -> tuple[Leaves, Floats]:
    """Some of the states that the parent passed through, and its rates there (state, row)."""
    rows, equations = scorer.rows, parent.equations
    chosen = rows.scored_rows[np.linspace(0, rows.count - 1, _VISITED_ROWS).astype(int)]
    states = scorer.trace(parent).states[chosen]
    leaves = equations.along(parent.fit.values, rows.times[chosen], states, rows.inputs[chosen])
    return leaves, table(equations.rates, leaves)


def _imitate(
    scorer: SeriesScorer, parent: Scored, child: Model, start: Mapping[str, float]
) -> dict[str, float]:
    """The coefficients with which the child's rates come closest to the parent's."""
    leaves, target = visited(scorer, parent)
    weights = scorer.protocol.scales.time / scorer.rows.sizes(child)[: len(child.states), None]
    return _solve(child, start, leaves, target * weights, lambda i, rates: rates * weights[i])


def _regress(
    scorer: SeriesScorer, parent: Scored | None, child: Model, start: Mapping[str, float]
) -> dict[str, float]:
    """The coefficients that fit the weak form best."""
    weak = scorer.weak_form
    leaves = weak.leaves({child.states[i]: channel for channel, i in child.own.items()}, parent)
    equations = [weak.equation(leaves[state.leaf]) for state in child.states]
    for place in () if parent else child.velocities:
        if place not in child.own.values():  # the position before it has the second derivative
            equations[place] = weak.equation(leaves[child.states[place - 1].leaf], 2)
    target = np.array([equation.response for equation in equations])
    return _solve(child, start, leaves, target, lambda i, rates: equations[i].columns(rates))


def _solve(
    child: Model, start: Mapping[str, float], leaves: Leaves, target: Floats,
    transform: Callable[[int, Floats], Floats],
) -> dict[str, float]:  # fmt: skip
    """Least squares in the coefficients of whole terms, for transform(i, rate i) = target i.

    Each equation is made triangular by itself, since it holds few of the coefficients.
    """
    leaves, linear = leaves | child.at(start), [c for c in child.constants if c.linear]
    places, blocks = {c.leaf: place for place, c in enumerate(linear)}, []
    for i, rate in enumerate(child.rates):
        if own := sorted({places[x] for x in rate.leaves() if x in places}):
            slopes = (linear[j].size * derivative(rate, linear[j].leaf) for j in own)
            with np.errstate(all="ignore"):
                columns = np.array(transform(i, table([*slopes, rate], leaves)))
            columns[-1] = target[i] - columns[-1]
            if not np.isfinite(columns).all():
                return {}
            triangle = np.asarray(np.linalg.qr(columns.T, mode="r"))
            blocks.append(np.zeros((len(triangle), len(linear) + 1)))
            blocks[-1][:, [*own, -1]] = triangle
    if not blocks or np.abs((design := np.vstack(blocks))[:, -1]).max() < 1e-12:
        return {}
    change = np.linalg.lstsq(design[:, :-1], design[:, -1], rcond=1e-8)[0]
    return {c.key: start[c.key] + c.size * float(d) for c, d in zip(linear, change, strict=True)}
