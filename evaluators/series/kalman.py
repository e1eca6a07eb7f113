"""The compiled continuous-discrete extended Kalman filter.

The mean follows Dormand-Prince 5(4) steps. Lane 0 alone picks the steps, so differences between
lanes are smooth and give the derivatives by the constants.

A segment's first rows are its start-up. Gauss-Newton on them finds the state at the first row, so
that the filter is linearised in the right place from its first step. They are then predicted from
the prior of that state, which is how a program pays for its start.
With no prior variance and no process noise, the filter ignores the data and makes a free run.

All scratch space is rows of one array `w`: the tape's registers first, then the blocks of `Layout`.
"""

import math
from typing import NamedTuple

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.lanes import (
    WIDTH,
    Lanes,
    first,
    if_less,
    inner,
    kernel,
    load,
    splat,
    store,
)
from discover.evaluators.series.tape import execute


class Machine(NamedTuple):
    """A state-space model as tapes.

    Registers start with the states, the inputs, the time and the presence of `watched` channels.
    """

    setup: Ints
    rate_code: Ints
    rates: Ints
    jacobian_code: Ints
    jacobian: Ints
    diffusion: Ints
    """Registers: each state's process variance per unit time. `jacobian_code` fills them."""
    absolute: Ints
    """Registers: each channel's noise variance."""
    relative: Ints
    """Registers: each channel's noise variance per squared signal."""
    sensed: Ints
    """The state that each channel's mean is, or -1 if the mean takes a tape."""
    sizes: Floats
    """Each state's typical size."""
    mean_code: Ints
    mean_spans: Ints
    """Where each channel's part of `mean_code` begins, and then where the last one ends."""
    means: Ints
    """(channel, 1 + state) registers: the mean, then its gradient."""
    watched: Ints
    """The channels whose gaps some mean depends on."""
    counted: Ints
    """Whether each channel is a count."""


class Record(NamedTuple):
    """Rows to be filtered."""

    times: Floats
    values: Floats
    """(row, channel), NaN in gaps."""
    floors: Floats
    """(row, channel): the variance that no program may undercut."""
    inputs: Floats
    """(row, input, 4): a cubic in the time since the row, highest power first."""
    segments: Ints
    """(segment, 3): the first row, the first row after the start-up, and the end."""
    guess: Floats
    """(segment, state): where the search for the starting state begins."""
    prior_mean: Floats
    """(segment, state)."""
    prior_covariance: Floats
    """(state, state): the same for every segment."""
    nudges: Floats
    """(state, lane): added to the guess, for derivatives by the starting state."""
    longest_step: float
    tolerance: float
    """The error allowed in one step, as a fraction of a state's size."""
    effort: float
    """The steps allowed for each row and each `longest_step`, before the program fails."""


class Layout(NamedTuple):
    """The first row of each block of scratch space, for n states."""

    n: int
    x: int
    cov: int
    slopes: int
    flow: int
    scaled: int
    spare: int
    column: int
    origin: int
    """The estimate of the state at the segment's first row."""
    shift: int
    """How the start-up rows seen so far would move `origin`."""
    linear: int
    """n by n+1: the covariance with the origin, then the mean's distance from the free run."""


