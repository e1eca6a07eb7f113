"""The length of a form's code: -log of its chance under a grammar that writes formulas at random.

The chances are rough frequencies in the laws of textbooks. Sums and products are sets, so the
order of their parts is not paid for.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from discover.grammar.algebra.curves import chance_of
from discover.grammar.algebra.form import (
    FREE,
    NUMBERS,
    PROPORTIONAL,
    Factor,
    Form,
    Product,
    text,
    variables_in,
)

_KINDS = {
    "variable": 0.685, "": 0.13, "exp": 0.07, "log": 0.03, "sin": 0.025, "cos": 0.025,
    "tanh": 0.01, "atan": 0.005, "abs": 0.005, "max": 0.005,
}  # fmt: skip
_BESIDE_ONE = 0.01
"""In place of those kinds, a bracket of 1 and an exponential, as in Planck's law or a diode's."""
_FAMILIAR = 0.2
"""That a factor outside any function is one of the familiar curves, in place of those kinds."""
_PLUGGED_IN = 0.1
"""That it is a plug-in's function. Forms that simplify leave more than this of the code unused."""
_FACTORS = (0.2, 0.36, 0.2, 0.11, 0.06, 0.035)
"""Of 0, 1, … factors in a product. Each further one halves the chance."""
_ANOTHER_TERM = {"whole": 0.5, "bracket": 0.3, "argument": 0.2}
_BASELINE = 0.3
"""That a formula stands on a fitted constant, as a straight line does."""
_FREE_COEFFICIENT, _FREE_POWER = 0.5, 0.04
_SAME_AGAIN = 0.25
"""That a term with inner constants is followed by another like it, as peaks and decays are."""
_INSIDE_NATS = 3.0
"""Laws seldom have a function of a function or of a root, or a free power of a function."""
_CHANCE_NATS = 3.0
"""A law with measured constants is in arbitrary units, where a simple coefficient is luck."""
_LUCK_NATS = 9.0
"""Fixing a constant saves about ln n, and few rows leave much room for luck. So the first such
coefficient pays what ln n lacks of this, unless the columns' units leave it a pure number."""
_RARE_NATS = 6.0
"""A power that costs more is as good as a fitted one, and pays a constant's charge."""
_NESTED_NATS, _SCALED_NATS = 1.5, 0.1
"""They choose among spellings: in a bracket, 1 + x / y before 1 / y, and K + x before 1 + k x, but
1 + k exp(x) before K + exp(x), whose plateau would be no constant of its own."""


def _costs(common: Mapping[float, float], free: float) -> dict[float, float]:
    rare = (1 - free - sum(common.values())) / (len(NUMBERS) - len(common))
    return {value: -math.log(common.get(value, rare)) for value in NUMBERS}


_SMALL = {2: 0.018, 0.5: 0.018, 3: 0.004, 1 / 3: 0.004, 4: 0.003, 0.25: 0.003}
COEFFICIENT_NATS = _costs(
    {1: 0.24, -1: 0.14, **_SMALL, **{-n: chance for n, chance in _SMALL.items()}}, _FREE_COEFFICIENT
)
_BRACKET_NATS = _costs(
    {1: 0.26, -1: 0.36, 2: 0.09, -2: 0.06, 0.5: 0.08, -0.5: 0.08, -1.5: 0.01}, _FREE_POWER
)
_FUNCTION_NATS = _costs({1: 0.72, 2: 0.15, -1: 0.05, -2: 0.02}, _FREE_POWER)
POWER_NATS = _costs(
    {1: 0.44, -1: 0.24, 2: 0.12, -2: 0.05, 0.5: 0.03, -0.5: 0.025, 3: 0.02, -3: 0.008, 4: 0.005,
     1.5: 0.004},
    _FREE_POWER,
)  # fmt: skip
UNIT_NATS = 4.0
"""For a constant that must carry a unit, where the columns' units alone could give the target's."""
Units = NDArray[np.float64]
Unit = tuple[float, ...]


