"""The main figure: the data against free runs, with what was sealed or left out marked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints, Mask, spans
from discover.evaluators.row_selection import Stretch
from discover.present.canvas import BAD, DATA, FAINT, LAW, OPENED, Picture, grid, label, picture
from discover.report.courses import Course

MOST_DOTS = 20_000
Z_95 = 1.96
_MOST_MARKS = 200
_MOST_WITH_MISSES = 2
Window = tuple[float, float]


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
    return label(dataset.time_name, 50)


def frame(values: Floats, curves: Sequence[Floats]) -> Window:
    """Limits that hold the values, and as much of the curves as stays near them."""
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 0.0)
    span = (high - low) or abs(high) or 1.0
    near = np.concatenate([[low, high], *curves]).clip(low - span / 3, high + span / 3)
    return np.nanmin(near) - span / 20, np.nanmax(near) + span / 20


def _within(times: Floats, window: Window) -> Ints:
    first, last = np.searchsorted(times, window)
    return np.arange(max(first - 1, 0), min(last + 1, len(times)))


def _sample(rows: Ints) -> Ints:
    """At random, as an even stride would beat against an oscillation."""
    if len(rows) <= MOST_DOTS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, MOST_DOTS, replace=False))


def _scatter(axes: Any, panel: Panel, rows: Ints, heights: Floats, window: Window) -> None:
    for first, end in spans(panel.sealed):
        axes.axvspan(panel.times[first], panel.times[end - 1], color="#eceff3", lw=0, zorder=0)
    for stretch in panel.left_out[:_MOST_MARKS]:
        axes.axvspan(stretch.start, stretch.end, color="#fbe9b7", lw=0.8, zorder=0)
    size = float(np.clip(90 / math.sqrt(len(rows)), 1.3, 4))
    for sealed, colour in ((False, DATA), (True, OPENED)):
        own = (panel.sealed[rows] == sealed) & np.isfinite(heights)
        axes.plot(panel.times[rows][own], heights[own], "o", ms=size, mew=0, color=colour)
    for course in panel.courses:
        if course.diverged_at is not None:
            axes.axvline(course.diverged_at, color=BAD, ls="--")
    if margin := 0.01 * (window[1] - window[0]):
        axes.set_xlim(window[0] - margin, window[1] + margin)


def _curve(axes: Any, course: Course, channel: int, centre: Floats, window: Window) -> Floats:
    """Draw a line with the course's band around it. Returns the heights that they reach."""
    rows = _within(course.piece.times, window)
    crowded, rows = len(rows) > MOST_DOTS, _sample(rows)
    times, line = course.piece.times[rows], centre[rows]
    reach = Z_95 * course.deviations[rows, channel]
    axes.fill_between(times, line - reach, line + reach, color=LAW, alpha=0.18, lw=0)
    given = np.count_nonzero(times <= course.given_until)
    for part, colour in ((slice(given), FAINT), (slice(max(given - 1, 0), None), LAW)):
        axes.plot(times[part], line[part], color=colour, lw=1.1, zorder=1.9 if crowded else 2.1)
    return np.concatenate([line, line - reach, line + reach])


def _data(axes: Any, panel: Panel, channel: int, window: Window) -> None:
    rows = _within(panel.times, window)
    drawn = _sample(rows)
    _scatter(axes, panel, drawn, panel.values[drawn, channel], window)
    curves = [_curve(axes, c, channel, c.readings[:, channel], window) for c in panel.courses]
    axes.set_ylim(frame(panel.values[rows, channel], curves))


def _misses(axes: Any, panel: Panel, channel: int, window: Window) -> None:
    """The data less the free run. For precise data the band is visible only here."""
    rows = _sample(_within(panel.times, window))
    misses = np.full(len(rows), np.nan)
    for course in panel.courses:
        own = panel.values[rows, channel] - course.at(panel.times[rows])[:, channel]
        misses = np.where(np.isnan(own), misses, own)
    _scatter(axes, panel, rows, misses, window)
    bands = [_curve(axes, c, channel, 0 * c.readings[:, channel], window) for c in panel.courses]
    known = panel.values[np.isfinite(panel.values[:, channel]), channel]
    most = 2 * np.ptp(known) if known.size else 0.0  # a diverging run must not set the scale
    axes.set_ylim(frame(misses.clip(-most, most), bands))
    axes.set_ylabel("miss")


def shows_misses(dataset: Dataset, panels: Sequence[Panel]) -> bool:
    few = len(panels) * len(dataset.observed) <= _MOST_WITH_MISSES
    return few and any(panel.courses for panel in panels)


def record(dataset: Dataset, panels: Sequence[Panel], window: Window | None = None) -> Picture:
    """An axis for each run and channel, over the whole run or a `window` of time."""
    cells = [(panel, channel) for panel in panels for channel in range(len(dataset.observed))]
    heights = [2.3 if len(cells) == 1 and not window else 1.6]
    if shows_misses(dataset, panels) and not window:
        heights.append(1.1)
    figure, stack = grid(*heights * len(cells))
    for i, (panel, channel) in enumerate(cells):
        limits = window or (panel.times[0], panel.times[-1])
        main, *below = stack[i * len(heights) : (i + 1) * len(heights)]
        _data(main, panel, channel, limits)
        main.set_ylabel(label(dataset.observed[channel].name, 20))
        if len(dataset.runs) > 1 and not channel:
            main.set_title(f"run {panel.run + 1}")
        for axes in below:
            _misses(axes, panel, channel, limits)
            main.tick_params(labelbottom=False)
    stack[-1].set_xlabel(time_label(dataset))
    figure.align_ylabels()
    return picture(figure, wide=True)
