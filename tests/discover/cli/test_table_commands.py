"""A table from the file to the verdict, the report and the exports."""

import contextlib
import json
import runpy

import numpy as np
import pandas as pd
import pytest
import sympy
from support import find
from typer.testing import CliRunner

import discover
from discover.cli import app

KEPLER = {
    "planet": ["Mercury", "Venus", "Earth", "Mars", "Jupiter", "Saturn"],
    "a (AU)": [0.389, 0.724, 1, 1.524, 5.2, 9.51],
    "P (d)": [87.77, 224.7, 365.25, 686.95, 4332.62, 10759.2],
}


def rates(seed=0, rows=150):
    random = np.random.default_rng(seed)
    s, e, idle = random.uniform([0.05, 1, 0], [6, 3, 1], (rows, 3)).T
    v = 3.7 * e * s / (0.83 + s) + 0.05 * random.standard_normal(rows)
    return pd.DataFrame({"S (mM)": s, "idle": idle, "E": e, "v (mM/s)": v})


def command(folder, line, *more):
    with contextlib.chdir(folder):
        done = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    rates().to_csv(folder / "rates.csv", index=False)
    command(folder, "run rates.csv --target v --workers 1 --budget 1h")
    return folder


def test_the_law_is_found_without_the_useless_column(folder):
    shown = json.loads(command(folder, "show rates.study --json"))
    assert (shown["data"]["layout"], shown["selected"]["family"]) == ("table", "formula")
    names = {name: sympy.Symbol(name) for name in "SE"}
    law = sympy.parse_expr(shown["selected"]["formulas"]["v"], names)
    assert law.free_symbols == set(names.values())
    (a, b, noise) = shown["selected"]["parameters"]
    assert str(law) == f"{a['value']}*E*S/(S + {b['value']})"
    assert abs(a["value"] - 3.7) < 3 * a["stderr"] < 0.05
    assert abs(b["value"] - 0.83) < 3 * b["stderr"] < 0.05
    assert (b["unit"], noise["unit"]) == ("mM", "mM/s")
    assert [(alarm["ran"], alarm["fired"]) for alarm in shown["alarms"]] == [(True, False)] * 3


def test_it_predicts_rows_that_have_only_the_inputs_used(folder):
    law, new = discover.load(folder / "rates.study").selected, {"E": [2.0, 1.0], "S": [0.83, 99]}
    assert law.simulate(new)["v (mM/s)"].tolist() == pytest.approx([3.7, 3.67], rel=0.01)
    changed = law.simulate({"S": [1.0]}, set={"E": 2, "a": 5, "b": 1})
    assert changed["v (mM/s)"].tolist() == pytest.approx([5])
    assert len(law.simulate().dropna()) == 150
    for options, said in (
        ({"like": {"S": [1.0]}}, "needs 'E'"),
        ({"set": {"idle": 1}}, "ignores idle"),
        ({"until": 3}, "no time"),
    ):
        with pytest.raises(discover.DiscoverError, match=said):
            law.simulate(**options)


@pytest.mark.parametrize("to", ["python", "torch", "sympy"])
def test_an_export_predicts_what_the_law_does(folder, tmp_path, to):
    pytest.importorskip("torch" if to == "torch" else "numpy")
    law, rows = discover.load(folder / "rates.study").selected, rates(1, 5)
    (tmp_path / "law.py").write_text(law.export(to), encoding="utf-8")
    module = runpy.run_path(str(tmp_path / "law.py"))
    if to == "sympy":
        formula = module["formulas"][sympy.Symbol("v")].subs(module["constants"])
        found = sympy.lambdify(sympy.symbols("S E"), formula)(rows["S (mM)"], rows["E"])
    else:
        found = module["predict"](rows)
    assert np.asarray(found) == pytest.approx(law.simulate(rows)["v (mM/s)"].to_numpy())
    assert r"\frac" in law.export("latex")


def test_it_is_audited_reported_and_given_more_rows(folder, tmp_path):
    (tmp_path / "s.study").write_bytes((folder / "rates.study").read_bytes())
    study = discover.load(tmp_path / "s.study")
    assert study.audit().verdict == "confirmed"
    assert "extrapolating" in study.refit().report().read_text(encoding="utf-8")
    with pytest.raises(discover.DiscoverError, match="overlaps"):
        study.add(rates())
    before = study.selected.form
    assert study.add(rates(1, 20), "1h", workers=1).selected.form == before
    assert study.outcome.rows_scored == 140


