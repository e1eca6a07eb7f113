"""Long tables and sensors with clocks of their own, on one timeline."""

import numpy as np
import pandas as pd
import pytest

import discover
from discover.reading import read_like

FAST, SLOW = np.arange(120) / 20, 0.02 + np.arange(120) / 8


def a(t):
    return np.cos(3 * t)


def b(t):
    return 20 + np.exp(-t / 5)


def assert_own_times(data, first="a", second="b", clocks=(FAST, SLOW), **options):
    reading = discover.peek(data, **options)
    for dataset in (reading.dataset, read_like(data, reading.dataset, reading.columns)):
        (run,) = dataset.runs
        assert set(run.observed) == {first, second}
        for name, signal, clock in zip((first, second), (a, b), clocks, strict=True):
            known = ~np.isnan(run.observed[name])
            assert run.times[known] == pytest.approx(clock)
            assert run.observed[name][known] == pytest.approx(signal(clock))


@pytest.mark.parametrize(
    ("first", "second", "factor"),
    [
        ("Time A (s)", "Time B (s)", 1),
        ("t1", "t2", 1),
        ("t", "t2", 1),
        ("time", "t_b", 1),
        ("Seconds A", "Seconds B", 1),
        ("t_imu", "t_gps", 1),
        ("time", "time.1", 1),
        ("t", "t #2", 1),
        ("Zeit 1 / s", "Zeit 2 / ms", 1000),
    ],
)
def test_each_sensor_keeps_its_clock(first, second, factor):
    assert_own_times({first: FAST, "a": a(FAST), second: factor * SLOW, "b": b(SLOW)})


def test_one_clock_may_be_sixty_times_slower():
    data = {"time_a": FAST, "a": a(FAST), "time_b": 60 * FAST, "b": b(60 * FAST)}
    assert_own_times(data, clocks=(FAST, 60 * FAST))


def test_names_lengths_or_places_say_whose_clock_it_is(refusal):
    assert_own_times({"t_b": SLOW, "t_a": FAST, "a": a(FAST), "b": b(SLOW)})
    assert_own_times({"a": a(FAST), "time 1": FAST, "b": b(SLOW), "time 2": SLOW})
    short = np.where(np.arange(120) < 70, SLOW, np.nan)
    unequal = {"time 1": FAST, "time 2": short, "b": b(short), "a": a(FAST)}
    assert_own_times(unequal, clocks=(FAST, SLOW[:70]))
    assert "--time" in refusal({"time 1": FAST, "time 2": SLOW, "b": b(SLOW), "a": a(FAST)})


def test_dated_clocks_share_their_zero():
    def dated(seconds):
        return pd.Timestamp("2024-05-01 23:59:59.99") + pd.to_timedelta(seconds, "s")

    assert_own_times({"Time 1": dated(FAST), "a": a(FAST), "Time 2": dated(SLOW), "b": b(SLOW)})


@pytest.mark.parametrize(
    "second",
    [
        {"time 2": FAST},
        {"time (ms)": 1000 * FAST},
        {"time (min)": (FAST / 60).round(2)},
        {"time (h)": (FAST / 3600).round(5)},
        {"timestamp": 1000 * FAST},
        {"unix time": 1.7e9 + FAST},
        {"wall time": pd.Timestamp("2024-05-01") + pd.to_timedelta(FAST, "s")},
    ],
    ids=lambda second: next(iter(second)),
)
def test_one_clock_written_twice_is_one(second):
    data = {"time (s)": FAST, "a": a(FAST), **second, "b": b(FAST)}
    assert_own_times(data, clocks=(FAST, FAST))


def test_a_set_point_is_no_clock():
    data = {"t": FAST, "a": a(FAST), "t_set": 2 + FAST / 2, "b": b(FAST)}
    assert_own_times(data, clocks=(FAST, FAST))


def test_options_choose_among_the_clocks():
    data = {"time 1": FAST, "a": a(FAST), "time 2": SLOW, "b": b(SLOW)}
    for options in ({"observe": "b"}, {"time": "time 2"}):
        (run,) = discover.peek(data, **options).dataset.runs
        assert (run.times.tolist(), list(run.observed)) == (SLOW.tolist(), ["b"])
    forced = discover.peek(data, time="time 1", observe="b")
    assert forced.dataset.runs[0].times.tolist() == FAST.tolist()
    assert any("passes over the clock" in note for note in forced.notes)


