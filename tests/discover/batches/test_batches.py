"""`batch`: one search a file. On Ray it runs only in a network namespace of its own."""

import json
import runpy
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close, noisy

import discover
from discover.batches.running import batch

isolated = runpy.run_path(
    str(Path(__file__).parents[2] / "search" / "execute" / "test_cluster.py")
)["isolated"]
T = 0.1 * np.arange(80)
RATES = {"a1": 0.3, "a2": 0.6, "=a3": 0.9}
QUICK = {"alarms": False, "budget": "1h", "workers": 1}


def well(path, rate):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({"t": T, "c": noisy(5 * np.exp(-rate * T))}).to_csv(path, index=False)


@pytest.fixture
def plate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rate in RATES.items():
        well(Path("plate", f"{name}.csv"), rate)
    return Path("plate")


def rates(found):
    return {Path(file).stem: -r for file, r in found.table[["file", "r"]].dropna().to_numpy()}


def test_one_table_holds_every_file_and_any_number_of_workers_gives_the_same(plate):
    (plate / "notes.txt").write_text("no numbers here")
    found = batch(plate, out="one", **QUICK)
    assert rates(found) == close(RATES)
    table = pd.read_csv("one/results.csv")
    assert table["status"].tolist() == ["converged"] * 3 + ["failed"]
    assert table["half-life"][:3].tolist() == close([np.log(2) / r for r in (0.9, 0.3, 0.6)])
    assert (table["r_stderr"][:3] > 0).all()
    assert "notes.txt" in table["error"][3]
    assert len(json.loads(json.dumps(found.to_json(), allow_nan=False))["results"]) == 4
    assert rates(batch(plate, out="two", **QUICK | {"workers": 2})) == rates(found)


def test_it_resumes_and_searches_only_what_is_due(plate):
    stop, told = threading.Event(), []
    first = batch(plate, out="out", on_done=lambda *_: stop.set(), stop=stop, **QUICK)
    assert first.table["status"].tolist() == ["converged", "waiting", "waiting"]
    before = Path("out/=a3.study").read_bytes()
    well(plate / "a4.csv", 0.2)
    found = batch(plate, out="out", on_done=lambda *counts: told.append(counts), **QUICK)
    assert (told[-1], Path("out/=a3.study").read_bytes()) == ((3, 3), before)
    assert rates(found) == close(RATES | {"a4": 0.2})


def test_a_changed_file_or_a_namesake_never_takes_another_study(plate):
    batch(plate / "a1.csv", out="out", **QUICK)
    well(plate / "a1.csv", 0.5)
    well(Path("other/a1.csv"), 0.7)
    found = batch([plate / "a1.csv", "other/a1.csv"], out="out", **QUICK)
    assert found.table["r"].tolist() == close([-0.5, -0.7])
    assert discover.load("out/a1.study").selected.parameters[0].value == close(-0.3)


def test_a_mistake_is_one_line_and_its_correction_is_accepted(plate):
    Path("mine").mkdir()
    Path("mine/results.csv").write_text("mine")
    for options, message in [
        ({"out": "mine"}, "is no batch's"),
        ({"out": "out", "inputs": "u"}, "no option 'inputs'"),
        ({"out": "out", "budget": "soon"}, "--budget"),
        ({"out": "no/where"}, "cannot use"),
        ({"out": "out", "observe": "speed"}, "no file could be searched.*speed"),
    ]:
        with pytest.raises(discover.DiscoverError, match=message):
            batch(plate, **QUICK | options)
    assert Path("mine/results.csv").read_text() == "mine"
    assert rates(batch(plate / "a1.csv", out="out", **QUICK, observe="c")) == close({"a1": 0.3})


@isolated
def test_ray_gives_the_same_table(plate):
    found = batch(plate, out="far", ray="local", **QUICK)
    assert rates(found) == rates(batch(plate, out="near", **QUICK))
    assert discover.load("far/a1.study").status == "converged"
