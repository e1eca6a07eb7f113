"""Laws behind delays, sensors, doses and hidden states, each by open search."""

import numpy as np
import pytest
import sympy
from scipy.signal import lfilter, lsim
from support import TIMES, close, coefficients, find, modules, noisy, solve, swing

import discover


def constants(study):
    return {p.name: p.value for p in study.selected.parameters}


def steps(rows, hold, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, rows).repeat(hold)[:rows]


def late_record(delay, seed=0):
    """5y' = -y + u(t - delay), from rest."""
    t, u = np.arange(300.0), steps(300, 7, seed) * (np.arange(300) > 3)
    y = (1 - np.exp(-(t[:, None] - t - delay).clip(0) / 5)) @ np.diff(u, prepend=0)
    return {"t": t, "u": u, "y": noisy(y, 0.03, seed)}


def exported(study, **arguments):
    module = {}
    exec(study.selected.export("python"), module)  # noqa: S102
    return module["simulate"](**arguments)


@pytest.fixture(scope="module")
def dead_time():
    return find(late_record(9.6), input="u", alarms=True)


def test_a_dead_time_is_found_to_a_fraction_of_a_step(dead_time):
    late = sympy.Function("delay")(sympy.Symbol("u"), constants(dead_time)["tau"])
    assert constants(dead_time)["tau"] == pytest.approx(9.6, abs=0.1)
    assert coefficients(dead_time, "y") == close({"y": -0.2, str(late): 0.2})
    assert dead_time.selected.states == ["y"]
    assert not [alarm.name for alarm in dead_time.alarms if alarm.fired]


def test_no_dead_time_is_found_where_there_is_none():
    assert coefficients(find(late_record(0), input="u"), "y") == close({"y": -0.2, "u": 0.2})


def test_a_dead_time_is_simulated_exported_reported_and_audited(dead_time, tmp_path):
    own, other = late_record(9.6), late_record(9.6, seed=1)
    assert np.std(dead_time.selected.simulate(other)["y"] - other["y"]) < 0.04 * np.std(other["y"])
    run = exported(dead_time, times=own["t"], inputs={"u": own["u"]})["y"]
    assert run == pytest.approx(dead_time.selected.simulate()["y"].to_numpy(), abs=1e-6)
    assert "delay" in dead_time.selected.export("latex")
    assert "</html>" in dead_time.report(tmp_path / "a.html").read_text(encoding="utf-8")
    dead_time.preregister([late_record(9.6, seed) for seed in range(1, 5)])
    assert dead_time.audit().verdict == "confirmed"


def delayed_logistic():
    """x' = 0.9 x (1 - x(t - 2)), by Heun's method in small steps."""
    h, back = 0.002, 1000
    x = np.full(30_000 + back, 0.3)
    for k in range(back, len(x) - 1):
        slope = 0.9 * (1 - (x[k - back] + x[k + 1 - back]) / 2)
        x[k + 1] = x[k] * np.exp(h * slope)
    return {"t": 0.2 * np.arange(300), "x": noisy(x[back::100], 0.005)}


def test_a_delayed_state_is_found():
    study = find(delayed_logistic())
    late = sympy.Function("delay")(sympy.Symbol("x"), constants(study)["tau"])
    assert constants(study)["tau"] == close(2)
    assert coefficients(study, "x") == close({"x": 0.9, f"x*{late}": -0.9}, 0.03)
    assert study.selected.free_run_r2 > 0.99


