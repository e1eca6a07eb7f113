import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.alarms.bic import bic
from discover.audit.alarms.review_records import SLIGHT
from discover.audit.review import review

from .bench import body, case, rate, ring, swing

RIVALS = [body("spring"), body("spring", "viscous", "cubic_spring"), body("pendulum", "viscous")]


def test_a_clear_winner_is_quiet_and_heads_the_table():
    found = case(ring(), "spring", "viscous", rivals=RIVALS)
    alarm, table = bic(found)
    assert not alarm.fired
    assert table[0].program == found.selected.program
    assert {row.program for row in table[1:]} == set(RIVALS)
    assert all(row.delta_bic > 0 and row.delta_nats > 0 for row in table[1:])


def test_delta_bic_matches_least_squares_on_the_free_runs():
    found = case(ring(), "spring", "viscous", rivals=RIVALS[1:2])
    count, scorer = found.scorer.rows.count, found.scorer

    def textbook(scored):
        trace = scorer.trace(scored)
        recursive = trace.innovations**2 / trace.variances * scored.fit.values[noise] ** 2
        return count * math.log(np.mean(recursive)) + len(scored.fit.values) * math.log(count)

    noise = "sensor_noise(0)/noise"
    expected = textbook(found.rivals[0]) - textbook(found.selected)
    assert bic(found)[1][1].delta_bic == pytest.approx(expected, abs=0.5)


def test_fires_when_bic_prefers_another_law():
    alarm, _ = bic(case(ring(0.002), "spring", rivals=[body("spring", "viscous")]))
    assert alarm.fired
    assert "BIC prefers another law (+ viscous(0))" in alarm.message


def test_fires_when_the_lead_is_too_small_to_call():
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v - 1e-4 * v * abs(v), start=0.25)
    found = case(x, "spring", "viscous", rivals=[body("pendulum", "viscous")])
    rival = found.rivals[0]
    close = rival.structure_nats + found.selected.total_nats + 1 - rival.total_nats
    alarm, _ = bic(replace(found, rivals=[replace(rival, structure_nats=close)]))
    assert alarm.fired
    assert "1.0 nats, too small to call" in alarm.message


@pytest.mark.parametrize(
    "same", [body("spring", rate(("linear", 1))), body("spring", "viscous", "process_noise")]
)
def test_another_spelling_or_noise_is_no_rival_law(same):
    found = case(ring(), "spring", "viscous", rivals=[same])
    tied = replace(found.rivals[0], structure_nats=found.rivals[0].structure_nats - 50)
    assert tied.total_nats < found.selected.total_nats
    assert not bic(replace(found, rivals=[tied]))[0].fired


def without_its_quintic(strength):
    x = swing(lambda t, x, v: -2.25 * x - 0.4 * v - strength * x**5)
    return case(x, "spring", "viscous", rivals=[body("spring", "viscous", "quintic_spring")])


def reviewed(found):
    done = review(found.scorer, found.selected, found.rivals, checks={})
    assert max(done.outlook.miss, done.outlook.doubt) < SLIGHT
    return done.alarms[0]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.floats(0.08, 0.13) | st.floats(0.2, 0.6))
def test_a_real_correction_is_an_alarm_only_if_it_grows_beyond_the_data(strength):
    alarm, grows = reviewed(without_its_quintic(strength)), strength >= 0.2
    assert (alarm.fired, alarm.remark) == (grows, not grows)
    assert ("they differ by" in alarm.message) == alarm.remedy.startswith("Measure from x") == grows


def test_a_correction_that_the_score_does_not_back_is_a_remark():
    found = without_its_quintic(0.4)
    rival = found.rivals[0]
    tied = rival.structure_nats + found.selected.total_nats - rival.total_nats
    assert reviewed(replace(found, rivals=[replace(rival, structure_nats=tied)])).remark
