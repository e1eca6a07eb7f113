"""The compiled filter's prediction: the mean and the covariance from one row to the next.

The mean follows Dormand-Prince 5(4) steps, or where the law is stiff those of Rodas4 (Hairer and
Wanner). Lane 0 alone picks the steps, so differences between lanes are smooth and give the
derivatives by the constants.
"""

import math

import numpy as np

from discover.evaluators.compiling import aside, inner
from discover.evaluators.dataset import Floats
from discover.evaluators.series.delays import next_break, remember, run_at, set_clock
from discover.evaluators.series.lanes import load, splat, store
from discover.evaluators.series.machine import (
    BEGAN,
    CERTAIN,
    NEXT_STEP,
    REACHED,
    STEADY,
    STEPS_LEFT,
    STIFF,
    Layout,
    Machine,
    Record,
    copy,
    multiply,
)
from discover.evaluators.series.tape import execute, execute_aside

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
_MOST_PARTS = 150
"""Rows so many time scales apart are those of a process that has slowed down, as kinetics do."""
_DAMPED_TOLERANCE = 1e-8
"""A stiff law forgets the solver's errors, so a hundredth of the least noise is exact enough."""
_GAMMA = 0.25
_IMPLICIT_STAGES = np.array([
    [0, 0, 0, 0, 0],
    [1.544, 0, 0, 0, 0],
    [0.9466785280815826, 0.2557011698983284, 0, 0, 0],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817, 0, 0],
    [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 0],
    [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1],
])  # fmt: skip
_COUPLINGS = np.array([
    [0, 0, 0, 0, 0],
    [-5.6688, 0, 0, 0, 0],
    [-2.430093356833875, -0.2063599157091915, 0, 0, 0],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616, 0, 0],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616, 0],
    [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834],
])  # fmt: skip
_IMPLICIT_NODES = np.array([0, 0.386, 0.21, 0.63, 1, 1])
_DRIFTS = np.array([0.25, -0.1043, 0.1035, -0.0362, 0, 0])
_MANY_STEPS, _HELD_BACK = 6, 0.7
"""A row that needs more steps is checked for stiffness. It is stiff if a step spans so many time
constants of the fastest decay, since that decay is then over and only holds the step back."""


@inner
def _weighed(w: Floats, m: Machine, i: int, error: float) -> float:
    """The error of the new state i, as a share of its size."""
    if not (abs(w[i, 0]) < _RUNAWAY * m.sizes[i] and math.isfinite(error)):
        return math.inf
    return float(abs(error) / (m.sizes[i] + 0.01 * abs(w[i, 0])))


@inner
def _explicit_step(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float, h: float,
    known: int,
) -> float:  # fmt: skip
    """Leave the new state in the registers and its slope in the last stage. Returns its error."""
    n = at.n
    for stage in range(known, 7):
        for i in range(n):
            value = load(w, at.x + i)
            for k in range(stage):
                value += (h * _STAGES[stage, k]) * load(w, at.slopes + k * n + i)
            store(w, i, value)
        set_clock(w, at, m, record, row, elapsed + _NODES[stage] * h)
        execute(m.rate_code, w)
        for i in range(n):
            store(w, at.slopes + stage * n + i, load(w, m.rates[i]))
    worst = 0.0
    for i in range(n):
        error = 0.0
        for k in range(7):
            error += _ERRORS[k] * w[at.slopes + k * n + i, 0]
        worst = max(worst, _weighed(w, m, i, h * error))
    return worst


@inner
def _factorise(w: Floats, matrix: int, n: int) -> None:
    """LU in place. A large step is cut if this meets a small pivot, so none is sought."""
    for k in range(n):
        for i in range(k + 1, n):
            ratio = load(w, matrix + i * n + k) / load(w, matrix + k * n + k)
            store(w, matrix + i * n + k, ratio)
            for j in range(k + 1, n):
                cell = matrix + i * n + j
                store(w, cell, load(w, cell) - ratio * load(w, matrix + k * n + j))


@inner
def _solve(w: Floats, matrix: int, b: int, n: int) -> None:
    for i in range(n):
        for k in range(i):
            store(w, b + i, load(w, b + i) - load(w, matrix + i * n + k) * load(w, b + k))
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            store(w, b + i, load(w, b + i) - load(w, matrix + i * n + k) * load(w, b + k))
        store(w, b + i, load(w, b + i) / load(w, matrix + i * n + i))


