"""Transfer functions from a driven record, by vector fitting in time. They only start candidates.

A response is linear in its numerator, its offset and its starting state. So only the poles need
iterating, and each round of that is one linear regression too.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # loads each part at its first use
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.optimize import least_squares

from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import Piece
from discover.grammar.scales import Scales

Roots = NDArray[np.complex128]
_ROWS, _PIECES, _ROWS_A_TIME_SCALE = 3000, 4, 10
_ROUNDS, _FAST = 8, 0.5
_CONSTANT_NATS = 5.0
_LOW_ORDER, _HIGHEST_ORDER = 4, 8
_WHITE = 3.0
_FAR_FROM_LINEAR = 0.05
"""The share of the variance that a fit misses."""
_FRACTIONS = (-1.5, -1.0, -0.66, -0.33, 0.0, 0.33, 0.66, 1.0)
_LEAST_SHARE = 0.15
"""However correlated the residuals, a row counts for this much of an independent one."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Stretches of one channel and all inputs, at even steps."""

    step: float
    values: Sequence[Floats]
    inputs: Sequence[Floats]
    """Each is (input, row)."""
    ways: tuple[bool, ...]
    """Whether the inputs may be held, or linear."""

    @staticmethod
    def of(pieces: Sequence[Piece], channel: int, inputs: int, scales: Scales) -> "Grid":
        longest = sorted(pieces, key=len)[::-1][:_PIECES]
        finest = float(np.median(np.concatenate([np.diff(piece.times) for piece in longest])))
        stride = max(int(scales.time / finest / _ROWS_A_TIME_SCALE), 1)
        values, drives = [], []
        for piece in longest:
            count = min(int(np.ptp(piece.times) / finest / stride + 1.001), _ROWS // len(longest))
            times = piece.times[0] + finest * stride * np.arange(count)
            smooth = uniform_filter1d(piece.inputs[:, :inputs], stride | 1, axis=0, mode="nearest")
            nearest = np.searchsorted(piece.times, times - finest / 2).clip(max=len(piece) - 1)
            values.append(piece.values[nearest, channel])
            drives.append(smooth[nearest].T)
        held = stride == 1 and {*scales.stepwise} >= {*range(inputs)}
        return Grid(finest * stride, values, drives, (True,) if held else (True, False))

    def late(self, delays: Sequence[float]) -> list[Floats]:
        """The inputs, each delayed by so many steps."""
        found = []
        for inputs in self.inputs:
            rows = np.arange(inputs.shape[1])
            pairs = zip(inputs, delays, strict=True)
            found.append(np.array([np.interp(rows - delay, rows, u) for u, delay in pairs]))
        return found


@dataclass(frozen=True, eq=False)
class Transfer:
    """Everything is in steps of the grid."""

    poles: Roots
    numerators: Floats
    """(input, power of s)."""
    offset: float
    delays: tuple[float, ...]
    held: bool
    """Whether the inputs are held between rows, or else linear."""
    rectified: bool
    miss: float
    """The mean square that a free run leaves."""
    nats: float
    fitted: Floats
    """The free run, before any rectifying."""

    @property
    def order(self) -> int:
        return len(self.poles)


def modes(poles: Roots, u: Floats, held: bool) -> Roots:
    """(pole, row): the response of each 1/(s - p) from rest, exact for held or linear inputs."""
    found = np.empty((len(poles), len(u)), complex)
    for k, p in enumerate(poles):
        whole = np.expm1(p) / p
        rising = 0.0 if held else (whole - 1) / p
        found[k] = scipy.signal.lfilter([rising, whole - rising], [1, -np.exp(p)], u)
    return found


def respond(poles: Roots, zeros: Roots, u: Floats) -> Floats:
    """Through a strictly proper filter whose numerator and denominator are monic."""
    residues = (poles[:, None] - zeros).prod(axis=1) / _gaps(poles)
    return np.asarray((residues @ modes(poles, u, False)).real)


def _gaps(poles: Roots) -> Roots:
    return np.asarray((poles[:, None] - poles + np.eye(len(poles))).prod(axis=1))


def _real(poles: Roots, table: Roots) -> Floats:
    """One real row for each pole, since conjugate poles give conjugate rows."""
    return np.where(poles.imag[:, None] < 0, table.imag, table.real)


def _transients(grid: Grid, poles: Roots) -> Floats:
    """A constant, and each stretch's own decays from its start."""
    count, blocks = sum(map(len, grid.values)), []
    ends = itertools.accumulate(map(len, grid.values))
    for end, own in zip(ends, grid.values, strict=True):
        block = np.zeros((len(poles), count))
        block[:, end - len(own) : end] = _real(poles, np.exp(np.outer(poles, np.arange(len(own)))))
        blocks.append(block)
    return np.vstack([np.ones((1, count)), *blocks])


def regress(columns: Floats, y: Floats) -> Floats:
    """The coefficients of (column, row) on the rows that have a value."""
    known = np.isfinite(y)
    norms = np.linalg.norm(columns, axis=1).clip(1e-300)
    used = columns[:, known] / norms[:, None]
    gram = used @ used.T + 1e-13 * np.eye(len(used))
    return np.asarray(np.linalg.solve(gram, used @ y[known]) / norms)


def _relocated(
    grid: Grid, poles: Roots, inputs: Sequence[Floats], y: Floats, known: Floats
) -> Roots:
    """One round of Sanathanan and Koerner's iteration, in discrete time. `y` has no gaps."""
    places, n = np.exp(poles), len(poles)
    parts = np.split(y, np.cumsum([len(own) for own in grid.values])[:-1])

    def echoes(signals: Sequence[Floats]) -> Floats:
        tables = ([scipy.signal.lfilter([0, 1], [1, -z], each) for z in places] for each in signals)
        return _real(poles, np.hstack([np.array(table) for table in tables]))

    drives = [echoes([own[j] for own in inputs]) for j in range(len(inputs[0]))]
    columns = np.vstack([echoes(parts), *drives, np.hstack(inputs), _transients(grid, poles)])
    d = regress(columns, np.where(np.isfinite(known), y, np.nan))[:n]
    partner = np.abs(poles[:, None] - poles.conj()).argmin(axis=1)
    residues = np.where(poles.imag > 0, d + 1j * d[partner], d[partner] - 1j * d) / 2
    residues = np.where(poles.imag == 0, d, residues)
    polynomial = np.poly(places) - sum(
        np.append(0, r * np.poly(np.delete(places, k))) for k, r in enumerate(residues)
    )
    found = np.roots(polynomial.real).astype(complex)
    found = np.log(np.where((found.imag == 0) & (found.real < 0.02), 0.02, found))
    apart = 1 + 1e-3 * np.arange(n) * (found.imag == 0)  # equal poles have no partial fractions
    return np.asarray((-np.abs(found.real) - 1e-7) * apart + 1j * found.imag)


def _fitted(
    grid: Grid, poles: Roots, y: Floats, delays: Sequence[float], held: bool, zeros: int
) -> Transfer:
    inputs, powers = grid.late(delays), poles ** np.arange(zeros + 1)[:, None] / _gaps(poles)
    drives = [
        (powers @ np.hstack([modes(poles, own[j], held) for own in inputs])).real
        for j in range(len(delays))
    ]
    columns = np.vstack([*drives, _transients(grid, poles)])
    solution, count = regress(columns, y), len(delays) * (zeros + 1)
    fitted = solution @ columns
    left = (y - fitted)[np.isfinite(y)]
    miss = float(np.mean(left**2)) + 1e-300
    memory = max(float(left[1:] @ left[:-1]) / len(left) / miss, 0.0)
    constants = len(poles) + count + 2 * np.count_nonzero(delays)
    share = max((1 - memory) / (1 + memory), _LEAST_SHARE)
    nats = len(left) / 2 * math.log(miss) + _CONSTANT_NATS * constants / share
    numerators = solution[:count].reshape(len(delays), -1)
    return Transfer(poles, numerators, solution[count], (*delays,), held, False, miss, nats, fitted)


def _iterated(
    grid: Grid, poles: Roots, delays: Sequence[float], rounds: int, signs: Floats | None = None
) -> Transfer:
    """With `signs`, the values are magnitudes, and those are a first guess at what they lost."""
    values, inputs, found = np.concatenate(grid.values), grid.late(delays), list[Transfer]()
    known = np.flatnonzero(np.isfinite(values))
    y = values if signs is None else values * signs
    filled = np.interp(np.arange(len(y)), known, y[known])
    for _ in range(rounds):
        poles = _relocated(grid, poles, inputs, filled, values)
        fits = (_fitted(grid, poles, y, delays, held, len(poles) - 1) for held in grid.ways)
        found.append(last := min(fits, key=lambda fit: fit.miss))
        y = values if signs is None else values * np.sign(last.fitted)
        filled = np.where(np.isfinite(y), y, last.fitted)
        if len(found) > 1 and abs(found[-2].miss / last.miss - 1) < 3e-3:
            break
    return replace(min(found, key=lambda fit: fit.miss), rectified=signs is not None)


def _plainest(grid: Grid, fit: Transfer) -> Transfer:
    """With as few zeros as will do, and the fraction of a step in each delay."""
    values = np.concatenate(grid.values)
    y = values * np.sign(fit.fitted) if fit.rectified else values
    delays = [fit.delays]
    for j, fraction in itertools.product(range(len(fit.delays)), _FRACTIONS):
        if fit.order <= 3 and fit.delays[j] + fraction >= 0:
            delays.append((*fit.delays[:j], fit.delays[j] + fraction, *fit.delays[j + 1 :]))
    tries = [(own, held, 0) for own in dict.fromkeys(delays) for held in grid.ways]
    tries += [(fit.delays, fit.held, zeros) for zeros in range(1, fit.order)]
    best = min((_fitted(grid, fit.poles, y, *each) for each in tries), key=lambda own: own.nats)
    return replace(best, rectified=fit.rectified)


def _with_resonance(grid: Grid, fit: Transfer) -> Transfer:
    """Two more poles where the misses ring, and all moved to the least miss of a free run.

    Vector fitting does not reach that least miss if the record is far from linear.
    """
    values = np.concatenate(grid.values)

    def signed(own: Transfer) -> Floats:
        return values * np.sign(own.fitted) if fit.rectified else values

    left = np.nan_to_num(signed(fit) - fit.fitted)
    turns, power = scipy.signal.welch(np.diff(left), nperseg=min(len(left) // 4, 256))
    ring = 2 * math.pi * turns[1 + power[1:].argmax()] * (-0.15 + 1j)
    upper = np.append(fit.poles[fit.poles.imag >= 0], ring)
    pairs = upper.imag > 0

    def at(logs: Floats, y: Floats) -> Transfer:
        poles = -np.exp(logs[: len(upper)].clip(-16, 2)) + 0j
        poles[pairs] += 1j * np.exp(logs[len(upper) :].clip(-16, 1.1))
        poles = np.append(poles, poles[pairs].conj())
        return _fitted(grid, poles, y, fit.delays, fit.held, len(poles) - 1)

    def misses(logs: Floats, y: Floats) -> Floats:
        return np.nan_to_num(at(logs, y).fitted - y)

    logs, best = np.log(np.append(-upper.real, upper.imag[pairs])), fit
    for _ in range(_ROUNDS if fit.rectified else 1):
        logs = least_squares(misses, logs, args=(signed(best),), max_nfev=4).x
        best = at(logs, signed(best))
    return replace(best, rectified=fit.rectified)


def _first_poles(order: int, rate: float) -> Roots:
    pairs = min(rate, 1.0) * np.geomspace(0.7, 2.5, order // 2) * (-0.3 + 1j)
    return np.concatenate([pairs, pairs.conj(), [-min(rate, 1.0)] * (order % 2)]).astype(complex)


def _likely_delays(grid: Grid, j: int, rate: float) -> list[int]:
    """A coarse scan, and the lags just before the changes of input and output agree most."""
    y, u = np.nan_to_num(np.diff(grid.values[0])), np.diff(grid.inputs[0][j])
    longest = max(len(y) // 3, 1)
    peak = int(np.abs(scipy.signal.correlate(y, u)[len(u) - 1 :][:longest]).argmax())
    near = peak - np.round(np.array([0, 0.3, 0.6, 1]) / rate).astype(int) - 1
    scan = np.geomspace(1, max(min(4 / rate, longest), 1), 6).round().astype(int)
    return sorted({0, *near.clip(0).tolist(), *scan.tolist()})


def _delayed(grid: Grid, order: int, rate: float) -> Transfer:
    """The whole steps of each input's delay, found for one input after another."""
    best = _iterated(grid, _first_poles(order, rate), [0.0] * len(grid.inputs[0]), _ROUNDS)

    def moved(j: int, delay: float) -> Transfer:
        delays = (*best.delays[:j], delay, *best.delays[j + 1 :])
        return _iterated(grid, _first_poles(order, rate), delays, 3)

    for j in range(len(best.delays)):
        fits = [best, *(moved(j, delay) for delay in _likely_delays(grid, j, rate))]
        best, stride = min(fits, key=lambda fit: fit.nats), max(round(0.2 / rate), 1)
        while stride and best.delays[j]:
            sides = (moved(j, max(best.delays[j] + way * stride, 0)) for way in (1, -1))
            better = min((best, *sides), key=lambda fit: fit.nats)
            best, stride = better, stride // 2 if better is best else stride
    return best


def transfers(grid: Grid, time: float, noise: float) -> list[Transfer]:
    """Of rising order, for a record with this time scale and this white noise."""
    rate, values = grid.step / time, np.concatenate(grid.values)
    none, best, delays = (0.0,) * len(grid.inputs[0]), (math.inf, 0), set[tuple[float, ...]]()
    found: list[Transfer] = []
    for order in range(1, _HIGHEST_ORDER + 1):
        # Poles may help only in threes and fours, while much is left to explain.
        patience = 2 if found and found[-1].miss < (_WHITE * noise) ** 2 else _HIGHEST_ORDER
        if order > best[1] + patience or np.isfinite(values).sum() < 10 * order:
            break
        if order <= 2:
            fits = [_delayed(grid, order, rate)]
            delays.add(fits[0].delays)
        else:
            shorter = {tuple(max(d - 1, 0) for d in own) for own in delays}
            starts = sorted({none, *delays, *shorter})
            fits = [_iterated(grid, _first_poles(order, rate), d, _ROUNDS) for d in starts]
        fast = _first_poles(order, _FAST)  # slow poles alone would filter a faint resonance away
        fits.append(_iterated(grid, fast, none, _ROUNDS))
        if order <= _LOW_ORDER and abs(np.nanmin(values)) < 0.15 * np.nanstd(values):
            slow = np.hstack(
                [modes(_first_poles(1, rate), u[0], True)[0].real for u in grid.inputs]
            )
            for signs in (np.sign(slow), np.sign(slow - slow.mean()), np.ones(len(slow))):
                fits.append(_iterated(grid, fast, none, 3 * _ROUNDS, signs))
        if 2 < order <= _LOW_ORDER and found[-2].miss > _FAR_FROM_LINEAR * np.nanvar(values):
            fits.append(_with_resonance(grid, found[-2]))
        found.append(fit := _plainest(grid, min(fits, key=lambda fit: fit.nats)))
        best = min(best, (fit.nats, order))
    return found
