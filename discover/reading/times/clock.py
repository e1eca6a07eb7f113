"""Which column is the time."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.grammar.errors import DiscoverError
from discover.reading.names import split_unit, unit_of
from discover.reading.stamps import DAY
from discover.reading.table import Table, listed, quoted
from discover.reading.times.runs import plain_restarts

_TIME = re.compile(
    r"time(stamp)?s?|datetime|elapsed|zeit|temps|tiempo|tempo|tijd|tid|czas|время|时间|時間|시간"
)
_TIME_UNIT = re.compile(
    r"[mµμun]?s|(milli|micro)?sec(ond)?s?|millis|micros|min(ute)?s?|h|hours?|days?|weeks?|months?"
    r"|years?|yr|date|datum"
)
_STEP = re.compile(
    r"column|col|unnamed|frames?|steps?|iter(ation)?|ticks?|samples?|generation|cycle|index|clock"
    r"|stamp|tau|τ|t|.*(time|zeit).*"
)
_TICKS = 100


def words_of(name: str, *, digits: bool = False) -> list[str]:
    """The words of a header without its unit, as 'time', 'a' for 'timeA (s)'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_unit(name)[0]).casefold()
    return re.findall(r"[^\W\d_]+" + r"|\d+" * digits, spaced)


def time_naming(name: str) -> int:
    """3 for 'Time (s)', 2 for 'Sample time', 1 for 'Year' or 'T', and 0 for any other name."""
    stem, unit = split_unit(name)
    words = words_of(name)
    if stem.rpartition(".")[2] == "t" or _TIME.fullmatch(stem.casefold()):
        return 3
    if re.fullmatch(r"X_Value( #\d+)?", stem):  # LabVIEW's name for it
        return 2
    if any(map(_TIME.fullmatch, words)) or (words[:1] == ["t"] and _TIME_UNIT.fullmatch(words[-1])):
        return 2
    calendar = len(stem) > 1 and _TIME_UNIT.fullmatch(stem.casefold())
    calendar = calendar or re.fullmatch("ts|[Ee]poch|[Uu]nix|[Uu]ptime|[Aa]ge", stem)
    unit = unit.casefold() if len(unit) > 2 else unit  # 'Second' is one, and 'S' is siemens
    return int(bool(stem == "T" and not unit) or bool(calendar or _TIME_UNIT.fullmatch(unit)))


def time_unit(table: Table, name: str) -> str:
    """Also where it is a word of the header, as in 'Days' or 'time_ms'."""
    last = "".join(words_of(name)[-1:])
    spelt = _TIME_UNIT.fullmatch(last) and last not in ("date", "datum") and len(name) > 1
    return unit_of(table, name) or last * bool(spelt)


def _steps(values: Floats, groups: Ints) -> Floats:
    known = ~np.isnan(values)
    return np.compress(np.diff(groups[known]) == 0, np.diff(values[known]))


def rises(values: Floats, groups: Ints) -> bool:
    """Mostly: a time column with a fault in it is still the time, and the fault is reported."""
    steps = _steps(values, groups)
    return bool((steps > 0).sum() > 2 * (steps < 0).sum())


def is_counter(values: Floats, groups: Ints) -> bool:
    steps = _steps(values, groups)
    return bool(len(steps) and np.nanmax(values) % 1 == 0 and np.mean(steps == 1) > 0.9)


def is_clock(name: str, table: Table, groups: Ints) -> bool:
    column = table.columns[name]
    return column.is_stamp or (time_naming(name) > 1 and rises(column.values, groups))


def named_time(table: Table, groups: Ints, taken: Collection[str]) -> str | None:
    """The column whose header or dates say that it is the time."""
    ranks = {}
    for name, column in table.columns.items():
        naming = max(time_naming(name), 2 * column.is_stamp)
        if name in taken or column.kind == "text" or not naming:
            continue
        backward = column.is_stamp and rises(-column.values, groups)
        rising = backward or rises(column.values, groups)
        if rising or column.problem or (naming == 3 or column.is_stamp):
            # Of a date and a time of day, or a wall clock and a timer, the finer one is meant.
            ticks = np.mean(_steps(column.values, groups) != 0) if rising else 0.0
            ranks[name] = (rising, name != "T", round(float(ticks), 1), naming, not column.is_stamp)
    return max(ranks, key=ranks.__getitem__, default=None)


