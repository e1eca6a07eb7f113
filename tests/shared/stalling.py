"""What a proposer sees when a search has stalled."""

import numpy as np
from support import body, dataset, swing

from discover.evaluators.preparation.survey import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.search.attempt import attempt
from discover.search.records import Proposal, View


def fitted(scorer, proposal):
    return attempt(scorer, proposal, 0, np.inf, lambda: True).scored


def last_chance(force, rows, start, metre=1.0, second=1.0, damping=0.05):
    """A search that has got as far as a damped spring with process noise."""
    times, language = 0.05 * np.arange(rows), Language(1, 0)
    x = swing(times, 0, damping, (start, 0), lambda t, x, v: force(x), rtol=1e-10, atol=1e-12)[0]
    x = x + 0.002 * np.random.default_rng(0).standard_normal(rows)
    data = dataset(times * second, x * metre)
    scorer = SeriesScorer(language, data, survey(language, data))
    program = body("spring", "viscous", "process_noise")
    parent = fitted(scorer, Proposal(program, hints=({"spring(0)/k": 2 / second**2},)))
    return View(scorer, [], [parent], [], True, lambda: True)
