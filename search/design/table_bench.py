"""Planned rows of a table."""

import numpy as np

from discover.evaluators.dataset import Run
from discover.evaluators.results import Scored
from discover.search.design.benches import Context, ShapedBench


class TableBench(ShapedBench):
    """An experiment is one more row. An input that is not varied takes its median."""

    @property
    def names(self) -> list[str]:
        return [name for c in self.scorer.dataset.inputs for name in (c.symbol, c.name)]

    def blank(self, old: Run, context: Context) -> Run:
        medians = np.median(self.scorer.sample.columns, axis=1).tolist()
        inputs = {
            c.name: np.array([float(context.get(c.name, context.get(c.symbol, median)))])
            for c, median in zip(self.scorer.dataset.inputs, medians, strict=True)
        }
        return Run(np.zeros(1), {}, inputs)

    def course(self, scored: Scored, run: Run) -> Run | None:
        found: Run = self.scorer.imagine(scored, run)
        return found if found.complete.all() else None
