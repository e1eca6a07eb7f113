"""Rows a little beyond a table's own, at which two formulas can be compared."""

from typing import Any

import numpy as np
from scipy.special import softmax

from discover.audit.alarms.alarm import Case, listed
from discover.audit.alarms.trips import FAR, MARGIN, widened
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.tables.curve import Sample
from discover.evaluators.tables.formula import inputs_in
from discover.grammar.expr import TIME
from discover.grammar.model import table
from discover.grammar.variables import input_of

_COUNT = 400
_FEWEST_LEVELS = 4
"""A column with fewer values holds labels or switches, and is not moved."""
_DECADES = 30.0
_DEGREE, _BENDS = 4, (0.3, 0.1, 0.03, 0.01, 0.003)
"""Of the polynomial in each input by which a formula may be off, and how large its terms may be."""


def _is_wide(column: Floats) -> bool:
    return bool(0 < _DECADES * column.min() < column.max() > _DECADES**0.5 * np.median(column))


def _moved(column: Floats, rows: Floats, random: np.random.Generator) -> Floats:
    """Each row's value, moved by up to the margin. A column of many decades moves by factors."""
    if len(np.unique(column)) < _FEWEST_LEVELS:
        return rows
    steps = random.uniform(-MARGIN, MARGIN, len(rows))
    if _is_wide(column):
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

    def leeway(self) -> float:
        """In spreads, how far the spots may move if the formula is multiplied by a polynomial in
        each input and refitted. A short look-alike has no rival, but leaves room for that.

        Each size of the terms counts by its evidence: where those that the rows fix are small, the
        others likely are too.
        """
        scorer, selected = self._case.scorer, self._case.selected
        equations, sample = selected.equations, scorer.sample
        columns = np.hstack([sample.columns, [*self._inputs.values()]])
        own = [selected.fit.values[c.key] for c in equations.law_constants]
        values, slopes = scorer.curve(equations).slopes(Sample(columns, columns[0]), own)
        bends, rows = [np.full(len(values), sample.target.std())], len(sample)
        for x in columns[inputs_in(equations.observe[0].mean)]:
            degree = min(_DEGREE, (levels := len(np.unique(x[:rows]))) - 2)
            x = np.log(x) if _is_wide(x[:rows]) else x
            x = (x - x[:rows].mean()) / x[:rows].std()
            bends += [values * x**n for n in range(1, degree + 1) if levels >= _FEWEST_LEVELS]
        table = np.nan_to_num(np.vstack([slopes, *bends]))
        misses, gains = scorer.standardised(selected, sample)
        seen, beyond = table[:, :rows] * gains, table[:, rows:] / self._sizes
        sizes = np.linalg.norm(seen, axis=1, keepdims=True) + 1e-150
        seen, beyond = seen / sizes, beyond / sizes
        gram, pull, squares, evidence = seen @ seen.T, seen @ misses.clip(-3, 3), [], []
        for bend in _BENDS:
            prior = (np.arange(len(table)) >= len(own)) / (bend * sizes[:, 0]) ** 2 + 1e-12
            moves = np.linalg.solve(precision := gram + np.diag(prior), beyond)
            squares.append(np.fmin((pull @ moves) ** 2 + (beyond * moves).sum(0), FAR**2).mean())
            volume = np.linalg.slogdet(precision)[1] - np.log(prior).sum()
            evidence.append((pull @ np.linalg.solve(precision, pull) - volume) / 2)
        return float(np.sqrt(softmax(evidence) @ squares))

    def place(self, index: int) -> str:
        used = set(self._case.selected.equations.observe[0].mean.leaves())
        own = ((v, x) for v, x in self._inputs.items() if v.leaf in used)
        return "at " + listed([f"{self._case.names.variable(v)} = {x[index]:.3g}" for v, x in own])
