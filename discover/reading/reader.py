"""Sources and options in, a dataset and an account of it out."""

from collections.abc import Mapping, Sequence

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.grammar.errors import DiscoverError
from discover.reading.clock import increasing_time, named_time, with_date
from discover.reading.names import split_unit, symbols
from discover.reading.options import Choice, check_step, keep_runs, resolve, runs_named
from discover.reading.records import ColumnRole, Reading, Source
from discover.reading.runs import Timeline, group_rows, stepped_rows, timed_rows
from discover.reading.screening import screen
from discover.reading.sources import load, stack
from discover.reading.table import MIN_ROWS, Table, listed, quoted


def read(sources: Sequence[Source], columns: Columns = Columns()) -> Reading:  # noqa: B008
    """Read measurements. Raises `DiscoverError` for anything that the user must put right."""
    check_step(columns)
    tables, notes = load(sources)
    if numbers := runs_named(columns, tables):
        tables = keep_runs(tables, numbers)
        notes.append(
            f"of the runs side by side, only those named were read: {listed(sorted(numbers))}"
        )
    table, lacking = stack(tables)
    del tables
    _check_rows(int(table.filled().sum()))
    choice = resolve(columns, table.columns)
    for name, role in choice.roles():
        check_usable(table, name, role, lacking)

    timeline, time, said = _timeline(table, choice, columns.dt, lacking)
    notes += said
    table = timeline.table
    _check_rows(len(table))
    roles = dict(choice.roles()) | ({time: "time"} if time else {})
    screening = screen(timeline, roles, lacking)
    observed = [name for name in choice.observe or table.columns if name in screening.observed]
    errors = _errors(table, choice, observed)
    values = {name: column.values for name, column in table.columns.items()}
    _check_rows(int(np.any([~np.isnan(values[name]) for name in observed], axis=0).sum()))

    symbol = symbols([*observed, *choice.input, *choice.context])

    def channels(names: Sequence[str]) -> tuple[Channel, ...]:
        return tuple(Channel(name, symbol[name], unit_of(table, name)) for name in names)

    runs = timeline.runs(
        {name: values[name] for name in observed},
        {name: values[name] for name in choice.input},
        errors,
        {name: values[name] for name in choice.context},
    )
    clock = Channel(time, "t", unit_of(table, time)) if time else None
    dataset = Dataset(
        runs, clock, channels(observed), channels(choice.input), channels(choice.context)
    )
    roles |= dict.fromkeys(observed, "observed") | dict.fromkeys(screening.reasons, "set aside")
    account = tuple(
        ColumnRole(name, roles[name], unit_of(table, name), screening.reasons.get(name, ""))
        for name in table.columns
    )
    notes += [
        f"{quoted(name)} was set aside, though named: {screening.reasons[name]}"
        for name in choice.observe
        if name in screening.reasons
    ]
    for name in [*observed, *choice.input]:
        if gaps := int(np.isnan(values[name]).sum()):
            notes.append(
                f"{quoted(name)} has no value in {gaps} of {len(table)} rows, kept as gaps"
            )
    return Reading(dataset, account, tuple(notes), screening.question)


def unit_of(table: Table, name: str) -> str:
    return table.columns[name].unit or split_unit(name)[1]


def check_usable(table: Table, name: str, role: str, lacking: Mapping[str, str]) -> None:
    column = table.columns[name]
    if name in lacking:
        raise DiscoverError(
            f"{lacking[name]} has no column {quoted(name)}; give all the data the same columns"
        )
    if column.problem and role != "run":
        raise DiscoverError(column.problem)
    if np.isnan(column.values).all():
        raise DiscoverError(f"{table.label}: {quoted(name)} is empty; fill it or name another")
    if role != "run" and (column.kind == "text" or (column.is_stamp and role != "time")):
        raise DiscoverError(
            f"{table.label}: {quoted(name)} does not hold "
            f"{'numbers or dates' if role == 'time' else 'numbers'}; name another column as {role}"
        )


def _check_rows(rows: int) -> None:
    if rows < MIN_ROWS:
        raise DiscoverError(
            f"the data has {rows} row{'s' * (rows != 1)} of measurements, and at least {MIN_ROWS} "
            "are needed; record for longer or add runs"
        )


def _timeline(
    table: Table, choice: Choice, dt: float | None, lacking: Mapping[str, str]
) -> tuple[Timeline, str | None, list[str]]:
    table, groups, notes = group_rows(table, choice.run)
    if dt is not None:
        return stepped_rows(table, groups, dt, trim=True), None, notes
    taken = dict(choice.roles())
    time = choice.time or named_time(table, groups, taken)
    if time is None:
        for name, column in table.columns.items():
            if column.problem and not choice.observe:
                check_usable(table, name, "time", {})
        time = increasing_time(table, groups, taken)
        notes.append(f"{quoted(time)} was taken as the time because it increases")
    table, date = with_date(table, time)
    check_usable(table, time, "time", lacking)
    column = table.columns[time]
    if column.is_stamp:
        joined = f", together with {quoted(date)}," if date else ""
        notes.append(f"{quoted(time)}{joined} was read as seconds from each run's first row")
    elif "date" in time.casefold():
        notes.append(
            f"{quoted(time)} holds numbers, not dates, so it keeps their unit: "
            "days, if they are a spreadsheet's serial dates"
        )
    if column.note:
        notes.append(f"{quoted(time)} {column.note}")
    timeline, said = timed_rows(table, groups, time)
    return timeline, time, notes + said


def _errors(table: Table, choice: Choice, observed: Sequence[str]) -> dict[str, Floats]:
    owners = choice.observe or observed
    if len(choice.error) > len(owners):
        raise DiscoverError(
            f"--error names {len(choice.error)} columns for {len(owners)} observed "
            f"({listed(owners)}); give one for each, in the same order"
        )
    for name in choice.error:
        if (negative := table.columns[name].values < 0).any():
            raise DiscoverError(
                f"{table.where(int(negative.argmax()))}: the error bar {quoted(name)} is "
                "negative; give one standard deviation"
            )
    pairs = zip(owners, choice.error, strict=False)
    return {owner: table.columns[name].values for owner, name in pairs if owner in observed}
