import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover

TABLE = discover.sample_world("swarm", {"frames": 20}).table.round(3)


def only_run(data, **options):
    dataset = discover.peek(data, **options).dataset
    assert dataset.layout == "detections"
    (run,) = dataset.runs
    return run


def assert_same(run):
    plain = only_run(TABLE)
    np.testing.assert_allclose(run.times, plain.times)
    for own, expected in zip(run.observed.values(), plain.observed.values(), strict=True):
        np.testing.assert_allclose(own, expected)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**31))
def test_the_order_within_a_frame_does_not_matter(seed):
    assert_same(only_run(TABLE.sample(frac=1, random_state=seed).sort_values("t", kind="stable")))


def test_rows_sorted_by_position_are_still_detections():
    assert_same(only_run(TABLE.sort_values(["t", "x"])))


def test_a_european_spreadsheet_with_a_title_and_empty_rows(write):
    rows = TABLE.to_csv(sep=";", decimal=",", header=False).splitlines()
    assert_same(only_run(write(["Spots;;;", ";;;", "Nr;TIME;X;Y", *rows[:9], ";;;", *rows[9:]])))


def test_a_time_without_rows_has_no_detection():
    counts = only_run(TABLE[TABLE["t"] != 1.0]).observed["detections"]
    np.testing.assert_array_equal(counts, TABLE.groupby("t").size() * (np.arange(20) != 5))


def test_a_column_of_runs_is_found():
    both = pd.concat([TABLE.assign(Run=1), TABLE.assign(Run=2)])
    assert [len(run) for run in discover.peek(both).dataset.runs] == [20, 20]


def test_labelled_objects_are_runs_or_detections_as_the_user_says(refusal):
    table = TABLE.assign(object=TABLE.groupby("t").cumcount())
    assert "repeats; if 'object' tells runs apart, name it with --run" in refusal(table)
    assert_same(only_run(table, layout="detections"))


@pytest.mark.parametrize("noise", [0, 0.3, 3])
@pytest.mark.parametrize("names", ["x", "xy"])
def test_a_coarse_clock_gives_no_detections_however_noisy_the_signal(noise, names):
    rows, rng = np.arange(600), np.random.default_rng(0)
    signals = {n: np.sin(rows / ord(n)) + noise * rng.standard_normal(600) for n in names}
    dataset = discover.peek({"t": rows // 6, **signals}).dataset
    assert (dataset.layout, dataset.rows) == ("series", 600)


@pytest.mark.parametrize("names", ["x", "xy"])
def test_a_fixed_number_of_objects_are_detections(names):
    rng = np.random.default_rng(0)
    t, phases = np.repeat(np.arange(60) / 20, 4), rng.uniform(0, 6, (2, 4))
    places = {n: np.sin(t + np.tile(own, 60)) for n, own in zip(names, phases, strict=False)}
    table = pd.DataFrame({"t": t, **places}).sample(frac=1, random_state=0).sort_values("t")
    assert only_run(table).observed["detections"].tolist() == [4] * 60
    assert discover.peek(table, layout="series").dataset.layout == "series"


def test_too_many_coordinates_are_refused(refusal):
    table = TABLE.assign(area=TABLE["x"] ** 2, mean=TABLE["y"] ** 2)
    assert "up to three coordinates" in refusal(table)
    assert_same(only_run(table, observe="x,y"))
