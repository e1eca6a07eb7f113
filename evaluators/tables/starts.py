"""Many starts for an equation or a function that the user wrote, whose constants have any size."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fit import Abandoned, Wanted
from discover.evaluators.tables.curve import Curve, Estimate, Sample
from discover.grammar.constants import Constant
from discover.grammar.expr import ONE, Expr

_STARTS, _ROWS, _ITERATIONS, _FINISHED = 1200, 256, 40, 24
_SAME_NATS = 0.01


def _draws(
    sample: Sample, constants: Sequence[Constant], guesses: Floats, random: np.random.Generator
) -> Iterator[Floats]:
    """Sizes follow from the constants' units. Each column gives one of its values or its spread."""
    table = np.vstack([sample.target, sample.columns])
    bases = ["x0", *(f"u{j}" for j in range(len(sample.columns)))]
    powers = np.array([[dict(c.dimension).get(base, 0.0) for base in bases] for c in constants])
    spreads, count, guessed = table.std(axis=1), len(constants), np.isfinite(guesses)
    for _ in range(_STARTS):
        values = table[:, random.integers(len(sample), size=count)].T
        values = np.where(random.random((count, 1)) < 0.35, spreads / 3, values)
        sizes = np.prod(np.abs(np.where(values == 0, spreads, values)) ** powers, axis=1)
        wide = random.choice([0.3, 1.0, 2.5]) * (random.random(count) < 0.7)
        signs = np.where(random.random(count) < random.choice([0.0, 0.2, 0.5]), -1, 1)
        near = guesses * np.exp(random.choice([0.1, 0.5, 1.5]) * random.standard_normal(count))
        drawn = signs * sizes * np.exp(wide * random.standard_normal(count))
        yield np.where(guessed & (random.random() < 0.7), near, drawn)


def best_start(
    curve: Curve, sample: Sample, constants: Sequence[Constant], guessed: Mapping[str, float],
    wanted: Wanted,
) -> Floats:  # fmt: skip
    """Of optima that fit alike, as when two terms swap, the nearest to the guesses, or positive."""
    random = np.random.default_rng(0)
    few = sample.take(random.permutation(len(sample))[:_ROWS])
    guesses = np.array([guessed.get(constant.key, math.nan) for constant in constants])
    found = [curve.fit(few, np.nan_to_num(guesses, nan=1.0), 2000)]
    for start in _draws(few, constants, guesses, random):
        if not wanted():
            raise Abandoned
        found.append(curve.fit(few, start, _ITERATIONS, 1e-4))

    def strangeness(values: Floats) -> tuple[float, float]:
        apart = np.nansum(
            np.log(np.abs(values / guesses)).clip(-9, 9) ** 2 + 9 * (values * guesses < 0)
        )
        return round(float(apart), 2), float(
            (values < 0).sum() + 1e-3 * np.log1p(abs(values)).sum()
        )

    ranked = sorted(found, key=lambda each: (np.round(each.loss, 1), strangeness(each.values)))
    found = [curve.fit(few, each.values, 2000) for each in (found[0], *ranked[:_FINISHED])]
    least = min(each.loss for each in found)
    return min((each.values for each in found if each.loss <= least + _SAME_NATS), key=strangeness)


def best_constants(
    e: Expr, starts: Sequence[Mapping[Expr, float]], leaves: Sequence[Expr], sample: Sample
) -> Mapping[Expr, float]:
    """Those at which a function explains most: beside the columns, or times their powers."""
    few = sample.take(np.random.default_rng(0).permutation(len(sample))[:_ROWS])
    rest = [(x, own) for x, own in zip(leaves, few.columns, strict=True) if x not in {*e.leaves()}]
    rest = rest if len(rest) < len(few) / 8 else []
    gain, level, *slopes = (Expr("constant", label=j) for j in range(2 + len(rest)))
    pairs = [(x, own, slope) for (x, own), slope in zip(rest, slopes, strict=True)]
    powers = (x**slope for x, own, slope in pairs if own.min() > 0)
    laws = (
        sum((slope * x for x, _, slope in pairs), gain * e + level),
        gain * e * math.prod(powers, start=ONE) + level,
    )
    inner, found = list(starts[0]), list[Estimate]()
    for law, additive in zip(laws, (True, False), strict=True):
        linear = [*[False] * len(inner), True, True, *[additive] * len(slopes)]
        curve = Curve.of(law, leaves, [*inner, gain, level, *slopes], linear)
        points = ([*start.values(), 1.0, *[0.0] * (1 + len(slopes))] for start in starts)
        found += (curve.fit(few, point, _ITERATIONS, 1e-3) for point in points)
    return dict(zip(inner, min(found, key=lambda each: each.loss).values.tolist(), strict=False))