def increasing_time(table: Table, groups: Ints, taken: Collection[str]) -> str:
    """The column that increases as a time does, when no header names one."""
    numbers = {name: c.values for name, c in table.columns.items() if c.kind == "number"}
    rising = [n for n, v in numbers.items() if n not in taken and _only_rises(v, groups)]
    if not rising or len(numbers) == 1:
        texts = [name for name, column in table.columns.items() if column.kind == "text"]
        raise DiscoverError(
            f"{table.label} has no time column among {listed(table.columns)}; "
            "name the column to find as a formula with --target, or for a time series "
            "name one with --time, or give the step between rows with --dt"
            + ", or how it is written with --time-format"
            * any(map(time_naming, texts))
        )
    even = [name for name in rising if is_even(numbers[name], groups)]
    timed = [name for name in even if not is_counter(numbers[name], groups)]
    best = timed or even or rising
    if len(best) > 1 and best[0] != next(iter(numbers)):
        raise DiscoverError(
            f"{table.label}: {listed(best)} all increase; name the time with --time, "
            "or give the step between rows with --dt; for a table, give --target"
        )
    return best[0]


def doubt_about(time: str, table: Table, groups: Ints) -> str | None:
    """The question to ask about a column that was taken for the time only because it increases.

    One with no name, or that of a step, needs none. Nor does one that ticks long and evenly.
    """
    words, column = words_of(time), table.columns[time]
    stepping = any(_STEP.fullmatch(w) or (len(w) > 1 and _TIME_UNIT.fullmatch(w)) for w in words)
    stepping &= not re.fullmatch("col(umn)?", time, re.IGNORECASE)  # as of a plate's wells
    if stepping or not words or time_naming(time) or column.is_stamp:
        return None
    ticks = len(np.unique(column.values))  # a table's levels recur, and are no long clock
    if ticks >= _TICKS and is_even(column.values, groups) and not unit_of(table, time):
        return None
    return (
        f"{table.label}: {quoted(time)} increases, but nothing says that it is a time; name it "
        "with --time if it is, or else the column to find as a formula with --target"
    )


def _only_rises(values: Floats, groups: Ints) -> bool:
    known = ~np.isnan(values)
    if known.mean() < 0.5 or not rises(values, groups):
        return False
    times, groups = values[known], groups[known]
    faults = np.flatnonzero((np.diff(times) <= 0) & (np.diff(groups) == 0)) + 1
    restarts = plain_restarts(times, groups)
    # A sawtooth or a wrapped angle also falls back, so only even steps earn any allowance.
    return not len(faults) or (
        is_even(times, groups) and len(faults) - len(restarts) <= 1 + len(times) // 100
    )


def is_even(values: Floats, groups: Ints) -> bool:
    steps = _steps(values, groups)
    steps = steps[steps > 0]
    usual = np.median(steps)
    # Rounding and jitter scatter the steps; growth makes them drift.
    thirds = [np.median(part) for part in np.array_split(steps, min(3, len(steps)))]
    return bool(np.mean(np.abs(steps / usual - 1) < 0.2) > 0.8 and np.ptp(thirds) < 0.05 * usual)


def with_date(table: Table, time: str) -> tuple[Table, str | None]:
    """Complete a time of day with its date, or the reverse. Also names the other column."""
    own = table.columns[time]
    for name, other in table.columns.items():
        date, clock = (own, other) if own.kind == "date" else (other, own)
        if (date.kind, clock.kind) != ("date", "clock") or (date.values % DAY > 0).any():
            continue
        # Dates that never repeat need no help, and the other column may be a duration.
        if own is clock or (np.diff(date.values) == 0).any():
            times = date.values + clock.values % DAY
            problem = clock.problem or date.problem
            joined = replace(date, values=times, problem=problem, note=date.note or clock.note)
            return replace(table, columns={**table.columns, time: joined}), name
    return table, None
