"""Which parts matter: each one's gain, by matched removal.

A part's gain is the score of the best program that lacks it and has nothing new in its place, less
the selected program's. What is left is fitted again, and may take up process noise.
"""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.review_records import Part
from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.bank import MOST_STATES
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.errors import DiscoverError
from discover.grammar.language import LAW, Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import value_of

_MOST_TERMS = 40
_GROUPS = 4
_HOPELESS_NATS = 1000.0


def without(language: Language, program: Program, term: Term) -> Program:
    return edits.tidy(language, program.edited(drop=[term]))


def refitted(case: Case[Any], programs: Sequence[Program]) -> Scored | None:
    """The shortest of these programs, from the search's fit if it made one."""
    scorer: Scorer = case.scorer
    known, selected, found = {s.program: s for s in case.rivals}, case.selected, []
    for program in filter(scorer.language.admits, dict.fromkeys(programs)):
        with contextlib.suppress(DiscoverError):  # the other terms may have needed the part
            starts, bar = [selected.fit.values], selected.total_nats
            found.append(
                known.get(program)
                or scorer.score(program, scorer.lower(program), starts, bar, case.wanted)
            )
    finite = (scored for scored in found if math.isfinite(scored.total_nats))
    return min(finite, key=lambda scored: scored.total_nats, default=None)


def _gain(case: Case[Any], program: Program) -> float | None:
    """Where even process noise leaves it far behind, the program without any is not fitted."""
    language, own, best = case.scorer.language, case.selected.total_nats, math.inf
    noisy = program
    if instrument.process_noise in language.modules:
        noisy = edits.tidy(language, edits.everywhere(language, program, instrument.process_noise))
    for each in dict.fromkeys([noisy, program]):
        if not _HOPELESS_NATS < best - own < math.inf and (found := refitted(case, [each])):
            best = min(best, found.total_nats)
    return best - own if math.isfinite(best) else None


def _variables(case: Case[SeriesScorer]) -> Iterator[Part]:
    """Each of several variables as an object, and each unobserved velocity as an attribute."""
    program, language = case.selected.program, case.scorer.language
    moving = program.having(Role.POSITION, Role.LEVEL)
    for slot in moving if len(moving) > 1 else ():
        if slot < language.channels:
            lawless = edits.recast(program, slot, Slot(Role.STILL))
        else:
            lawless = Program(program.slots[:slot], program.terms)
        gain = _gain(case, edits.tidy(language, lawless))
        yield Part("object", case.names.variable(value_of(slot)), gain)
    measured = {slot.of for slot in program.slots}
    for slot in set(program.having(Role.POSITION)) - measured if len(moving) == 1 else ():
        first_order = (s for s in case.rivals if not s.program.having(Role.POSITION))
        if best := next(first_order, None):
            gain = best.total_nats - case.selected.total_nats
            yield Part("attribute", f"the velocity of {case.names.variable(value_of(slot))}", gain)


def _shared_law(case: Case[SeriesScorer]) -> Iterator[Part]:
    """One set of constants for all runs, against a set for each of a few groups of runs."""
    scorer, selected = case.scorer, case.selected
    runs = sorted({piece.run for piece in scorer.rows.pieces})
    if len(runs) < 2:
        return
    count, apart = min(len(runs), _GROUPS), selected.structure_nats
    for group in range(count):
        own = set(runs[group * len(runs) // count : (group + 1) * len(runs) // count])
        rows = Rows(scorer.protocol, [p for p in scorer.rows.pieces if p.run in own])
        if not rows.count:
            return
        alone = SeriesScorer(scorer.language, scorer.dataset, scorer.protocol, rows).score(
            selected.program, selected.equations, [selected.fit.values], wanted=case.wanted
        )
        apart += replace(alone, structure_nats=0.0).total_nats
    if math.isfinite(apart):
        yield Part("concept", f"one law for all {len(runs)} runs", apart - selected.total_nats)


def _term(term: Term, case: Case[Any]) -> Iterator[Part]:
    language, module = case.scorer.language, case.scorer.language[term]
    gain = _gain(case, without(language, case.selected.program, term))
    kind = "object" if module.is_object else "term" if module.kind in LAW else "attribute"
    yield Part(kind, case.names.term(term), gain)  # type: ignore[arg-type]


def _listed(find: Callable[[Case[Any]], Iterable[Part]], case: Case[Any]) -> list[Part]:
    return [*find(case)]


def removals(case: Case[Any]) -> list[Callable[[Case[Any]], list[Part]]]:
    """The work of finding the parts, in pieces that need not wait for each other."""
    language, selected = case.scorer.language, case.selected
    many = len(selected.program.terms) > _MOST_TERMS or len(selected.equations.states) > MOST_STATES
    if selected.equations.family == "none" or many:
        return []
    modules = ((term, language[term]) for term in selected.program.terms)
    terms = [
        partial(_term, t) for t, own in modules if own.kind is not Kind.NOISE and own.removable
    ]
    others = (_variables, _shared_law) if selected.program.slots else ()
    return [partial(_listed, find) for find in (*terms, *others)]


def by_gain(parts: Iterable[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: -math.inf if part.gain_nats is None else -part.gain_nats)
