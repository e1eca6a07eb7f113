"""What the user already knows: --start, --require, --forbid, --fix and --compare."""

import numpy as np
import pytest
from support import TIMES, close, coefficients, find, modules, noisy, solve, swing

import discover

T = TIMES[:300]
DUFFING = {"t": T, "x": noisy(swing(T, force=lambda t, x, v: -0.5 * x**3)[0])}


def values(law):
    return {parameter.name: parameter.value for parameter in law.parameters}


def test_a_start_is_free_keeps_its_names_and_is_edited():
    plain, told = find(DUFFING), find(DUFFING, start="x'' = -stiff*x - loss*x' - q*x^5")
    assert told.selected.rates.keys() == plain.selected.rates.keys()
    assert modules(told) == modules(plain) == ["cubic_spring", "sensor_noise", "spring", "viscous"]
    assert values(told.selected)["stiff"] == close(2.25)
    assert told.selected.nats.structure < plain.selected.nats.structure - 3


def test_a_required_term_stays_though_it_buys_nothing():
    study = find(DUFFING, require="x'' = -w*x^2")
    assert "quadratic_spring" in modules(study)
    assert abs(values(study.selected)["w"]) < 0.02


@pytest.mark.parametrize("forbid", ["cubic_spring", "x'' = x^3"])
def test_a_forbidden_term_is_never_scored(forbid):
    study = find(DUFFING, forbid=forbid, rounds=3)
    terms = {
        t.module
        for s in study.result.store.stages()
        for r in s.trials
        for t in r.scored.program.terms
    }
    assert "spring" in terms
    assert "cubic_spring" not in terms


def test_a_fixed_constant_is_not_fitted():
    study = find(DUFFING, start="x'' = -k*x - c*x'", fix={"k": 2.25})
    assert coefficients(study, "x_dot")["x"] == -2.25
    assert "k" not in values(study.selected)


def test_the_users_equations_are_ranked_beside_the_searchs():
    study = find(DUFFING, compare=["x'' = -a*x", "x'' = -a*x - b*x^3 - c*x'"])
    wrong, right = study.compared
    assert right.nats.total == pytest.approx(study.selected.nats.total, abs=0.5)
    # Process noise forgives much of a missing term from row to row, but not over a free run.
    assert wrong.nats.total > right.nats.total + 45
    assert [law.scored.equations.stochastic for law in (wrong, right)] == [True, False]
    assert 1 - wrong.free_run_r2 > 100 * (1 - right.free_run_r2)
    assert "Your equations" in repr(study)


def test_a_term_outside_the_library_is_fitted_as_written():
    t = np.linspace(0, 8, 200)
    x = solve(lambda t, x: 1.3 * np.sqrt(1 + x**2) / (2 + x) ** 2, [0.1], t)[0]
    study = find({"t": t, "x": noisy(x, 0.002)}, require="x' = r*sqrt(1 + x^2)/(K + x)^2")
    assert [values(study.selected)[name] for name in "rK"] == close([1.3, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "x'' = __import__('os').mkdir('ran')"}, "cannot read the formula"),
        ({"start": "x'' = x.real"}, "not arithmetic"),
        ({"start": "x'' = 9**9**9**9"}, "cannot read the formula"),
        ({"start": "x = 3"}, "write an equation"),
        ({"start": "y' = -y"}, "no observed 'y'"),
        ({"start": "x'' = -k*x", "fix": {"m": 1}}, "'m' is not a constant"),
        ({"forbid": "springs"}, "discover modules"),
        ({"require": "x'' = -k*x", "forbid": "spring"}, "one of your equations needs"),
    ],
)
def test_bad_physics_is_one_line_and_nothing_runs(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(discover.DiscoverError, match=message):
        find(DUFFING, out="a.study", **options)
    assert not list(tmp_path.iterdir())
