"""Mass-action reactions. One constant moves every species by its stoichiometry, so a scheme
conserves whatever its reactions do."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from discover.grammar.expr import ONE
from discover.grammar.model import marked
from discover.grammar.module import Kind, Socket, module
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of

NOTHING = -1
"""A site is two reactants and then two products. This fills the places that are not needed."""
_BELOW_ZERO = 0.1
"""In spreads: how far noise may carry a value below the zero."""
SHAPES = tuple(
    (before > 0, before > 1, after > 0, after > 1)
    for before, after in ((1, 1), (1, 0), (2, 2), (2, 1), (1, 2), (0, 1), (2, 0), (0, 2))
)
"""Which places are filled, the commonest reactions first."""


def reactants(site: Sequence[int]) -> list[int]:
    return [slot for slot in site[:2] if slot != NOTHING]


def changes(site: Sequence[int]) -> dict[int, int]:
    """What one event adds to each species that it changes."""
    net = Counter(site[2:])
    net.subtract(site[:2])
    return {slot: count for slot, count in sorted(net.items()) if count and slot != NOTHING}


def is_canonical(site: Sequence[int]) -> bool:
    return site[0] >= site[1] and site[2] >= site[3] and bool(changes(site))


def site_of(before: Sequence[int], net: Mapping[int, int]) -> tuple[int, ...] | None:
    """The reaction of these reactants that changes the species so, if there is one."""
    after = Counter(before)
    after.update(net)
    if min(after.values()) < 0 or after.total() > 2 or len(before) > 2:
        return None
    sides = ([*sorted(side, reverse=True), NOTHING, NOTHING] for side in (before, after.elements()))
    return tuple(slot for side in sides for slot in side[:2])


def _side(slots: Sequence[int]) -> str:
    counts = sorted(Counter(slot for slot in slots if slot != NOTHING).items())
    return " + ".join("2 " * (n > 1) + marked(value_of(slot)) for slot, n in counts) or "nothing"


@module(Kind.RATE, *[Socket.SPECIES] * 4, offered=False, listed=True)
def reaction(system: System, c: Constants, *site: int) -> None:
    """reaction"""
    for slot in reactants(site):  # a sensor's zero lies below its values, as no amount is negative
        if (zero := system.offsets[slot]) in system.constants:
            least = float(system.scales.samples[value_of(slot).leaf].min())
            most = least + _BELOW_ZERO * system.scales.spreads[slot]
            system.constants[zero] = replace(system.constants[zero], most=most)
    ways = math.prod((system.coordinate(slot).q for slot in reactants(site)), start=ONE)
    # The species that varies most sets the prior: a short-lived one says little about the flux.
    effects = sorted(changes(site).items(), key=lambda pair: -system.state_size(value_of(pair[0])))
    system.push(c.coefficient("k", nonnegative=True), {slot: n * ways for slot, n in effects})
    system.statement.append(f"{_side(site[:2])} -> {_side(site[2:])} at {marked(c.key('k'))}")


MODULES = (reaction,)
