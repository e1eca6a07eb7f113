"""The user's own equations, with starts, delays, maps, reactions and readouts."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from support import TIMES, close, find, modules, noisy, solve, swing

import discover

DAYS = np.arange(1.0, 15)
SIR = "S' = -beta*S*I/500; I' = beta*S*I/500 - gamma*I; sick = I"
START = {"S": 499, "I": 1, "t": 0}


def sick(days, beta, gamma):
    def rates(_, s):
        return -beta * s[0] * s[1] / 500, beta * s[0] * s[1] / 500 - gamma * s[1]

    return solve(rates, (499, 1), np.append(0, days))[1, 1:]


EPIDEMIC = {"day": DAYS, "sick": sick(DAYS, 1.5, 0.4) + np.random.default_rng(0).normal(0, 6, 14)}


def parameters(study):
    return {p.name: p for p in study.selected.parameters}


def test_a_few_rows_give_the_constants_and_errors_that_scipy_gives():
    best, covariance = curve_fit(sick, DAYS, EPIDEMIC["sick"], (1.5, 0.4))
    study = find(EPIDEMIC, require=SIR, initial=START, alarms=True)
    found = [parameters(study)[name] for name in ("beta", "gamma")]
    assert [p.value for p in found] == close(best, 0.002)
    assert [p.stderr for p in found] == close(np.sqrt(covariance.diagonal()), 0.15)
    assert study.selected.states == ["S", "I"]
    assert study.to_json()["selected"]["readouts"] == {"sick": "I"}
    assert study.selected.simulate()["sick"].to_numpy() == close(sick(DAYS, *best), 0.01)


def test_a_constant_far_from_one_needs_no_guess():
    t = np.linspace(0, 4000, 12)
    x = solve(lambda _, s: -3 * s / (2500 + s), (6000.0,), t)[0]
    study = find({"t": t, "x": noisy(x, 0.002)}, require="x' = -V*x/(K + x)", rounds=2)
    assert [parameters(study)[name].value for name in "VK"] == close([3, 2500], 0.05)


def test_a_delay_keeps_its_name():
    t, u = np.arange(120.0), 1.0 * (np.arange(120) % 40 > 15)
    y = (1 - np.exp(-(t[:, None] - t - 4.5).clip(0) / 5)) @ np.diff(u, prepend=0)
    data = {"t": t, "u": u, "y": noisy(y)}
    study = find(data, input="u", require="y' = (K*delay(u, L) - y)/T")
    assert [parameters(study)[name].value for name in "KLT"] == close([1, 4.5, 5], 0.03)


def test_a_map_may_be_written_with_indices():
    x = [0.1, 0.1]
    for _ in range(60):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    data = {"t": np.arange(62), "x": noisy(np.array(x), 0.002)}
    study = find(data, require="x[n] = c - a*x[n-1]^2 + b*x[n-2]")
    assert study.selected.family == "map"
    assert [parameters(study)[name].value for name in "abc"] == close([1.4, 0.3, 1])


def test_reactions_may_be_written_as_a_scheme_with_an_unseen_species():
    t = np.linspace(0, 6, 10)

    def rates(_, s):
        net = 0.8 * s[0] * s[1] - 0.2 * s[2]
        return -net, -net, net

    a, _, c = noisy(solve(rates, (1, 2, 0), t), 0.003)
    study = find({"t": t, "A": a, "C": c}, require="A + B <-> C: on, off", initial={"B": 2})
    assert [parameters(study)[name].value for name in ("on", "off")] == close([0.8, 0.2], 0.03)


def test_named_constants_may_differ_by_run_and_a_noise_may_be_required():
    stiffnesses = 2.25 * np.exp(0.1 * np.array([-1.5, -0.5, 0, 0.5, 1.5]))
    runs = [
        {"t": TIMES[:150], "x": noisy(swing(TIMES[:150], k)[0], seed=i)}
        for i, k in enumerate(stiffnesses)
    ]
    study = find(runs, require=["x'' = -k*x - c*x'", "outliers"], per_run="k", rounds=2)
    assert [parameters(study)[name].value for name in "kc"] == close([2.25, 0.1])
    scatter = parameters(study)["k_scatter"]
    assert abs(scatter.value - 0.1) < scatter.stderr < 0.05
    assert "outliers" in modules(study)
    assert study.selected.free_run_r2 > 0.999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": SIR, "initial": {"R": 0}}, "--initial knows no 'R'"),
        ({"require": SIR, "initial": {"S": "dose"}}, "a number or a --context column"),
        ({"require": SIR, "initial": START | {"t": 3}}, "at most 1"),
        ({"require": SIR, "per_run": "beta"}, "needs several runs"),
        ({"require": "sick' = delay(sick, -1)"}, "a time above zero"),
        ({"require": "sick[k] = a*sick[k]"}, "only on earlier steps"),
        ({"require": "sick[k+1] = a*sick[k]; z' = sick"}, "cannot mix"),
        ({"require": "sick + A + B -> C"}, "up to two molecules"),
        ({"require": "z' = -z; y = z"}, "no observed 'y'"),
        ({"require": "outlier"}, "name one of"),
    ],
)
def test_a_mistake_gets_one_line(options, message):
    with pytest.raises(discover.DiscoverError, match=message):
        find(EPIDEMIC, **options)
