"""Whether a module's constants can be found again in data that it generated."""

from collections.abc import Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.extend.module_checks import Flaw, own_constants
from discover.extend.rig import NOISE, Rig
from discover.grammar.constants import Constant, Support
from discover.grammar.model import Model
from discover.grammar.module import Module
from discover.search.records import Proposal
from discover.search.starts import warm_starts

_STRENGTHS = (0.3, 0.1, 0.03, -0.1)
"""Coefficients to try in turn, as shares of the rig's own forces, until one leaves it bounded."""
_ASIDE = 0.15
"""The true constants lie this far from their first start, so that the fit has to move."""
_DETERMINED = 0.1


def check_recovery(rig: Rig, module: Module) -> str:
    """Fit from each start that a search would use. The rig's own constants are known."""
    term = rig.term(module)
    program = rig.program.edited(add=[term])
    full = rig.lower(program)
    own = own_constants(full, term)
    # A term that the rig has too is the rig's own, and is then fitted in its place.
    free = [c for c in full.constants if c in own or c.domain is Support.NOISE]
    known = {c.key: rig.values.get(c.key, 1.0) for c in full.constants if c not in free}
    equations = full.fixing(known)
    truth, motion = _simulate(rig, equations, own)
    scorer, parent = rig.observe(motion)
    starts = warm_starts(scorer, Proposal(program, parent), full)
    fits = [scorer.score(program, equations, [start]).fit for start in starts]
    fit = min(fits, key=lambda fit: fit.data_nats)
    if not fit.values:
        raise Flaw(f"the fit failed: {fit.failure}")
    miss = float(np.sqrt(np.mean((rig.motion(equations, fit.values) - motion) ** 2)))
    if not miss < NOISE:
        found = ", ".join(f"{c.name} = {fit.values[c.key]:.3g} for {truth[c.key]:.3g}" for c in own)
        raise Flaw(f"the fit ends at {found}; give its constants more starts, or smooth it")
    sizes = {c.key: _size(c, truth[c.key]) for c in own}
    if loose := [c.name for c in own if not fit.errors[c.key] < _DETERMINED * sizes[c.key]]:
        raise Flaw(f"the data do not determine {', '.join(loose)}; is a constant redundant?")
    worst = max(abs(fit.values[key] - truth[key]) / size for key, size in sizes.items())
    if worst > 3 * _DETERMINED:
        return "the motion is recovered, by other constants that give the same term"
    return f"its constants are recovered to {worst:.2%} from simulated data"


def _size(constant: Constant, value: float) -> float:
    """What an error is measured against. A threshold or a phase may well be near zero."""
    signed = constant.domain is Support.REAL and not constant.linear
    return max(abs(value), constant.size * signed)


def _simulate(
    rig: Rig, equations: Model, own: Sequence[Constant]
) -> tuple[dict[str, float], Floats]:
    prior = Prior(own)
    for strength in _STRENGTHS:
        theta = np.where([c.linear for c in own], strength, prior.starts + _ASIDE)
        values = prior.values(np.where(prior.bounded, np.abs(theta), theta))
        truth = rig.values | dict(zip(prior.keys, values.tolist(), strict=True))
        motion = rig.motion(equations, truth)
        if np.abs(motion).max() < 100:
            return truth, motion
    raise Flaw("it runs away, or is too stiff to simulate, even when it is weak")
