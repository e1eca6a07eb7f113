"""A table of detections: any number of rows at each time, with nothing to say which is which."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Ints, Mask, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.special import (
    account,
    channels,
    clock_of,
    groups_of,
    numeric,
    placed,
    run_of,
)
from discover.reading.names import named, unit_of
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.screening.relations import is_count
from discover.reading.table import Table, check_usable, listed, row_notes
from discover.reading.times.runs import group_rows
from discover.reading.times.ticks import OFTEN, labels_rows

_APART = 0.2
"""Rows of one time must lie this many spreads apart. A coarse clock gives rows that lie close."""
_ROUGH = 1.5
"""Squared second differences over squared first ones: 3 for shuffled rows, 2 for sorted ones."""
_MOST_COORDINATES = 3
_MOST_EMPTY = 20


def _scattered(values: Floats, same: Mask) -> bool:
    """Whether the rows of one time are different things, and not one signal on a coarse clock."""
    steps, bends = np.abs(np.diff(values)), np.abs(np.diff(values, 2))
    if np.isnan(steps[same]).all() or np.isnan(bends).all():
        return False
    apart = np.nanmedian(steps[same]) > _APART * np.nanstd(values)
    return bool(apart and np.nanmean(bends**2) > _ROUGH * np.nanmean(steps**2))


def _are_objects(points: Floats, frames: Ints, dated: bool) -> bool:
    """Whether points last from one time to the next, or come and go. Noise does neither."""
    edges = np.flatnonzero(np.diff(frames, prepend=-1, append=-1))
    scaled = points / np.fmax(np.nanstd(points, axis=0), 1e-300)
    each = [scaled[a:b][:200] for a, b in pairwise(edges[:201])]
    each = [own[np.isfinite(own).all(axis=1)] for own in each]
    beside, after = [], []
    for now, then in pairwise(each):
        if len(now) > 1 and len(then):
            beside += list(np.sort(cdist(now, now))[:, 1])
            after += list(cdist(now, then).min(axis=1))
    if beside and np.median(after) < 0.5 * np.median(beside) and np.mean(after) < np.mean(beside):
        return True
    counts = np.diff(edges)
    irregular = np.mean(np.abs(counts - np.median(counts)) > 1) > 0.1
    within = np.mean([own.var(axis=0) for own in each if len(own) > 1] or [0])
    return bool(irregular and within > 0.3 and (points.shape[1] > 1 or not dated))


def _frames(times: Floats, points: Floats) -> tuple[Floats, Floats, Floats]:
    """The times, the number of detections at each, and (time, detection, coordinate).

    On an even clock, a time with no row is one at which nothing was detected.
    """
    seen = np.unique(times)
    step = np.quantile(np.diff(seen), 0.25, method="lower") if len(seen) > 1 else 1.0
    steps = np.round(np.diff(seen) / step)
    if len(seen) > 1 and np.allclose(np.diff(seen), steps * step, rtol=0.05) and steps.all():
        steps = np.where(steps > _MOST_EMPTY, 1, steps).astype(int)  # that is a pause instead
        seen = np.interp(np.arange(steps.sum() + 1), np.cumsum([0, *steps]), seen)
    found = np.isfinite(points).all(axis=1)
    order = np.lexsort((points[found, 0], times[found]))
    frame, points = np.searchsorted(seen, times[found][order]), points[found][order]
    counts = np.bincount(frame, minlength=len(seen))
    table = np.zeros((len(seen), max(counts.max(), 1), points.shape[1]))
    table[frame, np.arange(len(frame)) - (np.cumsum(counts) - counts)[frame]] = points
    return seen, counts.astype(np.float64), table


def detection_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    time = choice.time or clock_of(table, table.parts)
    time = time or next(iter(named("frames?", table.columns)), None)
    if columns.dt is not None or time is None or table.columns[time].kind == "text":
        return None
    if not (columns.layout or choice.run or (np.diff(table.columns[time].values) == 0).any()):
        return None
    run, (table, skipped) = run_of(table, choice.run), placed(table, time)
    table, groups, said = group_rows(table, run)
    times = table.columns[time].values
    steps = np.diff(times)[np.diff(groups) == 0]
    same = (np.diff(times) == 0) & (np.diff(groups) == 0)
    frames = np.cumsum([0, *~same])
    if not columns.layout and (not len(steps) or (steps < 0).any() or same.mean() < OFTEN):
        return None
    others = [n for n in table.columns if n not in (time, run, *choice.observe)]
    whole = (n for n in others if is_count(table.columns[n].values) and same.any())
    numbers = [name for name in whole if labels_rows(table.columns[name].values, frames)]
    observed = list(choice.observe) or [
        name for name in numeric(table, (time, run, *numbers))
        if np.nansum(np.abs(np.diff(table.columns[name].values)[same])) or not same.any()
        if not (np.diff(table.columns[name].values) == 1).mean() > 0.9
    ]  # fmt: skip
    if not observed:
        return None
    points = np.column_stack([table.columns[name].values for name in observed])
    if not columns.layout:
        scattered = any(_scattered(values, same) for values in points.T)
        if numbers or not (
            scattered and _are_objects(points, frames, table.columns[time].is_stamp)
        ):
            return None
    if len(observed) > _MOST_COORDINATES or choice.input or choice.context:
        raise DiscoverError(
            f"this is a table of detections, with {listed(observed)}; name up to three coordinates "
            "with --observe and no --input or --context, or give --layout series"
        )
    for name in (time, *observed):
        check_usable(table, name, "time" if name == time else "observed", {})
    lost = np.flatnonzero(np.isnan(points).any(axis=1) & ~np.isnan(points).all(axis=1))
    skipped += said + row_notes(table, lost, "skipped {}, with a coordinate missing")
    number, runs = "detections" + "_" * ("detections" in observed), []
    for rows in groups_of(groups):
        seen, counts, places = _frames(times[rows], points[rows])
        seen = seen - seen[0] * table.columns[time].is_stamp
        runs.append(Run(seen, {number: counts, **dict(zip(observed, places.T.mT, strict=True))}))
    coordinates = (replace(channel, shape=(-1,)) for channel in channels(table, observed).values())
    dataset = Dataset(
        tuple(runs), Channel(time, "t", unit_of(table, time)),
        (Channel(number, number, kind="count"), *coordinates), layout="detections",
    )  # fmt: skip
    roles = {time: "time", run: "run"} | dict.fromkeys(observed, "observed")
    note = f"read as {len(table):,} detections of unlabelled objects at {dataset.rows:,} times"
    note += "" if columns.layout else "; if they are readings of one thing, give --layout series"
    return account(table, dataset, roles, note, columns, skipped)
