"""Each cause is named where it is the truth, and so not where another is."""

import numpy as np
import pytest
from scipy.signal import lfilter

from discover.audit.alarms.residuals import residuals
from discover.grammar.program import Role

from .bench import TIMES, body, case, case_of, program, rate, record, ring, scorer_of, sense, swing


def clipped():
    return case_of(scorer_of(record(sense(ring()).clip(-0.6, 0.6))), body("spring", "viscous"))


def delayed():
    u = np.repeat(np.random.default_rng(0).normal(size=40), 20)
    x = lfilter([*[0] * 7, 0.05], [1, -0.95], u)
    law = program(Role.LEVEL, rate(("linear", 0)), rate(("linear", -1)), "process_noise")
    return case_of(scorer_of(record(sense(x), u=u)), law)


def smoothed():
    return case_of(scorer_of(record(sense(ring(), memory=0.6))), body("spring", "viscous"))


def missing_term():
    return case(swing(lambda t, x, v: -2.25 * x - 0.1 * v - 0.2 * x * x), "spring", "viscous")


def unrecorded():
    return case(ring() + 0.005 * np.sin(9 * TIMES), "spring", "viscous")


def unlike_runs():
    t = TIMES[:200:5]
    runs = [
        record(sense(1 + level + np.exp(-t), i), t) for i, level in enumerate((-0.1, 0, 0.1, 0.2))
    ]
    return case_of(scorer_of(*runs), program(Role.LEVEL, rate(("linear", 0)), "offset"))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (clipped, "a clip of x at -0.6"),
        (delayed, "a delay or a lag between u and x"),
        (smoothed, "a filter in the sensor"),
        (missing_term, "a term that the search has not found"),
        (unlike_runs, "a constant that differs from run to run"),
        (unrecorded, "an input that was not recorded"),
    ],
)
def test_the_likeliest_cause_is_the_true_one(make, cause):
    alarm = residuals(make())
    assert alarm.fired
    assert alarm.cause.startswith(cause)
    assert alarm.message.endswith(f"{alarm.cause}. {alarm.remedy}")
