"""Whole systems of levels from a regression of each one's response on the library."""

from collections.abc import Callable, Iterator, Sequence

from discover.evaluators.dataset import Floats
from discover.evaluators.series.weak import TRUST, Equation
from discover.grammar.modules import rates
from discover.grammar.program import Program
from discover.search.propose.experiment.transfer import regress
from discover.search.propose.rates.design import Design
from discover.search.propose.rates.library import Library, Shape, hint_of
from discover.search.propose.subsets import Subset

_SIZES = (2, 3)
_EXACT = 1e-9


def _choices(ranked: Sequence[Subset]) -> list[Subset]:
    """The best, and the best short ones, whose inner constants the filter may yet mend."""
    short = (next((s for s in ranked if len(s) == size), ranked[0]) for size in _SIZES)
    return [ranked[0], *short]


def right_sides(
    library: Library, frame: Program, tiers: Sequence[Sequence[Shape]], responses: Floats,
    transform: Callable[[Floats], Floats],
) -> Iterator[tuple[Program, dict[str, float]]]:  # fmt: skip
    """Laws without noise terms, and their constants. `responses` is (slot, row), and `transform`
    takes the shapes' values to those rows."""
    equations = (Equation(y, transform, TRUST * len(y), _EXACT) for y in responses)
    designs = [Design(library, slot, own, tiers) for slot, own in enumerate(equations)]
    options = [[s for end in d.ends for s in _choices(d.regression.search(end))] for d in designs]
    for subsets in dict.fromkeys(zip(*options, strict=True)):
        program, values = frame, dict[str, float]()
        for slot, (design, subset) in enumerate(zip(designs, subsets, strict=True)):
            coefficients = regress(design.columns[list(subset)], responses[slot])
            for shape, r in zip(design.shapes(subset), coefficients, strict=True):
                term = rates.rate.at(slot, factors=shape.factors)
                program = program.edited(add=[term])
                values |= {term.key("r"): float(r), **hint_of([shape])}
        yield program, values
