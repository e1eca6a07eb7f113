import math
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.alarms.candidates import candidate_set, conformal_threshold

from .alarms.bench import body, case, ring

RIVALS = [body("spring"), body("sine", "viscous"), body("pendulum", "viscous")]


def test_the_threshold_is_the_stated_order_statistic():
    assert conformal_threshold(range(1, 100), 0.05) == 95
    assert conformal_threshold(range(19, 0, -1), 0.05) == 19
    assert conformal_threshold(range(18), 0.05) == math.inf


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 50), min_size=2, max_size=40), st.floats(0.01, 0.5))
def test_any_one_of_exchangeable_scores_is_covered_often_enough(scores, alpha):
    covered = [
        score <= conformal_threshold(scores[:i] + scores[i + 1 :], alpha)
        for i, score in enumerate(scores)
    ]
    assert sum(covered) >= (1 - alpha) * len(scores) - 1e-6


def test_keeps_what_the_data_allow_and_drops_the_rest():
    found = candidate_set(case(ring(), "spring", "viscous", rivals=RIVALS))
    assert [m.program for m in found.members] == [body("spring", "viscous"), RIVALS[1]]
    assert found.members[0].nats == 0 < found.members[1].nats <= found.threshold_nats < math.inf
    assert f"within {found.threshold_nats:.1f} nats" in found.assumption


def test_the_selected_program_and_its_twins_stay_however_far_behind():
    found = case(ring(), "spring", rivals=[body("spring", "viscous"), RIVALS[1]])
    best, other = found.rivals
    members = candidate_set(found, [replace(other, structure_nats=1e3)]).members
    assert [m.program for m in members] == [body("spring"), best.program, other.program]
    assert members[0].nats > 100
    assert members[2].nats > 100
