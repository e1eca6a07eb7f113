"""Sources and options in, a dataset and an account of it out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.grammar.errors import DiscoverError
from discover.reading.gathering import Gathered, gather, timeline_of, widened, with_gaps
from discover.reading.layouts.angles import with_angles_unwrapped
from discover.reading.layouts.shaped import arrays_of
from discover.reading.layouts.trials import trial_tables
from discover.reading.names import symbols, unit_of
from discover.reading.options import Roles, check_step, layout_of, resolve, typed_names
from discover.reading.readers import READERS, Reader
from discover.reading.records import ColumnRole, Reading, Source
from discover.reading.screening.conventions import guessed_roles
from discover.reading.screening.independence import interleaved_runs, screen
from discover.reading.screening.relations import is_count
from discover.reading.sources import load
from discover.reading.switches import as_levels
from discover.reading.table import Table, check_usable, check_values, listed, quoted
from discover.reading.times.clock import doubt_about, time_unit


def read(
    sources: Sequence[Source],
    columns: Columns = Columns(),  # noqa: B008
    readers: Mapping[str, Reader] = READERS,
) -> Reading:
    """Read measurements. Raises `DiscoverError` for anything that the user must put right.

    Args:
        sources: Files, tables or arrays. Each is one run.
        columns: Which column is what.
        readers: The layouts that the data may have, by name.
    """
    check_step(columns)
    layout = layout_of(columns, readers)
    wanted = [reader for name, reader in readers.items() if layout in (None, name)]
    reading = _read(sources, replace(columns, layout=layout), sorted(wanted, key=lambda r: r.turn))
    time_format = columns.time_format or reading.columns.time_format
    return replace(reading, columns=replace(columns, time_format=time_format))


def _claimed(
    stage: Iterable[Callable[..., Reading | None] | None], *data: object
) -> Reading | None:
    """The first reading that any of these gives."""
    readings = (recognise(*data) for recognise in dict.fromkeys(stage) if recognise)
    return next(filter(None, readings), None)


def _read(sources: Sequence[Source], columns: Columns, readers: Sequence[Reader]) -> Reading:
    parts = [part for source in sources for part in arrays_of(source)]
    trials = trial_tables(parts, columns)
    if not trials and (reading := _claimed((r.arrays for r in readers), parts, columns)):
        return reading
    del parts
    data = gather(*(trials or load(sources)), columns, typed_names(columns))
    if not (reading := _claimed((r.long for r in readers), data, columns)):
        data = widened(data, columns, typed_names(columns))
        choice, asked = resolve(columns, data.table.columns), () if data.merged else readers
        if not (reading := _claimed((r.raw for r in asked), data.table, choice, columns)):
            data = with_gaps(data, choice)
            reading = _claimed((r.table for r in asked), data.table, choice, columns)
        if not reading and columns.layout and readers and readers[0].needs:
            raise DiscoverError(
                f"{data.table.label} is not in the layout {quoted(columns.layout)}, which needs "
                f"{readers[0].needs}"
            )
        reading = reading or _series(data, choice, columns)
    notes = (*data.notes, *reading.notes)
    return replace(reading, notes=notes, columns=replace(columns, time_format=data.time_format))


def _series(data: Gathered, choice: Roles, columns: Columns) -> Reading:
    lacking = data.lacking
    shared = {name: own for name, own in data.table.columns.items() if name not in lacking}
    choice, notes = guessed_roles(replace(data.table, columns=shared), choice, data.time)
    table, said = as_levels(data.table, (*choice.observe, *choice.input, *choice.context))
    notes += said
    check_values(rows := int(table.filled().sum()), rows * len(table.columns))
    for name, role in choice.roles():
        check_usable(table, name, role, lacking)

    choice = replace(choice, time=data.time) if data.merged and columns.dt is None else choice
    timeline, time, said = timeline_of(table, choice, columns, lacking)
    notes += said
    table = timeline.table
    check_values(len(table), len(table) * len(table.columns))
    roles = dict(choice.roles()) | ({time: "time"} if time else {})
    screening = screen(timeline, roles, lacking)
    notes += screening.notes
    observed = [name for name in choice.observe or table.columns if name in screening.observed]
    errors = _errors(table, choice, observed)
    values = {name: column.values for name, column in table.columns.items()}
    seen = np.array([~np.isnan(values[name]) for name in observed])
    check_values(int(seen.any(axis=0).sum()), int(seen.sum()))

    symbol = symbols([*observed, *choice.input, *choice.context])

    def channels(names: Sequence[str]) -> tuple[Channel, ...]:
        return tuple(Channel(name, symbol[name], unit_of(table, name)) for name in names)

    runs = timeline.runs(
        {name: values[name] for name in observed},
        {name: values[name] for name in choice.input},
        errors,
        {name: values[name] for name in choice.context},
    )
    clock = Channel(time, "t", time_unit(table, time)) if time else None
    measured = tuple(
        replace(channel, kind="count") if is_count(values[channel.name]) else channel
        for channel in channels(observed)
    )
    dataset = Dataset(runs, clock, measured, channels(choice.input), channels(choice.context))
    dataset, said = with_angles_unwrapped(dataset)
    notes += said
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
    guessed = time and not (choice.time or columns.layout)
    doubt = doubt_about(time, table, timeline.run_of) if time and guessed else None
    if not (choice.run or columns.layout or columns.lenient):
        doubt = doubt or interleaved_runs(timeline, dict(choice.roles()))
    return Reading(dataset, account, tuple(notes), doubt or screening.question)


def _errors(table: Table, choice: Roles, observed: Sequence[str]) -> dict[str, Floats]:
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
