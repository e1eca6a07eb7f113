"""The alarms of a table's formula."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, brief, listed
from discover.audit.alarms.direct import fit_gap
from discover.audit.alarms.spots import Spots
from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.tables.formula import WIDENING, constant_leaves, inputs_in
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar.expr import Expr
from discover.grammar.modules import tables

_WIDENED, _LOOSE, _IN_STEP = 1.3, 0.5, 0.995
_CLOSE_NATS, _CLOSER_NATS, _APART = 3.0, 2.0, 0.05
"""A close rival matters if a little beyond the data it is this many spreads away, and a closer one
if it is another formula. They were set on the first seeds of `benchmarks.tables_blind`."""
_SAME, _FEWEST_PHASES = 1e-4, 12


def _used(case: Case[TableScorer]) -> list[int]:
    return inputs_in(case.selected.equations.observe[0].mean)


def residuals(case: Case[TableScorer]) -> Alarm:
    """Whether close rows miss alike, or the misses exceed the error bars."""
    fit, inputs, seen = case.selected.fit, case.scorer.dataset.inputs, ""
    if pattern := case.scorer.pattern(case.selected):
        names = listed([inputs[j].symbol for j in pattern[0][:8]])
        seen = f"rows that are close in {names} have a correlation of {pattern[1]:.2f}"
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


def _waves(e: Expr) -> Iterator[Expr]:
    """The arguments of its sines and cosines whose frequency or phase is fitted."""
    if e.op in ("sin", "cos") and constant_leaves(e):
        yield e.args[0]
    for part in e.args:
        yield from _waves(part)


def _aliased(case: Case[TableScorer]) -> Iterator[str]:
    inputs, columns = case.scorer.dataset.inputs, case.scorer.sample.columns
    for used in sorted(
        {tuple(inputs_in(e)) for e in _waves(case.selected.equations.observe[0].mean)}
    ):
        if used and (count := np.unique(columns[list(used)], axis=1).shape[1]) < _FEWEST_PHASES:
            yield (
                f"There are only {count} values of {listed([inputs[j].symbol for j in used])}, "
                "and many waves pass through so few. Measure between them."
            )


def _outline(scored: Scored) -> list[str]:
    """Its terms without their numbers, so that x**2 and x**n are one formula."""
    texts = (term.formula[0] for term in tables.law_of(scored.program).terms)
    return sorted(re.sub(r"(?<![x\d])\d+|[-#*/() ]", "", text) for text in texts)


def _look_alikes(case: Case[TableScorer]) -> Iterator[tuple[float, str, Scored]]:
    """Each other formula that is about as short, after how far it strays and where."""
    spots, selected = Spots(case), case.selected
    for rival in case.rivals:
        behind = rival.total_nats - selected.total_nats
        if behind < _CLOSE_NATS and rival.equations.family == "formula":
            other = behind < _CLOSER_NATS and _outline(rival) != _outline(selected)
            apart = spots.apart(rival)
            if (size := math.sqrt(np.mean(apart**2))) > (_SAME if other else _APART):
                yield size, spots.place(int(apart.argmax())), rival


def _form_is_open(case: Case[TableScorer]) -> Alarm | None:
    """A formula that fits as well is only a remark while it predicts much the same."""
    if not (close := list(_look_alikes(case))):
        return None
    apart, where, rival = max(close, key=lambda each: each[0])
    seen = f"Another formula fits as well ({brief(case.names.change(rival))})."
    alarm = Alarm.raised("identifiability", seen, NARROW_RANGE, f"Measure {where}.")
    return alarm if apart > _APART else replace(alarm, fired=False, remark=True)


def formula_correlations(case: Case[TableScorer]) -> Floats:
    """Between the constants. Those of the noise have none."""
    slopes = case.scorer.linearise(case.selected, case.scorer.dataset).slopes
    sizes = np.linalg.norm(slopes, axis=0)
    slopes = slopes / np.where(sizes > 0, sizes, 1)
    covariance = np.linalg.inv(slopes.T @ slopes + np.diag(np.where(sizes > 0, 1e-14, 1)))
    spreads = np.sqrt(covariance.diagonal())
    return np.asarray(covariance / np.outer(spreads, spreads))


def _loose(case: Case[TableScorer]) -> list[str]:
    """The constants whose errors are large beside their values, as they make up for each other.

    One alone only speaks of a point far from the data, as the factor of an Arrhenius law does.
    """
    selected, fit = case.selected, case.selected.fit
    own = [c.key for c in selected.equations.law_constants]
    slopes = case.scorer.linearise(selected, case.scorer.dataset).slopes
    alone = dict(zip(own, 1 / np.linalg.norm(slopes, axis=0), strict=False))
    loose = [k for k in own if not fit.errors[k] < max(_LOOSE * abs(fit.values[k]), 10 * alone[k])]
    idle = any(not alone[key] < abs(fit.values[key]) for key in loose)
    return [case.names.constant(key) for key in loose if idle or len(loose) > 1]


def identifiability(case: Case[TableScorer]) -> Alarm:
    if case.selected.equations.family == "none":
        return Alarm("identifiability", False, "There is no law whose constants could be checked.")
    found = [*_confounded(case), *_aliased(case)][:3]
    if loose := _loose(case):
        found.append(
            f"The data do not fix {listed(loose)}: other constants can make up for a change. Do "
            "not quote them singly; measure over a wider range."
        )
    if not found and (alarm := _form_is_open(case)):
        return alarm
    return Alarm("identifiability", bool(found), " ".join(found) or "The data fix every constant.")


CHECKS: Mapping[str, Callable[[Case[Any]], Alarm]] = {
    "residuals": residuals,
    "identifiability": identifiability,
    "fit-gap": fit_gap,
}
