from datetime import time

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from discover.reading import Columns, read


def names(channels):
    return [channel.name for channel in channels]


def test_sheets_with_the_same_columns_are_runs_and_others_are_named(tmp_path, swing):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["made on Monday"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame(swing).to_excel(book, sheet_name="a", index=False, startrow=2, startcol=1)
        pd.DataFrame(swing)[:15].to_excel(book, sheet_name="b", index=False)
        pd.DataFrame({"k": [1, 2]}).to_excel(book, sheet_name="fit", index=False)
    reading = read([path])
    assert [len(run) for run in reading.dataset.runs] == [20, 15]
    assert reading.dataset.runs[0].observed["y"] == pytest.approx(swing["y"])
    assert any("'notes', 'fit'" in note for note in reading.notes)


def test_a_sheet_may_hold_clock_times_and_numbers_as_text(tmp_path, swing):
    cells = {
        "when": [time(9, 30, i) for i in range(20)],
        "x": [str(x).replace(".", ",") for x in swing["x"]],
    }
    pd.DataFrame(cells).to_excel(tmp_path / "book.xlsx", index=False)
    (run,) = read([tmp_path / "book.xlsx"]).dataset.runs
    assert run.times == pytest.approx(np.arange(20))
    assert run.observed["x"] == pytest.approx(swing["x"])


@pytest.mark.parametrize(
    "suffix",
    ["xlsx", "xls", "mat", "npz", "npy", "h5", "parquet", "wav", "zip", "tar", "csv.gz", "csv.xz"],
)
def test_a_damaged_file_is_refused(write, refusal, suffix):
    assert "is damaged" in refusal(write("PK\3\4t,x\n0,1\n", f"data.{suffix}"))


@pytest.mark.parametrize("suffix", ["mat", "npz"])
def test_array_files_name_what_they_leave_out(tmp_path, swing, suffix):
    path = tmp_path / f"data.{suffix}"
    variables = {
        "t": swing["t"],
        "q": np.array([swing["x"], swing["y"]]),
        "gain": 2.5,
        "short": np.arange(3),
        "cells": np.array([np.ones(2), np.ones(3)], dtype=object),
    }
    savemat(path, variables) if suffix == "mat" else np.savez(path, **variables)
    reading = read([path])
    assert names(reading.dataset.observed) == ["q 1", "q 2"]
    assert reading.dataset.runs[0].observed["q 2"] == pytest.approx(swing["y"])
    assert all(word in " ".join(reading.notes) for word in ["gain = 2.5", "'short'", "'cells'"])


def test_a_matlab_struct_gives_its_fields(tmp_path, swing):
    savemat(tmp_path / "data.mat", {"log": swing})
    dataset = read([tmp_path / "data.mat"]).dataset
    assert (dataset.time.name, names(dataset.observed)) == ("log.t", ["log.x", "log.y"])


def test_pickled_objects_are_never_loaded(tmp_path, refusal):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "data.npy", np.array([Marker()] * 20))
    np.savez(tmp_path / "data.npz", x=np.array([Marker()] * 20))
    assert "plain array" in refusal(tmp_path / "data.npy")
    assert "no plain vector" in refusal(tmp_path / "data.npz")
    assert not (tmp_path / "unpickled").exists()


def test_bare_arrays(tmp_path, swing):
    matrix = np.column_stack(list(swing.values()))
    np.save(tmp_path / "data.npy", matrix)
    for source in (matrix, matrix.T, pd.DataFrame(matrix), tmp_path / "data.npy"):
        dataset = read([source]).dataset
        assert (dataset.time.name, names(dataset.observed)) == (
            "column 1",
            ["column 2", "column 3"],
        )
    dataset = read([swing["x"]], Columns(dt=0.5)).dataset
    assert (dataset.time, dataset.time_range) == (None, (0, 9.5))


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-10 01:59:58", periods=20, freq="250ms", tz="America/New_York"),
        pd.to_timedelta(np.arange(20) * 0.25, unit="s"),
        pd.Index(np.arange(20) * 0.25, name="when"),
        pd.Index(np.arange(20) * 0.25),
    ],
)
def test_an_index_can_be_the_time(swing, index):
    dataset = read([pd.DataFrame({"x": swing["x"]}, index=index)]).dataset
    assert dataset.runs[0].times == pytest.approx(swing["t"])


def test_the_default_index_is_not_a_time(swing, refusal):
    message = refusal(pd.DataFrame({"x": swing["x"], "y": swing["y"]}))
    assert "--time" in message and "--dt" in message


def test_the_dataset_owns_its_arrays(swing):
    (run,) = read([pd.DataFrame(swing, copy=False)]).dataset.runs
    assert run.observed["x"].flags.writeable
    assert not np.shares_memory(run.observed["x"], swing["x"])


def test_masked_and_nullable_cells_are_gaps(swing):
    masked = np.ma.masked_where(swing["t"] == 1, swing["x"])
    nullable = pd.DataFrame({"t": swing["t"], "x": masked.filled(np.nan)}).convert_dtypes()
    for source in ({"t": swing["t"], "x": masked}, nullable):
        assert np.isnan(read([source]).dataset.runs[0].observed["x"]).sum() == 1


def test_bad_python_sources_are_refused(swing, refusal):
    assert "'x' has 5 rows" in refusal(swing | {"x": swing["x"][:5]})
    assert "no plain vector" in refusal(np.zeros((20, 3, 3)))
    assert "is a float" in refusal(3.0)
    assert "no data" in refusal()
    assert "0 rows" in refusal(pd.DataFrame())


def test_sources_are_runs_whatever_the_order_and_case_of_their_columns(swing):
    other = {"Y": swing["y"][:7], "X": swing["x"][:7], "T": swing["t"][:7], "z": swing["y"][7:14]}
    reading = read([swing, other])
    assert [len(run) for run in reading.dataset.runs] == [20, 7]
    assert reading.dataset.runs[1].observed["x"] == pytest.approx(swing["x"][:7])
    assert reading.roles[-1].reason == "missing from source 1"


def test_sources_that_disagree_are_refused(swing, refusal):
    t, x = swing["t"], swing["x"]
    assert "one unit" in refusal({"t": t, "x (m)": x}, {"t": t, "x (mm)": x})
    assert "source 2 has no column 'y'" in refusal(swing, {"t": t, "x": x}, observe=("y",))
