"""Static curves in a sensor or behind an input."""

import itertools
from collections.abc import Iterator

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.modules import instrument, mechanics, memory, rates, readouts
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import Variable, input_of, value_of
from discover.search.policy import POLICY
from discover.search.records import Proposal, View

_MOST_CURVED = 2
_SMOOTH, _EVERY = range(1, 5), range(1, len(readouts.SHAPES))
"""The shapes that a sensor is tried with, and those for an input."""
_PATCHES = 2
"""A curved sensor makes at least so many terms out of a linear law."""


def _rectified(scorer: SeriesScorer) -> Iterator[Proposal]:
    """A swing seen through a magnitude or a square turns twice as often as it swings."""
    scales, values = scorer.protocol.scales, scorer.weak_form.channels[0]
    low = values < 0.2 * scales.spreads[0]
    if values.min() > -4 * scales.noises[0] and np.count_nonzero(np.diff(low)) > 10:
        law = [m.at(0) for m in (mechanics.spring, mechanics.viscous, instrument.sensor_noise)]
        loose = Program((Slot(Role.POSITION),), (*law, instrument.process_noise.at(0)))
        hints = tuple({law[0].key("k"): (share / scales.time) ** 2} for share in (0.5, 0.4, 0.6))
        for shape in ("magnitude", "square"):
            curve = readouts.curved.at(0, readouts.SHAPES.index(shape))
            yield Proposal(loose.edited(add=[curve]), hints=hints, fitted=True)


def _straightened(scorer: SeriesScorer, parent: Scored) -> Program | None:
    """The linear law in the same variables, if the parent has enough terms to hide a curve."""
    language, program, linear = scorer.language, parent.program, set[Term]()
    law, moving = language.law(program), program.having(Role.LEVEL, Role.POSITION)
    unfit = program.using(*readouts.SENSOR_CURVES, memory.block, memory.stepped)
    if unfit or sum(map(language.is_nonlinear, law)) < _PATCHES:
        return None
    for slot in moving:
        rate = parent.equations.rates[parent.equations.states.index(program.pushed(slot))]
        used = {value_of(slot).leaf, program.pushed(slot).leaf, *rate.leaves()}
        every = (*parent.equations.states, *map(input_of, range(language.inputs)))
        terms = (rates.rate.at(slot, factors=[rates.linear.at(x)]) for x in every if x.leaf in used)
        linear |= {edits.spellings(program, term)[0] for term in terms}
    loose = [m.at(i) for i in moving for m in (instrument.offset, instrument.process_noise)]
    return edits.tidy(language, program.edited(add=[*linear, *loose], drop=law))


def _instead_of_terms(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """Terms can imitate a curved sensor, and it then gains nothing beside them."""
    if program := _straightened(scorer, parent):
        channels = range(scorer.language.channels)
        powers = (
            rates.rate.at(i, factors=[power.at(value_of(i))])
            for i, power in itertools.product(channels, (rates.square, rates.cube))
        )
        cubic = program.edited(add=[edits.spellings(program, term)[0] for term in powers])
        for law, shape in (*((program, own) for own in _SMOOTH[:3]), (cubic, _SMOOTH[0])):
            child = law.edited(add=[readouts.curved.at(i, shape) for i in channels])
            yield Proposal(edits.tidy(scorer.language, child), parent)


def _graded(scorer: SeriesScorer, parent: Scored) -> set[Variable]:
    """The inputs that take enough values to show a curve, or their lags."""
    columns = scorer.rows.inputs.T[: len(scorer.dataset.inputs)]
    graded = [input_of(j) for j, u in enumerate(columns) if len(np.unique(u)) > 2]
    return {parent.equations.acting(u) for u in graded[:_MOST_CURVED]}


def _instead_of_input_terms(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """One curve in the place of the terms that bend an input."""
    language, program = scorer.language, parent.program
    for source in sorted(_graded(scorer, parent)):
        own = (term for term in language.law(program) if language.variables_of(term) == {source})
        patches = [term for term in own if language.is_nonlinear(term)]
        pushes = (rates.rate.at(t.site[0], factors=[rates.linear.at(source)]) for t in patches)
        plain = program.edited([edits.spellings(program, t)[0] for t in pushes], patches)
        for shape in _EVERY if patches else ():
            yield Proposal(plain.edited(add=[readouts.bent.at(source, shape)]), parent)


def _beside_terms(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    program, channels = parent.program, range(scorer.language.channels)
    sources = _graded(scorer, parent) | {Variable(t.site[0]) for t in program.using(readouts.bent)}
    terms = [readouts.bent.at(*site) for site in itertools.product(sorted(sources), _EVERY)]
    terms += [readouts.curved.at(*site) for site in itertools.product(channels, _SMOOTH)]
    for term in (term for term in terms if term not in program.terms):
        yield Proposal(program.edited(add=[term]), parent)


def curves(view: View) -> Iterator[Proposal]:
    """A curve in a sensor, behind an input, or beside one that is already there."""
    scorer, language = view.scorer, view.scorer.language
    if language.running or language.channels > _MOST_CURVED:
        return
    for parent in view.ripe:
        yield from _instead_of_terms(scorer, parent)
        yield from _instead_of_input_terms(scorer, parent)
    if view.settled:
        return
    if view.leaders and language.channels == 1 and not scorer.dataset.inputs:
        yield from _rectified(scorer)
    # A block that was identified through a curve may trail until the curve is there too.
    blocks = [seed for seed in view.seeds if seed.program.using(memory.block)]
    blocks.sort(key=lambda seed: seed.total_nats)
    trailing = (seed for seed in blocks[:1] if seed not in view.leaders[:1])
    for parent in (*view.ripe * view.last_chance, *trailing):
        yield from _beside_terms(scorer, parent)
    for trial in view.latest:  # the process noise may only have stood in for the curve
        scored, program = trial.scored, trial.scored.program
        gained = scored.total_nats < trial.parent_nats - POLICY.near_nats and not scored.fit.failure
        if gained and program.using(readouts.bent, *readouts.SENSOR_CURVES):
            yield Proposal(program.edited(drop=program.using(*instrument.PROCESS_NOISES)), scored)
