"""Modules by which the past acts: linear blocks, hysteresis, late forces and discrete maps."""

import math
from dataclasses import replace

from discover.grammar.expr import TIME, Expr
from discover.grammar.module import Kind, Socket, module, port
from discover.grammar.modules.mechanics import coulomb_sign
from discover.grammar.operators import exp
from discover.grammar.program import Program, Term
from discover.grammar.system import Constants, Coordinate, System
from discover.grammar.variables import variable

ORDERS = tuple(range(2, 9))
DEPTHS = tuple(range(1, 8))


@module(Kind.FRAME, offered=False, latent=True)
def stepped(system: System, c: Constants) -> None:
    """a discrete map"""
    system.step = system.scales.step


@module(Kind.DRIVE, Socket.POSITION, Socket.VARIABLE, offered=False)
def late_forcing(system: System, c: Constants, slot: int, lag: int) -> None:
    """force from a delayed input"""
    system.push(c.coefficient("b"), {slot: variable(lag)})


def _inner(system: System, c: Constants, name: str, slot: int, depth: int, effect: Expr) -> Expr:
    """A coefficient times `effect`, in the units of the slot's derivative of order depth + 1."""
    x, time = system.swing(slot), system.scales.time
    size = c.typical(x) / time ** (depth + 1) / system.magnitude(effect)
    unit = system.dimension(x / (effect * TIME ** (depth + 1)))
    leaf = system.declare(replace(c.coefficient(name), size=size, dimension=unit))
    return leaf * effect


@module(Kind.RATE, Socket.LEVEL, ORDERS, offered=False, latent=True)
def block(system: System, c: Constants, slot: int, order: int) -> None:
    """pole coefficient of a linear block"""
    # The observer form: x⁽ⁿ⁾ + a₁ x⁽ⁿ⁻¹⁾ + ... + aₙ x is whatever pushes x and feeds the chain.
    count, q, time = ORDERS[order], system.coordinate(slot).q, system.scales.time
    chain = system.chains[slot] = [
        system.new_state(system.swing(slot) * (math.comb(count, k) / time**k))
        for k in range(1, count)
    ]
    system.pushes[slot] += chain[0].leaf - _inner(system, c, "a1", slot, 0, q)
    for depth, state in enumerate(chain, 1):
        following = chain[depth].leaf if depth < len(chain) else 0.0
        system.inner[state] = following - _inner(system, c, f"a{depth + 1}", slot, depth, q)


@module(Kind.RATE, Socket.LEVEL, DEPTHS, listed=True)
def feed(system: System, c: Constants, slot: int, place: int, product: Expr) -> None:
    """input coefficient of a linear block"""
    depth = DEPTHS[place]
    state = system.chains[slot][depth - 1]
    system.inner[state] += _inner(system, c, f"b{depth + 1}", slot, depth, product)


@module(Kind.RATE, Socket.POSITION, offered=False)
def bouc_wen_force(system: System, c: Constants, slot: int) -> None:
    """Bouc-Wen hysteresis"""
    # It is no port: with |γ| > β, as in common use, its stored energy can rise without work.
    x, v = system.swing(slot), system.coordinate(slot).v
    state = system.new_state(0.5 * x)
    z, size = state.leaf, 1 / c.typical(x)
    beta = c.sized("beta", size, 1 / x)
    gamma = c.signed("gamma", size, 1 / x, starts=(0.0,))
    system.inner[state] = v - beta * abs(v) * z - gamma * v * abs(z)
    system.push(c.coefficient("k_hyst", nonnegative=True), {slot: -z})


@port("mu_static", offered=False)
def breakaway_friction(c: Constants, x: Coordinate) -> Expr:
    """friction that is higher at rest"""
    speed = c.like("v_static", x.v, starts=(0.1, 0.4))
    return coulomb_sign(c, x.v) * exp(-((x.v / speed) ** 2))


def idle(program: Program) -> list[Term]:
    """A slot's second block, and feeds beyond the end of its first."""
    blocks = program.using(block)
    first = {term.site[0]: term for term in reversed(blocks)}
    reach = {slot: ORDERS[term.site[1]] for slot, term in first.items()}
    loose = [t for t in program.using(feed) if DEPTHS[t.site[1]] >= reach.get(t.site[0], 0)]
    return loose + [term for term in blocks if term not in first.values()]


MODULES = (stepped, late_forcing, feed, block, bouc_wen_force, breakaway_friction)
