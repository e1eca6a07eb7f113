"""Where candidates come from. Proposers only propose: the score alone decides."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from discover.evaluators.results import Scored
from discover.evaluators.series.bank import FEWEST_ROWS, is_wide, may_be_wide
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.constants import term_of
from discover.grammar.edits import bare, everywhere
from discover.grammar.language import Language
from discover.grammar.modules import instrument, mechanics, memory, passive, rates, readouts
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import input_of
from discover.search.policy import POLICY
from discover.search.propose.charts import charts, overlaps
from discover.search.propose.experiment.blocks import linear_blocks
from discover.search.propose.experiment.curves import curves
from discover.search.propose.experiment.delays import dead_times, state_delays
from discover.search.propose.experiment.doses import doses
from discover.search.propose.experiment.flaws import (
    run_differences,
    sensor_flaws,
    smooth_errors,
)
from discover.search.propose.experiment.maps import maps
from discover.search.propose.experiment.parts import memories
from discover.search.propose.experiment.schemes import compartments, schemes
from discover.search.propose.experiment.sums import summed_readouts
from discover.search.propose.formulas.explored import rate_formulas, readout_formulas
from discover.search.propose.formulas.learned import learned_energy, pruned_formulas
from discover.search.propose.hidden import hidden_variables, unseen_drives
from discover.search.propose.known import own_equations
from discover.search.propose.lifts import central_forces, context_edits, events
from discover.search.propose.noises import NoiseTest
from discover.search.propose.rates.edits import rate_edits
from discover.search.propose.rates.guesses import first_guesses
from discover.search.propose.rates.zeros import recorded_zeros, rest_points
from discover.search.propose.trims import trimmings
from discover.search.propose.wide import spliced, wide_edits
from discover.search.records import Errand, Offer, Proposal, Proposer, View

_COMBINED = 4


def _stiffness(
    scorer: SeriesScorer, program: Program, parent: Program | None = None
) -> tuple[dict[str, float], ...]:
    """A new body's spring has nothing to inherit, so it starts at the data's own time scale."""
    new = set(program.having(Role.POSITION)) - set(parent.having(Role.POSITION) if parent else ())
    keys = [t.key("k") for t in program.using(mechanics.spring, mechanics.sine) if t.site[0] in new]
    rate = scorer.protocol.scales.time**-2
    return tuple(dict.fromkeys(keys, share * rate) for share in (1, 0.1)) if keys else ({},)


def _relaxing(language: Language) -> Program:
    """Every channel relaxes to a rest of its own, and every input moves it."""
    levels = range(language.channels)
    inputs = [rates.linear.at(input_of(j)) for j in range(language.inputs)]
    terms = [rates.rate.at(i, factors=[u]) for i in levels for u in inputs]
    terms += [term for i in levels for term in edits.relaxation(i)]
    loose = bare(language, Role.LEVEL).edited(add=terms)
    return everywhere(language, loose, instrument.process_noise)


def seeds(view: View) -> Iterator[Proposal]:
    """The null programs, and loose ones that relax or swing, from which edits reach the rest."""
    scorer, language = view.scorer, view.scorer.language
    still, moving = bare(language, Role.STILL), bare(language, Role.POSITION)
    if not view.leaders:
        yield Proposal(still)
        yield Proposal(everywhere(language, still, instrument.process_noise))
    if view.fresh or view.wants_seeds:
        yield Proposal(edits.tidy(language, _relaxing(language)), regress=True)
    if not view.wants_bodies:
        return
    loose = everywhere(language, moving, instrument.process_noise, mechanics.forcing)
    loose = edits.tidy(language, loose)  # the user may have forbidden either
    m = mechanics
    for losses in ((), (m.viscous,), (m.drag,))[: 3 if language.channels == 1 else 1]:
        yield Proposal(everywhere(language, loose, m.weight, *losses))
    forms = [(m.spring,), (m.spring, m.viscous), (m.spring, m.link), (m.spring, m.viscous, m.link)]
    forms += [(m.sine, m.linkage)] * (language.channels == 2)
    for form in forms[1:2] if may_be_wide(language.channels) else forms:
        program = everywhere(language, loose, instrument.offset, *form)
        yield Proposal(program, hints=_stiffness(scorer, program))


def repairs(view: View) -> Iterator[Proposal]:
    """A fit with a constant stuck at zero is really the program without that term. But friction
    that is stuck there may be a force that pumps."""
    for trial in view.latest:
        scored, values = trial.scored, trial.scored.fit.values
        for term in scored.program.using(passive.friction):
            if values.get(term.key("c")) == 0:
                active = rates.rate.at(*term.site, factors=term.factors)
                yield Proposal(scored.program.edited(add=[active], drop=[term]), scored)
        if scored.fit.failure and scored.total_nats < trial.parent_nats - 1:
            zeros = {term_of(key) for key, value in values.items() if not value}
            smaller = scored.program.edited(
                drop=[t for t in scored.program.terms if str(t) in zeros]
            )
            if zeros:
                yield Proposal(edits.tidy(view.scorer.language, smaller), scored)


def combinations(view: View) -> Iterator[Proposal]:
    """Edits that each helped one parent, made together: in pairs, and all that do not clash."""
    language = view.scorer.language
    helpful = [
        t for t in view.latest if t.scored.total_nats < t.parent_nats and not t.scored.fit.failure
    ]
    helpful.sort(key=lambda trial: trial.scored.total_nats)
    for parent in list(dict.fromkeys(trial.parent for trial in helpful if trial.parent))[:2]:
        children = [trial.scored for trial in helpful if trial.parent == parent]
        for a, b in itertools.combinations(children[:_COMBINED], 2):
            if child := edits.combine(language, parent, a.program, b.program):
                yield Proposal(child, a, ({**b.fit.values, **a.fit.values},))
        merged, values = children[0].program, dict(children[0].fit.values)
        for other in children[1:]:
            apart = not edits.touched(language, parent, merged) & edits.touched(
                language, parent, other.program
            )
            if apart and (child := edits.combine(language, parent, merged, other.program)):
                slots = edits.touched(language, parent, other.program)
                own = {c.key for c in other.equations.constants if (c.slot, False) in slots}
                merged = child
                values = {
                    **other.fit.values,
                    **values,
                    **{key: other.fit.values[key] for key in own},
                }
        yield Proposal(merged, children[0], (values,))


def _hints(scorer: SeriesScorer, child: Program, parent: Scored) -> tuple[dict[str, float], ...]:
    """A special case keeps the constants of the term that it came from."""
    kept: dict[str, float] = {}
    for term in set(child.terms) - set(parent.program.terms):
        if case := scorer.language[term].special_case:
            general = str(Term(case[0], term.site))
            own = (item for item in parent.fit.values.items() if term_of(item[0]) == general)
            kept |= {term.key(key.removeprefix(f"{general}/")): value for key, value in own}
    return tuple(hint | kept for hint in _stiffness(scorer, child, parent.program))


def _sure(scorer: SeriesScorer, parent: Scored) -> set[Term]:
    """The rate terms that the white residuals of a parent could not do without."""
    values, errors, count = parent.fit.values, parent.fit.errors, int(scorer.rows.coded.min())
    noisy = scorer.residuals_are_white(parent) and not scorer.is_exact(parent)
    terms = parent.program.using(rates.rate) if noisy else ()
    keys = {term: term.key("r") for term in terms if errors.get(term.key("r"))}
    shares = {term: (values[key] / errors[key]) ** 2 / max(count, 1) for term, key in keys.items()}
    return {t for t, share in shares.items() if count / 2 * math.log1p(share) > POLICY.sure_nats}


def _neighbours(view: View, parent: Scored) -> Iterator[Proposal]:
    scorer, several_runs = view.scorer, len(view.scorer.dataset.runs) > 1
    sure, noises = _sure(scorer, parent), NoiseTest(scorer, parent)
    for child in edits.neighbours(scorer.language, parent.program, parent.fit.values, sure):
        if (several_runs or not child.using(instrument.rezeroed)) and not noises.rules_out(child):
            yield Proposal(child, parent, _hints(scorer, child, parent))


def local_edits(view: View) -> Iterator[Errand]:
    """Add, drop, swap and specialise the terms that need no ranking."""
    return (view.errand(_neighbours, parent, dear=False) for parent in view.members)


def _sent(*proposers: Proposer, dear: bool = False) -> Iterator[Proposer]:
    """The proposers, each as one errand. Those that only join the last round's trials stay."""

    def sender(proposer: Proposer) -> Proposer:
        return functools.wraps(proposer)(lambda view: [view.errand(proposer, dear=dear)])

    return map(sender, proposers)


