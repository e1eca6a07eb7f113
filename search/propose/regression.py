"""Rate terms proposed by weak-form regression, and by mutating the terms that a parent has."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.expr import ZERO, derivative, evaluate
from discover.grammar.module import Kind
from discover.grammar.modules import instrument, rates
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import value_of, variable
from discover.search.propose.library import Library, Shape, Zeros, zero_values
from discover.search.propose.subsets import Regression, Subset
from discover.search.records import Proposal, View

_TERM_NATS = 4.0
_POOL = (4, 3, 5)
"""Whole right-hand sides to offer from each tier of the library."""
_EACH_SIZE = 2
_ADDED, _SWAPPED = 5, 3
_DERIVATIVE_FIT = 0.7
_BATCH = 128
_MOST_MUTATIONS = 10_000
"""Of one equation. It bounds the memory, and is reached only with dozens of variables."""
_TUNED, _TUNED_SIZE, _TUNED_NATS = 3, 3, 20.0
_PLAIN_TERMS = 3
"""An equation with more may be a long way to write a short law, even if it fits perfectly."""
_FAR = 3.0
"""In spreads, between a channel's mean and its zero."""
_ZERO_STEP = 0.005


def _front(ranked: Sequence[Subset], count: int) -> list[Subset]:
    """The best subsets, then the best of each smaller size.

    A constant that lies between two points of the library's grid leaves a misfit that further
    terms can mend. The filter fits that constant properly, and may then prefer the short law.
    """
    smaller = (
        [subset for subset in ranked if len(subset) == size][:_EACH_SIZE]
        for size in range(1, len(ranked[0]) + 1)
    )
    return list(dict.fromkeys(itertools.chain(ranked[:count], *smaller)))


class DesignMatrix:
    """The library and its weak form, for one set of slots along one path."""

    def __init__(
        self,
        scorer: SeriesScorer,
        frame: Program,
        parent: Scored | None,
        zeros: Zeros,
        *,
        plain: bool,
    ) -> None:
        """A `plain` one has polynomials only."""
        self.scorer, self.weak = scorer, scorer.weak_form
        sensed = {frame.measured(i): i for i in range(scorer.language.channels)}
        self.leaves = self.weak.leaves(sensed, parent)
        self.library = Library(scorer, frame.slots, self.leaves, zeros)
        tiers = [self.library.polynomials()] if plain else self.library.tiers()
        self.shapes = [shape for tier in tiers for shape in tier]
        self.ends = list(itertools.accumulate(map(len, tiers)))
        self.pushed = frame.pushed
        self._table = lru_cache(4)(self._tabulate)
        self.pool = lru_cache(None)(self._pool)

    def _tabulate(self, slot: int) -> tuple[Floats, Floats, Floats]:
        state = self.leaves[variable(self.pushed(slot))]
        weights = self.weak.weights(state)
        return weights, self.weak.response(state, weights), self._columns(self.shapes, weights)

    def _columns(self, shapes: Sequence[Shape], weights: Floats) -> Floats:
        """In batches, since each step of the weak form copies its whole table."""
        columns = np.empty((len(shapes), len(self.weak)))
        for first in range(0, len(shapes), _BATCH):
            values = np.array([shape.values for shape in shapes[first : first + _BATCH]])
            columns[first : first + _BATCH] = self.weak.columns(values, weights)
        return columns

    def regression(self, slot: int, extra: Sequence[Shape] = ()) -> Regression:
        """Over the library's shapes, then the `extra` ones."""
        weights, response, columns = self._table(slot)
        if extra:
            columns = np.vstack([columns, self._columns(extra, weights)])
        shapes = [*self.shapes, *extra]
        costs = np.array([shape.nats for shape in shapes]) + _TERM_NATS + math.log(len(self.weak))
        knowledge = self.scorer.language.knowledge
        if knowledge.forbidden or knowledge.forbidden_modules:
            terms = (rates.rate.at(slot, factors=shape.factors) for shape in shapes)
            costs += [math.inf if knowledge.forbids(term) else 0 for term in terms]
        names = [shape.factors for shape in shapes]
        return Regression(columns, response, costs, names, self.weak.error)

    def _pool(self, slot: int) -> list[list[list[Shape]]]:
        """For each tier, the best right-hand sides."""
        regression = self.regression(slot)
        affine = tuple(
            j
            for j, shape in enumerate(self.shapes[: self.ends[0]])
            if [factor.module for factor in shape.factors] in ([], [rates.linear.name])
        )
        ranked, shapes = [regression.search(end, affine) for end in self.ends], self.shapes
        if tuned := self._tuned(slot, regression, ranked[-1]):
            shapes = [*shapes, *(shape for _, shape in tuned)]
            known = [(*rest, j) for j, (rest, _) in enumerate(tuned, len(self.shapes))]
            regression = self.regression(slot, shapes[len(self.shapes) :])
            ranked[-1] = regression.ranked([*_front(ranked[-1], _POOL[-1]), *known])
        fronts = map(_front, ranked, _POOL)
        return [[[shapes[j] for j in subset] for subset in front] for front in fronts]

    def _tuned(
        self, slot: int, regression: Regression, ranked: Sequence[Subset]
    ) -> list[tuple[Subset, Shape]]:
        """Shapes with their inner constants fitted, which the library has only on a grid.

        Each is fitted beside a relaxation, or beside the rest of one of the best small subsets.
        """
        weights, response, columns = self._table(slot)
        own = (rates.linear.at(self.pushed(slot)),)
        one, loss = (j for j, shape in enumerate(self.shapes) if shape.factors in ((), own))
        small = {len(subset): subset for subset in reversed(ranked) if len(subset) <= _TUNED_SIZE}
        rests = (s[:i] + s[i + 1 :] for s in small.values() for i in range(len(s)))
        best = regression.nats(ranked[0])
        found = [
            (rest, j)
            for rest in sorted({(), (one,), (loss,), (one, loss), *rests})
            for nats, j in regression.between(rest, _TUNED)
            if nats < best + _TUNED_NATS
        ]

        def tune(rest: Subset, shape: Shape) -> Shape:
            basis = np.linalg.qr(columns[list(rest)].T)[0]
            left = response - basis @ (basis.T @ response)

            def miss(values: Floats) -> Floats:
                column = self.weak.columns(values[None], weights)[0]
                column -= basis @ (basis.T @ column)
                return np.asarray(left - column * (column @ left) / (column @ column))

            return self.library.tuned(shape, miss)

        return [(rest, tune(rest, self.shapes[j])) for rest, j in found]


