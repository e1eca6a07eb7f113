"""Small laboratories with known laws, and fits of given programs to them."""

import math

import numpy as np
from scipy.integrate import odeint
from scipy.signal import lfilter

from discover.audit.alarms.alarm import Case
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import measure
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term

TIMES = 0.05 * np.arange(800)
K, C, B = "spring(0)/k", "viscous(0)/c", "forcing(0,0)/b"


def rate(*factors, slot=0):
    return Term("rate", (slot,), tuple(Term(name, (index,)) for name, index in factors))


def program(role, *terms):
    made = [Term(t, (0,) * (1 + (t == "forcing"))) if isinstance(t, str) else t for t in terms]
    return Program((Slot(role),), (Term("sensor_noise", (0,)), *made))


def body(*terms):
    return program(Role.POSITION, *terms)


def swing(force, start=1.0, times=TIMES):
    def rates(state, t):
        return state[1], force(t, *state)

    return odeint(rates, (start, 0), times, rtol=1e-11, atol=1e-13, mxstep=5000)[:, 0]


def ring(damping=0.1, start=1.0, times=TIMES):
    return swing(lambda t, x, v: -2.25 * x - damping * v, start, times)


def sense(x, seed=0, noise=0.01, memory=0.0):
    """Add stationary AR(1) noise, as a fraction of the standard deviation."""
    white = np.random.default_rng(seed).normal(size=len(x) + 500)
    return x + noise * x.std() * lfilter([math.sqrt(1 - memory**2)], [1, -memory], white)[500:]


def record(x, times=TIMES, **inputs):
    return Run(times, {"x": x}, inputs)


def scorer_of(*runs):
    groups = (runs[0].observed, runs[0].inputs, runs[0].context)
    channels = [tuple(Channel(name, name) for name in group) for group in groups]
    data = Dataset(runs, Channel("t", "t"), *channels)
    language = Language(len(data.observed), len(data.inputs) + len(data.context))
    return SeriesScorer(language, data, measure(pieces(data))[0])


def fitted(scorer, law, start=None):
    start = {K: 2.25, C: 0.1, "sine(0)/k": 2.25, "pendulum(0)/k": 2.25} | (start or {})
    return scorer.score(law, scorer.lower(law), [start])


def case_of(scorer, law, start=None, rivals=()):
    others = sorted((fitted(scorer, r, start) for r in rivals), key=lambda s: s.total_nats)
    return Case(scorer, fitted(scorer, law, start), others)


def case(x, *terms, start=None, rivals=(), **inputs):
    """One body's positions, with noise added, under the given terms."""
    return case_of(scorer_of(record(sense(x), **inputs)), body(*terms), start, rivals)
