from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.signal import savgol_filter

from discover.reading import Columns, read

SYSTEMS = {
    "pendulum": (lambda x, v: [v, -9 * np.sin(x) - 0.1 * v], [1.2, 0]),
    "harmonic": (lambda x, v: [v, -4 * x], [1, 0]),
    "damped": (lambda x, v: [v, -4 * x - 0.3 * v], [1, 0]),
    "lorenz": (lambda x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], [1, 1, 20]),
    "sir": (lambda s, i, r: [-2 * s * i, 2 * s * i - 0.5 * i, 0.5 * i], [0.99, 0.01, 0]),
    "coupled": (lambda x, y, u, v: [u, v, y - 3 * x, x - 5 * y], [1, 0, 0, 0.5]),
    "rigid body": (lambda a, b, c: [-b * c, a * c, -a * b / 3], [0.5, 0.2, 1]),
}


@cache
def solution(system):
    rates, start = SYSTEMS[system]
    options = {"rtol": 1e-10, "atol": 1e-12, "method": "DOP853", "dense_output": True}
    return solve_ivp(lambda _, y: rates(*y), (0, 12), start, **options).sol


def noise(size, shape=250, seed=0):
    return size * np.random.default_rng(seed).normal(size=shape)


def set_aside(data, **options):
    return {r.name: r.reason for r in read([data], Columns(**options)).roles if r.reason}


T = np.linspace(0, 12, 250)
ANGLE, RATE = solution("pendulum")(T)
NOISY = ANGLE + noise(0.01)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize(("rows", "level"), [(30, 0), (400, 0), (60, 0.001), (250, 0.05)])
def test_genuine_variables_are_all_kept(system, rows, level):
    t = np.linspace(0, 12, rows)
    states = solution(system)(t)
    states += states.std(axis=1, keepdims=True) * noise(level, states.shape)
    reading = read([{"t": t, "q": states}])
    assert len(reading.dataset.observed) == len(states)
    assert reading.question is None


def test_an_epidemic_stepped_by_euler_keeps_its_infected():
    states = [np.array([0.99, 0.01, 0])]
    for _ in T[1:]:
        states.append(states[-1] + T[1] * np.array(SYSTEMS["sir"][0](*states[-1])))
    assert set_aside({"t": T, "q": np.array(states)}) == {}


@pytest.mark.parametrize("position", [ANGLE, NOISY], ids=["clean", "noisy"])
@pytest.mark.parametrize(
    "difference",
    [
        lambda x: np.gradient(x, T),
        lambda x: np.append(np.nan, np.diff(x) / np.diff(T)),
        lambda x: savgol_filter(x, 7, 2, deriv=1, delta=T[1]),
        lambda x: np.gradient(np.gradient(x, T), T),
    ],
    ids=["central", "backward", "smoothed", "twice"],
)
def test_a_differenced_column_is_set_aside(position, difference):
    reasons = set_aside({"t": T, "v": difference(position), "x": position})
    assert reasons == {"v": "differenced from 'x', so it is no new evidence"}


@pytest.mark.parametrize("rate", [RATE, RATE + noise(0.01, seed=1)], ids=["exact", "measured"])
def test_an_independent_velocity_stays_beside_a_noisy_position(rate):
    assert set_aside({"t": T, "x": NOISY, "v": rate}) == {}


@pytest.mark.parametrize("level", [0, 0.001])
@pytest.mark.parametrize("step", [0.16, 0.24, 0.4])
def test_both_columns_of_a_coarsely_sampled_limit_cycle_stay(step, level):
    def rates(t, s):
        return s[1], 2 * (1 - s[0] ** 2) * s[1] - s[0]

    t = step * np.arange(1000)
    x, v = solve_ivp(rates, (0, t[-1]), (2, 0), t_eval=t, rtol=1e-9, atol=1e-9).y
    assert set_aside({"t": t, "x": x + noise(level, 1000), "v": v + noise(level, 1000, 1)}) == {}