Suits = Callable[[SeriesScorer, Scored], bool]


def _only(suits: Suits, *proposers: Proposer) -> Iterator[Proposer]:
    """The proposers, shown only the programs that they know how to edit."""

    def restricted(proposer: Proposer) -> Proposer:
        @functools.wraps(proposer)
        def propose(view: View) -> Iterable[Offer]:
            fits = functools.partial(suits, view.scorer)
            members, leaders = ([*filter(fits, own)] for own in (view.members, view.leaders))
            if view.leaders and not leaders:
                return ()
            return proposer(replace(view, members=members, leaders=leaders))

        return propose

    return map(restricted, proposers)


def _is_wide(scorer: SeriesScorer, scored: Scored) -> bool:
    return may_be_wide(scorer.language.channels) and is_wide(scored.equations, scorer.rows)


def _is_narrow(scorer: SeriesScorer, scored: Scored) -> bool:
    return not _is_wide(scorer, scored)


def _is_crowded(scorer: SeriesScorer, scored: Scored) -> bool:
    """Whether it has too many terms that are in doubt for each to get a fit of its own."""
    many = may_be_wide(scorer.language.channels) and len(scorer.rows.times) >= FEWEST_ROWS
    return _is_wide(scorer, scored) or (many and not scorer.residuals_are_white(scored))