@aside
def _implicit_step(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float, h: float
) -> float:
    """As `_explicit_step`. The stages take the place of its slopes, after the first."""
    n, stages, nudge = at.n, at.slopes + at.n, 1e-4 * h
    run_at(w, at, m, record, row, elapsed, m.jacobian_code)
    for k in range(n * n):
        diagonal = 1 / (_GAMMA * h) if k % (n + 1) == 0 else 0.0
        store(w, at.flow + k, diagonal - load(w, m.jacobian[k]))
    _factorise(w, at.flow, n)
    run_at(w, at, m, record, row, elapsed + nudge, m.rate_code)
    for i in range(n):
        store(w, at.spare + i, load(w, m.rates[i]))
    worst = 0.0
    for stage in range(7):
        for i in range(n):
            value = load(w, at.x + i)
            if stage == 6:  # the end of the step, whose last stage is also its error
                value += load(w, stages + 5 * n + i)
            for k in range(min(stage, 5)):
                value += _IMPLICIT_STAGES[min(stage, 5), k] * load(w, stages + k * n + i)
            store(w, i, value)
        set_clock(w, at, m, record, row, elapsed + _IMPLICIT_NODES[min(stage, 5)] * h)
        execute_aside(m.rate_code, w)
        for i in range(n):
            slope = load(w, m.rates[i])
            if stage == 0:
                store(w, at.slopes + i, slope)
                store(w, at.spare + i, (load(w, at.spare + i) - slope) * (h / nudge))
            if stage == 6:
                worst = max(worst, _weighed(w, m, i, w[stages + 5 * n + i, 0]))
            else:
                slope += _DRIFTS[stage] * load(w, at.spare + i)
                for k in range(stage):
                    slope += (_COUPLINGS[stage, k] / h) * load(w, stages + k * n + i)
            store(w, stages + min(stage, 5) * n + i, slope)
        if stage < 6:
            _solve(w, at.flow, stages + stage * n, n)
    return worst


@aside
def _fastest_decay(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float
) -> float:
    run_at(w, at, m, record, row, elapsed, m.jacobian_code)
    rate = 0.0
    for i in range(at.n):
        rate = max(rate, -w[m.jacobian[i * at.n + i], 0])
    return rate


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
    while norm > 0.25 and squarings < 50:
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
            multiply(w, at.spare, at.scaled, at.flow, n, n)
            source = at.spare
    for _ in range(squarings):
        multiply(w, at.spare, at.flow, at.flow, n, n)
        copy(w, at.flow, at.spare, n * n)


@inner
def carry(w: Floats, at: Layout, starting: bool) -> None:
    """Carry the covariance along `flow`."""
    n = at.n
    multiply(w, at.spare, at.flow, at.cov, n, n)
    for i in range(n):
        for j in range(i + 1):
            total = splat(0.0)
            for k in range(n):
                total += load(w, at.spare + i * n + k) * load(w, at.flow + j * n + k)
            store(w, at.cov + i * n + j, total)
            store(w, at.cov + j * n + i, total)
    if starting:
        multiply(w, at.spare, at.flow, at.linear, n, n + 1)
        copy(w, at.linear, at.spare, n * (n + 1))


@inner
def _shake(w: Floats, at: Layout, m: Machine, time: float) -> None:
    for i in range(at.n):
        cell = at.cov + i * at.n + i
        store(w, cell, load(w, cell) + time * load(w, m.diffusion[i]))


@inner
def _spread(w: Floats, at: Layout, m: Machine, h: float, starting: bool) -> None:
    """Carry the covariance over a step in two halves, adding process noise by Simpson's rule."""
    _exponentiate(w, at, m, h / 2)
    for part in range(3):
        _shake(w, at, m, h * (4 / 6 if part == 1 else 1 / 6))
        if part < 2:
            carry(w, at, starting)


@aside
def _iterate(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float, span: float,
    starting: bool,
) -> bool:  # fmt: skip
    """Apply a discrete map once for each of its steps in the span."""
    n = at.n
    for k in range(round((span - elapsed) / m.step)):
        run_at(w, at, m, record, row, elapsed + k * m.step, m.jacobian_code)
        for cell in range(n * n):
            own = 1.0 if cell % (n + 1) == 0 else 0.0
            store(w, at.flow + cell, own + m.step * load(w, m.jacobian[cell]))
        carry(w, at, starting)
        _shake(w, at, m, m.step)
        execute_aside(m.rate_code, w)
        for i in range(n):
            store(w, at.x + i, load(w, at.x + i) + m.step * load(w, m.rates[i]))
            if not abs(w[at.x + i, 0]) < _RUNAWAY * m.sizes[i]:
                at.pace[REACHED] = record.times[row] + elapsed + k * m.step
                return False
    return True


