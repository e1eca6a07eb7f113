"""The information estimate, against closed forms and its bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from discover.search.design.choice import FINE_DRAWS, at, space_filling
from discover.search.design.information import (
    Disagreement,
    Expectation,
    mutual_information,
    separations,
)


def sure(*mean):
    return Expectation(np.array(mean, dtype=float), np.zeros((len(mean), 1)))


def information(forecasts, weights):
    return mutual_information(Disagreement(forecasts).densities(FINE_DRAWS), np.array(weights))


def test_forecasts_far_apart_tell_the_entropy_of_the_weights():
    weights = np.array([0.7, 0.2, 0.1])
    found = information([sure(0, 0), sure(40, 0), sure(0, 40)], weights)
    assert found == pytest.approx(-weights @ np.log(weights))


def test_near_forecasts_tell_an_eighth_of_their_squared_distance():
    assert information([sure(0, 0), sure(0.06, 0.08)], [0.5, 0.5]) == pytest.approx(0.01 / 8, 0.05)


def test_equal_forecasts_tell_nothing_about_the_program_but_something_about_constants():
    forecast = Expectation(np.ones(3), np.array([[3.0], [0], [4]]))
    assert information([forecast, forecast], [0.5, 0.5]) == pytest.approx(0, abs=1e-12)
    assert Disagreement([forecast]).constants_nats == pytest.approx(0.5 * np.log(26))


def test_uncertain_constants_hide_a_difference():
    loose = [Expectation(np.full(1, mean), np.full((1, 1), 30.0)) for mean in (0.0, 5.0)]
    assert information(loose, [0.5, 0.5]) < 0.01 < 0.6 < information([sure(0), sure(5)], [0.5, 0.5])


def test_a_separation_is_half_the_squared_distance():
    found = separations(Disagreement([sure(0, 0), sure(3, 4)]).densities(FINE_DRAWS))
    assert found == pytest.approx([0, 12.5], abs=0.05)


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_information_lies_between_nothing_and_the_entropy(seed, count):
    random = np.random.default_rng(seed)
    forecasts = [
        Expectation(*random.normal(0, 2, (1, 5)), random.normal(0, 1, (5, 2))) for _ in range(count)
    ]
    weights = random.dirichlet(np.full(count, 3))
    assert 0 <= information(forecasts, weights) <= -weights @ np.log(weights) + 0.02


@given(st.floats(-1e6, 1e6), st.floats(0, 1e3), st.integers(1, 30))
def test_contexts_stay_within_their_ranges_when_rounded(low, width, count):
    for shares in space_filling(count, 2):
        context = at({"x": (low, low + width), "observe": ["a", "b"]}, shares)
        assert low <= context["x"] <= low + width
        assert context["observe"] in "ab"
