"""Stretches in which something other than the law moved the system: a hand, a bump, a catch.

A flexible oscillator predicts short windows all along the record. Windows that it misses by far
more than their neighbours hold a disturbance, unless a more nonlinear law explains them,
or a stop that the widest swings hit.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from discover.evaluators.dataset import Floats, Ints, Mask, spans
from discover.evaluators.row_selection import Piece, RowSelection, Stretch
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import fit
from discover.evaluators.series.rows import Rows
from discover.grammar.constants import Support
from discover.grammar.edits import bare, everywhere
from discover.grammar.language import Language
from discover.grammar.lower import lower
from discover.grammar.model import Model
from discover.grammar.modules import atlas, instrument, mechanics, rates
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import value_of, velocity_of

DISTURBANCES = ("lead-in", "disturbed")
_POINTS = 4
"""Rows in a window, a seventh of a period apart. Two fix the state; the rest are predicted."""
_LAG = 0.9
_FITTED_WINDOWS = 250
_MOST_CHANNELS = 5
"""The pilot's cost grows with the fourth power of this: ten channels take about a minute."""
_MOST_BENT, _FEWEST_BENT = 2, 6
"""The channels that may get quadratic forces, and the bad windows that those could not all fit."""
_WORK_ROWS = 400_000
_MOST_WINDOWS = 20_000
_OUTLYING = 6.0
_PLAIN = 0.12
"""A miss of this fraction of the local swing needs no comparison with its neighbours."""
_VISIBLE = 0.02
_USEFUL_PILOT = 0.15
_TRIMS = (0.8, 0.75, 0.75, None, None, None)
"""The share of windows kept after each fit. None keeps all that are not outliers."""
_MOSTLY = 0.8
_LOST = 1e6
_MOST_LOST, _MOST_MOVES = 0.4, 0.5
_EARLY_GAIN, _LEFT_BY_STOP = 0.5, 0.05
_GAP, _LONGEST_UNSEEN = 1.5, 0.7
"""The shortest gap, in a window's usual steps, and the longest that a free swing can spend beyond
a rail, in periods: half of one, and more where wide swings are slow."""


@dataclass(frozen=True, eq=False)
class _Windows:
    piece: Piece
    rows: Ints
    """(window, point)."""

    def cut(self, index: int) -> Piece:
        rows = self.rows[index]
        if not self.piece.inputs.shape[1]:
            return self.piece.take(rows)
        shown = np.zeros(rows[-1] - rows[0] + 1, dtype=bool)
        shown[rows - rows[0]] = True
        return self.piece.take(slice(rows[0], rows[-1] + 1), shown)

    def lose_sight(self, period: float) -> Mask:
        """Those that skip the turn of a swing, as where it leaves the sensor's range."""
        steps = np.diff(self.piece.times[self.rows])
        longest, usual = steps.max(axis=1), np.median(steps[:, 0])
        return np.asarray((longest > _GAP * usual) & (longest < _LONGEST_UNSEEN * period))


def _windows(piece: Piece, lag: float, spacing: float) -> _Windows:
    full = np.flatnonzero(np.isfinite(piece.values).all(axis=1))
    times = piece.times[full]
    points = [np.unique(((times - piece.times[0]) / spacing).astype(int), return_index=True)[1]]
    for _ in range(_POINTS - 1):
        later = np.searchsorted(times, times[points[-1].clip(max=len(times) - 1)] + 0.85 * lag)
        points.append(np.maximum(later, points[-1] + 1))
    chosen = np.column_stack(points)
    chosen = chosen[chosen[:, -1] < len(times)]
    # Two points far apart do not fix a state.
    return _Windows(piece, full[chosen[np.diff(times[chosen[:, :2]])[:, 0] < 2.5 * lag]])


