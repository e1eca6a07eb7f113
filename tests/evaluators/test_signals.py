import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import find_peaks, lfilter

from discover.evaluators.signals import leaky_sums, peaks


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.integers(-3, 3), max_size=80), st.integers(1, 8))
def test_the_peaks_are_scipys(steps, prominence):
    values = np.cumsum(steps, dtype=float)
    assert np.array_equal(peaks(values, prominence), find_peaks(values, prominence=prominence)[0])


@pytest.mark.parametrize("shape", [(1, 1), (0, 5), (7, 200)])
def test_the_leaky_sums_are_scipys(shape):
    increments = np.random.default_rng(0).normal(size=shape)
    expected = lfilter([1], [1, -0.9], increments, axis=1)
    assert leaky_sums(increments, 0.9) == pytest.approx(expected)
