"""The programs that an experiment should tell apart, and their weights.

Code weights collapse onto one program long before the data has tested its extensions. So half of
the weight is shared evenly among all that are still alive.
"""

import math
from collections.abc import Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.module import Kind
from discover.search.attempt import attempt, up_to_date
from discover.search.design.benches import Bench

_WORSE_NATS = 12.0
"""A program is alive unless it fits the data worse by more than this, however long its code."""


def live_rivals(
    scorer: Scorer, bench: Bench, selected: Scored, scored: Sequence[Scored], varied: Sequence[str]
) -> tuple[list[Scored], Floats]:
    """The selected program comes first. `varied` names the settings that may change."""
    language, twins = scorer.language, list[Scored]()
    for place, channel in enumerate(scorer.dataset.context):
        once = len(scorer.dataset.settings(channel.name)) == 1
        if (
            once
            and {channel.name, channel.symbol} & {*varied}
            and place not in language.knowledge.factors
        ):
            proposals = filter(None, bench.unexercised(place))
            twins += (attempt(scorer, p, 0, math.inf, lambda: True).scored for p in proposals)

    def law(each: Scored) -> object:
        terms = each.program.terms
        return each.program.slots, tuple(t for t in terms if language[t].kind is not Kind.NOISE)

    def living(first: Scored, others: Sequence[Scored]) -> list[Scored]:
        alive = {law(first): first}
        for each in others:
            alike = each.equations.stochastic == first.equations.stochastic
            if alike and each.fit.data_nats < first.fit.data_nats + _WORSE_NATS:
                alive.setdefault(law(each), each)
        return list(alive.values())[: bench.most_rivals]

    rivals = living(selected, sorted(scored, key=lambda s: (s.total_nats, s.program)))
    if twins:
        first, *others = (up_to_date(scorer, each) for each in rivals)
        rivals = living(first, [*twins, *others])
    nats = np.array([each.total_nats for each in rivals])
    code = np.exp(nats.min() - nats)
    return rivals, (code / code.sum() + 1 / len(rivals)) / 2
