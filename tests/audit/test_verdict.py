"""The bounds against scipy and by simulation, and the rule that turns them into a verdict."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from discover.audit.registration import Registration, Rule
from discover.audit.verdict import Audit, compare, decide, lower_bound
from discover.serialise.trees import from_tree

RULE = Rule()
APART, TOUCHING = np.zeros(9, dtype=bool), np.ones(9, dtype=bool)
WOBBLE = 1e-4 * (-1.0) ** np.arange(10)
GAINS = st.lists(st.floats(-50, 50), min_size=10, max_size=10).map(np.array)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def compared(rule=RULE, units=10, **means):
    gains = np.array([mean + WOBBLE[:units] for mean in means.values()])
    return compare([(f"<{role}>", role) for role in means], gains, APART[: units - 1], rule)


def test_independent_units_get_students_bound():
    gains = np.random.default_rng(0).normal(0.2, 0.1, 10)
    interval = stats.ttest_1samp(gains, 0, alternative="greater").confidence_interval(0.95)
    assert lower_bound(gains, APART, 0.05) == pytest.approx(interval.low)


@quick
@given(GAINS)
def test_touching_blocks_never_narrow_a_bound_and_the_bounds_hold_the_mean(gains):
    assert lower_bound(gains, TOUCHING, 0.05) <= lower_bound(gains, APART, 0.05) + 1e-12
    (c,) = compare([("", "richer")], gains[None], APART, RULE)
    assert c.lower - 1e-9 <= c.gain <= c.upper + 1e-9


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_a_tie_is_confirmed_at_about_alpha(memory):
    white = np.random.default_rng(1).standard_normal((2000, 1000))
    blocks = 0.1 * lfilter([1], [1, -memory], white).reshape(2000, 10, 100).mean(axis=2)
    verdicts = [decide(compare([("", "simpler")], g[None], TOUCHING, RULE), RULE) for g in blocks]
    assert 0.02 < verdicts.count("confirmed") / 2000 < 0.06


def test_many_equal_finalists_do_not_raise_the_rate_of_refutation():
    trials = np.random.default_rng(2).normal(-RULE.margin, 0.1, (500, 8, 10))
    verdicts = [decide(compare([("", "richer")] * 8, g, APART, RULE), RULE) for g in trials]
    assert 0.02 < verdicts.count("refuted") / 500 < 0.075


@pytest.mark.parametrize(
    ("means", "verdict"),
    [
        ({"simpler": 0.5, "richer": -0.005, "control": 0.0}, "confirmed"),
        ({"simpler": 0.0, "richer": 0.5, "control": 0.5}, "undecided"),
        ({"simpler": 0.5, "richer": -0.01, "control": 0.5}, "undecided"),
        ({"simpler": 0.5, "richer": -0.02, "control": 0.5}, "refuted"),
        ({"simpler": 0.5, "richer": 0.0, "control": -0.02}, "refuted"),
        ({"simpler": -0.02, "richer": 0.0, "control": 0.0}, "refuted"),
    ],
)
def test_the_rule(means, verdict):
    assert decide(compared(**means), RULE) == verdict
    assert decide(compared(units=9, **means), RULE) == "undecided"
    assert decide(compared(**means), RULE, lawful=False) == verdict.replace(
        "confirmed", "undecided"
    )


def test_one_crushing_win_does_no_harm_but_one_crushing_loss_does():
    def verdict(last):
        return decide(compare([("", "simpler")], np.array([[0.5] * 9 + [last]]), APART, RULE), RULE)

    assert (verdict(90.0), verdict(-90.0)) == ("confirmed", "undecided")


def test_the_text_follows_the_registered_constants_and_is_escaped():
    rule = Rule(alpha=0.013, margin=0.07)
    comparisons = compared(rule, simpler=0.5, richer=-0.05)
    registration = Registration(rule, False, 10, 8000, "data", "search", digest="abc")
    record = Audit(decide(comparisons, rule), registration, "x'' = -x", True, comparisons, 10, 7980)
    assert record.verdict == "confirmed"
    assert "alpha 0.013" in record.reason
    assert "0.07 nat" in record.reason
    assert "<richer>" in repr(record)
    assert "<richer>" not in record._repr_html_()
    assert from_tree(record.to_json(), Audit) == record
