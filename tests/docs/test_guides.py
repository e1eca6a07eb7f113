"""The README and the guides, followed as a reader would.

`make guides` sets DISCOVER_RENEW, which writes their outputs and pictures anew.
"""

import contextlib
import io
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from discover.cli import app

ROOT = Path(__file__).parents[2]
GUIDES = ("lab", "control", "kinetics", "table", "field", "agent")
PAGES = ["README.md", *(f"docs/guides/{name}.md" for name in GUIDES)]
STEP = re.compile(
    r"^\$ (?P<command>.*)\n(?P<printed>(?:(?!\$ |```).*\n)*)"
    r"|^```python\n(?P<code>(?:(?!```).*\n)*)```\n\n```text\n(?P<output>(?:(?!```).*\n)*)",
    re.MULTILINE,
)
NUMBER = re.compile(r"\d+\.?\d*(?:e-?\d+)?")


def typed(command):
    program, *words = shlex.split(command)
    if program == "python":
        return executed(words[0])
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, (command, done.stderr)
    return done.stdout


def executed(script):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(script, run_name="__main__")
    return printed.getvalue()


def answer(printed):
    """A law and its trust, or else the first line. The rest may change with the search."""
    if printed.startswith(("Selected", "Validated")):
        return printed.split("\n\n")[0] + "".join(re.findall(r"\nTrust: \w+", printed))
    return printed.split("\n")[0]


def assert_alike(got, shown):
    assert NUMBER.sub("#", got) == NUMBER.sub("#", shown)
    found, expected = ([*map(float, NUMBER.findall(text))] for text in (got, shown))
    assert found == pytest.approx(expected, rel=0.05, abs=1e-3)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_shows_what_its_steps_give(name, tmp_path, monkeypatch):
    page, renew = ROOT / name, os.environ.get("DISCOVER_RENEW")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def follow(step):
        if step["command"]:
            got, part, claim = typed(step["command"]), "printed", answer
        else:
            Path("step.py").write_text(step["code"], encoding="utf-8")
            got, part, claim = executed("step.py"), "output", str
        if not renew:
            assert_alike(claim(got), claim(step[part]))
        return step[0][: step.start(part) - step.start()] + got

    text, steps = STEP.subn(follow, page.read_text(encoding="utf-8"))
    assert steps >= max(text.count("\n$ ") + text.count("```python"), 1)
    for picture in re.findall(r"!\[.*\]\(\.\./(.*)\)", text):  # the README borrows a guide's
        drawn = Path(Path(picture).name)
        assert drawn.exists()
        if renew:
            shutil.copy(drawn, ROOT / "docs" / picture)
    if renew:
        page.write_text(text, encoding="utf-8")
