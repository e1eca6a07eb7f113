"""Proposals from the user's own equations."""

import itertools
from collections.abc import Iterator, Sequence

from discover.evaluators.results import Scored
from discover.grammar import edits
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument, mechanics
from discover.grammar.program import Program, Role
from discover.search.records import Proposal, View

_LOOSE_STARTS = (1.0, 0.2, 5.0)


def _variants(language: Language, law: Program, *, loose: bool) -> Iterator[Program]:
    noisy = edits.everywhere(language, law, instrument.process_noise) if loose else law
    yield from (edits.everywhere(language, noisy, noise) for noise in instrument.SENSOR_NOISES)


def best_of(language: Language, law: Program, scored: Sequence[Scored]) -> Scored | None:
    """The shortest program that is this law with any noise."""

    def matches(program: Program) -> bool:
        rest = {term for term in program.terms if language[term].kind is not Kind.NOISE}
        return program.slots == law.slots and rest == set(law.terms)

    return min((s for s in scored if matches(s.program)), key=lambda s: s.total_nats, default=None)


def own_equations(view: View) -> Iterator[Proposal]:
    """First with process noise, which forgives rough starts; then from that fit, without."""
    scorer, language = view.scorer, view.scorer.language
    knowledge, rate = language.knowledge, scorer.protocol.scales.time**-2
    for law in knowledge.programs:
        if not view.leaders:
            springs = law.using(mechanics.spring, mechanics.pendulum)
            hints = tuple(
                {term.key("k"): share * rate for term in springs} | dict(knowledge.guesses)
                for share in (_LOOSE_STARTS if springs else (1.0,))
            )
            direct = len(law.having(Role.POSITION)) == len(law.having(Role.VELOCITY))
            direct &= len(law.slots) == language.channels
            for program in _variants(language, law, loose=True):
                yield Proposal(program, hints=hints, regress=direct)
        elif fitted := best_of(
            language, law, [t.scored for t in view.latest if t.scored.fit.values]
        ):
            variants = (_variants(language, law, loose=loose) for loose in (False, True))
            yield from (Proposal(program, fitted) for program in itertools.chain(*variants))
