import json
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from operator_examples import X, Y, example

import discover
from discover.exchange.targets import export
from discover.grammar import expr
from discover.grammar.constants import Constant, Support
from discover.grammar.model import Dynamics, Observation
from discover.grammar.operators import (
    OPERATORS,
    cos,
    exp,
    log,
    maximum,
    minimum,
    sign,
    sin,
    sqrt,
    switch,
    tanh,
)
from discover.grammar.variables import value_of, variable, zero_of
from discover.law import Law
from discover.search.records import Entry
from discover.worlds.oscillator import Oscillator

TIMES = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.15, 60))
INPUTS = {
    "load %": np.sign(np.sin(2 * TIMES)),
    "exec": np.cos(3 * TIMES),
    "角度 θ $\\frac$ '''\"\"\"": np.sin(5 * TIMES),
}
OBSERVED = ("<b>x</b>", "lambda", "N")
START = {"b_x_b": 0.7, "lambda_": 0.2, "N": -0.4, "z1": 0.0}

RUNNER = """
import json, runpy, sys
sys.modules["discover"] = None
results = {}
for name, (path, calls) in json.load(sys.stdin).items():
    module = runpy.run_path(path)
    try:
        if "estimate" in calls:
            calls |= module["estimate_start"](*calls.pop("estimate"))
        results[name] = {k: v.tolist() for k, v in module["simulate"](**calls).items()}
    except (ArithmeticError, ValueError) as error:
        results[name] = str(error)
    if name == "swing torch":
        law = module["Law"]()
        law.simulate(calls["times"][:20])["x"][-1].backward()
        results["gradient"] = dict(zip(module["CONSTANTS"], law.constants.grad.tolist()))
print(json.dumps(results))
"""


def search(data, **options):
    """Without a review, whose error bars would belong to the law that `planted` replaces."""
    return discover.run(data, alarms=False, **options)


def planted(study, values=None, rates=None, **fields):
    """A law with these parts in place of the selected one's."""
    scored = study.selected.scored
    fit = scored.fit
    if values:
        fields["constants"] = tuple(
            Constant(name, name, 0, "a rate", Support.REAL, 1.0, ()) for name in values
        )
        fit = replace(fit, values=values, errors=dict.fromkeys(values, 1e-7))
    if rates:
        fields["dynamics"] = replace(scored.equations.dynamics, rates=rates)
    equations = replace(scored.equations, **fields)
    return Law(Entry(replace(scored, equations=equations, fit=fit), 0.0), study.result)


@pytest.fixture(scope="module")
def swing():
    world = Oscillator(quartic=0.5, damping=0.2)
    data = world.observe(seed=0, samples=120, step=0.15, show_drive=False)
    return search(data, rounds=2, workers=1)


@pytest.fixture(scope="module")
def tangle():
    """Every operation, every way between samples, a hidden state and awkward names."""
    noise = np.random.default_rng(1).standard_normal((3, len(TIMES)))
    columns = {
        name: np.cos((1 + i / 3) * TIMES) + 0.05 * noise[i] for i, name in enumerate(OBSERVED)
    }
    study = search(
        {"t": TIMES, **columns, **INPUTS}, input=list(INPUTS), holdout=0, rounds=1, workers=1
    )
    x, y, n, z = (variable(2 * i) for i in range(4))
    held, linear, cubic = (variable(-1 - j) for j in range(3))
    values = {"rates": 0.8, "np": 0.3, "E": 1.4}
    a, b, p = (expr.Expr("constant", label=name) for name in values)
    rates = (
        held - a * x**3 - b * switch(20 * x) + sin(y) * cos(expr.TIME),
        linear - y / (1 + x**2) + b * maximum(x, 0) - minimum(n, y) / 3,
        cubic - abs(exp(n / 2) - 1) * n - a * n + log(2 + y**2) * sign(held) + z,
        sqrt(2 + x**2) - (1 + z**2) ** p + tanh(n) * exp(expr.ONE),
    )
    states = tuple(map(value_of, range(4)))
    return planted(
        study, values, family="rates", states=states, energy=expr.ZERO,
        dynamics=Dynamics(rates, (expr.ZERO,) * 4, ("held", "linear", "cubic")),
        observe=tuple(Observation(state.leaf, expr.lift(0.01)) for state in states[:3]),
    )  # fmt: skip


