"""A table's columns of text, as inputs that are 1 in the rows with a label and 0 in the others."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Channel
from discover.reading.switches import levels
from discover.reading.table import Column, Table

MOST_LABELS, MOST_NAMED_LABELS, _FEWEST_ROWS = 6, 24, 3


def labels_of(column: Column, most: int = MOST_LABELS) -> tuple[str, ...]:
    """Its labels in order, if it sorts the rows into a few groups. Else none."""
    if column.kind != "text" or column.problem:
        return ()
    codes, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
    grouped = 2 <= len(codes) <= most and np.median(counts) >= _FEWEST_ROWS
    return tuple(sorted(column.labels[int(code)] for code in codes)) if grouped else ()


def _indicator(column: Column, label: str, known: Iterable[str]) -> Column:
    """It is empty where the label is none of the `known` ones."""
    own = [float(each == label) if each in known else np.nan for each in column.labels]
    return Column(np.array([*own, np.nan])[np.nan_to_num(column.values, nan=-1).astype(int)])


def indicators(name: str, column: Column, labels: tuple[str, ...]) -> dict[str, Column]:
    """One for each label, as `name=label`. Of two labels only the later, or the one that is on."""
    on = dict(zip(column.labels, levels(column) or (), strict=False))
    shown = labels if len(labels) > 2 else [max(labels, key=lambda own: (on.get(own, 0), own))]
    return {f"{name}={label}": _indicator(column, label, labels) for label in shown}


def categories(channels: Iterable[Channel]) -> Mapping[Channel, tuple[str, str]]:
    """The column and the label of each indicator among a table's inputs."""
    return {
        channel: (channel.name.removesuffix(f"={label}"), label)
        for channel in channels
        for label in sorted(channel.labels, key=len)
        if channel.name.endswith(f"={label}")
    }


def with_indicators(table: Table, channels: Iterable[Channel]) -> Table:
    """With those of a study's inputs that the table's text gives."""
    own = {
        channel.name: _indicator(table.columns[name], label, channel.labels)
        for channel, (name, label) in categories(channels).items()
        if name in table.columns and table.columns[name].kind == "text"
    }
    return replace(table, columns={**table.columns, **own})
