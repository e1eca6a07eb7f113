"""The compiled filter against references that share no code with it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm
from support import body, dataset, noisy, scorer_of, swing

from discover.evaluators.compiling import kernel
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.simulate import Simulator
from discover.evaluators.series.tape import Assembler, as_code, execute
from discover.grammar import expr
from discover.grammar.model import Observation
from discover.grammar.operators import atan, cos, exp, log, maximum, minimum, sign, sin, sqrt, tanh
from discover.grammar.variables import value_of, velocity_of

K, C, JITTER, NOISE = 2.25, 0.3, 0.05, 0.02
VALUES = {
    "spring(0)/k": K, "viscous(0)/c": C, "process_noise(0)/jitter": JITTER,
    "sensor_noise(0)/noise": NOISE,
}  # fmt: skip


def exact_kalman(times, values, mean, covariance, noise):
    """Van Loan's matrix exponential gives each step's flow and process noise exactly."""
    a, found = np.array([[0, 1], [-K, -C]]), []
    for step, y in zip(np.diff(times, prepend=times[0]), values, strict=True):
        block = expm(step * np.block([[-a, np.diag([0, JITTER**2])], [0 * a, a.T]]))
        flow = block[2:, 2:].T
        mean, covariance = flow @ mean, flow @ covariance @ flow.T + flow @ block[:2, 2:]
        if not np.isnan(y):
            found.append((y - mean[0], covariance[0, 0] + noise))
            gain = covariance[:, 0] / found[-1][1]
            mean, covariance = (
                mean + gain * found[-1][0],
                covariance - np.outer(gain, covariance[0]),
            )
    return np.array(found).T


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_an_exact_kalman_filter_with_uneven_times_and_gaps(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.01, 0.2, 200))
    x = np.where(random.random(200) < 0.15, np.nan, noisy(swing(times, c=C)[0], 0.05, seed))
    scorer = scorer_of(dataset(times, x))
    model = KalmanFilter(scorer.lower(body("spring", "viscous", "process_noise")), scorer.rows)
    seen, record = model.predict(VALUES), model.record
    innovations, variances = exact_kalman(
        record.times, record.values[:, 0], record.prior_mean[0], record.prior_covariance,
        NOISE**2 + record.floors[0, 0],
    )[:, 2:]  # fmt: skip
    assert seen.innovations[:, 0] == pytest.approx(innovations, abs=1e-3 * NOISE)
    assert seen.variances[:, 0] == pytest.approx(variances, rel=1e-3)


def test_a_steady_gain_changes_no_prediction_or_slope_across_a_gap_and_a_change_of_step():
    times = np.cumsum(np.repeat([0.1, 0.17], 600))
    x = noisy(swing(times, c=C)[0], 0.05, 0)
    x[400:403] = np.nan
    scorer = scorer_of(dataset(times, x))
    steady, full, bent = (
        KalmanFilter(scorer.lower(body(force, "viscous", "process_noise")), scorer.rows)
        for force in ("spring", "spring", "sine")
    )
    assert (steady._machine.invariant, bent._machine.invariant) == (True, False)
    full._machine = full._machine._replace(invariant=False)
    values = np.array([VALUES[constant.key] for constant in steady.space.constants])
    a, b = (own.run(values[:, None] * (1 + 1e-7 * np.eye(4, WIDTH, 1))) for own in (steady, full))
    assert np.ptp(a.variances[300:390, 0]) == 0 < np.ptp(b.variances[150:390, 0])
    for mine, theirs in ((a.innovations, b.innovations), (a.variances, b.variances)):
        assert mine[:, 0] == pytest.approx(theirs[:, 0], rel=1e-6, abs=1e-9)
        slopes = theirs[:, 1:5] - theirs[:, :1]
        assert mine[:, 1:5] - mine[:, :1] == pytest.approx(slopes, abs=1e-4 * np.abs(slopes).max())


def observed(model, mean):
    return replace(model, observe=(replace(model.observe[0], mean=mean),))


def curved(x, v, squash=np.tanh):
    return x + 0.2 * squash(x * v) + 0.3 * v


def extended_kalman(times, values, mean, covariance, noise, opening):
    """With the gradient by finite differences. The `opening` rows are linearised on a free run."""
    a, found = np.array([[0, 1], [-K, -C]]), []
    free, opened = opening
    for row, (step, y) in enumerate(zip(np.diff(times, prepend=times[0]), values, strict=True)):
        block = expm(step * np.block([[-a, np.diag([0, JITTER**2])], [0 * a, a.T]]))
        flow = block[2:, 2:].T
        mean, covariance = flow @ mean, flow @ covariance @ flow.T + flow @ block[:2, 2:]
        free = flow @ free
        if not np.isnan(y):
            point = free if row < opened else mean
            h = np.array([curved(*point + d) - curved(*point - d) for d in 1e-6 * np.eye(2)]) / 2e-6
            found.append((y - curved(*point) - h @ (mean - point), h @ covariance @ h + noise))
            gain = covariance @ h / found[-1][1]
            mean = mean + gain * found[-1][0]
            covariance = covariance - np.outer(gain, h @ covariance)
    return np.array(found).T


@pytest.mark.parametrize("seed", range(3))
def test_a_curved_reading_of_two_states_equals_an_extended_kalman_filter(seed):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.01, 0.2, 200))
    y = np.where(random.random(200) < 0.15, np.nan, noisy(curved(*swing(times, c=C)), 0.02, seed))
    scorer = scorer_of(dataset(times, y))
    plain = scorer.lower(body("spring", "viscous", "process_noise"))
    mean = curved(value_of(0).leaf, velocity_of(0).leaf, tanh)
    kalman = KalmanFilter(observed(plain, mean), scorer.rows)
    seen, record = kalman.predict(VALUES), kalman.record
    innovations, variances = extended_kalman(
        record.times, record.values[:, 0], record.prior_mean[0], record.prior_covariance,
        NOISE**2 + record.floors[0, 0], (seen.states[0], record.segments[0, 1]),
    )[:, 2:]  # fmt: skip
    assert seen.innovations[:, 0] == pytest.approx(innovations, abs=1e-3 * NOISE)
    assert seen.variances[:, 0] == pytest.approx(variances, rel=1e-3)


def test_a_mean_on_the_tape_keeps_the_precision_of_a_state_on_exact_data():
    times = np.arange(200) * 0.1
    scorer = scorer_of(dataset(times, swing(times, c=C)[0]))
    plain, x = scorer.lower(body("spring", "viscous")), value_of(0).leaf
    values = VALUES | {"sensor_noise(0)/noise": 1e-9}
    direct, taped = (
        KalmanFilter(model, scorer.rows).predict(values)
        for model in (plain, observed(plain, maximum(x, -99)))
    )
    assert taped.variances[:, 0] == pytest.approx(direct.variances[:, 0], rel=1e-4, abs=0)


def test_a_free_run_reads_its_columns_through_the_observation():
    times = np.arange(50) * 0.1
    x, v = swing(times, c=C)
    scorer = scorer_of(dataset(times, x))
    mean = curved(value_of(0).leaf, velocity_of(0).leaf, tanh) + expr.TIME
    model = replace(scorer.lower(body("spring", "viscous")), observe=(Observation(mean),))
    run = Simulator(model, VALUES, scorer.protocol).run(
        scorer.rows.pieces, np.array([[x[0], v[0]]])
    )
    assert run.readings[:, 0] == pytest.approx(curved(x, v) + times, abs=1e-6)


def test_a_runaway_law_fails_with_its_time():
    times = np.array([0, 0.1, 0.2, 30.0])
    scorer = scorer_of(dataset(times, [1, 1.1, 1.2, 1.3]))
    model = KalmanFilter(scorer.lower(body("cubic_spring")), scorer.rows)
    noise = {"sensor_noise(0)/noise": NOISE}
    assert model.predict(noise | {"cubic_spring(0)/k3": 0.1}).failed_at is None
    assert 0.2 < model.predict(noise | {"cubic_spring(0)/k3": -1.0}).failed_at < 3


X, Y = value_of(0).leaf, value_of(1).leaf
OPERATIONS = [
    X * Y + X, X - X * Y, X / Y, X**5, Y**X, sin(30 * X), cos(30 * X), exp(9 * X),
    log(Y), sqrt(Y), tanh(8 * X), abs(X), sign(X), maximum(X, Y),
    minimum(X, Y), atan(X * Y),
]  # fmt: skip


@kernel
def run(code, registers):
    execute(code, registers)


def test_every_operation_of_the_tape_matches_numpy():
    assembler, random = Assembler([X, Y], []), np.random.default_rng(0)
    code, outputs = assembler.section(OPERATIONS)
    for _ in range(50):
        registers = np.zeros((assembler.size, WIDTH))
        registers[:2] = random.uniform(-3, 3, WIDTH), np.exp(random.uniform(-9, 9, WIDTH))
        for register, number in assembler.numbers.items():
            registers[register] = number
        run(as_code(assembler.setup), registers)
        run(code, registers)
        expected = [expr.evaluate(e, {X: registers[0], Y: registers[1]}) for e in OPERATIONS]
        np.testing.assert_allclose(registers[outputs], expected, rtol=1e-11, atol=1e-13)
