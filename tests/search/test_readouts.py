"""Curves in sensors and behind inputs, sums of states, and parts with a memory, by open search."""

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.signal import cheby1, lsim
from support import close, coefficients, find, modules, noisy

from discover.search.propose.experiment.cascades import cascade
from discover.search.propose.experiment.transfer import Grid, transfers

T = 0.1 * np.arange(500)


def steps(hold, seed=0, rows=None):
    rows = rows or len(T)
    return np.random.default_rng(seed).uniform(-1.5, 1.5, rows).repeat(hold)[:rows]


def driven(rates, start, u):
    """By Runge and Kutta's method, with the input held between rows."""
    path, h = [np.array(start, float)], (T[1] - T[0]) / 5
    for level in u[:-1]:
        s = path[-1]
        for _ in range(5):
            a = np.array(rates(s, level))
            b = np.array(rates(s + h / 2 * a, level))
            c = np.array(rates(s + h / 2 * b, level))
            s = s + h / 6 * (a + 2 * b + 2 * c + rates(s + h * c, level))
        path.append(s)
    return np.array(path).T


def lag(u):
    return driven(lambda s, u: [u - 0.8 * s[0]], [0], u)[0]


def forecast_miss(study, record):
    miss = study.selected.simulate(like=record)["y"] - record["y"]
    return np.sqrt(np.mean(miss**2)) / np.std(record["y"])


def test_a_curved_sensor_is_not_patched_with_terms():
    x = lag(u := steps(20))
    study = find({"t": T, "u": u, "y": noisy(x + 0.15 * x**2, 0.005)}, input="u")
    assert "curved" in modules(study)
    rate = sympy.Poly(study.selected.rates["y_true"], *sympy.symbols("y_true u"))
    assert rate.total_degree() == 1
    assert float(rate.coeff_monomial(sympy.Symbol("y_true"))) == close(-0.8)


def test_a_nonlinear_law_behind_a_true_sensor_gets_no_curve():
    x = driven(lambda s, u: [u - s[0] - 0.4 * s[0] ** 2 - s[0] ** 3], [0], u := steps(20))[0]
    study = find({"t": T, "u": u, "y": noisy(x, 0.003)}, input="u")
    assert coefficients(study, "y") == close({"u": 1, "y": -1, "y**2": -0.4, "y**3": -1}, 0.03)


def test_a_sensors_curve_may_be_any_formula():
    def record(seed, gain):
        u = gain * steps(20, seed)
        x = driven(lambda s, u: [s[1], u - s[0] - 0.8 * s[1]], [0, 0], u)[0]
        return {"t": T, "u": u, "y": np.exp(0.9 * x)}

    own = record(0, 1)
    study = find(own | {"y": noisy(own["y"], 0.002)}, input="u")
    assert study.selected.readouts["y"].atoms(sympy.exp) and "shaped" in modules(study)
    assert forecast_miss(study, record(1, 1.5)) < 0.01


@pytest.mark.parametrize("reading", ["a + b", "2*a + 0.5*b + 3", "a*b"])
def test_a_column_may_read_two_states(reading):
    a, b = driven(lambda s, u: [u - s[0], 0.5 * (s[0] - s[1])], [1, 0], u := steps(15))
    wanted = sympy.parse_expr(reading)
    columns = {"a": a, "b": b, "c": sympy.lambdify(sympy.symbols("a b"), wanted)(a, b)}
    measured = {name: noisy(x, 0.01, seed) for seed, (name, x) in enumerate(columns.items())}
    study = find({"t": T, "u": u, **measured}, input="u")
    found, terms = study.selected.readouts["c"].expand(), wanted.as_coefficients_dict()
    assert {k: float(v) for k, v in found.as_coefficients_dict().items()} == close(dict(terms))
    assert coefficients(study, "a") == close({"u": 1, "a": -1})


def test_a_dead_zone_in_an_input_is_found():
    x = lag((u := steps(10)) - u.clip(-0.4, 0.4))
    study = find({"t": T, "u": u, "y": noisy(x, 0.005)}, input="u")
    assert {p.name: p.value for p in study.selected.parameters}["dead_zone"] == close(0.4, 0.03)


