"""What a search needs of any likelihood."""

from typing import TypeAlias

from discover.evaluators.direct import DirectScorer
from discover.evaluators.series.scorer import SeriesScorer

Scorer: TypeAlias = SeriesScorer | DirectScorer
