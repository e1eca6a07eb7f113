"""New data in the terms of a dataset that was read before."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.grammar.errors import DiscoverError
from discover.reading.gathering import gather, present, timeline_of, widened, with_gaps
from discover.reading.layouts.angles import unwrapped
from discover.reading.layouts.categories import categories, with_indicators
from discover.reading.layouts.shaped import arrays_of
from discover.reading.layouts.trials import trial_tables
from discover.reading.names import bare, match_one, matches, unit_of, units_differ
from discover.reading.options import Roles, check_step, layout_of
from discover.reading.reader import read
from discover.reading.readers import READERS, Reader
from discover.reading.records import Source
from discover.reading.sources import load, relabelled
from discover.reading.switches import as_levels
from discover.reading.table import Column, Table, check_usable, listed, quoted


def read_like(
    source: Source,
    like: Dataset,
    columns: Columns,
    readers: Mapping[str, Reader] = READERS,
    *,
    errors: bool = False,
) -> Dataset:
    """Read `source` into the channels of `like`, which was read with the options `columns`.

    Observed columns may be absent or empty. Their values decide only what is a gap and how a
    faulty clock is mended, so a forecast made from the result cannot have seen the answers.
    Error bars are dropped, unless `errors` asks for them because the data is to be scored.
    """
    check_step(columns)
    layout = "long" if layout_of(columns, readers) == "long" else like.layout
    columns = replace(columns, layout=layout, lenient=True)
    if like.logarithmic and like.time:  # a later table may hold one scale only
        columns = replace(columns, scale=columns.scale or bare(like.time.name))
    if like.layout == "table":
        return _rows_like(source, like, columns, errors)
    if like.layout != "series":
        return _conformed(read([source], columns, readers).dataset, like)
    if errors and columns.error:
        inputs = columns.input or tuple(channel.name for channel in like.inputs)
        return read([source], replace(columns, input=inputs)).dataset
    channels = [*like.inputs, *like.context, *like.observed]
    names = [name for c in (*like.inputs, *like.observed) for name in (c.name, bare(c.name))]
    data = gather(*(trial_tables(arrays_of(source), columns) or load([source])), columns, names)
    data = widened(data, columns, names)
    found = _headers(data.table, [*([like.time] if like.time else []), *channels])
    for role, needed in [("input", like.inputs), ("context", like.context)]:
        if absent := [channel for channel in needed if channel not in found]:
            raise _absent(data.table, absent[0], role)
    observed, inputs, context = (
        tuple(found[channel] for channel in group if channel in found)
        for group in (like.observed, like.inputs, like.context)
    )
    table, time = data.table, None
    if like.time is not None:
        time = found.get(like.time) or data.time
        if time is None:
            raise _absent(table, like.time, "time")
        _check_unit(table, time, like.time)
    elif columns.dt is None:
        raise DiscoverError(f"{table.label} gives no times, and the study has no --dt")
    choice = Roles(time, present(columns.run, table), observed, inputs, context, ())
    table, _ = as_levels(with_gaps(data, choice).table, (*observed, *inputs, *context))
    for role, headers in [("input", inputs), ("context", context)]:
        for header in headers:
            check_usable(table, header, role, data.lacking)
    timeline, _, _ = timeline_of(table, choice, columns, data.lacking)
    table = timeline.table

    def values(channels: Sequence[Channel]) -> dict[str, Floats]:
        return {channel.name: _numbers(table, found.get(channel)) for channel in channels}

    runs = timeline.runs(values(like.observed), values(like.inputs), {}, values(like.context))
    return reduce(unwrapped, (c for c in like.observed if c.turn), replace(like, runs=runs))


def _rows_like(source: Source, like: Dataset, columns: Columns, errors: bool) -> Dataset:
    """A table's rows. Only data that is to be scored must have every input."""
    names = [channel.name for channel in (*like.observed, *like.inputs)]
    text = {channel: name for channel, (name, _) in categories(like.inputs).items()}
    data = gather(*load([source]), columns, [*names, *text.values()])
    data = replace(data, table=with_indicators(data.table, like.inputs))
    found = _headers(data.table, [*like.observed, *like.inputs])
    absent = [channel for channel in like.inputs if channel not in found]
    if absent and (errors or len(absent) == len(like.inputs)):
        raise _absent(data.table, absent[0], "input")
    headers = tuple(found[channel] for channel in like.inputs if channel in found)
    if errors and like.runs[0].errors:
        chosen = columns if text else replace(columns, input=headers)
        return _conformed(read([source], chosen).dataset, like)
    named = (*columns.input, *columns.context) and headers
    table = as_levels(with_gaps(data, Roles(None, None, (), named, (), ())).table, named)[0]
    observed, inputs = (
        {channel.name: _numbers(table, found.get(channel)) for channel in group}
        for group in (like.observed, like.inputs)
    )
    return replace(like, runs=(Run(np.arange(float(len(table))), observed, inputs),))


