"""The alarms of a table's formula."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.stats import rankdata

from discover.audit.alarms.alarm import Alarm, Case, listed
from discover.audit.alarms.direct import fit_gap
from discover.evaluators.tables.formula import WIDENING
from discover.evaluators.tables.neighbours import CLEAR_DEVIATIONS, likeness
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar.constants import Support

_LEAST_CORRELATION = 0.05
_WIDENED, _LOOSE, _IN_STEP = 1.3, 0.5, 0.995


def _used(case: Case[TableScorer]) -> list[int]:
    leaves = case.selected.equations.observe[0].mean.leaves()
    return sorted({leaf.label for leaf in leaves if leaf.op == "input"})


def residuals(case: Case[TableScorer]) -> Alarm:
    """Whether close rows miss alike, in all the inputs together, in those used, or in any one."""
    scorer, fit, seen = case.scorer, case.selected.fit, ""
    sample, inputs = scorer.sample, scorer.dataset.inputs
    z = scorer.standardised(case.selected, sample)[0].clip(-3, 3)
    views = [list(range(len(inputs))), _used(case), *([j] for j in range(min(len(inputs), 30)))]
    needed = math.sqrt((CLEAR_DEVIATIONS - 0.5) ** 2 + math.log(len(inputs)))
    for view in views if np.sqrt(np.mean(z * z)) > 0.5 else ():
        correlation, deviations = likeness(sample.columns[view], z)
        if deviations > needed and correlation > _LEAST_CORRELATION:
            names, needed = listed([inputs[j].symbol for j in view[:8]]), deviations
            seen = f"rows that are close in {names} have a correlation of {correlation:.2f}"
    if (widening := fit.values.get(WIDENING, 0)) > _WIDENED + 2 * fit.errors.get(WIDENING, 0):
        seen = seen or f"they are {widening:.2g} times as large as the error bars"
    if not seen:
        return Alarm("residuals", False, "The residuals look like noise, or like rounding.")
    advice = "A term or a column is missing: trust neither the constants' errors nor predictions."
    return Alarm("residuals", True, f"The residuals are not noise: {seen}. {advice}")


def _confounded(case: Case[TableScorer]) -> Iterator[str]:
    inputs, used = case.scorer.dataset.inputs, _used(case)
    if len(inputs) > 1:
        ties = np.abs(np.corrcoef(rankdata(case.scorer.sample.columns[:, :4000], axis=1)))
        for i, j in np.argwhere(np.triu(ties > _IN_STEP, 1)).tolist():
            if i in used or j in used:
                yield (
                    f"{inputs[i].symbol} and {inputs[j].symbol} move in step, so either could "
                    "stand for the other. Vary one while the other is held."
                )


def identifiability(case: Case[TableScorer]) -> Alarm:
    """A constant is loose if its error is large beside its value, and others make up for it."""
    selected, scorer, fit = case.selected, case.scorer, case.selected.fit
    if selected.equations.family == "none":
        return Alarm("identifiability", False, "There is no law whose constants could be checked.")
    own = [c.key for c in selected.equations.constants if c.domain is not Support.NOISE]
    slopes = scorer.linearise(selected, scorer.dataset).slopes
    alone = dict(zip(own, 1 / np.linalg.norm(slopes, axis=0), strict=False))
    loose = [
        case.names.constant(key)
        for key in own
        if not fit.errors[key] < max(_LOOSE * abs(fit.values[key]), 10 * alone[key])
    ]
    found = list(_confounded(case))[:3]
    if loose:
        found.append(
            f"The data do not fix {listed(loose)}: other constants can make up for a change. Do "
            "not quote them singly; measure over a wider range."
        )
    return Alarm("identifiability", bool(found), " ".join(found) or "The data fix every constant.")


CHECKS: Mapping[str, Callable[[Case[Any]], Alarm]] = {
    "residuals": residuals,
    "identifiability": identifiability,
    "fit-gap": fit_gap,
}
