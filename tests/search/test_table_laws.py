"""What is found in tables: noise of each kind, the user's equations, alarms and the estimator."""

import runpy

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from support import find, modules

import discover
from discover.evaluators.tables.curve import Sample
from discover.evaluators.tables.gaps import blanked, too_empty
from discover.grammar.algebra.units import unit_table
from discover.grammar.expr import Expr
from discover.present.trust import trust
from discover.search.propose.expressions.explorer import search
from discover.search.propose.expressions.groups import reduced
from discover.search.propose.expressions.problem import Problem


def draw(rows, *ranges, seed=0):
    random = np.random.default_rng(seed)
    return *(random.uniform(*ends, rows) for ends in ranges), random.standard_normal(rows)


def values(law):
    return {parameter.name: parameter.value for parameter in law.parameters}


def fired(study):
    return [alarm.name for alarm in study.alarms if alarm.fired]


def test_exact_data_give_simple_numbers_and_one_spelling():
    m, u, v, _ = draw(200, (1, 5), (1, 5), (1, 5))
    law = find({"m": m, "u": u, "v": v, "K": m * (u * u + v * v) / 2}, target="K").selected
    assert str(law.formulas["K"]) == "m*(u**2 + v**2)/2"


def test_a_squared_sine_is_not_spelt_as_a_constant_less_a_cosine():
    a, b, _ = draw(300, (1, 2), (1, 2))
    law = find({"a": a, "b": b, "y": np.sin(2.7 * a / b) ** 2}, target="y").selected
    assert law.text == "y = sin(2.7*a/b)**2"


def test_units_reduce_a_law_to_its_dimensionless_groups():
    rho, v, d, mu, _ = draw(40, *[(1, 5)] * 4)
    units = unit_table(["kg/m3", "m/s", "m", "Pa s", "N"])
    sample = Sample(np.array([rho, v, d, mu]), mu * v * d * (3.1 + 0.4 * (rho * v * d / mu) ** 0.7))
    problem = Problem([Expr("input", label=j) for j in range(4)], sample, units=units)
    reduction = reduced(problem, sample)
    (group,) = reduction.problem.sample.columns
    assert np.allclose(np.abs(np.log(group)), np.abs(np.log(rho * v * d / mu)))
    best = search(reduction.problem, effort=0.1)[0]
    assert np.allclose(problem.values(reduction.restored(best.form), sample), sample.target)


@pytest.mark.parametrize(("rows", "level"), [(25, "medium"), (2000, "high")])
def test_rows_that_leave_room_for_a_correction_lower_the_trust(rows, level):
    a, b, noise = draw(rows, (1, 3), (1, 3))
    study = find({"a": a, "b": b, "y": 2.7 * a / b + 0.1 * noise}, target="y", alarms=True)
    found = trust(study.result)
    assert (study.selected.form, found.level) == ("y = c*a/b", level)
    assert any("room" in reason for reason in found.reasons) == (level == "medium")


def test_fifty_decades_with_proportional_noise():
    a, b, noise = draw(40, (-10, 10), (5, 20))
    m, r = 10**a, 10**b
    study = find({"m": m, "r": r, "F": 6.7e-11 * m / r**2 * (1 + 0.05 * noise)}, target="F")
    assert study.selected.form == "F = a*m/r**2"
    assert values(study.selected) == pytest.approx(
        {"a": 6.7e-11, "sigma_rel": 0.05}, rel=0.2, abs=0
    )


def test_outliers_do_not_hide_a_law():
    x, noise = draw(80, (0, 5))
    y = 4.3 * np.exp(-0.7 * x) + 0.02 * noise
    y[::13] += 40 * noise[::13]
    study = find({"x": x, "y": y}, target="y", holdout=0)
    assert study.selected.form == "y = a*exp(b*x)"
    assert "outliers" in modules(study)
    assert values(study.selected)["b"] == pytest.approx(-0.7, abs=0.02)


@pytest.mark.parametrize(("stated", "alarms"), [(1, []), (0.25, ["residuals"])])
def test_error_bars_weigh_the_rows_and_are_checked(stated, alarms):
    x, bars, noise = draw(45, (1, 9), (0.01, 1))
    data = {"x": x, "y": 1.7 * x + 3.3 + bars * noise, "s": stated * bars}
    study = find(data, target="y", error="s", alarms=True, forbid="outliers")
    expected = np.polyfit(x, data["y"], 1, w=1 / bars)
    assert sorted(list(values(study.selected).values())[:2]) == pytest.approx(sorted(expected))
    assert fired(study) == alarms


def test_noise_has_no_law():
    x, z, noise = draw(60, (1, 5), (-1, 1))
    study = find({"x": x, "z": z, "y": noise}, target="y", alarms=True)
    assert (study.selected.family, fired(study)) == ("none", [])


