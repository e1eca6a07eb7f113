"""Systems with too many states for one filter."""

import numpy as np
import pytest
from support import TIMES, close, coefficients, find, noisy, scorer_of, solve, swing

import discover
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.series.bank import FilterBank, filter_for
from discover.evaluators.series.filter import KalmanFilter
from discover.grammar import edits
from discover.grammar.modules import mechanics
from discover.grammar.program import Role
from discover.search.propose.rates.pairs import PairScreen

STIFFNESSES = (1.0, 1.7, 2.6, 3.3, 4.5)


def springs(force=lambda t, x, v: 0.0):
    paths = [swing(TIMES[:400], k, force=force)[0] for k in STIFFNESSES]
    return {f"x{i}": x for i, x in enumerate(noisy(np.array(paths)))}


def test_parts_that_do_not_interact_get_their_exact_likelihood():
    columns = springs()
    channels = tuple(Channel(name, name) for name in columns)
    scorer = scorer_of(Dataset((Run(TIMES[:400], columns),), Channel("t", "t"), channels))
    bodies = edits.bare(scorer.language, Role.POSITION)
    model = scorer.lower(edits.everywhere(scorer.language, bodies, mechanics.spring))
    values = {c.key: STIFFNESSES[c.slot] if c.name == "k" else 0.3 for c in model.constants}
    bank = filter_for(model, scorer.rows)
    assert isinstance(bank, FilterBank) and len(bank.filters) == 5
    whole = KalmanFilter(model, scorer.rows).predict(values)
    assert bank.predict(values).nats == pytest.approx(whole.nats, rel=1e-4)


def test_independent_springs_are_found_and_pass_their_checks():
    study = find({"t": TIMES[:400], **springs()}, alarms=True)
    for i, k in enumerate(STIFFNESSES):
        assert coefficients(study, f"x{i}_dot") == close({f"x{i}": -k, f"x{i}_dot": -0.1})
    assert study.selected.free_run_r2 > 0.999
    assert not [alarm.name for alarm in study.alarms if alarm.fired or not alarm.ran]


def test_the_fit_gap_fires_on_a_wide_law_that_lacks_a_force():
    columns = {"t": TIMES[:400], **springs(lambda t, x, v: -4 * x**3)}
    study = find(columns, forbid="cubic_spring,rate,sine,pendulum", alarms=True, rounds=2)
    assert next(alarm for alarm in study.alarms if alarm.name == "fit-gap").fired


def test_lorenz_96_is_found_equation_by_equation():
    def rates(_, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    times, start = 0.02 * np.arange(700), np.random.default_rng(0).normal(8, 1, 9)
    path = noisy(solve(rates, start, times)[:, 200:])
    study = find({"t": times[200:], **{f"x{i}": x for i, x in enumerate(path)}})
    expected = {"1": 8, "x4": -1, "x3*x5": 1, "x2*x3": -1}
    assert coefficients(study, "x4") == close(expected, 0.05)
    assert all(len(coefficients(study, f"x{i}")) == 4 for i in range(9))


def test_many_numbered_columns_that_share_a_trend_are_no_field():
    speeds = np.random.default_rng(0).uniform(1, 3, 40)
    columns = {f"x{i}": noisy(speed * TIMES[:50], seed=i) for i, speed in enumerate(speeds)}
    assert discover.peek({"t": TIMES[:50], **columns}).dataset.layout == "series"


@pytest.mark.parametrize(("count", "kind"), [(12, KalmanFilter), (60, FilterBank)])
def test_on_few_rows_only_a_crowd_of_columns_is_scored_in_parts(count, kind):
    columns = {f"x{i}": noisy(np.exp(-TIMES[:40]), 0.1, i) for i in range(count)}
    channels = tuple(Channel(name, name) for name in columns)
    scorer = scorer_of(Dataset((Run(TIMES[:40], columns),), Channel("t", "t"), channels))
    still = scorer.lower(edits.bare(scorer.language, Role.STILL))
    assert isinstance(filter_for(still, scorer.rows), kind)


def test_the_products_in_a_rate_are_picked_from_all_pairs_of_many_variables():
    def rates(t, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    times, count = 0.02 * np.arange(1000), 60
    paths = noisy(solve(rates, np.random.default_rng(1).normal(8, 1, count), times)[:, 200:])
    screen = PairScreen(times[200:], paths)
    for i in range(count):
        true = {(*sorted([(i - 1) % count, j % count]),) for j in (i + 1, i - 2)}
        assert true <= {*screen.pairs(i)} and len(screen.pairs(i)) <= 40
