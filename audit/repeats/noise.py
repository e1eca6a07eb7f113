"""What a column shows of its own precision and noise, with no model of the system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from discover.evaluators.dataset import Floats, Ints, Mask

FEWEST_ROWS = 32
"""In a shorter record, noise cannot be told from a signal with a few modes."""
_LAGS, _INPUT_LAGS, _ORDER = 8, 32, 6
_SOLVER = 1e-4
"""Roughness below this share of the spread may be a solver's error."""
_MEDIAN = 0.6745
"""The median size of a standard normal value."""
_ZIGZAGS = 0.18
"""Noise of σ ≪ q on a grid of q goes up, down and up again in 0.18 σ/q of the rows."""
_RECURRING = 48


@dataclass(frozen=True)
class Noise:
    """Low estimates, as standard deviations."""

    random: float = 0.0
    """What was there before rounding."""
    staircase: float = 0.0
    """What rounding added. A run without noise has it too."""


@dataclass(frozen=True, eq=False)
class Signal:
    """The values that one column has in one run, without its gaps."""

    values: Floats
    rows: Ints
    times: Floats

    @staticmethod
    def of(values: Floats, times: Floats) -> "Signal":
        rows = np.flatnonzero(np.isfinite(values))
        return Signal(values[rows], rows, times[rows])

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def spread(self) -> float:
        return float(self.values.std())

    @cached_property
    def digit(self) -> Floats:
        """The most that saving can have moved each value: half its last digit, counted in decimals
        or in significant figures, or single precision."""
        sizes = np.abs(self.values)
        single = max(min(1.2e-7 * sizes.max(), 1e-4 * self.spread), 1e-14 * sizes.max(), 1e-150)
        shown = sizes > 1e-150
        decades = np.where(shown, 10.0 ** np.floor(np.log10(sizes + ~shown)), 0)
        some = np.flatnonzero(shown)[:: len(self) // 200 + 1]
        fixed = _last_digit(sizes[some] / (decades.max() or 1)) * decades.max()
        floating = _last_digit(sizes[some] / decades[some]) * decades
        return np.asarray(np.maximum(0.5001 * np.maximum(floating, fixed), single))

    @cached_property
    def step(self) -> float:
        """Of a grid that the values may lie on, such as a converter's. Zero if there is none."""
        gaps = np.sort(np.diff(np.unique(self.values)))
        for parts in range(1, 9) if len(gaps) else ():
            small = gaps[: max(12, np.searchsorted(gaps, 4.5 * gaps[0]))]
            steps = small / gaps[0] * parts
            if np.abs(steps - steps.round()).max() < 0.15:
                return float(small.sum() / steps.round().sum())
        return 0.0

    @cached_property
    def rounding(self) -> Floats:
        """As `digit`, or half the `step` if values that recur bear it out."""
        recur = len(np.unique(self.values)) < len(self) - 2
        return np.maximum(self.digit, 0.5001 * self.step) if recur else self.digit

    @cached_property
    def roughness(self) -> float:
        """A quick upper estimate of the noise."""
        return float(np.median(np.abs(np.diff(self.values, 2)))) / _MEDIAN / 6**0.5

    @cached_property
    def moving(self) -> Mask:
        """False at rest and in saturation."""
        changes = np.diff(self.values, prepend=self.values[0]) != 0
        return np.asarray(np.convolve(changes, np.ones(8))[4 : len(self) + 4] > 0)

    @cached_property
    def novel(self) -> Mask:
        """Where it moves, and not as it does elsewhere in the run: noise never recurs."""
        if len(self) <= _RECURRING:
            return self.moving
        levels = np.round((self.values - self.values[0]) / (1e-6 * self.spread or 1))
        weights = np.random.default_rng(0).integers(2**62, size=_RECURRING)
        keys = np.convolve(levels.astype(np.int64), weights, "valid")
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return np.asarray(self.moving & (np.convolve(counts[which] > 1, np.ones(_RECURRING)) == 0))

    def noise(self, places: Ints, causes: Sequence[Floats]) -> Noise:
        """What neither the neighbours, the causes nor a smooth curve in time explains at these
        places. `causes` go by row."""
        if len(self) < FEWEST_ROWS or len(places) < _LAGS:
            return Noise()
        near = slice(max(places[0] - 128, 0), places[-1] + 129)
        values, own = self.values[near], places - near.start
        causes = [np.nan_to_num(cause[self.rows[near]]) for cause in causes]
        rough = _unsmooth(values, self.times[near], own)
        left = min(rough, _unpredicted(values, [cause for cause in causes if np.ptp(cause)], own))
        half = float(np.median(self.rounding[places]))
        # Rounding alone leaves 0.58 of half a step, and never more than all of it.
        beyond = np.sqrt(max(left**2 - half**2, 0))
        moves = np.diff(values)
        turns = (moves[1:] * moves[:-1] < 0) & (np.abs(moves[1:]) < 3 * half)
        flicker = 2 * half * np.mean(_at(turns[1:] & turns[:-1], own, 1)) / _ZIGZAGS
        stairs = min(rough, half / 3**0.5) * (4 * half < self.spread)  # a switch has no rounding
        sizes = float(max(beyond, min(flicker, left))), stairs
        return Noise(*(size * (size > _SOLVER * self.spread) for size in sizes))


def _last_digit(numbers: Floats) -> float:
    """Of numbers below 10. Zero if they have more than nine digits."""
    scaled = numbers * 10.0 ** np.arange(9)[:, None]
    whole = (np.abs(scaled - scaled.round()) <= 1e-14 * scaled).all(axis=1)
    return 10.0 ** -int(whole.argmax()) if whole.any() else 0.0


def _at(values: Floats | Mask, places: Ints, lead: int) -> Floats | Mask:
    return np.asarray(values[(places - lead).clip(0, len(values) - 1)])


def lagged(values: Floats, lags: int) -> Floats:
    """(row, lag): each value from the `lags`-th on, and then those before it."""
    return sliding_window_view(values, lags + 1)[:, ::-1]


def _unpredicted(values: Floats, causes: Sequence[Floats], places: Ints) -> float:
    """The white noise that would leave as much as an autoregression on the causes does."""
    reach = min(_INPUT_LAGS, len(values) // (8 * len(causes))) if causes else 0
    lags = min(2 * _LAGS, max(_LAGS, len(values) // 16))
    lead = max(reach, lags)
    own = lagged(values - values.mean(), lead)[:, : lags + 1]
    others = [lagged((c - c.mean()) / c.std() * values.std(), lead)[:, : reach + 1] for c in causes]
    table = np.hstack([own[:, 1:], *others, np.full((len(own), 1), values.std())])
    usable = np.flatnonzero(np.ptp(own, axis=1) > 0)
    kept = usable = usable[:: len(usable) // 2000 + 1]
    if len(usable) < 2 * table.shape[1]:
        return 0.0
    for _ in range(4):  # refit without the worst rows, which may be a drive's kinks
        weights = np.linalg.lstsq(table[kept], own[kept, 0])[0]
        misses = np.abs(own[:, 0] - table @ weights)
        kept = usable[misses[usable] <= 4 * np.median(misses[usable])]
    gain = np.sqrt(1 + weights[:lags] @ weights[:lags])
    return float(np.median(_at(misses, places, lead)) / _MEDIAN / gain)


def _unsmooth(values: Floats, times: Floats, places: Ints) -> float:
    """The same for divided differences, to which uneven times are no roughness."""
    if (np.diff(times) <= 0).any():
        times = np.arange(len(times), dtype=np.float64)
    starts = (places[:: len(places) // 2000 + 1] - _ORDER // 2).clip(0, len(values) - _ORDER - 1)
    when = sliding_window_view(times, _ORDER + 1)[starts]
    apart = (when[:, :, None] - when[:, None]) / np.ptp(when, axis=1)[:, None, None]
    weights = 1 / (apart + np.eye(_ORDER + 1)).prod(axis=2)
    misses = (weights * sliding_window_view(values - values.mean(), _ORDER + 1)[starts]).sum(axis=1)
    return float(np.median(np.abs(misses) / np.linalg.norm(weights, axis=1)) / _MEDIAN)
