"""The one screen, trust, remarks and derived quantities, against laws that scipy solved."""

import json
import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TIMES, body, close, dataset, find, noisy, scored, scorer_of, solve, swing

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.trips import Trips
from discover.audit.structure.chaos import lyapunov
from discover.dispatch import scorer_of as scorer_of_study
from discover.grammar.modules.reactions import reaction
from discover.present.linear import Steady

T = TIMES[:400]


def checked(data, **options):
    return find(data, **{"alarms": True, "rounds": 3} | options)


def quantities(study):
    return {quantity.name: quantity for quantity in study.selected.derived.quantities}


def within_errors(quantity, truth):
    return abs(quantity.value - truth) < 3.5 * quantity.stderr < 0.25 * abs(truth)


@pytest.fixture(scope="module")
def ring():
    return checked({"Time (s)": T, "x (m)": noisy(swing(T)[0])}, rounds=None)


@pytest.fixture(scope="module")
def heater():
    """A gain of 0.7 through lags of 4 and 1."""

    def power(t):
        return 50 + 30 * np.sin(0.3 * t) + 20 * np.sin(1.1 * t)

    t = 4 * T
    path = solve(lambda t, s: (s[1], (20 + 0.7 * power(t) - s[0] - 5 * s[1]) / 4), (20, 0), t)
    return checked({"t": t, "T": noisy(path[0]), "Q": power(t)}, input="Q", rounds=None)


def test_a_right_law_is_trusted_on_one_screen(ring):
    shown, found = repr(ring), json.loads(json.dumps(ring.to_json(), allow_nan=False))
    assert (found["trust"], found["trust_reasons"]) == ("high", ring.trust_reasons)
    assert len(shown.splitlines()) <= 25
    for part in ("x'' = ", "linear spring", "Trust: high", "period", "Next: `discover audit"):
        assert part in shown
    assert "Ladder" not in shown


def test_rivals_are_whole_equations_listed_once(ring):
    table = ring.to_text(full=True).partition("\nRivals\n")[2].partition("\n\n")[0]
    assert all(law.text in table for law in ring.rivals[:5] if law.form != ring.selected.form)
    assert len(set(table.splitlines())) == len(table.splitlines())


def test_a_swing_has_its_period_damping_ratio_and_q(ring):
    found = quantities(ring)
    assert within_errors(found["period"], 2 * math.pi / math.sqrt(2.25 - 0.05**2))
    assert within_errors(found["damping ratio"], 0.05 / 1.5)
    assert within_errors(found["Q"], 15)
    assert found["period"].unit == "s"


def test_a_heater_has_a_gain_and_time_constants_and_no_spring(heater):
    found = quantities(heater)
    assert within_errors(found["gain"], 0.7)
    assert within_errors(found["time constant 1"], 4)
    assert within_errors(found["time constant 2"], 1)
    assert "spring" not in heater.to_text(full=True)
    assert "swing" not in heater.to_text(full=True)


def test_the_errors_of_derived_quantities_allow_for_correlation(heater):
    """The gain is b / k, and the data fix that far better than either."""
    constants, gain = {p.name: p for p in heater.selected.parameters}, quantities(heater)["gain"]
    assert gain.stderr / gain.value < 0.6 * constants["b"].stderr / constants["b"].value


def test_a_heater_has_no_first_period_and_is_moved_by_its_input(heater, ring):
    assert "from the start of each run" in heater.to_text(full=True)
    assert "from the first period" in ring.to_text(full=True)
    cases = (Case(scorer_of_study(s.result), s.selected.scored, ()) for s in (heater, ring))
    driven, free = (Trips(case).place(0) for case in cases)
    assert driven.startswith("with wider and longer moves of")
    assert free.startswith("from ")


def test_a_smooth_error_is_no_constant_that_differs_by_run():
    x = noisy(np.exp(-T / 5)) + 0.01 * np.sin(T)
    text = repr(find({"t": T, "x": x}, require=["x' = -k*x", "smooth_error"], rounds=1))
    assert "a sensor's error drifts" in text
    assert "from run to run" not in text


def test_a_decay_has_a_half_life():
    study = find({"t": T, "c": noisy(5 * np.exp(-0.3 * T))}, rounds=2)
    assert within_errors(quantities(study)["half-life"], math.log(2) / 0.3)
    assert (study.trust, study.trust_reasons) == ("medium", ["the checks have not run"])


def test_an_epidemic_is_a_reaction_scheme():
    s, i = noisy(
        solve(lambda t, x: (-0.4 * x[0] * x[1], 0.4 * x[0] * x[1] - 0.3 * x[1]), (7, 1), T)
    )
    steps = find({"t": T, "S": s, "J": i}, rounds=4, forbid="reaction").selected.derived.reactions
    assert sorted(step.partition(" at ")[0] for step in steps) == ["J -> nothing", "S -> J"]


def test_signed_variables_do_not_react():
    x, y = noisy(solve(lambda t, s: (-0.8 * s[0], 0.8 * s[0] - 0.3 * s[1]), (-7, 2), T))
    law = find({"t": T, "x": x, "y": y}, rounds=1, start="x' = -a*x; y' = a*x - b*y").selected
    assert sorted(law.form.splitlines()[:2]) == ["x' = -a*x", "y' = a*x - b*y"]
    assert law.derived.reactions == ()


