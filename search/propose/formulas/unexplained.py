"""The force or rate that a program leaves unexplained, row by row.

The parent's filter cannot supply it: without process noise its states obey the parent exactly.
So the channels are smoothed with no model. That only suggests candidates, and scores none.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.interpolate import make_lsq_spline

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.constants import Constant
from discover.grammar.expr import Expr, derivative, evaluate
from discover.grammar.model import Model
from discover.grammar.modules import instrument
from discover.grammar.program import Program, Term
from discover.grammar.variables import velocity_of
from discover.search.records import Proposal

_DEGREE = 5
_ROWS_A_KNOT = (2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)
_SHORTEST = 12
_EDGE = 4
_GAP = 3.5
FEWEST_ROWS = 40
_CLEAR_SHARE, _CLEAR_NATS = 0.3, 100.0
"""Of the squares that a program leaves, what a free function must remove to be worth a search."""
_SLIGHT = 1e-3
"""A correction below this fraction of the rate is worth none."""


def _smooth(times: Floats, values: Floats) -> Floats:
    """(order of derivative, row) of the spline that generalised cross-validation prefers."""
    distinct, fits = np.unique(times), []
    for spacing in _ROWS_A_KNOT:
        count = max(len(distinct) // spacing - 2, 1)
        knots = np.quantile(distinct, np.linspace(0, 1, count + 1))
        spline = make_lsq_spline(times, values, np.pad(knots, _DEGREE, "edge"), _DEGREE)
        freedom = len(times) - count - _DEGREE
        fits.append((float(np.sum((spline(times) - values) ** 2)) / freedom**2, spline))
    best = min(fits, key=lambda pair: pair[0])[1]
    return np.array([best(times, order) for order in range(3)])


@lru_cache(2)
def _curves(scorer: SeriesScorer) -> tuple[Floats, Floats]:
    """(channel, order of derivative, row), and the share of each row that can be trusted."""
    weak = scorer.weak_form
    seen = np.flatnonzero(np.isfinite(weak.rows.values).any(axis=1))
    steps = np.diff(weak.times)
    gaps = np.flatnonzero((steps < 0) | (steps > _GAP * np.median(steps[steps > 0]))) + 1
    breaks = np.union1d(np.searchsorted(seen, weak.rows.segments[:, 0]), gaps)
    curves, trust = np.zeros((len(weak.channels), 3, len(weak))), np.zeros(len(weak))
    curves[:, 0] = weak.channels
    for rows in np.split(np.arange(len(weak)), breaks):
        if len(np.unique(weak.times[rows])) >= _SHORTEST:
            trust[rows] = 0.5
            trust[rows[_EDGE:-_EDGE]] = 1
            for curve, values in zip(curves, weak.channels, strict=True):
                curve[:, rows] = _smooth(weak.times[rows], values[rows])
    return curves, trust


@dataclass(frozen=True, eq=False)
class Balance:
    """One equation of a program along the record."""

    miss: Floats
    """The observed rate less the program's."""
    coefficients: tuple[Constant, ...]
    slopes: Floats
    """(coefficient, row): the change in the program's rate for one size of each coefficient."""


class Motion:
    """The record as the equation of one observed slot of `parent` sees it."""

    def __init__(self, scorer: SeriesScorer, parent: Scored, slot: int) -> None:
        self.scorer, self.parent, self.slot = scorer, parent, slot
        equations, (curves, trust) = parent.equations, _curves(scorer)
        sensed = {equations.states[i]: channel for channel, i in equations.own.items()}
        self.leaves = dict(scorer.weak_form.leaves(sensed, parent))
        for state, channel in sensed.items():
            self.leaves[state.leaf] = curves[channel, 0]
            if (velocity := velocity_of(state.slot)) in equations.states and velocity not in sensed:
                self.leaves[velocity.leaf] = curves[channel, 1]
        self._state = parent.program.pushed(slot)
        channel = sensed.get(self._state, slot)
        self._order = 1 if self._state in sensed else 2
        self.rate, self._smoothed = curves[channel, self._order], trust > 0
        self._weights = scorer.weak_form.weights(scorer.weak_form.channels[channel])
        self.inner = np.flatnonzero(trust == 1)
        """The rows away from the ends of a stretch, where a spline's derivatives are sound."""

    def integrated(self, rates: Floats) -> Floats:
        """The weak form of (term, row), taken until the errors are the sensor's white noise."""
        weak, rates = self.scorer.weak_form, rates * self._smoothed
        if self._order == 2:
            rates = weak.columns(rates, np.ones(len(weak)))
        return weak.columns(rates, self._weights)

    def clear_gain(self, left: float, floor: float, whole: float) -> float:
        """The share gained where squares fall from `left` to `floor`, or 0 unless that is clear."""
        clear = (
            0 < floor < (1 - _CLEAR_SHARE) * left < math.inf
            and len(self.inner) / 2 * math.log(left / floor) > _CLEAR_NATS
            and left - floor > _SLIGHT**2 * whole
        )
        return 1 - floor / left if clear else 0.0

    def values(self, equations: Model, hints: Mapping[str, float]) -> dict[str, float]:
        """Each constant from the hints, or else from the parent, or else at its first start."""
        prior = Prior(equations.constants)
        theta = prior.theta({**self.parent.fit.values, **hints})
        return dict(zip(prior.keys, prior.values(theta).tolist(), strict=True))

    def balance(self, equations: Model, values: Mapping[str, float]) -> Balance:
        leaves: dict[Expr, float | Floats] = {**self.leaves}
        leaves |= equations.at(values)
        rate = equations.rates[equations.states.index(self._state)]
        present = set(rate.leaves())
        own = tuple(c for c in equations.constants if c.linear and c.leaf in present)
        rows: list[Expr] = [rate, *(c.size * derivative(rate, c.leaf) for c in own)]
        with np.errstate(all="ignore"):
            table = np.array([evaluate(e, leaves) + 0 * self.rate for e in rows])
        return Balance(self.rate - table[0], own, table[1:])

    def regress(
        self, program: Program, hints: Mapping[str, float]
    ) -> tuple[dict[str, float], float]:
        """Values with this equation's coefficients at their best, and the sum of squares left."""
        equations = self.scorer.lower(program)
        values = self.values(equations, hints)
        balance = self.balance(equations, values)
        if not np.isfinite(balance.miss).all():
            return values, np.inf
        table = self.integrated(np.vstack([balance.miss, balance.slopes]))
        norms = np.linalg.norm(table[1:], axis=1).clip(1e-300)
        change = np.linalg.lstsq(table[1:].T / norms, table[0], rcond=1e-8)[0] / norms
        for constant, step in zip(balance.coefficients, change.tolist(), strict=True):
            values[constant.key] += constant.size * step
        return values, float(np.sum((table[0] - change @ table[1:]) ** 2))

    def appraise(
        self, program: Program, hints: Mapping[str, float]
    ) -> tuple[float, dict[str, float]]:
        """The code length plus the weak form's misfit, in nats, and the values that give it."""
        values, squares = self.regress(program, hints)
        code = sum(self.scorer.code(program, self.scorer.lower(program)))
        return len(self.inner) / 2 * math.log(squares) + code, values

    def offer(self, program: Program, values: Mapping[str, float]) -> Iterator[Proposal]:
        """Without process noise, as the true law would be, and with it to forgive a rough start."""
        jitter = [Term(instrument.process_noise.name, (self.slot,))]
        for child in (program.edited(drop=jitter), program.edited(add=jitter)):
            yield Proposal(edits.tidy(self.scorer.language, child), self.parent, (values,))
