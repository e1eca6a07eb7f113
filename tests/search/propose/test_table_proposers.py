"""What joins the search of a table: functions from plug-ins, PySR, and tasks for any worker."""

import math
import os
import pickle

import numpy as np
import pytest
from fitting import trials_of
from support import find

import discover
from discover.dispatch import scorer_of
from discover.search.execute.executors import Threads
from discover.search.propose import tables
from discover.search.propose.pysr import PySR
from discover.search.records import View

PLUGIN = '''
from discover.plugin import exp, factor, minimum

@factor()
def capped(c, x):
    """growth up to a ceiling"""
    top = c.like("top", x, starts=(0.5, 1.2))
    return minimum(x, top) * exp(-x / top / 7)
'''
MOCK = """
import numpy as np

class PySRRegressor:
    def __init__(self, *, parallelism, **options):
        pass

    def fit(self, X, y, *, variable_names):
        def miss(a):
            return np.linalg.lstsq(np.sin(a * X[:, :1] ** 2), y, rcond=None)[1][0]
        a = min(np.arange(0.5, 40, 0.02), key=miss)
        self.equations_ = {"equation": [
            "0.3", f"sin(square(x0) * {a}) * 0.4", "x0 / (x0 - x0)", "open('a', 'w')", "x9 + 1",
        ]}
"""


def view_of(study):
    scored = study.selected.scored
    return View(scorer_of(study.result), [scored], [scored], [], True, lambda: True)


def test_a_plugged_in_function_is_used_with_its_constant_fitted(tmp_path):
    (plugin := tmp_path / "capped.py").write_text(PLUGIN)
    random = np.random.default_rng(0)
    x, z = random.uniform([0, 1], [9, 3], (45, 2)).T
    y = 2.7 * z * np.minimum(x, 4.1) * np.exp(-x / 4.1 / 7) + 0.03 * random.standard_normal(45)
    data, out = {"x": x, "z": z, "y": y}, tmp_path / "s.study"
    study = find(data, target="y", plugins=[plugin], rounds=1, out=out)
    gain, top, _ = study.selected.parameters
    assert (gain.value, top.value) == pytest.approx((2.7, 4.1), rel=0.01)
    assert top.meaning == "top of growth up to a ceiling"
    alone = discover.load(out).selected.simulate({"x": [7.0], "z": [2.0]})
    assert alone["y"].tolist() == pytest.approx([5.4 * 4.1 * np.exp(-1 / 4.1)], rel=0.01)
    plain = {"x": x, "y": 3 * x**2}
    with_it, without = (find(plain, target="y", plugins=own).selected for own in ([plugin], []))
    assert (with_it.text, with_it.nats.total) == (without.text, pytest.approx(without.nats.total))


def test_a_module_that_a_table_has_no_use_for_is_refused(tmp_path):
    (plugin := tmp_path / "loss.py").write_text(
        "from discover.plugin import port\n@port()\ndef loss(c, x):\n    return x.v\n"
    )
    with pytest.raises(discover.DiscoverError, match="the module loss is for time series"):
        find({"x": [1, 2, 3, 4], "y": [2, 4, 7, 8]}, target="y", plugins=[plugin])


@pytest.fixture(scope="module")
def chirp():
    """A search that has found nothing, as it was stopped at once."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 4e3, 45)
    y = 3e-9 * (np.sin(1.3e-6 * x * x) + 0.02 * random.standard_normal(45))
    return view_of(find({"x": x, "y": y}, target="y", budget=1e-3))


@pytest.mark.skipif(os.name != "posix", reason="as the other tests of PySR")
def test_an_answer_of_pysr_is_fitted_in_the_users_units(chirp, tmp_path, monkeypatch):
    (tmp_path / "pysr.py").write_text(MOCK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with PySR() as pysr:
        work = chirp.scorer, list(pysr(chirp))
    best = min((t.scored for t in trials_of(Threads(1), *work)), key=lambda s: s.total_nats)
    assert [term.formula for term in best.program.terms] == [("#*sin(#*x0**(2))",)]
    assert [*best.fit.values.values()][:2] == pytest.approx([3e-9, 1.3e-6], rel=0.02, abs=0)
    assert find({"x": [1, 2, 3, 5], "y": [2, 4, 6, 10]}, target="y", pysr=True).selected.text


def test_a_stalled_search_hands_out_tasks_that_give_one_answer_anywhere(monkeypatch):
    monkeypatch.setattr(tables, "_RESTART_EFFORT", 0.01)
    x = np.linspace(0, 4, 200)
    view = view_of(find({"x": x, "y": np.exp(-x) + x * x}, target="y", budget=1e-3))
    stalled = tables._Quest(view.scorer, tables._Aim(), 0.0001)
    stalled.explorer.advance(math.inf)
    tasks, answers = list(stalled.restarts()), []
    for workers, own in ((1, tasks), (3, pickle.loads(pickle.dumps(tasks)))):  # noqa: S301
        trials = trials_of(Threads(workers), view.scorer, own)
        answers.append(sorted((t.scored.total_nats, t.scored.program) for t in trials))
    assert answers[0] == answers[1]
    assert len(answers[0]) == 3
    assert answers[0][0][0] < tables._scored(view.scorer, tasks[0]).total_nats - 100