def test_hysteresis_is_found_with_its_state():
    def rates(s, u):
        x, v, z = s
        return [v, 3 * u - 2 * x - 0.2 * v - 2 * z, v - 2 * abs(v) * z - 0.5 * v * abs(z)]

    x = driven(rates, [0, 0, 0], u := steps(12))[0]
    study = find({"t": T, "u": u, "y": noisy(x, 0.002)}, input="u")
    found = {p.name: p.value for p in study.selected.parameters}
    assert [found[name] for name in ("k_hyst", "beta", "k")] == close([2, 2, 2], 0.05)


def test_friction_that_is_higher_at_rest_is_found():
    def rates(t, s):
        x, v = s
        dry = (0.3 + 0.3 * np.exp(-((v / 0.25) ** 2))) * np.tanh(300 * v)
        return v, np.interp(t, T, u) - x - dry

    u = np.sin(0.7 * T) + 0.8 * np.sin(1.7 * T)
    x = solve_ivp(rates, T[[0, -1]], (0, 0), "LSODA", T, rtol=1e-8, atol=1e-10, max_step=0.05).y[0]
    study = find({"t": T, "u": u, "y": noisy(x, 0.003)}, input="u")
    found = {p.name: p.value for p in study.selected.parameters}
    assert [found[name] for name in ("mu", "mu_static", "v_static")] == close([0.3, 0.3, 0.25], 0.1)


@pytest.mark.parametrize("rows_before", [15, 100])
def test_a_step_test_gives_a_gain_and_no_switch(rows_before):
    u = 5.0 * (np.arange(len(T)) >= rows_before)
    study = find({"t": T, "u": u, "y": noisy(20 + lag(u), 0.01)}, input="u")
    assert coefficients(study, "y") == close({"u": 1, "y": -0.8, "1": 16}, 0.03)


def test_a_switch_that_is_seen_at_many_levels_is_found():
    u = 1.0 * (steps(25) > 0)
    y = driven(lambda s, u: [-0.1 * u * s[0]], [5], u)[0]
    study = find({"t": T, "u": u, "y": noisy(y, 0.003)}, input="u")
    assert coefficients(study, "y") == close({"u*y": -0.1})


def test_a_free_run_behind_a_magnitude_starts_on_the_right_side():
    x = driven(lambda s, u: [s[1], 4 * (u - s[0]) - 0.5 * s[1]], [0, 0], u := steps(12))[0]
    law = "z'' = -4*z - 0.5*z' + b*u; y = abs(z)"
    study = find({"t": T, "u": u, "y": noisy(abs(x), 0.005)}, input="u", require=law, rounds=1)
    for first in range(40, 400, 60):
        part = {"t": T[first:], "u": u[first:], "y": abs(x[first:])}
        miss = study.selected.simulate(like=part, given=15)["y"] - part["y"]
        assert np.abs(miss).max() < 0.03


@pytest.mark.parametrize("turn", [0.0, -0.7])
def test_two_filters_are_parted_only_where_a_curve_lies_between(turn):
    t = np.arange(2500.0)
    u = lsim(cheby1(4, 1, 0.8, analog=True), steps(1, rows=len(t)), t)[1]
    first, second = cheby1(3, 0.5, 0.5, analog=True), ([0.04], [1, 0.2, 0.04])
    w = lsim(first, u, t)[1]
    y = noisy(lsim(second, w + turn * np.logaddexp(0, 20 * (w - 0.2)) / 20, t)[1], 0.002)
    grid = Grid(1.0, [y], [u[None]], (False,))
    found = cascade(grid, tuple(transfers(grid, 5.0, 1e-3)))
    assert (found is not None) == bool(turn)
    for own, true in zip(found[1].filters, (first, second), strict=True) if found else ():
        assert all(np.abs(own.poles - pole).min() < 0.03 for pole in np.roots(true[1]))
