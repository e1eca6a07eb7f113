"""Free constants that become simple numbers.

They are fixed one at a time, and the others then move as their covariance says.
"""

import math
from collections.abc import Iterator

import numpy as np

from discover.evaluators.dataset import Floats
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


def grows(term: Product) -> bool:
    """Whether its coefficient changes by factors when another of its constants moves."""
    return any(f.free or (f.name == "exp" and FREE in f.base) for f in term.factors)


def _rebuilt(form: Form, values: Floats, fixed: dict[int, float]) -> Form:
    pairs = []
    moves = zip(constants(form), values_of(form), values.tolist(), strict=False)
    for j, ((term, factor), old, new) in enumerate(moves):
        if not factor and old and grows(term):
            new = old * math.exp(min((new - old) / old, 600))
        pairs.append((fixed.get(j, new), j not in fixed))
    return revalued(form, iter(pairs))


def _condition(values: Floats, covariance: Floats, j: int, to: float) -> None:
    pull = covariance[j] / max(covariance[j, j], 1e-300)
    values += pull * (to - values[j])
    covariance -= np.outer(pull, covariance[j])


def rounded(form: Form, covariance: Floats) -> Form:
    """With every free power of a variable made whole, or a half, whatever that costs."""
    values, covariance = np.array(values_of(form)), covariance.copy()
    left = [j for j, (_, f) in enumerate(constants(form)) if f and not f.inner]
    options, fixed = _OPTIONS[_ROUND], dict[int, float]()
    handicap = 0.02 * _POWER_COSTS[_ROUND] + 0.12 * (options % 1 != 0)
    while left:
        misses = np.abs(values[left, None] - options) + handicap
        place = int((misses.min(axis=1) + np.sqrt(covariance.diagonal()[left].clip(0))).argmin())
        j = left.pop(place)
        fixed[j] = float(options[misses[place].argmin()])
        _condition(values, covariance, j, fixed[j])
    return _rebuilt(form, values, fixed)


def snapped(form: Form, covariance: Floats, code: Code, *, powers: bool) -> Iterator[Form]:
    """With all of its powers, or coefficients, fixed that can be; then with fewer of them."""
    values, covariance = np.array(values_of(form)), covariance.copy()
    carried, left, costs = list(code.with_units(form)), list[int](), list[Floats]()
    for j, (term, factor) in enumerate(constants(form)):
        if bool(factor) == powers:
            charge = code.constant_nats * ((abs(_OPTIONS) != 1) & (_OPTIONS != 0))
            own = _POWER_COSTS - 3 if factor else _COEFFICIENT_COSTS + charge
            left.append(j)
            costs.append(own + 99 * (_OPTIONS != 0) * (not factor and term in carried))
    steps, fixed = list[tuple[Floats, dict[int, float]]](), dict[int, float]()
    while left:
        errors = np.sqrt(covariance.diagonal()[left].clip(1e-300))[:, None]
        z = np.abs(values[left, None] - _OPTIONS) / errors
        precision = np.log1p(np.maximum(np.abs(values[left, None]), 0.3) / errors)
        gains = code.constant_nats + 1 + precision - np.array(costs) - z * z / 2
        gains[~(z < _DEVIATIONS)] = -math.inf
        place, option = np.unravel_index(gains.argmax(), gains.shape)
        if not gains[place, option] > 0:
            break
        j, _ = left.pop(place), costs.pop(place)
        fixed[j] = float(_OPTIONS[option])
        _condition(values, covariance, j, fixed[j])
        steps.append((values.copy(), dict(fixed)))
    for step in [*steps[::-1][:2], *steps[:-2][:1]]:
        yield _rebuilt(form, *step)
