"""The variance that a filter drops by taking a law for linear across its uncertainty.

Chaos draws that uncertainty out into a thin curve. A filter that takes it for a straight line is
far too sure of the other directions, and after one gap may lose even the true law for good.
So the quadratic part's variance, as in the second-order filter, is added as process noise.
"""

import itertools
from collections.abc import Sequence

from discover.grammar.expr import ZERO, Expr, derivative
from discover.grammar.model import Model
from discover.grammar.scales import Scales

_FEWEST_STATES = 3
"""A flow with fewer cannot be chaotic."""
_NOISY = 0.02
"""In spreads. The dropped variance goes with the fourth power of the noise."""
_POLYNOMIAL = {"add", "sub", "mul", "ipow"}


def variance_leaves(equations: Model, scales: Scales) -> list[Expr]:
    """A leaf for the present variance of each state. None where the correction is not needed."""
    count = len(equations.states)
    seen = count == len(equations.own) >= _FEWEST_STATES and not equations.dynamics.step
    noisy = any(n > _NOISY * s for n, s in zip(scales.noises, scales.spreads, strict=True))
    return [Expr("variance", label=place) for place in range(count * (seen and noisy))]


def _is_polynomial(e: Expr) -> bool:
    return not e.args or (e.op in _POLYNOMIAL and all(map(_is_polynomial, e.args)))


def dropped_variance(
    rate: Expr, states: Sequence[Expr], variances: Sequence[Expr], scales: Scales
) -> Expr:
    """Per unit time, for errors that last a time scale. A sharp bend is no parabola, and is left
    out."""
    total, pairs = ZERO, zip(states, variances, strict=False)
    for (x, a), (y, b) in itertools.combinations_with_replacement(pairs, 2):
        if (bend := derivative(derivative(rate, x), y)) != ZERO and _is_polynomial(bend):
            total += bend**2 * a * b * (0.5 if x == y else 1.0)
    return 2 * scales.time * total
