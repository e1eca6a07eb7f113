"""Whole searches, one for each kind of law."""

import numpy as np
import pytest
from support import TIMES, close, coefficients, find, modules, noisy, solve, swing

from discover.worlds.oscillator import LADDER, Oscillator


@pytest.mark.parametrize("world", LADDER, ids=lambda w: f"{w.damping}-{w.force}")
def test_the_ladder(world):
    study = find(world.observe(seed=0))
    truth = {"x": -2.25, "x_dot": -world.damping, "u": world.force}
    assert study.selected.family == "H" + "+port" * (world.damping > 0) + "+drive" * (
        world.force > 0
    )
    assert coefficients(study, "x_dot") == pytest.approx(
        {k: v for k, v in truth.items() if v}, rel=0.01, abs=0.0015
    )


def test_an_idle_input_does_not_hide_a_weak_port():
    study = find(LADDER[4].observe(seed=20, noise=0.05), seed=20)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.02}, 0.05)


@pytest.mark.parametrize(("force", "frequency"), [(0.5, 0.9), (0.03, 0.9), (0.5, 7.0), (0.1, 1.4)])
def test_a_drive_that_was_not_recorded_is_inferred(force, frequency):
    world = Oscillator(damping=0.3, force=force, frequency=frequency)
    study = find(world.observe(seed=0, show_drive=False))
    found = {parameter.name: parameter.value for parameter in study.selected.parameters}
    assert modules(study) == ["periodic", "sensor_noise", "spring", "viscous"]
    assert found["omega"] == close(frequency, 0.005)
    assert np.hypot(found["Fc"], found["Fs"]) == close(force, 0.05)


def test_coulomb_friction():
    x = swing(c=0, force=lambda t, x, v: -0.04 * np.tanh(1e3 * v), rtol=1e-9)[0]
    study = find({"t": TIMES, "x": noisy(x)})
    assert modules(study) == ["coulomb", "sensor_noise", "spring"]
    assert {p.name: p.value for p in study.selected.parameters}["mu"] == close(0.04)


def test_quadratic_drag_seen_by_an_offset_sensor():
    x = swing(c=0, force=lambda t, x, v: -0.1 * v * abs(v))[0]
    study = find({"t": TIMES, "x": 40 + noisy(x)})
    assert coefficients(study, "x_dot") == close({"1": 90, "x": -2.25, "x_dot*Abs(x_dot)": -0.1})


@pytest.mark.parametrize(
    ("unit", "name"), [(1, "pendulum"), (180 / np.pi, "pendulum_degrees"), (7, "sine")]
)
def test_a_pendulum_in_any_unit_is_a_sine(unit, name):
    x = swing(k=0, c=0.05, start=(2.4, 0), force=lambda t, x, v: -4 * np.sin(x))[0]
    study = find({"t": TIMES, "x": unit * noisy(x)})
    assert modules(study) == sorted([name, "sensor_noise", "viscous"])


@pytest.mark.parametrize(("step", "rows"), [(0.2, 1000), (0.6, 120)])
def test_a_long_or_coarse_noise_free_swing_buys_no_terms_that_fit_the_solver(step, rows):
    t = step * np.arange(rows)
    x = swing(t, k=0, c=0, start=(2.0, 0), force=lambda t, x, v: -4 * np.sin(x), rtol=1e-13)[0]
    assert coefficients(find({"t": t, "x": x}), "x_dot") == close({"sin(x)": -4}, 1e-6)


def test_free_fall():
    t = np.linspace(0, 2, 60)
    study = find({"t": t, "x": noisy(20 + 3 * t - 4.9 * t**2, 0.002)})
    assert study.selected.family == "H"
    assert coefficients(study, "x_dot") == close({"1": -9.8})


def test_an_oscillator_shaken_by_noise():
    random, state, x = np.random.default_rng(0), np.zeros(2), []
    for _ in range(60_000):
        state[1] += 0.005 * (-2.25 * state[0] - 0.4 * state[1]) + 0.005**0.5 * random.normal()
        state[0] += 0.005 * state[1]
        x.append(state[0])
    study = find({"t": 0.2 * np.arange(1500), "x": noisy(np.array(x[::40]))})
    assert "process_noise" in modules(study)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.4}, 0.25)


def two_bodies():
    def rates(t, s):
        x, y, u, v = s
        return u, v, -2 * x - 0.6 * (x - y) - 0.05 * u, -3 * y - 0.3 * (y - x)

    return noisy(solve(rates, (1, -0.3, 0, 0))[:2])


def test_two_coupled_bodies_of_different_mass():
    x, y = two_bodies()
    study = find({"t": TIMES, "x": x, "y": y}, rounds=6)
    assert study.selected.family == "H+port"
    assert coefficients(study, "x_dot") == close({"x": -2.6, "y": 0.6, "x_dot": -0.05}, 0.03)
    assert coefficients(study, "y_dot") == close({"y": -3.3, "x": 0.3}, 0.03)


