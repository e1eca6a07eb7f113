"""Proposals for fields and many objects.

A fit is dear, so the weak form tries the many subsets, and only its best few edits are scored.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from discover.evaluators.fields.scorer import MEMORY, SYSTEMATIC, FieldScorer
from discover.evaluators.fields.windows import jumps
from discover.evaluators.results import Scored
from discover.grammar import edits
from discover.grammar.errors import DiscoverError
from discover.grammar.fields.frames import ENDS, FORGETTING, GROUPS, STENCILS, SWITCHES
from discover.grammar.module import Kind
from discover.grammar.program import Program, Term
from discover.search.propose.fields.ends import MEASURED, bent, given_ends
from discover.search.propose.fields.first import FirstLook
from discover.search.propose.fields.formulas import with_formulas
from discover.search.propose.fields.guess import FINE, IN_WEAK_FORM, Guess
from discover.search.propose.fields.library import (
    ENERGETIC,
    SIGN_FREE,
    Subsets,
    options,
    series,
    uses,
)
from discover.search.propose.fields.spelling import without_ports
from discover.search.records import Proposal, View

_ADDED, _SWAPPED, _BENT = 3, 2, 2
_DOUBTFUL_ERRORS = 10.0
_CORRELATED = 0.15
_MOST_CORRECTIONS = 3
_FEW_OBJECTS = 4
_PLAUSIBLE = 1.5
_PROMISING_NATS = 2.0
_ENDS = tuple(end.name for end in ENDS)

_look = lru_cache(1)(FirstLook)


def _proposal(guess: Guess, parent: Scored) -> Proposal:
    """New constants start from the weak form. The parent's fit is better for the rest, unless a
    term has gone whose work they must take over."""
    hints, language = guess.hints(), guess.weak.scorer.language
    rig = (t for t in parent.program.terms if language[t].kind is Kind.NOISE)
    program = guess.program.edited(add=[t for t in rig if t.module not in IN_WEAK_FORM])
    if set(parent.program.terms) <= set(program.terms) and parent.fit.values[MEMORY] < _CORRELATED:
        hints = {key: 0.0 if key.endswith("/k") else v for key, v in hints.items()}
        hints |= parent.fit.values
    return Proposal(program, parent, (hints,))


def _term_edits(look: FirstLook, guess: Guess, grow: bool, misses: bool) -> Iterator[Guess]:
    """Those that the weak form expects to gain, and on small data a few more."""
    contents, model = look.contents, guess.model
    kinds = {*ENERGETIC} if model.links or model.velocities else set()
    kinds |= set() if contents.variables and kinds else {*SIGN_FREE}
    guess = guess if model.links or model.velocities else without_ports(guess)
    bent = series(guess) if look.effort else []
    rare = bool(misses or bent) and not (contents.variables or look.has_few_sensors)
    subsets = Subsets(guess, options(guess, sorted(kinds), rare))
    swaps = [each for old in guess.pieces for each in subsets.additions(3, [old])]
    swaps += [each.refined() for each in subsets.additions(6, bent)] if bent else []
    for count, found in ((_ADDED * grow, subsets.additions(6)), (_SWAPPED, swaps)):
        distinct = {each.pieces: each for each in found if {*each.pieces} != {*guess.pieces}}
        ranked = sorted(distinct.values(), key=lambda each: each.cost)[:8]
        ranked = sorted((each.refined() for each in ranked), key=lambda each: each.cost)
        for place, each in enumerate(ranked[: count and max(count, look.effort)]):
            grown = len(each.pieces) > len(guess.pieces)
            hope = guess.solution.nats - each.solution.nats - (_PROMISING_NATS if grown else -12)
            if each.cost < guess.cost or (
                place < look.effort and (hope > 0 or misses) and each.cost < math.inf
            ):
                yield each
                if (pruned := each.pruned()) is not each and len(pruned.pieces) < len(guess.pieces):
                    yield pruned


def _object_edits(scorer: FieldScorer, parent: Scored) -> Iterator[Proposal]:
    """Put an object in a group, give a group its own mass, and take objects out or back in."""
    program, count = parent.program, scorer.survey.windows.count
    members = [term for term in program.terms if term.module == "member"]
    used = {term.site[1] for term in members}
    for term in (term for term in program.terms if term.module in ("member", "absent", "heavy")):
        emptied = term.module == "member" and sum(t.site[1] == term.site[1] for t in members) == 1
        heavy = [Term("heavy", term.site[1:])] * emptied
        yield Proposal(program.edited(drop=[term, *heavy]), parent)
    yield from (Proposal(program.edited(add=[Term("heavy", (group,))]), parent) for group in used)
    if (
        parent.fit.values[MEMORY] < _CORRELATED
        or not 1 < count <= _FEW_OBJECTS
        or not scorer.misses(parent)
    ):
        return
    spare = sorted(set(range(len(GROUPS))) - used)[:1]
    for i, group in itertools.product(set(range(count)) - {t.site[0] for t in members}, spare):
        yield Proposal(
            program.edited(add=[Term("member", (i, group)), Term("heavy", (group,))]), parent
        )


def _rig_edits(look: FirstLook, parent: Scored, correlated: bool) -> Iterator[Proposal]:
    """Other ends, another stencil, zeros, and process noise."""
    program, scorer = parent.program, look.scorer

    def having(*names: str) -> list[Term]:
        return [term for term in program.terms if term.module in names]

    beam = having("clamped", "free")
    for margin in ([], *([term] for term in uses(look.weak(), "margin"))) if beam else ():
        yield Proposal(program.edited(drop=having("margin")).edited(add=margin), parent)
    for axis, closures in () if beam else look.closures.items():
        own = [t for t in having(*_ENDS) if t.site[1] == axis]
        own += [t for t in having("margin") if t.site[0] == axis]
        own += [term for place, term in given_ends(scorer).items() if place[1] == axis]
        if not own and not correlated:  # through noise, ends may only seem to join
            closures = [c for c in closures[:1] if c.doubt < _PLAUSIBLE and scorer.survey.bridged]
        elif not own and not scorer.survey.walls[axis]:
            closures = closures[:1]
        count = look.effort + 1
        likely = [
            c for c in closures if c.terms != {*own} and c.doubt < MEASURED * (1 + correlated)
        ]
        given = [c for c in closures if c.is_measured]
        for closure in likely[:count] + given * (correlated and scorer.misses(parent)):
            hints = {**closure.hints, **parent.fit.values}
            yield Proposal(program.edited(drop=own).edited(add=closure.terms), parent, (hints,))
        if scorer.scene.may_close(axis) and own and all(t.module == "measured" for t in own):
            yield Proposal(program.edited(drop=own), parent)
    for term in having("stencil", "zeros", "places", "onset") if look.effort else ():
        yield Proposal(program.edited(drop=[term]), parent)
    if correlated and look.has_few_sensors and scorer.model(program).ends:
        yield Proposal(program.edited(add=uses(look.weak(), "places")), parent)
    unexplained = correlated or having("forgetting") or look.has_few_rows
    if look.effort and unexplained and parent.equations.family == "rates":
        first, last = scorer.dataset.time_range
        for term in () if having("inertial") else uses(look.weak(), "onset"):
            hint = {term.key("c"): first + (last - first) / 8, term.key("w"): (last - first) / 8}
            yield Proposal(program.edited(add=[term]), parent, (hint,))
    if correlated and look.contents.fields and not scorer.scene.amplitudes:
        plain = program.edited(drop=having("stencil"))
        yield Proposal(plain.edited(add=[Term("stencil", (len(STENCILS) - 1,))]), parent)
    for j, channel in enumerate(scorer.scene.inputs):
        own = [term for term in having("switching") if term.site[0] == j]
        values = (run.inputs[channel.name] for run in scorer.survey.scored.whole)
        if not channel.shape and any(jumps(each[:, None]).any() for each in values):
            for share in ([], *([Term("switching", (j, i))] for i in range(len(SWITCHES)))):
                yield Proposal(program.edited(drop=own).edited(add=share), parent)
    if (noises := having("forgetting")) or (correlated and scorer.misses(parent)):
        # With a velocity that is not measured, the most noise would follow any smooth motion.
        levels = range(len(FORGETTING) - bool(having("inertial", "coasting")))
        for level in ([], *([Term("forgetting", (i,))] for i in levels)):
            yield Proposal(program.edited(drop=noises).edited(add=level), parent)
    # The weak form cannot see a slight damping, nor one against which noise holds up the motion.
    if noises or (correlated and parent.equations.family == "H" and scorer.misses(parent)):
        for term in uses(look.weak(), "damping", "friction"):
            hint = {term.key("k"): 0.01 / scorer.survey.time}
            with contextlib.suppress(DiscoverError):
                yield Proposal(scorer.model(program.edited(add=[term])).program, parent, (hint,))


def _doubtful(scorer: FieldScorer, parent: Scored, term: Term) -> bool:
    """Whether it is near zero, or moves the fields about as little as a solver's error does."""
    fit, survey = parent.fit, scorer.survey
    channels = zip(scorer.scene.observed, survey.motions, strict=True)
    motion = max(own / fit.values[f"noise/{channel.name}"] ** 2 for channel, own in channels)
    values = scorer.values_scored / len(scorer.scene.observed)
    slight = math.sqrt(3 * scorer.least_share(parent.program, [term]) * motion * values)
    own = [c.key for c in parent.equations.constants if c.term == str(term) and c.linear]
    return all(abs(fit.values[k]) < max(_DOUBTFUL_ERRORS, slight) * fit.errors[k] for k in own)


