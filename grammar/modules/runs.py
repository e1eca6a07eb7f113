"""What is known of each run, and what differs between runs: starts, doses and constants."""

from dataclasses import replace

from discover.grammar.constants import Constant, Support
from discover.grammar.expr import ZERO, Expr
from discover.grammar.model import Model, Nuisance, marked
from discover.grammar.module import Kind, Socket, module
from discover.grammar.operators import exp
from discover.grammar.program import Role, Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import Variable, input_of, nuisance, value_of

PLACES = (0, 1, 2, 3)
"""Which of a term's constants is meant."""
_TYPICAL_SCATTER = 0.2


@module(Kind.FRAME, Socket.VARIABLE, free_form=True, offered=False)
def start(system: System, c: Constants, index: int, value: Expr) -> None:
    """known start"""
    state = Variable(index)
    system.starts[state] = value
    hidden = state.is_value and state.slot >= len(system.scales.spreads)
    if hidden and system.mean(value):  # it has the start's unit, and spans about that much
        system.like(state, value)
        own = system.hidden[state]
        system.hidden[state] = replace(own, size=max(abs(own.centre) / 2, own.size))


@module(Kind.FRAME, Socket.LEVEL, Socket.CONTEXT, offered=False)
def dosed(system: System, c: Constants, slot: int, context: int) -> None:
    """start for each unit of the dose"""
    start.build(system, c, value_of(slot), _dose(c, context))
    _empty(system)


def _dose(c: Constants, index: int) -> Expr:
    dose, seen = input_of(index).leaf, value_of(0).leaf
    return c.sized("per_dose", 1.5 * c.typical(seen) / c.typical(dose), seen / dose) * dose


def _empty(system: System) -> None:
    """A dose is given to an empty system, unless the start is known."""
    for slot in system.program.having(Role.LEVEL):
        system.starts.setdefault(value_of(slot), ZERO)


@module(Kind.FRAME, Socket.INPUT, offered=False)
def bolus(system: System, c: Constants, index: int) -> None:
    """an input whose values are doses, each given at once"""
    system.between[index] = "impulse"
    system.statement.append(f"each value of {marked(input_of(index))} is a dose, given at its row")


@module(Kind.FRAME, Socket.LEVEL, Socket.INPUT, offered=False)
def given(system: System, c: Constants, slot: int, index: int) -> None:
    """rise for each unit of the dose"""
    system.pushes[slot] += _dose(c, index)
    bolus.build(system, c, index)
    _empty(system)


@module(Kind.FRAME, PLACES, targeted=True, offered=False, latent=True, listed=True)
def varies(system: System, c: Constants, place: int, target: Term) -> None:
    """a constant that differs from run to run"""
    system.by_run.append((str(target), place))


def drawn_by_run(model: Model, constant: Constant) -> Model:
    """With the constant as the median of a population, from which each run draws its own.

    A place scatters in its own unit, and anything else by a factor.
    """
    name, draw = constant.name, nuisance(constant.key)
    additive = constant.key.rpartition("/")[2] in ("x0", "K") and constant.domain is Support.REAL
    scatter = Constant(
        f"{constant.key}~", f"{name}_scatter", constant.slot,
        f"deviation of {'' if additive else 'ln '}{name} from run to run", Support.POSITIVE,
        _TYPICAL_SCATTER * (constant.size if additive else 1), constant.dimension * additive,
    )  # fmt: skip
    change = scatter.leaf * draw
    own = constant.leaf + change if additive else constant.leaf * exp(change)
    how = (
        f"by ±{marked(scatter.key)}" if additive else f"by a factor of exp(±{marked(scatter.key)})"
    )
    return replace(
        model.substituted({constant.leaf: own}),
        constants=(*model.constants, scatter),
        nuisances=(*model.nuisances, Nuisance(draw)),
        statement=(*model.statement, f"{marked(constant.key)} is different in each run, {how}"),
    )


MODULES = (start, dosed, varies, bolus)
