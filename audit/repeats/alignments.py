"""Where one trace might repeat another: a few guesses for each, at near-linear cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.spatial import KDTree

from discover.audit.repeats.noise import FEWEST_ROWS, Signal, lagged
from discover.evaluators.dataset import Floats, Ints

Spectrum = NDArray[np.complex128]
_WIDTH, _LAGS = 8, 8
_INDEXED, _PROBES, _CORRELATED = 100_000, 20_000, 20_000_000
"""How many windows are indexed and looked up, and how many lags are correlated, in all."""
_GUESSES = 200
"""Shared among the traces, though each has at least one of each kind."""


@dataclass(frozen=True, eq=False)
class Strand:
    """Every `stride`-th value of a run's trace, from `phase` on."""

    run: int
    trace: Signal
    stride: int = 1
    phase: int = 0

    @cached_property
    def values(self) -> Floats:
        return self.trace.values[self.phase :: self.stride]

    def row(self, place: int) -> int:
        return int(self.trace.rows[self.phase + self.stride * place])

    @cached_property
    def whitened(self) -> Floats:
        """What an autoregression leaves, with spikes clipped, at unit variance."""
        table = lagged(self.values - self.values.mean(), _LAGS)
        some = table[:: len(table) // 2000 + 1]
        for _ in range(2):  # a smoother's ends are outliers
            weights = np.append(1, -np.linalg.lstsq(some[:, 1:], some[:, 0])[0])
            misses = np.abs(some @ weights)
            some = some[misses <= np.quantile(misses, 0.9)]
        left = np.convolve(self.values - self.values.mean(), weights, "valid")
        most = np.quantile(np.abs(left), 0.95)
        left = left.clip(-most, most)
        return np.pad((left - left.mean()) / (left.std() or 1), (_LAGS, 0))


@dataclass(frozen=True)
class Alignment:
    """A row of one run, and the row of another that it may have come from."""

    copy: int
    source: int
    row: int
    source_row: int
    stride: int


def _aligned(copy: Strand, source: Strand, place: int, shift: int) -> Alignment:
    return Alignment(
        copy.run, source.run, copy.row(place), source.row(place + shift), source.stride
    )


def _windows(strand: Strand, starts: Ints, width: int, scaled: bool) -> tuple[Ints, Floats]:
    """Those that are not flat. `scaled` takes out their level, size and sign."""
    windows = sliding_window_view(strand.values, width)[starts]
    starts, windows = (each[np.ptp(windows, axis=1) > 0] for each in (starts, windows))
    if scaled:
        windows = windows - windows.mean(axis=1, keepdims=True)
        windows /= np.take_along_axis(windows, np.abs(windows).argmax(axis=1)[:, None], axis=1)
    return starts, windows


def _by_windows(
    copies: Sequence[Strand], sources: Sequence[Strand], scaled: bool
) -> Iterator[Alignment]:
    """Short windows vote through their nearest neighbours. This finds a stretch anywhere."""
    width = min(_WIDTH, *(len(strand.values) for strand in (*copies, *sources)))
    spacing = sum(len(strand.values) for strand in sources) // _INDEXED + 1
    indexed = [
        _windows(s, np.arange(0, len(s.values) - width + 1, spacing), width, scaled)
        for s in sources
    ]
    owners = np.repeat(np.arange(len(sources)), [len(starts) for starts, _ in indexed])
    places, windows = map(np.concatenate, zip(*indexed, strict=True))
    if not len(windows):
        return
    # No tree can split equal windows. The first stands for them all, so a later copy finds it.
    keys = (windows.round(9) if scaled else windows) * np.random.default_rng(0).random(width)
    firsts = np.unique(keys.sum(axis=1), return_index=True)[1]
    tree = KDTree(windows[firsts], balanced_tree=False)
    for copy in copies:
        count = len(copy.values) - width + 1
        bursts = np.linspace(0, count - 1, min(count, _PROBES // len(copies) // spacing + 2))
        starts = np.unique((bursts.astype(int)[:, None] + np.arange(spacing)).clip(0, count - 1))
        starts, probes = _windows(copy, starts, width, scaled)
        nearest = np.asarray(tree.query(probes, [1, 2], eps=2)[1])
        hits, asked = firsts[nearest[nearest < tree.n]], starts[np.nonzero(nearest < tree.n)[0]]
        voters: dict[tuple[int, int], list[int]] = {}
        for owner, place, start in np.column_stack([owners[hits], places[hits], asked]).tolist():
            if sources[owner].run != copy.run:
                voters.setdefault((owner, place - start), []).append(start)
        votes = Counter({key: len(own) for key, own in voters.items()})
        for rank, ((owner, shift), total) in enumerate(votes.most_common(_share(copies))):
            # A value that was corrected spoils the window around it, so the best has a second try.
            for voter in (total // 3, 2 * total // 3)[: 1 + (not rank and _share(copies) > 1)]:
                middle = voters[owner, shift][voter] + width // 2
                yield _aligned(copy, sources[owner], middle, shift)


def _by_correlation(copies: Sequence[Strand], sources: Sequence[Strand]) -> Iterator[Alignment]:
    """Whitened traces are correlated at every lag. This sees through smoothing and rounding.

    Where not all pairs can be afforded, a trace meets those whose means are nearest its own.
    """
    means = np.array([source.values.mean() for source in sources])
    order = np.argsort(means)
    means, spectra = means[order], dict[tuple[Strand, int], Spectrum]()

    def spectrum(strand: Strand, size: int) -> Spectrum:
        if (strand, size) not in spectra:
            spectra[strand, size] = fft.rfft(strand.whitened.astype(np.float32), size)
        return spectra[strand, size]

    for copy in copies:
        allowed, peaks, mean = _CORRELATED / len(copies), [], copy.values.mean()
        middle, reach = int(np.searchsorted(means, mean)), int(allowed) // 2048 + 3
        near = np.arange(max(middle - reach, 0), min(middle + reach, len(means)))
        for index in order[near[np.argsort(np.abs(means[near] - mean))]]:
            if (source := sources[index]).run == copy.run:
                continue
            own, other = len(copy.values), len(source.values)
            size = 1 << (own + other).bit_length()
            sums = np.abs(fft.irfft(spectrum(source, size) * spectrum(copy, size).conj(), size))
            lag = int(sums.argmax())
            shift = lag if lag < other else lag - size
            if shift > -own:
                peaks.append((float(sums[lag]) / min(own, other) ** 0.5, shift, source))
            if (allowed := allowed - max(size, 2048)) < 0 and len(peaks) > 1:
                break
        for _, peak, source in sorted(peaks, key=lambda each: -each[0])[: _share(copies)]:
            for shift in sorted({peak, 0}):
                first, end = max(0, -shift), min(len(copy.values), len(source.values) - shift)
                yield _aligned(copy, source, (first + end) // 2, shift)


def _share(copies: Sequence[Strand]) -> int:
    return int(np.clip(_GUESSES // len(copies), 1, 4))


def alignments(copies: Sequence[Strand], sources: Sequence[Strand]) -> Iterator[Alignment]:
    copies, sources = (
        [s for s in strands if len(s.values) >= _WIDTH // 2 and np.ptp(s.values)]
        for strands in (copies, sources)
    )
    if copies and sources:
        yield from _by_windows(copies, sources, scaled=False)
    copies, sources = (
        [s for s in strands if len(s.values) >= 2 * _WIDTH] for strands in (copies, sources)
    )
    if copies and any(len(source.trace) >= FEWEST_ROWS for source in sources):
        yield from _by_windows(copies, sources, scaled=True)
        yield from _by_correlation(copies, sources)
