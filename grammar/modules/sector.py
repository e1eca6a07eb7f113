"""The sector lift on counts: events that change the number of objects, each at a rate.

An event with propensity a that changes a count by n adds n a to its rate and n² a to its variance
in unit time. So the scatter follows from the rates, and needs no constant of its own.
"""

from collections.abc import Mapping

from discover.grammar.expr import ONE, Expr
from discover.grammar.model import marked
from discover.grammar.module import Kind, Lift, Socket, module
from discover.grammar.operators import maximum
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of

_EVENT = {"offered": False, "lift": Lift.SECTOR}


def _event(
    system: System, c: Constants, name: str, ways: Expr, changes: Mapping[int, int], said: str
) -> None:
    effects = {slot: change * ways for slot, change in changes.items()}
    rate = system.push(c.coefficient(name, nonnegative=True), effects)
    for slot, change in changes.items():
        system.diffusion[value_of(slot)] += change**2 * maximum(rate * ways, 0)
        system.counted.add(slot)
    system.statement.append(
        said.format(*(marked(value_of(s)) for s in changes), marked(c.key(name)))
    )


@module(Kind.RATE, Socket.COUNT, **_EVENT)
def death(system: System, c: Constants, slot: int) -> None:
    """death"""
    _event(system, c, "death", value_of(slot).leaf, {slot: -1}, "each of {} dies at the rate {}")


@module(Kind.RATE, Socket.COUNT, **_EVENT)
def birth(system: System, c: Constants, slot: int) -> None:
    """birth"""
    _event(system, c, "birth", ONE, {slot: 1}, "one of {} is born at the rate {}")


@module(Kind.RATE, Socket.COUNT, **_EVENT)
def annihilation(system: System, c: Constants, slot: int) -> None:
    """annihilation of a pair"""
    n, said = value_of(slot).leaf, "each pair of {} vanishes at the rate {}"
    _event(system, c, "annihilation", n * (n - 1) / 2, {slot: -2}, said)


@module(Kind.RATE, Socket.COUNT, **_EVENT)
def division(system: System, c: Constants, slot: int) -> None:
    """division into two"""
    said = "each of {} divides at the rate {}"
    _event(system, c, "division", value_of(slot).leaf, {slot: 1}, said)


@module(Kind.RATE, Socket.COUNT, Socket.COUNT, ordered=True, **_EVENT)
def decay(system: System, c: Constants, first: int, second: int) -> None:
    """decay into another kind"""
    said = "each of {} decays into one of {} at the rate {}"
    _event(system, c, "decay", value_of(first).leaf, {first: -1, second: 1}, said)


@module(Kind.RATE, Socket.COUNT, Socket.COUNT, **_EVENT)
def recombination(system: System, c: Constants, first: int, second: int) -> None:
    """annihilation of one of each kind"""
    ways, said = (
        value_of(first).leaf * value_of(second).leaf,
        "each pair of {} and {} vanishes at {}",
    )
    _event(system, c, "recombination", ways, {first: -1, second: -1}, said)


MODULES = (death, birth, annihilation, division, decay, recombination)
