"""Dead times on the inputs of any law, and rates that depend on a state at an earlier time."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial

import numpy as np
import scipy  # loads each part at its first use

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.expr import TIME
from discover.grammar.lower import delay_of
from discover.grammar.modules import instrument
from discover.grammar.program import Program, Role, Slot
from discover.grammar.variables import Variable, input_of, value_of
from discover.search.policy import POLICY
from discover.search.propose.experiment.blocks import identified
from discover.search.propose.experiment.increments import Increments
from discover.search.propose.experiment.right_sides import right_sides
from discover.search.propose.experiment.transfer import regress
from discover.search.propose.rates.library import Library
from discover.search.records import Proposal, View

_MOST_CHANNELS = 3
_SCANNED, _WINDOWS = 120, 300
_LONGEST = 0.2
"""The longest delay, as a share of a stretch."""
_PROMISING = 0.85
"""The share of the miss without a delay that a delay may leave, to be worth a search for terms."""
_FEWEST_WINDOWS = 25


def _redirected(
    scorer: SeriesScorer, parent: Scored, slots: tuple[Slot, ...], old: Variable, new: Variable
) -> tuple[Program, dict[str, float]]:
    """The parent with one variable in the place of another, and its constants by their new keys."""
    pairs = edits.redirected(scorer.language, slots, parent.program.terms, old, new)
    values = edits.rekeyed(parent.fit.values, pairs)
    return edits.tidy(
        scorer.language, Program(slots, (*(pairs[t] for t in parent.program.terms),))
    ), values


def dead_times(view: View) -> Iterator[Proposal]:
    """Delay an input wherever it acts, or let it act at once again."""
    scorer = view.scorer
    for parent in view.members:
        *rest, last = parent.program.slots
        if last.role is Role.LAG:
            old, signal = value_of(len(rest)), Variable(last.of)
            program, values = _redirected(scorer, parent, (*rest,), old, signal)
            yield Proposal(program, parent, (values,))
    for parent in () if not scorer.dataset.inputs or view.nearly_settled else view.ripe:
        slots = parent.program.slots
        for j in range(len(scorer.dataset.inputs)):
            lag = Slot(Role.LAG, input_of(j))
            if lag in slots or not parent.equations.uses(input_of(j)):
                continue
            program, values = _redirected(
                scorer, parent, (*slots, lag), input_of(j), value_of(len(slots))
            )
            if lag not in program.slots:  # the terms that name the input cannot name a lag
                continue
            seen = {
                fit.delays[j] * g.step for g, fits in identified(scorer) for fit in fits[:2]
            } - {0}
            starts = sorted(seen) + [0.1 * scorer.protocol.scales.time] * view.last_chance
            key = f"{delay_of(program, len(slots))}/tau"
            if starts:
                yield Proposal(program, parent, tuple(values | {key: tau} for tau in starts))


def _values(scorer: SeriesScorer, signal: Variable) -> Floats:
    weak = scorer.weak_form
    return np.asarray(weak.inputs[signal.column] if signal.is_input else weak.channels[signal.slot])


def _earlier(scorer: SeriesScorer, signal: Variable, delay: float) -> Floats:
    """A column's values so long before each row. NaN before its stretch and in its gaps."""
    weak, found = scorer.weak_form, []
    usual = np.median(np.diff(weak.times))
    parts = (np.split(each, weak.firsts[1:]) for each in (weak.times, _values(scorer, signal)))
    for times, values in zip(*parts, strict=True):
        gaps = np.diff(times, prepend=-math.inf)[np.searchsorted(times, times - delay)] > 3 * usual
        found.append(np.where(gaps, np.nan, np.interp(times - delay, times, values)))
    return np.concatenate(found)


