"""What the page plots: free runs with their bands, and the filter's pass over the scored rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.row_selection import Piece, pieces, scored_pieces
from discover.evaluators.series import bands
from discover.evaluators.series.filter import KalmanFilter, Prediction
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator
from discover.grammar.constants import Support
from discover.present.fitted import FittedLaw

_POINTS = (600, 200_000)
_POINTS_PER_TIME_SCALE = 12
_MOST_PIECES = 40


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
        parts = [part for part in pieces(alone, stretches) if len(part) > 2]
        return [self._course(part) for part in parts[:_MOST_PIECES]]

    def _course(self, part: Piece) -> Course:
        simulator, opening = self._simulator, self._simulator.opening(part)
        piece = part if self._searched.inputs else self._regridded(part, opening.times)
        first_gaps = replace(piece, values=part.values[np.zeros(len(piece), int)])
        run = simulator.run([first_gaps], simulator.starts([opening]))
        variances = bands.variances(
            simulator, self._shifts, piece, run.readings, opening, about_curve=False
        )
        deviations, until = np.sqrt(variances), float(opening.times[-1])
        deviations[piece.times <= until] = np.nan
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
        return bands.moves(moving_errors(self.law), bands.correlations(self._model, self.values))


def moving_errors(law: FittedLaw, exact: Collection[str] = ()) -> Floats:
    """The errors that `show` prints, but for those of the noises and of the `exact` constants."""
    pairs = zip(law.parameters, law.scored.equations.constants, strict=True)
    errors = [p.stderr * (c.domain is not Support.NOISE and p.name not in exact) for p, c in pairs]
    return np.nan_to_num(errors, posinf=0.0)
