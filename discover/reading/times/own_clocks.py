"""Sensors that each have a time column of their own."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.grammar.errors import DiscoverError
from discover.reading.names import bare, folded, unit_of
from discover.reading.table import Table, listed, quoted, row_notes
from discover.reading.times.clock import is_clock, is_even, rises, time_naming, words_of
from discover.reading.times.streams import Stream, merge
from discover.reading.times.ticks import OFTEN

_SECONDS = {
    name: size
    for size, names in {
        1e-9: "ns", 1e-6: "us μs", 1e-3: "ms msec", 1.0: "s sec second seconds",
        60.0: "min minute minutes", 3_600.0: "h hr hour hours", 86_400.0: "d day days",
    }.items()
    for name in names.split()
}  # fmt: skip
_RATIOS = np.log([a / b for a in _SECONDS.values() for b in _SECONDS.values() if a != b])
_TAGGED = re.compile(
    r"t[ _.#]*\d+|t[ _]\w+|\w+[ _]t|t[A-Z]\w*|t[xyzab]|(?i:seconds|millis|micros).*"
)


def _clocks(table: Table, groups: Ints, taken: Collection[str | None]) -> list[str]:
    free = [
        name
        for name, column in table.columns.items()
        if name not in taken and not column.problem
        if column.is_stamp or time_naming(name) > 1 or _TAGGED.fullmatch(bare(name))
    ]
    if len(free) < 2:
        return []
    free = [name for name in free if rises(table.columns[name].values, groups)]
    named = [n for n in free if is_clock(n, table, groups)]
    # Beside a plain time, 't1' and 't_set' may well be temperatures.
    tagged = [
        name
        for name in free
        if name not in named
        if is_even(values := table.columns[name].values, groups) or not (np.diff(values) < 0).any()
        if not named or (is_even(values, groups) and _tag_fits(name, table))
    ]
    return [name for name in free if name in (*named, *tagged)]


def _tag_fits(name: str, table: Table) -> bool:
    """Whether what follows the 't' is a number, or the name of another column."""
    tag = words_of(name, digits=True)[-1]
    return tag.isdigit() or any(tag in words_of(n) for n in table.columns if n not in (name, "t"))


def _seconds(table: Table, name: str) -> float | None:
    unit = unit_of(table, name) or "".join(words_of(name)[-1:])
    return _SECONDS.get(folded(unit)) if len(unit) > 1 or unit == "s" else None


def _in_units_of(table: Table, name: str, first: str) -> Floats:
    own, wanted = _seconds(table, name), _seconds(table, first)
    return table.columns[name].values * (own / wanted if own and wanted else 1)


def _differ(table: Table, first: str, name: str) -> bool:
    """Whether they give different moments, and not one moment in two units or from two zeros."""
    a, b = table.columns[first].values, _in_units_of(table, name, first)
    if table.columns[first].kind != table.columns[name].kind:
        return False
    if np.isnan(a).all() or np.isnan(b).all():
        return False
    resets = (np.diff(a) < 0) != (np.diff(b) < 0)
    if resets.any() and np.mean(np.isclose(np.diff(a), np.diff(b), rtol=0.01)) > 0.8:
        return False  # one is a stopwatch, started again at each step of the experiment
    overlap = min(np.nanmax(a), np.nanmax(b)) - max(np.nanmin(a), np.nanmin(b))
    spans = [np.nanmax(each) - np.nanmin(each) for each in (a, b)]
    tagged = all(re.search(r"(?i)(\d|[ _][a-d])$", bare(each)) for each in (first, name))
    if overlap <= (-5 if tagged else 0.2) * min(spans) or not min(spans):
        return False
    if (np.isnan(a) != np.isnan(b)).sum() > 1 + len(a) / 100:
        return True
    stated = _seconds(table, first) and _seconds(table, name)
    if not (stated or tagged) and np.abs(np.log(spans[0] / spans[1]) - _RATIOS).min() < 0.01:
        return False
    apart, steps = (a - b)[~np.isnan(a - b)], [np.diff(a), np.diff(b)]
    tick = max((np.median(each[each > 0]) for each in steps if (each > 0).any()), default=0)
    if not len(apart) or any(np.mean(each == 0) > OFTEN for each in steps):
        return bool(np.abs(apart).max(initial=0) > 1.01 * tick)  # one is the other, cut short
    rounding = 0.5 if _seconds(table, first) != _seconds(table, name) else 0.1
    return bool(np.abs(apart).max() > rounding * tick)


def _owners(table: Table, clocks: Sequence[str], others: Sequence[str]) -> dict[str, str] | None:
    """Each column's clock: by a word of their names, by their lengths, or by its place."""
    words = {name: set(words_of(name, digits=True)) for name in (*clocks, *others)}
    for clock in clocks:
        if re.fullmatch("t[xyzab]", bare(clock)):
            words[clock].add(clock[1])
    order = [name for name in table.columns if name in words]
    places = [order.index(clock) for clock in clocks]
    together = max(places) - min(places) < len(places)
    found = {}
    for name in others:
        gaps = np.isnan(table.columns[name].values)
        alike = [c for c in clocks if (np.isnan(table.columns[c].values) == gaps).all()]
        tagged = [c for c in clocks if words[name] & words[c]]
        if len(sure := tagged if len(tagged) == 1 else alike) == 1:
            found[name] = sure[0]
        elif together:
            return None
        else:
            ahead = order[-1] in clocks and order[0] not in clocks
            near = order[order.index(name) :] if ahead else order[order.index(name) :: -1]
            found[name] = next((each for each in near if each in clocks), clocks[0])
    return found


