"""Times whose cells do not say what they are: packed digits, parts in columns, and a format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats
from discover.grammar.errors import DiscoverError
from discover.reading.cells import MISSING, as_text, to_column
from discover.reading.clock import time_naming
from discover.reading.names import bare, folded, matches, split_unit
from discover.reading.table import Column, Table, listed, quoted
from discover.reading.times.stamps import (
    DAY,
    HOUR,
    HOURS_FIRST,
    MINUTES_FIRST,
    from_datetimes,
    time_of_day,
    two_fields,
)

NUMBER = "number"
_CALENDARS = {
    6: ("%Y%m", "%y%m%d"), 7: ("%Y%j",), 8: ("%Y%m%d",), 10: ("%Y%m%d%H",),
    12: ("%Y%m%d%H%M", "%y%m%d%H%M%S"), 14: ("%Y%m%d%H%M%S",),
}  # fmt: skip
"""By the number of digits."""
_PARTS = {
    "year": "year|yr|yyyy|yy|jahr", "month": "month|mon?|monat", "day": "day|dy|dd|tag",
    "hour": "hours?|hr|hh|h|stunde", "minute": "minutes?|min|mn", "second": "seconds?|sec|ss|s",
}  # fmt: skip
_SAMPLE = 5_000


@dataclass(frozen=True)
class TimeFormat:
    """What `--time-format` says: how the times are written, where they were taken, or both."""

    pattern: str = ""
    zone: str = ""

    @classmethod
    def parse(cls, typed: str | None) -> "TimeFormat":
        pattern, _, zone = (typed or "").strip().rpartition(" ")
        if not (
            zone == "UTC" or ("/" in zone and "%" not in zone and zone in available_timezones())
        ):
            pattern, zone = (typed or "").strip(), ""
        if pattern in ("", NUMBER):
            return cls(pattern, zone)
        directives = re.findall("%.", codes := _codes(pattern))
        known = all(code[1] in "YymdjHIMSfpbBaAzZ" for code in directives)
        if not directives or not known or len(set(directives)) < len(directives):
            raise DiscoverError(
                f"--time-format {quoted(typed)} is not understood; give codes such as %M:%S or "
                f"%d/%m/%Y, a zone such as Europe/Berlin, or '{NUMBER}'"
            )
        return cls(codes, zone)


def _codes(pattern: str) -> str:
    """A spreadsheet's 'dd/mm/yyyy hh:mm' in the codes of strptime."""
    if "%" in pattern:
        return pattern
    pattern = re.sub(r"(?i)(?<=h)(\W?)mm|mm(?=\W?ss)", lambda m: f"{m[1] or ''}%M", pattern)
    codes = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S"}
    return re.sub(f"(?i)(?<!%)({'|'.join(codes)})", lambda m: codes[m[1].lower()], pattern)


def settle_times(
    tables: Sequence[Table], time: str | None, pattern: str, *, strict: bool
) -> list[Table]:
    """The tables with every date and clock time in seconds, and all dates from one midnight.

    Unless `strict`, a `pattern` that fits no column is passed over.
    """
    settled = [_settle(_joined_parts(t, time, pattern), time, pattern, strict) for t in tables]
    dates = [c for table in settled for c in table.columns.values() if c.kind == "date"]

    def shifted(column: Column) -> Column:
        if column.kind != "date" or column.epoch == dates[0].epoch:
            return column
        values = column.values + (column.epoch - dates[0].epoch)
        return replace(column, values=values, epoch=dates[0].epoch)

    return [replace(t, columns={n: shifted(c) for n, c in t.columns.items()}) for t in settled]


def _settle(table: Table, time: str | None, pattern: str, strict: bool) -> Table:
    columns = dict(table.columns)
    given = matches(time, columns) if time else []
    likely = [n for n, c in columns.items() if n in given or c.is_stamp or _is_named(n)]
    fitted = {}
    if pattern not in ("", NUMBER):
        for name in likely or columns:
            if column := _by_pattern(table, name, pattern):
                fitted[name] = column
                if not likely:
                    break
        if strict and (not fitted or (given and not {*given} & {*fitted})):
            raise _misfit(table, (given or likely or [*columns])[0], pattern)
    for name in likely or [*columns][:1]:
        if name not in fitted and columns[name].kind == "number" and pattern != NUMBER:
            columns[name] = _unpacked(table, name) or columns[name]
    columns |= fitted
    dated = any(column.kind == "date" for column in columns.values())
    for name, column in columns.items():
        doubtful = column.form in (HOURS_FIRST, MINUTES_FIRST, "%H%M", "%M%S")
        if doubtful and name not in fitted and (hint := _header_hint(name) or HOURS_FIRST * dated):
            hint = hint if ":" in column.form else hint.replace(":", "")
            columns[name] = _by_pattern(table, name, hint) or column
    return replace(table, columns={n: replace(c, cells=None) for n, c in columns.items()})


