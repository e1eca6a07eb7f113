"""The tutorial, run as a reader would: its files saved, and its commands typed in order."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import discover
from discover.cli import app
from discover.plugin import Constants

PAGE = (Path(__file__).parents[3] / "docs" / "plugins.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def command(folder, *words):
    with contextlib.chdir(folder):
        return CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """The reader's folder, and each command with the output shown and the output got."""
    folder = tmp_path_factory.mktemp("tutorial")
    for block in blocks("python"):
        (folder / block.splitlines()[0].removeprefix("# ")).write_text(block)
    steps = re.findall(r"^\$ discover (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.M)
    return folder, [(line, shown, command(folder, *shlex.split(line))) for line, shown in steps]


def test_each_command_prints_what_the_page_shows(session):
    assert len(session[1]) == PAGE.count("\n$ ")
    for line, shown, done in session[1]:
        assert done.exit_code == 0, (line, done.stderr)
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), (line, done.stdout)


def test_the_friction_is_short_and_the_search_finds_its_constants(session):
    folder = session[0]
    assert len((folder / "friction.py").read_text().splitlines()) < 30
    law = discover.load(folder / "slider.study").selected
    found = {parameter.name: parameter.value for parameter in law.parameters}
    assert law.family == "H+port+drive"
    for name, truth in {"mu": 0.25, "peak": 1.0, "vs": 0.4, "k": 2.25}.items():
        assert found[name] == pytest.approx(truth, rel=0.05)


def test_a_study_needs_its_plugin_only_to_search_on(session):
    folder = session[0]
    (folder / "friction.py").rename(folder / "moved.py")
    try:
        shown = json.loads(command(folder, "show", "slider.study", "--json").stdout)
        assert "exp" in shown["selected"]["rates"]["x_dot"]
        study, data = discover.load(folder / "slider.study"), pd.read_csv(folder / "slider.csv")
        run = study.selected.simulate(like=folder / "slider.csv")
        assert np.std(run["x"] - data["x"]) < 0.02 * data["x"].std()
        with pytest.raises(discover.DiscoverError, match=r"stribeck.*--plugin"):
            study.resume(rounds=1, workers=1)
        text = study.selected.text
        assert study.resume(workers=1, plugins=[folder / "moved.py"]).selected.text == text
    finally:
        (folder / "moved.py").rename(folder / "friction.py")


def test_the_reference_names_everything_that_constants_offers():
    offered = [name for name in vars(Constants) if not name.startswith("_")]
    assert [name for name in offered if f"`c.{name}" not in PAGE] == []
