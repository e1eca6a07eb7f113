"""A plain table: a target column, and the columns that it may be a formula of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.categories import (
    MOST_LABELS,
    MOST_NAMED_LABELS,
    indicators,
    labels_of,
)
from discover.reading.layouts.special import groups_of, varies
from discover.reading.names import bare, match_one, named, symbols, unit_of
from discover.reading.options import Roles
from discover.reading.records import ColumnRole, Reading
from discover.reading.switches import as_levels
from discover.reading.table import MIN_ROWS, Table, check_usable, listed, quoted, row_notes
from discover.reading.times.clock import is_counter, named_time
from discover.reading.times.runs import group_rows

FEWEST_ROWS = 4
_ROW_NUMBER = r"|index|idx|row|s?no|nr|obs(ervation)?|serial|sample|case|unnamed\d*|column1"
_LABEL = (
    r"id|row(names?|id|number)|(run|trial|rep|replicate|repeat|subject|participant|patient|animal|"
    r"individual|specimen|experiment|batch|plate)(id|no|nr|number)?|(sample|case)(id|no|nr|number)"
)
_BAR = r"(err(or)?s?|unc(ertainty)?|std|sd|sem|sigma|σ|±)"


def _is_bar(name: str, owners: Sequence[str], table: Table) -> bool:
    """Whether a column is called the error of one of these. 'dx' or 'sigma' may be a variable."""
    stems, column = "|".join(re.escape(bare(owner)) for owner in owners), table.columns[name]
    called = re.fullmatch(rf"({stems})[ _.-]?(?i:{_BAR})|(?i:{_BAR})[ _.-]?({stems})", bare(name))
    return bool(owners and called and column.kind == "number" and not (column.values < 0).any())


def _target(table: Table, choice: Roles, columns: Columns) -> str:
    if choice.time or columns.dt is not None:
        raise DiscoverError("a table has no clock; leave out --time and --dt, or else --target")
    targets = [match_one("--target", columns.target, table.columns)] if columns.target else []
    if len(targets := list(dict.fromkeys([*targets, *choice.observe]))) != 1:
        raise DiscoverError(
            f"name a table's one target with --target, among {listed(targets or table.columns)}"
        )
    if role := dict(choice.roles()).get(targets[0], "observed").removeprefix("observed"):
        raise DiscoverError(
            f"{quoted(targets[0])} is named as both target and {role}; give it one role"
        )
    return targets[0]


def _unusable(table: Table, names: list[str], target: str) -> Iterator[tuple[str, str]]:
    """The columns that are no inputs unless they are named, each with the reason."""
    measured = ~np.isnan(table.columns[target].values)
    for name in names:
        column = table.columns[name]
        if len(names) > 1 and named(_LABEL, [name]) and not (column.values % 1 > 0).any():
            yield name, "it labels the rows"
        elif column.kind != "number" and not labels_of(column):
            yield name, "it holds neither numbers nor a few groups"
        elif not varies(column):
            yield name, "it does not vary"
        elif np.isnan(column.values[measured]).mean() > 0.5 and not column.problem:
            yield name, "most of its rows are empty"
        elif (
            len(names) > 1 and named(_ROW_NUMBER, [name]) and is_counter(column.values, table.parts)
        ):
            yield name, "it numbers the rows"
        elif _is_bar(name, names, table):
            yield name, "it holds an input's error bars, which are not used"


def _ask_if_short(table: Table, choice: Roles, columns: Columns) -> None:
    """Rows that are too few for any other layout may still hold a formula."""
    timed = choice.time or columns.dt is not None or named_time(table, table.parts, ())
    if FEWEST_ROWS <= len(table) < MIN_ROWS and len(table.columns) > 1 and not timed:
        raise DiscoverError(
            f"{table.label} has {len(table)} rows and no time column; name the column to find as a "
            f"formula with --target, among {listed(table.columns)}"
        )


def plain_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    if columns.layout != "table":
        _ask_if_short(table, choice, columns)
        return None
    target, given = _target(table, choice, columns), [*choice.input, *choice.context]
    table, notes = as_levels(table, given)
    others = [name for name in table.columns if name not in (target, *dict(choice.roles()))]
    likely = [
        n for n in others if _is_bar(n, [target], table) or named("err(or)?|uncertainty", [n])
    ]
    if len(bars := list(choice.error) or likely[:1]) > 1:
        raise DiscoverError(
            f"--error takes the target's one column of error bars, not {listed(bars)}"
        )
    others = [name for name in others if name not in bars]
    reasons = dict.fromkeys(others, "not named by --input")
    if not choice.input:
        reasons = dict(_unusable(table, others, target))
    sources = [name for name in table.columns if name in (*given, *others) and name not in reasons]
    headers, inputs, labels = list(table.columns), list[str](), dict[str, tuple[str, ...]]()
    for name in sources:
        column = table.columns[name]
        known = labels_of(column, MOST_NAMED_LABELS if name in given else MOST_LABELS)
        if split := indicators(name, column, known) if known else {}:
            table = replace(table, columns={**table.columns, **split})
            labels |= dict.fromkeys(split, known)
            notes.append(f"{quoted(name)} was read as {listed(split)}: 1 where that holds, else 0")
        inputs += split or [name]
    for name, role in {
        target: "target",
        **dict.fromkeys(inputs, "input"),
        **dict.fromkeys(bars, "error"),
    }.items():
        check_usable(table, name, role, {})
    if not inputs:
        raise DiscoverError(
            f"{table.label} has no column of numbers that varies, beside {quoted(target)}"
        )
    table, groups, said = group_rows(table, choice.run)
    values = {name: table.columns[name].values for name in (target, *inputs)}
    whole = Run(
        np.arange(float(len(table))), {target: values[target]},
        {name: values[name] for name in inputs},
        {target: np.abs(table.columns[bars[0]].values)} if bars else {},
    )  # fmt: skip
    filled = np.isfinite(values[target]) & np.isfinite([values[n] for n in inputs]).any(axis=0)
    measured = values[target][filled]
    if ((rows := len(measured)) < FEWEST_ROWS or not np.ptp(measured)) and not columns.lenient:
        raise DiscoverError(
            f"{table.label} has {rows} complete rows; a formula takes {FEWEST_ROWS} or more, "
            f"in which {quoted(target)} varies"
        )
    own = {
        n: Channel(n, s, "" if n in labels else unit_of(table, n), labels=labels.get(n, ()))
        for n, s in symbols([*values], clocked=False).items()
    }
    runs = tuple(whole.take(part) for part in groups_of(groups))
    dataset = Dataset(runs, None, (own[target],), tuple(own[n] for n in inputs), layout="table")
    roles = {choice.run: "run", target: "observed"} | dict.fromkeys(bars, "error")
    roles |= dict.fromkeys(sources, "input")
    account = tuple(
        ColumnRole(name, roles.get(name, "set aside"), unit_of(table, name), reasons.get(name, ""))
        for name in headers
    )
    if bars and not choice.error:
        notes.append(f"{listed(bars)} was taken as the error bars of {quoted(target)}")
    notes += row_notes(table, ~filled & table.filled(), "skipped {}, with an empty cell")
    gap = "skipped {}, with an empty cell, unless the formula does without that column"
    notes += row_notes(table, filled & ~whole.complete, gap)
    return Reading(dataset, account, (*notes, *said), None)
