"""Buckingham's theorem: a law without dimensional constants is a product with the target's unit,
times a function of a few products with none."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.curve import Sample
from discover.grammar.algebra.code import Units
from discover.grammar.algebra.convert import expression, form_of, numbered
from discover.grammar.algebra.form import Form, Product, monomial, raised, times, total, values_of
from discover.grammar.expr import Expr
from discover.search.propose.expressions.problem import Problem

_MOST_VARIABLES = 12


def _length(powers: Floats) -> tuple[float, ...]:
    return float(np.count_nonzero(powers) + np.abs(powers).sum()), *(-powers).tolist()


def _product(powers: Floats) -> Product:
    return monomial((j, power) for j, power in enumerate(powers.tolist()) if power)


def dimensionless(units: Units) -> tuple[Floats, Floats]:
    """The powers in the shortest product with the target's unit, and as (group, variable) those in
    the shortest independent products with none."""
    count, rank = len(units) - 1, np.linalg.matrix_rank(units)
    scales, circuits = [], []
    for pivots in map(list, itertools.combinations(range(count), rank)):
        found, _, own, _ = np.linalg.lstsq(units[pivots].T, units.T)
        if own == rank:
            table = np.zeros((count + 1, count))
            table[:, pivots] = found.T
            scales.append(table[-1].round(9))
            for row in np.delete(np.eye(count) - table[:-1], pivots, axis=0).round(9):
                circuits.append((row / np.abs(row[row != 0]).min()).round(6))
    groups = np.zeros((0, count))
    for row in sorted(circuits, key=_length):
        if np.linalg.matrix_rank(wider := np.vstack([groups, row]), 1e-4) > len(groups):
            groups = wider
    return min(scales, key=_length), groups


@dataclass(frozen=True, eq=False)
class Reduction:
    problem: Problem
    """In the groups, with the scale divided out."""
    scale: Product
    groups: Mapping[Expr, Form]

    def restored(self, form: Form) -> Form:
        """In the variables themselves."""
        values = {numbered(place).label: value for place, value in enumerate(values_of(form))}
        inner = form_of(expression(form, self.problem.leaves), self.groups, values)
        return total([times(self.scale, raised(inner))])


def reduced(problem: Problem, sample: Sample) -> Reduction | None:
    """For a problem whose units can give the target's. `sample` has its kind of noise.

    None if that leaves no group or saves no variable, or if some group has no value.
    """
    units = problem.units
    if units is None or not units.any() or len(units) > _MOST_VARIABLES + 1 or problem.functions:
        return None
    scale, groups = dimensionless(units)
    size, *columns = (np.prod(sample.columns.T**powers, axis=1) for powers in (scale, *groups))
    if not (columns and np.isfinite([1 / size, size, *columns]).all()):
        return None
    leaves = [Expr("column", label=j) for j in range(len(groups))]
    errors = 1 / np.abs(size * sample.gain(sample.target))
    least = sample.least_noise * (not sample.knee)
    own = Sample(np.array(columns), sample.target / size, None, errors, least, robust=sample.robust)
    pure = np.zeros((len(groups) + 1, 1))
    return Reduction(
        Problem(leaves, own, units=pure, banned=problem.banned, seed=problem.seed),
        _product(scale),
        {leaf: (_product(powers),) for leaf, powers in zip(leaves, groups, strict=True)},
    )
