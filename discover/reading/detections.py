"""A table of detections: any number of rows at each time, with nothing to say which is which."""

from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Ints, Mask, Run
from discover.grammar.errors import DiscoverError
from discover.reading.clock import with_date
from discover.reading.discrete import is_count
from discover.reading.names import unit_of
from discover.reading.options import Choice
from discover.reading.records import Reading
from discover.reading.runs import group_rows
from discover.reading.special import (
    account,
    channels,
    clock_of,
    groups_of,
    named,
    numeric,
    placed,
    run_of,
)
from discover.reading.table import Table, check_usable, listed

_REPEATED = 0.2
_APART = 0.2
"""Rows of one time must lie this many spreads apart. A coarse clock gives rows that lie close."""
_ROUGH = 1.5
"""Squared second differences over squared first ones: 3 for shuffled rows, 2 for sorted ones."""
_MOST_COORDINATES = 3
_MOST_EMPTY = 20


def _labels_objects(values: Floats, frames: Ints) -> bool:
    """Whether a column has few values, each at most once a time, as a run or object number does."""
    pairs = np.unique(np.column_stack([frames, values]), axis=0)
    return len(pairs) == len(values) and len(np.unique(values)) <= 2 * np.bincount(frames).max()


def _scattered(values: Floats, same: Mask) -> bool:
    """Whether the rows of one time are different things, and not one signal on a coarse clock."""
    steps, bends = np.abs(np.diff(values)), np.abs(np.diff(values, 2))
    if np.isnan(steps[same]).all() or np.isnan(bends).all():
        return False
    apart = np.nanmedian(steps[same]) > _APART * np.nanstd(values)
    return bool(apart and np.nanmean(bends**2) > _ROUGH * np.nanmean(steps**2))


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


def detection_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    time = choice.time or clock_of(table, table.parts) or next(iter(named(table, "frame")), None)
    if columns.dt is not None or time is None or table.columns[time].kind == "text":
        return None
    table, _ = with_date(table, time)
    if not (choice.run or (np.diff(table.columns[time].values) == 0).any()):
        return None
    run, (table, skipped) = run_of(table, choice.run), placed(table, time)
    table, groups, _ = group_rows(table, run)
    times = table.columns[time].values
    steps = np.diff(times)[np.diff(groups) == 0]
    same = (np.diff(times) == 0) & (np.diff(groups) == 0)
    if not len(steps) or (steps < 0).any() or same.mean() < _REPEATED:
        return None
    frames = np.cumsum([0, *~same])
    others = [n for n in table.columns if n not in (time, run, *choice.observe)]
    whole = (n for n in others if is_count(table.columns[n].values))
    if any(_labels_objects(table.columns[name].values, frames) for name in whole):
        return None
    observed = list(choice.observe) or [
        name for name in numeric(table, (time, run))
        if np.nansum(np.abs(np.diff(table.columns[name].values)[same]))
        and not (np.diff(table.columns[name].values) == 1).mean() > 0.9
    ]  # fmt: skip
    if not observed:
        return None
    points = np.column_stack([table.columns[name].values for name in observed])
    if not any(_scattered(values, same) for values in points.T):
        return None
    if len(observed) > _MOST_COORDINATES or choice.input or choice.context:
        raise DiscoverError(
            f"this is a table of detections, with {listed(observed)}; name up to three coordinates "
            "with --observe, and give no --input or --context"
        )
    for name in (time, *observed):
        check_usable(table, name, "time" if name == time else "observed", {})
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
    return account(table, dataset, roles, note, columns, skipped)
