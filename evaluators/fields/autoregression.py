"""The control for fields: each mode and object is predicted from its own last rows, by no law."""

from typing import Any

import numpy as np
from scipy.fft import dctn

from discover.evaluators.dataset import Floats
from discover.evaluators.direct import gaussian_nats
from discover.evaluators.fields.survey import Survey
from discover.evaluators.fields.windows import Windows

_LAGS = 4


def _table(values: Any, lags: int) -> tuple[Any, Any]:
    """(entry, row, window, feature) and (entry, row, window, channel), from row `lags` on."""
    rows = values.shape[1]
    past = np.concatenate([values[:, lags - lag : rows - lag] for lag in range(1, lags + 1)])
    past = np.concatenate([past, np.ones_like(past[:1])])
    return past.swapaxes(0, 3), values[:, lags:].swapaxes(0, 3)


def _nats(
    train: Any, test: Any, known: Windows, asked: Windows, weight: Floats, floors: Floats
) -> Floats:
    """`train` and `test` are (channel, row, window, entry), and `floors` (entry, channel)."""
    nats, most = np.zeros(len(asked.runs)), min(_LAGS, len(known.times) - 1, len(asked.times) - 1)
    for lags in range(1, most + 1):
        x, y = (each[:, known.shown[lags:]] for each in _table(train, lags))
        size = np.sqrt(np.mean(np.abs(x) ** 2, axis=1, keepdims=True)) + 1e-300
        gram = (x / size).conj().mT @ (x / size) + 1e-9 * np.eye(x.shape[-1])
        slopes = np.linalg.solve(gram, (x / size).conj().mT @ y) / size.mT
        count, used = x.shape[1:]
        left = (np.abs(y - x @ slopes) ** 2).mean(axis=1) / weight[:, None]
        left *= (count + used) / max(count - used, 1)
        variance = np.maximum(left, floors)[:, None, None]
        x, y = (each[:, : None if lags == most else 1] for each in _table(test, lags))
        squares = np.abs(y - x @ slopes[:, None]) ** 2
        each = gaussian_nats(squares, weight[:, None, None, None], variance).sum(axis=(0, 3))
        nats += (each * asked.shown[lags : lags + len(each)]).sum(axis=0)
    return nats


def _entries(survey: Survey, w: Windows) -> tuple[Any, Floats, Floats]:
    """The fields in orthonormal modes, the numbers that each stands for, and the squares left."""
    space, samples = survey.space, np.array(w.samples)
    if space.intervals:  # the sites' own cosines, which need no even spacing to be orthonormal
        every: Any = dctn(samples, axes=range(3, samples.ndim), norm="ortho")
        modes = every[..., *map(slice, space.shape)].reshape(*samples.shape[:3], -1)
        weight = np.ones(modes.shape[-1])
    else:
        modes, weight = space.encode(samples) * space.scale, space.weight
    total = (samples**2).reshape(*samples.shape[:3], -1).sum(axis=-1)
    return modes, weight, np.maximum(total - (np.abs(modes) ** 2).sum(axis=-1), 0)


def autoregression_nats(survey: Survey, known: Windows, asked: Windows) -> Floats:
    """The log loss of each of the `asked` windows, after its first row."""
    nats, count = np.zeros(len(asked.runs)), len(survey.scene.fields)
    floors = [sizes.floors for sizes in survey.sizes]
    if survey.scene.variables:
        weight, own = np.ones(known.count), np.transpose(floors[count:])
        nats += _nats(known.objects, asked.objects, known, asked, weight, own)
    if not count:
        return nats
    (train, weight, rest), (test, _, left) = _entries(survey, known), _entries(survey, asked)
    own = _nats(train, test, known, asked, weight, np.transpose(floors[:count]))
    outside = asked.samples[0][0, 0].size - weight.sum()
    for before, now, floor in zip(rest, left, floors, strict=False) if outside else ():
        level = max(before[known.shown].mean() / outside, floor[0])
        own += (gaussian_nats(now, outside, level) * asked.shown)[1:].sum(axis=0)
    # A gap was filled in, and is no value.
    shares = np.mean(asked.known, axis=(0, *range(3, np.ndim(asked.known))))
    return np.asarray(nats + own * (shares * asked.shown)[1:].sum(axis=0) / (asked.lengths - 1))
