"""A holdout does no harm, is taken only if it can decide, and is fitted once it is opened."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import TIMES, close, coefficients, dataset, find, noisy, swing

import discover
from discover.audit.holdout import choose_holdout
from discover.audit.registration import Rule
from discover.audit.seal import unsealed
from discover.evaluators.dataset import Channel, Run

HEATER = {"observe": "T1", "input": "Q1"}


def loop(control, rows=1000):
    """A lag whose input is `control(row, measurements so far)`."""
    random, x, y, u = np.random.default_rng(0), 0.0, [], []
    for row in range(rows):
        y.append(x + 0.02 * random.standard_normal())
        u.append(control(row, y))
        x = 0.9 * x + 0.1 * u[-1] + 0.03 * random.standard_normal()
    run = Run(np.arange(float(rows)), {"x": np.array(y)}, {"u": np.array(u)})
    return replace(dataset([0], [0]), runs=(run,), inputs=(Channel("u", "u"),))


RANDOM = np.random.default_rng(1).standard_normal(1000)


@pytest.mark.parametrize(
    ("control", "known"),
    [
        (lambda row, y: np.sin(row / 9), True),
        (lambda row, y: float(row // 40 % 2), True),
        (lambda row, y: RANDOM[row], True),
        (lambda row, y: lfilter([1], [1, -0.9], RANDOM)[row], True),
        (lambda row, y: 50.0, True),
        (lambda row, y: -3 * y[-1], False),
        (lambda row, y: -2 * y[max(row - 1, 0)] + 0.02 * RANDOM[row], False),
        (lambda row, y: 1 - 2 * y[-1] - 0.2 * sum(y), False),
    ],
)
def test_an_input_stays_visible_unless_it_follows_the_state(control, known):
    data = loop(control)
    held = choose_holdout(data, None, 0)
    seen = unsealed(data, held.seal, held.known_inputs).runs[0]
    assert np.isnan(seen.observed["x"]).sum() == 200
    assert np.isnan(seen.inputs["u"]).sum() == (0 if known else 200)


def test_a_holdout_that_cannot_decide_is_not_taken_unless_asked_for():
    table = {"t": TIMES[:300], "x": noisy(swing(TIMES[:300])[0])}
    study = find(table, rounds=1)
    assert study.to_json()["protocol"]["rows_sealed"] == 0
    assert "400 rows" in repr(study)
    with pytest.raises(discover.DiscoverError, match="400 rows, or 10 new runs"):
        study.audit()
    assert find(table, rounds=1, holdout=0.2).result.settings.seal
    assert choose_holdout(dataset(TIMES[:400], TIMES[:400]), None, 0).seal


def test_few_values_widen_a_tie_but_not_a_margin_that_was_stated():
    assert [Rule.of().tie(n) for n in (20, 160, 8000)] == close([0.1, 0.05, 0.01])
    assert Rule.of(margin=0.01).tie(160) == 0.01


def test_the_holdout_of_one_record_decides_and_is_then_fitted(tmp_path):
    study = find({"t": TIMES, "x": noisy(swing()[0])}, out=tmp_path / "a.study")
    with pytest.raises(discover.DiscoverError, match="no audit has opened"):
        study.refit()
    record, before = study.audit(), study.selected.parameters
    assert record.verdict == "confirmed"
    study.refit()
    study = discover.load(tmp_path / "a.study")
    whole = find({"t": TIMES, "x": noisy(swing()[0])}, holdout=0).selected.parameters
    for old, new, best in zip(before, study.selected.parameters, whole, strict=True):
        assert new.value != old.value
        assert new.value == pytest.approx(best.value, abs=0.1 * best.stderr)
    assert study.audit() == record
    assert study.to_json()["audit"]["covered"]
    assert "fitted to the audited rows too" in repr(study)


def test_the_printed_r2_is_that_of_simulate():
    """The stated law lacks the drift, so a restart after each sealed stretch would help it."""
    u = np.sign(np.sin(0.4 * TIMES))
    x = lfilter([0.02], [1, -0.98], u + 0.01 * TIMES)
    study = find(
        {"t": TIMES, "x": noisy(x), "u": u}, input="u", compare="x' = -a*x + b*u", rounds=1
    )
    seen = study.result.searched.runs[0].observed["x"]
    for law in (study.selected, *study.compared):
        miss = np.nanmean((law.simulate()["x"] - seen) ** 2) / np.nanvar(seen)
        assert 1 - law.free_run_r2 == close(miss, 0.01)
    assert study.compared[0].free_run_r2 < 0.99


def test_a_heater_cools_to_the_room(data_dir, tmp_path):
    study = find(data_dir / "tclab/sin_5_50_run_2.csv", out=tmp_path / "a.study", **HEATER)
    found = coefficients(study, study.selected.states[-1])
    assert -found["1"] / found["T1"] == pytest.approx(23.5, abs=2)
    other = data_dir / "tclab/sin_5_50_run_3.csv"
    miss = study.selected.simulate(like=other)["T1"] - pd.read_csv(other)["T1"]
    assert np.sqrt(np.mean(miss**2)) < 0.5
