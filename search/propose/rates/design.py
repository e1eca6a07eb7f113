"""One equation against the library: the design matrix, and the right-hand sides that it favours."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.series.weak import Equation
from discover.grammar import edits
from discover.grammar.code import repeat_nats
from discover.grammar.modules import rates
from discover.grammar.program import Program, Term
from discover.search.propose.rates.library import Library, Shape
from discover.search.propose.subsets import Regression, Subset

TERM_NATS = 4.0
_BATCH = 128
_LONGEST = 16
"""Terms in one equation."""
_EACH_SIZE = 2
_TUNED, _TUNED_SIZE, _TUNED_NATS = 3, 3, 20.0
_DEGREES = {module.name: power for power, module in enumerate(rates.POWERS, 1)}

Side = tuple[float, Subset]
"""A right-hand side: the nats that the regression expects of it, and its columns."""


def front(ranked: Sequence[Side], count: int) -> list[Side]:
    """The best sides, then the best of each smaller size.

    A constant that lies between two points of the library's grid leaves a misfit that further
    terms can mend. The filter fits that constant properly, and may then prefer the short law.
    """
    smaller = (
        [side for side in ranked if len(side[1]) == size][:_EACH_SIZE]
        for size in range(1, len(ranked[0][1]) + 1)
    )
    return list(dict.fromkeys(itertools.chain(ranked[:count], *smaller)))


def with_shapes(program: Program, slot: int, shapes: Sequence[Shape]) -> list[Program]:
    """The program with these terms added. One in the velocity may be a port or be active."""
    spellings = [edits.spellings(program, rates.rate.at(slot, factors=s.factors)) for s in shapes]
    return [program.edited(add=terms) for terms in itertools.product(*spellings)]


def _batches(shapes: Sequence[Shape]) -> Iterator[Floats]:
    batch, count = list[Floats](), 0
    for place, shape in enumerate(shapes, 1):
        batch.append(shape.values)
        if (count := count + len(shape.choices)) >= _BATCH or place == len(shapes):
            yield np.concatenate(batch)
            batch, count = [], 0


class Design:
    """The columns are those of the tiers, and then any `given` ones, each with its cost."""

    def __init__(
        self, library: Library, slot: int, equation: Equation, tiers: Sequence[Sequence[Shape]],
        given: Sequence[tuple[Floats, float]] = (),
    ) -> None:  # fmt: skip
        self._library, self._slot, self._equation = library, slot, equation
        shapes = [shape for tier in tiers for shape in tier]
        self.ends = [*itertools.accumulate(sum(len(s.choices) for s in tier) for tier in tiers)]
        self._owners = [(shape, choice) for shape in shapes for choice in range(len(shape.choices))]
        self._tuned = dict[int, Shape]()
        self.columns = np.empty((self.ends[-1] + len(given), len(equation.response)))
        first = 0
        with np.errstate(all="ignore"):
            for batch in _batches(shapes):
                self.columns[first : (first := first + len(batch))] = equation.columns(batch)
        self.columns[first:] = np.reshape([own for own, _ in given], self.columns[first:].shape)
        self.term_nats = TERM_NATS + math.log(max(equation.rows, 2))
        counts, numbers = [len(shape.choices) for shape in shapes], dict[tuple[Term, ...], int]()
        names = np.repeat([numbers.setdefault(s.factors, len(numbers)) for s in shapes], counts)
        costs = np.repeat([self._cost(shape) for shape in shapes], counts)
        self._costs = np.append(costs, [nats for _, nats in given])
        self.regression = Regression(
            self.columns, equation.response, self._costs, [*names.tolist(), *range(-len(given), 0)],
            equation.floor, equation.rows,
        )  # fmt: skip

    def _cost(self, shape: Shape) -> float:
        language, frame = self._library.scorer.language, self._library.frame
        known = language.knowledge
        if known.forbidden or known.forbidden_modules or language.spinning or language.stepped:
            terms = edits.spellings(frame, rates.rate.at(self._slot, factors=shape.factors))
            if not any(language.fits(frame.slots, term) for term in terms):
                return math.inf
        if self._library.repeated:
            term = edits.spellings(frame, rates.rate.at(self._slot, factors=shape.factors))[0]
            if nats := repeat_nats(language, self._library.repeated, term):
                return nats + self.term_nats - TERM_NATS
        return shape.nats + self.term_nats

    def shapes(self, subset: Subset) -> list[Shape]:
        """Of all but the given columns."""
        own = (self._owners[j] for j in subset if j < self.ends[-1])
        return [
            *itertools.starmap(Shape.at, own),
            *(self._tuned[j] for j in subset if j in self._tuned),
        ]

    def _up_to(self, degree: int) -> Subset:
        """The monomials."""
        first = (shape.factors for shape, _ in self._owners[: self.ends[0]])
        degrees = (sum(_DEGREES.get(factor.module, math.inf) for factor in own) for own in first)
        return tuple(j for j, own in enumerate(degrees) if own <= degree)

    def sides(self, tier: int) -> list[Side]:
        """Whole right-hand sides from the tiers up to this one, best first.

        Terms that help only together are found by pruning whole polynomials.
        """
        regression, among, rows = self.regression, self.ends[tier], len(self._equation.response)
        cores = dict.fromkeys(map(self._up_to, (1, 2, 3, 4)))
        affine, *others = [core for core in cores if len(core) <= min(rows / 2, 130)] or [()]
        found = [(regression.nats(subset), subset) for subset in regression.search(among, affine)]
        others = [] if tier else [*others, regression.grown(among, min(_LONGEST, rows // 3))]
        starts = [found[0], *map(regression.pruned, others)]
        for _, start in sorted(start for start in starts if len(start[1]) <= _LONGEST)[:2]:
            found += regression.improved(start, among, _LONGEST)
        return regression.distinct(found)

    def tuned(self, rests: Iterable[Subset], bar: float) -> Iterator[Side]:
        """Each rest with a shape whose inner constants are fitted, and not only on a grid."""
        equation, regression = self._equation, self.regression
        for rest in sorted(set(rests)):
            basis = np.linalg.qr(self.columns[list(rest)].T)[0]
            left = equation.response - basis @ (basis.T @ equation.response)

            def miss(values: Floats, basis: Floats = basis, left: Floats = left) -> Floats:
                column = equation.columns(values)[0]
                column = column - basis @ (basis.T @ column)
                return np.asarray(left - column * (column @ left) / (column @ column))

            for j in (
                j for nats, j in regression.between(rest, _TUNED) if nats < bar + _TUNED_NATS
            ):
                shape = self._library.tuned(self.shapes((j,))[0], miss)
                self._tuned[place := len(self.columns) + len(self._tuned)] = shape
                with np.errstate(all="ignore"):
                    share = np.sum(miss(shape.values) ** 2) / np.sum(equation.response**2)
                if math.isfinite(share):
                    yield float(regression.nats_of(share, rest, self._costs[j])), (*rest, place)

    def with_tuning(self, ranked: Sequence[Side]) -> list[Side]:
        """A shape is tuned beside a relaxation, or beside the rest of a good small side."""
        own = (rates.linear.at(self._library.frame.pushed(self._slot)),)
        first = enumerate(self._owners[: self.ends[0]])
        plain = tuple(j for j, (shape, _) in first if shape.factors in ((), own))
        small = {len(s): s for _, s in reversed(ranked) if len(s) <= _TUNED_SIZE}
        rests = [s[:i] + s[i + 1 :] for s in small.values() for i in range(len(s))]
        rests += [(), plain, *((j,) for j in plain)]
        return self.distinct([*ranked, *self.tuned(rests, ranked[0][0])])

    def distinct(self, sides: Iterable[Side]) -> list[Side]:
        """Best first, and each set of terms once."""

        def name(j: int) -> object:
            own = self._owners[j][0] if j < self.ends[-1] else self._tuned.get(j)
            return own.factors if own else j

        best = dict[frozenset[object], Side]()
        for side in sorted(sides):
            best.setdefault(frozenset(map(name, side[1])), side)
        return [*best.values()]
