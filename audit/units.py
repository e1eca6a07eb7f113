"""Sealed rows as units of evidence: whole runs, sealed stretches, or long blocks of either."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from discover.audit.registration import Rule
from discover.audit.seal import Seal
from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.protocol import Piece, Protocol, scored_pieces
from discover.evaluators.rows import Rows, start_up

_LEAD_IN_ROWS = 1000
"""Earlier rows that the filter may read before a unit, so that it arrives knowing the state."""
_MOST_ROWS = 20_000
"""Of one piece in one unit."""
_BLOCK_TIME_SCALES = math.pi
"""A block lasts at least half a period: however many rows it has, less is one look at the law."""


@dataclass(frozen=True, eq=False)
class Unit:
    rows: Rows
    counted: Mask
    """For each scored value of `rows`, whether it is this unit's and not its lead-in's."""
    follows: bool
    """Whether it directly follows the unit before it."""


def _scored_times(piece: Piece) -> Floats:
    """The time of each value that the filter would score."""
    first = start_up(piece)
    return piece.times[first + np.nonzero(np.isfinite(piece.values[first:]))[0]]


def _unit(
    protocol: Protocol, pieces: Sequence[Piece], times: Floats, after: float, follows: bool
) -> Unit:
    """The lead-in begins `after` the last unit, or one mishap there would count again here."""
    parts = []
    for piece in pieces:
        first = int(np.searchsorted(piece.times, times[0], "left"))
        end = min(int(np.searchsorted(piece.times, times[-1], "right")), first + _MOST_ROWS)
        if first < end:
            # Rows that only carry an input tell the filter nothing, so values are what is counted.
            earlier = np.flatnonzero(piece.seen[:first] & (piece.times[:first] > after))
            earlier = earlier[-_LEAD_IN_ROWS:]
            begin = max(int(earlier[0]), first - _MOST_ROWS) if len(earlier) else first
            parts.append(piece.take(slice(begin, end)))
    rows = Rows(protocol, parts)
    return Unit(rows, rows.times[rows.scored_rows] >= times[0], follows)


def cut_units(dataset: Dataset, seal: Seal, protocol: Protocol, rule: Rule) -> list[Unit]:
    """One unit for each sealed stretch. If those are too few, the long ones are cut into blocks.

    The cuts depend on when values were taken and never on what they are.
    """
    pieces = defaultdict(list)
    for piece in scored_pieces(dataset, protocol, limit=None):
        pieces[piece.run].append(piece)
    scored = {run: np.concatenate([*map(_scored_times, own)]) for run, own in pieces.items()}
    groups = []
    for run, first, end in sorted(seal):
        # Strictly between its neighbours, which may share a time with its first or last row.
        clock, times = dataset.runs[run].times, scored.get(run, np.empty(0))
        times = times[times > clock[first - 1]] if first else times
        times = times[times < clock[end]] if end < len(clock) else times
        if len(times) >= rule.fewest_values:
            groups.append((run, times))
    sizes = np.array([len(times) for _, times in groups])
    lasts = np.array([np.ptp(times) for _, times in groups]) / protocol.scales.time
    most = np.minimum(sizes // rule.block_values, lasts // _BLOCK_TIME_SCALES)
    blocks = np.ones(len(groups), dtype=int)
    while blocks.sum() < rule.units and (blocks < most).any():
        blocks[np.argmax(np.where(blocks < most, sizes / (blocks + 1), 0))] += 1
    units, reached = [], dict[int, float]()
    for (run, times), count in zip(groups, blocks, strict=True):
        starts = np.searchsorted(times, times[np.arange(count) * len(times) // count])
        for start, end in itertools.pairwise(np.unique([*starts, len(times)])):
            after, reached[run] = reached.get(run, -math.inf), times[end - 1]
            units.append(_unit(protocol, pieces[run], times[start:end], after, bool(start)))
    return [unit for unit in units if unit.counted.any()]
