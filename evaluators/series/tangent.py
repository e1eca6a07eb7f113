"""The filter made linear about a fitted law: how its misses would change if a rate did.

A term that is added to a rate moves the states, the filter corrects them, and what is left shows in
the innovations. That is linear in the term's values, so every edit of an equation is a regression,
whose gain is the score test's. Unlike the weak form, it knows the noise and the unseen states.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from discover.evaluators.compiling import kernel
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.filter import KalmanFilter, jacobian
from discover.evaluators.series.likelihood import linearise
from discover.evaluators.series.weak import Equation, WeakForm
from discover.grammar.constants import Support
from discover.grammar.expr import TIME, ZERO, Expr, evaluate
from discover.grammar.model import Leaves, table
from discover.grammar.variables import Variable, presence_of

_SERIES_REACH, _SERIES_ORDER, _MOST_DOUBLINGS = 0.25, 4, 40
_PRECISION = 1e-11
"""Of a sum of squares that comes from a Gram matrix."""


@kernel
def _gains(
    moves: Floats, shakes: Floats, sensing: Floats, noises: Floats, gains: Floats, work: Floats
) -> None:
    """Kalman's gains, as (point, channel, state). A channel without a value has a NaN noise."""
    n, cov, spare = moves.shape[1], work[0], work[1]
    for k in range(len(moves)):
        for i in range(n):
            for j in range(n):
                spare[i, j] = 0.0
                for m in range(n):
                    spare[i, j] += moves[k, i, m] * cov[m, j]
        for i in range(n):
            for j in range(i + 1):
                total = shakes[k, i, j]
                for m in range(n):
                    total += spare[i, m] * moves[k, j, m]
                cov[i, j] = cov[j, i] = total
        for c in range(noises.shape[1]):
            own = 0.0
            for i in range(n):
                spare[0, i] = 0.0
                for j in range(n):
                    spare[0, i] += cov[i, j] * sensing[k, c, j]
                own += sensing[k, c, i] * spare[0, i]
            if own > 0 and noises[k, c] > 0:
                variance = own * (1 + _PRECISION) + noises[k, c]  # rounding must not end below 0
                for i in range(n):
                    gains[k, c, i] = spare[0, i] / variance
                    for j in range(n):
                        cov[i, j] -= spare[0, i] * spare[0, j] / variance


@kernel
def _respond(
    moves: Floats, pushes: Floats, sensing: Floats, gains: Floats, weights: Floats, buckets: Ints,
    terms: Floats, out: Floats, work: Floats,
) -> None:  # fmt: skip
    """Add each term's effect on the predictions to `out`. Both have the term as their last axis."""
    n, count = moves.shape[1], terms.shape[1]
    for k in range(len(moves)):
        before, after, seen = work[k % 2], work[1 - k % 2], work[2, 0]
        for i in range(n):
            for m in range(count):
                after[i, m] = pushes[k, i] * terms[k, m]
            for j in range(n):
                for m in range(count):
                    after[i, m] += moves[k, i, j] * before[j, m]
        for c in range(weights.shape[1]):
            for m in range(count):
                seen[m] = 0.0
            for i in range(n):
                if sensing[k, c, i]:
                    for m in range(count):
                        seen[m] += sensing[k, c, i] * after[i, m]
            for i in range(n):
                for m in range(count):
                    after[i, m] -= gains[k, c, i] * seen[m]
            if weights[k, c]:
                for m in range(count):
                    out[buckets[k, c], m] += weights[k, c] * seen[m]


def _flows(slopes: Floats, noises: Floats, steps: Floats, sizes: Floats) -> Floats:
    """For x' = A x + g + noise over each step: exp(h A), the response to g, and the variance."""
    reach = np.abs(slopes * sizes / sizes[:, None]).sum(axis=2).max(axis=1) * steps
    doublings = min(math.ceil(math.log2(max(reach.max() / _SERIES_REACH, 1))), _MOST_DOUBLINGS)
    h, identity = steps[:, None, None] / 2**doublings, np.eye(len(sizes))
    scaled, push = h * slopes, identity
    for order in range(_SERIES_ORDER, 1, -1):
        push = identity + scaled @ push / order
    move, shake = identity + scaled @ push, h * (push * noises[:, None]) @ push.mT
    push = h * push
    for _ in range(doublings):
        move, push, shake = move @ move, push + move @ push, shake + move @ shake @ move.mT
    return np.array([move, push, shake])


