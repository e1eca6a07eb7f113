"""Tables of labels: a sequence of symbols, counts of outcomes, and words of controls."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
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
from discover.reading.table import Column, Table, check_usable, listed, quoted

MOST_SYMBOLS = 32
MOST_CONTROLS = 16
MOST_SETTINGS, MOST_CELLS = 64, 10_000
_FEW_SYMBOLS, _TIMED_SYMBOLS = 6, 100
_SEPARATORS = re.compile(r"->|[\s,;>+→|/]")
_TOTALS, _REMARKS = "totals?|shots|trials", "(remark|note|comment)s?"
_STAGE = re.compile(r"(?:(before|after)[ _.-]?(.+)|(.+?)[ _.-]?(before|after))", re.IGNORECASE)


def is_count(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and known.min() >= 0 and not (known % 1).any())


def _label_channel(name: str, labels: tuple[str, ...], shape: tuple[int, ...] = ()) -> Channel:
    return Channel(name, symbols([name])[name], kind="symbol", shape=shape, labels=labels)


def _spellings(labels: Iterable[str]) -> dict[str, str]:
    """Names that differ only in case get the commonest spelling. Single letters stay apart."""
    common = [label for label, _ in Counter(labels).most_common()]
    first = {label.casefold(): label for label in reversed(common)}
    return {label: first[label.casefold()] if len(label) > 1 else label for label in common}


def _labelled(table: Table, name: str) -> tuple[Floats, tuple[str, ...]]:
    values, labels = labelled(table, name)
    known = ~np.isnan(values)
    spelt = _spellings(labels[code] for code in values[known].astype(int).tolist())
    kept = tuple(label for label in labels if spelt[label] == label)
    places = {label: place for place, label in enumerate(kept)}
    values[known] = np.array([places[spelt[label]] for label in labels])[values[known].astype(int)]
    return values, kept


def _symbol_column(table: Table, choice: Choice, columns: Columns) -> str | None:
    """The only column beside a clock, if it holds text or leaps about among a few whole numbers."""
    if columns.symbols:
        return match_one("--symbols", columns.symbols, table.columns)
    if choice.input or choice.context:
        return None
    time = choice.time or clock_of(table, table.parts)
    taken = (time, choice.run, *named(table, _REMARKS))
    others = list(choice.observe) or [
        name
        for name, column in table.columns.items()
        if name not in taken and not is_counter(column.values, table.parts)
        if column.problem or len(np.unique(column.values[~np.isnan(column.values)])) > 1
    ]
    if len(others) != 1 or (column := table.columns[others[0]]).problem or column.is_stamp:
        return None
    values = column.values[~np.isnan(column.values)]
    kinds = len(np.unique(values))
    if kinds < 2 or len(values) < 4 * kinds:
        return None
    if column.kind == "text":
        return others[0] if kinds <= MOST_SYMBOLS else None
    if kinds > _FEW_SYMBOLS or (values % 1).any() or choice.time or columns.dt is not None:
        return None
    leaps = np.mean(np.diff(values) ** 2) > values.var() * (0.1 if kinds == 2 else 1)
    return others[0] if time is None or (leaps and len(values) >= _TIMED_SYMBOLS) else None


def symbol_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    if (name := _symbol_column(table, choice, columns)) is None:
        return None
    table, groups, _ = group_rows(table.take(table.filled()), choice.run)
    values, labels = _labelled(table, name)
    if not (1 - columns.lenient) < len(labels) <= MOST_SYMBOLS:
        raise DiscoverError(
            f"a sequence has 2 to {MOST_SYMBOLS} different symbols, and {quoted(name)} has "
            f"{len(labels)}"
        )
    runs = (Run(np.arange(float(len(rows))), {name: values[rows]}) for rows in groups_of(groups))
    dataset = Dataset(tuple(runs), None, (_label_channel(name, labels),), layout="symbols")
    note = f"read as a sequence of the symbols {listed(labels)}, in the order of the rows"
    return account(table, dataset, {name: "observed", choice.run: "run"}, note, columns)


def _tallies(table: Table, keys: Sequence[str], choice: Choice) -> list[str]:
    """The columns of counts. Where a column names the outcome there is one, or a row is a shot."""
    numbers = list(choice.observe) or [
        name
        for name, column in table.columns.items()
        if name not in keys and (column.kind == "number" or column.problem)
        if not is_counter(column.values, table.parts)
    ]
    totals = named(table, _TOTALS, numbers)
    found = [name for name in numbers if name not in totals]
    if len(keys) == 3:
        found = named(table, "counts?|n|number", found)[:1] or found or totals
    elif len(found) == 1:
        found += named(table, _TOTALS)[:1]
    if (len(found) > 1) == (len(keys) == 3):
        raise DiscoverError(
            "a table of outcomes needs a column of counts for each outcome, or the columns "
            "'outcome' and 'count'; name the counts with --observe"
        )
    return found


def outcome_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    """Counts by preparation and measurement: a column for each outcome, or a row for each."""
    keys = [*named(table, "prep.*")[:1], *named(table, "meas.*|setting|basis")[:1]]
    if len(keys) < 2 or choice.time or columns.dt is not None or clock_of(table, table.parts, keys):
        return None
    table = table.take(table.filled())
    keys += named(table, "outcome|result")[:1]
    tallies = _tallies(table, keys, choice)
    for name in (*keys, *tallies):
        check_usable(table, name, "run" if name in keys else "observed", {})
        values = table.columns[name].values
        flawed = np.isnan(values) | ((values < 0) | (values % 1 != 0)) * (name in tallies)
        if flawed.any():
            what = "a label" if name in keys else "a whole number from 0 up"
            raise DiscoverError(f"{table.where(int(flawed.argmax()))}: {quoted(name)} needs {what}")
    codes, labels = zip(*(_labelled(table, name) for name in keys), strict=True)
    outcomes = labels[2] if len(keys) == 3 else tuple(tallies)
    added = np.column_stack([table.columns[n].values for n in tallies] or [np.ones(len(table))])
    if len(keys) == 2 and named(table, _TOTALS, tallies[1:]):  # one outcome, and the shots
        added[:, 1], outcomes = added[:, 1] - added[:, 0], (tallies[0], f"not {tallies[0]}")
        if added.min() < 0:
            where = table.where(int(added[:, 1].argmin()))
            raise DiscoverError(f"{where}: {quoted(tallies[0])} exceeds {quoted(tallies[1])}")
    shape = (len(labels[0]), len(labels[1]), len(outcomes))
    if max(shape) > MOST_SETTINGS or shape[2] < 2 or math.prod(shape) > MOST_CELLS:
        raise DiscoverError(
            f"this table has {' × '.join(map(str, shape))} preparations, measurements and "
            f"outcomes; it needs 2 outcomes, at most {MOST_SETTINGS} of each, and at most "
            f"{MOST_CELLS:,} counts in all"
        )
    counts = np.zeros(shape)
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


def _stages(table: Table, lenient: bool) -> dict[str, dict[str, str]]:
    """For each quantity that has both, its column before and its column after.

    A request for a forecast need not hold the second.
    """
    found: dict[str, dict[str, str]] = {}
    matches = {n: match for n in table.columns if (match := _STAGE.fullmatch(bare(n)))}
    stems = _spellings(match[2] or match[3] for match in matches.values())
    for name, match in matches.items():
        stem = stems[match[2] or match[3]]
        found.setdefault(stem, {})[(match[1] or match[4]).lower()] = name
    for pair in found.values() if lenient else ():
        if "after" not in pair:
            pair["after"] = pair["before"]
            for case in (str.lower, str.title, str.upper):
                pair["after"] = pair["after"].replace(case("before"), case("after"))
    return {stem: pair for stem, pair in found.items() if len(pair) == 2}


def _words(labels: Sequence[str]) -> list[list[str]]:
    """Each label's controls. Few letters in many orders, as in ABA, need no separator."""
    words = [[part for part in _SEPARATORS.split(label) if part] for label in labels]
    if all(len(word) == 1 and word[0].isalpha() for word in words):
        text = "".join(word[0] for word in words)
        if len(set(text)) <= max(len(words), len(text) / 2 * text.isupper()):
            return [list(word[0]) for word in words]
    spelt = _spellings(part for word in words for part in word)
    return [[spelt[part] for part in word] for word in words]


