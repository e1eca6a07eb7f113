"""`simulate` for laws without states, and the questions that no law can answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Channel, Dataset
from discover.evaluators.direct import DirectScorer, Request
from discover.grammar.constants import Support
from discover.grammar.errors import DiscoverError, Diverged
from discover.physics import declared_factors
from discover.present.fitted import FittedLaw


@dataclass(frozen=True, eq=False)
class Scenario:
    """The arguments of `Law.simulate`, with `like` read."""

    like: Dataset | None
    given: int
    initial: Mapping[str, float]
    until: float | None
    changes: Mapping[str, float]


def check_context(law: FittedLaw, channel: Channel, values: Sequence[float]) -> None:
    """Refuse a new value of a context that never varied, unless its map was declared."""
    dataset = law.result.dataset
    if channel.name not in (names := [each.name for each in dataset.context]):
        return
    seen, name = dataset.settings(channel.name), channel.symbol
    declared = names.index(channel.name) in declared_factors(law.result.settings.physics, dataset)
    if len(seen) == 1 and set(values) != {seen[0]} and not declared:
        raise DiscoverError(
            f"{name} is {seen[0]:g} throughout the data, so the factors {name}, {name}² and 1 "
            f"cannot be told apart; declare it with `run --factor {name}`, or add another value"
        )


def check_used(channel: Channel, used: bool) -> None:
    if not used:
        name = channel.symbol
        raise DiscoverError(f"this law ignores {name}, so --set {name} would change nothing")


def tabulate(
    runs: Sequence[tuple[int, Mapping[str, Any]]], numbered: bool, diverged_at: float | None = None
) -> pd.DataFrame:
    """Each run's index and columns, as one table. After a divergence it is raised instead."""
    frames = [pd.DataFrame(columns) for _, columns in runs]
    for (index, _), frame in zip(runs, frames, strict=True) if numbered else ():
        frame.insert(0, "run_" if "run" in frame else "run", index + 1)
    table = pd.concat(frames, ignore_index=True)
    if diverged_at is not None:
        raise Diverged(diverged_at, table.dropna())
    return table


def _set(
    law: FittedLaw, dataset: Dataset, changes: Mapping[str, float]
) -> tuple[Dataset, dict[str, float]]:
    """The data under other context values, and the constants by key. `q[1]` is one object's q."""
    keys = {name: key for key, name in law.notation.constants.items()}
    values = dict(law.scored.fit.values)
    domains = {constant.key: constant.domain for constant in law.scored.equations.constants}
    contexts = {n: c for c in dataset.context for n in (c.name, c.symbol)}
    for text, value in sorted(changes.items()):
        name, _, index = text.removesuffix("]").partition("[")
        if text in keys:
            if value < 0 and domains[keys[text]] in (Support.NONNEGATIVE, Support.POSITIVE):
                raise DiscoverError(f"--set {text}: a port, mass or width cannot be negative")
            values[keys[text]] = value
            continue
        channel = contexts.get(text) or contexts.get(name)
        count = channel.shape[0] if channel and channel.shape else 0
        if channel is None or (text not in contexts and index not in map(str, range(count))):
            known = ", ".join([*keys, *(c.symbol for c in dataset.context)]) or "nothing to set"
            raise DiscoverError(f"--set knows no {text!r}; this law has {known}")
        runs = []
        for run in dataset.runs:
            old = run.context[channel.name]
            new: float | list[float] = value
            if isinstance(old, Sequence):
                new = [value if index in ("", str(i)) else own for i, own in enumerate(old)]
            runs.append(replace(run, context={**run.context, channel.name: new}))
        dataset = replace(dataset, runs=tuple(runs))
    return dataset, values


def predict(law: FittedLaw, asked: Scenario, scorer_of: Callable[[], Any]) -> pd.DataFrame:
    if asked.initial:
        raise DiscoverError(
            "--initial is for a few variables; give the start in a file with --like"
        )
    data = asked.like or law.result.replayed
    changed, values = _set(law, data, asked.changes)
    for channel in changed.context:
        check_context(law, channel, changed.settings(channel.name).tolist())
    scorer: DirectScorer = scorer_of()
    for j, channel in enumerate(changed.context):
        old, new = ([run.context[channel.name] for run in each.runs] for each in (data, changed))
        if not all(map(np.array_equal, old, new)):
            check_used(channel, j in scorer.contexts(law.scored.program))
    scored = replace(law.scored, fit=replace(law.scored.fit, values=values))
    opening = (data, law.scored) if asked.like is None else (changed, scored)
    forecast = scorer.predict(scored, Request(changed, *opening, asked.given, asked.until))
    return tabulate(list(enumerate(forecast.runs)), len(forecast.runs) > 1, forecast.diverged_at)
