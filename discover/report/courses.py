"""What the page plots: free runs with their bands, and the filter's pass over the scored rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.row_selection import Piece, pieces, scored_pieces
from discover.evaluators.series.filter import KalmanFilter, Prediction
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.likelihood import linearise
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator
from discover.grammar.constants import Support
from discover.present.fitted import FittedLaw

_POINTS = (600, 200_000)
_POINTS_PER_TIME_SCALE = 12
_BAND_ROWS = 2000
_MOST_PIECES = 40
_NUDGE = 1e-3
"""In standard errors."""


@dataclass(frozen=True, eq=False)
class Course:
    """One free run."""

    piece: Piece
    """Its times and inputs."""
    states: Floats
    """(row, state). NaN from a divergence on."""
    readings: Floats
    """(row, channel): the states that the sensors read."""
    deviations: Floats
    """(row, channel): how far a measurement may be expected to lie from it. NaN if unknown."""
    given_until: float
    """Rows up to this time set its start."""
    diverged_at: float | None

    def at(self, times: Floats) -> Floats:
        """(row, channel): the readings at other times. NaN outside the run."""
        finite = np.isfinite(self.readings).all(axis=1)
        knots, rows = np.unique(self.piece.times[finite], return_index=True)
        if len(knots) < 2:
            return np.full((len(times), self.readings.shape[1]), np.nan)
        return CubicSpline(knots, self.readings[finite][rows], extrapolate=False)(times)


class Overlay:
    """A law set against the rows that its search saw."""

    def __init__(self, law: FittedLaw, searched: Dataset) -> None:
        self.law, self.protocol, self._searched = law, law.result.outcome.protocol, searched
        self.equations, self.values = law.scored.equations, law.scored.fit.values
        self.rows = Rows(self.protocol, scored_pieces(searched, self.protocol))
        self._model = KalmanFilter(self.equations, self.rows)
        self._simulator = Simulator(self.equations, self.values, self.protocol)

    @cached_property
    def tracked(self) -> Prediction:
        return self._model.predict(self.values)

    @cached_property
    def residuals(self) -> Floats:
        """Each scored value's miss, in predicted standard deviations."""
        seen = self.tracked
        return np.asarray(seen.innovations[:, 0] / np.sqrt(seen.variances[:, 0]))

    def courses(self, run: int) -> list[Course]:
        """A free run for each part of a run over which a state can be carried."""
        if self.law.family == "none":
            return []
        alone = replace(self._searched, runs=(self._searched.runs[run],))
        stretches = tuple(replace(s, run=0) for s in self.protocol.stretches if s.run == run)
        scored = scored_pieces(alone, replace(self.protocol, stretches=stretches), limit=None)
        times = np.concatenate([np.empty(0), *(piece.times[piece.seen] for piece in scored)])
        parts = [part for part in pieces(alone, stretches) if len(part) > 2]
        return [self._course(part, times) for part in parts[:_MOST_PIECES]]

    def _course(self, part: Piece, scored_times: Floats) -> Course:
        opening = self._simulator.opening(part)
        given = opening.take(slice(None), np.isin(opening.times, scored_times))
        piece = part if self._searched.inputs else self._regridded(part, given.times[given.seen])
        first_gaps = replace(piece, values=part.values[np.zeros(len(piece), int)])
        run = self._simulator.run([first_gaps], self._simulator.starts([opening]))
        values = np.full_like(piece.values, np.nan)
        values[np.searchsorted(piece.times, given.times[given.seen])] = given.values[given.seen]
        piece, until = replace(piece, values=values), float(opening.times[-1])
        deviations = self._deviations(piece, run.readings, until)
        return Course(piece, run.states, run.readings, deviations, until, run.diverged_at)

    def _regridded(self, part: Piece, kept: Floats) -> Piece:
        """With no input to follow, the curve needs neither every row nor only the rows' times."""
        first, last = part.times[[0, -1]]
        count = np.clip(
            _POINTS_PER_TIME_SCALE * (last - first) / self.protocol.scales.time, *_POINTS
        )
        grid = np.linspace(first, last, int(count))
        # Two knots a rounding error apart would make a spline through them swing.
        near = np.rint((kept - first) / ((last - first) or 1.0) * (len(grid) - 1)).astype(int)
        times = np.union1d(np.delete(grid, near[near < len(grid) - 1]), [first, *kept])
        return replace(part.take(np.searchsorted(part.times, times)), times=times)

    @cached_property
    def _shifts(self) -> Floats:
        """(constant, direction): independent one-sigma moves of the constants, times `_NUDGE`."""
        try:
            slopes = linearise(self._model, self.values)
        except ArithmeticError:
            return np.zeros((len(self.equations.constants), 0))
        curvature = slopes.fisher + np.diag(slopes.precision)
        scale = np.sqrt(curvature.diagonal())
        spectrum, axes = np.linalg.eigh(curvature / scale / scale[:, None])
        root = axes / np.sqrt(spectrum.clip(1e-15))
        # The curvature gives the correlations; the sizes are the errors that the page prints.
        stderr = np.nan_to_num([p.stderr for p in self.law.parameters], posinf=0.0)
        stderr *= [c.domain is not Support.NOISE for c in self.equations.constants]
        return np.asarray(_NUDGE * root * (stderr / np.linalg.norm(root, axis=1))[:, None])

    def _deviations(self, piece: Piece, curve: Floats, until: float) -> Floats:
        """The filter's forecast after the opening, plus the constants' errors, to first order.

        The filter states a variance only where it is given a value. So it is given the curve, with
        an error bar too wide to learn from, and that error bar is taken off again.
        """
        finite = np.isfinite(curve).all(axis=1)
        later = np.flatnonzero((piece.times > until) & finite)
        asked = later[:: math.ceil(len(later) / _BAND_ROWS) or 1]
        result = np.full_like(curve, np.nan)
        if not len(asked):
            return result
        wide = np.multiply(self.protocol.scales.spreads, math.sqrt(1e3 * len(asked)))
        values, errors = piece.values.copy(), piece.errors.copy()
        values[asked], errors[asked] = curve[asked], np.hypot(wide, errors[asked])
        probe = replace(piece, values=values, errors=errors).take(slice(asked[-1] + 1))
        kalman = KalmanFilter(self.equations, Rows(self.protocol, [probe]))
        variances = self._variances(kalman, np.isin(kalman.rows.scored_rows, asked))
        if variances.size != curve[asked].size:
            return result
        spread = np.sqrt((variances.reshape(len(asked), -1) - wide**2).clip(0))
        for channel, column in enumerate(spread.T):
            result[later, channel] = np.interp(piece.times[later], piece.times[asked], column)
        return result

    def _variances(self, kalman: KalmanFilter, wanted: Mask) -> Floats:
        """Empty if the filter cannot follow the law."""
        centre = np.array([self.values[c.key] for c in self.equations.constants])[:, None]
        from_constants = np.zeros(np.count_nonzero(wanted))
        for first in range(0, max(self._shifts.shape[1], 1), WIDTH - 1):
            shifts, lanes = self._shifts[:, first : first + WIDTH - 1], centre.repeat(WIDTH, 1)
            lanes[:, 1 : 1 + shifts.shape[1]] += shifts
            seen = kalman.run(lanes)
            if seen.failed_at is not None:
                return np.empty(0)
            moves = (seen.innovations - seen.innovations[:, :1])[wanted] / _NUDGE
            from_constants += np.square(moves).sum(axis=1)
        return np.asarray(seen.variances[wanted, 0] + from_constants)