@lru_cache(4)
def _design(
    scorer: SeriesScorer, slots: tuple[Slot, ...], parent: Scored | None, zeros: Zeros
) -> DesignMatrix:
    return DesignMatrix(scorer, Program(slots, ()), parent, zeros, plain=False)


def _zeros(scorer: SeriesScorer, parent: Scored) -> Zeros:
    """Rounded to a small part of each spread, so that relatives can share one library."""
    steps = {i: _ZERO_STEP * scorer.protocol.scales.spreads[i] for i in parent.equations.centred}
    values = {**parent.fit.values, **scorer.language.knowledge.fixed}
    return tuple(
        (slot, step * round(values[instrument.zero_key(slot)] / step))
        for slot, step in steps.items()
    )


def _with(program: Program, slot: int, shapes: Sequence[Shape]) -> list[Program]:
    """The program with these terms added. One in the velocity may be a port or be active."""
    spellings = [edits.spellings(program, rates.rate.at(slot, factors=s.factors)) for s in shapes]
    return [program.edited(add=terms) for terms in itertools.product(*spellings)]


def _hint(shapes: Sequence[Shape]) -> tuple[Mapping[str, float], ...]:
    return ({key: value for shape in shapes for key, value in shape.constants.items()},)


def _pairings(scorer: SeriesScorer) -> Iterator[Program]:
    """Frames in which some channels are the velocities of others, if the data look that way."""
    weak, channels = scorer.weak_form, range(scorer.language.channels)
    fits = []
    for i, j in itertools.permutations(channels, 2):
        weights = weak.weights(weak.channels[i])
        y, x = (
            weak.response(weak.channels[i], weights),
            weak.columns(weak.channels[j][None], weights)[0],
        )
        if x @ y > 0:
            fits.append((float((x @ y) ** 2 / (x @ x) / (y @ y)), i, j, float(x @ y / (x @ x))))
    slots, units = [Slot(Role.LEVEL)] * len(channels), []
    for fit, i, j, ratio in sorted(fits, reverse=True):
        if fit > _DERIVATIVE_FIT and slots[i].role is slots[j].role is Role.LEVEL:
            slots[i], slots[j] = Slot(Role.POSITION), Slot(Role.VELOCITY, i)
            units += [instrument.velocity_unit.at(i)] * (abs(ratio - 1) > 0.1)
    if Slot(Role.POSITION) in slots:
        yield Program(tuple(slots), tuple(units))


