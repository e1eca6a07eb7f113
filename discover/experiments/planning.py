"""What `suggest` and `measurable` start from: the user's ranges, and the study's bench."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from discover.dispatch import domain_of
from discover.evaluators.scorer import Scorer
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.fitted import ranked
from discover.result import Result
from discover.search.design.benches import Bench
from discover.search.design.choice import Range

Ranges = Mapping[str, Any]
"""By name: a tuple (low, high), a list of values to choose among, or one value."""


def bench_of(result: Result, scorer: Scorer, plugins: Sequence[Spec]) -> Bench:
    law = ranked(result)
    if not (bench := domain_of(result.dataset.layout, plugins).bench):
        raise DiscoverError(
            "experiments are planned for time series, tables, scales, fields and images, and these "
            f"data are {result.dataset.layout}; `discover add` takes more of them"
        )
    if law.family == "none":
        raise DiscoverError(
            "no law was found, so nothing can be forecast; `discover add` more data"
        )
    return bench(law, scorer)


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
