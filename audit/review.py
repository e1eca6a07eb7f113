"""Everything that is checked after a search: the alarms, the error bars and the candidate set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from discover.audit.alarms import bic, drift, identifiability, residuals, second_law, stability
from discover.audit.alarms.alarm import Alarm, Case, Describer
from discover.audit.alarms.twins import twins
from discover.audit.candidates import candidate_set
from discover.audit.errors import spread
from discover.audit.review_records import Review
from discover.evaluators.fit import Abandoned
from discover.evaluators.model import Model
from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer

T = TypeVar("T")
Check = Callable[[Case], Alarm]


def _fit_gap(case: Case) -> Alarm:
    """Imported late, so that a broken torch costs one alarm and not the review."""
    from discover.audit.alarms.fit_gap import fit_gap

    return fit_gap(case)


CHECKS: Mapping[str, Check] = {
    residuals.NAME: residuals.residuals,
    identifiability.NAME: identifiability.identifiability,
    second_law.NAME: second_law.second_law,
    drift.NAME: drift.drift,
    stability.NAME: stability.stability,
    "fit-gap": _fit_gap,
}
"""The alarms that follow BIC, by name. The costly come last, to be the first that are cut short."""


@dataclass(frozen=True)
class _Attempt(Generic[T]):
    result: T | None
    excuse: str = ""


def _attempt(work: Callable[[Case], T], case: Case) -> _Attempt[T]:
    try:
        if not case.wanted():
            raise Abandoned
        with np.errstate(all="ignore"):
            return _Attempt(work(case))
    except Abandoned:
        return _Attempt(None, "Not run: the search was stopped first. `discover resume` runs it.")
    except Exception as error:  # whatever a check meets, the finished search must survive it
        reason = f"{type(error).__name__}: {error}"
        return _Attempt(None, f"Not run: the check failed ({reason}). Its silence means nothing.")


def _errors(case: Case) -> dict[str, float]:
    fit = case.selected.fit
    wide = spread(Model(case.selected.equations, case.scorer.rows), fit.values).errors
    return {key: max(error, wide[key]) for key, error in fit.errors.items()}


def _twins(case: Case) -> list[Scored]:
    return [twin.scored for twin in twins(case.scorer, case.selected)]


def review(
    scorer: Scorer,
    selected: Scored,
    others: Sequence[Scored],
    describe: Describer | None = None,
    wanted: Callable[[], bool] = lambda: True,
    checks: Mapping[str, Check] = CHECKS,
) -> Review:
    """`others` are all other valid programs, shortest first.

    Once `wanted` turns false, each unfinished alarm says that it was not run. The error bars and
    the candidate set take a few passes of the filter, and are given regardless.
    """
    always = Case(scorer, selected, others, describe=describe)
    errors = _attempt(_errors, always).result or dict(selected.fit.errors)
    case = Case(scorer, selected, others, wanted, describe)
    compared = _attempt(bic.bic, case)
    first, table = compared.result or (Alarm(bic.NAME, False, compared.excuse, ran=False), ())
    alarms = [first]
    for name, check in checks.items():
        attempt = _attempt(check, case)
        alarms.append(attempt.result or Alarm(name, False, attempt.excuse, ran=False))
    candidates = candidate_set(always, _attempt(_twins, always).result or ())
    return Review(tuple(alarms), errors, candidates, table)
