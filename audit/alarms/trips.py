"""Short free runs from starts a little beyond the data, on which two laws can be compared."""

from dataclasses import replace

import numpy as np

from discover.audit.alarms.alarm import Case, listed
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import Piece
from discover.evaluators.series.replay import governed
from discover.evaluators.series.simulate import Simulator
from discover.grammar.variables import input_of

MARGIN = 0.25
"""Starts lie up to this share of each state's range beyond it, and inputs are this much wider."""
_COUNT = 12
_FEWEST_ROWS, _ROWS, _DRIVEN_ROWS = 6, 60, 600
_TIME_SCALES = 12.0
"""The length of a trip: two periods, unless the record is shorter."""
_JOLT, _LOST = 0.01, 0.2
"""A trip counts while a start that is off by the first, in sizes, has not grown to the second."""
FAR = 2.0
"""In spreads: the most that one forecast counts for, and what one without a value does."""


def widened(values: Floats, margin: float) -> tuple[float, float]:
    """The range and this share more. A variable that kept its sign is not asked to change it."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    lowest, highest = low - margin * (high - low), high + margin * (high - low)
    slack = 0.05 * (high - low)
    lowest = max(lowest, min(low / 2, low)) if low > -slack else lowest
    return lowest, min(highest, max(high / 2, high)) if high < slack else highest


def around(values: Floats, margin: float, count: int, random: np.random.Generator) -> Floats:
    """Evenly over the widened range, in a random order."""
    return random.permutation(np.linspace(*widened(values, margin), count))


class Trips:
    def __init__(self, case: Case) -> None:
        scorer, selected = case.scorer, case.selected
        self._protocol, self._selected, self._names = scorer.protocol, selected, case.names
        rows, random = scorer.rows, np.random.default_rng(0)
        equations, seen = selected.equations, scorer.trace(selected).states[rows.scored_rows]
        self.starts = np.column_stack([around(x, MARGIN, _COUNT, random) for x in seen.T])
        self.starts[:, len(equations.states) :] = 0
        parts = governed(scorer.dataset, scorer.protocol) or rows.pieces
        self._pieces = [self._window(parts[n % len(parts)], random) for n in range(_COUNT)]
        self._own = self._readings(selected, self.starts)
        spreads = np.array(scorer.protocol.scales.spreads)
        self._sizes = [np.fmax(spreads, np.std(own, axis=0)) for own in self._own]
        jolts = _JOLT * rows.sizes(equations) * random.choice([-1, 1], self.starts.shape)
        jolted = self._gaps(selected, self.starts + jolts)
        self._kept = [np.logical_and.accumulate((gap < _LOST).all(axis=1)) for gap in jolted]

    def place(self, index: int) -> str:
        """In the inputs, or else in the states of the columns: nobody can set a hidden one."""
        equations, moved = self._selected.equations, np.ptp(self._pieces[index].inputs, axis=0)
        inputs = [u for u in map(input_of, np.flatnonzero(moved).tolist()) if equations.uses(u)]
        if inputs:
            return f"with wider and longer moves of {listed([*map(self._names.variable, inputs)])}"
        every = zip(equations.states, self.starts[index], strict=False)
        start = [
            (state, x) for state, x in every if state.slot < len(self._protocol.scales.spreads)
        ]
        return "from " + listed([f"{self._names.variable(state)} = {x:.3g}" for state, x in start])

    def _window(self, part: Piece, random: np.random.Generator) -> Piece:
        length = _TIME_SCALES * self._protocol.scales.time
        count = max(int(np.searchsorted(part.times, part.times[0] + length)), _FEWEST_ROWS)
        first = random.integers(max(len(part) - count, 0) + 1)
        stride = count // (_DRIVEN_ROWS if np.ptp(part.inputs, axis=0).any() else _ROWS) or 1
        piece, mean = part.take(slice(first, first + count, stride)), part.inputs.mean(axis=0)
        inputs = mean + (1 + MARGIN) * (piece.inputs - mean)
        inputs = np.where(part.inputs.min(axis=0) >= 0, inputs.clip(0), inputs)
        return replace(piece, values=np.zeros_like(piece.values), inputs=inputs, since=np.nan)

    def _readings(self, scored: Scored, starts: Floats) -> list[Floats]:
        simulator = Simulator(scored.equations, scored.fit.values, self._protocol)
        together = simulator.run(self._pieces, starts, precise=False)
        if together.diverged_at is None:
            return np.split(together.readings, np.cumsum([*map(len, self._pieces[:-1])]))
        pairs = zip(self._pieces, starts, strict=True)  # a divergence ends all that run together
        return [simulator.run([p], start[None], precise=False).readings for p, start in pairs]

    def _gaps(self, scored: Scored, starts: Floats) -> list[Floats]:
        trips = zip(self._own, self._readings(scored, starts), self._sizes, strict=True)
        return [np.fmin(np.abs(own - other) / size, FAR) for own, other, size in trips]

    def apart(self, other: Scored) -> Floats:
        """For each trip, the RMS distance of another law's worst channel, in spreads."""
        own = self._selected.equations
        starts = self.starts[:, : len(own.states)]
        copies = len(own.dynamics.lags) + sum(each.repeats is not None for each in own.hidden)
        hidden = sum(state.slot >= len(own.observe) for state in own.states) > copies
        unlike = hidden or own.indirect or other.equations.states != own.states
        if unlike and other.equations is not own:  # the same numbers need not mean the same start
            openings = [
                replace(piece, values=np.nan_to_num(values)).take(slice(len(piece) // 6 + 3))
                for piece, values in zip(self._pieces, self._own, strict=True)
            ]
            starts = Simulator(other.equations, other.fit.values, self._protocol).starts(openings)
        gaps = [gap[kept] for gap, kept in zip(self._gaps(other, starts), self._kept, strict=True)]
        return np.array([np.sqrt(np.mean(g**2, axis=0).max()) if len(g) else 0.0 for g in gaps])
