import numpy as np
import pytest

from discover.grammar.errors import DiscoverError
from discover.reading import Columns, read, read_like

COLUMNS = Columns(input=("u",), context=("m",))


@pytest.fixture
def like(swing):
    data = {"Time (s)": swing["t"], "x (mm)": swing["x"], "u (V)": swing["y"], "m": [2] * 20}
    return read([data], COLUMNS).dataset


def test_channels_are_the_studys_own_and_few_rows_will_do(like):
    found = read_like({"M": [3, 3], "U": [0, 0], "X": [1, 1], "t": [0, 1]}, like, COLUMNS)
    assert (found.time, found.observed, found.inputs) == (like.time, like.observed, like.inputs)
    (run,) = found.runs
    assert run.observed["x (mm)"].tolist() == [1, 1]
    assert (run.inputs["u (V)"].tolist(), run.context) == ([0, 0], {"m": 3})


def test_observed_columns_may_be_absent(like):
    (run,) = read_like({"t": [0, 1, 2], "u": [1, 2, 3], "m": [1] * 3}, like, COLUMNS).runs
    assert np.isnan(run.observed["x (mm)"]).tolist() == [True] * 3


@pytest.mark.parametrize("given", [0, 1, 5, 20])
def test_emptying_later_outputs_changes_nothing_else(like, swing, write, given):
    cells = zip(swing["t"], swing["x"], swing["y"], strict=True)
    lines = [f"{t},{x if i < given else ''},{u},2" for i, (t, x, u) in enumerate(cells)]
    (run,) = read_like(write(["Time (s),x (mm),u (V),m", *lines]), like, COLUMNS).runs
    assert run.times.tolist() == swing["t"].tolist()
    assert run.inputs["u (V)"] == pytest.approx(swing["y"])
    assert run.observed["x (mm)"][:given] == pytest.approx(swing["x"][:given])
    assert np.isnan(run.observed["x (mm)"][given:]).all()


def test_a_file_may_hold_only_times(swing, write):
    like = read([swing]).dataset
    for lines in (["t", "0", "0.5", "2"], ["t,x,y", "0,1,2", "0.5,,", "2,,"]):
        assert read_like(write(lines), like, Columns()).runs[0].times.tolist() == [0, 0.5, 2]


def test_with_a_step_empty_rows_still_count(swing):
    columns = Columns(dt=0.5)
    like = read([{"x": swing["x"]}], columns).dataset
    assert read_like({"x": [1, np.nan, np.nan]}, like, columns).time_range == (0, 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"u": [1, 2], "m": [1, 1], "x": [1, 2]}, r"the time 'Time \(s\)'"),
        ({"t": [1, 2], "m": [1, 1]}, r"the input 'u \(V\)'"),
        ({"t": [1, 2], "u": [1, 1]}, "the context 'm'"),
        ({"t": [1, 2], "u": [1, 1], "m": [1, 1], "x (m)": [1, 2]}, "is in m, but"),
        ({"t (ms)": [1, 2], "u": [1, 1], "m": [1, 1]}, "is in ms, but"),
    ],
)
def test_what_a_simulation_needs_is_required(like, data, cause):
    with pytest.raises(DiscoverError, match=cause):
        read_like(data, like, COLUMNS)
