import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover.reading import Columns, read


def wave(rows):
    return np.sin(np.arange(rows) ** 1.3)


@pytest.mark.parametrize("name", ["t", "TIME", "Zeit t / s", "time_ms", "Year", "stamp"])
def test_the_time_is_found_and_its_numbers_are_kept(name):
    times = 1.7e9 + np.arange(20) * 0.5
    data = {"frame": np.arange(20), "growth": np.exp(np.arange(20) / 5), name: times}
    reading = read([data])
    assert (reading.dataset.time.name, reading.dataset.time.symbol) == (name, "t")
    assert reading.dataset.runs[0].times.tolist() == times.tolist()
    assert [role.role for role in reading.roles] == ["set aside", "observed", "time"]


def test_a_counter_is_the_time_when_nothing_else_is():
    data = {"size": np.exp(np.arange(20) / 5), "generation": np.arange(20)}
    assert read([data]).dataset.time.name == "generation"


def test_a_doubtful_time_is_left_to_the_user(refusal):
    growth = np.exp(np.arange(20) / 5)
    assert "--dt" in refusal({"size": growth})
    assert "'a', 'b' all increase" in refusal({"x": wave(20), "a": growth, "b": growth**2})


def test_a_step_replaces_the_time_column(swing):
    reading = read([swing], Columns(dt=2.0))
    assert reading.dataset.time_range == (0, 38)
    assert reading.roles[0].role == "set aside"


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%Y-%m-%dT%H:%M:%S.%f", "2us"),
        ("%m/%d/%Y  %H:%M:%S.%f", "2us"),
        ("%d.%m.%Y %H:%M:%S,%f", "250ms"),
        ("%d/%m/%Y %I:%M:%S %p", "5h"),
        ("%d/%m/%y", "1D"),
        ("%m/%d/%Y", "1D"),
        ("%d/%m/%Y", "MS"),
        ("%Y/%m/%d %H:%M", "7min"),
        ("%d %b %Y", "1D"),
        ("%B %d, %Y", "1D"),
        ("%Y-%m", "MS"),
        ("%H:%M:%S", "7min"),
        ("%M:%S.%f", "1500ms"),
    ],
)
def test_dates_and_clock_times_become_seconds(form, step):
    stamps = pd.date_range("2024-02-01 23:30", periods=20, freq=step)
    (run,) = read([{"when": stamps.strftime(form), "x": wave(20)}]).dataset.runs
    assert run.times == pytest.approx((stamps - stamps[0]) / pd.Timedelta("1s"), abs=1e-9)


def test_a_date_column_completes_a_time_of_day():
    stamps = pd.date_range("2024-02-01", periods=20, freq="17h")
    data = {"Date": stamps.strftime("%Y-%m-%d"), "Time": stamps.strftime("%H:%M"), "x": wave(20)}
    assert read([data]).dataset.runs[0].times == pytest.approx(np.arange(20) * 17 * 3600)


def test_serial_dates_stay_in_days_and_a_note_says_so():
    reading = read([{"Date": 45352 + np.arange(20), "x": wave(20)}])
    assert reading.dataset.time_range == (45352, 45371)
    assert "serial dates" in reading.notes[0]


def test_doubtful_dates_are_refused(refusal):
    dates = [f"{day:02}/01/2024" for day in range(1, 13)]
    assert "day or the month first" in refusal({"date": dates, "x": wave(12)})
    dates = [f"2024-02-{day}" for day in range(19, 31)]
    assert "'2024-02-30'" in refusal({"date": dates, "x": wave(12)})


