"""The alarms of a law without states: its residuals, and a predictor that knows no law."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from discover.audit.alarms.alarm import Alarm, Case
from discover.evaluators.direct import DirectScorer, blocks, stretches

_DEVIATIONS = 4.0
_CORRELATION = 0.15
"""Less than this may come from the scorer's own approximations, however many values show it."""
_SCATTER = 1.3
_GAP_NATS = 0.01
_BLOCKS = 12
_CAUSE = "a part that is missing, unrecorded or outside the grammar"
_REMEDY = "Search on with `discover resume`, record what else varied, or search a narrower range."


def residuals(case: Case[DirectScorer]) -> Alarm:
    z = case.scorer.assess(case.selected, case.scorer.dataset).residuals
    pairs, values = (z[1:] * z[:-1]).ravel(), z[np.isfinite(z)]
    pairs = pairs[np.isfinite(pairs)]
    if not values.any():
        return Alarm("residuals", False, "The residuals are too few to test, or are only rounding.")
    power, seen = float(np.mean(values**2)), ""
    if len(pairs) and pairs.sum() > _DEVIATIONS * np.linalg.norm(pairs):
        correlation = float(pairs.mean()) / power
        seen = f"neighbours have a correlation of {correlation:.2f}" * (correlation > _CORRELATION)
    if power > _SCATTER + _DEVIATIONS * math.sqrt(2 / len(values)):
        seen = f"they are {math.sqrt(power):.2g} times as large as the law expects"
    if not seen:
        return Alarm("residuals", False, "The residuals look like white noise.")
    seen = f"The residuals are not noise: {seen}, so the constants' errors are too small."
    return Alarm.raised("residuals", seen, _CAUSE, _REMEDY)


def fit_gap(case: Case[DirectScorer]) -> Alarm:
    """The control learns from every other block and predicts the rest, then the other way round."""
    scorer, name = case.scorer, case.scorer.control_name
    runs = blocks(stretches(scorer.dataset), _BLOCKS, scorer.block_rows)[0]
    if len(runs) < 4:
        return Alarm("fit-gap", False, "The data is too short to train a control on.")
    halves = [replace(scorer.dataset, runs=tuple(runs[first::2])) for first in (0, 1)]
    gains, values = [], 0
    for train, test in (halves, halves[::-1]):
        own = scorer.assess(case.selected, test)
        gains += (own.nats - scorer.control(train, test))[own.values > 0].tolist()
        values += int(own.values.sum())
    gain, error = float(np.sum(gains)), float(np.std(gains) * math.sqrt(len(gains)))
    if gain > _GAP_NATS * values + 2 * error:
        seen = f"With no law at all, {name} predicts better, by {gain / values:.2g} nat a value."
        return Alarm.raised("fit-gap", seen, _CAUSE, _REMEDY)
    return Alarm("fit-gap", False, f"With no law, {name} predicts no better.")


CHECKS: Mapping[str, Callable[[Case[DirectScorer]], Alarm]] = {
    "residuals": residuals,
    "fit-gap": fit_gap,
}
