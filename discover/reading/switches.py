"""Inputs that are on or off, and inputs that were logged less often than the rows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.reading.names import named
from discover.reading.table import Column, Table, listed, quoted

DOSE = r"amt\d*|dose|bolus"
_PAIRS = (
    "on/off true/false t/f yes/no y/n open/closed opened/close open/shut high/low hi/lo h/l 1/0 "
    "enabled/disabled active/inactive running/stopped run/stop start/stop heating/idle up/down "
    "ein/aus an/aus auf/zu ja/nein wahr/falsch oui/non vrai/faux marche/arrêt sí/no"
)
LEVELS = {w: float(1 - i) for pair in _PAIRS.split() for i, w in enumerate(pair.split("/"))}


def levels(column: Column) -> list[float] | None:
    """1 or 0 for each label, if they are all words such as ON and OFF."""
    found = [LEVELS.get(label.casefold(), np.nan) for label in column.labels]
    return found if found and not np.isnan(found).any() else None


def as_levels(table: Table, names: Iterable[str]) -> tuple[Table, list[str]]:
    """The named columns of text as 1 and 0. Any other pair of words is taken in sorted order."""
    columns, notes = dict(table.columns), []
    for name in names:
        column = table.columns[name]
        words = sorted({label.casefold() for label in column.labels})
        found = levels(column)
        if len(words) == 2 and (found is None or len(set(found)) == 1):
            found = [float(words.index(label.casefold())) for label in column.labels]
        if column.kind != "text" or column.problem or found is None:
            continue
        values = np.array([*found, np.nan])[np.nan_to_num(column.values, nan=-1).astype(int)]
        columns[name] = Column(values)
        said = (
            f"{listed(w for w, own in zip(column.labels, found, strict=True) if own == level)} as "
            f"{level:g}"
            for level in sorted(set(found), reverse=True)
        )
        notes.append(f"{quoted(name)} was read with {' and '.join(said)}")
    return replace(table, columns=columns), notes


def doses_alone(table: Table, inputs: Iterable[str]) -> Table:
    """Empty a dose column's zeros, so that a dose survives being joined to a measurement's row."""
    columns = dict(table.columns)
    for name in named(DOSE, inputs):
        values = columns[name].values
        columns[name] = replace(columns[name], values=np.where(values == 0, np.nan, values))
    return replace(table, columns=columns)


def fill_inputs(
    table: Table, times: Floats, run_of: Ints, names: Iterable[str]
) -> tuple[Table, list[str]]:
    """An input with a slower clock has a value between its own readings too."""
    columns, notes = dict(table.columns), []
    for name in names:
        values = table.columns[name].values.copy()
        if named(DOSE, [name]):  # none was given where none is written
            columns[name] = replace(table.columns[name], values=np.nan_to_num(values))
            continue
        known = values[~np.isnan(values)]
        if not 0 < len(known) < 0.7 * len(values):
            continue
        held = len(np.unique(known)) <= 2 or np.mean(np.diff(known) == 0) > 0.5 or len(known) < 12
        edges = np.flatnonzero(np.diff(run_of)) + 1
        for when, own in zip(np.split(times, edges), np.split(values, edges), strict=True):
            _fill(when, own, held)
        if (filled := np.count_nonzero(~np.isnan(values)) - len(known)) > 0:
            columns[name] = replace(table.columns[name], values=values)
            how = "held from its last reading" if held else "interpolated between its readings"
            notes.append(f"the input {quoted(name)} was {how} in {filled:,} rows")
    return replace(table, columns=columns), notes


def _fill(times: Floats, values: Floats, held: bool) -> None:
    """A level is held until it changes, if only its changes were logged. Long gaps stay."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return
    last = np.searchsorted(known, np.arange(len(values)), side="right") - 1
    gaps = np.diff(times[known], append=times[-1])
    changes_only = held and (len(known) < 3 or np.mean(np.diff(values[known]) != 0) > 0.5)
    near = (last >= 0) & (changes_only | (gaps <= 3 * np.median(gaps))[last])
    between = values[known[last]] if held else np.interp(times, times[known], values[known])
    values[near] = between[near]
