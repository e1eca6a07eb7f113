"""Numbers that stand for no value, such as -999."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats, Mask, spans
from discover.reading.table import Table, quoted
from discover.reading.times.clock import time_naming

_CODES = re.compile(
    r"-99|-?99\.9+|-?9{3,}(\.9+)?|-?(7{4,}|8{4,})|-(777|888|127)|-?3276[78]|-?3276\.[78]|6553\.?5"
    r"|-?214748364[78]|4294967295|-?(1e\+3[1-8]|9\.9\d*e\+3\d|3\.40\d*e\+38|1\.79\d*e\+308)"
)
_MOST_CODES = 3
_POWER_ON, _BRIEF = 85.0, 3
"""A DS18B20 thermometer reads this until it has made a measurement, for so many rows at most."""


def without_sentinels(
    table: Table, exempt: Collection[str | None], inputs: Collection[str]
) -> tuple[Table, list[str]]:
    """The table with gaps in their place. `inputs` may leap, so only known codes count there."""
    columns, notes = dict(table.columns), []
    for name, column in table.columns.items():
        if column.kind != "number" or column.problem or name in exempt or time_naming(name) == 3:
            continue
        codes = _sentinels(column.values[~np.isnan(column.values)], name not in inputs)
        found = np.isin(column.values, codes)
        if name not in inputs and (resets := _resets(np.where(found, np.nan, column.values))).any():
            codes, found = sorted({*codes, _POWER_ON}), found | resets
        if codes:
            columns[name] = replace(column, values=np.where(found, np.nan, column.values))
            notes.append(
                f"{quoted(name)} is {' or '.join(f'{code:.10g}' for code in codes)} in "
                f"{found.sum():,} of {len(table):,} rows, far from its other values: read as gaps"
            )
    return replace(table, columns=columns), notes


def _resets(values: Floats) -> Mask:
    """The rows that leap to 85 and back, in a signal that moves by far less from row to row."""
    found, known = np.zeros(len(values), dtype=bool), np.flatnonzero(~np.isnan(values))
    there = values[known] == _POWER_ON
    others = values[known][~there]
    if not there.any() or len(np.unique(others)) < 5:
        return found
    leap = 5 * np.abs(np.diff(others)).max()
    for first, end in spans(there):
        beside = values[known[[i for i in (first - 1, end) if 0 <= i < len(known)]]]
        found[known[first:end]] = end - first <= _BRIEF and (abs(beside - _POWER_ON) > leap).all()
    return found


def _is_code(value: float) -> bool:
    return any(_CODES.fullmatch(f"{value:.{digits}g}") for digits in (7, 12))


def _suspects(values: Floats, any_number: bool) -> tuple[list[float], Mask]:
    """The outermost values that are a known code, or round and recur far out; and the rest."""
    sample = values[:: len(values) // 5_000 + 1]
    middle = np.median(sample)
    reach = 20 * np.quantile(np.abs(sample - middle), 0.6)
    found: list[float] = []
    rest = np.ones(len(values), dtype=bool)
    for sign in (1, -1):
        for _ in range(_MOST_CODES):
            value = sign * float(np.max(sign * values, where=rest, initial=-np.inf))
            odd = any_number and value == float(f"{value:.2g}") and abs(value - middle) > reach
            if not (_is_code(value) or (odd and np.count_nonzero(values == value) >= 3)):
                break
            found.append(value)
            rest &= values != value
    return found, rest


def _sentinels(values: Floats, any_number: bool) -> list[float]:
    """A code is real if the signal comes near it, as one does that passes through or is clipped."""
    if len(values) < 3:
        return []
    suspects, rest = _suspects(values, any_number)
    others = values[rest]
    kinds = len(np.unique(others)) if suspects else 0
    if kinds < 2:
        return []
    steps = np.abs(np.diff(others))
    smooth = np.mean(steps**2) < others.var()
    found = []
    for value in suspects:
        apart, there = max(others.min() - value, value - others.max()), values == value
        if _is_code(value):
            leaps = any_number and smooth and abs(value) > 100 and apart > 3 * steps.max()
            clear = leaps or apart > 3 * np.ptp(others)
        else:  # zero is also where a thing is that was switched off, but not for a row at a time
            brief = np.mean(np.diff(spans(there))) < 3
            clear = smooth and apart > 20 * np.ptp(others) and (value or brief)
        # A switch has few levels, and a saturated sensor is often at the end of its range.
        could_be_real = kinds < min(5, len(values) / 2) or not (smooth or there.mean() < 0.25)
        if clear and (not could_be_real or (_is_code(value) and value < 0)):
            found.append(value)
    return sorted(found)