def _systems(design: DesignMatrix, frame: Program, zeros: Zeros) -> Iterator[Proposal]:
    """For each tier of the library, the best right-hand side in every equation."""
    language, moving = design.scorer.language, frame.having(Role.LEVEL, Role.POSITION)
    frame = frame.edited(add=[instrument.offset.at(slot) for slot, _ in zeros])
    frame = edits.everywhere(language, frame, instrument.process_noise)
    for tier, noise in itertools.product(range(len(design.ends)), instrument.SENSOR_NOISES):
        programs = [edits.everywhere(language, frame, noise)]
        chosen = [design.pool(slot)[tier][0] for slot in moving]
        for slot, shapes in zip(moving, chosen, strict=True):
            programs = [p for old in programs[:2] for p in _with(old, slot, shapes)]
        hints = ({**zero_values(zeros), **_hint([s for shapes in chosen for s in shapes])[0]},)
        for program in programs:
            yield Proposal(edits.tidy(language, program), None, hints, regress=True)


def polynomials_about(scorer: SeriesScorer, frame: Program, zeros: Zeros) -> Iterator[Proposal]:
    """Whole systems straight from the data, with the variables counted from these zeros."""
    return _systems(DesignMatrix(scorer, frame, None, zeros, plain=True), frame, zeros)


def first_guesses(view: View) -> Iterator[Proposal]:
    """Whole systems straight from the data, as levels and with measured velocities."""
    if view.leaders:
        return
    scorer, scales = view.scorer, view.scorer.protocol.scales
    levels = Program((Slot(Role.LEVEL),) * scorer.language.channels, ())
    for frame in (levels, *_pairings(scorer)):
        yield from _systems(_design(scorer, frame.slots, None, ()), frame, ())
        # Far from its recorded zero, all powers of a variable look alike.
        if far := tuple(
            (slot, scales.centres[slot])
            for slot in frame.having(Role.LEVEL, Role.POSITION)
            if abs(scales.centres[slot]) > _FAR * scales.spreads[slot]
        ):
            yield from polynomials_about(scorer, frame, far)


def _contribution(design: DesignMatrix, parent: Scored, slot: int, term: Term) -> Shape:
    """A term of the parent as a column, whatever module it comes from."""
    if design.scorer.language[term].kind is Kind.RATE and not term.formula:
        return design.library.fitted(term.factors, parent.fit.values)
    equations = parent.equations
    rate = equations.rates[equations.states.index(design.pushed(slot))]
    own = [c for c in equations.constants if c.linear and c.term == str(term)]
    e = sum((c.leaf * derivative(rate, c.leaf) for c in own), ZERO)
    constants = equations.at(parent.fit.values)
    with np.errstate(all="ignore"):
        values = (
            np.nan_to_num(evaluate(e, {**design.leaves, **constants})) * design.library.one.values
        )
    return Shape((term,), {}, values, 0.0)


def _mutations(library: Library, parent: Scored, term: Term) -> Iterator[Shape]:
    """The term with one factor more, one less, or one exchanged."""
    if term.module not in (rates.rate.name, rates.transfer.name) or not term.factors:
        return
    cores = [term.factors, *itertools.combinations(term.factors, len(term.factors) - 1)]
    for core in (library.fitted(factors, parent.fit.values) for factors in cores if factors):
        yield core
        yield from filter(library.well_formed, (core * single for single in library.singles))


