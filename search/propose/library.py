"""The products of factors that regression chooses among, with their values along the record."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import leastsq

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.code import factor_nats
from discover.grammar.constants import Constant
from discover.grammar.expr import ONE, Expr, evaluate
from discover.grammar.lower import lower_factor
from discover.grammar.module import Kind, Socket
from discover.grammar.modules import rates
from discover.grammar.modules.instrument import offset, zero_key
from discover.grammar.program import Program, Slot, Term
from discover.grammar.variables import value_of

_MOST_PRODUCTS = 5000
_TUNING, _LOST = 14, 1e60
"""The evaluations allowed for each inner constant, and a size that counts as no value."""
_FEW_VARIABLES = 2
"""With more, a fine grid of the constants inside factors would make the library too large."""
_RADIANS = (0.03, 40.0)
"""Spreads for which it is worth asking whether a variable is an angle in radians."""
_ANGULAR = (rates.sin_of.name, rates.cos_of.name, rates.sin_difference.name)

Zeros = tuple[tuple[int, float], ...]
"""The slots that have an offset, each with its value."""


def zero_values(zeros: Zeros) -> dict[str, float]:
    return {zero_key(slot): zero for slot, zero in zeros}


@dataclass(frozen=True, eq=False)
class Shape:
    """A product of factors, at one choice of the constants inside them."""

    factors: tuple[Term, ...]
    constants: Mapping[str, float]
    values: Floats
    nats: float
    """Roughly what it adds to the code."""

    def __mul__(self, other: "Shape") -> "Shape":
        factors = tuple(sorted((*self.factors, *other.factors)))
        constants = {**self.constants, **other.constants}
        return Shape(factors, constants, self.values * other.values, self.nats + other.nats)


def _divided(starts: Sequence[float], parts: int) -> list[float]:
    """The starts, with each gap between two of them cut into parts."""
    places = np.arange((len(starts) - 1) * parts + 1) / parts
    return [float(x) for x in np.interp(places, np.arange(len(starts)), sorted(starts))]


class Library:
    def __init__(
        self,
        scorer: SeriesScorer,
        slots: tuple[Slot, ...],
        leaves: Mapping[Expr, Floats],
        zeros: Zeros,
    ) -> None:
        self._frame = frame = Program(slots, tuple(offset.at(i) for i, _ in zeros))
        self._scorer, self._zeros = scorer, {value_of(slot): zero for slot, zero in zeros}
        self._leaves: dict[Expr, float | Floats] = dict(leaves)
        self._leaves |= {Expr("constant", label=k): v for k, v in zero_values(zeros).items()}
        self._variables = scorer.language.options(frame.slots, Socket.VARIABLE)
        self.one = Shape((), {}, np.ones(len(next(iter(leaves.values())))), 0.0)
        self._lowered = lru_cache(None)(self._lower)
        self.singles = [
            shape
            for module in scorer.language.of_kind(Kind.FACTOR)
            for term in scorer.language.terms(frame.slots, module)
            if self._sensible(term)
            for shape in self.shapes(term)
        ]

    def _sensible(self, factor: Term) -> bool:
        language = self._scorer.language
        for index in language.variables_of(factor):
            values = np.asarray(self._leaves[index.leaf]) - self._zeros.get(index, 0.0)
            if language[factor].positive and values.min() < -0.1 * values.std():
                return False
            if factor.module in _ANGULAR and not _RADIANS[0] < values.std() < _RADIANS[1]:
                return False
        return True

    def _lower(self, factor: Term) -> tuple[Expr, tuple[Constant, ...], float]:
        scorer = self._scorer
        e, constants = lower_factor(scorer.language, self._frame, scorer.protocol.scales, factor)
        nats = factor_nats(scorer.language, self._frame.slots, factor)
        return e, constants, nats + len(constants) * math.log(scorer.rows.count)

    def shapes(self, factor: Term, fitted: Mapping[str, float] | None = None) -> Iterator[Shape]:
        """The factor at its `fitted` constants, or else on a grid through their starts."""
        e, constants, nats = self._lowered(factor)
        prior = Prior(constants)
        parts = max(4 - len(constants), 1) if len(self._variables) <= _FEW_VARIABLES else 1
        grid = np.array(list(itertools.product(*(_divided(c.starts, parts) for c in constants))))
        for row in [[fitted[key] for key in prior.keys]] if fitted else prior.values(grid).tolist():
            inner = dict(zip((constant.leaf for constant in constants), row, strict=True))
            with np.errstate(all="ignore"):
                values = evaluate(e, {**self._leaves, **inner})
            if np.abs(values).max() < _LOST:
                yield Shape((factor,), dict(zip(prior.keys, row, strict=True)), values, nats)

    def fitted(self, factors: Sequence[Term], values: Mapping[str, float]) -> Shape:
        shapes = (next(self.shapes(factor, values), self.one) for factor in factors)
        return math.prod(shapes, start=self.one)

    def tuned(self, shape: Shape, miss: Callable[[Floats], Floats]) -> Shape:
        """The shape at the inner constants for which its values have the least squared `miss`."""
        parts = [self._lowered(factor) for factor in shape.factors]
        product = math.prod((e for e, _, _ in parts), start=ONE)
        constants = [constant for _, own, _ in parts for constant in own]
        prior = Prior(constants)

        def at(theta: Floats) -> Shape:
            row = prior.values(theta).tolist()
            inner = dict(zip((constant.leaf for constant in constants), row, strict=True))
            values = evaluate(product, {**self._leaves, **inner})
            return replace(shape, constants=dict(zip(prior.keys, row, strict=True)), values=values)

        def misses(theta: Floats) -> Floats:
            return np.nan_to_num(miss(at(theta).values), nan=_LOST, posinf=_LOST, neginf=_LOST)

        start = prior.theta(shape.constants)
        with np.errstate(all="ignore"):
            theta = leastsq(misses, start, maxfev=_TUNING * len(start), factor=1, full_output=True)
            found = at(theta[0])
        return found if np.abs(found.values).max() < _LOST else shape

    def monomials(self, degree: int) -> list[Shape]:
        power = {shape.factors[0]: shape for shape in self.singles}
        found = []
        for total in range(degree + 1):
            for chosen in itertools.combinations_with_replacement(self._variables, total):
                terms = [Term(rates.POWERS[chosen.count(v) - 1].name, (v,)) for v in set(chosen)]
                if all(term in power for term in terms):
                    found.append(math.prod((power[term] for term in terms), start=self.one))
        return found

    def polynomials(self) -> list[Shape]:
        count = len(self._variables)
        return self.monomials({1: 5, 2: 4}.get(count, 3 if count < 7 else 2))

    def tiers(self) -> list[list[Shape]]:
        """Polynomials; products with no constant inside; and those with one function that has some.

        Regression is run on each tier with those before it, since in a big library a lucky
        function can hide a plain answer.
        """
        count = len(self._variables)
        powers = {module.name for module in rates.POWERS}
        others = [shape for shape in self.singles if shape.factors[0].module not in powers]
        degree = 2 if len(others) * len(self.monomials(2)) < _MOST_PRODUCTS else 1
        pairs = list(itertools.product(self.monomials(degree), others))
        plain = [shape for shape in others if not shape.constants]
        if count <= 3:
            pairs += itertools.combinations(plain, 2)
        # Only the products that are kept get their values, which is where the memory goes.
        pairs.sort(key=lambda pair: pair[0].nats + pair[1].nats)
        formed = filter(self.well_formed, (a * b for a, b in pairs))
        products = list(itertools.islice(formed, _MOST_PRODUCTS))
        return [
            self.polynomials(),
            *([s for s in products if bool(s.constants) == has] for has in (False, True)),
        ]

    def well_formed(self, shape: Shape) -> bool:
        return self._scorer.language.multiplies(shape.factors)
