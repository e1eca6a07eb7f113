"""A field program as the weak form sees it: its price, its inner constants and its starts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.weak import (
    Frame,
    Inner,
    Piece,
    Solution,
    WeakFields,
    WeakRegression,
)
from discover.evaluators.prior import Prior, parameter_nats
from discover.grammar.fields.frames import LINKS
from discover.grammar.fields.system import MASS, FieldModel
from discover.grammar.module import Kind
from discover.grammar.program import Program, Term

ROUGH, FINE = 1e-3, 1e-5
"""The share of a rate's variance that a first guess, and an edit, need not explain."""
_OCCAM_NATS = 4.0
"""About what the exact score charges for a constant's precision."""
_SHARE = 0.02
"""What a term of a first guess must gain in each equation that it is in."""
_STEPS, _MOST_STARTS = 8, 18
IN_WEAK_FORM = ("stencil", "zeros")
"""The parts of the experiment that the weak form sees."""


def starts_of(model: FieldModel, term: Term) -> list[Inner]:
    """A coarse grid of the constants that are the term's alone."""
    own = [c for c in model.inner(term) if c.term == str(term)]
    prior, grid = Prior(own), itertools.product(*(c.starts for c in own))
    return [
        prior.named(prior.values(np.array(theta, float)))
        for theta in itertools.islice(grid, _MOST_STARTS)
    ]


