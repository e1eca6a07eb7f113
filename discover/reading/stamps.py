"""Dates and clock times, as seconds."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Mask
from discover.reading.table import Column, listed, quoted

MINUTE, HOUR, DAY = 60.0, 3_600.0, 86_400.0
HOURS_FIRST, MINUTES_FIRST = "%H:%M", "%M:%S"
_ZONES = {
    name: offset
    for offset, names in {
        0: "Z UTC GMT WET", 1: "BST IST WEST CET MEZ", 2: "CEST MESZ EET", 3: "EEST MSK",
        -3: "ADT", -4: "AST EDT", -5: "EST CDT", -6: "CST MDT", -7: "MST PDT", -8: "PST AKDT",
        -9: "AKST", 9: "JST KST", 9.5: "ACST", 10.5: "ACDT", 10: "AEST", 11: "AEDT", 12: "NZST",
        13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
"""Hours east of Greenwich. Only the differences within one column matter."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}-\d\d"
    rf"|(?:\d\d?\.?[- ])?{_MONTH}[- ](?:\d\d?,? )?(?:\d{{4}}|\d\d)"
)
STAMP = re.compile(
    rf"(?=.)(?:{_WEEKDAY}(?P<date>{_DATE}))?(?:(?:^|[T_]|,?\s+)(?P<h>\d+):(?P<m>\d\d(?:[.,]\d+)?)"
    r"(?::(?P<s>\d\d(?:[.,:]\d+)?))?\s*(?P<half>[ap]m)?\s*"
    r"(?P<zone>(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|UTC|(?-i:[A-Z]{2,4}[TZK]|Z))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class _Parts:
    days: "pd.Series[Any]"
    """Each cell's date, as text."""
    clock: Floats
    """Its time of day in seconds, with '12:30' as hours and minutes."""
    short: Mask
    """The cells that are a bare '12:30'."""
    stopwatch: bool
    """Whether any is like '01:23.4'."""
    zones: set[str]


def from_datetimes(stamps: "pd.Series[Any]") -> Column:
    """Seconds from the first midnight, because seconds since 1970 lose their microseconds."""
    known = stamps.dropna()
    if known.empty:
        return Column(np.full(len(stamps), np.nan))
    start = known.iloc[0].normalize()
    return Column(
        seconds(stamps - start), "date", "s", epoch=start.timestamp(), local=start.tzinfo is None
    )


def seconds(spans: "pd.Series[Any]") -> Floats:
    return np.asarray(spans.to_numpy() / np.timedelta64(1, "s"), dtype=np.float64)


def parse_stamps(texts: "pd.Series[Any]", hint: str) -> tuple[Column, Mask]:
    """The column, and which cells could not be read. `hint` is a format that settles doubts."""
    present, first = texts.notna().to_numpy(), texts.dropna().iloc[0]
    if re.match(r"\d{4}-", first) and not re.search(r"[A-Z]{3}$", first):
        stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if stamps.count() == present.sum():
            local = not re.search(r":.*[-+Z]", first)
            return replace(from_datetimes(stamps), local=local), np.zeros(len(texts), dtype=bool)
    parts = _split(texts)
    if parts.days.count() >= present.sum() / 2:
        column = _with_dates(parts.days, np.nan_to_num(parts.clock), hint)
        column = replace(column, local=not parts.zones)
    elif parts.short.any():
        column = _with_short(parts, first, hint)
    else:
        column = time_of_day(parts.clock, HOUR if parts.stopwatch else DAY)
    if len(parts.zones) > 1 and (unknown := [z for z in parts.zones if _offset(z) is None]):
        problem = f"the zone {listed(sorted(unknown))} is not known; write offsets such as +02:00"
        column = replace(column, problem=problem)
    return column, present & np.isnan(column.values)


def _offset(zone: str) -> float | None:
    """In minutes."""
    if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0))
    return 60 * _ZONES[zone.upper()] if zone.upper() in _ZONES else None


def _split(texts: "pd.Series[Any]") -> _Parts:
    days: list[str | None] = [None] * len(texts)
    clock, short = np.full(len(texts), np.nan), np.zeros(len(texts), dtype=bool)
    stopwatch, offsets = False, dict[str, float]()
    for row, text in enumerate(texts.to_numpy()):
        match = STAMP.fullmatch(text) if isinstance(text, str) else None
        if not match:
            continue
        day, hour, minute, second, half, zone = match.groups()
        if hour is not None:
            if minute[:2] > "59" or (second or "")[:2] > "60":
                continue
            if second is None and not minute.isdigit():
                hour, minute, second, stopwatch = "0", hour, minute, True
            short[row] = second is None and half is None and zone is None
            hours = float(hour) % 12 + 12 * (half.lower() == "pm") if half else float(hour)
            minutes = 60 * hours + float(minute.replace(",", "."))
            if zone and zone not in offsets:
                offsets[zone] = _offset(zone) or 0
            minutes -= offsets[zone] if zone else 0
            clock[row] = 60 * minutes + float((second or "0").replace(",", ".").replace(":", "."))
        days[row] = day
    return _Parts(pd.Series(days, dtype=object), clock, short, stopwatch, set(offsets))


def _with_short(parts: _Parts, example: str, hint: str) -> Column:
    """Beside '01:23.4', or before '1:00:00', a bare '12:30' is minutes and seconds."""
    as_minutes = np.where(parts.short, parts.clock / 60, parts.clock)
    long = parts.clock[~parts.short & ~np.isnan(parts.clock)]
    if ((long >= DAY) & (long % MINUTE == 0)).all():  # a spreadsheet turns 24:03 into 24:03:00
        return two_fields(parts.clock, example, hint)
    if parts.stopwatch or _largest_leap(as_minutes) < _largest_leap(parts.clock):
        return time_of_day(as_minutes, HOUR)
    return time_of_day(parts.clock, DAY)


