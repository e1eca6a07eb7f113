"""The search over expressions as a proposer of a field's terms.

A free function of one or two arguments is fitted in the weak form. Since it interpolates a few
points, the fit is a small linear map from a formula's values at those, which the search accepts.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from discover.evaluators.dataset import Floats
from discover.evaluators.fields.weak import Piece
from discover.evaluators.tables.curve import Sample
from discover.grammar.algebra.convert import numbered
from discover.grammar.algebra.form import Form, values_of
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import ONE, Expr
from discover.grammar.fields.formulas import ROLES, arguments
from discover.grammar.operators import sqrt
from discover.grammar.program import Term
from discover.search.propose.expressions import seeds
from discover.search.propose.expressions.rewrites import made, thawed
from discover.search.propose.fields.guess import Guess
from discover.search.propose.fields.library import SIGN_FREE, Subsets, is_usual, options, priced
from discover.search.propose.formulas.explored import explore
from discover.search.propose.formulas.questions import spread_out

_POINTS, _SAMPLED = (20, 48), 3000
"""That a function of one argument interpolates, and of two; and the values they are chosen from."""
_FEWEST_POINTS = 8
_SPANNED = 1e-4
"""A term is one of a function's own if that leaves less than this share of its squares."""
_WORTH_NATS, _PATCHES, _ROWS = 30.0, 3, 128
_DEARER = (1.0, 2.0, 4.0, 10.0)
"""The best answer at each of these multiples of its terms' prices is offered."""
_SOURCE, _GROWTH, _DIFFUSIVITY, _SPEED = range(len(ROLES))


@dataclass(frozen=True, eq=False)
class Question:
    site: tuple[int, int, int]
    """Of the `formula` terms that answer it."""
    used: tuple[int, ...]
    """Their arguments."""
    kept: set[Piece]
    spanned: set[Piece]
    """The terms that the function could stand for. The usual ones among them are also kept."""
    sample: Sample
    gain: float
    """In nats, of the free function over the terms that it stands for."""
    is_due: bool


def _topics(guess: Guess, f: int) -> Iterator[tuple[tuple[int, int, int], tuple[int, ...]]]:
    """The sites of the terms that a field might lack, each with their arguments."""
    for j, leaf in enumerate(arguments(guess.weak.contents)):
        roles = [_SOURCE, _DIFFUSIVITY] + [_GROWTH] * (leaf.op == "position")
        yield from (((f, role, 0), (j,)) for role in roles)
        for axis in range(len(guess.weak.contents.axes)) if leaf.op != "slope" else ():
            yield (f, _SPEED, axis), (j,)
        if j != f and leaf.op != "slope":
            yield (f, _SOURCE, 0), (f, j)


def _points(guess: Guess, leaves: list[Expr], count: int) -> Floats:
    """(argument, point): values in the data that are as far apart as can be."""
    values = np.array([guess.weak.values(leaf).ravel() for leaf in leaves])
    values = values[:, np.random.default_rng(0).permutation(values.shape[1])[:_SAMPLED]]
    for j, leaf in enumerate(leaves):  # noise must not rule out a logarithm or a root
        if leaf in guess.model.extents.nonnegative:
            values = values[:, values[j] > 0]
    if not values.size or not (ranges := np.ptp(values, axis=1, keepdims=True)).all():
        return values[:, :0]
    return values[:, sorted({*spread_out(values / ranges, count)})]


def _kernels(leaves: list[Expr], points: Floats) -> tuple[list[Expr], Floats]:
    """A multiquadric about each point, and its values at them all."""
    ranges = np.ptp(points, axis=1)
    apart = cdist(points.T / ranges, points.T / ranges)
    width = 1.5 * np.sort(apart)[:, 1].mean()
    kernels = []
    for point in points.T.tolist():
        parts = zip(leaves, point, (width * ranges).tolist(), strict=True)
        kernels.append(sqrt(sum((((x - at) / size) ** 2 for x, at, size in parts), ONE)))
    return kernels, np.hypot(1, apart / width)


