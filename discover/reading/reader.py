"""Sources and options in, a dataset and an account of it out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.grammar.errors import DiscoverError
from discover.reading.gathering import Gathered, gather, timeline_of, widened, with_gaps
from discover.reading.layouts.counts import outcome_table
from discover.reading.layouts.detections import detection_table
from discover.reading.layouts.grids import field_table
from discover.reading.layouts.scales import scale_table
from discover.reading.layouts.shaped import arrays_of, read_shaped
from discover.reading.layouts.symbols import symbol_table
from discover.reading.layouts.trials import trial_tables
from discover.reading.layouts.words import word_table
from discover.reading.names import symbols, unit_of
from discover.reading.options import Roles, check_step, layout_of, resolve, typed_names
from discover.reading.records import ColumnRole, Reading, Source
from discover.reading.relations import is_count
from discover.reading.screening import screen
from discover.reading.sources import load
from discover.reading.switches import as_levels
from discover.reading.table import Table, check_rows, check_usable, listed, quoted

_Recognisers = Mapping[str, Callable[[Table, Roles, Columns], Reading | None]]
_LABELS: _Recognisers = {"counts": outcome_table}
"""Counts may be far apart, so they are read before sentinels become gaps."""
_MEASURED: _Recognisers = {
    "words": word_table,
    "symbols": symbol_table,
    "scale": scale_table,
    "detections": detection_table,
}
_NEEDS = {
    "images": "a stack of images in an array file, with 'ra', 'dec' and 'zoom'",
    "fields": "a time, and values on an even grid of 16 sites or more, on modes or on objects",
    "counts": "columns for the preparation, the measurement and the outcomes",
    "words": "a column of words, and columns such as 'x_before' and 'x_after'",
    "symbols": "one column of symbols, which --symbols may name",
    "scale": "a column of scales, which --scale may name",
    "detections": "a time column, which --time may name, and columns of coordinates",
}


def read(sources: Sequence[Source], columns: Columns = Columns()) -> Reading:  # noqa: B008
    """Read measurements. Raises `DiscoverError` for anything that the user must put right."""
    check_step(columns)
    reading = _read(sources, replace(columns, layout=layout_of(columns)))
    time_format = columns.time_format or reading.columns.time_format
    return replace(reading, columns=replace(columns, time_format=time_format))


def _read(sources: Sequence[Source], columns: Columns) -> Reading:
    parts = [part for source in sources for part in arrays_of(source)]
    trials = trial_tables(parts, columns)
    shaped = not trials and columns.layout in (None, "fields", "images")
    if shaped and (reading := read_shaped(parts, columns)):
        return reading
    del parts
    data = gather(*(trials or load(sources)), columns, typed_names(columns))
    reading = field_table(data, columns) if columns.layout in (None, "fields") else None
    if reading is None:
        data = widened(data, columns, typed_names(columns))
        choice = resolve(columns, data.table.columns)
        if not (reading := _special(data, _LABELS, choice, columns)):
            data = with_gaps(data, choice)
            reading = _special(data, _MEASURED, choice, columns) or _series(data, choice, columns)
    notes = (*data.notes, *reading.notes)
    return replace(reading, notes=notes, columns=replace(columns, time_format=data.time_format))


def _special(
    data: Gathered, layouts: _Recognisers, choice: Roles, columns: Columns
) -> Reading | None:
    """The layout that the user named, or the first for which the table has evidence."""
    for layout, recognise in layouts.items():
        wanted = columns.layout in (None, layout) and not data.merged
        if wanted and (reading := recognise(data.table, choice, columns)):
            return reading
    return None


def _series(data: Gathered, choice: Roles, columns: Columns) -> Reading:
    if columns.layout in _NEEDS:
        raise DiscoverError(
            f"{data.table.label} is not in the layout {quoted(columns.layout)}, which needs "
            f"{_NEEDS[columns.layout]}"
        )
    table, notes = as_levels(data.table, (*choice.observe, *choice.input, *choice.context))
    lacking = data.lacking
    check_rows(int(table.filled().sum()))
    for name, role in choice.roles():
        check_usable(table, name, role, lacking)

    choice = replace(choice, time=data.time) if data.merged and columns.dt is None else choice
    timeline, time, said = timeline_of(table, choice, columns, lacking)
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
