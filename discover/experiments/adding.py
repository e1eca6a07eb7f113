"""`add`: a fresh block of data, which the finalists must predict before it is fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.audit.evidence import Forecaster
from discover.audit.units import Look
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import scored_pieces
from discover.evaluators.series.rows import Rows
from discover.grammar.errors import DiscoverError
from discover.languages import direct_scorer_of
from discover.ledger import Ledger
from discover.present.views import difference
from discover.sealing import fresh_runs

if TYPE_CHECKING:
    from discover.reading import Source
    from discover.study import Study

_FINALISTS = 5


def _losses(study: "Study", programs: Sequence[Scored], block: Dataset) -> tuple[list[float], int]:
    """-log p(block | the data so far) under each program, and the number of values."""
    if not block.filtered:
        seen = list(map(direct_scorer_of(study).assess, programs, [block] * len(programs)))
        return [float(each.nats.sum()) for each in seen], int(seen[0].values.sum())
    protocol, old = study.outcome.protocol, study.searched
    pieces = scored_pieces(block, replace(protocol, stretches=()))
    if not pieces or not (rows := Rows(protocol, pieces)).count:
        return [], 0
    look = Look(rows, np.ones(rows.count, dtype=bool))
    searched = Rows(protocol, scored_pieces(old, protocol))
    return [rows.count * Forecaster(s, searched).look_loss(look) for s in programs], rows.count


def add(study: "Study", sources: "Sequence[Source | Dataset]") -> None:
    """Score the block, and store it with that score in one transaction."""
    with study.store.exclusive():
        vars(study).pop("dataset", None)
        study.refresh()
        ledger, old, law = Ledger(study.store), study.dataset, study.selected
        registered = (docket.registration for docket in ledger.dockets())
        sealed = [
            ("data that is sealed for an audit", ledger.kept(r, old))
            for r in registered
            if not r.holdout
        ]
        block = replace(old, runs=tuple(fresh_runs(study, sources, sealed, whole=False)))
        laws = [law, *[*study.unproven, *study.rivals][:_FINALISTS]]
        losses, values = _losses(study, [each.scored for each in laws], block)
        if not values:
            raise DiscoverError("the new data has too few rows to score; a run needs at least 3")
        record: dict[str, Any] = {"runs": len(block.runs), "rows": block.rows, "values": values}
        record["selected"] = law.text
        record["nats"] = min(losses[0], 1e300)
        record["rivals"] = [
            {"change": difference(law, other), "gain_nats": float(np.nan_to_num(losses[0] - loss))}
            for other, loss in zip(laws[1:], losses[1:], strict=True)
        ]
        with study.store.transaction():
            study.store.extend(replace(old, runs=(*old.runs, *block.runs)), len(old.runs))
            study.store.put("added", [*study.blocks, record])
            study.store.put("review", None)
            study.store.put_outcome(replace(study.outcome, status="interrupted"))
        vars(study).pop("dataset", None)
        study.refresh()
