"""A time that a file states by its step or its rate, beside the data and in no column."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from discover.reading.names import named, split_unit
from discover.reading.table import Column, Table, quoted
from discover.reading.times.clock import is_counter, is_even, rises, time_naming

_SAMPLE = r"sampl(e|ing)"
_STEP = rf"dt|ts|delta[tx]|timestep|tinc|x?increment|{_SAMPLE}(time|interval|period)|abtastzeit"
_RATE = rf"fs|{_SAMPLE}(rate|freq(uency)?)|abtastrate"
_START = r"t0|x0|t?start"
_VALUE = re.compile(r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\W\d][\w/]*)?")
_HERTZ = re.compile(r"([kMG]?)(?:Hz|Sa?/s|[Ss][Pp][Ss])?")


def _setting(pattern: str, settings: Iterable[tuple[str, str]]) -> tuple[str, float, str] | None:
    """The first with such a name and a number, and its unit."""
    for name, text in settings:
        if named(pattern, [name.rpartition(".")[2]]) and (found := _VALUE.fullmatch(text.strip())):
            return name, float(found[1].replace(",", ".")), found[2] or split_unit(name)[1]
    return None


def _has_time(table: Table) -> bool:
    for name, column in table.columns.items():
        values, parts = column.values, table.parts
        steady = column.kind == "number" and rises(values, parts) and is_even(values, parts)
        timed = time_naming(name) > 1 and not np.isnan(values).all()
        if column.is_stamp or timed or (steady and not is_counter(values, parts)):
            return True
    return "time" in table.columns


def with_stated_time(table: Table, settings: list[tuple[str, str]]) -> tuple[Table, list[str]]:
    """`settings` are names with their values, from above the header or beside the arrays."""
    if stated := _setting(_STEP, settings):
        name, step, unit = stated
    elif (stated := _setting(_RATE, settings)) and (hertz := _HERTZ.fullmatch(stated[2])):
        rate = stated[1] * 1e3 ** " kMG".index(hertz[1] or " ")
        name, step, unit = stated[0], rate and 1 / rate, "s"
    else:
        return table, []
    if not 0 < step < np.inf or _has_time(table):
        return table, []
    start = _setting(_START, settings)
    times = (start[1] if start and start[2] in ("", unit) else 0) + step * np.arange(len(table))
    note = f"{table.label}: {quoted(name)} gives the time between rows, {step:.10g} {unit}"
    columns = {"time": Column(times, unit=unit), **table.columns}
    return replace(table, columns=columns), [note.rstrip()]
