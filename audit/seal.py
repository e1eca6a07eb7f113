"""Which rows are kept from the search. The choice depends on the runs' lengths alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Mask

UNITS = 10
"""An audit needs this many independent units of evidence."""
SHORTEST_STRETCH = 8

Seal = tuple[tuple[int, int, int], ...]
"""Sealed stretches, each as its run, its first row and its end."""


def choose_seal(lengths: Sequence[int], fraction: float, seed: int) -> Seal:
    """Whole runs when there are enough of them, otherwise stretches spread along the data."""
    random = np.random.default_rng(seed)
    runs, rows = len(lengths), sum(lengths)
    if (count := int(fraction * runs)) >= UNITS:
        chosen = ((np.arange(count) + random.random()) * runs / count).astype(int)
        return tuple((int(run), 0, lengths[run]) for run in chosen)
    wanted = int(fraction * rows)
    if wanted < UNITS:  # too few to decide anything, and a search of so few rows needs them all
        return ()
    count = int(np.clip(wanted // SHORTEST_STRETCH, 1, UNITS))
    length, cell = wanted // count, rows / count
    places = np.arange(count) * cell + (cell - length) * random.uniform(0.35, 0.85, count)
    sealed, offsets = [], np.cumsum([0, *lengths])
    for start in places.astype(int).tolist():
        for run, size in enumerate(lengths):
            first, end = max(start - offsets[run], 0), min(start + length - offsets[run], size)
            if first < end:
                sealed.append((run, int(first), int(end)))
    return tuple(sealed)


def unsealed(dataset: Dataset, seal: Seal) -> Dataset:
    """The dataset with every sealed value and input replaced by a gap."""
    masks = [np.zeros(len(run), dtype=bool) for run in dataset.runs]
    for run, first, end in seal:
        masks[run][first:end] = True

    def blank(columns: Mapping[str, Floats], mask: Mask) -> dict[str, Floats]:
        return {name: np.where(mask, np.nan, values.T).T for name, values in columns.items()}

    runs = (
        replace(
            run,
            observed=blank(run.observed, mask),
            inputs=blank(run.inputs, mask),
            errors=blank(run.errors, mask),
        )
        for run, mask in zip(dataset.runs, masks, strict=True)
    )
    return replace(dataset, runs=tuple(runs))
