"""Times that can be read in two ways, and clocks that jump, stall or are too coarse."""

import numpy as np
import pandas as pd
import pytest

import discover
from discover import DiscoverError
from discover.reading import read_like


def cooling(seconds, noise=0.02):
    jitter = noise * np.random.default_rng(0).standard_normal(len(seconds))
    return 20 + 60 * np.exp(-3 * np.asarray(seconds) / np.max(seconds)) + jitter


def record(start, step, rows=200, zone=None):
    stamps = pd.date_range(start, periods=rows, freq=step, tz=zone)
    return stamps, np.asarray((stamps - stamps[0]) / pd.Timedelta("1s"))


def times(data, **options):
    dataset = discover.peek(data, **options).dataset
    (run,) = dataset.runs
    assert dataset.layout == "series"
    return run.times


@pytest.mark.parametrize(
    ("header", "start", "step", "form", "given"),
    [
        ("time", "00:00", "10s", "%M:%S", None),
        ("time", "00:50", "10s", "%M:%S", None),
        ("time (mm:ss)", "00:00", "2s", "%M:%S", None),
        ("Time [min:sec]", "00:00", "2s", "%M:%S", None),
        ("Time (hh:mm)", "00:00", "2min", "%H:%M", None),
        ("time", "09:30", "1min", "%H:%M", None),
        ("time", "22:00", "5min", "%H:%M", None),
        ("time", "12:30", "30s", "%I:%M:%S", None),
        ("time", "00:58", "1500ms", "%M:%S.%f", None),
        ("time", "10:00", "250ms", "%H:%M:%S:%f", None),
        ("time", "00:00", "2s", "%M:%S", "%M:%S"),
        ("time", "00:00", "2s", "%M:%S", "mm:ss"),
        ("time", "00:00", "2min", "%H:%M", "%H:%M"),
        ("time", "10:00", "7s", "%H.%M.%S", "%H.%M.%S"),
        ("when", "10:00", "7s", "%Hh%Mm%Ss", "%Hh%Mm%Ss"),
        ("time", "10:00", "1h", "%y/%m/%d %H:%M", "yy/mm/dd hh:mm"),
        ("time", "10:00", "1h", "%a, %d %b %Y %H:%M:%S GMT", None),
        ("time", "10:00", "3s", "%H%M%S", None),
        ("clock", "09:58", "1s", "%H%M%S", None),
        ("stamp", "23:00", "30s", "%H%M%S", None),
        ("time", "09:00", "1min", "%H%M%S", None),
        ("UTC", "12:00", "500ms", "%H%M%S.%f", None),
        ("time", "09:00", "2min", "%H%M", None),
        ("hhmm", "00:00", "2min", "%H%M", None),
        ("time", "00:00", "2s", "%M%S", "%M%S"),
        ("date", "00:00", "1D", "%Y%m%d", None),
        ("DATE", "00:00", "B", "%Y%m%d", None),
        ("date", "00:00", "1D", "%y%m%d", None),
        ("month", "00:00", "MS", "%Y%m", None),
        ("date", "00:00", "3D", "%Y%j", None),
        ("MESS_DATUM", "00:00", "1h", "%Y%m%d%H", None),
        ("TIMESTAMP", "00:00", "30min", "%Y%m%d%H%M", None),
        ("Time (UTC)", "10:00", "3s", "%H%M%S", None),
        ("date", "00:00", "1D", "%d%m%Y", None),
        ("date", "00:00", "1D", "%m%d%Y", None),
        ("time", "10:00", "1min", "%H.%M", None),
        ("time", "10:00", "7s", "%H.%M.%S", None),
        ("time", "10:00", "7s", "%Y%m%dT%H%M%S", None),
        ("id", "00:00", "7s", "%Y%m%d%H%M%S", None),
    ],
)
def test_a_time_is_read_as_it_was_meant(write, header, start, step, form, given):
    stamps, seconds = record(f"2023-06-01 {start}", step)
    cells = zip(stamps.strftime(form), cooling(seconds), strict=True)
    path = write([f"{header};T", *(f"{when};{value}" for when, value in cells)])
    reading = discover.peek(path, time_format=given)
    assert reading.dataset.runs[0].times == pytest.approx(seconds, abs=1e-6)
    later = read_like(path, reading.dataset, reading.columns)
    assert later.runs[0].times == pytest.approx(seconds, abs=1e-6)


