"""Times in a stated format."""

import re
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats
from discover.grammar.errors import DiscoverError
from discover.reading.cells import MISSING, as_text, to_column
from discover.reading.stamps import (
    DAY,
    HOUR,
    from_datetimes,
    time_of_day,
    two_fields,
)
from discover.reading.table import Column, Table, quoted

NUMBER = "number"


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
        directives = re.findall("%.", codes := as_codes(pattern))
        known = all(code[1] in "YymdjHIMSfpbBaAzZ" for code in directives)
        if not directives or not known or len(set(directives)) < len(directives):
            raise DiscoverError(
                f"--time-format {quoted(typed)} is not understood; give codes such as %M:%S or "
                f"%d/%m/%Y, a zone such as Europe/Berlin, or '{NUMBER}'"
            )
        return cls(codes, zone)


def as_codes(pattern: str) -> str:
    """A spreadsheet's 'dd/mm/yyyy hh:mm' in the codes of strptime."""
    if "%" in pattern:
        return pattern
    pattern = re.sub(r"(?i)(?<=h)(\W?)mm|mm(?=\W?ss)", lambda m: f"{m[1] or ''}%M", pattern)
    codes = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d", "hh": "%H", "ss": "%S"}
    return re.sub(f"(?i)(?<!%)({'|'.join(codes)})", lambda m: codes[m[1].lower()], pattern)


def texts_of(column: Column, pattern: str) -> "pd.Series[Any]":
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


def parsed(column: Column, pattern: str) -> Column:
    """The times by strptime, or NaN where a cell does not fit. Seconds may have decimals."""
    fraction = np.zeros(len(column.values))
    if column.kind == "number" and column.cells is None and "." not in pattern:
        whole = np.floor(column.values) if pattern.endswith("%S") else column.values
        fraction = column.values - whole
        column = replace(column, values=np.where(whole % 1 == 0, whole, np.nan))
    texts = texts_of(column, pattern)
    if pattern.endswith("%S") and texts.notna().any():
        split = texts.astype(str).str.extract(r"^(.*:\d\d)[.,](\d+)$")
        texts = split[0].where(split[0].notna(), texts)
        fraction = fraction + ("0." + split[1].fillna("0")).to_numpy(dtype=float)
    zoned = "%z" in pattern.lower()
    stamps = pd.to_datetime(texts, format=pattern, errors="coerce", utc=zoned)
    found = from_datetimes(stamps.where(stamps.dt.year >= 1000))
    found = replace(found, values=found.values + fraction)
    if not re.search("%[YymdjbB]", pattern):
        found = time_of_day(found.values, DAY if re.search("%[HI]", pattern) else HOUR)
    return replace(found, note=f"was read in the format {pattern}", form=pattern)


def by_pattern(table: Table, name: str, pattern: str) -> Column | None:
    """The column in that format, or with what the format says of the order of its fields."""
    column = table.columns[name]
    if column.is_stamp and column.cells is None:  # a true date needs no format
        return column if column.kind == "date" and re.search("%[Yy]", pattern) else None
    filled = ~np.isnan(column.values)
    found = parsed(column, pattern)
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
    if (
        fits and pattern in ("%H%M", "%M%S") and known.max() < 10_000 and not (known % 1).any()
    ):  # past 23 or 59
        return replace(two_fields(60 * packed_seconds(column.values), "", pattern), form=pattern)
    return None


def packed_seconds(packed: Floats) -> Floats:
    """10 for 000010, and 3,600 for 010000."""
    return np.asarray(packed // 10_000 * HOUR + packed // 100 % 100 * 60 + packed % 100)
