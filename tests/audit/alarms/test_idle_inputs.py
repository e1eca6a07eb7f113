"""An input whose effect the law has booked under its rest, or under a drive of its own."""

import numpy as np
import pytest
from support import TIMES, find, noisy, solve, swing

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.excitation.idle_inputs import idle_inputs
from discover.dispatch import scorer_of


def findings(x, u, **options):
    study = find({"t": TIMES, "x": noisy(x), "u": u + 0 * TIMES}, input="u", rounds=3, **options)
    return " ".join(idle_inputs(Case(scorer_of(study.result), study.selected.scored, ())))


@pytest.mark.parametrize(
    ("power", "fires"), [(lambda t: 50.0, True), (lambda t: 50 + 40 * np.sin(0.3 * t), False)]
)
def test_a_held_input_cannot_be_told_from_the_rest(power, fires):
    (x,) = solve(lambda t, s: 0.2 * (20 - s) + 0.1 * power(t), (20,))
    assert ("would rest without it" in findings(x, power(TIMES))) == fires


@pytest.mark.parametrize(("omega", "fires"), [(0.9, True), (2.3, False)])
def test_a_drive_with_an_inputs_rhythm_is_named(omega, fires):
    x = swing(c=0.3, force=lambda t, x, v: 0.5 * np.cos(0.9 * t - 1.5))[0]
    assert ("has the rhythm of u" in findings(x, np.cos(omega * TIMES))) == fires


@pytest.mark.parametrize("second", [0, 1])
def test_a_delay_needs_more_than_one_rhythm(second):
    def u(t):
        return np.cos(0.9 * t) + second * np.sin(2.1 * t)

    (x,) = solve(lambda t, s: u(t - 0.7) - s, (0,))
    found = findings(x, u(TIMES), require="x' = b*delay(u, L) - a*x")
    assert ("a delay cannot be told" in found) == (not second)


def test_an_inferred_drive_is_named_where_nothing_else_may_shift_the_phase():
    x = swing(c=0.3, force=lambda t, x, v: 0.5 * np.cos(0.9 * t - 1.5))[0]
    found = findings(x, np.cos(0.9 * TIMES), forbid="block,delay,late_forcing")
    assert "The periodic drive has the rhythm of u" in found


def test_one_rhythm_behind_a_delay_does_not_fix_the_rest():
    (x,) = solve(lambda t, s: 20 + np.cos(0.9 * (t - 1.5)) - s, (15,))
    found = findings(x, np.cos(0.9 * TIMES), require="x' = b*delay(u, L)")
    assert "a delay cannot be told" in found
    assert "where x would rest" in found
