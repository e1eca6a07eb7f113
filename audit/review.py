"""Everything that is checked after a search: the alarms, the error bars and the candidate set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
from discover.audit.alarms.outlook import constant_correlations, of_motion, weighed
from discover.audit.alarms.review_records import BicRow, Outlook, Review, Symmetry
from discover.audit.structure.chaos import lyapunov
from discover.audit.structure.parts import by_gain, removals
from discover.audit.structure.symmetry import symmetries
from discover.evaluators.dataset import Floats
from discover.evaluators.fit import Abandoned
from discover.evaluators.preemption import with_grace
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import DEAR_ROWS
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.tasks import Executor, InTurn, Task, results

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


@dataclass(frozen=True, eq=False)
class _Look(Task):
    """Work on a case, which travels without its scorer."""

    work: Callable[[Case[Any]], Any]
    selected: Scored
    rivals: Sequence[Scored]
    describe: Describer | None

    def run(self, scorer: Scorer, wanted: Callable[[], bool]) -> Any:
        return self.work(Case(scorer, self.selected, self.rivals, wanted, self.describe))


def _looked(
    executor: Executor, case: Case[Any], *works: Callable[[Case[Any]], Any] | None
) -> list[Any]:
    """Whatever a check meets, the finished search must survive it. So each result may be an
    exception, and is None where there is no such work."""
    tasks = [_Look(work, case.selected, case.rivals, case.describe) for work in works if work]
    found = iter(results(executor, case.scorer, tasks, case.wanted))
    return [work and next(found) for work in works]


def _if_done(result: Any) -> Any:
    return None if isinstance(result, BaseException) else result


def _not_run(name: str, error: BaseException) -> Alarm:
    if isinstance(error, Abandoned):
        why = "the search was stopped first. `discover resume` runs it"
    else:
        why = f"the check failed ({type(error).__name__}: {error}). Its silence means nothing"
    return Alarm(name, False, f"Not run: {why}.", ran=False)


def _errors(case: Case[Any]) -> Mapping[str, float]:
    return dict(case.scorer.errors(case.selected))


def _ahead(
    outlook: Callable[..., Outlook], errors: Mapping[str, float], linked: Floats, case: Case[Any]
) -> Outlook:
    return outlook(case, errors, linked)


def _energy_drift(case: Case[Any]) -> float | None:
    drift: float | None = case.scorer.energy_drift(case.selected)
    return drift


def _twins(case: Case) -> list[Scored]:
    return [twin.scored for twin in twins(case.scorer, case.selected)]


def _excerpts(scorer: SeriesScorer) -> SeriesScorer | None:
    """The alarms take dozens of passes, and need no more rows than the search did."""
    return scorer.excerpted() if len(scorer.rows.times) > DEAR_ROWS else None


def _again(scored: Scored, case: Case[Any]) -> Scored:
    scorer: Scorer = case.scorer
    return scorer.score(scored.program, scored.equations, [scored.fit.values], wanted=case.wanted)


def _refitted(executor: Executor, case: Case[Any], scorer: Scorer) -> Case[Any] | None:
    works = (partial(_again, scored) for scored in (case.selected, *case.rivals))
    own, *others = map(_if_done, _looked(executor, replace(case, scorer=scorer), *works))
    valid = sorted((s for s in others if s and not s.fit.failure), key=lambda s: s.total_nats)
    if not own or own.fit.failure:
        return None
    return replace(case, scorer=scorer, selected=own, rivals=valid)


@dataclass(frozen=True)
class Analyses:
    """What a kind of data adds to the alarms, error bars, candidate set and parts that all have."""

    twins: Callable[[Case[Any]], Sequence[Scored]] | None = None
    """Other laws that the data cannot tell from the selected one."""
    correlations: Callable[[Case[Any]], Floats] | None = None
    """Between the constants."""
    outlook: Callable[[Case[Any], Mapping[str, float], Floats], Outlook] | None = None
    """How far forecasts may be off, given the constants' errors and correlations."""
    shortened: Callable[[Any], Scorer | None] | None = None
    """A scorer for fewer rows, if the alarms would take too long on all."""
    bic: Callable[[Case[Any]], tuple[Alarm, Sequence[BicRow]]] | None = None
    symmetries: Callable[[Case[Any]], Sequence[Symmetry]] | None = None
    lyapunov: Callable[[Case[Any]], tuple[float, float] | None] | None = None
    energy_drift: Callable[[Case[Any]], float | None] | None = None
    remarks: bool = False
    """Whether a finding that would barely move a forecast is only a remark."""


OF_SERIES = Analyses(
    _twins, constant_correlations, of_motion, _excerpts, bic.bic, symmetries, lyapunov,
    remarks=True,
)  # fmt: skip
OF_OTHERS = Analyses(energy_drift=_energy_drift)


def review(
    scorer: Scorer,
    selected: Scored,
    others: Sequence[Scored],
    describe: Describer | None = None,
    wanted: Callable[[], bool] = lambda: True,
    checks: Mapping[str, Check] = CHECKS,
    analyses: Analyses = OF_SERIES,
    executor: Executor | None = None,
) -> Review:
    """`others` are all other valid programs, shortest first.

    Once `wanted` turns false, each unfinished alarm says that it was not run. The error bars and
    the candidate set take a few passes over the data. They come first, and get a little longer.
    """
    case, executor = Case[Any](scorer, selected, others, wanted, describe), executor or InTurn()
    first_things = replace(case, wanted=with_grace(wanted))
    first = _looked(executor, first_things, _errors, analyses.twins, analyses.correlations)
    errors, alike, linked = map(_if_done, first)
    errors, candidates = errors or dict(selected.fit.errors), candidate_set(case, alike or ())
    if short := analyses.shortened and wanted() and analyses.shortened(scorer):
        case = _refitted(executor, case, short) or case
    forecasts = linked is not None and selected.equations.family != "none"
    ahead = analyses.outlook and partial(_ahead, analyses.outlook, errors, linked)
    compared, *found = _looked(
        executor, case, analyses.bic, *checks.values(), ahead if forecasts else None,
        analyses.symmetries, analyses.energy_drift, analyses.lyapunov, *removals(case),
    )  # fmt: skip
    verdict, table = _if_done(compared) or (compared, ())
    named = {bic.NAME: verdict} | dict(zip(checks, found, strict=False))
    alarms = [_if_done(own) or _not_run(name, own) for name, own in named.items() if own]
    outlook, kept, energy_drift, exponent, *parts = map(_if_done, found[len(checks) :])
    gains = () if None in parts else by_gain(part for own in parts for part in own)
    return Review(
        weighed(alarms, outlook if analyses.remarks else None), errors, candidates, tuple(table),
        tuple(gains), tuple(kept or ()), energy_drift=energy_drift, outlook=outlook,
        correlations=() if linked is None else tuple(map(tuple, linked.tolist())),
        lyapunov=exponent,
    )  # fmt: skip
