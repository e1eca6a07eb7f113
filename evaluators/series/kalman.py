"""The compiled continuous-discrete extended Kalman filter.

A segment's first rows are its start-up. Gauss-Newton on them finds the state at the first row, so
that the filter is linearised in the right place from its first step. They are then predicted from
the prior of that state, which is how a program pays for its start.
With no prior variance and no process noise, the filter ignores the data and makes a free run.
Under a linear law the gain settles, and is then kept for as long as the rows are alike.
"""

import math

import numpy as np

from discover.evaluators.compiling import inner, kernel
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series import lanes
from discover.evaluators.series.delays import run_at
from discover.evaluators.series.lanes import WIDTH, Lanes, first, if_less, load, splat, store
from discover.evaluators.series.machine import (
    BEGAN,
    CERTAIN,
    CUT,
    NEXT_STEP,
    NODES,
    REACHED,
    STEADY,
    STEPS_LEFT,
    STIFF,
    Layout,
    Machine,
    Record,
    copy,
)
from discover.evaluators.series.stepping import carry, predict
from discover.evaluators.series.tape import execute_aside

_ROOT2 = math.sqrt(2)
_SAME_STEP, _SETTLED = 1e-6, 1e-10
_STRIDE = 3.0
"""In typical sizes: the most that one Gauss-Newton step beyond the start-up may move a start."""


