"""Small immutable expression trees with derivatives.

Sympy would do, but takes milliseconds where the search has microseconds. It is used only to print.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.grammar.operators import OPERATORS


class Expr:
    """An operator of the table on sub-expressions, or a leaf.

    `label` identifies a leaf, or holds what is fixed about an operator, such as a whole power.
    """

    __slots__ = ("_hash", "args", "label", "op")

    def __init__(self, op: str, args: tuple["Expr", ...] = (), label: Any = None) -> None:
        self.op, self.args, self.label = op, args, label
        self._hash = hash((op, args, label))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr)
            and self._hash == other._hash
            and (self.op, self.label, self.args) == (other.op, other.label, other.args)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """The hash of a string differs from one process to the next, so it is not kept."""
        return Expr, (self.op, self.args, self.label)

    def __repr__(self) -> str:
        return f"Expr{tuple(self.to_json())}"

    def __add__(self, other: "Expr | float") -> "Expr":
        other = lift(other)
        if self.op == other.op == "number":
            return lift(self.label + other.label)
        if self == ZERO:
            return other
        if other._split()[0] == -1 and other.op == "mul":
            return self - other.args[1]
        return self if other == ZERO else Expr("add", (self, other))

    def __sub__(self, other: "Expr | float") -> "Expr":
        other = lift(other)
        if self == ZERO or other.op == "number":
            return self + -other
        return ZERO if self == other else Expr("sub", (self, other))

    def _split(self) -> tuple[float, "Expr"]:
        """The numerical factor, which products keep in front, and the rest."""
        if self.op == "mul" and self.args[0].op == "number":
            return self.args[0].label, self.args[1]
        return (self.label, ONE) if self.op == "number" else (1.0, self)

    def __mul__(self, other: "Expr | float") -> "Expr":
        (m, a), (n, b) = self._split(), lift(other)._split()
        rest = a if b == ONE else b if a == ONE else Expr("mul", (a, b))
        if m * n == 0 or rest == ONE:
            return lift(m * n)
        return rest if abs(m * n - 1) < 1e-15 else Expr("mul", (lift(m * n), rest))

    def __truediv__(self, other: "Expr | float") -> "Expr":
        (m, a), (n, b) = self._split(), lift(other)._split()
        if a.op == "mul" and b in a.args:
            return a.args[1 - a.args.index(b)] * (m / n)
        return (a if b == ONE else Expr("div", (a, b))) * (m / n)

    def __pow__(self, power: "Expr | float") -> "Expr":
        if isinstance(power, Expr) or power != int(power):
            return Expr("pow", (self, lift(power)))
        if power <= 1:
            return self if power == 1 else ONE if power == 0 else ONE / self**-power
        return Expr("ipow", (self,), int(power))

    def __neg__(self) -> "Expr":
        return self * -1.0

    def __abs__(self) -> "Expr":
        return Expr("abs", (self,))

    def __radd__(self, other: float) -> "Expr":
        return lift(other) + self

    def __rsub__(self, other: float) -> "Expr":
        return lift(other) - self

    def __rmul__(self, other: float) -> "Expr":
        return lift(other) * self

    def __rtruediv__(self, other: float) -> "Expr":
        return lift(other) / self

    def apply(self, op: str, *others: "Expr | float") -> "Expr":
        """The node `op` with this as its first operand, not simplified."""
        return Expr(op, (self, *map(lift, others)))

    def expanded(self) -> "Expr":
        """The same value without this node's operator."""
        expansion = OPERATORS[self.op].expansion
        assert expansion, f"{self.op} has no expansion"
        return lift(expansion(self, *self.args))

    def leaves(self) -> Iterator["Expr"]:
        if not self.args:
            yield self
        for arg in self.args:
            yield from arg.leaves()

    def to_json(self) -> list[Any]:
        return [self.op, self.label, *(arg.to_json() for arg in self.args)]

    @staticmethod
    def from_json(tree: list[Any]) -> "Expr":
        op, label, *args = tree
        return Expr(op, tuple(map(Expr.from_json, args)), label)


def lift(value: "Expr | float") -> Expr:
    return value if isinstance(value, Expr) else Expr("number", label=float(value))


ZERO, ONE = lift(0), lift(1)
TIME = Expr("time")


def step(x: Expr, steepness: float) -> Expr:
    """0 below zero and 1 above: the edge of a chart. A fit could not move a perfectly sharp one."""
    return Expr("step", (x,), steepness)


@lru_cache(50_000)
def derivative(e: Expr, leaf: Expr) -> Expr:
    if not e.args:
        return ONE if e == leaf else ZERO
    inner = [derivative(arg, leaf) for arg in e.args]
    rule = OPERATORS[e.op].derivative
    if rule is None or all(d == ZERO for d in inner):
        return ZERO
    return lift(rule(e, *e.args, *inner))


def substitute(e: Expr, leaves: Mapping[Expr, Expr]) -> Expr:
    if not e.args:
        return leaves.get(e, e)
    return Expr(e.op, tuple(substitute(arg, leaves) for arg in e.args), e.label)


def functions_of(library: ModuleType) -> dict[str, Any]:
    """Each operator's function in numpy or in torch."""
    renamed = library.__name__ == "torch"
    names = {op: (renamed and entry.torch) or entry.numpy for op, entry in OPERATORS.items()}
    return {op: getattr(library, name) for op, name in names.items() if name}


_NUMPY = functions_of(np)

Values = Mapping[Expr, float | NDArray[np.float64]]


def evaluate(e: Expr, leaves: Mapping[Expr, Any], functions: Mapping[str, Any] = _NUMPY) -> Any:
    """The value of `e` on arrays. Outside a function's domain it is NaN, with numpy's warning."""
    if not e.args:
        return e.label if e.op == "number" else leaves[e]
    if e.op not in functions:
        return evaluate(e.expanded(), leaves, functions)
    args = [evaluate(arg, leaves, functions) for arg in e.args]
    return functions[e.op](*args) if e.label is None else functions[e.op](*args, e.label)
