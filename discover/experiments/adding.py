"""`add`: a fresh block of data, which the finalists must predict before it is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from discover.auditing import read_fresh
from discover.dispatch import domain_of, searched_of
from discover.evaluators.dataset import Dataset
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.fitted import as_laws, ranked
from discover.present.views import difference
from discover.reading import Source
from discover.result import Result

_FINALISTS = 5


def add(
    result: Result,
    sources: Sequence[Source | Dataset],
    plugins: Sequence[Spec],
    time_format: str | None,
) -> None:
    """Score the block, and store it with that score in one transaction."""
    with result.store.exclusive():
        vars(result).pop("dataset", None)
        result.refresh()
        ledger, old, law = result.ledger, result.dataset, ranked(result)
        registered = (docket.registration for docket in ledger.dockets())
        sealed = [
            ("data that is sealed for an audit", ledger.kept(r, old))
            for r in registered
            if not r.holdout
        ]
        block = read_fresh(result, sources, sealed, plugins, time_format, whole=False)
        others = result.outcome.unproven + result.outcome.rivals
        laws = [law, *as_laws(result, others[:_FINALISTS])]
        examiner = domain_of(old.layout, plugins).examiner
        searched = searched_of(result, result.outcome.protocol, plugins)
        losses, values = examiner.losses(searched, [each.scored for each in laws], block)
        if not values:
            raise DiscoverError("the new data has too few rows to score; a run needs at least 3")
        record: dict[str, Any] = {"runs": len(block.runs), "rows": block.rows, "values": values}
        record["selected"] = law.text
        record["nats"] = min(losses[0], 1e300)
        record["rivals"] = [
            {"change": difference(law, other), "gain_nats": float(np.nan_to_num(losses[0] - loss))}
            for other, loss in zip(laws[1:], losses[1:], strict=True)
        ]
        with result.store.transaction():
            result.store.extend(replace(old, runs=(*old.runs, *block.runs)), len(old.runs))
            result.store.put("added", [*result.blocks, record])
            result.store.put("review", None)
            result.store.put("outcome", replace(result.outcome, status="interrupted"))
        vars(result).pop("dataset", None)
        result.refresh()