def _conformed(dataset: Dataset, like: Dataset) -> Dataset:
    """Data of another layout must be read whole, and hold what the study's data does."""
    if dataset.layout != like.layout:
        raise DiscoverError(f"the study holds {like.layout}, but this is read as {dataset.layout}")
    for role in ("observed", "inputs", "context"):
        own = {channel.name: channel for channel in getattr(dataset, role)}
        for channel in getattr(like, role):
            if channel.name not in own:
                raise DiscoverError(f"the data lacks {quoted(channel.name)}, which the study has")
            if channel.kind == "symbol":
                dataset = _relabel(dataset, role, own[channel.name], channel)
        kept = [own[c.name] if c.shape else c for c in getattr(like, role)]
        dataset = replace(dataset, **{role: tuple(kept)})  # type: ignore[arg-type]
    for axis, other in zip(dataset.axes, like.axes, strict=False):
        same = len(axis.values) == len(other.values) and np.allclose(axis.values, other.values)
        if axis.kind != "objects" and not same:
            raise DiscoverError(f"{quoted(other.name)} must hold the same {other.kind} as before")
    return dataset


def _spelt_out(dataset: Dataset, own: Channel, wanted: Channel) -> Dataset:
    """A few words such as BA look like names, until the study's controls are known."""
    parts = [[label] if label in wanted.labels else list(label) for label in own.labels]
    codes, runs = [[*map(wanted.labels.index, each)] for each in parts], []
    for run in dataset.runs:
        rows = (row[~np.isnan(row)].astype(int) for row in run.inputs[own.name])
        words = pd.DataFrame([[code for part in row for code in codes[part]] for row in rows])
        runs.append(replace(run, inputs={**run.inputs, own.name: words.to_numpy(float)}))
    return replace(dataset, runs=tuple(runs))


def _relabel(dataset: Dataset, role: str, own: Channel, wanted: Channel) -> Dataset:
    if unknown := [label for label in own.labels if label not in wanted.labels]:
        if own.shape and set("".join(unknown)) <= set(wanted.labels):
            return _spelt_out(dataset, own, wanted)
        raise DiscoverError(
            f"{quoted(own.name)} holds {quoted(unknown[0])}, which the study never saw; "
            "start a new study on all of the data"
        )
    runs = []
    for run in dataset.runs:
        column = Column(getattr(run, role)[own.name], labels=own.labels)
        table = {**getattr(run, role), own.name: relabelled(column, wanted.labels).values}
        runs.append(replace(run, **{role: table}))  # type: ignore[arg-type]
    return replace(dataset, runs=tuple(runs))


def _headers(table: Table, channels: Sequence[Channel]) -> dict[Channel, str]:
    """Exact names are settled first, so that an absent 'X' does not claim the column of 'x'."""
    found = {channel: channel.name for channel in channels if channel.name in table.columns}
    for channel in channels:
        free = [header for header in table.columns if header not in found.values()]
        if channel not in found and (header := _closest(channel, free)):
            found[channel] = header
    for channel, header in found.items():
        _check_unit(table, header, channel)
    return found


def _closest(channel: Channel, headers: Collection[str]) -> str | None:
    for name in (channel.name, bare(channel.name), channel.symbol):
        if matches(name, headers):
            return match_one("the study's column", name, headers)
    return None


def _check_unit(table: Table, header: str, channel: Channel) -> None:
    if units_differ(unit := unit_of(table, header), channel.unit):
        raise DiscoverError(
            f"{table.label}: {quoted(header)} is in {unit}, but the study has it in "
            f"{channel.unit}; convert it"
        )


def _absent(table: Table, channel: Channel, role: str) -> DiscoverError:
    return DiscoverError(
        f"{table.label} has no column for the {role} {quoted(channel.name)}; "
        f"add it or rename one of {listed(table.columns)}"
    )


def _numbers(table: Table, header: str | None) -> Floats:
    if header is None:
        return np.full(len(table), np.nan)
    column = table.columns[header]
    if column.problem or column.kind != "number":
        check_usable(table, header, "observed", {})
    return column.values
