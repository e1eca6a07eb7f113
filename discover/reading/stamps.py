"""Dates and clock times, as seconds."""

import re
from typing import Any

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Mask
from discover.reading.table import Column, quoted

DAY = 86_400.0
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}-\d\d"
    rf"|(?:\d\d?\.?[- ])?{_MONTH}[- ](?:\d\d?,? )?(?:\d{{4}}|\d\d)"
)
STAMP = re.compile(
    rf"(?=.)(?P<date>{_DATE})?(?:(?:^|T|,?\s+)(?P<h>\d+):(?P<m>\d\d(?:[.,]\d+)?)"
    r"(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?\s*(?P<zone>Z|UTC|[-+]\d\d:?\d\d)?)?",
    re.IGNORECASE,
)


def from_datetimes(stamps: "pd.Series[Any]") -> Column:
    """Seconds from the first stamp, because a float of seconds since 1970 loses microseconds."""
    known = stamps.dropna()
    if known.empty:
        return Column(np.full(len(stamps), np.nan))
    return Column(seconds(stamps - known.iloc[0]), "date", "s")


def seconds(spans: "pd.Series[Any]") -> Floats:
    return np.asarray(spans.to_numpy() / np.timedelta64(1, "s"), dtype=np.float64)


def parse_stamps(texts: "pd.Series[Any]") -> tuple[Column, Mask]:
    """The column, and which of its cells could not be read."""
    present = texts.notna().to_numpy()
    if re.match(r"\d{4}-", texts.dropna().iloc[0]):
        stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if stamps.count() == present.sum():
            return from_datetimes(stamps), np.zeros(len(texts), dtype=bool)
    days, clock, short = _split(texts)
    if days.count() < present.sum() / 2:
        note = "was read as hours:minutes; write h:mm:ss if it is not" if short else ""
        column = Column(_past_midnight(clock), "clock", "s", note=note)
    else:
        column = _with_dates(days, np.nan_to_num(clock))
    return column, present & np.isnan(column.values)


def _split(texts: "pd.Series[Any]") -> tuple["pd.Series[Any]", Floats, bool]:
    """Each cell's date as text, its time of day, and whether any time is a bare '12:30'."""
    days: list[str | None] = [None] * len(texts)
    clock = np.full(len(texts), np.nan)
    short = False
    for row, text in enumerate(texts.to_numpy()):
        match = STAMP.fullmatch(text) if isinstance(text, str) else None
        if not match:
            continue
        days[row], hour, minute, second, half, zone = match.groups()
        if hour is None:
            continue
        if second is None and not minute.isdigit():  # a stopwatch: 01:23.4
            hour, minute, second = "0", hour, minute
        short |= second is None and half is None
        hours = float(hour) % 12 + 12 * (half.lower() == "pm") if half else float(hour)
        minutes = 60 * hours + float(minute.replace(",", "."))
        if zone and zone[0] in "+-":
            minutes -= int(f"{zone[0]}1") * (60 * int(zone[1:3]) + int(zone[-2:]))
        clock[row] = 60 * minutes + float((second or "0").replace(",", "."))
    return pd.Series(days, dtype=object), clock, short


def _past_midnight(clock: Floats) -> Floats:
    """A clock that falls from the evening to the small hours has passed midnight."""
    known = np.flatnonzero(~np.isnan(clock))
    if len(known) and clock[known].max() < DAY:
        clock[known[1:]] += DAY * np.cumsum(np.diff(clock[known]) < -0.75 * DAY)
    return clock


def _with_dates(days: "pd.Series[Any]", clock: Floats) -> Column:
    codes, distinct = pd.factorize(days)

    def read_as(form: str) -> Floats:
        stamps = pd.to_datetime(pd.Series(distinct), format=form, errors="coerce")
        return np.asarray(np.append(from_datetimes(stamps).values, np.nan)[codes] + clock)

    first = distinct[0]
    match = re.fullmatch(r"\d\d?([-/.])\d\d?[-/.](\d+)", first)
    if not match:
        return Column(read_as("mixed"), "date", "s")
    mark, year = match[1], "%Y" if len(match[2]) == 4 else "%y"
    day_first = read_as(mark.join(["%d", "%m", year]))
    month_first = read_as(mark.join(["%m", "%d", year]))
    as_day = Column(day_first, "date", "s", note="was read with the day before the month")
    as_month = Column(month_first, "date", "s", note="was read with the month before the day")
    failures = np.isnan(day_first).sum() - np.isnan(month_first).sum()
    if failures:
        return as_month if failures > 0 else as_day
    if np.array_equal(day_first, month_first, equal_nan=True):
        return Column(day_first, "date", "s")
    # Read in the wrong order, evenly spaced dates leap at the end of each day or month.
    if mark == "." or 5 * _largest_leap(day_first) < _largest_leap(month_first):
        return as_day
    if 5 * _largest_leap(month_first) < _largest_leap(day_first):
        return as_month
    problem = f"dates like {quoted(first)} may have the day or the month first; write YYYY-MM-DD"
    return Column(day_first, "date", "s", problem=problem)


def _largest_leap(times: Floats) -> float:
    steps = np.abs(np.diff(times[~np.isnan(times)]))
    steps = steps[steps > 0]
    return float(steps.max() / np.median(steps)) if len(steps) else 1.0
