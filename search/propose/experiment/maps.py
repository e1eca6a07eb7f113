"""Discrete maps, for a record whose rows are too far apart for a flow to be seen between them."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import pieces
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits
from discover.grammar.expr import TIME, Expr
from discover.grammar.modules import instrument, memory
from discover.grammar.program import Program, Role, Slot
from discover.grammar.scales import HIDDEN_LIMIT
from discover.grammar.variables import Variable, input_of, value_of
from discover.search.propose.experiment.right_sides import right_sides
from discover.search.propose.rates.library import Library
from discover.search.records import Proposal, View

_COARSE = 3.0
"""In steps: the time scale up to which a record may be a map's."""
_MOST_VARIABLES, _FEW_VARIABLES = 6, 3
_DEEPEST = 5
_ROWS, _FEWEST_ROWS = 1000, 12

Depths = Mapping[Variable, int]
"""How many steps back a map sees each variable, beyond its present value."""


@lru_cache(2)
def _table(scorer: SeriesScorer) -> Floats:
    """(row, channels then inputs) at every step, with NaN in gaps and between stretches."""
    step, parts = scorer.protocol.scales.step, []
    for piece in pieces(scorer.dataset, scorer.protocol.stretches):
        places = np.round((piece.times - piece.times[0]) / step).astype(int)
        own = np.hstack([piece.values, piece.inputs])[places < _ROWS]
        parts.append(np.full((places[len(own) - 1] + 2 + _DEEPEST, own.shape[1]), np.nan))
        parts[-1][places[: len(own)]] = own
    return np.vstack(parts)[: _ROWS + _DEEPEST]


def _laws(scorer: SeriesScorer, depths: Depths) -> list[tuple[Program, dict[str, float]]]:
    language, table = scorer.language, _table(scorer)
    variables = [*map(value_of, range(language.channels)), *map(input_of, range(language.inputs))]
    slots, leaves = [Slot(Role.LEVEL)] * language.channels, dict[Expr, Floats]()
    for variable, values in zip(variables, table.T, strict=True):
        leaves[(last := variable).leaf] = values
        for back in range(1, depths.get(variable, 0) + 1):
            slots.append(Slot(Role.LAG, last))
            last = value_of(len(slots) - 1)
            leaves[last.leaf] = np.append([np.nan] * back, values[:-back])
    following = np.roll(table[:, : language.channels], -1, axis=0).T
    known = np.isfinite([*leaves.values(), *following]).all(axis=0)
    if known.sum() < _FEWEST_ROWS + len(leaves):
        return []
    leaves = {leaf: own[known] for leaf, own in leaves.items()} | {TIME: np.zeros(known.sum())}
    library = Library(scorer, (*slots,), leaves, ())
    tiers = library.tiers if len(leaves) <= _FEW_VARIABLES + 1 else [library.polynomials]
    frame = Program((*slots,), (memory.stepped.at(),))
    return list(right_sides(library, frame, tiers, following[:, known], lambda values: values))


def _needed(scorer: SeriesScorer, program: Program) -> Depths:
    depths = dict[Variable, int]()
    for variable in set[Variable]().union(*map(scorer.language.variables_of, program.terms)):
        back = 0
        while not variable.is_input and program.slots[variable.slot].role is Role.LAG:
            variable, back = Variable(program.slots[variable.slot].of), back + 1
        depths[variable] = max(depths.get(variable, 0), back)
    return {variable: back for variable, back in sorted(depths.items()) if back}


def maps(view: View) -> Iterator[Proposal]:
    """Each next value as a sum of terms in the last few values and inputs."""
    scorer, language, scales = view.scorer, view.scorer.language, view.scorer.protocol.scales
    moving = [*map(value_of, range(language.channels))]
    moving += map(input_of, range(len(scorer.dataset.inputs)))
    coarse = scales.time <= _COARSE * scales.step and len(moving) <= _MOST_VARIABLES
    if not view.fresh or language.running or not coarse:
        return
    deep = _laws(scorer, dict.fromkeys(moving, min(HIDDEN_LIMIT // len(moving), _DEEPEST)))
    needed = [{}, *(_needed(scorer, program) for program, _ in deep)]
    for depths in {tuple(own.items()): own for own in needed}.values():
        for law, values in _laws(scorer, depths):
            still = edits.everywhere(language, law, instrument.sensor_noise)
            for program in (still, edits.everywhere(language, still, instrument.process_noise)):
                yield Proposal(edits.tidy(language, program), hints=(values,), fitted=True)