def test_naming_a_differenced_velocity_helps_only_without_its_position():
    data = {"t": T, "x": NOISY.round(3), "v": np.gradient(NOISY, T).round(3)}
    reading = read([data], Columns(observe=("x,v",)))
    assert [channel.name for channel in reading.dataset.observed] == ["x"]
    assert any("'v' was set aside, though named" in note for note in reading.notes)
    assert set_aside(data, observe=("v",)) == {"x": "not named in --observe"}


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("c", np.full(250, 3.3), "constant at 3.3"),
        ("c", np.full(250, np.nan), "empty"),
        ("c", ["red", "green"] * 125, "text"),
        ("c", ["ON", "OFF"] * 125, "--input"),
        ("c", 0.005 * (noise(1) > 0) + 0.005 * (noise(1, seed=2) > 1), "dead channel"),
        ("c", NOISY, "identical to 'x'"),
        ("c", np.degrees(NOISY).round(1) + 90, "linear copy of 'x'"),
        ("c", np.arange(250) + 17, "counts the rows"),
        ("c", 1000 * T + 5, "follows the time"),
        ("c", np.hypot(NOISY, RATE).round(4), "magnitude of 'x', 'y'"),
        ("x_err", 0.01 + np.abs(noise(0.001, seed=3)), "--error"),
        ("FFT", np.abs(np.fft.fft(NOISY)), "spectrum"),
    ],
)
def test_a_column_that_is_no_measurement_is_set_aside(name, values, reason):
    reasons = set_aside({"t": T, "x": NOISY, "y": RATE, name: values})
    assert list(reasons) == [name]
    assert reason in reasons[name]


@pytest.mark.parametrize(
    "values",
    [
        ANGLE + noise(0.01, seed=1),
        np.hypot(ANGLE, RATE) + noise(0.02, seed=1) + 0.1,
        np.arctan2(RATE, ANGLE) + noise(0.05, seed=1),
        1e6 + noise(1e-3, seed=1),
        T + noise(0.05, seed=1),
        np.round(4 * np.sin(T)),
        np.where(T < 6, np.sin(T), np.nan),
    ],
    ids=["second sensor", "length", "direction", "offset", "drift", "coarse", "ends early"],
)
def test_a_measurement_that_resembles_one_is_kept(values):
    assert set_aside({"t": T, "x": NOISY, "y": RATE, "c": values}) == {}


def test_named_columns_are_kept_even_if_they_are_copies():
    assert set_aside({"t": T, "x": NOISY, "c": 2 * NOISY}, observe=("x", "c")) == {}


def test_a_state_proportional_to_an_input_is_kept():
    assert set_aside({"t": T, "x": NOISY, "u": -2 * NOISY}, input=("u",)) == {}


def test_a_spectrum_is_known_by_its_short_even_axis():
    spectrum = {"a": np.fft.rfftfreq(250, T[1]), "b": np.abs(np.fft.rfft(NOISY))}
    padded = {n: np.pad(v, (0, 124), constant_values=np.nan) for n, v in spectrum.items()}
    reasons = set_aside({"t": T, "x": NOISY, **padded})
    assert list(reasons) == ["a", "b"]
    assert all("spectrum" in reason for reason in reasons.values())