def test_a_map_with_lags_is_found_and_exported(tmp_path):
    u = np.random.default_rng(0).normal(size=300)
    y = noisy(lfilter([0, 0, 0.8], [1, 0, 0.25], u), 0.01)
    study = find({"t": np.arange(300), "u": u, "y": y}, input="u", alarms=True)
    law = study.to_json()["selected"]
    assert (law["family"], law["rates"]) == ("map", {})
    assert (law["updates"]["y_lag1"], law["updates"]["u_lag1"]) == ("y", "u")
    terms = study.selected.updates["y"].as_coefficients_dict()
    assert {str(x): float(r) for x, r in terms.items()} == close({"y_lag1": -0.25, "u_lag1": 0.8})
    assert "y[k-2]" in law["text"]
    run = exported(study, times=np.arange(300), inputs={"u": u})["y"]
    assert run == pytest.approx(study.selected.simulate()["y"].to_numpy(), abs=1e-9)
    assert "</html>" in study.report(tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_chaotic_map_is_found_under_sensor_noise():
    x = [0.3]
    for _ in range(199):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    study = find({"t": np.arange(200), "x": noisy(np.array(x), 0.01)})
    terms = sympy.expand(study.selected.updates["x"]).as_coefficients_dict()
    assert {str(x): float(r) for x, r in terms.items()} == close({"x": 3.9, "x**2": -3.9})


def test_a_clipped_sensor_does_not_bias_the_damping():
    study = find({"t": TIMES, "x": noisy(swing()[0]).clip(-0.4, 0.4)})
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.1}, 0.01)
    assert study.to_json()["selected"]["readouts"] == {"x": "Min(0.4, Max(-0.4, x))"}
    assert study.selected.simulate()["x"].max() == 0.4
    assert exported(study, times=TIMES)["x"].max() == 0.4


def test_a_swing_is_seen_through_a_magnitude():
    study = find({"t": TIMES, "x": noisy(np.abs(swing()[0]))})
    assert study.to_json()["selected"]["readouts"] == {"x": "Abs(x_true)"}
    assert [constants(study)[name] for name in "kc"] == close([2.25, 0.1])


def test_outliers_too_close_together_to_be_spikes_are_a_module():
    random = np.random.default_rng(0)
    x = noisy(swing()[0]) + (random.random(len(TIMES)) < 0.15) * random.normal(0, 0.2, len(TIMES))
    study = find({"t": TIMES, "x": x})
    assert "outliers" in modules(study)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.1})


def test_each_run_may_have_its_own_level_of_noise():
    starts = ((1, 0), (0, 2), (-1, 1), (0.5, -2))
    levels = (0.003, 0.1, 0.02, 0.2)
    runs = [
        {"t": TIMES[:200], "x": noisy(swing(TIMES[:200], start=start)[0], level, seed)}
        for seed, (start, level) in enumerate(zip(starts, levels, strict=True))
    ]
    study = find(runs)
    assert "run_noise" in modules(study)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.1}, 0.005)


@pytest.mark.parametrize(("low", "period"), [(0, 360), (-np.pi, 2 * np.pi), (0, 4096)])
def test_a_spin_is_unwrapped_and_its_law_repeats_with_each_turn(low, period):
    turns = 6 * (1 - np.exp(-0.1 * TIMES)) + np.random.default_rng(0).normal(0, 5e-4, len(TIMES))
    angle = (period * turns - low) % period + low
    study = find({"t": TIMES, "angle": angle})
    assert coefficients(study, "angle_dot") == close({"angle_dot": -0.1})
    assert any("wraps" in note for note in study.to_json()["data"]["notes"])
    assert np.median(np.abs(study.selected.simulate()["angle"] - angle)) < 1e-3 * period


@pytest.mark.parametrize("name", ["swing", "switch", "pulses"])
def test_a_column_that_merely_spans_a_turn_is_not_unwrapped(name):
    switch = noisy(1.0 * (np.sin(TIMES) > 0), 0.002).clip(0, 1)
    pulses = noisy(10.0 + 235 * (np.sin(TIMES) > 0), 0.02)
    x = {"swing": 180 + 179 * np.sin(9 * TIMES), "switch": switch, "pulses": pulses}[name]
    assert discover.peek({"t": TIMES, "x": x}).dataset.observed[0].turn is None


def test_a_linear_block_has_its_order_found():
    t, u = 0.1 * np.arange(700), steps(700, 4)
    poles = np.polymul([1, 0.6, 9], [1, 0.8])
    y = lsim(([1.5, 7], poles), u, t, interp=False)[1]
    study = find({"t": t, "u": u, "y": noisy(y)}, input="u")
    found = constants(study)
    assert len(study.selected.states) == 3
    assert [found[name] for name in ("a1", "a2", "a3", "b2", "b3")] == close([*poles[1:], 1.5, 7])


