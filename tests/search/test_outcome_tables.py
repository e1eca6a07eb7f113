"""Simplex, operational and coherent programs on counts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import find

import discover
from discover.evaluators.special.outcomes import Theory


def counts(coherence):
    return discover.sample_world("interferometer", {"coherence": coherence}).table


def gap(study):
    (found,) = study.gaps
    assert found.name == "Δ_coh"
    return found


@pytest.fixture(scope="module")
def fringes():
    return find(counts(1), rounds=2)


def test_interference_selects_amplitudes(fringes):
    assert fringes.selected.family == "coherent"
    assert gap(fringes).lower_nats > 0


def test_a_loss_of_visibility_is_selected_and_measured_once_the_shots_can_prove_it():
    """With 200 shots a cell, a loss of 5% gains about what its constant costs."""
    study = find(discover.sample_world("interferometer", {"shots": 1000}).table, rounds=2)
    (visibility,) = study.selected.parameters
    assert study.selected.family == "coherent"
    assert abs(visibility.value - 0.95) < 3 * visibility.stderr < 0.025


def test_a_fit_escapes_the_mirror_images_of_a_preparation():
    study = find(discover.sample_world("interferometer", seed=8).table, seed=8, rounds=1)
    assert gap(study).nats > 60


def test_decohered_counts_select_a_classical_state():
    study = find(counts(0), rounds=2)
    assert study.selected.family == "simplex"
    assert gap(study).nats < 0


def test_every_cell_is_predicted_even_if_it_was_sealed(fringes):
    predicted = fringes.selected.simulate()["p(bright)"].to_numpy()
    assert np.sqrt(np.mean((predicted - counts(1)["bright"] / 200) ** 2)) < 0.04


def test_counts_that_depend_on_nothing_need_no_hidden_state():
    bright = np.random.default_rng(0).binomial(200, 0.3, 100)
    study = find(counts(0).assign(bright=bright, dark=200 - bright), rounds=1)
    assert "with 1 value" in study.selected.text


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.sampled_from(["simplex", "operational", "hilbert"]),
    st.integers(2, 4), st.integers(2, 5), st.booleans(), st.integers(0, 99),
)  # fmt: skip
def test_any_numbers_give_chances(kind, size, outcomes, is_complex, seed):
    theory = Theory(kind, size, outcomes, is_complex, frozenset({"visibility"}))
    (state, effect, shared), draw = theory.widths, np.random.default_rng(seed).standard_normal
    chances = theory.chances(draw((3, state)), draw((2, effect)), draw(shared))
    assert chances.shape == (3, 2, outcomes)
    assert chances.min() > 0
    assert chances.sum(axis=2) == pytest.approx(1)


def test_amplitudes_are_not_selected_for_their_shorter_code_alone():
    table = discover.sample_world("interferometer", {"coherence": 0}, seed=8).table
    study = find(table, seed=8)
    assert gap(study).lifted.code_nats < gap(study).base.code_nats
    assert study.selected.family == "simplex"
