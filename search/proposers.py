"""Where candidates come from. Proposers only propose: the score alone decides."""

import itertools
from collections.abc import Iterator, Sequence

from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer
from discover.grammar import edits, instrument, mechanics
from discover.grammar.language import Language
from discover.grammar.module import Module
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.records import Proposal

_COMBINED = 4


def bare(language: Language, role: Role) -> Program:
    """Every channel in one role, with nothing but sensor noise."""
    channels = range(language.channels)
    noises = (Term(instrument.sensor_noise.name, (i,)) for i in channels)
    return Program((Slot(role),) * language.channels, tuple(noises))


def everywhere(language: Language, program: Program, *modules: Module) -> Program:
    """The program with each of the modules at every site that it fits."""
    return program.edited(add=[t for m in modules for t in language.terms(program.slots, m)])


def stiffness_hints(
    scorer: Scorer, program: Program, known: Program | None = None
) -> tuple[dict[str, float], ...]:
    """A new spring has nothing to inherit, so it starts at the data's own time scale."""
    new = [t for t in program.terms if t.module == mechanics.spring.name]
    new = [t for t in new if known is None or known.slots[t.site[0]].role is not Role.POSITION]
    rate = scorer.protocol.scales.time**-2
    return tuple({f"{t}/k": share * rate for t in new} for share in (1, 0.1)) if new else ({},)


def seeds(scorer: Scorer) -> Iterator[Proposal]:
    """The null programs, and loose mechanical ones from which edits can reach the rest."""
    language = scorer.language
    still, moving = bare(language, Role.STILL), bare(language, Role.POSITION)
    yield Proposal(still)
    yield Proposal(everywhere(language, still, instrument.process_noise))
    loose = everywhere(language, moving, instrument.process_noise, mechanics.forcing)
    yield Proposal(everywhere(language, loose, mechanics.weight))
    loose = everywhere(language, loose, mechanics.spring, instrument.offset)
    for extra in ((), (mechanics.viscous,), (mechanics.link,), (mechanics.viscous, mechanics.link)):
        program = everywhere(language, loose, *extra)
        yield Proposal(program, hints=stiffness_hints(scorer, program))


def local_edits(scorer: Scorer, parent: Scored) -> Iterator[Proposal]:
    for child in edits.neighbours(scorer.language, parent.program, parent.fit.values):
        yield Proposal(child, parent, stiffness_hints(scorer, child, parent.program))


def without_stuck(scorer: Scorer, scored: Scored) -> Iterator[Proposal]:
    """A fit with a constant at its bound is really the program without that term."""
    values = scored.fit.values
    zeros = {c.key.rpartition("/")[0] for c in scored.equations.constants if not values[c.key]}
    smaller = scored.program.edited(drop=[t for t in scored.program.terms if str(t) in zeros])
    if zeros:
        yield Proposal(edits.tidy(scorer.language, smaller), scored)


def combinations(scorer: Scorer, parent: Scored, children: Sequence[Scored]) -> Iterator[Proposal]:
    """Edits that each helped the parent, made together."""
    helped = [child for child in children if child.total_nats < parent.total_nats]
    helped = sorted(helped, key=lambda scored: scored.total_nats)[:_COMBINED]
    for a, b in itertools.combinations(helped, 2):
        if child := edits.combine(scorer.language, parent.program, a.program, b.program):
            yield Proposal(child, a)
