"""Trials of words of controls, each with the state before and after."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from discover.columns import Columns
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError
from discover.reading.layouts.special import (
    account,
    clock_of,
    is_signal,
    label_channel,
    placed,
    spellings,
)
from discover.reading.names import bare, named, symbols, unit_of
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.table import Column, Table, check_usable, listed, quoted

MOST_CONTROLS = 16
_WORD = "words?|controls?|actions?"
_SEPARATORS = re.compile(r"->|[\s,;>+→|/]")
_STAGE = re.compile(r"(?:(before|after)[ _.-]?(.+)|(.+?)[ _.-]?(before|after))", re.IGNORECASE)


def _stages(table: Table, lenient: bool) -> dict[str, dict[str, str]]:
    """For each quantity that has both, its column before and its column after.

    A request for a forecast need not hold the second.
    """
    found: dict[str, dict[str, str]] = {}
    matches = {n: match for n in table.columns if (match := _STAGE.fullmatch(bare(n)))}
    stems = spellings(match[2] or match[3] for match in matches.values())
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
    labels = ["" if label.casefold() == "none" else label for label in labels]
    words = [[part for part in _SEPARATORS.split(label) if part] for label in labels]
    if all(len(word) == 1 and word[0].isalpha() for word in words if word):
        text = "".join(part for word in words for part in word)
        if len(set(text)) <= max(sum(map(bool, words)), len(text) / 2 * text.isupper()):
            return [list("".join(word)) for word in words]
    spelt = spellings(part for word in words for part in word)
    return [[spelt[part] for part in word] for word in words]


def _are_trials(
    table: Table, word: str, stages: dict[str, dict[str, str]], choice: Roles, columns: Columns
) -> bool:
    """Two sensors, before and after a filter say, give signals. A trial starts anywhere, or
    where the last one ended."""
    afters = {pair["after"] for pair in stages.values()}
    if choice.time or columns.dt is not None or set(choice.observe) - afters or len(table) < 2:
        return False
    timed = clock_of(table, table.parts) is not None
    if named(_WORD, [word]) and not timed:
        return True
    pairs = [
        [table.columns.get(p[s], table.columns[p["before"]]).values for s in ("before", "after")]
        for p in stages.values()
    ]
    chained = all(np.mean(before[1:] == after[:-1]) > 0.8 for before, after in pairs)
    changes = np.mean(np.diff(table.columns[word].values) != 0) > 0.2
    fresh = not any(is_signal(before) for before, _ in pairs)
    return chained or (fresh and bool(changes or not timed))


def word_table(table: Table, choice: Roles, columns: Columns) -> Reading | None:
    """A row for each trial: the state before, the controls in their order, and the state after."""
    stages = _stages(table, columns.lenient)
    if choice.observe:
        stages = {stem: pair for stem, pair in stages.items() if pair["after"] in choice.observe}
    texts = [name for name, column in table.columns.items() if column.kind == "text"]
    word = next(iter([*choice.input, *named(_WORD, table.columns), *texts]), None)
    if not stages or word is None or word not in texts:
        return None
    if not (columns.layout or _are_trials(table, word, stages, choice, columns)):
        return None
    trials, skipped = placed(table, *(pair["before"] for pair in stages.values()))
    table = trials if len(trials) else table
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
        (run,), None, tuple(own), (label_channel(word, controls, (-1,)), *earlier), layout="words"
    )
    roles: dict[str | None, str] = {**dict.fromkeys(inputs, "input")}
    note = f"read as trials of words of the controls {listed(controls)}, applied from the left"
    return account(table, dataset, roles | dict.fromkeys(after, "observed"), note, columns, skipped)
