"""What the score promises: no leak from later rows, and no dependence on units."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from programs import quick
from support import TIMES, body, dataset, noisy, scored, scorer_of, swing

from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import linearise
from discover.grammar.program import Term

X = noisy(swing()[0])
LAW = body("spring", "viscous")
START = {"spring(0)/k": 2.2, "viscous(0)/c": 0.12}


def block_nats(x, protocol):
    scorer = scorer_of(dataset(TIMES, x), protocol)
    return [fit.data_nats for fit in scorer.blocks(scorer.lower(LAW), START)]


@pytest.mark.parametrize(("block", "first_row"), [(1, 100), (2, 200), (3, 400)])
def test_changing_a_later_block_changes_no_earlier_score(block, first_row):
    protocol, changed = scorer_of(dataset(TIMES, X)).protocol, X.copy()
    changed[first_row:] += 0.02 * np.sin(TIMES[first_row:])
    before, after = block_nats(X, protocol), block_nats(changed, protocol)
    assert after[:block] == before[:block]
    assert after[block] > before[block] + 10


def test_the_blocks_add_up_to_the_score():
    scorer = scorer_of(dataset(TIMES, X))
    assert block_nats(X, scorer.protocol)[-1] == pytest.approx(
        scored(scorer, LAW).fit.data_nats, abs=0.05
    )


def test_a_blocks_score_is_its_log_loss_averaged_over_the_earlier_fits_uncertainty():
    scorer = scorer_of(dataset(TIMES, X))
    equations = scorer.lower(LAW)
    *_, half, whole = scorer.blocks(equations, START)
    early, model = (
        KalmanFilter(equations, scorer.rows.head(0.5)),
        KalmanFilter(equations, scorer.rows),
    )
    slopes, keys = linearise(early, half.values), list(half.values)
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(keys)), np.linalg.inv(slopes.fisher), 600
    )
    losses = []
    for values in np.array(list(half.values.values())) + draws * slopes.units:
        seen = model.predict(dict(zip(keys, values, strict=True)))
        e, variance = (a[early.rows.count :, 0] for a in (seen.innovations, seen.variances))
        spread = scorer.protocol.scales.spreads[0]
        losses.append(0.5 * np.sum(e**2 / variance + np.log(2 * math.pi * variance / spread**2)))
    averaged = math.log(len(losses)) - np.logaddexp.reduce(-np.array(losses))
    assert whole.data_nats - half.data_nats == pytest.approx(averaged, abs=0.3)


@quick
@given(st.floats(-20, 20), st.floats(-6, 6))
def test_units_change_no_score(length_digits, time_digits):
    metre, second, law = 10**length_digits, 10**time_digits, body("spring", "viscous", "drag")
    start = {"spring(0)/k": 2.25 / second**2, "viscous(0)/c": 0.1 / second}
    other = scored(scorer_of(dataset(second * TIMES[:200], metre * X[:200])), law, start)
    plain = scored(scorer_of(dataset(TIMES[:200], X[:200])), law)
    assert other.total_nats == pytest.approx(plain.total_nats, abs=0.05)


def test_the_paired_gain_is_proven_for_a_real_term_and_not_for_a_needless_one():
    scorer = scorer_of(dataset(TIMES, noisy(swing(c=0.004)[0])))
    bare, law, extra = (
        scored(scorer, body("spring", *more))
        for more in ((), ("viscous",), ("viscous", "cubic_spring"))
    )
    assert 0 < scorer.gain_bound(bare, law) < bare.total_nats - law.total_nats
    assert scorer.gain_bound(law, extra) < 0


def test_a_port_that_would_have_to_give_energy_is_rejected():
    scorer = scorer_of(dataset(TIMES, noisy(swing(c=-0.02)[0])))
    assert "bound" in scored(scorer, LAW).fit.failure


def test_no_program_may_claim_less_noise_than_the_rounding():
    scorer = scorer_of(dataset(TIMES, swing()[0].round(3)))
    assert scorer.protocol.floors[0] == pytest.approx(1e-3 / math.sqrt(12))
    assert scorer.trace(scored(scorer, LAW)).variances.min() >= scorer.protocol.floors[0] ** 2


def test_thinning_scores_about_one_row_a_horizon():
    data = dataset(TIMES, X)
    rows = scorer_of(data, replace(scorer_of(data).protocol, horizon=0.5)).rows
    assert np.diff(rows.times).mean() == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("restitution", [0.9, 1.0, 1.02])
def test_an_impact_is_fitted_up_to_elastic_and_no_further(restitution, seed):
    times = 0.05 * np.arange(300)
    # Each half swing of a spring ends at a wall through its rest position.
    x = np.abs(np.cos(1.5 * times)) * restitution ** np.floor(1.5 * times / np.pi + 0.5)
    scorer = scorer_of(dataset(times, noisy(x, seed=seed)))
    program = body("spring").edited(add=[Term("impact", (0, 1))])
    start = {"spring(0)/k": 2.25, "impact(0,1)/boundary": 0.0, "impact(0,1)/restitution": 0.95}
    fit = scorer.score(program, scorer.lower(program), [start]).fit
    value, error = (each["impact(0,1)/restitution"] for each in (fit.values, fit.errors))
    assert not fit.failure
    assert 0 < error < 0.02
    assert value == (1 if restitution > 1 else pytest.approx(restitution, abs=0.001))
    if restitution <= 1:
        assert fit.values["sensor_noise(0)/noise"] == pytest.approx(0.01 * x.std(), rel=0.2)
