"""The terms of many objects, among themselves and with fields."""

from collections.abc import Callable

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.fields import calculus
from discover.grammar.fields.calculus import deposit, gather, other, over_pairs, own
from discover.grammar.fields.modules import Declared, Pick, module, only_if, pushing
from discover.grammar.fields.system import FieldModel, Use
from discover.grammar.module import Kind
from discover.grammar.operators import cos

_F, _V, _ENERGY = Pick.FIELD, Pick.VARIABLE, Kind.ENERGY
_COUPLING = {"coupling": True, "on_objects": True}
_EXPONENTS = (2.5, 1.0, 0.3, -0.5, -2.0, -4.0, -6.0, 5.0)


@module(_ENERGY, _V, _F, coefficient="e", two_sided=True, exchange=True, **_COUPLING)
def electric(model: FieldModel, use: Use, v: Expr, f: Expr) -> None:
    """exchange between {v0} and {f1}

    One coefficient gives the force and the current, so no work is lost.
    """
    k, places = use.k(), model.places(use)
    model.push(use, v, k * use.charge * gather(model.variation(f), places) / model.mass)
    model.push(use, f, -k * deposit(use.charge * model.pushed(v), places))


def _turn(model: FieldModel, use: Use, v: Expr, w: Expr, rate: Expr) -> None:
    model.push(use, v, rate / model.heaviness * model.pushed(w))
    model.push(use, w, -rate / model.heaviness * model.pushed(v))


@module(_ENERGY, _V, _V, _F, Pick.SLOPE, coefficient="beta", **_COUPLING)
def magnetic(model: FieldModel, use: Use, v: Expr, w: Expr, f: Expr, axis: str) -> None:
    """turning of {v0} and {v1} by {f2}"""
    _turn(model, use, v, w, use.k() * use.charge * gather(f, model.places(use), axis))


@module(_ENERGY, _V, _V, coefficient="omega_c", **_COUPLING)
def rotation(model: FieldModel, use: Use, v: Expr, w: Expr) -> None:
    """uniform turning of {v0} and {v1}"""
    _turn(model, use, v, w, use.k() * use.charge)


@module(_ENERGY, coefficient="kappa", **_COUPLING)
def poisson(model: FieldModel, use: Use) -> None:
    """smoothed Coulomb energy of pairs"""
    k, places = use.k(), model.places(use)
    level = gather(calculus.potential(deposit(use.charge, places)), places)
    model.potentials.append((-model.unit_mass * k * use.charge * level, True))


@module(_ENERGY, _F, two_sided=True, **_COUPLING)
def potential(model: FieldModel, use: Use, f: Expr) -> None:
    """{f0} as the objects' potential"""
    k, places = use.k(), model.places(use)
    model.potentials.append((k * use.charge * gather(f, places), False))
    model.sources[f] += k * deposit(use.charge, places)


def _bind(model: FieldModel, use: Use, x: Expr, shape: Expr) -> None:
    if x not in model.velocities:
        raise DiscoverError("it has a force on something that is no position")
    model.potentials.append((model.mass * use.k() * use.charge * shape, False))


@module(_ENERGY, _V, on_objects=True)
def trap(model: FieldModel, use: Use, x: Expr) -> None:
    """trap in {v0}"""
    _bind(model, use, x, x**2 / 2)


@module(_ENERGY, _V, on_objects=True)
def slope(model: FieldModel, use: Use, x: Expr) -> None:
    """constant force along {v0}"""
    _bind(model, use, x, x)


def _pair(name: str, shape: Callable[[Use, Expr], Expr]) -> Declared:
    def assemble(model: FieldModel, use: Use, consecutive: bool) -> None:
        k, charges = use.k(), own(use.charge) * other(use.charge)
        total = over_pairs(charges * shape(use, model.distance), consecutive)
        model.potentials.append((model.unit_mass * k * total, True))

    meaning = f"{name} energy of pairs"
    return Declared(f"pair_{name}", _ENERGY, meaning, ((False, True),), assemble, _COUPLING)


def _power(use: Use, r: Expr) -> Expr:
    n = use.inner("n", "exponent of the", starts=_EXPONENTS)
    return r**n / n


PAIRS = (
    _pair("spring", lambda use, r: r**2 / 2),
    _pair("inverse", lambda use, r: -1 / r),
    _pair("quartic", lambda use, r: r**4 / 4),
    _pair("power", _power),
    _pair("cosine", lambda use, r: 1 - cos(r)),
)


@pushing(Kind.PORT, _V, coefficient="gamma", on_objects=True)
def friction(model: FieldModel, use: Use, v: Expr) -> Expr:
    """friction on {v0}"""
    return -model.pushed(v)


@pushing(Kind.DRIVE, _V, Pick.INPUT, coefficient="F", on_objects=True)
def push(model: FieldModel, use: Use, v: Expr, source: Expr) -> Expr:
    """force from an input on {v0}"""
    only_if(source.op != "forcing")
    return source


@module(Kind.RATE, _V, Pick.ANY_VARIABLE, on_objects=True)
def gain(model: FieldModel, use: Use, v: Expr, w: Expr) -> None:
    """{v1} in {v0}'"""
    model.push(use, v, use.k() * use.charge * w)


ENERGIES = (electric, magnetic, rotation, poisson, trap)
RARER_ENERGIES = (potential, slope, *PAIRS)
OTHERS = (friction, push, gain)
