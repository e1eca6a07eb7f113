"""Whether one trace is another, filtered and rounded, and how rarely chance would make it so."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lstsq
from scipy.special import ndtr

from discover.audit.repeats.noise import FEWEST_ROWS, Signal
from discover.evaluators.dataset import Floats, Ints, spans

_REACHES = (3, 16, 64)
"""How many rows to each side a smoother may take in."""
_SEED, _FITTED_ROWS, _SWEEPS = 24, 2000, 60
_SLACK = 1.1
"""Lawson's iteration nears the best fit slowly. What it leaves is taken off the evidence."""
_REPEATABLE = 0.01
"""With no noise to go by, an experiment is taken to repeat to this share of its spread."""
_STAIRS = 192
"""The rows over which a staircase must be kept, unless they are half of the copy."""
_COEFFICIENT_NATS = 2.0


def _surprise(ratio: Floats | float, worst: float = 1.0) -> Floats:
    """-log P(|u + d| ≤ worst): u is a rounding error within ±1, and d the difference of two
    independent normal noises that are each `ratio` times that bound."""
    s = np.sqrt(2) * np.clip(ratio, 1e-9, 1e4)
    z = np.array([(worst + 1) / s, (worst - 1) / s])
    upper, lower = z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return np.asarray(-np.log(np.minimum(s * (upper - lower) - 1, 1)))


def _minimax(table: Floats, target: Floats) -> tuple[Floats, float] | None:
    """Coefficients that miss no target by much more than 1, and their worst miss, if any exist.

    In Lawson's iteration the weighted mean square is a lower bound on the best worst miss.
    """
    weights, best = np.full(len(target), 1 / len(target)), None
    for _ in range(_SWEEPS):
        roots = np.sqrt(weights)
        found = _solve(table * roots[:, None], target * roots)
        misses = np.abs(target - table @ found)
        if weights @ misses**2 > 1:
            return None
        if (worst := float(misses.max())) < (best[1] if best else _SLACK):
            best = found, worst
        if worst < 1.01:
            break
        weights = weights * misses**2 / (weights @ misses**2) + 1e-9
        weights = (weights + roots**2) / (weights + roots**2).sum()
    return best


def _solve(table: Floats, target: Floats) -> Floats:
    return np.asarray(lstsq(table, target, 1e-12, check_finite=False, lapack_driver="gelsy")[0])


@dataclass(frozen=True)
class _Filter:
    """copy[i] = a constant + the source's values within `reach` + `memory` × copy[i - 1]."""

    reach: int = 0
    memory: bool = False

    @property
    def taps(self) -> int:
        return 2 * self.reach + 1

    @property
    def smooths(self) -> bool:
        return bool(self.reach or self.memory)


@dataclass(frozen=True, eq=False)
class _Match:
    filter: _Filter
    places: Ints
    """Of the copy, where the filter gives it."""
    coefficients: Floats
    tolerance: float
    worst: float
    """The largest miss, in tolerances."""


