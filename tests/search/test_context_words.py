"""Dictionaries of operators, from trials of words of controls."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import find

import discover
from discover.evaluators.special.words import product, program_of, spelling_of
from discover.search.propose.special.words import _with

MOVES = {"A": lambda x: x + 1, "B": lambda x: 2 * x, "C": lambda x: x - 1}
letters = st.tuples(st.integers(0, 2), st.booleans())


def after(word, x):
    for control in word:
        x = MOVES[control](x)
    return x


def bench(words, move=after):
    random = np.random.default_rng(0)
    chosen, before = random.choice(words, 120), random.uniform(-2, 2, 120)
    moved = [move(word, x) for word, x in zip(chosen, before, strict=True)]
    x, y = [before, moved] + 0.01 * random.standard_normal((2, 120))
    return pd.DataFrame({"word": chosen, "x_before": x, "x_after": y})


@pytest.fixture(scope="module")
def telescope():
    return {
        newcomer: find(discover.sample_world("controls", {"newcomer": newcomer}).table)
        for newcomer in ("slew", "centre")
    }


def test_a_composite_control_is_spelt_with_old_operators(telescope):
    (gap,) = telescope["slew"].gaps
    assert telescope["slew"].selected.text.startswith("4 operators for 6 controls")
    assert gap.name == "G_new"
    assert gap.nats < 0


def test_a_new_control_gets_a_new_operator(telescope):
    (gap,) = telescope["centre"].gaps
    assert telescope["centre"].selected.text.startswith("5 operators for 6 controls")
    assert "centre" in gap.meaning
    assert gap.lower_nats > 0


def test_each_control_shows_its_own_signature_and_no_other(telescope):
    lines = telescope["centre"].selected.text.splitlines()
    words = dict(line.split(" = ") for line in lines if " = " in line)
    roles = dict(line.partition("):")[0].split(" (") for line in lines if "):" in line)
    assert {control: roles.get(word, word) for control, word in words.items()} == {
        "centre": "anchor",
        "filter": "measurement",
        "note": "nothing (purpose: it changes no observation)",
        "pan": "nuisance",
        "roll": "nuisance",
        "zoom": "scale, measurement",
    }


def test_unseen_words_are_predicted_in_their_order():
    law, words = find(bench(["A", "B", "AB"])).selected, ["BA", "AB", "BBAB", "ABABA"]
    predicted = law.simulate({"word": words, "x_before": [0.5] * 4})["x_after"]
    assert predicted.tolist() == pytest.approx([after(word, 0.5) for word in words], rel=0.02)
    assert law.simulate({"word": ["BA"], "x_before": [0.5]})["x_after"].tolist() == [predicted[0]]
    with pytest.raises(discover.DiscoverError, match="'C', which the study never saw"):
        law.simulate({"word": ["A C", "B"], "x_before": [0.5, 1]})


def test_a_control_that_undoes_another_is_its_inverse():
    text = find(bench(["A", "B", "C", "BC"])).selected.text
    assert text.startswith("2 operators")
    assert "⁻¹" in text


def test_trials_with_gaps_and_with_no_control():
    table = bench(["A", "B", "AB", ""])
    table.loc[3, "x_before"] = table.loc[5, "x_after"] = np.nan
    study = find(table, alarms=True)
    assert study.selected.text.startswith("2 operators")
    assert study.audit().verdict != "refuted"


def test_controls_that_do_nothing_are_no_law():
    assert find(bench(["A", "B", "AB"], lambda word, x: x)).selected.family == "none"


@pytest.mark.parametrize("bend", [0, 0.3])
def test_a_control_that_is_not_affine_raises_an_alarm(bend):
    study = find(bench(["A", "B"], lambda word, x: after(word, x) + bend * x**2), alarms=True)
    assert any(alarm.fired for alarm in study.alarms) == bool(bend)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.lists(letters, max_size=3).map(tuple), min_size=1, max_size=3).map(tuple))
def test_respelling_an_operator_changes_no_control(spelling):
    known = dict(enumerate(np.eye(3) + 0.2 * np.random.default_rng(0).standard_normal((2, 3, 3))))
    word = ((0, False), (1, True))
    known[2] = product(word, known, 3)
    assert spelling_of(program_of(spelling), len(spelling)) == spelling
    for old, new in zip(spelling, _with(spelling, 2, word), strict=True):
        assert all(operator != 2 for operator, _ in new)
        assert product(new, known, 3) == pytest.approx(product(old, known, 3))