@aside
def _kick(w: Floats, at: Layout, m: Machine, record: Record, row: int, starting: bool) -> None:
    """Give a row's doses. Their effect may depend on the states, as on a run's own volume."""
    n = at.n
    run_at(w, at, m, record, row, 0.0, m.kick_code)
    for i in range(n):
        store(w, at.x + i, load(w, at.x + i) + load(w, m.kicks[i]))
    if len(m.kicks) > n:
        for cell in range(n * n):
            own = 1.0 if cell % (n + 1) == 0 else 0.0
            store(w, at.flow + cell, own + load(w, m.kicks[n + cell]))
        carry(w, at, starting)


@inner
def _is_certain(w: Floats, at: Layout, m: Machine, record: Record) -> bool:
    """Whether the start is forgotten. The covariance then stays zero, and costs no more time."""
    for i in range(at.n):
        if not w[at.cov + i * at.n + i, 0] < record.certain * m.sizes[i] ** 2:
            return False
    for cell in range(at.n * at.n):
        store(w, at.cov + cell, 0.0)
    return True


@inner
def predict(
    w: Floats, at: Layout, m: Machine, record: Record, first: int, row: int, starting: bool
) -> bool:
    """Advance to `row`: from the row before, or to the `first` row from a known start."""
    n, pace, elapsed, span = at.n, at.pace, min(at.pace[BEGAN] - record.times[row], 0.0), 0.0
    if row > first:
        row -= 1
        elapsed, span = 0.0, record.times[row + 1] - record.times[row]
        if len(m.kicks):
            _kick(w, at, m, record, row, starting)
    if m.step:
        return _iterate(w, at, m, record, row, elapsed, span, starting)
    if record.certain and not (starting or pace[CERTAIN]):
        pace[CERTAIN] = _is_certain(w, at, m, record)
    length, known = span - elapsed, 0
    longest = max(record.longest_step, length / _MOST_PARTS)
    pace[STEPS_LEFT] += record.effort * (1 + length / longest)
    while elapsed < span:
        until = span
        if len(m.lags):
            until, known = next_break(w, at, m, record, first, row, elapsed), 0
            until = span if until > span - 1e-9 * length else until
        pace[STEPS_LEFT] -= 1
        stalled = pace[NEXT_STEP] < 1e-14 * min(record.longest_step, length)
        if pace[STEPS_LEFT] < 0 or stalled or math.isnan(until):
            pace[REACHED] = record.times[row] + elapsed
            return False
        parts = math.ceil((until - elapsed) / pace[NEXT_STEP])
        h = (until - elapsed) / parts
        if pace[STIFF] or parts > _MANY_STEPS:
            rate = _fastest_decay(w, at, m, record, row, elapsed)
            pace[STIFF] = h * rate > _HELD_BACK and (pace[STIFF] or length * rate > 2 * _MANY_STEPS)
        implicit = pace[STIFF]
        if implicit:
            error = _implicit_step(w, at, m, record, row, elapsed, h)
            error /= max(record.tolerance, _DAMPED_TOLERANCE)
        else:
            error = _explicit_step(w, at, m, record, row, elapsed, h, known) / record.tolerance
        known = 1
        if error > 1e-4:
            pace[NEXT_STEP] = min(h * max(0.2, 0.85 * error**-0.2), longest)
        else:
            pace[NEXT_STEP] = min(max(pace[NEXT_STEP], 5 * h), longest)
        if error > 1:
            continue
        if len(m.lags):
            remember(w, at, m, record.times[row] - pace[BEGAN] + elapsed, h)
        for i in range(
            n
        ):  # Hermite's midpoint, for the Jacobian. A stiff slope would overshoot it.
            before, after = load(w, at.x + i), load(w, i)
            bend = load(w, at.slopes + i) - load(w, at.slopes + 6 * n + i)
            store(w, i, 0.5 * (before + after) + (0.0 if implicit else h / 8) * bend)
            store(w, at.x + i, after)
        copy(w, at.slopes, at.slopes + 6 * n, n)
        if not (pace[CERTAIN] or pace[STEADY]):
            set_clock(w, at, m, record, row, elapsed + h / 2)
            for i in range(0 if starting else len(m.variances)):
                store(w, m.variances[i], load(w, at.cov + i * n + i))
            execute(m.jacobian_code, w)
            _spread(w, at, m, h, starting)
        elapsed = until if parts == 1 else elapsed + h
    return True
