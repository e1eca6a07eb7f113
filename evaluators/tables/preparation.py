"""The rows of a table that the search scores, and those that its finalists are fitted to."""

from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Dataset
from discover.evaluators.preparation.every_row import EveryRow
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.tables import gaps
from discover.evaluators.tables.formula import inputs_in
from discover.evaluators.tables.scorer import TableScorer


def _with_more_rows(scorer: TableScorer, selected: Scored) -> RowSelection | None:
    """Without the inputs that have empty cells and that neither it nor the user's equations use."""
    stated = map(scorer.lower, scorer.language.knowledge.programs)
    used = {j for own in (selected.equations, *stated) for j in inputs_in(own.observe[0].mean)}
    empty = np.isnan(gaps.measured(scorer.dataset)[0])
    idle = set(np.flatnonzero(empty.any(axis=1)).tolist()) - used
    if not used or (empty[sorted(used)].any(axis=0) == empty.any(axis=0)).all():
        return None
    return replace(scorer.protocol, left_out=tuple(sorted({*scorer.protocol.left_out, *idle})))


class SomeRows:
    def every_row(self, dataset: Dataset) -> RowSelection:
        return replace(EveryRow().every_row(dataset), left_out=gaps.too_empty(dataset))

    def survey(self, scorer: TableScorer) -> RowSelection:
        """No column is left out unasked from an equation of the user's."""
        stated = scorer.language.knowledge.programs
        return replace(scorer.protocol, left_out=()) if stated else scorer.protocol

    def refined(self, scorer: TableScorer, selected: Scored) -> RowSelection | None:
        """Once only noise is left, the other columns have nothing to explain."""
        more = _with_more_rows(scorer, selected)
        return more if more and not scorer.pattern(selected) else None

    def when_stalled(self, scorer: TableScorer, selected: Scored) -> None:
        return None

    def is_long(self, scorer: TableScorer) -> bool:
        return len(gaps.measured(scorer.dataset)[1]) > scorer.rows_scored

    def in_full(self, scorer: TableScorer, selected: Scored) -> RowSelection | None:
        more = _with_more_rows(scorer, selected)
        cut = len(scorer.sample_of(scorer.dataset)) > scorer.rows_scored
        return replace(more or scorer.protocol, excerpts=False) if more or cut else None
