"""Built-in rate terms and the factors that they multiply. Earlier factors have shorter codes.

A rate term is a coefficient of either sign times a product of factors. On a level it is part of
the first derivative; on a degree of freedom it is an active force, which may do net work. A factor
counts its variable from that variable's offset, unless it is `located`.
"""

import math

from discover.grammar.expr import Expr
from discover.grammar.module import Kind, Socket, factor, module
from discover.grammar.operators import cos, exp, log, maximum, minimum, sin, sqrt, tanh
from discover.grammar.system import Constants, System

POWER = "power"
"""A product holds at most one factor of this group for each variable."""
_SOFTNESS = 1e-6


@module(Kind.RATE, Socket.MOVING)
def rate(system: System, c: Constants, slot: int, product: Expr) -> None:
    """rate"""
    system.push(c.coefficient("r"), {slot: product})


@module(Kind.RATE, Socket.LEVEL, Socket.LEVEL)
def transfer(system: System, c: Constants, first: int, second: int, product: Expr) -> None:
    """transfer"""
    system.push(c.coefficient("r"), {first: -product, second: product})


@module(Kind.DRIVE, Socket.LEVEL, offered=False)
def cycle(system: System, c: Constants, slot: int) -> None:
    """periodic inflow"""
    phase = c.frequency("omega") * c.time
    system.push(c.coefficient("Fc"), {slot: cos(phase)})
    system.push(c.coefficient("Fs"), {slot: sin(phase)})


def _positive(c: Constants, x: Expr) -> Expr:
    """Noise may carry an estimate below zero, where a root or a logarithm has no value."""
    return Expr("positive", (x,), float(f"{_SOFTNESS * c.typical(x):.0e}"))


@factor(group=POWER)
def linear(c: Constants, x: Expr) -> Expr:
    """the variable itself"""
    return x


@factor(group=POWER)
def square(c: Constants, x: Expr) -> Expr:
    """square"""
    return x**2


@factor(group=POWER)
def cube(c: Constants, x: Expr) -> Expr:
    """cube"""
    return x**3


@factor(special_case=("wave", {"a": 1.0, "phase": 0.0}))
def sin_of(c: Constants, x: Expr) -> Expr:
    """sine of an angle in radians"""
    return sin(x)


@factor(special_case=("wave", {"a": 1.0, "phase": math.pi / 2}))
def cos_of(c: Constants, x: Expr) -> Expr:
    """cosine of an angle in radians"""
    return cos(x)


@factor(variables=2, located=True)
def difference(c: Constants, x: Expr, y: Expr) -> Expr:
    """difference of two variables"""
    return x - y


@factor(located=True)
def shifted(c: Constants, x: Expr) -> Expr:
    """distance from a set point"""
    return x - c.within("K", x, starts=(1.5, -1.5, 0.0, 4.0))


@factor(positive=True)
def saturation(c: Constants, x: Expr) -> Expr:
    """saturation"""
    return 1 / (c.like("K", x, starts=(0.6, 0.15, 2.5, 0.03)) + x)


@factor(group=POWER, positive=True)
def root(c: Constants, x: Expr) -> Expr:
    """square root"""
    return sqrt(_positive(c, x))


@factor(group=POWER, positive=True)
def reciprocal(c: Constants, x: Expr) -> Expr:
    """reciprocal"""
    return 1 / x


@factor()
def exponential(c: Constants, x: Expr) -> Expr:
    """exponential"""
    return exp(c.per("a", x, starts=(-1.0, 1.0, -0.4, 0.4, -2.5), signed=True) * x)


@factor()
def lorentzian(c: Constants, x: Expr) -> Expr:
    """second-order saturation"""
    return 1 / (c.like("K", x, starts=(0.7, 0.3, 1.6, 0.1)) ** 2 + x**2)


@factor(positive=True)
def logarithm(c: Constants, x: Expr) -> Expr:
    """logarithm"""
    return log(_positive(c, x) / c.like("K", x, starts=(1.5, 0.2, 8.0)))


@factor(located=True)
def sigmoid(c: Constants, x: Expr) -> Expr:
    """sigmoid"""
    steepness = c.per("a", x, starts=(2.0, -2.0, 0.7, -0.7), signed=True)
    return 1 / (1 + exp(steepness * (x - c.within("K", x, starts=(0.0, -1.2, 1.2)))))


@factor()
def magnitude(c: Constants, x: Expr) -> Expr:
    """absolute value"""
    return abs(x)


@factor(variables=2, located=True)
def sin_difference(c: Constants, x: Expr, y: Expr) -> Expr:
    """sine of a difference of angles in radians"""
    return sin(x - y)


@factor(group=POWER)
def fourth(c: Constants, x: Expr) -> Expr:
    """fourth power"""
    return x**4


@factor(group=POWER)
def fifth(c: Constants, x: Expr) -> Expr:
    """fifth power"""
    return x**5


@factor(located=True)
def wave(c: Constants, x: Expr) -> Expr:
    """sine"""
    wavenumber = c.per("a", x, starts=(1.0, 0.5, 1.7, 3.0))
    return sin(wavenumber * x + c.number("phase", starts=(0.0, 1.6, 0.8, -0.8)))


@factor(group=POWER, positive=True)
def power(c: Constants, x: Expr) -> Expr:
    """power law"""
    unit = float(f"{c.typical(x):.0e}")
    return (_positive(c, x) / unit) ** c.number("n", starts=(1.5, 0.7, 2.5, -0.5, -2.0))


@factor(positive=True)
def hill(c: Constants, x: Expr) -> Expr:
    """Hill function"""
    ratio = _positive(c, x) / c.like("K", x, starts=(1.0, 0.5))
    return 1 / (1 + ratio ** c.number("n", starts=(3.0, -3.0)))


@factor()
def hyperbolic(c: Constants, x: Expr) -> Expr:
    """hyperbolic tangent"""
    return tanh(c.per("a", x, starts=(1.0, 3.0, 0.4)) * x)


@factor(located=True)
def excess(c: Constants, x: Expr) -> Expr:
    """excess over a threshold"""
    return maximum(x - c.within("K", x, starts=(1.0, 0.0, 1.6, -0.8)), 0)


@factor(located=True)
def shortfall(c: Constants, x: Expr) -> Expr:
    """shortfall below a threshold"""
    return minimum(x - c.within("K", x, starts=(-1.0, 0.0, -1.6, 0.8)), 0)


@factor(located=True)
def ceiling(c: Constants, x: Expr) -> Expr:
    """variable clipped from above"""
    return minimum(x, c.within("K", x, starts=(1.0, 0.0)))


POWERS = (linear, square, cube, fourth, fifth)
MODULES = (
    rate, transfer,
    linear, square, shifted, cube, sin_of, cos_of, difference, saturation, root, reciprocal,
    exponential, lorentzian, logarithm, sigmoid, magnitude, sin_difference, fourth, fifth, wave,
    power, hill, hyperbolic, excess, shortfall, ceiling,
)  # fmt: skip
