import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.search.propose.subsets import Regression


def regression(columns, response, cost=10.0):
    return Regression(columns, response, np.full(len(columns), cost), range(len(columns)), 1e-12)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sets(st.integers(0, 11), min_size=1, max_size=5))
def test_elimination_keeps_exactly_the_columns_that_made_the_response(seed, true):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(12, 80)) * 10.0 ** random.uniform(-6, 6, (12, 1))
    columns = np.vstack([columns, columns[0] * 0])
    parts = columns[sorted(true)]
    response = (parts / parts.std(axis=1)[:, None]).sum(axis=0) + 0.01 * random.normal(size=80)
    own = regression(columns, response)
    nats, subset = own.pruned((*range(13),))
    left = np.linalg.lstsq((parts / parts.std(axis=1)[:, None]).T, response)[1][0]
    assert set(subset) == true
    assert nats == pytest.approx(own.nats_of(left / (response @ response), subset))


def test_many_small_terms_are_found_though_none_pays_alone():
    random = np.random.default_rng(0)
    columns = random.normal(size=(60, 200))
    own = regression(columns, columns[:9].sum(axis=0) + 0.05 * random.normal(size=200), 25.0)
    assert own.search(60)[0] == ()
    assert own.pruned(own.grown(60, 16))[1] == (*range(9),)