def word_table(table: Table, choice: Choice, columns: Columns) -> Reading | None:
    """A row for each trial: the state before, the controls in their order, and the state after."""
    stages = _stages(table, columns.lenient)
    texts = [name for name, column in table.columns.items() if column.kind == "text"]
    word = next(iter(choice.input or named(table, "words?|controls?|actions?") or texts), None)
    if not stages or word is None or word not in texts:
        return None
    starts = np.array([table.columns[pair["before"]].values for pair in stages.values()])
    table = table.take(~np.isnan(starts).all(axis=0) | np.isnan(starts).all())
    column = table.columns[word]
    used = np.unique(column.values[~np.isnan(column.values)])
    spelt = _words([column.labels[int(code)] for code in used])
    controls = tuple(sorted({part for parts in spelt for part in parts}))
    if not 0 < len(controls) <= MOST_CONTROLS:
        raise DiscoverError(
            f"{quoted(word)} names {len(controls)} controls, and 1 to {MOST_CONTROLS} are "
            "allowed; part the controls of a word by spaces"
        )
    words = np.full((len(spelt) + 1, max(map(len, spelt))), np.nan)
    for row, parts in zip(words, spelt, strict=False):
        row[: len(parts)] = [controls.index(part) for part in parts]
    before, after = ([pair[stage] for pair in stages.values()] for stage in ("before", "after"))
    for name in before if columns.lenient else (*before, *after):
        check_usable(table, name, "observed", {})
    blank = Column(np.full(len(table), np.nan))
    values = {name: table.columns.get(name, blank).values for name in (*before, *after)}
    chosen = words[np.searchsorted(used, column.values)]  # NaN sorts last, to the empty word
    inputs = {word: chosen} | {name: values[name] for name in before}
    run = Run(np.arange(float(len(table))), {name: values[name] for name in after}, inputs)
    short = symbols(list(stages))
    own = [
        Channel(p["after"], short[stem], unit_of(table, p["before"])) for stem, p in stages.items()
    ]
    earlier = (replace(c, name=n, symbol=f"{c.symbol}_0") for c, n in zip(own, before, strict=True))
    dataset = Dataset(
        (run,), None, tuple(own), (_label_channel(word, controls, (-1,)), *earlier), layout="words"
    )
    roles: dict[str | None, str] = {**dict.fromkeys(inputs, "input")}
    note = f"read as trials of words of the controls {listed(controls)}, applied from the left"
    return account(table, dataset, roles | dict.fromkeys(after, "observed"), note, columns)
