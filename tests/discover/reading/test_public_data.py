"""Real exports, against the rows and times that their sources state."""

import numpy as np
import pytest

from discover.reading import Columns, read, read_like

ACCELERATIONS = " ".join(f"Linear_Acceleration_{axis}" for axis in "xyz")
EXPORTS = [
    ("arduino_encoder_pendulum.csv", 14014, 10.14, 150.819, "angle"),
    ("capstone_ten_runs.csv", 2400, 0, 14.9, "Angle_Ch_1_2"),
    ("cassy_pohl_wheel.csv", 709, 0, 70.7998995, "Weg_b_A1"),
    ("loggerpro_video_pendulum.csv", 2094, 0, 418.6, "X Y"),
    ("moku_torsion_ringdown.csv", 1616, 0, 16.15, "Input_A Input_B"),
    ("phyphox_free_fall_tabs.csv", 76, 3.004698029, 3.77700434, ACCELERATIONS),
    ("phyphox_pendulum.csv", 4405, 0.02701025001, 43.90830558, ACCELERATIONS),
    ("scope_rlc_ringdown.csv", 800, 0, 0.001598, "V_S V_C"),
    ("spreadsheet_sphere_in_water.csv", 757, 0.467, 6.77, "X"),
    ("tracker_bouncing_ball.csv", 509, 0, 6.3625, "x y"),
    ("tracker_pendulum.txt", 3948, 0, 131.6216667, "x y"),
    ("tracker_pendulum_chinese_title.csv", 890, 5.68, 41.24, "x y"),
]


def counts(dataset):
    name = dataset.observed[0].name
    return [int(np.isfinite(run.observed[name]).sum()) for run in dataset.runs]


@pytest.mark.parametrize(("name", "rows", "start", "end", "symbols"), EXPORTS)
def test_lab_exports(data_dir, name, rows, start, end, symbols):
    path = data_dir / "lab-exports" / name
    reading = read([path])
    dataset = reading.dataset
    assert sum(counts(dataset)) == rows
    assert dataset.time_range == pytest.approx((start, end))
    assert [channel.symbol for channel in dataset.observed] == symbols.split()
    assert (reading.question is not None) == name.startswith("tracker_pendulum")
    assert counts(read_like(path, dataset, Columns())) == counts(dataset)


def test_capstone_runs_together_and_alone(data_dir):
    path = data_dir / "lab-exports" / "capstone_ten_runs.csv"
    every = read([path], Columns(observe=("Angle, Ch 1+2 (rad)",))).dataset
    assert counts(every) == [237, 210, 226, 199, 186, 191, 278, 283, 299, 291]
    third = Columns(time="Time (s) Run #3", observe=("Angle, Ch 1+2 (rad) Run #3",))
    assert counts(read([path], third).dataset) == [226]
    assert counts(read_like(path, every, third)) == [226]


def test_ball_drops_are_two_runs_a_sheet(data_dir):
    dataset = read([data_dir / "falling-balls" / "Ball_drops_data.xls"]).dataset
    assert (len(dataset.runs), counts(dataset)[:4]) == (22, [44, 44, 45, 46])
    assert [channel.name for channel in dataset.observed] == ["Height (m)"]


@pytest.mark.parametrize(
    ("name", "columns", "rows"),
    [
        ("lynx-hare/hudson-bay-lynx-hare.csv", Columns(), [21]),
        ("cascaded-tanks/dataBenchmark.csv", Columns(dt=4, observe=("yEst",)), [1024]),
        ("emps/DATA_EMPS.mat", Columns(observe=("qm",), input=("vir",)), [24841]),
        ("silverbox/SNLS80mV.mat", Columns(dt=1 / 610.35, input=("V1",)), [131072]),
        ("schmidt-lipson/real_pend_h_1.txt", Columns(), [556]),
        ("schmidt-lipson/real_double_pend_h_1.txt", Columns(run="column 1"), [819, 701]),
    ],
)
def test_benchmarks(data_dir, name, columns, rows):
    assert counts(read([data_dir / name], columns).dataset) == rows


def test_a_heaters_two_coarse_sensors_are_both_kept(data_dir):
    paths = sorted((data_dir / "tclab").glob("sin_*.csv"))
    assert len(paths) > 5
    for path in paths:
        assert not any("differenced" in role.reason for role in read([path]).roles)
