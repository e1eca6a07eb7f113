"""Field programs in weak form: linear regressions that rank terms and start their constants.

Integrating against bumps in time and waves in space moves the derivatives off the data. Between two
ends the waves vanish at both, so no boundary is needed. Nothing here is a score.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import Legendre, legendre

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.fields.bases import Interval, Ring
from discover.evaluators.fields.moment import Fixed, Moment
from discover.evaluators.fields.scorer import FieldScorer, ordinary
from discover.evaluators.fields.space import HOST, Space, outer
from discover.evaluators.fields.survey import Geometry
from discover.grammar.expr import TIME, Expr
from discover.grammar.fields.calculus import Flow, contents_of, expanded, flows
from discover.grammar.fields.frames import LINKS
from discover.grammar.fields.system import MASS, FieldModel
from discover.grammar.module import Kind
from discover.grammar.program import Program, Term

Piece = tuple[Term, ...]
"""A term, then the terms that modify its coefficient."""
Frame = frozenset[Term]
Inner = Mapping[str, float]
_FLATNESS, _ROWS_PER_TEST = 6, 5
_MOST_MODES, _BINS, _CLEAR = 128, 12, 2.0
_FEWEST_IN_A_BIN = 30
_OVERLAP = 0.5
"""Tests under one window overlap, and so hold less than their number says."""


@lru_cache(64)
def _bumps(flatness: int, count: int) -> list[tuple[Legendre, Legendre]]:
    bumps = (Legendre.fromroots([-1, 1]) ** flatness * Legendre.basis(n) for n in range(count))
    return [(bump, bump.deriv()) for bump in bumps]


def time_tests(times: Floats) -> tuple[Floats, Floats]:
    """(test, row): weights b and a such that b · u' = a · u, exactly for low polynomials."""
    rows, widths = len(times), np.gradient(times)
    first, last = times[0] - widths[0] / 2, times[-1] + widths[-1] / 2
    half, count = (last - first) / 2, max(rows // _ROWS_PER_TEST, min(rows // 2, 2))
    x, shapes = (times - first) / half - 1, _bumps(min(_FLATNESS, rows // 4), count)
    tests = np.array([shape(x) * widths for shape, _ in shapes])
    slopes = np.array([-slope(x) * widths / half for _, slope in shapes])
    degree = min(rows - 1, rows // 2 + 3)
    powers, rates = (
        legendre.legvander(x, degree),
        legendre.legval(x, legendre.legder(np.eye(degree + 1))).T,
    )
    return tests, slopes + (tests @ rates / half - slopes @ powers) @ np.linalg.pinv(powers, 1e-3)


@dataclass(frozen=True, eq=False)
class Solution:
    nats: float
    coefficients: Mapping[Piece, Floats]
    variances: Floats
    """Of each group of equations."""


class WeakFields:
    """An equation for each channel, test in space and test in time, in that order."""

    def __init__(self, scorer: FieldScorer, hidden: frozenset[Expr] = frozenset()) -> None:
        """The `hidden` fields and variables have a velocity that was not measured."""
        self.scorer, self.hidden, survey = scorer, hidden, scorer.survey
        self.windows, self.contents, self.space = (
            survey.windows,
            scorer.scene.contents,
            survey.space,
        )
        self.channels = (*self.contents.fields, *self.contents.variables)
        self.tests, self._slopes = self._time_tests()
        self._used = self._slopes.any(axis=2)
        self.count = int(self._used.sum())
        """Of the tests in time."""
        self._moments: dict[str | None, Moment] = {}
        self._tested: dict[Any, Floats] = {}
        self._latest: tuple[Any, Any] = (None, None)
        """One local expression, tested in time. Its derivatives are asked for in a row."""
        self._columns: dict[Any, Floats] = {}
        self._models: dict[Any, FieldModel] = {}
        self.trust = _OVERLAP ** len(self.space.intervals)
        """What each equation counts for."""
        every = (self.windows.modes(f, self.space) for f in range(len(self.contents.fields)))
        flat = (self.space.to_sites(modes.reshape(-1, self.space.modes)) for modes in every)
        seen = [self._in_space(values, "", None) for values in flat]
        self.modes = self._strongest(seen)
        data = [self._shaped(each[:, self.modes]) for each in seen] + [*self.windows.objects]
        blocks = [
            _real(self.tested(self.windows.rate(own) if leaf in hidden else own, self._slopes))
            for leaf, own in zip(self.channels, data, strict=True)
        ]
        self.response, self.bounds = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
        self.split = int(self.bounds[len(self.contents.fields)])
        """Where the fields' equations end and the objects' begin."""
        self.counts, self.owners, self.noises = self._groups()
        self.edges = np.cumsum([0, *self.counts])
        self.powers = np.array([np.mean(block**2) for block in blocks])[self.owners]
        """For each group of equations, the mean square of its channel's response."""
        self.even = np.maximum(self.powers, self.noises)
        """Variances to start from. Where terms cancel, a group's own response is less than their
        errors, and weighing by that would pull them all to zero."""

    def _time_tests(self) -> tuple[Floats, Floats]:
        """(window, test, row). What multiplies the data is orthonormal, so noise stays white."""
        w = self.windows
        own = [time_tests(run.times) for run in w.runs]
        tests, slopes = np.zeros((2, len(w.runs), max(len(b) for b, _ in own), len(w.times)))
        for place, (b, a) in enumerate(own):
            rows = b.shape[1]
            noisy = a @ w.differences[place, :rows, :rows] if self.hidden else a
            spectrum, axes = np.linalg.eigh(noisy @ noisy.T)
            kept = (spectrum > 1e-9 * spectrum[-1]) & (rows > 2 * bool(self.hidden))
            mix = (axes[:, kept] / np.sqrt(spectrum[kept])).T
            tests[place, : len(mix), :rows], slopes[place, : len(mix), :rows] = mix @ b, mix @ a
        return tests, slopes

    def _space(self, stencil: str | None) -> Space:
        return self.scorer.survey.space_of(self.scorer.survey.walls, stencil)

    def _in_space(self, values: Floats, axes: str, stencil: str | None) -> Any:
        """From (..., point of the grid) to (..., test in space)."""
        space = self._space(stencil)
        orders = [axes.count(letter) for letter in space.letters]
        matrices = [own.matrix("probe", orders[axis], HOST) for axis, own in space.intervals]
        parts = [
            basis.scale * basis.symbol(order)
            if isinstance(basis, Ring)
            else np.ones(len(basis.matrix("probe", 0, HOST)))
            for basis, order in zip(space.bases, orders, strict=True)
        ]
        return space.analysed(values.reshape(*values.shape[:-1], *space.grid), matrices) * outer(
            parts
        )

    def _shaped(self, values: Any) -> Any:
        return values.reshape(*self.windows.times.shape, -1)

    def _strongest(self, seen: Sequence[Any]) -> Ints:
        """The tests in space that hold most of the motion, the smoothest first."""
        if not seen:
            return np.zeros(0, dtype=np.int64)
        shown, parts = self.windows.shown.ravel(), 1 + np.iscomplexobj(seen[0])
        powers = np.array([each[shown].var(axis=0) / parts for each in seen])
        noises = (sizes.noise for sizes in self.scorer.survey.sizes)
        ratios = np.array([own / noise for own, noise in zip(powers, noises, strict=False)])
        strength = (powers / (powers.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        # Terms that nearly cancel need modes far above the noise: the upper half of the range.
        least = np.maximum(np.sqrt(ratios.max(axis=1, keepdims=True)) / 2, _CLEAR)
        clear = (ratios > least).any(axis=0) | (strength >= np.sort(strength)[-4:][0])
        most = min(_MOST_MODES * len(self.space.bases), clear.sum())
        chosen = np.argsort(-strength * clear)[:most]
        return np.asarray(chosen[np.argsort(self._curvatures[chosen], kind="stable")])

    @cached_property
    def _curvatures(self) -> Floats:
        """The k² of each test in space."""

        def own(basis: Ring | Interval) -> Any:
            if isinstance(basis, Ring):
                return basis.k**2
            bent, plain = (np.linalg.norm(basis.matrix("probe", n, HOST), axis=1) for n in (2, 0))
            return bent / plain

        return np.asarray(
            np.sum(np.meshgrid(*map(own, self.space.bases), indexing="ij"), 0).ravel()
        )

    def _amplified(self, place: int) -> Floats:
        """For each mode, the noise that a second derivative would add to a field's equations, as a
        multiple of its variance. Equations that it would swamp must not pull that term to zero."""
        block = self.response[self.bounds[place] : self.bounds[place + 1]]
        squares, k2 = (
            (block.reshape(len(self.modes), -1) ** 2).sum(axis=1),
            self._curvatures[self.modes],
        )
        typical = squares @ k2 / (squares.sum() + 1e-300) + 1e-3 * k2.max() + 1e-300
        pace = self.scorer.survey.time ** (2 if self.channels[place] in self.hidden else 1)
        return np.asarray((self.tests**2).sum() / max(self.count, 1) * (k2 / typical / pace) ** 2)

    def _groups(self) -> tuple[Ints, Ints, Floats]:
        """Equations that share a variance: how many, their channel, and their least variance."""
        found, w = [], self.windows
        for place, sizes in enumerate(self.scorer.survey.sizes):
            leaf, rows = self.channels[place], self.bounds[place + 1] - self.bounds[place]
            noisy = self._slopes @ w.differences if leaf in self.hidden else self._slopes
            gain = (noisy**2).sum() / max(self.count, 1)
            if leaf.op == "object":
                found.append((rows, place, gain * sizes.floors.mean()))
                continue
            count = int(np.clip(rows // _FEWEST_IN_A_BIN, 1, min(_BINS, len(self.modes))))
            least = (
                gain * sizes.floors[self.modes]
                if self.space.amplitudes
                else (0.7 * gain + self._amplified(place)) * sizes.noise[0]
            )
            for own in np.array_split(least, count):
                found.append((rows * len(own) // len(self.modes), place, own.mean()))
        counts, owners, noises = zip(*found, strict=True)
        return np.array(counts), np.array(owners), np.array(noises)

    def tested(self, values: Any, tests: Floats | None = None) -> Any:
        """From (..., row, window, entry) to (..., entry, test)."""
        tests = self.tests if tests is None else tests
        flat = np.ascontiguousarray(values.swapaxes(-2, -3))
        done = (tests @ flat.view(np.float64)).view(values.dtype)
        return done[..., self._used, :].swapaxes(-1, -2)

    def _fixed(self, stencil: str | None, values: Mapping[str, float]) -> Fixed:
        w = self.windows
        context = {leaf: np.tile(each, (len(w.times), 1)) for leaf, each in w.context.items()}
        return Fixed(Geometry({}, self._space(stencil)), values, context, w.count, HOST)

    def _moment(self, stencil: str | None) -> Moment:
        """Every row of every window at once."""
        if stencil not in self._moments:
            w, contents = self.windows, self.contents
            series = {f: self.scorer.survey.denoised(i) for i, f in enumerate(contents.fields)}
            series |= dict(zip(contents.variables, w.objects, strict=True))
            series |= {contents.rate_of(leaf): w.rate(series[leaf]) for leaf in self.hidden}
            series |= {leaf: w.input(leaf, self.space)[:, 0] for leaf in contents.inputs}
            series[TIME] = w.times[..., None]
            flat = {x: each.reshape(1, w.times.size, -1) for x, each in series.items()}
            spectra = {x: flat.pop(x) for x in series if x.op in ("field", "forcing")}
            self._moments[stencil] = Moment(self._fixed(stencil, {}), spectra, flat, {})
        return self._moments[stencil]

    def _flow(self, now: Moment, flow: Flow, leaf: Expr, stencil: str | None) -> Any:
        """(entry, test), without the coefficient."""
        local, points = flow.local, math.prod(self.space.grid)
        inside = (x.label for x in contents_of(local) if x.op == "constant")
        key = (local, leaf.op, stencil, *sorted((k, now.fixed.constants[k]) for k in inside))
        if (*key, flow.axes) not in self._tested:
            if self._latest[0] != key:
                values = now.full(
                    expanded(local) if self.space.intervals else local,
                    points if leaf.op == "field" else self.windows.count,
                )
                values = np.broadcast_to(values[0], (self.windows.times.size, values.shape[-1]))
                self._latest = key, self.tested(self._shaped(values))
            found = self._latest[1]
            if leaf.op == "field":
                found = self._in_space(found.T, flow.axes, stencil)[:, self.modes].T
            self._tested[*key, flow.axes] = found
        return self._tested[*key, flow.axes]

    def _effect(self, model: FieldModel, values: Mapping[str, float], key: str | None) -> Floats:
        """Of the flows that hold a coefficient, or of all."""
        now = self._moment(model.stencil).under(self._fixed(model.stencil, values))
        found, wanted = np.zeros(len(self.response)), Expr("constant", label=key)
        for place, leaf in enumerate(self.channels):
            state = model.velocities[leaf] if leaf in self.hidden else leaf
            for flow in flows(model.rates[state]):
                if key is None or wanted in contents_of(flow.coefficient):
                    factor = now.full(flow.coefficient, 1)[0, : len(self.tests), 0]
                    factor = np.broadcast_to(factor[:, None], self._used.shape)[self._used]
                    own = factor * self._flow(now, flow, leaf, model.stencil)
                    found[self.bounds[place] : self.bounds[place + 1]] += _real(own)
        self._moments[model.stencil] = now
        return found

    def values(self, leaf: Expr) -> Floats:
        """Of a field, a slope or an axis, at every row and point of the grid."""
        found = self._moment(None).full(leaf, math.prod(self.space.grid))[0]
        return np.broadcast_to(found, (self.windows.times.size, found.shape[-1]))

    def column(self, field: Expr, rate: Expr, stencil: str | None) -> Floats:
        """Of a rate without constants, in a field's equations."""
        now, place = self._moment(stencil), self.channels.index(field)
        parts = (now.value(f.coefficient) * self._flow(now, f, field, stencil) for f in flows(rate))
        found = np.zeros(len(self.response))
        found[self.bounds[place] : self.bounds[place + 1]] = _real(sum(parts))
        return found

    def model(self, terms: Sequence[Term]) -> FieldModel:
        if (key := frozenset(terms)) not in self._models:
            self._models[key] = self.scorer.model(Program((), tuple(terms)))
        return self._models[key]

    def columns(self, frame: Frame, piece: Piece, inner: Inner) -> Floats:
        """(coefficient, equation). A coupling's force and its source are fitted apart."""
        term, module = piece[0], self.scorer.setting.module(piece[0])
        if module.kind is not Kind.ENERGY or module.exchange:
            frame = frozenset(t for t in frame if t.module not in [link.name for link in LINKS])
        helpers = [Term("square", term.site[1:])] * module.exchange
        model = self.model([*frame, *piece, *helpers])
        own = {k: v for k, v in inner.items() if k in model.constants}
        if (key := (frame, piece, *own.items())) not in self._columns:
            values = ordinary(model) | own | {t.key("k"): 1.0 for t in helpers} | {MASS.label: 1.0}
            with np.errstate(all="ignore"):
                found = np.array(
                    [self._effect(model, values | {k: 1.0}, k) for k in model.linear(term)]
                )
            if module.two_sided:
                on_objects = np.arange(found.shape[1]) >= self.split
                found = np.vstack([found * ~on_objects, found * on_objects])
            self._columns[key] = found.reshape(-1, len(self.response))
        return self._columns[key]

    def touched(self, columns: Floats) -> list[int]:
        """The channels in whose equations they are."""
        return np.flatnonzero(np.logical_or.reduceat(columns.any(0), self.bounds[:-1])).tolist()

    def drift(self, terms: Frame, inner: Inner) -> Floats:
        """What terms without a coefficient do, as positions follow their velocities."""
        model = self.model([*terms])
        with np.errstate(all="ignore"):
            return self._effect(model, ordinary(model) | dict(inner), None)

    def centred(self, table: Floats) -> Floats:
        """Without what is steady in the fields' equations, which sensors' zeros would spoil."""
        steady = self.tested(np.ones((*self.windows.times.shape, 1)))[0]
        parts, found = 1 + bool(self.space.rings), table.copy()
        own = found[:, : self.split].reshape(len(table), -1, self.count, parts)
        own = own - steady[:, None] * (steady @ own)[..., None, :] / (steady @ steady)
        found[:, : self.split] = own.reshape(len(table), -1)
        return found


def _real(values: Any) -> Floats:
    return np.ascontiguousarray(values).view(np.float64).ravel()


class WeakRegression:
    """Least squares on some columns, with a variance for each group of equations."""

    def __init__(
        self, weak: WeakFields, target: Floats, pool: Mapping[Piece, Floats], tolerance: float
    ) -> None:
        """To miss less than the `tolerance`, as a share of a response's variance, earns little."""
        self.weak, self.pieces = weak, list(pool)
        self.table = np.nan_to_num(np.vstack([target, *pool.values()]), posinf=0, neginf=0)
        ends = np.cumsum([1, *map(len, pool.values())])
        self._places = {p: list(range(*ends[i : i + 2])) for i, p in enumerate(pool)}
        groups = np.split(self.table, weak.edges[1:-1], axis=1)
        self._grams = np.array([group @ group.T for group in groups])
        self._ports = {p for p in pool if weak.scorer.language[p[0]].kind is Kind.PORT}
        self.slack = tolerance * weak.powers

    def solve(self, pieces: Sequence[Piece]) -> Solution:
        """A port must come out positive, or the score is infinite."""
        places = np.array([0, *(i for piece in pieces for i in self._places[piece])])
        grams, counts = self._grams[:, places[:, None], places], self.weak.counts
        vector, ridge = np.eye(len(places))[0], 1e-12 * np.eye(len(places) - 1)

        def misfit() -> tuple[Floats, Floats]:
            left = np.maximum(grams @ vector @ vector, 0) / counts + self.slack
            return left, np.maximum(left, self.weak.noises)

        for turn in range(4 if len(places) > 1 else 0):
            normal = grams.T @ (1 / (misfit()[1] if turn else self.weak.even))
            scale = np.sqrt(normal.diagonal()[1:]) + 1e-150
            matrix = normal[1:, 1:] / scale / scale[:, None] + ridge
            vector = np.append(1.0, -np.linalg.solve(matrix, normal[1:, 0] / scale) / scale)
        left, variances = misfit()
        ends = itertools.pairwise(
            itertools.accumulate((len(self._places[p]) for p in pieces), initial=1)
        )
        found = {piece: -vector[a:b] for piece, (a, b) in zip(pieces, ends, strict=True)}
        nats = self.weak.trust * float(counts @ (np.log(variances) + left / variances)) / 2
        wrong = any(found[piece].max() <= 0 for piece in self._ports.intersection(pieces))
        return Solution(math.inf if wrong or math.isnan(nats) else nats, found, variances)

    def weights(self, solution: Solution) -> Floats:
        """What whitens each equation."""
        return np.repeat(solution.variances**-0.5, self.weak.counts)

    def residuals(self, solution: Solution) -> Floats:
        parts = (c @ self.table[self._places[piece]] for piece, c in solution.coefficients.items())
        return np.asarray(self.table[0] - sum(parts))