def _bare_terms(form: Form, scaled: bool = True) -> int:
    """The fixed coefficients that a change of the columns' units would move.

    Unless the form is `scaled`, only their ratios matter. Those are no luck between terms of one
    degree, since their columns may share a unit.
    """
    inner, fixed = (f for t in form for f in t.factors if f.inner), [t for t in form if not t.free]
    degrees = {sum(f.power for f in term.factors if not f.inner) for term in fixed}
    own = len(fixed) if scaled else max(len(degrees) - 1, 0)
    return own + sum(_bare_terms(f.inner, f.name not in (*PROPORTIONAL, "log")) for f in inner)


def _is_lone_power(form: Form) -> bool:
    """Whether it is a fixed power of one variable, which any straight line may resemble by luck."""
    factors = form[0].factors if len(form) == 1 else ()
    return len(factors) == 1 and not (factors[0].inner or factors[0].free or factors[0].power == 1)


def _is_beside_one(factor: Factor) -> bool:
    """Whether it is a bracket of 1 and an exponential. A multiplier 1 + exp(x) is not, but is
    a baseline that equals the amplitude by luck."""
    if factor.name or len(factor.inner) != 2:
        return False
    one, other = factor.inner
    lucky = not other.free and one.coefficient * other.coefficient > 0 and factor.power > 0
    return one.text in ("1", "-1") and [f.name for f in other.factors] == ["exp"] and not lucky


