"""All that differs between kinds of data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from discover.audit.alarms import direct
from discover.audit.examiners import ByBlocks, Examiner
from discover.audit.review import OF_OTHERS, Analyses, Check
from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.preparation.every_row import EveryRow
from discover.evaluators.scorer import Preparation, ScorerClass
from discover.grammar.errors import DiscoverError
from discover.grammar.knowledge import Knowledge
from discover.grammar.language import Language
from discover.grammar.module import Kind, Module
from discover.physics import declared_factors
from discover.present.canvas import Picture
from discover.present.fitted import FittedLaw
from discover.result import Result
from discover.search.design.benches import Bench
from discover.search.records import Proposer
from discover.simulation.predicting import Scenario, predict
from discover.storage.settings import Physics

Shown = Iterator[tuple[Picture, str]]
"""Each picture with its caption."""


def _closed(result: Result, own: Sequence[Module], plugged_in: Sequence[Module]) -> Language:
    """The domain's own modules, and no others."""
    data, physics = result.dataset, result.settings.physics
    factors = declared_factors(physics, data)
    if replace(physics, factor=()) != Physics():
        raise DiscoverError(
            "--start, --require, --forbid and --compare take the equations of a time series, "
            f"and these data are {data.layout}"
        )
    return Language(0, 0, tuple(own), Knowledge(factors=factors))


@dataclass(frozen=True, eq=False)
class Domain:
    """One kind of data. The defaults suit any `DirectScorer`.

    Args:
        name: The layout, as `--layout` takes it.
        modules: Gives the module types that a dataset's programs are made of.
        scorer: The class that holds the likelihood.
        proposers: Before the first round, these must first offer the cheapest program.
        read: A plug-in's reader, from one file's columns by header to a dataset.
        pictures: Draws the selected law for the report, given its scorer.
        listed: The module types as `discover modules` shows them.
        language: Gives a study's grammar from the domain's modules and those of plug-ins.
        extensible: Whether the modules and proposers of plug-ins, and PySR, join the search.
        takes_modules: Whether the modules of plug-ins join it, though the rest do not.
        module_kinds: The kinds of module that it then has a use for.
        takes_pysr: Whether PySR joins it, though it is not extensible.
        contexts: Whether `explore` records what it varies as contexts of the runs.
        preparation: Chooses the rows that are scored.
        alarms: The checks of the selected program, by name.
        analyses: What else is worked out after a search, such as symmetries.
        examiner: Seals rows, and scores programs on them.
        forecast: Answers `simulate`, given a function that builds the scorer.
        bench: Plans runs for `suggest`, given the selected law and its scorer.
    """

    name: str
    modules: Callable[[Dataset], Sequence[Module]]
    scorer: ScorerClass
    proposers: Sequence[Proposer]
    read: Callable[[Mapping[str, Floats]], Dataset] | None = None
    pictures: Callable[[FittedLaw, Any], Shown] | None = None
    listed: Sequence[Module] = ()
    language: Callable[[Result, Sequence[Module], Sequence[Module]], Language] = _closed
    extensible: bool = False
    contexts: bool = False
    preparation: Preparation[Any] = field(default_factory=EveryRow)
    alarms: Mapping[str, Check] = field(default_factory=lambda: direct.CHECKS)
    analyses: Analyses = OF_OTHERS
    examiner: Examiner = field(default_factory=ByBlocks)
    forecast: Callable[[FittedLaw, Scenario, Callable[[], Any]], pd.DataFrame] = predict
    bench: Callable[[FittedLaw, Any], Bench] | None = None
    takes_modules: bool = False
    module_kinds: Sequence[Kind] = tuple(Kind)
    takes_pysr: bool = False
