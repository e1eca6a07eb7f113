"""A conservative force is an energy and a loss is a port, and rows are thinned only if need be."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import body, close, coefficients, dataset, find, modules, noisy, scored, scorer_of

from discover.evaluators.preparation.survey import denser, survey
from discover.evaluators.prior import Prior
from discover.grammar.expr import derivative, evaluate
from discover.grammar.language import Language, passive_form
from discover.grammar.lower import lower
from discover.grammar.modules import instrument, passive, rates
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import Scales
from discover.grammar.variables import value_of, velocity_of

BODY, X, V = (Slot(Role.POSITION),), value_of(0), velocity_of(0)
T = np.linspace(0, 25, 600)


def swing(force, start=(1.5, 0.0), times=T):
    def rates(_, s):
        return s[1], force(*s)

    return solve_ivp(rates, times[[0, -1]], start, t_eval=times, rtol=1e-10, atol=1e-12).y[0]


@pytest.mark.parametrize("names", sorted(passive._INTEGRALS))
def test_each_conservative_force_is_the_slope_of_its_energy(names):
    term = passive_form(BODY, rates.rate.at(0, factors=[Term(name, (X,)) for name in names]))
    program = Program(BODY, (term, instrument.offset.at(0), instrument.sensor_noise.at(0)))
    scales = Scales(1.0, 0.0, (2.0,), (0.5,), (0.01,), ((1.2, 1.9, 2.4, 2.8),))
    model = lower(Language(1, 0), program, scales)
    prior = Prior(model.constants)
    values = prior.named(prior.values(prior.starts + 0.3)) | {instrument.zero_key(0): 0.4}
    at = model.at(values) | {X.leaf: np.linspace(1, 3, 7), V.leaf: 0.0}
    assert model.family == "H"
    assert evaluate(derivative(model.energy, X.leaf), at) == pytest.approx(
        -evaluate(model.rates[1], at)
    )


@pytest.mark.parametrize(
    ("factors", "loses"),
    [
        ([rates.cube.at(V)], True),
        ([rates.linear.at(V), rates.square.at(X)], True),
        ([rates.square.at(V)], False),
        ([rates.linear.at(V), rates.linear.at(X)], False),
        ([rates.linear.at(X), rates.square.at(V)], False),
    ],
)
def test_only_a_product_with_the_sign_of_the_velocity_is_a_port(factors, loses):
    found = passive_form(BODY, rates.rate.at(0, factors=factors))
    assert found == (passive.friction.at(0, factors=factors) if loses else None)


def test_a_cubic_loss_and_an_odd_square_spring_are_a_port_and_an_energy():
    x = swing(lambda x, v: -x - 0.8 * x * abs(x) - 0.1 * v**3)
    study = find({"t": T, "x": noisy(x, 0.002)})
    assert study.selected.family == "H+port"
    assert coefficients(study, "x_dot") == close({"x": -1, "x*Abs(x)": -0.8, "x_dot**3": -0.1})


def test_a_force_with_the_sign_of_the_velocity_may_pump():
    x = swing(lambda x, v: -2 * x - 0.3 * v + 0.25 * v * x**2, (1.9, 0.0))
    study = find({"t": T, "x": noisy(x, 0.002)})
    assert study.selected.family == "rates"
    assert coefficients(study, "x_dot") == close({"x": -2, "x_dot": -0.3, "x**2*x_dot": 0.25}, 0.03)


def test_a_fall_through_air_is_no_swing():
    t = np.linspace(0, 3, 50)
    drops = [swing(lambda x, v: -9.8 + 0.02 * v * v, (h, 0.0), t) for h in (45.0, 46.0)]
    study = find([{"t": t, "x": noisy(x, 0.004, seed)} for seed, x in enumerate(drops)])
    assert "weight" in modules(study) and not {*modules(study)} & {"spring", "sine"}


def test_close_rows_are_scored_where_they_agree_with_thinned_ones():
    data = dataset(T, noisy(swing(lambda x, v: -2.25 * x - 0.1 * v), 0.02))
    thinned = scorer_of(data, survey(Language(1, 0), data))
    linear = scored(thinned, body("spring", "viscous"))
    assert thinned.protocol.horizon > 5 * T[1]
    assert denser(thinned, linear).horizon == 0


def test_rows_stay_thinned_where_a_sensors_backlash_would_bias_the_law():
    t = np.linspace(0, 25, 1500)
    read = [1.5]
    for x in swing(lambda x, v: -2.25 * x - 0.1 * v, times=t)[1:]:
        read.append(np.clip(read[-1], x - 0.02, x + 0.02))
    study = find({"t": t, "x": noisy(np.array(read), 0.0005)}, holdout=0)
    assert study.result.outcome.rows_scored < len(t) / 4
    assert study.selected.free_run_r2 > 0.995


@pytest.mark.parametrize("held", [False, True])
def test_a_wide_first_swing_is_no_lead_in_but_a_hand_is(held):
    x = swing(lambda x, v: -x - 0.3 * v + 0.4 * x * x, (1.9, 0.0))
    x = np.concatenate([np.full(60 * held, x[0]), x])[: len(T)]
    protocol = survey(Language(1, 0), dataset(T, noisy(x, 0.003)))
    assert any(stretch.start == 0 for stretch in protocol.stretches) == held


@pytest.mark.parametrize("held", [False, True])
def test_a_first_swing_beyond_a_rail_is_no_lead_in_but_a_hand_is(held):
    x = swing(lambda x, v: -x - 0.38 * v + 0.2 * x * x, (1.3, 0.0))
    x = np.concatenate([np.full(60 * held, x[0]), x])[: len(T)]
    study = find({"t": T, "x": noisy(x, 0.003).clip(-0.35, None if held else 0.65)})
    assert coefficients(study, "x_dot") == close({"x": -1, "x_dot": -0.38, "x**2": 0.2}, 0.05)
    assert held or "clipping" in modules(study)
    assert any(own.start == 0 for own in study.result.outcome.protocol.stretches) == held
