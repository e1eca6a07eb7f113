"""What a module type's expression must satisfy: its types, its code, and for a port passivity.

Each check returns what it found, or raises `Flaw`.
"""

import itertools
import json
from collections.abc import Mapping

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.prior import Prior
from discover.extend.rig import Rig
from discover.grammar.code import decode, encode, structure_nats
from discover.grammar.constants import Constant
from discover.grammar.expr import TIME, Expr, derivative, evaluate
from discover.grammar.model import Model
from discover.grammar.module import Kind, Module, Socket
from discover.grammar.program import Program, Term
from discover.grammar.variables import Variable, input_of, variable, velocity_of
from discover.serialise.trees import from_tree, to_tree

_TRIALS = 20_000
_ROUNDING = 1e-9


class Flaw(Exception):
    """A check failed. The message says where, and what to change."""


def own_constants(equations: Model, term: Term) -> list[Constant]:
    owners = tuple(f"{part}/" for part in (term, *term.factors))
    return [c for c in equations.constants if c.key.startswith((*owners, "shared/"))]


class _Alone:
    """One term with nothing beside it, and every mass equal to 1."""

    def __init__(self, rig: Rig, term: Term) -> None:
        self.equations = rig.lower(Program(rig.program.slots, (term,)))
        self.constants = own_constants(self.equations, term)
        self.prior = Prior(self.constants)
        moves = self.equations.rates
        self.pushes = moves if len(moves) == rig.language.channels else moves[1::2]
        self.variables = [*map(variable, self.equations.states), TIME]
        self.variables += [input_of(j).leaf for j in range(rig.language.inputs)]

    def starts(self) -> Floats:
        """Every combination of the constants' starts, with the coefficients switched on."""
        grid = itertools.product(*((1.0,) if c.linear else c.starts for c in self.constants))
        return self.prior.values(np.array(list(grid), dtype=float))

    def at(self, e: Expr, states: Mapping[Expr, Floats], constants: Floats) -> Floats:
        leaves: dict[Expr, float | Floats] = {c.leaf: 1.0 for c in self.equations.constants}
        leaves |= zip((c.leaf for c in self.constants), constants, strict=True)
        with np.errstate(all="ignore"):
            return np.asarray(evaluate(e, {**leaves, **states}) * np.ones_like(states[TIME]))

    def table(self, states: Mapping[Expr, Floats], constants: Floats) -> Floats:
        return np.array([self.at(push, states, constants) for push in self.pushes])


def check_types(rig: Rig, module: Module) -> str:
    term = rig.term(module)
    alone = _Alone(rig, term)
    used = {leaf for push in alone.pushes for leaf in push.leaves()}
    if module.kind is Kind.ENERGY:
        potential = set(alone.equations.energy.leaves())
        if TIME in potential:
            raise Flaw("an energy cannot depend on the time; make it a drive")
        if _reads_velocity(alone):
            raise Flaw("an energy cannot depend on a velocity; make it a port")
    for constant in alone.equations.constants:
        if not constant.name.isidentifier():
            raise Flaw(f"the constant's name {constant.name!r} is not an identifier")
    for constant in alone.constants:
        if constant.leaf not in used:
            raise Flaw(f"the constant {constant.name} has no effect")
        if not (constant.starts and np.isfinite(constant.starts).all()):
            raise Flaw(f"{constant.name} needs starts, above 0 if it is a positive constant")
    _check_finite(rig, module, alone)
    _check_order(rig, module, alone)
    if module.special_case:
        _check_special_case(rig, module, *module.special_case)
    return f"finite and well typed, with constants {', '.join(c.name for c in alone.constants)}"


def _reads_velocity(alone: _Alone) -> bool:
    """A coefficient multiplies the potential alone, never the kinetic energy."""
    parts = (derivative(alone.equations.energy, c.leaf) for c in alone.constants if c.linear)
    states = (leaf for part in parts for leaf in part.leaves() if leaf.op == "state")
    return any(Variable(leaf.label).is_velocity for leaf in states)