def _is_sparse(scorer: SeriesScorer, scored: Scored) -> bool:
    return not _is_crowded(scorer, scored)


def _flows(scorer: SeriesScorer, scored: Scored) -> bool:
    return not scored.equations.dynamics.step


def _has_terms(scorer: SeriesScorer, scored: Scored) -> bool:
    """Whether each rate is a sum of terms, whose parts a regression may exchange."""
    program = scored.program
    behind = program.using(readouts.observes) and len(program.slots) > scorer.language.channels
    return _flows(scorer, scored) and not (behind or program.using(memory.block))


def _is_plain(scorer: SeriesScorer, scored: Scored) -> bool:
    """Whether its states can be read off the smoothed columns, and follow their present values."""
    equations = scored.equations
    curved = scored.program.using(*readouts.SENSOR_CURVES, readouts.observes)
    return _flows(scorer, scored) and not (equations.hidden or equations.nuisances or curved)


_ONE_BY_ONE = (
    combinations, *_sent(linear_blocks), *_only(_flows, *_sent(dead_times), memories),
    *_only(_is_plain, *_only(_is_sparse, *_sent(rest_points), recorded_zeros)),
    *_only(_is_plain, *_sent(unseen_drives)),
    *_only(_has_terms, *_sent(hidden_variables)), *_sent(central_forces, context_edits), events,
    *_sent(doses, compartments, state_delays), curves,
    *_sent(readout_formulas, run_differences, smooth_errors),
    *_only(_is_plain, *_sent(charts, overlaps, pruned_formulas, learned_energy, rate_formulas)),
)  # fmt: skip
BUILT_IN: tuple[Proposer, ...] = (
    seeds, own_equations, *_sent(first_guesses, dear=True), *_sent(maps, schemes, summed_readouts),
    repairs, trimmings, sensor_flaws,
    *_only(_has_terms, rate_edits), *_only(_is_sparse, local_edits),
    *_only(_is_crowded, *_sent(wide_edits), spliced), *_only(_is_narrow, *_ONE_BY_ONE),
)  # fmt: skip
