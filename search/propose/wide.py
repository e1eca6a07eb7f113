"""Edits of a wide system. Its parts are scored apart, so one fit can try an edit on them all."""

import math
from collections.abc import Iterator

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.code import factor_nats, repeat_nats, repeated
from discover.grammar.language import Language
from discover.grammar.module import Kind, Socket
from discover.grammar.modules import instrument, mechanics
from discover.grammar.program import Program, Role, Term
from discover.search.records import Errand, Proposal, View

_SPLICED = 40


def _all_over(language: Language, parent: Scored) -> Iterator[Program]:
    """Each module that needs one variable: put in, taken out, or in the place of its like."""
    program, values = parent.program, parent.fit.values
    yield edits.snap_all(language, program, values)
    yield from edits.noise_changes(language, program)
    single = [
        m
        for m in language.modules
        if m.offered and m.sockets in ((Socket.POSITION,), (Socket.MOVING,))
    ]
    for module in (m for m in single if m.kind is not Kind.RATE and m is not instrument.rezeroed):
        yield program.edited(drop=program.using(module))
        if not module.special_case and module is not mechanics.periodic:
            yield edits.everywhere(language, program, module)
            like = program.using(*(other for other in single if other.kind is module.kind))
            yield edits.everywhere(language, program.edited(drop=like), module)
    if pairs := program.using(mechanics.bilinear):
        links = [mechanics.link.at(*term.site) for term in pairs]
        yield program.edited(add=links, drop=pairs)


def _owner(language: Language, term: Term) -> int:
    return min(language.targets_of(term) or term.site[:1] or language.slots_of(term) or [0])


def _shares(scorer: SeriesScorer, scored: Scored) -> Floats:
    """Roughly what each channel adds to the total. Infinite where a constant is stuck at zero."""
    language, losses, program = scorer.language, scorer.trace(scored).losses, scored.program
    nats = np.bincount(scorer.rows.scored_channels, losses, language.channels).astype(np.float64)
    terms = {str(term): _owner(language, term) for term in program.terms}
    patterns = repeated(language, program)
    for term in program.terms:
        again = repeat_nats(language, patterns, term)
        nats[terms[str(term)]] += again or factor_nats(language, program.slots, term)
    for constant in scored.equations.constants:
        stuck = scored.fit.failure and not scored.fit.values[constant.key]
        nats[terms.get(constant.term, constant.slot)] += (
            math.inf if stuck else math.log(scorer.count)
        )
    nats[list(program.having(Role.POSITION))] += math.log(scorer.count)
    return np.where(np.isnan(nats), math.inf, nats)


def spliced(view: View) -> Iterator[Errand]:
    """For each variable, the terms of whichever program explains it best.

    A body can imitate a level whose rate still lacks a term, so roles are mixed only at the end.
    """
    language = view.scorer.language
    latest = sorted((trial.scored for trial in view.latest), key=lambda scored: scored.total_nats)
    donors = [
        scored
        for scored in dict.fromkeys([*view.leaders[:1], *latest[:_SPLICED]])
        if scored.fit.values and len(scored.program.slots) == language.channels
        if not scored.program.having(Role.VELOCITY)
        if view.last_chance
        or all(s.program.slots == scored.program.slots for s in view.leaders[:1])
    ]
    if len(donors) > 1:
        yield view.errand(_splice, donors)


def _splice(view: View, donors: list[Scored]) -> Iterator[Proposal]:
    scorer, language = view.scorer, view.scorer.language
    chosen = [donors[i] for i in np.argmin([_shares(scorer, own) for own in donors], axis=0)]
    slots = tuple(donor.program.slots[i] for i, donor in enumerate(chosen))
    terms = [t for i, d in enumerate(chosen) for t in d.program.terms if _owner(language, t) == i]
    values = {key: value for donor in chosen for key, value in donor.fit.values.items()}
    for i, donor in enumerate(chosen):
        values |= {c.key: donor.fit.values[c.key] for c in donor.equations.constants if c.slot == i}
    yield Proposal(edits.tidy(language, Program(slots, (*terms,))), hints=(values,), fitted=True)


def wide_edits(view: View) -> Iterator[Proposal]:
    language = view.scorer.language
    for parent in view.members[:1] if view.leaders[:1] == view.members[:1] else ():
        for child in dict.fromkeys(_all_over(language, parent)):
            if child != parent.program:
                yield Proposal(edits.tidy(language, child), parent)
