"""Words for the parts of a law that suit what it does. Only a thing that swings has springs."""

import re

from discover.evaluators.results import Scored
from discover.grammar.scales import Scales
from discover.present.linear import steady_of

_SWINGING = 0.7
"""The damping ratio above which a step's response hardly overshoots."""
_PLAIN = {
    "linear spring": "pull towards the rest level",
    "spring between two bodies": "coupling of two variables",
    "damper between two bodies": "coupling of two rates",
    "force from an input": "effect of an input",
    "force from a delayed input": "effect of a delayed input",
    "constant force": "constant term",
    "sine force": "sine term",
    "rest position": "rest level",
    "spring": "pull",
}
_MECHANICAL = re.compile("|".join(_PLAIN))


def swings(scored: Scored, scales: Scales) -> bool:
    """Whether it has a body, and does not merely creep to rest."""
    if not scored.equations.velocities:
        return False
    near = steady_of(scored, scales).operating
    if near is None or not near.poles.all():
        return True
    return any(-pole.real < _SWINGING * abs(pole) for pole in near.poles)


def worded(meaning: str, scored: Scored, scales: Scales) -> str:
    """A module's words for a part of this program."""
    if not (scored.equations.states and _MECHANICAL.search(meaning)) or swings(scored, scales):
        return meaning
    return _MECHANICAL.sub(lambda found: _PLAIN[found[0]], meaning)
