"""The neural control, the fit-gap alarm that uses it, and the scoring of frozen programs."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter
from support import find, noisy

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.fit_gap import fit_gap
from discover.audit.control import affordable, capacity, fit_control
from discover.audit.evidence import Finalist, Forecaster, role_of, weigh
from discover.audit.network import Transitions, train
from discover.audit.registration import Rule
from discover.audit.units import cut_units
from discover.audit.verdict import decide
from discover.dispatch import scorer_of as study_scorer
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.fit import Abandoned
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import measure
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term
from discover.worlds.oscillator import Oscillator

STARTS = {"spring(0)/k": 1.05, "cubic_spring(0)/k3": 0.05, "viscous(0)/c": 0.3}


def swings(world, amplitudes, seed=0, **options):
    parts = [
        world.observe(seed + i, amplitude=a, **{"show_drive": False, **options})
        for i, a in enumerate(amplitudes)
    ]
    return replace(parts[0], runs=tuple(part.runs[0] for part in parts))


def scorer_of(dataset, horizon=0.0):
    protocol = replace(measure(pieces(dataset))[0], horizon=horizon)
    return SeriesScorer(Language(1, len(dataset.inputs)), dataset, protocol)


def fitted(scorer, *modules, role=Role.POSITION, start=STARTS):
    terms = [Term(m, (0, 0) if m == "forcing" else (0,)) for m in ("sensor_noise", *modules)]
    program = Program((Slot(role),), tuple(terms))
    return scorer.score(program, scorer.lower(program), [start])


def units_of(dataset, scorer):
    seal = tuple((i, 0, len(run)) for i, run in enumerate(dataset.runs))
    return cut_units(dataset, seal, scorer.protocol, Rule())


@pytest.fixture(scope="module")
def quartic():
    return scorer_of(swings(Oscillator(1.0, 0.05), (0.5, 1, 2)), horizon=0.9)


def test_the_network_learns_a_known_flow():
    before = np.random.default_rng(0).uniform(-2, 2, (200, 1))
    after = before / np.sqrt(1 + 2 * 0.1 * 0.5 * before**2)  # x' = -0.1 x³ over a time of 0.5
    net = train(Transitions(before, after, np.full(200, 0.5), np.array([0]), np.zeros((2, 1))), 3)
    z = np.column_stack([np.linspace(-1.8, 1.8, 19), np.ones(19)])
    rates = np.hstack([z, np.tanh(z @ net.inner)]) @ net.outer
    assert rates[:, 0] == pytest.approx(-0.1 * z[:, 0] ** 3, abs=0.04)


def test_fit_gap_fires_when_the_quartic_is_missing_and_not_when_it_is_there(quartic):
    wrong = fit_gap(Case(quartic, fitted(quartic, "spring", "process_noise"), ()))
    right = fit_gap(Case(quartic, fitted(quartic, "spring", "cubic_spring"), ()))
    assert (wrong.name, wrong.fired, right.fired, right.ran) == ("fit-gap", True, False, True)
    assert "`discover resume`" in wrong.message


def test_fit_gap_fires_on_a_missing_input_and_not_on_a_driven_law():
    scorer = scorer_of(Oscillator(1.0, 0.0, 0.3, 0.5, 2.0).observe(0))
    deaf = fitted(scorer, "spring", "viscous", "process_noise")
    assert fit_gap(Case(scorer, deaf, ())).fired
    assert not fit_gap(Case(scorer, fitted(scorer, "spring", "viscous", "forcing"), ())).fired


def test_fit_gap_tells_a_relaxation_from_a_random_walk_and_from_noise():
    def fires(memory, *modules):
        x = np.random.default_rng(0).standard_normal(600)
        for i in range(1, 600):
            x[i] += memory * x[i - 1]
        scorer = scorer_of(Dataset((Run(np.arange(600.0), {"x": x}),), None, (Channel("x", "x"),)))
        return fit_gap(Case(scorer, fitted(scorer, *modules, role=Role.STILL), ())).fired

    assert fires(0.5, "process_noise")
    assert not fires(1.0, "process_noise")
    assert not fires(0.0)


def test_the_control_is_repeatable_and_needs_no_torch(quartic, monkeypatch):
    selected = fitted(quartic, "spring", "process_noise")
    first = fit_control(selected, quartic.rows)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert fit_control(selected, quartic.rows).fit == first.fit
    weights = [c for c in first.equations.constants if c.name.startswith(("inner", "outer"))]
    assert len(weights) == capacity(selected.equations)[1] >= 4 * len(selected.fit.values)


def test_a_change_of_units_does_not_change_the_gap(quartic):
    def gap(scorer, stiffness):
        selected = fitted(scorer, "spring", "process_noise", start={"spring(0)/k": stiffness})
        return selected.fit.data_nats - fit_control(selected, scorer.rows).fit.data_nats

    runs = (Run(1e-3 * r.times, {"x": 5e4 * r.observed["x"]}) for r in quartic.dataset.runs)
    scaled = scorer_of(replace(quartic.dataset, runs=tuple(runs)), horizon=0.9e-3)
    assert gap(scaled, 1.05e6) == pytest.approx(gap(quartic, 1.05), rel=0.2)


def test_a_long_record_is_checked_on_excerpts_and_the_check_can_be_stopped():
    scorer = scorer_of(swings(Oscillator(1.0), [1], samples=6000))
    selected = fitted(scorer, "spring", start={"spring(0)/k": 1.0})
    assert len(affordable(scorer.dataset, scorer.rows, selected.equations).times) <= 2400
    assert not fit_gap(Case(scorer, selected, ())).fired
    with pytest.raises(Abandoned):
        fit_gap(Case(scorer, selected, (), lambda: False))


def test_the_loss_of_a_constant_is_a_multivariate_t():
    x = np.random.default_rng(0).normal(5, 2, 240)
    times, channel = np.arange(240.0), (Channel("x", "x"),)
    scorer = scorer_of(Dataset((Run(times[:200], {"x": x[:200]}),), None, channel))
    still = fitted(scorer, role=Role.STILL)
    (unit,) = units_of(Dataset((Run(times[200:], {"x": x[200:]}),), None, channel), scorer)
    # After two values, the level is their mean, with half the variance of the noise.
    noise, spread = *still.fit.values.values(), scorer.protocol.scales.spreads[0]
    law = stats.multivariate_t(np.full(38, x[200:202].mean()), noise**2 * (np.eye(38) + 0.5), df=10)
    expected = -law.logpdf(x[202:]) / 38 - math.log(spread)
    assert Forecaster(still, scorer.rows).loss(unit) == pytest.approx(expected, abs=2e-3)


def test_a_true_law_survives_runs_that_are_longer_and_noisier_than_the_search_saw():
    world = Oscillator(1.0)
    scorer = scorer_of(swings(world, [1], samples=200))
    law, loose = fitted(scorer, "spring"), fitted(scorer, "spring", "process_noise")
    units = units_of(swings(world, [3] * 10, seed=1, samples=2000), scorer)
    finalists = [Finalist("loose", role_of(loose, law), loose)]
    assert decide(weigh(law, finalists, scorer.rows, units, Rule()), Rule()) == "confirmed"


def test_the_control_refutes_a_law_that_misses_the_quartic(quartic):
    linear = fitted(quartic, "spring", "process_noise")
    control = Finalist("network", "control", fit_control(linear, quartic.rows))
    units = units_of(swings(Oscillator(1.0, 0.05), np.linspace(0.5, 2, 10), seed=3), quartic)
    assert decide(weigh(linear, [control], quartic.rows, units, Rule()), Rule()) == "refuted"


def test_a_program_that_runs_away_is_refuted_with_finite_bounds(quartic):
    right = fitted(quartic, "spring", "cubic_spring")
    values = {**right.fit.values, "cubic_spring(0)/k3": -5.0}
    wild = replace(right, fit=replace(right.fit, values=values))
    units = units_of(swings(Oscillator(1.0, 0.05), [2] * 10, seed=3, samples=200), quartic)
    (found,) = weigh(wild, [Finalist("", "simpler", right)], quartic.rows, units, Rule())
    assert found.refutes(Rule())
    assert math.isfinite(found.lower + found.gain + found.upper)


@pytest.mark.parametrize("law", ["y' = b*delay(u, L) - a*y", "y[k] = a*y[k-1] + b*u[k-3]"])
@pytest.mark.parametrize("bend", [0, 0.5])
def test_fit_gap_works_behind_a_delay_and_in_a_map(law, bend):
    t = np.arange(240)
    u = np.sin(0.23 * t) + np.sin(0.41 * t) * np.sin(0.05 * t)
    y = noisy(lfilter([0, 0, 0, 0.2], [1, -0.8], u + bend * u**2))
    study = find({"t": t, "u": u, "y": y}, input="u", compare=law, rounds=1, holdout=0)
    alarm = fit_gap(Case(study_scorer(study.result), study.compared[0].scored, ()))
    assert (alarm.ran, alarm.fired) == (True, bool(bend))
