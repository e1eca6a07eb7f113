"""The preparation of data that needs none."""

from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.scorer import Scorer
from discover.grammar.scales import Scales


class EveryRow:
    """For a scorer that takes its scales from the data, and leaves no stretch out."""

    def every_row(self, dataset: Dataset) -> RowSelection:
        return RowSelection(Scales(1.0, 0.0, (), (), (), ()), ())

    def survey(self, scorer: Scorer) -> RowSelection:
        return scorer.protocol

    def refined(self, scorer: Scorer, selected: Scored) -> None:
        return None

    def when_stalled(self, scorer: Scorer, selected: Scored) -> None:
        return None

    def is_long(self, scorer: Scorer) -> bool:
        return False

    def in_full(self, scorer: Scorer, selected: Scored) -> None:
        return None
