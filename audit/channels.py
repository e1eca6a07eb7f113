"""A declared protocol: the channels that a user cares about, each predicted by the one program.

A coarse channel is predicted by pushing an ensemble of the program's runs forward over a window and
applying the channel's map to each, so the channels' forecasts can never contradict one another.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from discover.evaluators.dataset import Floats, Ints, spans
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import Piece, pieces, scored_pieces
from discover.evaluators.series.ensemble import forecasts
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.expr import TIME, Expr, evaluate
from discover.grammar.variables import Variable, value_of

REDUCTIONS: Mapping[str, Callable[[Floats, Floats], Any]] = {
    "mean": lambda y, t: np.nanmean(y, axis=-1),
    "envelope": lambda y, t: math.sqrt(2) * np.nanstd(y, axis=-1),
    "total": lambda y, t: np.nanmean(y, axis=-1) * np.ptp(t, axis=-1),
    "max": lambda y, t: np.nanmax(y, axis=-1),
    "min": lambda y, t: np.nanmin(y, axis=-1),
}
"""From a quantity and its times, with the rows last, to one number."""
_DEGREES = 8
_RUNAWAY_NATS = 50.0
_MOST_WINDOWS = 200
_FILLED = 0.6
_BRIDGED = 2.0
"""The longest gap that a polynomial can bridge, in the data's time scales: a third of a period."""


@dataclass(frozen=True, eq=False)
class Asked:
    """One channel. Formulas name the i-th observed column as `variable(2 i)`."""

    name: str
    kind: Literal["identity", "coarse", "claim", "observer"]
    frequency: float
    of: Expr | None = None
    """For the identity, one column or None for all."""
    reduce: Callable[[Floats, Floats], Any] = REDUCTIONS["mean"]
    verifier: Callable[[Floats], Any] = lambda value: value > 0
    window: float = 0.0
    support: tuple[float, float] = (-math.inf, math.inf)
    sees: Mapping[int, Expr] = field(default_factory=dict)
    """What the other observer records in place of each column."""


@dataclass(frozen=True, eq=False)
class Events:
    """A channel's events, which are the same for every program."""

    asked: Asked
    windows: Sequence[tuple[Piece, int]]
    """Each with the rows that lead up to it, and the number of those."""
    values: Floats
    """What the data gave."""
    starts: Floats

    @property
    def runs(self) -> Ints:
        return np.array([piece.run for piece, _ in self.windows])

    @property
    def times(self) -> Floats:
        return self.starts + self.asked.window / 2


def _quantity(e: Expr, values: Floats, times: Floats) -> Floats:
    """`values` are (..., row, channel)."""
    leaves = {value_of(i).leaf: values[..., i] for i in range(values.shape[-1])}
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(e, {**leaves, TIME: times}) + np.zeros(values.shape[:-1]))


