"""Proposals for tables of outcomes: each class is grown, and exchanged for the others."""

from collections.abc import Iterator

from discover.evaluators.special.outcomes import OutcomeScorer
from discover.grammar.modules.menu import LEVELS, RANKS
from discover.grammar.program import Program, Term
from discover.search.records import Proposal, View

_CLASSICAL = ("simplex", "operational")


def _program(kind: str, *site: int, extra: str = "") -> Program:
    return Program((), (Term(kind, site), *[Term(extra, ())] * bool(extra)))


def propose(view: View[OutcomeScorer]) -> Iterator[Proposal]:
    inputs, language = view.scorer.dataset.inputs, view.scorer.language
    most = min(len(channel.labels) for channel in inputs)
    if not view.leaders:
        yield from (Proposal(_program("simplex", rank)) for rank in range(3))
        yield Proposal(_program("simplex", 1, extra="unbiased"))
        yield Proposal(_program("operational", 2))
        yield from (Proposal(_program("hilbert", 0, field, extra="visibility")) for field in (0, 1))
    for parent in view.members[:2]:
        (main,) = language.law(parent.program)
        size, *rest = main.site
        if main.module == "hilbert":
            extras = ("", "visibility", "mixed")
            children = [_program("hilbert", *main.site, extra=extra) for extra in extras]
            if parent is view.leaders[0]:
                larger = min(size + 1, len(LEVELS) - 1)
                children.append(_program("hilbert", larger, *rest, extra="visibility"))
                span = LEVELS[size] ** 2 if rest[0] else LEVELS[size] * (LEVELS[size] + 1) // 2
                alike = [i for i, rank in enumerate(RANKS) if rank == span <= most]
                children += [_program(k, i) for k in _CLASSICAL for i in alike]
        else:
            sizes = [i for i in (size, size + 1) if i < len(RANKS) and RANKS[i] <= most]
            children = [_program(kind, i) for kind in _CLASSICAL for i in sizes if i]
            if RANKS[size] > 4:
                children += [_program("hilbert", 1, field, extra="visibility") for field in (0, 1)]
        yield from (Proposal(child, parent) for child in children)
