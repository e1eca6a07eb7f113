"""A kind of data that only a plug-in knows, and what the built-in ones cost to load."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import discover
from discover.cli import app
from discover.domains.registry import built_in
from discover.reading.readers import READERS

PLUGIN = str(Path(__file__).with_name("events.py"))
EVENTS = {"layout": "events", "plugins": [PLUGIN]}


def events(growth, seed=0, count=1500):
    """At the rate 2 exp(growth t), by inverting its integral."""
    due = np.random.default_rng(seed).exponential(size=count).cumsum() / 2
    return pd.DataFrame({"t": np.log1p(growth * due) / growth if growth else due})


def command(folder, line, *more):
    with contextlib.chdir(folder):
        return CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False).stdout


def python(script, *arguments):
    words = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def folder(tmp_path):
    events(0.03).to_csv(tmp_path / "clicks.csv", index=False)
    command(tmp_path, "run clicks.csv --layout events --workers 1 --plugin", PLUGIN)
    return tmp_path


def test_it_is_read_searched_shown_audited_and_reported(folder):
    assert "read as events" in command(folder, "peek clicks.csv --layout events --plugin", PLUGIN)
    shown = json.loads(command(folder, "show clicks.study --json"))
    found = {p["name"]: p["value"] for p in shown["selected"]["parameters"]}
    assert found == pytest.approx({"r": 2, "g": 0.03}, rel=0.15)
    assert [(a["ran"], a["fired"]) for a in shown["alarms"]] == [(True, False)] * 2
    audit = json.loads(command(folder, "audit clicks.study --json --plugin", PLUGIN))
    assert audit["verdict"] == "confirmed"
    assert "audited rows too" in command(folder, "refit clicks.study --plugin", PLUGIN)
    assert command(folder, "simulate clicks.study --plugin", PLUGIN).startswith("t,wait")
    command(folder, "report clicks.study --plugin", PLUGIN)
    assert "Each wait" in (folder / "clicks.html").read_text(encoding="utf-8")


def test_a_constant_rate_gets_no_rise_and_takes_more_data():
    study = discover.run(events(0), workers=1, **EVENTS)
    study.add(events(0, seed=1), workers=1, plugins=[PLUGIN])
    assert len(study.dataset.runs) == 2
    assert [parameter.name for parameter in study.selected.parameters] == ["r"]


def test_its_study_opens_without_the_plugin_and_says_what_needs_it(folder):
    study = discover.load(folder / "clicks.study")
    assert "rate = " in repr(study)
    assert "Each wait" not in study.report().read_text(encoding="utf-8")
    for operation in (study.audit, study.resume, study.selected.simulate):
        with pytest.raises(discover.DiscoverError, match="'events'; load it with --plugin"):
            operation()
    assert not study.result.ledger.dockets()[-1].finalists


def test_showing_a_study_loads_no_domain(folder):
    script = "import sys, discover; repr(discover.load(sys.argv[1])); print(*sys.modules)"
    loaded = python(script, folder / "clicks.study").split()
    assert not {"discover.domains", "numba", "pandas"} & set(loaded)


def test_a_domain_loads_no_other_and_no_plotting():
    loaded = python("import sys, discover.domains.series; print(*sys.modules)").split()
    assert not {"discover.evaluators.special", "matplotlib", "torch"} & set(loaded)


def test_each_registered_layout_has_its_domain_and_no_other_name_is_imported():
    assert [built_in(name).name for name in READERS] == list(READERS)
    assert built_in("registry") is None


def test_a_plugin_cannot_replace_a_layout_and_its_faults_name_it(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        Path(PLUGIN).read_text().replace('"events"', '"words"')
    )
    with pytest.raises(discover.DiscoverError, match="'words' needs a new name"):
        discover.run(events(0), plugins=[path])
    with pytest.raises(discover.DiscoverError, match=r"events.py line \d+: KeyError"):
        discover.peek(events(0).rename(columns={"t": "when"}), **EVENTS)
