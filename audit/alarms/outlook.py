"""How far off a law's forecasts may be, and which findings are too slight to be alarms."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from discover.audit.alarms import bic
from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, brief
from discover.audit.alarms.candidates import is_contender
from discover.audit.alarms.review_records import MISFITS, SLIGHT, Outlook
from discover.audit.alarms.spots import Spots
from discover.audit.alarms.trips import Trips
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series import bands
from discover.evaluators.series.bank import filter_for
from discover.grammar.constants import Support
from discover.grammar.modules.tables import summand

_RIVALS, _DIRECTIONS = 12, 12
_TEMPERATURE = 2.0
"""Scores are too sharp, since no rival is the truth. Set on two thirds of ODEBench."""
_LEAST_WEIGHT = 1e-3
_STEP, _FORMULA_STEP = 0.1, 1e-5
"""In standard errors: small enough that no constant leaves its bounds, and that the factor of a
formula's exponential moves in proportion."""


def constant_correlations(case: Case) -> Floats:
    kalman = filter_for(case.selected.equations, case.scorer.rows)
    return bands.correlations(kalman, case.selected.fit.values, case.wanted)


def _live_rivals(
    case: Case[Any], law_of: Callable[[Scored], object]
) -> Iterator[tuple[float, Scored]]:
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

    laws = {None, law_of(selected)}
    for rival in sorted(case.rivals, key=weight, reverse=True):
        if len(laws) > _RIVALS + 1 or weight(rival) < _LEAST_WEIGHT:
            return
        if (law := law_of(rival)) not in laws and is_contender(case, rival):
            laws.add(law)
            yield weight(rival), rival


def _from_constants(
    case: Case[Any], trips: Trips | Spots, errors: Mapping[str, float], linked: Floats
) -> float:
    selected, total, step = case.selected, 0.0, _FORMULA_STEP if isinstance(trips, Spots) else _STEP
    constants, values = selected.equations.constants, selected.fit.values
    sizes = [errors[c.key] * (c.domain is not Support.NOISE) for c in constants]
    moves = bands.moves(np.nan_to_num(sizes, posinf=0.0), linked)
    if len(constants) > _DIRECTIONS:  # random mixtures have the same sum of squares, on average
        signs = np.random.default_rng(0).choice([-1, 1], (len(constants), _DIRECTIONS))
        moves = moves @ signs / math.sqrt(_DIRECTIONS)
    for move in moves.T:
        moved = {c.key: values[c.key] + step * by for c, by in zip(constants, move, strict=True)}
        apart = trips.apart(replace(selected, fit=replace(selected.fit, values=moved)))
        total += float(np.mean(apart**2)) / step**2
    return math.sqrt(total)


def _outlook(
    case: Case[Any], probe: Trips | Spots, law_of: Callable[[Scored], object], white: float,
    own: float,
) -> Outlook:  # fmt: skip
    """`white` is the sensors' share of the variance, and `own` the doubt from the constants."""
    beyond = np.nan_to_num(1 - case.scorer.free_run_r2(case.selected) - white, nan=1.0)
    miss = math.sqrt(np.clip(beyond, 0, 100))
    rivals = [(weight, rival, probe.apart(rival)) for weight, rival in _live_rivals(case, law_of)]
    shares = [weight * math.sqrt(np.mean(apart**2)) for weight, _, apart in rivals]
    others = sum(shares) / (1 + sum(weight for weight, _, _ in rivals))
    if others <= own:
        return Outlook(miss, math.hypot(own, others))
    _, rival, apart = rivals[int(np.argmax(shares))]
    change, where = brief(case.names.change(rival)), probe.place(int(apart.argmax()))
    return Outlook(miss, math.hypot(own, others), change, where)


def of_motion(case: Case, errors: Mapping[str, float], linked: Floats) -> Outlook:
    """`errors` and `linked` are the standard errors and the correlations of the constants."""
    scales, trips = case.scorer.protocol.scales, Trips(case)
    white = float(np.mean(np.divide(scales.noises, scales.spreads) ** 2))
    own = _from_constants(case, trips, errors, linked)
    return _outlook(case, trips, partial(bic.law_of, case), white, own)


def of_formula(case: Case[Any], errors: Mapping[str, float], linked: Floats) -> Outlook:
    own = _from_constants(case, spots := Spots(case), errors, linked)
    found = _outlook(case, spots, lambda scored: scored.equations.observe[0].mean, 0, own)
    return replace(found, leeway=spots.leeway()) if case.selected.program.using(summand) else found


def weighed(alarms: Sequence[Alarm], outlook: Outlook | None) -> tuple[Alarm, ...]:
    """With a remark in place of each finding that would barely move a forecast.

    On the data, no correction can move a free run by more than it misses them by. Beyond them one
    can, so a finding whose cause is `bic.GROWS` stays an alarm.
    """
    if outlook is None or outlook.doubt >= SLIGHT:
        return tuple(alarms)
    if outlook.miss >= SLIGHT and any(alarm.fired and alarm.name in MISFITS for alarm in alarms):
        return tuple(alarms)
    return tuple(
        replace(alarm, fired=False, remark=True)
        if alarm.fired
        and (alarm.name in (*MISFITS, bic.NAME) or alarm.cause == NARROW_RANGE)
        and alarm.cause != bic.GROWS
        else alarm
        for alarm in alarms
    )
