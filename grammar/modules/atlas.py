"""The atlas lift: boundaries between charts, what differs across them, and maps on overlaps.

A constant is shared by all charts unless a term says otherwise, so sharing is the shorter code.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from discover.grammar.constants import Constant
from discover.grammar.expr import TIME, Expr, step
from discover.grammar.model import marked
from discover.grammar.module import Kind, Lift, Socket, module
from discover.grammar.modules import instrument
from discover.grammar.operators import log, maximum, sqrt
from discover.grammar.program import Program, Role, Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of, variable

BOUNDARIES = (0, 1, 2)
SIDES = (1, -1)
SMALLEST = 0.08
"""The least share of the rows in a chart over time. Fewer are a disturbance, not a law."""
_EDGE = 0.02
"""The width of a boundary, as a share of the time scale or of its variable's spread."""
_CONTACT = 200.0
"""An impact is a spring that is this much faster than the motion."""
_CHART = {"offered": False, "lift": Lift.CHART}


def _steepness(size: float) -> float:
    return float(f"{1 / size:.0e}")


@module(Kind.FRAME, BOUNDARIES, **_CHART)
def era(system: System, c: Constants, boundary: int) -> None:
    """time at which a chart begins"""
    edge = c.within("boundary", TIME)
    least, most = np.quantile(system.scales.samples[TIME], [SMALLEST, 1 - SMALLEST]).tolist()
    system.constants[edge] = replace(system.constants[edge], least=least, most=most)
    system.edges[boundary] = step(TIME - edge, _steepness(_EDGE * system.scales.time))
    system.statement.append(f"chart {boundary + 2}: t > {marked(edge.label)}")


@module(Kind.FRAME, BOUNDARIES, Socket.VARIABLE, **_CHART)
def zone(system: System, c: Constants, boundary: int, index: int) -> None:
    """value at which a chart begins"""
    x = variable(index)
    edge, spread = c.within("boundary", x), system.magnitude(x, about_mean=True)
    system.edges[boundary] = step(
        x - edge, _steepness(_EDGE * spread / (4 if x.op == "input" else 1))
    )
    system.statement.append(f"chart {boundary + 2}: {marked(index)} > {marked(edge.label)}")


@module(Kind.FRAME, BOUNDARIES, targeted=True, **_CHART)
def differs(system: System, c: Constants, boundary: int, target: Term) -> None:
    """a constant with a value of its own in one chart"""

    def vary(constant: Constant, value: Expr) -> Expr:
        own = replace(
            constant, key=c.key(constant.name), name=f"{constant.name}_{boundary + 2}",
            meaning=f"{constant.meaning} in chart {boundary + 2}",
        )  # fmt: skip
        return value + (system.declare(own) - value) * system.edges[boundary]

    system.variations[str(target)].append(vary)


@module(Kind.FRAME, BOUNDARIES, SIDES, targeted=True, **_CHART)
def only(system: System, c: Constants, boundary: int, side: int, target: Term) -> None:
    """a term that acts on one side of a boundary"""

    def vary(constant: Constant, value: Expr) -> Expr:
        edge = system.edges[boundary]
        return value * (edge if SIDES[side] > 0 else 1 - edge)

    system.variations[str(target)].append(vary)


def _depth(system: System, c: Constants, slot: int, side: int, what: str = "") -> Expr:
    """How far the body is beyond a boundary."""
    x, sign = value_of(slot).leaf, SIDES[side]
    edge = c.within("boundary", x, starts=(0.8 * sign, 0.2 * sign))
    system.statement.append(
        f"chart: {marked(value_of(slot))} {'><'[side]} {marked(edge.label)}{what}"
    )
    return x - edge if sign > 0 else edge - x


@module(Kind.ENERGY, Socket.POSITION, SIDES, **_CHART)
def stop(system: System, c: Constants, slot: int, side: int) -> None:
    """elastic stop"""
    depth = maximum(_depth(system, c, slot, side), 0)
    stiffness = system.push(c.coefficient("k_stop"), {slot: -SIDES[side] * depth})
    system.potential += system.masses[slot] * stiffness * depth**2 / 2


