import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover

Q = np.repeat([2.0, 3.5, 5.0, 9.0, 20.0, 45.0, 91.0], 2)
G = np.round(1 / (3 + np.log(Q)) + 0.001 * np.tile([0, 1], 7), 4)
BARS = np.linspace(0.003, 0.016, 14).round(3)


def only_run(data, **options):
    dataset = discover.peek(data, **options).dataset
    assert dataset.layout == "scale"
    (run,) = dataset.runs
    return run


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(len(Q))))
def test_the_order_of_the_rows_does_not_matter(order):
    run = only_run({"Q": Q[order], "g": G[order], "error": BARS[order]})
    np.testing.assert_array_equal(run.times, np.log(Q))
    np.testing.assert_array_equal(run.observed["g"], G)
    np.testing.assert_array_equal(run.errors["g"], BARS)


def test_a_european_spreadsheet_with_a_title_and_empty_rows(write):
    rows = [f"{q};{g};{bar}".replace(".", ",") for q, g, bar in zip(Q, G, BARS, strict=True)]
    path = write(["Running coupling;;", ";;", "SCALE (GeV);G;ERROR", *rows[:5], ";;", *rows[5:]])
    run = only_run(path)
    np.testing.assert_allclose([run.observed["G"], run.errors["G"]], [G, BARS])


@pytest.mark.parametrize("name", ["Q (GeV)", "µ", "√s [GeV]", "Q^2", "Energy scale"])
def test_a_scale_is_known_by_its_name(name):
    np.testing.assert_allclose(only_run({name: Q, "g": G}).times, np.log(Q))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"dg": BARS}, BARS),
        ({"±": BARS}, BARS),
        ({"error": 0 * BARS + 0.01}, 0 * BARS + 0.01),
        ({"error down": -BARS, "error up": 3 * BARS}, 2 * BARS),
        ({"stat": 3 * BARS, "syst": 4 * BARS}, 5 * BARS),
        ({"Q error": Q / 10, "g error": BARS}, BARS),
        ({"row": np.arange(len(Q)), "g_err": BARS}, BARS),
    ],
)
def test_error_bars_are_never_taken_for_couplings(more, expected):
    run = only_run({"Q": Q, "g": G} | more)
    assert list(run.observed) == ["g"]
    np.testing.assert_allclose(run.errors["g"], expected)


def test_error_bars_go_with_the_coupling_that_they_name(refusal):
    table = {"Q": Q, "g": G, "h": G**2, "h_err": 2 * BARS, "g_err": BARS}
    for options in ({}, {"observe": "g"}):
        np.testing.assert_allclose(only_run(table, **options).errors["g"], BARS)
    assert "unclear which" in refusal({"Q": Q, "g": G, "h": G**2, "error": BARS})


def test_a_row_without_a_scale_is_named():
    table = pd.DataFrame({"Q": np.where(np.arange(len(Q)) == 3, np.nan, Q), "g": G})
    assert any("skipped row 3, with no 'Q'" in note for note in discover.peek(table).notes)


def test_any_column_can_be_named_as_the_scale_if_it_is_positive(refusal):
    assert len(only_run({"L": Q, "g": G}, scale="L")) == len(Q)
    assert "above zero" in refusal({"L": Q - 2, "g": G}, scale="L")


def test_a_table_with_a_clock_stays_a_time_series(swing):
    table = {"t": swing["t"], "energy": 2 + swing["x"], "y": swing["y"]}
    assert discover.peek(table).dataset.layout == "series"


@pytest.mark.parametrize("power", [1, 2])
def test_a_column_that_is_declared_the_time_stays_one(power):
    even = np.arange(1.0, 41)
    table = {"lambda": even**power, "g": np.sin(even / 5)}
    assert discover.peek(table, time="lambda").dataset.layout == "series"
    assert len(only_run(table, time="lambda", layout="scale")) == 40


STEPS = np.arange(300)
NOISE = 0.002 * np.random.default_rng(0).standard_normal(300)
UNEVEN = np.cumsum(np.random.default_rng(1).uniform(0.02, 0.08, 300))


@pytest.mark.parametrize(
    ("time", "table"),
    [
        ("frame", {"frame": STEPS, "x": np.cos(STEPS / 9), "energy": np.exp(-STEPS / 99) + NOISE}),
        ("step", {"step": STEPS, "energy": np.exp(-STEPS / 99)}),
        ("tau", {"tau": STEPS / 20, "Q": 1 + np.exp(-STEPS / 99)}),
        ("u", {"u": STEPS / 20, "Q": 1 + np.exp(-STEPS / 99)}),
        ("u", {"u": UNEVEN, "mu": 2 + np.sin(UNEVEN) + NOISE}),
        ("n", {"n": STEPS, "lambda": 2 + np.exp(-STEPS / 99) + NOISE}),
    ],
)
def test_a_recorded_quantity_is_no_scale_whatever_its_name(time, table):
    dataset = discover.peek(table).dataset
    assert (dataset.layout, dataset.time.name) == ("series", time)


@pytest.mark.parametrize("scale", [np.geomspace(2, 900, 300), np.linspace(2, 90, 300), 1 + UNEVEN])
@pytest.mark.parametrize("noise", [0, NOISE])
@pytest.mark.parametrize("more", [{}, {"index": STEPS}])
def test_a_long_table_of_scales_is_one(scale, noise, more):
    for coupling in (1 / (3 + np.log(scale)), 3 + np.log(scale)):
        assert len(only_run({**more, "Q": scale, "g": coupling + noise})) == 300
