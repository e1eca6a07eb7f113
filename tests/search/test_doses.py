"""Doses at rows, and the starts that follow from them."""

import numpy as np
import pytest
from support import close, coefficients, find, modules

SAMPLED = [0.25, 0.5, 1, 2, 3, 5, 8, 12, 24]


def injected(t):
    return np.exp(-0.2 * t) / 30


def oral(t):
    return 1.5 / 1.4 / 30 * (np.exp(-0.1 * t) - np.exp(-1.5 * t))


def distributed(t):
    return (0.7 * np.exp(-1.3 * t) + 0.3 * np.exp(-0.08 * t)) / 30


def dosed_subjects(doses, sampled, level, noise=0.03):
    """As NONMEM has them: a row for each dose, and one for each sample."""
    random = np.random.default_rng(0)
    for amount in (100, 200, 300, 150, 250):
        t = np.union1d(doses, sampled)
        since = t[:, None] - doses
        conc = amount * np.where(since > 0, level(since.clip(0)), 0).sum(axis=1)
        conc *= 1 + noise * random.standard_normal(len(t))
        given = np.isin(t, doses)
        yield {"TIME": t, "AMT": amount * given, "DV": np.where(given, np.nan, conc)}


@pytest.mark.parametrize("initial", [{"gut": 0, "DV": 0}, {}])
def test_a_dose_before_the_first_sample_fills_a_system_that_starts_empty(initial):
    study = find(
        [*dosed_subjects([0], SAMPLED, oral)],
        require="gut' = AMT - ka*gut; DV' = ka*gut/V - ke*DV", initial=initial,
        guess={"ka": 1, "ke": 0.2, "V": 20}, rounds=3,
    )  # fmt: skip
    found = {p.name: p.value for p in study.selected.parameters}
    assert [found[name] for name in ("ka", "ke", "V")] == close([1.5, 0.1, 30], 0.05)
    assert study.selected.free_run_r2 > 0.99


@pytest.mark.parametrize("name", ["AMT", "intake"])
def test_doses_in_consecutive_rows_are_each_given_at_once(name):
    doses, sampled = np.arange(0, 120, 6.0), [1, 4, 20, 23, 50, 52, 80, 100, 116, 125, 140]
    runs = dosed_subjects(doses, sampled, lambda t: np.exp(-0.05 * t) / 30)
    study = find(
        [{"TIME": r["TIME"], name: r["AMT"], "DV": r["DV"]} for r in runs], input=name, rounds=2
    )
    assert study.selected.scored.equations.dynamics.between == ("impulse",)
    assert coefficients(study, "DV") == close({"DV": -0.05, name: 1 / 30}, 0.05)


@pytest.mark.parametrize(
    ("level", "noise"), [(injected, 0.03), (oral, 0.03), (distributed, 0.03), (oral, 1e-5)]
)
def test_a_single_dose_in_the_first_row_forecasts_another_dose_from_no_sample(level, noise):
    study = find([*dosed_subjects([0], SAMPLED, level, noise)], rounds=3)
    t = np.array([0, 0.1, 1, 4, 10])
    plan = {"TIME": t, "AMT": 500.0 * (t == 0), "DV": np.full(len(t), np.nan)}
    assert study.selected.simulate(like=plan)["DV"].to_numpy()[1:] == close(
        500 * level(t[1:]), 0.04
    )


def test_the_unit_of_a_dose_changes_no_score():
    runs = [*dosed_subjects([0], SAMPLED, injected)]
    usual, scaled = (
        find([run | {"AMT": factor * run["AMT"]} for run in runs], rounds=2).selected.scored
        for factor in (1, 1e6)
    )
    assert scaled.program == usual.program
    assert scaled.total_nats == pytest.approx(usual.total_nats, abs=0.05)


def test_a_dose_that_is_set_changes_its_amount_and_is_not_repeated():
    study = find([*dosed_subjects([0], SAMPLED, injected)], rounds=3)
    curve = study.selected.simulate(set={"AMT": 500}, until=30)
    t = np.asarray(curve["TIME"])
    assert t.max() == 30
    assert np.asarray(curve["DV"])[t > 0] == close(500 * injected(t[t > 0]), 0.04)


def test_a_system_that_holds_something_before_its_dose_does_not_start_empty():
    runs = [*dosed_subjects([0, 6], [1, 2, 4, 5, 7, 9, 12, 16], injected)]
    for run, left in zip(runs, (9, 2, 14, 5, 1), strict=True):
        run["DV"] += left * np.exp(-0.2 * run["TIME"])
    study = find(runs, rounds=3)
    assert "given" not in modules(study)
    assert coefficients(study, "DV") == close({"DV": -0.2, "AMT": 1 / 30}, 0.05)


@pytest.mark.parametrize(
    ("doses", "said"), [([0], "AMT is taken up by each run's own start"), ([0, 6], "no part in it")]
)
def test_only_a_dose_that_could_have_been_seen_is_said_to_have_no_part(doses, said):
    runs = [*dosed_subjects(doses, SAMPLED, injected)]
    for run, start in zip(runs, (9, 2, 14, 5, 1), strict=True):
        noise = 0.02 * np.random.default_rng(start).standard_normal(len(run["TIME"]))
        run["DV"] = np.where(run["AMT"], np.nan, start * np.exp(-0.2 * run["TIME"]) + noise)
    assert said in find(runs, rounds=3).to_text()


def test_a_dose_that_is_a_context_is_found_without_noise():
    runs = [
        {"TIME": r["TIME"][1:] - 0.25, "dose": np.full(9, r["AMT"][0]), "conc": r["DV"][1:]}
        for r in dosed_subjects([0], SAMPLED, injected, 1e-5)
    ]
    assert "dosed" in modules(find(runs, context="dose", rounds=3))
