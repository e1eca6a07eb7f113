"""The compiled fit of a formula: Levenberg–Marquardt with variable projection, and the evidence.

Here the lanes of the tape carry 16 rows. One pass backwards gives every constant's slope.
"""

import math
from typing import NamedTuple

import numpy as np

from discover.evaluators.compiling import inner, kernel
from discover.evaluators.dataset import Floats, Ints, Mask
from discover.evaluators.series import lanes, tape
from discover.evaluators.series.lanes import WIDTH, Lanes, if_less, load, store

DEGREES = 3.0
"""Of the Student distribution that stands for noise with outliers."""
_NORMAL_NATS = 0.5 * math.log(2 * math.pi)
_STUDENT_NATS = (
    math.lgamma(DEGREES / 2) - math.lgamma((DEGREES + 1) / 2) + 0.5 * math.log(DEGREES * math.pi)
)
_NOISE_WIDTH = 4.0
"""Of the normal prior on the noise's logarithm, as in `Support.NOISE`."""


class Tape(NamedTuple):
    """The first registers hold the columns, and the next the constants."""

    code: Ints
    numbers: Floats
    """Each register's first value."""
    result: int
    linear: Mask
    """The constants in which the formula is jointly linear."""
    growing: Mask
    """Those that move by factors, since they multiply something steep in another constant."""


class Packed(NamedTuple):
    """Rows for the kernel. Every array along them is padded to whole lanes."""

    columns: Floats
    target: Floats
    linked: Floats
    """asinh(target / knee), or without a knee the target."""
    weights: Floats
    rows: int
    knee: float
    starts: Ints
    places: Ints
    entries: Floats
    """With the two before, a sparse map from the formula's values to the rows. Empty for none."""
    floor: float
    spread: float
    robust: bool


@inner
def _add(adjoints: Floats, register: int, amount: Lanes) -> None:
    store(adjoints, register, load(adjoints, register) + amount)


@inner
def _reverse(code: Ints, registers: Floats, adjoints: Floats) -> Lanes:
    """Returns 0, or NaN where a logarithm would show that the lanes' exponential is clipped."""
    poison = lanes.splat(0.0)
    for k in range(code.shape[0] - 1, -1, -1):
        op, left, right = code[k, 0], code[k, 2], code[k, 3]
        a, b = load(registers, left), load(registers, right)
        out, g = load(registers, code[k, 1]), load(adjoints, code[k, 1])
        if op in (tape.FMA, tape.FMS, tape.MUL):
            if op != tape.MUL:
                _add(adjoints, code[k, 4], g)
            g = g * (-1.0 if op == tape.FMS else 1.0)
            _add(adjoints, right, g * a)
            g = g * b
        elif op in (tape.ADD, tape.SUB):
            _add(adjoints, right, g * (1.0 if op == tape.ADD else -1.0))
        elif op == tape.DIV:
            g = g / b
            _add(adjoints, right, 0.0 - g * out)
        elif op in (tape.SIN, tape.COS):
            g = g * lanes.sin(a + (math.pi / 2 if op == tape.SIN else math.pi))
        elif op == tape.EXP:
            g = g * out
        elif op == tape.LOG:
            poison = poison + if_less(lanes.absolute(out), 692.0, 0.0, math.nan)
            g = g / a
        elif op == tape.SQRT:
            g = 0.5 * g / out
        elif op == tape.TANH:
            g = g * (1.0 - out * out)
        elif op == tape.ABS:
            g = if_less(a, 0.0, 0.0 - g, g)
        elif op == tape.SIGN:
            g = lanes.splat(0.0)
        else:
            share = if_less(0.0, lanes.absolute(out - a), g, 0.0)
            _add(adjoints, right, share)
            g = g - share
        _add(adjoints, left, g)
    return poison


@kernel
def slopes(formula: Tape, columns: Floats, theta: Floats, out: Floats, work: Floats) -> None:
    """`out` gets the slope by each constant, and last the value. `work` is (2, register, lane)."""
    registers, adjoints, blocks = work[0], work[1], columns.shape[1] // WIDTH
    used, count = len(columns), len(theta)
    for r in range(len(formula.numbers)):
        store(registers, r, theta[r - used] if used <= r < used + count else formula.numbers[r])
    for block in range(blocks):
        for r in range(used):
            store(registers, r, load(columns, r * blocks + block))
        tape.execute(formula.code, registers)
        for r in range(len(formula.numbers)):
            store(adjoints, r, 0.0)
        store(adjoints, formula.result, 1.0)
        poison = _reverse(formula.code, registers, adjoints)
        store(out, count * blocks + block, load(registers, formula.result) + poison)
        for j in range(count):
            slope = load(adjoints, used + j)
            store(out, j * blocks + block, if_less(lanes.absolute(slope), math.inf, slope, 0.0))


