"""Whole systems of levels from a regression of each one's response on the library."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.modules import rates
from discover.grammar.program import Program
from discover.search.propose.experiment.transfer import regress
from discover.search.propose.library import Shape
from discover.search.propose.subsets import Regression, Subset

_TERM_NATS = 4.0
_SIZES = (2, 3)
_EXACT = 1e-9


def _choices(ranked: Sequence[Subset]) -> list[Subset]:
    """The best, and the best short ones, whose inner constants the filter may yet mend."""
    short = (next((s for s in ranked if len(s) == size), ranked[0]) for size in _SIZES)
    return [ranked[0], *short]


def right_sides(
    scorer: SeriesScorer, frame: Program, tiers: Sequence[Sequence[Shape]], responses: Floats,
    transform: Callable[[Floats], Floats],
) -> Iterator[tuple[Program, dict[str, float]]]:  # fmt: skip
    """Laws without noise terms, and their constants. `responses` is (slot, row), and `transform`
    takes the shapes' values to those rows."""
    shapes = [shape for tier in tiers for shape in tier]
    columns = transform(np.array([shape.values for shape in shapes]))
    costs = np.array([shape.nats for shape in shapes]) + _TERM_NATS + math.log(columns.shape[1])
    names, ends = [shape.factors for shape in shapes], list(itertools.accumulate(map(len, tiers)))
    regressions = [Regression(columns, response, costs, names, _EXACT) for response in responses]
    options = [[s for end in ends for s in _choices(own.search(end))] for own in regressions]
    for subsets in dict.fromkeys(zip(*options, strict=True)):
        program, values = frame, dict[str, float]()
        for slot, subset in enumerate(subsets):
            coefficients = regress(columns[list(subset)], responses[slot])
            for shape, r in zip((shapes[j] for j in subset), coefficients, strict=True):
                term = rates.rate.at(slot, factors=shape.factors)
                program = program.edited(add=[term])
                values |= {term.key("r"): float(r), **shape.constants}
        yield program, values