def _edits(design: DesignMatrix, parent: Scored, slot: int) -> Iterator[Proposal]:
    scorer, program = design.scorer, parent.program
    terms = [t for t in scorer.language.law(program) if slot in scorer.language.targets_of(t)]
    extra = [_contribution(design, parent, slot, term) for term in terms]
    held = tuple(range(len(design.shapes), len(design.shapes) + len(terms)))
    for term in terms:
        mutations = _mutations(design.library, parent, term)
        extra += itertools.islice(mutations, _MOST_MUTATIONS // len(terms))
    regression, shapes = design.regression(slot, extra), [*design.shapes, *extra]

    def proposals(subsets: Sequence[tuple[float, Subset]]) -> Iterator[Proposal]:
        for _, subset in subsets:
            gone = [term for term, j in zip(terms, held, strict=True) if j not in subset]
            new = [shapes[j] for j in subset if j not in held]
            for child in _with(edits.without(program, slot, gone), slot, new):
                yield Proposal(edits.tidy(scorer.language, child), parent, _hint(new))

    yield from proposals(regression.extensions(held, _ADDED))
    yield from proposals(regression.extensions(held, 2, design.ends[0]))
    for rest in itertools.combinations(held, len(held) - 1) if held else ():
        yield from proposals(regression.extensions(rest, _SWAPPED + 1))
    pairs = itertools.combinations(held, len(held) - 2) if len(held) > 1 else ()
    yield from proposals(sorted(e for rest in pairs for e in regression.extensions(rest, 2))[:4])


def _rewrites(design: DesignMatrix, parent: Scored, slot: int) -> Iterator[Proposal]:
    """The parent with one equation's whole right-hand side replaced."""
    language = design.scorer.language
    terms = [t for t in language.law(parent.program) if slot in language.targets_of(t)]
    for shapes in itertools.chain(*design.pool(slot)):
        for child in _with(edits.without(parent.program, slot, terms), slot, shapes):
            yield Proposal(edits.tidy(language, child), parent, _hint(shapes), regress=True)


def _uncentred(scorer: SeriesScorer, parent: Scored) -> Scored | None:
    """The same law with r (x - K) wherever an offset only serves a relaxation.

    Such an offset says where x comes to rest, and other terms may still count x from zero.
    """
    language, program, values = scorer.language, parent.program, dict(parent.fit.values)
    for slot in parent.equations.centred:
        linear, offset = edits.relaxation(slot)
        if [term for term in language.law(program) if slot in language.anchors(term)] == [linear]:
            factor = rates.shifted.at(value_of(slot))
            shifted = Term(linear.module, linear.site, (factor,))
            program = program.edited(add=[shifted], drop=[linear, offset])
            values[shifted.key("r")] = values[linear.key("r")]
            values[factor.key("K")] = values[instrument.zero_key(slot)]
    if program == parent.program or not language.admits(program):
        return None
    fit = replace(parent.fit, values=values)
    return replace(parent, program=program, equations=scorer.lower(program), fit=fit)


def _rate_edits(scorer: SeriesScorer, parent: Scored, *, rewrite: bool) -> Iterator[Proposal]:
    direct = len(parent.equations.states) == scorer.language.channels
    design = _design(
        scorer, parent.program.slots, None if direct else parent, _zeros(scorer, parent)
    )
    for slot in parent.program.having(Role.LEVEL, Role.POSITION):
        yield from _edits(design, parent, slot)
        if rewrite:
            yield from _rewrites(design, parent, slot)


def rate_edits(view: View) -> Iterator[Proposal]:
    """Add, exchange or rewrite terms, in the order that regression suggests."""
    scorer = view.scorer
    for parent in dict.fromkeys([*view.members, *(view.leaders[:1] if view.last_chance else ())]):
        direct = len(parent.equations.states) == scorer.language.channels
        leads = parent in view.leaders
        # States that come from a filter show only what that filter had to correct.
        moves = parent.program.having(Role.LEVEL, Role.POSITION)
        wordy = len(scorer.language.law(parent.program)) > _PLAIN_TERMS * len(moves)
        if moves and (direct or (leads and (view.wants_more or (wordy and view.last_chance)))):
            yield from _rate_edits(scorer, parent, rewrite=leads)
            if leads and (respelt := _uncentred(scorer, parent)):
                yield from _rate_edits(scorer, respelt, rewrite=True)
