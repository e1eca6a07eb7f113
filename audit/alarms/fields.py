"""The alarms of a law of fields or many objects."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, listed
from discover.audit.alarms.direct import fit_gap, residuals
from discover.evaluators.fields.scorer import MEMORY, FieldScorer
from discover.evaluators.fit import square_root

_LOOSE, _MADE_UP = 0.3, 10.0
_DEVIATIONS, _SHIFT = 5.0, 0.03
"""A drift must be so many errors, and so large a share of the constant."""


def _coefficients(case: Case[FieldScorer]) -> dict[int, str]:
    """Those of the law's terms, by their place among the fitted constants."""
    own = case.selected.equations.constants
    return {place: constant.key for place, constant in enumerate(own) if constant.linear}


def identifiability(case: Case[FieldScorer]) -> Alarm:
    """A constant is loose if its error is large beside its value, and others make up for it."""
    fit, name = case.selected.fit, "identifiability"
    if not _coefficients(case):
        return Alarm(name, False, "There is no law whose constants could be checked.")
    pulls = case.scorer.pulls(case.selected)
    alone = np.abs(pulls.slopes) / np.sqrt(pulls.curvatures.sum(axis=0).diagonal() + 1e-300)
    loose = [
        case.names.constant(key)
        for place, key in _coefficients(case).items()
        if not fit.errors[key] < max(_LOOSE * abs(fit.values[key]), _MADE_UP * alone[place])
    ]
    if not loose:
        return Alarm(name, False, "The data fix every constant.")
    seen = f"The data do not fix {listed(loose)}: other constants can make up for a change."
    return Alarm.raised(name, seen, NARROW_RANGE, "Record a run that starts from another shape.")


def drift(case: Case[FieldScorer]) -> Alarm:
    """The constants that the earlier windows would have by themselves, against the later ones'."""
    scorer, fit = case.scorer, case.selected.fit
    if not _coefficients(case) or len(scorer.survey.scored.runs) < 2:
        return Alarm("drift", False, "There is no law, or too little data, to split in two.")
    pulls, steps, variances = scorer.pulls(case.selected), [], []
    for half in np.array_split(np.arange(len(pulls.gradients)), 2):
        spread = square_root(pulls.curvatures[half].sum(axis=0) + np.diag(pulls.precisions))
        steps.append(-spread @ spread.T @ pulls.gradients[half].sum(axis=0) * pulls.slopes)
        variances.append((spread**2).sum(axis=1) * pulls.slopes**2)
    widening = 1 + (scorer.survey.rows - 1) * max(fit.values.get(MEMORY, 0.0), 0.0)
    for place, key in _coefficients(case).items():
        early, late = (fit.values[key] + step[place] for step in steps)
        error = math.sqrt(widening * (variances[0][place] + variances[1][place]))
        if abs(late - early) > max(_DEVIATIONS * error, _SHIFT * abs(fit.values[key])):
            name = case.names.constant(key)
            seen = f"{name} is {early:.3g} in the data's first half, and {late:.3g} in the second."
            cause = "a setting that changed, or a term that is missing"
            return Alarm.raised(
                "drift", seen, cause, "Record what changed, as an input or a context."
            )
    return Alarm("drift", False, "The constants are the same in both halves of the data.")


def stability(case: Case[FieldScorer]) -> Alarm:
    """A law whose shortest waves grow fastest has no solutions, whatever it fits."""
    if growing := case.scorer.ill_posed(case.selected):
        seen = f"In {listed(growing)} the law makes shorter waves grow ever faster."
        cause = "a term that damps them, too weak to show in these data"
        return Alarm.raised("stability", seen, cause, "Do not run it on finer sites than these.")
    return Alarm("stability", False, "The law lets no short waves grow without bound.")


CHECKS: Mapping[str, Callable[[Case[Any]], Alarm]] = {
    "residuals": residuals,
    "identifiability": identifiability,
    "drift": drift,
    "stability": stability,
    "fit-gap": fit_gap,
}