def _contact(system: System, c: Constants, slot: int, side: int, duration: Expr | None) -> None:
    """A stiff, damped spring that gives back a share of the velocity, and never more."""
    said = f", where the velocity turns into -{marked(c.key('restitution'))} times itself"
    said += f" within {marked(duration.label)}" if duration else ""
    depth, leaf = _depth(system, c, slot, side, said), c.fraction("restitution", 0.8)
    rate = math.pi / duration if duration else _steepness(system.scales.time / _CONTACT)
    damping = -log(leaf) / sqrt(math.pi**2 + log(leaf) ** 2)  # gives that ratio in half a swing
    inside = step(depth, _steepness(0.1 * system.scales.size(value_of(slot)) / _CONTACT))
    system.contacts[slot] -= SIDES[side] * rate**2 * maximum(depth, 0)
    system.potential += system.masses[slot] * rate**2 * maximum(depth, 0) ** 2 / 2
    system.contacts[slot] -= 2 * rate * damping * inside * system.coordinate(slot).v


@module(Kind.PORT, Socket.POSITION, SIDES, **_CHART)
def impact(system: System, c: Constants, slot: int, side: int) -> None:
    """hard impact"""
    _contact(system, c, slot, side, None)


@module(Kind.PORT, Socket.POSITION, SIDES, **_CHART)
def bounce(system: System, c: Constants, slot: int, side: int) -> None:
    """impact that takes time"""
    _contact(system, c, slot, side, c.sized("contact", 0.3 * system.scales.time, TIME))


def _map(system: System, c: Constants, channel: int, slot: int, name: str, where: str) -> Expr:
    own, read = value_of(channel), value_of(slot)
    ratio = system.scales.size(own) / system.scales.size(read)
    gain = c.signed(f"gain{name}", ratio, own.leaf / read.leaf, (1.0,))
    offset = c.within(f"zero{name}", own.leaf)
    line = f"{marked(own)} = {marked(gain.label)}*{marked(read)} + {marked(offset.label)}"
    system.statement.append(line + where)
    return gain * read.leaf + offset


@module(Kind.FRAME, Socket.CHANNEL, Socket.MOVING, offered=False)
def reads(system: System, c: Constants, channel: int, slot: int) -> None:
    """another instrument on the same state"""
    system.readings[channel] = _map(system, c, channel, slot, "", "")


@module(Kind.FRAME, Socket.CHANNEL, Socket.CHANNEL, ordered=True, offered=False, lift=Lift.GLUING)
def overlap(system: System, c: Constants, channel: int, beside: int) -> None:
    """a map that holds on one overlap only"""
    slot = next(t.site[1] for t in system.program.using(reads) if t.site[0] == channel)
    where = f", beside {marked(value_of(beside))}"
    system.overlaps[channel] = beside, _map(system, c, channel, slot, "_overlap", where)


def idle(program: Program, loose: Collection[Term]) -> list[Term]:
    """Boundaries that nothing crosses, and terms whose boundary or instrument is gone."""
    edges: dict[int, Term] = {}
    readers: dict[int, Term] = {}
    overlaps: dict[int, Term] = {}
    crossing = program.using(differs, only)
    for term in program.terms:
        if term.module in (era.name, zone.name):
            edges.setdefault(term.site[0], term)
        elif term.module == overlap.name:
            overlaps.setdefault(term.site[0], term)
        elif term.module == reads.name and program.slots[term.site[0]].role is Role.STILL:
            readers.setdefault(term.site[0], term)
    used = {term.site[0] for term in crossing if term not in loose}
    kept = {t for i, t in edges.items() if i in used} | {t for t in crossing if t.site[0] in edges}
    kept |= {*readers.values(), *(t for i, t in overlaps.items() if i in readers)}
    unused = [t for t in program.using(era, zone, differs, only, reads, overlap) if t not in kept]
    return unused + [t for t in program.using(*instrument.PROCESS_NOISES) if t.site[0] in readers]


MODULES = (differs, era, zone, only, reads, overlap, stop, impact, bounce)
