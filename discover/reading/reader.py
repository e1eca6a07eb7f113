"""Sources and options in, a dataset and an account of it out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.grammar.errors import DiscoverError
from discover.reading.clock import increasing_time, named_time, with_date
from discover.reading.detections import detection_table
from discover.reading.discrete import is_count, outcome_table, symbol_table, word_table
from discover.reading.names import symbols, unit_of
from discover.reading.options import Choice, check_step, keep_runs, resolve, runs_named
from discover.reading.records import ColumnRole, Reading, Source
from discover.reading.runs import Timeline, group_rows, stepped_rows, timed_rows
from discover.reading.scales import scale_table
from discover.reading.screening import screen
from discover.reading.shaped import read_shaped
from discover.reading.sources import load, stack
from discover.reading.table import Table, check_rows, check_usable, listed, quoted


def read(sources: Sequence[Source], columns: Columns = Columns()) -> Reading:  # noqa: B008
    """Read measurements. Raises `DiscoverError` for anything that the user must put right."""
    return replace(_read(sources, columns), columns=columns)


def _read(sources: Sequence[Source], columns: Columns) -> Reading:
    check_step(columns)
    if reading := read_shaped(sources, columns):
        return reading
    tables, notes = load(sources)
    if numbers := runs_named(columns, tables):
        tables = keep_runs(tables, numbers)
        notes.append(
            f"of the runs side by side, only those named were read: {listed(sorted(numbers))}"
        )
    table, lacking = stack(tables)
    del tables
    if not len(table):
        check_rows(0)
    choice = resolve(columns, table.columns)
    for recognise in (outcome_table, word_table, symbol_table, scale_table, detection_table):
        if reading := recognise(table, choice, columns):
            return replace(reading, notes=(*notes, *reading.notes))
    check_rows(int(table.filled().sum()))
    for name, role in choice.roles():
        check_usable(table, name, role, lacking)

    timeline, time, said = _timeline(table, choice, columns.dt, lacking)
    notes += said
    table = timeline.table
    check_rows(len(table))
    roles = dict(choice.roles()) | ({time: "time"} if time else {})
    screening = screen(timeline, roles, lacking)
    observed = [name for name in choice.observe or table.columns if name in screening.observed]
    errors = _errors(table, choice, observed)
    values = {name: column.values for name, column in table.columns.items()}
    check_rows(int(np.any([~np.isnan(values[name]) for name in observed], axis=0).sum()))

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
    measured = tuple(
        replace(channel, kind="count") if is_count(values[channel.name]) else channel
        for channel in channels(observed)
    )
    dataset = Dataset(runs, clock, measured, channels(choice.input), channels(choice.context))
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