def _miss(scorer: SeriesScorer, windows: Increments, signal: Variable, delay: float) -> float:
    """What a flexible law in the delayed values leaves of the changes, as a mean of logarithms."""
    scales, now = scorer.protocol.scales, np.array(scorer.weak_form.channels)
    x = (now - np.array(scales.centres)[:, None]) / np.array(scales.spreads)[:, None]
    own = _values(scorer, signal)
    late = _earlier(scorer, signal, delay) if delay else own
    z = (late - own.mean()) / (own.std() or 1.0)
    products = (a * b for a, b in itertools.combinations_with_replacement(x, 2))
    # Ranks resolve where the values crowd.
    ranks = scipy.stats.rankdata(late, nan_policy="omit") / len(late) - 0.5
    terms = [
        z,
        *(ranks**k for k in range(6)),
        *x,
        *(x * z),
        *products,
        *x**3,
        *scorer.weak_form.inputs,
    ]
    columns = windows.integrals(np.array(terms))
    known = np.isfinite(columns).all(axis=0) & ~windows.broken
    if known.sum() < _FEWEST_WINDOWS + len(columns):
        return math.inf
    misses = [
        y - regress(columns[:, known], y) @ columns[:, known] for y in windows.changes(x)[:, known]
    ]
    return float(np.log(np.sum(np.square(misses), axis=1) / (known.sum() - len(columns))).sum())


@lru_cache(4)
def _delayed_laws(scorer: SeriesScorer) -> list[tuple[Program, Mapping[str, float]]]:
    weak, channels = scorer.weak_form, range(scorer.language.channels)
    found: list[tuple[Program, Mapping[str, float]]] = []
    step, time = float(np.median(np.diff(weak.times))), scorer.protocol.scales.time
    longest = _LONGEST * max(np.ptp(piece.times) for piece in weak.rows.pieces)
    if not 0 < 4 * step < longest:
        return []
    rows = max(min(len(weak) // _WINDOWS, round(0.5 * time / step)), 1)
    # Within a window, a value shares its noise with the change that it is to explain.
    windows, scanned = (
        Increments(weak, rows),
        np.linspace((rows + 2) * step, min(longest, 15 * time), _SCANNED),
    )
    # Behind one column, a linear block finds an input's delay with far more states than these.
    inputs = map(input_of, range(len(scorer.dataset.inputs) * (len(channels) > 1)))
    for signal in (*map(value_of, channels), *itertools.islice(inputs, _MOST_CHANNELS)):
        miss = partial(_miss, scorer, windows, signal)
        misses, plain = [*map(miss, scanned)], miss(0.0)
        padded = np.array([math.inf if signal.is_input else -math.inf, *misses, -math.inf])
        dips = np.flatnonzero((padded[1:-1] < padded[:-2]) & (padded[1:-1] <= padded[2:]))
        for dip in sorted(dips.tolist(), key=misses.__getitem__)[:3]:
            if misses[dip] < plain + math.log(_PROMISING):
                near = np.linspace(scanned[max(dip - 1, 0)], scanned[min(dip + 1, _SCANNED - 1)], 9)
                found += _laws_at(scorer, windows, signal, float(min(near, key=miss)))
    return found


def _laws_at(
    scorer: SeriesScorer, windows: Increments, signal: Variable, delay: float
) -> Iterator[tuple[Program, Mapping[str, float]]]:
    weak, count = scorer.weak_form, scorer.language.channels
    frame = Program((*[Slot(Role.LEVEL)] * count, Slot(Role.LAG, signal)), ())
    late = _earlier(scorer, signal, delay)
    known = np.isfinite(windows.integrals(late)) & ~windows.broken
    leaves = weak.leaves({value_of(i): i for i in range(count)}) | {TIME: weak.times}
    leaves[value_of(count).leaf] = np.where(np.isnan(late), _values(scorer, signal), late)
    library = Library(scorer, frame.slots, leaves, ())
    changes = windows.changes(np.array(weak.channels))[:, known]
    for program, values in right_sides(
        library, frame, library.tiers, changes, lambda table: windows.integrals(table)[:, known]
    ):
        yield program, values | {f"{delay_of(frame, count)}/tau": delay}


def state_delays(view: View) -> Iterator[Proposal]:
    """First-order laws in which a column also acts after a delay, as births follow laying."""
    scorer, language = view.scorer, view.scorer.language
    if (
        view.settled
        or not view.wants_seeds
        or language.running
        or language.channels > _MOST_CHANNELS
    ):
        return
    if scorer.short_run_r2(view.leaders[0]) > 1 - POLICY.material_miss and not view.last_chance:
        return
    positive = min(values.min() for values in scorer.weak_form.channels) > 0
    for law, values in _delayed_laws(scorer):
        for noise in instrument.PROCESS_NOISES[: 1 + positive]:
            program = edits.everywhere(language, law, instrument.sensor_noise, noise)
            yield Proposal(edits.tidy(language, program), hints=(values,), fitted=True)