def two_fields(clock: Floats, example: str, hint: str) -> Column:
    """Times such as 12:30, given as if they were hours and minutes, as what they are."""
    known = clock[~np.isnan(clock)]
    steps = np.diff(known)
    if "%H" in hint or "%I" in hint:
        hours, why = True, ""
    elif "%M" in hint:
        hours, why = False, ""
    elif known.max() >= DAY and (steps > 0).any() and np.median(steps[steps > 0]) < 15 * MINUTE:
        hours, why = False, ", since it counts past 23 in small steps"
    elif known.max() < DAY and (known[0] >= 6 * HOUR or (steps < -0.9 * DAY).any()):
        hours, why = True, ", since it looks like the time of day"
    else:
        problem = (
            f"times like {quoted(example)} may be hours:minutes or minutes:seconds; "
            f"write h:mm:ss, or give --time-format {HOURS_FIRST} or --time-format {MINUTES_FIRST}"
        )
        return Column(clock, "clock", "s", problem=problem, form=HOURS_FIRST)
    column = time_of_day(clock, DAY) if hours else time_of_day(clock / 60, HOUR)
    note = f"was read as {'hours:minutes' if hours else 'minutes:seconds'}{why}"
    note += f", and {column.note}" if column.note else ""
    return replace(column, note=note, form=HOURS_FIRST if hours else MINUTES_FIRST)


def time_of_day(clock: Floats, period: float) -> Column:
    """A clock that has come round, at midnight, at one o'clock or on the hour, runs on."""
    known = np.flatnonzero(~np.isnan(clock))
    steps = np.diff(clock[known])
    if not (steps > 0).any() or clock[known].max() >= period:
        return Column(clock, "clock", "s")
    near = 3 * np.median(steps[steps > 0])
    turns = period * (steps < (-0.75 * DAY if period == DAY else min(near - HOUR, -HOUR / 2)))
    if period == DAY and clock[known].min() >= HOUR and clock[known].max() < 13 * HOUR:
        turns = DAY / 2 * (steps < min(near - DAY / 2, -DAY / 4))
    clock = clock.copy()
    clock[known[1:]] += np.cumsum(turns)
    return Column(clock, "clock", "s", note="runs on where it comes round" * bool(turns.any()))


def _with_dates(days: "pd.Series[Any]", clock: Floats, hint: str) -> Column:
    codes, distinct = pd.factorize(days)

    def read_as(form: str) -> Column:
        dates = from_datetimes(pd.to_datetime(pd.Series(distinct), format=form, errors="coerce"))
        values = np.append(dates.values, np.nan)[codes] + clock
        return Column(values, "date", "s", epoch=dates.epoch)

    first = distinct[0]
    match = re.fullmatch(r"\d\d?([-/.])\d\d?[-/.](\d+)", first)
    if not match:
        return read_as("mixed")
    mark, year = match[1], "%Y" if len(match[2]) == 4 else "%y"

    def ordered(fields: list[str], said: str) -> Column:
        return replace(read_as(form := mark.join(fields)), form=form, note=f"was read with {said}")

    as_day = ordered(["%d", "%m", year], "the day before the month")
    as_month = ordered(["%m", "%d", year], "the month before the day")
    as_year = ordered(["%y", "%m", "%d"], "the year first")
    if re.search("%y.%m.%d", hint):
        return as_year
    if re.search("%d.%m|%m.%d", hint):
        return as_day if hint.index("%d") < hint.index("%m") else as_month
    usual = _day_or_month(as_day, as_month, first)
    return next((other for other in (as_month, as_year) if _runs_on(other, usual)), usual)


def _day_or_month(as_day: Column, as_month: Column, example: str) -> Column:
    day_first, month_first = as_day.values, as_month.values
    if failures := np.isnan(day_first).sum() - np.isnan(month_first).sum():
        return as_month if failures > 0 else as_day
    if np.array_equal(day_first, month_first, equal_nan=True):
        return replace(as_day, note="", form="")
    # Read in the wrong order, evenly spaced dates leap at the end of each day or month.
    if "." in example or 5 * _largest_leap(day_first) < _largest_leap(month_first):
        return as_day
    if 5 * _largest_leap(month_first) < _largest_leap(day_first):
        return as_month
    problem = (
        f"dates like {quoted(example)} may have the day or the month first; "
        f"write YYYY-MM-DD, or give --time-format {as_day.form} or --time-format {as_month.form}"
    )
    return replace(as_day, problem=problem)


def _runs_on(other: Column, usual: Column) -> bool:
    """Whether an unusual order of the date's fields mends what the usual one breaks.

    That is dates that do not exist, or leaps at each midnight or month's end.
    """
    if failures := np.isnan(usual.values).sum() - np.isnan(other.values).sum():
        return bool(failures > 0 and _is_ordered(other.values))
    leap = _largest_leap(other.values)
    steady = leap < 3 or (_is_ordered(other.values) and not _is_ordered(usual.values))
    return steady and 5 * leap < _largest_leap(usual.values)


def _is_ordered(times: Floats) -> bool:
    """Whether the days only rise or only fall."""
    steps = np.diff(times[~np.isnan(times)] // DAY)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _largest_leap(times: Floats) -> float:
    steps = np.abs(np.diff(times[~np.isnan(times)]))
    steps = steps[steps > 0]
    return float(steps.max() / np.median(steps)) if len(steps) else 1.0
