"""A predictor that knows no law: a Gaussian process, tuned by leaving each row out in turn."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from discover.evaluators.dataset import Floats
from discover.evaluators.direct import gaussian_nats
from discover.evaluators.tables.curve import Sample, proportional_knee

_ROWS, _CHUNK = 300, 5000
_LENGTHS = (0.1, 0.3, 1.0, 3.0)
"""In spreads of the columns, each."""
_RIDGES = 10.0 ** np.arange(-9, 3)


@dataclass(frozen=True, eq=False)
class _Process:
    nats: float
    sample: Sample
    length: float
    ridge: float
    axes: Floats
    gains: Floats
    """The eigenvectors and eigenvalues of the inverse covariance."""
    variance: float


def _standardised(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """A column that spans decades is taken by its logarithm."""
    both = np.hstack([train, test])
    wide = (both.min(axis=1) > 0) & (train.max(axis=1) > 100 * train.min(axis=1))
    both[wide] = np.log(both[wide])
    own = both[:, : train.shape[1]]
    both = (both - own.mean(axis=1, keepdims=True)) / own.std(axis=1, keepdims=True).clip(1e-300)
    return both[:, : train.shape[1]].T, both[:, train.shape[1] :].T


def smoother_nats(train: Sample, test: Sample) -> Floats:
    """The log loss of each row of `test`."""
    knees = (0.0, proportional_knee(train.target))
    train = train.take(np.random.default_rng(0).permutation(len(train))[:_ROWS])
    seen, asked = _standardised(train.columns, test.columns)
    squares, best = cdist(seen, seen, "sqeuclidean") / (2 * seen.shape[1]), None
    samples = [replace(train, errors=None, least_noise=0.0, knee=knee) for knee in knees]
    for length in _LENGTHS:
        spectrum, axes = np.linalg.eigh(np.exp(-squares / length**2))
        leverages = axes**2
        for sample, ridge in itertools.product(samples, _RIDGES.tolist()):
            y, gains = sample.link(sample.target), 1 / (spectrum.clip(0) + ridge)
            precisions = leverages @ gains
            misses = (axes @ (gains * (axes.T @ (y - y.mean())))) ** 2 / precisions
            variance = max(float(misses.mean()), sample.packed.floor**2 / ridge)
            nats = (
                0.5 * (len(y) * math.log(variance) - np.log(precisions).sum()) + sample.stretch_nats
            )
            if best is None or nats < best.nats:
                best = _Process(nats, sample, length, ridge, axes, gains, variance)
    assert best
    y, found = best.sample.link(best.sample.target), [np.empty(0)]
    for first in range(0, len(test), _CHUNK):
        part = slice(first, first + _CHUNK)
        near = np.exp(
            -cdist(asked[part], seen, "sqeuclidean") / (2 * seen.shape[1] * best.length**2)
        )
        weights = (near @ best.axes * best.gains) @ best.axes.T
        variance = best.variance * (best.ridge + (1 - (weights * near).sum(axis=1)).clip(0))
        miss = best.sample.link(test.target[part]) - y.mean() - weights @ (y - y.mean())
        found.append(gaussian_nats(miss**2, 1.0, variance))
    stretch = np.log(np.hypot(test.target, best.sample.knee)) if best.sample.knee else 0.0
    return np.concatenate(found) + stretch