def test_a_scheme_is_found_in_nine_rows_and_conserves_its_sum():
    t = np.array([0, 0.5, 1, 2, 3, 5, 7, 10, 14])
    amounts = solve(lambda _, s: (-0.6 * s[0], 0.6 * s[0] - 0.2 * s[1], 0.2 * s[1]), (10, 0, 0), t)
    amounts += np.random.default_rng(0).normal(0, 0.05, amounts.shape)
    study = find({"t": t, **dict(zip("ABC", amounts, strict=True))})
    assert coefficients(study, "B") == close({"A": 0.6, "B": -0.2}, 0.03)
    assert sympy.expand(sum(study.selected.rates.values())) == 0
    assert "A -> B at" in study.selected.text


def subjects(scatter):
    random, t = np.random.default_rng(0), np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    for dose in np.linspace(2, 8, 8):
        ka = 1.5 * np.exp(scatter * random.standard_normal())
        conc = 2 * dose * ka / (ka - 0.1) * (np.exp(-0.1 * t) - np.exp(-ka * t))
        yield {"t": t, "dose": np.full(len(t), dose), "conc": conc + random.normal(0, 0.15, len(t))}


@pytest.mark.parametrize("scatter", [0, 0.5])
def test_a_dose_starts_a_hidden_compartment_whose_rate_may_differ_by_subject(scatter):
    study = find([*subjects(scatter)], context="dose")
    found = constants(study)
    assert found["per_dose"] == close(2, 0.03)
    assert found.get("k_scatter", 0) == pytest.approx(scatter, abs=0.2)
    single, double = (study.selected.simulate(set={"dose": d})["conc"] for d in (3, 6))
    assert double.to_numpy() == pytest.approx(2 * single.to_numpy(), abs=1e-6)


def test_noise_that_grows_with_the_state_is_found():
    random, x = np.random.default_rng(0), [1.0]
    for kick in random.normal(0, 0.01**0.5, 30_000):
        x.append(x[-1] + 0.01 * (1 - x[-1]) + 0.6 * x[-1] * kick)
    study = find({"t": 0.1 * np.arange(3001), "x": x[::10]})
    noise = study.selected.diffusion["x"]
    assert [float(noise.subs("x", x)) for x in (0.5, 2)] == close([0.3, 1.2], 0.2)
    assert coefficients(study, "x") == close({"x": -1, "1": 1}, 0.25)


def test_an_orbit_in_space_gives_the_inverse_square():
    def pulled(_, s):
        return (*s[3:], *(-2 * s[:3] / np.linalg.norm(s[:3]) ** 3))

    path = noisy(solve(pulled, (1, 0, 0.3, 0, 1.2, 0.7), TIMES[:300])[:3], 0.002)
    study = find({"t": TIMES[:300], **dict(zip("xyz", path, strict=True))}, rounds=3)
    assert [m for m in modules(study) if "noise" not in m] == ["kepler_3d"]
    assert constants(study)["GM"] == close(2, 0.002)


@pytest.mark.parametrize(
    ("anisotropy", "seed", "force"), [(0, 9, "kepler"), (0.3, 12, "squeezed_kepler")]
)
def test_a_first_order_law_that_traces_an_orbit_gives_way_to_its_force(anisotropy, seed, force):
    world = discover.sample_world("orbit", {"anisotropy": anisotropy}, seed=seed)
    study = find(world.data, seed=seed)
    assert [m for m in modules(study) if "noise" not in m] == [force]


def test_a_level_follows_a_daily_cycle_that_no_column_records():
    hours = np.arange(0, 240, 0.5)
    room = solve(lambda t, s: (15 + 6 * np.sin(np.pi * t / 12) - s) / 9, (30,), hours)[0]
    study = find({"t": hours, "T": noisy(room, 0.03)})
    found = constants(study)
    assert "cycle" in modules(study)
    assert [found["omega"], found["r"], found["x0"]] == close([np.pi / 12, -1 / 9, 15])


def test_a_draught_does_not_turn_cooling_into_a_body_or_a_patchwork():
    def rate(t, s):
        return (22 - s) / 1500 * (1 + 0.08 * np.sin(t / 300) + 0.05 * np.sin(t / 130 + 1))

    seconds = np.arange(0, 3600, 20.0)
    study = find({"t": seconds, "T": noisy(solve(rate, (88,), seconds)[0], 6e-4)})
    assert coefficients(study, "T") == close({"T": -1 / 1500, "1": 22 / 1500}, 0.15)
    assert "smooth_error" in modules(study)


