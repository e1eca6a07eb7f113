"""Proposals that let a context scale a term, a coupling run, or a count change by events."""

import itertools
from collections.abc import Iterator

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.expr import evaluate
from discover.grammar.module import Kind, Lift, Socket
from discover.grammar.modules import central, couplings, instrument, mechanics, rates, runs, sector
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import input_of
from discover.search.records import Proposal, View

_FEWEST_SCALES = 3
_MOST_KINDS = 4


def _typical(scorer: SeriesScorer, term: Term) -> float:
    """The mean of what a `times` term multiplies by. A flow is quoted amid the data, so gives 1."""
    if scorer.language[term].lift is Lift.SCALE:
        return 1.0
    factor = couplings.MAPS[term.site[1]](input_of(term.site[0]).leaf)
    with np.errstate(all="ignore"):
        return float(np.mean(np.abs(evaluate(factor, scorer.protocol.scales.samples))))


def factored(scorer: SeriesScorer, parent: Scored, term: Term) -> Proposal | None:
    """The parent with a `times` term, in place of any other way that the context enters there.

    What seemed to differ by chance from run to run may be the context's doing.
    """
    target, program = term.factors[0], parent.program
    ways = program.using(couplings.times, couplings.flow)
    old = [t for t in ways if t.factors == (target,) and t.site[0] == term.site[0]]
    change = np.prod([_typical(scorer, t) for t in old])
    size = _typical(scorer, term)
    own = [c.key for c in parent.equations.constants if c.term == str(target) and c.linear]
    if not (own and 0 < size < np.inf):
        return None
    hint = {key: parent.fit.values[key] * change / size for key in own}
    chance = [t for t in program.using(runs.varies) if t.factors == (target,)]
    return Proposal(program.edited(add=[term], drop=[*old, *chance]), parent, (hint,))


def _unpatched(
    scorer: SeriesScorer, parent: Scored, context: int, powers: range
) -> Iterator[Proposal]:
    """A constant that runs, in place of all the terms that take the context for a variable."""
    language, program = scorer.language, parent.program
    patches = [
        t for t in program.using(rates.rate) if input_of(context) in language.variables_of(t)
    ]
    ways = program.using(couplings.times, couplings.flow)
    plain = program.edited(drop=[*patches, *(t for t in ways if t.site[0] == context)])
    for target, power in itertools.product(language.law(plain) if patches else (), powers):
        yield Proposal(
            plain.edited(add=[couplings.flow.at(context, power, factors=[target])]), parent
        )


def context_edits(view: View) -> Iterator[Proposal]:
    """Multiply a term by a context value, or let its coefficient run with one."""
    scorer, language = view.scorer, view.scorer.language
    for parent, context in itertools.product(
        view.members[:2], language.options((), Socket.CONTEXT)
    ):
        program, values = parent.program, np.unique(scorer.rows.inputs[:, context])
        varied = {term.factors[0] for term in program.terms if language[term].targeted}
        settled = scorer.residuals_are_white(parent) and not parent.equations.stochastic
        powers = range(len(couplings.POWERS) * (len(values) >= _FEWEST_SCALES and values[0] > 0))
        yield from _unpatched(scorer, parent, context, powers)
        for target in language.targets(program.terms) if len(values) > 1 else ():
            if language[target].kind is Kind.FRAME or (settled and target not in varied):
                continue
            ways = couplings.distinct_maps(values)
            terms = [couplings.times.at(context, way, factors=[target]) for way in ways]
            flows = [couplings.flow.at(context, power, factors=[target]) for power in powers]
            yield from filter(None, (factored(scorer, parent, term) for term in terms + flows))
            if set(flows) & set(program.terms):
                rest = program.edited(drop=flows)
                yield from (Proposal(rest.edited(add=[flows[0], t]), parent) for t in flows[1:])