@dataclass(frozen=True, eq=False)
class Guess:
    weak: WeakFields
    frame: Frame
    pieces: tuple[Piece, ...]
    inner: Inner
    tolerance: float = ROUGH

    @staticmethod
    def of(weak: WeakFields, program: Program, values: Mapping[str, float]) -> "Guess":
        language, model = weak.scorer.language, weak.scorer.model(program)
        pieces = tuple((t, *(m for m in program.terms if m.factors == (t,))) for t in model.law)
        rest = set(program.terms).difference(*pieces)
        frame = (t for t in rest if language[t].kind is Kind.FRAME or t.module in IN_WEAK_FORM)
        inner = {k: values[k] for k, c in model.constants.items() if not c.linear and k in values}
        return Guess(weak, frozenset(frame), pieces, inner, FINE)

    @cached_property
    def model(self) -> FieldModel:
        return self.weak.model([*self.frame, *(term for piece in self.pieces for term in piece)])

    @property
    def program(self) -> Program:
        """Without the parts of the frame that no term uses."""
        model, links = self.model, [link.name for link in LINKS]

        def used(term: Term) -> bool:
            if term.module in links:
                ends = (source for _, source, *_ in self.weak.model([term]).links)
                return any(model.variation(field).op != "number" for field in ends)
            return term.module != "located" or any(x.op == "gather" for x in model.uses)

        return Program((), tuple(filter(used, model.program.terms)))

    def table(self, columns: Floats) -> Floats:
        zeroed = any(term.module == "zeros" for term in self.frame)
        return self.weak.centred(columns) if zeroed and columns.size else columns

    def columns(self, piece: Piece, inner: Inner | None = None) -> Floats:
        return self.table(self.weak.columns(self.frame, piece, {**self.inner, **(inner or {})}))

    @cached_property
    def regression(self) -> WeakRegression:
        weak, pool = self.weak, {piece: self.columns(piece) for piece in self.pieces}
        given = [term for piece in self.pieces if not len(pool[piece]) for term in piece]
        moving = frozenset(term for term in self.frame if term.module != "zeros").union(given)
        target = self.table((weak.response - weak.drift(moving, self.inner))[None])[0]
        return WeakRegression(weak, target, pool, self.tolerance)

    @cached_property
    def solution(self) -> Solution:
        return self.regression.solve(self.pieces)

    def price(self, piece: Piece, columns: Floats) -> float:
        """What the exact score would charge. A first guess pays enough to keep out corrections."""
        scorer = self.weak.scorer
        inner = self.weak.model([*self.frame, *piece]).inner(piece[0])
        count = len(columns) + sum(c.term == str(piece[0]) for c in inner)
        code: float = self.weak.windows.remembered(
            piece, lambda: scorer.structure_nats(Program((), piece))
        )
        touched = (
            self.weak.trust * np.count_nonzero(columns.any(axis=0)) * (self.tolerance == ROUGH)
        )
        return (
            code
            + parameter_nats(count, scorer.values_scored)
            + _OCCAM_NATS * count
            + _SHARE * float(touched)
        )

    @cached_property
    def prices(self) -> dict[Piece, float]:
        return {piece: self.price(piece, self.columns(piece)) for piece in self.pieces}

    @property
    def cost(self) -> float:
        return self.solution.nats + sum(self.prices.values()) + 10 * len(self.frame)

    def pruned(self, share: float = 1.0) -> "Guess":
        """Without the pieces that are not worth this share of their price."""
        required = self.weak.scorer.language.knowledge.required

        def cost(pieces: Sequence[Piece]) -> float:
            return self.regression.solve(pieces).nats + share * sum(self.prices[p] for p in pieces)

        least, best = cost(held := self.pieces), held
        optional = [p for p in held if p[0] not in required and len(self.columns(p))]
        while rests := [tuple(p for p in held if p != old) for old in held if old in optional]:
            nats, held = min((cost(rest), rest) for rest in rests)
            if nats <= least:
                least, best = nats, held
            elif nats > least + 2 * share * max(self.prices.values()):  # a few may go together
                break
        return self if best == self.pieces else replace(self, pieces=best)

    def started(self) -> "Guess":
        """Refined, from the best of each term's coarse grid in turn."""
        guess = self
        for term, *_ in self.pieces:
            grid = (
                replace(guess, inner={**guess.inner, **own}) for own in starts_of(self.model, term)
            )
            guess = min(grid, key=lambda each: each.solution.nats)
        return guess.refined()

    def refined(self) -> "Guess":
        """With the constants inside its terms at their best, by variable projection."""
        owned = (c for piece in self.pieces for c in self.model.inner(piece[0]))
        prior, guess = Prior([*{c.key: c for c in owned}.values()]), self

        def at(theta: Floats) -> "Guess":
            return replace(self, inner={**self.inner, **prior.named(prior.values(theta))})

        theta = prior.theta(self.inner)
        for _ in range(_STEPS if prior.keys else 0):
            weights, solution = guess.regression.weights(guess.solution), guess.solution
            left = guess.regression.residuals(solution)
            nudges = 1e-5 * np.abs(theta).clip(1e-3, 1)
            nudged = (at(theta + each).regression for each in np.diag(nudges))
            slopes = [left - each.residuals(solution) for each in nudged] / nudges[:, None]
            table = np.vstack([*slopes, guess.regression.table[1:]]) * weights
            sizes = np.linalg.norm(table, axis=1) + 1e-300
            if not np.isfinite([*sizes, left @ weights]).all():
                break
            step = np.linalg.lstsq(table.T / sizes, left * weights, 1e-9)[0] / sizes
            step = step[: len(theta)] / max(
                (np.abs(step[: len(theta)]) / np.abs(theta).clip(1)).max(), 1
            )
            shorter = ((theta + share * step, at(theta + share * step)) for share in (1, 0.3, 0.1))
            better = next((e for e in shorter if e[1].solution.nats < solution.nats), None)
            if better is None:
                break
            theta, guess = better
            if solution.nats - guess.solution.nats < 0.5:
                break
        return guess

    def hints(self) -> dict[str, float]:
        """Starting values. A coupling's two sides give its coefficient and the objects' mass."""
        model, solution = self.model, replace(self, tolerance=FINE).solution
        values, masses = {k: v for k, v in self.inner.items() if k in model.constants}, []
        values.pop(MASS.label, None)
        for (term, *_), found in solution.coefficients.items():
            values |= zip(model.linear(term), found.tolist(), strict=False)
        for (term, *_), found in solution.coefficients.items():
            module = model.setting.module(term)
            if module.two_sided and found[-1]:
                stiffness = values.get(f"square({term.site[-1]})/k", 1) if module.exchange else 1
                masses.append(abs(found[0] * stiffness / found[-1]))
        return values | ({MASS.label: float(np.median(masses))} if masses and all(masses) else {})

    @property
    def unexplained(self) -> Floats:
        """For each channel, the share of its rate's variance that is left beyond the noise."""
        weak = self.weak
        left = (self.solution.variances - self.regression.slack - 2 * weak.noises) * weak.counts
        return np.asarray(
            np.bincount(weak.owners, left)
            / np.bincount(weak.owners, (weak.powers + weak.noises) * weak.counts)
        )
