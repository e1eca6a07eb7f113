"""Proposals for an atlas: where the law changes, where a body hits something, and overlaps."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from discover.evaluators.dataset import Floats
from discover.evaluators.preparation.stretches import kinked_sides
from discover.evaluators.results import Scored
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import linearise
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.constants import Constant
from discover.grammar.module import Kind, Lift
from discover.grammar.modules import atlas, instrument, mechanics, rates
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import input_of, value_of
from discover.search.records import Proposal, View

_BREAK = 16.0
"""The χ² that a break must show to be worth a fit."""
_BREAKS = 3
_MOST_SLOTS = 3
_TOGETHER = 12
_CONTACTS = {atlas.impact.name: 0.0, atlas.bounce.name: 0.15, atlas.stop.name: 0.3}
"""How deep each is first taken to go, in spreads."""


@dataclass(frozen=True, eq=False)
class _Break:
    chi2: float
    edge: Term
    where: float
    changes: list[tuple[Constant, float, float]]
    """The constants that seem to differ, the likeliest first, each with its two values."""


def _axes(scorer: SeriesScorer, parent: Scored, boundary: int) -> Iterator[tuple[Term, Floats]]:
    """Each variable that a boundary may lie in, at every scored value."""
    rows, language, at = scorer.rows, scorer.language, scorer.rows.scored_rows
    yield atlas.era.at(boundary), rows.times[at]
    for j in range(language.inputs - language.contexts, language.inputs):
        yield atlas.zone.at(boundary, input_of(j)), rows.inputs[at, j]
    for place, state in enumerate(parent.equations.states):
        if parent.program.slots[state.slot].role is not Role.STILL:
            yield atlas.zone.at(boundary, state), scorer.trace(parent).states[at, place]


def _breaks(scorer: SeriesScorer, parent: Scored, boundary: int) -> Iterator[_Break]:
    """A score test, at each place along each axis, for each constant changing there."""
    constants, values = parent.equations.constants, parent.fit.values
    targets = set(map(str, scorer.language.targets(parent.program.terms)))
    free = [
        i for i, c in enumerate(constants) if c.term in targets and (c.linear or c.name == "x0")
    ]
    try:
        slopes = linearise(KalmanFilter(parent.equations, scorer.rows), values)
    except ArithmeticError:
        return
    design, count = slopes.mean[:, free], len(slopes.residuals)
    for edge, axis in _axes(scorer, parent, boundary) if free else ():
        order = np.argsort(axis, kind="stable")
        pull = np.cumsum(design[order] * slopes.residuals[order, None], axis=0)
        weight = np.cumsum(design[order] ** 2, axis=0) + 1e-12
        rest = weight[-1] - weight + 1e-12
        below, above = -pull / weight, (pull - pull[-1]) / rest
        chi2 = (above - below) ** 2 * weight * rest / weight[-1]
        places = np.flatnonzero(np.diff(axis[order]) > 0)
        places = places[np.abs(places / count - 0.5) < 0.5 - atlas.SMALLEST]
        if not len(places):
            continue
        best = places[chi2[places].max(axis=1).argmax()]
        changes = [
            (c := constants[free[k]], *(values[c.key] + slopes.units[free[k]] * side[best, k]
             for side in (below, above)))
            for k in np.argsort(-chi2[best]) if chi2[best, k] > _BREAK
        ]  # fmt: skip
        if changes:
            where = float(axis[order][best : best + 2].mean())
            yield _Break(float(chi2[best].max()), edge, where, changes)


def _split(parent: Scored, found: _Break) -> Iterator[Proposal]:
    terms, boundary = {str(term): term for term in parent.program.terms}, found.edge.site[0]
    hint, added = {found.edge.key("boundary"): found.where}, [found.edge]
    for constant, below, above in found.changes[:3]:
        target = (terms[constant.term],)
        added.append(atlas.differs.at(boundary, factors=target))
        hint = hint | {constant.key: below, added[-1].key(constant.name): above}
        yield Proposal(parent.program.edited(add=added), parent, (hint,))


def _regrouped(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """Let one more constant differ, or a term be absent on one side. Deleting a term merges."""
    program, values = parent.program, parent.fit.values
    constants = [c for c in parent.equations.constants if c.linear or c.name == "x0"]
    edges = [t.site[0] for t in program.using(atlas.era, atlas.zone)]
    for boundary, target in itertools.product(edges, scorer.language.targets(program.terms)):
        differs = atlas.differs.at(boundary, factors=[target])
        own = [c for c in constants if c.term == str(target)]
        if differs not in program.terms:
            hint = {differs.key(c.name): values[c.key] for c in own}
            yield Proposal(program.edited(add=[differs]), parent, (hint,))
            continue
        for side, prefix in enumerate((differs, target)):
            only = atlas.only.at(boundary, side, factors=[target])
            hint = {c.key: values[prefix.key(c.name)] for c in own}
            yield Proposal(program.edited(add=[only], drop=[differs]), parent, (hint,))


def _wall(scorer: SeriesScorer, slot: int, side: int) -> float:
    sign = atlas.SIDES[side]
    return sign * float(np.nanmax(sign * scorer.weak_form.rows.values[:, slot]))


def _contacts(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    program, scales = parent.program, scorer.protocol.scales
    bodies = [slot for slot in program.having(Role.POSITION) if slot < scorer.language.channels]
    for slot, side in itertools.product(bodies, range(2)):
        stop, centre = atlas.stop.at(slot, side), scales.centres[slot]
        if stop in program.terms and (k := parent.fit.values[stop.key("k_stop")]) > 0:
            soft, edge = atlas.bounce.at(*stop.site), parent.fit.values[stop.key("boundary")]
            hint = {soft.key("boundary"): edge, soft.key("contact"): np.pi / k**0.5}
            ports = [t for t in program.terms if scorer.language[t].kind is Kind.PORT]
            for child in (program.edited(add=[soft], drop=[stop, *old]) for old in ([], ports)):
                yield Proposal(child, parent, (hint | {soft.key("restitution"): 0.95},))
        elif not any(t.site == stop.site for t in program.terms if t.module in _CONTACTS):
            reach = _wall(scorer, slot, side) - centre
            hints = tuple(
                {
                    stop.key("boundary"): centre + share * reach,
                    stop.key("k_stop"): k / scales.time**2,
                }
                for share, k in ((0.3, 0.3), (0.7, 1.0))
            )
            yield Proposal(program.edited(add=[stop]), parent, hints)


def _as_stops(scorer: SeriesScorer, parent: Scored) -> Iterator[Proposal]:
    """Rate terms that set in at a threshold of a position may all be one stop."""
    program, rate = parent.program, scorer.protocol.scales.time**-2
    sides = enumerate((rates.excess, rates.shortfall))
    for slot, (side, module) in itertools.product(program.having(Role.POSITION), sides):
        threshold, stop = module.at(value_of(slot)), atlas.stop.at(slot, side)
        if old := [term for term in program.terms if threshold in term.factors]:
            edge = {stop.key("boundary"): parent.fit.values[threshold.key("K")]}
            hints = tuple(edge | {stop.key("k_stop"): k * rate} for k in (1, 5))
            yield Proposal(program.edited(drop=old).edited(add=[stop]), parent, hints)


def _bounces(scorer: SeriesScorer) -> Iterator[Proposal]:
    """Programs that start with their impacts or stops, which no smooth law leads up to."""
    language, scales = scorer.language, scorer.protocol.scales
    loose = edits.everywhere(
        language, edits.bare(language, Role.POSITION), instrument.process_noise, mechanics.forcing
    )
    for slot in range(language.channels):
        sides = kinked_sides(scorer.weak_form.rows.pieces, slot)
        walls, rate = {side: _wall(scorer, slot, side) for side in sides}, scales.time**-2
        pull = -atlas.SIDES[sides[0]] * scales.spreads[slot] * rate if sides else 0.0
        stiffness, force = mechanics.spring.at(slot).key("k"), mechanics.weight.at(slot).key("g")
        for contact, held in itertools.product(_CONTACTS, range(2)) if sides else ():
            terms = [Term(contact, (slot, side)) for side in sides]
            base = (mechanics.spring, instrument.offset) if held else (mechanics.weight,)
            depth = _CONTACTS[contact] * scales.spreads[slot]
            hint = {
                t.key("boundary"): walls[t.site[1]] - atlas.SIDES[t.site[1]] * depth for t in terms
            }
            hint |= {t.key("k_stop"): 8 * rate for t in terms}
            hints = tuple(
                hint | {stiffness: share * rate, force: share * pull} for share in (1.0, 0.3)
            )
            yield Proposal(edits.everywhere(language, loose, *base).edited(add=terms), hints=hints)


def charts(view: View) -> Iterator[Proposal]:
    """Split a chart where a constant seems to change, and try stops and impacts."""
    scorer, language = view.scorer, view.scorer.language
    if language.running or language.channels > _MOST_SLOTS:
        return
    if view.wants_bodies:
        yield from _bounces(scorer)
    if not view.leaders:
        return
    selected = view.leaders[0]
    for parent in view.members:
        yield from _as_stops(scorer, parent)
        if Lift.CHART in language.lifts(parent.program):
            yield from _regrouped(scorer, parent)
    if scorer.residuals_are_white(selected) and not selected.equations.stochastic:
        return
    lawful = [member for member in view.members if member.equations.family != "none"]
    for parent in [member for member in lawful if member.program.having(Role.POSITION)][:2]:
        yield from _contacts(scorer, parent)
    for parent in lawful[:2]:
        taken = {t.site[0] for t in parent.program.using(atlas.era, atlas.zone)}
        for boundary in sorted(set(atlas.BOUNDARIES) - taken)[:1]:
            found = sorted(_breaks(scorer, parent, boundary), key=lambda each: -each.chi2)
            for each in found[:_BREAKS]:
                yield from _split(parent, each)


def _line(values: Floats, source: int, channel: int) -> tuple[float, float]:
    """The gain and offset that carry one channel to another where both have values."""
    x, y = values[np.isfinite(values[:, [source, channel]]).all(axis=1)][:, [source, channel]].T
    gain = float(np.sign(np.cov(x, y)[0, 1]) * y.std() / x.std())
    return gain, float(y.mean() - gain * x.mean())


def overlaps(view: View) -> Iterator[Proposal]:
    """Instruments that are never all read at once: one state for all, then a map for each loop."""
    scorer, language = view.scorer, view.scorer.language
    values = scorer.rows.values
    seen = np.isfinite(values)
    if language.channels < 3 or seen.all(axis=1).any():
        return
    together = np.triu(seen.T.astype(int) @ seen, 1) >= _TOGETHER
    order, sources = breadth_first_order(together, 0, directed=False)
    if len(order) < language.channels:
        return
    maps, hint, tree = {0: (1.0, 0.0)}, {}, [(int(sources[c]), int(c)) for c in order[1:]]

    def carried(term: Term, source: int, suffix: str) -> tuple[float, float]:
        (a, b), (gain, zero) = maps[source], _line(values, source, term.site[0])
        hint.update(
            {term.key(f"gain{suffix}"): gain * a, term.key(f"zero{suffix}"): gain * b + zero}
        )
        return gain * a, gain * b + zero

    shared = [atlas.reads.at(channel, 0) for _, channel in tree]
    for (source, channel), term in zip(tree, shared, strict=True):
        maps[channel] = carried(term, source, "")
    chords = [edge for edge in np.argwhere(together).tolist() if {*edge} not in map(set, tree)]
    loops = [atlas.overlap.at(channel, source) for source, channel in chords]
    for term in loops:
        carried(term, term.site[1], "_overlap")
    for parent in view.members:
        if set(shared) <= set(parent.program.terms):
            start = ({key: value for key, value in hint.items() if "_overlap" in key},)
            yield from (Proposal(parent.program.edited(add=[t]), parent, start) for t in loops)
            yield Proposal(parent.program.edited(drop=loops), parent)
    if not view.leaders:
        still = edits.bare(language, Role.STILL)
        body = [*edits.oscillator(0), mechanics.viscous.at(0)]
        hint[body[0].key("k")] = scorer.protocol.scales.time**-2
        moving = edits.recast(still, 0, Slot(Role.POSITION)).edited(add=[*body, *shared])
        level = Program((Slot(Role.LEVEL), *still.slots[1:]), (*still.terms, *shared, body[2]))
        for program, extra in itertools.product((moving, level), ([], loops)):
            yield Proposal(edits.tidy(language, program.edited(add=extra)), hints=(dict(hint),))
