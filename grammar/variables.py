"""Typed references to the states and inputs of a program."""

from functools import cache

from discover.grammar.expr import Expr


class Variable(int):
    """A state or an input, as the one number that a term's site and a study file hold.

    The number is 2 slot for a slot's value, 2 slot + 1 for its velocity, and -1 - j for input j.
    """

    __slots__ = ()

    @property
    def is_input(self) -> bool:
        return self < 0

    @property
    def is_value(self) -> bool:
        return self >= 0 and self % 2 == 0

    @property
    def is_velocity(self) -> bool:
        return self >= 0 and self % 2 == 1

    @property
    def slot(self) -> int:
        """Of a state."""
        return self // 2

    @property
    def column(self) -> int:
        """Of an input: its place among the inputs."""
        return -1 - self

    @property
    def leaf(self) -> Expr:
        return variable(self)


def value_of(slot: int) -> Variable:
    return Variable(2 * slot)


def velocity_of(slot: int) -> Variable:
    return Variable(2 * slot + 1)


def input_of(column: int) -> Variable:
    return Variable(-1 - column)


@cache
def variable(index: int) -> Expr:
    """The leaf of an expression that stands for the `Variable` with this number."""
    own = Variable(index)
    return Expr("input", label=own.column) if own.is_input else Expr("state", label=int(own))


def rate_of(state: Variable) -> Expr:
    return Expr("rate", label=int(state))


def named(symbol: str) -> Expr:
    """A leaf that already has the user's symbol, such as a field's derivative u_xx."""
    return Expr("named", label=symbol)


def zero_of(channel: int) -> Expr:
    """What a channel's sensor adds to every value of one run."""
    return Expr("zero", label=channel)


def nuisance(key: str) -> Expr:
    """The leaf of a `Nuisance`."""
    return Expr("nuisance", label=key)


def presence_of(channel: int) -> Expr:
    """1 in the rows that have a value of the channel, and 0 in the others."""
    return Expr("presence", label=channel)


def beside(channel: int, there: Expr, elsewhere: Expr) -> Expr:
    """One expression in the rows that have a value of the channel, and another in the rest."""
    return presence_of(channel) * there + (1 - presence_of(channel)) * elsewhere