def _question(guess: Guess, site: tuple[int, int, int], used: tuple[int, ...]) -> Question | None:
    weak, model, regression = guess.weak, guess.model, guess.regression
    field, axis = weak.contents.fields[site[0]], weak.contents.axes[site[2]]
    rows = slice(*weak.bounds[site[0] : site[0] + 2])
    leaves = [arguments(weak.contents)[j] for j in used]
    points = _points(guess, leaves, min(_POINTS[len(used) - 1], (rows.stop - rows.start) // 3))
    if points.shape[1] < _FEWEST_POINTS * len(used) or not np.ptp(points, axis=1).all():
        return None
    kernels, matrix = _kernels(leaves, points)
    rates = (ROLES[site[1]](model, field, kernel, axis) for kernel in kernels)
    weights = regression.weights(guess.solution)[rows] * math.sqrt(weak.trust)
    each = guess.table(np.array([weak.column(field, rate, model.stencil) for rate in rates]))
    free = np.linalg.pinv(matrix) @ each[:, rows] * weights
    if not np.isfinite(free).all() or not free.any():
        return None
    span, required = np.linalg.qr(free.T)[0], weak.scorer.language.knowledge.required
    columns = {piece: guess.columns(piece)[:, rows] * weights for piece in guess.pieces}
    spanned = [
        piece
        for piece, own in columns.items()
        if np.sum((own @ span) ** 2) > (1 - _SPANNED) * np.sum(own**2) and piece[0] not in required
    ]
    gone = [piece for piece in spanned if not is_usual(piece[0])]
    kept = [piece for piece in guess.pieces if piece not in gone]
    known = [columns[piece][columns[piece].any(axis=1)] for piece in kept]
    table = np.vstack([*known, free, regression.table[0, rows] * weights])
    last = np.asarray(np.linalg.qr(table.T, mode="r"))[-len(free) - 1 :, -len(free) - 1 :]
    slack = float(np.repeat(regression.slack, weak.counts)[rows] @ weights**2)
    before = np.sum((regression.residuals(guess.solution)[rows] * weights) ** 2) + slack
    after, count = float(last[-1, -1] ** 2) + slack, weak.trust * len(weights)
    gain = count / 2 * math.log(before / after) - len(free)
    patched = len(gone) >= _PATCHES or any(model.inner(piece[0]) for piece in gone)
    # Rows that no formula reaches stand for the other equations, and so fix the noise.
    noise, more = math.sqrt(after / count), (0, _ROWS - len(free))
    target = np.pad(last[:-1, -1], more, constant_values=noise)
    mapping = csr_array(np.pad(last[:-1, :-1], (more, (0, 0))))
    saved = sum(guess.prices[piece] for piece in gone)
    sample = Sample(points, target, mapping, least_noise=noise)
    is_due = gain > (-saved if patched else _WORTH_NATS)
    return Question(site, used, {*kept}, {*spanned}, sample, gain + saved, is_due)


def _answers(guess: Guess, question: Question, form: Form) -> Iterator[Guess]:
    """With a term for each summand, or the library's own where that is shorter."""
    pieces, inner = set[Piece](), dict(guess.inner)
    for product in thawed(form):
        text = re.sub(r"x(\d+)", lambda x: f"x{question.used[int(x[1])]}", f"1{product.shape}")
        pieces.add((term := Term("formula", question.site, formula=(text,)),))
        keys = (term.key(numbered(place).label) for place in itertools.count())
        inner |= zip(keys, values_of((product.at(1.0),)), strict=False)
    for rest in (question.kept - question.spanned, question.kept):
        found = replace(guess, pieces=tuple(sorted(pieces | rest)), inner=inner)
        found = min(found.refined(), found.started(), key=lambda each: each.cost)
        yield found.pruned()
    others = Subsets(found, options(found, SIGN_FREE, rare=False, antennas=False)).best()
    yield from (each.refined().pruned() for each in others[:1])


def _explored(guess: Guess, question: Question, wanted: Callable[[], bool]) -> Iterator[Guess]:
    starts = made(seeds.familiar(question.sample, 0) if len(question.used) == 1 else ())
    for candidate in explore(question.sample, wanted, starts):
        with contextlib.suppress(DiscoverError, ArithmeticError, ValueError):
            yield from _answers(guess, question, candidate.form)


@np.errstate(all="ignore")
def with_formulas(guess: Guess, wanted: Callable[[], bool]) -> list[Guess]:
    """For each equation that is patched or clearly lacks a function, the best few answers. The
    next equation starts from the best so far."""
    offered = list[Guess]()
    for f in range(len(guess.weak.contents.fields)):
        asked = (_question(guess, *topic) for topic in _topics(guess, f) if wanted())
        if not (due := [each for each in asked if each and each.is_due]):
            continue
        question = max(due, key=lambda each: each.gain)
        found, growth = [*_explored(guess, question, wanted)], Term("linear", (f, f, 0, 0))
        if question.site[1] == _SOURCE and not question.kept & question.spanned:
            # Most reactions have a linear part. Beside it, only what bends is left to find.
            wider = replace(guess, pieces=tuple(sorted({*guess.pieces, (growth,)})))
            if beside := _question(wider, question.site, question.used):
                found += _explored(wider, beside, wanted)
        # The weak form has errors of its own, which a longer formula follows.
        if found := [each for each in found if any(p[0].formula for p in each.pieces)]:
            best = [min(found, key=partial(priced, share=share)) for share in _DEARER]
            offered += dict.fromkeys(best)
            guess = min(guess, best[1], key=lambda each: each.cost)
    return offered
