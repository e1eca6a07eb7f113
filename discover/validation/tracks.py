"""A table that `simulate` gives, set beside the measurements that it predicts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from discover.dispatch import domain_of, scorer_of
from discover.evaluators.dataset import Channel, Dataset, Floats, Ints
from discover.extend.extensions import Spec
from discover.grammar.errors import Diverged
from discover.present.fitted import FittedLaw
from discover.result import Result
from discover.simulation.predicting import Scenario


@dataclass(frozen=True, eq=False)
class Simulated:
    table: pd.DataFrame
    diverged_at: float | None = None


Forecaster = Callable[[FittedLaw, Scenario], Simulated]


def forecaster(result: Result, plugins: Sequence[Spec]) -> Forecaster:
    """`Domain.forecast`, with its scorer built at most once."""
    domain = domain_of(result.dataset.layout, plugins)
    scorer = cache(partial(scorer_of, result, plugins))

    def forecast(law: FittedLaw, asked: Scenario) -> Simulated:
        try:
            return Simulated(domain.forecast(law, asked, scorer))
        except Diverged as diverged:
            return Simulated(diverged.partial, diverged.time)

    return forecast


def has_start(law: FittedLaw) -> bool:
    """Whether it predicts onwards from the first rows, and not each row by itself."""
    dataset = law.result.dataset
    return bool(law.scored.equations.states or dataset.axes or dataset.time)


def single_runs(dataset: Dataset) -> Iterator[Dataset]:
    return (replace(dataset, runs=(run,)) for run in dataset.runs)


def predicted(dataset: Dataset, table: pd.DataFrame) -> dict[Channel, list[str]]:
    """The channels that the table predicts row by row, each with its columns there.

    A symbol is drawn and not predicted, and trials with words come back in another order.
    """
    if any(channel.kind == "symbol" and channel.shape for channel in dataset.inputs):
        return {}
    names = [*map(str, table.columns)]
    found = {
        c: [n for n in c.labels if c.axes and n in names]
        or [n for n in names if (n.rpartition("[")[0] if c.shape else n) == c.name]
        for c in dataset.observed
        if c.kind != "symbol"
    }
    return {channel: own for channel, own in found.items() if own}


def rows_of(single: Dataset, table: pd.DataFrame) -> Ints:
    """The rows of the one run that the table's rows stand for."""
    (run,) = single.runs
    if len(table) == len(run) or not len(table):
        return np.arange(len(table))
    if single.time_name in table and (single.timed or single.axes):
        clock = np.exp(run.times) if single.logarithmic else run.times
        first = int(np.abs(clock - table[single.time_name].iloc[0]).argmin())
        return np.arange(first, first + len(table))
    return np.flatnonzero(replace(run, observed={}).complete)


def beside(
    single: Dataset, table: pd.DataFrame, channel: Channel, names: Sequence[str]
) -> tuple[Floats, Floats]:
    """The run's measurements as (row, entry), and these columns in the same shape, with gaps."""
    (run,) = single.runs
    measured = run.observed[channel.name].reshape(len(run), -1)
    spread = np.full_like(measured, np.nan)
    spread[rows_of(single, table)] = table[list(names)].to_numpy(float)
    return measured, channel.nearest(spread, measured)