@pytest.fixture(scope="module")
def fresh():
    run = Oscillator(quartic=0.5, damping=0.2).observe(1, amplitude=1.5, samples=100).runs[0]
    return pd.DataFrame({"t": run.times, **run.observed})


@pytest.fixture(scope="module")
def laws(swing, tangle):
    x, v = variable(0), variable(1)
    model = swing.selected.scored.equations
    return {
        "swing": swing.selected,
        "tangle": tangle,
        "rezeroed": planted(swing, observe=(replace(model.observe[0], mean=x + zero_of(0)),)),
        "runaway": planted(swing, rates=(v, x**3)),
    }


@pytest.fixture(scope="module")
def ran(laws, fresh, tmp_path_factory):
    """What the exports return in a process that cannot import this package."""
    folder, jobs = tmp_path_factory.mktemp("exports"), {}
    times = laws["swing"].simulate()["t"].tolist()
    inputs = {name: values.tolist() for name, values in INPUTS.items()}
    opening = [fresh["t"][:50].tolist(), {"x": fresh["x"][:50].tolist()}]
    for to in ("python", "torch"):
        for name, law, calls in [
            ("swing", "swing", {"times": times}),
            ("changed", "swing", {"times": times[:40], "constants": {"k": 3.0}}),
            ("rezeroed", "rezeroed", {"times": times}),
            ("tangle", "tangle", {"times": TIMES.tolist(), "start": START, "inputs": inputs}),
            ("forgotten", "tangle", {"times": TIMES.tolist()}),
            ("runaway", "runaway", {"times": times, "start": {"x": 1.0}}),
            ("like", "swing", {"times": fresh["t"].tolist(), "estimate": opening}),
        ][: None if to == "python" else -1]:
            path = folder / f"{law}_{to}.py"
            path.write_text(export(laws[law], to), encoding="utf-8")
            jobs[f"{name} {to}"] = (str(path), calls)
    done = subprocess.run(
        [sys.executable, "-c", RUNNER], input=json.dumps(jobs), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_same(exported, frame, tolerance=1e-6):
    assert list(exported) == list(frame.columns[1:])
    for column, values in exported.items():
        np.testing.assert_allclose(values, frame[column][: len(values)], rtol=0, atol=tolerance)


@pytest.mark.parametrize("to", ["python", "torch"])
class TestCode:
    @pytest.mark.parametrize("name", ["swing", "rezeroed"])
    def test_repeats_the_studys_own_free_run(self, ran, laws, name, to):
        assert_same(ran[f"{name} {to}"], laws[name].simulate())

    def test_takes_changed_constants(self, ran, laws, to):
        assert_same(ran[f"changed {to}"], laws["swing"].simulate(set={"k": 3.0}))

    def test_follows_every_operation_and_kind_of_input(self, ran, tangle, to):
        assert_same(ran[f"tangle {to}"], tangle.simulate(initial=START))

    def test_names_a_missing_input(self, ran, to):
        assert "'load %'" in ran[f"forgotten {to}"]

    def test_says_when_it_diverges(self, ran, to):
        # x'' = x³ from rest at 1 reaches infinity at K(1/√2).
        assert float(ran[f"runaway {to}"].rpartition("= ")[2]) == pytest.approx(1.85407, abs=1e-3)


def test_python_estimates_the_start_as_simulate_does(ran, swing, fresh):
    assert_same(ran["like python"], swing.selected.simulate(like=fresh), 1e-4)


def test_torch_gradient_matches_a_finite_difference(ran, swing):
    k = next(p.value for p in swing.selected.parameters if p.name == "k")
    low, high = (swing.selected.simulate(set={"k": k + h})["x"][19] for h in (-1e-4, 1e-4))
    assert ran["gradient"]["k"] == pytest.approx((high - low) / 2e-4, rel=1e-4)


@pytest.mark.parametrize("name", ["swing", "tangle"])
def test_sympy_holds_the_same_rates(laws, name):
    law, module = laws[name], {}
    compiled = compile(export(law, "sympy"), "law.py", "exec")
    exec(compiled, module)  # noqa: S102
    assert [state.name for state in module["rates"]] == law.states
    for exported, rate in zip(module["rates"].values(), law.rates.values(), strict=True):
        point = {s: 0.3 + i / 7 for i, s in enumerate(sorted(rate.free_symbols, key=str))}
        value = exported.subs(module["constants"]).subs(point)
        assert float(value) == pytest.approx(float(rate.subs(point)), rel=1e-12)
    if law.energy is not None:
        assert sympy.expand(module["energy"].subs(module["constants"]) - law.energy) == 0


def test_latex_keeps_names_as_text(tangle):
    source = export(tangle, "latex")
    assert r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}" in source
    assert r"load \%" in source
    assert r"\$\textbackslash{}frac\$" in source
    assert r"\text{角度}" in source
    assert "θ" not in source
    assert r"\pm 1.0 \times 10^{-7}$" in source