@dataclass(frozen=True, eq=False)
class Code:
    variables: int
    constant_nats: float
    """The charge for a constant, which a fixed coefficient other than ±1 pays too."""
    units: Units | None = None
    """(column, base unit): the powers in each variable's unit, and last in the target's."""
    functions: int = 0
    """How many further leaves, after the variables, stand for functions from plug-ins."""
    _known: dict[tuple[str, int], float] = field(default_factory=dict)
    _groups: dict[tuple[str, int], list[float]] = field(default_factory=dict)
    _units: dict[str, Unit] = field(default_factory=dict)

    @cached_property
    def complete(self) -> bool:
        """Whether some product of the variables has the target's unit."""
        if self.units is None:
            return False
        return bool(np.linalg.matrix_rank(self.units) == np.linalg.matrix_rank(self.units[:-1]))

    def nats(self, form: Form) -> float:
        """Of the structure. The free constants' charge is not in it."""
        carried = self.with_units(form)
        extra = sum(UNIT_NATS * (self.complete + 2 * (not term.free)) for term in carried)
        luck = max(_LUCK_NATS - 2 * self.constant_nats, 0) * (not self.complete)
        extra += luck * bool(bare := _bare_terms(form))
        extra += min(luck, self.constant_nats) * _is_lone_power(form)
        if text(form).count(FREE) > (len(form) == 1 and form[0].free):
            extra += _CHANCE_NATS * bare
        based = len(form) > 1 and form[0].free and not form[0].factors
        extra -= math.log(_BASELINE if based else 1 - _BASELINE)
        return self._sum(form[based:], "whole") + extra

    def _sum(self, form: Form, place: str, depth: int = 0) -> float:
        """`depth` counts the functions that it stands in."""
        more, count, last = _ANOTHER_TERM[place], len(form), None
        extra = max(count - 1 - (place == "bracket"), 0)
        nats = -extra * math.log(more) - math.log(1 - more) - math.lgamma(count + 1)
        for term in form:
            nats += self._term(term, place)
            if term.shape == last:
                nats -= math.log(_SAME_AGAIN)
            else:
                nats += self._known.get((term.shape, depth)) or self.shape_nats(term, depth)
                nats -= math.log(1 - _SAME_AGAIN) * (FREE in (last or ""))
            last = term.shape
        return nats

    def _term(self, term: Product, place: str) -> float:
        """Of its coefficient and its spelling."""
        nats = -math.log(_FREE_COEFFICIENT)
        if not term.free:
            nats = COEFFICIENT_NATS[term.coefficient]
            nats += self.constant_nats * (abs(term.coefficient) != 1)
        if place == "bracket" and term.factors:
            plain = not any(f.inner or f.free for f in term.factors)
            nats += _NESTED_NATS * term.factors[0].divides + _SCALED_NATS * (term.free == plain)
        return nats

    def shape_nats(self, term: Product, depth: int = 0) -> float:
        """Of a product without its coefficient."""
        parts = list(self._parts(term, depth))
        count, last = len(parts), len(_FACTORS) - 1
        nats = max(count - last, 0) * math.log(2) - math.log(_FACTORS[min(count, last)])
        self._known[term.shape, depth] = nats = nats + sum(parts) - math.lgamma(count + 1)
        return nats

    def _parts(self, term: Product, depth: int) -> Iterator[float]:
        """The nats of each factor. Those in one variable may be one familiar curve together."""
        groups = defaultdict[frozenset[int], list[Factor]](list)
        for factor in term.factors:
            groups[variables_in(factor.base)].append(factor)
        for used, group in groups.items():
            if (key := ("".join([factor.text for factor in group]), depth)) not in self._groups:
                alone = len(used) == 1 and not depth and min(used) < self.variables
                self._groups[key] = list(self._group(group, depth, alone))
            yield from self._groups[key]

    def _group(self, group: list[Factor], depth: int, alone: bool) -> Iterator[float]:
        for factors in [group] if alone and chance_of(group) else [[f] for f in group]:
            nats = sum(self._factor(f, depth) - math.log(1 - _FAMILIAR) for f in factors)
            chance = alone and _FAMILIAR * chance_of(factors) / self.variables
            yield min(nats, -math.log(chance)) if chance else nats

    def _factor(self, factor: Factor, depth: int) -> float:
        costs = _FUNCTION_NATS if factor.name else _BRACKET_NATS
        costs = costs if factor.inner else POWER_NATS
        nats = -math.log(_FREE_POWER) if factor.free else costs[factor.power]
        nats += self.constant_nats * (nats > _RARE_NATS)
        if not factor.inner and int(factor.name[1:]) >= self.variables:
            return nats - math.log(_PLUGGED_IN / self.functions)
        if not factor.inner:
            return nats - math.log(_KINDS["variable"] / self.variables)
        if _is_beside_one(factor):
            last = factor.inner[-1]
            own = self._term(last, "bracket") + self._factor(last.factors[0], depth)
            return nats + own + math.log(_KINDS["exp"] / _BESIDE_ONE)
        if not factor.name:
            return nats - math.log(_KINDS[""]) + self._sum(factor.inner, "bracket", depth)
        if factor.name == "exp":
            nats = 0.0
        elif factor.free:
            nats += _INSIDE_NATS
        bent = any(f.power % 1 or f.free for term in factor.inner for f in term.factors)
        nats += _INSIDE_NATS * (depth + bent * (0.3 if factor.name == "exp" else 1))
        return nats - math.log(_KINDS[factor.name]) + self._sum(factor.inner, "argument", depth + 1)

    @cached_property
    def _columns(self) -> list[Unit]:
        assert self.units is not None
        return [tuple(row) for row in self.units.round(9).tolist()]

    def unit(self, term: Product) -> Unit:
        """Of a product without its coefficient. Infinite if a unit is raised to a free power."""
        if (found := self._units.get(term.shape)) is None:
            sums = [0.0] * len(self._columns[0])
            for factor in term.factors:
                for base, own in enumerate(self._base_unit(factor)):
                    if own:
                        sums[base] += math.inf if factor.free else factor.power * own
            found = self._units[term.shape] = tuple([round(own, 6) for own in sums])
        return found

    def _base_unit(self, factor: Factor) -> Unit:
        if not factor.inner:
            return self._columns[int(factor.name[1:])]
        if factor.name not in PROPORTIONAL:
            return (0.0,) * len(self._columns[0])
        return self.unit(next((term for term in factor.inner if not term.free), factor.inner[0]))

    def with_units(self, form: Form, wanted: Unit | None = None) -> Iterator[Product]:
        """The terms whose coefficient is no pure number."""
        if self.units is None:
            return
        for term in form:
            if not math.dist(self.unit(term), wanted or self._columns[-1]) < 1e-5:
                yield term
            for factor in term.factors:
                if factor.inner:
                    yield from self.with_units(factor.inner, self._base_unit(factor))