def test_a_long_table_is_searched_in_part_and_fitted_in_full():
    x, noise = draw(40_000, (1, 5))
    study = find({"x": x, "y": 1.234 * x**2 + noise}, target="y", holdout=0, rounds=1)
    assert study.outcome.rows_scored == 40_000
    assert values(study.selected)["a"] == pytest.approx(
        ((1.234 * x**2 + noise) @ x**2) / (x**4).sum()
    )


def test_an_equation_to_compare_has_the_constants_of_least_squares_without_any_guess():
    x, noise = draw(14, (70, 800))
    y = 239 * (1 - np.exp(-5.5e-4 * x)) + 0.1 * noise
    (law,) = find({"x": x, "y": y}, target="y", compare="y = b1*(1-exp(-b2*x))", rounds=1).compared
    best, covariance = curve_fit(lambda x, a, b: a * (1 - np.exp(-b * x)), x, y, [239, 5.5e-4])
    assert [values(law)["b1"], values(law)["b2"]] == pytest.approx(best, rel=1e-6)
    assert [p.stderr for p in law.parameters[:2]] == pytest.approx(
        covariance.diagonal() ** 0.5, rel=1e-3
    )


@pytest.mark.parametrize(("first", "second"), [(0.2, 2.3), (2.3, 0.2)])
def test_guesses_say_which_constant_is_which(first, second):
    t, noise = draw(60, (0, 12))
    data = {"t": t, "y": 4 * np.exp(-0.2 * t) + 2 * np.exp(-2.3 * t) + 0.01 * noise}
    equation, guess = "y = A*exp(-k*t) + B*exp(-l*t)", {"k": 1.5 * first, "l": second / 1.5}
    law = find(data, target="y", require=equation, guess=guess, rounds=1).selected
    assert (values(law)["k"], values(law)["l"]) == pytest.approx((first, second), rel=0.05)


def test_a_required_term_is_kept_with_its_fixed_value_and_gains_what_is_missing():
    x, z, noise = draw(100, (0, 5), (1, 3))
    data = {"x": x, "z": z, "y": 2.6 * np.exp(-0.7 * x) + 0.37 * z**2 + 0.01 * noise}
    law = find(data, target="y", require="y = A*exp(-k*x)", fix={"k": 0.7}).selected
    assert law.form == "y = A*exp(-0.7*x) + a*z**2"


def test_a_forbidden_function_is_not_used_and_the_misfit_raises_alarms():
    x, noise = draw(200, (0, 30))
    data = {"x": x, "y": np.sin(1.7 * x) + 0.05 * noise}
    study = find(data, target="y", forbid="sin,cos", rounds=1, alarms=True)
    assert not any(name in study.selected.text for name in ("sin", "cos"))
    assert {"residuals", "fit-gap"} <= set(fired(study))


@pytest.mark.parametrize("confounded", [True, False])
def test_constants_or_columns_that_cannot_be_told_apart_raise_an_alarm(confounded):
    x, noise = draw(40, (1, 5))
    data = {"x": x, "y": 2.7 * x + 0.1 * noise} | ({"z": 3 * x + 1} if confounded else {})
    equation = "y = k*x" if confounded else "y = k*m*x"
    study = find(data, target="y", require=equation, rounds=1, alarms=True)
    (alarm,) = (alarm for alarm in study.alarms if alarm.fired)
    assert ("x and z move in step" if confounded else "do not fix k and m") in alarm.message


def test_the_regressor_finds_a_formula_and_survives_pickling():
    import pickle

    pytest.importorskip("sklearn")
    a, b, _ = draw(50, (1, 5), (1, 5))
    model = discover.Regressor(budget="1h").fit(np.column_stack([a, b]), a / (1 + b))
    assert str(model.formula_) == "x0/(x1 + 1)"
    copy = pickle.loads(pickle.dumps(model))  # noqa: S301
    assert copy.predict([[1, 3]]) == pytest.approx([0.25])


def test_overlapping_peaks_are_found_as_a_sum():
    x, noise = draw(120, (0, 10))
    y = 2.2 * np.exp(-1.6 * (x - 3.1) ** 2) + 1.3 * np.exp(-0.6 * (x - 5.2) ** 2) + 0.01 * noise
    law = find({"x": x, "y": y}, target="y", rounds=2).selected
    assert law.form == "y = a*exp(b*(x + c)**2) + d*exp(f*(x + g)**2)"
    assert sorted([values(law)["c"], values(law)["g"]]) == pytest.approx([-5.2, -3.1], abs=0.02)


def test_six_rows_show_a_familiar_saturation():
    t = np.array([1.0, 2, 4, 6, 9, 15])
    y = 80 * (1 - np.exp(-0.3 * t)) + np.array([0.9, -1.2, 0.4, 1.1, -1.0, 0.2])
    law = find({"t": t, "y": y}, target="y").selected
    assert [term.formula for term in law.scored.program.terms] == [("#*(1 + -1*exp(#*x0))",)]


