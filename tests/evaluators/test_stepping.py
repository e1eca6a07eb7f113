"""Delays, stiff laws, maps, doses and sensors' flaws, against scipy and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp
from support import scorer_of

from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import linearise
from discover.evaluators.series.simulate import Simulator
from discover.grammar.program import Program, Role, Slot, Term

LEVEL, NOISE = Slot(Role.LEVEL), Term("sensor_noise", (0,))
U, X, Z = -1, 0, 2


def rate(*variables, slot=0, factor="linear"):
    return Term("rate", (slot,), tuple(Term(factor, (v,)) for v in variables))


def record(times, columns, u=None):
    inputs = {} if u is None else {"u": np.asarray(u, float)}
    run = Run(np.asarray(times, float), {f"x{i}": y for i, y in enumerate(columns)}, inputs)
    channels = [tuple(Channel(name, name) for name in own) for own in (run.observed, inputs)]
    return scorer_of(Dataset((run,), Channel("t", "t"), *channels))


def free_run(scorer, program, values, start):
    model = scorer.lower(program)
    values = {c.key: 1e-3 for c in model.constants} | values
    run = Simulator(model, values, scorer.protocol).run(scorer.rows.pieces, np.array([start]))
    return run.readings


def late_response(times, u, delay):
    """x' = -x + u(t - delay) from rest, as a sum of step responses."""
    since = (times[:, None] - times - delay).clip(0)
    return (1 - np.exp(-since)) @ np.diff(u, prepend=0)


LATE = Program((LEVEL, Slot(Role.LAG, U)), (rate(X), rate(Z), Term("between", (0, 0)), NOISE))
LATE_VALUES = {f"{rate(X)}/r": -1.0, f"{rate(Z)}/r": 1.0, "sensor_noise(0)/noise": 0.1}


@pytest.mark.parametrize("delay", [0.07, 0.5, 1.23])
def test_a_held_input_is_delayed_by_any_fraction_of_a_step(delay):
    times, u = 0.25 * np.arange(60), np.random.default_rng(0).normal(size=60)
    x = late_response(times, u, delay)
    values = LATE_VALUES | {"delay(-1,0)/tau": delay}
    found = free_run(record(times, [x], u), LATE, values, [0, 0])
    assert found[:, 0] == pytest.approx(x, abs=1e-8)


def test_the_slope_by_a_delay_holds_across_the_jumps_of_a_held_input():
    times, u = 0.25 * np.arange(200), np.random.default_rng(0).normal(size=200)
    scorer = record(times, [late_response(times, u, 0.6)], u)
    model = scorer.lower(LATE)
    values = LATE_VALUES | {"delay(-1,0)/tau": 0.6, "delay(-1,0)/past": 1e-6}
    slopes, place = linearise(KalmanFilter(model, scorer.rows), values), -2
    assert model.constants[place].name == "tau"
    exact = (late_response(times, u, 0.6001) - late_response(times, u, 0.5999)) / 2e-4
    found = -0.1 * slopes.mean[:, place] / slopes.units[place]
    assert found[-100:] == pytest.approx(exact[-100:], abs=2e-3)


def test_a_delayed_state_follows_the_method_of_steps():
    times = np.linspace(0, 3, 31)
    exact = 1 - times + (times - 1).clip(0) ** 2 / 2 - (times - 2).clip(0) ** 3 / 6
    program = Program((LEVEL, Slot(Role.LAG, X)), (rate(Z), NOISE))
    values = {f"{rate(Z)}/r": -1.0, "delay(0,0)/tau": 1.0}
    found = free_run(record(times, [exact]), program, values, [1, 1])
    assert found[:, 0] == pytest.approx(exact, abs=1e-6)


def test_a_stiff_scheme_is_solved_and_conserves_its_mass():
    def robertson(t, y):
        a, b, c = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return b - a, a - b - c, c

    times = np.append(0, np.geomspace(1e-4, 1e4, 60))
    exact = solve_ivp(robertson, (0, 1e4), (1, 0, 0), "Radau", times, rtol=1e-11, atol=1e-16).y
    scheme = {(0, -1, 1, -1): 0.04, (2, 1, 2, 0): 1e4, (1, 1, 2, 1): 3e7}
    terms = {Term("reaction", site): k for site, k in scheme.items()}
    program = Program((LEVEL,) * 3, (*terms, Term("common_noise", ())))
    scorer = record(times, exact)
    found = free_run(scorer, program, {t.key("k"): k for t, k in terms.items()}, [1, 0, 0])
    assert pytest.approx(exact[:, : len(found)], rel=1e-6) == found.T
    assert len(found) == len(times)
    assert found.sum(axis=1) == pytest.approx(1, abs=1e-10)


