"""Energies that hold a formula in one position. Only a proposer can write the formula."""

from discover.grammar.expr import Expr, derivative
from discover.grammar.module import Kind, Socket, module
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of


def _store(system: System, c: Constants, slot: int, shape: Expr, name: str, signed: bool) -> None:
    force = -derivative(shape, value_of(slot).leaf)
    strength = system.push(c.coefficient(name, nonnegative=not signed), {slot: force})
    system.potential += system.masses[slot] * strength * shape


@module(Kind.ENERGY, Socket.POSITION, free_form=True)
def potential(system: System, c: Constants, slot: int, shape: Expr) -> None:
    """potential energy"""
    _store(system, c, slot, shape, "U", signed=True)


@module(Kind.ENERGY, Socket.POSITION, free_form=True)
def learned(system: System, c: Constants, slot: int, correction: Expr) -> None:
    """learned energy"""
    # A bounded correction is flat far from the data. The positive stiffness confines the motion.
    _store(system, c, slot, system.coordinate(slot).q ** 2 / 2, "k", signed=False)
    _store(system, c, slot, correction, "w", signed=True)


MODULES = (potential, learned)