@inner
def _select(w: Floats, at: Layout, j: int, starting: bool) -> tuple[Lanes, Lanes]:
    """As `_linearise`, for a mean that is state j itself."""
    n, mean = at.n, load(w, at.x + j)
    copy(w, at.column, at.cov + j * n, n)
    if starting:
        copy(w, at.spare, at.linear + j * (n + 1), n)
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
    for k in range(len(m.watched)):
        gap = math.isnan(record.values[row, m.watched[k]])
        store(w, n + record.inputs.shape[1] + 1 + k, 0.0 if gap else 1.0)
    code = m.mean_code[m.mean_spans[channel] : m.mean_spans[channel + 1]]
    run_at(w, at, m, record, row, 0.0, code)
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
def _censored(beyond: Lanes, own: Lanes, noise: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """For a value at a rail, which the mean lies `beyond`: the residual whose half square is -ln Φ,
    and the innovation and noise that give the mean and variance of the truncated Gaussian."""
    deviation = lanes.sqrt(own + noise)
    depth = beyond / deviation
    d = min(first(depth), 8.0)
    if d > -25:
        loss = (
            -math.log1p(-math.erfc(d / _ROOT2) / 2)
            if d > 0
            else -math.log(math.erfc(-d / _ROOT2) / 2)
        )
        pull = math.exp(loss - d * d / 2) / _ROOT2 / math.sqrt(math.pi)
    else:
        loss, pull = d * d / 2 + math.log(-d * _ROOT2 * math.sqrt(math.pi)), -d - 1 / d
    apart, residual = depth - first(depth), math.sqrt(2 * loss)  # lanes differ to first order only
    pulls = pull - apart * (pull * (pull + d))
    reach = pulls + d + apart
    wider = (own + noise) / (pulls * reach) - own
    return (
        residual - apart * (pull / residual),
        deviation / reach,
        if_less(wider, noise, noise, wider),
    )


@inner
def _student(innovation: Lanes, variance: Lanes, degrees: float) -> tuple[Lanes, Lanes, Lanes]:
    """The innovation and variance whose Gaussian loss is that of Student's t, and how much wider
    than expected the value shows the noise to be."""
    share = innovation * innovation / (degrees * variance)
    bent = if_less(share, 1e-4, 1.0 - share * (0.5 - share / 3.0), lanes.log(1.0 + share) / share)
    wider = degrees / 2 * math.exp(2 * (math.lgamma(degrees / 2) - math.lgamma(degrees / 2 + 0.5)))
    stretch = lanes.sqrt(bent * (wider * (degrees + 1) / degrees))
    return innovation * stretch, variance * wider, (1.0 + share) * (degrees / (degrees + 1))


@inner
def _take_in(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, channel: int, opening: bool,
    starting: bool,
) -> tuple[Lanes, Lanes]:  # fmt: skip
    """Update with one value. Returns the innovation and variance of its Gaussian loss."""
    n, j, value = at.n, m.sensed[channel], record.values[row, channel]
    if j >= 0:
        mean, own = _select(w, at, j, starting)
    else:
        mean, own = _linearise(w, at, m, record, row, channel, starting)
    gain = at.gains + channel * (n + 1)
    if at.pace[STEADY]:
        own = load(w, gain + n)
    elif m.invariant:
        copy(w, gain, at.column, n)
        store(w, gain + n, own)
    floor = splat(record.floors[row, channel])
    if m.counted[channel]:  # a count is exact, but a density is its chance only while this wide
        floor = if_less(own, floor, floor - own, 0.0) + 1e-6 * floor
    power = mean * mean + own
    if opening:  # the value says more of its own size than a vague prior, and then costs no less
        vague = own / (own + floor + load(w, m.relative[channel]) * (value * value))
        power += vague * (value * value - power)
    noise = load(w, m.absolute[channel]) + load(w, m.relative[channel]) * power
    noise = floor + noise * load(w, at.levels + channel)
    innovation = value - mean
    miss, variance = innovation, own + noise
    if m.flawed[channel]:
        low, high, degrees = m.flaws[channel, 0], m.flaws[channel, 1], m.flaws[channel, 2]
        if not low < value < high:
            side = 1.0 if value >= high else -1.0
            miss, innovation, noise = _censored(innovation * -side, own, noise)
            miss, innovation, variance = miss * side * lanes.sqrt(floor), innovation * side, floor
        elif degrees and not opening:
            miss, variance, wider = _student(miss, variance, degrees + at.tallies[channel])
            if m.flaws[channel, 3]:
                at.tallies[channel] += 1
                store(w, at.levels + channel, load(w, at.levels + channel) * wider)
            else:
                noise += (own + noise) * if_less(wider, 1.0, 0.0, wider - 1.0)
    if at.pace[CERTAIN]:
        return miss, variance
    inverse = 1.0 / (own + noise)
    if at.pace[STEADY]:
        for i in range(n):
            store(w, at.x + i, load(w, at.x + i) + load(w, gain + i) * inverse * innovation)
        return miss, variance
    _update(w, at, innovation, inverse, starting)
    if j >= 0:
        for i in range(n):  # what `_mend` comes to for such a mean
            kept = load(w, at.column + i) * inverse * noise
            store(w, at.cov + i * n + j, kept)
            store(w, at.cov + j * n + i, kept)
    else:
        _mend(w, at, m, channel, inverse, noise)
    return miss, variance


@inner
def _is_like_the_last(record: Record, row: int) -> bool:
    """In its step, its gaps and its floors."""
    times, values, floors = record.times, record.values, record.floors
    step = times[row] - times[row - 1]
    alike = abs(step - (times[row - 1] - times[row - 2])) < _SAME_STEP * step
    for channel in range(values.shape[1]):
        alike &= math.isnan(values[row, channel]) == math.isnan(values[row - 1, channel])
        alike &= floors[row, channel] == floors[row - 1, channel]
    return bool(alike)


@inner
def _has_settled(w: Floats, at: Layout, m: Machine) -> bool:
    """Whether the variances are those of the last call."""
    settled, kept = True, at.gains + len(m.sensed) * (at.n + 1)
    for i in range(at.n):
        variance = w[at.cov + i * at.n + i, 0]
        settled &= abs(variance - w[kept + i, 0]) < _SETTLED * variance
        w[kept + i, 0] = variance
    return settled


@inner
def _restart(w: Floats, at: Layout, m: Machine, record: Record, segment: int) -> None:
    n, pace, begin, lead = at.n, at.pace, record.segments[segment, 0], record.leads[segment]
    pace[CUT] = math.isnan(lead)
    told = len(m.starts) > 0 and not pace[CUT]
    pace[NEXT_STEP], pace[STEPS_LEFT] = record.longest_step, 50 * record.effort
    pace[STIFF], pace[CERTAIN], pace[BEGAN] = 0, 0, record.times[begin] - (lead if told else 0)
    pace[STEADY] = 0
    for k in range(len(at.cursors)):
        at.cursors[k] = -1
    for channel in range(len(m.sensed)):
        store(w, at.levels + channel, 1.0)
        at.tallies[channel] = 0
    for register in m.variances:
        store(w, register, 0.0)
    copy(w, at.x, at.origin, n)
    for i in range(n):
        for k in range(n):
            store(w, at.cov + i * n + k, record.prior_covariance[i, k])
            store(w, at.linear + i * (n + 1) + k, record.prior_covariance[i, k])
        distance = record.prior_mean[segment, i] - load(w, at.origin + i)
        store(w, at.linear + i * (n + 1) + n, distance)
        store(w, at.shift + i, distance)
    if told:
        run_at(w, at, m, record, begin, -lead, m.start_code)
        for i in range(n):
            store(w, at.x + i, load(w, m.starts[i, 0]))
            for k in range(n):
                store(w, at.flow + i * n + k, load(w, m.starts[i, 1 + k]))
        carry(w, at, True)


@inner
def _sweep(
    w: Floats, at: Layout, m: Machine, record: Record, segment: int, settled: int, end: int,
    states: Floats, innovations: Floats, variances: Floats, places: Ints,
) -> bool:  # fmt: skip
    """Filter a segment up to `end`, linearised about a free run before the row `settled`.

    `places` are those of the next value and start-up value.
    """
    begin, scored = record.segments[segment, 0], record.segments[segment, 1]
    _restart(w, at, m, record, segment)
    for row in range(begin, end):
        if row == settled and row > begin:
            for i in range(at.n):
                distance = load(w, at.linear + i * (at.n + 1) + at.n)
                store(w, at.x + i, load(w, at.x + i) + distance)
        alike = m.invariant and row > settled + 2 and _is_like_the_last(record, row)
        at.pace[STEADY] *= alike
        if not predict(w, at, m, record, begin, row, row < settled):
            return False
        for i in range(at.n):
            states[row, i] = w[at.x + i, 0]
        for channel in range(len(m.sensed)):
            if math.isnan(record.values[row, channel]):
                continue
            e, variance = _take_in(w, at, m, record, row, channel, row < scored, row < settled)
            if not 0 < first(variance) < math.inf:
                at.pace[REACHED] = record.times[row]
                return False
            kind = int(row < scored)
            store(innovations, places[kind], e)
            store(variances, places[kind], variance)
            places[kind] += 1 - 2 * kind
        if m.invariant and not at.pace[STEADY]:
            at.pace[STEADY] = _has_settled(w, at, m) and alike
    return True


@inner
def _move_origin(w: Floats, at: Layout, m: Machine, limited: bool) -> None:
    longest = _STRIDE
    for i in range(at.n if limited else 0):
        longest = max(longest, abs(w[at.shift + i, 0]) / m.sizes[i])
    for i in range(at.n):
        store(
            w, at.origin + i, load(w, at.origin + i) + load(w, at.shift + i) * (_STRIDE / longest)
        )


@kernel
def run_filter(
    m: Machine, record: Record, registers: Floats,
    states: Floats, innovations: Floats, variances: Floats,
) -> float:  # fmt: skip
    """Fill in lane 0's predicted `states` and all lanes' `innovations` and `variances`.

    The start-up values fill those from the end backwards.
    Returns NaN, or the time at which the program ran away or became too stiff to follow.
    """
    n, top, channels, lags = len(m.rates), len(registers), len(m.sensed), len(m.lags)
    big = n * (n + 1)
    x, slopes, column, origin, shift = top, top + n, top + 8 * n, top + 9 * n, top + 10 * n
    cov = top + 11 * n
    levels, ring = cov + 5 * big, NODES * (lags > 0)
    gains = levels + channels
    at = Layout(
        n, x, cov, slopes, cov + big, cov + 2 * big, cov + 3 * big, column, origin, shift,
        cov + 4 * big, levels, gains, gains + channels * (n + 1) + n, np.empty(BEGAN + 1),
        np.empty(lags + 1, np.int64), np.empty(ring), np.empty(channels),
    )  # fmt: skip
    rows = at.history + 2 * lags * ring
    raw = np.empty(rows * WIDTH + 8)
    skip = (-np.int64(raw.ctypes.data) // 8) % 8  # a vector that straddles cache lines is slow
    w = raw[skip : skip + rows * WIDTH].reshape((rows, WIDTH))
    for k in range(top):
        store(w, k, load(registers, k))
    execute_aside(m.setup, w)
    places = np.array([0, len(innovations) - 1])
    for segment in range(len(record.segments)):
        begin, scored, end = record.segments[segment]
        for i in range(n):
            store(w, origin + i, record.guess[segment, i] + load(record.nudges, i))
        settled = max(scored, min(begin + record.settling, end)) if scored > begin else begin
        # The stretch that fixes the start doubles, so each step begins near its answer.
        stop, repeats = scored if scored > begin else end, 2 * (settled > scored)
        value, opening, last = places[0], places[1], scored == begin
        while True:
            places[0], places[1] = value, opening
            if not _sweep(
                w, at, m, record, segment, settled, stop, states, innovations, variances, places
            ):
                return float(at.pace[REACHED])
            if last:
                break
            _move_origin(w, at, m, settled > scored)
            repeats -= stop == settled
            last = repeats < 0
            stop = end if last else min(2 * stop - begin, settled)
    return math.nan


@kernel
def information(
    innovations: Floats, variances: Floats, count: int, gradient: Floats, fisher: Floats,
    mean: Floats, spread: Floats,
) -> float:  # fmt: skip
    """The log loss of the first `count` values, less its 2π. It adds their gradient and Fisher
    information per lane difference to those arrays. `mean` and `spread` are scratch space.

    The first two are (group, value, lane), and every group's lane 0 is the point itself.
    """
    groups, stride, loss = innovations.shape[0], innovations.shape[1], 0.0
    for k in range(count):
        e, variance = innovations[0, k, 0], variances[0, k, 0]
        weight = 1 / math.sqrt(variance)
        z = e * weight
        loss += 0.5 * z * z - math.log(weight)
        for g in range(groups):
            dm = (load(innovations, g * stride + k) - e) * weight
            dv = (load(variances, g * stride + k) - variance) * (weight * weight)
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
    return loss
