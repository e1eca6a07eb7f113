"""A fitted law evaluated at chosen states, and how well it fits: what several alarms ask."""

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.constants import Constant
from discover.grammar.expr import ZERO, derivative
from discover.grammar.model import Leaves, Model, table
from discover.grammar.variables import variable

_VISITED_ROWS = 1000
_WIDER = 3.0
_SAME = 0.1


def moving_constants(equations: Model) -> list[Constant]:
    """Those that shape a free run, as opposed to the noise or the scatter between runs."""
    calm = equations.substituted({nuisance.leaf: ZERO for nuisance in equations.nuisances})
    parts = [*calm.rates, *(observation.mean for observation in calm.observe)]
    parts += [*(lag.time for lag in calm.dynamics.lags), *(s.value for s in calm.dynamics.starts)]
    flat = {leaf for e in parts for leaf in e.leaves()} if not equations.nuisances else set()
    return [
        constant
        for constant in equations.law_constants
        if constant.leaf in flat or any(derivative(e, constant.leaf) != ZERO for e in parts)
    ]


def visited(scorer: SeriesScorer, scored: Scored) -> Leaves:
    """The times, states and inputs at rows spread over the data, and the constants."""
    rows, equations = scorer.rows, scored.equations
    chosen = np.unique(rows.scored_rows)
    chosen = chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), _VISITED_ROWS)).astype(int)]
    states = scorer.trace(scored).states[chosen, : len(equations.states)]
    return equations.along(scored.fit.values, rows.times[chosen], states, rows.inputs[chosen])


def _order(equations: Model) -> list[int]:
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
    sides = []
    for scored in (a, b):
        equations, order = scored.equations, _order(scored.equations)
        states = {variable(equations.states[i]): x for i, x in zip(order, points, strict=True)}
        leaves = equations.at(scored.fit.values) | wide | states
        linear = {constant.leaf for constant in equations.constants if constant.linear}
        sides.append([(equations.rates[i], linear, leaves) for i in order])
    compared = False
    for pair in zip(*sides, strict=True):
        first, second = (
            table([rate, *(c * derivative(rate, c) for c in linear & {*rate.leaves()})], leaves)
            for rate, linear, leaves in pair
        )
        known = np.isfinite(first[0]) & np.isfinite(second[0])
        sizes = np.linalg.norm(np.vstack([first, second])[:, known], axis=1)
        if np.linalg.norm((first[0] - second[0])[known]) > _SAME * sizes[sizes > 0].min(
            initial=np.inf
        ):
            return False
        compared |= bool(known.any())
    return compared
