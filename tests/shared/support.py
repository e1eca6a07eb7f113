"""Data made with scipy, independently of the engine, and ways to look at what it finds."""

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import discover
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import measure
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term

TIMES = 0.05 * np.arange(800)


def solve(rates, start, times=TIMES, **options):
    options = {"rtol": 1e-11, "atol": 1e-13} | options
    return solve_ivp(rates, (times[0], times[-1]), start, "DOP853", times, **options).y


def swing(times=TIMES, k=2.25, c=0.1, start=(1.0, 0.0), force=lambda t, x, v: 0.0, **options):
    """Position and velocity."""
    return solve(lambda t, s: (s[1], force(t, *s) - k * s[0] - c * s[1]), start, times, **options)


def noisy(values, share=0.01, seed=0):
    noise = np.random.default_rng(seed).standard_normal(np.shape(values))
    return values + share * np.std(values, axis=-1, keepdims=True) * noise


def find(data, **options):
    """A search that no clock can cut short."""
    return discover.run(data, **{"budget": "1h", "alarms": False, "workers": 1} | options)


def coefficients(study, state):
    """The expanded rate of a state, as {term: coefficient}."""
    terms = sympy.expand(study.selected.rates[state]).as_coefficients_dict()
    return {str(term): float(number) for term, number in terms.items()}


def close(expected, rel=0.02):
    return pytest.approx(expected, rel=rel)


def modules(study):
    return sorted(term.module for term in study.selected.scored.program.terms)


def dataset(times, values):
    run = Run(np.asarray(times, float), {"x": np.asarray(values, float)})
    return Dataset((run,), Channel("t", "t"), (Channel("x", "x"),))


def scorer_of(data, protocol=None):
    language = Language(len(data.observed), len(data.inputs))
    return SeriesScorer(language, data, protocol or measure(pieces(data))[0])


def body(*names):
    """One degree of freedom with these modules and sensor noise."""
    return Program((Slot(Role.POSITION),), tuple(Term(n, (0,)) for n in (*names, "sensor_noise")))


def scored(scorer, program, start=None):
    start = {"spring(0)/k": 2.25, "viscous(0)/c": 0.1} | (start or {})
    return scorer.score(program, scorer.lower(program), [start])
