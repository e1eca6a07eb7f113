"""The rules under which programs are scored. Only scores under one protocol are comparable."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Ints, Mask, Run, spans
from discover.grammar.scales import Scales

ROW_LIMIT = 8000
"""A search scores at most about this many rows, in stretches spread along the data."""
DEAR_ROWS = 50_000
"""With more, a pass over all of them is made only where the answer depends on it."""
EDITION = 8
"""Of the score. Raise it with any change that moves a program's nats."""
_EXCERPTS = 8
_INPUT_ROWS, _SPARE = 12, 4
"""Inputs keep this many rows for each scored one, and are coarsened to this far below the limit."""
_BRIDGED_INPUT_ROWS = 7
_COASTED_TIME_SCALES = 150
_GROWTH = 11.0
"""Steps that keep growing by less than this factor are a logarithmic clock, and no pauses."""
_LOOKED_BACK = 1000
_BELOW_ZERO = 4.5
"""In deviations of the noise: how far below zero an empty amount may read."""
_DOSE_SHARE = 0.3
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, order=True)
class Stretch:
    """Times of one run that no law is asked to explain. Both ends are included."""

    run: int
    start: float
    end: float
    reason: str
    restart: bool = True
    """Whether the state is lost across it. It is not lost across a sensor's spike."""


@dataclass(frozen=True)
class RowSelection:
    scales: Scales
    floors: tuple[float, ...]
    """For each channel, the least noise that a program may claim."""
    horizon: float = 0.0
    """The mean time between scored rows. Zero scores every row."""
    stretches: tuple[Stretch, ...] = ()
    excerpts: bool = True
    """Whether long data is cut down to `ROW_LIMIT` rows."""
    coasts: bool = False
    """Whether the state is carried across stretches in which the inputs are unknown."""
    added: int = 0
    """How many of the runs were added after the study began."""
    edition: int = EDITION
    left_out: tuple[int, ...] = ()
    """The inputs of a table that no formula may use, so that their empty cells cost no row."""
    from_start: bool = False
    """Whether a run is followed from its first row, though its first value comes later. Where its
    start is known or follows from a dose, what the inputs did in between counts."""


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive rows of one run, over which a state can be carried."""

    run: int
    times: Floats
    values: Floats
    """(row, channel), NaN in gaps."""
    errors: Floats
    """(row, channel), zero without error bars."""
    inputs: Floats
    """(row, input), then the context values. No gaps."""
    since: float = math.nan
    """The time of the run's first row, if no value comes between that and this piece."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def seen(self) -> Mask:
        return np.asarray(np.isfinite(self.values).any(axis=1))

    def take(self, rows: slice | Ints | Mask, shown: Mask | None = None) -> "Piece":
        """The given rows. Those that are not `shown` keep their inputs and lose their values."""
        values = self.values[rows]
        if shown is not None:
            values = np.where(shown[:, None], values, np.nan)
        times, errors, inputs = self.times[rows], self.errors[rows], self.inputs[rows]
        skipped = (
            np.searchsorted(self.times, times[0])
            if len(times) and not math.isnan(self.since)
            else 0
        )
        since = math.nan if np.isfinite(self.values[:skipped][-_LOOKED_BACK:]).any() else self.since
        return Piece(self.run, times, values, errors, inputs, since)


def _table(run: Run, columns: list[Floats]) -> Floats:
    return np.column_stack(columns) if columns else np.empty((len(run), 0))


def whole(dataset: Dataset, index: int) -> Piece:
    """A run as one piece, with the gaps in its inputs bridged by straight lines."""
    run = dataset.runs[index]
    inputs = []
    for channel in dataset.inputs:
        values = run.inputs[channel.name]
        known = np.isfinite(values)
        inputs.append(
            np.interp(run.times, run.times[known], values[known]) if known.any() else values
        )
    inputs += [np.full(len(run), run.context[channel.name]) for channel in dataset.context]
    errors = [run.errors.get(channel.name, np.zeros(len(run))) for channel in dataset.observed]
    values = _table(run, [run.observed[channel.name] for channel in dataset.observed])
    bars = np.nan_to_num(_table(run, errors))
    return Piece(index, run.times, values, bars, _table(run, inputs), float(run.times[0]))


def pieces(
    dataset: Dataset, stretches: tuple[Stretch, ...] = (), coasts: bool = False,
    from_start: bool = False,
) -> list[Piece]:  # fmt: skip
    """The runs without the stretches. Unless it `coasts`, a long gap in an input cuts a piece."""
    found = []
    for index, run in enumerate(dataset.runs):
        piece = whole(dataset, index)
        usable, shown = np.asarray(np.isfinite(piece.inputs).all(axis=1)), piece.seen
        for values in () if coasts else run.inputs.values():
            for start, end in spans(np.isnan(values)):
                usable[start:end] &= end - start <= _BRIDGED_INPUT_ROWS
        for stretch in (s for s in stretches if s.run == index):
            start = np.searchsorted(run.times, stretch.start, "left")
            end = np.searchsorted(run.times, stretch.end, "right")
            (usable if stretch.restart else shown)[start:end] = False
        for start, end in spans(usable):
            if shown[start:end].any():
                found.append(showing(piece.take(slice(start, end)), shown[start:end], from_start))
    return found


