"""Field programs in weak form: linear regressions that rank terms and start their constants.

Integrating against bumps in time moves the derivative off the data. Nothing here is a score.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Legendre

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Device
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.model import OF_GROUPS, TWO_SIDED, FieldModel
from discover.evaluators.fields.scorer import FieldScorer
from discover.grammar.module import Kind
from discover.grammar.modules.fields import LINKS
from discover.grammar.program import Program, Term

Piece = tuple[Term, ...]
"""A term, then the terms that modify its coefficient."""
Frame = frozenset[Term]
_BUMP = Legendre.fromroots([-1, 1]) ** 6
_ROWS_PER_TEST, _FEWEST_ROWS = 5, 7
_MOST_MODES, _BINS, _CLEAR = 128, 16, 10.0


@dataclass(frozen=True, eq=False)
class Solution:
    nats: float
    coefficients: Mapping[Piece, Floats]


class WeakFields:
    def __init__(self, scorer: FieldScorer) -> None:
        self.scorer, w, space = scorer, scorer.survey.windows, scorer.scene.space
        fields, objects = scorer.survey.sizes
        strength = (fields.power / (fields.power.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        clear = (fields.ratios > _CLEAR).any(axis=0) | (strength >= np.sort(strength)[-3:][:1])
        chosen = np.argsort(-strength * clear)[: min(_MOST_MODES, clear.sum())]
        self.modes = chosen[np.argsort((space.k**2).sum(axis=0)[chosen], kind="stable")]
        self.tests, slopes = self._tests()
        self._rows, self._count = w.times.shape, w.objects.shape[-1]
        flat = w.times.size
        self.state = [z.reshape(len(z), 1, flat, z.shape[-1]) for z in (w.fields, w.objects)]
        self._context = [np.tile(each, (len(w.times), 1)) for each in w.context]
        self._inputs = [each.reshape(flat, -1) for each in w.inputs_at([0.0])]
        self.response = -self.project(self.state, slopes)[0]
        sizes, floors = [], []
        for floor in fields.floors:
            bins = np.array_split(self.modes, min(_BINS, len(self.modes)))
            sizes += [2 * len(each) for each in bins]
            floors += [floor[each].mean() for each in bins]
        sizes += [self._count] * len(w.objects)
        floors += [floor.mean() for floor in objects.floors]
        self.counts, self.floors = np.array(sizes) * self.tests_used, np.array(floors)
        self.edges = np.cumsum([0, *self.counts])
        self.split = 2 * len(self.modes) * len(w.fields) * self.tests_used
        """Where the fields' equations end and the objects' begin."""
        self._columns: dict[Any, Floats] = {}

    def _tests(self) -> tuple[Floats, Floats]:
        """(window, test, row), for a function and for its derivative, which is orthonormal."""
        w = self.scorer.survey.windows
        most = max(len(w.times) // _ROWS_PER_TEST, 1)
        tests, slopes = np.zeros((2, len(w.runs), most, len(w.times)))
        bumps = [_BUMP * Legendre.basis(order) for order in range(most)]
        shapes = [(bump, bump.deriv()) for bump in bumps]
        fewest = min(_FEWEST_ROWS, len(w.times))
        for place, run in enumerate(w.runs):
            count = max(len(run) // _ROWS_PER_TEST, 1) if len(run) >= fewest else 0
            half, widths = np.ptp(run.times) / 2, np.gradient(run.times)
            x = (run.times - run.times[0]) / half - 1
            for test, (shape, slope) in enumerate(shapes[:count]):
                tests[place, test, : len(run)] = shape(x) * widths
                own = slope(x) * widths / half  # summed by parts, so that a constant gives zero
                slopes[place, test, : len(run)] = own - own.mean()
            if count:
                gram = slopes[place, :count] @ slopes[place, :count].T
                mix = np.linalg.inv(np.linalg.cholesky(gram + 1e-30 * np.eye(count)))
                tests[place, :count] = mix @ tests[place, :count]
                slopes[place, :count] = mix @ slopes[place, :count]
        self._used = slopes.any(axis=2)
        self.tests_used = int(self._used.sum())
        return tests, slopes

    def tested(self, values: Any, tests: Floats | None = None) -> Any:
        """From (..., row, window, entry) to (..., entry, test)."""
        tests = self.tests if tests is None else tests
        flat = np.ascontiguousarray(values.swapaxes(-2, -3))
        done = (tests @ flat.view(np.float64)).view(values.dtype)
        return done[..., self._used, :].swapaxes(-1, -2)

    def project(self, kinds: Sequence[Any], tests: Floats | None = None) -> Floats:
        """(lane, equation), from fields and objects as (channel, lane, row × window, entry)."""
        scale, parts = self.scorer.scene.space.scale[self.modes], []
        for values in (kinds[0][..., self.modes] * scale, kinds[1]):
            shaped = values.reshape(*values.shape[:2], *self._rows, values.shape[-1])
            done = np.ascontiguousarray(self.tested(shaped, tests).swapaxes(0, 1)).view(np.float64)
            parts.append(done.reshape(len(done), done[0].size))
        return np.hstack(parts)

    def rates(self, terms: Sequence[Term], values: Mapping[str, Any], lanes: int = 1) -> Floats:
        model = FieldModel(self.scorer.setting, Program((), tuple(terms)))
        known = {**self.scorer.neutral(model), **values}
        law = FieldDynamics(model, known, self._context, self._count, Device())
        fields, objects = (np.broadcast_to(z, (len(z), lanes, *z.shape[2:])) for z in self.state)
        times = self.scorer.survey.windows.times.reshape(-1, 1)
        with np.errstate(all="ignore"):
            return self.project(law.rates(fields, objects, times, self._inputs))

    def columns(self, frame: Frame, piece: Piece, inner: Mapping[str, float]) -> Floats:
        """(coefficient, equation). A coupling's force and its source are fitted apart."""
        term, model = piece[0], FieldModel(self.scorer.setting, Program((), (*frame, *piece)))
        energy = self.scorer.language[term].kind is Kind.ENERGY and term.module != "electric"
        links = {t for t in frame if t.module in LINKS}
        frame = frame if energy else frame - links
        inside = model.inner(term)
        own = {k: v for k, v in inner.items() if k in inside or k.startswith(OF_GROUPS)}
        if (key := (frame, piece, *own.items())) not in self._columns:
            keys = model.linear(term)
            values = {**own, **dict(zip(keys, np.eye(len(keys)), strict=True))}
            helper = [Term("square", term.site[1:])] * (term.module == "electric")
            values |= {f"{t}/k": 1.0 for t in helper}
            found = self.rates([*frame, *piece, *helper], values, len(keys)) - self.drift(frame)
            if term.module in TWO_SIDED:
                on_objects = np.arange(found.shape[1]) >= self.split
                found = np.vstack([found * ~on_objects, found * on_objects])
            self._columns[key] = found
        return self._columns[key]

    def drift(self, frame: Frame) -> Floats:
        """What the frame does with no term: positions follow their velocities."""
        moving = tuple(sorted(term for term in frame if term.module == "velocity"))
        if moving not in self._columns:
            self._columns[moving] = self.rates(moving, {})[0]
        return self._columns[moving]


