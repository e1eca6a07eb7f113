"""What a cell holds, and a column of cells as numbers, times or labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from discover.evaluators.dataset import Mask
from discover.reading.names import UNIT, folded, named
from discover.reading.stamps import STAMP, from_datetimes, parse_stamps, seconds
from discover.reading.switches import LEVELS
from discover.reading.table import Column, Origin, listed, printable, quoted

_NO_VALUE = (
    *("", "nan", "NaN", "-nan", "na", "n/a", "null", "None", "NaT", "<NA>", "-", "--", "---"),
    *("–", "—", "?", "??", "inf", "-inf", "+inf", "Inf", "-Inf", "Infinity", "-Infinity"),
    *("∞", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
MISSING = frozenset(form for word in _NO_VALUE for form in (word, word.lower(), word.upper()))

_NUMBER = re.compile(
    r"(?P<sign>[-+−–(]?)(?P<digits>\d{1,3}(?:[ \xa0\u202f']\d{3})+(?:[.,]\d*)?"
    r"|\d{1,3}(?:,\d{3})+(?:\.\d*)?|\d{1,3}(?:\.\d{3})+(?:,\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    rf"(?:[eEdD](?P<power>[-+−]?\d+))?(?P<after>[-)]?)\s?(?P<unit>{UNIT})?"
)
UNMEASURED = re.compile(
    r"\.|[<>≤≥]=?\s*(?:[-+]?[\d.,]+(?:e[-+]?\d+)?|l?lo[qd]|uloq)|bl?l?o?q|bql|blod|l?lo[qd]|bdl"
    r"|n\.?[dsq]\.?|missing|ovf|over(?:flow|load)?|ovrflw",
    re.IGNORECASE,
)
"""Among numbers: no sample, or one beyond the limits of an assay or an instrument."""
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_SAMPLE = 500
VALUE_HEADER = r"val(ue)?s?|readings?|result|data|measurement|payload|state|(mess)?wert|valeur"
"""What a long table calls the column that holds every quantity."""


def cell_kind(cell: str) -> Literal["empty", "value", "text"]:
    if cell in MISSING:
        return "empty"
    return "value" if _NUMBER.fullmatch(cell) or STAMP.fullmatch(cell) else "text"


def as_text(cell: object) -> str:
    return "" if cell is None or cell is pd.NA else printable(" ".join(str(cell).split()))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove. '1,234' proves none: it may be over a thousand."""
    votes = {".": 0, ",": 0}
    for match in filter(None, map(_NUMBER.fullmatch, cells)):
        digits = match["digits"]
        last = max(digits.rfind("."), digits.rfind(","))
        if last >= 0 and (match["power"] or not _GROUPED[digits[last]].fullmatch(digits)):
            votes[digits[last]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def needs_text(cells: "pd.Series[Any]") -> bool:
    """Whether parsing may have lost what a column says: a label such as 'None', or thousands."""
    if cells.dtype.kind == "O":
        words = cells.dropna().head(_SAMPLE)
        labels = sum(cell_kind(as_text(word)) == "text" for word in words)
        return labels > len(words) / 10 and bool(cells.isna().any())
    if cells.dtype.kind != "f" or not 100 <= cells.abs().max() < 1000:
        return False
    sizes = cells.abs().dropna().to_numpy()
    leaps = np.minimum(sizes[1:], sizes[:-1]) < 10
    leaps &= (np.maximum(sizes[1:], sizes[:-1]) >= 100) & (np.minimum(sizes[1:], sizes[:-1]) >= 1)
    return bool(leaps.any() and (sizes % 1).any() and not (sizes[sizes < 1] % 1).any())


def _grouping(written: "pd.Series[Any]") -> str | None:
    """The mark that parts thousands, where '1.037' follows '986' and no cell has decimals."""
    for mark, grouped in _GROUPED.items():
        if not any(mark in text for text in written):
            continue
        marked = np.array([bool(grouped.fullmatch(text.lstrip("+-"))) for text in written])
        other = "," if mark == "." else "."
        sizes = np.abs([_number(text, other)[0] for text in written])
        leaps = np.diff(np.log10(sizes + 0.5) * np.where(sizes > 0, 1, np.nan))
        rises = (leaps * np.diff(marked.astype(int)))[marked[1:] != marked[:-1]]
        rises = rises[~np.isnan(rises)]
        # Read as decimals, each of these leaps would be three powers of ten lower.
        if any(text.count(mark) > 1 for text in written[marked]) or (
            len(rises) and np.median(rises) < 1.5
        ):
            return mark
    return None


def _gap_words(words: Collection[str]) -> set[str]:
    """Among labels, 'None' is one too, and so is '-' beside other signs."""
    signs = any(re.fullmatch(r"[+.*]+|[-+][-+a-z]{1,2}", word) for word in set(words) - MISSING)
    kept = {"none", *(["-", "--", "---", "–"] * signs)}
    return {word for word in words if word in MISSING and word.casefold() not in kept}


def _usual_spellings(words: Sequence[str]) -> dict[str, str]:
    """For a stray 'Steel' or 'steel.' among many of 'steel', that word.

    Where case has a meaning, as in 'A' and 'a' or 'AaBb', the labels stay apart.
    """
    counts, found = Counter(words), dict[str, str]()
    usual: dict[str, str] = {}
    for word, count in counts.most_common(_SAMPLE):
        key = folded(word).rstrip(".")
        cased = word.islower() or word.isupper() or word == word.capitalize() or word.istitle()
        if len(key) > 2 and key[0].isalpha() and cased:
            commonest = usual.setdefault(key, word)
            found |= {word: commonest} if 5 * count <= counts[commonest] else {}
    return found


def to_column(
    cells: "pd.Series[Any]", name: str, origin: Origin, decimal: str | None, hint: str = ""
) -> Column:
    """`cells` is indexed by row number. `decimal` is the mark that the rest of the table uses.

    `hint` is a time format, for dates and times that can be read in two ways.
    """
    cells = cells.infer_objects()
    if types.is_datetime64_any_dtype(cells):
        return from_datetimes(cells)
    if types.is_timedelta64_dtype(cells):
        return Column(seconds(cells), "clock", "s")
    if types.is_complex_dtype(cells):
        problem = f"{origin.label}: {quoted(name)} is complex; give its two parts as two columns"
        return Column(np.zeros(len(cells)), problem=problem)
    if types.is_numeric_dtype(cells):
        return _finite(Column(cells.to_numpy(dtype=np.float64, na_value=np.nan).copy()))
    objects = cells.to_numpy(dtype=object)
    if named(VALUE_HEADER, [name]):
        objects = _switches_among_numbers(objects)
    column, unread = _from_objects(objects, decimal, hint)
    column = replace(column, cells=cells) if column.is_stamp else column
    if column.problem:
        return replace(column, problem=f"{origin.label}, column {quoted(name)}: {column.problem}")
    if unread.any():
        row = int(unread.argmax())
        what = "a date or time" if column.is_stamp else "a number"
        problem = (
            f"{origin.at(cells.index[row])}: {quoted(cells.iloc[row])} in column {quoted(name)} "
            f"is not {what} like the others; correct it or empty the cell"
            + ", or give --time-format"
            * column.is_stamp
        )
        # Such cells still serve as labels, as in the runs 1, 2a, 2b and 3.
        labels = 1 + np.nanmax(column.values, initial=0) + pd.factorize(cells)[0]
        return replace(column, values=np.where(unread, labels, column.values), problem=problem)
    return _finite(column)


def _switches_among_numbers(cells: Any) -> Any:
    """A long table holds a heater's ON and OFF in one column with the temperatures."""
    codes, distinct = pd.factorize(cells)
    words = [as_text(cell).casefold() for cell in distinct]
    if sum(cell_kind(word) == "value" for word in words) < 5:
        return cells
    levels = np.array([LEVELS.get(word, np.nan) if word[1:] else np.nan for word in words])[codes]
    return np.where(np.isnan(levels) | (codes < 0), cells, levels)


def _finite(column: Column) -> Column:
    infinite = np.isinf(column.values)
    if not infinite.any():
        return column
    return replace(column, values=np.where(infinite, np.nan, column.values))


def _unmeasured(words: set[str], numeric: bool) -> list[str]:
    """Those such as 'BLQ' and '<0.1', if the column otherwise holds numbers alone."""
    found = {word for word in words if UNMEASURED.fullmatch(word)}
    others = words - found - MISSING if found else set()
    measured = numeric or any(len(word) > 1 for word in others)  # '.' beside 0 and 1 is a symbol
    return sorted(found) if measured and all(map(_NUMBER.fullmatch, others)) else []


def _from_objects(cells: Any, decimal: str | None, hint: str) -> tuple[Column, Mask]:
    numeric = np.array([isinstance(cell, int | float | np.number) for cell in cells], dtype=bool)
    values = np.full(len(cells), np.nan)
    values[numeric] = cells[numeric]
    texts = pd.Series(None, index=range(len(cells)), dtype=object)
    words = list(map(as_text, cells[~numeric]))
    texts[~numeric] = [None if word in MISSING else word for word in words]
    written = texts.dropna()
    unread = np.zeros(len(cells), dtype=bool)
    if written.empty:
        return Column(values), unread
    if unmeasured := _unmeasured(set(words), bool((~np.isnan(values)).any())):
        beyond = texts.isin(unmeasured).to_numpy()
        column, unread = _from_objects(np.where(beyond, None, cells), decimal, hint)
        note = f"has {listed(unmeasured, 3)} in {beyond.sum():,} of its cells, read as gaps"
        return replace(column, note=note), unread
    sample = written.iloc[:: len(written) // _SAMPLE + 1].tolist()
    weight = len(written) / len(sample)
    plain = int((~np.isnan(values)).sum())
    half = (plain + len(written)) / 2
    if weight * sum(bool(STAMP.fullmatch(text)) for text in sample) > half:
        column, unread = parse_stamps(texts, hint)
        return column, unread | ~np.isnan(values)
    numbers = plain + weight * sum(bool(_NUMBER.fullmatch(text)) for text in sample)
    if numbers <= half or "+" in sample:  # as in the preparations 0, 1, + and -
        gaps = _gap_words(set(words))
        usual = _usual_spellings(words)
        texts[~numeric] = [None if word in gaps else usual.get(word, word) for word in words]
        codes, seen = pd.factorize(texts.where(np.isnan(values), pd.Series(values)))
        labels = tuple(each if isinstance(each, str) else f"{each:g}" for each in seen)
        note = f"has {listed(usual, 3)}, read as {listed(usual.values(), 3)}" * bool(usual)
        return Column(np.where(codes < 0, np.nan, codes), "text", note=note, labels=labels), unread

    mark, note = decimal_mark(written), ""
    if mark is None and (group := _grouping(written)):
        mark, note = ",."[group == ","], f"has {quoted(group)} between thousands, by its values"
    mark = mark or decimal
    if mark is None and (doubtful := next((text for text in written if "," in text), None)):
        problem = (
            f"the comma in {quoted(doubtful)} may mark decimals or thousands; "
            "write the numbers with a decimal point and no grouping"
        )
        return Column(values, problem=problem), unread
    units: dict[str, None] = {}
    for row, text in zip(written.index, written, strict=True):
        values[row], unit = _number(text, mark or ".")
        if unit:
            units[unit] = None
        # '5 mm' among metres must not pass as 5.
        unread[row] = np.isnan(values[row]) or (bool(unit) and unit != next(iter(units)))
    return Column(values, unit=next(iter(units), ""), note=note), unread


def _number(text: str, mark: str) -> tuple[float, str]:
    match = _NUMBER.fullmatch(text)
    if not match or (match["sign"] == "(") != (match["after"] == ")"):
        return np.nan, ""
    whole, _, fraction = re.sub(r"[\s']", "", match["digits"]).partition(mark)
    group = "," if mark == "." else "."
    if (group in whole and not _GROUPED[group].fullmatch(whole)) or not f"0{fraction}".isdigit():
        return np.nan, ""
    power = (match["power"] or "0").replace("−", "-")
    size = float(f"{whole.replace(group, '')}.{fraction}e{power}")
    negative = match["sign"] not in ("", "+") or match["after"]
    return -size if negative else size, match["unit"] or ""
