"""Edits of a fitted law's rate terms, ranked by the score test before any of them is fitted."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import is_wide
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.tangent import Tangent
from discover.grammar import edits
from discover.grammar.code import factor_nats, repeat_nats, repeated
from discover.grammar.expr import ZERO, derivative
from discover.grammar.model import table
from discover.grammar.modules import instrument, passive, rates
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import value_of
from discover.search.policy import POLICY
from discover.search.propose.rates.design import Design, Side, front, with_shapes
from discover.search.propose.rates.library import FEW_VARIABLES, Library, Shape, hint_of
from discover.search.propose.subsets import Subset
from discover.search.records import Errand, Proposal, View

_WHOLE = (3, 2, 4)
"""Whole right-hand sides to offer from each tier of the library."""
_ADDED, _SWAPPED, _NEAR = 4, 3, 8
"""Additions, exchanges of each term, and of all those the most that are offered."""
_MOST_MUTATIONS = 3000
_FEW_EQUATIONS, _EACH = 3, 4
"""With more equations a fit is dear, so only the best few edits of each are offered."""
_WIDE_STEPS = 4


class _Rate:
    """One equation of a parent as a regression, in which each of its terms is a column."""

    def __init__(
        self, library: Library, tangent: Tangent, parent: Scored, slot: int, share: float,
        tiers: Sequence[Sequence[Shape]],
    ) -> None:  # fmt: skip
        language, equations, self.slot = library.scorer.language, parent.equations, slot
        slots = parent.program.slots
        state, law = parent.program.pushed(slot), language.law(parent.program)
        rate = equations.rates[equations.states.index(state)]
        used, owned, parts = set(rate.leaves()), dict[Term, list[str]](), []
        acting = [constant for constant in equations.constants if constant.leaf in used]
        for term in (term for term in law if slot in language.targets_of(term)):
            names = {str(part) for part in (term, *term.factors)}
            own = sorted((c for c in acting if c.term in names), key=lambda c: not c.linear)
            if own and own[0].linear and term not in language.knowledge.required:
                owned[term] = [constant.key for constant in own[1:]]
                parts.append(
                    sum((c.leaf * derivative(rate, c.leaf) for c in own if c.linear), ZERO)
                )
        view = tangent.about(state, [str(part) for term in owned for part in (term, *term.factors)])
        values = np.nan_to_num(table(parts, tangent.leaves))
        equation, given = view.equation(values.sum(axis=0), share), list[tuple[Floats, float]]()
        count, charge = (
            sum(len(s.choices) for tier in tiers for s in tier),
            np.log(equation.rows + 2),
        )
        self._held = dict[Term, Subset]()
        for (term, keys), column in zip(owned.items(), view.columns(values), strict=True):
            self._held[term] = tuple(range(count + len(given), count + len(given) + 1 + len(keys)))
            nats = repeat_nats(language, library.repeated, term)
            given.append((column, (nats or factor_nats(language, slots, term) + 2) + charge))
            given += [(view.slopes[key], charge) for key in keys]
        self.design = Design(library, slot, equation, tiers, given)
        self.kept = self.design.regression.nats(self._rest(())), self._rest(())

    def _rest(self, gone: Sequence[Term]) -> Subset:
        return tuple(j for term, own in self._held.items() if term not in gone for j in own)

    def near(self) -> list[Side]:
        """With a term more, one exchanged, or two exchanged for one. Best first."""
        design, regression, among = self.design, self.design.regression, self.design.ends[-1]
        rests = [self._rest(gone) for gone in itertools.combinations(self._held, 1)]
        found = regression.extensions(self.kept[1], _ADDED, among)
        found += regression.extensions(self.kept[1], 2, design.ends[0])
        found += [side for rest in rests for side in regression.extensions(rest, _SWAPPED, among)]
        for gone in itertools.combinations(self._held, 2):
            found += regression.extensions(self._rest(gone), 1, among)
        if len(design.ends) > 1:
            found += design.tuned([self.kept[1], *rests], min([*found, self.kept])[0])
        return design.distinct(found)

    def whole(self) -> list[Side]:
        """Right-hand sides that keep nothing."""
        ranked = [
            self.design.sides(tier) for tier in range(min(len(self.design.ends), len(_WHOLE)))
        ]
        if len(ranked) > 1:
            ranked[-1] = self.design.with_tuning(ranked[-1])
        return [
            side for own, count in zip(ranked, _WHOLE, strict=False) for side in front(own, count)
        ]

    def best(self, afresh: bool) -> Side:
        """Some steps of a local search from the terms that it has, or else a fresh start. That is
        dear, and is tried unasked only where a step has gained."""
        search = self.design.regression.improved(self.kept[1], self.design.ends[-1], 99)
        steps = [*itertools.islice(search, _WIDE_STEPS + 1)]
        return min([*steps, *(self.design.sides(0)[:1] if afresh or len(steps) > 1 else ())])

    def edited(self, program: Program, side: Side) -> list[Program]:
        gone = [term for term, own in self._held.items() if own[0] not in side[1]]
        shapes = self.design.shapes(side[1])
        return with_shapes(edits.without(program, self.slot, gone), self.slot, shapes)

    def hint(self, side: Side) -> dict[str, float]:
        return hint_of(self.design.shapes(side[1]))


def _mutations(library: Library, parent: Scored, slot: int) -> list[Shape]:
    """Each term of an equation with one factor more, one less, or one exchanged."""
    products = parent.program.using(rates.rate, rates.transfer, *passive.MODULES)
    own = (term for term in products if slot in term.site)
    cores = {
        factors: library.fitted(factors, parent.fit.values)
        for term in own
        for factors in (
            term.factors,
            *itertools.combinations(term.factors, len(term.factors) - 1 if term.factors else 0),
        )
        if factors
    }
    pairs = sorted(itertools.product(cores.values(), library.singles), key=lambda p: p[1].nats)
    return [*cores.values(), *library.products(pairs, _MOST_MUTATIONS)]


def _rates(scorer: SeriesScorer, parent: Scored, rich: bool) -> Iterator[_Rate]:
    """Without `rich`, the library has polynomials only."""
    tangent, values = Tangent(scorer.weak_form, parent), parent.fit.values
    values = {**values, **scorer.language.knowledge.fixed}
    zeros = tuple((slot, values[instrument.zero_key(slot)]) for slot in parent.equations.centred)
    patterns = repeated(scorer.language, parent.program)
    library = Library(scorer, parent.program.slots, tangent.leaves, zeros, patterns)
    # Where the misses are not white, closer rows than those that are scored say no more.
    share = 1 if scorer.residuals_are_white(parent) else min(scorer.count / tangent.count, 1)
    for slot in parent.program.having(Role.LEVEL, Role.POSITION):
        if is_wide(parent.equations, scorer.rows):
            tiers = [library.around(slot)]
        elif rich:
            tiers = [*library.tiers, _mutations(library, parent, slot)]
        else:
            tiers = [library.polynomials]
        yield _Rate(library, tangent, parent, slot, share, tiers)


def _proposals(scorer: SeriesScorer, parent: Scored, rich: bool, leads: bool) -> Iterator[Proposal]:
    """Edits of each equation that may come near the parent, and then the best of each together."""
    language, joint, hints = scorer.language, parent.program, dict[str, float]()
    wide, plain = is_wide(parent.equations, scorer.rows), POLICY.plain_terms
    count = len(parent.program.having(Role.LEVEL, Role.POSITION))
    jointly = wide or (count > _FEW_EQUATIONS + 1 and not scorer.residuals_are_white(parent))
    for rate in _rates(scorer, parent, rich):
        # A short equation that leaves only white noise has no shorter one to give way to.
        closed = len(rate.kept[1]) <= plain and scorer.residuals_are_white(parent)
        closed &= len(parent.equations.states) > FEW_VARIABLES or not rich
        near = [rate.best(rich and not scorer.residuals_are_white(parent))] if wide else rate.near()
        whole = (
            rate.whole()
            if leads and not (wide or (closed and not parent.equations.stochastic))
            else []
        )
        reach = rate.kept[0] + POLICY.tested_nats
        sides = [*near[:1], *(side for side in (*near[1:_NEAR], *whole) if side[0] < reach)]
        for side in () if jointly else sides if count <= _FEW_EQUATIONS else sorted(sides)[:_EACH]:
            for child in rate.edited(parent.program, side):
                yield Proposal(edits.tidy(language, child), parent, (rate.hint(side),))
        if sides and (best := min(sides))[0] < rate.kept[0] - 1:
            joint, hints = rate.edited(joint, best)[0], hints | rate.hint(best)
    if joint != parent.program:
        yield Proposal(edits.tidy(language, joint), parent, (hints,))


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


def _edits(view: View, parent: Scored, rich: bool, leads: bool) -> Iterator[Proposal]:
    with contextlib.suppress(ArithmeticError, np.linalg.LinAlgError):
        yield from _proposals(view.scorer, parent, rich, leads)


def rate_edits(view: View) -> Iterator[Errand]:
    """Add, exchange or rewrite terms. Polynomials come first, since they are cheap to test."""
    scorer = view.scorer
    for parent in dict.fromkeys([*view.members, *view.ripe]):
        direct = len(parent.equations.states) <= scorer.language.channels
        leads, moves = parent in view.leaders, parent.program.having(Role.LEVEL, Role.POSITION)
        # Terms in unseen states can mop up any flaw, so they wait until something is left over.
        wordy = view.last_chance and view.is_wordy(parent)
        if not moves or not (direct or (leads and (view.wants_more or wordy))):
            continue
        few = len(parent.equations.states) + scorer.language.inputs <= FEW_VARIABLES
        open_ended = len(moves) <= _FEW_EQUATIONS and not scorer.residuals_are_white(parent)
        open_ended |= view.last_chance
        rich = (few and (leads or not view.settled)) or (parent in view.leaders[:2] and open_ended)
        for own in filter(None, (parent, _uncentred(scorer, parent) if leads else None)):
            yield view.errand(_edits, own, rich, leads)
