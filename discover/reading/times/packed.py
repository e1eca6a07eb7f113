"""Times that pass for numbers or text: packed digits, and parts in several columns."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats
from discover.reading.names import bare, folded, split_unit
from discover.reading.stamps import (
    DAY,
    HOUR,
    from_datetimes,
    seconds,
    time_of_day,
    two_fields,
)
from discover.reading.table import MIN_ROWS, Column, Table, listed, quoted
from discover.reading.times.patterns import (
    NUMBER,
    as_codes,
    by_pattern,
    packed_seconds,
    parsed,
    texts_of,
)

_CALENDARS = {
    6: ("%Y%m", "%y%m%d"), 7: ("%Y%j",), 8: ("%Y%m%d",), 10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M", "%y%m%d%H%M%S"), 14: ("%Y%m%d%H%M%S",),
}  # fmt: skip
"""By the number of digits."""
_DAY_FIRST = {6: ("%d%m%y", "%m%d%y"), 7: ("%m%d%Y",), 8: ("%d%m%Y", "%m%d%Y")}
_UNUSUAL = (
    *(f"%Y%m%d{mark}%H%M%S" for mark in "T_- "), "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M:%S",
    "%Y%m%d %H:%M", "%Y-%m-%d_%H-%M-%S", "%H.%M.%S", "%a %b %d %H:%M:%S %Y",
)  # fmt: skip
_PARTS = {
    "year": "year|yr|yyyy|yy|jahr", "month": "month|mon?|monat", "day": "day|dy|dd|tag",
    "hour": "hours?|hr|hh|h|stunde", "minute": "minutes?|min|mn", "second": "seconds?|sec|ss|s",
}  # fmt: skip
_SAMPLE = 5_000


def one_way(column: Column) -> bool:
    """Whether it mostly runs forwards or backwards, if at all. A measured duration does not."""
    steps = np.diff(column.values[:_SAMPLE])
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(2 * fewer <= more)


def _unevenness(times: Floats) -> float:
    steps = np.diff(times)
    return float(np.log(steps[steps > 0]).std()) if (steps > 0).any() else 0.0


def unpacked(table: Table, name: str) -> Column | None:
    """Digits such as 20240131 or 105957, if they leap where a calendar or a clock carries."""
    column = table.columns[name]
    known = column.values[~np.isnan(column.values)]
    unit = column.unit or split_unit(name)[1]
    spelt = re.search(r"(?i)y{2,4}mm(dd)?(hh)?(mm)?(ss)?|hhmm(ss)?|mmss", name)
    if column.kind != "number" or column.problem or not len(known) or known.min() < 0:
        return None
    if (unit and not spelt and not re.fullmatch("UTC|[A-Z]+T|local", unit)) or not one_way(column):
        return None
    if spelt:
        return by_pattern(table, name, as_codes(spelt[0]))
    sample = known[:_SAMPLE]
    plain = _unevenness(sample)
    dated = re.search(r"(?i)dat[eu]|day|month", name)
    hundredths = np.round(100 * column.values, 6)
    if known.max() < 60 and (known % 1).any() and not (hundredths % 1 > 0).any():  # as in 10.59
        whole = replace(table, columns={name: replace(column, values=hundredths)})
        found = unpacked(whole, name)
        if found is None:
            return None
        dotted = partial(re.sub, "(%H|%M)(%M|%S)", r"\1.\2")
        return replace(found, form=dotted(found.form), problem=dotted(found.problem))
    scores, digits = dict[str, float](), f"{known.max():.0f}"
    for pattern in (
        *_CALENDARS.get(len(digits), ()),
        *_DAY_FIRST.get(len(digits), ()) * bool(dated),
    ):
        if not pattern.startswith("%Y") or re.match("1[89]|20", digits):
            times = parsed(Column(sample), pattern).values
            # So many digits are not all a valid date by chance.
            sure = pattern.startswith("%Y%m%d") and (plain > 0.01 or pattern == "%Y%m%d")
            sure |= bool(dated) and "%d" in pattern
            if not np.isnan(times).any() and (sure or _unevenness(times) < 0.5 * plain - 1e-3):
                scores[pattern] = _unevenness(times) + 10 * np.sum(np.diff(times) < 0) / len(times)
    if known.max() < 240_000 and (known % 100 < 60).all() and (known // 100 % 100 < 60).all():
        ends = np.unique(sample // 1 % 100)
        stops_at_sixty = len(ends) >= 20 and ends[-1] >= 55 and np.ptp(sample) > 500
        evens_out = _unevenness(packed_seconds(sample)) < min(0.5 * plain - 1e-3, 0.4)
        if stops_at_sixty or (evens_out and len(sample) >= MIN_ROWS):
            scores["%H%M%S"] = _unevenness(packed_seconds(sample))
    if not scores:
        return None
    pattern = min(scores, key=scores.__getitem__)
    if pattern == "%H%M%S" and known.max() < 10_000:
        found = two_fields(60 * packed_seconds(column.values), f"{known.max():.0f}", "")
        found = replace(found, form=found.form.replace(":", ""))
        if found.problem:
            problem = found.problem.replace("%H:", "%H").replace("%M:", "%M")
            return replace(found, problem=f"{table.label}, column {quoted(name)}: {problem}")
        return replace(found, note=f"{found.note}; if not, give --time-format {NUMBER}")
    if not (dates := by_pattern(table, name, pattern)):
        return None
    return replace(dates, note=f"{dates.note}; if it is not, give --time-format {NUMBER}")


def unusual(table: Table, name: str) -> Column | None:
    """A time that was taken for text: a duration as pandas writes it, or a form with one sense."""
    column = table.columns[name]
    if not (column.labels or (column.problem and column.cells is not None)):
        return None
    texts = texts_of(column, "")
    first = texts.dropna().iloc[0]
    if re.fullmatch(r"\d+ days?,? \d+:\d\d:[\d.]+", first):
        spans = pd.to_timedelta(texts, errors="coerce")
        return Column(seconds(spans), "clock", "s") if spans.count() == texts.count() else None
    fits = (p for p in _UNUSUAL if pd.notna(pd.to_datetime(first, format=p, errors="coerce")))
    return next((by_pattern(table, name, pattern) for pattern in fits), None)


def joined_parts(table: Table, taken: set[str]) -> Table:
    """Columns such as year, month and day, or hour, minute and second, as one."""
    names = {
        part: name
        for name, column in reversed([*table.columns.items()])
        for part, spelling in _PARTS.items()
        if column.kind == "number" and not column.problem and name not in taken
        if re.fullmatch(spelling, folded(bare(name)))
    }
    order = list(_PARTS)[0 if {"year", "month"} <= set(names) else 3 :]
    parts = order[: next((i for i, part in enumerate(order) if part not in names), len(order))]
    if len(parts) < 2:
        return table
    values = {part: table.columns[names[part]].values for part in parts}
    most = {"year": 2200, "month": 12, "day": 31, "hour": 24, "minute": 59, "second": 60.999}
    for part, each in values.items():
        if ((each < 0) | (each > most[part]) | ((each % 1 > 0) & (part != "second"))).any():
            return table
    if "year" in parts:
        values["year"] = values["year"] + 2000 * (values["year"] < 100)
        column = from_datetimes(pd.to_datetime(pd.DataFrame({"day": 1} | values), errors="coerce"))
    else:
        clock = HOUR * values["hour"] + 60 * values["minute"] + values.get("second", 0)
        column = time_of_day(clock, DAY)
    if np.isnan(column.values).mean() > 0.5 or not one_way(column):
        return table
    used = [names[part] for part in parts]
    column = replace(column, note=f"was put together from {listed(used)}")
    rest = {name: c for name, c in table.columns.items() if name not in used}
    return replace(table, columns={" ".join(used): column, **rest})
