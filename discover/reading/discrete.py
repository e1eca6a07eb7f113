"""Tables of labels: a sequence of symbols, counts of outcomes, and words of controls."""

import re
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.grammar.errors import DiscoverError
from discover.reading.clock import is_counter
from discover.reading.names import bare, match_one, symbols, unit_of
from discover.reading.options import Choice
from discover.reading.records import Reading
from discover.reading.runs import group_rows
from discover.reading.special import account, clock_of, groups_of, labelled, named
from discover.reading.table import Table, check_usable, listed, quoted

MOST_SYMBOLS = 32
MOST_CONTROLS = 16
_FEW_SYMBOLS, _TIMED_SYMBOLS = 6, 100
_STAGE = re.compile(r"(?:(before|after)[ _.-]?(.+)|(.+?)[ _.-]?(before|after))", re.IGNORECASE)


def is_count(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and known.min() >= 0 and not (known % 1).any())


def _label_channel(name: str, labels: tuple[str, ...], shape: tuple[int, ...] = ()) -> Channel:
    return Channel(name, symbols([name])[name], kind="symbol", shape=shape, labels=labels)


def _symbol_column(table: Table, choice: Choice, columns: Columns) -> str | None:
    """The only column beside a clock, if it holds text or leaps about among a few whole numbers."""
    if columns.symbols:
        return match_one("--symbols", columns.symbols, table.columns)
    if choice.input or choice.context:
        return None
    time = choice.time or clock_of(table, table.parts)
    others = list(choice.observe) or [
        name
        for name, column in table.columns.items()
        if name not in (time, choice.run) and not is_counter(column.values, table.parts)
    ]
    if len(others) != 1 or (column := table.columns[others[0]]).problem or column.is_stamp:
        return None
    values = column.values[~np.isnan(column.values)]
    kinds = len(np.unique(values))
    if kinds < 2 or len(values) < 4 * kinds:
        return None
    if column.kind == "text":
        return others[0] if kinds <= MOST_SYMBOLS else None
    if kinds > _FEW_SYMBOLS or (values % 1).any():
        return None
    leaps = np.mean(np.diff(values) ** 2) > values.var() * (0.1 if kinds == 2 else 1)
    unclocked = time is None and columns.dt is None
    return others[0] if unclocked or (leaps and len(values) >= _TIMED_SYMBOLS) else None


def symbol_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    if (name := _symbol_column(table, choice, columns)) is None:
        return None
    table, groups, _ = group_rows(table.take(table.filled()), choice.run)
    values, labels = labelled(table, name)
    if not (1 - columns.lenient) < len(labels) <= MOST_SYMBOLS:
        raise DiscoverError(
            f"{quoted(name)} has {len(labels)} different values; symbols must be 2 to {MOST_SYMBOLS}"
        )
    runs = (Run(np.arange(float(len(rows))), {name: values[rows]}) for rows in groups_of(groups))
    dataset = Dataset(tuple(runs), None, (_label_channel(name, labels),), layout="symbols")
    note = f"read as a sequence of the symbols {listed(labels)}, in the order of the rows"
    return account(table, dataset, {name: "observed", choice.run: "run"}, note, columns)


