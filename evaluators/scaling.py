"""What can be read off the data with no model: its noise, its rounding and its time scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Floats, spans
from discover.evaluators.row_selection import Piece, RowSelection, Stretch, dose_inputs
from discover.evaluators.signals import peaks
from discover.grammar.scales import Scales

FLOORS = (1e-6, 1e-5)
"""In spreads, the least noise that a law may claim: if the rows show that they are so smooth, and
otherwise. They are also the solver's tolerances, so no term is bought with the solver's errors."""
_SAME_NOISE = 1.5
_DISTINCT = 0.9
_SAMPLED_ROWS = 48
_PAIRS = 20_000
_JITTER = 0.05
_FEW_VALUES = 60
_FEWEST_LEVELS, _RAIL_EXCESS = 10, 2


def roughness(times: Floats, values: Floats, reach: int = 3) -> Floats:
    """Divided differences over 2 reach + 1 values, scaled so that white noise keeps its size.

    They are blind to polynomials of degree below 2 reach, at even or uneven times.
    Several series at the same times may be the rows of `values`.
    """
    width = 2 * reach + 1
    count = len(times) - width + 1
    if count < 1:
        return np.empty((*values.shape[:-1], 0))
    span = times[width - 1 :] - times[:count]
    total, norm = np.zeros((*values.shape[:-1], count)), np.zeros(count)
    with np.errstate(all="ignore"):
        for i in range(width):
            weight = np.ones(count)
            for j in set(range(width)) - {i}:
                weight *= span / (times[i : i + count] - times[j : j + count])
            total += weight * (values[..., i : i + count] - values[..., reach : reach + count])
            norm += weight**2
        return np.nan_to_num(total / np.sqrt(norm))


def series(piece: Piece, channel: int) -> tuple[Floats, Floats]:
    """One channel's times and values, without its gaps."""
    known = np.isfinite(piece.values[:, channel])
    return piece.times[known], piece.values[known, channel]


def quantum(values: Floats) -> float:
    """The step to which values were rounded: the least gap between any two."""
    values = values[np.isfinite(values)]
    gaps = np.diff(np.unique(values))
    if len(gaps) > _DISTINCT * len(values):  # a curve steps over its grid, as its gaps then show
        gaps = np.concatenate([gaps, np.diff(np.unique(gaps))])
    gaps = gaps[gaps > 1e-12 * np.abs(values).max(initial=0)]
    if len(gaps) < 2:
        return 0.0
    counts = gaps / (least := float(gaps.min()))
    if len(values) < _FEW_VALUES and np.abs(counts - counts.round()).max() > _JITTER:
        # Few values leave gaps far wider than their grid, which their last digit shows.
        digits = 10.0 ** (math.floor(math.log10(least)) - np.arange(10))
        whole = np.abs(values / digits[:, None] - np.round(values / digits[:, None])) < 1e-4
        return float(digits[whole.all(axis=1)].max(initial=0))
    return least


def even_step(pieces: Sequence[Piece]) -> float:
    """The time between rows, or 0 unless every gap is a whole number of such steps."""
    steps = np.concatenate([np.diff(piece.times) for piece in pieces])
    if not (len(steps) and (usual := float(np.median(steps))) > 0):
        return 0.0
    counts = np.round(steps / usual)
    even = np.abs(steps / usual - counts).max() < _JITTER
    return float(f"{steps.sum() / counts.sum():.9g}") if even else 0.0


