"""Rate terms of any shape, for laws that come from outside the library of factors.

A formula is a tuple of tokens in prefix order: an operator's name, "v<index>" for a variable,
"t" for the time, "i<n>" for a small whole number, "n<value>" for any other fixed number, and
"c<value>" or "c<value>:<name>" for a free constant that starts at that value.

Three operations bring a free constant p with them: "scale" e is p e, "shift" e is e - p, and
"blend" a b is a + p b. Its unit and its prior follow from the operands, so a formula that has no
other constants has the same tokens and the same score in any units.
"""

from collections.abc import Iterator, Mapping

from discover.grammar.expr import TIME, Expr, lift
from discover.grammar.module import Kind, Socket, module
from discover.grammar.operators import OPERATORS, switch
from discover.grammar.system import Constants, System
from discover.grammar.variables import input_of, variable

FITTED = {"scale": 1, "shift": 1, "blend": 2}
ARITY = {name: entry.arity for name, entry in OPERATORS.items()} | FITTED
WHOLE = (2, 1, 3, -1, 4, 0, 5, -2)
_SIGN_STEEPNESS = 200

Tokens = tuple[str, ...]


def variables(tokens: Tokens) -> set[int]:
    return {int(token[1:]) for token in tokens if token[0] == "v" and token not in ARITY}


def tokenise(e: Expr, starts: Mapping[str, float], *, named: bool = False) -> Tokens:
    """`starts` gives each constant leaf's value by its label, which is kept to two digits."""
    match e.op:
        case "number":
            return (f"i{int(e.label)}" if e.label in WHOLE else f"n{e.label!r}",)
        case "state" | "input":
            return (f"v{e.label if e.op == 'state' else input_of(e.label)}",)
        case "time":
            return ("t",)
        case "constant":
            return (f"c{starts[e.label] or 1:.1e}" + (f":{e.label}" if named else ""),)
    op, args = ("pow", (*e.args, lift(e.label))) if e.op == "ipow" else (e.op, e.args)
    return (op, *(token for arg in args for token in tokenise(arg, starts, named=named)))


def _fitted(token: str, name: str, args: tuple[Expr, ...], c: Constants) -> Expr:
    a, b = args[0], args[-1]
    if token == "scale":
        return c.per(name, a, signed=True) * a
    if token == "blend":
        return a + c.signed(name, c.typical(a) / c.typical(b), a / b, (1.0,)) * b
    # A compound operand may be undefined on some rows, and then has no mean to centre on.
    return a - (c.signed(name, c.typical(a), a, (-1.0,)) if a.args else c.within(name, a))


def _leaf(token: str, name: str, c: Constants) -> Expr:
    kind, rest = token[0], token[1:]
    if kind == "c":
        start, _, given = rest.partition(":")
        return c.near(given or name, float(start), shared=bool(given))
    return TIME if kind == "t" else variable(int(rest)) if kind == "v" else lift(float(rest))


def expression(tokens: Tokens, c: Constants) -> Expr:
    """The inverse of `tokenise`. The formula's free constants are declared through `c`."""

    def read(stream: Iterator[tuple[int, str]]) -> Expr:
        place, token = next(stream)
        if token not in ARITY:
            return _leaf(token, f"p{place}", c)
        args = tuple(read(stream) for _ in range(ARITY[token]))
        if token in FITTED:
            return _fitted(token, f"p{place}", args, c)
        if token == "sign":  # a true jump would stall the solver wherever the motion sticks
            return switch(args[0] * float(f"{_SIGN_STEEPNESS / c.typical(args[0]):.0e}"))
        return OPERATORS[token](*args)

    return read(enumerate(tokens))


@module(Kind.RATE, Socket.MOVING, free_form=True)
def formula(system: System, c: Constants, slot: int, shape: Expr) -> None:
    """rate"""
    system.push(c.coefficient("r"), {slot: shape})


MODULES = (formula,)
