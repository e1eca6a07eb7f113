"""Numbers that stand for no value, such as -999."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats, Mask
from discover.reading.clock import time_naming
from discover.reading.table import Table, quoted

_CODES = re.compile(
    r"-99(\.9+)?|-?9{3,}(\.9+)?|-?(7{4,}|8{4,})|-(777|888|127)|-?3276[78]|-?3276\.[78]|6553\.?5"
    r"|-?214748364[78]|4294967295|-?(1e\+3\d|9\.9\d*e\+3\d|3\.40\d*e\+38|1\.79\d*e\+308)"
)
_MOST_CODES = 3


def without_sentinels(
    table: Table, exempt: Collection[str | None], inputs: Collection[str]
) -> tuple[Table, list[str]]:
    """The table with gaps in their place. `inputs` may leap, so only known codes count there."""
    columns, notes = dict(table.columns), []
    for name, column in table.columns.items():
        if column.kind != "number" or column.problem or name in exempt or time_naming(name) == 3:
            continue
        if codes := _sentinels(column.values[~np.isnan(column.values)], name not in inputs):
            found = np.isin(column.values, codes)
            columns[name] = replace(column, values=np.where(found, np.nan, column.values))
            notes.append(
                f"{quoted(name)} is {' or '.join(f'{code:.10g}' for code in codes)} in "
                f"{found.sum():,} of {len(table):,} rows, far from its other values: read as gaps"
            )
    return replace(table, columns=columns), notes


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
            odd = (
                any_number
                and value
                and value == float(f"{value:.2g}")
                and abs(value - middle) > reach
            )
            if not rest.any() or not (
                _is_code(value) or (odd and np.count_nonzero(values == value) >= 3)
            ):
                break
            found.append(value)
            rest &= values != value
    return found, rest


def _sentinels(values: Floats, any_number: bool) -> list[float]:
    """A code is real if the signal comes near it, as one does that passes through or is clipped."""
    if len(values) < 3:
        return []
    suspects, rest = _suspects(values, any_number)
    if not suspects or len(np.unique(others := values[rest])) < min(5, len(values) / 2):
        return []
    steps = np.abs(np.diff(others))
    smooth = np.mean(steps**2) < others.var()
    found = []
    for value in suspects:
        apart = max(others.min() - value, value - others.max())
        # A code of few digits, as -99, is no further out than a true outlier of a wide signal.
        clear = apart > 3 * np.ptp(others) or (smooth and apart > 3 * steps.max())
        if not _is_code(value):
            clear = smooth and apart > 20 * np.ptp(others)
        # A sensor that switches between noise and the end of its range is often there.
        if clear and (smooth or value < -98 or np.mean(values == value) < 0.25):
            found.append(value)
    return sorted(found)