class _Part:
    """One filter's path and gains. A point is the middle of the step to a row that has a value."""

    def __init__(self, kalman: KalmanFilter, values: Mapping[str, float], kept: Ints) -> None:
        space, rows = kalman.space, kalman.rows
        self.kalman, self.slopes = kalman, linearise(kalman, values)
        seen, times = kalman.predict(values), rows.times[kept]
        states, firsts = seen.states[kept], np.isin(kept, rows.segments[:, 0])
        self._steps = steps = np.where(firsts, 0.0, np.diff(times, prepend=0))
        self._firsts, self._kept = firsts, kept
        known: Leaves = kalman.equations.at(values) | {TIME: times - steps / 2}
        known |= dict(zip(space.inputs, map(self._input, range(len(space.inputs))), strict=True))
        known |= {presence_of(c): 1.0 * np.isfinite(y[kept]) for c, y in enumerate(rows.values.T)}
        known |= {x: 0.0 for e in space.diffusion for x in e.leaves() if x.op == "unrecorded"}
        self._known = known
        self._lagged = self._delayed(states, values)

        middle, shape = (
            self._at((states + self._before(states)) / 2),
            (len(kept), -1, len(states.T)),
        )
        slopes = np.nan_to_num(table(jacobian(space.flow, space.states), middle).T.reshape(shape))
        noises = np.nan_to_num(table(space.diffusion, middle).T)
        self.moves, self.pushes, shakes = _flows(slopes, noises, steps, space.sizes)
        self.moves[firsts], shakes[firsts] = 0, space.record.prior_covariance
        ends, means = self._at(states), [observation.mean for observation in space.observe]
        self.sensing = np.ascontiguousarray(
            table(jacobian(means, space.states), ends).T.reshape(shape)
        )
        pairs = zip(space.observe, rows.values[kept].T, strict=True)
        noises = rows.floors[kept] + np.column_stack([o.variance(ends, y) for o, y in pairs])
        self.gains = np.zeros_like(self.sensing)
        _gains(
            self.moves, shakes, self.sensing, noises, self.gains, np.zeros((2, *shakes[0].shape))
        )

        self.cells = np.searchsorted(kept, rows.scored_rows), rows.scored_channels
        self.deviations, misses = np.sqrt(seen.variances[:, 0]), np.zeros(noises.shape)
        misses[self.cells] = seen.innovations[:, 0]
        begins = self._before(states + np.einsum("kc,kci->ki", misses, self.gains))
        begins[firsts] = states[firsts]
        bend = np.nan_to_num(table(space.flow, self._at(begins)) - table(space.flow, ends)).T
        stiffness = steps[:, None] * np.abs(slopes.diagonal(axis1=1, axis2=2))
        # Hermite's midpoint. A stiff slope would overshoot it.
        self.leaves = self._at((begins + states) / 2 + steps[:, None] * bend / (8 + stiffness**2))

    def _before(self, values: Floats) -> Floats:
        return np.where(self._firsts[:, None], values, np.roll(values, 1, axis=0))

    def _at(self, states: Floats) -> Leaves:
        own = dict(zip(self.kalman.space.states, np.ascontiguousarray(states.T), strict=True))
        return self._known | own | self._lagged

    def _input(self, column: int) -> Floats:
        """Its mean over each step."""
        record, kept = self.kalman.space.record, self._kept
        h, (a, b, c, d) = np.diff(record.times, append=record.times[-1]), record.inputs[:, column].T
        areas = np.roll(h * (d + h * (c / 2 + h * (b / 3 + h * a / 4))), 1)
        sums = np.add.reduceat(areas[: kept[-1] + 1], np.append(0, kept[:-1] + 1))
        return np.where(self._steps > 0, sums / np.where(self._steps > 0, self._steps, 1), d[kept])

    def _delayed(self, states: Floats, values: Mapping[str, float]) -> Leaves:
        """The filter looks a delayed signal up, and so holds no value of it."""
        found, times, equations = Leaves(), self._known[TIME], self.kalman.equations
        stretches = np.split(np.arange(len(times)), np.flatnonzero(self._firsts)[1:])
        for lag in equations.dynamics.lags:
            delay = float(evaluate(lag.time, equations.at(values)))
            if lag.signal.is_input:
                when, signal = times, self._known[lag.signal.leaf]
            else:
                when, signal = (
                    times + self._steps / 2,
                    states[:, equations.states.index(lag.signal)],
                )
            earlier = [np.interp(times[own] - delay, when[own], signal[own]) for own in stretches]
            found[lag.state.leaf] = np.concatenate(earlier)
        return found