def events(scorer: SeriesScorer, asked: Asked) -> Events:
    if asked.kind in ("identity", "observer"):
        return Events(asked, (), np.empty(0), np.empty(0))
    assert asked.of is not None
    found, values, starts, lead_time = [], [], [], 3 * math.pi * scorer.protocol.scales.time
    for piece in pieces(scorer.dataset, scorer.protocol.stretches):
        first = max(piece.times[0] + min(lead_time, asked.window), asked.support[0])
        last = min(piece.times[-1], asked.support[1])
        usual = asked.window / np.median(np.diff(piece.times)) if len(piece) > 1 else math.inf
        for start in first + asked.window * np.arange(
            min(max((last - first) // asked.window, 0), 1e5)
        ):
            early, begin, end = np.searchsorted(
                piece.times, [start - lead_time, start, start + asked.window]
            )
            own = _quantity(asked.of, piece.values[begin:end], piece.times[begin:end])
            if (
                np.isfinite(own).sum() >= max(_FILLED * usual, 1)
                and piece.seen[early:begin].sum() > 2
            ):
                found.append((piece.take(slice(early, end)), int(begin - early)))
                values.append(asked.reduce(own, piece.times[begin:end]))
                starts.append(start)
    kept = slice(_MOST_WINDOWS)
    return Events(asked, found[kept], np.array(values[kept], dtype=float), np.array(starts[kept]))


def _bridged(times: Floats, values: Floats, longest: float) -> Floats:
    """Each short gap is filled by a polynomial through the values on both sides of it."""
    filled = values.copy()
    for first, end in spans(np.isnan(values)):
        if first and end < len(times) and times[end] - times[first - 1] <= longest:
            reach = max(end - first, 3)
            near = np.arange(max(first - reach, 0), min(end + reach, len(times)))
            near = near[np.isfinite(values[near])]
            curve = np.polynomial.Polynomial.fit(times[near], values[near], min(len(near) // 2, 5))
            filled[first:end] = curve(times[first:end])
    return filled


def unbroken(scorer: SeriesScorer, own: Events) -> Floats:
    """Each event's value with its gaps bridged, by no law. NaN if one is too long for that.

    A program is pushed forward with the data's gaps, but a sketch sees only one number a window,
    and the place of a sealed stretch within the window would look like noise to it.
    """
    asked, found = own.asked, np.full(len(own.values), np.nan)
    assert asked.of is not None
    for index in np.unique(own.runs):
        run, longest = scorer.dataset.runs[index], _BRIDGED * scorer.protocol.scales.time
        table = [
            _bridged(run.times, run.observed[c.name], longest) for c in scorer.dataset.observed
        ]
        quantity = _quantity(asked.of, np.column_stack(table), run.times)
        for place in np.flatnonzero(own.runs == index):
            rows = slice(
                *np.searchsorted(run.times, own.starts[place] + np.array([0, asked.window]))
            )
            if np.isfinite(quantity[rows]).all():
                found[place] = asked.reduce(quantity[rows], run.times[rows])
    return found


def _filtered(scorer: SeriesScorer, scored: Scored, asked: Asked) -> Floats:
    """The filter's loss on each value, of this observer or of the other."""
    parts = scored_pieces(scorer.dataset, scorer.protocol)
    for place, piece in enumerate(parts if asked.sees else ()):
        seen = [
            _quantity(asked.sees.get(i, value_of(i).leaf), piece.values, piece.times)
            for i in range(piece.values.shape[1])
        ]
        parts[place] = replace(piece, values=np.column_stack(seen))
    rows = Rows(scorer.protocol, parts)
    found = KalmanFilter(scored.equations, rows).predict(scored.fit.values)
    times = rows.times[rows.scored_rows]
    variances = found.variances[:, 0]
    losses = (found.innovations[:, 0] ** 2 / variances + np.log(2 * math.pi * variances)) / 2
    chosen = (asked.support[0] <= times) & (times <= asked.support[1])
    chosen &= rows.scored_channels == Variable(asked.of.label).slot if asked.of else True
    return np.asarray(losses if found.failed_at is None else np.full(rows.count, np.inf))[chosen]


def _pushed(scorer: SeriesScorer, scored: Scored, own: Events) -> Floats:
    asked, losses = own.asked, []
    assert asked.of is not None
    for (piece, lead), members, value in zip(
        own.windows, forecasts(scorer, scored, own.windows), own.values, strict=True
    ):
        draws = np.asarray(
            asked.reduce(_quantity(asked.of, members, piece.times[lead:]), piece.times[lead:])
        )
        if asked.kind == "claim":
            agree = np.sum(
                np.asarray(asked.verifier(draws))
                == bool(np.ravel(asked.verifier(np.array([value])))[0])
            )
            losses.append(-math.log((agree + 0.5) / (len(draws) + 1)))
            continue
        scale = draws.std() + 1e-9 * (np.abs(own.values).max() or 1)
        loss = (_DEGREES + 1) / 2 * np.log1p(((value - draws.mean()) / scale) ** 2 / _DEGREES)
        normaliser = (
            math.lgamma(_DEGREES / 2)
            - math.lgamma((_DEGREES + 1) / 2)
            + math.log(_DEGREES * math.pi) / 2
        )
        losses.append(loss + np.log(scale) + normaliser)
    return np.array(losses)


def losses(scorer: SeriesScorer, scored: Scored, own: Events) -> Floats:
    """The log loss of each event. A program that runs away loses a fixed, large amount."""
    with np.errstate(all="ignore"):
        found = (
            _pushed(scorer, scored, own) if own.windows else _filtered(scorer, scored, own.asked)
        )
    return np.where(
        np.isfinite(found),
        found,
        _RUNAWAY_NATS + abs(math.log(max(scorer.protocol.scales.spreads))),
    )
