"""What PySR is asked about a table, and what becomes of its answer."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.formula import leaves_of
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar.algebra.convert import as_variables, form_of
from discover.grammar.errors import DiscoverError
from discover.grammar.modules import tables
from discover.grammar.operators import exp
from discover.grammar.parse import parse
from discover.search.propose.expressions.rewrites import thawed
from discover.search.propose.tables import adopted
from discover.search.records import Proposal, View

_ROWS = 400


def _size(values: Floats) -> float:
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0


def _rounded(values: Floats) -> list[float]:
    """The last bits differ between units, and an evolutionary search would amplify them."""
    return [float(f"{value:.6g}") for value in (values / _size(values)).tolist()]


@dataclass(frozen=True)
class TableQuestion:
    """What is the target as a formula, with each column in units of its typical size?"""

    logarithm: bool
    """Whether it is asked for the logarithm, which suits noise in proportion to the target."""

    @staticmethod
    def of(view: View[TableScorer]) -> "TableQuestion":
        relative = bool(view.leaders[0].program.using(tables.proportional))
        return TableQuestion(relative and bool((view.scorer.sample.target > 0).all()))

    def pose(self, view: View[TableScorer]) -> dict[str, object]:
        sample = view.scorer.sample
        rows = np.random.default_rng(0).permutation(len(sample))[:_ROWS]
        target = np.array(_rounded(sample.target))[rows]
        return {
            "names": [f"x{j}" for j in range(len(sample.columns))],
            "columns": [np.array(_rounded(column))[rows].tolist() for column in sample.columns],
            "target": (np.log(target) if self.logarithm else target).tolist(),
        }

    def proposals(self, view: View[TableScorer], equations: Sequence[str]) -> Iterator[Proposal]:
        sample, leaves, forms = view.scorer.sample, leaves_of(view.scorer.dataset), []
        names = {f"x{j}": leaves[j] / _size(column) for j, column in enumerate(sample.columns)}
        for text in equations:
            # PySR may write what the grammar cannot hold, such as a division by zero.
            with contextlib.suppress(DiscoverError, LookupError, ValueError, ArithmeticError):
                e = parse(text, names.__getitem__)
                e = (exp(e) if self.logarithm else e) * _size(sample.target)
                forms.append(thawed(form_of(e, as_variables(leaves), {})))
        return adopted(view.scorer, forms)
