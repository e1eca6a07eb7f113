"""The selected law's constants, fitted to the rows that audits have opened as well."""

from collections.abc import Sequence
from dataclasses import replace

from discover.audit.errors import spread
from discover.audit.finalists import ungoverned
from discover.audit.seal import Seal
from discover.evaluators.dataset import Dataset
from discover.evaluators.judges import judge, warm_up_for
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.replay import Replay
from discover.evaluators.series.scorer import SeriesScorer
from discover.extend.extensions import Spec, load_extensions
from discover.grammar.errors import DiscoverError
from discover.languages import direct_scorer_of, language_of
from discover.result import Result


def _opened(result: Result) -> tuple[Dataset, Seal]:
    """The searched data with all that finished audits have opened, and which rows those are."""
    ledger = result.ledger
    spent = [docket.registration for docket in ledger.dockets() if docket.audit]
    if not spent:
        raise DiscoverError(
            "no audit has opened any rows, so the constants already fit all that they may; "
            "`discover audit` opens them"
        )
    held = any(registration.holdout for registration in spent)
    own = result.distinct if held else result.searched
    new = [run for r in spent if not r.holdout for run in ledger.kept(r, result.dataset).runs]
    whole = ((index, 0, len(run)) for index, run in enumerate(new, len(own.runs)))
    return replace(own, runs=(*own.runs, *new)), (*result.settings.seal * held, *whole)


def refit(result: Result, plugins: Sequence[Spec]) -> None:
    """The structure, the scores and the verdict stay those of the search."""
    with result.store.exclusive():
        result.refresh()
        (data, opened), protocol = _opened(result), result.outcome.protocol
        entry = result.outcome.ladder[-1]
        old, language = entry.scored, language_of(result, load_extensions(plugins).modules)
        if data.layout == "series":
            protocol = replace(protocol, stretches=ungoverned(data, opened, protocol.stretches))
        warm_up_for(data)
        scorer = judge(language, data, replace(protocol, excerpts=False))
        new = scorer.score(old.program, old.equations, [old.fit.values])
        if new.fit.failure:
            raise DiscoverError(f"the law cannot be fitted to all rows: {new.fit.failure}")
        if isinstance(scorer, SeriesScorer):
            errors = spread(KalmanFilter(new.equations, scorer.rows), new.fit.values).errors
            r2 = Replay(result.replayed, result.outcome.protocol).r2(new)
        else:
            errors, r2 = scorer.errors(new), direct_scorer_of(result).free_run_r2(new)
        fit = replace(old.fit, values=new.fit.values, errors=dict(errors))
        scored = replace(old, equations=new.equations, fit=fit)
        result.store.write_refit(replace(entry, scored=scored, free_run_r2=r2), old)
        result.refresh()
