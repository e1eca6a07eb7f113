"""A law in another notation: as reactions, a transfer function or a dispersion relation."""

import re
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from discover.evaluators.row_selection import are_amounts
from discover.present.fitted import FittedLaw
from discover.present.linear import Linearisation
from discover.present.notation import SHOWN_DIGITS, arranged, plain

_MOST_ORDER = 8


def reactions(law: FittedLaw) -> tuple[str, ...]:
    """The law as reactions, if every term is a flux and one moves an amount into another.

    Only amounts react, so no column may be negative by more than its noise could make it.
    """
    equations, rates = law.scored.equations, law.symbolic_rates
    if (
        equations.dynamics.lags
        or equations.velocities
        or equations.statement
        or not 1 < len(rates) <= 12
        or not are_amounts(law.result.searched, law.result.outcome.protocol)
    ):
        return ()
    numbers, found, moves = law.notation.numbers(law.scored.fit.values), [], False
    left = dict(rates)
    for constant in (c for c in equations.constants if c.linear):
        symbol = law.notation.symbols[constant.leaf]
        parts = {name: symbol * rate.diff(symbol) for name, rate in rates.items()}
        parts = {name: part for name, part in parts.items() if part != 0}
        if not parts:
            continue
        flux = next(iter(parts.values()))
        factor = flux.xreplace(numbers).as_coeff_Mul()[0] if flux.is_Mul else numbers.get(flux, 0)
        flux = -flux if factor < 0 else flux
        counts = {name: part / flux for name, part in parts.items()}
        if any(count not in (1, -1) for count in counts.values()) or flux.is_Add:
            return ()
        if any(each.is_Add for each in sympy.Mul.make_args(flux)):  # it may flow either way
            return ()
        sides = [[name for name, count in counts.items() if count == way] for way in (-1, 1)]
        moves |= all(sides)
        left = {name: rate.xreplace({symbol: 0}) for name, rate in left.items()}
        speed = plain(arranged(flux, numbers, numeric=True), "none").removeprefix("-")
        found.append(" -> ".join(" + ".join(side) or "nothing" for side in sides) + f" at {speed}")
    return tuple(found) if moves and not any(left.values()) else ()


def _short(formula: Any) -> str:
    formula = sympy.expand(formula)
    rounded = {x: sympy.Float(f"{x:.{SHOWN_DIGITS}g}") for x in formula.atoms(sympy.Float)}
    return plain(formula.xreplace(rounded))


def transfer(law: FittedLaw, near: Linearisation) -> str:
    """The transfer function from the one input that acts to the one column, in Laplace's s."""
    dataset, dynamics = law.result.dataset, law.scored.equations.dynamics
    acting = [j for j in range(len(dataset.inputs)) if near.b[:, j].any()]
    if len(acting) != 1 or len(near.c) != 1 or len(near.a) > _MOST_ORDER or dynamics.step:
        return ""
    (j,), s = acting, sympy.Symbol("s")
    if len(near.delays) > 1 or dynamics.between[j] == "impulse":
        return ""
    # det(s - A + b c) = det(s - A) (1 + c (s - A)^-1 b)
    below, closed = np.poly(near.a), np.poly(near.a - np.outer(near.b[:, j], near.c[0]))
    sizes = (np.abs(near.poles).max() or 1) ** np.arange(len(below))

    def written(coefficients: NDArray[Any]) -> str:
        real = np.abs(coefficients / sizes) > 1e-9 * np.abs(coefficients / sizes).max()
        text = _short(sympy.Poly((coefficients * real).tolist(), s).as_expr()).removeprefix("1.0*")
        return f"({text})" if " " in text or coefficients is below else text

    above = written(closed + (near.d[0, j] - 1) * below)
    above += "".join(f"*exp(-{delay:.{SHOWN_DIGITS}g}*s)" for delay in near.delays)
    return f"{dataset.observed[0].symbol}/{dataset.inputs[j].symbol} = {above}/{written(below)}"


def dispersion(law: FittedLaw) -> str:
    """The dispersion relation of small waves about zero, for one or two fields."""
    rates = law.field_rates
    axes = [axis.name for axis in law.result.dataset.axes if axis.kind == "sites"]
    if not (axes and 0 < len(rates) <= 2):
        return ""
    waves = {a: sympy.Symbol("k" if len(axes) == 1 else f"k_{a}", real=True) for a in axes}
    along = "|".join(map(re.escape, sorted(axes, key=len, reverse=True)))
    factors: dict[Any, tuple[int, Any]] = {}
    for symbol in set().union(*(rate.free_symbols for rate in rates.values())):
        for place, name in enumerate(rates):
            if found := re.fullmatch(rf"{re.escape(name)}(?:_((?:{along})+))?", symbol.name):
                steps = re.findall(along, found[1] or "")
                factors[symbol] = place, sympy.Mul(*(sympy.I * waves[axis] for axis in steps))
    matrix, calm = sympy.zeros(len(rates)), dict.fromkeys(factors, 0)
    for row, rate in enumerate(rates.values()):
        for symbol, (column, factor) in factors.items():
            matrix[row, column] += rate.diff(symbol).subs(calm) * factor
    if (
        not matrix.free_symbols
        or matrix.free_symbols - {*waves.values()}
        or matrix.has(sympy.nan, sympy.zoo)
    ):
        return ""
    phase = " + ".join(f"i {wave} {axis}" for axis, wave in waves.items())
    wave = f"a small wave exp({phase} + s t) has"
    if len(rates) == 1:
        return f"{wave} s = {_short(matrix[0])}"
    return f"{wave} s**2 = {_short(matrix.trace() * sympy.Symbol('s') - matrix.det())}"
