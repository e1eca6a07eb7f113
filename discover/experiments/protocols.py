"""A protocol as the user declares it, in a TOML file or as a list of dicts."""

import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from discover.audit.channels import REDUCTIONS, Asked
from discover.evaluators.dataset import Dataset
from discover.experiments.planning import interval
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, Expr
from discover.grammar.parse import parse
from discover.grammar.variables import value_of

Declared = str | os.PathLike[str] | Sequence[Mapping[str, Any]]
_KEYS = (
    "kind",
    "name",
    "of",
    "window",
    "frequency",
    "support",
    "feature",
    "above",
    "below",
    "verifier",
    "sees",
)


def _positive(entry: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = entry.get(key, default)
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise DiscoverError(f"a channel's {key!r} must be a number above zero, not {value!r}")
    return float(value)


def _asked(entry: Mapping[str, Any], dataset: Dataset) -> Asked:
    places = {n: i for i, c in enumerate(dataset.observed) for n in (c.name, c.symbol)}

    def leaf(name: str) -> Expr:
        if name not in (*places, "t"):
            raise DiscoverError(
                f"a channel names {name!r}; the observed columns are {', '.join(places)}"
            )
        return value_of(places[name]).leaf if name in places else TIME

    def formula(text: Any) -> Expr:
        return leaf(str(text)) if str(text) in places else parse(str(text), leaf)

    for key in entry.keys() - set(_KEYS):
        raise DiscoverError(f"a channel has no key {key!r}; it has {', '.join(_KEYS)}")
    kind, of = entry.get("kind"), str(entry.get("of", dataset.observed[0].symbol))
    support = interval("", entry.get("support", (-math.inf, math.inf)), "a channel's support")
    name = str(
        entry.get(
            "name",
            kind
            if kind == "observer" or (kind == "identity" and "of" not in entry)
            else f"{kind} of {of}",
        )
    )
    plain = Asked(name, "identity", _positive(entry, "frequency", 1), support=support)
    if kind == "identity":
        if of not in places:
            raise DiscoverError(f"an identity channel is of one column: {', '.join(places)}")
        return replace(plain, of=leaf(of) if "of" in entry else None)
    if kind == "observer":
        sees = entry.get("sees")
        if not isinstance(sees, Mapping) or not sees or sees.keys() - places.keys():
            raise DiscoverError(
                'an observer needs the columns that it records, as sees = {x = "-x"}'
            )
        return replace(
            plain, kind="observer", sees={places[n]: formula(e) for n, e in sees.items()}
        )
    feature = entry.get("feature", "mean") if kind in ("feature", "claim") else kind
    if not (callable(feature) or feature in list(REDUCTIONS)):
        known = ", ".join(["identity", *REDUCTIONS, "feature", "claim", "observer"])
        raise DiscoverError(f"a channel's kind or feature is one of {known}, not {feature!r}")
    reduce = (
        (lambda y, t: np.apply_along_axis(feature, -1, y))
        if callable(feature)
        else REDUCTIONS[feature]
    )
    coarse = replace(
        plain, kind="coarse", of=formula(of), reduce=reduce, window=_positive(entry, "window")
    )
    if kind != "claim":
        return coarse
    if callable(verifier := entry.get("verifier")):
        return replace(coarse, kind="claim", verifier=np.vectorize(verifier))
    if not entry.keys() & {"above", "below"}:
        raise DiscoverError("a claim needs a bound, 'above' or 'below', or in Python a 'verifier'")
    low, high = interval(
        "", (entry.get("above", -math.inf), entry.get("below", math.inf)), "a claim"
    )
    return replace(coarse, kind="claim", verifier=lambda value: (low < value) & (value < high))


def read_protocol(declared: Declared, dataset: Dataset) -> list[Asked]:
    entries: Any = declared
    if isinstance(declared, str | os.PathLike):
        try:
            entries = tomllib.loads(Path(declared).read_text(encoding="utf-8-sig")).get("channel")
        except OSError as error:
            raise DiscoverError(f"cannot open {declared}: {error.strerror}") from error
        except ValueError as error:
            raise DiscoverError(f"the protocol {declared} is not TOML: {error}") from error
    if not (
        isinstance(entries, list | tuple)
        and entries
        and all(isinstance(e, Mapping) for e in entries)
    ):
        raise DiscoverError("a protocol needs at least one [[channel]] table, or a list of dicts")
    found = [_asked(entry, dataset) for entry in entries]
    names = [asked.name for asked in found]
    return [
        replace(a, name=f"{a.name} ({i + 1})") if names.count(a.name) > 1 else a
        for i, a in enumerate(found)
    ]
