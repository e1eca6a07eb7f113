"""Between a normal form and an `Expr`."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from discover.grammar.algebra.form import (
    FREE,
    FUNCTIONS,
    Factor,
    Form,
    Product,
    call,
    monomial,
    number,
    raised,
    times,
    total,
)
from discover.grammar.expr import ONE, ZERO, Expr, lift
from discover.grammar.parse import parse


@cache
def numbered(place: int) -> Expr:
    """The leaf of a form's free constant."""
    return Expr("constant", label=f"p{place}")


def expression(form: Form, leaves: Sequence[Expr]) -> Expr:
    """`leaves` stand for x0, x1, …, and the free constants are `numbered` in the text's order."""
    return _sum(form, leaves, map(numbered, itertools.count()))


def _sum(form: Form, leaves: Sequence[Expr], fresh: Iterator[Expr]) -> Expr:
    found = None
    for term in form:
        e = next(fresh) if term.free else None if term.coefficient == 1 else lift(term.coefficient)
        for factor in term.factors:
            if factor.inner:
                base = _sum(factor.inner, leaves, fresh)
                operands = (ZERO, base) if factor.name == "max" else (base,)
                base = Expr(factor.name, operands) if factor.name else base
            else:
                base = leaves[int(factor.name[1:])]
            base = Expr("pow", (base, next(fresh))) if factor.free else _power(base, factor)
            if factor.divides:
                e = Expr("div", (e or ONE, base))
            else:
                e = Expr("mul", (e, base)) if e else base
        e = e or ONE
        found = Expr("add", (found, e)) if found else e
    return found or ZERO


def _power(base: Expr, factor: Factor) -> Expr:
    size = abs(factor.power)
    return base if size == 1 else Expr("sqrt", (base,)) if size == 0.5 else base**size


def read(
    text: str, leaves: Sequence[Expr], fresh: Iterator[Expr],
    named: Callable[[str], Expr] | None = None,
) -> Expr:  # fmt: skip
    """A form's text, with the next of `fresh` for each free constant. `named` gives other names."""

    def leaf(name: str) -> Expr:
        if named and not re.fullmatch(r"c|x\d+", name):
            return named(name)
        return next(fresh) if name == "c" else leaves[int(name[1:])]

    return parse(text.replace(FREE, "c"), leaf)


def as_variables(leaves: Sequence[Expr]) -> dict[Expr, Form]:
    """The leaves as x0, x1, …, for `form_of`."""
    return {leaf: (monomial([(j, 1.0)]),) for j, leaf in enumerate(leaves)}


def form_of(e: Expr, leaves: Mapping[Expr, Form], values: Mapping[str, float]) -> Form:
    """Each use of a constant becomes a free constant of its own, at its value by label or else 1.

    Raises `ValueError` or `ArithmeticError` if `e` has no normal form.
    """

    def term(part: Expr) -> Product:
        return raised(whole(part))

    def whole(part: Expr) -> Form:
        if part.op == "number":
            return (number(part.label, free=False),)
        if part.op == "constant":
            return (number(values.get(part.label, 1.0)),)
        if not part.args:
            return leaves[part]
        a, b = part.args[0], part.args[-1]
        match part.op:
            case "add" | "sub":
                sign = 1 if part.op == "add" else -1
                return total([*whole(a), *(each.scaled(sign) for each in whole(b))])
            case "mul":
                return (times(term(a), term(b)),)
            case "div":
                return (times(term(a), raised(whole(b), -1.0)),)
            case "ipow" | "sqrt":
                return (raised(whole(a), float(part.label or 0.5)),)
            case "pow" if not (power := term(b)).factors:
                return (raised(whole(a), power.coefficient, power.free),)
            case "max" | "min":  # max(a, b) is a + max(0, b - a)
                (a, b), sign = (b, a) if b == ZERO else (a, b), 1 if part.op == "max" else -1
                gap = [*(t.scaled(sign) for t in whole(b)), *(t.scaled(-sign) for t in whole(a))]
                return total([*whole(a), call("max", total(gap)).scaled(sign)])
            case name if name in FUNCTIONS:
                return (call(name, total(whole(a))),)
            case "pow":
                return whole(part.expanded())
        raise ValueError(f"{part.op} has no normal form")

    return total(whole(e))