def _edits(look: FirstLook, parent: Scored, most_terms: int, first: bool) -> Iterator[Proposal]:
    scorer, language, program = look.scorer, look.scorer.language, parent.program
    law, correlated = language.law(program), parent.fit.values[MEMORY] > _CORRELATED
    weak = look.weak_for(program)
    guess = Guess.of(weak, program, parent.fit.values)
    opened = [term for term in law if language[term].kind is not Kind.ENERGY]
    doubtful = [term for term in law if _doubtful(scorer, parent, term)]
    mopping = opened * (parent.fit.values[MEMORY] > SYSTEMATIC and scorer.misses(parent))
    # False terms also go together: singly they take a round each, and the rest mop up for them.
    drops = [doubtful, mopping * (opened != law), *([t] for t in law if t in (*mopping, *doubtful))]
    for drop in filter(None, drops):
        smaller = edits.tidy(language, program.edited(drop=drop))
        other = look.respelled(Guess.of(weak, smaller, parent.fit.values))
        kept = set(language.law(other.program)) <= set(law)
        yield Proposal(smaller, parent) if kept else _proposal(other, parent)
    yield from _rig_edits(look, parent, correlated)
    yield from _object_edits(scorer, parent)
    misses = correlated and scorer.misses(parent)
    for other in look.rivals(guess, each=2) if misses and first and weak.count else ():
        yield _proposal(look.respelled(other), parent)
    for other in (
        _term_edits(look, guess, len(guess.pieces) < most_terms, misses) if weak.count else ()
    ):
        yield _proposal(look.respelled(other), parent)