_STAGES = np.array([
    [0, 0, 0, 0, 0, 0],
    [1 / 5, 0, 0, 0, 0, 0],
    [3 / 40, 9 / 40, 0, 0, 0, 0],
    [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
])  # fmt: skip
_NODES = _STAGES.sum(axis=1)
_ERRORS = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_RUNAWAY = 1e12


@inner
def _copy(w: Floats, to: int, source: int, count: int) -> None:
    for i in range(count):
        store(w, to + i, load(w, source + i))


@inner
def _multiply(w: Floats, to: int, a: int, b: int, n: int, columns: int) -> None:
    for i in range(n):
        for j in range(columns):
            total = load(w, a + i * n) * load(w, b + j)
            for k in range(1, n):
                total += load(w, a + i * n + k) * load(w, b + k * columns + j)
            store(w, to + i * columns + j, total)


@inner
def _set_clock(w: Floats, n: int, record: Record, row: int, elapsed: float) -> None:
    u = record.inputs
    for j in range(u.shape[1]):
        value = (u[row, j, 0] * elapsed + u[row, j, 1]) * elapsed + u[row, j, 2]
        store(w, n + j, value * elapsed + u[row, j, 3])
    store(w, n + u.shape[1], record.times[row] + elapsed)


@inner
def _try_step(
    w: Floats,
    at: Layout,
    m: Machine,
    record: Record,
    row: int,
    elapsed: float,
    h: float,
    known: int,
) -> float:
    """Leave the new state in the registers, and return its error over the tolerance."""
    n = at.n
    for stage in range(known, 7):
        for i in range(n):
            value = load(w, at.x + i)
            for k in range(stage):
                value += (h * _STAGES[stage, k]) * load(w, at.slopes + k * n + i)
            store(w, i, value)
        _set_clock(w, n, record, row, elapsed + _NODES[stage] * h)
        execute(m.rate_code, w)
        for i in range(n):
            store(w, at.slopes + stage * n + i, load(w, m.rates[i]))
    worst = 0.0
    for i in range(n):
        error = 0.0
        for k in range(7):
            error += _ERRORS[k] * w[at.slopes + k * n + i, 0]
        if not (abs(w[i, 0]) < _RUNAWAY * m.sizes[i] and math.isfinite(error)):
            return math.inf
        worst = max(worst, abs(h * error) / (m.sizes[i] + 0.01 * abs(w[i, 0])))
    return worst / record.tolerance


@inner
def _exponentiate(w: Floats, at: Layout, m: Machine, h: float) -> None:
    """flow = exp(h A), by scaling, a Taylor series and squaring."""
    n, norm = at.n, 0.0
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += abs(w[m.jacobian[i * n + j], 0]) * m.sizes[j]
        norm = max(norm, h * total / m.sizes[i])
    squarings = 0
    while norm > 0.25 and squarings < 30:
        norm, h, squarings = norm / 2, h / 2, squarings + 1
    order = 3 if norm < 0.06 else 4
    for k in range(n * n):
        store(w, at.scaled + k, h * load(w, m.jacobian[k]))
    source = at.scaled
    for power in range(order, 0, -1):
        for k in range(n * n):
            store(w, at.flow + k, load(w, source + k) * (1.0 / power))
        for i in range(n):
            store(w, at.flow + i * n + i, load(w, at.flow + i * n + i) + 1.0)
        if power > 1:
            _multiply(w, at.spare, at.scaled, at.flow, n, n)
            source = at.spare
    for _ in range(squarings):
        _multiply(w, at.spare, at.flow, at.flow, n, n)
        _copy(w, at.flow, at.spare, n * n)


@inner
def _spread(w: Floats, at: Layout, m: Machine, h: float, starting: bool) -> None:
    """Carry the covariance over a step in two halves, adding process noise by Simpson's rule."""
    n = at.n
    _exponentiate(w, at, m, h / 2)
    for part in range(3):
        weight = h * (4 / 6 if part == 1 else 1 / 6)
        for i in range(n):
            cell = at.cov + i * n + i
            store(w, cell, load(w, cell) + weight * load(w, m.diffusion[i]))
        if part == 2:
            break
        _multiply(w, at.spare, at.flow, at.cov, n, n)
        for i in range(n):
            for j in range(i + 1):
                total = splat(0.0)
                for k in range(n):
                    total += load(w, at.spare + i * n + k) * load(w, at.flow + j * n + k)
                store(w, at.cov + i * n + j, total)
                store(w, at.cov + j * n + i, total)
        if starting:
            _multiply(w, at.spare, at.flow, at.linear, n, n + 1)
            _copy(w, at.linear, at.spare, n * (n + 1))


@inner
def _predict(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, starting: bool, pace: Floats
) -> bool:
    """Advance to the next row. `pace` holds the next step, the steps left and the time reached."""
    n, span = at.n, record.times[row + 1] - record.times[row]
    pace[1] += record.effort * (1 + span / record.longest_step)
    elapsed, known = 0.0, 0
    while elapsed < span:
        parts = math.ceil((span - elapsed) / pace[0])
        h = (span - elapsed) / parts
        error = _try_step(w, at, m, record, row, elapsed, h, known)
        known = 1
        pace[1] -= 1
        if pace[1] < 0 or pace[0] < 1e-12 * record.longest_step:
            pace[2] = record.times[row] + elapsed
            return False
        if error > 1e-4:
            pace[0] = min(h * max(0.2, 0.85 * error**-0.2), record.longest_step)
        else:
            pace[0] = min(max(pace[0], 5 * h), record.longest_step)
        if error > 1:
            continue
        for i in range(n):  # Hermite's midpoint, for the Jacobian
            before, after = load(w, at.x + i), load(w, i)
            bend = load(w, at.slopes + i) - load(w, at.slopes + 6 * n + i)
            store(w, i, 0.5 * (before + after) + (h / 8) * bend)
            store(w, at.x + i, after)
        _copy(w, at.slopes, at.slopes + 6 * n, n)
        _set_clock(w, n, record, row, elapsed + h / 2)
        execute(m.jacobian_code, w)
        _spread(w, at, m, h, starting)
        elapsed = span if parts == 1 else elapsed + h
    return True


@inner
def _select(w: Floats, at: Layout, j: int, starting: bool) -> tuple[Lanes, Lanes]:
    """As `_linearise`, for a mean that is state j itself."""
    n, mean = at.n, load(w, at.x + j)
    _copy(w, at.column, at.cov + j * n, n)
    if starting:
        _copy(w, at.spare, at.linear + j * (n + 1), n)
        mean += load(w, at.linear + j * (n + 1) + n)
    return mean, load(w, at.column + j)


@inner
def _dot(w: Floats, m: Machine, channel: int, source: int, stride: int) -> Lanes:
    """The gradient of a channel's mean, times the vector in every `stride`th row from `source`."""
    total = splat(0.0)
    for i in range(len(m.rates)):
        total += load(w, m.means[channel, 1 + i]) * load(w, source + i * stride)
    return total


@inner
def _linearise(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, channel: int, starting: bool
) -> tuple[Lanes, Lanes]:
    """A channel's mean h and its variance H P Hᵀ, where H is the gradient of h.

    It leaves P Hᵀ in `column`, and in a start-up the covariance with the origin in `spare`.
    """
    n = at.n
    _copy(w, 0, at.x, n)
    _set_clock(w, n, record, row, 0.0)
    for k in range(len(m.watched)):
        gap = math.isnan(record.values[row, m.watched[k]])
        store(w, n + record.inputs.shape[1] + 1 + k, 0.0 if gap else 1.0)
    execute(m.mean_code[m.mean_spans[channel] : m.mean_spans[channel + 1]], w)
    mean = load(w, m.means[channel, 0])
    for i in range(n):
        store(w, at.column + i, _dot(w, m, channel, at.cov + i * n, 1))
    if starting:
        for i in range(n):
            store(w, at.spare + i, _dot(w, m, channel, at.linear + i, n + 1))
        mean += _dot(w, m, channel, at.linear + n, n + 1)
    return mean, _dot(w, m, channel, at.column, 1)


@inner
def _update(w: Floats, at: Layout, innovation: Lanes, inverse: Lanes, starting: bool) -> None:
    """Kalman's update from `column` and `spare`. `inverse` is that of the innovation's variance."""
    n = at.n
    if starting:
        store(w, at.spare + n, 0.0 - innovation)
    for i in range(n):
        gain = load(w, at.column + i) * inverse
        if starting:
            pull = load(w, at.spare + i) * inverse * innovation
            store(w, at.shift + i, load(w, at.shift + i) + pull)
            for k in range(n + 1):
                cell = at.linear + i * (n + 1) + k
                store(w, cell, load(w, cell) - gain * load(w, at.spare + k))
        else:
            store(w, at.x + i, load(w, at.x + i) + gain * innovation)
        for k in range(n):
            cell = at.cov + i * n + k
            store(w, cell, load(w, cell) - gain * load(w, at.column + k))


@inner
def _mend(w: Floats, at: Layout, m: Machine, channel: int, inverse: Lanes, noise: Lanes) -> None:
    """After an update P Hᵀ is the gain times the noise, which precise data would cancel away.

    This takes out the rounding error d in it: P -= d Kᵀ + K dᵀ - (H d) K Kᵀ, with the gain K.
    """
    n = at.n
    for i in range(n):
        store(w, at.column + i, load(w, at.column + i) * inverse)
        error = _dot(w, m, channel, at.cov + i * n, 1) - load(w, at.column + i) * noise
        store(w, at.spare + i, error)
    along = _dot(w, m, channel, at.spare, 1)
    for i in range(n):
        for k in range(i + 1):
            a, b = load(w, at.column + i), load(w, at.column + k)
            error = load(w, at.spare + i) * b + a * load(w, at.spare + k) - along * a * b
            mended = load(w, at.cov + i * n + k) - error
            store(w, at.cov + i * n + k, mended)
            store(w, at.cov + k * n + i, mended)


@inner
def _take_in(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, channel: int, starting: bool
) -> tuple[Lanes, Lanes]:
    """Update with one value. Returns the innovation and its variance."""
    n, j, y = at.n, m.sensed[channel], splat(record.values[row, channel])
    if j >= 0:
        mean, own = _select(w, at, j, starting)
    else:
        mean, own = _linearise(w, at, m, record, row, channel, starting)
    floor = splat(record.floors[row, channel])
    if m.counted[channel]:  # a count is exact, but a density is its chance only while this wide
        floor = if_less(own, floor, floor - own, 0.0) + 1e-6 * floor
    power = y * y if starting else mean * mean + own
    noise = floor + load(w, m.absolute[channel]) + load(w, m.relative[channel]) * power
    innovation, variance = y - mean, own + noise
    inverse = 1.0 / variance
    _update(w, at, innovation, inverse, starting)
    if j >= 0:
        for i in range(n):  # what `_mend` comes to for such a mean
            kept = load(w, at.column + i) * inverse * noise
            store(w, at.cov + i * n + j, kept)
            store(w, at.cov + j * n + i, kept)
    else:
        _mend(w, at, m, channel, inverse, noise)
    return innovation, variance


@inner
def _restart(w: Floats, at: Layout, record: Record, segment: int) -> None:
    n = at.n
    _copy(w, at.x, at.origin, n)
    for i in range(n):
        for k in range(n):
            variance = record.prior_covariance[i, k]
            store(w, at.cov + i * n + k, variance)
            store(w, at.linear + i * (n + 1) + k, variance)
        distance = record.prior_mean[segment, i] - load(w, at.origin + i)
        store(w, at.linear + i * (n + 1) + n, distance)
        store(w, at.shift + i, distance)


@inner
def _sweep(
    w: Floats, at: Layout, m: Machine, record: Record, segment: int, end: int, pace: Floats,
    states: Floats, innovations: Floats, variances: Floats, places: Ints,
) -> bool:  # fmt: skip
    """Filter a segment up to `end`. `places` are those of the next value and start-up value."""
    begin, scored = record.segments[segment, 0], record.segments[segment, 1]
    _restart(w, at, record, segment)
    pace[0], pace[1] = record.longest_step, 50 * record.effort
    for row in range(begin, end):
        if row == scored and row > begin:
            for i in range(at.n):
                distance = load(w, at.linear + i * (at.n + 1) + at.n)
                store(w, at.x + i, load(w, at.x + i) + distance)
        if row > begin and not _predict(w, at, m, record, row - 1, row < scored, pace):
            return False
        for i in range(at.n):
            states[row, i] = w[at.x + i, 0]
        for channel in range(len(m.sensed)):
            if math.isnan(record.values[row, channel]):
                continue
            e, variance = _take_in(w, at, m, record, row, channel, row < scored)
            if not 0 < first(variance) < math.inf:
                pace[2] = record.times[row]
                return False
            kind = int(row < scored)
            store(innovations, places[kind], e)
            store(variances, places[kind], variance)
            places[kind] += 1 - 2 * kind
    return True


@kernel
def run_filter(
    m: Machine, record: Record, registers: Floats,
    states: Floats, innovations: Floats, variances: Floats,
) -> float:  # fmt: skip
    """Fill in lane 0's predicted `states` and all lanes' `innovations` and `variances`.

    The start-up values fill those from the end backwards.
    Returns NaN, or the time at which the program ran away or became too stiff to follow.
    """
    n, top = len(m.rates), len(registers)
    big = n * (n + 1)
    x, slopes, column, origin, shift = top, top + n, top + 8 * n, top + 9 * n, top + 10 * n
    cov = top + 11 * n
    at = Layout(
        n, x, cov, slopes, cov + big, cov + 2 * big, cov + 3 * big, column, origin, shift,
        cov + 4 * big,
    )  # fmt: skip
    rows = cov + 5 * big
    raw = np.empty(rows * WIDTH + 8)
    skip = (-np.int64(raw.ctypes.data) // 8) % 8  # a vector that straddles cache lines is slow
    w = raw[skip : skip + rows * WIDTH].reshape((rows, WIDTH))
    for k in range(top):
        store(w, k, load(registers, k))
    execute(m.setup, w)
    pace, places = np.empty(3), np.array([0, len(innovations) - 1])
    for segment in range(len(record.segments)):
        begin, scored, end = record.segments[segment]
        for i in range(n):
            store(w, origin + i, record.guess[segment, i] + load(record.nudges, i))
        opening = places[1]
        for stop in (scored, end):
            if stop > begin:
                places[1] = opening
                if not _sweep(
                    w, at, m, record, segment, stop, pace, states, innovations, variances, places
                ):
                    return float(pace[2])
                for i in range(n):
                    store(w, origin + i, load(w, origin + i) + load(w, shift + i))
    return math.nan


@kernel
def information(innovations: Floats, variances: Floats) -> tuple[float, Floats, Floats]:
    """The log loss less its 2π, then its gradient and Fisher information per lane difference.

    The arguments are (group, value, lane), and every group's lane 0 is the point itself.
    """
    groups, count = innovations.shape[0], innovations.shape[1]
    size = groups * WIDTH
    gradient, fisher = np.zeros((groups, WIDTH)), np.zeros((size * groups, WIDTH))
    mean, spread = np.empty((groups, WIDTH)), np.empty((groups, WIDTH))
    loss = 0.0
    for k in range(count):
        e, variance = innovations[0, k, 0], variances[0, k, 0]
        weight = 1 / math.sqrt(variance)
        z = e * weight
        loss += 0.5 * z * z - math.log(weight)
        for g in range(groups):
            dm = (load(innovations, g * count + k) - e) * weight
            dv = (load(variances, g * count + k) - variance) * (weight * weight)
            store(mean, g, dm)
            store(spread, g, dv)
            store(gradient, g, load(gradient, g) + z * dm + (0.5 * (1 - z * z)) * dv)
        for g in range(groups):
            dm, dv = load(mean, g), 0.5 * load(spread, g)
            for h in range(groups):
                for lane in range(1, WIDTH):
                    cell = (h * WIDTH + lane) * groups + g
                    store(
                        fisher, cell, load(fisher, cell) + mean[h, lane] * dm + spread[h, lane] * dv
                    )
    return loss, gradient.reshape(size), fisher.reshape((size, size))