@dataclass(frozen=True, eq=False)
class Pairing:
    """The claim that copy[i] comes from source[stride * i + shift], at least around `anchor`."""

    copy: Signal
    source: Signal
    stride: int
    shift: int
    anchor: int
    alike: bool
    """Whether the two runs have the same context, and the same inputs around the anchor."""

    def _overlap(self, filter: _Filter) -> Ints:
        first = max(int(filter.memory), -((self.shift - filter.reach) // self.stride))
        last = (len(self.source) - 1 - filter.reach - self.shift) // self.stride
        return np.arange(first, min(len(self.copy), last + 1))

    def _origins(self, places: Ints) -> Ints:
        return self.stride * places + self.shift

    @cached_property
    def equal(self) -> bool:
        """Whether the values are the same wherever both have one, but for their last digits."""
        places = self._overlap(_Filter())
        origins = self._origins(places)
        apart = np.abs(self.copy.values[places] - self.source.values[origins])
        return bool(
            (apart <= np.maximum(self.copy.digit[places], self.source.digit[origins])).all()
        )

    def equality_nats(self, causes: Sequence[Floats]) -> float:
        """The evidence that an `equal` copy lies wholly within the source. It needs no noise."""
        copy, source, places = self.copy, self.source, self._overlap(_Filter())
        if len(places) < len(copy):
            return 0.0
        origins = self._origins(places)
        noise = max(source.noise(origins, causes).random, _REPEATABLE * source.spread)
        halves = np.maximum(copy.digit, source.digit[origins]).clip(source.step / 2)
        count = len(source) - origins[-1] + origins[0]  # of the places where it could have lain
        ends = np.array([source.values[:count], source.values[-count:]]).T - copy.values[[0, -1]]
        fitting = (np.abs(ends) <= 3 * noise + halves[[0, -1]]).all(axis=1).sum()
        return float(_surprise(noise / halves[copy.moving]).sum() - np.log(max(fitting, 1)))

    def _table(self, filter: _Filter, places: Ints) -> tuple[Floats, Floats]:
        """Each trace is taken from its value at the anchor, in units of the source's spread."""
        x, y, scale = self.source.values, self.copy.values, self.source.spread or 1.0
        taps = self._origins(places)[:, None] + np.arange(-filter.reach, filter.reach + 1)
        level = x[np.clip(self.stride * self.anchor + self.shift, 0, len(x) - 1)]
        before = [(y[places - 1] - y[self.anchor]) / (self.copy.spread or 1.0)] * filter.memory
        table = np.column_stack([(x[taps] - level) / scale, *before, np.ones(len(places))])
        return table, y[places] - y[self.anchor]

    def _gains(self, filter: _Filter, coefficients: Floats) -> tuple[Floats, float]:
        """The weights of the source's values, and of the copy's last one."""
        memory = coefficients[-2] / (self.copy.spread or 1.0) if filter.memory else 0.0
        return coefficients[: filter.taps] / (self.source.spread or 1.0), float(memory)

    def _fit(self, filter: _Filter, places: Ints) -> _Match | None:
        some = places[:: len(places) // _FITTED_ROWS + 1]
        table, target = self._table(filter, some)
        gains, memory = self._gains(filter, _solve(table, target))
        own = self.copy.rounding[some] * (1 + min(abs(memory), 1))
        theirs = self.source.rounding[self._origins(some)]
        # The source too may have been rounded since, if that lost none of its noise.
        saved = bool(theirs.max() < self.source.roughness / 50)
        carried = np.abs(gains).sum() * theirs.max()
        one_grid = not filter.smooths and np.allclose(own, carried, rtol=0.02, atol=0)
        tolerances = own + carried * (saved and not one_grid)
        if (found := _minimax(table / tolerances[:, None], target / tolerances)) is None:
            return None
        # Values of one grid that differ by a step now and then are all half a step from a line.
        if not saved and np.quantile(np.abs(target - table @ found[0]) / tolerances, 0.25) > 0.8:
            return None
        return _Match(filter, places, found[0], float(np.median(tolerances)), max(found[1], 1))

    def _grown(self, filter: _Filter) -> _Match | None:
        """The match on the longest of some growing windows around the anchor, and as far beyond
        as it holds."""
        overlap, size, found = self._overlap(filter), max(_SEED, 3 * filter.taps), None
        if len(overlap) < max(_SEED // 2, 2 * filter.taps + 8):
            return None
        while not found or len(found.places) < len(overlap):
            first = max(min(self.anchor - overlap[0] - size // 2, len(overlap) - size), 0)
            if (wider := self._fit(filter, overlap[first : first + size])) is None:
                return found and replace(found, places=self._stretch(found, found.worst)[0])
            found, size = wider, 2 * size
        return found

    def _stretch(self, match: _Match, tolerances: float) -> tuple[Ints, Floats]:
        """The match, continued while it misses by no more, and its misses in the rows before."""
        overlap = self._overlap(match.filter)
        near = overlap[np.abs(overlap - self.anchor) < 4 * len(match.places)]
        table, target = self._table(match.filter, near)
        misses = np.abs(target - table @ match.coefficients)
        own = match.places - near[0]
        within = misses <= tolerances * np.maximum(match.tolerance, self.copy.rounding[near])
        within[own] = True
        first, end = next(span for span in spans(within) if span[1] > own[0])
        return near[first:end], misses[:first]

    def _smoother(self) -> bool:
        """A quick test, which spares two honest runs the long filters."""
        places = self._overlap(_Filter())
        places = places[np.abs(places - self.anchor) < max(min(len(places) // 3, 500), 8)]
        if len(places) < _SEED // 2:
            return False
        y, x = self.copy.values[places], self.source.values[self._origins(places)]
        return bool(np.diff(y, 6).std() * x.std() < 0.9 * np.diff(x, 6).std() * y.std())

    def _matches(self) -> Iterator[_Match]:
        if match := self._grown(_Filter()):
            yield match
        if self._smoother():
            filters = (_Filter(memory=True), *map(_Filter, _REACHES))
            yield from (match for match in map(self._grown, filters) if match)

    def _runs_meet(self, match: _Match, noise: float) -> bool:
        """Whether this is two runs without noise that begin alike, or drift into one path."""
        overlap = self._overlap(match.filter)
        if self.shift or self.stride > 1 or len(match.places) == len(overlap):
            return False
        stretch, before = self._stretch(match, 4)
        if not len(before):
            return len(stretch) < 0.9 * len(overlap)
        return bool(before[-2:].max() < max(noise / 4, 8 * match.tolerance))

    def _keeps_stairs(self, match: _Match, gain: float) -> bool:
        """Whether the copy shows the source's rounding errors, as no run of its own would.

        A simulation that is mirrored, or ten times as large, is rounded to the same digits.
        """
        if len(match.places) < min(_STAIRS, len(self.copy) // 2):
            return False
        if match.filter.smooths:
            return True
        origins = self._origins(match.places)
        half = float(np.median(self.source.rounding[origins]))
        if not np.isclose(gain * half, match.tolerance, rtol=0.05, atol=0):
            return match.tolerance < gain * half
        decades = np.log10(gain)
        sensor = half > 1.5 * np.median(self.source.digit[origins])
        return bool(abs(decades - np.round(decades)) > 0.001 or (sensor and self.alike))

    def _nats(self, match: _Match, causes: Sequence[Floats]) -> float:
        origins = self._origins(match.places)
        origins = origins[self.source.novel[origins]]
        found = self.source.noise(origins, causes)
        gains, memory = self._gains(match.filter, match.coefficients)
        staircase = found.staircase if self._keeps_stairs(match, abs(gains[0])) else 0.0
        if not (noise := max(found.random, staircase)):
            return 0.0
        ratios = noise * np.abs(np.fft.rfft(gains, 256)) / match.tolerance
        if match.filter.smooths:
            if memory < 0.05 and np.linalg.norm(gains) > 0.95 * abs(gains.sum()):
                return 0.0
            ratios *= ratios > 2  # fitting the copy's rounding errors would give up to that
        elif self._runs_meet(match, noise * abs(gains[0])):
            return 0.0
        # However fine the copy's digits, another run may hit the source's own by chance.
        scatter = max(found.random, min(staircase, _REPEATABLE * self.source.spread))
        each = _surprise(scatter / np.median(self.source.rounding[origins])).item()
        # Such noise would move the value this often. Rows beyond that are a rest with a kink.
        moves = np.count_nonzero(np.diff(self.source.values[origins]))
        rows, count = min(len(origins), moves / -np.expm1(-each - 1e-9)), len(match.coefficients)
        fitted = (rows - count) * _surprise(ratios, match.worst).mean()
        tried = len(self.copy) * len(self.source)
        return float(min(rows * each, fitted - _COEFFICIENT_NATS * count) - np.log(tried))

    def nats(self, causes: Sequence[Floats], enough: float) -> float | None:
        """-log of the chance that an independent run with the source's signal and noise agrees as
        well, or None if no filter gives the copy to within its rounding on most of a window."""
        best, size = None, len(self._overlap(_Filter()))
        for match in self._matches() if len(self.source) >= FEWEST_ROWS else ():
            nats = self._nats(match, causes)
            if nats > enough:
                return nats
            if 2 * len(match.places) >= size:
                best = max(nats, best or 0.0)
        return best