def test_an_input_with_a_slow_clock_has_a_value_in_every_row():
    slow = np.arange(120) / 2
    data = {"time 1": FAST, "a": a(FAST), "time 2": slow, "u": slow**2}
    (run,) = discover.peek(data, input="u").dataset.runs
    assert run.inputs["u"] == pytest.approx(np.interp(run.times, slow, slow**2))


def long(key="variable", value="value", labels=("a", "b")):
    own = zip((FAST, SLOW), (a, b), labels, strict=True)
    return pd.concat(
        [pd.DataFrame({"t": t, key: label, value: signal(t)}) for t, signal, label in own],
        ignore_index=True,
    )


@pytest.mark.parametrize(
    "order",
    [lambda d: d, lambda d: d.sort_values("t"), lambda d: d.sample(frac=1, random_state=0)],
    ids=["blocks", "interleaved", "shuffled"],
)
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("variable", "value"),
        ("name", "reading"),
        ("species", "count"),
        ("sensor_id", "T"),
        ("_field", "_value"),
    ],
)
def test_a_long_table_is_pivoted(order, key, value):
    assert_own_times(order(long(key, value)), observe=None)


def test_a_long_table_may_number_its_channels():
    rows = [(t, n, signal(t)) for t in FAST for n, signal in ((1, a), (2, b))]
    table = pd.DataFrame(rows, columns=["t", "channel", "U"])
    for rows in (table, table.sort_values(["channel", "t"])):
        assert_own_times(rows, "channel 1", "channel 2", (FAST, FAST))


def test_a_long_table_may_have_error_bars_and_no_name_for_its_time():
    table = long(labels=("T", "F")).rename(columns={"t": "step"}).assign(sd=np.arange(240) / 1e4)
    (run,) = discover.peek(table, observe="F", error="F sd").dataset.runs
    assert run.errors["F"][~np.isnan(run.errors["F"])].tolist() == table["sd"][120:].tolist()


def test_a_long_table_has_units_runs_and_a_switch(write):
    lines = ["run,time,tag,value,unit,mass"]
    for run in (1, 2):
        lines += [f"{run},{t},T,{b(t)},°C,{run / 2}" for t in FAST]
        lines += [f"{run},{t},heater,{state},,{run / 2}" for t, state in ((0, "ON"), (2, "OFF"))]
    dataset = discover.peek(write(lines), run="run", input="heater", context="mass").dataset
    assert [(c.name, c.unit) for c in dataset.observed] == [("T", "°C")]
    assert [run.context["mass"] for run in dataset.runs] == [0.5, 1]
    assert dataset.runs[1].inputs["heater"].tolist() == (FAST < 2).tolist()


def test_a_long_table_may_restart():
    dataset = discover.peek(pd.concat([long().sort_values("t")] * 3)).dataset
    assert (len(dataset.runs), len(dataset.observed)) == (3, 2)


def test_a_forecast_may_be_asked_for_with_the_inputs_rows_alone():
    reading = discover.peek(long(), input="b")
    (run,) = read_like(long()[120:], reading.dataset, reading.columns).runs
    assert run.inputs["b"] == pytest.approx(b(SLOW))


def test_labels_of_runs_are_not_pivoted():
    for table, options in [
        (long("trial"), {}),
        (long("ball", "height (m)"), {}),
        (long(), {"run": "variable"}),
        (long(), {"observe": "value"}),
    ]:
        dataset = discover.peek(table, **options).dataset
        assert (len(dataset.runs), len(dataset.observed)) == (2, 1)


@pytest.mark.parametrize("labels", [("low", "high"), ("A", "B")])
def test_the_mode_of_a_rig_is_not_pivoted(labels):
    mode = np.take(labels, np.arange(120) // 15 % 2)
    (run,) = discover.peek({"t": FAST, "channel": mode, "value": a(FAST)}).dataset.runs
    assert list(run.observed) == ["value"]


def test_labels_that_may_be_either_are_a_question(refusal):
    assert '--run "what" or --layout long' in refusal(long("what", "y"))
    assert "--layout long" in refusal(long("ball").assign(value=np.sin(np.arange(240))))
    assert_own_times(long("what", "y"), layout="long")
    assert_own_times(long("what", "y"), observe="a,b")


def test_sensors_may_write_a_row_each():
    rows = [row for t in FAST for row in ((t, a(t), np.nan), (t, np.nan, b(t)))]
    assert_own_times(pd.DataFrame(rows, columns=["t", "a", "b"]), clocks=(FAST, FAST))