@pytest.mark.parametrize(("value", "fault"), [(8.5, "goes back"), (0, "goes back")])
@pytest.mark.parametrize("name", ["t", "stamp"])
def test_a_faulty_time_is_reported_with_its_line(write, refusal, name, value, fault):
    times = [value if i == 10 else i for i in range(20)]
    lines = [f"{name},x", "", *(f"{t},{x}" for t, x in zip(times, wave(20), strict=True))]
    assert f"line 13: the time '{name}' {fault}" in refusal(write(lines))


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.integers(4, 30), min_size=3, max_size=8), st.floats(1e-6, 1e6))
def test_restarts_divide_the_runs_in_any_unit(lengths, step):
    times = np.concatenate([np.arange(length) * step for length in lengths])
    dataset = read([{"t": times, "x": wave(len(times))}]).dataset
    assert [len(run) for run in dataset.runs] == lengths


def test_many_short_runs_with_gaps_are_all_kept():
    x = wave(2500)
    x[::7] = x[10:15] = np.nan
    data = {"id": np.repeat(np.arange(500), 5), "t": np.tile(np.arange(5.0), 500), "x": x}
    for columns in (Columns(), Columns(run="id")):
        runs = read([data], columns).dataset.runs
        assert len(runs) == 500
        np.testing.assert_array_equal(np.concatenate([run.observed["x"] for run in runs]), x)


def test_runs_may_be_interleaved_and_have_a_context(refusal):
    data = {"ball": ["b", "a"] * 10, "t": np.arange(20) // 2, "m": [2, 1] * 10, "x": wave(20)}
    runs = read([data], Columns(run="ball", context=("m",))).dataset.runs
    assert [run.context for run in runs] == [{"m": 2}, {"m": 1}]
    assert runs[1].observed["x"] == pytest.approx(wave(20)[1::2])
    assert "row 1: the context 'm' changes" in refusal(data, dt=1.0, context=("m",))


def test_run_labels_may_mix_numbers_and_words():
    data = {"run": ["1"] * 12 + ["2a"] * 5 + ["2b"] * 3, "t": np.arange(20), "x": wave(20)}
    assert [len(run) for run in read([data], Columns(run="run")).dataset.runs] == [12, 5, 3]


def test_a_run_may_be_labelled_on_its_first_row_only():
    data = {"run": ["a", *[None] * 11, "b", *[None] * 7], "x": wave(20)}
    runs = read([data], Columns(run="run", dt=1.0)).dataset.runs
    assert [run.times[-1] for run in runs] == [11, 7]


@pytest.mark.parametrize(
    "header",
    [
        "t (s) Run #1,x (m) Run #1,t (s) Run #2,x (m) Run #2",
        "Run 1: t (s),Run 1: x (m),Run 2: t (s),Run 2: x (m)",
        "t (s),x (m),t (s),x (m)",
    ],
)
def test_runs_side_by_side(write, refusal, header):
    cells = (f"{i},{x},{i / 2},{-x}" if i < 14 else f"{i},{x},," for i, x in enumerate(wave(20)))
    path = write([header, *cells])
    both = read([path], Columns(observe=("x",))).dataset
    assert [len(run) for run in both.runs] == [20, 14]
    (second,) = read([path], Columns(observe=("x (m) Run #2",))).dataset.runs
    assert second.observed["x (m)"] == pytest.approx(-wave(14))
    assert "run 3" in refusal(path, observe=("x (m) Run #3",))


def test_trials_may_share_one_time_column(swing):
    data = {"t": swing["t"], "Trial 1 (cm)": swing["x"], "Trial 2 (cm)": swing["y"]}
    dataset = read([data]).dataset
    assert (len(dataset.runs), dataset.observed[0].name) == (2, "value (cm)")


@pytest.mark.parametrize(("rows", "columns"), [(6, 1), (4, 2)])
def test_six_values_in_four_rows_are_enough_and_fewer_are_not(rows, columns):
    t = np.arange(rows) ** 1.5
    table = pd.DataFrame(
        {"t": t, **{name: np.sin(k * t) for k, name in enumerate("xy"[:columns], 1)}}
    )
    assert discover.peek(table).dataset.rows == rows
    with pytest.raises(
        discover.DiscoverError, match=f"{rows - 1} rows.*at least 6 values in 4 rows"
    ):
        discover.peek(table[1:])