def _is_named(name: str) -> bool:
    spelt = re.search(r"(?i)date|yymm|hhmm|mmss|uhrzeit|clock|utc", name)
    return bool(spelt or (time_naming(name) and bare(name) != "T"))


def _header_hint(name: str) -> str:
    text = name.casefold()
    if re.search(r"\bh+r?\W?m+(in)?\b|\(h\)|\[h\]|hours?|of day|uhrzeit", text):
        return HOURS_FIRST
    return MINUTES_FIRST * bool(re.search(r"\bm+(in)?\W?s+(ec)?\b|\bmin|\bsec|[(\[]s[)\]]", text))


def _texts(column: Column, pattern: str) -> "pd.Series[Any]":
    """Each cell as it was written. A number gets back the zeros that led it."""
    if column.cells is not None:
        texts = [as_text(cell) for cell in column.cells]
        return pd.Series([None if text in MISSING else text for text in texts], dtype=object)
    if column.labels:
        return pd.Series(column.values).map(dict(enumerate(column.labels)))
    sample = pd.Timestamp(2000, 1, 1).strftime(pattern)
    decimals = len(sample.partition(".")[2])
    return pd.Series(column.values).map(
        lambda value: f"{value:0{len(sample)}.{decimals}f}", na_action="ignore"
    )


def _parsed(column: Column, pattern: str) -> Column:
    """By strptime, with NaN where a cell does not fit. Seconds may have decimals."""
    fraction = np.zeros(len(column.values))
    if column.kind == "number" and column.cells is None and "." not in pattern:
        whole = np.floor(column.values) if pattern.endswith("%S") else column.values
        fraction = column.values - whole
        column = replace(column, values=np.where(whole % 1 == 0, whole, np.nan))
    texts = _texts(column, pattern)
    if pattern.endswith("%S") and texts.notna().any():
        split = texts.astype(str).str.extract(r"^(.*:\d\d)[.,](\d+)$")
        texts = split[0].where(split[0].notna(), texts)
        fraction = fraction + ("0." + split[1].fillna("0")).to_numpy(dtype=float)
    zoned = "%z" in pattern.lower()
    found = from_datetimes(pd.to_datetime(texts, format=pattern, errors="coerce", utc=zoned))
    found = replace(found, values=found.values + fraction)
    if not re.search("%[YymdjbB]", pattern):
        found = time_of_day(found.values, DAY if re.search("%[HI]", pattern) else HOUR)
    return replace(found, note=f"was read in the format {pattern}", form=pattern)


def _by_pattern(table: Table, name: str, pattern: str) -> Column | None:
    """The column in that format, or with what the format says of the order of its fields."""
    column = table.columns[name]
    if column.is_stamp and column.cells is None:  # a true date needs no format
        return column if column.kind == "date" and re.search("%[Yy]", pattern) else None
    filled = ~np.isnan(column.values)
    found = _parsed(column, pattern)
    if filled.any() and not np.isnan(found.values[filled]).any():
        return found
    if column.is_stamp and column.cells is not None:
        found = to_column(column.cells, name, table.origins[0], None, pattern)
        agrees = found.form in pattern if found.kind == "date" else found.form == pattern
        return found if found.form and agrees else None
    known = column.values[filled]
    fits = (
        bool(len(known)) and column.kind == "number" and ((known >= 0) & (known % 100 < 60)).all()
    )
    if fits and pattern in ("%H%M", "%M%S") and known.max() < 10_000:  # past 23 or 59
        return replace(two_fields(60 * _seconds(column.values), "", pattern), form=pattern)
    return None


def _misfit(table: Table, name: str, pattern: str) -> DiscoverError:
    column = table.columns[name]
    row = int((np.isnan(_parsed(column, pattern).values) & ~np.isnan(column.values)).argmax())
    return DiscoverError(
        f"{table.where(row)}: {quoted(name)} is not written as --time-format {quoted(pattern)} "
        "says; correct one of them, or name the column with --time"
    )


