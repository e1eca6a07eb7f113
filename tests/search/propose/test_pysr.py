"""The real child script runs against a mock `pysr` package, and one test against PySR itself."""

import json
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from stalling import fitted, last_chance

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import evaluate
from discover.grammar.program import Term
from discover.grammar.variables import variable
from discover.search.propose.pysr import PySR

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the mocks use signals and FIFOs")

MOCK = """
import json, os, pathlib, signal, subprocess, sys, numpy as np
HERE = pathlib.Path(__file__).parent
print("a banner, as Julia prints them")

class PySRRegressor:
    def __init__(self, *, {option}=None, **options):
        assert {option} is not None

    def fit(self, X, y, *, variable_names):
        (HERE / "asked.json").write_text(json.dumps([X.tolist(), y.tolist()]))
        {body}
"""
FIND_RIPPLE = """x = X[:, 0]
        def miss(a):
            return np.linalg.lstsq(np.column_stack([x, np.sin(a * x * x)]), y, rcond=None)[1][0]
        a = min(np.arange(0.5, 8, 0.01), key=miss)
        self.equations_ = {"equation": [
            "0.3", "x0 * -1.1", f"(sin(square(x0) * {a}) * 0.4) - (x0 / 0.9)", "x0 / (x1 - x1)",
            "open('written', 'w')", "x9 + 1", "square(x0", "NaN", "log(x0 - 50.0)",
        ]}"""
SLEEPER = "import signal; signal.pause()"


def ripple(x):
    return -2 * x + np.sin(2 * x * x)


def stalled(metre=1.0, second=1.0):
    return last_chance(ripple, 600, 2.2, metre, second)


@pytest.fixture(scope="module")
def view():
    return stalled()


@pytest.fixture
def mock(tmp_path, monkeypatch):
    def install(body, option="parallelism"):
        (tmp_path / "pysr.py").write_text(MOCK.format(body=body, option=option))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


def best(view, proposals):
    scored = [fitted(view.scorer, p) for p in proposals if view.scorer.language.admits(p.program)]
    return min((s for s in scored if not s.fit.failure), key=lambda s: s.total_nats)


def assert_is_the_ripple(scored):
    x = np.linspace(-1.8, 2, 30)
    leaves = scored.equations.at(scored.fit.values)
    force = evaluate(scored.equations.rates[1], {variable(0): x, variable(1): 0.0, **leaves})
    assert force == pytest.approx(ripple(x), abs=0.02)


@pytest.mark.parametrize("option", ["parallelism", "procs"])
def test_an_answer_becomes_terms_and_bad_equations_are_skipped(view, mock, option):
    mock(FIND_RIPPLE, option)
    with PySR() as pysr:
        found = best(view, list(pysr(view)))
    assert_is_the_ripple(found)
    formula = Term("formula", (0,), formula=("sin", "scale", "pow", "v0", "i2"))
    law = {formula, Term("spring", (0,)), Term("viscous", (0,))}
    assert set(view.scorer.language.law(found.program)) == law


def test_units_change_neither_the_question_nor_the_score(view, mock, tmp_path):
    mock(FIND_RIPPLE)
    asked, found = [], []
    for each in (view, stalled(metre=1e3, second=1e-2)):
        with PySR() as pysr:
            found.append(best(each, list(pysr(each))))
        asked.append(np.column_stack(json.loads((tmp_path / "asked.json").read_text())))
    assert asked[0] == pytest.approx(asked[1], abs=1e-3)
    assert found[0].program == found[1].program
    assert found[0].total_nats == pytest.approx(found[1].total_nats, abs=0.1)


def test_the_beam_goes_on_while_it_works(view, mock, tmp_path):
    os.mkfifo(tmp_path / "gate")
    mock(f"(HERE / 'gate').is_fifo() and (HERE / 'gate').read_text()\n        {FIND_RIPPLE}")
    with PySR() as pysr:
        for _ in range(2):
            assert not list(pysr(replace(view, last_chance=False)))
        with (tmp_path / "gate").open("w"):
            (tmp_path / "gate").unlink()
        assert list(pysr(view))


@pytest.mark.parametrize("ending", ["budget", "ctrl-c"])
def test_nothing_outlives_the_block(view, mock, tmp_path, ending):
    os.mkfifo(tmp_path / "held")
    mock(f"subprocess.run([sys.executable, '-c', {SLEEPER!r}], stdout=open(HERE / 'held', 'w'))")
    with pytest.raises((KeyboardInterrupt, TimeoutError)), PySR() as pysr:
        assert not list(pysr(replace(view, last_chance=False)))
        held = (tmp_path / "held").open()
        patience = iter([True] * 3)
        assert not list(pysr(replace(view, wanted=lambda: next(patience, False))))
        raise KeyboardInterrupt if ending == "ctrl-c" else TimeoutError
    with held:  # the end of the file comes only when the child and its own child are gone
        assert held.read() == ""


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise RuntimeError('Julia\\nfailed')", "RuntimeError: Julia failed"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "status -9"),
    ],
)
def test_a_death_is_reported_once_and_the_search_goes_on(view, mock, capsys, body, reason):
    mock(body)
    with PySR() as pysr:
        assert not [*pysr(view), *pysr(view)]
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line
    assert "goes on" in line


@pytest.mark.parametrize(
    ("interpreter", "reason"),
    [
        (f"{shlex.quote(sys.executable)} -I -S", "No module named 'pysr'"),
        ("/no/such/python", "No such file"),
        ("", "empty"),
        ("python 'unclosed", "quotation"),
        ("false", "status 1"),
    ],
)
def test_a_bad_interpreter_is_one_line(interpreter, reason):
    with pytest.raises(DiscoverError, match=reason) as caught, PySR(interpreter):
        pass
    assert "\n" not in str(caught.value)


def test_a_launcher_with_spaces_and_a_banner_works(view, mock, tmp_path):
    mock(FIND_RIPPLE)
    launcher = Path(tmp_path, "my python")
    launcher.write_text(f'#!/bin/sh\necho activated\n{shlex.quote(sys.executable)} "$@"\n')
    launcher.chmod(0o755)
    with PySR(str(launcher)) as pysr:
        assert list(pysr(view))


@pytest.mark.skipif(
    not os.environ.get("DISCOVER_PYSR_PYTHON"),
    reason="set DISCOVER_PYSR_PYTHON to an interpreter that has PySR",
)
def test_real_pysr_finds_a_ripple(view):
    with PySR(os.environ["DISCOVER_PYSR_PYTHON"]) as pysr:
        assert_is_the_ripple(best(view, list(pysr(view))))