@inner
def _hypot(a: Lanes, b: float) -> Lanes:
    large, small = if_less(a, b, b, a), if_less(a, b, a, b)
    return large * lanes.sqrt(1.0 + (small / large) * (small / large))


@inner
def _whiten(data: Packed, raw: Floats, out: Floats, at_target: bool) -> None:
    """Slopes and residuals in units of the noise. `at_target` linearises the link there."""
    count, blocks = len(raw) - 1, out.shape[1] // WIDTH
    if len(data.starts):
        for j in range(count + 1):
            for i in range(out.shape[1]):
                value = 0.0
                for k in range(data.starts[i], data.starts[i + 1]):
                    value += data.entries[k] * raw[j, data.places[k]]
                out[j, i] = value
    for block in range(blocks):
        f, weight = load(out, count * blocks + block), load(data.weights, block)
        y = load(data.target, block)
        if data.knee:
            size = _hypot(lanes.absolute(y if at_target else f), data.knee)
            miss = (y - f) / size
            if not at_target:
                level = lanes.log(lanes.absolute(f) + size) - math.log(data.knee)
                miss = load(data.linked, block) - if_less(f, 0.0, 0.0 - level, level)
            miss, weight = miss * weight, weight / size
        else:
            miss = (y - f) * weight
        store(out, count * blocks + block, miss)
        for j in range(count):
            store(out, j * blocks + block, load(out, j * blocks + block) * weight)


@inner
def _total(values: Lanes, spare: Floats) -> float:
    found = 0.0
    store(spare, 0, values)
    for lane in range(WIDTH):
        found += spare[0, lane]
    return found


@inner
def _dot(table: Floats, a: int, b: int, spare: Floats) -> float:
    blocks, products = table.shape[1] // WIDTH, lanes.splat(0.0)
    for block in range(blocks):
        products += load(table, a * blocks + block) * load(table, b * blocks + block)
    return _total(products, spare)


@inner
def _student(
    out: Floats, scale: float, floor: float, freedom: int, spare: Floats
) -> tuple[float, float]:
    """The scale, by Newton's method in its logarithm, and the loss beyond it. Weights the rows."""
    count, blocks, loss = len(out) - 1, out.shape[1] // WIDTH, lanes.splat(0.0)
    for _ in range(40):
        pull, bend, unit = lanes.splat(0.0), lanes.splat(0.0), 1 / (scale * math.sqrt(DEGREES))
        for block in range(blocks):
            z = load(out, count * blocks + block) * unit
            trust = 1.0 / (1.0 + z * z)
            pull, bend = pull + z * z * trust, bend + z * z * trust * trust
        step = (_total(pull, spare) - freedom / (DEGREES + 1)) / (2 * _total(bend, spare) + 1e-300)
        before, scale = scale, max(scale * math.exp(min(max(step, -1.0), 0.7)), floor)
        if not abs(scale - before) > 1e-4 * scale:
            break
    for block in range(blocks):
        z = load(out, count * blocks + block) / (scale * math.sqrt(DEGREES))
        loss += lanes.log(1.0 + z * z)
        weight = lanes.sqrt((DEGREES + 1) / DEGREES / (1.0 + z * z))
        for j in range(count + 1):
            store(out, j * blocks + block, load(out, j * blocks + block) * weight)
    return scale, (DEGREES + 1) / 2 * _total(loss, spare)


@kernel
def _visit(
    formula: Tape, data: Packed, theta: Floats, at_target: bool, gram: Floats, raw: Floats,
    out: Floats, work: Floats,
) -> tuple[float, float]:  # fmt: skip
    """The loss and the noise at a point. `gram` gets the products of the slopes and residuals."""
    count, spare = len(theta), work[1]
    freedom = max(data.rows - count, 1)
    slopes(formula, data.columns, theta, raw, work)
    _whiten(data, raw, out, at_target)
    squares = _dot(out, count, count, spare)
    if not squares < math.inf:
        return math.inf, math.inf
    scale = max(math.sqrt(squares / freedom), data.floor)
    loss = 0.5 * squares / scale**2
    if data.robust:
        scale, loss = _student(out, scale, data.floor, freedom, spare)
    for a in range(count + 1):
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = _dot(out, a, b, spare)
    return loss + freedom * math.log(scale), scale


