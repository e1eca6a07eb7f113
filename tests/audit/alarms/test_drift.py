import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.alarms.drift import drift, halves, split_test
from discover.evaluators.row_selection import Piece

from .bench import TIMES, C, K, body, case, case_of, record, ring, scorer_of, sense, swing

LAW = body("spring", "viscous")


def test_steady_constants_are_quiet_even_under_correlated_noise():
    for memory in (0, 0.9):
        assert not drift(case_of(scorer_of(record(sense(ring(), memory=memory))), LAW)).fired


def test_names_the_constant_that_stepped():
    x = swing(lambda t, x, v: -2.25 * x - (0.05 if t < 20 else 0.06) * v)
    alarm = drift(case(x, "spring", "viscous"))
    assert alarm.fired
    assert alarm.message.startswith(f"{C} is 0.0")


def test_sees_a_change_that_repeats_in_every_run():
    times = TIMES[:300]
    x = swing(lambda t, x, v: -(2.25 if t < 7.5 else 2.27) * x - 0.1 * v, times=times)
    alarm = drift(case_of(scorer_of(*(record(sense(x, s), times) for s in range(4))), LAW))
    assert alarm.fired
    assert "early in the runs" in alarm.message


def test_any_two_parts_can_be_compared():
    runs = [record(sense(swing(lambda t, x, v, k=k: -k * x - 0.1 * v))) for k in (2.25, 2.28)]
    found = case_of(scorer_of(*runs), LAW)
    first, second = found.scorer.rows.pieces
    clearest, other = split_test(found.selected, found.scorer.protocol, ([first], [second]))
    assert (clearest.key, other.key) == (K, C)
    assert clearest.values == pytest.approx((2.25, 2.28), abs=3 * clearest.error)
    assert clearest.chance < 1e-10 < 0.01 < other.chance


def test_says_when_there_are_too_few_rows():
    times = 8 * TIMES[:16]
    alarm = drift(case_of(scorer_of(record(sense(ring(times=times)), times)), LAW))
    assert not alarm.ran
    assert not alarm.fired


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=9), min_size=1, max_size=5))
def test_halves_share_out_every_value_once_and_in_order(masks):
    group, start = [], 0
    for mask in masks:
        times = start + np.arange(len(mask), dtype=float)
        values = np.where(mask, times, np.nan)[:, None]
        group.append(Piece(0, times, values, np.zeros_like(values), np.empty((len(mask), 0))))
        start += len(mask)

    def seen(pieces):
        return [t for piece in pieces for t in piece.times[piece.seen]]

    early, late = halves([group])
    assert seen(early) + seen(late) == seen(group)
    assert len(seen(early)) == len(seen(group)) // 2
