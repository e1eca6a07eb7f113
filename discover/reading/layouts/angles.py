"""Columns that wrap around, as an angle does from 359° to 0°."""

import math
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.reading.table import quoted

_PERIODS = (360.0, 2 * math.pi, 180.0, math.pi, 1.0, 24.0, 400.0, *(2.0**n for n in range(8, 17)))
"""Degrees, radians, turns, hours, grads, and an encoder's counts."""
_LONGEST_STEP = 0.3
"""Of a turn. Longer steps could be either way round."""
_SLACK = 1e-3
_FEWEST_LEVELS = 10
_SMOOTH = 2.5
"""How much longer a step across the seam may be than its neighbours, as long ones cross more."""


def _wraps_at(columns: list[Floats], low: float, period: float) -> bool:
    """Whether the values stay on this circle, cross its seam, and are smooth along it."""
    values = np.concatenate(columns)
    if values.min() < low - _SLACK * period or values.max() > low + (1 + _SLACK) * period:
        return False
    jumps = np.concatenate([np.abs(np.diff(own)) > period / 2 for own in columns])
    steps = np.concatenate([np.diff(np.unwrap(own, period=period)) for own in columns])
    if not 0 < jumps.mean() < 0.5 or np.quantile(np.abs(steps), 0.98) > _LONGEST_STEP * period:
        return False
    # A switch between two levels that are about a turn apart would unwrap into noise, or into
    # steps that stand out from those beside them.
    sizes, beside = np.abs(steps), (np.roll(jumps, 1) | np.roll(jumps, -1)) & ~jumps
    moves = np.std(np.cumsum(steps)) > 2 * np.median(np.abs(np.diff(steps)))
    return bool(moves and np.median(sizes[jumps]) <= _SMOOTH * np.median(sizes[beside]))


def _turn(dataset: Dataset, channel: Channel) -> tuple[float, float] | None:
    columns = [(own := run.observed[channel.name])[np.isfinite(own)] for run in dataset.runs]
    values = np.concatenate(columns)
    if len(np.unique(values[:: len(values) // 5000 + 1])) < _FEWEST_LEVELS:
        return None
    for period in (own for own in _PERIODS if own / 2 < np.ptp(values) < 1.01 * own):
        for low in (0.0, -period / 2):
            if _wraps_at(columns, low, period):
                return low, low + period
    return None


def unwrapped(dataset: Dataset, channel: Channel) -> Dataset:
    """With the channel's values continued across the seam, and every run on one branch."""
    assert channel.turn
    period, runs = channel.turn[1] - channel.turn[0], []
    for run in dataset.runs:
        values = run.observed[channel.name].copy()
        if (known := np.isfinite(values)).any():
            values[known] = np.unwrap(values[known], period=period)
            # A swing is centred as near to zero as may be, and a spin keeps its first value.
            values -= (
                period
                * round(values[known].mean() / period - 0.1)
                * (np.ptp(values[known]) < period)
            )
        runs.append(replace(run, observed={**run.observed, channel.name: values}))
    observed = tuple(channel if own.name == channel.name else own for own in dataset.observed)
    return replace(dataset, runs=tuple(runs), observed=observed)


def with_angles_unwrapped(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """And a note on each that was."""
    notes = []
    for channel in dataset.observed:
        if turn := _turn(dataset, channel):
            dataset = unwrapped(dataset, replace(channel, turn=turn, kind="real"))
            notes.append(
                f"{quoted(channel.name)} wraps from {turn[1]:g} to {turn[0]:g}, and was unwrapped"
            )
    return dataset, notes
