"""Stretches that no law governs and that show without any model: spikes and rest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from discover.evaluators.dataset import Floats, Mask, spans
from discover.evaluators.row_selection import Piece, RowSelection, Stretch
from discover.evaluators.scaling import quantum, roughness, series

_SPIKE_DEVIATIONS = 7.0
_MAD = 0.6745
_KINK, _KINK_REACH, _KINK_ROWS, _FEWEST_KINKS = 3.5, 0.12, 30, 3
_STILLNESS = 0.003
"""Motion below this fraction of a channel's spread counts as rest, whatever the noise."""


def spikes(piece: Piece) -> Iterator[Stretch]:
    """Single values far off the curve through their neighbours, which is smooth without them."""
    for channel in range(piece.values.shape[1]):
        times, values = series(piece, channel)
        rough = np.abs(roughness(times, values, reach=2))
        if len(rough) < 20:
            continue
        usual = np.maximum(median_filter(rough, 41, mode="mirror"), np.median(rough)) / _MAD
        size = np.abs(values[2:-2])
        loud = size >= max(np.quantile(size, 0.7), 1e-300)
        if loud.any():  # noise may grow with the signal
            near_size = median_filter(size, 5)
            usual = np.maximum(usual, np.median(rough[loud] / size[loud]) / _MAD * near_size)
        usual = np.maximum(usual, max(quantum(values) / 2, 1e-4 * values.std()))
        padded = np.pad(rough, 1)
        highest = (rough >= padded[:-2]) & (rough > padded[2:])
        for k in np.flatnonzero(highest & (rough > _SPIKE_DEVIATIONS * usual)).tolist():
            near = np.arange(max(k - 3, 0), min(k + 8, len(times)))
            # Near an end of the record, the culprit need not be the middle of the rough window.
            left = {
                row: np.abs(roughness(times[near[near != row]], values[near[near != row]], 2)).max()
                for row in range(k, k + 5)
            }
            row = min(left, key=left.__getitem__)
            if left[row] < rough[k] / 3:
                yield Stretch(piece.run, float(times[row]), float(times[row]), "spike", False)


def unclipped(pieces: Sequence[Piece], protocol: RowSelection) -> list[Piece]:
    """With gaps where a sensor is at a rail, which is neither a rest nor a hand.

    A hand holds an extreme too, but only at the start or the end.
    """
    found = [replace(piece, values=piece.values.copy()) for piece in pieces]
    for channel, own in enumerate(protocol.scales.rails):
        visits = (spans(series(piece, channel)[1] == rail) for piece in pieces for rail in own)
        sizes = (len(series(piece, channel)[1]) for piece in pieces for _ in own)
        inner = sum(
            np.count_nonzero((at[:, 0] > 0) & (at[:, 1] < size) & (at[:, 1] - at[:, 0] > 2))
            for at, size in zip(visits, sizes, strict=True)
        )
        for piece in found if inner else ():
            column = piece.values[:, channel]
            column[np.isin(column, [rail for rail in own if rail is not None])] = np.nan
    return [piece for piece in found if piece.seen.any()]


def _still_rows(values: Floats, long: Mask, tiny: float) -> int:
    """How many leading values hardly move, or are a constant plus white noise for `long` enough."""
    values = values - values[0]
    count = np.arange(1, len(values) + 1)
    variance = np.cumsum(values**2) / count - (np.cumsum(values) / count) ** 2
    white = np.cumsum(np.diff(values, prepend=0) ** 2) / (2 * count)
    quiet = (variance <= white * (1 + 2.5 / np.sqrt(count))) & long & (count >= 12)
    return int(np.flatnonzero(quiet | (variance <= tiny**2))[-1]) + 1


def rests(piece: Piece, protocol: RowSelection) -> Iterator[Stretch]:
    """A start or an end, a third of a period or longer, in which no channel or input moves."""
    scales = protocol.scales
    for direction in (1, -1):
        begin, duration = piece.times[::direction][0], math.inf
        for channel, (spread, floor) in enumerate(
            zip(scales.spreads, protocol.floors, strict=True)
        ):
            times, values = (column[::direction] for column in series(piece, channel))
            if len(values):
                # Around a turning point, a faint swing looks white too.
                long = np.abs(times - begin) >= min(10 * scales.time, abs(times[-1] - begin))
                rows = _still_rows(values, long, max(_STILLNESS * spread, 1.8 * floor))
                moving = values[:rows].std() > 0.35 * spread  # too few samples a period look white
                duration = min(duration, 0 if moving else abs(times[rows - 1] - begin))
        elapsed = np.abs(piece.times[::direction] - begin)
        # A few values beyond a gap may be a swing that happens to pass through the rest position.
        before_gaps = np.flatnonzero(np.diff(elapsed) > scales.time)
        barely = (elapsed[before_gaps + 1] <= duration) & (
            duration < elapsed[before_gaps + 1] + 2 * scales.time
        )
        duration = elapsed[before_gaps[barely]].min(initial=duration)
        still = np.abs(piece.times - begin) <= duration
        if (
            duration > 2 * scales.time
            and still.sum() >= 5
            and not np.ptp(piece.inputs[still], axis=0).any()
        ):
            start, end = piece.times[still][[0, -1]].tolist()
            yield Stretch(piece.run, start, end, "at rest")
            if still.all():
                return


def kinked_sides(pieces: Sequence[Piece], channel: int) -> list[int]:
    """The ends of a channel's range, 0 for the top, at which it turns far more sharply than it
    bends anywhere else, again and again: the mark of a stop or an impact."""
    parts = [series(piece, channel) for piece in pieces]
    rough = np.abs(np.concatenate([roughness(*part, reach=1) for part in parts]))
    values = np.concatenate([y[1:-1] for _, y in parts])
    if len(rough) < _KINK_ROWS:
        return []
    sharp = np.flatnonzero(rough > _KINK * np.quantile(rough, 0.7))
    events = sharp[np.diff(sharp, prepend=-9) > 3]
    peaks = np.array([e + rough[e : e + 3].argmax() for e in events], dtype=int)
    ends = (np.max(values), np.min(values))
    near = [np.sum(np.abs(values[peaks] - end) < _KINK_REACH * np.ptp(values)) for end in ends]
    return [side for side in range(2) if near[side] >= max(_FEWEST_KINKS, 0.3 * len(peaks))]
