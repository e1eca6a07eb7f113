"""Rank the terms of a field program in weak form, and start their constants there."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from discover.evaluators.fields.model import MASS, OF_GROUPS, TWO_SIDED, FieldModel
from discover.evaluators.fields.weak import Frame, Piece, Solution, WeakFields, WeakRegression
from discover.grammar.module import Kind
from discover.grammar.modules import fields as grammar
from discover.grammar.modules.couplings import distinct_maps
from discover.grammar.program import Program, Term
from discover.search.propose.fields.frames import uses

_COLUMN_NATS, _SHARE = 12.0, 0.02
"""A term of the first guess must gain this much for each column, and for each equation it is in."""
_MOST_TERMS = 16
_MOST_CONDITIONS = 6
_FREQUENCIES = 400
_ALL_AXES = ("trap", "friction")
"""Forces that are also tried along every axis at once."""


def _plain(weak: WeakFields, frame: Frame, sign_free: bool) -> Iterator[Term]:
    """Every term that makes sense on the frame, but for antennas."""
    scene, model = weak.scorer.scene, FieldModel(weak.scorer.setting, Program((), tuple(frame)))
    linked = {to for to, *_ in model.links()}
    speeds = set(range(len(scene.variables))) - set(model.velocity)
    positive = {f for f, z in enumerate(weak.state[0]) if scene.space.to_sites(z[0, ::7]).min() > 0}
    for term in uses(weak, *(module.name for module in weak.scorer.language.modules)):
        s, name = term.site, term.module
        if name in (*grammar.QUADRATIC, *grammar.DENSITIES):
            usable = linked.issuperset(s) and (name != "power" or s[0] in positive)
        elif name in grammar.ON_FIELDS:
            moved = {"electric": s[:1], "magnetic": s[:2]}.get(name, ())
            usable = bool(model.located) and speeds.issuperset(moved)
        elif name in ("rotation", "friction"):
            usable = speeds.issuperset(s)
        elif name in ("trap", "slope", *grammar.PAIRS):
            usable = bool(model.velocity) and (name in grammar.PAIRS or s[0] in model.velocity)
        elif name in ("forcing", "push"):
            usable = scene.is_field(scene.inputs[s[1]]) == (name == "forcing")
            usable &= name == "forcing" or s[0] in speeds  # a position's rate is its velocity
        elif name == "reaction":
            usable = sign_free and s[1] <= s[2] <= s[3] and (s[2] > 0 or not s[3])
        elif name in ("linear", "transport", "gain"):
            usable = sign_free and not (name == "linear" and s[3] and s[2] % 2 == 0)
        else:
            usable = name in ("damping", "diffusion", "drag")
        if usable:
            yield term


def variants(weak: WeakFields, term: Term) -> Iterator[Piece]:
    """The term alone, and with each context that varies as a factor or a condition."""
    yield (term,)
    scorer = weak.scorer
    on_objects = term.module in (*grammar.COUPLINGS, "trap", "slope", "friction", "push")
    for j, values in enumerate(scorer.setting.conditions):
        own = bool(scorer.scene.context[j].shape)
        if len(values) > 1 and (on_objects or not own):
            ways = distinct_maps(values)
            yield from ((term, Term("times", (j, way), (term,))) for way in ways)
            port = scorer.language[term].kind is Kind.PORT
            if port and not own and len(values) <= _MOST_CONDITIONS:
                yield (term, Term("each", (j,), (term,)))


@dataclass(frozen=True, eq=False)
class Guess:
    """A program as the weak form sees it."""

    weak: WeakFields
    frame: Frame
    pieces: tuple[Piece, ...]
    inner: Mapping[str, float]

    @staticmethod
    def of(weak: WeakFields, program: Program, values: Mapping[str, float]) -> "Guess":
        language, model = weak.scorer.language, FieldModel(weak.scorer.setting, program)
        pieces = tuple((t, *(m for m in program.terms if m.factors == (t,))) for t in model.law)
        frame = frozenset(program.terms).difference(*pieces)
        keys = {key for term in model.law for key in model.inner(term)}
        inner = {k: v for k, v in values.items() if k in keys or k.startswith(OF_GROUPS)}
        return Guess(
            weak, frozenset(t for t in frame if language[t].kind is Kind.FRAME), pieces, inner
        )

    @property
    def program(self) -> Program:
        terms = [term for piece in self.pieces for term in piece]
        placed = any(term.module in grammar.ON_FIELDS for term in terms)
        return Program((), (*(t for t in self.frame if placed or t.module != "located"), *terms))

    def regression(self, more: Sequence[Piece] = ()) -> WeakRegression:
        weak, pieces = self.weak, dict.fromkeys([*self.pieces, *more])
        pool = {piece: weak.columns(self.frame, piece, self.inner) for piece in pieces}
        return WeakRegression(weak, weak.response - weak.drift(self.frame), pool)

    def solved(self) -> tuple[WeakRegression, Solution]:
        regression = self.regression()
        return regression, regression.solve(regression.pieces)

    def pool(self, sign_free: bool = False) -> tuple["Guess", list[Piece]]:
        """Every piece that might be added, and this guess with their inner constants."""
        antennas, inner = self._antennas()
        terms = [*_plain(self.weak, self.frame, sign_free), *antennas]
        pieces = [piece for term in terms for piece in variants(self.weak, term)]
        return replace(self, inner={**inner, **self.inner}), pieces

    def _antennas(self) -> tuple[list[Term], dict[str, float]]:
        """For each field and source, the wave on which the residuals follow that source most."""
        weak, scene, w = self.weak, self.weak.scorer.scene, self.weak.scorer.survey.windows
        if not scene.fields:
            return [], {}
        regression, solution = self.solved()
        left = regression.residuals(solution)[: weak.split].copy().view(np.complex128)
        left = left.reshape(len(scene.fields), len(weak.modes), -1)
        left = left / (np.linalg.norm(left, axis=2, keepdims=True) + 1e-300)
        omegas = np.linspace(0, 0.5 * math.pi / weak.scorer.survey.step, _FREQUENCIES)[1:]
        sources = [u[:, 0] for u in w.inputs_at([0.0])] + [np.ones((*w.times.shape, 1))]
        sources.append(np.exp(1j * w.times[..., None] * omegas))
        number = {
            tuple(wave): n
            for n, wave in enumerate(scene.space.waves[: grammar.DRIVEN_MODES].tolist())
        }
        waves = np.array(
            [number.get(tuple(o), -1) for o in scene.space.orders[:, weak.modes].T.tolist()]
        )
        terms, inner = [], {}
        for place, source in enumerate(sources):
            if place < len(scene.inputs) and scene.inputs[place].shape:
                continue
            shapes = weak.tested(source + 0j)
            shapes = shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300)
            follows = np.abs(left @ shapes.T) ** 2 + np.abs(left @ shapes.conj().T) ** 2
            for field, table in enumerate(follows * (waves >= 0)[:, None]):
                mode, which = np.unravel_index(table.argmax(), table.shape)
                if waves[mode] >= 0:
                    terms.append(Term("antenna", (field, place, int(waves[mode]))))
                    inner[f"{terms[-1]}/omega"] = float(omegas[which])
        return terms, inner

    def refined(self) -> "Guess":
        """With each constant inside a term at its best, one at a time."""
        guess, model = self, FieldModel(self.weak.scorer.setting, self.program)
        neutral = self.weak.scorer.neutral(model)
        for key in dict.fromkeys(key for term in model.law for key in model.inner(term)):
            now = guess.inner.get(key, neutral[key])
            reach = 0.5 * math.pi / self.weak.scorer.survey.step / _FREQUENCIES
            bounds = {"s": (0.15 * now, 4 * now), "n": (-6.5, 6.5)}.get(
                key[-1], (now - reach, now + reach)
            )

            def nats(value: float, key: str = key, guess: Guess = guess) -> float:
                return min(
                    replace(guess, inner={**guess.inner, key: value}).solved()[1].nats, 1e300
                )

            options = {"xatol": 1e-5 * (bounds[1] - bounds[0]), "maxiter": 20}
            best = minimize_scalar(nats, bounds=bounds, options=options)  # type: ignore[call-overload]
            guess = replace(guess, inner={**guess.inner, key: float(best.x)})
        return guess

    def cost(
        self, regression: WeakRegression, pieces: Sequence[Piece], price: float = 1.0
    ) -> float:
        """The weak score with a price on each piece, high enough to keep out mere corrections."""
        language = self.weak.scorer.language
        return regression.solve(pieces).nats + price * sum(
            _COLUMN_NATS * (regression.width(p) + len(p) / 2)
            + _SHARE * regression.touched[p]
            + 20 * (language[p[0]].kind is Kind.RATE or p[0].module in grammar.WITH_EXPONENT)
            for p in pieces
        )

    def selected(self, sign_free: bool = False, price: float = 1.0) -> tuple["Guess", float]:
        """Add, drop and swap pieces while the priced weak score falls. Below the full price
        there are no antennas, which would soak up the motion of a short record."""
        guess, pool = self.pool(sign_free)
        regression = guess.regression([p for p in pool if price == 1 or p[0].module != "antenna"])
        held = [piece for piece in self.pieces if piece in regression.pieces]
        nats = self.cost(regression, held, price)
        for _ in range(3 * _MOST_TERMS):
            fresh = [p for p in regression.pieces if p not in held]
            adds = [[*held, p] for p in fresh if all(p[0] != h[0] for h in held)]
            drops = [[h for h in held if h != old] for old in held]
            swaps = (
                [*rest, new]
                for rest, new in itertools.product(drops, fresh)
                if all(new[0] != h[0] for h in rest)
            )
            bundles = (
                [p for p in fresh if p[0].module == name and not p[1:]] for name in _ALL_AXES
            )
            together = (
                [*rest, *bundle]
                for bundle, rest in itertools.product(bundles, [held, *drops])
                if all(new[0] != h[0] for new in bundle for h in rest)
            )
            for options in (drops + adds * (len(held) < _MOST_TERMS), swaps, together):
                scored = ((self.cost(regression, each, price), each) for each in options)
                best, pieces = min(scored, default=(math.inf, held))
                if best < nats - 1:
                    break
            else:
                break
            held, nats = pieces, best
        return replace(guess, pieces=tuple(held)), nats

    def hints(self) -> dict[str, float]:
        """Starting values. A coupling's two sides give its coefficient and the objects' mass."""
        model, solution = FieldModel(self.weak.scorer.setting, self.program), self.solved()[1]
        values, masses = dict(self.inner), []
        for (term, *_), found in solution.coefficients.items():
            values |= zip(model.linear(term), found.tolist(), strict=False)
        for (term, *_), found in solution.coefficients.items():
            if term.module in TWO_SIDED and found[-1]:
                stiffness = (
                    values.get(f"square({term.site[-1]})/k", 1) if term.module == "electric" else 1
                )
                masses.append(abs(found[0] * stiffness / found[-1]))
        return values | ({MASS: float(np.median(masses))} if masses and all(masses) else {})
