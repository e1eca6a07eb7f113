"""A wide system as a bank of small filters, so that its cost is linear in its variables.

Each part follows one variable, and takes the measured values of those that drive it for inputs.
Their noise enters as process noise. Variables that do not interact so get their exact likelihood,
and others a conditional one, which has its optimum at the same law.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.row_selection import Piece
from discover.evaluators.scaling import roughness, trimmed_rms
from discover.evaluators.series.filter import KalmanFilter, Prediction, StateSpace, state_space
from discover.evaluators.series.rows import Rows
from discover.grammar.expr import ZERO, Expr, derivative
from discover.grammar.model import Model

MOST_STATES = 8
"""Of one filter, whose cost grows with the fourth power of this."""
FEWEST_ROWS, _DEAR_STATES = 100, 24
"""With fewer rows a neighbour's path may not show, and one filter is cheap up to so many states."""
_GAP = 3.5
"""In usual steps. No path is drawn across a longer one, if that is also half a time scale."""


def _path(piece: Piece, channels: list[int], rows: Rows) -> Floats:
    """(row, channel, 2, 4): cubics of each path, and of its integral's variance in unit time."""
    from scipy.interpolate import CubicSpline

    scales, found = rows.protocol.scales, np.zeros((len(piece), len(channels), 2, 4))
    seen = np.isfinite(piece.values[:, channels[0]])
    times, first = np.unique(piece.times[seen], return_index=True)
    values = piece.values[seen][first][:, channels]
    found[:, :, 0, 3] = np.take(scales.centres, channels)
    found[:, :, 1, 3] = np.take(scales.spreads, channels) ** 2 * scales.time
    if len(times) < 5:
        return found
    spline, steps = CubicSpline(times, values), np.diff(times)
    place = (np.searchsorted(times, piece.times, "right") - 1).clip(0, len(steps) - 1)
    near = steps[place] <= max(_GAP * np.median(steps), scales.time / 2)
    near &= (times[0] <= piece.times) & (piece.times <= times[-1])
    slopes = (np.diff(values, axis=0) / steps[:, None])[place]
    since = piece.times.clip(times[0], times[-1]) - times[place]
    found[:, :, 0, 3] = values[place] + slopes * since[:, None]
    found[:, :, 0, 2] = slopes * (piece.times < times[-1])[:, None]
    for order, factorial in enumerate((1, 1, 2, 6)):
        found[near, :, 0, 3 - order] = spline(piece.times[near], order) / factorial
    # Fourth differences hold the white noise, and far more than the spline's own error.
    noises = np.array([trimmed_rms(own) for own in roughness(times, values.T, 2)])
    found[near, :, 1, 3] = noises**2 * steps[place[near], None]
    return found


def _paths_of(piece: Piece, rows: Rows) -> Floats:
    """Channels with the same gaps are drawn together."""
    found = np.empty((len(piece), piece.values.shape[1], 2, 4))
    alike = dict[bytes, list[int]]()
    for channel, seen in enumerate(np.isfinite(piece.values).T):
        alike.setdefault(seen.tobytes(), []).append(channel)
    for channels in alike.values():
        found[:, channels] = _path(piece, channels, rows)
    return found


@lru_cache(4)
def _paths(rows: Rows) -> list[Floats]:
    found = np.concatenate([_paths_of(piece, rows) for piece in rows.pieces])
    return [*np.ascontiguousarray(found.swapaxes(0, 1))]


def _groups(equations: Model, space: StateSpace) -> list[list[int]]:
    """The places of the unknowns that must share a filter. Only a channel can drive another."""
    places = {leaf: place for place, leaf in enumerate(space.states)}
    joined, read = DisjointSet(range(len(places))), set(equations.own.values())
    slots = {state.slot: place for place, state in enumerate(equations.states)}
    for place, state in enumerate(equations.states):
        joined.merge(place, slots[state.slot])
    for place, pair in enumerate(zip(space.flow, space.diffusion, strict=True)):
        for other in {places[x] for e in pair for x in e.leaves() if x in places} - read:
            joined.merge(place, other)
    for observation in space.observe:
        own = [places[x] for x in observation.mean.leaves() if x in places]
        for other in own:
            joined.merge(own[0], other)
    return sorted(map(sorted, joined.subsets()))


