"""Edits that bring in something unobserved: a drive, or a variable with its couplings."""

import itertools
from collections.abc import Iterator

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.spectrum import peaks
from discover.grammar import edits
from discover.grammar.modules import instrument, mechanics, rates
from discover.grammar.program import Program, Role, Slot
from discover.grammar.variables import input_of, value_of
from discover.search.records import Proposal, View
from discover.search.starts import residual_peaks

_MOST_HIDDEN = 2
"""More variables than these come only as a linear block."""
_MOST_CYCLED = 3


def _driven(scorer: SeriesScorer, parent: Scored, slot: int) -> Iterator[Proposal]:
    """At a peak of the residuals, or at the main rhythm, which the spring took for its own."""
    body = slot in parent.program.having(Role.POSITION)
    drive = (mechanics.periodic if body else rates.cycle).at(slot)
    if drive not in parent.program.terms:
        weak = scorer.weak_form
        moving = weak.channels[slot] if body else weak.slope(weak.channels[slot])
        main = peaks(weak.times, moving, np.zeros(len(weak), dtype=np.int64), 1)
        hints = tuple(
            {drive.key("omega"): peak} for peak in (*main, *residual_peaks(scorer, parent))
        )
        losses = [mechanics.viscous.at(slot)] * body
        child = parent.program.edited(add=[drive, *losses, instrument.process_noise.at(slot)])
        yield Proposal(child, parent, hints, regress=True)


def unseen_drives(view: View) -> Iterator[Proposal]:
    """A drive and the loss that balances it help only together, and from the right start.

    A level may follow a cycle, such as the day's, that no column records.
    """
    scorer, channels = view.scorer, view.scorer.language.channels
    if not (view.leaders and view.wants_more):
        return
    levels = [seed for seed in view.seeds if seed.program.having(Role.LEVEL)]
    levels.sort(key=lambda seed: seed.total_nats)
    ripe = (own for own in view.leaders if own in view.members or view.last_chance)
    roles = (Role.POSITION, Role.LEVEL)[: 1 + (channels <= _MOST_CYCLED)]
    for parent in dict.fromkeys([*ripe, *levels[:2]]):
        if len(parent.program.slots) == channels and not scorer.language.running:
            for slot in parent.program.having(*roles):
                yield from _driven(scorer, parent, slot)


def _modes(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """A second body, tuned to a peak of the residuals or to either side of the first."""
    program, new = parent.program, len(parent.program.slots)
    base = scorer.protocol.scales.time**-2
    stiffnesses = [*(peak**2 for peak in residual_peaks(scorer, parent)), 0.6 * base, 1.6 * base]
    own = [m.at(new) for m in (mechanics.spring, mechanics.viscous)]
    for slot in program.having(Role.POSITION):
        coupling = mechanics.bilinear.at(slot, new)
        hints = tuple(
            {
                own[0].key("k"): k,
                own[1].key("c"): 0.02 * k**0.5,
                coupling.key("kappa"): 0.15 * min(k, base),
            }
            for k in stiffnesses
        )
        grown = Program((*program.slots, Slot(Role.POSITION)), (*program.terms, coupling, own[0]))
        drives = program.using(mechanics.periodic)
        for child in (grown, grown.edited(add=own)):
            yield Proposal(child.edited(drop=drives), parent, hints)


def _stores(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """A level that a variable fills and that drains into a measured one: a lag, an upper tank."""
    language, scales, weak = scorer.language, scorer.protocol.scales, scorer.weak_form
    new = len(parent.program.slots)
    for slot in (
        i for i in parent.program.having(Role.LEVEL, Role.POSITION) if i < language.channels
    ):
        own = [term for term in language.law(parent.program) if slot in language.targets_of(term)]
        kept = edits.recast(edits.without(parent.program, slot, own), slot, Slot(Role.LEVEL))
        kept = edits.tidy(language, Program((*kept.slots, Slot(Role.LEVEL)), kept.terms))
        centre, spread = scales.centre(value_of(slot)), scales.size(value_of(slot))
        sources = {input_of(j): values for j, values in enumerate(weak.rows.inputs.T)}
        sources |= {value_of(i): values for i, values in enumerate(weak.channels) if i != slot}
        offset = instrument.offset.at(slot)
        flows = [(rates.linear, 1.0, spread, kept.edited(add=[offset]))]
        if weak.channels[slot].min() > 0:
            flows.append((rates.root, 0.5, max(centre, spread), kept.edited(drop=[offset])))
        for (source, values), (flow, power, level, frame) in itertools.product(
            sources.items(), flows
        ):
            fill = rates.rate.at(new, factors=[rates.linear.at(source)])
            drain = rates.transfer.at(slot, new, factors=[flow.at(value_of(new))])
            loss = rates.rate.at(slot, factors=[flow.at(value_of(slot))])
            noises = [instrument.process_noise.at(i) for i in (slot, new)]
            inflow = float(np.sqrt(np.mean(values**2))) or 1.0
            sizes = {fill: inflow, drain: -(level**power), loss: -(level**power)}
            hints = tuple(
                {term.key("r"): speed * level / scales.time / own for term, own in sizes.items()}
                | {noise.key("jitter"): 0.02 * level / scales.time**0.5 for noise in noises}
                | {instrument.zero_key(slot): centre - level * float(values.mean()) / inflow}
                for speed in (0.5, 3.0)
            )
            yield Proposal(frame.edited(add=[*sizes, *noises]), parent, hints)


def hidden_variables(view: View) -> Iterator[Proposal]:
    """A lag behind an input is tried at once, and other variables when edits have stalled."""
    scorer, language = view.scorer, view.scorer.language
    for parent in view.members:
        if len(parent.program.slots) > language.channels:
            smaller = Program(parent.program.slots[:-1], parent.program.terms)
            yield Proposal(edits.tidy(language, smaller), parent)
    if view.leaders and view.wants_more:
        for parent in view.leaders[:1] if language.inputs and not view.last_chance else ():
            if len(parent.program.slots) == language.channels:
                yield from _stores(scorer, parent)
    if view.last_chance and view.wants_more:
        for parent in view.leaders[:2]:
            if len(parent.program.slots) < language.channels + _MOST_HIDDEN:
                yield from _modes(scorer, parent)
                yield from _stores(scorer, parent)
