"""The grammar and the scorer that a study's data and settings call for."""

from collections.abc import Sequence
from dataclasses import replace

from discover.evaluators.dataset import Dataset
from discover.evaluators.direct import DirectScorer
from discover.evaluators.judges import direct_scorer, modules_for
from discover.grammar.errors import DiscoverError
from discover.grammar.knowledge import Knowledge, Scope
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.module import Module
from discover.physics import knowledge
from discover.result import Result
from discover.settings import Physics


def declared_factors(physics: Physics, dataset: Dataset) -> dict[int, Scope]:
    """A declaration counts while its context has one value. From several, the search learns."""
    places = {n: j for j, c in enumerate(dataset.context) for n in (c.name, c.symbol)}
    found = {}
    for text in (part.strip() for texts in physics.factor for part in texts.split(",")):
        name, _, scope = (text, "", Scope.COUPLING) if text in places else text.partition(":")
        if name not in places:
            known = ", ".join(channel.name for channel in dataset.context) or "none"
            raise DiscoverError(
                f"--factor takes a context, and {name!r} is not one; the data has {known}. "
                "Name its column with --context"
            )
        if scope not in list(Scope):
            raise DiscoverError(f"--factor {name}: takes one of {', '.join(Scope)}, not {scope!r}")
        values = dataset.settings(dataset.context[places[name]].name)
        if not values.any():
            raise DiscoverError(f"--factor {name} is zero throughout, which hides its terms")
        if len(values) == 1:
            found[places[name]] = Scope(scope)
    return found


def language_of(result: Result, plugged_in: Sequence[Module] = ()) -> Language:
    """A study keeps the grammar that it began with, or its scores would not be comparable."""
    data, physics, wanted = result.dataset, result.settings.physics, result.settings.plugin_modules
    factors = declared_factors(physics, data)
    if not data.filtered:
        if replace(physics, factor=()) != Physics():
            raise DiscoverError(
                "--start, --require, --forbid and --compare take the equations of a time series, "
                f"and these data are {data.layout}"
            )
        return Language(0, 0, modules_for(data), Knowledge(factors=factors))
    loaded = {module.name: module for module in plugged_in}
    if missing := [name for name in wanted if name not in loaded]:
        raise DiscoverError(f"this study needs the module {missing[0]}; load it with --plugin")
    plain = Language(
        len(data.observed),
        len(data.inputs) + len(data.context),
        (*BUILT_IN, *(loaded[name] for name in dict.fromkeys([*wanted, *loaded]))),
        contexts=len(data.context),
        counts=tuple(i for i, channel in enumerate(data.observed) if channel.kind == "count"),
        running=data.layout == "scale",
    )
    known = replace(knowledge(physics, data, plain), factors=factors)
    return replace(plain, knowledge=known, _typed={})


def direct_scorer_of(result: Result) -> DirectScorer:
    searched = result.searched
    return direct_scorer(language_of(result), searched, result.outcome.protocol)