class WeakRegression:
    """Least squares over subsets of some columns, with a variance for each group of equations."""

    def __init__(self, weak: WeakFields, target: Floats, pool: Mapping[Piece, Floats]) -> None:
        pool = {p: c for p, c in pool.items() if np.isfinite(c).all() and c.any()}
        self.weak, self.pieces = weak, list(pool)
        self.table = np.vstack([target, *pool.values()])
        ends = np.cumsum([1, *map(len, pool.values())])
        self._places = {p: list(range(*ends[i : i + 2])) for i, p in enumerate(pool)}
        groups = np.split(self.table, weak.edges[1:-1], axis=1)
        self._grams = np.array([group @ group.T for group in groups])
        self._ports = {p for p in pool if weak.scorer.language[p[0]].kind is Kind.PORT}
        self.touched = {p: int(np.count_nonzero(c.any(axis=0))) for p, c in pool.items()}
        """The equations that each piece acts in."""

    def solve(self, pieces: Sequence[Piece]) -> Solution:
        """A port must come out positive, or the score is infinite."""
        places = np.array([0, *(i for piece in pieces for i in self._places[piece])])
        grams, counts = self._grams[:, places[:, None], places], self.weak.counts
        vector, ridge = np.eye(len(places))[0], 1e-12 * np.eye(len(places) - 1)
        for _ in range(4 if pieces else 0):
            variances = np.maximum(grams @ vector @ vector / counts, self.weak.floors)
            normal = grams.T @ (1 / variances)
            scale = np.sqrt(normal.diagonal()[1:]) + 1e-300
            matrix = normal[1:, 1:] / scale / scale[:, None] + ridge
            vector = np.append(1.0, -np.linalg.solve(matrix, normal[1:, 0] / scale) / scale)
        left = np.maximum(grams @ vector @ vector, 0) / counts
        variances = np.maximum(left, self.weak.floors)
        ends = itertools.pairwise(itertools.accumulate(map(self.width, pieces), initial=1))
        found = {piece: -vector[a:b] for piece, (a, b) in zip(pieces, ends, strict=True)}
        if any(found[piece].max() <= 0 for piece in self._ports.intersection(pieces)):
            return Solution(math.inf, found)
        return Solution(float(counts @ (np.log(variances) + left / variances)) / 2, found)

    def width(self, piece: Piece) -> int:
        return len(self._places[piece])

    def residuals(self, solution: Solution) -> Floats:
        parts = (c @ self.table[self._places[piece]] for piece, c in solution.coefficients.items())
        return np.asarray(self.table[0] - sum(parts))
