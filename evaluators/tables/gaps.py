"""Which rows of a table are scored. Programs are compared on the same rows, so those with an empty
cell count only once its column is left out."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from discover.evaluators.dataset import Dataset, Floats

_LEAST_SHARE, _FEWEST_ROWS = 0.5, 8
_TIED_DEVIATIONS = 3.0


def measured(dataset: Dataset) -> tuple[Floats, Floats]:
    """The inputs as (input, row) and the target, in the rows that have a target."""
    runs = dataset.runs
    target = np.concatenate([run.observed[dataset.observed[0].name] for run in runs])
    columns = np.array([np.concatenate([r.inputs[c.name] for r in runs]) for c in dataset.inputs])
    return columns[:, np.isfinite(target)], target[np.isfinite(target)]


def blanked(dataset: Dataset, inputs: Collection[int]) -> Dataset:
    """With zeros for these inputs, so that their empty cells cost no row."""
    names = [dataset.inputs[j].name for j in inputs]
    runs = (
        replace(run, inputs={**run.inputs, **dict.fromkeys(names, np.zeros(len(run)))})
        for run in dataset.runs
    )
    return replace(dataset, runs=tuple(runs)) if names else dataset


def _tie(x: Floats, y: Floats) -> float:
    """How far the target follows a column or its distance from the middle, in deviations."""
    known = np.isfinite(x)
    a, b = (rankdata(each[known]) - (known.sum() + 1) / 2 for each in (x, y))
    bent = np.abs(a) - np.abs(a).mean() if len(a) else a
    return max(float(abs(own @ b) / (np.linalg.norm(own * b) or 1)) for own in (a, bent))


def too_empty(dataset: Dataset) -> tuple[int, ...]:
    """The inputs to leave out, so that half of the rows are complete.

    Those that say least about the target go first. One that clearly says something goes only if
    next to no row would be left.
    """
    columns, target = measured(dataset)
    empty, found = np.isnan(columns), list[int]()
    ties = {j: _tie(columns[j], target) for j in np.flatnonzero(empty.any(axis=1)).tolist()}
    for j in sorted(ties, key=ties.__getitem__)[: len(columns) - 1]:
        half = _LEAST_SHARE * len(target)
        enough = min(_FEWEST_ROWS, half) if ties[j] > _TIED_DEVIATIONS else half
        if (~empty.any(axis=0)).sum() < enough:
            empty[j] = False
            found.append(j)
    return tuple(sorted(found))