def _event_hints(scorer: SeriesScorer, program: Program, share: float) -> dict[str, float]:
    """Rates at which each new event would turn its count over in a few time scales."""
    scales, hints = scorer.protocol.scales, {}
    for term in (term for term in program.terms if scorer.language[term].lift is Lift.SECTOR):
        sizes = [max(scales.centres[slot], 1.0) for slot in term.site]
        per = {"birth": sizes[0], "annihilation": 1 / sizes[0], "recombination": 1 / sizes[-1]}
        hints[term.key(term.module)] = share * per.get(term.module, 1.0) / scales.time
    return hints


def events(view: View) -> Iterator[Proposal]:
    """Births, deaths, decays and annihilations of what a column of whole numbers may count."""
    scorer, language = view.scorer, view.scorer.language
    if not 0 < len(language.counts) <= _MOST_KINDS:
        return
    if not view.leaders:
        frame = edits.bare(language, Role.STILL)
        for slot in language.counts:
            frame = edits.recast(frame, slot, Slot(Role.LEVEL))
        s = sector
        for modules in ((s.birth, s.death), (s.death,), (s.birth, s.annihilation), (s.division,)):
            program = edits.everywhere(language, frame, *modules)
            hint = _event_hints(scorer, program, 0.5)
            exact = [instrument.sensor_noise.at(slot) for slot in language.counts]
            yield from (Proposal(program.edited(drop=each), hints=(hint,)) for each in ([], exact))
    recent = (trial.scored for trial in view.latest if not trial.scored.fit.failure)
    lifted = [s for s in (*view.members, *recent) if Lift.SECTOR in language.lifts(s.program)]
    for parent in sorted(dict.fromkeys(lifted), key=lambda s: s.total_nats)[:2]:
        program = parent.program
        own = [term for term in program.terms if language[term].lift is Lift.SECTOR]
        unused = [
            t for m in sector.MODULES for t in language.terms(program.slots, m) if t not in own
        ]
        for new, old in itertools.product(unused, [None, *own]):
            if old is None or set(old.site) <= set(new.site):
                child = program.edited(add=[new], drop=[old] if old else [])
                hints = _event_hints(scorer, Program((), (new,)), 0.3 if old else 0.05)
                yield Proposal(child, parent, (hints,))
        yield from (Proposal(program.edited(drop=[old]), parent) for old in own)
        sensors = [t for t in program.terms if language[t].is_sensor_noise]
        yield Proposal(
            program.edited(drop=[t for t in sensors if {*t.site} & {*language.counts}]), parent
        )


def central_forces(view: View) -> Iterator[Proposal]:
    """Treat two or three columns as the coordinates of one body that a centre pulls."""
    scorer, language = view.scorer, view.scorer.language
    if language.running or language.channels not in (2, 3, 4, 6):
        return
    if view.wants_bodies and language.channels in central.BY_DIMENSION:
        loose = edits.everywhere(
            language, edits.bare(language, Role.POSITION), instrument.process_noise
        )
        scales, (spring, kepler, *_) = (
            scorer.protocol.scales,
            central.BY_DIMENSION[language.channels],
        )
        radius = float(np.linalg.norm([*scales.centres, *scales.spreads]))
        for module, name, power in ((kepler, "GM", 3), (spring, "k", 0)):
            term = module.at(*range(language.channels))
            hint = {term.key(name): radius**power / scales.time**2}
            yield Proposal(loose.edited(add=[term]), hints=(hint,))
    for parent in view.members[:2]:
        program, bodies = parent.program, parent.program.having(Role.POSITION)
        if len(bodies) in central.BY_DIMENSION and bodies[-1] < language.channels:
            energies = [t for t in program.terms if language[t].kind is Kind.ENERGY]
            springs = program.using(mechanics.spring)
            pulled = any(language[term].one_body for term in energies)
            modules = central.BY_DIMENSION[len(bodies)][: None if pulled else 4]
            for module, old in itertools.product(modules, ([], springs, energies)[not pulled :]):
                child = program.edited(drop=old).edited(add=[module.at(*bodies)])
                yield Proposal(edits.tidy(language, child), parent)
