"""Products of factors that are an energy's force or a loss, and so are no active force."""

from collections.abc import Callable

from discover.grammar.expr import Expr, derivative
from discover.grammar.module import Kind, Socket, module
from discover.grammar.modules import rates
from discover.grammar.operators import atan, cos, exp, log, sin
from discover.grammar.program import Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import value_of, velocity_of

Slope = Callable[[Expr], Expr]
_INTEGRALS: dict[tuple[str, ...], Callable[[Expr, Expr, Slope], Expr]] = {
    ("cos_of",): lambda f, q, d: sin(q),
    ("cos_of", "sin_of"): lambda f, q, d: sin(q) ** 2 / 2,
    ("wave",): lambda f, q, d: -cos(f.args[0]) / d(f.args[0]),
    ("exponential",): lambda f, q, d: f / d(f.args[0]),
    ("hyperbolic",): lambda f, q, d: log(exp(f.args[0]) + exp(-f.args[0])) / d(f.args[0]),
    ("magnitude",): lambda f, q, d: q * f / 2,
    ("linear", "magnitude"): lambda f, q, d: q * f / 3,
    ("magnitude", "square"): lambda f, q, d: q * f / 4,
    ("fourth",): lambda f, q, d: q * f / 5,
    ("root",): lambda f, q, d: q * f / 1.5,
    ("power",): lambda f, q, d: q * f / (f.args[1] + 1),
    ("reciprocal",): lambda f, q, d: log(abs(q)),
    ("logarithm",): lambda f, q, d: q * (f - 1),
    ("saturation",): lambda f, q, d: log(abs(f.args[1])),
    ("lorentzian",): lambda f, q, d: atan(q / _width(f)) / _width(f),
    ("linear", "lorentzian"): lambda f, q, d: log(f.args[1].args[1]) / 2,
}
"""By the names of the factors: from their product f, the displacement q and the derivative."""
_ODD = {m.name for m in (rates.linear, rates.cube, rates.fifth, rates.hyperbolic)}
_NEVER_NEGATIVE = {
    m.name
    for m in (
        rates.square, rates.fourth, rates.magnitude, rates.lorentzian, rates.exponential,
        rates.sigmoid, rates.hill, rates.root, rates.power, rates.excess,
    )
}  # fmt: skip


def _width(lorentzian: Expr) -> Expr:
    return next(lorentzian.args[1].leaves())


def _names(term: Term) -> tuple[str, ...]:
    return tuple(factor.module for factor in term.factors)


def is_conservative(term: Term) -> bool:
    """Whether its product is a function of the body's position with an integral in closed form."""
    own = (value_of(term.site[0]),)
    return _names(term) in _INTEGRALS and all(factor.site == own for factor in term.factors)


def opposes_motion(term: Term) -> bool:
    """Whether its product always has the sign of the body's velocity."""
    signed = [factor for factor in term.factors if factor.module not in _NEVER_NEGATIVE]
    return [(f.module in _ODD, f.site) for f in signed] == [(True, (velocity_of(term.site[0]),))]


@module(Kind.ENERGY, Socket.POSITION, offered=False, takes=is_conservative)
def conservative(system: System, c: Constants, slot: int, product: Expr) -> None:
    """conservative force"""
    coefficient, x = c.coefficient("k"), value_of(slot).leaf
    term = next(term for term in system.program.terms if str(term) == coefficient.term)
    energy = _INTEGRALS[_names(term)](
        product, system.coordinate(slot).q, lambda e: derivative(e, x)
    )
    system.potential += system.masses[slot] * system.push(coefficient, {slot: -product}) * energy


@module(Kind.PORT, Socket.POSITION, offered=False, latent=True, takes=opposes_motion)
def friction(system: System, c: Constants, slot: int, product: Expr) -> None:
    """nonlinear friction"""
    system.push(c.coefficient("c", nonnegative=True), {slot: -product})


MODULES = (conservative, friction)