def _seconds(packed: Floats) -> Floats:
    """10 for 000010, and 3,600 for 010000."""
    return np.asarray(packed // 10_000 * HOUR + packed // 100 % 100 * 60 + packed % 100)


def _unevenness(times: Floats) -> float:
    steps = np.diff(times)
    return float(np.log(steps[steps > 0]).std()) if (steps > 0).any() else 0.0


def _unpacked(table: Table, name: str) -> Column | None:
    """Digits such as 20240131 or 105957, if they leap where a calendar or a clock carries."""
    column = table.columns[name]
    known = column.values[~np.isnan(column.values)]
    unit = column.unit or split_unit(name)[1]
    spelt = re.search(r"(?i)y{2,4}mm(dd)?(hh)?(mm)?(ss)?|hhmm(ss)?|mmss", name)
    if column.problem or not len(known) or known.min() < 0 or (unit and not spelt):
        return None
    if spelt:
        return _by_pattern(table, name, _codes(spelt[0]))
    sample = known[:_SAMPLE]
    plain = _unevenness(sample)
    dated = re.search(r"(?i)dat[eu]|day|month", name)
    scores = {}
    for pattern in _CALENDARS.get(len(f"{known.min():.0f}"), ()):
        if "%Y" not in pattern or re.match("1[89]|20", f"{known.min():.0f}"):
            times = _parsed(Column(sample), pattern).values
            # So many digits are not all a valid date by chance.
            sure = (dated or plain > 0.01) and len(pattern) >= 6 and "%Y" in pattern
            if not np.isnan(times).any() and (sure or _unevenness(times) < 0.5 * plain):
                scores[pattern] = _unevenness(times)
    if known.max() < 240_000 and (known % 100 < 60).all() and (known // 100 % 100 < 60).all():
        ends = np.unique(sample // 1 % 100)
        stops_at_sixty = len(ends) >= 20 and ends[-1] >= 55 and np.ptp(sample) > 500
        if stops_at_sixty or _unevenness(_seconds(sample)) < 0.5 * plain:
            scores["%H%M%S"] = _unevenness(_seconds(sample))
    if not scores or (plain < 1e-3 and not dated):
        return None
    pattern = min(scores, key=scores.__getitem__)
    if pattern == "%H%M%S" and known.max() < 10_000:
        found = two_fields(60 * _seconds(column.values), f"{known.max():.0f}", "")
        found = replace(found, form=found.form.replace(":", ""))
        if found.problem:
            problem = found.problem.replace("%H:", "%H").replace("%M:", "%M")
            return replace(found, problem=f"{table.label}, column {quoted(name)}: {problem}")
        return replace(found, note=f"{found.note}; if not, give --time-format {NUMBER}")
    if not (dates := _by_pattern(table, name, pattern)):
        return None
    return replace(dates, note=f"{dates.note}; if it is not, give --time-format {NUMBER}")


def _joined_parts(table: Table, time: str | None, pattern: str) -> Table:
    """Columns such as year, month and day, or hour, minute and second, as one."""
    names = {
        part: name
        for name, column in reversed([*table.columns.items()])
        for part, spelling in _PARTS.items()
        if column.kind == "number" and not column.problem
        if re.fullmatch(spelling, folded(bare(name)))
    }
    order = list(_PARTS)[0 if {"year", "month"} <= set(names) else 3 :]
    parts = order[: next((i for i, part in enumerate(order) if part not in names), len(order))]
    if len(parts) < 2 or pattern == NUMBER or (time and matches(time, table.columns)):
        return table
    values = {part: table.columns[names[part]].values for part in parts}
    most = {"year": 2200, "month": 12, "day": 31, "hour": 24, "minute": 59, "second": 60.999}
    for part, each in values.items():
        if ((each < 0) | (each > most[part]) | ((each % 1 > 0) & (part != "second"))).any():
            return table
    if "year" in parts:
        column = from_datetimes(pd.to_datetime(pd.DataFrame({"day": 1} | values), errors="coerce"))
    else:
        clock = HOUR * values["hour"] + 60 * values["minute"] + values.get("second", 0)
        column = time_of_day(clock, DAY)
    if np.isnan(column.values).mean() > 0.5:
        return table
    used = [names[part] for part in parts]
    column = replace(column, note=f"was put together from {listed(used)}")
    rest = {name: c for name, c in table.columns.items() if name not in used}
    return replace(table, columns={" ".join(used): column, **rest})
