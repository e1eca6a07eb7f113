"""From the right side of a written equation to terms, built-in ones where it spells them out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from discover.grammar.expr import Expr
from discover.grammar.language import passive_form
from discover.grammar.modules import mechanics, rates
from discover.grammar.modules.passive import conservative, friction
from discover.grammar.modules.stated import factors_of, multipliers
from discover.grammar.program import Slot, Term
from discover.grammar.variables import input_of, velocity_of

_OF_A_VARIABLE = {
    "sin": rates.sin_of,
    "cos": rates.cos_of,
    "sqrt": rates.root,
    "abs": rates.magnitude,
}
COEFFICIENTS = {
    "weight": "g", "spring": "k", "pendulum": "k", "quadratic_spring": "k2", "cubic_spring": "k3",
    "quintic_spring": "k5", "viscous": "c", "drag": "c2", "coulomb": "mu", "forcing": "b",
    "late_forcing": "b",
}  # fmt: skip


def summands(e: Expr) -> Iterator[Expr]:
    """A number in front of a bracket is multiplied in. A constant in front of one is not."""
    if e.op in ("add", "sub"):
        yield from summands(e.args[0])
        yield from summands(e.args[1] if e.op == "add" else -e.args[1])
    elif e.op == "mul" and e.args[0].op == "number" and e.args[1].op in ("add", "sub"):
        yield from (e.args[0] * part for part in summands(e.args[1]))
    elif e.op != "number" or e.label:
        yield e


def _index(e: Expr) -> int | None:
    return input_of(e.label) if e.op == "input" else e.label if e.op == "state" else None


def _factor(e: Expr) -> Term | None:
    if (index := _index(e)) is not None:
        return Term(rates.linear.name, (index,))
    if not e.args or (index := _index(e.args[-1])) is None:
        return None
    if e.op == "ipow" and e.label <= len(rates.POWERS):
        return Term(rates.POWERS[e.label - 1].name, (index,))
    if e.op == "div" and e.args[0].label == 1:
        return Term(rates.reciprocal.name, (index,))
    if e.op == "sign":
        return Term("sign", (index,))
    return Term(_OF_A_VARIABLE[e.op].name, (index,)) if e.op in _OF_A_VARIABLE else None


@dataclass(frozen=True)
class Recognised:
    term: Term
    key: str
    """The key of the term's coefficient, which is `number`, times `constant` if there is one."""
    number: float
    constant: str | None


def recognise(slots: Sequence[Slot], slot: int, summand: Expr) -> Recognised | None:
    """A summand that is one coefficient times plain factors, as the search would write it."""
    constants, parts = multipliers(summand), factors_of(summand)
    number = math.prod(part.label for part in parts if part.op == "number")
    found = [_factor(part) for part in parts if part.op != "number" and part not in constants]
    factors = [factor for factor in found if factor]
    if len(constants) > 1 or len(set(factors)) < len(found):
        return None
    name = constants[0].label if constants else None
    term = Term(rates.rate.name, (slot,), tuple(factors))
    passive = passive_form(slots, term)
    if factors == [Term("sign", (velocity_of(slot),))]:
        passive = Term(mechanics.coulomb.name, (slot,))
    if passive and passive.module in COEFFICIENTS:
        sign = 1 if COEFFICIENTS[passive.module] == "b" else -1
        return Recognised(passive, passive.key(COEFFICIENTS[passive.module]), sign * number, name)
    if any(factor.module == "sign" for factor in factors):
        return None
    if passive and passive.module == conservative.name:
        return Recognised(passive, passive.key("k"), -number, name)
    own = passive if passive and passive.module != friction.name else term  # its sign is the user's
    return Recognised(own, term.key("r"), number, name)
