"""Whether one recording repeats another. It goes by the values, so no name or clock hides it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from discover.evaluators.dataset import Floats, Run, spans

_WINDOW = (4, 8)
_PROBES = 2000
_ALIGNMENTS = 12
_SYMBOLS = 96
_ROUGH_VALUES = 12
"""Two sensors can agree on a ramp or at rest, but not on this many kinks in a row."""


@dataclass(frozen=True, eq=False)
class _Series:
    run: int
    values: Floats
    tolerance: float


def _tolerance(values: Floats) -> float:
    """The most that saving can have moved a value: half its last digit, or single precision."""
    top = values[np.argsort(-np.abs(values))[:16]]
    single = min(1.2e-7 * abs(top[0]), 1e-4 * float(values.std()))
    for decimals in range(-6, 16):
        if top[0] and np.allclose(np.round(top, decimals), top, rtol=1e-14, atol=0):
            return float(max(0.5001 * 10.0**-decimals, single))
    return float(single)


def _digested(values: Floats) -> Floats:
    """One number for each row that has any. Weights keep a conserved total from hiding the rest."""
    if values.ndim > 1:
        flat = values.reshape(len(values), -1)
        weights = np.random.default_rng(0).random(flat.shape[1])
        values = np.where(np.isnan(flat).all(axis=1), np.nan, np.nan_to_num(flat) @ weights)
    values = values[np.isfinite(values)]
    if len(values) > 4 * _SYMBOLS and len(np.unique(values)) < 4:  # too few to tell by kinks
        return np.convolve(values, np.random.default_rng(0).random(_SYMBOLS), "valid")
    return values


def _series(runs: Sequence[Run], name: str, stride: int = 1) -> list[_Series]:
    found = []
    for index, run in enumerate(runs):
        values = _digested(run.observed[name])
        if len(values) >= _WINDOW[0] * stride and np.ptp(values):
            tolerance = _tolerance(values)
            found += [_Series(index, values[phase::stride], tolerance) for phase in range(stride)]
    return found


def _agree(a: _Series, b: _Series, shift: int) -> bool:
    """Whether a[i] = b[i + shift] beyond what two honest recordings could share."""
    first, end = max(0, -shift), min(len(a.values), len(b.values) - shift)
    values, tolerance = a.values[first:end], max(a.tolerance, b.tolerance)
    same = np.abs(values - b.values[first + shift : end + shift]) <= tolerance
    whole = len(values) == min(len(a.values), len(b.values))
    if same.all() and len(np.unique(values)) >= (4 if whole else 24):
        return True
    # Half a digit is the tolerance, and rounding alone bends a straight line by up to two digits.
    kinks = np.cumsum([0, 0, *(np.abs(np.diff(values, 2)) > 5 * tolerance)])
    starts, ends = spans(same).T
    return bool((kinks[ends - 1] - kinks[np.minimum(starts + 1, ends - 1)] >= _ROUGH_VALUES).any())


def _repeats(new: Sequence[_Series], old: Sequence[_Series]) -> set[tuple[int, int]]:
    """Short windows vote for alignments through their nearest neighbours; the best are checked."""
    if not new or not old:
        return set()
    width = int(np.clip(min(len(series.values) for series in (*new, *old)), *_WINDOW))
    windows = [np.lib.stride_tricks.sliding_window_view(s.values, width) for s in old]
    starts = np.cumsum([0, *map(len, windows)])
    # A long rest is thousands of equal windows, which no tree can split.
    moving = np.flatnonzero(np.concatenate([np.ptp(each, axis=1) > 0 for each in windows]))
    if not len(moving):
        return set()
    tree, found = KDTree(np.concatenate(windows)[moving], balanced_tree=False), set()
    loosest = max(series.tolerance for series in old)
    for series in new:
        own = np.lib.stride_tricks.sliding_window_view(series.values, width)
        probes = np.unique(np.linspace(0, len(own) - 1, min(len(own), _PROBES)).astype(int))
        reach = max(series.tolerance, loosest)
        nearest = tree.query(own[probes], [1, 2, 3], p=np.inf, distance_upper_bound=reach)[1]
        hit = np.asarray(nearest) < tree.n
        places = moving[np.asarray(nearest)[hit]]
        owners = np.searchsorted(starts, places, "right") - 1
        shifts = places - starts[owners] - probes[np.nonzero(hit)[0]]
        pairs = zip(owners.tolist(), shifts.tolist(), strict=True)
        votes = Counter(pair for pair in pairs if old[pair[0]] is not series)
        for (owner, shift), _ in votes.most_common(_ALIGNMENTS):
            if _agree(series, old[owner], shift):
                found.add((series.run, old[owner].run))
    return found


def _step(runs: Sequence[Run]) -> float:
    steps = np.concatenate([np.diff(run.times) for run in runs])
    return float(np.median(steps[steps > 0])) if steps.any() else 1.0


def _in_every_channel(
    new: Sequence[Run], repeats: dict[str, set[tuple[int, int]]]
) -> tuple[int, int] | None:
    """One channel alone may be a set-point or a drive, which honest runs do share."""
    for run, other in sorted(itertools.chain(*repeats.values())):
        varying = [name for name in repeats if _series([new[run]], name)]
        if all((run, other) in repeats[name] for name in varying):
            return run, other
    return None


def shared_runs(new: Sequence[Run], old: Sequence[Run]) -> tuple[int, int] | None:
    """A new run and an old one that share measurements, even in part, rounded or thinned."""
    ratio = _step(new) / _step(old)
    repeats: dict[str, set[tuple[int, int]]] = defaultdict(set)
    for own, other in {(1, 1), (max(round(1 / ratio), 1), max(round(ratio), 1))}:
        for name in new[0].observed:
            repeats[name] |= _repeats(_series(new, name, own), _series(old, name, other))
    return _in_every_channel(new, repeats)


def repeated_runs(runs: Sequence[Run]) -> tuple[int, int] | None:
    """Two of the runs that hold the same measurements, and so are not two units of evidence."""
    series = {name: _series(runs, name) for name in runs[0].observed}
    return _in_every_channel(runs, {name: _repeats(own, own) for name, own in series.items()})
