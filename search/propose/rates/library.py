"""The products of factors that regression chooses among, with their values along the record."""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import leastsq

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.code import factor_nats
from discover.grammar.constants import Constant
from discover.grammar.expr import ONE, TIME, Expr, evaluate
from discover.grammar.lower import lower_factor
from discover.grammar.model import Leaves, table
from discover.grammar.module import Kind, Socket
from discover.grammar.modules import rates
from discover.grammar.modules.instrument import offset, zero_key
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import Variable, value_of, velocity_of
from discover.search.propose.rates.pairs import PairScreen

_MOST_PRODUCTS = 5000
_MOST_MONOMIALS, _MOST_QUADRATICS = 130, 300
_TUNING, _LOST = 14, 1e60
"""The evaluations allowed for each inner constant, and a size that counts as no value."""
FEW_VARIABLES = 2
"""With more, a fine grid of the constants inside factors would make the library too large."""
_RADIANS = (0.03, 120.0)
"""The least spread and the widest range with which a variable may be an angle in radians."""
_ANGULAR = (rates.sin_of.name, rates.cos_of.name)

Zeros = tuple[tuple[int, float], ...]
"""The slots that have an offset, each with its value."""


def zero_values(zeros: Zeros) -> dict[str, float]:
    return {zero_key(slot): zero for slot, zero in zeros}


@dataclass(frozen=True, eq=False)
class Shape:
    """A product of factors, at one or more choices of the constants inside them."""

    factors: tuple[Term, ...]
    choices: Sequence[Mapping[str, float]]
    parts: tuple[Floats, ...]
    """(choice, point) arrays whose product gives its values, which would fill the memory."""
    nats: float
    """Roughly what it adds to the code."""

    @property
    def values(self) -> Floats:
        return math.prod(self.parts[1:], start=self.parts[0])

    def at(self, choice: int) -> "Shape":
        parts = tuple(part[choice : choice + 1] if len(part) > 1 else part for part in self.parts)
        return replace(self, choices=self.choices[choice : choice + 1], parts=parts)

    def __mul__(self, other: "Shape") -> "Shape":
        """Only one of the two may have several choices."""
        if not (self.factors and other.factors):
            return self if self.factors else other
        choices = [{**a, **b} for a in self.choices for b in other.choices]
        factors = tuple(sorted((*self.factors, *other.factors)))
        return Shape(factors, choices, self.parts + other.parts, self.nats + other.nats)


def hint_of(shapes: Iterable[Shape]) -> dict[str, float]:
    return {key: value for shape in shapes for key, value in shape.choices[0].items()}


def _divided(starts: Sequence[float], parts: int) -> list[float]:
    """The starts, with each gap between two of them cut into parts."""
    places = np.arange((len(starts) - 1) * parts + 1) / parts
    return [float(x) for x in np.interp(places, np.arange(len(starts)), sorted(starts))]


@lru_cache(4096)
def _lowered(
    scorer: SeriesScorer, frame: Program, factor: Term
) -> tuple[Expr, tuple[Constant, ...], float]:
    e, constants = lower_factor(scorer.language, frame, scorer.protocol.scales, factor)
    nats = factor_nats(scorer.language, frame.slots, factor)
    return e, constants, nats + len(constants) * math.log(max(scorer.rows.count, 2))


