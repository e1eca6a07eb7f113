"""Ctrl-C is heard in every part of a search, and the study always holds an answer."""

import os
import signal
import threading

import numpy as np
import pytest
from support import find

import discover
from discover.audit import review
from discover.evaluators.preparation import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.search import outcome, pool, starts
from discover.search.propose.rates import guesses
from discover.search_run import SearchRun
from discover.worlds.oscillator import Oscillator

DATA = Oscillator(damping=0.3).observe(0, samples=200, show_drive=False)


@pytest.fixture
def stall(monkeypatch):
    """Make a function press Ctrl-C and then block, as in one long pass of compiled code."""
    release = threading.Event()

    def stall(owner, name, after=0):
        real, calls = getattr(owner, name), []

        def stalled(*args, **options):
            calls.append(None)
            if len(calls) == after + 1:
                os.kill(os.getpid(), signal.SIGINT)
                assert release.wait(120), "the search waited"
            return real(*args, **options)

        monkeypatch.setattr(owner, name, stalled)

    yield stall
    release.set()


@pytest.fixture(scope="module")
def straight():
    return find(DATA, rounds=1)


@pytest.mark.parametrize(
    "place",
    [(survey, "survey"), (guesses, "_sides"), (pool, "rank", 1), (SeriesScorer, "score", 1)],
)
def test_a_stop_in_the_first_round_leaves_an_answer_to_resume(stall, straight, tmp_path, place):
    stall(*place)
    find(DATA, out=tmp_path / "a.study", alarms=True)
    study = discover.load(tmp_path / "a.study")
    assert (study.status, study.selected.family) == ("interrupted", "none")
    study.resume("1h", rounds=1, alarms=False)
    assert study.selected.to_json() == straight.selected.to_json()


def test_a_stop_in_a_free_run_keeps_the_law(stall, straight):
    stall(outcome, "gaps")
    study = find(DATA, rounds=1)
    assert study.selected.to_json() == straight.selected.to_json()
    assert all(np.isnan(entry.free_run_r2) for entry in study.outcome.rivals)


def test_a_stop_inside_an_alarm_marks_it_as_not_run(stall):
    stall(review.bic, "_rivals")
    study = find(DATA, rounds=1, alarms=True)
    assert study.selected.family == "H+port"
    assert {alarm.ran for alarm in study.alarms} == {False}


@pytest.mark.parametrize("world", ["swarm", "sequence", "interferometer", "controls", "telescope"])
def test_a_spent_budget_fits_only_the_null_program(world):
    study = find(discover.sample_world(world).data, budget="1ms", alarms=True)
    assert (study.status, study.outcome.candidates_scored) == ("budget", 1)
    assert "stopped at its budget" in repr(study)


def test_starts_are_drawn_without_listing_every_combination():
    drawn = starts._combinations([[0.0, 1.0, 2.0]] * 60)
    assert [sum(start) for start in drawn] == [0, 60, 120]
    drawn = starts._combinations([[0.0, 1.0, 2.0]] * 4)
    assert [sum(next(drawn)) for _ in range(6)] == [0, 1, 1, 1, 1, 2]


def test_rounds_that_ran_out_are_not_called_a_budget(straight):
    assert "ran out of rounds" in repr(straight)
    assert (straight.to_json()["status"], straight.to_json()["ending"]) == ("budget", "rounds")


def test_a_study_that_died_after_add_does_not_claim_to_have_converged(tmp_path, monkeypatch):
    study = find(DATA, out=tmp_path / "a.study")
    assert study.status == "converged"
    with monkeypatch.context() as patch:
        patch.setattr(SearchRun, "search", lambda *_: None)
        study.add(Oscillator(damping=0.3).observe(1, samples=150, show_drive=False))
    study = discover.load(study.path)
    assert study.status == "interrupted"
    assert "fits the runs that were added" in repr(study)
    assert study.resume("1ms").status == "budget"
    assert "fits the runs" not in repr(study.resume("1h", rounds=1, alarms=False))
