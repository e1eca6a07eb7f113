"""Rate terms of any shape, for laws that come from outside the library of factors.

A formula is a tuple of tokens in prefix order: an operation's name, "v<index>" for a variable,
"t" for the time, "i<n>" for a small whole number, "n<value>" for any other fixed number, and
"c<value>" or "c<value>:<name>" for a free constant that starts at that value.

Three operations bring a free constant p with them: "scale" e is p e, "shift" e is e - p, and
"blend" a b is a + p b. Its unit and its prior follow from the operands, so a formula that has no
other constants has the same tokens and the same score in any units.
"""

from collections.abc import Iterator, Mapping

from discover.grammar.expr import TIME, Expr, lift
from discover.grammar.module import Kind, Socket, module
from discover.grammar.system import Constants, System
from discover.grammar.variables import variable

ARITY = {
    "add": 2, "sub": 2, "mul": 2, "div": 2, "pow": 2, "max": 2, "min": 2,
    "sin": 1, "cos": 1, "exp": 1, "log": 1, "sqrt": 1, "tanh": 1, "abs": 1, "sign": 1,
}  # fmt: skip
FITTED = {"scale": 1, "shift": 1, "blend": 2}
WHOLE = (2, 1, 3, -1, 4, 0, 5, -2)
_OPERATORS = {
    "add": Expr.__add__,
    "sub": Expr.__sub__,
    "mul": Expr.__mul__,
    "div": Expr.__truediv__,
}
_SIGN_STEEPNESS = 200

Tokens = tuple[str, ...]


def variables(tokens: Tokens) -> set[int]:
    return {int(token[1:]) for token in tokens if token[0] == "v"}


def tokenise(e: Expr, starts: Mapping[str, float], *, named: bool = False) -> Tokens:
    """`starts` gives each constant leaf's value by its label, which is kept to two digits."""
    match e.op:
        case "number":
            return (f"i{int(e.label)}" if e.label in WHOLE else f"n{e.label!r}",)
        case "state" | "input":
            return (f"v{e.label if e.op == 'state' else -1 - e.label}",)
        case "time":
            return ("t",)
        case "constant":
            return (f"c{starts[e.label] or 1:.1e}" + (f":{e.label}" if named else ""),)
    args = (*e.args, lift(e.label)) if e.op == "ipow" else e.args
    op = {"ipow": "pow", "switch": "tanh"}.get(e.op, e.op)
    return (op, *(token for arg in args for token in tokenise(arg, starts, named=named)))


def _fitted(token: str, name: str, args: tuple[Expr, ...], c: Constants) -> Expr:
    a, b = args[0], args[-1]
    if token == "scale":
        return c.per(name, a, signed=True) * a
    if token == "blend":
        return a + c.signed(name, c.typical(a) / c.typical(b), a / b, (1.0,)) * b
    # A compound operand may be undefined on some rows, and then has no mean to centre on.
    return a - (c.signed(name, c.typical(a), a, (-1.0,)) if a.args else c.within(name, a))


def expression(tokens: Tokens, c: Constants) -> Expr:
    def read(stream: Iterator[tuple[int, str]]) -> Expr:
        place, token = next(stream)
        if token in FITTED:
            operands = tuple(read(stream) for _ in range(FITTED[token]))
            return _fitted(token, f"p{place}", operands, c)
        if token in ARITY:
            args = tuple(read(stream) for _ in range(ARITY[token]))
            if token == "pow":
                return args[0] ** (args[1].label if args[1].op == "number" else args[1])
            if token == "sign":  # a true jump would stall the solver wherever the motion sticks
                return Expr(
                    "switch", (args[0] * float(f"{_SIGN_STEEPNESS / c.typical(args[0]):.0e}"),)
                )
            return _OPERATORS[token](*args) if token in _OPERATORS else Expr(token, args)
        if token[0] == "c":
            start, _, name = token[1:].partition(":")
            return c.near(name or f"p{place}", float(start), shared=bool(name))
        return (
            TIME
            if token == "t"
            else variable(int(token[1:]))
            if token[0] == "v"
            else lift(float(token[1:]))
        )

    return read(enumerate(tokens))


@module(Kind.RATE, Socket.MOVING, free_form=True)
def formula(system: System, c: Constants, slot: int, shape: Expr) -> None:
    """rate"""
    system.push(c.coefficient("r"), {slot: shape})


MODULES = (formula,)
