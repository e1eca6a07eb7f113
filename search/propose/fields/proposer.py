"""Proposals for fields and many objects.

A fit is dear, so the weak form tries the many subsets, and only its best few edits are scored.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from discover.evaluators.fields.scorer import MEMORY, FieldScorer
from discover.evaluators.fields.weak import Frame, Piece, WeakFields
from discover.evaluators.results import Scored
from discover.grammar import edits
from discover.grammar.module import Kind
from discover.grammar.modules.fields import FORGETTING, GROUPS, PAIRS, WITH_EXPONENT
from discover.grammar.program import Program, Term
from discover.search.propose.fields import frames as field_frames
from discover.search.propose.fields.guess import Guess, variants
from discover.search.records import Proposal, View

_ADDED, _SWAPPED = 3, 2
_DOUBTFUL_ERRORS = 10.0
_CORRELATED = 0.15
_MOST_CORRECTIONS = 3
_BARGAIN, _FEW_TESTS = 0.1, 40
_FEW_OBJECTS, _MOST_PAIRED = 4, 32
_ONE_BODY = ("rotation", "electric", "magnetic")
_LOCAL = ("square", "cube", "quartic", "cosine", "power")


@lru_cache(1)
def _weak(scorer: FieldScorer) -> WeakFields:
    return WeakFields(scorer)


def _settled(guess: Guess, sign_free: bool = False) -> tuple[Guess, float]:
    """Drives show only in the residuals of a first selection, so it is made again."""
    guess, nats = guess.selected(sign_free)
    for _ in range(3):
        before, (guess, nats) = guess.pieces, guess.refined().selected(sign_free)
        if set(guess.pieces) == set(before):
            break
    return guess, nats


def _grouped(guess: Guess, moving: Frame) -> list[Guess]:
    """The guess with its objects in groups, if they answer differently to some force."""
    weak, count, found = guess.weak, guess.weak.state[1].shape[-1], []
    if count < 2:
        return []
    wider, pool = guess.pool()
    forces = [
        weak.columns(guess.frame, piece, wider.inner)[-1]
        for piece in pool
        if piece[0].module in _ONE_BODY and len(piece) == 1
    ]
    if forces:
        found.append(field_frames.groups(weak, weak.response - weak.drift(guess.frame), forces))
    if moving and not weak.scorer.scene.fields and count <= _MOST_PAIRED:
        found.append(field_frames.pair_groups(weak, moving))
    return [
        replace(guess, frame=guess.frame | frame, inner={**guess.inner, **hints})
        for frame, hints in found
        if frame
    ]


@lru_cache(1)
def first_guesses(scorer: FieldScorer) -> list[Guess]:
    """The best program with an energy, and the best without if that comes near."""
    weak = _weak(scorer)
    if not weak.tests_used:
        return []
    moving = field_frames.velocities(weak)
    frame = moving | (field_frames.links(weak) if scorer.scene.fields else frozenset())
    frames = dict.fromkeys([frame, frozenset(term for term in frame if term.module != "stencil")])
    places = itertools.product(frames, field_frames.placements(weak, moving))
    tried = [Guess(weak, each | place, (), {}).selected() for each, place in places]
    found = [_settled(min(tried, key=lambda each: each[1])[0])]
    others = _grouped(found[0][0], moving)
    if not (scorer.scene.fields and found[0][0].pieces):  # forces that cancel gain little singly
        others.append(found[0][0].selected(price=_BARGAIN)[0])
    for j, channel in enumerate(scorer.scene.context):
        if channel.shape and len(values := scorer.setting.conditions[j]) > 1 and values[0] > 0:
            others.append(replace(found[0][0], frame=found[0][0].frame | {Term("inertia", (j,))}))
    found += [_settled(other) for other in others]
    best, nats = min(found, key=lambda each: each[1] + 10 * len(each[0].frame))
    if scorer.scene.fields and moving:
        return [best]
    starts = [Guess(weak, moving, (), {})]
    if weak.tests_used < _FEW_TESTS:
        starts.append(starts[0].selected(sign_free=True, price=_BARGAIN)[0])
    free, free_nats = min((_settled(s, sign_free=True) for s in starts), key=lambda each: each[1])
    mixed, mixed_nats = _settled(best, sign_free=True)
    return [best, *[free] * (free_nats < nats + 60), *[mixed] * (mixed_nats < min(nats, free_nats))]


def _proposal(guess: Guess, parent: Scored | None) -> Proposal:
    """New constants start from the weak form. The parent's fit is better for the rest, unless a
    term has gone whose work they must take over."""
    hints, program = guess.hints(), guess.program
    if parent:
        language = guess.weak.scorer.language
        program = program.edited(
            add=[t for t in parent.program.terms if language[t].kind is Kind.NOISE]
        )
        if (
            set(parent.program.terms) <= set(program.terms)
            and parent.fit.values[MEMORY] < _CORRELATED
        ):
            hints = {key: 0.0 if key.endswith("/k") else v for key, v in hints.items()}
            hints |= parent.fit.values
    return Proposal(program, parent, (hints,))


def _best(
    guess: Guess, pool: Sequence[Piece], options: Sequence[Sequence[Piece]], count: int
) -> list[Guess]:
    regression, known = guess.regression(pool), {*guess.pieces, *pool}
    usable = (o for o in options if known.issuperset(o) and set(regression.pieces).issuperset(o))
    ranked = sorted((guess.cost(regression, each), tuple(each)) for each in usable)
    return [replace(guess, pieces=pieces) for nats, pieces in ranked[:count] if nats < math.inf]


def _term_edits(guess: Guess, grow: bool) -> Iterator[Guess]:
    guess, pool = guess.pool()
    held = list(guess.pieces)
    fresh = [piece for piece in pool if all(piece[0] != own[0] for own in held)]
    yield from _best(guess, pool, [[*held, piece] for piece in fresh], _ADDED * grow)
    swaps = [
        [*(own for own in held if own != old), new]
        for old in held
        for new in (*fresh, *variants(guess.weak, old[0]))
        if new != old
    ]
    yield from _best(guess, pool, swaps, _SWAPPED)
    for power in (piece for piece in pool if piece[0].module in WITH_EXPONENT):
        kin = PAIRS if power[0].module in PAIRS else _LOCAL
        rest = [p for p in held if not (p[0].module in kin and p[0].site == power[0].site)]
        gone = [piece for piece in held if piece not in rest]
        if gone and gone != [power] and len(power) == max(map(len, gone)):
            other = replace(guess, pieces=(*rest, power)).refined()
            if len(gone) > 1 or other.solved()[1].nats < guess.solved()[1].nats + 10:
                yield other


def _object_edits(scorer: FieldScorer, parent: Scored) -> Iterator[Proposal]:
    """Put an object in a group, give a group its own mass, and take objects out or back in."""
    program, count = parent.program, scorer.survey.windows.objects.shape[-1]
    members = [term for term in program.terms if term.module == "member"]
    used = {term.site[1] for term in members}
    for term in (term for term in program.terms if term.module in ("member", "absent", "heavy")):
        emptied = term.module == "member" and sum(t.site[1] == term.site[1] for t in members) == 1
        heavy = [Term("heavy", term.site[1:])] * emptied
        yield Proposal(program.edited(drop=[term, *heavy]), parent)
    yield from (Proposal(program.edited(add=[Term("heavy", (group,))]), parent) for group in used)
    if parent.fit.values[MEMORY] < _CORRELATED or not 1 < count <= _FEW_OBJECTS:
        return
    spare = sorted(set(range(len(GROUPS))) - used)[:1]
    for i, group in itertools.product(set(range(count)) - {t.site[0] for t in members}, spare):
        yield Proposal(
            program.edited(add=[Term("member", (i, group)), Term("heavy", (group,))]), parent
        )


def _doubtful(parent: Scored, term: Term) -> bool:
    fit = parent.fit
    own = [c.key for c in parent.equations.constants if c.term == str(term) and c.linear]
    return all(abs(fit.values[key]) < _DOUBTFUL_ERRORS * fit.errors[key] for key in own)


def _edits(scorer: FieldScorer, parent: Scored, most_terms: int) -> Iterator[Proposal]:
    language, program = scorer.language, parent.program
    law = language.law(program)
    opened = [term for term in law if language[term].kind is not Kind.ENERGY]
    doubtful = [term for term in law if _doubtful(parent, term)]
    # False terms also go together: singly they take a round each, and the rest mop up for them.
    drops = [doubtful, opened * bool(scorer.latent_part_count(parent))]
    drops += [[term] for term in law if term in opened or term in doubtful]
    for drop in filter(None, drops):
        yield Proposal(edits.tidy(language, program.edited(drop=drop)), parent)
    noises = [term for term in program.terms if language[term].kind is Kind.NOISE]
    if noises or parent.fit.values[MEMORY] > _CORRELATED:
        for level in ([], *([Term("forgetting", (i,))] for i in range(len(FORGETTING)))):
            yield Proposal(program.edited(drop=noises).edited(add=level), parent)
    if noises:  # noise that holds up a damped motion hides the damping from the weak form
        for term in field_frames.uses(_weak(scorer), "damping", "friction"):
            hint = {f"{term}/k": 0.01 / scorer.survey.time}
            yield Proposal(program.edited(add=[term]), parent, (hint,))
    yield from _object_edits(scorer, parent)
    if _weak(scorer).tests_used:
        guess = Guess.of(_weak(scorer), program, parent.fit.values)
        for other in _term_edits(guess, len(guess.pieces) < most_terms):
            yield _proposal(other, parent)


def propose(view: View[FieldScorer]) -> Iterator[Proposal]:
    scorer = view.scorer
    if not view.leaders:
        yield Proposal(Program((), ()))
        yield Proposal(Program((), (Term("forgetting", (len(FORGETTING) - 1,)),)))
        yield from (_proposal(guess, None) for guess in first_guesses(scorer))
        return
    for trial in view.latest:  # a port that is stuck at zero is really the program without it
        scored = trial.scored
        if scored.fit.failure and scored.fit.values and scored.total_nats < trial.parent_nats - 1:
            zeros = {c.term for c in scored.equations.constants if not scored.fit.values[c.key]}
            smaller = scored.program.edited(
                drop=[t for t in scored.program.terms if str(t) in zeros]
            )
            yield Proposal(edits.tidy(scorer.language, smaller), scored)
    most = (
        max((len(guess.pieces) for guess in first_guesses(scorer)), default=0) + _MOST_CORRECTIONS
    )
    lawful = [member for member in view.members if member.equations.family != "none"]
    for parent in lawful[:1]:
        if parent is view.leaders[0] or view.leaders[0].equations.family == "none":
            yield from _edits(scorer, parent, most)
