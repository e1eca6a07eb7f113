import math
from dataclasses import replace

import numpy as np

from discover.audit.alarms.residuals import residuals
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.program import Role

from .bench import TIMES, body, case, case_of, program, record, ring, scorer_of, sense, swing

LOOSE = ("spring", "viscous", "process_noise")


def thinned(x):
    scorer = scorer_of(record(sense(x)))
    return SeriesScorer(scorer.language, scorer.dataset, replace(scorer.protocol, horizon=0.6))


def test_white_noise_is_quiet():
    assert not residuals(case(ring(), "spring", "viscous")).fired


def test_fires_on_correlated_sensor_noise_and_says_how_much():
    scorer = scorer_of(record(sense(ring(), memory=0.6)))
    alarm = residuals(case_of(scorer, body("spring", "viscous")))
    assert alarm.fired
    assert abs(float(alarm.message.split("at lag 1 is ")[1][:4]) - 0.6) < 0.08


def test_fires_on_a_missing_term():
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v - 0.03 * x**3)
    assert residuals(case(x, "spring", "viscous")).fired


def test_rounding_and_solver_error_are_not_a_pattern():
    for x in (ring(), ring(0.3).round(2)):
        assert not residuals(case_of(scorer_of(record(x)), body("spring", "viscous"))).fired


def test_many_runs_on_one_orbit_are_quiet():
    times = 4 * TIMES[:16]
    x = ring(times=times)
    runs = [record(sense(x, seed), times) for seed in range(200)]
    assert not residuals(case_of(scorer_of(*runs), body("spring", "viscous"))).fired


def test_process_noise_that_hides_a_smooth_force_fires_even_on_thinned_rows():
    x = swing(lambda t, x, v: -2.25 * x - 0.3 * v + 0.3 * math.sin(t * t / 20))
    alarm = residuals(case_of(thinned(x), body("spring", "process_noise")))
    assert alarm.fired
    assert "standing in for missing physics" in alarm.message


def test_process_noise_fires_when_a_longer_law_does_without_it():
    found = case(ring(0.001), "spring", "process_noise", rivals=[body("spring", "viscous")])
    alarm = residuals(found)
    assert alarm.fired
    assert "+ viscous(0)" in alarm.message


def test_real_random_kicks_are_quiet_but_mentioned():
    x, v, path = 1.0, 0.0, []
    for kick in 0.3 * math.sqrt(0.005) * np.random.default_rng(1).normal(size=8000):
        path.append(x)
        v += 0.005 * (-2.25 * x - 0.3 * v) + kick
        x += 0.005 * v
    alarm = residuals(case(np.array(path[::10]), *LOOSE, rivals=[body("spring", "viscous")]))
    assert not alarm.fired
    assert "needs process noise" in alarm.message


def test_no_law_fires_only_if_a_pattern_is_left():
    noise = np.random.default_rng(0).normal(size=len(TIMES))
    assert not residuals(case_of(scorer_of(record(noise)), program(Role.STILL))).fired
    assert residuals(case_of(scorer_of(record(noise + ring(0))), program(Role.STILL))).fired
