"""Formulas written as text. They are parsed into a syntax tree and never run."""

import ast
import math
import operator
from collections.abc import Callable

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr, lift
from discover.grammar.operators import OPERATORS

_BINARY = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
}  # fmt: skip
_FUNCTIONS = {name: entry.arity for name, entry in OPERATORS.items() if entry.written}
_LONGEST = 2000
_HIGHEST_POWER = 64


def parse(text: str, leaf: Callable[[str], Expr], *, delays: bool = False) -> Expr:
    """Arithmetic in Python's syntax, with ^ as a power too. `leaf` gives each name's meaning.

    With `delays`, delay(x, time) is a node of that name, which the caller must replace.
    """
    if len(text) > _LONGEST:
        raise DiscoverError(f"a formula may have at most {_LONGEST} characters")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval")
        if not delays and any(map(_is_delay, ast.walk(tree))):
            raise ValueError("only the rates of a time series may have a delay")
        return _convert(tree.body, leaf)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise DiscoverError(f"cannot read the formula {text.strip()!r}: {reason}") from error


def _is_delay(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func).lower() == "delay"


def _convert(node: ast.expr, leaf: Callable[[str], Expr]) -> Expr:
    match node:
        case ast.Constant(int(value) | float(value)) if math.isfinite(value):
            return lift(value)
        case ast.Name(name):
            return leaf(name)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return _convert(operand, leaf) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, ast.Pow(), right):
            base, power = _convert(left, leaf), _convert(right, leaf)
            if base.op == power.op == "number":
                return lift(math.pow(base.label, power.label))
            small = power.op == "number" and abs(power.label) <= _HIGHEST_POWER
            return base ** (power.label if small else power)
        case ast.BinOp(left, op, right) if type(op) in _BINARY:
            result: Expr = _BINARY[type(op)](_convert(left, leaf), _convert(right, leaf))
            return result
        case ast.Call(_, [signal, time], []) if _is_delay(node):
            return Expr("delay", (_convert(signal, leaf), _convert(time, leaf)))
        case ast.Call(ast.Name(name), args, []) if _FUNCTIONS.get(name.lower()) == len(args):
            return OPERATORS[name.lower()](*(_convert(arg, leaf) for arg in args))
    functions = ", ".join(sorted(_FUNCTIONS))
    raise ValueError(f"{ast.unparse(node)} is not arithmetic or one of {functions}")
