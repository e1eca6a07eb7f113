"""Whether a network with no structure predicts the searched rows better than the program does."""

import contextlib

import numpy as np

from discover.audit.alarms.alarm import Alarm, Case
from discover.audit.alarms.causes import MISSING_TERM, clip, delay
from discover.audit.control import affordable, capacity, fit_control, is_too_wide
from discover.audit.registration import MARGIN_NATS
from discover.evaluators.fit import Abandoned
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.tangent import Tangent
from discover.grammar.program import Role
from discover.grammar.variables import input_of, value_of

NAME = "fit-gap"
_LEAST_NATS = 5.0
"""The evidence of a network is only approximate, so a smaller lead is no lead."""
_UNITS = 24
_WEIGHT_VARIANCES = np.geomspace(1e-2, 1e8, 31)
"""In units of the best determined weight's error. The best of them is taken, for these nats:"""
_CHOICE_NATS = 2.0


def _added_nats(case: Case) -> tuple[float, int]:
    """What a random network beside each rate would gain, by the score test, and on how many values.

    In a wide system a network sees the variables that its rate has.
    """
    selected, random, total = case.selected, np.random.default_rng(0), 0.0
    equations, tangent = selected.equations, Tangent(case.scorer.weak_form, selected)
    variables = [*equations.states, *map(input_of, range(case.scorer.language.inputs))]
    for slot in selected.program.having(Role.LEVEL, Role.POSITION):
        if not case.wanted():
            raise Abandoned
        state = selected.program.pushed(slot)
        used = {state.leaf, value_of(slot).leaf, *equations.rates[variables.index(state)].leaves()}
        seen = (x for x in variables if x.leaf in used or x.is_input or not is_too_wide(equations))
        x = np.array([tangent.leaves[own.leaf] for own in seen])
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True).clip(1e-300)
        sums = random.normal(size=(_UNITS, len(x))) / len(x) ** 0.5 @ x
        units = np.vstack([x, np.tanh(sums + random.normal(size=(_UNITS, 1))), np.ones(x.shape[1])])
        view = tangent.about(state, ())
        _, gains, axes = np.linalg.svd(view.columns(units), full_matrices=False)
        signals = _WEIGHT_VARIANCES[:, None] * (gains / max(gains[0], 1e-300)) ** 2
        nats = (signals / (1 + signals) * (axes @ view.residuals) ** 2 - np.log1p(signals)) / 2
        total += max(float(nats.sum(axis=1).max()) - _CHOICE_NATS, 0)
    return total, tangent.count


def _raised(case: Case, nats: float, count: int) -> Alarm:
    cause, remedy = clip(case) or delay(case) or MISSING_TERM
    lead = _lead(nats, count)
    seen = f"A network with no structure predicts the data better than the law, by {lead}."
    return Alarm.raised(NAME, seen, cause, remedy)


def _lead(nats: float, count: int) -> str:
    return f"{nats:.0f} nats ({nats / count:.2g} a sample)"


def fit_gap(case: Case) -> Alarm:
    """A network is trained only if a score test leaves it room to win, and it can be afforded."""
    scorer, selected = case.scorer, case.selected
    equations, wide = selected.equations, is_too_wide(selected.equations)
    moves = len(selected.program.having(Role.LEVEL, Role.POSITION)) >= len(equations.observe)
    calm = scorer.residuals_are_white(selected) and not equations.stochastic
    if wide or (calm and moves and not equations.dynamics.step):
        with contextlib.suppress(ArithmeticError):
            nats, count = _added_nats(case)
            if nats < max(_LEAST_NATS, wide * MARGIN_NATS * count):
                return Alarm(NAME, False, "a network beside the law would predict no better")
            if wide:
                return _raised(case, nats, count)
    rows = affordable(scorer.dataset, scorer.rows, selected.equations)
    if rows is not scorer.rows:
        scorer = SeriesScorer(scorer.language, scorer.dataset, scorer.protocol, rows)
        starts = [selected.fit.values]
        selected = scorer.score(selected.program, selected.equations, starts, wanted=case.wanted)
    control = fit_control(selected, rows, case.wanted) if selected.fit.values else None
    if control is None:
        return Alarm(NAME, False, "no neural network could be fitted to these rows", ran=False)
    network = f"an unstructured network of {capacity(selected.equations)[1]} weights"
    gap_nats = selected.fit.data_nats - control.fit.data_nats
    needed = max(_LEAST_NATS, MARGIN_NATS * rows.count)
    if gap_nats <= 0:
        return Alarm(NAME, False, f"{network} predicts no better than the program")
    if scorer.gain_bound(selected, control) <= needed:
        lead = _lead(gap_nats, rows.count)
        return Alarm(NAME, False, f"{network} leads by {lead}, which is too little to call")
    return _raised(case, gap_nats, rows.count)
