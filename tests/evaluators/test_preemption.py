"""Stopping work that never asks whether it is wanted."""

import importlib
import sys
import threading

import numpy as np
import pytest

from discover.evaluators import preemption
from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted, with_grace


def test_a_result_or_an_error_comes_back():
    assert while_wanted(lambda: True, lambda: 3) == 3
    with pytest.raises(KeyError):
        while_wanted(lambda: True, lambda: {}[1])


def test_an_endless_loop_is_ended():
    began, ended = threading.Event(), threading.Event()

    def spin():
        try:
            while True:
                began.set()
        finally:
            ended.set()

    with pytest.raises(Abandoned):
        while_wanted(lambda: not began.is_set(), spin)
    assert ended.wait(30)


def test_an_import_is_not_waited_for_and_not_broken(tmp_path, monkeypatch):
    began, release, ended = (threading.Event() for _ in range(3))
    monkeypatch.setattr(sys, "gates", (began, release), raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    source = "import sys\nsys.gates[0].set()\nwhile not sys.gates[1].wait(0.01): pass\nwhole = 1\n"
    (tmp_path / "slow_to_load.py").write_text(source)

    def load():
        try:
            importlib.import_module("slow_to_load")
        finally:
            ended.set()

    with pytest.raises(Abandoned):
        while_wanted(lambda: not began.is_set(), load)
    assert not ended.wait(0.2)
    release.set()
    assert ended.wait(30)
    assert sys.modules.pop("slow_to_load").whole


def test_grace_runs_from_the_stop(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(preemption.time, "monotonic", lambda: now[0])
    wanted, seen = with_grace(lambda: now[0] < 10), []
    for now[0] in (0.0, 9.0, 10.0, 10.5, 11.5):
        seen.append(wanted())
    assert seen == [True, True, True, True, False]


@pytest.mark.filterwarnings("error")
def test_an_overflow_in_the_work_prints_no_warning():
    assert while_wanted(lambda: True, lambda: np.exp(np.float64(1e9))) == np.inf