@pytest.mark.parametrize(("start", "reacts"), [((7, 2), True), ((7, -4), False)])
def test_only_amounts_are_said_to_react_where_two_rates_share_a_constant(start, reacts):
    x, y = noisy(solve(lambda t, s: (-0.8 * s[0], 0.8 * s[0] - 0.3 * s[1]), start, T))
    study = find({"t": T, "x": x, "y": y})
    assert study.selected.scored.program.using(reaction)
    assert ("x -> y" in repr(study)) == ("reaction" in repr(study)) == reacts


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.floats(0.3, 1.2), st.floats(0.05, 1))
def test_a_double_well_has_two_stable_points_and_a_saddle(well, damping):
    scorer = scorer_of(dataset(T, swing(T)[0]))
    equations = scorer.lower(body("spring", "cubic_spring", "viscous"))
    values = {"spring(0)/k": -(well**2), "cubic_spring(0)/k3": 1, "viscous(0)/c": damping}
    values = {constant.key: 0.01 for constant in equations.constants} | values
    points = Steady(equations, values, scorer.protocol.scales).fixed_points
    found = sorted((point.readings[0], point.stability) for point in points)
    assert found == [(close(-well), "stable"), (0, "a saddle"), (close(well), "stable")]


def test_only_chaos_has_a_lyapunov_time():
    def rates(t, s):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    t = 0.02 * np.arange(500)
    data = {"t": t, **dict(zip("xyz", noisy(solve(rates, (-8, 7, 27), t), 0.002), strict=True))}
    study = find(data, rounds=1, start="x' = a*(y - x); y' = x*(b - z) - y; z' = x*y - c*z")
    exponent, error = lyapunov(Case(scorer_of_study(study.result), study.selected.scored, ()))
    assert exponent == pytest.approx(0.906, abs=3 * error)
    scorer = scorer_of(dataset(T, noisy(swing(T)[0])))
    assert lyapunov(Case(scorer, scored(scorer, body("spring", "viscous")), ())) is None


@pytest.mark.parametrize(("hum", "trust"), [(0.03, "high"), (0.1, "medium"), (0.4, "low")])
def test_a_pattern_is_an_alarm_only_if_it_would_move_a_forecast(hum, trust):
    x = noisy(swing(T)[0]) + hum * np.sin(7 * T + 0.3 * T**2)
    study = checked({"t": T, "x": x}, rounds=None if hum < 0.1 else 3, forbid="process_noise")
    alarm = next(alarm for alarm in study.alarms if alarm.name == "residuals")
    assert (study.trust, alarm.remark, alarm.fired) == (trust, trust == "high", trust != "high")
    assert ("Alarm, residuals" in repr(study)) == alarm.fired
    assert len(repr(study).splitlines()) <= 25


def test_look_alikes_that_part_beyond_the_data_lower_the_trust():
    x = solve(lambda t, x: 1 / (1 + np.exp(0.5 - x / 0.96)) - 0.5, (0.8,), T / 2)[0]
    study = checked({"t": T / 2, "x": x * (1 + 0.01 * np.random.default_rng(0).normal(size=400))})
    assert study.trust != "high"
    assert study.trust_reasons[0].startswith("a little beyond the data")
    assert "Next: " in repr(study)


def test_no_law_is_not_trusted():
    study = checked({"t": T, "x": np.random.default_rng(0).normal(size=400)}, rounds=1)
    assert (study.trust, study.trust_reasons) == ("low", ["no law was found"])


def test_a_close_approximation_stays_trusted_when_the_audit_refutes_it(data_dir, tmp_path):
    path = data_dir / "lab-exports" / "moku_torsion_ringdown.csv"
    study = checked(path, observe="Input B (V)", rounds=None, out=tmp_path / "a.study")
    assert not any(alarm.fired for alarm in study.alarms)
    refuted = study.audit().verdict == "refuted"
    assert study.trust == "high"
    assert ("close approximation" in " ".join(repr(study).split())) == refuted
    assert len(repr(study).splitlines()) <= 25


def test_a_confirmation_says_what_the_data_leave_open(data_dir, tmp_path):
    texts = []
    for name in ("sin_50_50_run_1", "sin_5_50_run_1"):
        file, out = data_dir / "tclab" / f"{name}.csv", tmp_path / f"{name}.study"
        study = find(file, out=out, observe="T1", input="Q1", alarms=True)
        study.audit()
        texts.append(" ".join(repr(study).split()))
    assert "Audit: confirmed. That holds only for rows like the searched ones" in texts[0]
    assert "That holds only" not in texts[1]


def test_a_field_has_its_dispersion_relation_and_a_band_that_covers_new_data():
    x, t = np.linspace(0, 2 * np.pi, 32, endpoint=False), 0.05 * np.arange(60)

    def record(seed):
        """u_t = 0.1 u_xx - 0.7 u_x."""
        random, k = np.random.default_rng(seed), np.arange(1, 5)[:, None, None]
        phases = k * (x - 0.7 * t[:, None]) + random.uniform(0, 6, k.shape)
        u = np.sum(np.exp(-0.1 * k**2 * t[:, None]) * np.cos(phases), axis=0)
        return {"t": t, "x": x, "u": u + random.normal(0, 0.01, u.shape)}

    study = find(record(0), rounds=2)
    growth = sympy.parse_expr(study.selected.derived.dispersion.partition("has s = ")[2])
    assert complex(growth.subs("k", 2)) == close(-0.4 - 1.4j)
    found = study.validate([record(1), record(2)], given=5).columns["u"]
    assert (found.r2, found.coverage) == (close(1, 1e-3), close(0.95, 0.03))
