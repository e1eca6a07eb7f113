"""Edits of the noise and of the sensor, each offered where the record hints at it."""

import itertools
from collections.abc import Iterator

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.results import FOLLOWING_R2, Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.module import Module
from discover.grammar.modules import instrument, mechanics, rates, runs
from discover.grammar.program import Program, Role, Term
from discover.search.policy import POLICY
from discover.search.records import Proposal, View

_GROSS, _MAD = 6.0, 0.6745
"""An outlier misses by this many robust deviations. A Gaussian does so twice in 10⁹."""
_HINT_NATS = 8.0
"""About a term's code. A rough test must promise this much, for an edit to be fitted."""
_FEW_VALUES = 40
FEWEST_RUNS, _MOST_VARIED, _VARIED_SEEDS = 3, 6, 5
_SMOOTH = 0.3
"""The correlation of neighbouring misses that process noise would not leave."""


def sensor_noises(scorer: SeriesScorer) -> tuple[Module, ...]:
    """One for all columns is tried only if few rows cannot afford one for each."""
    few = scorer.language.channels > 1 and scorer.rows.coded.max() < _FEW_VALUES
    return (*instrument.SENSOR_NOISES, *[instrument.common_noise] * bool(few))


def _residuals(scorer: SeriesScorer, parent: Scored) -> Floats:
    trace = scorer.trace(parent)
    return np.asarray(trace.innovations / np.sqrt(trace.variances))


def _uneven_nats(z: Floats, groups: Ints) -> float:
    """What a variance for each group would gain, less a nat for each."""
    counts, squares = np.bincount(groups), np.bincount(groups, z**2)
    own = squares[counts > 0] / counts[counts > 0] / (np.mean(z**2) + 1e-300)
    return float(-counts[counts > 0] @ np.log(own + 1e-300) / 2) - len(own)


def _hinted(scorer: SeriesScorer, parent: Scored) -> Iterator[list[Term]]:
    rows, program, residuals = scorer.rows, parent.program, _residuals(scorer, parent)
    owners = np.repeat([piece.run for piece in rows.pieces], [len(p) for p in rows.pieces])
    gross, uneven = [], []
    for channel in np.unique(rows.scored_channels).tolist():
        own = rows.scored_channels == channel
        z, places = residuals[own], rows.scored_rows[own]
        far = np.abs(z) > _GROSS * np.median(np.abs(z)) / _MAD
        if far.any() and (far[1:] & far[:-1]).sum() <= far.sum() / 3:
            gross.append(instrument.outliers.at(channel))
        if _uneven_nats(z, owners[places]) > _HINT_NATS:
            uneven.append(instrument.run_noise.at(channel))
    yield from (own for own in (gross, uneven) if own and not {*own} <= {*program.terms})


