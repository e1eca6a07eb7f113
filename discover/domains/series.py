"""Time series: state-space models, scored by the Kalman filter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from discover.audit.examiners import ByForecasts
from discover.audit.review import CHECKS, OF_SERIES
from discover.domains.domain import Domain
from discover.evaluators.dataset import Channel, Dataset
from discover.evaluators.preparation.survey import SURVEYED
from discover.evaluators.row_selection import dose_inputs, whole
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.errors import DiscoverError
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.module import Module
from discover.physics import declared_factors, knowledge
from discover.present.fitted import FittedLaw
from discover.reading.names import named
from discover.reading.switches import DOSE
from discover.result import Result
from discover.search.design.benches import SeriesBench
from discover.search.propose import proposers
from discover.simulation.forecast import forecast, states_by_name

_LEVEL = 0.04
"""The share of a column's range within which it counts as keeping one value."""


def _spins(data: Dataset, channel: Channel) -> bool:
    columns = (run.observed[channel.name] for run in data.runs)
    spans = (np.ptp(own[np.isfinite(own)]) for own in columns if np.isfinite(own).any())
    return channel.turn is not None and bool(max(spans) > channel.turn[1] - channel.turn[0])


def _only_steps(data: Dataset, source: Channel) -> bool:
    """Whether an input has two levels, at one of which the system was seen in only one state."""
    u = np.concatenate([run.inputs[source.name] for run in data.runs])
    if not (known := u[np.isfinite(u)]).size or not np.ptp(known):
        return False
    levels = [np.abs(u - end) < _LEVEL * np.ptp(known) for end in (known.min(), known.max())]
    columns = np.ma.masked_invalid(
        [np.concatenate([run.observed[c.name] for run in data.runs]) for c in data.observed]
    )
    still = ((columns[:, at].std(axis=1) < _LEVEL * columns.ptp(axis=1)).all() for at in levels)
    return bool(np.sum(levels) > (1 - _LEVEL) * known.size) and any(still)


def _doses(data: Dataset) -> tuple[int, ...]:
    """The inputs with a dose's name and pattern. One that lasts for many rows is a rate."""
    called = [j for j, u in enumerate(data.inputs) if named(DOSE, [u.name])]
    runs = [whole(data, index) for index in range(len(data.runs)) if called]
    return tuple(j for j in called if j in dose_inputs(runs, len(data.inputs)))


def _language(result: Result, own: Sequence[Module], plugged_in: Sequence[Module]) -> Language:
    """A study keeps the grammar that it began with, or its scores would not be comparable."""
    data, physics, wanted = result.dataset, result.settings.physics, result.settings.plugin_modules
    factors = declared_factors(physics, data)
    loaded = {module.name: module for module in plugged_in}
    if missing := [name for name in wanted if name not in loaded]:
        raise DiscoverError(f"this study needs the module {missing[0]}; load it with --plugin")
    plain = Language(
        len(data.observed),
        len(data.inputs) + len(data.context),
        (*own, *(loaded[name] for name in dict.fromkeys([*wanted, *loaded]))),
        contexts=len(data.context),
        counts=tuple(i for i, channel in enumerate(data.observed) if channel.kind == "count"),
        running=data.logarithmic,
        spinning=tuple(i for i, channel in enumerate(data.observed) if _spins(data, channel)),
        stepped=tuple(j for j, u in enumerate(data.inputs) if _only_steps(result.searched, u)),
        doses=_doses(data),
    )
    known = replace(knowledge(physics, data, plain), factors=factors)
    return replace(plain, knowledge=known)


def _bench(law: FittedLaw, scorer: SeriesScorer) -> SeriesBench:
    own = [scorer.dataset.observed[channel].name for channel in law.scored.equations.own]
    places = {name: next(iter(states_by_name(law, {name: 0}))) for name in (*law.states, *own)}
    return SeriesBench(scorer, law.scored, places)


DOMAIN = Domain(
    "series", lambda data: BUILT_IN, SeriesScorer, proposers.BUILT_IN, language=_language,
    extensible=True, contexts=True, preparation=SURVEYED, alarms=CHECKS, analyses=OF_SERIES,
    examiner=ByForecasts(), forecast=forecast, bench=_bench,
)  # fmt: skip
