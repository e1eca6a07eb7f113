"""The programs that the data cannot rule out, by a conformal rule on the score."""

import math
from collections.abc import Sequence
from typing import Any

from discover.audit.alarms.alarm import Case
from discover.audit.alarms.candidates_calibration import SCORES, WORLDS
from discover.audit.alarms.review_records import Candidate, CandidateSet
from discover.evaluators.results import Scored

ALPHA = 0.05
_CLOSE, _DECISIVE = 0.02, 3.0
"""The share of the variance that a close free run misses, and a factor beyond chance, as in the
search's selection."""


def conformal_threshold(scores: Sequence[float], alpha: float) -> float:
    """The ⌈(n + 1)(1 - α)⌉-th smallest of n scores, or infinity if there are too few."""
    rank = math.ceil((len(scores) + 1) * (1 - alpha) - 1e-9)
    return sorted(scores)[rank - 1] if rank <= len(scores) else math.inf


def near_rivals(case: Case[Any]) -> list[Scored]:
    """The rivals within the threshold of the shortest program."""
    least = min(scored.total_nats for scored in (case.selected, *case.rivals))
    most = least + conformal_threshold(SCORES, ALPHA)
    return [rival for rival in case.rivals if rival.total_nats <= most]


def is_contender(case: Case[Any], rival: Scored) -> bool:
    """Whether its forecasts count as another account of the record. One that only the filter keeps
    on track has none, beside a law that follows the inputs unaided."""
    scorer = case.scorer
    if not (scorer.dataset.inputs and rival.equations.forgiving):
        return True
    own, other = (1 - scorer.short_run_r2(each) for each in (case.selected, rival))
    return bool(own > _CLOSE or other < max(_CLOSE, _DECISIVE * own))


def candidate_set(case: Case[Any], twins: Sequence[Scored] = ()) -> CandidateSet:
    """Every program within the threshold of the shortest.

    The selected program always stays, and so do its `twins`, which predict exactly what it does.
    """
    threshold = conformal_threshold(SCORES, ALPHA)
    least = min(scored.total_nats for scored in (case.selected, *case.rivals, *twins))
    kept = {scored.program: scored for scored in (*near_rivals(case), *twins)}
    members = [Candidate(case.selected.program, "", case.selected.total_nats - least)]
    for scored in sorted(kept.values(), key=lambda scored: (scored.total_nats, scored.program)):
        change = case.names.change(scored)
        members.append(Candidate(scored.program, change, scored.total_nats - least))
    assumption = (
        f"In {1 - ALPHA:.0%} of {len(SCORES)} simulated worlds the true program scored within "
        f"{threshold:.1f} nats of the shortest. They were {WORLDS}. The guarantee covers only data "
        "like theirs, and only a true law that the grammar can write and the search has scored."
    )
    return CandidateSet(tuple(members), threshold, assumption)