def _part(
    equations: Model, whole: StateSpace, rows: Rows, places: list[int], channels: list[int]
) -> KalmanFilter:
    states, flow = [whole.states[i] for i in places], [whole.flow[i] for i in places]
    observe, diffusion = [whole.observe[c] for c in channels], [whole.diffusion[i] for i in places]
    means = (e for o in observe for e in (o.mean, o.absolute, o.relative))
    used = {x for e in (*flow, *diffusion, *means) for x in e.leaves()}
    read = {whole.states[place]: channel for channel, place in equations.own.items()}
    neighbours = [x for x in read if x in used and x not in states]
    blurs = {x: Expr("blur", label=read[x]) for x in neighbours}
    for i, rate in enumerate(flow):
        diffusion[i] += sum((derivative(rate, x) ** 2 * blur for x, blur in blurs.items()), ZERO)
    own, record = rows.only(channels), whole.record
    record = record._replace(
        values=own.values, floors=own.floors, guess=np.take(record.guess, places, axis=1),
        inputs=np.concatenate([record.inputs, *(_paths(rows)[read[x]] for x in blurs)], axis=1),
        prior_mean=np.take(record.prior_mean, places, axis=1), nudges=record.nudges[places],
        prior_covariance=record.prior_covariance[np.ix_(places, places)],
    )  # fmt: skip
    space = replace(
        whole, states=states, inputs=[*whole.inputs, *(e for pair in blurs.items() for e in pair)],
        flow=flow, diffusion=diffusion, kicks=[whole.kicks[i] for i in places if whole.kicks],
        observe=observe, constants=[c for c in whole.constants if c.leaf in used],
        sizes=whole.sizes[places], record=record, shaken=any(e != ZERO for e in diffusion),
    )  # fmt: skip
    return KalmanFilter(equations, own, space)


@dataclass(frozen=True, eq=False)
class FilterBank:
    equations: Model
    rows: Rows
    filters: Sequence[KalmanFilter]
    places: Sequence[list[int]]
    """Of each filter's states, among the model's unknowns."""
    channels: Sequence[list[int]]

    def predict(self, values: Mapping[str, float]) -> Prediction:
        """As `KalmanFilter.predict`, with one lane."""
        parts, rows = [kalman.predict(values) for kalman in self.filters], self.rows
        states = np.empty((len(rows.times), len(self.equations.unknowns)))
        owners: Ints = np.empty(rows.values.shape[1], np.int64)
        for index, part in enumerate(parts):
            states[:, self.places[index]], owners[self.channels[index]] = part.states, index
        order, found = (
            np.argsort(owners[rows.scored_channels], kind="stable"),
            np.empty((2, rows.count)),
        )
        found[:, order] = np.hstack([(p.innovations[:, 0], p.variances[:, 0]) for p in parts])
        failed_at = min((p.failed_at for p in parts if p.failed_at is not None), default=None)
        start_up = np.hstack([part.start_up for part in parts])
        return Prediction(states, found[0, :, None], found[1, :, None], failed_at, start_up)


Filter = KalmanFilter | FilterBank


def may_be_wide(channels: int) -> bool:
    """Whether so many columns, as bodies, would have too many states for one filter."""
    return 2 * channels > MOST_STATES


def has_parts(equations: Model) -> bool:
    """Whether it has too many states for one filter, and nothing that ties them all together."""
    dynamics = equations.dynamics
    tied = dynamics.lags or dynamics.starts or dynamics.step or equations.indirect
    return len(equations.states) > MOST_STATES and not tied


def is_wide(equations: Model, rows: Rows) -> bool:
    dear = len(rows.times) >= FEWEST_ROWS or len(equations.states) > _DEAR_STATES
    return has_parts(equations) and dear


def in_parts(equations: Model, rows: Rows) -> Filter:
    """A bank, if the model comes apart."""
    whole = state_space(equations, rows)
    groups = _groups(equations, whole)
    channels = [[c for c, place in equations.own.items() if place in own] for own in groups]
    if len(groups) < 2 or not all(channels):
        return KalmanFilter(equations, rows, whole)
    parts = [_part(equations, whole, rows, *own) for own in zip(groups, channels, strict=True)]
    return FilterBank(equations, rows, parts, groups, channels)


def filter_for(equations: Model, rows: Rows) -> Filter:
    """The filter that scores a model. A forecast needs `KalmanFilter` itself."""
    return (in_parts if is_wide(equations, rows) else KalmanFilter)(equations, rows)
