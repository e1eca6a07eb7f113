"""Small immutable expression trees with derivatives.

Sympy would do, but takes milliseconds where the search has microseconds. It is used only to print.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Expr:
    """An operation on sub-expressions, or a leaf. `label` identifies a leaf or holds a power."""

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


def _function(op: str) -> Callable[[Expr], Expr]:
    return lambda x: Expr(op, (x,))


sin, cos, exp, log, sqrt, tanh, sign = map(
    _function, ("sin", "cos", "exp", "log", "sqrt", "tanh", "sign")
)
switch = _function("switch")
"""A steep tanh that stands for a sign. Like a sign it has no derivative: sampling the spike of the
true one would make the filter's gain depend on where the solver's steps happen to fall."""


def step(x: Expr, steepness: float) -> Expr:
    """0 below zero and 1 above: the edge of a chart. A fit could not move a perfectly sharp one."""
    return Expr("step", (x,), steepness)


def smoothed(e: Expr) -> Expr:
    """A `step` as what it computes."""
    return 0.5 + 0.5 * switch(e.args[0] * e.label)


def maximum(a: Expr, b: Expr | float) -> Expr:
    return Expr("max", (a, lift(b)))


def minimum(a: Expr, b: Expr | float) -> Expr:
    return Expr("min", (a, lift(b)))


def _partials(e: Expr) -> tuple[Expr, ...]:
    """The derivative of `e` by each of its arguments."""
    a, b = e.args[0], e.args[-1]
    match e.op:
        case "mul":
            return b, a
        case "ipow":
            return (e.label * a ** (e.label - 1),)
        case "pow":
            return b * a ** (b - 1), e * log(a)
        case "sin":
            return (cos(a),)
        case "cos":
            return (-sin(a),)
        case "exp":
            return (e,)
        case "log":
            return (1 / a,)
        case "sqrt":
            return (0.5 / e,)
        case "tanh":
            return (1 - e * e,)
        case "abs":
            return (sign(a),)
        case "max" | "min":
            side = sign(a - b) * (0.5 if e.op == "max" else -0.5)
            return 0.5 + side, 0.5 - side
        case _:
            return (ZERO,)


@lru_cache(50_000)
def derivative(e: Expr, leaf: Expr) -> Expr:
    if not e.args:
        return ONE if e == leaf else ZERO
    inner = [derivative(arg, leaf) for arg in e.args]
    if all(d == ZERO for d in inner):
        return ZERO
    if e.op in ("add", "sub"):
        return inner[0] + inner[1] if e.op == "add" else inner[0] - inner[1]
    if e.op == "div":
        return (inner[0] - e * inner[1]) / e.args[1]
    return sum((p * d for p, d in zip(_partials(e), inner, strict=True)), ZERO)


def substitute(e: Expr, leaves: Mapping[Expr, Expr]) -> Expr:
    if not e.args:
        return leaves.get(e, e)
    return Expr(e.op, tuple(substitute(arg, leaves) for arg in e.args), e.label)


_NUMPY: dict[str, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "pow": np.power,
    "sin": np.sin, "cos": np.cos, "exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh,
    "switch": np.tanh, "sign": np.sign, "abs": np.abs, "max": np.maximum, "min": np.minimum,
}  # fmt: skip

Values = Mapping[Expr, float | NDArray[np.float64]]


def evaluate(e: Expr, leaves: Values) -> Any:
    """The value of `e` on arrays. Outside a function's domain it is NaN, with numpy's warning."""
    if not e.args:
        return e.label if e.op == "number" else leaves[e]
    if e.op == "step":
        return evaluate(smoothed(e), leaves)
    args = [evaluate(arg, leaves) for arg in e.args]
    return np.power(args[0], e.label) if e.op == "ipow" else _NUMPY[e.op](*args)
