"""Which scorer a dataset gets. Each is imported only when its layout turns up."""

import importlib
from typing import Any

from discover.evaluators.dataset import Dataset, Layout
from discover.evaluators.direct import DirectScorer
from discover.evaluators.preparation.every_row import EveryRow
from discover.evaluators.preparation.survey import SURVEYED, UNSURVEYED
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.scorer import Preparation
from discover.evaluators.series.scorer import SeriesScorer, warm_up
from discover.grammar.language import Language
from discover.grammar.module import Module

_HOMES: dict[Layout, tuple[str, str]] = {
    "fields": ("fields.scorer", "FieldScorer"),
    "detections": ("special.detections", "DetectionScorer"),
    "images": ("special.sky", "SkyScorer"),
    "symbols": ("special.machines", "MachineScorer"),
    "counts": ("special.outcomes", "OutcomeScorer"),
    "words": ("special.words", "WordScorer"),
}
"""For each layout, the module that has its `modules(dataset)`, and its scorer's name there."""


def modules_for(dataset: Dataset) -> tuple[Module, ...]:
    home = importlib.import_module(f"discover.evaluators.{_HOMES[dataset.layout][0]}")
    return tuple(home.modules(dataset))


def scorer_class(layout: Layout) -> type[DirectScorer]:
    home, name = _HOMES[layout]
    kind: type[DirectScorer] = getattr(importlib.import_module(f"discover.evaluators.{home}"), name)
    return kind


def preparation_for(dataset: Dataset) -> Preparation[Any]:
    return {"series": SURVEYED, "scale": UNSURVEYED}.get(dataset.layout) or EveryRow()


def warm_up_for(dataset: Dataset) -> None:
    (warm_up if dataset.filtered else scorer_class(dataset.layout).warm_up)()


def direct_scorer(
    language: Language, dataset: Dataset, protocol: RowSelection, device: str | None = None
) -> DirectScorer:
    return scorer_class(dataset.layout)(language, dataset, protocol, device)


def judge(
    language: Language, dataset: Dataset, protocol: RowSelection, device: str | None = None,
    replayed: Dataset | None = None,
) -> SeriesScorer | DirectScorer:  # fmt: skip
    if dataset.filtered:
        return SeriesScorer(language, dataset, protocol, replayed=replayed)
    return direct_scorer(language, dataset, protocol, device)
