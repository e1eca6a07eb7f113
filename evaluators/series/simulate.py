"""Free runs: the law alone, with no correction from the data after its start."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.row_selection import Piece, RowSelection, thin
from discover.evaluators.series.bank import has_parts, in_parts
from discover.evaluators.series.filter import KalmanFilter, jacobian, state_space
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.rows import Rows, start_up
from discover.grammar.expr import evaluate
from discover.grammar.model import Model

_POLISH = 4
_AHEAD = np.array([0, 1, 2, 3, 5, 8, 15, 40])
"""In time scales: other phases of a swing, and at last a rest."""
_NUDGE = 1e-7
_RIDGE = 0.1
"""Keeps a state that the rows cannot show from wandering beyond a few typical sizes."""
_TOLERANCE = 1e-10
_EFFORT = 3000.0
_OPENING_ROWS, _AMPLE_OPENING = 12, 1000


@dataclass(frozen=True, eq=False)
class FreeRun:
    states: Floats
    """(row, unknown) for all pieces in turn. NaN from a divergence on."""
    readings: Floats
    """(row, channel): what the instruments would show, without their noise."""
    diverged_at: float | None


@dataclass(frozen=True, eq=False)
class Simulator:
    equations: Model
    values: Mapping[str, float]
    protocol: RowSelection

    def _open_loop(self, pieces: Sequence[Piece], starts: Floats) -> KalmanFilter:
        rows = Rows(self.protocol, pieces, [0] * len(pieces))
        kalman = KalmanFilter(self.equations, rows, state_space(self.equations, rows, True))
        certain = 0 * kalman.record.prior_covariance
        kalman.revise(
            guess=np.array(starts, float),
            prior_covariance=certain,
            leads=np.full(len(pieces), math.nan),
        )
        return kalman

    @property
    def reach(self) -> float:
        """The longest delay of a state. That much of a record is part of its start."""
        lags = (lag for lag in self.equations.dynamics.lags if not lag.signal.is_input)
        constants = self.equations.at(self.values)
        return max((float(evaluate(lag.time, constants)) for lag in lags), default=-math.inf)

    def run(
        self, pieces: Sequence[Piece], starts: Floats, *, precise: bool = True,
        openings: Sequence[Piece] = (),
    ) -> FreeRun:  # fmt: skip
        """Integrate over each piece's times and inputs from its start.

        The values only show where the gaps are, but a law with a delayed state follows them within
        each piece's opening, as far as it reaches back. What a start leaves out is 0.
        """
        equations = self.equations
        starts = np.pad(starts, ((0, 0), (0, len(equations.unknowns) - starts.shape[1])))
        ends = [min(p.times[-1], p.times[0] + self.reach) for p in openings]
        ends = ends or [-math.inf] * len(pieces)
        blind = [p.take(slice(None), p.times <= end) for p, end in zip(pieces, ends, strict=True)]
        kalman = self._open_loop(blind, starts)
        if precise:
            kalman.revise(tolerance=_TOLERANCE, effort=_EFFORT)
        result, rows = kalman.predict(self.values), kalman.rows
        leaves = equations.along(self.values, rows.times, result.states, rows.inputs)
        readings = equations.readings(leaves, np.concatenate([piece.values for piece in pieces]))
        return FreeRun(result.states, readings.T, result.failed_at)

    def starts(self, pieces: Sequence[Piece]) -> Floats:
        """For each piece, the state at its first row from which a free run fits it best.

        The fitted stretch doubles from one step to the next, so each step starts near its answer.
        """
        equations = self.equations
        # Least squares alone would ignore a known start, a population and a sensor's rails.
        informed = equations.dynamics.starts or equations.nuisances or self.reach > 0
        informed = informed or any(o.reading != o.mean for o in equations.observe)
        wide = has_parts(equations) and len(equations.states) >= WIDTH
        informed = informed or wide  # and for so many states it would cost more than the search
        heads = [p.take(slice(_AMPLE_OPENING if informed else start_up(p) or 1)) for p in pieces]
        opening = Rows(self.protocol, heads)
        space = state_space(equations, opening, not equations.drifts)
        guess = in_parts(equations, opening) if wide else KalmanFilter(equations, opening, space)
        for part in guess.filters if informed and self.reach < 0 else ():
            part.revise(settling=_AMPLE_OPENING)
        starts = guess.predict(self.values).states[opening.segments[:, 0]]
        starts = np.where(np.isnan(starts), space.record.guess, starts)
        if informed:
            return starts
        tries = self._ahead(pieces, starts) if self._reads_through_a_curve() else starts[None]
        found, misses = self._polished([*pieces] * len(tries), np.concatenate(tries))
        best = misses.reshape(len(tries), -1).argmin(axis=0)
        return np.asarray(found.reshape(tries.shape)[best, np.arange(len(starts))])

    def _ahead(self, pieces: Sequence[Piece], starts: Floats) -> Floats:
        """(try, piece, unknown): the starts, and where the law takes them with its inputs held."""
        later, first = self.protocol.scales.time * _AHEAD, np.zeros(len(_AHEAD), np.int64)
        held = [replace(piece.take(first), times=piece.times[0] + later) for piece in pieces]
        states = self.run(held, starts, precise=False).states.reshape(len(pieces), len(later), -1)
        return np.where(np.isfinite(states), states, starts[:, None]).swapaxes(0, 1)

    def _reads_through_a_curve(self) -> bool:
        """Several states may then give one reading, as both signs give one magnitude."""
        means, states = [o.mean for o in self.equations.observe], self.equations.unknowns
        return any(x in states for slope in jacobian(means, states) for x in slope.leaves())

    def _polished(self, pieces: Sequence[Piece], starts: Floats) -> tuple[Floats, Floats]:
        """The starts after Gauss-Newton steps, and their squared misses."""
        kalman = self._open_loop(pieces, starts)
        begins, _, ends = kalman.rows.segments.T
        best, least = starts, np.full(len(starts), math.inf)
        with np.errstate(all="ignore"):
            for doubling in range(3, int(max(ends - begins)).bit_length()):
                starts = self._step(kalman, starts, np.minimum(begins + 2**doubling, ends))[0]
            for _ in range(_POLISH):
                moved, miss = self._step(kalman, starts, ends)
                better = (miss < least)[:, None]
                best, least = np.where(better, starts, best), np.minimum(miss, least)
                starts = np.where(better, moved, (best + starts) / 2)
        return best, least

    def _step(self, kalman: KalmanFilter, starts: Floats, ends: Ints) -> tuple[Floats, Floats]:
        """One Gauss-Newton step on every segment's start, and the squared miss before it."""
        rows, sizes = kalman.rows, kalman.rows.sizes(self.equations)
        begins, count = rows.segments[:, 0], len(sizes)
        segment = np.searchsorted(begins, rows.scored_rows, "right") - 1
        used = rows.scored_rows < ends[segment]
        spreads = np.take(self.protocol.scales.spreads, rows.scored_channels[used])[:, None]
        columns = []
        for first in range(0, count, WIDTH - 1):
            probed = np.arange(first, min(first + WIDTH - 1, count))
            nudges = np.zeros((count, WIDTH))
            nudges[probed, probed - first + 1] = _NUDGE * sizes[probed]
            kalman.revise(
                segments=np.column_stack([begins, begins, ends]), guess=starts, nudges=nudges
            )
            seen = kalman.predict(self.values)
            if seen.failed_at is not None:
                return starts, np.full(len(starts), math.inf)
            misses = seen.innovations[: used.sum()] / spreads
            columns.append((misses[:, 1 : len(probed) + 1] - misses[:, :1]) / _NUDGE)
        table = np.nan_to_num(np.hstack([*columns, misses[:, :1]]))
        edges = np.searchsorted(segment[used], np.arange(1, len(starts)))
        normal = np.array([part.T @ part for part in np.split(table, edges)])
        slopes, pull, miss = normal[:, :count, :count], normal[:, :count, -1:], normal[:, -1:, -1:]
        ridge = _RIDGE * miss / (ends - begins)[:, None, None] + 1e-12 * slopes + 1e-18
        step = np.linalg.solve(slopes + ridge * np.eye(count), -pull)[:, :, 0]
        return starts + sizes * step, miss[:, 0, 0]

    def opening(self, piece: Piece) -> Piece:
        """The rows that set a free run's start: a period or a dozen scored rows, but at most half
        the piece. Constants that differ by run are taken from all of it."""
        if self.equations.varies:
            return piece
        span = max(2 * math.pi * self.protocol.scales.time, _OPENING_ROWS * self.protocol.horizon)
        span = max(span, self.reach)
        period = np.searchsorted(piece.times, piece.times[0] + span)
        seen = np.flatnonzero(piece.seen)
        rows = max(int(period), seen[:_OPENING_ROWS][-1] + 1)
        opening = piece.take(slice(max(min(rows, len(piece) // 2), start_up(piece))))
        if opening.seen.sum() < 2 * _AMPLE_OPENING:
            return opening
        return thin(opening, float(np.ptp(opening.times)) / _AMPLE_OPENING)

    def r2(self, pieces: Sequence[Piece], originals: Sequence[Piece] = ()) -> float:
        """The share of the variance that free runs from each piece's opening explain.

        If the pieces were thinned from `originals`, the openings are taken from those.
        """
        openings = [self.opening(piece) for piece in originals or pieces]
        starts = self.starts(openings)
        measured = np.concatenate([piece.values for piece in pieces])
        predicted = self.run(pieces, starts, precise=False, openings=openings).readings
        known, scales = np.isfinite(measured), self.protocol.scales
        miss = ((predicted - measured) / scales.spreads)[known]
        total = ((measured - scales.centres) / scales.spreads)[known]
        value = 1 - float(miss @ miss) / max(float(total @ total), 1e-300)
        return value if math.isfinite(value) else -math.inf