def outcome_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    """Counts by preparation and measurement: a column for each outcome, or a row for each."""
    keys = [*named(table, "prep.*")[:1], *named(table, "meas.*|setting|basis")[:1]]
    if len(keys) < 2 or choice.time or columns.dt is not None or clock_of(table, table.parts, keys):
        return None
    table = table.take(table.filled())
    keys += named(table, "outcome|result")[:1]
    tallies = list(choice.observe) or [
        n for n, c in table.columns.items() if n not in keys and c.kind == "number"
        if not named(table, "total|shots|trials", [n])
    ]  # fmt: skip
    if len(keys) == 3 and len(tallies) > 1:
        tallies = named(table, "counts?|n|number", tallies)[:1] or tallies
    if (len(tallies) > 1) == (len(keys) == 3):
        raise DiscoverError(
            "a table of outcomes needs a column of counts for each outcome, or the columns "
            "'outcome' and 'count'; name the counts with --observe"
        )
    for name in (*keys, *tallies):
        check_usable(table, name, "run" if name in keys else "observed", {})
        values = table.columns[name].values
        flawed = np.isnan(values) | ((values < 0) | (values % 1 != 0)) * (name in tallies)
        if flawed.any():
            what = "a label" if name in keys else "a whole number from 0 up"
            raise DiscoverError(f"{table.where(int(flawed.argmax()))}: {quoted(name)} needs {what}")
    codes, labels = zip(*(labelled(table, name) for name in keys), strict=True)
    outcomes = labels[2] if len(keys) == 3 else tuple(tallies)
    counts = np.zeros((len(labels[0]), len(labels[1]), len(outcomes)))
    added = np.column_stack([table.columns[n].values for n in tallies] or [np.ones(len(table))])
    np.add.at(counts, tuple(c.astype(int) for c in codes), added[:, 0] if codes[2:] else added)
    first, second = np.nonzero(counts.sum(axis=2))
    # Along diagonals, so that sealing a stretch of rows takes no preparation or measurement whole.
    order = np.lexsort((first, (second - first) % len(labels[1])))
    first, second = first[order], second[order]
    cells = {keys[0]: first.astype(np.float64), keys[1]: second.astype(np.float64)}
    run = Run(np.arange(float(len(first))), {"counts": counts[first, second]}, cells)
    tally = Channel("counts", "counts", kind="count", shape=(len(outcomes),), labels=outcomes)
    inputs = tuple(map(_label_channel, keys[:2], labels))
    roles: dict[str | None, str] = {**dict.fromkeys(keys, "input")}
    roles |= dict.fromkeys((*keys[2:], *tallies), "observed")
    note = f"read as counts of {len(outcomes)} outcomes, by {listed(keys[:2])}"
    return account(
        table, Dataset((run,), None, (tally,), inputs, layout="counts"), roles, note, columns
    )


def _stages(table: Table) -> dict[str, dict[str, str]]:
    """For each quantity that has both, its column before and its column after."""
    found: dict[str, dict[str, str]] = {}
    for name in table.columns:
        if match := _STAGE.fullmatch(bare(name)):
            found.setdefault(match[2] or match[3], {})[(match[1] or match[4]).lower()] = name
    return {stem: pair for stem, pair in found.items() if len(pair) == 2}


def word_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    """A row for each trial: the state before, the controls in their order, and the state after."""
    stages = _stages(table)
    texts = [name for name, column in table.columns.items() if column.kind == "text"]
    word = next(iter(choice.input or named(table, "words?|controls?|actions?") or texts), None)
    if not stages or word is None or word not in texts:
        return None
    table = table.take(table.filled())
    spelt = [re.findall(r"[^\s,;>+→]+", label) for label in table.columns[word].labels]
    if all(len(parts) == 1 and parts[0].isupper() for parts in spelt):
        spelt = [list(parts[0]) for parts in spelt]  # as in ABA
    controls = tuple(sorted({part for parts in spelt for part in parts}))
    if len(controls) > MOST_CONTROLS:
        raise DiscoverError(
            f"{quoted(word)} names {len(controls)} controls, and at most {MOST_CONTROLS} are "
            "allowed; part the controls of a word by spaces"
        )
    words = np.full((len(spelt) + 1, max(map(len, spelt))), np.nan)
    for row, parts in zip(words, spelt, strict=False):
        row[: len(parts)] = [controls.index(part) for part in parts]
    for name in (name for pair in stages.values() for name in pair.values()):
        if not columns.lenient:
            check_usable(table, name, "observed", {})
    before, after = ([pair[stage] for pair in stages.values()] for stage in ("before", "after"))
    values = {name: table.columns[name].values for name in (*before, *after)}
    chosen = words[np.nan_to_num(table.columns[word].values, nan=-1).astype(int)]
    inputs = {word: chosen} | {name: values[name] for name in before}
    run = Run(np.arange(float(len(table))), {name: values[name] for name in after}, inputs)
    short = symbols(list(stages))
    own = [
        Channel(p["after"], short[stem], unit_of(table, p["after"])) for stem, p in stages.items()
    ]
    earlier = (replace(c, name=n, symbol=f"{c.symbol}_0") for c, n in zip(own, before, strict=True))
    dataset = Dataset(
        (run,), None, tuple(own), (_label_channel(word, controls, (-1,)), *earlier), layout="words"
    )
    roles: dict[str | None, str] = {**dict.fromkeys(inputs, "input")}
    note = f"read as trials of words of the controls {listed(controls)}, applied from the left"
    return account(table, dataset, roles | dict.fromkeys(after, "observed"), note, columns)
