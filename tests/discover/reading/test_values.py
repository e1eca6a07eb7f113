"""Sentinels and switches, and what must not change a reading."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover.reading import read_like

T = np.arange(400) / 20
NOISE = np.random.default_rng(0).standard_normal((3, 400))
X = np.exp(-0.05 * T) * np.cos(1.5 * T) + 0.002 * NOISE[0]
ROWS = np.arange(400)


def observed(values, **options):
    data = {"t": T, "x": values}
    reading = discover.peek(data, **options)
    first = reading.dataset.runs[0].observed["x"]
    later = read_like(data, reading.dataset, reading.columns).runs[0].observed["x"]
    np.testing.assert_array_equal(first, later)
    return first, reading.notes


@pytest.mark.parametrize("code", [-999, 9999, -99.9, -9999.99, 999.9, -127, 65535, 9.91e37, -1000])
@pytest.mark.parametrize(
    "rows", [ROWS % 13 == 3, abs(ROWS - 200) < 20, ROWS > 270], ids=["strewn", "block", "end"]
)
def test_a_sentinel_is_a_gap_and_is_named(code, rows):
    values, notes = observed(np.where(rows, code, X))
    np.testing.assert_array_equal(values, np.where(rows, np.nan, X))
    assert any(f"'x' is {code:.10g} in {rows.sum()} of 400 rows" in note for note in notes)


@pytest.mark.parametrize("signal", [X, NOISE[0], 2000 + 1500 * X], ids=["small", "rough", "wide"])
def test_two_sentinels_and_lone_ones(signal):
    values, _ = observed(np.select([ROWS == 9, ROWS == 77], [-999, 99999], signal))
    assert np.flatnonzero(np.isnan(values)).tolist() == [9, 77]


@pytest.mark.parametrize(
    "values",
    [
        np.round(-1200 + 60 * T),
        np.clip(12_000 * X, -9999, 9999),
        np.clip(1100 * X, -999, None),
        np.round(999 * X / X.max()),
        np.where(ROWS // 40 % 2, 9999, 0.0),
        np.where(ROWS // 40 % 2, 65535, 300 + NOISE[0]),
        np.where(ROWS % 50 == 0, 61.37, X),
        np.where(ROWS // 40 % 5, 230 + X, 0),
    ],
    ids=["passes", "clipped", "floor", "peak", "switch", "saturates", "spikes", "off"],
)
def test_a_real_value_stays(values):
    np.testing.assert_array_equal(observed(values, time="t")[0], values)


def test_a_dropout_to_zero_is_a_gap():
    values, _ = observed(np.where(ROWS % 17, 1013 + X, 0))
    assert np.isnan(values).tolist() == (ROWS % 17 == 0).tolist()


def test_an_input_has_sentinels_and_may_step_to_its_limit():
    for u, gaps in [(np.where(ROWS % 17, ROWS // 50 % 2, -999), 24), (ROWS // 58 * 100.0, 0)]:
        u[u == 600] = 999
        (run,) = discover.peek({"t": T, "x": X, "u": u}, input="u").dataset.runs
        assert np.isnan(run.inputs["u"]).sum() == gaps


def test_an_input_may_leap_to_a_round_number():
    u = np.where(ROWS // 40 % 5, X, 1000)
    (run,) = discover.peek({"t": T, "x": NOISE[1], "u": u}, input="u").dataset.runs
    np.testing.assert_array_equal(run.inputs["u"], u)


@pytest.mark.parametrize(
    "words",
    ["OFF ON", "false TRUE", "closed open", "no Yes", "LOW HIGH", "aus ein", "cool heat"],
)
def test_a_switch_is_one_or_zero(write, words):
    state = ROWS // 30 % 2
    path = write(["t,x,u", *map("{},{},{}".format, T, X, np.take(words.split(), state))])
    reading = discover.peek(path, input="u")
    assert reading.dataset.runs[0].inputs["u"].tolist() == state.tolist()
    later = read_like({"t": [0, 1], "u": words.split()[::-1]}, reading.dataset, reading.columns)
    assert later.runs[0].inputs["u"].tolist() == [1, 0]


def test_a_later_file_may_leave_a_switch_on():
    reading = discover.peek({"t": T, "x": X, "u": np.where(T < 5, "off", "On")}, input="u")
    assert "'u' was read with 'On' as 1 and 'off' as 0" in reading.notes
    later = read_like({"t": [0, 1], "u": ["ON", "ON"]}, reading.dataset, reading.columns)
    assert later.runs[0].inputs["u"].tolist() == [1, 1]


def test_three_words_are_no_switch(refusal):
    data = {"t": T, "x": X, "u": np.take(["off", "eco", "on"], ROWS // 30 % 3)}
    assert "'u' does not hold numbers" in refusal(data, input=("u",))


Y = np.exp(-T / 9) + 0.002 * NOISE[1]
SCALES = np.repeat(np.geomspace(2, 200, 12), 2)
TABLES = {
    "series": {
        "t": T,
        "x": X,
        "energy": 2 + Y,
        "v": np.gradient(X, T),
        "z": 3 * T + 0.01 * NOISE[2],
    },
    "no named time": {"tau": T, "Q": 1 + Y, "x": X},
    "coarse clock": {"t": np.floor(T * 4) / 4, "x": X, "y": Y},
    "two clocks": {"t_x": T, "x": X, "t_y": 1.7 * T, "y": Y},
    "long": {"t": np.tile(T, 2), "variable": np.repeat(["x", "y"], 400), "value": [*X, *Y]},
    "scale": {"Q": SCALES, "g": 1 / np.log(3 * SCALES) + 0.001 * NOISE[0, :24]},
    "detections": dict(discover.sample_world("swarm", {"frames": 20}).table),
    "words": {"word": np.take(["A", "BA"], ROWS % 2), "x_before": NOISE[0], "x_after": NOISE[1]},
    "fields": {"t": ROWS // 20, "x": ROWS % 20, "u": np.cos(np.pi * (ROWS % 20) / 10 + ROWS // 20)},
}


def meaning(table):
    reading = discover.peek(table)
    roles = {role.name: role.role for role in reading.roles if role.role != "time"}
    return reading.dataset.layout, len(reading.dataset.runs), roles


@pytest.mark.parametrize("name", TABLES)
@settings(derandomize=True, deadline=None, max_examples=8, database=None)
@given(st.data())
def test_units_zeros_and_the_order_of_columns_change_no_reading(name, data):
    table = pd.DataFrame(TABLES[name])
    changed = table[data.draw(st.permutations(list(table)))].copy()
    clock = data.draw(st.floats(1e-3, 1e3)), data.draw(st.sampled_from([0, -7, 1e5, 1.7e6]))
    for column in table.select_dtypes("number"):
        own = 10 ** data.draw(st.floats(-6, 6)), data.draw(st.floats(-300, 300))
        unit, zero = clock if column in ("t", "tau", "t_x", "t_y") else own
        changed[column] = unit * (table[column] + zero * (column != "Q"))
    assert meaning(changed) == meaning(table)
