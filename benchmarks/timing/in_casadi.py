"""The likelihood and gradient of one new candidate: the compiled filter against CasADi.

CasADi gets the same equations and the same scheme: one Dormand-Prince step a sample, and the
covariance carried in two halves. It is spared the step control and the start-up's second sweep.
"""

import math
import time
from collections.abc import Callable

import casadi
import numpy as np

from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.kalman import information
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.stepping import _STAGES
from discover.grammar.expr import Expr, derivative
from discover.grammar.model import Model
from discover.grammar.variables import variable

Evaluate = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the constants to the log loss, less its 2π, and the gradient by their logarithms."""
_NUDGE = 1e-7
_OPS = {
    "add": casadi.plus, "sub": casadi.minus, "mul": casadi.times, "div": casadi.rdivide,
    "sin": casadi.sin, "cos": casadi.cos, "abs": casadi.fabs,
}  # fmt: skip


def ours(equations: Model, rows: Rows) -> Evaluate:
    model, count = KalmanFilter(equations, rows), len(equations.constants)

    def evaluate(values):
        seen = model.run(values[:, None] * (1 + _NUDGE * np.eye(count, WIDTH, 1)))
        (gradient, *work), fisher = np.zeros((3, 1, WIDTH)), np.zeros((WIDTH, WIDTH))
        both = seen.innovations[None], seen.variances[None]
        loss = information(*both, rows.count, gradient, fisher, *work)
        return loss, gradient[0, 1 : count + 1] / _NUDGE

    return evaluate


def _symbolic(e: Expr, leaves: dict) -> casadi.SX:
    if not e.args:
        return casadi.SX(e.label) if e.op == "number" else leaves[e]
    args = [_symbolic(arg, leaves) for arg in e.args]
    return args[0] ** e.label if e.op == "ipow" else _OPS[e.op](*args)


def _step(equations: Model) -> casadi.Function:
    """(mean and covariance, constants, time step, value, floor) to the next, and the log loss."""
    n, sym = len(equations.states), casadi.SX.sym
    state, p = sym("state", n + n * n), sym("p", len(equations.constants))
    h, y, floor = sym("h"), sym("y"), sym("floor")
    x, cov = state[:n], casadi.reshape(state[n:], n, n)
    leaves = {variable(index): x[i] for i, index in enumerate(equations.states)}
    leaves |= {constant.leaf: p[k] for k, constant in enumerate(equations.constants)}

    def column(expressions):
        return casadi.vertcat(*(_symbolic(e, leaves) for e in expressions))

    rates = casadi.Function("rates", [x, p], [column(equations.rates)])
    jacobian = casadi.Function("jacobian", [x, p], [casadi.jacobian(rates(x, p), x)])
    slopes = []
    for weights in _STAGES:
        after = x + h * sum(float(w) * slope for w, slope in zip(weights, slopes, strict=False))
        slopes.append(rates(after, p))
    scaled = h / 2 * jacobian((x + after) / 2 + h / 8 * (slopes[0] - slopes[-1]), p)
    flow, noise = casadi.SX.eye(n), h * casadi.diag(column(equations.dynamics.diffusion))
    for power in (3, 2, 1):
        flow = casadi.SX.eye(n) + scaled @ flow / power
    cov = flow @ (flow @ (cov + noise / 6) @ flow.T + noise * 4 / 6) @ flow.T + noise / 6
    (j,) = equations.sensed
    innovation, variance = y - after[j], cov[j, j] + floor + column([equations.observe[0].absolute])
    gain = cov[:, j] / variance
    state_after = casadi.vertcat(after + gain * innovation, casadi.vec(cov - gain @ cov[j, :]))
    loss = (innovation**2 / variance + casadi.log(variance)) / 2
    return casadi.Function("step", [state, p, h, y, floor], [state_after, loss], {"cse": True})


def theirs(equations: Model, rows: Rows, *, unrolled: bool) -> Evaluate:
    """Unrolling the loop over rows makes CasADi slower to build and faster to run."""
    record, p = rows.record(equations), casadi.MX.sym("p", len(equations.constants))
    start = np.append(record.prior_mean[0], record.prior_covariance)
    steps = np.diff(rows.times, prepend=rows.times[0])
    sweep = _step(equations).mapaccum(len(steps))
    losses = sweep(start, p, steps[None], rows.values.T, rows.floors.T)[1]
    loss = casadi.sum2(losses[int(rows.segments[0, 1]) :])
    function = casadi.Function("loss", [p], [loss, casadi.gradient(loss, p) * p])
    function = function.expand() if unrolled else function

    def evaluate(values):
        loss, gradient = function(values)
        return float(loss), gradient.full().ravel()

    return evaluate


def timed(build: Callable[[], Evaluate], values: np.ndarray) -> tuple[float, float, tuple]:
    """The least CPU seconds with the build and without, and the result."""
    new = again = math.inf
    for _ in range(3):
        derivative.cache_clear()
        began = time.thread_time()
        evaluate = build()
        result = evaluate(values)
        new = min(new, time.thread_time() - began)
        for _ in range(10):
            began = time.thread_time()
            evaluate(values)
            again = min(again, time.thread_time() - began)
    return new, again, result
