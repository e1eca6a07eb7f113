"""Inputs that trip equation-discovery tools."""

import numpy as np
import pandas as pd
import pytest
import sympy
from support import TIMES, close, coefficients, find, modules, noisy, solve, swing

import discover

DAMPED = {"x": -2.25, "x_dot": -0.1}


@pytest.mark.parametrize("rtol", [1e-6, 1e-3])
def test_noise_free_data_gives_the_cubic_term_and_nothing_more(rtol):
    t = np.linspace(0, 15, 600)
    x, y = solve(lambda t, s: (-s[1], s[0] - (1 - s[0] ** 2) * s[1]), (1, 0.5), t, rtol=rtol)
    study = find({"t": t, "x": x, "y": y}, rounds=5)
    assert coefficients(study, "x") == close({"y": -1})
    assert coefficients(study, "y") == close({"x": 1, "y": -1, "x**2*y": 1})


def test_a_noise_free_spiral_from_far_out_gives_the_cubic_term():
    t = np.linspace(0, 10, 200)
    x, y = solve(lambda t, s: (-s[1], s[0] - (1 - s[0] ** 2) * s[1]), (1, 2), t)
    study = find({"t": t, "x": x, "y": y})
    assert coefficients(study, "y") == close({"x": 1, "y": -1, "x**2*y": 1})


def test_a_law_that_blows_up_reports_when():
    t = np.linspace(0, 0.8, 200)
    study = find({"t": t, "x": noisy(1 / (1 - t), 0.001)})
    with pytest.raises(discover.Diverged) as caught:
        study.selected.simulate(until=10)
    assert caught.value.time == close(1, 0.01)
    assert np.isfinite(caught.value.partial.to_numpy()).all()
    assert caught.value.partial["t"].iloc[-1] == pytest.approx(caught.value.time, abs=0.01)


@pytest.mark.parametrize("seed", [0, 1])
def test_three_species_in_many_short_noisy_runs(seed):
    def rates(t, s):
        a, b, c = s
        return a - 0.5 * a * b, 0.4 * a * b - 0.6 * b - 0.3 * b * c, 0.25 * b * c - 0.5 * c

    random, t = np.random.default_rng(seed), 0.25 * np.arange(20)
    paths = [solve(rates, random.uniform(1, 4, 3), t) for _ in range(100)]
    runs = [
        {"t": t, **dict(zip("abc", p + random.normal(0, 0.1, p.shape), strict=True))} for p in paths
    ]
    study = find(runs, rounds=2)
    assert coefficients(study, "a") == close({"a": 1, "a*b": -0.5}, 0.05)
    assert coefficients(study, "b") == close({"a*b": 0.4, "b": -0.6, "b*c": -0.3}, 0.05)
    assert coefficients(study, "c") == close({"b*c": 0.25, "c": -0.5}, 0.05)


@pytest.mark.parametrize(
    ("size", "tick", "origin"), [(1e-2, 1, 0), (1e23, 1, 0), (1, 1e3, 0), (1e2, 1, 1.7e9)]
)
def test_units_change_no_structure(size, tick, origin):
    x = noisy(swing(force=lambda t, x, v: -0.5 * x**3)[0])
    study = find({"t": origin + tick * TIMES, "x": size * x})
    assert modules(study) == ["cubic_spring", "sensor_noise", "spring", "viscous"]
    expected = {"x": -2.25 / tick**2, "x_dot": -0.1 / tick, "x**3": -0.5 / (size * tick) ** 2}
    assert coefficients(study, "x_dot") == pytest.approx(expected, rel=0.02, abs=0)


def test_columns_of_very_different_sizes():
    t = np.linspace(0, 20, 400)
    x, y = noisy(
        solve(lambda t, s: (s[0] - 0.5 * s[0] * s[1], 0.3 * s[0] * s[1] - 0.8 * s[1]), (4, 1), t)
    )
    study = find({"t": t, "x": 1e-2 * x, "y": 1e2 * y})
    assert coefficients(study, "x") == close({"x": 1, "x*y": -0.005})
    assert coefficients(study, "y") == close({"y": -0.8, "x*y": 30})


def test_500_short_runs_with_empty_cells():
    random, t, frames = np.random.default_rng(0), 0.25 * np.arange(14), []
    for run in range(500):
        x = swing(t, start=random.normal(size=2), rtol=1e-8)[0] + random.normal(0, 0.01, len(t))
        frames.append(
            pd.DataFrame(
                {"run": run, "t": t, "x": np.where(random.random(len(t)) < 0.15, np.nan, x)}
            )
        )
    study = find(pd.concat(frames), run="run", rounds=4)
    assert len(study.dataset.runs) == 500
    assert coefficients(study, "x_dot") == close(DAMPED)
    assert study.selected.free_run_r2 > 0.99


