"""What `suggest` and `measurable` start from: the user's ranges, and the study's bench."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from discover.evaluators.judges import direct_scorer
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.scorer import SeriesScorer, warm_up
from discover.extend.extensions import Spec, load_extensions
from discover.forecast import states_by_name
from discover.grammar.errors import DiscoverError
from discover.languages import language_of
from discover.present.fitted import ranked
from discover.result import Result
from discover.search.design.benches import Bench, SeriesBench, ShapedBench
from discover.search.design.choice import Range

Ranges = Mapping[str, Any]
"""By name: a tuple (low, high), a list of values to choose among, or one value."""
PLANNED = ("series", "scale", "fields", "images")


def scorer_of(result: Result, plugins: Sequence[Spec] = ()) -> Scorer:
    """On the unsealed data, under the protocol of the study's answer."""
    language = language_of(result, load_extensions(plugins).modules)
    searched = result.searched
    if not searched.filtered:
        return direct_scorer(language, searched, result.outcome.protocol)
    warm_up()
    return SeriesScorer(language, searched, result.outcome.protocol)


def bench_of(result: Result, scorer: Scorer) -> Bench:
    law = ranked(result)
    if result.dataset.layout not in PLANNED:
        raise DiscoverError(
            "experiments are planned for time series, scales, fields and images, and these data "
            f"are {result.dataset.layout}; `discover add` takes more of them"
        )
    if law.family == "none":
        raise DiscoverError(
            "no law was found, so nothing can be forecast; `discover add` more data"
        )
    if not isinstance(scorer, SeriesScorer):
        return ShapedBench(scorer, law.scored)  # type: ignore[arg-type]
    own = [result.dataset.observed[channel].name for channel in law.scored.equations.own]
    places = {name: next(iter(states_by_name(law, {name: 0}))) for name in (*law.states, *own)}
    return SeriesBench(scorer, law.scored, places)


def interval(name: str, given: Any, option: str) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise DiscoverError(
            f"{option} {name} takes a low number and then a high one, not {given!r}"
        )
    return low, high


def ranges(vary: Ranges, bench: Bench, channels: Sequence[str]) -> dict[str, Range]:
    if not vary:
        raise DiscoverError(f"name what may change with --vary NAME=LO:HI: {_listed(bench)}")
    found: dict[str, Range] = {}
    for name, given in vary.items():
        values = list(given) if isinstance(given, list | tuple) else [given]
        if name not in bench.names:
            raise DiscoverError(f"--vary knows no {name!r}; it has {_listed(bench)}")
        if name == "observe":
            if not values or set(values) - set(channels):
                raise DiscoverError(
                    f"--vary observe takes some of {', '.join(channels)}, with commas"
                )
            found[name] = values
            continue
        numbers = [interval(name, (value, value), "--vary")[0] for value in values]
        if not (numbers and all(map(math.isfinite, numbers))):
            raise DiscoverError(f"--vary {name} takes finite numbers")
        found[name] = interval(name, given, "--vary") if isinstance(given, tuple) else numbers
    return found


def _listed(bench: Bench) -> str:
    return ", ".join(dict.fromkeys(bench.names))
