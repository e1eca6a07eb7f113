"""The unit of work: fit and score one proposal."""

import math
from collections.abc import Callable

from discover.evaluators.fit import Abandoned
from discover.evaluators.results import Fit, Scored
from discover.evaluators.score import Scorer
from discover.search.records import Proposal, Trial
from discover.search.starts import warm_starts


def attempt(
    scorer: Scorer, proposal: Proposal, round: int, bar_nats: float, wanted: Callable[[], bool]
) -> Trial:
    """The result depends on nothing but the arguments. Raises `Abandoned` when not `wanted`."""
    program, parent = proposal.program, proposal.parent
    equations = scorer.lower(program)
    try:
        starts = warm_starts(scorer, proposal, equations)
        if parent is None and not proposal.fitted:
            starts = [{**s, **scorer.blocks(equations, s, wanted)[-1].values} for s in starts]
        scored = scorer.score(program, equations, starts, bar_nats, wanted)
    except Abandoned:
        raise
    except (ArithmeticError, ValueError) as error:
        failed = Fit({}, {}, math.inf, f"the fit failed: {error}")
        scored = Scored(program, equations, failed, *scorer.code(program, equations))
    if parent is None:
        return Trial(scored, round, None, math.inf)
    return Trial(scored, round, parent.program, parent.total_nats)
