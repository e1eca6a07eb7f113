"""A fitted law near its fixed points, with its inputs held and its periodic drives off."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.grammar.expr import ZERO, Expr, derivative
from discover.grammar.model import Leaves, Model, table
from discover.grammar.scales import Scales
from discover.grammar.variables import input_of, presence_of

_STEPS, _SETTLED, _SAME = 60, 1e-10, 1e-3
_REACH = 1.0
"""Fixed points are sought up to this many ranges of the data beyond it."""
_NEUTRAL = 1e-7
"""In inverse time scales: a slower mode neither grows nor decays."""
_MOST_STATES = 24
_GONE = 1e-3


@dataclass(frozen=True, eq=False)
class Linearisation:
    """dx = a x + b u and y = c x + d u, in deviations from `point`, which reads as `readings`."""

    point: Floats
    readings: Floats
    a: Floats
    b: Floats
    c: Floats
    d: Floats
    poles: NDArray[np.complex128]
    """The slowest first. A real part that is only rounding is zero. A map's are as rates too."""
    delays: tuple[float, ...] = ()

    @property
    def stability(self) -> str:
        growth = self.poles.real if len(self.poles) else np.array([-1.0])
        if growth.max() > 0:
            return "a saddle" if growth.min() < 0 else "unstable"
        return "stable" if growth.max() < 0 else "neutral"


