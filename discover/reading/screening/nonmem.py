"""NONMEM's data sets, in which a row is either a dose or a measurement."""

from dataclasses import replace

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints
from discover.grammar.errors import DiscoverError
from discover.reading.names import named
from discover.reading.options import Roles
from discover.reading.table import Column, Table, check_size, listed


def _item(table: Table, pattern: str) -> Floats:
    """One of NONMEM's columns. It reads an empty cell, and so an absent column, as 0."""
    found = (np.nan_to_num(table.columns[name].values) for name in named(pattern, table.columns))
    return next(found, np.zeros(len(table)))


def _with_values(table: Table, values: dict[str, Floats]) -> Table:
    changed = {name: replace(table.columns[name], values=own) for name, own in values.items()}
    return replace(table, columns={**table.columns, **changed})


def is_nonmem(table: Table) -> bool:
    return bool(named(r"dv\d*", table.columns) and named(r"amt\d*|evid|mdv", table.columns))


def as_plain_table(table: Table, time: str | None) -> tuple[Table, list[str]]:
    """Give each dose a row and each compartment a column, and empty DV where it is unmeasured."""
    dv = next(iter(named("dv", table.columns)), None)
    if dv is None or not is_nonmem(table):
        return table, []
    values = table.columns[dv].values
    event = _item(table, "mdv") + _item(table, "evid") > 0
    event |= (_item(table, "amt") > 0) & (values == 0)
    table, notes = _with_values(table, {dv: np.where(event, np.nan, values)}), []
    if time and _item(table, "addl").any():
        table = _with_repeated_doses(table, time, dv)
        notes.append("the doses were repeated as 'ADDL' and 'II' say")
    parts = _by_compartment(table, dv) | _by_compartment(
        table, "".join(named("amt", table.columns)[:1])
    )
    if time and parts:
        table = _with_columns_for(table, time, dv, parts)
        notes.append(f"each compartment has a column of its own: {listed(parts)}")
    return table, notes


def _subjects(table: Table, time: str) -> Ints:
    falls = np.diff(table.columns[time].values) < 0
    new = falls | (np.diff(_item(table, "id")) != 0) | (np.diff(table.parts) != 0)
    return np.cumsum(np.append(False, new))


def _by_compartment(table: Table, name: str) -> dict[str, Floats]:
    """DV or AMT as a column for each compartment or DVID. Empty if it has only one."""
    if not name:
        return {}
    values, is_dose = table.columns[name].values, bool(named("amt", [name]))
    places = _item(table, "dvid" if named("dvid", table.columns) and not is_dose else "cmt")
    distinct = np.unique(places[values > 0 if is_dose else ~np.isnan(values)])
    parts = {f"{name} {at:g}": np.where(places == at, values, np.nan) for at in distinct}
    return parts if len(parts) > 1 else {}


def _with_columns_for(table: Table, time: str, dv: str, parts: dict[str, Floats]) -> Table:
    """The parts in place of their wholes, and a subject's rows of one time as one row."""
    wholes = {name.rpartition(" ")[0] for name in parts}
    own = (name for name in named("dv|amt", table.columns) if name not in wholes)
    frame = pd.DataFrame({name: table.columns[name].values for name in own} | parts)
    moments = frame.groupby([_subjects(table, time), table.columns[time].values], dropna=False)
    joined = {
        name: Column(moments[name].transform("mean" if name.startswith(dv) else "sum").to_numpy())
        for name in frame.columns
    }
    others = {name: column for name, column in table.columns.items() if name not in wholes}
    return replace(table, columns=others | joined).take(moments.cumcount().to_numpy() == 0)


def _with_repeated_doses(table: Table, time: str, dv: str) -> Table:
    """ADDL further doses follow a row's own, II apart, for as long as its subject is observed."""
    times, interval = table.columns[time].values, _item(table, "ii")
    further = _item(table, "addl") * (_item(table, "amt") > 0)
    if table.columns[time].is_stamp or (unspaced := (further > 0) & (interval <= 0)).any():
        where = table.label if table.columns[time].is_stamp else table.where(int(unspaced.argmax()))
        raise DiscoverError(f"{where}: 'ADDL' needs 'II', and both it and the time as numbers")
    subject = _subjects(table, time)
    left = pd.Series(times).groupby(subject).transform("max").to_numpy() - times
    fitting = np.nan_to_num(left / np.where(further > 0, interval, np.inf) + 1e-9)
    counts = 1 + np.minimum(further, fitting).clip(0).astype(int)
    check_size(table.label, int(counts.sum()), len(table.columns))
    rows = np.repeat(np.arange(len(table)), counts)
    repeat = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    times = np.round(times[rows] + repeat * interval[rows], 9)
    measured = np.where(repeat > 0, np.nan, table.columns[dv].values[rows])
    table = _with_values(table.take(rows), {time: times, dv: measured})
    return table.take(np.lexsort((times, subject[rows])))


def nonmem_roles(table: Table, choice: Roles) -> tuple[Roles, list[str]]:
    """DV is observed and AMT is the input."""
    schedules = named("rate|ss", table.columns)
    if unread := [name for name in schedules if (table.columns[name].values > 0).any()]:
        raise DiscoverError(
            f"{table.label}: NONMEM's {listed(unread)} is not interpreted; give each dose a row, "
            "or an infusion's rate a column, and name them with --input and --observe"
        )
    taken = dict(choice.roles())
    free = [
        n for n, own in table.columns.items() if n not in taken and not np.isnan(own.values).all()
    ]
    observed, doses = named(r"dv\d*", free), named(r"amt\d*", free)
    dosed = f", with the doses in {listed(doses)}" * bool(doses)
    note = f"read as a NONMEM data set: {listed(observed)} is observed{dosed}"
    return replace(choice, observe=tuple(observed), input=tuple(doses)), [note]