@kernel
def _solve(gram: Floats, ridge: Floats, lower: Floats, step: Floats) -> tuple[float, float]:
    """The step for a relative `ridge` on each constant, of which an infinite one holds it still.

    Returns the drop in the squares, and half the log determinant of the scaled matrix.
    """
    count, drop, volume = len(step), 0.0, 0.0
    for a in range(count):
        live = ridge[a] < math.inf and 0 < gram[a, a] < math.inf
        lower[count, a] = 1 / math.sqrt(gram[a, a]) if live else 0.0
        pivot, pull = (
            1 + ridge[a] if live else 1.0,
            gram[a, count] * lower[count, a] if live else 0.0,
        )
        for b in range(a):
            both = lower[count, a] * lower[count, b]
            value = gram[a, b] * both if both else 0.0
            for k in range(b):
                value -= lower[a, k] * lower[b, k]
            lower[a, b] = value / lower[b, b]
            pivot -= lower[a, b] ** 2
            pull -= lower[a, b] * step[b]
        lower[a, a] = math.sqrt(max(pivot, 1e-14))
        step[a] = pull / lower[a, a]
        drop, volume = drop + step[a] ** 2, volume + math.log(lower[a, a])
    for a in range(count - 1, -1, -1):
        for b in range(a + 1, count):
            step[a] -= lower[b, a] * step[b]
        step[a] /= lower[a, a]
    for a in range(count):
        step[a] *= lower[count, a]
    return drop, volume


@kernel
def fit(
    formula: Tape, data: Packed, theta: Floats, iterations: int, tolerance: float, bar: float
) -> tuple[float, float, float, Floats]:
    """Move `theta` to the maximum likelihood, or as far as it gains much beside the loss `bar`.

    Returns the log loss, the nats that averaging over the constants adds to it, the noise, and the
    products of the slopes. A constant's prior is Cauchy, and as wide as would move the formula by
    the target's spread.
    """
    count, linear = len(theta), formula.linear
    raw = np.empty((count + 1, data.columns.shape[1]))
    out = np.empty((count + 1, len(data.target))) if len(data.starts) else raw
    work = np.empty((2, len(formula.numbers), WIDTH))
    gram, tried = np.zeros((count + 1, count + 1)), np.zeros((count + 1, count + 1))
    lower, trial = np.empty((count + 1, count + 1)), np.empty(count)
    step, ridge, outer = np.empty(count), np.empty(count), np.empty(count)
    separable = False
    for j in range(count):
        outer[j], separable = 1e-13 if linear[j] else math.inf, separable or linear[j]
    loss, scale = _visit(formula, data, theta, count < 0, gram, raw, out, work)
    damping, promise = 1e-4, math.inf
    for iteration in range(iterations):
        opening = separable and iteration == 0  # the linear constants, from scratch
        if not opening:
            if loss == math.inf:
                break
            for j in range(count):
                ridge[j] = 1e-14 + (damping**2 / (1 + damping) if linear[j] else damping)
            promise = 0.5 * _solve(gram, ridge, lower, step)[0] / scale**2
            if not promise > tolerance:
                if not 1e-12 < damping < 1e-2:
                    break
                damping = 1e-13
                continue
        for j in range(count):
            if opening:
                trial[j] = 0.0 if linear[j] else theta[j]
            elif formula.growing[j] and theta[j]:
                trial[j] = theta[j] * math.exp(step[j] / theta[j])
            else:
                trial[j] = theta[j] + step[j]
        new, noise = _visit(formula, data, trial, opening, tried, raw, out, work)
        if separable and new < math.inf and (opening or new > loss - 0.5 * promise):
            _solve(tried, outer, lower, step)
            for j in range(count):
                trial[j] += step[j]
            new, noise = _visit(formula, data, trial, count < 0, tried, raw, out, work)
        if new < loss:
            gain, loss, scale, gram, tried = loss - new, new, noise, tried, gram
            for j in range(count):
                theta[j] = trial[j]
            behind = loss + count * math.log(scale) - bar
            if (iteration > 4 and gain < 0.02 * behind) or (
                iteration > 25 and gain < 100 * tolerance
            ):
                break
            damping /= 6
        elif not opening:
            if promise < 30 * tolerance:
                break
            damping = max(10 * damping, 1e-9)
    if loss == math.inf:
        return loss, 0.0, scale, gram
    information = data.rows * (data.spread / scale) ** 2
    averaging = math.log(_NOISE_WIDTH) + 0.5 * math.log(2 * max(data.rows - count, 1))
    averaging += 0.5 * (math.log(scale / data.spread) / _NOISE_WIDTH) ** 2
    for j in range(count):
        square = 1 + (theta[j] / data.spread) ** 2 * gram[j, j] / data.rows
        ridge[j] = 2 / square / information
        averaging += math.log(math.pi * square) + 0.5 * math.log(information) - _NORMAL_NATS
    averaging += _solve(gram, ridge, lower, step)[1]
    loss += (data.rows - max(data.rows - count, 1)) * math.log(scale)
    loss += data.rows * (_STUDENT_NATS if data.robust else _NORMAL_NATS)
    return loss, averaging, scale, gram
