import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from discover.audit.network import Transitions, _loss


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0.2, 2.9), st.booleans())
def test_the_gradient_is_that_of_finite_differences(seed, longest, discrete):
    random = np.random.default_rng(seed)
    before, after = random.normal(size=(2, 7, 3))
    steps, known = random.uniform(0.1, longest, 7), 0.3 * random.normal(size=(4, 2))
    data = Transitions(before, after, steps, np.array([1]), known, discrete)

    def loss(flat):
        return _loss(data, flat[:12].reshape(4, 3), flat[12:].reshape(7, 1))

    weights = 0.5 * random.normal(size=19)
    expected = approx_fprime(weights, lambda flat: loss(flat)[0])
    assert np.append(*loss(weights)[1:]) == pytest.approx(expected, abs=1e-4)
