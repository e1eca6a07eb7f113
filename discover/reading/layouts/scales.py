"""A table of couplings against a scale, in any order and with repeats."""

import re

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.special import (
    account,
    channels,
    clock_of,
    groups_of,
    is_signal,
    numeric,
    placed,
    run_of,
)
from discover.reading.names import bare, folded, match_one, named, unit_of
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.table import Table, check_usable, listed, quoted
from discover.reading.times.clock import is_counter, is_even, rises
from discover.reading.times.runs import group_rows

_SCALE = (
    r"q|mu|μ|lambda|λ|(energy|length|momentum)?scale|cutoff|energy|sqrts|ecm|resolution"
    r"|block(size)?"
)
_STEP = r"frames?|steps?|iter(ation)?|ticks?|samples?|generation|epoch|cycle|tau|τ"
_SPELT_SCALES = ("√s", "Q^2", "Q²")
_BEFORE, _AFTER = r"d|δ|delta|err(or)?|sigma|σ", r"err|unc|sigma|σ|std|sd|stat|sys|±"
_SOURCE = r"stat(istical)?|sys(t|tematic)?"
_ERROR = (
    rf"err.*|.*(err(or)?s?|sigma|σ|unc(ertainty)?|std|sd|{_SOURCE})"
    "(up|down|plus|minus|hi|lo|high|low)?"
)


def _scales(table: Table, among: list[str]) -> list[str]:
    return named(_SCALE, among) or [n for n in among if bare(n) in _SPELT_SCALES]


def _scale(table: Table, choice: Roles, columns: Columns) -> str | None:
    """The column that is named as one, or is called like one and was set, not recorded."""
    if columns.scale:
        return match_one("--scale", columns.scale, table.columns)
    taken = (*choice.observe, *choice.input, *choice.error, run_of(table, choice.run))
    free = numeric(table, taken)
    if columns.layout:
        free = [name for name in free if not is_counter(table.columns[name].values, table.parts)]
        likely = [*choice.context, *_scales(table, numeric(table, taken)), *free]
        return choice.time or next(iter(likely), None)
    if choice.time or columns.dt is not None or clock_of(table, table.parts, choice.context):
        return None
    found = _scales(table, free)
    if not found and len(choice.context) == 1 and choice.run is None:  # a row for each setting
        values = table.columns[choice.context[0]].values
        found = list(choice.context) * (len(np.unique(values)) > len(values) / 4)
    if not found or choice.input or (table.columns[found[0]].values <= 0).any():
        return None
    others = [name for name in free if name != found[0]]
    return None if _recorded(table, found[0], others) else found[0]


def _recorded(table: Table, name: str, others: list[str]) -> bool:
    """Whether it wanders as a signal does, or another column keeps the time."""
    values = table.columns[name].values
    steps = np.diff(values[~np.isnan(values)])
    turns = min(np.mean(steps > 0), np.mean(steps < 0)) if len(steps) else 0
    if len(values) > 30 and is_signal(values) and turns > 0.15:
        return True
    if len(np.unique(values)) < 0.6 * len(values):
        return False
    even = rises(values, table.parts) and any(
        is_even(each, table.parts) for each in (values, np.log(values))
    )
    for other in others:
        own = table.columns[other].values
        if not (np.diff(own) > 0)[np.diff(table.parts) == 0].all():
            continue
        if named(_STEP, [other]):
            return True
        if is_counter(own, table.parts):
            steady = turns == 0 or not is_signal(values)
        else:  # a coupling that rises evenly has noise, and a clock has none
            steady = even or (turns == 0 and np.ptp(np.diff(own)) > 0.05 * np.median(np.diff(own)))
        if not steady:
            return True
    return False


def _belongs(bar: str, owner: str) -> bool:
    """Whether a header is the other's with a word added, as in 'Q error' or 'dQ'."""
    own, name = folded(bare(bar)), re.escape(folded(bare(owner)))
    return re.fullmatch(rf"({_BEFORE})[_.-]?{name}|{name}[_.-]?({_AFTER}).*", own) is not None


def _sorted(
    table: Table, choice: Roles, scale: str, run: str | None
) -> tuple[list[str], list[str]]:
    """The couplings, and the error bars. A row counter and the scale's own bars are neither."""
    taken = (scale, run, *choice.observe, *choice.error)
    others = [
        name for name, column in table.columns.items()
        if name not in taken and column.kind == "number" and not _belongs(name, scale)
        if column.problem or np.nan_to_num(column.values).any()
        if not is_counter(column.values, table.parts)
    ]  # fmt: skip
    bars = [
        name for name in others
        if named(_ERROR, [name]) or re.search(r"±|\+/?-", name)
        or any(_belongs(name, other) for other in (*others, *choice.observe))
    ]  # fmt: skip
    varied = [name for name in numeric(table, ()) if name in others]
    observed = list(choice.observe) or [name for name in varied if name not in bars] or others[:1]
    strangers = [name for name in others if name not in (*observed, *bars)]
    own = [b for b in bars if b not in observed and not any(_belongs(b, n) for n in strangers)]
    return observed, list(choice.error) or own


def _bars(table: Table, observed: list[str], bars: list[str], ordered: bool) -> dict[str, Floats]:
    """A bar's two sides are averaged, and statistical and systematic ones add in quadrature."""
    owners = {bar: next((n for n in observed if _belongs(bar, n)), None) for bar in bars}
    if len(bars) == len(observed) and (ordered or None in owners.values()):
        owners = dict(zip(bars, observed, strict=True))
    elif len(observed) == 1:
        owners = dict.fromkeys(bars, observed[0])
    errors = {}
    for name in dict.fromkeys(owners.values()):
        sources = dict[object, list[Floats]]()
        for bar in (bar for bar in bars if owners[bar] == name):
            source = re.search("stat|sys", bar.casefold())
            sources.setdefault(source and source[0], []).append(np.abs(table.columns[bar].values))
        if name is None or max(map(len, sources.values())) > 2:
            raise DiscoverError(
                f"it is unclear which of {listed(observed)} the error bars {listed(bars)} belong "
                "to; name them in the same order with --observe and --error"
            )
        errors[name] = np.linalg.norm([np.mean(s, axis=0) for s in sources.values()], axis=0)
    return errors


def scale_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    if (scale := _scale(table, choice, columns)) is None:
        return None
    if choice.input or set(choice.context) - {scale}:
        raise DiscoverError(f"a table over the scale {quoted(scale)} takes no --input or --context")
    run = run_of(table, choice.run)
    observed, bars = _sorted(table, choice, scale, run)
    if not observed:
        raise DiscoverError(
            f"{table.label} has no coupling beside the scale; name it with --observe"
        )
    for name in (scale, *observed, *bars):
        check_usable(table, name, "scale" if name == scale else "observed", {})
    if (flawed := table.columns[scale].values <= 0).any():
        raise DiscoverError(f"{table.where(int(flawed.argmax()))}: a scale must be above zero")
    table, skipped = placed(table, scale)
    table, groups, said = group_rows(table, run)
    values = {name: table.columns[name].values for name in observed}
    errors = _bars(table, observed, bars, bool(choice.error))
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
    note += "" if columns.layout else "; if it is a time series, give --layout series"
    roles |= dict.fromkeys(observed, "observed")
    return account(table, dataset, roles, note, columns, skipped + said)
