"""Choose the protocol from the unsealed data: what to leave out, and how far ahead to predict."""

from dataclasses import replace

import numpy as np

from discover.evaluators.dataset import Dataset
from discover.evaluators.protocol import ROW_LIMIT, Piece, Protocol, Stretch, pieces
from discover.evaluators.results import Scored
from discover.evaluators.scaling import measure, typical_step
from discover.evaluators.score import Scorer
from discover.grammar.language import Language
from discover.search.disturbances import disturbances
from discover.search.stretches import rests, spikes

_HORIZON = 0.9
"""In time scales: about a seventh of a period."""
_FEWEST_ROWS = 60
_AMPLE_ROWS = 500
"""With more rows than this to score, the horizon grows, up to double."""
_WHITE = 1.35


def survey(language: Language, dataset: Dataset) -> Protocol:
    """The protocol that a search starts with."""
    stretches = sorted({spike for piece in pieces(dataset) for spike in spikes(piece)})
    left = pieces(dataset, tuple(stretches))
    protocol, swings = measure(left, stretches)

    def leave_out(found: list[Stretch]) -> tuple[list[Piece], Protocol]:
        remaining = pieces(dataset, (*stretches, *found))
        if not found or sum(int(p.seen.sum()) - 2 for p in remaining) < 12:
            return left, protocol
        stretches.extend(found)
        return remaining, measure(remaining, stretches)[0]

    if swings:
        left, protocol = leave_out([s for piece in left for s in rests(piece, protocol)])
        left, protocol = leave_out(disturbances(language, protocol, left))
        left, protocol = leave_out([s for piece in left for s in rests(piece, protocol)])
    step, rows = typical_step(left), sum(int(piece.seen.sum()) for piece in left)
    reach = _HORIZON * protocol.scales.time
    reach = float(np.clip(step * rows / _AMPLE_ROWS, reach, 2 * reach))
    horizon = min(reach, step * rows / (_FEWEST_ROWS + 2 * len(left)))
    return replace(protocol, horizon=horizon if horizon > 1.5 * step else 0.0)


def refined(scorer: Scorer, selected: Scored) -> Protocol | None:
    """A protocol that scores all rows, once thinning is seen to throw away mere white noise.

    Thinning guards against sensor errors that are correlated from row to row. When a law's errors
    a horizon ahead are no larger than the noise between neighbouring rows, there are none.
    """
    protocol, rows = scorer.protocol, scorer.rows
    if not protocol.horizon:
        return None
    trace = scorer.trace(selected)
    for channel, noise in enumerate(protocol.scales.noises):
        misses = trace.innovations[rows.scored_channels == channel]
        if len(misses) and np.sqrt(np.mean(misses**2)) > _WHITE * noise:
            return None
    left = pieces(scorer.dataset, protocol.stretches)
    step, count = typical_step(left), sum(int(piece.seen.sum()) for piece in left)
    horizon = step * count / ROW_LIMIT if count > 1.5 * ROW_LIMIT else 0.0
    return replace(protocol, horizon=horizon) if horizon < 0.7 * protocol.horizon else None
