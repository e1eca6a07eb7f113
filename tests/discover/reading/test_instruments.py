"""Files as oscilloscopes, serial monitors, plate readers and assays write them."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from discover.reading import Columns, read, read_like

TIMES = 0.5 * np.arange(120)
COOLING = np.round(20 + 50 * np.exp(-TIMES / 20), 2)
ROWS = list(zip(TIMES, COOLING, strict=True))


def only_run(source, **options):
    reading = read([source], Columns(**options))
    (run,) = reading.dataset.runs
    return reading, run.times, dict(run.observed)


@pytest.mark.parametrize(
    ("head", "line", "name"),
    [
        (
            ["Starting sensor 2...", "ok"],
            "12:01:{t:06.3f} -> Temperature: {y} C",
            "Temperature (C)",
        ),
        ([], "time:{t},temp:{y}", "temp"),
        ([], "t={t} s, T={y} °C", "T (°C)"),
        (["Interval: 500"], "Time = {t}\nTemp = {y}\n", "Temp"),
        (["12:01:00.000 -> temp,zero"], "12:01:{t:06.3f} -> {y},0", "temp"),
        ([], "[{t}, {y}]", "column 2"),
        ([], "b'{t},{y}\\r\\n'", "column 2"),
        (["t,T"], "{t},{y} ± 0.05", "T"),
        (["Sample rate: 0.002 kHz", "", "T"], "{y}", "T"),
        (["dt = 0.5 s", "T,zero"], "{y},0", "T"),
        (["X,CH1,Start,Increment,", "Sequence,Volt,0.0e+00,5.0e-01"], "{i},{y},", "CH1"),
        (["Dimension\tTime", "X0\t0", "Delta_X\t0.5", "X_Value\tT\tComment"], "\t{y}", "T"),
        (["Model Number,TDS2004B", "Serial Number,C030598", ","], "{t},{y}", "column 2"),
        (
            ["# name 0 = scan: count", "# name 1 = t: time", "# name 2 = T: cell [K]"],
            "{i} {t} {y}",
            "T (K)",
        ),
        (["Column 1: time (s)", "Column 2: T (K)"], "{t},{y}", "T (K)"),
        (['\ufeff"t","T"'], '\ufeff"{t}",{y}', "T"),
        (["X,CH1,", "Second,Volt,"], "{t},{y},", "CH1 (Volt)"),
        (["X(CH1),CH1,X(CH2)", "Second,Volt,Second"], "{t},{y},{t}", "CH1 (Volt)"),
        (["Vertical Scale,CH1: 0.05", "Horizontal Scale, 0.001", "Second,Volt"], "{t},{y}", "Volt"),
        (["CH1V,t0 =0.0e+00, tInc = 5.0e-01,"], "{y},,", "CH1V"),
        (["% T flag"], "0 {t} {y} 1", "T"),
    ],
)
def test_an_instruments_text_gives_the_record(write, head, line, name):
    lines = [line.format(i=i, t=t, y=y) for i, (t, y) in enumerate(ROWS)]
    reading, times, observed = only_run(write([*head, *lines]))
    assert list(observed) == [name] and reading.question is None
    assert np.allclose(times, TIMES) and np.array_equal(observed[name], COOLING)


def test_a_stated_rate_does_not_replace_a_column_of_times(write):
    _, times, _ = only_run(write(["Sample rate: 1 kHz", "s,T", *(f"{t},{y}" for t, y in ROWS)]))
    assert np.array_equal(times, TIMES)


def test_settings_beside_the_first_rows_are_skipped_and_named(write):
    margin = ["Record Length,120", "Source,CH1", *[","] * len(ROWS)]
    lines = [f"{side},,{t},{y}," for side, (t, y) in zip(margin, ROWS, strict=False)]
    reading, times, observed = only_run(write(lines))
    assert np.array_equal(times, TIMES) and np.array_equal(observed["column 5"], COOLING)
    assert any("skipped columns 1-2" in note for note in reading.notes)


def test_names_stand_above_units_and_remarks_over_an_unnamed_time(write):
    head = [",T_int,T_ext", ",Deg C,Deg C", ",Avg,Avg"]
    lines = [f"2020-01-01 10:{i:02}:00,{y},{np.sin(i):.3f}" for i, y in enumerate(COOLING[:50])]
    assert list(only_run(write(head + lines))[2]) == ["T_int (Deg C)", "T_ext (Deg C)"]


def test_times_may_run_across(write):
    lines = [",".join(map(str, row)) for row in (["Time (min)", *TIMES], ["A1", *COOLING])]
    _, times, observed = only_run(write(lines))
    assert np.array_equal(times, TIMES) and np.array_equal(observed["A1"], COOLING)


@pytest.mark.parametrize("word", ["BLQ", "<0.1", "< LLOQ", ".", "n.d.", "ovf"])
def test_a_value_beyond_an_assays_limits_is_a_named_gap(write, word):
    lines = [f"{t},{word if i % 3 == 0 else y}" for i, (t, y) in enumerate(ROWS)]
    reading, _, observed = only_run(write(["t,c", *lines]))
    assert np.array_equal(observed["c"], np.where(np.arange(120) % 3, COOLING, np.nan), True)
    assert any(word in note for note in reading.notes)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(range(0, 120, 4)), min_size=1, max_size=5), st.floats(-10, 40))
def test_a_thermometers_85_is_a_gap_only_where_the_signal_leaps_to_it(rows, shift):
    true = np.round(COOLING + shift)
    faulty = np.where(np.isin(np.arange(120), [*rows]) & (abs(true - 85) > 15), 85, true)
    observed = only_run({"t": TIMES, "T": faulty})[2]["T"]
    assert np.array_equal(observed, np.where(faulty == true, true, np.nan), equal_nan=True)


def test_an_open_document_sheet_is_read(tmp_path):
    def row(cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = row(map(word.format, "tT")) + "".join(row(map(number.format, own)) for own in ROWS)
    with zipfile.ZipFile(path := tmp_path / "cooling.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="one">{rows}</table:table>')
    _, times, observed = only_run(path)
    assert np.array_equal(times, TIMES) and np.array_equal(observed["T"], COOLING)


@pytest.mark.parametrize("turned", [False, True])
def test_a_cell_matrix_holds_runs(tmp_path, turned):
    cells = np.empty((3, 2), dtype=object)
    for run in range(3):
        cells[run, 0], cells[run, 1] = TIMES[run:], COOLING[run:] + run
    savemat(path := tmp_path / "decays.mat", {"data": cells.T if turned else cells})
    runs = read([path]).dataset.runs
    assert [len(run) for run in runs] == [120, 119, 118]
    assert np.array_equal(runs[2].observed["data_2"], COOLING[2:] + 2)


def test_identification_and_validation_sets_have_a_step_and_an_input(tmp_path):
    u = np.random.default_rng(0).normal(size=120)
    sets = {
        n: {"OutputData": COOLING[k:], "InputData": u[k:], "Ts": 0.5}
        for n, k in (("id", 0), ("val", 9))
    }
    savemat(path := tmp_path / "plant.mat", sets)
    dataset = read([path]).dataset
    assert [c.name for c in dataset.inputs] == ["InputData"] and len(dataset.runs) == 2
    assert np.array_equal(dataset.runs[0].times, TIMES)


def test_a_complex_column_is_observed_by_its_name():
    data = {"t": TIMES, "z": np.exp((1j - 0.1) * TIMES), "other": COOLING}
    assert list(only_run(data, observe=("z",))[2]) == ["z_re", "z_im"]


def test_a_stray_first_time_is_skipped_and_named():
    reading, times, _ = only_run({"t": np.append(33.0, TIMES[1:]), "T": COOLING})
    assert np.array_equal(times, TIMES[1:]) and "skipped row 0" in reading.notes[0]


def test_a_second_reading_at_an_uneven_time_is_averaged():
    days = np.cumsum(np.arange(20.0) % 5 + 1)
    data = {"Days": np.insert(days, 4, days[4]), "w": np.insert(COOLING[:20], 4, COOLING[4] + 1)}
    reading, times, observed = only_run(data)
    assert np.array_equal(times, days) and observed["w"][4] == pytest.approx(COOLING[4] + 0.5)
    assert reading.dataset.time.unit == "days"


def test_replicates_side_by_side_are_runs():
    assert len(read([{"t": TIMES, "rep1": COOLING, "rep2": COOLING**0.9}]).dataset.runs) == 2


STEPS = np.repeat([0.0, 50, 100, 20], 30)


@pytest.mark.parametrize(
    ("name", "values", "options", "is_input"),
    [
        ("Q1", STEPS, {}, True),
        ("heater", np.where(STEPS > 30, "ON", "OFF"), {}, True),
        ("MotorPWM", np.sin(TIMES), {}, True),
        ("Q1", STEPS, {"observe": ("T",)}, False),
        ("day", STEPS, {}, False),
        ("u", np.sin(TIMES), {}, False),
        ("Input A", 1.0 * (np.arange(120) % 40 == 7), {}, False),
    ],
)
def test_an_input_is_guessed_from_its_name_and_its_values(name, values, options, is_input):
    reading, _, observed = only_run({"t": TIMES, "T": COOLING, name: values}, **options)
    assert [channel.name for channel in reading.dataset.inputs] == [name] * is_input
    assert "T" in observed and any("taken as an input" in n for n in reading.notes) == is_input


def test_each_runs_dose_is_a_context():
    data = {"t": np.tile(TIMES[:60], 2), "c": COOLING, "Dose (mg)": np.repeat([5.0, 8], 60)}
    assert [run.context["Dose (mg)"] for run in read([data]).dataset.runs] == [5, 8]


NONMEM = [
    "ID,TIME,AMT,DV,MDV", "1,0,100,0,1", "1,1,0,8.1,0", "1,2,0,6.5,0", "1,4,0,4.2,0", "1,4,50,0,1",
    "1,6,0,5.5,0", "2,0,100,.,1", "2,3,.,5.1,0", "3,0,80,.,1", "3,1,.,6.6,0", "3,5,.,2.9,0",
]  # fmt: skip


def test_a_nonmem_data_set_has_doses_and_no_measurement_at_them(write):
    reading = read([path := write(NONMEM)])
    for dataset in (reading.dataset, read_like(path, reading.dataset, reading.columns)):
        first, second, _ = dataset.runs
        assert first.inputs["AMT"].tolist() == [100, 0, 0, 50, 0]
        assert np.array_equal(first.observed["DV"], [np.nan, 8.1, 6.5, 4.2, 5.5], equal_nan=True)
        assert second.inputs["AMT"].tolist() == [100, 0]


def test_infusions_are_not_passed_over(write, refusal):
    assert "'RATE'" in refusal(write([f"{NONMEM[0]},RATE", *(f"{row},5" for row in NONMEM[1:])]))


@pytest.mark.parametrize(
    ("head", "step"),
    [(range(1990, 2010), 1), ([f"2020-03-{day:02}" for day in range(1, 21)], 86_400)],
)
def test_years_or_dates_may_head_the_columns(write, head, step):
    rows = [
        ("Country", "Lat", *head),
        ("Peru", -9, *COOLING[:20]),
        ("Chad", 15, *np.sin(range(20))),
    ]
    _, times, observed = only_run(write([",".join(map(str, row)) for row in rows]))
    assert np.array_equal(np.diff(times), [step] * 19) and list(observed) == ["Peru", "Chad"]
    assert np.array_equal(observed["Peru"], COOLING[:20])


def test_labelled_rows_of_numbers_that_look_like_years_stay_rows(write):
    lines = [
        f"a,{1800 + t:g},{1900 + i},{1950 + i},{1990 + i * i % 7}" for i, t in enumerate(TIMES[:20])
    ]
    assert np.array_equal(
        only_run(write(["kind,t,x,y,z", *lines]), observe=("z",))[1], 1800 + TIMES[:20]
    )


def test_levels_that_recur_are_not_taken_for_a_clock_unasked():
    reading = read([{"level": np.tile(np.arange(1.0, 11, 2), 24), "y": np.sin(TIMES)}])
    assert "--target" in reading.question


def test_further_doses_are_given_while_the_subject_is_observed(write):
    rows = ["0,100,0,3,12", "1,0,8,0,0", "13,0,9,0,0", "24,0,4,0,0", "30,0,7,0,0"]
    lines = [f"{subject},{row}" for subject in (1, 2) for row in rows]
    first, second = read([write(["ID,TIME,AMT,DV,ADDL,II", *lines])]).dataset.runs
    assert first.times.tolist() == second.times.tolist() == [0, 1, 12, 13, 24, 30]
    assert first.inputs["AMT"].tolist() == [100, 0, 100, 0, 100, 0]
    assert np.array_equal(first.observed["DV"], [np.nan, 8, np.nan, 9, 4, 7], equal_nan=True)


def test_each_measured_compartment_is_a_column(write):
    lines = [f"1,{t},0,{y * at},{at}" for t, y in ROWS[1:] for at in (2, 3)]
    path = write(["ID,TIME,AMT,DV,CMT", "1,0,50,0,1", *lines])
    reading = read([path])
    for dataset in (reading.dataset, read_like(path, reading.dataset, reading.columns)):
        assert np.allclose(dataset.runs[0].observed["DV 3"][1:], 3 * COOLING[1:])


SETTINGS = [f"GAIN{n},{n}.5" for n in range(30)] + ["DATE,3/10/2019", "MODE,fast"]
TABLE = ["t,T,U", *(f"{t},{y},1" for t, y in ROWS)]


@pytest.mark.parametrize(
    "below",
    [
        ["", "Green", "t,T green,U", *(f"{t},{y + 9},1" for t, y in ROWS)],
        [*SETTINGS, "t,freq,phase", *(f"{t},{y + 9},1" for t, y in ROWS[:50])],
        ["", "Results", *(f"{letter},0.1,high" for letter in "ABCDEFGH" * 4)],
    ],
)
def test_the_table_ends_where_another_or_a_list_of_settings_begins(write, below):
    reading, times, observed = only_run(write([*TABLE, *below]))
    assert np.array_equal(times, TIMES) and np.array_equal(observed["T"], COOLING)
    assert any("the table ends before line 122" in note for note in reading.notes)


def test_a_repeated_header_or_a_remark_does_not_end_the_table(write):
    _, times, _ = only_run(write([*TABLE[:50], TABLE[0], *TABLE[50:80], "paused", *TABLE[80:]]))
    assert np.array_equal(times, TIMES)


def test_a_short_table_is_not_read_in_place_of_the_long_one_below(write, refusal):
    assert "longer table" in refusal(write(["t,V,U", *TABLE[1:20], *TABLE]))


def test_a_short_table_is_found_under_many_settings(write):
    lines = [f"{t},{y},1,2,3" for t, y in ROWS[:10]]
    _, _, observed = only_run(write([*SETTINGS, "t,T,a,b,c", *lines]))
    assert np.array_equal(observed["T"], COOLING[:10])


@pytest.mark.parametrize(("titles", "runs"), [(("OD600", "GFP"), 1), (("Run 1", "Run 2"), 2)])
def test_blocks_that_run_across_are_runs_only_if_their_titles_allow(write, titles, runs):
    rows = {"Time [s]": TIMES, "A1": COOLING, "A2": np.sin(TIMES)}
    block = [",".join([name, *map(str, values)]) for name, values in rows.items()]
    dataset = read([write([line for title in titles for line in (title, *block, "")])]).dataset
    assert len(dataset.runs) == runs and np.array_equal(dataset.runs[0].observed["A1"], COOLING)


def test_wells_that_are_read_in_turn_are_not_one_record(write):
    path = write(["Well,Time,OD", *(f"A{i % 4},{t},{y}" for i, (t, y) in enumerate(ROWS))])
    assert '--run "Well"' in read([path]).question
    assert len(read([path], Columns(run="Well")).dataset.runs) == 4


def test_labviews_own_times_beat_its_nominal_step(write):
    uneven = TIMES + 0.2 * np.sin(TIMES) ** 2
    lines = [f"{t}\t{y}" for t, y in zip(uneven, COOLING, strict=True)]
    _, times, _ = only_run(write(["X0\t0", "Delta_X\t1", "X_Value\tT\tComment", *lines]))
    assert np.allclose(times, uneven)


@pytest.mark.parametrize("form", ["%y.%m.%d", "%m.%d.%y", "%d.%m.%y", "%y/%m/%d"])
@pytest.mark.parametrize("step", ["15min", "9h"])
def test_a_loggers_dates_have_the_order_in_which_its_clock_runs_on(write, form, step):
    stamps = pd.date_range("2021-04-08 21:00", periods=len(ROWS), freq=step)
    lines = [f"{stamp:{form} %H:%M},{y}" for stamp, y in zip(stamps, COOLING, strict=True)]
    _, times, _ = only_run(write(["Date Time,T", *lines]))
    assert np.array_equal(times, (stamps - stamps[0]).total_seconds())


def test_a_stopwatch_beside_the_time_is_no_sensors_clock(write):
    _, times, _ = only_run(write(["time/s,step time/s,T", *(f"{t},{t % 20},{y}" for t, y in ROWS)]))
    assert np.array_equal(times, TIMES)


def test_full_width_numbers_are_numbers(write):
    wide = str.maketrans("0123456789.-", "０１２３４５６７８９．－")
    _, _, observed = only_run(write(["t,T", *(f"{t},{-y}".translate(wide) for t, y in ROWS)]))
    assert np.array_equal(observed["T"], -COOLING)


@pytest.mark.parametrize("stray", ["Steel", "steel.", "ｓｔｅｅｌ"])
def test_a_label_that_is_once_typed_otherwise_is_no_new_category(write, stray):
    kinds = [stray, *["wood", "steel"] * 20]
    lines = [f"{t},{kind},{y}" for (t, y), kind in zip(ROWS, kinds, strict=False)]
    reading = read([write(["m,kind,E", *lines])], Columns(target="E"))
    assert len(reading.dataset.inputs) == 2
    assert any("read as 'steel'" in note for note in reading.notes)


def test_held_levels_without_a_header_are_an_input_and_a_coarse_sensor_is_none(write):
    heater, coarse = 50 * (np.arange(120) // 30 % 2), np.round(COOLING / 3)
    dataset = read(
        [write([f"{a},{b},{c}" for a, b, c in zip(TIMES, heater, coarse, strict=True)])]
    ).dataset
    assert [channel.name for channel in dataset.inputs] == ["column 2"]
    assert [channel.name for channel in dataset.observed] == ["column 3"]


def test_a_packed_clock_without_a_header_need_not_come_first(write):
    minutes = 9 * 60 + 5 + np.arange(120)
    lines = [f"{y},{m // 60}{m % 60:02}" for y, m in zip(COOLING, minutes, strict=True)]
    _, times, observed = only_run(write(lines))
    assert times.tolist() == (60 * np.arange(120)).tolist()
    assert list(observed) == ["column 1"]