def _misses(
    equations: Model, values: Mapping[str, float], protocol: RowSelection, cuts: Sequence[Piece]
) -> tuple[Floats, Floats]:
    """Each window's surprise in deviations, and its miss in units of its channel's spread."""
    rows = Rows(protocol, cuts)
    seen = KalmanFilter(equations, rows).predict(values)
    if seen.failed_at is not None:
        if len(cuts) == 1:
            return np.full(1, _LOST), np.full(1, _LOST)
        halves = (cuts[: len(cuts) // 2], cuts[len(cuts) // 2 :])
        surprise, miss = np.hstack([_misses(equations, values, protocol, half) for half in halves])
        return surprise, miss
    shape = (len(cuts), _POINTS - 2, -1)
    innovations = seen.innovations[:, 0].reshape(shape)
    surprise = np.sqrt(np.mean(innovations**2 / seen.variances[:, 0].reshape(shape), axis=(1, 2)))
    return surprise, np.abs(innovations / protocol.scales.spreads).max(axis=(1, 2))


def _swings(protocol: RowSelection, cuts: Sequence[Piece]) -> Floats:
    """How far each window is from the centre, in spreads."""
    scales = protocol.scales
    far = [np.nanmax(np.abs(cut.values - scales.centres) / scales.spreads) for cut in cuts]
    return np.maximum(far, 0.3)


def _fitted(
    equations: Model, protocol: RowSelection, cuts: Sequence[Piece],
    starts: Sequence[Mapping[str, float]], bar: float = math.inf,
) -> Mapping[str, float]:  # fmt: skip
    """If each window paid for its start, the best fit would be one stiff enough to forget it."""
    return fit(KalmanFilter(equations, Rows(protocol, cuts)), starts, bar, start_ups=False).values


def _pilot(
    language: Language, protocol: RowSelection, cuts: Sequence[Piece]
) -> tuple[Program, Mapping[str, float]] | None:
    """Fit by least trimmed squares: the worst windows are left out, again and again."""
    program = bare(language, Role.POSITION)
    program = everywhere(language, program, instrument.offset, instrument.process_noise)
    program = everywhere(language, program, mechanics.spring, mechanics.viscous, mechanics.forcing)
    values: Mapping[str, float] = {
        f"spring({i})/k": protocol.scales.time**-2 for i in range(language.channels)
    }
    kept = sample = [cuts[i] for i in _spread(np.arange(len(cuts)), language.channels)]
    for share in _TRIMS:
        equations = lower(language, program, protocol.scales)
        # With several channels a pass is dear, and each fit goes on from the one before.
        bar = math.inf if language.channels == 1 else -math.inf
        values = _fitted(equations, protocol, kept, [values], bar) or values
        if len(values) < len(equations.constants):
            return None
        surprise, miss = _misses(equations, values, protocol, sample)
        if share != _TRIMS[0] and np.median(miss / _swings(protocol, sample)) > 1.5 * _USEFUL_PILOT:
            return None
        limit = np.quantile(surprise, share) if share else _OUTLYING * np.median(surprise)
        kept = [cut for cut, own in zip(sample, surprise, strict=True) if own <= limit]
        if share is None:
            program = everywhere(
                language, program, mechanics.cubic_spring, mechanics.bilinear, mechanics.drag
            )
    return program, values


def _under_old_noise(
    equations: Model, found: Mapping[str, float], old: Mapping[str, float]
) -> dict[str, float]:
    """A fit that has raised the noise would excuse any disturbance."""
    noises = (c.key for c in equations.constants if c.domain is Support.NOISE)
    return {**found, **{key: old[key] for key in noises}}


def _both_kinds(cuts: Sequence[Piece], bad: Mask, channels: int) -> list[Piece]:
    return [cuts[i] for own in (bad, ~bad) for i in _spread(np.flatnonzero(own), channels)]


def _bent(
    language: Language, protocol: RowSelection, pilot: tuple[Program, Mapping[str, float]],
    cuts: Sequence[Piece], bad: Mask,
) -> Iterator[tuple[Floats, Floats]]:  # fmt: skip
    """The misses of the pilot with all quadratic forces. A law is least linear in its widest swing,
    and no such force could hold a body still there, as a hand does."""
    (program, values), slots = pilot, range(language.channels)
    if language.channels > _MOST_BENT:
        return
    states = [own(i) for i in slots for own in (value_of, velocity_of)]
    products = [[rates.square.at(x)] for x in states]
    products += [[*map(rates.linear.at, pair)] for pair in itertools.combinations(states, 2)]
    terms = [rates.rate.at(i, factors=own) for i in slots for own in products]
    equations = lower(language, program.edited(add=terms), protocol.scales)
    if found := _fitted(equations, protocol, _both_kinds(cuts, bad, language.channels), [values]):
        yield _misses(equations, _under_old_noise(equations, found, values), protocol, cuts)


def _stopped(
    language: Language, protocol: RowSelection, pilot: tuple[Program, Mapping[str, float]],
    cuts: Sequence[Piece], bad: Mask,
) -> Iterator[tuple[Floats, Floats]]:  # fmt: skip
    """The misses of the pilot with a stop, wherever only bad windows go so far."""
    program, values = pilot
    sample = _both_kinds(cuts, bad, language.channels)
    worst = [cuts[i] for i in _spread(np.flatnonzero(bad), language.channels)]

    def missed(equations: Model, values: Mapping[str, float]) -> float:
        return float(np.mean(_misses(equations, values, protocol, worst)[1]))

    before = missed(lower(language, program, protocol.scales), values)
    places = np.array([cut.values[np.isfinite(cut.values).all(axis=1)] for cut in cuts])
    for slot, side in itertools.product(range(language.channels), range(2)):
        sign, stop = atlas.SIDES[side], Term(atlas.stop.name, (slot, side))
        reach = (sign * places[..., slot]).max(axis=1)
        farthest = reach.max()
        if reach[bad].max() < farthest - _VISIBLE * protocol.scales.spreads[slot]:
            continue
        equations = lower(language, program.edited(add=[stop]), protocol.scales)
        starts = [
            {
                **values,
                stop.key("boundary"): sign * edge,
                stop.key("k_stop"): 4 / protocol.scales.time**2,
            }
            for edge in (farthest - share * protocol.scales.spreads[slot] for share in (0.2, 0.8))
        ]
        # A stop that is not there grows stiff, and slow to fit. So it must show its worth early.
        rough = _fitted(equations, protocol, sample, starts, -math.inf)
        if not rough or missed(equations, rough) > _EARLY_GAIN * before:
            continue
        found = _fitted(equations, protocol, sample, [rough])
        if not found or found[stop.key("k_stop")] <= 0:
            continue
        # A body that only ever leaves the stop may as well have left a hand.
        edge = sign * found[stop.key("boundary")]
        if (bad & (sign * places[:, 0, slot] < edge) & (reach > edge)).any():
            yield _misses(equations, _under_old_noise(equations, found, values), protocol, cuts)


def _spread(indices: Ints, channels: int) -> Ints:
    places = np.linspace(0, len(indices) - 1, _FITTED_WINDOWS // min(channels, 2)).astype(int)
    return np.asarray(indices[np.unique(places)])


def _locate(windows: _Windows, bad: Mask, period: float) -> Iterator[Stretch]:
    """Every window that touches a disturbance is bad, so it lies where they all overlap."""
    piece = windows.piece
    opens, closes = piece.times[windows.rows[:, 0]], piece.times[windows.rows[:, -1]]
    bad = bad.copy()
    for first, after in spans(~bad):  # a short lull is part of the disturbance
        inside = first > 0 and after < len(bad)
        bad[first:after] = opens[after - 1] - opens[first] < (0.75 if inside else 0.5) * period
    for first, after in spans(bad):
        start = closes[first - 1] if first else piece.times[0]
        end = opens[after] if after < len(bad) else piece.times[-1]
        start, end = sorted((start, end))
        reason = "lead-in" if first == 0 else "disturbed"
        yield Stretch(piece.run, float(start), float(end), reason)


def _hold_the_experiment(stretches: Sequence[Stretch], pieces: Sequence[Piece], lag: float) -> bool:
    """Whether most moves of some input lie in them or at their edges. Then it is the likelier
    cause, and without them the record would not show what it does."""
    inside, total = np.zeros((2, pieces[0].inputs.shape[1]))
    for piece in pieces:
        moves, near = np.abs(np.diff(piece.inputs, axis=0)), np.zeros(len(piece) - 1, bool)
        for stretch in (own for own in stretches if own.run == piece.run):
            near |= (piece.times[1:] > stretch.start - lag) & (piece.times[:-1] < stretch.end + lag)
        inside, total = inside + moves[near].sum(axis=0), total + moves.sum(axis=0)
    return bool((inside > _MOST_MOVES * total).any())


def disturbances(
    language: Language, protocol: RowSelection, pieces: Sequence[Piece]
) -> list[Stretch]:
    """None are reported unless they are rare and the rest of the record is easy to predict."""
    lag, period = _LAG * protocol.scales.time, 2 * math.pi * protocol.scales.time
    duration, rows = sum(p.times[-1] - p.times[0] for p in pieces), sum(map(len, pieces))
    carried = rows * (_POINTS - 1) * lag / _WORK_ROWS if language.inputs else 0
    spacing = max(lag / 4, duration / _MOST_WINDOWS, carried)
    found = [w for piece in pieces if len((w := _windows(piece, lag, spacing)).rows)]
    cuts = [windows.cut(i) for windows in found for i in range(len(windows.rows))]
    if len(cuts) < 16 or language.channels > _MOST_CHANNELS:
        return []
    # A release is the likeliest disturbance, and at the widest swing it would bend the pilot most.
    late = np.concatenate([w.piece.times[w.rows[:, 0]] - w.piece.times[0] > lag for w in found])
    trusted = list(itertools.compress(cuts, late)) if late.mean() > _MOSTLY else cuts
    if (pilot := _pilot(language, protocol, trusted)) is None:
        return []
    surprise, miss = _misses(lower(language, pilot[0], protocol.scales), pilot[1], protocol, cuts)
    swing = _swings(protocol, cuts)
    if np.median(miss / swing) > _USEFUL_PILOT:
        return []
    reach = 2 * round(3 * period * len(cuts) / duration) + 1
    typical = np.median(surprise)
    local = np.maximum(median_filter(surprise, min(reach, len(cuts)), mode="mirror"), typical)

    def missed(surprise: Floats, miss: Floats) -> Mask:
        limit = _OUTLYING * np.where(miss > _PLAIN * swing, typical, local)
        return (surprise > limit) & (miss > _VISIBLE * swing)

    bad = missed(surprise, miss)
    if bad.any() and not bad.all():
        # A few misses in plain sight are likelier a hand's, and quadratic forces would fit any.
        unseen = np.concatenate([windows.lose_sight(period) for windows in found])
        ways = [_bent] * bool(bad.sum() >= _FEWEST_BENT or unseen[bad].all()) + [_stopped]
        richer = (m for way in ways for m in way(language, protocol, pilot, cuts, bad))
        for own in itertools.starmap(missed, richer):
            if own.sum() <= _LEFT_BY_STOP * bad.sum():
                bad = own
                break
    edges = np.cumsum([len(windows.rows) for windows in found])[:-1]
    stretches = [
        stretch
        for windows, own in zip(found, np.split(bad, edges), strict=True)
        if own.any()
        for stretch in _locate(windows, own, period)
    ]
    lost = sum(stretch.end - stretch.start for stretch in stretches) / duration
    inner = sum(stretch.reason != "lead-in" for stretch in stretches)
    rare = lost < _MOST_LOST and inner <= 1 + duration / period / 4
    return stretches if rare and not _hold_the_experiment(stretches, pieces, lag) else []
