"""Records that a solver made: clean, coarse, loosely solved, or chaotic under heavy noise."""

from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import body, close, coefficients, dataset, find, noisy, scored, scorer_of, solve, swing

from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import has_sensor_noise
from discover.grammar.modules import instrument, rates
from discover.grammar.program import Program, Role, Slot
from discover.search.attempt import Attempt
from discover.search.propose.rates.zeros import recorded_zeros
from discover.search.records import View

CASES = Path(__file__).parent / "cases"
LORENZ = {
    (0, (0,)): -10, (0, (2,)): 10, (1, (0,)): 28, (1, (2,)): -1, (1, (0, 4)): -1,
    (2, (0, 2)): 1, (2, (4,)): -8 / 3,
}  # fmt: skip


def lorenz(t, s):
    return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]


def predation(t, s):
    return 1.1 * s[0] - 0.4 * s[0] * s[1], 0.1 * s[0] * s[1] - 0.4 * s[1]


def levels(law, *others):
    """A polynomial program of three levels, and its constants."""
    terms = {
        rates.rate.at(slot, factors=map(rates.linear.at, factors)): value
        for (slot, factors), value in law.items()
    }
    noises = map(instrument.sensor_noise.at, range(3))
    program = Program((Slot(Role.LEVEL),) * 3, (*terms, *noises, *others))
    return program, {term.key("r"): value for term, value in terms.items()}


def three_columns(t, values):
    run = Run(t, dict(zip("xyz", values, strict=True)))
    return scorer_of(Dataset((run,), Channel("t", "t"), tuple(Channel(n, n) for n in "xyz")))


@pytest.mark.parametrize(
    ("name", "columns", "within"), [("lorenz_slow", "xyz", 1e-5), ("lorenz_noisy", "abc", 0.06)]
)
def test_lorenz_has_seven_terms(name, columns, within, tmp_path):
    study, (x, y, z) = find(CASES / f"{name}.csv", out=tmp_path / "a.study"), columns
    assert coefficients(study, x) == close({x: -10, y: 10}, within)
    assert coefficients(study, y) == close({x: 28, y: -1, f"{x}*{z}": -1}, within)
    assert coefficients(study, z) == close({f"{x}*{y}": 1, z: -8 / 3}, within)
    assert not study.selected.scored.equations.stochastic


def test_a_clean_duffing_oscillator_has_a_port_and_a_drive(tmp_path):
    law = find(CASES / "duffing_clean.csv", out=tmp_path / "a.study").selected
    assert law.family == "H+port+drive"
    found = {p.name: p.value for p in law.parameters if not p.name.startswith("noise")}
    found["F"] = np.hypot(found.pop("Fc"), found.pop("Fs"))
    assert found == close({"k": 1, "k3": 1, "c": 0.3, "omega": 1.2, "F": 0.1}, 1e-5)


@pytest.mark.parametrize(
    ("step", "solver"),
    [(0.05, {}), (0.4, {"method": "LSODA", "rtol": 1.5e-8, "atol": 1.5e-8})],
    ids=["a loose tolerance", "coarse rows"],
)
def test_no_term_is_bought_with_a_solvers_errors(step, solver):
    t = step * np.arange(1000)
    x, y = solve_ivp(predation, (0, t[-1]), (10, 4), t_eval=t, **solver).y
    study = find({"t": t, "x": x, "y": y})
    assert coefficients(study, "x") == close({"x": 1.1, "x*y": -0.4}, 0.005)
    assert coefficients(study, "y") == close({"x*y": 0.1, "y": -0.4}, 0.005)


@pytest.mark.parametrize("step", [0.002, 0.01, 0.05])
@pytest.mark.parametrize("decimals", [4, 12])
def test_a_solvers_errors_are_no_sensors_noise(step, decimals):
    t = step * np.arange(2000)
    x = solve_ivp(predation, (0, t[-1]), (10, 4), t_eval=t).y[0].round(decimals)
    piece = pieces(record := dataset(t, x), scorer_of(record).protocol.stretches)
    assert not has_sensor_noise(piece, 0, x.std())


def test_a_fine_sensors_record_is_not_taken_for_a_simulation():
    t = 0.01 * np.arange(3000)
    x, _ = swing(t, force=lambda t, x, v: -1e-4 * x**3)
    scorers = [scorer_of(dataset(t, own)) for own in (x, noisy(x, 2e-5))]
    plain = body("spring", "viscous")
    assert [own.is_exact(scored(own, plain)) for own in scorers] == [True, False]


def test_a_true_term_of_a_thousandth_is_found_in_a_clean_record():
    t = 0.05 * np.arange(800)
    x, _ = swing(t, force=lambda t, x, v: -0.002 * x**3)
    assert coefficients(find({"t": t, "x": x}), "x_dot") == close(
        {"x": -2.25, "x_dot": -0.1, "x**3": -0.002}
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_keeps_noisy_chaos_across_gaps(seed):
    t = 0.03 * np.arange(1000)
    path, kept = solve(lorenz, (-9 + seed, -14, 21), t), np.arange(1000) % 40 >= 8
    scorer = three_columns(t[kept], noisy(path, 0.1, seed)[:, kept])
    program, truth = levels(LORENZ)
    fit = scorer.score(program, scorer.lower(program), [truth]).fit
    for slot, spread in enumerate(path.std(axis=1)):
        assert fit.values[instrument.sensor_noise.at(slot).key("noise")] == close(0.1 * spread, 0.1)
    assert all(abs(fit.values[key] - value) < 3.5 * fit.errors[key] for key, value in truth.items())


def test_a_law_that_is_counted_from_a_needless_zero_is_multiplied_out():
    t = 0.02 * np.arange(500)
    scorer = three_columns(t, noisy(solve(lorenz, (-9, -14, 21), t)))
    law = {key: value for key, value in LORENZ.items() if key != (1, (0,))} | {(2, ()): -28 * 8 / 3}
    program, start = levels(law, instrument.offset.at(2))
    shifted = scorer.score(program, scorer.lower(program), [start | {instrument.zero_key(2): 28}])
    view = View(scorer, [shifted], [shifted], [], False, lambda: True)
    trials = (Attempt(offer).run(scorer, lambda: True) for offer in recorded_zeros(view))
    best = min((trial.scored for trial in trials), key=lambda own: own.total_nats)
    assert best.program == levels(LORENZ)[0]
    assert best.total_nats < shifted.total_nats