def _check_finite(rig: Rig, module: Module, alone: _Alone) -> None:
    typical = rig.protocol.scales.samples
    places = {"over typical values of either sign": {v: typical[v] for v in alone.variables}}
    if not module.positive:
        places["at zero"] = {v: np.zeros(1) for v in alone.variables}
    slopes = [derivative(push, v) for push in alone.pushes for v in alone.variables]
    way_out = "declare positive=True" if module.kind is Kind.FACTOR else "smooth or clip it"
    for (place, states), constants in itertools.product(places.items(), alone.starts()):
        for what, expressions in (("value", alone.pushes), ("slope", slopes)):
            if not all(np.isfinite(alone.at(e, states, constants)).all() for e in expressions):
                raise Flaw(f"its {what} is not finite {place}; {way_out}")


def _check_order(rig: Rig, module: Module, alone: _Alone) -> None:
    """The search tries one order of the variables unless told that it matters."""
    if module.ordered or max(map(module.sockets.count, (Socket.POSITION, Socket.VARIABLE))) < 2:
        return
    states, constants = rig.protocol.scales.samples, alone.starts()[0]
    swapped = _Alone(rig, rig.term(module, swapped=True))
    a, b = alone.table(states, constants), swapped.table(states, constants)
    if not (np.allclose(a, b) or np.allclose(a, -b)):
        raise Flaw("swapping its variables gives another term; declare ordered=True")


def _check_special_case(rig: Rig, module: Module, name: str, fixed: Mapping[str, float]) -> None:
    """Only the general module leads to a special case, so a wrong claim hides it for good."""
    general = next((m for m in rig.language.of_kind(module.kind) if m.name == name), None)
    if general is None or general.sockets != module.sockets:
        raise Flaw(f"special_case names {name!r}, which is no module of its kind and sockets")
    names = {constant.name for constant in _Alone(rig, rig.term(general)).constants}
    if unknown := sorted(set(fixed) - names):
        raise Flaw(f"special_case fixes {unknown[0]}, which is no constant of {name}")


def check_code(rig: Rig, module: Module) -> str:
    language, term = rig.language, rig.term(module)
    program = rig.program.edited(add=[term])
    if not language.fits(program.slots, term):
        raise Flaw("the grammar has no place for it")
    bits = iter(encode(language, program) + "10")
    if decode(language, bits) != program or "".join(bits) != "10":
        raise Flaw("its code decodes to another program")
    # A study stores both, and a resumed search lowers the stored program again.
    stored = json.loads(json.dumps(to_tree([program, rig.lower(program)])))
    if rig.lower(from_tree(stored[0], Program)) != from_tree(stored[1], Model):
        raise Flaw("a stored program gives other equations; use no random or changing values")
    nats = structure_nats(language, program) - structure_nats(language, rig.program)
    return f"survives the prefix code and the study file; one use costs {nats:.1f} nats"


def check_passivity(rig: Rig, module: Module) -> str:
    """The power Σ force × velocity, over six decades of states and the constants' priors."""
    alone, random = _Alone(rig, rig.term(module)), np.random.default_rng(0)
    states = {
        v: random.standard_normal(_TRIALS) * 10 ** random.uniform(-4, 2, _TRIALS)
        for v in alone.variables
    }
    theta = alone.prior.starts + 2 * random.standard_normal((_TRIALS, len(alone.constants)))
    constants = alone.prior.values(np.where(alone.prior.bounded, np.abs(theta), theta)).T
    velocities = np.array([states[velocity_of(i).leaf] for i in range(len(alone.pushes))])
    parts = alone.table(states, constants) * velocities
    with np.errstate(invalid="ignore"):
        power, rounding = parts.sum(axis=0), _ROUNDING * np.abs(parts).sum(axis=0)
    if (active := np.flatnonzero(power > rounding)).size:
        row = active[np.argmin(np.abs(np.log(np.abs(velocities[0, active]))))]
        place = [("q", states[variable(0)]), ("v", velocities[0])]
        place += zip((c.name for c in alone.constants), constants, strict=True)
        at = ", ".join(f"{name} = {values[row]:.2g}" for name, values in place)
        raise Flaw(f"it feeds energy in at {at}; a port's shape must have the velocity's sign")
    return f"never feeds energy in, at {np.isfinite(power).sum()} random states and constants"
