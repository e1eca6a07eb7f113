"""Built-in energies, ports and drives. Within a kind, earlier modules have shorter codes."""

import math

from discover.grammar.expr import Expr
from discover.grammar.module import Kind, Socket, drive, energy, module, port
from discover.grammar.operators import cos, sin, switch
from discover.grammar.system import Constants, Coordinate, System
from discover.grammar.variables import value_of

STICKING_SPEED = 0.005
"""The fraction of the typical speed within which dry friction changes sign."""


@energy("k")
def spring(c: Constants, x: Coordinate) -> Expr:
    """linear spring"""
    return x.q**2 / 2


@energy("k")
def sine(c: Constants, x: Coordinate) -> Expr:
    """sine force"""
    a = c.wavenumber("a", x.q, starts=(0.5, 0.2, 1.0, 2.0))
    return -cos(a * x.q) / a / a


@energy("k3")
def cubic_spring(c: Constants, x: Coordinate) -> Expr:
    """cubic spring"""
    return x.q**4 / 4


@energy("k", special_case=("sine", {"a": 1.0}))
def pendulum(c: Constants, x: Coordinate) -> Expr:
    """pendulum, in radians"""
    return -cos(x.q)


@energy("k2")
def quadratic_spring(c: Constants, x: Coordinate) -> Expr:
    """quadratic spring"""
    return x.q**3 / 3


@energy("g")
def weight(c: Constants, x: Coordinate) -> Expr:
    """constant force"""
    return x.q


@energy("kappa", bodies=2)
def link(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """spring between two bodies"""
    return (x.q - y.q) ** 2 / 2


@energy("k", special_case=("sine", {"a": math.pi / 180}))
def pendulum_degrees(c: Constants, x: Coordinate) -> Expr:
    """pendulum, in degrees"""
    return -cos(x.q * (math.pi / 180)) * (180 / math.pi) ** 2


@energy("k5")
def quintic_spring(c: Constants, x: Coordinate) -> Expr:
    """quintic spring"""
    return x.q**6 / 6


@energy("kappa", bodies=2)
def bilinear(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """bilinear coupling"""
    return x.q * y.q


@energy("kappa3", bodies=2)
def cubic_link(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """cubic spring between two bodies"""
    return (x.q - y.q) ** 4 / 4


@energy("kappa", bodies=2)
def sine_link(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """sine coupling"""
    a = c.wavenumber("a", x.q - y.q, starts=(0.5, 1.0, 2.0))
    return -cos(a * (x.q - y.q)) / a / a


@energy("kappa", bodies=2, ordered=True)
def parametric(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """stiffness that changes with another position"""
    return x.q**2 * y.q


@energy("kappa", bodies=2)
def biquadratic(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """coupling of two squared positions"""
    return x.q**2 * y.q**2 / 2


def _swing(system: System, c: Constants, i: int, j: int, wavenumber: Expr | float) -> None:
    """The kinetic energy μ cos(a (q_i - q_j)) v_i v_j of one arm hung from another."""
    ratio = value_of(i).leaf / value_of(j).leaf
    size = 0.5 * system.scales.size(value_of(i)) / system.scales.size(value_of(j))
    strength = c.signed("mu", size, ratio, starts=(1.0, -1.0, 0.2))
    angle = system.coordinate(i).q - system.coordinate(j).q
    system.inertia.append((i, j, strength * cos(wavenumber * angle)))


@module(Kind.ENERGY, Socket.POSITION, Socket.POSITION)
def linkage(system: System, c: Constants, i: int, j: int) -> None:
    """inertial coupling"""
    angle = system.coordinate(i).q - system.coordinate(j).q
    _swing(system, c, i, j, c.wavenumber("a", angle, starts=(0.7, 0.25)))


@module(Kind.ENERGY, Socket.POSITION, Socket.POSITION, special_case=("linkage", {"a": 1.0}))
def hinge(system: System, c: Constants, i: int, j: int) -> None:
    """inertial coupling of two arms, in radians"""
    _swing(system, c, i, j, 1.0)


@module(Kind.ENERGY, Socket.POSITION, Socket.POSITION, ordered=True)
def reach(system: System, c: Constants, i: int, j: int) -> None:
    """mass that grows with another position"""
    q = system.coordinate(j).q
    growth = c.signed("mu", c.typical(q) ** -2, q**-2, starts=(0.0,))
    system.inertia.append((i, i, system.masses[i] * growth * q**2 / 2))


@module(Kind.ENERGY, Socket.POSITION)
def bead(system: System, c: Constants, i: int) -> None:
    """mass that grows with the displacement"""
    reach.build(system, c, i, i)


@port("c")
def viscous(c: Constants, x: Coordinate) -> Expr:
    """linear damping"""
    return x.v


@port("c2")
def drag(c: Constants, x: Coordinate) -> Expr:
    """quadratic drag"""
    return x.v * abs(x.v)


def coulomb_sign(c: Constants, v: Expr) -> Expr:
    return switch(v * float(f"{1 / (STICKING_SPEED * c.typical(v)):.0e}"))


@port("mu")
def coulomb(c: Constants, x: Coordinate) -> Expr:
    """Coulomb friction"""
    return coulomb_sign(c, x.v)


@port("gamma", bodies=2)
def dashpot(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """damper between two bodies"""
    return x.v - y.v


@drive(inputs=1)
def forcing(c: Constants, x: Coordinate, u: Expr) -> Expr:
    """force from an input"""
    return u


@drive(("Fc", "Fs"))
def periodic(c: Constants, x: Coordinate) -> tuple[Expr, Expr]:
    """periodic drive"""
    phase = c.frequency("omega") * c.time
    return cos(phase), sin(phase)


MODULES = (
    spring, sine, cubic_spring, pendulum, quadratic_spring, weight, link, pendulum_degrees,
    quintic_spring, bilinear, cubic_link, sine_link, parametric, biquadratic, linkage, hinge,
    reach, bead,
    viscous, drag, coulomb, dashpot, forcing, periodic,
)  # fmt: skip
