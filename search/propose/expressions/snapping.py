"""Free constants that become simple numbers.

They are fixed one at a time, and the others then move as their covariance says.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from discover.evaluators.compiling import kernel
from discover.evaluators.dataset import Floats, Ints
from discover.grammar.algebra.code import COEFFICIENT_NATS, POWER_NATS, Code
from discover.grammar.algebra.form import (
    FREE,
    NUMBERS,
    Form,
    Product,
    constants,
    revalued,
    values_of,
)

_DEVIATIONS = 3.0
_OPTIONS = np.array([0.0, *NUMBERS])
_POWER_COSTS = np.array([-1.0, *map(POWER_NATS.__getitem__, NUMBERS)])
_COEFFICIENT_COSTS = np.array([-3.0, *map(COEFFICIENT_NATS.__getitem__, NUMBERS)])
_ROUND = (_OPTIONS % 1 == 0) & (abs(_OPTIONS) <= 6) | (abs(_OPTIONS) == 0.5)
_HANDICAPS = np.where(_ROUND, 0.02 * _POWER_COSTS + 0.12 * (_OPTIONS % 1 != 0), math.inf)
_DEAR = (abs(_OPTIONS) != 1) & (_OPTIONS != 0)
_CLOSED = np.full(len(_OPTIONS), math.inf)


def grows(term: Product) -> bool:
    """Whether its coefficient changes by factors when another of its constants moves."""
    return any(f.free or (f.name == "exp" and FREE in f.base) for f in term.factors)


def _rebuilt(form: Form, values: Floats, fixed: Mapping[int, float]) -> Form:
    pairs = []
    for j, ((term, factor), new) in enumerate(zip(constants(form), values.tolist(), strict=False)):
        if not factor and (old := term.coefficient) and grows(term):
            new = old * math.exp(min((new - old) / old, 600))
        pairs.append((fixed.get(j, new), j not in fixed))
    return revalued(form, iter(pairs))


@kernel
def _fix(path: Floats, covariance: Floats, costs: Floats, worth: float, fixed: Ints) -> int:
    """Fix constants in turn, and return how many.

    `path` starts with the values, and gets them after each step. `fixed` gets each step's constant
    and option, whose `costs` are infinite if it is not open. A free constant costs `worth` and its
    digits. If that is infinite, the surest one is rounded each time, whatever that costs.
    """
    count = len(covariance)
    for step in range(count):
        values, most, j, choice = path[step], -math.inf if worth == math.inf else 0.0, -1, -1
        for i in range(count):
            error = math.sqrt(max(covariance[i, i], 1e-300))
            digits = math.log1p(max(abs(values[i]), 0.3) / error)
            for option in range(len(_OPTIONS)):
                miss = abs(values[i] - _OPTIONS[option])
                if worth == math.inf:
                    gain = -miss - costs[i, option] - min(error, 1e9)
                elif miss < _DEVIATIONS * error:
                    gain = worth + digits - costs[i, option] - (miss / error) ** 2 / 2
                else:
                    continue
                if gain > most:
                    most, j, choice = gain, i, option
        if j < 0:
            return step
        fixed[step, 0], fixed[step, 1] = j, choice
        for option in range(len(_OPTIONS)):
            costs[j, option] = math.inf
        variance = max(covariance[j, j], 1e-300)
        for a in range(count):
            pull = covariance[j, a] / variance
            path[step + 1, a] = values[a] + pull * (_OPTIONS[choice] - values[j])
            for b in range(count if a != j else 0):
                covariance[a, b] -= pull * covariance[j, b]
        for a in range(count):
            covariance[j, a] = 0.0
    return count


def _steps(
    form: Form, covariance: Floats, costs: Sequence[Floats], worth: float
) -> tuple[int, Callable[[int], Form]]:
    """How many constants can be fixed, and the form with any number of those fixed."""
    if len(costs) != len(covariance):  # the fitted values let it simplify
        raise ValueError("the covariance is not of this form's constants")
    path, fixed = np.empty((len(costs) + 1, len(costs))), np.empty((len(costs), 2), np.int64)
    path[0] = values_of(form)
    table = np.array(costs).reshape(len(costs), len(_OPTIONS))
    count = _fix(path, covariance.copy(), table, worth, fixed)
    pairs = [(j, _OPTIONS.item(option)) for j, option in fixed[:count].tolist()]
    return count, lambda steps: _rebuilt(form, path[steps], dict(pairs[:steps]))


def rounded(form: Form, covariance: Floats) -> Form:
    """With every free power of a variable made whole, or a half, whatever that costs."""
    costs = [_HANDICAPS if f and not f.inner else _CLOSED for _, f in constants(form)]
    count, after = _steps(form, covariance, costs, math.inf)
    return after(count)


def snapped(form: Form, covariance: Floats, code: Code, *, powers: bool) -> Iterator[Form]:
    """With all of its powers, or coefficients, fixed that can be; then with fewer of them."""
    if powers:
        costs = [_POWER_COSTS - 3 if factor else _CLOSED for _, factor in constants(form)]
    else:
        carried, own = list(code.with_units(form)), _COEFFICIENT_COSTS + code.constant_nats * _DEAR
        costs = [
            _CLOSED if factor else own + 99 * (_OPTIONS != 0) if term in carried else own
            for term, factor in constants(form)
        ]
    count, after = _steps(form, covariance, costs, code.constant_nats + 1)
    yield from map(after, [count, count - 1, 1][:count])
