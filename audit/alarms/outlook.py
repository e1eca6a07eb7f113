"""How far off a law's forecasts may be, and which findings are too slight to be alarms."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, brief, listed
from discover.audit.alarms.bic import law_of
from discover.audit.alarms.review_records import MISFITS, SLIGHT, Outlook
from discover.audit.alarms.trips import Trips
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series import bands
from discover.evaluators.series.filter import KalmanFilter
from discover.grammar.constants import Support

_RIVALS = 12
_TEMPERATURE = 2.0
"""Scores are too sharp, since no rival is the truth. Set on two thirds of ODEBench."""
_LEAST_WEIGHT = 1e-3
_STEP = 0.1
"""In standard errors: small enough that no constant leaves its bounds."""


def constant_correlations(case: Case) -> Floats:
    kalman = KalmanFilter(case.selected.equations, case.scorer.rows)
    return bands.correlations(kalman, case.selected.fit.values, case.wanted)


def _live_rivals(case: Case) -> Iterator[tuple[float, Scored]]:
    """The likeliest other laws, each with its weight beside the selected one's 1.

    A long program can always mop up a sensor's flaws, and then leaves the data in any direction.
    So its length counts against it even where it scores better.
    """
    selected = case.selected

    def weight(rival: Scored) -> float:
        behind, longer = (
            rival.total_nats - selected.total_nats,
            rival.code_nats - selected.code_nats,
        )
        return math.exp(-max(behind, longer / 2, 0) / _TEMPERATURE)

    laws = {None, law_of(case, selected)}
    for rival in sorted(case.rivals, key=weight, reverse=True):
        if len(laws) > _RIVALS + 1 or weight(rival) < _LEAST_WEIGHT:
            return
        if (law := law_of(case, rival)) not in laws:
            laws.add(law)
            yield weight(rival), rival


def _from_constants(case: Case, trips: Trips, errors: Mapping[str, float], linked: Floats) -> float:
    selected, total = case.selected, 0.0
    constants, values = selected.equations.constants, selected.fit.values
    sizes = [errors[c.key] * (c.domain is not Support.NOISE) for c in constants]
    for move in bands.moves(np.nan_to_num(sizes, posinf=0.0), linked).T:
        moved = {c.key: values[c.key] + _STEP * by for c, by in zip(constants, move, strict=True)}
        apart = trips.apart(replace(selected, fit=replace(selected.fit, values=moved)))
        total += float(np.mean(apart**2)) / _STEP**2
    return math.sqrt(total)


def outlook_of(case: Case, errors: Mapping[str, float], linked: Floats) -> Outlook:
    """`errors` and `linked` are the standard errors and the correlations of the constants."""
    scorer, selected = case.scorer, case.selected
    scales, trips = scorer.protocol.scales, Trips(scorer, selected)
    white = float(np.mean(np.divide(scales.noises, scales.spreads) ** 2))
    beyond = np.nan_to_num(1 - scorer.free_run_r2(selected) - white, nan=1.0)
    miss, own = math.sqrt(np.clip(beyond, 0, 100)), _from_constants(case, trips, errors, linked)
    rivals = [(weight, rival, trips.apart(rival)) for weight, rival in _live_rivals(case)]
    shares = [weight * math.sqrt(np.mean(apart**2)) for weight, _, apart in rivals]
    others = sum(shares) / (1 + sum(weight for weight, _, _ in rivals))
    if others <= own:
        return Outlook(miss, math.hypot(own, others))
    _, rival, apart = rivals[int(np.argmax(shares))]
    start = zip(selected.equations.states, trips.starts[apart.argmax()], strict=False)
    where = listed([f"{case.names.variable(state)} = {x:.3g}" for state, x in start])
    return Outlook(miss, math.hypot(own, others), brief(case.names.change(rival)), where)


def weighed(alarms: Sequence[Alarm], outlook: Outlook | None) -> tuple[Alarm, ...]:
    """With a remark in place of each finding that would barely move a forecast.

    No correction can move a free run by more than it misses the data by.
    """
    if outlook is None or outlook.doubt >= SLIGHT:
        return tuple(alarms)
    if outlook.miss >= SLIGHT and any(alarm.fired and alarm.name in MISFITS for alarm in alarms):
        return tuple(alarms)
    return tuple(
        replace(alarm, fired=False, remark=True)
        if alarm.fired and (alarm.name in (*MISFITS, "BIC") or alarm.cause == NARROW_RANGE)
        else alarm
        for alarm in alarms
    )
