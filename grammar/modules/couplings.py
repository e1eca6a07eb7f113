"""Modules that make another term's coefficient depend on a context: as a factor, or by a flow."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from discover.grammar.constants import Constant, Support
from discover.grammar.expr import ONE, ZERO, Expr, evaluate
from discover.grammar.model import Flow, marked
from discover.grammar.module import Kind, Lift, Socket, module
from discover.grammar.operators import exp, log, sqrt
from discover.grammar.program import Program, Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import input_of

MAPS: tuple[Callable[[Expr], Expr], ...] = (
    lambda u: u, lambda u: 1 / u, lambda u: u**2, abs, lambda u: sqrt(abs(u)),
)  # fmt: skip
"""The ways in which a context value may multiply a term."""
POWERS = (1, 2, 0, 3)
"""The powers of the coupling that β may hold."""
_LINEAR = POWERS.index(1)


def distinct_maps(values: NDArray[np.float64]) -> list[int]:
    """The maps that these values tell apart, from no factor and from every earlier map."""
    shapes, found, u = [np.ones(len(values))], [], input_of(0).leaf
    for place, way in enumerate(MAPS):
        with np.errstate(all="ignore"):
            shape = evaluate(way(u), {u: values})
            shape = shape / shape[np.abs(values).argmax()]
        if np.isfinite(shape).all() and not any(np.allclose(shape, other) for other in shapes):
            shapes.append(shape)
            found.append(place)
    return found


@module(Kind.FRAME, Socket.CONTEXT, MAPS, targeted=True, offered=False)
def times(system: System, c: Constants, context: int, way: int, target: Term) -> None:
    """a context value that multiplies a term"""
    system.factors[str(target)] *= MAPS[way](input_of(context).leaf)


def reference(system: System, context: int) -> float:
    """A round scale amid the data, at which a running constant is quoted."""
    return float(f"{math.exp(system.mean(log(input_of(context).leaf))):.1g}")


@module(Kind.FRAME, Socket.CONTEXT, POWERS, targeted=True, offered=False, lift=Lift.SCALE)
def flow(system: System, c: Constants, context: int, power: int, target: Term) -> None:
    """term of β"""
    own = [t for t in system.program.using(flow) if t.factors == (target,)]
    if own[0].site != (context, power):
        return  # the first term of a β builds all of it
    scale = reference(system, context)
    ell = log(input_of(context).leaf / scale)

    def run(constant: Constant, g: Expr) -> Expr:
        terms = {POWERS[t.site[1]]: _beta_constant(system, constant, t) for t in own}
        beta = sum((b * constant.leaf**n for n, b in terms.items()), ZERO)
        system.flows.append(Flow(constant.key, context, beta))
        system.statement.append(
            f"{marked(constant.key)} is the value at {marked(input_of(context))} = {scale:g}"
        )
        return _solved(g, ell, terms)

    system.variations[str(target)].append(run)


def _beta_constant(system: System, constant: Constant, term: Term) -> Expr:
    n = POWERS[term.site[1]]
    return system.declare(
        replace(
            constant, key=term.key(f"b{n}{constant.name}"), name=f"b{n}", domain=Support.REAL,
            meaning=f"power {n} in β", size=0.3 * constant.size ** (1 - n), centre=0.0,
            dimension=tuple((base, (1 - n) * power) for base, power in constant.dimension),
            starts=(0.3, -0.3) if n == 1 else (0.0,), linear=False,
        )
    )  # fmt: skip


def _solved(g: Expr, ell: Expr, terms: dict[int, Expr]) -> Expr:
    """Bernoulli's equation g' = a g + b gⁿ is linear in g^(1 - n)."""
    a = terms.get(1)
    if a is not None and len(terms) == 1:
        return g * exp(a * ell)
    n, b = next((n, b) for n, b in terms.items() if n != 1)
    growth = ONE if a is None else exp((1 - n) * a * ell)
    gathered = (1 - n) * b * ell if a is None else b * (growth - 1) / a
    if n == 0:
        return g * growth + gathered
    ratio = growth + gathered * g ** (n - 1)
    return g / (ratio if n == 2 else sqrt(ratio))


def idle(program: Program) -> list[Term]:
    """Repeated factors, and terms of a β that has no closed solution."""
    flows, factors = defaultdict(list), Counter[object]()
    extra = []
    for term in program.terms:
        if term.module == flow.name:
            flows[term.factors].append(term)
        elif term.module == times.name:
            factors[term.factors, term.site[0]] += 1
            extra += [term] * (factors[term.factors, term.site[0]] > 1)
    for first, *rest in flows.values():
        solvable = rest and first.site[1] == _LINEAR and first.site[0] == rest[0].site[0]
        extra += rest[bool(solvable) :]
    return extra


MODULES = (times, flow)