def rails(values: Floats, swings: bool) -> tuple[float | None, float | None]:
    """The extremes that are taken far more often than the values next to them.

    A swing must reach one twice: it lingers at its widest turn, and a hand holds it there. But only
    a rail repeats one value many times where hardly any other is taken twice.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < _FEWEST_LEVELS:
        return None, None
    coarse = len(distinct) < _DISTINCT * (len(values) - counts[0] - counts[-1])
    low, high = (
        float(levels[0])
        if own[0] >= _RAIL_EXCESS * (own[1:5].max() + 1)
        and len(spans(values == levels[0])) > (swings and coarse)
        else None
        for levels, own in ((distinct, counts), (distinct[::-1], counts[::-1]))
    )
    return low, high


def trimmed_rms(values: Floats) -> float:
    """A few sharp turns or late starts are not noise, so the largest values are capped."""
    sizes = np.abs(values)
    return float(np.sqrt(np.mean(np.minimum(sizes, 2 * np.quantile(sizes, 0.9)) ** 2)))


def _white_noise(pieces: Sequence[Piece], channel: int, spread: float) -> float:
    rough = np.concatenate([roughness(*series(piece, channel)) for piece in pieces])
    return trimmed_rms(rough) if len(rough) else 0.1 * spread


def has_sensor_noise(pieces: Sequence[Piece], channel: int, spread: float) -> bool:
    """Whether it has white noise beyond its rounding, however little.

    Such noise is as large between every other row. A solver's errors grow with the step.
    """
    parts = [series(piece, channel) for piece in pieces]
    apart = np.concatenate([roughness(t[::2], y[::2]) for t, y in parts])
    if not len(apart):
        return False
    rounding = quantum(np.concatenate([y for _, y in parts])) / math.sqrt(12)
    least = max(2 * rounding, FLOORS[0] * spread, trimmed_rms(apart) / _SAME_NOISE)
    return _white_noise(pieces, channel, spread) > least


def typical_step(pieces: Sequence[Piece]) -> float:
    steps = np.concatenate([np.diff(piece.times[piece.seen]) for piece in pieces])
    return float(np.median(steps[steps > 0])) if steps.any() else 1.0


@dataclass(frozen=True)
class Rhythm:
    """What a channel's autocorrelation shows."""

    half_time: float
    """The lag at which it falls to one half: a sixth of an oscillation's period."""
    swings: bool
    """Whether it goes on to turn clearly negative."""


def _turning_rhythm(pieces: Sequence[Piece], channel: int, hysteresis: float) -> Rhythm:
    """From the turning points, if they come regularly. A long hold or rest cannot mislead it."""
    halves: list[float] = []
    for piece in pieces:
        times, values = series(piece, channel)
        turns = [peaks(side * values, hysteresis) for side in (1, -1)]
        halves += np.diff(times[np.sort(np.concatenate(turns))]).tolist()
    if len(halves) < 4:
        return Rhythm(math.inf, False)
    low, middle, high = np.quantile(halves, (0.25, 0.5, 0.75))
    regular = high - low < 0.35 * middle
    return Rhythm(float(middle) / 3, True) if regular else Rhythm(math.inf, False)


def _lagged_rhythm(pieces: Sequence[Piece], channel: int, noise: float) -> Rhythm:
    """From the variogram, which needs neither even times nor an unbroken record."""
    parts = [part for piece in pieces if len((part := series(piece, channel))[0]) > 1]
    step = typical_step(pieces)
    if not parts:
        return Rhythm(math.inf, False)
    longest = max(t[-1] - t[0] for t, _ in parts)
    starts = np.cumsum([0, *(t[-1] - t[0] + longest for t, _ in parts[:-1])])
    times = np.concatenate([t - t[0] + start for (t, _), start in zip(parts, starts, strict=True)])
    values = np.concatenate([y - y.mean() for _, y in parts])
    if np.mean(values**2) < 1.3 * noise**2:
        return Rhythm(math.inf, False)
    here = np.unique(np.linspace(0, len(times) - 1, _PAIRS).astype(int))
    half, before = math.inf, (0.0, 0.0)
    for lag in (
        np.unique(np.round(1.15 ** np.arange(math.log(longest / step / 2 + 1, 1.15)))) * step
    ):
        there = np.searchsorted(times, times[here] + lag - step / 2).clip(max=len(times) - 1)
        paired = np.abs(times[there] - times[here] - lag) <= max(step, 0.1 * lag)
        a, b = values[here[paired]], values[there[paired]]
        if len(a) < 4:
            continue
        power = max(np.mean(a * a + b * b) / 2 - noise**2, 1e-300)
        change = math.sqrt(max(np.mean((a - b) ** 2) / 2 - noise**2, 0) / power)
        if half == math.inf and change**2 >= 0.5:
            half = float(np.interp(math.sqrt(0.5), (before[1], change), (before[0], lag)))
        if change**2 > 1.3 or lag > 5 * half:
            return Rhythm(half, bool(change**2 > 1.3 and longest > 11 * half))
        before = (lag, change)
    return Rhythm(min(half, longest / 3), False)