@pytest.mark.parametrize(("step", "form"), [("2s", "%M:%S"), ("2min", "%H:%M"), ("2s", "%M%S")])
def test_where_nothing_decides_the_format_is_asked_for(write, refusal, step, form):
    stamps, seconds = record("2023-06-01", step)
    cells = zip(stamps.strftime(form), cooling(seconds), strict=True)
    message = refusal(write(["time,T", *(f"{when},{value}" for when, value in cells)]))
    assert "hours:minutes or minutes:seconds" in message and f"--time-format {form}" in message


def test_a_stopwatch_may_pass_the_hour():
    seconds = np.arange(0, 4500, 30)
    whole = [f"{s // 60}:{s % 60:02}" for s in seconds]
    mixed = [f"1:{s // 60 - 60:02}:{s % 60:02}" if s >= 3600 else whole[s // 30] for s in seconds]
    assert times({"time": whole, "T": cooling(seconds)}, time_format="%M:%S") == pytest.approx(
        seconds
    )
    assert times({"time": mixed, "T": cooling(seconds)}) == pytest.approx(seconds)


def test_later_files_are_read_in_the_format_that_the_first_settled():
    stamps, seconds = record("2023-06-01", "10s")
    reading = discover.peek({"time": stamps.strftime("%M:%S"), "T": cooling(seconds)})
    for cells in (["00:00", "01:40"], ["0:00:00", "0:01:40"], [0, 100]):
        later = read_like({"time": cells}, reading.dataset, reading.columns)
        assert later.time_range == (0, 100)


def test_the_order_of_day_and_month_may_be_given():
    data = {"date": [f"{day:02}/01/2024 10:00" for day in range(1, 13)], "T": cooling(range(12))}
    assert times(data, time_format="%d/%m/%Y")[1] == 86_400
    assert times(data, time_format="%m/%d/%Y %H:%M")[1] == 31 * 86_400


def test_a_wrong_format_is_refused(refusal):
    data = {"time": [f"10:00:{second:02}" for second in range(20)], "T": cooling(range(20))}
    assert "row 0: 'time' is not written as" in refusal(data, time_format="%d/%m/%Y")
    for nonsense in ("soon", "%Q", "%H:%H", "Mars/Olympus"):
        assert "is not understood" in refusal(data, time_format=nonsense)


@pytest.mark.parametrize(
    "numbers",
    [
        120_000 + np.arange(200),
        120_000 + np.arange(50),
        120_000 + 100 * np.arange(50),
        np.arange(0, 5000, 100),
        np.arange(400) / 20,
        np.arange(50) / 100,
        20_240_101 + np.arange(200),
        1_700_000_000 + 60 * np.arange(200),
        np.concatenate([100 * burst + np.arange(30) for burst in range(8)]),
        np.array([0, 5, 10, 15, 20, 30, 45, 100, 120, 150, 200, 240, 300]),
        np.array([0, 10, 20, 30, 40, 50, 100, 150, 200, 250, 300, 400, 500]),
        np.cumsum(np.random.default_rng(0).integers(1, 40, 200)),
    ],
)
def test_a_number_that_resembles_a_clock_stays_a_number(numbers):
    assert times({"time": numbers, "T": cooling(numbers - numbers[0])}).tolist() == numbers.tolist()


def test_the_user_or_a_unit_may_say_that_digits_are_a_number():
    stamps, seconds = record("2023-06-01 10:00", "3s")
    digits, values = stamps.strftime("%H%M%S").astype(int), cooling(seconds)
    assert times({"time": digits, "T": values}, time_format="number").tolist() == list(digits)
    assert times({"time (ms)": digits, "T": values}).tolist() == list(digits)


@pytest.mark.parametrize(
    ("step", "parts"),
    [
        ("17min", {"date": "%Y%m%d", "time": "%H%M%S"}),
        ("17min", {"date": "%Y%m%d", "time": "%H%M"}),
        ("7h", {"Year": "%Y", "Month": "%m", "Day": "%d", "Hour": "%H"}),
        ("MS", {"year": "%Y", "month": "%m"}),
        ("7s", {"hour": "%H", "min": "%M", "sec": "%S"}),
    ],
)
def test_a_time_may_be_spread_over_columns(step, parts):
    stamps, seconds = record("2023-06-01", step)
    data = {name: stamps.strftime(form).astype(int) for name, form in parts.items()}
    assert times(data | {"T": cooling(seconds)}) == pytest.approx(seconds)


def test_a_duration_as_pandas_writes_it():
    seconds = 900 * np.arange(200)
    data = {"time": pd.to_timedelta(seconds, "s").astype(str), "T": cooling(seconds)}
    assert times(data).tolist() == seconds.tolist()


def test_the_newest_row_may_come_first():
    stamps, seconds = record("2023-06-01", "1h")
    (run,) = discover.peek({"time": stamps[::-1], "T": cooling(seconds)[::-1]}).dataset.runs
    assert (run.times.tolist(), *run.observed["T"]) == (seconds.tolist(), *cooling(seconds))


CHANGES = [
    ("2024-03-30 20:00", "Europe/Berlin"),
    ("2024-10-26 20:00", "Europe/Berlin"),
    ("2023-03-25 20:00", "Europe/London"),
    ("2024-03-09 21:00", "America/New_York"),
    ("2024-11-02 21:00", "America/Los_Angeles"),
    ("2024-10-05 21:00", "Australia/Sydney"),
]


@pytest.mark.parametrize(("start", "zone"), CHANGES)
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M %Z", "%Y-%m-%dT%H:%M%z"])
@pytest.mark.parametrize(("step", "rows"), [("5min", 200), ("1h", 40)])
def test_summer_time_makes_no_jump(start, zone, form, step, rows):
    stamps, seconds = record(start, step, rows, zone)
    data = {"time": stamps.strftime(form), "T": cooling(seconds)}
    assert times(data, time_format=zone) == pytest.approx(seconds)
    assert times(data) == pytest.approx(seconds)


@pytest.mark.parametrize("start", ["2024-03-30 20:00", "2024-06-04 20:00"])
def test_an_hours_pause_stays(start):
    stamps, seconds = record(start, "5min")
    kept = stamps.hour != 2
    data = {"time": stamps[kept], "T": cooling(seconds)[kept]}
    assert times(data) == pytest.approx(seconds[kept])


def test_a_jump_that_may_be_a_pause_is_a_question():
    stamps, seconds = record(*CHANGES[0][:1], "5min", zone=CHANGES[0][1])
    data = {"time": stamps.tz_localize(None), "T": cooling(seconds, noise=5)}
    with pytest.raises(DiscoverError, match=r"row 72: .*summer time.*--time-format Europe/Berlin"):
        discover.peek(data)
    assert times(data, time_format="Europe/Berlin")[-1] == seconds[-1]
    assert times(data, time_format="UTC")[-1] == seconds[-1] + 3600


@pytest.mark.parametrize(
    ("start", "step", "form"),
    [
        ("10:00:00", "10s", "%Y-%m-%d %H:%M"),
        ("10:00:30", "10s", "%Y-%m-%d %H:%M"),
        ("10:00:00", "7s", "%H:%M"),
        ("10:00:00", "45s", "%H:%M"),
        ("10:00:00", "100ms", "%H:%M:%S"),
        ("10:00:00", "950ms", "%H:%M:%S"),
        ("10:00:00", "2500ms", "%H:%M:%S"),
    ],
)
def test_a_coarse_clock_gives_even_steps(start, step, form):
    stamps, seconds = record(f"2023-06-01 {start}", step, 600)
    assert times({"time": stamps.strftime(form), "T": cooling(seconds)}) == pytest.approx(seconds)


def test_a_coarse_clock_with_an_uneven_rate_is_right_to_a_fraction_of_its_tick():
    true = np.cumsum(np.random.default_rng(0).uniform(0.08, 0.12, 900))
    found = times({"t": np.floor(true), "x": np.sin(true)})
    assert np.abs(found - true).max() < 0.2


def test_rounded_times_become_even_steps():
    true = 0.0025 * np.arange(400)
    stamps = pd.Timestamp("2024-05-01") + pd.to_timedelta(true, "s").round("ms")
    for clock in (stamps, true.round(3), np.delete(true.round(3), range(200, 250))):
        assert np.median(
            np.diff(times({"t": clock, "x": cooling(range(len(clock)))}))
        ) == pytest.approx(0.0025)
    written = {"t": true.round(3), "x": cooling(true)}
    assert times(written, time_format="number").tolist() == written["t"].tolist()


def test_truly_uneven_steps_stay():
    true = np.cumsum(np.random.default_rng(0).integers(2, 4, 400)) / 1000
    assert times({"t": true, "x": cooling(true)}).tolist() == true.tolist()


@pytest.mark.parametrize("source", [-1, 1], ids=["stale", "early"])
def test_a_rare_repeat_on_an_even_clock_goes_to_the_hole_beside_it(source):
    true, faulty = np.arange(3000) / 100, np.arange(17, 2900, 331)
    clock = true.copy()
    clock[faulty] = true[faulty + source]
    reading = discover.peek({"t": clock, "x": np.sin(true)})
    assert reading.dataset.runs[0].times == pytest.approx(true)
    assert any("the time repeats at rows" in note for note in reading.notes)


@pytest.mark.parametrize("jitter", [0, 0.4])
def test_a_row_that_was_written_twice_counts_once(jitter):
    true = np.cumsum(1 + jitter * np.random.default_rng(0).uniform(-1, 1, 900)).round(2)
    twice = np.sort([*range(900), 5, 300, 301, 777])
    reading = discover.peek({"t": true[twice], "x": np.sin(true / 9)[twice]})
    assert reading.dataset.runs[0].times.tolist() == true.tolist()
    assert any("skipped rows 6, 302, 304, 781" in note for note in reading.notes)


@pytest.mark.parametrize("moments", [np.arange(40.0), 5 * np.arange(40.0), np.arange(15.0) ** 2])
def test_replicate_readings_are_averaged_and_not_spread(moments):
    values = cooling(np.repeat(moments, 3), noise=0.3)
    (run,) = discover.peek({"t": np.repeat(moments, 3), "T": values}).dataset.runs
    assert run.times.tolist() == moments.tolist()
    assert run.observed["T"] == pytest.approx(values.reshape(-1, 3).mean(axis=1))


def test_a_time_that_never_moves_is_refused(refusal):
    assert "--dt" in refusal({"t": np.zeros(20), "x": cooling(range(20))})


def test_a_stopwatch_stays_one_beside_a_date_or_after_a_spreadsheet():
    seconds = np.arange(0, 3000, 10)
    cells = [f"{s // 60}:{s % 60:02}" for s in seconds]
    dated = {"date": ["2024-05-01"] * 300, "time": cells, "T": cooling(seconds)}
    saved = {"time": cells[:144] + [f"{cell}:00" for cell in cells[144:]], "T": cooling(seconds)}
    assert times(dated).tolist() == times(saved).tolist() == seconds.tolist()


def test_a_measurement_that_is_named_like_a_time_stays_one():
    rng = np.random.default_rng(0)
    waits = 100 * rng.integers(1, 20, 200) + rng.integers(0, 60, 200)
    data = {"t": np.arange(200) / 2, "wait time": waits, "h": waits // 100, "min": waits % 100}
    (run,) = discover.peek(data).dataset.runs
    assert run.observed["wait time"].tolist() == waits.tolist()
    assert {"h", "min"} <= {role.name for role in discover.peek(data).roles}


def test_a_year_may_tell_the_runs_apart():
    data = {"year": np.repeat([2020, 2021], 12), "month": np.tile(range(1, 13), 2)}
    dataset = discover.peek(data | {"T": cooling(range(24))}, run="year").dataset
    assert (len(dataset.runs), dataset.time_range) == (2, (1, 12))