def test_the_next_row_is_suggested_where_the_rivals_part():
    s = np.linspace(0.02, 0.5, 20)
    v = 3.7 * s / (0.83 + s) + 0.02 * np.random.default_rng(0).standard_normal(20)
    suggestion = find({"S": s, "v": v}, target="v").suggest({"S": (0.02, 10)})
    assert suggestion.aim == "structure"
    assert suggestion.context["S"] > 1


def test_six_rows_give_keplers_law_and_its_unit():
    law = find(KEPLER, target="P").selected
    assert law.form == "P = b*a**1.5"
    assert (law.parameters[0].value, law.parameters[0].unit) == (
        pytest.approx(365, abs=1),
        "d AU^-1.5",
    )


def test_no_time_is_invented_but_a_named_one_stays_a_clock():
    x = np.linspace(1, 5, 30)
    for data in ({"x": x, "y": np.sin(x)}, {"x": np.cos(3 * x), "y": np.sin(5 * x)}, KEPLER):
        with pytest.raises(discover.DiscoverError, match="--target"):
            discover.run(data)
    assert discover.peek({"day": x, "y": np.sin(x)}).dataset.layout == "series"
    table = discover.peek({"t": x, "y": np.sin(x)}, target="y").dataset
    assert (table.layout, table.time, table.inputs[0].symbol) == ("table", None, "t")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"layout": "table"}, "--target"),
        ({"target": "w"}, "no column is called 'w'"),
        ({"target": "v", "input": "v"}, "both target and input"),
        ({"target": "v", "dt": 1}, "no clock"),
        ({"target": "v", "layout": "series"}, "different layouts"),
        ({"target": "v", "require": "v' = -k*v"}, "write an equation as v = "),
        ({"target": "v", "require": "v = k*v"}, "is the target"),
        ({"target": "v", "compare": "v = __import__('os')"}, "cannot read"),
        ({"target": "v", "guess": {"k": 1}}, "not a constant"),
        ({"target": "v", "forbid": "spring"}, "--forbid takes"),
    ],
)
def test_bad_options_get_one_line(options, said):
    with pytest.raises(discover.DiscoverError, match=said):
        find(rates(), **options)


def test_each_column_that_is_left_out_is_named():
    data = rates().assign(
        index=range(150), lab="A", g=9.8, v_err=0.05, S_err=np.linspace(1, 2, 150)
    )
    data.loc[3, "E"] = np.nan
    reading = discover.peek(data, target="v")
    roles = {column.name: column.role for column in reading.roles}
    assert [n for n in roles if roles[n] == "set aside"] == ["index", "lab", "g", "S_err"]
    assert roles["v_err"] == "error"
    assert "with an empty cell" in " ".join(reading.notes)


def test_groups_of_text_are_inputs_and_labels_of_rows_are_not(tmp_path):
    data = (
        rates(rows=45).drop(columns="idle").assign(rownames=range(3, 93, 2), Subject=[1, 2, 3] * 15)
    )
    data["soil"] = np.random.default_rng(0).choice(["clay", "loam", "sand (dry)"], 45)
    data["v (mM/s)"] += 2.6 * (data["soil"] == "sand (dry)")
    roles = {column.name: column.role for column in discover.peek(data, target="v").roles}
    assert [roles[n] for n in ("rownames", "Subject", "soil")] == [*["set aside"] * 2, "input"]
    law = find(data, target="v").selected
    assert law.form == "v = a*E*S/(S + b) + c*soil_sand"
    new = {"S (mM)": [0.83] * 3, "E": [2.0] * 3, "soil": ["sand (dry)", "clay", "peat"]}
    found = law.simulate(new)["v (mM/s)"].to_numpy()
    assert found == pytest.approx([6.3, 3.7, np.nan], rel=0.02, nan_ok=True)
    (tmp_path / "law.py").write_text(law.export("python"), encoding="utf-8")
    assert runpy.run_path(str(tmp_path / "law.py"))["predict"](new)[:2] == pytest.approx(found[:2])
