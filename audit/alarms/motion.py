"""A fitted law evaluated at chosen states, and how well it fits: what several alarms ask."""

from collections.abc import Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.equations import Constant, Domain, Equations
from discover.grammar.expr import TIME, Expr, derivative, evaluate
from discover.grammar.variables import input_of, variable

Leaves = dict[Expr, float | Floats]
_VISITED_ROWS = 1000
_WIDER = 3.0
_SAME = 0.1


def law_constants(equations: Equations) -> list[Constant]:
    """Those that shape the motion, as opposed to the noise."""
    return [constant for constant in equations.constants if constant.domain is not Domain.NOISE]


def fitted(scored: Scored) -> Leaves:
    return {c.leaf: scored.fit.values[c.key] for c in scored.equations.constants}


def true_states(equations: Equations, states: Floats) -> Floats:
    """The filter's states (row, state), less the zeros of rezeroed sensors, which follow them."""
    own = states[:, : len(equations.states)].copy()
    for place, channel in enumerate(equations.rezeroed, len(equations.states)):
        own[:, equations.sensed[channel]] -= states[:, place]
    return own


def visited(scorer: SeriesScorer, scored: Scored) -> Leaves:
    """The times, states and inputs at rows spread over the data, and the constants."""
    rows, equations = scorer.rows, scored.equations
    chosen = np.unique(rows.scored_rows)
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), _VISITED_ROWS)).astype(int)]
    states = true_states(equations, scorer.trace(scored).states[chosen])
    leaves = fitted(scored) | {TIME: rows.times[chosen]}
    leaves |= zip(map(variable, equations.states), states.T, strict=True)
    return leaves | {input_of(j).leaf: u for j, u in enumerate(rows.inputs[chosen].T)}


def table(expressions: Sequence[Expr], leaves: Leaves) -> Floats:
    """(expression, row). NaN where an expression has no value."""
    with np.errstate(all="ignore"):
        shape = np.shape(leaves[TIME])
        return np.array([np.broadcast_to(evaluate(e, leaves), shape) for e in expressions])


def _order(equations: Equations) -> list[int]:
    """The states' places, those of the channels first, so that two programs can be lined up."""
    unseen = [i for i in range(len(equations.states)) if i not in equations.sensed]
    return [*equations.sensed, *unseen]


def same_law(scorer: SeriesScorer, a: Scored, b: Scored) -> bool:
    """Whether two programs spell one law.

    They do if, over thrice the range of the data, they differ by far less than their least term.
    """
    if len(a.equations.states) != len(b.equations.states):
        return False
    seen, shuffle = visited(scorer, a), np.random.default_rng(0).permutation
    wide = {
        leaf: np.mean(x) + _WIDER * shuffle(x - np.mean(x))
        for leaf, x in seen.items()
        if isinstance(x, np.ndarray)
    }
    points = [wide[variable(a.equations.states[i])] for i in _order(a.equations)]
    rates, parts = [], []
    for scored in (a, b):
        equations, order = scored.equations, _order(scored.equations)
        states = {variable(equations.states[i]): x for i, x in zip(order, points, strict=True)}
        flow, leaves = [equations.rates[i] for i in order], fitted(scored) | wide | states
        rates.append(table(flow, leaves))
        for leaf in (constant.leaf for constant in equations.constants if constant.linear):
            parts.append(table([leaf * derivative(rate, leaf) for rate in flow], leaves))
    known = np.isfinite(rates[0]) & np.isfinite(rates[1])
    sizes = np.linalg.norm(np.where(known, [*rates, *parts], 0.0), axis=2)
    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=0)
    apart = np.linalg.norm(np.where(known, rates[0] - rates[1], 0.0), axis=1)
    return bool(known.any() and (apart <= _SAME * smallest).all())
