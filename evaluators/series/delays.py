"""The compiled filter's clock: the inputs and the delayed signals at any time between rows.

A delayed signal is a state. While it reaches back before the record, the filter estimates it like
any other. From then on it is looked up: an input in its rows, and a state in the filter's own path.
"""

import math

from discover.evaluators.compiling import aside, inner
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.lanes import load, store
from discover.evaluators.series.machine import BEGAN, CUT, NODES, Layout, Machine, Record, copy
from discover.evaluators.series.tape import execute_aside

_LONGEST = 0.3
"""In time scales: the step up to which a cubic between nodes is as exact as the solver."""


@aside
def _recall(w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float) -> None:
    for k in range(len(m.lags)):
        state, signal, time, flag = m.lags[k, 0], m.lags[k, 1], m.lags[k, 2], m.lags[k, 3]
        cursor = at.cursors[k]
        store(w, flag, 1.0 + at.pace[CUT] if cursor < 0 else 0.0)
        if cursor < 0:
            continue
        if signal < 0:
            u, j = record.inputs, -1 - signal
            s = (record.times[row] - record.times[cursor] + elapsed) - load(w, time)
            value = (u[cursor, j, 0] * s + u[cursor, j, 1]) * s + u[cursor, j, 2]
            store(w, state, value * s + u[cursor, j, 3])
            continue
        now, count = record.times[row] - at.pace[BEGAN] + elapsed, at.cursors[len(m.lags)]
        while cursor + 2 < count and at.nodes[(cursor + 1) % NODES] < now - w[time, 0]:
            cursor += 1
        while cursor > max(count - NODES, 0) and at.nodes[cursor % NODES] > now - w[time, 0]:
            cursor -= 1
        at.cursors[k], a, b = cursor, cursor % NODES, (cursor + 1) % NODES
        h, ring = at.nodes[b] - at.nodes[a], at.history + 2 * k * NODES
        s = (now - at.nodes[a] - load(w, time)) * (1 / h)
        before, rise = load(w, ring + 2 * a), load(w, ring + 2 * b) - load(w, ring + 2 * a)
        left, right = h * load(w, ring + 2 * a + 1) - rise, h * load(w, ring + 2 * b + 1) - rise
        store(w, state, before + s * rise + s * (1.0 - s) * ((1.0 - s) * left - s * right))


@inner
def set_clock(w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float) -> None:
    """Call it after the states are in their registers. Before the first row, inputs are held."""
    u, s = record.inputs, max(elapsed, 0.0)
    for j in range(u.shape[1]):
        value = (u[row, j, 0] * s + u[row, j, 1]) * s + u[row, j, 2]
        store(w, at.n + j, value * s + u[row, j, 3])
    store(w, at.n + u.shape[1], record.times[row] + elapsed)
    if len(m.lags):
        _recall(w, at, m, record, row, elapsed)


@aside
def run_at(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float, code: Ints
) -> None:
    """Run a tape at the present state."""
    copy(w, 0, at.x, at.n)
    set_clock(w, at, m, record, row, elapsed)
    execute_aside(code, w)


@aside
def remember(w: Floats, at: Layout, m: Machine, now: float, h: float) -> None:
    """Keep both ends of the step that was just taken. Its start has had a row's update since."""
    count = max(at.cursors[len(m.lags)], 1)
    a, b, at.cursors[len(m.lags)] = (count - 1) % NODES, count % NODES, count + 1
    at.nodes[a], at.nodes[b] = now, now + h
    for k in range(len(m.lags)):
        signal, ring = m.lags[k, 1], at.history + 2 * k * NODES
        if signal >= 0:
            store(w, ring + 2 * a, load(w, at.x + signal))
            store(w, ring + 2 * a + 1, load(w, at.slopes + signal))
            store(w, ring + 2 * b, load(w, signal))
            store(w, ring + 2 * b + 1, load(w, at.slopes + 6 * at.n + signal))


@inner
def _cross(
    w: Floats, at: Layout, m: Machine, record: Record, row: int, elapsed: float, k: int, to: int
) -> None:
    """Move a lag's cursor. Its signal may jump there, a little earlier or later in each lane."""
    n, state, time = at.n, m.lags[k, 0], m.lags[k, 2]
    run_at(w, at, m, record, row, elapsed, m.rate_code)
    for i in range(n):
        store(w, at.column + i, load(w, m.rates[i]))
    at.cursors[k] = to
    run_at(w, at, m, record, row, elapsed, m.rate_code)
    late = load(w, time) - w[time, 0]
    for i in range(n):
        jump = load(w, at.column + i) - load(w, m.rates[i])
        store(w, at.x + i, load(w, at.x + i) + late * jump)
        store(w, at.cov + i * n + state, 0.0)
        store(w, at.cov + state * n + i, 0.0)
    for i in range(n + 1):
        store(w, at.linear + state * (n + 1) + i, 0.0)


@aside
def next_break(
    w: Floats, at: Layout, m: Machine, record: Record, first: int, row: int, elapsed: float
) -> float:
    """Pass the kinks of the delayed signals that are due, and give the time until which a step is
    smooth. `first` is the segment's first row. NaN if a lag reaches beyond its ring."""
    until = math.inf
    for k in range(len(m.lags)):
        time, of_input = w[m.lags[k, 2], 0], m.lags[k, 1] < 0
        if not of_input:
            if at.cursors[len(m.lags)] - max(at.cursors[k], 0) >= NODES - 1:
                return math.nan
            until = min(until, elapsed + min(time, _LONGEST * record.longest_step))
        while at.cursors[k] < (row if of_input else 0):
            to = max(at.cursors[k] + 1, first) if of_input else 0
            due = (record.times[to] if of_input else at.pace[BEGAN]) - record.times[row] + time
            if due > elapsed + 1e-9 * time:
                until = min(until, due)
                break
            _cross(w, at, m, record, row, elapsed, k, to)
    return until