def measure(
    pieces: Sequence[Piece], stretches: Sequence[Stretch] = ()
) -> tuple[RowSelection, bool]:
    """A protocol that scores every row of the pieces, and whether they oscillate."""
    table = np.concatenate([np.column_stack([p.times, p.values, p.inputs]) for p in pieces])
    values = table[:, 1 : 1 + pieces[0].values.shape[1]]
    centres, spreads = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    spreads = np.where(spreads > 0, spreads, np.where(centres == 0, 1, np.abs(centres)))
    floors, noises, rhythms = [], [], []
    for channel, spread in enumerate(spreads.tolist()):
        noise = _white_noise(pieces, channel, spread)
        least = spread * float(np.clip(noise / spread, *FLOORS))
        floors.append(max(quantum(values[:, channel]) / math.sqrt(12), least))
        noises.append(max(noise, floors[-1]))
        rhythms.append(_lagged_rhythm(pieces, channel, min(noises[-1], spread)))
        rhythms.append(_turning_rhythm(pieces, channel, max(7 * noises[-1], 0.2 * spread)))
    fastest = min(rhythms, key=lambda rhythm: rhythm.half_time)
    time = 3 / math.pi * fastest.half_time if fastest.half_time < math.inf else typical_step(pieces)
    swings = any(rhythm.swings for rhythm in rhythms)
    rows = table[np.isfinite(values).any(axis=1)]
    rows = rows[(np.arange(_SAMPLED_ROWS) * (5**0.5 - 1) / 2 % 1 * len(rows)).astype(int)]
    rows = np.where(np.isnan(rows), np.nanmean(table, axis=0), rows)
    digits = -math.floor(math.log10(max(np.ptp(table[:, 0]), time) / 4))
    epoch = round(float(np.mean(rows[:, 0])), digits)
    sizes = (tuple(centres.tolist()), tuple(spreads.tolist()), tuple(noises))
    later = np.concatenate([piece.values[1:] for piece in pieces])  # many runs start from nothing
    limits = tuple(rails(own[np.isfinite(own)], swings) for own in later.T)
    kept = np.concatenate([np.diff(piece.inputs, axis=0) == 0 for piece in pieces])
    stepwise = tuple(np.flatnonzero(kept.sum(axis=0) > len(kept) / 2).tolist())
    typical = tuple(map(tuple, rows.tolist()))
    scales = Scales(time, epoch, *sizes, typical, even_step(pieces), limits, stepwise)
    return RowSelection(scales, tuple(floors), 0.0, tuple(sorted(stretches))), swings


def with_doses(scales: Scales, pieces: Sequence[Piece], count: int) -> Scales:
    """With a dose in every other typical row. Those are rows with values, which seldom have one,
    and a prior that knew no dose's size would depend on its unit."""
    rows = np.array(scales.rows)
    for j in dose_inputs(pieces, count):
        u = np.concatenate([piece.inputs[:, j] for piece in pieces])
        rows[::2, 1 + len(scales.spreads) + j] = u[u != 0].mean()
    return replace(scales, rows=tuple(map(tuple, rows.tolist())))
