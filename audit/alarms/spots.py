"""Rows a little beyond a table's own, at which two formulas can be compared."""

from typing import Any

import numpy as np

from discover.audit.alarms.alarm import Case, listed
from discover.audit.alarms.trips import FAR, MARGIN, widened
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.grammar.expr import TIME
from discover.grammar.model import table
from discover.grammar.variables import input_of

_COUNT = 400
_FEWEST_LEVELS = 4
"""A column with fewer values holds labels or switches, and is not moved."""
_DECADES = 30.0


def _moved(column: Floats, rows: Floats, random: np.random.Generator) -> Floats:
    """Each row's value, moved by up to the margin. A column of many decades moves by factors."""
    if len(np.unique(column)) < _FEWEST_LEVELS:
        return rows
    steps = random.uniform(-MARGIN, MARGIN, len(rows))
    if 0 < _DECADES * column.min() < column.max() > _DECADES**0.5 * np.median(column):
        return np.asarray(rows * (column.max() / column.min()) ** steps)
    return np.asarray(np.clip(rows + steps * np.ptp(column), *widened(column, MARGIN)))


class Spots:
    def __init__(self, case: Case[Any]) -> None:
        dataset, random, self._case = case.scorer.dataset, np.random.default_rng(0), case
        runs = [run.take(run.complete) for run in dataset.runs]
        target = np.concatenate([run.observed[dataset.observed[0].name] for run in runs])
        rows = random.integers(len(target), size=_COUNT)
        columns = (np.concatenate([run.inputs[c.name] for run in runs]) for c in dataset.inputs)
        self._inputs = {input_of(j): _moved(x, x[rows], random) for j, x in enumerate(columns)}
        self._own = self._values(case.selected)
        self._sizes = np.fmax(target.std(), np.abs(self._own - target.mean()))

    def _values(self, scored: Scored) -> Floats:
        leaves = scored.equations.at(scored.fit.values) | {TIME: np.zeros(_COUNT)}
        leaves |= {variable.leaf: x for variable, x in self._inputs.items()}
        return np.asarray(table([scored.equations.observe[0].mean], leaves)[0])

    def apart(self, other: Scored) -> Floats:
        """In spreads, wherever the selected formula has a value."""
        gaps = np.fmin(np.abs(self._values(other) - self._own) / self._sizes, FAR)
        return np.where(np.isfinite(self._own), gaps, 0.0)

    def place(self, index: int) -> str:
        used = set(self._case.selected.equations.observe[0].mean.leaves())
        own = ((v, x) for v, x in self._inputs.items() if v.leaf in used)
        return "at " + listed([f"{self._case.names.variable(v)} = {x[index]:.3g}" for v, x in own])
