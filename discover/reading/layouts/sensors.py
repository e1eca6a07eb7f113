"""A field as a wide table: a row for each time, and a column for each sensor."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Axis, Channel, Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.gathering import Gathered, timeline_of, with_gaps
from discover.reading.layouts.axes import FEWEST_SENSORS, FEWEST_SITES, LENGTH, NUMBER, positions_of
from discover.reading.layouts.special import account, numeric, run_of
from discover.reading.names import split_unit, symbols, unit_of, units_differ
from discover.reading.options import Roles, resolve
from discover.reading.records import Reading
from discover.reading.table import Table, check_usable, listed, quoted

_HEADER = re.compile(
    rf"(?P<stem>.*?)[\s_@(\[,:]*(?:(?<![^\W\d_])(?P<axis>[xyzr]|depth)\s*=\s*)?"
    rf"(?P<place>(?:(?<![^\W_])-)?{NUMBER})[\s_]*(?P<unit>{LENGTH})?[)\]]?",
    re.IGNORECASE,
)
_MANY = 32
_ALIKE = 0.5
"""The variance of the difference between neighbours, over their own: a correlation of 0.75."""


@dataclass(frozen=True)
class _Header:
    name: str
    stem: str
    place: float | None = None
    axis: str = ""
    unit: str = ""
    """Of the place."""

    @staticmethod
    def of(name: str) -> "_Header":
        for text in (name, split_unit(name)[0], re.sub(r"[/_ ]\D+$", "", name)):
            if found := _HEADER.fullmatch(text):
                axis, unit = found["axis"] or "", found["unit"] or ""
                return _Header(name, found["stem"], float(found["place"]), axis, unit)
        return _Header(name, split_unit(name)[0])


Group = Sequence[_Header]
"""The sensors of one field."""


def _groups(names: Sequence[str]) -> list[Group]:
    """Headers that differ only in a number."""
    found = defaultdict(list)
    for header in map(_Header.of, names):
        if header.place is not None:
            found[header.stem, header.axis, header.unit].append(header)
    return [group for group in found.values() if len({h.place for h in group}) == len(group)]


def _says_where(group: Group) -> bool:
    """Whether the numbers in the headers are places. Mere indices, as of x1 to x9, are not."""
    first, places = group[0], np.array([header.place for header in group])
    fractions = first.stem in ("", "x", "z") and (places % 1).any() and len(group) >= FEWEST_SITES
    return len(group) >= FEWEST_SENSORS and bool(first.axis or first.unit or fractions)


def _given(names: Sequence[str], count: int, named: bool) -> list[Group]:
    """The columns that --positions speaks of."""
    alike = [group for group in _groups(names) if len(group) == count]
    if alike and not (named and len(alike) * count != len(names)):
        return alike
    if len(names) != count:
        raise DiscoverError(
            f"--positions gives {count} places for {len(names)} columns ({listed(names)}); "
            "name the sensors' columns with --observe, in the same order"
        )
    return [[_Header(name, "") for name in names]]


def _is_sampled(table: Table, group: Group) -> bool:
    """Whether columns such as u0 to u63 are many, and move as neighbours do."""
    places = [header.place for header in group]
    if len(group) < _MANY or not group[0].stem or places[0] not in (0, 1):
        return False
    steps = np.column_stack([table.columns[header.name].values for header in group])
    steps = np.nan_to_num(steps - steps[len(steps) // 2])
    steps -= steps.mean(axis=1, keepdims=True)  # a trend that all share makes any two alike
    return bool(np.mean(np.diff(steps) ** 2) < _ALIKE * np.mean(steps**2))


def _moves(table: Table, group: Group) -> bool:
    """Whether most of the columns change, as the settings of a row of lamps do not."""
    columns = (table.columns[header.name].values for header in group)
    return 2 * sum(len(np.unique(own[np.isfinite(own)])) > 2 for own in columns) > len(group)


def _evident(table: Table, names: Sequence[str], sure: bool) -> list[Group]:
    groups = [g for g in _groups(names) if len(g) >= FEWEST_SENSORS]
    placed = (g for g in groups if _says_where(g) or _is_sampled(table, g))
    groups = [group for group in placed if _moves(table, group)] or groups * sure
    places = [sorted(header.place or 0 for header in group) for group in groups]
    return groups if all(own == places[0] for own in places) else []


def _field(table: Table, group: Group, axis: Axis, taken: Sequence[str]) -> Channel:
    units = [unit_of(table, header.name) for header in group]
    units = [unit * (split_unit(h.name)[0] != h.stem) for unit, h in zip(units, group, strict=True)]
    for header, unit in zip(group, units, strict=True):
        if units_differ(unit, units[0]):
            raise DiscoverError(
                f"{quoted(header.name)} is in {unit}, and {quoted(group[0].name)} in {units[0]}; "
                "convert the sensors of one field to one unit"
            )
    name = group[0].stem if group[0].stem not in ("", "x", "z") else "u"
    while name in taken:
        name += "_"
    return Channel(
        name,
        "",
        units[0],
        shape=(len(group),),
        axes=(axis.name,),
        labels=(*(h.name for h in group),),
    )


def sensor_table(data: Gathered, columns: Columns) -> Reading | None:
    """None unless --positions or the headers say where the columns were measured."""
    table = data.table
    headers = _evident(table, list(table.columns), bool(columns.layout))
    if not (columns.positions or headers):
        return None
    choice = resolve(columns, table.columns)
    choice = replace(choice, time=choice.time or data.time, run=run_of(table, choice.run))
    taken = dict(choice.roles())
    free = [n for n, column in table.columns.items() if n not in taken and column.kind == "number"]
    if columns.positions:
        places, unit = positions_of(columns)
        letter, groups = "x", _given(choice.observe or free, len(places), bool(choice.observe))
    elif groups := _evident(table, choice.observe or free, bool(columns.layout)):
        groups = [sorted(group, key=lambda header: header.place or 0) for group in groups]
        places = np.array([header.place for header in groups[0]])
        letter, unit = groups[0][0].axis or "x", groups[0][0].unit
    else:
        return None
    order = np.argsort(places)
    axis = Axis(letter + f" ({unit})" * bool(unit), "sites", tuple(places[order].tolist()))
    return _reading(data, columns, choice, axis, [[group[i] for i in order] for group in groups])


def _reading(
    data: Gathered, columns: Columns, choice: Roles, axis: Axis, groups: Sequence[Group]
) -> Reading:
    """Unless some columns are named, any other that varies is an input."""
    sensors = tuple(header.name for group in groups for header in group)
    others = numeric(data.table, (*dict(choice.roles()), *sensors))
    guessed = choice.time is not None or columns.dt is not None
    inputs = choice.input or tuple(others) * (guessed and (columns.lenient or not choice.observe))
    choice = replace(choice, observe=sensors, input=inputs)
    data = with_gaps(replace(data, notes=()), choice)
    for name, role in choice.roles():
        if role != "observed" or data.table.columns[name].problem:
            check_usable(data.table, name, role, data.lacking)
    timeline, time, notes = timeline_of(data.table, choice, columns, data.lacking)
    table, fields = timeline.table, list[Channel]()
    for group in groups:
        fields.append(
            _field(table, group, axis, [*inputs, *choice.context, *(f.name for f in fields)])
        )
    values = {name: column.values for name, column in table.columns.items()}
    runs: tuple[Run, ...] = timeline.runs(
        {f.name: np.column_stack([values[name] for name in f.labels]) for f in fields},
        {name: values[name] for name in inputs},
        {},
        {name: values[name] for name in choice.context},
    )
    symbol = symbols([*(field.name for field in fields), *inputs, *choice.context])
    given = (
        tuple(Channel(n, symbol[n], unit_of(table, n)) for n in own)
        for own in (inputs, choice.context)
    )
    clock = Channel(time, "t", unit_of(table, time)) if time else None
    observed = tuple(replace(field, symbol=symbol[field.name]) for field in fields)
    dataset = Dataset(runs, clock, observed, next(given), next(given), "fields", (axis,))
    note = (
        f"read as the field {listed(field.name for field in fields)}, with sensors at "
        f"{axis.name} = {listed(f'{place:g}' for place in axis.values)}"
    )
    note += "; if the columns are separate variables, give --layout series" * (
        not columns.positions
    )
    roles: dict[str | None, str] = {**dict(choice.roles()), time: "time"}
    return account(table, dataset, roles, note, columns, (*data.notes, *notes))