def _formulas(look: FirstLook, parent: Scored, wanted: Callable[[], bool]) -> Iterator[Proposal]:
    """A velocity that was not measured may itself only stand in for a formula."""
    scorer, contents = look.scorer, look.contents
    local = not (contents.variables or scorer.scene.amplitudes or look.has_few_sensors)
    if not local or "formula" in scorer.language.knowledge.forbidden_modules:
        return
    guesses = [Guess.of(look.weak_for(parent.program), parent.program, parent.fit.values)]
    if guesses[0].weak.hidden and (
        scorer.misses(parent) or scorer.model(parent.program).forgetting
    ):
        plain = tuple((Term("linear", (f, f, 2, 0)),) for f in range(len(contents.fields)))
        guesses.append(Guess(look.weak(), frozenset(), plain, {}, FINE))
    for guess in (each for each in guesses if each.pieces and each.weak.count):
        for other in with_formulas(guess, wanted):
            yield _proposal(look.respelled(other), parent)


def _enclosed(
    look: FirstLook, starts: Sequence[tuple[Program, Mapping[str, float]]]
) -> Iterator[Proposal]:
    """Each law between the likeliest ends."""
    for program, hints in starts:
        model, closures = look.scorer.model(program), look.surroundings()
        if 4 in model.orders and len(look.contents.axes) == len(look.contents.fields) == 1:
            likely = look.closures[0][:_BENT] if any(each.terms for each in closures) else []
            beams = [each for own in likely for each in bent(own, bool(model.velocities))]
            closures = beams + [each for each in closures if not (each.terms and model.velocities)]
        for closure in closures:
            yield Proposal(program.edited(add=closure.terms), None, ({**closure.hints, **hints},))


