"""A term just as the user wrote it, with the user's own names for its constants."""

from dataclasses import replace

from discover.grammar.constants import Support
from discover.grammar.expr import Expr, derivative
from discover.grammar.module import Kind, Socket, module
from discover.grammar.system import Constants, System


def multipliers(e: Expr) -> list[Expr]:
    """The constants that multiply the whole of `e`, and appear nowhere else in it."""
    found = [leaf for leaf in dict.fromkeys(e.leaves()) if leaf.op == "constant"]
    return [c for c in found if c in factors_of(e) and list(e.leaves()).count(c) == 1]


def factors_of(e: Expr) -> list[Expr]:
    if e.op == "div" and e.args[0].op != "number":
        return [*factors_of(e.args[0]), 1 / e.args[1]]
    return [part for arg in e.args for part in factors_of(arg)] if e.op == "mul" else [e]


@module(Kind.RATE, Socket.MOVING, free_form=True)
def stated(system: System, c: Constants, slot: int, shape: Expr) -> None:
    """as you wrote it"""
    leaf = next(iter(multipliers(shape)), None)
    if leaf is None or system.constants[leaf].linear:
        system.pushes[slot] += shape
    else:  # a multiplier gets its size from the data, and can be started by regression
        own = system.constants.pop(leaf)
        coefficient = replace(own, domain=Support.REAL, linear=True, centre=0.0, starts=(0.0,))
        system.push(coefficient, {slot: derivative(shape, leaf)})