class Linearised:
    """One state's equation. The constants that its own terms do not hold are taken out of it."""

    def __init__(
        self, part: _Part, place: int, own: Sequence[int], bucket: int, held: Collection[str]
    ) -> None:
        """With `own` channels, only their values count, and only the constants of its slot."""
        space, self._part, (points, channels) = part.kalman.space, part, part.cells
        used = np.isin(channels, own or channels)
        _, buckets, sizes = np.unique(
            (points // bucket * len(space.observe) + channels)[used],
            return_inverse=True, return_counts=True,
        )  # fmt: skip
        shares, cells = sizes[buckets] ** -0.5, (points[used], channels[used])
        self._weights, self._count = np.zeros(part.sensing.shape[:2]), len(sizes)
        self._buckets = np.zeros(self._weights.shape, np.int64)
        self._weights[cells], self._buckets[cells] = shares / part.deviations[used], buckets
        self._pushes = np.ascontiguousarray(part.pushes[:, :, place])
        summed = csr_array((shares, (buckets, np.flatnonzero(used))), (len(sizes), len(used)))
        slopes, z = np.asarray(summed @ part.slopes.mean).T, part.slopes.residuals
        slot = Variable(space.states[place].label).slot
        free = [
            c.term not in held and c.domain is not Support.NOISE and (not own or c.slot == slot)
            for c in space.constants
        ]
        lengths = np.linalg.norm(slopes[free], axis=1, keepdims=True).clip(1e-300)
        _, gains, axes = np.linalg.svd(slopes[free] / lengths, full_matrices=False)
        self._basis = axes[gains > 1e-6]
        self.slopes = dict(zip((c.key for c in space.constants), self._apart(slopes), strict=True))
        """The column of each constant, by its key."""
        self._values, self.residuals = int(used.sum()), self._apart(np.asarray(summed @ z))
        # Data more exact than their floor have nothing more to explain.
        self._floor = len(sizes) * max(1 - float(np.mean(z[used] ** 2)), 0)

    def _apart(self, columns: Floats) -> Floats:
        return np.asarray(columns - columns @ self._basis.T @ self._basis)

    def columns(self, terms: Floats) -> Floats:
        part, out = self._part, np.zeros((self._count, len(terms)))
        _respond(
            part.moves, self._pushes, part.sensing, part.gains, self._weights, self._buckets,
            np.ascontiguousarray(terms.T), out, np.zeros((3, part.moves.shape[1], len(terms))),
        )  # fmt: skip
        return self._apart(out.T)

    def equation(self, rate: Floats, share: float) -> Equation:
        """For the part of the rate that has these values. Each value is worth `share` of one."""
        response = self.residuals + self.columns(rate[None])[0]
        floor = self._floor / (float(response @ response) or 1.0) + _PRECISION
        return Equation(response, self.columns, min(share * self._values, self._count), floor)


class Tangent:
    def __init__(self, weak: WeakForm, scored: Scored) -> None:
        """Raises `ArithmeticError` if the law cannot be followed on the weak form's rows."""
        rows, self._equations, self._bucket = weak.unbroken, scored.equations, weak.bucket
        if not rows.count:
            raise ArithmeticError("no row follows closely on another")
        kept, self.count = np.flatnonzero(np.isfinite(rows.values).any(axis=1)), rows.count
        part = partial(_Part, values=scored.fit.values, kept=kept)
        with np.errstate(all="ignore"):
            self._parts = [*map(part, filter_for(scored.equations, rows).filters)]
        self.leaves: Leaves = {x: v for own in self._parts for x, v in own.leaves.items()}
        """Every variable at the points, and the constants."""
        self.leaves |= {x: own.leaves[x] for own in self._parts for x in own.kalman.space.states}
        arrays = (a for own in self._parts for a in (own.moves, own.pushes, own.gains, own.sensing))
        if not all(np.isfinite(a).all() for a in (*arrays, *self.leaves.values())):
            raise ArithmeticError("the law has no tangent on these rows")

    def about(self, state: Variable, held: Sequence[str]) -> Linearised:
        """`held` are the terms of its rate that an edit may exchange.

        Where process noise drives a measured variable, what its rate lacks shows in its own values,
        and the other channels' misses would only hide how well those are explained.
        """
        part = next(own for own in self._parts if state.leaf in own.kalman.space.states)
        space, equations = part.kalman.space, self._equations
        shaken = equations.dynamics.diffusion[equations.states.index(state)] != ZERO
        own = [c for c, o in enumerate(space.observe) if _slot_of(o.mean) == {state.slot}]
        return Linearised(part, space.states.index(state.leaf), own * shaken, self._bucket, held)


def _slot_of(mean: Expr) -> set[int]:
    return {Variable(x.label).slot for x in mean.leaves() if x.op == "state"}
