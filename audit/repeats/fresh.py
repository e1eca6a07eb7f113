"""Refusing data that is no new evidence: other columns, or measurements seen before."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from discover.audit.repeats.overlap import repeated_runs, shared_runs
from discover.evaluators.dataset import Dataset, Run
from discover.grammar.errors import DiscoverError

_MOST_REPEATS = 20


def _check_columns(dataset: Dataset, like: Dataset, label: str, whole: bool) -> None:
    for role in ("observed", "inputs", "context"):
        names, wanted = ({c.name for c in getattr(d, role)} for d in (dataset, like))
        if names != wanted:
            raise DiscoverError(
                f"{label} must have the study's columns, but differs in {min(names ^ wanted)!r}"
            )
    if {c.shape for c in dataset.observed} != {c.shape for c in like.observed}:
        raise DiscoverError(f"{label} must have as many sites and objects as the study's data")
    empty = [
        c.name
        for c in like.observed
        if not any(np.isfinite(r.observed[c.name]).any() for r in dataset.runs)
    ]
    if empty and (whole or len(empty) == len(like.observed)):
        needed = "; an audit needs every observed column" * whole
        raise DiscoverError(f"{label} has no values of {empty[0]!r}{needed}")


def _refuse_repeats(runs: Sequence[Run], labels: Sequence[str]) -> None:
    if pair := repeated_runs(runs):
        later, earlier = (labels[run] for run in pair)
        raise DiscoverError(
            f"{later} overlaps {earlier}: it has the same measurements, perhaps rescaled, smoothed "
            "or rounded; give each measurement once"
        )


def repeats_in(dataset: Dataset, sources: Sequence[str]) -> dict[int, int]:
    """Each run that repeats another, with that one. It would count twice, and leak what is sealed.

    `sources` names what the data came from. Among several a repeat is refused, since the user has
    only to name fewer.
    """
    labels = list(sources)
    if len(labels) != len(dataset.runs):
        labels = [f"run {number} of the data" for number in range(1, len(dataset.runs) + 1)]
    left, found = list(range(len(dataset.runs))), dict[int, int]()
    while len(sources) < 2 and len(found) < _MOST_REPEATS:
        if not (pair := repeated_runs([dataset.runs[run] for run in left])):
            return found
        later, earlier = sorted(
            (left[run] for run in pair), key=lambda r: (len(dataset.runs[r]), -r)
        )
        found[later] = earlier
        left.remove(later)
    _refuse_repeats([dataset.runs[run] for run in left], [labels[run] for run in left])
    return found


def fresh_runs(
    like: Dataset, tables: Iterable[tuple[str, Dataset]], seen: Sequence[tuple[str, Dataset]],
    *, whole: bool,
) -> Dataset:  # fmt: skip
    """The named tables as one, if no run repeats another, the study's data `like`, or any `seen`.

    `whole` data must have values of every observed column.
    """
    runs, labels = list[Run](), list[str]()
    for label, table in tables:
        _check_columns(table, like, label, whole)
        own = table.runs
        runs += own
        labels += [f"run {i + 1} of {label}" if len(own) > 1 else label for i in range(len(own))]
    if not runs:
        raise DiscoverError("no data was given; name a file, or pass a DataFrame or arrays")
    for name, dataset in (("the study's own data", like), *seen):
        if shared := shared_runs(runs, dataset.runs):
            needs = "an audit needs" if whole else "add only"
            raise DiscoverError(f"{labels[shared[0]]} overlaps {name}; {needs} new measurements")
    _refuse_repeats(runs, labels)
    return replace(like, runs=tuple(runs))
