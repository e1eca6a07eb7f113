"""Predictive-state machines for sequences of symbols."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import find

import discover
from discover.evaluators.special.machines import _evidence
from discover.search.propose.special.machines import canonical


def sample(process, seed=0, samples=3000):
    return discover.sample_world(
        "sequence", {"process": process, "samples": samples}, seed=seed
    ).table


def states(study):
    return len(study.selected.scored.equations.names)


@pytest.fixture(scope="module")
def golden():
    return find(sample("golden"))


@pytest.mark.parametrize(
    ("process", "count", "rate"), [("golden", 2, 0.462), ("even", 2, 0.462), ("coin", 1, 0.611)]
)
def test_the_states_and_the_entropy_rate(process, count, rate):
    study = find(sample(process))
    entropy = study.selected.parameters[0]
    assert states(study) == count
    assert abs(entropy.value - rate) < 3 * entropy.stderr < 0.04


def test_three_letters_in_a_noisy_cycle():
    steps = np.random.default_rng(0).random(900) < 0.8
    assert states(find({"base": np.take(list("ACG"), np.cumsum(steps) % 3)}, rounds=2)) == 3


def test_a_draw_keeps_the_start_and_the_forbidden_word(golden):
    fresh = sample("golden", seed=1, samples=60)
    drawn = "".join(golden.selected.simulate(fresh, given=20, until=300)["symbol"])
    assert drawn.startswith("".join(map(str, fresh["symbol"][:20])))
    assert len(drawn) == 300
    assert "00" not in drawn


@pytest.mark.parametrize(("process", "confirmed"), [("golden", True), ("even", False)])
def test_the_audit_tells_another_process(process, confirmed):
    study = find(sample("golden"), rounds=2)
    study.preregister(sample(process, seed=1))
    assert (study.audit().verdict == "confirmed") == confirmed


def test_a_new_symbol_is_refused(golden):
    with pytest.raises(discover.DiscoverError, match="'2', which the study never saw"):
        golden.selected.simulate({"symbol": [0, 1, 2] * 20})


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 2), max_size=30))
def test_the_closed_form_is_the_loss_of_predicting_in_turn(symbols):
    counts, loss = np.zeros((1, 3)), 0.0
    for symbol in symbols:
        loss -= math.log((counts[0, symbol] + 0.5) / (counts.sum() + 1.5))
        counts[0, symbol] += 1
    assert _evidence(counts) == pytest.approx(loss)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3), min_size=8, max_size=8), st.permutations(range(4)))
def test_renaming_states_gives_the_same_program(edges, names):
    table, names = np.reshape(edges, (4, 2)), np.array(names)
    renamed = np.empty_like(table)
    renamed[names] = names[table]
    assert canonical(renamed) == canonical(table)