def test_a_map_is_iterated_with_its_lags():
    u, x = np.random.default_rng(0).normal(size=40), np.zeros(40)
    for k in range(1, 39):
        x[k + 1] = -0.5 * x[k - 1] + u[k] - 0.1 * x[k] * u[k]
    terms = {rate(Z): -0.5, rate(U): 1.0, rate(X, U): -0.1}
    program = Program((LEVEL, Slot(Role.LAG, X)), (*terms, Term("stepped", ()), NOISE))
    scorer = record(0.1 * np.arange(39), [x[1:]], u[1:])
    found = free_run(scorer, program, {t.key("r"): r for t, r in terms.items()}, [0, 0])
    assert found[:, 0] == pytest.approx(x[1:], abs=1e-12)


def test_a_dose_is_given_at_once_after_its_row():
    times, doses = np.array([0, 1, 3, 4, 9.0]), np.array([2, 0, 1, 0, 0.0])
    since = times[:, None] - times
    exact = 3 * np.where(since > 0, np.exp(-0.5 * since), 0) @ doses
    program = Program((LEVEL,), (rate(X), rate(U), Term("bolus", (0,)), NOISE))
    values = {f"{rate(X)}/r": -0.5, f"{rate(U)}/r": 3.0}
    found = free_run(record(times, [exact], doses), program, values, [0])
    assert found[:, 0] == pytest.approx(exact, abs=1e-8)


def test_the_filter_learns_a_runs_own_response_to_a_dose():
    times, doses = np.arange(12.0), np.array([0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0.0])
    since = times[:, None] - times
    exact = 3.6 * np.where(since > 0, np.exp(-0.5 * since), 0) @ doses
    varies = Term("varies", (0,), (rate(U),))
    program = Program((LEVEL,), (rate(X), rate(U), Term("bolus", (0,)), varies, NOISE))
    values = {f"{rate(X)}/r": -0.5, f"{rate(U)}/r": 3.0, f"{rate(U)}/r~": 0.3}
    scorer = record(times, [exact], doses)
    seen = KalmanFilter(scorer.lower(program), scorer.rows).predict(
        values | {f"{NOISE}/noise": 0.01}
    )
    assert 3 * np.exp(seen.states[-1, 1] * 0.3) == pytest.approx(3.6, rel=0.01)
    assert np.abs(seen.innovations[-4:, 0]).max() < 0.01


def told(times, values, **sensor):
    """The filter of x' = -x from a known 2 at t = 0, with noise 0.1."""
    scorer = record(times, [values])
    program = Program((LEVEL,), (rate(X), Term("start", (X,), formula=("i2",)), NOISE))
    model = scorer.lower(program).moving(start_time=0.0)
    model = replace(model, observe=(replace(model.observe[0], **sensor),))
    scorer.rows.floors[:] = 1e-12
    return KalmanFilter(model, scorer.rows).predict({f"{rate(X)}/r": -1, NOISE.key("noise"): 0.1})


TIMES = np.linspace(0.5, 3, 30)
TRUTH, MISSES = 2 * np.exp(-TIMES), 0.1 * np.random.default_rng(0).standard_t(3, 30)


def test_a_known_start_before_the_first_row_costs_nothing():
    expected = -stats.norm.logpdf(MISSES, scale=0.1).sum()
    assert told(TIMES, TRUTH + MISSES).nats == pytest.approx(expected, abs=1e-3)


def test_outliers_are_coded_by_students_t():
    expected = -stats.t.logpdf(MISSES[2:], 3, scale=0.1).sum()
    assert told(TIMES, TRUTH + MISSES, tails=3).settled_nats == pytest.approx(expected, abs=1e-3)


def test_a_noise_level_for_each_run_is_coded_by_a_multivariate_t():
    expected = -stats.multivariate_t(np.zeros(28), 0.01, df=2).logpdf(5 * MISSES[2:])
    found = told(TIMES, TRUTH + 5 * MISSES, tails=2, by_run=True).settled_nats
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_value_at_a_rail_costs_the_chance_of_lying_beyond_it():
    values = np.minimum(TRUTH + MISSES, 0.6)
    seen, railed = told(TIMES, values, high=0.6), values[2:] == 0.6
    losses = (seen.innovations[:, 0] ** 2 / seen.variances[:, 0] / 2)[railed]
    assert railed.sum() >= 3
    assert losses == pytest.approx(-stats.norm.logsf(0.6, TRUTH[2:][railed], 0.1), abs=1e-3)
