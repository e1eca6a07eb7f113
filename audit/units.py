"""Sealed rows as units of evidence: whole runs, sealed stretches, or long blocks of either."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.audit.registration import Rule
from discover.audit.seal import Seal
from discover.evaluators.dataset import Dataset, Floats, Mask
from discover.evaluators.row_selection import Piece, RowSelection, scored_pieces, showing, thin
from discover.evaluators.scaling import typical_step
from discover.evaluators.series.rows import Rows, start_up

_LEAD_IN_ROWS = 1000
"""Earlier rows that the filter may read before a unit, so that it arrives knowing the state."""
_MOST_ROWS = 20_000
"""Of one piece in one unit."""
_MOST_PHASES = 4
_BLOCK_TIME_SCALES = math.pi
"""A block lasts at least half a period: however many rows it has, less is one look at the law."""


@dataclass(frozen=True, eq=False)
class Look:
    """A unit's rows under one thinning, after their lead-in."""

    rows: Rows
    counted: Mask
    """For each scored value of `rows`, whether it is the unit's and not its lead-in's."""


@dataclass(frozen=True, eq=False)
class Unit:
    looks: tuple[Look, ...]
    """A protocol that thins leaves most rows out, so it is also applied at other phases."""
    follows: bool
    """Whether it directly follows the unit before it."""

    @property
    def values(self) -> int:
        """How many different values its looks score."""
        pairs = (
            zip(rows.times[rows.scored_rows[own]], rows.scored_channels[own], strict=True)
            for rows, own in ((look.rows, look.counted) for look in self.looks)
        )
        return len(set().union(*pairs))

    @property
    def weight(self) -> float:
        """How many values the protocol scores in it, on average."""
        return float(np.mean([look.counted.sum() for look in self.looks]))


def _scored_times(piece: Piece) -> Floats:
    """The time of each value that the filter would score."""
    first = start_up(piece)
    return piece.times[first + np.nonzero(np.isfinite(piece.values[first:]))[0]]


def _look(
    protocol: RowSelection, pieces: Sequence[Piece], times: Floats, sealed: Floats
) -> Look | None:
    """The lead-in has no `sealed` time, or a mishap in another unit would count again here."""
    parts = []
    for piece in pieces:
        first = int(np.searchsorted(piece.times, times[0], "left"))
        end = min(int(np.searchsorted(piece.times, times[-1], "right")), first + _MOST_ROWS)
        if piece.seen[first:end].any():
            near = piece.take(slice(max(first - _MOST_ROWS, 0), end))
            own = near.times >= times[0]
            # Rows that only carry an input tell the filter nothing, so values are what is counted.
            earlier = np.flatnonzero(near.seen & ~own & ~np.isin(near.times, sealed))
            shown = own & near.seen
            shown[earlier[-_LEAD_IN_ROWS:]] = True
            parts.append(showing(near, shown))
    if not parts:
        return None
    rows = Rows(protocol, parts)
    counted = rows.times[rows.scored_rows] >= times[0]
    return Look(rows, counted) if counted.any() else None


def _by_run(pieces: Iterable[Piece]) -> dict[int, list[Piece]]:
    found = defaultdict(list)
    for piece in pieces:
        found[piece.run].append(piece)
    return found


def cut_units(dataset: Dataset, seal: Seal, protocol: RowSelection, rule: Rule) -> list[Unit]:
    """One unit for each sealed stretch. If those are too few, the long ones are cut into blocks.

    The cuts depend on when values were taken and never on what they are.
    """
    dense = scored_pieces(dataset, replace(protocol, horizon=0.0), limit=None)
    if not dense:
        return []
    stride, pieces = max(protocol.horizon / typical_step(dense), 1), _by_run(dense)
    count = min(round(stride), _MOST_PHASES)
    phases = [
        _by_run(thin(p, protocol.horizon, k / count) if protocol.horizon else p for p in dense)
        for k in range(count)
    ]
    scored = {run: np.concatenate([*map(_scored_times, own)]) for run, own in pieces.items()}
    groups, sealed = [], defaultdict(list)
    for run, first, end in sorted(seal):
        # Strictly between its neighbours, which may share a time with its first or last row.
        clock, times = dataset.runs[run].times, scored.get(run, np.empty(0))
        times = times[times > clock[first - 1]] if first else times
        times = times[times < clock[end]] if end < len(clock) else times
        sealed[run].append(clock[first:end])
        if len(times) >= rule.fewest_values:
            groups.append((run, times))
    sizes = np.array([len(times) / stride for _, times in groups])
    lasts = np.array([np.ptp(times) for _, times in groups]) / protocol.scales.time
    most = np.minimum(sizes // rule.block_values, lasts // _BLOCK_TIME_SCALES)
    blocks = np.ones(len(groups), dtype=int)
    while blocks.sum() < rule.units and (blocks < most).any():
        blocks[np.argmax(np.where(blocks < most, sizes / (blocks + 1), 0))] += 1
    units, hidden = [], {run: np.concatenate(own) for run, own in sealed.items()}
    for (run, times), count in zip(groups, blocks, strict=True):
        starts = np.searchsorted(times, times[np.arange(count) * len(times) // count])
        for start, end in itertools.pairwise(np.unique([*starts, len(times)])):
            looks = (_look(protocol, own[run], times[start:end], hidden[run]) for own in phases)
            units.append(Unit(tuple(filter(None, looks)), bool(start)))
    return [unit for unit in units if unit.looks]
