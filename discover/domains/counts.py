"""Counts of outcomes, by preparation and measurement."""

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.outcomes import OutcomeScorer
from discover.grammar.modules.menu import outcome_modules
from discover.present.canvas import panels, picture
from discover.present.fitted import FittedLaw
from discover.search.propose.special.outcomes import propose


def _pictures(law: FittedLaw, scorer: OutcomeScorer) -> Shown:
    counts = scorer.tally(scorer.dataset)
    chances = scorer.chances(law.scored.program, law.scored.fit.values)
    figure, (row,) = panels(1, 2, 2.8)
    shares = counts / counts.sum(axis=2, keepdims=True)
    for axes, values, title in ((row[0], shares, "counted"), (row[1], chances, "predicted")):
        shown = axes.imshow(values[..., 0], vmin=0, vmax=1, aspect="auto")
        axes.set(title=title, xlabel="measurement")
    row[0].set_ylabel("preparation")
    figure.colorbar(shown, ax=row[1])
    yield (
        picture(figure, wide=True),
        "The share of the first outcome. Blank cells are sealed or were not measured.",
    )


DOMAIN = Domain(
    "counts", lambda data: outcome_modules(), OutcomeScorer, [propose],
    pictures=_pictures, listed=outcome_modules(),
)  # fmt: skip