@dataclass(frozen=True, eq=False)
class Steady:
    equations: Model
    values: Mapping[str, float]
    scales: Scales
    delays: tuple[Expr, ...] = ()
    """Those that were taken out of the equations."""

    @cached_property
    def inputs(self) -> Floats:
        """The means, at which they are held."""
        return np.asarray(np.mean(self.scales.rows, axis=0)[1 + len(self.scales.spreads) :])

    @cached_property
    def _sizes(self) -> Floats:
        own = {hidden.state: hidden.size for hidden in self.equations.hidden}
        return np.array([own.get(x) or self.scales.size(x) for x in self.equations.states])

    def _slopes(self, of: tuple[Expr, ...], by: list[Expr], leaves: Leaves) -> Floats:
        """(point, expression, leaf)."""
        found = table([derivative(e, leaf) for e in of for leaf in by], leaves)
        return np.asarray(found.T.reshape(found.shape[1], len(of), len(by)))

    @property
    def _states(self) -> list[Expr]:
        return [state.leaf for state in self.equations.states]

    @cached_property
    def linear(self) -> bool:
        slopes = (derivative(rate, x) for rate in self.equations.rates for x in self._states)
        return all(derivative(e, x) == ZERO for e in slopes for x in self._states)

    @property
    def proportional(self) -> bool:
        """Whether it is linear in the states and the inputs together."""
        moving = [*self._states, *(input_of(j).leaf for j in range(len(self.inputs)))]
        slopes = (derivative(rate, x) for rate in self.equations.rates for x in moving)
        return all(derivative(e, x) == ZERO for e in slopes for x in moving)

    def _leaves(self, points: Floats) -> Leaves:
        equations, count = self.equations, len(points)
        drives = {c.term for c in equations.constants if c.spectral}
        off = {c.key: 0.0 for c in equations.constants if c.linear and c.term in drives}
        times = np.full(count, max(row[0] for row in self.scales.rows))
        unknowns = np.pad(points, ((0, 0), (0, len(equations.unknowns) - points.shape[1])))
        leaves = equations.along({**self.values, **off}, times, unknowns, self.inputs[None])
        return leaves | {presence_of(c): 1.0 for c in range(len(equations.observe))}

    def _settled(self, points: Floats) -> Floats:
        """Where Newton's method leads from each. NaN if that is no fixed point."""
        rates, sizes, time = self.equations.rates, self._sizes, self.scales.time
        for _ in range(_STEPS):
            leaves = self._leaves(points)
            misses = table(rates, leaves).T * time / sizes
            slopes = self._slopes(rates, self._states, leaves) * time * sizes / sizes[:, None]
            inverse = np.linalg.pinv(np.nan_to_num(slopes, posinf=0, neginf=0), 1e-10)
            step = (inverse @ misses[..., None])[..., 0]
            # At a double root the rate is tiny long before the step is.
            if not (np.abs([misses, step]) > _SETTLED).any():
                break
            points = points - sizes * step / np.maximum(np.abs(step).max(axis=1) / 2, 1)[:, None]
        return np.where(np.abs(misses).max(axis=1, keepdims=True) <= 100 * _SETTLED, points, np.nan)

    def at(self, point: Floats) -> Linearisation | None:
        equations, leaves = self.equations, self._leaves(point[None])
        means = tuple(observation.mean for observation in equations.observe)
        inputs = [input_of(j).leaf for j in range(len(self.inputs))]
        a, b, c, d = (
            self._slopes(of, by, leaves)[0]
            for of in (equations.rates, means)
            for by in (self._states, inputs)
        )
        if not np.isfinite(a).all():
            return None
        poles = np.linalg.eigvals(a).astype(complex)
        if step := equations.dynamics.step:  # a mode that is gone after one step has no rate
            factors = 1 + step * poles
            poles = np.log(factors[np.abs(factors) > _GONE]) / step
        poles.real *= np.abs(poles.real) * self.scales.time > _NEUTRAL
        poles.imag *= np.abs(poles.imag) * self.scales.time > _NEUTRAL
        poles = poles[np.argsort(np.abs(poles), kind="stable")]
        delays = tuple(table(self.delays, leaves)[:, 0].tolist())
        return Linearisation(point, table(means, leaves)[:, 0], a, b, c, d, poles, delays)

    @cached_property
    def _samples(self) -> Floats:
        """(sample, state). A state that no column gives is 0."""
        rows = np.array(self.scales.rows)
        samples = np.zeros((len(rows), len(self.equations.states)))
        for channel, place in self.equations.primary.items():
            samples[:, place] = rows[:, 1 + channel]
        return samples

    @cached_property
    @np.errstate(all="ignore")
    def fixed_points(self) -> list[Linearisation]:
        """The isolated ones near the data, the nearest first."""
        if not 0 < len(self.equations.states) <= _MOST_STATES:
            return []
        samples, seen = self._samples, list(self.equations.primary.values())
        centre, widths = samples.mean(axis=0), np.maximum(np.ptp(samples, axis=0), self._sizes)
        points = self._settled(np.vstack([centre, 0 * centre, samples, 2 * samples - centre]))
        away = np.abs((points - centre) / widths)[:, seen].max(axis=1, initial=0)
        near = np.isfinite(points).all(axis=1) & ((away < 0.5 + _REACH) | self.linear)
        found: list[Floats] = []
        for point in points[near][np.argsort(away[near].round(6), kind="stable")]:
            if all(np.abs((point - other) / self._sizes).max() > _SAME for other in found):
                found.append(np.where(np.abs(point) < 1e-8 * self._sizes, 0.0, point))
        return [near for point in found if (near := self.at(point)) and near.poles.all()]

    @cached_property
    def operating(self) -> Linearisation | None:
        """At the fixed point that the motion keeps near. A linear law needs none."""
        lasting = [point for point in self.fixed_points if point.stability in ("stable", "neutral")]
        if lasting or not (self.linear and self.equations.states):
            return next(iter(lasting), None)
        return self.at(self._samples.mean(axis=0))

    @cached_property
    def central(self) -> Linearisation | None:
        """At the operating point, or failing that in the middle of the data."""
        return self.operating or self.at(self._samples.mean(axis=0))

    @np.errstate(all="ignore")
    def moved(self, values: Mapping[str, float], near: Linearisation) -> Linearisation | None:
        """The same fixed point under slightly different constants."""
        other = replace(self, values=values)
        point = other._settled(near.point[None])[0]
        return other.at(near.point if np.isnan(point).any() else point)


@lru_cache(32)
def steady_of(scored: Scored, scales: Scales) -> Steady:
    """The law's steady states. Its delays are dropped, as they move no fixed point or gain."""
    lags = scored.equations.dynamics.lags
    equations = scored.equations.substituted({lag.state.leaf: lag.signal.leaf for lag in lags})
    count = len(equations.states) - len(lags)
    equations = equations.moving(rates=equations.rates[:count], lags=())
    equations = replace(equations, states=equations.states[:count])
    return Steady(equations, scored.fit.values, scales, tuple(lag.time for lag in lags))
