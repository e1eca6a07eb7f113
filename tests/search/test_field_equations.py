"""Open searches for partial differential equations, as strangers' files hold them."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from field_data import X, d, ring
from scipy.integrate import solve_ivp
from support import close, find

from discover import DiscoverError
from discover.audit.alarms import fields as alarms
from discover.audit.alarms.alarm import Case
from discover.dispatch import scorer_of
from discover.grammar.program import Term

DATA = Path(os.environ.get("DISCOVER_DATA", "/nowhere"))
SITES, TIMES = np.linspace(0, 1, 33), np.linspace(0.02, 1.2, 60)


def rates(study, field="u"):
    terms = sympy.expand(study.selected.field_rates[field]).as_coefficients_dict()
    return {str(term): float(number) for term, number in terms.items()}


def ends(study):
    return {key: str(value) for key, value in study.selected.boundaries.items()}


def fired(study):
    return {alarm.name for alarm in study.alarms if alarm.fired}


def noisy(u, share=0.01):
    return u + share * u.std() * np.random.default_rng(0).standard_normal(u.shape)


def cooling(x=SITES, t=TIMES):
    """u_t = 0.1 u_xx, with u = 0 at 0 and 1."""
    k = np.pi * np.arange(1, 5)[:, None, None]
    return (np.sin(k * x) * np.exp(-0.1 * k**2 * t[:, None]) / k).sum(axis=0)


def by_differences(rate, start, t, x=SITES):
    """Insulated at both ends. `rate` is given the field and a second derivative."""

    def second(u):
        return np.diff(np.pad(u, 1, "reflect"), 2) / x[1] ** 2

    return solve_ivp(
        lambda _, u: rate(u, second), t[[0, -1]], start, "LSODA", t, rtol=1e-9, atol=1e-11
    ).y.T


ROD = {"t": TIMES, "x": SITES, "u": noisy(cooling())}


@pytest.fixture(scope="module")
def rod():
    return find(ROD, alarms=True)


def test_a_rod_with_fixed_ends(rod):
    assert (rates(rod), fired(rod)) == (close({"u_xx": 0.1}), set())
    assert rod.to_json()["selected"]["boundaries"] == {"u(x=0)": "0", "u(x=1)": "0"}
    assert rod.selected.free_run_r2 > 0.999


def test_a_start_with_shorter_waves_than_the_study_saw_keeps_them(rod):
    true = np.sin(12 * np.pi * SITES) * np.exp(
        -0.1 * (12 * np.pi) ** 2 * 0.001 * np.arange(9)[:, None]
    )
    table = rod.selected.simulate({"t": 0.001 * np.arange(9), "x": SITES, "u": true})
    assert np.allclose(table.filter(like="u["), true, atol=0.01)


def test_a_noise_free_front_buys_no_term_for_its_solver():
    t = np.linspace(0, 5, 50)
    u = by_differences(lambda u, dd: 0.004 * dd(u) + 2 * u * (1 - u), np.exp(-50 * SITES**2) / 2, t)
    study = find({"t": t, "x": SITES, "u": u})
    assert rates(study) == close({"u_xx": 0.004, "u": 2, "u**2": -2})
    assert ends(study) == {"u_x(x=0)": "0", "u_x(x=1)": "0"}


def test_a_porous_medium():
    t, start = np.linspace(0, 1, 50), 0.05 + np.exp(-30 * (SITES - 0.3) ** 2)
    u = by_differences(lambda u, dd: 0.03 * dd(u**2), start, t)
    assert rates(find({"t": t, "x": SITES, "u": noisy(u)})) == close(
        {"u*u_xx": 0.06, "u_x**2": 0.06}
    )


def test_a_string_from_its_height_is_stated_with_its_energy():
    k, t = np.pi * np.arange(1, 6)[:, None, None], np.linspace(0, 2, 100)
    u = (np.sin(0.3 * k) * np.sin(k * SITES) * np.cos(1.2 * k * t[:, None]) / k**2).sum(axis=0)
    study = find({"t": t, "x": SITES, "u": noisy(u)})
    assert (study.selected.family, ends(study)) == ("H", {"u(x=0)": "0", "u(x=1)": "0"})
    assert (rates(study), rates(study, "u_dot")) == ({"u_dot": 1}, close({"u_xx": 1.44}))


def cantilever(x, t):
    """u_tt = -0.02 u_xxxx - 0.2 u_t, clamped at 0 and free at 1."""
    k = np.array([1.8751041, 4.6940911, 7.8547574])[:, None, None]
    ratio, omega = (np.cosh(k) + np.cos(k)) / (np.sinh(k) + np.sin(k)), np.sqrt(0.02 * k**4 - 0.01)
    shapes = np.cosh(k * x) - np.cos(k * x) - ratio * (np.sinh(k * x) - np.sin(k * x))
    swings = np.cos(omega * t[:, None]) + 0.1 / omega * np.sin(omega * t[:, None])
    return (shapes * swings * np.exp(-0.1 * t[:, None]) / k).sum(axis=0)


def test_a_cantilever_is_clamped_and_free_also_in_exported_code():
    t, code = np.linspace(0, 8, 120), {}
    study = find({"t": t, "x": SITES, "u": noisy(cantilever(SITES, t))}, rounds=2)
    assert rates(study, "u_dot") == close({"u_xxxx": -0.02, "u_dot": -0.2}, 0.03)
    assert ends(study) == dict.fromkeys(["u(x=0)", "u_x(x=0)", "u_xx(x=1)", "u_xxx(x=1)"], "0")
    exec(study.selected.export("python"), code)  # noqa: S102
    true = cantilever(SITES, t[:10])
    assert np.allclose(code["simulate"]({"u": true[0]}, t[:10], rtol=1e-3)["u"], true, atol=0.03)


def test_a_beams_ends_may_be_given_beyond_its_few_sensors():
    t, x = np.linspace(0, 8, 120), np.linspace(0.15, 0.95, 7)
    law = "u_tt = -a*u_xxxx - b*u_t; u(x=0) = 0; u_x(x=0) = 0; u_xx(x=1) = 0; u_xxx(x=1) = 0"
    study = find({"t": t, "x": x, "u": noisy(cantilever(x, t))}, require=law, rounds=1)
    assert rates(study, "u_dot") == close({"u_xxxx": -0.02, "u_dot": -0.2}, 0.03)


def test_a_cubic_far_from_zero_whose_terms_nearly_cancel():
    t, start = np.linspace(0, 3, 50), 0.5 + 0.5 * np.cos(3 * np.pi * SITES**2)
    u = by_differences(lambda u, dd: 0.003 * dd(u) + 4 * u * (u - 0.3) * (1 - u), start, t)
    found = rates(find({"t": t, "x": SITES, "u": noisy(u + 5, 0.003)}))
    cubic = np.polynomial.polynomial.polyfromroots([5, 5.3, 6]) * -4
    true = dict(zip(["1", "u", "u**2", "u**3"], cubic, strict=True))
    assert found == close({"u_xx": 0.003, **true}, 0.05)


def test_a_diffusivity_that_grows_exponentially():
    t, start = np.linspace(0, 1, 40), np.cos(np.pi * SITES) + 0.5 * np.cos(3 * np.pi * SITES)
    u = by_differences(lambda u, dd: 0.01 * dd(np.exp(1.5 * u)), start, t)
    values = find({"t": t, "x": SITES, "u": noisy(u, 0.003)}).selected.scored.fit.values
    assert [values[f"power_flux(0,3,0)/{name}"] for name in "kq"] == close([0.01, 1.5], 0.05)


def test_a_switched_heater_between_a_few_sensors():
    x, t = np.linspace(0, 1, 45), np.arange(80) / 20
    power, heated = 1.0 * (np.arange(80) // 13 % 2), np.exp(-(((x - 0.35) / 0.15) ** 2))
    u = [0 * x]
    for on in power[:-1]:
        u += [by_differences(lambda u, dd, on=on: 0.05 * dd(u) + on * heated, u[-1], t[:2], x)[1]]
    data = {"t": t, "x": x[::4], "u": noisy(np.array(u)[:, ::4]), "power": power}
    values = find(data, rounds=2).selected.scored.fit.values
    found = [values["diffusion(0)/k"], *(values[f"heater(0,0,0,5)/{name}"] for name in "kcw")]
    assert found == close([0.05, 1, 0.35, 0.15], 0.05)


def test_a_stiff_law_through_heavy_noise():
    data = ring(lambda t, u: [-d(u, 2) - 0.1 * d(u, 4) - d(u * u / 2)], runs=2, size=2, noise=0.2)
    assert rates(find(data)) == close({"u_xx": -1, "u_xxxx": -0.1, "u*u_x": -1}, 0.05)


def test_a_complex_field_in_a_well():
    x, t = np.linspace(-6, 6, 48, endpoint=False), np.linspace(0, 4, 60)[:, None]
    u = np.exp(
        -((x - 1.5 * np.cos(t)) ** 2) / 2
        - 1j * (t / 2 + 1.5 * x * np.sin(t) - 0.5625 * np.sin(2 * t))
    )
    study = find({"t": t.ravel(), "x": x, "u": noisy(u.real) + 1j * noisy(u.imag[::-1])[::-1]})
    assert study.selected.family == "H"
    assert rates(study, "u_im") == close({"u_re_xx": 0.5, "u_re*x**2": -0.5})


def test_a_plate_with_an_end_of_each_kind():
    y, t = np.linspace(0, 2, 21), TIMES[::2, None, None]
    u = 3 + sum(
        np.sin(m * np.pi * SITES[::2, None]) * np.cos(n * np.pi * y / 2) / m
        * np.exp(-0.1 * np.pi**2 * (m**2 + n**2 / 4) * t)
        for m in (1, 2, 3) for n in (0, 1, 3)
    )  # fmt: skip
    study = find({"t": TIMES[::2], "x": SITES[::2], "y": y, "u": noisy(u)})
    assert rates(study) == close({"u_xx": 0.1, "u_yy": 0.1})
    found = {key: float(value) for key, value in ends(study).items()}
    assert found == close({"u(x=0)": 3, "u(x=1)": 3, "u_y(y=0)": 0, "u_y(y=2)": 0})


def test_uneven_sites_with_gaps():
    random = np.random.default_rng(1)
    x = np.r_[0, np.sort(random.uniform(0, 1, 28)), 1]
    u = np.where(random.random((60, 30)) < 0.15, np.nan, noisy(cooling(x)))
    assert rates(find({"t": TIMES, "x": x, "u": u})) == close({"u_xx": 0.1})


def test_a_few_sensors_each_with_its_own_zero():
    x, t = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.7]), np.linspace(0, 12, 200)[:, None]
    u = sum(np.exp(1j * w * t - np.sqrt(1j * w / 0.2) * x).real for w in (1.0, 2.7))
    u = noisy(u) + 20 + [0, 0.2, -0.1, 0.3, 0.1, 0]
    table = pd.DataFrame(u, columns=[f"T{i}" for i in range(6)]).assign(t=t.ravel())
    study = find(table, positions=x.tolist())
    assert rates(study, "T") == close({"T_xx": 0.2}, 0.05)
    assert "a zero of its own" in study.selected.text
    assert np.allclose(study.selected.simulate()["T3"], table["T3"], atol=0.1)


def test_a_sensor_that_is_not_where_it_was_said_to_be():
    x, t = np.linspace(0, 0.6, 5), np.linspace(0, 8, 80)[:, None]
    true = x + np.array([0, 0.04, 0, -0.03, 0])
    u = sum(np.exp(1j * w * t - np.sqrt(1j * w / 0.2) * true).real for w in (1.0, 2.7))
    study = find({"t": t.ravel(), "x": x, "u": noisy(u, 0.003)}, require="u_t = D*u_xx")
    found = {p.name: p.value for p in study.selected.parameters}
    assert rates(study) == close({"u_xx": 0.2})
    assert [found[f"shift{i}"] for i in (2, 3, 4)] == pytest.approx(true[1:4] - x[1:4], abs=0.003)


def test_a_reaction_that_no_list_holds():
    x, t = np.linspace(0, 10, 65), np.linspace(0, 4, 60)
    start = 0.6 + 2 * np.exp(-((x - 3) ** 2)) + 4 * np.exp(-((x - 7.5) ** 2))
    u = by_differences(lambda u, second: 0.2 * second(u) + 6 * np.exp(-3 / u) - u, start, t, x)
    law = find({"t": t, "x": x, "u": noisy(u, 0.005)}).selected
    assert "k*exp(p0/u)" in law.form
    found = {p.name: p.value for p in law.parameters if p.name != "noise_u"}
    assert found == close({"nu": 0.2, "k": 6, "p0": -3, "sigma": 1})


def test_a_few_snapshots_of_growth_that_sets_in_late():
    t = np.linspace(0, 4, 7)
    elapsed = (t + 0.4 * np.log(np.cosh((t - 1) / 0.4) / np.cosh(2.5))) / 2
    start = 0.02 + 0.4 * np.exp(-((SITES - 0.3) ** 2) / 0.02)
    u = by_differences(lambda u, second: 0.01 * second(u) + 1.5 * u * (1 - u), start, elapsed)
    law = find({"t": t, "x": SITES, "u": noisy(u)}).selected
    late, early = (sympy.expand(law.field_rates["u"].subs("t", when)) for when in (9, 1))
    found = {str(term): float(k) for term, k in late.as_coefficients_dict().items()}
    assert found == close({"u_xx": 0.01, "u": 1.5, "u**2": -1.5}, 0.06)
    assert float(early.coeff("u_xx")) == close(0.005, 0.1)


def test_the_users_equations_keep_their_names_and_are_compared():
    study = find(ROD, require="u_t = D*u_xx; u(x=0) = 0", compare="u' = -r*u*(1 - u/K)")
    assert {p.name: p.value for p in study.selected.parameters}["D"] == pytest.approx(0.1, rel=0.01)
    assert ends(study) == {"u(x=0)": "0", "u(x=1)": "0"}
    (other,) = study.outcome.compared
    assert other.scored.total_nats > study.selected.nats.total + 100


def test_an_end_may_be_said_to_lie_beyond_the_sensors():
    x = SITES[:-7]
    study = find({"t": TIMES, "x": x, "u": noisy(cooling(x))}, require="u(x=1) = 0")
    assert (rates(study), ends(study)) == (close({"u_xx": 0.1}), {"u(x=0)": "0", "u(x=1)": "0"})


@pytest.mark.parametrize("forbid", ["u_t = u_xx", "diffusion,linear"])
def test_a_forbidden_term_stays_out(forbid):
    study = find(ROD, forbid=forbid, rounds=1)
    assert study.selected.family == "none" or "u_xx" not in rates(study)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": "v_t = v_xx"}, "no observed field 'v'"),
        ({"start": "u_t = u_yy"}, "u_yy is no derivative"),
        ({"start": "u = 1"}, "write an equation as"),
        ({"require": "u(x=0.5) = 0"}, "not at or beyond an end"),
        ({"require": "u(x=0) = u**2"}, "is no condition"),
        ({"require": "u(x=0) = 0; u_x(x=0) = 1"}, "two derivatives of a pinned"),
        ({"require": "u_xx(x=0) = 0"}, "two derivatives of a pinned"),
        ({"compare": "u(x=0) = 0"}, "with --require"),
        ({"forbid": "magic"}, "takes a module"),
        ({"start": "u_t = D*u_xx", "fix": {"E": 1}}, "'E' is not a constant"),
    ],
)
def test_equations_that_mean_nothing_get_a_line(options, words):
    with pytest.raises(DiscoverError, match=words):
        find(ROD, **options)


def test_a_plug_ins_factor_is_a_reaction(tmp_path):
    plugin = tmp_path / "own.py"
    plugin.write_text(
        "from discover.plugin import exp, factor\n@factor()\ndef hump(c, u):\n"
        '    "A hump."\n    return u * exp(-((c.per("a", u) * u) ** 2))\n'
    )
    start = np.cos(3 * np.pi * SITES) * SITES
    u = by_differences(lambda u, dd: 0.005 * dd(u) + 2 * u * np.exp(-4 * u**2), start, 2 * TIMES)
    study = find({"t": 2 * TIMES, "x": SITES, "u": noisy(u)}, plugins=[plugin])
    values = study.selected.scored.fit.values
    assert [values["hump(0,0)/k"], values["hump(0,0)/a"]] == close([2, 2])
    assert len(study.selected.simulate(plugins=[plugin])) == len(TIMES)
    with pytest.raises(DiscoverError, match="needs the module hump"):
        study.selected.simulate()


@pytest.mark.parametrize("to", ["python", "torch"])
def test_exported_code_runs_the_law(rod, to):
    if to == "torch":
        pytest.importorskip("torch")
    code = {}
    exec(rod.selected.export(to), code)  # noqa: S102
    assert np.allclose(code["simulate"]({"u": cooling()[0]}, TIMES)["u"], cooling(), atol=1e-3)


def test_a_law_on_a_ring_is_exported_too():
    data = ring(lambda t, u: [0.1 * d(u, 2) - u * d(u)], runs=1, noise=0)
    law, numeric, symbolic = find(data).selected, {}, {}
    exec(law.export("python"), numeric)  # noqa: S102
    exec(law.export("sympy"), symbolic)  # noqa: S102
    assert np.allclose(
        numeric["simulate"]({"u": data["u"][0, 0]}, data["t"])["u"], data["u"][0], atol=1e-3
    )
    u, x = symbolic["u"], symbolic["x"]
    rate = symbolic["rates"][u].subs(symbolic["constants"]).subs(u, x**2).doit()
    assert float(rate.subs(x, 1)) == pytest.approx(0.2 - 2, rel=1e-3)


def test_a_constant_that_changes_between_runs_is_a_drift():
    study = find(
        ring(lambda t, u: [np.array([[0.1], [0.1], [0.13], [0.13]]) * d(u, 2)], runs=4),
        alarms=True,
        rounds=1,
    )
    assert "drift" in fired(study)


def test_terms_that_one_wave_cannot_tell_apart_are_loose():
    u = np.cos(X) * np.exp(-0.3 * TIMES[:, None])
    study = find({"t": TIMES, "x": X, "u": noisy(u)}, require="u_t = D*u_xx - r*u", alarms=True)
    assert "identifiability" in fired(study)


def test_a_law_that_amplifies_short_waves_is_unstable(rod):
    scorer, old = scorer_of(rod.result), rod.selected.scored
    term = Term("linear", (0, 0, 4, 0))
    fit = replace(old.fit, values={**old.fit.values, term.key("k"): 1e-4})
    assert alarms.stability(
        Case(scorer, replace(old, program=old.program.edited([term]), fit=fit), ())
    ).fired


@pytest.mark.skipif(not DATA.is_dir(), reason="needs DISCOVER_DATA")
@pytest.mark.parametrize(
    ("name", "field", "true"),
    [
        ("kdv", "usol", {"usol*usol_x": -6, "usol_xxx": -1}),
        ("kuramoto_sivishinky", "uu", {"uu*uu_x": -1, "uu_xx": -1, "uu_xxxx": -1}),
    ],
)
def test_pde_finds_files_as_they_are(name, field, true, tmp_path):
    assert rates(find(DATA / "pde-find" / f"{name}.mat", out=tmp_path / "a.study"), field) == close(
        true, 1e-4
    )