def test_settings_and_run_numbers_point_to_their_options():
    data = {"t": np.tile(T[:125], 2), "x": NOISY, "mass": np.repeat([1.5, 2.5], 125)}
    assert "--context" in set_aside(data)["mass"]
    assert "--run" in set_aside({"t": T, "x": NOISY, "trial": np.arange(250) // 25})["trial"]


def test_data_in_which_nothing_varies_is_refused(refusal):
    assert "'x': constant at 0" in refusal({"t": T, "x": 0 * T})


@pytest.mark.parametrize(
    "direction",
    [np.arctan2, lambda y, x: np.arctan(y / x), lambda y, x: np.degrees(np.arctan2(x, -y)) % 360],
)
def test_an_angle_beside_its_coordinates_is_a_question(direction):
    x, y = np.sin(NOISY) + noise(0.002, seed=1), -np.cos(NOISY)
    data = {"t": T, "x": x.round(4), "y": y.round(4), "a": direction(y, x).round(4)}
    assert all(word in read([data]).question for word in ["'a'", "'x'", "'y'", "--observe"])
    assert read([data], Columns(observe=("a",))).question is None
    assert read([{"t": T, "x": x, "y": y}]).question is None


def test_a_crowd_of_columns_on_few_rows_is_a_question():
    assert "--observe" in read([{"t": T[:90], "q": noise(1, (90, 41))}]).question


def test_a_crowd_of_columns_is_observed_without_its_copies():
    values = noise(1, (250, 100))
    reading = read([{"t": T, "q": values, "twin": values[:, 7]}])
    assert reading.question is None and len(reading.dataset.observed) == 100
    assert any("choose with --observe" in note for note in reading.notes)


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.lists(st.floats(-23, 23), min_size=8, max_size=8))
def test_units_change_no_decision(powers):
    x, y = np.sin(NOISY), noise(0.01, seed=1) - np.cos(NOISY)
    data = {"t": T, "x": x, "y": y, "w": RATE, "v": np.gradient(x, T), "r": np.hypot(x, y)}
    data |= {"a": np.arctan2(y, x), "c": (2 * y + 1).round(3)}
    scaled = {n: v * 10**power for (n, v), power in zip(data.items(), powers, strict=True)}
    assert list(set_aside(scaled)) == ["v", "r", "a", "c"]


SLOW = np.arange(400) / 30
SWING = 0.3 * np.exp(-0.05 * SLOW) * np.cos(1.5 * SLOW)
SPEED = -0.45 * np.exp(-0.05 * SLOW) * np.sin(1.5 * SLOW) - 0.05 * SWING


@pytest.mark.parametrize("level", [0.001, 0.005])
@pytest.mark.parametrize(
    "difference",
    [
        lambda x: np.gradient(x, SLOW).round(3),
        lambda x: np.append(0, np.diff(x) * 30),
        lambda x: savgol_filter(x, 7, 2, deriv=1, delta=1 / 30),
        lambda x: np.pad(15 * (x[2:] - x[:-2]), 1, constant_values=np.nan),
    ],
    ids=["central", "backward", "smoothed", "with empty ends"],
)
def test_a_velocity_that_was_differenced_before_the_position_was_rounded(difference, level):
    x = SWING + noise(level, 400)
    assert list(set_aside({"t": SLOW, "x": x.round(2), "v": difference(x)})) == ["v"]


@pytest.mark.parametrize("level", [0, 0.001, 0.03])
@pytest.mark.parametrize("width", [1, 5])
def test_a_measured_velocity_stays_beside_a_rounded_position(level, width):
    filtered = np.convolve(noise(level, 400, seed=1), np.ones(width) / width, "same")
    x = (SWING + noise(0.002, 400)).round(2)
    assert set_aside({"t": SLOW, "x": x, "v": SPEED + filtered}) == {}


@pytest.mark.parametrize(
    ("name", "level"), [("x", 0), ("range (m)", 0), ("c", 0.003), ("c", 0.02), ("T", 0.003)]
)
def test_uniform_motion_is_no_clock(name, level):
    t = np.arange(100) / 30
    data = {
        "t": t,
        name: 3 * t + noise(level, 100),
        "y": 16 * t - 4.9 * t**2 + noise(0.003, 100, 1),
    }
    assert set_aside({n: v.round(3) for n, v in data.items()}) == {}


def test_two_noisy_ramps_are_no_copies():
    t = np.arange(100) / 30
    x, y = (3 * t + noise(0.004, 100)).round(3), (2 * t + noise(0.004, 100, 1)).round(3)
    assert set_aside({"t": t, "x": x, "y": y}) == {}


@pytest.mark.parametrize(("name", "jitter"), [("c", 0), ("millis", 0.3), ("uptime", 0.3)])
def test_a_second_clock_may_be_rounded(name, jitter):
    clock = np.round(1000 * T + 70 + noise(jitter, seed=4))
    assert list(set_aside({"t": T, "x": NOISY, name: clock})) == [name]