def _shaped(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """Process noise that depends on the state, if the residuals grow or shrink with it."""
    program, equations, rows = parent.program, parent.equations, scorer.rows
    old = [t for t in program.using(*instrument.PROCESS_NOISES) if t.site[0] in equations.own]
    if program.having(Role.POSITION) and scorer.short_run_r2(parent) > FOLLOWING_R2:
        return  # a swing's misses grow with it wherever its law is a little wrong
    residuals, states, hinted = _residuals(scorer, parent), scorer.trace(parent).states, False
    for channel in (term.site[0] for term in old):
        own = rows.scored_channels == channel
        levels = states[rows.scored_rows[own], equations.own[channel]]
        fifths = np.argsort(np.argsort(levels)) * 5 // max(own.sum(), 1)
        hinted |= own.any() and _uneven_nats(residuals[own], fifths) > _HINT_NATS / 2
    for noise in instrument.PROCESS_NOISES[1:] if hinted else ():
        new = [noise.at(*term.site) for term in old]
        yield Proposal(program.edited(drop=old).edited(add=new), parent)


def _lasting_with_other_roles(view: View) -> Iterator[Proposal]:
    """Process noise that stands in for a lasting error may leave the true law just behind a patch.
    Its free run gives it away."""
    scorer, language = view.scorer, view.scorer.language
    for selected in view.leaders[:1] if language.channels == 1 else ():
        miss = POLICY.miss_slack * (1 - scorer.short_run_r2(selected))
        for own in (trial.scored for trial in view.latest if not trial.scored.fit.failure):
            near = own.code_nats < selected.code_nats and own.equations.stochastic
            near &= own.total_nats < selected.total_nats + POLICY.near_nats
            other = own.program.slots != selected.program.slots
            if near and other and 1 - scorer.short_run_r2(own) < min(miss, POLICY.trusted_miss):
                calm = own.program.edited(drop=own.program.using(*instrument.PROCESS_NOISES))
                yield Proposal(edits.everywhere(language, calm, instrument.correlated_noise), own)


def sensor_flaws(view: View) -> Iterator[Proposal]:
    """Clipping, outliers, noise that is shared, lasts, or differs by run or with the state."""
    scorer, language = view.scorer, view.scorer.language
    rails = enumerate(scorer.protocol.scales.rails)
    clips = [instrument.clipping.at(channel) for channel, own in rails if own != (None, None)]
    for parent in view.members:
        program = parent.program
        if clips and not parent.equations.counts:
            yield Proposal(program.edited(add=clips), parent)
        if instrument.common_noise in sensor_noises(scorer):
            sensors = [term for term in program.terms if language[term].is_sensor_noise]
            shared = program.edited(drop=sensors).edited(add=[instrument.common_noise.at()])
            yield Proposal(shared, parent)
    for parent in (own for own in view.ripe if scorer.count and not own.equations.counts):
        program = parent.program
        jitter = program.using(*instrument.PROCESS_NOISES)
        for terms in _hinted(scorer, parent):
            both = dict.fromkeys([program, program.edited(drop=jitter)])
            yield from (Proposal(own.edited(add=terms), parent) for own in both)
        yield from _shaped(scorer, parent)
        drives = program.using(mechanics.periodic, rates.cycle)  # it may be a zero that wanders
        if view.last_chance and (drives or not view.settled) and not language.running:
            calm = program.edited(drop=[*jitter, *drives * view.settled])
            for lasting in (instrument.correlated_noise, instrument.wandering_zero):
                yield Proposal(edits.everywhere(language, calm, lasting), parent)
    yield from _lasting_with_other_roles(view)


def smooth_errors(view: View) -> Iterator[Proposal]:
    """A first-order law that a draught or the like puts a little off leaves smooth misses. Unless
    it may call them errors, it loses to any patch, and to any body that noise shakes."""
    scorer, language = view.scorer, view.scorer.language
    for parent in dict.fromkeys([*view.members, *view.seeds]) if language.channels == 1 else ():
        equations = parent.equations
        if len(equations.states) == 1 and equations.stochastic and language.law(parent.program):
            z = _residuals(scorer, parent)
            if z[1:] @ z[:-1] > _SMOOTH * (z @ z) and scorer.short_run_r2(parent) > FOLLOWING_R2:
                calm = parent.program.edited(drop=parent.program.using(*instrument.PROCESS_NOISES))
                yield Proposal(edits.everywhere(language, calm, instrument.smooth_error), parent)


def by_run(scorer: SeriesScorer, program: Program) -> Iterator[Program]:
    """The program with one more constant that differs from run to run."""
    if len(scorer.dataset.runs) < FEWEST_RUNS:
        return
    seen = {scorer.lower(program).nuisances}
    for target, place in itertools.product(scorer.language.targets(program.terms), runs.PLACES):
        child = program.edited(add=[runs.varies.at(place, factors=[target])])
        if len(seen) <= _MOST_VARIED and (own := scorer.lower(child).nuisances) not in seen:
            seen.add(own)
            yield child


def run_differences(view: View) -> Iterator[Proposal]:
    """Let a constant differ from run to run."""
    scorer = view.scorer
    # Runs that differ hide a plain law behind process noise, so the best seeds get their turn.
    seeds = sorted(view.seeds, key=lambda seed: seed.total_nats)
    for seed in () if view.settled else seeds[:_VARIED_SEEDS]:
        if not (scorer.protocol.horizon and scorer.residuals_are_white(seed)):  # it hides nothing
            yield from (Proposal(program, seed) for program in by_run(scorer, seed.program))
    varying = [parent for parent in view.members if parent.equations.varies]
    for parent in () if view.settled else (*varying, *view.ripe * view.last_chance):
        calm = parent.program.edited(drop=parent.program.using(*instrument.PROCESS_NOISES))
        yield from (Proposal(program, parent) for program in by_run(scorer, calm))
