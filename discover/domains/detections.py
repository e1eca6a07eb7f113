"""Unlabelled detections of objects that come and go."""

import numpy as np

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.detections import DetectionScorer
from discover.grammar.modules.menu import swarm_modules
from discover.present.canvas import DATA, FAINT, LAW, grid, label, picture
from discover.present.fitted import FittedLaw
from discover.search.propose.special.detections import propose


def _pictures(law: FittedLaw, scorer: DetectionScorer) -> Shown:
    run, (number, first, *_) = scorer.dataset.runs[0], scorer.dataset.observed
    figure, (upper, lower) = grid(2.4, 1.4)
    places, counts = run.observed[first.name], run.observed[number.name]
    rows, columns = np.nonzero(np.arange(places.shape[1]) < counts[:, None])
    upper.plot(run.times[rows], places[rows, columns], ".", ms=2, color=DATA)
    lower.plot(run.times, counts, ".", ms=3, color=FAINT)
    frames = scorer.frames(scorer.dataset)[0]
    tracked = scorer.tracked(law.scored.program, law.scored.fit.values, frames)
    lower.plot(run.times, tracked[:, 1], color=LAW)
    upper.set_ylabel(label(first.name))
    lower.set(xlabel="t", ylabel="number")
    yield (
        picture(figure, wide=True),
        "The detections of the first run, and below their number "
        "beside the objects that the law counts.",
    )


DOMAIN = Domain(
    "detections", lambda data: swarm_modules(len(data.observed) - 1), DetectionScorer, [propose],
    pictures=_pictures, listed=swarm_modules(1),
)  # fmt: skip
