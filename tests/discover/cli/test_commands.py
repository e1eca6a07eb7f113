"""The commands, as a script outside the project uses them."""

import io
import json
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from support import TIMES, close, noisy, swing

from discover.cli import main

T = TIMES[:400]


@pytest.fixture
def call(monkeypatch, capsys, folder):
    monkeypatch.chdir(folder)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["discover", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, *capsys.readouterr()

    return call


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds swing.study, made by the real command beside a `search.py` of the user's."""
    folder = tmp_path_factory.mktemp("commands")
    for name, start in (("swing", (1, 0)), ("other", (-0.4, 2))):
        table = {"Time (s)": T, "angle (rad)": noisy(swing(T, start=start)[0])}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    (folder / "search.py").write_text("raise SystemExit('the wrong search')")
    (folder / "short.csv").write_text("t,x\n" + "".join(f"{i},{i * i % 7}\n" for i in range(5)))
    command = [sys.executable, "-m", "discover", "run", "swing.csv", "--json", "--budget", "1h"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    (folder / "run.json").write_text(ran.stdout)
    return folder


def test_the_json_has_the_published_shape(call, folder):
    found = json.loads((folder / "run.json").read_text())
    law, nats = found["selected"], found["selected"]["nats"]
    assert (found["schema"], found["status"], law["family"]) == (1, "converged", "H+port")
    assert found["data"].items() >= {
        "runs": 1, "rows": 400, "time": "Time (s)", "time_range": [0.0, T[-1]],
        "observed": ["angle (rad)"], "inputs": [],
    }.items()  # fmt: skip
    assert law["states"] == ["angle", "angle_dot"]
    assert law["rates"]["angle"] == "angle_dot"
    assert float(sympy.parse_expr(law["rates"]["angle_dot"]).diff("angle")) == close(-2.25)
    assert nats["total"] == pytest.approx(nats["data"] + nats["structure"] + nats["parameters"])
    assert all(rival.keys() == law.keys() for rival in found["rivals"])
    assert [(a["fired"], a["ran"]) for a in found["alarms"]] == [(False, True)] * 7
    assert json.loads(call("show", "swing.study", "--json")[1]) == found
    assert json.loads(call("resume", "swing.study", "--json")[1]) == found


def test_show_gives_units_errors_rivals_and_the_ladder(call):
    text = call("show", "swing.study", "--full")[1]
    for part in ("angle'' = ", " ± ", "s^-2", "structure", "Ladder", "Rivals", "80 rows sealed"):
        assert part in text
    assert call("show", "swing.study", "--rank", "2")[1].startswith("Rank 2")
    assert r"\ddot" in call("show", "swing.study", "--latex")[1]


def test_show_loads_neither_the_filter_nor_the_readers(folder):
    command = [sys.executable, "-X", "importtime", "-m", "discover", "show", "swing.study"]
    imports = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "sympy" in loaded
    assert not loaded & {"numba", "torch", "pandas", "scipy.optimize", "matplotlib"}


def test_simulate_follows_another_file_from_its_first_rows_alone(call, folder):
    table = pd.read_csv(folder / "other.csv")
    out = call("simulate", "swing.study", "--like", "other.csv")[1]
    forecast = pd.read_csv(io.StringIO(out))
    assert list(forecast.columns) == list(table.columns)
    assert np.abs(forecast - table).max().max() < 0.04
    table.iloc[50:, 1] = 7 * table.iloc[50:, 1] + 3
    table.to_csv(folder / "spoiled.csv", index=False)
    assert call("simulate", "swing.study", "--like", "spoiled.csv")[1] == out


def test_simulate_from_a_chosen_start_with_changed_constants(call):
    words = ["--initial", "angle=2", "--until", "5", "--set", "k=4", "--set", "c=0"]
    t, angle = pd.read_csv(io.StringIO(call("simulate", "swing.study", *words)[1])).to_numpy().T
    assert t[-1] == 5
    assert angle == pytest.approx(2 * np.cos(2 * t), abs=1e-6)


def test_peek_says_each_columns_role(call):
    data = json.loads(call("peek", "swing.csv", "--json")[1])["data"]
    assert [(c["role"], c["unit"]) for c in data["columns"]] == [("time", "s"), ("observed", "rad")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run missing.csv", "missing.csv"),
        ("run short.csv", "at least 6"),
        ("run swing.csv --out swing.study", "exists already"),
        ("run swing.csv --observe speed", "speed"),
        ("run swing.csv --budget soon", "--budget"),
        ("run swing.csv --holdout 2", "--holdout"),
        ("run swing.csv --no-such-option", "--no-such-option"),
        ("run swing.csv --pysr-python ./nowhere", "PySR cannot run"),
        ("show swing.csv", "study"),
        ("show swing.study --rank 99", "--rank"),
        ("simulate swing.study --set mass=1", "mass"),
        ("simulate swing.study --initial angle", "NAME=NUMBER"),
        ("export swing.study --to fortran", "python"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(call, folder, words, message):
    before = {path: path.read_bytes() for path in folder.glob("*.study")}
    code, out, error = call(*words.split())
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert message in error
    assert {path: path.read_bytes() for path in folder.glob("*.study")} == before


def test_a_study_from_a_later_release_asks_for_an_upgrade(call, folder, tmp_path):
    (path := tmp_path / "later.study").write_bytes((folder / "swing.study").read_bytes())
    sqlite3.connect(path).executescript("PRAGMA user_version = 99").connection.close()
    assert "upgrade" in call("show", str(path))[2]


def test_the_demo_finds_its_world(call):
    code, out, _ = call("demo")
    assert code == 0
    assert out.count("H+port+drive") >= 1
    assert float(out.partition("free run has R² ")[2][:6]) > 0.99
    explored, _, audited = out.partition("It chooses the next.")[2].partition("The truth was")
    first, *_, last = explored.strip().splitlines()
    assert ("x**3" in first, "x**3" in last) == (False, True)
    assert "Audit: confirmed" in audited


def test_validate_and_bands(call, folder):
    words = ("validate", "swing.study", "other.csv", "--given", "60")
    found = json.loads(call(*words, "--json", "--plot", "check.png")[1])["columns"]["angle (rad)"]
    assert found.keys() >= {"rms", "r2", "fit_percent", "coverage"}
    assert (found["r2"], found["values"]) == (close(1, rel=1e-3), 340)
    assert (folder / "check.png").exists()
    assert "in the 95% band" in call(*words)[1]
    header = call("simulate", "swing.study", "--bands")[1].splitlines()[0]
    assert header == "Time (s),angle (rad),angle (rad)_low,angle (rad)_high"


def test_batch_takes_the_options_of_run(call, folder):
    words = "batch swing.csv other.csv --out many --rounds 1 --workers 1 --no-alarms --holdout 0"
    code, out, _ = call(*words.split())
    assert (code, out.count("angle'' = ")) == (0, 2)
    assert pd.read_csv(folder / "many/results.csv")["k"].tolist() == close([2.25, 2.25])
    assert "another --holdout" in call(*words.replace("holdout 0", "holdout 0.1").split())[2]


@pytest.mark.parametrize("command", ["export", "simulate"])
def test_out_writes_what_would_be_printed_and_replaces_nothing(call, folder, command):
    printed, name = call(command, "swing.study")[1], f"{command}.txt"
    assert call(command, "swing.study", "--out", name)[:2] == (0, f"{name}\n")
    assert (folder / name).read_text(encoding="utf-8") == printed
    assert call(command, "swing.study", "--out", name)[0] == 2
