"""The steps from sources to a timeline, which a study's first data and its later data share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from discover.columns import Columns
from discover.grammar.errors import DiscoverError
from discover.reading.long_tables import pivot, plain_time
from discover.reading.names import match_one, matches, split_list
from discover.reading.options import Roles, keep_runs, runs_named
from discover.reading.screening.nonmem import as_plain_table
from discover.reading.screening.sentinels import without_sentinels
from discover.reading.sources import stack
from discover.reading.switches import doses_alone, fill_inputs
from discover.reading.table import Table, check_rows, check_usable, listed, quoted
from discover.reading.times.clock import increasing_time, named_time, with_date
from discover.reading.times.own_clocks import merge_clocks
from discover.reading.times.patterns import NUMBER, TimeFormat
from discover.reading.times.runs import Timeline, group_rows, stepped_rows, timed_rows
from discover.reading.times.settling import settle_times
from discover.reading.times.summer_time import in_zone, undo_autumn, undo_spring


@dataclass(frozen=True)
class Gathered:
    """All of the sources as one table."""

    table: Table
    lacking: Mapping[str, str]
    """For each column that some source lacks, one that does."""
    notes: tuple[str, ...]
    time: str | None
    """The column that the user, its name or its dates make the time."""
    time_format: str | None
    """How that was read, where there was a choice."""
    merged: bool = False
    """Whether quantities were brought onto one timeline, which makes it a time series."""


def present(name: str | None, table: Table) -> str | None:
    """The header that an option names, if the table has one."""
    return (
        match_one("the option", name, table.columns)
        if name and matches(name, table.columns)
        else None
    )


def _fixed(table: Table, columns: Columns) -> list[str]:
    """The columns that the user says hold one value in each run."""
    texts = (columns.run or "", *columns.context)
    typed = (n for text in texts for n in split_list(text, lambda n: matches(n, table.columns)))
    return list(dict.fromkeys(filter(None, (present(name, table) for name in typed))))


def gather(
    tables: list[Table], notes: list[str], columns: Columns, typed: Sequence[str]
) -> Gathered:
    """The tables as one, with times in seconds. `typed` names the columns that are wanted."""
    numbers = runs_named(columns, tables)
    if columns.lenient:
        numbers &= {table.origins[0].run_number for table in tables}
    if numbers:
        tables = keep_runs(tables, numbers)
        notes.append(
            f"of the runs side by side, only those named were read: {listed(sorted(numbers))}"
        )
    given = TimeFormat.parse(columns.time_format)
    others = [*typed, *filter(None, [columns.run]), *",".join(columns.context).split(",")]
    tables = settle_times(tables, columns.time, others, given.pattern, strict=not columns.lenient)
    table, lacking = stack(tables)
    if not len(table):
        check_rows(0)
    notes += [
        f"{quoted(n)} {c.note}" for n, c in table.columns.items() if c.note and not c.is_stamp
    ]
    taken = [*_fixed(table, columns), *(h for name in typed for h in matches(name, table.columns))]
    time = present(columns.time, table) or named_time(table, table.parts, taken)
    table, said = as_plain_table(table, time)
    notes += said
    if time is None or columns.dt is not None:
        return Gathered(table, lacking, tuple(notes), time, None)
    table, date = with_date(table, time)
    column = table.columns[time]
    if column.is_stamp:
        joined = f", together with {quoted(date)}," if date else ""
        notes.append(f"{quoted(time)}{joined} was read as seconds from each run's first row")
        notes += [f"{quoted(time)} {column.note}"] if column.note else []
    dates = [name for name, each in table.columns.items() if each.local and not each.problem]
    for name in dates:
        table, said = (
            (in_zone(table, name, given.zone), []) if given.zone else undo_autumn(table, name)
        )
        notes += said * (name == time)
    return Gathered(table, lacking, tuple(notes), time, column.form or None)


def widened(data: Gathered, columns: Columns, typed: Sequence[str]) -> Gathered:
    """Pivot a long table, or merge the sensors' clocks. `typed` names the wanted columns."""
    found, time = None, data.time
    if columns.layout not in (None, "series", "long"):
        return data
    table, groups, notes = group_rows(data.table, present(columns.run, data.table))
    fixed = _fixed(table, columns)
    time = time or plain_time(table, sure=columns.layout == "long")
    if time is not None and table.columns[time].kind != "text":
        found = pivot(table, groups, time, fixed, typed, sure=columns.layout == "long")
    if found is None and columns.layout == "long" and not columns.lenient:
        raise DiscoverError(
            f"{table.label} is not in the layout 'long', which needs a time, a column that names "
            "each row's quantity, and a column of values"
        )
    if found is None and columns.dt is None:
        wanted = [header for name in typed for header in matches(name, table.columns)]
        inputs_only = not (columns.observe or columns.lenient)
        found = merge_clocks(
            table, groups, present(columns.time, table), fixed, [] if inputs_only else wanted
        )
    if found is None:
        return data
    if time is not None:
        check_usable(table, time, "time", data.lacking)
    lacking = {name: label for name, label in data.lacking.items() if name in found[0].columns}
    table, said = found
    time = present(columns.time, table) or next(iter(table.columns))  # a merged table's first
    notes = [*data.notes, *notes, *said]
    return Gathered(table, lacking, tuple(notes), time, data.time_format, merged=True)


def with_gaps(data: Gathered, choice: Roles) -> Gathered:
    """The data with gaps in place of sentinels such as -999."""
    exempt = (data.time, choice.time, choice.run, *choice.context)
    table, notes = without_sentinels(data.table, exempt, choice.input)
    return replace(data, table=table, notes=(*data.notes, *notes))


def timeline_of(
    table: Table, choice: Roles, columns: Columns, lacking: Mapping[str, str]
) -> tuple[Timeline, str | None, list[str]]:
    """The rows in runs and in order, the name of the time column, and notes."""
    table, groups, notes = group_rows(doses_alone(table, choice.input), choice.run)
    if columns.dt is not None:
        time, timeline = None, stepped_rows(table, groups, columns.dt, trim=not columns.lenient)
    else:
        taken = dict(choice.roles())
        time = choice.time or named_time(table, groups, taken)
        if time is None:
            for name, column in table.columns.items():
                if column.problem and not choice.observe:
                    check_usable(table, name, "time", {})
            time = increasing_time(table, groups, taken)
            notes.append(f"{quoted(time)} was taken as the time because it increases")
        check_usable(table, time, "time", lacking)
        if "date" in time.casefold() and not table.columns[time].is_stamp:
            notes.append(
                f"{quoted(time)} holds numbers, not dates, so it keeps their unit: "
                "days, if they are a spreadsheet's serial dates"
            )
        table, said = undo_spring(table, groups, time)
        timeline, more = timed_rows(table, groups, time, as_written=columns.time_format == NUMBER)
        notes += said + more
    table, said = fill_inputs(timeline.table, timeline.times, timeline.run_of, choice.input)
    return replace(timeline, table=table), time, notes + said
