"""Whole systems straight from the data, by regression in the weak form."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from discover.evaluators.series.bank import MOST_STATES
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.modules import instrument
from discover.grammar.program import Program, Role, Slot
from discover.grammar.variables import Variable
from discover.search.propose.rates.design import Design, with_shapes
from discover.search.propose.rates.library import (
    FEW_VARIABLES,
    Library,
    Shape,
    Zeros,
    hint_of,
    zero_values,
)
from discover.search.records import Proposal, View

_DERIVATIVE_FIT = 0.7
_FAR = 3.0
"""In spreads, between a channel's mean and its zero."""


def _pairings(scorer: SeriesScorer) -> Iterator[Program]:
    """Frames in which some channels are the velocities of others, if the data look that way."""
    weak, channels, fits = scorer.weak_form, range(scorer.language.channels), []
    for i in channels:
        equation = weak.equation(weak.channels[i])
        y, columns = equation.response, equation.columns(np.array(weak.channels))
        for j, x in enumerate(columns):
            if i != j and x @ y > 0:
                fits.append((float((x @ y) ** 2 / (x @ x) / (y @ y)), i, j, x @ y / (x @ x)))
    slots, units = [Slot(Role.LEVEL)] * len(channels), []
    for fit, i, j, ratio in sorted(fits, reverse=True):
        if fit > _DERIVATIVE_FIT and slots[i].role is slots[j].role is Role.LEVEL:
            slots[i], slots[j] = Slot(Role.POSITION), Slot(Role.VELOCITY, i)
            units += [instrument.velocity_unit.at(i)] * bool(abs(ratio - 1) > 0.1)
    if Slot(Role.POSITION) in slots:
        yield Program(tuple(slots), tuple(units))


def _is_wide(frame: Program) -> bool:
    bodies = frame.having(Role.POSITION)
    return len(frame.having(Role.LEVEL)) + 2 * len(bodies) > MOST_STATES


def _sides(
    library: Library, slot: int, sensed: Mapping[Variable, int], plain: bool
) -> list[list[Shape]]:
    """The best right-hand side from each tier of the library."""
    weak, state = library.scorer.weak_form, library.frame.pushed(slot)
    equation = weak.equation(weak.channels[sensed.get(state, slot)], 1 if state in sensed else 2)
    if _is_wide(library.frame):
        tiers = [library.around(slot)]
    else:
        tiers = [library.polynomials] if plain else library.tiers
    design = Design(library, slot, equation, tiers)
    ranked = [design.sides(tier) for tier in range(len(tiers))]
    if len(tiers) > 1:
        ranked[-1] = design.with_tuning(ranked[-1])
    return [design.shapes(own[0][1]) for own in ranked]


def _system(
    scorer: SeriesScorer, frame: Program, sides: Sequence[Sequence[Shape]], zeros: Zeros
) -> Iterator[Proposal]:
    language, wide = scorer.language, _is_wide(frame)
    frame = frame.edited(add=[instrument.offset.at(slot) for slot, _ in zeros])
    programs = [edits.everywhere(language, frame, instrument.process_noise)]
    for slot, shapes in zip(frame.having(Role.LEVEL, Role.POSITION), sides, strict=True):
        programs = [new for old in programs for new in with_shapes(old, slot, shapes)]
        programs = programs[: 1 if wide else 4]
    hints = (zero_values(zeros) | hint_of(itertools.chain(*sides)),)
    for program, noise in itertools.product(programs, instrument.SENSOR_NOISES[: 2 - wide]):
        whole = edits.tidy(language, edits.everywhere(language, program, noise))
        yield Proposal(whole, None, hints, regress=True)


@lru_cache(16)
def systems(scorer: SeriesScorer, frame: Program, zeros: Zeros, plain: bool) -> list[Proposal]:
    """With the variables counted from these zeros. A `plain` one has polynomials only."""
    sensed = {frame.measured(i): i for i in range(scorer.language.channels)}
    library = Library(scorer, frame.slots, scorer.weak_form.leaves(sensed), zeros)
    moving = frame.having(Role.LEVEL, Role.POSITION)
    tiers = zip(*(_sides(library, slot, sensed, plain) for slot in moving), strict=True)
    return [
        proposal
        for sides in tiers
        if any(sides)
        for proposal in _system(scorer, frame, sides, zeros)
    ]


def first_guesses(view: View) -> Iterator[Proposal]:
    """As levels and with measured velocities. If that leaves something to explain, with all of the
    library, and as bodies."""
    if not (view.fresh or view.wants_seeds):
        return
    scorer, language, scales = view.scorer, view.scorer.language, view.scorer.protocol.scales
    levels = Program((Slot(Role.LEVEL),) * language.channels, ())
    plain = view.fresh and language.channels + language.inputs > FEW_VARIABLES
    for frame in (levels, *_pairings(scorer)):
        yield from systems(scorer, frame, (), plain or _is_wide(frame))
        # Far from its recorded zero, all powers of a variable look alike.
        if far := tuple(
            (slot, scales.centres[slot])
            for slot in frame.having(Role.LEVEL, Role.POSITION)
            if abs(scales.centres[slot]) > _FAR * scales.spreads[slot] and not _is_wide(frame)
        ):
            yield from systems(scorer, frame, far, True)
    if view.wants_bodies and not (view.fresh or language.running):
        yield from systems(
            scorer, Program((Slot(Role.POSITION),) * language.channels, ()), (), True
        )
