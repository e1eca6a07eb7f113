"""A column with no state of its own, which reads the sum or the product of two others."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.modules import readouts
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import value_of
from discover.search.propose.experiment.transfer import regress
from discover.search.propose.formulas.spelling import Template
from discover.search.propose.rates.guesses import systems
from discover.search.records import Proposal, View

_MOST_CHANNELS = 6
_EXPLAINED = 1.5
"""What a readout may leave, as a multiple of the noise that it carries over from its columns."""
_TIME_SCALES = 12
"""Along one short transient, any column is a function of the others."""


def _readings(scorer: SeriesScorer, channel: int, a: int, b: int) -> Iterator[Template]:
    """Weights of both signs would be a conserved total, which reactions account for."""
    (y, *pair), noises = (
        np.array([own[i] for i in (channel, a, b)])
        for own in (scorer.weak_form.channels, scorer.protocol.scales.noises)
    )
    names, one = (f"v{value_of(a)}", f"v{value_of(b)}"), np.ones(len(y))

    def explains(miss: np.ndarray, *slopes: float) -> bool:
        return bool(np.mean(miss**2) < _EXPLAINED**2 * np.sum((noises * [1, *slopes]) ** 2))

    first, second, zero = weights = regress(columns := np.array([*pair, one]), y)
    shares = weights[:2] * np.std(pair, axis=1)
    if shares.min() > 3 * noises[0] and explains(y - weights @ columns, first, second):
        yield Template(("add", *names))
        blend = Template(("blend", *names), (second / first,), first)
        yield from (blend.scaled, replace(blend, offset=zero).scaled)
    (gain,) = regress((product := pair[0] * pair[1])[None], y)
    if explains(y - gain * product, *(gain * np.sqrt(np.mean(x**2)) for x in pair[::-1])):
        yield Template(("mul", *names), gain=gain).scaled


def summed_readouts(view: View) -> Iterator[Proposal]:
    """Whole systems in the other columns, as levels and as bodies."""
    scorer, channels = view.scorer, range(view.scorer.language.channels)
    span = sum(np.ptp(piece.times) for piece in scorer.rows.pieces) / scorer.protocol.scales.time
    if not (view.fresh and len(channels) <= _MOST_CHANNELS and span > _TIME_SCALES):
        return
    for channel in channels:
        pairs = itertools.combinations(sorted({*channels} - {channel}), 2)
        readings = [own for a, b in pairs for own in _readings(scorer, channel, a, b)]
        for reading, role in itertools.product(readings[:3], (Role.LEVEL, Role.POSITION)):
            term = Term(readouts.observes.name, (channel,), formula=reading.tokens)
            slots = tuple(Slot(Role.STILL if i == channel else role) for i in channels)
            for found in systems(scorer, Program(slots, (term,)), (), True):
                yield replace(found, hints=({**found.hints[0], **reading.hints(term)},))
