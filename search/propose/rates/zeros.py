"""Laws counted from where they rest, which is where a shifted column's own zero usually lies."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.optimize import root

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.expr import TIME, evaluate
from discover.grammar.modules import instrument, rates
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import input_of, value_of, variable
from discover.search.propose.rates.guesses import systems
from discover.search.propose.rates.library import Zeros, zero_values
from discover.search.records import Proposal, View

_REACHES = (0.0, -1.5, 1.5, -4.0, 4.0)
"""In spreads from the data's centre: where the search for a rest point starts."""
_DISTINCT = 0.05
"""In spreads."""
_MOST_POINTS = 3


def _fixed_points(scorer: SeriesScorer, parent: Scored) -> list[Floats]:
    """The states at which the law stands still with its inputs at zero."""
    equations, scales = parent.equations, scorer.protocol.scales
    known = equations.at(parent.fit.values)
    known |= {input_of(j).leaf: 0.0 for j in range(scorer.language.inputs)} | {TIME: scales.epoch}
    states, count = [*map(variable, equations.states)], len(equations.states)
    centres = np.array([scales.centre(state) for state in equations.states])
    sizes = scorer.rows.sizes(equations)[:count]

    def flow(x: Floats) -> Floats:
        leaves = known | dict(zip(states, centres + sizes * x, strict=True))
        return np.multiply([evaluate(e, leaves) for e in equations.rates], scales.time / sizes)

    found: list[Floats] = []
    with np.errstate(all="ignore"):
        for reach in _REACHES:
            solved = root(flow, np.full(count, reach), method="lm", options={"maxiter": 40 * count})
            still = np.abs(solved.fun).max() < 1e-6
            if still and all(np.abs(solved.x - other).max() > _DISTINCT for other in found):
                found.append(solved.x)
    return [centres + sizes * x for x in found[:_MOST_POINTS]]


def _places(scorer: SeriesScorer, program: Program) -> list[Term]:
    """The terms that hold a place as a constant of their own: a constant rate, or r (x - K)."""
    own = (term for term in program.using(rates.rate) if term.site[0] < scorer.language.channels)
    return [t for t in own if t.factors in ((), (rates.shifted.at(value_of(t.site[0])),))]


def _recounted(scorer: SeriesScorer, program: Program, zeros: Zeros) -> Program:
    """The program with offsets instead of its places."""
    places = [term for term in _places(scorer, program) if term.site[0] in dict(zeros)]
    linear = [edits.relaxation(term.site[0])[0] for term in places if term.factors]
    offsets = [instrument.offset.at(slot) for slot, _ in zeros]
    return edits.tidy(scorer.language, program.edited(add=[*linear, *offsets], drop=places))


def rest_points(view: View) -> Iterator[Proposal]:
    """Counted from a fixed point, a law needs no constant term, and often far fewer others."""
    scorer, language = view.scorer, view.scorer.language
    for parent in (member for member in view.members if _places(scorer, member.program)):
        program, states = parent.program, parent.equations.states
        moving = [i for i in program.having(Role.LEVEL, Role.POSITION) if i < language.channels]
        for point in _fixed_points(scorer, parent):
            zeros = tuple((slot, float(point[states.index(value_of(slot))])) for slot in moving)
            placed = {term.site[0] for term in _places(scorer, program)}
            for some in dict.fromkeys([zeros, *((pair,) for pair in zeros if pair[0] in placed)]):
                yield Proposal(_recounted(scorer, program, some), parent, (zero_values(some),))
            if parent is view.leaders[0] and len(states) == language.channels == len(program.slots):
                frame = Program(program.slots, tuple(program.using(instrument.velocity_unit)))
                yield from systems(scorer, frame, zeros, True)


def _lower_powers(term: Term, centred: set[int]) -> Iterator[Term]:
    """What a product holds once its powers of these variables are multiplied out."""
    names = [module.name for module in rates.POWERS]

    def parts(factor: Term) -> list[tuple[Term, ...]]:
        if factor.module not in names or factor.site[0] not in centred:
            return [(factor,)]
        lower = names[: names.index(factor.module) + 1]
        return [(), *((Term(name, factor.site),) for name in lower)]

    for chosen in itertools.product(*map(parts, term.factors)):
        yield rates.rate.at(*term.site, factors=[*itertools.chain(*chosen)])


def recorded_zeros(view: View) -> Iterator[Proposal]:
    """The way back: a law that is counted from fitted zeros, multiplied out."""
    language = view.scorer.language
    for parent in (own for own in view.leaders[:1] if own in view.members):
        program, terms = parent.program, parent.program.using(rates.rate)
        if not (offsets := program.using(instrument.offset)):
            continue
        centred = {int(value_of(term.site[0])) for term in offsets}
        every = {new for term in terms for new in _lower_powers(term, centred)}
        for kept in (every, {term for term in every if term.factors}):
            if terms and len(kept) <= len(terms) + len(offsets):
                plain = program.edited(drop=[*terms, *offsets]).edited(add=kept)
                yield Proposal(edits.tidy(language, plain), parent)
