"""Edits that add or drop an unobserved variable. Each brings its couplings with it."""

from collections.abc import Iterator

from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer
from discover.grammar import edits, instrument, mechanics, rates
from discover.grammar.module import Socket
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import HIDDEN_LIMIT
from discover.search.records import Proposal, View
from discover.search.starts import residual_peaks


def _modes(scorer: Scorer, parent: Scored) -> Iterator[Proposal]:
    """A second body, tuned to a peak of the residuals or to either side of the first."""
    program, new = parent.program, len(parent.program.slots)
    base = scorer.protocol.scales.time**-2
    stiffnesses = [*(peak**2 for peak in residual_peaks(scorer, parent)), 0.6 * base, 1.6 * base]
    own = [Term(m.name, (new,)) for m in (mechanics.spring, mechanics.viscous)]
    for slot in program.having(Role.POSITION):
        coupling = Term(mechanics.bilinear.name, (slot, new))
        hints = tuple(
            {
                f"{own[0]}/k": k,
                f"{own[1]}/c": 0.02 * k**0.5,
                f"{coupling}/kappa": 0.15 * min(k, base),
            }
            for k in stiffnesses
        )
        grown = Program((*program.slots, Slot(Role.POSITION)), (*program.terms, coupling, own[0]))
        drives = [t for t in program.terms if t.module == mechanics.periodic.name]
        for child in (grown, grown.edited(add=own)):
            yield Proposal(child.edited(drop=drives), parent, hints)


def _stores(scorer: Scorer, parent: Scored) -> Iterator[Proposal]:
    """A level that a variable fills and that drains into another: a lag, or an upper tank."""
    language, program, new = scorer.language, parent.program, len(parent.program.slots)
    scales, weak = scorer.protocol.scales, scorer.weak_form
    slots = (*program.slots, Slot(Role.LEVEL))
    for slot in program.having(Role.LEVEL):
        level = max(abs(scales.centre(2 * slot)), scales.size(2 * slot))
        for source in language.options(program.slots, Socket.VARIABLE):
            if source >= 2 * language.channels or (source % 2 == 1 and source > 0):
                continue
            values = weak.channels[source // 2] if source >= 0 else weak.rows.inputs[:, -1 - source]
            direct = [t for t in language.law(program) if slot in language.targets_of(t)]
            kept = edits.without(program, slot, direct)
            for flow, size in ((rates.linear, level), (rates.root, level**0.5)):
                if flow.positive and weak.channels[min(slot, language.channels - 1)].min() < 0:
                    continue
                fill = Term(rates.rate.name, (new,), (Term(rates.linear.name, (source,)),))
                drain = Term(rates.transfer.name, (slot, new), (Term(flow.name, (2 * new,)),))
                loss = Term(rates.rate.name, (slot,), (Term(flow.name, (2 * slot,)),))
                hints = tuple(
                    {
                        f"{fill}/r": speed * level / float((values**2).mean() ** 0.5),
                        f"{drain}/r": -speed * level / size,
                        f"{loss}/r": -speed * level / size,
                    }
                    for speed in (1 / scales.time, 4 / scales.time)
                )
                noise = Term(instrument.process_noise.name, (new,))
                yield Proposal(
                    Program(slots, (*kept.terms, fill, drain, loss, noise)), parent, hints
                )


def hidden_variables(view: View) -> Iterator[Proposal]:
    """A variable is added only when other edits have stalled with something left unexplained."""
    scorer, language = view.scorer, view.scorer.language
    for parent in view.members:
        if len(parent.program.slots) > language.channels:
            smaller = Program(parent.program.slots[:-1], parent.program.terms)
            yield Proposal(edits.tidy(language, smaller), parent)
    if view.last_chance and view.wants_more:
        for parent in view.leaders[:2]:
            if len(parent.program.slots) < language.channels + HIDDEN_LIMIT:
                yield from _modes(scorer, parent)
                yield from _stores(scorer, parent)
