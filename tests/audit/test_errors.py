import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from discover.evaluators.series.errors import autocovariance, spread
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import linearise

from .alarms.bench import C, K, body, fitted, record, ring, scorer_of, sense

LAW = body("spring", "viscous")


def fit_and_spread(*records):
    scorer = scorer_of(*map(record, records))
    scored = fitted(scorer, LAW)
    return scored.fit, spread(KalmanFilter(scored.equations, scorer.rows), scored.fit.values)


def test_slopes_match_finite_differences():
    scorer = scorer_of(record(sense(ring())))
    scored = fitted(scorer, LAW)
    model, values = KalmanFilter(scored.equations, scorer.rows), scored.fit.values
    slopes, here = linearise(model, values), model.predict(values)
    for i, key in enumerate(values):
        step = 1e-6 * values[key]
        there, per_theta = model.predict(values | {key: values[key] + step}), slopes.units[i] / step
        mean = (there.innovations - here.innovations) / np.sqrt(here.variances) * per_theta
        variance = (there.variances / here.variances - 1) * per_theta
        assert slopes.mean[:, i] == pytest.approx(mean[:, 0], rel=1e-2, abs=1e-2)
        assert slopes.spread[:, i] == pytest.approx(variance[:, 0], rel=1e-2, abs=1e-2)


def test_white_noise_leaves_the_errors_as_they_were():
    pairs = [fit_and_spread(sense(ring(), seed)) for seed in range(10)]
    ratios = [wide.errors[key] / error for fit, wide in pairs for key, error in fit.errors.items()]
    assert min(ratios) > 0.99
    assert np.mean(ratios) < 1.05


def test_widening_matches_the_spectrum_of_the_noise():
    """Both constants act at the swing's frequency, so they see the noise's power there."""
    memory, phase = 0.8, 1.5 * 0.05
    power = (1 - memory**2) / (1 - 2 * memory * np.cos(phase) + memory**2)
    _, wide = fit_and_spread(*(sense(ring(), seed, memory=memory) for seed in range(6)))
    assert [wide.inflation[K], wide.inflation[C]] == pytest.approx([power, power], rel=0.2)


def test_intervals_cover_under_correlated_noise_where_the_fits_own_do_not():
    x, own, widened = ring(), [], []
    for seed in range(40):
        fit, wide = fit_and_spread(sense(x, seed, memory=0.9))
        for key, truth in ((K, 2.25), (C, 0.1)):
            own.append(abs(fit.values[key] - truth) < 1.96 * fit.errors[key])
            widened.append(abs(fit.values[key] - truth) < 1.96 * wide.errors[key])
    assert np.mean(own) < 0.6
    assert np.mean(widened) >= 0.9


def test_recovers_a_second_order_autoregression():
    z = lfilter([1], [1, -0.9, 0.4], np.random.default_rng(0).normal(size=20_000))
    exact = [1, 0.9 / 1.4]
    for _ in range(6):
        exact.append(0.9 * exact[-1] - 0.4 * exact[-2])
    assert autocovariance(z, np.zeros(len(z), int))[:8] == pytest.approx(exact, abs=0.03)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-0.99, 1), st.integers(2, 200), st.integers(1, 5), st.integers(0, 99))
def test_the_autocovariance_is_always_a_covariance(memory, length, pieces, seed):
    z = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=length * pieces))
    lagged = autocovariance(z, np.repeat(np.arange(pieces), length), fitted=3)
    assert np.linalg.eigvalsh(toeplitz(lagged)).min() > -1e-8 * lagged[0]
