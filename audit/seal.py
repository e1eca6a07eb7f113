"""What is kept from the search. Which rows depends on the runs' lengths alone."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Mask

UNITS = 10
"""An audit needs this many independent units of evidence."""
DEFAULT_SHARE = 0.2
SHORTEST_STRETCH = 8
BLOCK_VALUES = 75

Seal = tuple[tuple[int, int, int], ...]
"""Sealed stretches, each as its run, its first row and its end."""


@dataclass(frozen=True)
class Grain:
    """How finely a kind of data can be cut into units of evidence."""

    block_rows: int = BLOCK_VALUES
    """The fewest rows of a unit that touches another."""
    stretches: int = 3 * UNITS
    """The most that are sealed. A series needs spare ones, as some fall where no law governs."""


def choose_seal(lengths: Sequence[int], fraction: float, seed: int, grain: Grain = Grain()) -> Seal:
    """Whole runs when there are enough of them, otherwise stretches spread along the data."""
    random = np.random.default_rng(seed)
    runs, rows = len(lengths), sum(lengths)
    if (count := int(fraction * runs)) >= UNITS:
        chosen = ((np.arange(count) + random.random()) * runs / count).astype(int)
        return tuple((int(run), 0, lengths[run]) for run in chosen)
    wanted = int(fraction * rows)
    if wanted < UNITS:  # too few to decide anything, and a search of so few rows needs them all
        return ()
    count = int(np.clip(wanted // SHORTEST_STRETCH, 1, grain.stretches))
    length, cell = wanted // count, rows / count
    places = np.arange(count) * cell + (cell - length) * random.uniform(0.35, 0.85, count)
    sealed, offsets = [], np.cumsum([0, *lengths])
    for start in places.astype(int).tolist():
        for run, size in enumerate(lengths):
            # A run keeps its first rows, from which its free run starts.
            first, end = max(start - offsets[run], 2), min(start + length - offsets[run], size)
            if first < end:
                sealed.append((run, int(first), int(end)))
    return tuple(sealed)


def can_decide(seal: Seal, grain: Grain) -> bool:
    """Whether the stretches can give the units that a verdict needs."""
    sizes = [end - first for _, first, end in seal]
    whole = min(grain.block_rows, SHORTEST_STRETCH // 2)
    return sum(max(size // grain.block_rows, size >= whole) for size in sizes) >= UNITS


def rows_needed(grain: Grain) -> int:
    """The length of one run from which the default holdout can decide."""
    rows = UNITS
    while not can_decide(choose_seal([rows], DEFAULT_SHARE, 0, grain), grain):
        rows += UNITS
    return rows


def unsealed(dataset: Dataset, seal: Seal, known: Collection[str] = ()) -> Dataset:
    """The dataset with a gap for every sealed value, and every sealed input that is not `known`."""
    masks = [np.zeros(len(run), dtype=bool) for run in dataset.runs]
    for run, first, end in seal:
        masks[run][first:end] = True

    def blank(columns: Mapping[str, Floats], mask: Mask) -> dict[str, Floats]:
        """Nothing is copied where nothing is sealed, since a field may fill the memory."""
        return {
            name: np.where(mask.reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)
            if mask.any()
            else values
            for name, values in columns.items()
        }

    runs = (
        replace(
            run,
            observed=blank(run.observed, mask),
            inputs={**blank(run.inputs, mask), **{name: run.inputs[name] for name in known}},
            errors=blank(run.errors, mask),
        )
        for run, mask in zip(dataset.runs, masks, strict=True)
    )
    return replace(dataset, runs=tuple(runs))
