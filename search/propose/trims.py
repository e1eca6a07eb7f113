"""Programs without the terms that their fits cannot tell from nothing."""

import math
from collections.abc import Iterator

from discover.evaluators.results import Scored
from discover.grammar import edits
from discover.grammar.constants import term_of
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument
from discover.grammar.program import Program, Slot
from discover.search.policy import POLICY
from discover.search.records import Proposal, View

_CLEAR_ERRORS = 3.0


def without_doubtful_terms(language: Language, scored: Scored) -> Program:
    program, fit = scored.program, scored.fit
    needed = {
        c.term
        for c in scored.equations.constants
        if abs(fit.values[c.key]) > _CLEAR_ERRORS * fit.errors[c.key]
    }
    doubtful = {term_of(key) for key in fit.values} - needed
    return program.edited(
        drop=[t for t in program.terms if str(t) in doubtful and language[t].kind != Kind.NOISE]
    )


def trimmings(view: View) -> Iterator[Proposal]:
    """Drop at once all terms that the fit cannot tell from nothing, and the process noise too.

    Seeds are loose on purpose, so the best with each set of roles is trimmed before it is judged.
    """
    language, seeded = view.scorer.language, dict[tuple[Slot, ...], Scored]()
    for seed in sorted(view.seeds, key=lambda seed: seed.total_nats):
        seeded.setdefault(seed.program.slots, seed)
    for parent in dict.fromkeys([*view.members, *seeded.values()]):
        program, trimmed = parent.program, without_doubtful_terms(language, parent)
        jitter = program.using(instrument.process_noise)
        for child in (trimmed, trimmed.edited(drop=jitter)):
            if child != program:
                yield Proposal(edits.tidy(language, child), parent)


def without_idle_terms(language: Language, parent: Scored) -> Iterator[Proposal]:
    """Without the weakest of them, and without all. Two that do the same are both weak."""
    fit, strengths = parent.fit, dict[str, float]()
    for c in (c for c in parent.equations.constants if c.linear and fit.errors.get(c.key)):
        own = abs(fit.values[c.key]) / fit.errors[c.key]
        strengths[c.term] = max(strengths.get(c.term, 0.0), own)
    idle = [t for t in parent.program.terms if strengths.get(str(t), math.inf) < POLICY.idle_errors]
    idle.sort(key=lambda term: strengths[str(term)])
    for gone in (idle[:1], idle) if idle else ():
        yield Proposal(edits.tidy(language, parent.program.edited(drop=gone)), parent)