class Library:
    def __init__(
        self, scorer: SeriesScorer, slots: tuple[Slot, ...], leaves: Leaves, zeros: Zeros,
        repeated: Container[Term] = (),
    ) -> None:  # fmt: skip
        """The `repeated` patterns are cheap to have once more."""
        self.repeated = repeated
        self.frame = Program(slots, tuple(offset.at(i) for i, _ in zeros))
        self.scorer, self._zeros = scorer, {value_of(slot): zero for slot, zero in zeros}
        self._leaves = leaves | {
            Expr("constant", label=k): v for k, v in zero_values(zeros).items()
        }
        self.variables = [*map(Variable, scorer.language.options(slots, Socket.VARIABLE))]
        self.one = Shape((), [{}], (np.ones((1, len(leaves[TIME]))),), 0.0)
        self._single = lru_cache(None)(self._gridded)

    def _sensible(self, factor: Term) -> bool:
        language = self.scorer.language
        variables = language.variables_of(factor)
        own = [np.subtract(self._leaves[x.leaf], self._zeros.get(x, 0.0)) for x in variables]
        if len({x.is_velocity for x in variables}) > 1:
            return False  # a difference needs one unit
        if factor.module == rates.shifted.name and all(x.is_velocity for x in variables):
            return False  # that is a damper and a weight
        if factor.module == rates.sin_difference.name:  # phases may grow without end
            return bool(
                np.median(np.abs(np.diff(own[0] - own[1]))) < 1 / 2
                and np.std(own[0] - own[1]) > _RADIANS[0]
            )
        if factor.module == rates.wave.name and all(x.is_input for x in variables):
            return False  # it would pass through any values at the few levels that an input takes
        if factor.module in _ANGULAR:
            near = np.abs(own[0]).min() < 2 * math.tau
            return bool(near and _RADIANS[0] < own[0].std() and np.ptp(own[0]) < _RADIANS[1])
        return not language[factor].positive or all(x.min() >= -0.1 * x.std() for x in own)

    def _gridded(self, factor: Term) -> Shape | None:
        """The factor on a grid through the starts of its constants."""
        if not self._sensible(factor):
            return None
        constants = _lowered(self.scorer, self.frame, factor)[1]
        parts = max(4 - len(constants), 1) if len(self.variables) <= FEW_VARIABLES else 1
        grid = np.array(list(itertools.product(*(_divided(c.starts, parts) for c in constants))))
        return self._at(factor, Prior(constants).values(grid) if constants else grid)

    def _at(self, factor: Term, grid: Floats) -> Shape | None:
        e, constants, nats = _lowered(self.scorer, self.frame, factor)
        inner = {constant.leaf: grid[:, [k]] for k, constant in enumerate(constants)}
        with np.errstate(all="ignore"):
            values = evaluate(e, self._leaves | inner) * self.one.values
        kept, keys = np.abs(values).max(axis=1) < _LOST, [constant.key for constant in constants]
        choices = [dict(zip(keys, row, strict=True)) for row in grid[kept].tolist()]
        return Shape((factor,), choices, (values[kept],), nats) if choices else None

    def _shapes(self, factors: Iterable[Term]) -> list[Shape]:
        return [shape for factor in factors if (shape := self._single(factor))]

    @cached_property
    def singles(self) -> list[Shape]:
        language, slots = self.scorer.language, self.frame.slots
        modules = language.of_kind(Kind.FACTOR)
        return self._shapes(term for module in modules for term in language.terms(slots, module))

    def fitted(self, factors: Sequence[Term], values: Mapping[str, float]) -> Shape:
        """At these values of the constants inside."""
        found, values = self.one, {**values, **self.scorer.language.knowledge.fixed}
        for factor in factors:
            own = [values[c.key] for c in _lowered(self.scorer, self.frame, factor)[1]]
            found *= self._at(factor, np.array([own])) or self.one
        return found

    def tuned(self, shape: Shape, miss: Callable[[Floats], Floats]) -> Shape:
        """The shape at the inner constants for which its values have the least squared `miss`."""
        parts = [_lowered(self.scorer, self.frame, factor) for factor in shape.factors]
        product = math.prod((e for e, _, _ in parts), start=ONE)
        constants = [constant for _, own, _ in parts for constant in own]
        prior, inner = Prior(constants), [constant.leaf for constant in constants]

        def at(theta: Floats) -> Shape:
            row = prior.values(theta)
            values = evaluate(product, self._leaves | dict(zip(inner, row.tolist(), strict=True)))
            return replace(shape, choices=[prior.named(row)], parts=(values[None],))

        def misses(theta: Floats) -> Floats:
            found = miss(at(theta).values)
            return found if np.isfinite(found).all() else np.full(len(found), _LOST)

        start = prior.theta(shape.choices[0])
        with np.errstate(all="ignore"):
            theta = leastsq(misses, start, maxfev=_TUNING * len(start), factor=1, full_output=True)
            found = at(theta[0])
        return found if np.abs(found.values).max() < _LOST else shape

    def monomials(self, degree: int, variables: Sequence[Variable] = ()) -> list[Shape]:
        """By degree, in the `variables` or else in all."""
        found = []
        for total in range(degree + 1):
            for own in itertools.combinations_with_replacement(variables or self.variables, total):
                powers = self._shapes(rates.POWERS[own.count(x) - 1].at(x) for x in sorted({*own}))
                found += [math.prod(powers, start=self.one)] * (len(powers) == len({*own}))
        return found

    @cached_property
    def polynomials(self) -> list[Shape]:
        count = len(self.variables)
        fitting = (d for d in (4, 3) if math.comb(count + d, d) <= _MOST_MONOMIALS)
        return self.monomials(5 if count == 1 else next(fitting, 2))

    def products(self, shapes: Iterable[tuple[Shape, Shape]], most: int) -> Iterator[Shape]:
        """The well-formed ones, until they have `most` choices in all."""
        for a, b in shapes:
            if most > 0 and self.scorer.language.multiplies((*a.factors, *b.factors)):
                yield (product := a * b)
                most -= len(product.choices)

    @cached_property
    def tiers(self) -> list[list[Shape]]:
        """Polynomials; products with no constant inside; and those with one function that has some.

        Regression is run on each tier with those before it, since in a big library a lucky
        function can hide a plain answer.
        """
        powers, count = {module.name for module in rates.POWERS}, len(self.variables)
        others = [shape for shape in self.singles if shape.factors[0].module not in powers]
        size = sum(len(shape.choices) for shape in others) * math.comb(count + 2, 2)
        pairs = list(itertools.product(self.monomials(2 if size < _MOST_PRODUCTS else 1), others))
        plain = [shape for shape in others if not shape.choices[0]]
        pairs += itertools.combinations(plain, 2) if count <= 3 else ()
        pairs.sort(key=lambda pair: pair[0].nats + pair[1].nats)
        products = list(self.products(pairs, _MOST_PRODUCTS))
        inner = ([s for s in products if bool(s.choices[0]) == has] for has in (False, True))
        return [self.polynomials, *inner]

    def around(self, slot: int) -> list[Shape]:
        """For one equation of a wide system: what acts on a variable singly, or in a pair with it.

        An unmeasured velocity acts only on its own body, so that the others need not follow it.
        """
        own, body = [value_of(slot)], self.frame.slots[slot].role is Role.POSITION
        others = [x for x in self._seen if x.is_input or x.slot != slot]
        shapes = self.monomials(3, own + [velocity_of(slot)] * body)
        lines = self.monomials(1, others)[1:] if others else []
        if math.comb(len(others) + 2, 2) <= _MOST_QUADRATICS and not body:
            lines = self._quadratics
        else:
            lines += [shapes[1] * line for line in lines]
            lines += () if body else self._likely_products(slot)
        pairs = (sorted((own[0], x)) for x in others if x.is_value)
        functions = [m.at(*own) for m in (rates.sin_of, rates.cos_of, rates.saturation, rates.root)]
        for pair in pairs:
            functions += [
                rates.sin_difference.at(*pair),
                *[rates.difference.at(*pair)] * (not body),
            ]
        found = {shape.factors: shape for shape in (*shapes, *lines, *self._shapes(functions))}
        return [*found.values()]

    @cached_property
    def _seen(self) -> list[Variable]:
        measured = {each.of for each in self.frame.slots}
        return [x for x in self.variables if not x.is_velocity or x.slot in measured]

    @cached_property
    def _quadratics(self) -> list[Shape]:
        return self.monomials(2, self._seen)

    @cached_property
    def _screen(self) -> PairScreen:
        return PairScreen(
            np.asarray(self._leaves[TIME]), table([x.leaf for x in self._seen], self._leaves)
        )

    def _likely_products(self, slot: int) -> list[Shape]:
        pairs = self._screen.pairs(self._seen.index(value_of(slot)))
        both = ({self._seen[i] for i in pair} for pair in pairs)
        factors = ([rates.POWERS[2 - len(own)].at(x) for x in sorted(own)] for own in both)
        return [math.prod(self._shapes(own), start=self.one) for own in factors]
