"""Energies that depend on a body's distance from a centre, in two or three coordinates."""

from discover.grammar.expr import Expr
from discover.grammar.module import energy
from discover.grammar.operators import sqrt
from discover.grammar.system import Constants, Coordinate

_CENTRAL = {"bodies": 2, "one_body": True, "offered": False}


@energy("k", **_CENTRAL)
def central_spring(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """central spring"""
    return (x.q**2 + y.q**2) / 2


@energy("GM", **_CENTRAL)
def kepler(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """inverse-square attraction"""
    return -1 / sqrt(x.q**2 + y.q**2)


@energy("k3", **_CENTRAL)
def central_cubic(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """central cubic spring"""
    return (x.q**2 + y.q**2) ** 2 / 4


def _power(c: Constants, square: Expr) -> Expr:
    n = c.number("n", starts=(0.5, -1.5, 3.0))
    return (square / float(f"{c.typical(square):.0e}")) ** (n / 2) / n


@energy("k", **_CENTRAL)
def central_power(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """central power law"""
    return _power(c, x.q**2 + y.q**2)


@energy("GM", **_CENTRAL)
def squeezed_kepler(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """anisotropic inverse-square attraction"""
    return -1 / sqrt(x.q**2 + c.sized("squeeze", 1.0, (x.q / y.q) ** 2) * y.q**2)


@energy("k", **_CENTRAL)
def squeezed_power(c: Constants, x: Coordinate, y: Coordinate) -> Expr:
    """anisotropic power law"""
    return _power(c, x.q**2 + c.sized("squeeze", 1.0, (x.q / y.q) ** 2) * y.q**2)


_IN_SPACE = _CENTRAL | {"bodies": 3}


@energy("GM", **_IN_SPACE)
def kepler_3d(c: Constants, x: Coordinate, y: Coordinate, z: Coordinate) -> Expr:
    """inverse-square attraction in space"""
    return -1 / sqrt(x.q**2 + y.q**2 + z.q**2)


@energy("k", **_IN_SPACE)
def central_spring_3d(c: Constants, x: Coordinate, y: Coordinate, z: Coordinate) -> Expr:
    """central spring in space"""
    return (x.q**2 + y.q**2 + z.q**2) / 2


@energy("k3", **_IN_SPACE)
def central_cubic_3d(c: Constants, x: Coordinate, y: Coordinate, z: Coordinate) -> Expr:
    """central cubic spring in space"""
    return (x.q**2 + y.q**2 + z.q**2) ** 2 / 4


@energy("k", **_IN_SPACE)
def central_power_3d(c: Constants, x: Coordinate, y: Coordinate, z: Coordinate) -> Expr:
    """central power law in space"""
    return _power(c, x.q**2 + y.q**2 + z.q**2)


BY_DIMENSION = {
    2: (central_spring, kepler, central_cubic, central_power, squeezed_kepler, squeezed_power),
    3: (central_spring_3d, kepler_3d, central_cubic_3d, central_power_3d),
}
MODULES = (*BY_DIMENSION[2], *BY_DIMENSION[3])
