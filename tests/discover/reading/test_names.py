import keyword

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.reading import Columns, read
from discover.reading.names import split_unit, symbols


@pytest.mark.parametrize(
    ("header", "unit", "symbol"),
    [
        ("angle (°)", "°", "angle"),
        ("X (mm)", "mm", "X"),
        ("phi[deg]", "deg", "phi"),
        ("rate w_1 / rad/s", "rad/s", "rate_w_1"),
        ("k (N/(m s))", "N/(m s)", "k"),
        ("load %", "%", "load"),
        ("VideoAnalysis: X", "", "X"),
        ("x(t)", "", "x_t"),
        ("y[0]", "", "y_0"),
        ("dx/dt", "", "dx_dt"),
        ("θ", "", "θ"),
        ("N", "", "N"),
        ("E", "", "E"),
        ("exec", "", "exec"),
        ("lambda", "", "lambda_"),
        ("sin", "", "sin_"),
        ("t (°C)", "°C", "t_"),
        ("2nd", "", "x_2nd"),
        ("<b>x</b>", "", "b_x_b"),
    ],
)
def test_units_and_symbols(swing, header, unit, symbol):
    (channel,) = read([{"time": swing["t"], header: swing["x"]}]).dataset.observed
    assert (channel.name, channel.unit, channel.symbol) == (header, unit, symbol)


def test_only_a_column_called_x_dot_takes_the_symbol_of_the_velocity():
    assert symbols(["x", "x_dot (m/s)"])["x_dot (m/s)"] == "x_dot"
    assert symbols(["x", "x dot"])["x dot"] != "x_dot"


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(
        st.text(min_size=1, max_size=6) | st.sampled_from(["x", "x (m)", "x_2", "t", "t_", "if"]),
        unique=True,
        max_size=6,
    )
)
def test_symbols_are_always_distinct_identifiers(headers):
    found = list(symbols(headers).values())
    assert len(set(found)) == len(headers)
    assert all(s.isidentifier() and not keyword.iskeyword(s) and s != "t" for s in found)
    assert all(split_unit(header)[0] in header for header in headers)


@pytest.fixture
def encoder(swing):
    return {"t (s)": swing["t"], "Angle, Ch 1+2 (rad)": swing["x"], "T": swing["y"]}


@pytest.mark.parametrize(
    "typed", ["Angle, Ch 1+2 (rad)", "angle,ch 1+2 (RAD)", "Angle, Ch 1+2", "Angle_Ch_1_2"]
)
def test_a_name_may_be_typed_loosely_and_within_a_list(encoder, typed):
    dataset = read([encoder], Columns(time="t", observe=(f"T,{typed}",))).dataset
    assert dataset.time.name == "t (s)"
    assert [channel.name for channel in dataset.observed] == ["T", "Angle, Ch 1+2 (rad)"]


def test_bad_options_are_refused(encoder, swing, refusal):
    assert "'t (s)', 'Angle, Ch 1+2 (rad)', 'T'" in refusal(encoder, observe=("speed",))
    twice = {"t": swing["t"], "x (m)": swing["x"], "x (V)": swing["y"]}
    assert "could be 'x (m)', 'x (V)'" in refusal(twice, observe=("x",))
    assert "one role" in refusal(swing, observe=("x",), input=("x",))
    assert "one column" in refusal(swing, time="t,x")
    assert "only one" in refusal(swing, time="t", dt=1.0)
    assert "positive" in refusal(swing, dt=0.0)
    assert "does not hold numbers" in refusal(swing | {"who": ["Ann"] * 20}, observe=("who",))


def test_error_bars_follow_the_order_of_the_observed_columns(swing, refusal):
    data = swing | {"a": 0.1 + 0 * swing["t"], "b": 0.2 + 0 * swing["t"]}
    (run,) = read([data], Columns(observe=("y,x",), error=("a", "b"))).dataset.runs
    assert (run.errors["y"][0], run.errors["x"][0]) == (0.1, 0.2)
    assert "2 columns for 1 observed" in refusal(data, observe=("x",), error=("a,b",))
    assert "negative" in refusal(data, observe=("x",), error=("y",))
