"""Proposals for detections: one law for each object, and the events that change their number."""

from collections.abc import Iterator

from discover.evaluators.special.detections import DetectionScorer
from discover.grammar.module import Lift
from discover.grammar.program import Program, Term
from discover.search.records import Proposal, View

_LOOSE = ("objects", "misses", "clutter", "wander", "birth", "death")


def _terms(*names: str) -> tuple[Term, ...]:
    return tuple(Term(name, ()) for name in names)


def propose(view: View[DetectionScorer]) -> Iterator[Proposal]:
    language = view.scorer.language
    if not view.leaders:
        for names in (["clutter"], _LOOSE, [*_LOOSE, "inertia"]):
            yield Proposal(Program((), _terms(*names)))
    terms = [term for module in language.modules for term in language.terms((), module)]
    events = [term for term in terms if language[term].lift is Lift.SECTOR]
    for parent in [member for member in view.members if member.equations.family != "none"][:1]:
        program = parent.program
        for term in (term for term in terms if term.module not in ("objects", "inertia")):
            yield Proposal(Program((), tuple({term} ^ set(program.terms))), parent)
        yield Proposal(fixed := program.edited(drop=events), parent)
        yield Proposal(fixed.edited(add=_terms("birth", "annihilation")), parent)
    helpful = [t for t in view.latest if t.scored.total_nats < t.parent_nats and t.parent]
    if len(helpful) > 1 and (base := helpful[0].parent):
        changed = set[Term]().union(*({*t.scored.program.terms} ^ {*base.terms} for t in helpful))
        best = min(helpful, key=lambda trial: trial.scored.total_nats).scored
        yield Proposal(Program((), tuple(changed ^ set(base.terms))), best)
