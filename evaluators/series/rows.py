"""Pieces of data packed into the flat arrays that the filter reads."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.row_selection import Piece, RowSelection
from discover.evaluators.scaling import FLOORS
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.machine import Record
from discover.grammar.model import Model

PRIOR_WIDTH = 3.0
"""The filter's starting uncertainty, in typical sizes of a state."""
_ZERO_SHARE = 0.1
_EFFORT = 30.0
_IMPACT_TOLERANCE = 1e-8
"""The step in which a contact begins has a far larger error in its derivatives than in its value.
At the usual tolerance they are noise, and a fit stops wherever it happens to be."""
_SETTLING, _POPULATION_SETTLING = 16, 200
"""The rows that fix a hidden variable's start, and those that fix a run's constants."""


def start_up(piece: Piece) -> int:
    """The rows needed to see every channel twice, which fixes a position and its velocity."""
    seen = [np.flatnonzero(np.isfinite(column)) for column in piece.values.T]
    return max((int(rows[:2][-1]) + 1 for rows in seen if len(rows)), default=0)


def _cubics(piece: Piece, way: str) -> Floats:
    """(row, input, 4): the polynomial that each input follows from that row to the next."""
    cubics = np.zeros((*piece.inputs.shape, 4))
    cubics[:, :, 3] = piece.inputs
    steps = np.diff(piece.times)[:, None]
    if way == "cubic" and len(piece) > 3 and steps.all():
        from scipy.interpolate import CubicSpline

        cubics[:-1] = CubicSpline(piece.times, piece.inputs).c.transpose(1, 2, 0)
    elif way not in ("held", "impulse"):
        np.divide(np.diff(piece.inputs, axis=0), steps, out=cubics[:-1, :, 2], where=steps > 0)
    return cubics


