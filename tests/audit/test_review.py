import itertools
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.alarms.review_records import Review
from discover.audit.review import CHECKS, review
from discover.grammar.program import Role
from discover.serialise.trees import from_tree, to_tree

from .alarms.bench import (
    TIMES,
    C,
    K,
    body,
    case,
    case_of,
    program,
    rate,
    record,
    ring,
    scorer_of,
    sense,
    swing,
)  # fmt: skip

QUICK = {name: check for name, check in CHECKS.items() if name != "fit-gap"}


def reviewed(found, checks=QUICK, **options):
    return review(found.scorer, found.selected, found.rivals, checks=checks, **options)


def fired(result):
    assert all(alarm.ran for alarm in result.alarms)
    return {alarm.name for alarm in result.alarms if alarm.fired}


@pytest.fixture(scope="module")
def right():
    return case(ring(), "spring", "viscous", rivals=[body("spring"), body("sine", "viscous")])


def test_a_right_program_passes_all_seven_alarms(right):
    result = reviewed(right, CHECKS)
    names = {"BIC", "residuals", "identifiability", "second law", "drift", "stability", "fit-gap"}
    assert {alarm.name for alarm in result.alarms} == names
    assert not fired(result)
    assert all(result.errors[key] >= error for key, error in right.selected.fit.errors.items())


def test_is_deterministic_and_survives_json(right):
    result = reviewed(right)
    assert from_tree(json.loads(json.dumps(to_tree(result), allow_nan=False)), Review) == result
    assert reviewed(right) == result


def test_a_stored_review_is_read_without_numba():
    script = "import sys, discover.audit.alarms.review_records; print('numba' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "False"


@pytest.mark.parametrize("patience", [0, 2, 7, 12])
def test_checks_that_are_cut_short_say_so(right, patience):
    asked, whole = itertools.count(), reviewed(right)
    result = reviewed(right, wanted=lambda: next(asked) < patience)
    done = [alarm for alarm in result.alarms if alarm.ran]
    assert done == list(whole.alarms[: len(done)])
    assert result.alarms[len(done) :]
    assert all(a.message.startswith("Not run") and not a.fired for a in result.alarms[len(done) :])
    assert (result.errors, result.candidates) == (whole.errors, whole.candidates)


def test_a_failing_check_costs_only_itself(right):
    result = reviewed(right, {"broken": lambda case: 1 / 0, "drift": QUICK["drift"]})
    assert [alarm.ran for alarm in result.alarms] == [True, False, True]
    assert "ZeroDivisionError" in result.alarms[1].message


def test_speaks_in_the_users_words():
    class Words:
        def constant(self, key):
            return {K: "stiffness", C: "friction"}[key]

        def variable(self, index):
            return {0: "angle", -1: "torque"}[index]

        def change(self, other):
            return "a sine force"

    found = case(ring(), "spring", "viscous", rivals=[body("sine", "viscous")], u=ring())
    result = reviewed(found, describe=Words())
    assert any(
        "torque follows angle, as under feedback, so stiffness" in a.message for a in result.alarms
    )
    assert result.bic[1].change == result.candidates.members[1].change == "a sine force"


def test_the_law_in_the_magnitude_is_a_candidate_though_never_searched():
    times, runs = TIMES[:200], []
    for seed, g in enumerate((0.5, 1.5)):
        x = swing(lambda t, x, v, g=g: -(2.25 + g) * x, times=times)
        runs.append(replace(record(sense(x, seed), times), context={"G": g}))
    terms = [rate(("linear", 0), (name, -1)) for name in ("linear", "magnitude")]
    result = reviewed(case_of(scorer_of(*runs), body("spring", terms[0]), {f"{terms[0]}/r": -1}))
    assert [m.program for m in result.candidates.members] == [body("spring", t) for t in terms]
    assert fired(result) == {"identifiability"}


@pytest.mark.parametrize("walks", [False, True])
def test_no_law_raises_no_alarm_on_noise(walks):
    noise = np.random.default_rng(0).normal(size=len(TIMES))
    scorer = scorer_of(record(noise.cumsum() if walks else noise))
    assert not fired(reviewed(case_of(scorer, program(Role.STILL, *["process_noise"] * walks))))


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(-12, 20), st.floats(-4, 4), st.sampled_from([0.1, -0.004]))
def test_units_change_no_alarm(log_length, log_time, damping):
    def alarms(length, time):
        scorer = scorer_of(record(length * sense(ring(damping)), time * TIMES))
        law = body("spring", *["viscous"] * (damping > 0))
        return fired(reviewed(case_of(scorer, law, {K: 2.25 / time**2, C: 0.1 / time})))

    assert alarms(10**log_length, 10**log_time) == alarms(1, 1)
