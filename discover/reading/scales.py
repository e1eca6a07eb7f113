"""A table of couplings against a scale, in any order and with repeats."""

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.grammar.errors import DiscoverError
from discover.reading.names import match_one, unit_of
from discover.reading.options import Choice
from discover.reading.records import Reading
from discover.reading.runs import group_rows
from discover.reading.special import account, channels, clock_of, groups_of, named, numeric
from discover.reading.table import Table, check_usable, listed, quoted

_SCALE = r"q|mu|μ|lambda|λ|(energy|length|momentum)?scale|cutoff|energy|sqrts|ecm|resolution|block(size)?"
_ERROR = r".*(err(or)?s?|sigma|σ|unc(ertainty)?|std|sd)(up|down|plus|minus|hi|lo|high|low)?|err.*"


def _scale(table: Table, choice: Choice, columns: Columns) -> str | None:
    """The column that is named as one, or that is called like one in a table with no clock."""
    if columns.scale:
        return match_one("--scale", columns.scale, table.columns)
    if columns.dt is not None:
        return None
    if choice.time:
        found = named(table, _SCALE, [choice.time])
    elif clock_of(table, table.parts, choice.context):
        return None
    else:
        taken = (*choice.observe, *choice.input, *choice.error, choice.run)
        found = named(table, _SCALE, numeric(table, taken))
        if not found and len(choice.context) == 1 and choice.run is None:  # a row for each setting
            values = table.columns[choice.context[0]].values
            found = list(choice.context) * (len(np.unique(values)) > len(values) / 4)
    positive = found and not (table.columns[found[0]].values <= 0).any()
    return found[0] if positive else None


def _bars(table: Table, choice: Choice, observed: list[str], bars: list[str]) -> dict[str, Floats]:
    """One column for each coupling in order, or for a single one its two sides, averaged."""
    if len(bars) != len(observed) and not (len(observed) == 1 and len(bars) == 2):
        if bars:
            raise DiscoverError(
                f"it is unclear which of {listed(observed)} the error bars {listed(bars)} belong "
                "to; name them in the same order with --observe and --error"
            )
        return {}
    sizes = np.abs([table.columns[name].values for name in bars])
    return dict(
        zip(observed, sizes.reshape(len(observed), -1, len(table)).mean(axis=1), strict=True)
    )


def scale_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    if (scale := _scale(table, choice, columns)) is None:
        return None
    if choice.input or set(choice.context) - {scale}:
        raise DiscoverError(f"a table over the scale {quoted(scale)} takes no --input or --context")
    run = choice.run or next(iter(named(table, "run")), None)
    others = numeric(table, (scale, run, *choice.observe, *choice.error))
    bars = list(choice.error) or named(table, _ERROR, others)
    observed = list(choice.observe) or [name for name in others if name not in bars]
    if not observed:
        raise DiscoverError(
            f"{table.label} has no coupling beside the scale; name it with --observe"
        )
    for name in (scale, *observed, *bars):
        check_usable(table, name, "scale" if name == scale else "observed", {})
    if (flawed := table.columns[scale].values <= 0).any():
        raise DiscoverError(f"{table.where(int(flawed.argmax()))}: a scale must be above zero")
    table, groups, _ = group_rows(table.take(~np.isnan(table.columns[scale].values)), run)
    values = {name: table.columns[name].values for name in observed}
    errors = _bars(table, choice, observed, bars)
    whole = Run(np.log(table.columns[scale].values), values, errors=errors)
    order = (whole.times, *values.values())[::-1]
    runs = (
        whole.take(rows[np.lexsort([key[rows] for key in order])]) for rows in groups_of(groups)
    )
    dataset = Dataset(
        tuple(runs), Channel(scale, "t", unit_of(table, scale)),
        tuple(channels(table, observed).values()), layout="scale",
    )  # fmt: skip
    roles = {scale: "scale", run: "run"} | dict.fromkeys(bars, "error")
    note = f"read as couplings against the scale {quoted(scale)}, in its order"
    return account(table, dataset, roles | dict.fromkeys(observed, "observed"), note, columns)