@pytest.mark.parametrize(("reach", "level"), [(0.6, "medium"), (12, "high")])
def test_a_formula_is_trusted_only_if_no_other_fits_as_well(reach, level):
    x, noise = draw(45, (0.01, reach))
    study = find({"x": x, "y": 3.7 * x / (0.83 + x) + 0.02 * noise}, target="y", alarms=True)
    doubts = [a.message for a in study.alarms if a.fired or a.remark]
    assert trust(study.result).level == level
    assert ["Another formula fits as well" in said for said in doubts] == [True] * (level != "high")


def test_empty_cells_cost_no_row_where_the_formula_does_without_their_column():
    x, *idle, noise = draw(45, *[(1, 5)] * 21)
    gaps = np.random.default_rng(1).random((20, 45)) < 0.3
    data = {f"w{j}": np.where(gaps[j], np.nan, own) for j, own in enumerate(idle)}
    data |= {"x": np.where(np.arange(45) < 3, np.nan, x), "y": 1.7 * x**2 + 0.1 * noise}
    study = find(data, target="y", alarms=True)
    assert (study.selected.form, study.outcome.rows_scored) == ("y = a*x**2", 42)
    assert [(alarm.ran, alarm.fired) for alarm in study.alarms] == [(True, False)] * 3


@given(st.integers(0, 999), st.floats(0, 0.45))
@settings(max_examples=25, derandomize=True, deadline=None)
def test_a_column_that_matters_is_never_left_out_for_its_gaps(seed, share):
    x, *idle, noise = draw(80, *[(1, 5)] * 9, seed=seed)
    columns = np.where(np.random.default_rng(seed).random((9, 80)) < share, np.nan, [x, *idle])
    data = {f"v{j}": own for j, own in enumerate(columns)} | {"y": x + 0.1 * noise}
    dataset = discover.peek(data, target="y", input=list(data)[:-1]).dataset
    assert 0 not in (left_out := too_empty(dataset))
    assert blanked(dataset, left_out).runs[0].complete.sum() >= 8


@pytest.mark.parametrize(
    ("law", "form"),
    [
        (lambda x: 2.3 * np.maximum(x - 4.1, 0), "y = a*Max(0, x + b)"),
        (lambda x: 9.3 / (1 + 27 * np.exp(-0.83 * x)), "y = a/(b*exp(c*x) + 1)"),
        (lambda x: 2.6 * np.exp(-0.23 * x) * np.cos(3.4 * x + 0.7), "y = a*cos(c*x + b)*exp(d*x)"),
    ],
)
def test_few_rows_show_a_threshold_a_sigmoid_and_a_ring_down(law, form):
    x, noise = draw(40, (0, 11))
    assert find({"x": x, "y": law(x) + 0.02 * noise}, target="y", rounds=2).selected.form == form


def test_a_coefficient_that_is_one_by_luck_stays_a_fitted_constant():
    x, noise = draw(12, (1, 9))
    law = find({"x": x, "y": 1.04 * x + 0.4 * noise}, target="y", rounds=1).selected
    assert law.form == "y = a*x"


def test_degrees_celsius_count_from_absolute_zero():
    heat, volume, noise = draw(30, (10, 90), (1, 5))
    data = {"T (°C)": heat, "V": volume, "p": 8.3 * (heat + 273.15) / volume * (1 + 0.002 * noise)}
    assert find(data, target="p", rounds=1).selected.form == "p = a*(T + 273.15)/V"


def test_a_clock_far_from_zero_counts_from_its_start(tmp_path):
    since, noise = draw(40, (0, 900))
    data = {"stamp": 1.7e9 + since, "y": 21 + 63 * np.exp(-since / 170) + 0.1 * noise}
    law = find(data, target="y", rounds=1).selected
    new, expected = {"stamp": [1.7e9 + 170]}, pytest.approx([21 + 63 / np.e], abs=0.2)
    assert (law.simulate(new)["y"].tolist(), len(law.parameters)) == (expected, 4)
    (tmp_path / "law.py").write_text(law.export("python"), encoding="utf-8")
    assert runpy.run_path(str(tmp_path / "law.py"))["predict"](new) == expected
    assert sympy.lambdify("stamp", law.formulas["y"])(np.array(new["stamp"])) == expected


@pytest.mark.parametrize("places", [8, 40])
def test_a_wave_that_is_seen_at_few_places_raises_an_alarm(places):
    x = np.resize(np.linspace(0, 7, places), 40)
    data = {"x": x, "y": 2 * np.sin(1.3 * x) + 0.01 * draw(40)[0]}
    study = find(
        data, target="y", require="y = A*sin(k*x)", guess={"k": 1.3}, rounds=1, alarms=True
    )
    said = [alarm.message for alarm in study.alarms if alarm.fired]
    assert ["only 8 values of x" in message for message in said] == [True] * (places == 8)
