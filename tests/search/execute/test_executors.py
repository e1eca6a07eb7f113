"""Threads, and the faults that a search has to survive wherever it fits."""

import math
import resource
import signal
import subprocess
import sys
import threading

import pytest
from fitting import trials_of

import discover
from discover.evaluators.preparation.survey import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.module import port
from discover.grammar.operators import exp
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.attempt import attempt
from discover.search.execute.executors import HANGS, Threads
from discover.search.records import Proposal
from discover.worlds.oscillator import Oscillator

DATA = Oscillator(damping=0.3).observe(0, samples=200, show_drive=False)
SPRING = Program((Slot(Role.POSITION),), (Term("spring", (0,)), Term("sensor_noise", (0,))))
QUICK = {"workers": 1, "alarms": False}


def edits(names, *modules):
    """A round that adds each named module to a fitted spring."""
    language = Language(1, 0, (*BUILT_IN, *modules))
    scorer = SeriesScorer(language, DATA, survey(language, DATA))
    seed = Proposal(SPRING, hints=({"spring(0)/k": 2.25},))
    parent = attempt(scorer, seed, 0, math.inf, lambda: True).scored
    proposals = [Proposal(SPRING.edited(add=[Term(name, (0,))]), parent) for name in names]
    return scorer, proposals


def fits(executor, work):
    return {t.scored.program: t.scored.fit for t in trials_of(executor, *work)}


def failures(executor, work):
    found = fits(executor, work)
    return [found[proposal.program].failure for proposal in work[1]]


def trials(study):
    return sorted(
        (index, t.round, t.scored.program, t.scored.total_nats)
        for index, stage in enumerate(study.result.store.stages())
        for t in stage.trials
    )


def test_the_number_of_threads_changes_no_fit():
    work = edits(["viscous", "drag", "cubic_spring", "quadratic_spring"])
    alone = [attempt(work[0], p, 1, math.inf, lambda: True).scored for p in work[1]]
    assert fits(Threads(1), work) == fits(Threads(3), work) == {s.program: s.fit for s in alone}


@pytest.mark.parametrize("error", [KeyError("k"), MemoryError("m"), SystemExit("s")])
def test_a_candidate_that_raises_is_a_failed_trial(error):
    @port()
    def broken(constants, q):
        raise error

    first, second = failures(Threads(1), edits(["broken", "viscous"], broken))
    assert type(error).__name__ in first
    assert not second


def test_a_candidate_that_overflows_is_a_failed_trial():
    @port()
    def huge(constants, q):
        return q.v * 10.0**400

    @port()
    def infinite(constants, q):
        return exp(exp(1e3 + q.v * q.v))

    found = failures(Threads(1), edits(["huge", "infinite", "viscous"], huge, infinite))
    assert [bool(failure) for failure in found] == [True, True, False]


def test_a_spinning_candidate_is_stopped_and_waited_for_only_once():
    stopped, calls = threading.Event(), []

    @port()
    def spinning(constants, q):
        calls.append(q)
        try:
            while True:
                pass
        finally:
            stopped.set()

    work, threads = edits(["spinning", "viscous"], spinning), Threads(1, patience_seconds=0.5)
    assert failures(threads, work) == failures(threads, work) == [HANGS, ""]
    assert stopped.wait(30)
    assert len(calls) == 1


def test_a_blocked_candidate_holds_up_neither_the_round_nor_a_stop():
    entered, release = threading.Event(), threading.Event()

    @port()
    def blocked(constants, q):
        entered.set()
        release.wait()
        return q.v

    work = edits(["blocked", "viscous"], blocked)
    try:
        assert list(trials_of(Threads(1, math.inf), *work, lambda: not entered.is_set())) == []
        assert failures(Threads(1, patience_seconds=0.5), work) == [HANGS, ""]
    finally:
        release.set()


def test_unwanted_work_is_left_out():
    (scorer, proposals), done = edits(["viscous"]), []
    for trial in trials_of(Threads(2), scorer, proposals * 2000, lambda: not done):
        done.append(trial)
    assert 0 < len(done) < 2000


def test_a_search_goes_on_past_a_broken_plug_in_and_stores_its_failures(tmp_path):
    plugin = tmp_path / "faulty.py"
    plugin.write_text(
        "from discover.plugin import port\n@port()\ndef broken(constants, q):\n    return {}[1]\n"
    )
    discover.run(DATA, out=tmp_path / "a.study", plugins=[plugin], rounds=3, **QUICK)
    study = discover.load(tmp_path / "a.study")
    scored = [t.scored for stage in study.result.store.stages() for t in stage.trials]
    broken = [s for s in scored if Term("broken", (0,)) in s.program.terms]
    assert broken
    assert all("faulty.py line 4: KeyError" in s.fit.failure for s in broken)
    assert Term("viscous", (0,)) in study.selected.scored.program.terms


def test_a_full_disk_is_one_line_and_the_study_resumes(tmp_path):
    path = tmp_path / "a.study"
    kept = trials(discover.run(DATA, out=path, rounds=1, **QUICK))
    size = path.stat().st_size

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [sys.executable, "-B", "-m", "discover", "resume", path, "--no-alarms"]
    full = subprocess.run(command, preexec_fn=fill_disk, capture_output=True, text=True)
    assert full.returncode == 2
    (line,) = full.stderr.splitlines()
    assert "what it last saved is kept" in line
    assert trials(discover.load(path)) == kept
    resumed = discover.load(path).resume(rounds=2, **QUICK)
    assert trials(resumed) == trials(discover.run(DATA, rounds=3, **QUICK))


def test_a_second_search_cannot_write_the_same_study(tmp_path):
    path, others = tmp_path / "a.study", []
    study = discover.run(DATA, out=path, rounds=1, **QUICK)

    def intrude(count, law):
        if not others:
            command = [sys.executable, "-m", "discover", "resume", path]
            others.append(subprocess.run(command, capture_output=True, text=True))

    study.resume(rounds=1, progress=intrude, **QUICK)
    assert others[0].returncode == 2
    (line,) = others[0].stderr.splitlines()
    assert "another search is writing" in line
    assert trials(study) == trials(discover.run(DATA, rounds=2, **QUICK))
