"""The selected law's constants, fitted to the rows that audits have opened as well."""

from collections.abc import Sequence
from dataclasses import replace

from discover.audit.seal import Seal
from discover.dispatch import domain_of, scorer_of
from discover.evaluators.dataset import Dataset
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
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
        old, own, domain = entry.scored, scorer_of(result, plugins), domain_of(data.layout, plugins)
        stretches = domain.examiner.left_out(data, opened, protocol.stretches)
        protocol = replace(protocol, stretches=stretches, excerpts=False)
        scorer = domain.scorer(own.language, data, protocol)
        new = scorer.score(old.program, old.equations, [old.fit.values])
        if new.fit.failure:
            raise DiscoverError(f"the law cannot be fitted to all rows: {new.fit.failure}")
        fit = replace(old.fit, values=new.fit.values, errors=dict(scorer.errors(new)))
        scored = replace(old, equations=new.equations, fit=fit)
        result.store.write_refit(
            replace(entry, scored=scored, free_run_r2=own.free_run_r2(new)), old
        )
        result.refresh()
