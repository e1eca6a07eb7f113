"""Linear blocks behind the inputs, with their orders and dead times, and curves between two."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import pieces
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.lower import delay_of
from discover.grammar.modules import instrument, mechanics, memory, rates, readouts
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import Variable, input_of, value_of
from discover.search.propose.experiment.cascades import Cascade, cascade
from discover.search.propose.experiment.transfer import (
    Grid,
    Roots,
    Transfer,
    transfers,
)
from discover.search.records import Proposal, View

_MOST_CHANNELS, _MOST_INPUTS = 3, 4
_NEAR_MISS = 1.5
"""A block whose free run misses by this much more than the selected law's is not worth a fit."""


@dataclass
class _Draft:
    """A program with starting values, as it is put together."""

    slots: list[Slot]
    terms: list[Term] = field(default_factory=list)
    values: dict[str, float] = field(default_factory=dict)

    def add(self, term: Term, **values: float) -> None:
        self.terms.append(term)
        self.values |= {term.key(name): float(value) for name, value in values.items()}

    def new(self, slot: Slot) -> int:
        self.slots.append(slot)
        return len(self.slots) - 1

    @property
    def program(self) -> Program:
        return Program((*self.slots,), (*self.terms,))

    def filter(self, slot: int, poles: Roots, numerators: Mapping[Variable, Floats]) -> None:
        """Let a slot be the variables through these transfer functions, in the plainest terms."""
        a, order = np.poly(poles).real[1:], len(poles)
        swings = order == 2 and all(len(b) == 1 for b in numerators.values())
        self.slots[slot] = Slot(Role.POSITION if swings else Role.LEVEL)
        if swings:
            self.add(mechanics.viscous.at(slot), c=a[0])
            self.add(mechanics.spring.at(slot), k=a[1])
        elif order == 1:
            self.add(edits.relaxation(slot)[0], r=-a[0])
        else:
            named = {f"a{k}": value for k, value in enumerate(a, 1)}
            self.add(memory.block.at(slot, memory.ORDERS.index(order)), **named)
        for variable, numerator in numerators.items():
            for power, b in enumerate(numerator):
                depth, factors = order - 1 - power, [rates.linear.at(variable)]
                if depth and not swings:
                    feed = memory.feed.at(slot, memory.DEPTHS.index(depth), factors=factors)
                    self.add(feed, **{f"b{depth + 1}": b})
                else:
                    term = edits.spellings(self.program, rates.rate.at(slot, factors=factors))[0]
                    self.add(term, **{"r" if term.module == rates.rate.name else "b": b})

    def sources(self, fit: Transfer, step: float) -> list[Variable]:
        """Each input, or a lag of it."""
        found = []
        for j, delay in enumerate(fit.delays):
            found.append(value_of(self.new(Slot(Role.LAG, input_of(j)))) if delay else input_of(j))
            if delay:
                self.values[f"{delay_of(self.program, found[-1].slot)}/tau"] = delay * step
        return found

    def sense(self, channel: int, fit: Transfer, offset: float, miss: float) -> None:
        self.add(instrument.offset.at(channel), x0=offset)
        self.add(instrument.sensor_noise.at(channel), noise=math.sqrt(miss))
        if fit.rectified:
            self.add(readouts.curved.at(channel, readouts.SHAPES.index("magnitude")))


def _in_time(numerator: Floats, order: int, step: float) -> Floats:
    return np.asarray(numerator * step ** (np.arange(len(numerator)) - float(order)))


@lru_cache(4)
def identified(scorer: SeriesScorer) -> list[tuple[Grid, list[Transfer]]]:
    """For each channel, a transfer function of each order. Empty where that is not tried."""
    dataset, time = scorer.dataset, scorer.protocol.scales.time
    channels, inputs = len(dataset.observed), len(dataset.inputs)
    if not (0 < inputs <= _MOST_INPUTS and channels <= _MOST_CHANNELS) or dataset.logarithmic:
        return []
    parts = [p for p in pieces(dataset, scorer.protocol.stretches) if np.ptp(p.times) > 0]
    grids = [
        Grid.of(parts, channel, inputs, scorer.protocol.scales)
        for channel in range(channels)
        if parts
    ]
    noises = scorer.protocol.scales.noises
    try:
        with np.errstate(all="ignore"):
            found = [
                (g, transfers(g, time, noise)) for g, noise in zip(grids, noises, strict=False)
            ]
    except np.linalg.LinAlgError:
        return []
    return found if all(fits for _, fits in found) else []


def _offered(scorer: SeriesScorer, draft: _Draft, fit: Transfer) -> Iterator[Proposal]:
    """With white noise alone, and with process noise, as a real record needs."""
    language, smooth = scorer.language, not fit.held and fit.order > 2
    for j in range(len(fit.delays)):
        stepwise = j in scorer.protocol.scales.stepwise
        if fit.held != stepwise or smooth:
            draft.add(instrument.between.at(j, int(smooth and not stepwise)))
    jitters = [instrument.process_noise.at(i) for i in range(language.channels)]
    for program in (draft.program, draft.program.edited(add=jitters)):
        yield Proposal(edits.tidy(language, program), hints=(draft.values,), fitted=True)


def _whole(scorer: SeriesScorer, step: float, fits: Sequence[Transfer]) -> Iterator[Proposal]:
    draft = _Draft([Slot(Role.LEVEL)] * len(fits))
    for channel, fit in enumerate(fits):
        numerators = (_in_time(b, fit.order, step) for b in fit.numerators)
        feeds = dict(zip(draft.sources(fit, step), numerators, strict=True))
        draft.filter(channel, fit.poles / step, feeds)
        draft.sense(channel, fit, fit.offset, fit.miss)
    return _offered(scorer, draft, fits[0])


def _split(scorer: SeriesScorer, grid: Grid, fit: Transfer, found: Cascade) -> Iterator[Proposal]:
    """Filter, curve, filter."""
    draft = _Draft([Slot(Role.LEVEL)] * 2)
    sources = (draft.sources(fit, grid.step)[0], value_of(1))
    for slot, source, own in zip((1, 0), sources, found.filters, strict=True):
        feeds = {source: _in_time(own.numerator[::-1], len(own.poles), grid.step)}
        draft.filter(slot, own.poles / grid.step, feeds)
    curve = readouts.bent.at(value_of(1), readouts.SHAPES.index("knee"))
    draft.add(curve, knee=found.knee, width=found.width, turn=found.turn)
    draft.sense(0, fit, found.offset, found.miss)
    yield from _offered(scorer, draft, fit)


def linear_blocks(view: View) -> Iterator[Proposal]:
    """The inputs through a linear block of the order and the dead time that the record suggests."""
    scorer = view.scorer
    if (
        not (view.leaders and scorer.dataset.inputs)
        or view.nearly_settled
        or not (found := identified(scorer))
    ):
        return
    spreads = scorer.protocol.scales.spreads
    bar = _NEAR_MISS * (1 - scorer.short_run_r2(view.leaders[0]))
    ranked = [sorted(fits, key=lambda fit: fit.nats) for _, fits in found]
    best = [fits[0] for fits in ranked]
    grid, every = found[0]
    if len(found) == len(best[0].delays) == 1 and (parted := cascade(grid, (*every,))):
        yield from _split(scorer, grid, *parted)
    lower = ([next(f for f in fits if f.order <= most) for fits in ranked] for most in (1, 2, 3))
    for fits in dict.fromkeys(map(tuple, (*lower, best))):
        if np.mean([fit.miss / spread**2 for fit, spread in zip(fits, spreads, strict=True)]) < bar:
            yield from _whole(scorer, grid.step, fits)
