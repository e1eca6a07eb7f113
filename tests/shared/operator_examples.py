"""An expression for each entry of the table of operators."""

from discover.grammar.expr import Expr, step
from discover.grammar.operators import OPERATORS
from discover.grammar.variables import variable

X, Y = variable(0), variable(2)


def example(name, a=None, b=Y / 4):
    """Defined wherever X and Y are positive. The first operand takes both signs if it may."""
    a = a or (X * Y if name in ("log", "sqrt", "pow") else X - Y)
    labelled = {"ipow": a**5, "step": step(a, 3.0), "positive": Expr("positive", (a,), 0.0)}
    return labelled.get(name) or OPERATORS[name](*(a, b)[: OPERATORS[name].arity])