def merge_clocks(
    table: Table, groups: Ints, time: str | None, fixed: Collection[str], wanted: Collection[str]
) -> tuple[Table, list[str]] | None:
    """One timeline for the `wanted` columns, or for all. None if the table has one clock.

    `time` is the user's choice, and the `fixed` columns hold one value in each run.
    """
    clocks = _clocks(table, groups, [*fixed, *wanted])
    if not any(_differ(table, clocks[0], name) for name in clocks[1:]):
        return None
    clocks = [c for c in clocks if table.columns[c].kind == table.columns[clocks[0]].kind]
    others = [name for name in table.columns if name not in (*clocks, *fixed)]
    owners = _owners(table, clocks, others)
    if owners is None:
        a, b = (table.columns[name].values for name in clocks[:2])
        # The start and the end of each reading.
        if time or not np.nanstd(a - b) > 0.01 * np.nanstd(a):
            return None
        raise DiscoverError(
            f"{table.label}: {listed(clocks)} give different times; put each before its own "
            "columns, or name the one to use with --time"
        )
    owners = {name: clock for name, clock in owners.items() if name in wanted or not wanted}
    if time:
        strays = [n for n, own in owners.items() if own != time and _differ(table, time, own)]
        if not strays or time not in clocks:
            return None
        done = f"read at the times of {quoted(time)}" if wanted else "skipped"
        note = f"{listed(strays)}: {done}, since --time passes over the clock that goes with it"
        kept = {name: c for name, c in table.columns.items() if wanted or name not in strays}
        return replace(table, columns=kept), [note]
    used = [clock for clock in clocks if clock in owners.values()]
    if not used:
        return None
    streams, notes = [], []
    for clock in used:
        times = _in_units_of(table, clock, used[0])
        rows = np.flatnonzero(~np.isnan(times))
        own = {name: table.columns[name] for name, each in owners.items() if each == clock}
        lost = np.isnan(times) & replace(table, columns=own).filled()
        notes.append(f"{listed(own)}: read at the times of {quoted(clock)}")
        notes += row_notes(table, lost, f"skipped {{}}, with no {quoted(clock)}")
        streams.append(
            Stream(clock, rows, times[rows], replace(table, columns=own).take(rows).columns)
        )
    if unused := [name for name in others if name not in owners]:
        notes.append(f"skipped {listed(unused)}, not named in --observe")
    merged, said = merge(table, groups, used[0], streams, list(fixed))
    return merged, notes + said
