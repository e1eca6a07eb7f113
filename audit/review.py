"""Everything that is checked after a search: the alarms, the error bars and the candidate set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from discover.audit.alarms import (
    bic,
    drift,
    fit_gap,
    identifiability,
    residuals,
    second_law,
    stability,
)
from discover.audit.alarms.alarm import Alarm, Case, Describer
from discover.audit.alarms.candidates import candidate_set
from discover.audit.alarms.excitation.twins import twins
from discover.audit.alarms.outlook import constant_correlations, of_formula, of_motion, weighed
from discover.audit.alarms.review_records import Review
from discover.audit.alarms.tables import formula_correlations
from discover.audit.structure.chaos import lyapunov
from discover.audit.structure.parts import parts
from discover.audit.structure.symmetry import symmetries
from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import while_wanted, with_grace
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import DEAR_ROWS
from discover.evaluators.scorer import Scorer

T = TypeVar("T")
Check = Callable[[Case[Any]], Alarm]
CHECKS: Mapping[str, Check] = {
    residuals.NAME: residuals.residuals,
    identifiability.NAME: identifiability.identifiability,
    second_law.NAME: second_law.second_law,
    drift.NAME: drift.drift,
    stability.NAME: stability.stability,
    fit_gap.NAME: fit_gap.fit_gap,
}
"""The alarms that follow BIC, by name. The costly come last, to be the first that are cut short."""


@dataclass(frozen=True)
class _Attempt(Generic[T]):
    result: T | None
    excuse: str = ""


def _attempt(work: Callable[[Case[Any]], T], case: Case[Any]) -> _Attempt[T]:
    try:
        return _Attempt(while_wanted(case.wanted, lambda: np.errstate(all="ignore")(work)(case)))
    except Abandoned:
        return _Attempt(None, "Not run: the search was stopped first. `discover resume` runs it.")
    except Exception as error:  # whatever a check meets, the finished search must survive it
        reason = f"{type(error).__name__}: {error}"
        return _Attempt(None, f"Not run: the check failed ({reason}). Its silence means nothing.")


def _errors(case: Case[Any]) -> dict[str, float]:
    wide = _attempt(lambda c: c.scorer.errors(c.selected), case).result
    return dict(wide or case.selected.fit.errors)


def _twins(case: Case) -> list[Scored]:
    return [twin.scored for twin in twins(case.scorer, case.selected)]


def _alarms(checks: Mapping[str, Check], case: Case[Any]) -> list[Alarm]:
    attempts = {name: _attempt(check, case) for name, check in checks.items()}
    return [a.result or Alarm(name, False, a.excuse, ran=False) for name, a in attempts.items()]


def _on_excerpts(case: Case) -> Case | None:
    """The alarms take dozens of passes, and need no more rows than the search did."""
    short = case.scorer.excerpted()
    own, *others = (
        short.score(s.program, s.equations, [s.fit.values], wanted=case.wanted)
        for s in (case.selected, *case.rivals)
    )
    valid = sorted((s for s in others if not s.fit.failure), key=lambda s: s.total_nats)
    return None if own.fit.failure else replace(case, scorer=short, selected=own, rivals=valid)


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
    the candidate set take a few passes of the filter. They come first, and get a little longer.
    """
    first_things = Case[Any](scorer, selected, others, with_grace(wanted), describe)
    case = Case[Any](scorer, selected, others, wanted, describe)
    errors = _errors(first_things)
    candidates = candidate_set(first_things, _attempt(_twins, first_things).result or ())
    linked, outlook = _attempt(constant_correlations, first_things).result, None
    if len(case.scorer.rows.times) > DEAR_ROWS:
        case = _attempt(_on_excerpts, case).result or case
    compared = _attempt(bic.bic, case)
    first, table = compared.result or (Alarm(bic.NAME, False, compared.excuse, ran=False), ())
    alarms = [first, *_alarms(checks, case)]
    if linked is not None and selected.equations.family != "none":
        outlook = _attempt(lambda c: of_motion(c, errors, linked), case).result
    removals, invariances = _attempt(parts, case).result, _attempt(symmetries, case).result
    return Review(
        weighed(alarms, outlook), errors, candidates, table, tuple(removals or ()),
        tuple(invariances or ()), outlook=outlook,
        correlations=() if linked is None else tuple(map(tuple, linked.round(12).tolist())),
        lyapunov=_attempt(lyapunov, case).result,
    )  # fmt: skip


def review_directly(
    scorer: Scorer, selected: Scored, others: Sequence[Scored], describe: Describer,
    wanted: Callable[[], bool], checks: Mapping[str, Check],
) -> Review:  # fmt: skip
    """As `review`, for a law without states. It has no twins, BIC table or symmetries."""
    case = Case[Any](scorer, selected, others, wanted, describe)
    first_things = replace(case, wanted=with_grace(wanted))
    errors, candidates = _errors(first_things), candidate_set(first_things)
    alarms, gains = _alarms(checks, case), _attempt(parts, case).result or ()
    change = _attempt(lambda c: c.scorer.energy_drift(selected), case).result
    found = Review(tuple(alarms), errors, candidates, (), tuple(gains), (), change)
    is_formula = selected.equations.family == "formula"
    if not is_formula or (linked := _attempt(formula_correlations, first_things).result) is None:
        return found
    outlook = _attempt(lambda c: of_formula(c, errors, linked), case).result
    return replace(found, outlook=outlook, correlations=tuple(map(tuple, linked.tolist())))