def showing(piece: Piece, shown: Mask, from_start: bool = False) -> Piece:
    """Only the `shown` rows, and those between them if they carry an input. With `from_start`, so
    do those before them, where the piece opens its run."""
    rows = np.flatnonzero(shown)
    if piece.inputs.shape[1]:
        rows = np.arange(
            0 if from_start and piece.since == piece.times[0] else rows[0], rows[-1] + 1
        )
    return piece.take(rows, shown[rows])


def are_amounts(dataset: Dataset, protocol: RowSelection) -> bool:
    """Whether no column is negative by more than its noise could make it."""
    scales, found = protocol.scales, pieces(dataset, protocol.stretches)
    least = -np.minimum(_BELOW_ZERO * np.array(scales.noises), np.divide(scales.spreads, 2))
    return not any((piece.values < least).any() for piece in found)


def dose_inputs(found: Sequence[Piece], count: int) -> list[int]:
    """Of `count` inputs, those with isolated values among zeros, or with rows of their own."""
    measured, doses = np.concatenate([piece.seen for piece in found]), []
    for j in range(count):
        u = np.concatenate([piece.inputs[:, j] for piece in found])
        isolated = np.mean(u != 0) < _DOSE_SHARE and not (u[1:] * u[:-1]).any()
        apart = u.min() == 0 and np.mean(u[measured] > 0) < _DOSE_SHARE * np.mean(u > 0)
        doses += [j] * bool(u.any() and (isolated or apart))
    return doses


def early_doses(found: Sequence[Piece], count: int) -> list[int]:
    """The `dose_inputs` that give a dose no later than some run's first value."""
    leads = [p.inputs[: p.seen.argmax() + 1] for p in found if p.since == p.times[0]]
    return [j for j in dose_inputs(found, count) if any(lead[:, j].any() for lead in leads)]


def only_starts(dataset: Dataset, j: int) -> bool:
    """Whether an input is a dose that is never given after a run's first value."""
    runs = [whole(dataset, index) for index in range(len(dataset.runs))]
    later = any(run.inputs[run.seen.argmax() + 1 :, j].any() for run in runs)
    return not later and j in dose_inputs(runs, len(dataset.inputs))


def thin(piece: Piece, horizon: float, phase: float = 0.0) -> Piece:
    """Keep one row a horizon, at uneven steps so that no frequency is aliased onto another.

    `phase` shifts them all, by that share of a horizon.
    """
    seen = np.flatnonzero(piece.seen)
    count = np.arange(min((piece.times[-1] - piece.times[0]) / horizon + 1, 50 * len(seen)))
    wanted = piece.times[0] + horizon * (count + phase + 0.4 * (count * _GOLDEN % 1))
    shown = np.zeros(len(piece), dtype=bool)
    shown[seen[np.searchsorted(piece.times[seen], wanted).clip(max=len(seen) - 1)]] = True
    return showing(piece, shown, from_start=not piece.seen[0])


def _coarsened(piece: Piece, stride: int) -> Piece:
    """Of the rows that only carry inputs, one in `stride`, with the inputs averaged over that."""
    from scipy.ndimage import uniform_filter1d

    smooth = uniform_filter1d(piece.inputs, stride | 1, axis=0, mode="nearest")
    inputs = np.where(np.ptp(piece.inputs, axis=0) > 0, smooth, piece.inputs)
    return replace(piece, inputs=inputs).take(piece.seen | (np.arange(len(piece)) % stride == 0))


def _excerpts(found: list[Piece], limit: int) -> list[Piece]:
    """At most `limit` rows. Finely sampled inputs give way first, since they hold no evidence."""
    total = sum(map(len, found))
    between = total // sum(int(piece.seen.sum()) for piece in found) if total > limit else 0
    if (stride := min(between // _INPUT_ROWS, _SPARE * total // limit)) > 1:
        found = [_coarsened(piece, stride) for piece in found]
        total = sum(map(len, found))
    if total <= limit:
        return found
    length = limit // _EXCERPTS
    keep = np.zeros(total, dtype=bool)
    for start in np.linspace(0, total - length, _EXCERPTS).astype(int):
        keep[start : start + length] = True
    masks = np.split(keep, np.cumsum([len(piece) for piece in found])[:-1])
    parts = [
        p.take(slice(*span)) for p, mask in zip(found, masks, strict=True) for span in spans(mask)
    ]
    return [showing(part, part.seen) for part in parts if part.seen.any()]


def scored_pieces(
    dataset: Dataset, protocol: RowSelection, limit: int | None = ROW_LIMIT
) -> list[Piece]:
    """The rows that the protocol scores."""
    found = []
    for piece in pieces(dataset, protocol.stretches, protocol.coasts, protocol.from_start):
        steps = np.diff(piece.times)
        pauses = steps > _COASTED_TIME_SCALES * protocol.scales.time
        growing = (steps[1:] > steps[:-1]) & (steps[1:] < _GROWTH * steps[:-1])
        pauses[1:] &= ~growing
        edges = [0, *(np.flatnonzero(pauses) + 1), len(piece)]
        parts = [piece.take(slice(a, b)) for a, b in itertools.pairwise(edges)]
        found += [part for part in parts if part.seen.any()]
    if protocol.horizon:
        found = [thin(piece, protocol.horizon) for piece in found]
    return _excerpts(found, limit) if limit and protocol.excerpts else found
