"""The weak form: both sides of x' = f integrated against decaying exponentials.

It turns the fit of a term's coefficient into linear regression with no differencing of data. With
a leak near the system's own rate the errors are nearly white, so its sums of squares rank terms
about as the filter would. It only ranks and starts candidates; it never scores them.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection, pieces, scored_pieces
from discover.evaluators.scaling import roughness, typical_step
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.rows import Rows
from discover.evaluators.signals import leaky_sums
from discover.grammar.expr import TIME, Expr
from discover.grammar.variables import Variable, input_of, variable, velocity_of

_ROWS = 1200
FINEST = 0.15
"""In time scales: a record is not thinned to rows further apart than this."""
_LEAK = 0.7
TRUST = 0.6
"""The errors are not quite white, so each row counts for less than one."""
_BUCKET, _FEWEST_BUCKETS = 0.5, 160
"""In time scales: a smooth term hardly changes over so many rows, so their sum stands for them."""
_SECOND_ORDER_ERROR = 1e-4
"""The most that is put down to the quadrature in a force, where a light damping is hardly more."""
_LOST = 1.5
"""In time scales: the step across which no one point tells how a state moved."""


@dataclass(frozen=True, eq=False)
class Equation:
    """One state's rate as a linear regression: the response is the rate's column, plus noise."""

    response: Floats
    columns: Callable[[Floats], Floats]
    """From the values of terms, as (term, point), to (term, row)."""
    rows: float
    """How many independent values the evidence is worth."""
    floor: float
    """The squares that no term can explain, as a share of the response's."""


def quadrature(steps: Floats) -> Floats:
    """(4, row): the weights of rows i - 2 to i + 1 in the integral from row i - 1 to row i.

    The trapezoid, less h³ f'' / 12 with f'' from each side that has a step of about the same size.
    """
    taps = np.outer([0.0, 0.5, 0.5, 0.0], steps)
    sides = np.array([np.roll(steps, 1), np.roll(steps, -1)])
    usable = (sides > steps / 2) & (steps > 0)
    shares = usable / usable.sum(axis=0).clip(1)
    for way, share, side in zip((1, -1), shares, np.where(usable, sides, 1.0), strict=True):
        bend = share * steps**2 / 6 / (steps + side)
        taps[::way][:3] -= bend * np.array([steps / side, -1 - steps / side, np.ones(len(steps))])
    return taps


