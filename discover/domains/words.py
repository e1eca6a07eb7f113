"""States before and after words of controls."""

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.words import WordScorer
from discover.grammar.modules.menu import word_modules
from discover.present.canvas import grid, picture
from discover.present.fitted import FittedLaw
from discover.search.propose.special.words import propose


def _pictures(law: FittedLaw, scorer: WordScorer) -> Shown:
    z = scorer.assess(law.scored, scorer.dataset).residuals
    figure, (axes,) = grid(2.0)
    axes.plot(z, ".", ms=3)
    axes.set(xlabel="trials, in the order of their words", ylabel="miss, in standard deviations")
    yield (
        picture(figure, wide=True),
        "How far each state after its word lies from the prediction, a colour for each coordinate.",
    )


DOMAIN = Domain(
    "words", lambda data: word_modules(len(data.inputs[0].labels)), WordScorer, [propose],
    pictures=_pictures, listed=word_modules(1),
)  # fmt: skip
