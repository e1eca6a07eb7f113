"""The main figure: the data against free runs, with what was sealed or left out marked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.protocol import Stretch, spans
from discover.report.canvas import BAD, FAINT, INK, LAW, OPENED, Picture, grid, label, picture
from discover.report.courses import Course

MOST_DOTS = 20_000
_MOST_MARKS = 200
_Z_95 = 1.96


@dataclass(frozen=True, eq=False)
class Panel:
    """One run, as far as it may be shown."""

    run: int
    times: Floats
    values: Floats
    """(row, channel)."""
    sealed: Mask
    left_out: Sequence[Stretch]
    courses: Sequence[Course]


def time_label(dataset: Dataset) -> str:
    return label(dataset.time.name if dataset.time else "t", 50)


def frame(axes: Any, values: Floats, curves: Sequence[Floats] = ()) -> None:
    """Limit the y axis to the values, and to as much of the curves as stays near them."""
    if (known := values[np.isfinite(values)]).size:
        low, high = known.min(), known.max()
        span = (high - low) or abs(high) or 1.0
        near = np.concatenate([[low, high], *curves]).clip(low - span / 3, high + span / 3)
        axes.set_ylim(np.nanmin(near) - span / 20, np.nanmax(near) + span / 20)


def _rows(times: Floats, window: tuple[float, float]) -> slice:
    first, last = np.searchsorted(times, window)
    return slice(max(first - 1, 0), last + 1)


def _dots(axes: Any, panel: Panel, channel: int, rows: slice) -> None:
    chosen = np.arange(len(panel.times))[rows]
    if len(chosen) > MOST_DOTS:  # at random, as an even stride would beat against an oscillation
        chosen = np.random.default_rng(0).choice(chosen, MOST_DOTS, replace=False)
    size = float(np.clip(75 / math.sqrt(len(chosen)), 1.3, 4))
    for sealed, colour in ((False, INK), (True, OPENED)):
        own = chosen[(panel.sealed[chosen] == sealed) & np.isfinite(panel.values[chosen, channel])]
        axes.plot(panel.times[own], panel.values[own, channel], "o", ms=size, mew=0, color=colour)


def _marks(axes: Any, panel: Panel) -> None:
    for first, end in spans(panel.sealed):
        axes.axvspan(panel.times[first], panel.times[end - 1], color="#eceff3", lw=0, zorder=0)
    for stretch in panel.left_out[:_MOST_MARKS]:
        axes.axvspan(stretch.start, stretch.end, color="#fbe9b7", lw=0.8, zorder=0)


def _curves(axes: Any, course: Course, state: int, channel: int, rows: slice) -> list[Floats]:
    times, curve = course.piece.times[rows], course.states[rows, state]
    reach = _Z_95 * course.deviations[rows, channel]
    low, high = curve - reach, curve + reach
    every = slice(None, None, math.ceil(len(times) / MOST_DOTS) or 1)
    axes.fill_between(times[every], low[every], high[every], color=LAW, alpha=0.18, lw=0)
    given = times <= course.given_until
    dense = len(times) > MOST_DOTS
    axes.plot(times[given], curve[given], color=FAINT, lw=1, zorder=2.1)
    free = slice(max(given.sum() - 1, 0), None)
    axes.plot(times[free], curve[free], color=LAW, lw=1, zorder=1.9 if dense else 2.1)
    if course.diverged_at is not None:
        axes.axvline(course.diverged_at, color=BAD, ls="--")
    return [low, high, curve]


def record(
    dataset: Dataset,
    sensed: Sequence[int],
    panels: Sequence[Panel],
    window: tuple[float, float] | None = None,
) -> Picture:
    """An axis for each run and channel, over the whole run or a `window` of time."""
    count = len(panels) * len(dataset.observed)
    figure, stack = grid(count, 0.5 + count * (2.5 if count == 1 and not window else 1.6))
    unused = iter(stack)
    for panel in panels:
        limits = window or (panel.times[0], panel.times[-1])
        for channel, column in enumerate(dataset.observed):
            axes, rows = next(unused), _rows(panel.times, limits)
            _marks(axes, panel)
            _dots(axes, panel, channel, rows)
            curves = [
                curve
                for c in panel.courses
                for curve in _curves(
                    axes, c, sensed[channel], channel, _rows(c.piece.times, limits)
                )
            ]
            frame(axes, panel.values[rows, channel], curves)
            if limits[1] > limits[0]:
                margin = 0.01 * (limits[1] - limits[0])
                axes.set_xlim(limits[0] - margin, limits[1] + margin)
            axes.set_ylabel(label(column.name, 20))
            if len(dataset.runs) > 1 and not channel:
                axes.set_title(f"run {panel.run + 1}")
    stack[-1].set_xlabel(time_label(dataset))
    return picture(figure, wide=True)