class WeakForm:
    def __init__(self, dataset: Dataset, protocol: RowSelection) -> None:
        everything, time = pieces(dataset, protocol.stretches), protocol.scales.time
        step = typical_step(everything)
        horizon = min(step * sum(map(len, everything)) / _ROWS, FINEST * time)
        dense = replace(protocol, horizon=horizon if horizon > 2 * step else 0.0, excerpts=True)
        limit = _ROWS * max(round(dense.horizon / step), 1) if everything[0].inputs.size else _ROWS
        self.rows = Rows(protocol, scored_pieces(dataset, dense, limit))
        self._kept = np.flatnonzero(np.isfinite(self.rows.values).any(axis=1))
        self.times = self.rows.times[self._kept]
        self._steps = np.diff(self.times, prepend=self.times[0])
        usual = float(np.median(self._steps)) or step
        self.breaks = self._steps > max(3.5 * usual, FINEST * time)
        firsts = np.searchsorted(self._kept, self.rows.segments[:, 0]).clip(max=len(self) - 1)
        self.firsts = np.unique(firsts)
        """The first row of each stretch."""
        self.breaks[self.firsts] = True
        self.inputs = self.rows.inputs[self._kept].T
        self._steps[self.breaks] = 0
        self._decay = math.exp(-_LEAK * usual / time)
        self._taps = quadrature(self._steps)
        self.error = float(np.clip(((usual / time) ** 2 / 4) ** 2, 1e-9, 1e-2))
        """The share of a response's squares that the quadrature may miss."""
        self.channels = [self._bridged(column) for column in self.rows.values[self._kept].T]
        self.bucket = max(min(int(_BUCKET * time / usual), len(self) // _FEWEST_BUCKETS), 1)
        """How many rows a regression may sum into one."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def unbroken(self) -> Rows:
        """The rows, cut wherever the state is lost between two values."""
        protocol, parts = self.rows.protocol, []
        longest = max(3.5 * np.median(np.diff(self.times, prepend=0)), _LOST * protocol.scales.time)
        for piece in self.rows.pieces:
            seen = np.flatnonzero(piece.seen)
            for own in np.split(seen, np.flatnonzero(np.diff(piece.times[seen]) > longest) + 1):
                parts.append(piece.take(slice(own[0], own[-1] + 1)))
        return Rows(protocol, parts)

    def equation(self, values: Floats, order: int = 1) -> Equation:
        """For the first or the second derivative of a variable with these values."""
        weights, ones = self.weights(values), np.ones(len(self))
        edges = np.arange(0, len(self), self.bucket)
        sizes = np.sqrt(np.diff(edges, append=len(self)))

        def columns(terms: Floats) -> Floats:
            if order == 2:  # a central difference is the derivative's mean by Simpson's rule
                around = np.roll(terms, 1, axis=1) + np.roll(terms, -1, axis=1)
                terms = self.columns(np.where(self._inside, (around + 4 * terms) / 6, terms), ones)
            return np.asarray(np.add.reduceat(self.columns(terms, weights), edges, axis=1) / sizes)

        if order == 2:
            response = self.columns(self.response(self.slope(values), ones)[None], weights)[0]
        else:
            response = self.response(values, weights)
        summed = np.add.reduceat(response, edges) / sizes
        floor = self.error if order == 1 else min(100 * self.error, _SECOND_ORDER_ERROR)
        return Equation(summed, columns, TRUST * len(summed), floor)

    @cached_property
    def _inside(self) -> Mask:
        """Whether a row has a neighbour on each side."""
        return np.asarray(~(self.breaks | np.roll(self.breaks, -1)))

    @cached_property
    def _slopes(self) -> list[Floats]:
        return [self.slope(values) for values in self.channels]

    def slope(self, values: Floats) -> Floats:
        """Central differences within each stretch."""
        found = np.zeros(len(self))
        for rows in np.split(np.arange(len(self)), np.flatnonzero(self._steps <= 0)):
            if len(rows) > 2:
                found[rows] = np.gradient(values[rows], self.times[rows], edge_order=2)
        return found

    def _bridged(self, values: Floats) -> Floats:
        known, index = np.isfinite(values), np.arange(len(values))
        return (
            np.interp(index, index[known], values[known]) if known.any() else np.zeros(len(values))
        )

    def leaves(
        self, sensed: Mapping[Variable, int], parent: Scored | None = None
    ) -> dict[Expr, Floats]:
        """Every variable along the record. `sensed` maps states to the channels that read them.

        Other states come from the parent's filter. Without one, velocities are differences.
        """
        leaves = {input_of(j).leaf: u for j, u in enumerate(self.inputs)}
        for state in () if parent else (state for state in sensed if state.is_value):
            leaves[velocity_of(state.slot).leaf] = self._slopes[sensed[state]]
        if parent and not sensed.keys() >= set(parent.equations.states):
            seen = filter_for(parent.equations, self.rows).predict(parent.fit.values)
            states = seen.states[self._kept]
            for leaf, values in zip(parent.equations.unknowns, states.T, strict=True):
                leaves[leaf] = self._bridged(values)
        return (
            leaves | {TIME: self.times} | {variable(s): self.channels[c] for s, c in sensed.items()}
        )

    def weights(self, values: Floats) -> Floats:
        """The inverse of the local noise, which may grow with the signal."""
        rough = np.pad(
            roughness(np.arange(len(values), dtype=float), values, 2),
            2,
            mode="reflect" if len(values) > 8 else "constant",
        )
        smooth = uniform_filter1d(self.breaks.astype(float), 5) < 1e-9
        rough = np.where(smooth, rough[: len(values)], 0) ** 2
        local = uniform_filter1d(rough, 31).clip(0) / uniform_filter1d(
            smooth.astype(float), 31
        ).clip(0.03)
        return np.asarray((local + 0.05 * rough.mean() + 1e-7 * values.var() + 1e-300) ** -0.5)

    def response(self, values: Floats, weights: Floats) -> Floats:
        """The left side, for the state with these values."""
        change = np.where(self.breaks, 0, np.diff(values, prepend=values[0]))
        return self._leak(change[None], weights).ravel()

    def columns(self, terms: Floats, weights: Floats) -> Floats:
        """The right side, for terms given as (term, row)."""
        taps = zip(self._taps, (2, 1, 0, -1), strict=True)
        increments = sum(tap * np.roll(terms, back, axis=1) for tap, back in taps)
        return self._leak(np.asarray(increments), weights)

    def _leak(self, increments: Floats, weights: Floats) -> Floats:
        """Sum with a leak, then remove what the unknown state at each break would explain."""
        sums = leaky_sums(increments, self._decay) * weights
        starts, stretch = np.flatnonzero(self.breaks), np.cumsum(self.breaks) - 1
        transient = weights * self._decay ** (np.arange(len(self)) - starts[stretch])
        share = np.add.reduceat(sums * transient, starts, axis=1) / np.add.reduceat(
            transient**2, starts
        )
        return np.asarray(sums - share[:, stretch] * transient)