def two_coolings(seed):
    t, random = 5.0 * np.arange(400), np.random.default_rng(seed)
    errors = 0.03 * random.standard_normal(400)
    errors += lfilter([0.02], [1, -0.9], random.standard_normal(400))
    return {"t": t, "T": 21 + 40 * np.exp(-t / 700) + 15 * np.exp(-t / 90) + errors}


def test_two_time_constants_are_found_under_a_lasting_error():
    rate = coefficients(find(two_coolings(1)), "T_dot")
    assert [rate["T_dot"], rate["T"]] == close([-1 / 700 - 1 / 90, -1 / 700 / 90], 0.05)


def test_a_law_that_only_the_filter_forgives_does_not_replace_one_that_runs_well():
    assert find(two_coolings(4)).selected.free_run_r2 > 0.9995


def test_whole_numbers_from_a_noisy_sensor_are_no_events():
    ages, random = np.array([118, 484, 664, 1004, 1231, 1372, 1582]), np.random.default_rng(0)
    sizes = [
        (20 + rate * ages + random.normal(0, 15, 7)).round() for rate in (0.08, 0.1, 0.12, 0.1)
    ]
    assert find([{"t": ages, "girth": own} for own in sizes]).selected.family != "sector"


def test_a_dead_time_is_found_before_two_levels():
    times, steps = 0.1 * np.arange(600), np.random.default_rng(0).uniform(-1, 1, 30)

    def rates(t, s):
        return s[1] - 0.3 * s[0], steps[int(max(t - 1.3, 0) // 2)] - s[0] - 0.15 * s[1]

    x, y = noisy(solve(rates, (0.3, 0), times, max_step=0.05))
    study = find({"t": times, "x": x, "y": y, "u": steps.repeat(20)}, input="u")
    assert constants(study)["tau"] == close(1.3)
    assert coefficients(study, "x") == close({"y": 1, "x": -0.3})


def heated(seed):
    """Three steps into lags of 180 and 15, with draughts, read by a coarse sensor."""
    t = np.arange(850.0)
    u = np.select([t < 60, t < 170, t < 500], [0, 100, 250], 50)
    draught = 150 * np.random.default_rng(seed).standard_normal(len(t))
    y = 73 + lsim(([0.22], np.polymul([180, 1], [15, 1])), u + draught, t, interp=False)[1]
    return {"t": t, "u": u, "y": np.round(y / 0.58) * 0.58}


def test_a_few_steps_of_a_heater_are_not_put_down_to_a_random_walk():
    study = find(heated(0), input="u")
    derived = {q.name: q.value for q in study.selected.derived.quantities}
    assert derived["gain"] == close(0.22, 0.2)
    assert study.selected.free_run_r2 > 0.98


def test_a_random_walk_is_not_put_down_to_the_steps_of_an_idle_input():
    random = np.random.default_rng(2)
    y = random.standard_normal(300).cumsum().cumsum()
    data = {"t": np.arange(300.0), "u": steps(300, 60), "y": noisy(y)}
    assert find(data, input="u").selected.family == "none"


def test_a_walk_that_only_the_filter_holds_is_no_rival_to_a_law_that_follows_its_input():
    study = find(heated(0), input="u", alarms=True)
    assert "- effect of an input" not in study.result.review.outlook.rival


@pytest.mark.parametrize("recorded", [True, False])
def test_a_push_at_the_start_is_a_lead_in_only_if_no_input_records_it(recorded):
    push = 6.0 * (TIMES < 1.5) * np.sign(np.sin(9 * TIMES + 0.1))
    x = lsim(([1, 2], [1, 0.1, 2.25]), push + 4 * (TIMES < 1.5), TIMES, interp=False)[1]
    data = {"t": TIMES, "x": noisy(x, 0.003), "u": 1.0 * ((1.5 if recorded else 20) > TIMES)}
    study = find(data, input="u", rounds=1, holdout=0)
    reasons = [stretch.reason for stretch in study.result.outcome.protocol.stretches]
    assert ("lead-in" in reasons) != recorded
