"""Exports for python-control and SBML, loaded by those libraries and run to `simulate`'s curve."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from operator_examples import X, Y, example
from scipy.signal import lfilter
from support import TIMES, find, noisy, solve, swing

import discover
from discover.grammar.expr import substitute
from discover.grammar.operators import OPERATORS
from discover.grammar.variables import value_of
from discover.law import Law
from discover.search.records import Entry

control = pytest.importorskip("control")
libsbml = pytest.importorskip("libsbml")
roadrunner = pytest.importorskip("roadrunner")

T = TIMES[:300]
PRECISE = {"rtol": 1e-10, "atol": 1e-12}


@pytest.fixture(scope="module")
def heater():
    def power(t):
        return 50 + 30 * np.sin(0.9 * t) + 20 * np.sin(2.3 * t)

    path = solve(lambda t, x: (20 + 0.7 * power(t) - x) / 4, (20,), T)[0]
    data = {"t": T, "T <&> °C": noisy(path), "Q": power(T)}
    return find(data, input="Q", rounds=2, holdout=0).selected


@pytest.fixture(scope="module")
def duffing():
    x = swing(T, force=lambda t, x, v: -0.8 * x**3 + 0.3 * np.cos(0.7 * t))[0]
    return find({"t": 100 + T, "θ": noisy(x)}, rounds=4, holdout=0).selected


def loaded(law, folder, to="control"):
    (path := folder / "law.py").write_text(law.export(to), encoding="utf-8")
    return runpy.run_path(str(path))


def by_control(module, times, inputs=0):
    return control.input_output_response(
        module["nonlinear"], times, inputs, module["START"], solve_ivp_kwargs=PRECISE
    ).outputs.ravel()


def by_roadrunner(law, duration, rows):
    document = libsbml.readSBMLFromString(text := law.export("sbml"))
    document.checkConsistency()
    errors = map(document.getError, range(document.getNumErrors()))
    assert [e.getMessage() for e in errors if e.getSeverity() >= libsbml.LIBSBML_SEV_ERROR] == []
    runner = roadrunner.RoadRunner(text)
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = PRECISE.values()
    return runner.simulate(0, duration, rows, [document.getModel().getSpecies(0).getId()])[:, 0]


def test_a_linear_law_is_a_state_space_system_with_the_same_response(heater, tmp_path):
    module, u = loaded(heater, tmp_path), heater.result.dataset.runs[0].inputs["Q"]
    system, expected = module["system"], heater.simulate().iloc[:, 1].to_numpy()
    assert isinstance(system, control.StateSpace)
    assert (system.dcgain(), *system.poles()) == pytest.approx((0.7, -0.25), rel=0.02)
    start = np.subtract(module["START"], module["OPERATING_STATE"])
    response = control.forced_response(system, T, u - module["OPERATING_INPUT"], start)
    assert response.outputs + module["OPERATING_OUTPUT"] == pytest.approx(expected, abs=1e-4)
    assert by_control(module, T, u) == pytest.approx(expected, abs=1e-4)


def test_a_nonlinear_law_is_whole_and_also_linearised(duffing, tmp_path):
    module, table = loaded(duffing, tmp_path), duffing.simulate()
    assert "**3" in duffing.text
    assert by_control(module, table["t"].to_numpy()) == pytest.approx(table["θ"], abs=1e-6)
    assert np.abs(module["system"].poles()) == pytest.approx([1.5, 1.5], rel=0.02)


def test_sbml_runs_to_the_same_curve(duffing, heater):
    assert by_roadrunner(duffing, T[-1], 300) == pytest.approx(duffing.simulate()["θ"], abs=1e-6)
    start = {heater.states[0]: heater.simulate().iloc[0, 1]}
    held = heater.simulate(initial=start, set={"Q": 50}).iloc[:, 1]
    assert by_roadrunner(heater, T[-1], 300) == pytest.approx(held, abs=1e-6)


def test_every_operator_survives_both(heater, tmp_path):
    x = value_of(0).leaf
    leaves = {X: 0.02 * x + 0.3, Y: 1.1 - 0.01 * x}
    rate = sum(1e-5 * n * substitute(example(op), leaves) for n, op in enumerate(OPERATORS, 999))
    scored = replace(heater.scored, equations=heater.scored.equations.moving(rates=(rate,)))
    law = Law(Entry(scored, 0.0), heater.result)
    expected = law.simulate().iloc[:, 1]
    assert np.ptp(expected) > 0.5
    assert by_roadrunner(law, T[-1], 300) == pytest.approx(expected, abs=1e-6)
    assert by_control(loaded(law, tmp_path), T) == pytest.approx(expected, abs=1e-6)


def test_a_formula_is_refused():
    x = np.linspace(1, 3, 40)
    law = find({"x": x, "y": noisy(2 * x)}, target="y", rounds=1).selected
    with pytest.raises(discover.DiscoverError, match="time series"):
        law.export("sbml")


def test_a_dead_time_is_a_pade_filter_and_an_sbml_delay(tmp_path):
    def drive(t):
        return (np.sin(0.9 * t) + np.sin(2.3 * t)) * np.clip(t / 3, 0, 1) ** 2

    y = solve(lambda t, y: 2 * drive(t - 0.8) - y, (0,), T, max_step=0.1)[0]
    data = {"t": T, "u": drive(T), "y": noisy(y)}
    law = find(data, input="u", require="y' = K*delay(u, L) - a*y", rounds=1, holdout=0).selected
    found = {quantity.name: quantity.value for quantity in law.derived.quantities}
    assert found == pytest.approx({"gain": 2, "time constant": 1, "dead time": 0.8}, rel=0.02)
    module, expected = loaded(law, tmp_path), law.simulate()["y"].to_numpy()
    assert by_control(module, T, drive(T))[40:] == pytest.approx(expected[40:], abs=0.01)
    assert module["system"](1j) == pytest.approx(2 * np.exp(-0.8j) / (1 + 1j), abs=0.03)
    document = libsbml.readSBMLFromString(law.export("sbml"))
    assert "delay(u, L)" in libsbml.formulaToL3String(document.getModel().getRule(0).getMath())


def test_a_map_is_a_system_in_discrete_time(tmp_path):
    u = np.random.default_rng(0).normal(size=120)
    data = {"t": np.arange(120), "u": u, "y": noisy(lfilter([0, 0.8], [1, -0.6], u))}
    law = find(data, input="u", require="y[k] = a*y[k-1] + b*u[k-1]", rounds=1, holdout=0).selected
    found = {quantity.name: quantity.value for quantity in law.derived.quantities}
    assert found == pytest.approx({"gain": 2, "time constant": -1 / np.log(0.6)}, rel=0.02)
    module = loaded(law, tmp_path)
    assert (module["system"].dt, *module["system"].poles()) == pytest.approx((1, 0.6), rel=0.02)
    assert by_control(module, data["t"], u) == pytest.approx(law.simulate()["y"], abs=1e-9)
    with pytest.raises(discover.DiscoverError, match="no map"):
        law.export("sbml")


@pytest.mark.parametrize("source", ["u", "y"])
def test_a_delay_in_torch_has_the_curve_and_the_gradient_of_the_python_export(source, tmp_path):
    t, u = np.arange(60.0), 1.0 * (np.arange(60) % 20 > 7)
    y = (1 - np.exp(-(t[:, None] - t - 2.4).clip(0) / 5)) @ np.diff(u, prepend=0)
    told = "y' = K*delay(u, L) - a*y" if source == "u" else "y' = K*u - a*delay(y, L)"
    study = find({"t": t, "u": u, "y": noisy(y)}, require=told, fix={"K": 0.2}, rounds=1, holdout=0)
    plain, torch = (loaded(study.selected, tmp_path, to) for to in ("python", "torch"))
    run = {"times": t[:25], "inputs": {"u": u[:25]}, "start": {"y": 0.3}}

    def curve(delay):
        return plain["simulate"](**run, constants={"L": delay})["y"]

    law = torch["Law"]({"L": 2.3})
    (found := law.simulate(**run)["y"])[-1].backward()
    assert found.detach().numpy() == pytest.approx(curve(2.3), abs=1e-6)
    slope = law.constants.grad[list(torch["CONSTANTS"]).index("L")].item()
    assert slope == pytest.approx((curve(2.301)[-1] - curve(2.299)[-1]) / 0.002, rel=1e-3)
