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


@pytest.mark.parametrize(
    "table",
    [
        {"t": np.arange(200) // 5 / 2, "x": np.sin(0.3 * np.arange(200))},
        TABLE.assign(object=TABLE.groupby("t").cumcount()),
    ],
    ids=["a coarse clock", "labelled objects"],
)
def test_other_repeated_times_are_refused(refusal, table):
    assert "repeats" in refusal(table)


def test_too_many_coordinates_are_refused(refusal):
    table = TABLE.assign(area=TABLE["x"] ** 2, mean=TABLE["y"] ** 2)
    assert "up to three coordinates" in refusal(table)
    assert_same(only_run(table, observe="x,y"))