def _first(look: FirstLook) -> Iterator[Proposal]:
    programs = look.scorer.language.knowledge.programs
    own = [(law, Guess.of(look.weak_for(law), law, {}).started().hints()) for law in programs]
    guesses = look.guesses + (look.rarer if look.effort else [])
    yield from _enclosed(look, [*own, *((guess.program, guess.hints()) for guess in guesses)])


def _proposals(view: View[FieldScorer]) -> Iterator[Proposal]:
    scorer = view.scorer
    if not view.leaders:
        yield Proposal(Program((), ()))
        yield Proposal(Program((), (Term("forgetting", (len(FORGETTING) - 1,)),)))
        yield from _first(_look(scorer))
        return
    for trial in view.latest:  # a port that is stuck at zero is really the program without it
        scored = trial.scored
        if scored.fit.failure and scored.fit.values and scored.total_nats < trial.parent_nats - 1:
            zeros = {
                c.term
                for c in scored.equations.constants
                if c.linear and not scored.fit.values[c.key]
            }
            smaller = scored.program.edited(
                drop=[t for t in scored.program.terms if str(t) in zeros]
            )
            yield Proposal(edits.tidy(scorer.language, smaller), scored)
    look, second = _look(scorer), all(trial.round == 0 for trial in view.latest)
    most = max((len(guess.pieces) for guess in look.guesses), default=0) + _MOST_CORRECTIONS
    fitted = (t.scored for t in view.latest if not t.scored.fit.failure)
    lawful = (scored for scored in fitted if scored.equations.family != "none")
    if view.last_chance:
        yield from _formulas(look, view.leaders[0], view.wanted)
    if (parent := view.leaders[0]).equations.family == "none":  # a law may yet overtake it
        parent = min(lawful, key=lambda scored: scored.total_nats, default=parent)
    elif parent not in view.members:
        return
    if second:
        yield from _enclosed(look, [(guess.program, guess.hints()) for guess in look.rarer])
    if parent.equations.family != "none":
        yield from _edits(look, parent, most, second)


def _levelled(scorer: FieldScorer, proposal: Proposal) -> Proposal:
    """With the level to which a field decays, where its sensors' zeros could stand in for that."""
    program, (hints,) = proposal.program, proposal.hints
    for f in (term.site[0] for term in program.terms if term.module == "zeros"):
        decay, source = Term("damping", (f,)), Term("reaction", (f, 0, 0, 0))
        held = {decay, source, Term("inertial", (f,))}.intersection(program.terms)
        if held == {decay} and not scorer.language.knowledge.forbids(source):
            rate = hints.get(decay.key("k"), 0.0)
            hints = {source.key("k"): rate * scorer.survey.windows.samples[f].min(), **hints}
            program = program.edited(add=[source])
    return replace(proposal, program=program, hints=(hints,))


def propose(view: View[FieldScorer]) -> Iterator[Proposal]:
    return (_levelled(view.scorer, proposal) for proposal in _proposals(view))