class Rows:
    """Each piece is one segment: the filter starts afresh on it.

    A start-up's values pay for the starting state. They say little about the law's errors, so
    `scored_rows`, `scored_channels` and `count`, which the checks of residuals use, leave them out.
    """

    def __init__(
        self,
        protocol: RowSelection,
        pieces: Sequence[Piece],
        start_ups: Sequence[int] | None = None,
    ) -> None:
        self.protocol, self.pieces = protocol, pieces
        lengths = np.array([len(piece) for piece in pieces])
        begins = np.cumsum(lengths) - lengths
        unscored = np.minimum(
            [start_up(p) for p in pieces] if start_ups is None else start_ups, lengths
        )
        self.segments: Ints = np.column_stack([begins, begins + unscored, begins + lengths])
        self.times = np.concatenate([piece.times for piece in pieces])
        self.values = np.concatenate([piece.values for piece in pieces])
        self.inputs = np.concatenate([piece.inputs for piece in pieces])
        self.floors = np.concatenate([p.errors for p in pieces]) ** 2 + np.square(protocol.floors)
        scored = np.arange(len(self.times)) >= np.repeat(self.segments[:, 1], lengths)
        self.scored_rows, self.scored_channels = np.nonzero(
            np.isfinite(self.values) & scored[:, None]
        )
        self.coded: Ints = np.isfinite(self.values).sum(axis=0)
        """How many values each channel has, those of the start-ups included."""
        self._firsts = np.array([[_first(column) for column in p.values.T] for p in pieces])
        time = protocol.scales.time
        self.longest = max(min((p.times[-1] - p.times[0]) / time, 3.0 * len(p)) for p in pieces)
        """The duration of the longest piece in time scales, as far as its rows resolve them."""
        self.least_floors: list[float] = self.floors.min(axis=0).tolist()
        self.spreads: Sequence[float] = protocol.scales.spreads
        self._inputs: dict[tuple[str, ...], Floats] = {}
        self._parts: dict[tuple[int, ...], Rows] = {}

    @property
    def count(self) -> int:
        """The number of values after the start-ups."""
        return len(self.scored_rows)

    def only(self, channels: list[int]) -> "Rows":
        """The values of some channels, which are counted afresh. The pieces stay whole."""
        if (part := self._parts.get(tuple(channels))) is not None:
            return part
        part, own = copy.copy(self), np.isin(self.scored_channels, channels)
        part._parts = {}
        part.values, part.floors = (
            np.take(a, channels, axis=1) for a in (self.values, self.floors)
        )
        part.scored_rows, part.coded = self.scored_rows[own], self.coded[channels]
        part.scored_channels = np.searchsorted(channels, self.scored_channels[own])
        part.least_floors = [self.least_floors[channel] for channel in channels]
        part.spreads = [self.spreads[channel] for channel in channels]
        return self._parts.setdefault(tuple(channels), part)

    def head(self, fraction: float) -> "Rows":
        """The first part of every piece."""
        heads = [piece.take(slice(math.ceil(fraction * len(piece)))) for piece in self.pieces]
        return Rows(self.protocol, heads, (self.segments[:, 1] - self.segments[:, 0]).tolist())

    def sizes(self, equations: Model) -> Floats:
        """The typical variation of each of `Model.unknowns`."""
        scales = self.protocol.scales
        sizes = np.array([scales.size(state) for state in equations.states])
        for channel, place in equations.primary.items():
            sizes[place] = scales.spreads[channel]
        for hidden in equations.hidden:
            sizes[equations.states.index(hidden.state)] = hidden.size
        zeros = [_ZERO_SHARE * scales.spreads[i] for i in equations.rezeroed]
        return np.append(sizes, [*zeros, *[1 / PRIOR_WIDTH] * len(equations.nuisances)])

    def _centres(self, equations: Model) -> Floats:
        scales, centres = self.protocol.scales, np.zeros(len(equations.unknowns))
        for place, state in enumerate(equations.states):
            # A hidden variable is on the scale of channel 0 less its zero.
            if state.slot < len(scales.centres) or 0 not in equations.centred:
                centres[place] = scales.centre(state)
        for channel, place in equations.primary.items():
            centres[place] = scales.centres[channel]
        for hidden in equations.hidden:
            centres[equations.states.index(hidden.state)] = hidden.centre
        return centres

    def _leads(self, equations: Model) -> Floats:
        time, since = equations.dynamics.start_time, np.array([p.since for p in self.pieces])
        began = np.where(np.isnan(since) | (time is None), since, time or 0.0)
        leads = self.times[self.segments[:, 0]] - began
        return np.where(leads >= 0, leads, math.nan)

    def record(self, equations: Model) -> Record:
        scales, own, states = self.protocol.scales, equations.primary, equations.states
        means = np.tile(self._centres(equations), (len(self.pieces), 1))
        firsts, guess = np.where(np.isnan(self._firsts), scales.centres, self._firsts), means.copy()
        guess[:, list(own.values())] = firsts[:, list(own)]
        for lag in equations.dynamics.lags:
            guess[:, states.index(lag.state)] = (
                self.inputs[self.segments[:, 0], lag.signal.column]
                if lag.signal.is_input
                else guess[:, states.index(lag.signal)]
            )
        # What is independent beforehand is each state as its sensor reads it, and each zero.
        shares = [1.0] * (len(means.T) - len(equations.nuisances))
        shares += [nuisance.width for nuisance in equations.nuisances]
        widths = np.diag(PRIOR_WIDTH * self.sizes(equations) * shares)
        widths -= equations.as_read(widths) - widths
        tolerance = float(np.clip(min(np.divide(scales.noises, scales.spreads)), *FLOORS))
        tolerance = _IMPACT_TOLERANCE if equations.dynamics.impacts else tolerance
        inputs = self._between(equations.dynamics.between)
        return Record(
            self.times, self.values, self.floors, inputs, self.segments,
            guess, means, widths.T @ widths, np.zeros((len(widths), WIDTH)), scales.time,
            tolerance, _EFFORT, self._leads(equations), _settling(equations), 0.0,
        )  # fmt: skip

    def _between(self, ways: tuple[str, ...]) -> Floats:
        if ways not in self._inputs:
            cubics = np.zeros((len(self.times), len(ways), 4))
            for way in set(ways):
                chosen = [j for j, own in enumerate(ways) if own == way]
                cubics[:, chosen] = np.concatenate(
                    [_cubics(p, way)[:, chosen] for p in self.pieces]
                )
            self._inputs[ways] = cubics
        return self._inputs[ways]


def _settling(equations: Model) -> int:
    """Two rows do not fix a hidden variable, and a filter linearised at a wrong one is lost.

    Under process noise it recovers, and no free run would stay near the data.
    """
    if equations.stochastic or any(not lag.signal.is_input for lag in equations.dynamics.lags):
        return 0
    if equations.varies:
        return _POPULATION_SETTLING
    hidden = any(state.slot >= len(equations.observe) for state in equations.states)
    return _SETTLING * (hidden and not equations.dynamics.step)


def _first(column: Floats) -> float:
    return float(column[np.isnan(column).argmin()]) if len(column) else math.nan
