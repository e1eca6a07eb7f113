"""No evidence is free: starts are paid for, and a column's zero, unit or order decides nothing."""

import numpy as np
import pytest
import sympy
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from support import (
    TIMES,
    body,
    close,
    coefficients,
    dataset,
    find,
    noisy,
    scored,
    scorer_of,
    solve,
    swing,
)

from discover.evaluators.series.filter import KalmanFilter

SHORT = TIMES[:300]


def test_the_filter_gives_the_density_of_every_value_from_the_prior_of_the_start():
    t, noise = SHORT[:12], 0.01
    scorer = scorer_of(dataset(t, noisy(swing(t, c=0)[0], 0.05)))
    model = KalmanFilter(scored(scorer, body("spring")).equations, scorer.rows)
    record, paths = model.record, np.column_stack([np.cos(1.5 * t), np.sin(1.5 * t) / 1.5])
    covariance = paths @ record.prior_covariance @ paths.T + np.diag(noise**2 + record.floors[:, 0])
    exact = multivariate_normal(paths @ record.prior_mean[0], covariance).logpdf(record.values.T)
    seen = model.predict({"spring(0)/k": 2.25, "sensor_noise(0)/noise": noise})
    assert seen.nats == pytest.approx(-exact, abs=0.02)


def test_a_cause_that_differs_by_run_is_not_hidden_in_the_starting_speed():
    t, runs = 20.0 * np.arange(40), []
    for seed, (current, room) in enumerate(
        [(5, 298), (2.5, 273), (7.5, 283), (3.5, 308), (6, 293)]
    ):
        heat = room + 0.4 * current**2 * (1 - np.exp(-0.00153 * t))
        settings = {"I": np.full(len(t), current), "room": np.full(len(t), room)}
        runs.append({"t": t, "T": noisy(heat, 0.003, seed), **settings})
    found = coefficients(find(runs, context="I,room"), "T")
    assert found == close({"T": -0.00153, "room": 0.00153, "I**2": 6.12e-4}, 0.03)


def test_a_level_that_another_drives_keeps_its_cause():
    t = np.linspace(0, 50, 300)
    a, b = solve(
        lambda t, s: (0.8 - s[0] / 2, 2 * s[0] ** 2 / (4 + s[0] ** 2) - s[1] / 10), (1, 0), t
    )
    law = find({"t": t, "a": a, "b": b}, rounds=4).selected
    assert law.states == ["a", "b"]
    assert float(law.rates["b"].subs({"a": 4.0, "b": 1.0})) == close(1.5)


@pytest.mark.parametrize("rest", [0.0, 0.7, 300.0])
def test_a_noise_driven_level_is_found_wherever_it_rests(rest):
    kicks, path = np.random.default_rng(1).standard_normal(2000), [0.0]
    for kick in kicks[1:]:
        path.append(path[-1] * np.exp(-0.075) + 0.01 * 0.05**0.5 * kick)
    study = find({"t": 0.05 * np.arange(2000), "M": rest + np.array(path)})
    found = coefficients(study, "M")
    assert found["M"] == close(-1.5, 0.4)
    assert -found.get("1", 0) / found["M"] == pytest.approx(rest, abs=0.003)
    assert 0.05 < study.selected.forecast_horizon < 0.35  # R² is 0.5 at ln 2 / 3
    assert "forecasts about" in repr(study)


def prey_and_predator(t, s):
    return s[0] * (1.1 - 0.4 * s[1]), s[1] * (0.3 * s[0] - 0.9)


def van_der_pol(t, x, v):
    return 0.8 * (1 - x * x) * v


SYSTEMS = {
    "cooling": {"x": noisy(np.exp(-0.3 * SHORT))},
    "ring-down": {"x": noisy(swing(SHORT)[0])},
    "van der Pol": {"x": noisy(swing(SHORT, c=0, start=(0.3, 0), force=van_der_pol)[0], 0.003)},
    "chain": dict(
        zip(
            "xy",
            noisy(solve(lambda t, s: (-s[0] / 2, s[0] - s[1] / 5), (1, 0), SHORT)),
            strict=True,
        )
    ),
}


def law(columns, unit=1.0, zeros=(0.0, 0.0), tick=1.0, origin=0.0, order=1):
    """The law of the changed table, mapped back: each state's terms, and how many constants."""
    shifts = dict(zip(columns, zeros, strict=False))
    changed = {name: unit * (columns[name] + shifts[name]) for name in list(columns)[::order]}
    found = find({"t": tick * (SHORT + origin), **changed}).selected
    sizes = {state: unit / tick ** state.endswith("_dot") for state in found.states}
    back = {sympy.Symbol(s): sizes[s] * (sympy.Symbol(s) + shifts.get(s, 0)) for s in sizes}
    rates = {
        s: sympy.expand(rate.xreplace(back) * tick / sizes[s]) for s, rate in found.rates.items()
    }
    terms = {
        (state, str(term)): float(number)
        for state, rate in rates.items()
        for term, number in rate.as_coefficients_dict().items()
        if abs(number) > 0.02
    }
    return terms, len(found.parameters)


@pytest.fixture(scope="module", params=SYSTEMS)
def plain(request):
    return SYSTEMS[request.param], *law(SYSTEMS[request.param])


ZEROS = st.sampled_from([0.7, -24.0, 273.15])


@settings(max_examples=3, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    unit=st.sampled_from([1e-3, 7.0, 1e4]),
    zeros=st.tuples(ZEROS, ZEROS),
    tick=st.sampled_from([1e-3, 60.0]),
    origin=st.sampled_from([-100.0, 1e5]),
    order=st.sampled_from([1, -1]),
)
def test_units_zeros_clocks_and_order_change_no_structure(plain, unit, zeros, tick, origin, order):
    columns, terms, constants = plain
    found, count = law(columns, unit, zeros, tick, origin, order)
    assert found == close(terms, 0.03)
    assert count <= constants + len(columns)


def test_products_are_counted_from_the_zeros_of_shifted_columns():
    x, y = noisy(solve(prey_and_predator, (1.5, 1), SHORT), 0.003)
    terms, count = law({"x": x, "y": y}, zeros=(-7.0, 40.0))
    assert terms == close(
        {("x", "x"): 1.1, ("x", "x*y"): -0.4, ("y", "x*y"): 0.3, ("y", "y"): -0.9}
    )
    assert count == 4 + 2 + 2  # the rates, the zeros and the noises
