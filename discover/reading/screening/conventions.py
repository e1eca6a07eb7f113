"""Roles that a column's name and its values show together, where the user gave none."""

from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Floats
from discover.reading.names import named
from discover.reading.options import Roles
from discover.reading.screening.nonmem import is_nonmem, nonmem_roles
from discover.reading.switches import DOSE, levels
from discover.reading.table import Table, listed
from discover.reading.times.clock import words_of

_SET = {"pwm", "duty", "command", "cmd", "setpoint", "throttle", "sollwert"}
_LIKELY_SET = {
    "u", "q", "input", "control", "target", "ref", "reference", "sp", "heater", "valve", "pump",
    "stimulus", "step", "eingang", "entrada", "infusion", "rate", "power",
}  # fmt: skip
_PAIRS = (
    (r"u\d*", r"y\d*"),
    (r"\w*input(data|signal)?\d*", r"\w*output(data|signal)?\d*"),
    (r"[vu]in", r"[vu]out"),
)
_HELD = 0.9
"""A command keeps its value over at least this share of the rows."""
_LEAP = 0.1
"""Of its range, the least that it typically changes by. A coarse sensor creeps by less."""


def _is_command(name: str, table: Table) -> bool:
    """A name that may also be a measurement's, or none, needs levels that are kept exactly for many
    rows."""
    column = table.columns[name]
    values = column.values[~np.isnan(column.values)]
    words, readable = set(words_of(name)), column.kind == "number" or bool(levels(column))
    if words & _SET or not ((words & _LIKELY_SET or words == {"column"}) and readable):
        return bool(words & _SET and readable and np.ptp(values))
    known = table.parts[~np.isnan(column.values)]
    changes = np.flatnonzero((np.diff(values) != 0) & (np.diff(known) == 0))
    if not 0 < len(changes) <= (1 - _HELD) * len(values):
        return False
    flickers = len(changes) > 1 and np.median(np.diff(changes)) < 3
    leap = np.median(np.abs(np.diff(values)[changes]))
    return bool(not flickers and leap >= _LEAP * np.ptp(values))


def _is_dose(values: Floats) -> bool:
    """Isolated amounts among zeros or empty cells."""
    return bool(0 < np.mean(values > 0) < 0.8 and not (values < 0).any())


def _is_setting(name: str, table: Table, time: str) -> bool:
    """Whether it is above zero, and changes only where a run begins."""
    values, times = table.columns[name].values, table.columns[time].values
    within = ~(np.diff(times) < 0) & (np.diff(table.parts) == 0)
    return bool((values > 0).all() and not np.diff(values)[within].any())


def _paired(names: list[str]) -> list[str]:
    """The inputs, if the columns are nothing but u and y, or Input and Output."""
    for driving, driven in _PAIRS:
        inputs, outputs = named(driving, names), named(driven, names)
        if inputs and outputs and {*inputs, *outputs} == {*names}:
            return inputs
    return []


def guessed_roles(table: Table, choice: Roles, time: str | None) -> tuple[Roles, list[str]]:
    """Guess the inputs and the dose, with a note, unless the user named either kind of column."""
    if choice.observe or choice.input:
        return choice, []
    free = [
        name
        for name, column in table.columns.items()
        if name not in (time, *dict(choice.roles())) and not (column.problem or column.is_stamp)
        if not np.isnan(column.values).all()
    ]
    if is_nonmem(table) and named(r"dv\d*", free):
        return nonmem_roles(table, choice)
    numbers = [name for name in free if table.columns[name].kind == "number"]
    varying = [n for n in numbers if np.nanmin(v := table.columns[n].values) < np.nanmax(v)]
    inputs = _paired(varying) or [name for name in free if _is_command(name, table)]
    inputs += [name for name in named(DOSE, numbers) if _is_dose(table.columns[name].values)]
    doses = [name for name in named(DOSE, varying) if time and _is_setting(name, table, time)]
    if not (inputs or doses) or not {*varying} - {*inputs, *doses}:
        return choice, []
    notes = [
        f"{listed(names)} {many if len(names) > 1 else one}; if not, name the measurements with "
        "--observe"
        for names, one, many in (
            (inputs, "was taken as an input", "were taken as inputs"),
            (doses, "was taken as each run's dose", "were taken as each run's doses"),
        )
        if names
    ]
    return replace(choice, input=tuple(inputs), context=(*choice.context, *doses)), notes
