"""Sealing, stopping and resuming."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import TIMES, close, coefficients, find, noisy, swing

import discover
from discover.evaluators import row_selection as protocol
from discover.search.beam import BeamSearch
from discover.worlds.oscillator import Oscillator

DATA = Oscillator(quartic=0.5, damping=0.1, force=0.3).observe(0, samples=400)


def answer(study):
    return {key: value for key, value in study.to_json().items() if key not in ("study", "audit")}


@pytest.fixture(scope="module")
def straight():
    return find(DATA)


def test_sealed_rows_change_nothing(straight):
    run = DATA.runs[0]
    x = run.observed["x"].copy()
    for _, first, end in straight.result.settings.seal:
        x[first:end] = 1e6
    spoiled = replace(DATA, runs=(replace(run, observed={"x": x}),))
    assert np.count_nonzero(x == 1e6) == 80
    assert answer(find(spoiled)) == answer(straight)


def test_a_round_at_a_time_gives_the_same_answer(straight, tmp_path):
    study = find(DATA, out=tmp_path / "a.study", rounds=1)
    assert study.status == "budget"
    while study.status != "converged":
        study = discover.load(study.path).resume("1h", rounds=1, alarms=False, workers=2)
    assert answer(study) == answer(straight)


KILLED = """
import os, signal, sys, discover
from discover.search.beam import BeamSearch
from discover.worlds.oscillator import Oscillator

def progress(count, law):
    if count >= int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

data = Oscillator(quartic=0.5, damping=0.1, force=0.3).observe(0, samples=400)
discover.run(data, out=sys.argv[1], budget="1h", progress=progress)
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL")
@pytest.mark.parametrize("count", [20, 130])
def test_a_killed_search_opens_and_resumes_to_the_same_answer(straight, tmp_path, count):
    path = tmp_path / "killed.study"
    child = subprocess.run([sys.executable, "-c", KILLED, path, str(count)])
    assert child.returncode == -signal.SIGKILL
    study = discover.load(path)
    assert study.status == "interrupted"
    assert "x''" in repr(study)
    assert answer(study.resume("1h", alarms=False)) == answer(straight)


def test_ctrl_c_keeps_the_best_answer_and_resumes_to_the_same(straight):
    pressed = []

    def press(count, law):
        if count >= 40 and not pressed:
            pressed.append(count)
            signal.raise_signal(signal.SIGINT)

    study = find(DATA, progress=press)
    assert study.status == "interrupted"
    assert study.outcome.candidates_scored < straight.outcome.candidates_scored
    assert study.selected.family != "none"
    assert answer(study.resume("1h", alarms=False)) == answer(straight)


def test_a_spent_budget_still_leaves_an_answer():
    study = find(DATA, budget="1ms")
    assert (study.status, study.selected.family) == ("budget", "none")


@pytest.mark.parametrize("force", [0.0, 0.3])
def test_a_search_that_is_cut_short_keeps_no_term_that_does_nothing(force, monkeypatch):
    run = BeamSearch.run
    monkeypatch.setattr(BeamSearch, "run", lambda *given: (run(*given[:-1], 1)[0], "budget"))
    study = discover.run(Oscillator(damping=0.1, force=force).observe(0), alarms=False)
    (stage,) = study.result.store.stages()
    seed = min((trial.scored for trial in stage.trials), key=lambda scored: scored.total_nats)
    before, after = ({t.module for t in s.program.terms} for s in (seed, study.selected.scored))
    assert {"spring", "viscous", "forcing"} <= before
    assert after & {"spring", "viscous", "forcing"} == {
        "spring",
        "viscous",
        *["forcing"] * (force > 0),
    }


def test_long_data_is_searched_in_part_and_its_finalists_see_every_row():
    t = 0.05 * np.arange(3 * protocol.ROW_LIMIT)
    x = np.exp(-0.001 * t) * np.cos(1.5 * t)
    study = find({"t": t, "x": noisy(x)}, holdout=0, rounds=4)
    assert study.outcome.rows_scored == len(t)
    assert coefficients(study, "x_dot") == close({"x": -2.25, "x_dot": -0.002}, 0.002)


def test_a_dataframe_arrays_and_a_file_give_one_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"t": TIMES[:200], "x": noisy(swing(TIMES[:200])[0])}).round(6)
    table.to_csv("swing.csv", index=False)
    found = [find(data, rounds=2).selected.rates for data in (table, dict(table), "swing.csv")]
    assert found[0] == found[1] == found[2]