def test_uneven_times():
    t = np.sort(np.random.default_rng(0).uniform(0, 40, 800))
    assert coefficients(find({"t": t, "x": noisy(swing(t)[0])}), "x_dot") == close(DAMPED)


def test_runs_of_unequal_length_with_a_sampled_input():
    runs = []
    for seed, rows in enumerate((300, 170, 420)):
        t, w = TIMES[:rows], 0.7 + 0.6 * seed
        x = swing(t, force=lambda t, x, v, w=w: 0.8 * np.sin(w * t))[0]
        runs.append({"t": t, "u": np.sin(w * t), "x": noisy(x, seed=seed)})
    study = find(runs, input="u")
    assert coefficients(study, "x_dot") == close(DAMPED | {"u": 0.8})
    forecast = study.selected.simulate(like=runs[1])
    assert forecast["t"].tolist() == runs[1]["t"].tolist()
    assert np.abs(forecast["x"] - runs[1]["x"]).max() < 0.05


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_square_wave_input_is_held_and_brings_no_false_terms(noise):
    u, state, x = np.where(np.arange(800) // 70 % 2, -1.0, 1.0), (0.0, 0.0), [0.0]
    for held in u[:-1]:
        state = swing(TIMES[:2], c=0.3, start=state, force=lambda t, x, v, u=held: u)[:, -1]
        x.append(state[0])
    study = find({"t": TIMES, "u": u, "x": noisy(np.array(x), noise)}, input="u")
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.3, "u": 1})
    assert study.selected.scored.equations.dynamics.between == ("held",)


def test_constant_and_repeated_columns_are_named_and_left_out():
    x = noisy(swing()[0])
    study = find({"t": TIMES, "x": x, "copy": x, "room": np.full(800, 21.0)}, rounds=1)
    assert study.to_json()["data"]["observed"] == ["x"]
    assert "set aside copy" in repr(study)
    assert "set aside room" in repr(study)


@pytest.mark.parametrize(
    "name", ["N", "exec", "lambda", "E", "angle (°)", "load %", "<b>x</b>", "k"]
)
def test_awkward_names_are_kept_and_never_evaluated(name):
    study = find({"t": TIMES[:300], name: noisy(swing(TIMES[:300])[0])}, rounds=3)
    found = study.to_json()
    position, velocity = found["selected"]["states"]
    symbols = {state: sympy.Symbol(state) for state in (position, velocity)}
    rate = sympy.parse_expr(found["selected"]["rates"][velocity], symbols)
    assert found["data"]["observed"] == [name]
    assert float(rate.diff(symbols[position])) == close(-2.25)
    assert list(study.selected.simulate().columns) == ["t", name]


@pytest.mark.parametrize("noise", [0.002, 0.01])
def test_a_pendulum_held_aside_released_bumped_and_left_at_rest(noise):
    def free(start, seconds):
        return solve(
            lambda t, s: (s[1], -20 * np.sin(s[0]) - 0.3 * s[1]), start, np.arange(0, seconds, 0.02)
        )

    first = free((1.2, 0), 8.02)
    second = free(first[:, -1] + (0, 1.5), 12)
    angle = np.concatenate([np.full(50, 1.2), first[0, :-1], second[0], np.zeros(200)])
    study = find({"t": 0.02 * np.arange(len(angle)), "x": noisy(angle, noise)})
    assert coefficients(study, "x_dot") == close({"sin(x)": -20, "x_dot": -0.3})
    stretches = study.outcome.protocol.stretches
    for moment in (0.5, 9.0, 23.0):
        assert any(s.start - 0.3 <= moment <= s.end + 0.3 for s in stretches), moment
    assert sum(s.end - s.start for s in stretches) < 9
    assert "left out" in repr(study)


def test_three_spikes_do_not_change_the_law():
    x = noisy(swing()[0])
    x[[101, 333, 610]] += (0.8, -1.5, 0.4)
    study = find({"t": TIMES, "x": x}, holdout=0)
    assert coefficients(study, "x_dot") == close(DAMPED)
    assert [s.start for s in study.outcome.protocol.stretches] == TIMES[[101, 333, 610]].tolist()


def test_a_differenced_velocity_is_not_new_evidence():
    x = noisy(swing()[0])
    alone, beside = (
        find({"t": TIMES, "x": x}),
        find({"t": TIMES, "x": x, "v": np.gradient(x, TIMES)}),
    )
    assert beside.selected.to_json() == alone.selected.to_json()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("walk", [False, True])
def test_noise_and_random_walks_have_no_law(walk, seed):
    steps = np.random.default_rng(seed).standard_normal(800)
    study = find({"t": TIMES, "x": steps.cumsum() if walk else steps})
    assert study.selected.family == "none"
    assert study.selected.rates == {}
    assert "no law found" in repr(study)
