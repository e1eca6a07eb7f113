"""Too little excitation of the law as a whole: a candidate that agrees only along the record."""

from collections.abc import Iterator

import numpy as np

from discover.audit.alarms.alarm import Case, brief, listed
from discover.audit.alarms.candidates import is_contender, near_rivals
from discover.audit.alarms.motion import visited
from discover.audit.alarms.trips import around
from discover.grammar.model import Leaves, table

_POINTS = 400
_MARGIN = 0.5
"""States count as near the data up to this share of their range beyond it."""
_SHARE_OF_STATES = 0.25
_APART = 0.25
"""Two laws part ways if that share of those states have rates this far apart, by typical rates."""


def coverage(case: Case) -> Iterator[str]:
    selected, random = case.selected, np.random.default_rng(0)
    if len(selected.program.slots) > case.scorer.language.channels or selected.equations.hidden:
        return  # two programs need not mean the same by a hidden variable
    states, seen = selected.equations.states, visited(case.scorer, selected)
    points: Leaves = {
        leaf: random.choice(x, _POINTS) for leaf, x in seen.items() if isinstance(x, np.ndarray)
    }
    points |= {i.leaf: around(np.asarray(seen[i.leaf]), _MARGIN, _POINTS, random) for i in states}
    own = table(selected.equations.rates, seen | points)
    typical = np.nanquantile(np.abs(own), 1 - _SHARE_OF_STATES, axis=1)[:, None]
    for rival in near_rivals(case):
        if rival.equations.states != states or rival.equations.family == "none":
            continue
        if rival.equations.drifts and selected.equations.stochastic:
            continue  # it books the same randomness under the sensor, wherever a run starts
        if not is_contender(case, rival):
            continue
        other = table(rival.equations.rates, rival.equations.at(rival.fit.values) | points)
        apart = np.nan_to_num(np.abs(other - own) / typical, nan=0.0, posinf=0.0)
        worst = apart.max(axis=0)
        if np.quantile(worst, 1 - _SHARE_OF_STATES) > _APART:
            place = np.argsort(worst)[-int(_SHARE_OF_STATES * _POINTS) // 2]
            row, name = int(apart[:, place].argmax()), case.names.variable
            where = [f"{name(i)} = {np.asarray(points[i.leaf])[place]:.3g}" for i in states]
            change = brief(case.names.change(rival))
            yield (
                f"The record visits too few states to tell the law from another "
                f"({change}): at {listed(where)}, they give {name(states[row])}' "
                f"= {own[row, place]:.3g} and {other[row, place]:.3g}. Record a run from there."
            )
            return
