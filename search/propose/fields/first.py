"""The first guesses at a field program, from the weak form alone."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from discover.evaluators.fields.scorer import FieldScorer
from discover.evaluators.fields.weak import Frame, Piece, WeakFields
from discover.grammar.expr import Expr
from discover.grammar.fields.calculus import orders
from discover.grammar.fields.frames import MOST_SENSORS, STENCILS
from discover.grammar.module import Kind
from discover.grammar.program import Program, Term
from discover.search.propose.fields import frames
from discover.search.propose.fields.ends import Closure, closures, given_ends
from discover.search.propose.fields.guess import FINE, ROUGH, Guess
from discover.search.propose.fields.library import (
    ENERGETIC,
    SIGN_FREE,
    Subsets,
    from_the_usual,
    is_usual,
    options,
    selected,
    series,
)
from discover.search.propose.fields.spelling import respelled

_ONE_BODY = ("rotation", "electric", "magnetic")
_MOST_PAIRED, _FEW_ROWS = 32, 8
_KEPT = ("inertial", "zeros")
_NEAR_NATS, _RIVAL_NATS, _DEARER = 60.0, 40.0, 4.0
_MANY_TERMS = 3
"""In one equation. More than this may only be imitating a rarer term."""
_FAILS = 0.03
"""A first-order law that leaves this much of a rate may lack a velocity."""


def _is_directed(guess: Guess, piece: Piece) -> bool:
    """Whether a term tells one way along an axis from the other."""
    pushes = guess.weak.model([*guess.frame, *piece]).pushes[piece[0]].values()
    return any(order % 2 for rate in pushes for order in orders(rate))


def _keeps_up(rival: Guess, guess: Guess) -> bool:
    """Whether it explains nearly as much. A law that is plainly wrong is the dearest to fit."""
    return bool(rival.unexplained.max() < 5 * max(guess.unexplained.max(), 0) + _FAILS)


class FirstLook:
    """What the weak form and the outermost sites say of one scorer's data."""

    def __init__(self, scorer: FieldScorer) -> None:
        self.scorer, self.contents = scorer, scorer.scene.contents
        self._weak: dict[frozenset[Expr], WeakFields] = {}
        self._tried: list[tuple[Guess, Sequence[Kind]]] = []
        survey = scorer.survey
        size = len(scorer.scene.fields) * survey.space.modes + survey.windows.objects[:, 0, 0].size
        size *= scorer.rows_scored
        self.effort = 5 if size < 12_000 else 2 if size < 80_000 else 0
        """How many edits of each kind are worth a fit, though the weak form promises no gain."""

    @cached_property
    def _required(self) -> tuple[Piece, ...]:
        language = self.scorer.language
        return tuple((term,) for term in language.law(Program((), language.knowledge.required)))

    def weak(self, hidden: frozenset[Expr] = frozenset()) -> WeakFields:
        if hidden not in self._weak:
            self._weak[hidden] = WeakFields(self.scorer, hidden)
        return self._weak[hidden]

    def weak_for(self, program: Program) -> WeakFields:
        model = self.scorer.model(program)
        seen = (*self.contents.fields, *self.contents.variables)
        return self.weak(frozenset(x for x, v in model.velocities.items() if v not in seen))

    @cached_property
    def links(self) -> Frame:
        return frames.links(self.weak()) if self.contents.fields else frozenset()

    def respelled(self, guess: Guess) -> Guess:
        unlinked = any(leaf.op == "field" for leaf in guess.weak.hidden)
        return respelled(guess, frozenset() if unlinked else self.links)

    def _is_given(self, axis: int) -> bool:
        return any(place[1] == axis for place in given_ends(self.scorer))

    def _has_ends(self, axis: int) -> bool:
        return bool(self.scorer.survey.walls[axis]) or self._is_given(axis)

    @cached_property
    def closures(self) -> dict[int, list[Closure]]:
        """For each axis that may have ends."""
        survey = self.scorer.survey
        axes = (
            i
            for i, stirs in enumerate(survey.stirs)
            if self._has_ends(i) or (self.effort and stirs)
        )
        return {axis: closures(self.scorer, axis) for axis in axes}

    def _stencilled(self, guess: Guess) -> Guess:
        """With the finite differences that explain its rates best, if any do."""
        if not self.contents.fields or self.scorer.scene.amplitudes or not guess.pieces:
            return guess
        fine = replace(guess, tolerance=FINE)
        stencils = [Term("stencil", (i,)) for i in range(len(STENCILS))]
        others = [
            replace(fine, frame=guess.frame | {t}) for t in stencils[::-1] if t not in guess.frame
        ]
        # For even derivatives two stencils are the same, and the first is the plainer.
        best = min(others, key=lambda g: round(replace(g, tolerance=ROUGH).pruned().cost, 2))
        gains = best.solution.nats < fine.solution.nats - 30 - 0.05 * len(guess.weak.response)
        shorter = replace(best, tolerance=ROUGH).pruned()
        fewer = len(shorter.pieces) < len(guess.pieces) and shorter.cost < guess.cost
        return shorter if gains or fewer else guess

    def _settled(self, guess: Guess, kinds: Sequence[Kind]) -> Guess:
        """The best of the common terms."""
        if self.has_few_sensors:  # a drive of every shape would fit so few
            return selected(guess, [kind for kind in kinds if kind is not Kind.DRIVE])
        guess = selected(guess, kinds)
        if (other := self._stencilled(guess)) is not guess:
            guess = selected(other, kinds)
        self._tried.append((guess, kinds))
        return guess

    @cached_property
    def rarer(self) -> list[Guess]:
        """Where the common terms leave something or are many, the best of all terms. This search
        is dear, so on large data the first guesses are scored before it."""
        if not self.contents.fields or self.contents.variables or not self._tried:
            return []
        least, found = min(guess.unexplained.max() for guess, _ in self._tried), list[Guess]()
        for guess, kinds in self._tried:
            plain = (each.unexplained.max() for each in found if not each.weak.hidden)
            if guess.weak.hidden and min(plain, default=1) < ROUGH:
                continue  # its square would fit as well, with many more terms
            left, count = guess.unexplained.max(), len(guess.weak.channels)
            long = len(guess.pieces) > _MANY_TERMS * count or (self.effort and series(guess))
            near = left < 10 * max(least, ROUGH) or (kinds == SIGN_FREE and not guess.weak.hidden)
            hopeful = near and (self.effort or left < 0.9 or least >= 0.9)
            if hopeful and (long or (least > ROUGH / 3 and left > ROUGH / 3)):
                found.append(selected(guess, kinds, rare=True))
        found += [each for guess in found for each in self.rivals(guess, _RIVAL_NATS)]
        reach = {g.weak: min(o.cost for o in found if o.weak is g.weak) + _NEAR_NATS for g in found}
        return [self.respelled(g) for g in found if g.pieces and g.cost < reach[g.weak]]

    def _grouped(self, guess: Guess) -> Iterator[Guess]:
        """The guess with its objects in groups, if they answer differently to some force."""
        weak, found = guess.weak, []
        if weak.windows.count < 2:
            return
        choices = options(replace(guess, pieces=()), ENERGETIC, False, antennas=False)
        forces = [
            o.columns[-1] for o in choices if o.piece[0].module in _ONE_BODY and not o.piece[1:]
        ]
        if forces:
            found.append(frames.groups(weak, guess.regression.table[0], forces))
        if (
            guess.model.velocities
            and not self.contents.fields
            and weak.windows.count <= _MOST_PAIRED
        ):
            found.append(frames.pair_groups(weak, guess.model))
        for frame, hints in found:
            if frame:
                yield replace(guess, frame=guess.frame | frame, inner={**guess.inner, **hints})
        for j, values in enumerate(weak.scorer.setting.extents.conditions):
            if self.contents.contexts[j].op == "property" and len(values) > 1 and values[0] > 0:
                yield replace(guess, frame=guess.frame | {Term("inertia", (j,))})

    def _on(self, weak: WeakFields, frame: Frame) -> list[Guess]:
        """The best program with an energy and the best without, as far as they come near."""
        if not weak.count:
            return []
        pieces = self._required
        empty, found = Guess(weak, frame, pieces, {}).started(), []
        links = frozenset() if any(x.op == "field" for x in weak.hidden) else self.links
        if links or empty.model.velocities:
            places = frames.placements(weak, empty.model)
            tried = [replace(empty, frame=frame | links | place) for place in places]
            start = (
                min((selected(g, ENERGETIC) for g in tried), key=lambda g: g.cost)
                if tried[1:]
                else tried[0]
            )
            best = self._settled(start, ENERGETIC)
            afresh = (
                g if self.contents.fields else replace(g, pieces=pieces)
                for g in self._grouped(best)
            )
            others = [self._settled(other, ENERGETIC) for other in afresh]
            found.append(min([best, *others], key=lambda guess: guess.cost))
        if not (self.contents.fields and any(x.op == "object" for x in empty.model.velocities)):
            found.append(self._settled(empty, SIGN_FREE))
            if found[1:] and self.contents.variables:
                found.append(selected(found[0], (*ENERGETIC, *SIGN_FREE)))
        least = min(guess.cost for guess in found)
        reach = _NEAR_NATS + 0.1 * self.effort * weak.trust * len(weak.response)
        return sorted((g for g in found if g.cost < least + reach), key=lambda guess: guess.cost)

    def _second_order(self, first: Guess | None, frame: Frame) -> list[Guess]:
        """With a velocity for what no first-order law explains."""
        weak, contents = self.weak(), self.contents
        paired = {contents.variables[i] for t in frame if t.module == "velocity" for i in t.site}
        left = first.unexplained if first else np.ones(len(weak.channels))
        long = first and len(first.pieces) > _MANY_TERMS * len(left) and left.max() > 5 * ROUGH
        long = long or not (first and first.pieces)
        moving = zip(weak.channels, left, self.scorer.survey.moving, strict=True)
        failing = {x for x, share, moves in moving if moves and (share > _FAILS or long)}
        failing = {x for x in failing if (x.op == "object") == bool(contents.variables)}
        if paired or not failing:
            return []
        if contents.variables:
            terms = [Term("coasting", (i,)) for i in range(len(contents.variables))]
            return self._on(self.weak(frozenset(contents.variables)), frame.union(terms))
        terms = [Term("inertial", (contents.fields.index(f),)) for f in failing]
        return self._on(self.weak(frozenset(failing)), frame.union(terms))

    def _bolder(self, guess: Guess) -> list[Guess]:
        """The weak form sees less than the exact score does. So where it leaves only noise, terms
        come at a lower price. Otherwise another law may explain the last few percent."""
        kinds = ENERGETIC if guess.model.densities or guess.model.variables else SIGN_FREE
        noisy = guess.unexplained.max() < 0 or not guess.pieces
        if self.has_few_sensors:
            return []
        other = selected(replace(guess, tolerance=FINE), kinds, share=0.4 if noisy else 2.0)
        edit = len({*other.pieces} - {*guess.pieces}) < 2 and guess.pieces
        return [] if edit or len(other.pieces) > len(guess.pieces) + 3 else [other]

    def rivals(self, guess: Guess, reach: float = math.inf, each: int = 1) -> list[Guess]:
        """The best laws of each short length, as far as they come within `reach` of a guess."""
        fields, setting = len(self.contents.fields), self.scorer.setting
        if not (self.effort and fields) or self.contents.variables:
            return []
        frame = frozenset(term for term in guess.frame if term.module in _KEPT)
        kinds = [Kind.ENERGY, Kind.PORT] if guess.weak.hidden else [Kind.RATE]
        bare, found = replace(guess, frame=frame, pieces=self._required), []
        for rare in {False, any(setting.module(term).rare for term, *_ in guess.pieces)}:
            choices = [o for o in options(bare, kinds, rare) if not o.inner]
            found += [from_the_usual(bare, choices, 0.3)] if rare else []
            # A steady front hides every other law behind mere drift, so one search is without it.
            undirected = [o for o in choices if not _is_directed(guess, o.piece)]
            for own in (choices, undirected):
                found += Subsets(bare, own, 0.3, guess.solution).front(
                    _MANY_TERMS * fields + 1, each
                )
        near = {g.pieces: g for g in (g.pruned(0.1) for g in found) if g.cost < guess.cost + reach}
        ranked = sorted((g for g in near.values() if _keeps_up(g, guess)), key=lambda g: g.cost)
        plain = [g for g in ranked if not any(_is_directed(g, piece) for piece in g.pieces)]
        return ranked[: each * self.effort] + plain[: each + 1]

    def _plainest(self, frame: Frame) -> Iterator[Guess]:
        """Diffusion, also from a source that follows an input, and waves. A few sensors say too
        little for the weak form to rule them out."""
        places = range(len(self.contents.fields))
        plain = Guess(self.weak(), frame, tuple((Term("diffusion", (f,)),) for f in places), {})
        yield plain
        if self.contents.inputs:
            usual = [o.piece for o in options(replace(plain, pieces=()), [Kind.RATE], False)]
            usual = [piece for piece in usual if is_usual(piece[0]) and not piece[1:]]
            yield selected(replace(plain, pieces=tuple(usual)), [Kind.DRIVE], rare=True)
        frame = frame.union(Term("inertial", (f,)) for f in places)
        weak = self.weak(frozenset(self.contents.fields))
        yield Guess(weak, frame, tuple((Term("gradient", (f,)),) for f in places), {})

    def _growing(self, frame: Frame) -> Iterator[Guess]:
        """Densities that spread and grow to a limit, which a few snapshots hardly show the weak
        form."""
        nonnegative = self.scorer.setting.extents.nonnegative
        places = [f for f, field in enumerate(self.contents.fields) if field in nonnegative]
        for name, site in (("diffusion", lambda f: (f,)), ("spreading", lambda f: (f, f, f))):
            terms = [
                (Term(name, site(f)), Term("linear", (f, f, 0, 0)), Term("reaction", square))
                for f in places
                for square in [(f, 0, f + 1, f + 1)]
            ]
            yield Guess(self.weak(), frame, tuple((t,) for own in terms for t in own), {})

    @property
    def has_few_rows(self) -> bool:
        return self.scorer.survey.rows < _FEW_ROWS

    @cached_property
    def has_few_sensors(self) -> bool:
        spans = self.contents.spans
        return (
            len(spans) == 1 and spans[0].sites <= MOST_SENSORS and not self.scorer.scene.amplitudes
        )

    @cached_property
    def guesses(self) -> list[Guess]:
        """The shortest first."""
        required = self.scorer.language.knowledge.required
        inertial = frozenset(term for term in required if term.module == "inertial")
        weak, found = self.weak_for(Program((), tuple(inertial))), list[Guess]()
        moving = frames.velocities(weak) | inertial
        zeros = frozenset(Term("zeros", (f,)) for f in range(len(self.contents.fields)))
        for frame in [moving, *[moving | zeros] * self.has_few_sensors]:
            own = self._on(weak, frame)
            left = float(own[0].unexplained.max()) if own else 1.0
            others = [] if self._required else self._second_order(own[0] if own else None, frame)
            others = [g for g in others if g.unexplained.max() < max(left, 0) / 2 or not own]
            own = others + own * (not others or left < 0.5)
            for guess in own:
                found += [g for g in (guess, guess.pruned(_DEARER)) if _keeps_up(g, guess)]
                found += self._bolder(guess) if self.effort or not guess.pieces else ()
            for guess in own[:1]:  # where the best leaves more than noise, no law is ruled out
                found += self.rivals(
                    guess, math.inf if guess.unexplained.max() > ROUGH else _RIVAL_NATS
                )
            if weak.count and not self._required:
                found += self._plainest(frame) if self.has_few_sensors else ()
                found += self._growing(frame) if self.has_few_rows else ()
        spelt = (self.respelled(guess) for guess in found if guess.pieces or guess.model.velocities)
        distinct = {
            guess.program: guess for guess in spelt if guess.pieces or guess.model.variables
        }
        # Between a few sensors, a third derivative cannot be followed.
        able = (g for g in distinct.values() if not (self.has_few_sensors and 3 in g.model.orders))
        return sorted(able, key=lambda guess: len(guess.pieces))

    def surroundings(self) -> list[Closure]:
        """The ends to start with: the likeliest, and rings wherever the fields join. With few
        sensors, the outermost ones as inputs."""
        survey, found = self.scorer.survey, {}
        joins = [
            own
            or bool(
                self.effort
                and survey.scene.may_close(axis)
                and self.closures[axis][0].is_measured
                and not self.has_few_sensors
            )
            for axis, own in enumerate(survey.joins)
        ]
        place = next(
            (i for each in self.closures.values() for i, c in enumerate(each) if c.is_measured), 0
        )
        for ring in (True, False):
            own = [
                each[place * self.has_few_sensors]
                for axis, each in self.closures.items()
                if self._has_ends(axis) and (self._is_given(axis) or not (ring and joins[axis]))
            ]
            terms = frozenset(itertools.chain.from_iterable(each.terms for each in own))
            hints = {key: value for each in own for key, value in each.hints.items()}
            found[terms] = Closure(terms, hints, 0.0)
        return [*found.values()]
