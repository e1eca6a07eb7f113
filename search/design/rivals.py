"""The programs that an experiment should tell apart, and their weights.

Code weights collapse onto one program long before the data has tested its extensions. So half of
the weight is shared evenly among all that are still alive.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.knowledge import Scope
from discover.grammar.module import Kind
from discover.grammar.program import Term
from discover.search.attempt import attempt, up_to_date
from discover.search.propose.lifts import factored
from discover.search.records import Proposal

_MOST = 12
_MOST_DEAR = 6
_WORSE_NATS = 12.0
"""A program is alive unless it fits the data worse by more than this, however long its code."""


def _unexercised(scorer: Scorer, selected: Scored, context: int) -> Iterator[Proposal | None]:
    """The ways in which a context that has had one value might multiply the law's terms."""
    if isinstance(scorer, SeriesScorer):
        place = len(scorer.dataset.inputs) + context
        for target in scorer.language.law(selected.program)[:4]:
            yield factored(scorer, selected, Term("times", (place, 0), (target,)))
    elif scorer.dataset.layout == "fields":
        from discover.evaluators.fields.model import FieldModel

        anatomy = FieldModel(scorer.setting, selected.program)  # type: ignore[attr-defined]
        value = float(scorer.dataset.settings(scorer.dataset.context[context].name)[0])
        targets, each = (
            anatomy.scope(Scope.COUPLING, context),
            scorer.dataset.context[context].shape,
        )
        for way, power in ((0, 1), (2, 2)) if value else ():
            hint = {
                key: selected.fit.values[key]
                / value ** (power * (1 + bool(each and t.module.startswith(("pair", "poisson")))))
                for t in targets
                for key in anatomy.linear(t)
            }
            terms = [Term("times", (context, way), (target,)) for target in targets]
            yield Proposal(selected.program.edited(add=terms), selected, (hint,))


def live_rivals(
    scorer: Scorer, selected: Scored, scored: Sequence[Scored], varied: Sequence[str]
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
            proposals = filter(None, _unexercised(scorer, selected, place))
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
        return list(alive.values())[: _MOST if isinstance(scorer, SeriesScorer) else _MOST_DEAR]

    rivals = living(selected, sorted(scored, key=lambda s: (s.total_nats, s.program)))
    if twins:
        first, *others = (up_to_date(scorer, each) for each in rivals)
        rivals = living(first, [*twins, *others])
    nats = np.array([each.total_nats for each in rivals])
    code = np.exp(nats.min() - nats)
    return rivals, (code / code.sum() + 1 / len(rivals)) / 2
