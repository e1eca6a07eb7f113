"""Proposals from the user's own equations."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from discover.evaluators.prior import NEGATIVE_SHARE
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.constants import Support
from discover.grammar.language import Language
from discover.grammar.module import Kind
from discover.grammar.modules import instrument, mechanics
from discover.grammar.modules.memory import stepped
from discover.grammar.program import Program, Role
from discover.search.propose.experiment.flaws import by_run, sensor_noises
from discover.search.records import Proposal, View

_LOOSE_STARTS = (1.0, 0.2, 5.0)
_FEW_VALUES, _RUN_STARTS = 500, 12
_STARTED_ROWS, _MOST_STARTS = 8000, 48
"""A short record gets more starts: so many rows are filtered for one step of all of them."""


def _variants(scorer: SeriesScorer, law: Program, *, loose: bool) -> Iterator[Program]:
    language = scorer.language
    noisy = edits.everywhere(language, law, instrument.process_noise) if loose else law
    programs = (edits.everywhere(language, noisy, noise) for noise in sensor_noises(scorer))
    yield from (program.edited(drop=language.idle(program)) for program in programs)


def _scattered(scorer: SeriesScorer, program: Program) -> tuple[dict[str, float], ...]:
    """The user's guesses, and then starts drawn about the sizes that the data have."""
    scales, guesses = scorer.protocol.scales, scorer.language.knowledge.guesses
    random, starts = np.random.default_rng(0), [dict(guesses)]
    constants = scorer.lower(program).law_constants
    for number in range(min(_STARTED_ROWS // len(scorer.rows.times), _MOST_STARTS)):
        start = {}
        for c in (c for c in constants if c.domain is not Support.FRACTION):
            unknown = c.domain is Support.UNKNOWN
            size = random.choice(scales.magnitudes) if unknown else c.size
            signed = unknown or c.domain is Support.REAL
            drawn = (
                size
                * 10 ** random.uniform(-1.3, 0.7)
                * (-1 if signed and random.random() < NEGATIVE_SHARE else 1)
            )
            start[c.key] = random.normal(c.centre, c.size) if c.centre else drawn
        starts.append(start | dict(guesses if number % 4 else {}))
    return (*starts,)


def best_of(language: Language, law: Program, scored: Sequence[Scored]) -> Scored | None:
    """The shortest program that is this law with any noise."""

    def matches(program: Program) -> bool:
        rest = {term for term in program.terms if language[term].kind is not Kind.NOISE}
        return program.slots == law.slots and rest == set(law.terms)

    return min((s for s in scored if matches(s.program)), key=lambda s: s.total_nats, default=None)


def own_equations(view: View) -> Iterator[Proposal]:
    """First with process noise, which forgives rough starts; then from that fit, without.

    Few rows cannot spare a process noise, so the law alone is also raced from many starts.
    """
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
            direct &= len(law.slots) == language.channels and not law.having(Role.STILL)
            for program in _variants(scorer, law, loose=True):
                yield Proposal(program, hints=hints, regress=direct and not law.using(stepped))
            for program in _variants(scorer, law, loose=False):
                yield Proposal(program, hints=_scattered(scorer, program), fitted=True)
            # A pooled fit may lie in another basin, as when two rates can change places.
            plain = edits.everywhere(language, law, instrument.sensor_noise)
            for program in by_run(scorer, plain) if scorer.count < _FEW_VALUES else ():
                yield Proposal(
                    program, hints=_scattered(scorer, program)[:_RUN_STARTS], fitted=True
                )
        elif fitted := best_of(
            language, law, [t.scored for t in view.latest if t.scored.fit.values]
        ):
            variants = (_variants(scorer, law, loose=loose) for loose in (False, True))
            yield from (Proposal(program, fitted) for program in itertools.chain(*variants))
