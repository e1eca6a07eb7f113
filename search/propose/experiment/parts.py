"""Parts with a memory or a limit, whose terms help only together."""

from collections.abc import Iterator

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.modules import instrument, mechanics, memory, rates
from discover.grammar.program import Role
from discover.grammar.variables import value_of
from discover.search.records import Proposal, View

_BRIMS = (0.7, 0.85, 0.95)
"""The shares of the time for which a store may have been below its brim."""
_SPILL = 10.0
"""How much faster than the motion an excess runs off."""
_MOST_SLOTS = 3


def _hysteretic(scorer: SeriesScorer, parent: Scored, slot: int) -> Iterator[Proposal]:
    """A part of the stiffness yields. It was taken for damping, or for process noise."""
    program, values, term = parent.program, parent.fit.values, memory.bouc_wen_force.at(slot)
    spring, damper = mechanics.spring.at(slot), mechanics.viscous.at(slot)
    if term in program.terms or spring not in program.terms:
        return
    k, spread = values.get(spring.key("k"), 0.0), scorer.protocol.scales.spreads[slot]
    hints = tuple(
        {spring.key("k"): 0.7 * k, term.key("k_hyst"): 0.5 * k, term.key("beta"): beta / spread}
        | {damper.key("c"): 0.3 * values.get(damper.key("c"), 0.0)}
        for beta in (0.5, 2.0)
    )
    language = scorer.language
    linear = (spring.module, damper.module, mechanics.forcing.name, memory.late_forcing.name)
    others = [
        t
        for t in language.law(program)
        if language.targets_of(t) == [slot] and t.module not in linear
    ]
    grown = program.edited(add=[term], drop=others)
    for child in (grown, grown.edited(drop=program.using(*instrument.PROCESS_NOISES))):
        yield Proposal(child, parent, hints)


def _overflowing(scorer: SeriesScorer, parent: Scored, slot: int) -> Iterator[Proposal]:
    """A store loses all above a brim, and some of that reaches what it feeds."""
    language, program, state = scorer.language, parent.program, value_of(slot)
    excess = rates.excess.at(state)
    spill = rates.rate.at(slot, factors=[excess])
    if spill in program.terms or state not in parent.equations.states:
        return
    levels = scorer.trace(parent).states[:, parent.equations.states.index(state)]
    terms = (term for term in language.law(program) if state in language.variables_of(term))
    fed = set[int]().union(*map(language.targets_of, terms)) - {slot}
    gains, speed = (
        [rates.rate.at(i, factors=[excess]) for i in sorted(fed)],
        _SPILL / scorer.protocol.scales.time,
    )
    hints = tuple(
        {excess.key("K"): float(np.nanquantile(levels, share)), spill.key("r"): -speed}
        | {gain.key("r"): 0.3 * speed for gain in gains}
        for share in _BRIMS
    )
    grown = program.edited(add=[spill, *gains])
    yield Proposal(grown, parent, hints)
    if gains:  # the brim was also hiding the input's zero
        yield Proposal(grown.edited(add=[rates.rate.at(slot)]), parent, hints)


def memories(view: View) -> Iterator[Proposal]:
    """Hysteresis, friction that sticks, and stores that overflow."""
    scorer, driven = view.scorer, bool(view.scorer.dataset.inputs)
    if view.settled or not (driven or view.last_chance):
        return
    stores = dict[object, Scored]()  # one that overflows may look poor until it is let to
    for trial in sorted(view.latest, key=lambda trial: trial.scored.total_nats):
        program, born = trial.scored.program, trial.parent and trial.parent.slots
        if born and len(born) < len(program.slots) and not trial.scored.fit.failure:
            stores.setdefault((*program.using(rates.transfer),), trial.scored)
    stores.pop((), None)
    for parent in (*(view.leaders if view.last_chance else view.ripe), *stores.values()):
        program = parent.program
        for slot in range(len(program.slots)) if len(program.slots) <= _MOST_SLOTS else ():
            if program.slots[slot].role is Role.POSITION and slot < scorer.language.channels:
                yield from _hysteretic(scorer, parent, slot)
            if mechanics.coulomb.at(slot) in program.terms:
                yield Proposal(program.edited(add=[memory.breakaway_friction.at(slot)]), parent)
            if (
                program.slots[slot].role is Role.LEVEL
                and driven
                and not program.using(memory.block)
            ):
                yield from _overflowing(scorer, parent, slot)
