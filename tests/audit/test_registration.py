"""Hashes, the rule's limits, and the refusal of data that was seen before."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.audit.overlap import repeated_runs, shared_runs
from discover.audit.registration import Rule, fingerprint
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.errors import DiscoverError

quick = settings(max_examples=40, derandomize=True, deadline=None)
SAVED = {
    "exactly": lambda x: x,
    "single": lambda x: x.astype(np.float32).astype(float),
    "4 digits": lambda x: np.array([float(f"{value:.4g}") for value in x]),
    "3 decimals": lambda x: x.round(3),
    "2 decimals": lambda x: x.round(2),
}


def swing(seed, rows=800, noise=0.007, amplitude=1.0):
    t = 0.05 * np.arange(rows)
    x = amplitude * np.exp(-0.02 * t) * np.cos(1.5 * t)
    return Run(t, {"x": x + noise * np.random.default_rng(seed).standard_normal(rows)})


def saved(run, way):
    return Run(run.times - run.times[0], {"x": SAVED[way](run.observed["x"])})


def test_a_fingerprint_sees_one_bit_the_context_and_where_runs_end():
    def of(*runs):
        return fingerprint(Dataset(runs, None, (Channel("x", "x"),)))

    run = swing(0)
    nudged = run.observed["x"].copy()
    nudged[400] = np.nextafter(nudged[400], 9)
    assert of(run) == of(swing(0))
    others = [
        of(Run(run.times, {"x": nudged})),
        of(replace(run, context={"g": 1.0})),
        of(run.take(slice(400)), run.take(slice(400, None))),
    ]
    assert len({of(run), *others}) == 4


@pytest.mark.parametrize(
    "constants",
    [{"alpha": a} for a in (0, 0.5, math.nan)] + [{"margin": m} for m in (0, math.inf, math.nan)],
)
def test_a_rule_refuses_constants_that_decide_nothing(constants):
    with pytest.raises(DiscoverError, match=f"--{next(iter(constants))} takes"):
        Rule(**constants)


@quick
@given(st.integers(0, 700), st.integers(40, 800), st.sampled_from(list(SAVED)), st.integers(1, 2))
def test_any_part_of_a_run_is_recognised_however_it_was_saved(first, length, way, stride):
    old = swing(0)
    copy = saved(old.take(slice(first, first + length, stride)), way)
    assert shared_runs([copy], [swing(1), old]) == (0, 1)
    assert shared_runs([old], [copy]) == (0, 0)


def test_a_copied_stretch_inside_new_data_is_recognised():
    old, new = swing(0), swing(1)
    new.observed["x"][300:340] = old.observed["x"][500:540]
    assert shared_runs([swing(2), new], [old]) == (1, 0)


@quick
@given(st.integers(1, 999), st.sampled_from(list(SAVED)), st.sampled_from([20, 100, 800]))
def test_a_repeat_of_the_experiment_is_new_data(seed, way, rows):
    assert shared_runs([saved(swing(seed, rows), way)], [swing(0)]) is None


def test_a_shared_rest_and_a_coarse_encoder_are_no_overlap():
    def encoder(amplitude):
        counts = np.round(60 * swing(0, noise=0, amplitude=amplitude).observed["x"])
        return Run(0.05 * np.arange(1400), {"x": np.pad(counts, 300)})

    assert shared_runs([encoder(1.0)], [encoder(1.01)]) is None
    assert shared_runs([encoder(1.0)], [encoder(1.0)]) == (0, 0)


def test_one_channel_that_every_run_shares_is_no_overlap():
    def driven(seed):
        return replace(swing(seed), observed={**swing(seed).observed, "u": swing(9).observed["x"]})

    assert shared_runs([driven(0)], [driven(1)]) is None
    assert shared_runs([driven(0)], [driven(0)]) == (0, 0)


def test_copies_among_the_new_runs_are_found():
    runs = [swing(seed) for seed in range(5)]
    assert repeated_runs(runs) is None
    assert sorted(repeated_runs([*runs, saved(runs[2], "3 decimals")])) == [2, 5]
    assert repeated_runs([swing(0)] * 10)
