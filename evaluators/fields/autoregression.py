"""The control for fields: each mode and object is predicted from its own last rows, by no law."""

import math
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.direct import gaussian_nats
from discover.evaluators.fields.windows import Survey, Windows

_LAGS = 4


def _table(values: Any, lags: int) -> tuple[Any, Any]:
    """(entry, row, window, feature) and (entry, row, window, channel), from row `lags` on."""
    rows = values.shape[1]
    past = np.concatenate([values[:, lags - lag : rows - lag] for lag in range(1, lags + 1)])
    past = np.concatenate([past, np.ones_like(past[:1])])
    return past.swapaxes(0, 3), values[:, lags:].swapaxes(0, 3)


def autoregression_nats(survey: Survey, known: Windows, asked: Windows) -> Floats:
    """The log loss of each of the `asked` windows, after its first row."""
    space, nats = survey.scene.space, np.zeros(len(asked.runs))
    kinds = (
        (known.fields * space.scale, asked.fields * space.scale, space.weight),
        (known.objects, asked.objects, np.ones(known.objects.shape[-1])),
    )
    most = min(_LAGS, len(known.times) - 1, len(asked.times) - 1)
    for (train, test, weight), sizes in zip(kinds, survey.sizes, strict=True):
        for lags in range(1, most + 1) if train.size else ():
            x, y = (each[:, known.shown[lags:]] for each in _table(train, lags))
            size = np.sqrt(np.mean(np.abs(x) ** 2, axis=1, keepdims=True)) + 1e-300
            gram = (x / size).conj().mT @ (x / size) + 1e-9 * np.eye(x.shape[-1])
            slopes = np.linalg.solve(gram, (x / size).conj().mT @ y) / size.mT
            count, used = x.shape[1:]
            left = (np.abs(y - x @ slopes) ** 2).mean(axis=1) / weight[:, None]
            left *= (count + used) / max(count - used, 1)
            variance = np.maximum(left, sizes.floors.T)[:, None, None]
            x, y = (each[:, : None if lags == most else 1] for each in _table(test, lags))
            squares = np.abs(y - x @ slopes[:, None]) ** 2
            each = gaussian_nats(squares, weight[:, None, None, None], variance).sum(axis=(0, 3))
            nats += (each * asked.shown[lags : lags + len(each)]).sum(axis=0)
    outside = 0 if space.spectral else math.prod(space.grid) - space.weight.sum()
    for train, test, floors in zip(known.beyond, asked.beyond, survey.sizes[0].floors, strict=True):
        level = max(train[known.shown].mean() / max(outside, 1), floors[0])
        nats += (gaussian_nats(test, outside, level) * asked.shown)[1:].sum(axis=0)
    return nats