def test_a_symbol_that_is_no_identifier_cannot_become_code(swing):
    study = discover.Study(swing.result.store)
    column = replace(study.dataset.observed[0], symbol="x):\n    raise SystemExit #")
    study.result.dataset = replace(study.dataset, observed=(column,))
    module = {}
    exec(export(study.selected, "python"), module)  # noqa: S102
    assert module["law"](0, 0.0, 2.0, *module["CONSTANTS"].values())[0] == 2.0


def test_refusals(swing):
    with pytest.raises(discover.DiscoverError, match="python, sympy, latex, torch"):
        export(swing.selected, "fortran")
    with pytest.raises(discover.DiscoverError, match="no law"):
        export(planted(swing, family="none"), "python")


def test_command_prints_the_source(swing, tmp_path):
    discover.Study(swing.result.store).save(tmp_path / "swing.study")
    command = ["export", tmp_path / "swing.study", "--to", "sympy", "--rank", "2"]
    done = subprocess.run([sys.executable, "-m", "discover", *command], capture_output=True)
    assert done.stdout.decode() == export(swing.ranked(2), "sympy")


@pytest.fixture(scope="module")
def pair():
    columns = {"t": TIMES, "x": np.sin(TIMES), "y": np.cos(3 * TIMES)}
    return search(columns, holdout=0, rounds=1, workers=1)


@pytest.mark.parametrize("to", ["python", "torch", "sympy"])
@pytest.mark.parametrize("name", OPERATORS)
def test_each_export_computes_each_operator(pair, name, to, tmp_path):
    e, rows = example(name), np.random.default_rng(0).uniform(0.2, 1.3, (2, 8))
    law = planted(
        pair, {"k": 1.0}, family="rates", states=(value_of(0), value_of(1)), energy=expr.ZERO,
        dynamics=Dynamics((e, -Y), (expr.ZERO,) * 2, ()),
        observe=tuple(Observation(leaf, expr.lift(0.01)) for leaf in (X, Y)),
    )  # fmt: skip
    (tmp_path / "law.py").write_text(export(law, to), encoding="utf-8")
    module = runpy.run_path(tmp_path / "law.py")
    if to == "sympy":
        found = [float(module["rates"][module["x"]].subs({"x": x, "y": y})) for x, y in rows.T]
    else:
        found = module["law"](0.0, *(torch.tensor(rows) if to == "torch" else rows))[0]
    np.testing.assert_allclose(found, expr.evaluate(e, {X: rows[0], Y: rows[1]}), rtol=1e-11)
