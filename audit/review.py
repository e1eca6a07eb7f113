"""Everything that is checked after a search: the alarms, the error bars and the candidate set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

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
from discover.audit.alarms.review_records import BicRow, Outlook, Review, Symmetry
from discover.audit.alarms.tables import formula_correlations
from discover.audit.structure.chaos import lyapunov
from discover.audit.structure.parts import parts
from discover.audit.structure.symmetry import symmetries
from discover.evaluators.dataset import Floats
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
        return _Attempt(while_wanted(case.wanted, lambda: work(case)))
    except Abandoned:
        return _Attempt(None, "Not run: the search was stopped first. `discover resume` runs it.")
    except Exception as error:  # whatever a check meets, the finished search must survive it
        reason = f"{type(error).__name__}: {error}"
        return _Attempt(None, f"Not run: the check failed ({reason}). Its silence means nothing.")


def _result(work: Callable[[Case[Any]], T | None] | None, case: Case[Any]) -> T | None:
    """None if there is no such work, or it did not end."""
    return _attempt(work, case).result if work else None


def _twins(case: Case) -> list[Scored]:
    return [twin.scored for twin in twins(case.scorer, case.selected)]


def _alarms(checks: Mapping[str, Check], case: Case[Any]) -> list[Alarm]:
    attempts = {name: _attempt(check, case) for name, check in checks.items()}
    return [a.result or Alarm(name, False, a.excuse, ran=False) for name, a in attempts.items()]


def _on_excerpts(case: Case) -> Case | None:
    """The alarms take dozens of passes, and need no more rows than the search did."""
    if len(case.scorer.rows.times) <= DEAR_ROWS:
        return None
    short = case.scorer.excerpted()
    own, *others = (
        short.score(s.program, s.equations, [s.fit.values], wanted=case.wanted)
        for s in (case.selected, *case.rivals)
    )
    valid = sorted((s for s in others if not s.fit.failure), key=lambda s: s.total_nats)
    return None if own.fit.failure else replace(case, scorer=short, selected=own, rivals=valid)


@dataclass(frozen=True)
class Analyses:
    """What a kind of data adds to the alarms, error bars, candidate set and parts that all have."""

    twins: Callable[[Case[Any]], Sequence[Scored]] | None = None
    """Other laws that the data cannot tell from the selected one."""
    correlations: Callable[[Case[Any]], Floats] | None = None
    """Between the constants."""
    outlook: Callable[[Case[Any], Mapping[str, float], Floats], Outlook] | None = None
    """How far forecasts may be off, given the constants' errors and correlations."""
    shortened: Callable[[Case[Any]], Case[Any] | None] | None = None
    """The case on fewer rows, if the alarms would take too long on all."""
    bic: Callable[[Case[Any]], tuple[Alarm, Sequence[BicRow]]] | None = None
    symmetries: Callable[[Case[Any]], Sequence[Symmetry]] | None = None
    lyapunov: Callable[[Case[Any]], tuple[float, float] | None] | None = None
    energy_drift: Callable[[Case[Any]], float | None] | None = None
    remarks: bool = False
    """Whether a finding that would barely move a forecast is only a remark."""


OF_SERIES = Analyses(
    _twins, constant_correlations, of_motion, _on_excerpts, bic.bic, symmetries, lyapunov,
    remarks=True,
)  # fmt: skip
OF_FORMULAS = Analyses(correlations=formula_correlations, outlook=of_formula)
OF_OTHERS = Analyses(energy_drift=lambda case: case.scorer.energy_drift(case.selected))


def review(
    scorer: Scorer,
    selected: Scored,
    others: Sequence[Scored],
    describe: Describer | None = None,
    wanted: Callable[[], bool] = lambda: True,
    checks: Mapping[str, Check] = CHECKS,
    analyses: Analyses = OF_SERIES,
) -> Review:
    """`others` are all other valid programs, shortest first.

    Once `wanted` turns false, each unfinished alarm says that it was not run. The error bars and
    the candidate set take a few passes over the data. They come first, and get a little longer.
    """
    case = Case[Any](scorer, selected, others, wanted, describe)
    first_things = replace(case, wanted=with_grace(wanted))
    errors = dict(_result(lambda c: scorer.errors(selected), first_things) or selected.fit.errors)
    candidates = candidate_set(first_things, _result(analyses.twins, first_things) or ())
    linked, outlook = _result(analyses.correlations, first_things), None
    case = _result(analyses.shortened, case) or case
    alarms, table = list[Alarm](), tuple[BicRow, ...]()
    if analyses.bic:
        compared = _attempt(analyses.bic, case)
        first, rows = compared.result or (Alarm(bic.NAME, False, compared.excuse, ran=False), ())
        alarms, table = [first], tuple(rows)
    alarms += _alarms(checks, case)
    if (ahead := analyses.outlook) and linked is not None and selected.equations.family != "none":
        outlook = _result(lambda c: ahead(c, errors, linked), case)
    return Review(
        weighed(alarms, outlook if analyses.remarks else None), errors, candidates, table,
        tuple(_result(parts, case) or ()), tuple(_result(analyses.symmetries, case) or ()),
        energy_drift=_result(analyses.energy_drift, case), outlook=outlook,
        correlations=() if linked is None else tuple(map(tuple, linked.tolist())),
        lyapunov=_result(analyses.lyapunov, case),
    )  # fmt: skip
