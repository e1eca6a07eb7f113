"""`add`: a fresh block of data, which the finalists must predict before it is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from discover.audit.evidence import Forecaster
from discover.audit.units import Look
from discover.auditing import read_fresh
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import scored_pieces
from discover.evaluators.series.rows import Rows
from discover.grammar.errors import DiscoverError
from discover.languages import direct_scorer_of
from discover.present.fitted import as_laws, ranked
from discover.present.views import difference
from discover.reading import Source
from discover.result import Result

_FINALISTS = 5


def _losses(result: Result, programs: Sequence[Scored], block: Dataset) -> tuple[list[float], int]:
    """-log p(block | the data so far) under each program, and the number of values."""
    if not block.filtered:
        seen = list(map(direct_scorer_of(result).assess, programs, [block] * len(programs)))
        return [float(each.nats.sum()) for each in seen], int(seen[0].values.sum())
    protocol, old = result.outcome.protocol, result.searched
    pieces = scored_pieces(block, replace(protocol, stretches=()))
    if not pieces or not (rows := Rows(protocol, pieces)).count:
        return [], 0
    look = Look(rows, np.ones(rows.count, dtype=bool))
    searched = Rows(protocol, scored_pieces(old, protocol))
    return [rows.count * Forecaster(s, searched).look_loss(look) for s in programs], rows.count


def add(result: Result, sources: Sequence[Source | Dataset]) -> None:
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
        block = read_fresh(result, sources, sealed, whole=False)
        others = result.outcome.unproven + result.outcome.rivals
        laws = [law, *as_laws(result, others[:_FINALISTS])]
        losses, values = _losses(result, [each.scored for each in laws], block)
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