def test_one_sensor_on_two_bodies_reveals_the_hidden_one():
    x = two_bodies()[0]
    study = find({"t": TIMES, "x": x})
    assert study.selected.states == ["x", "x_dot", "z1", "z1_dot"]
    assert study.selected.free_run_r2 > 0.99


def test_a_double_pendulum_is_found_and_printed_as_lagrange_wrote_it(tmp_path):
    def rates(t, s):
        a, b, u, v = s
        mass = [[1, 0.5 * np.cos(a - b)], [0.5 * np.cos(a - b), 0.6]]
        swing = 0.5 * np.sin(a - b)
        forces = [-6 * np.sin(a) - swing * v**2, -3 * np.sin(b) + swing * u**2]
        return u, v, *np.linalg.solve(mass, forces)

    t = 0.05 * np.arange(300)
    a, b = noisy(solve(rates, (1.2, -0.5, 0, 0), t)[:2], 0.002)
    study = find({"t": t, "a": a, "b": b}, rounds=2)
    found = {parameter.name: parameter.value for parameter in study.selected.parameters}
    assert study.selected.family == "H"
    assert [found[name] for name in ("m", "mu", "k_a", "k_b")] == close([0.6, 0.5, 6, 5])
    first, second = study.selected.text.splitlines()
    assert "*b''*cos(" in first
    assert "*a''*cos(" in second
    assert max(len(first), len(second)) < 160
    assert "<math" in study.report(tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_lower_of_two_tanks_reveals_the_upper():
    def pump(t):
        return 1 + 0.5 * np.sin(0.5 * t) + 0.4 * np.sin(1.3 * t + 1)

    t = 0.1 * np.arange(600)
    y = solve(
        lambda t, s: (pump(t) - 0.7 * s[0] ** 0.5, 0.7 * s[0] ** 0.5 - 0.5 * s[1] ** 0.5),
        (0.3, 1),
        t,
    )[1]
    study = find({"t": t, "u": pump(t), "y": noisy(y, 0.003)}, input="u", holdout=0)
    assert coefficients(study, "z1")["u"] == close(1, 0.1)
    assert study.selected.free_run_r2 > 0.999


@pytest.mark.parametrize("ratio", [1, 1000])
def test_a_measured_velocity_is_recognised(ratio):
    x, v = noisy(swing())
    study = find({"t": TIMES, "x": x, "w": ratio * v}, rounds=4)
    assert study.selected.family == "H+port"
    assert coefficients(study, "x") == close({"w": 1 / ratio})
    assert coefficients(study, "w") == close({"x": -2.25 * ratio, "w": -0.1})


def test_an_active_force_from_position_alone():
    x = swing(k=1, c=0, start=(0.3, 0), force=lambda t, x, v: 0.8 * (1 - x**2) * v)[0]
    study = find({"t": TIMES, "x": noisy(x)})
    assert study.selected.family == "rates"
    assert coefficients(study, "x_dot") == close({"x": -1, "x_dot": 0.8, "x**2*x_dot": -0.8})


def test_what_leaves_one_level_and_enters_another_is_coded_once():
    t = np.linspace(0, 30, 300)
    s, i = noisy(
        solve(lambda t, y: (-0.8 * y[0] * y[1], 0.8 * y[0] * y[1] - 0.25 * y[1]), (0.97, 0.03), t)
    )
    study = find({"t": t, "S": s, "I": i})
    assert coefficients(study, "I") == close({"I*S": 0.8, "I": -0.25})
    assert coefficients(study, "S")["I*S"] == -coefficients(study, "I")["I*S"]


def test_a_constant_inside_a_saturating_term():
    t = np.linspace(0, 12, 300)
    study = find({"t": t, "x": noisy(solve(lambda t, x: -x / (0.8 + x), [6], t)[0], 0.002)})
    rate = study.selected.rates["x"]
    assert [float(rate.subs("x", x)) for x in (0.2, 5)] == close([-0.2, -5 / 5.8])
    assert {p.name: p.value for p in study.selected.parameters}["K"] == close(0.8)


def test_error_bars_weigh_the_rows():
    random = np.random.default_rng(0)
    errors = np.where(random.random(800) < 0.3, 0.5, 0.005)
    study = find({"t": TIMES, "x": swing()[0] + random.normal(0, errors), "e": errors}, error="e")
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.1}, 0.005)


def test_a_channel_without_a_law_does_not_hide_one_that_has():
    drift = np.random.default_rng(1).standard_normal(800).cumsum()
    study = find({"t": TIMES, "x": noisy(swing()[0]), "d": drift}, rounds=5)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.1})
    assert "d' = random" in study.selected.text
