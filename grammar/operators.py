"""The table of operators. A new operator is one entry here.

Evaluation, derivatives, units, the compiled tape, the parser, formula tokens, PySR, the printers,
the exports and `discover.plugin` all read it. In a rule, `e` is the whole expression, `a` and `b`
are its operands, and `da` and `db` are their derivatives.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, Self, TypeVar


class _Operand(Protocol):
    def apply(self, op: str, *others: Self | float) -> Self: ...


_E = TypeVar("_E", bound=_Operand)
Powers = Sequence[tuple[Any, float]] | None
"""A unit as a product of powers of operands' units. None if it cannot be known."""

OPERATORS: dict[str, "Operator"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """Call it on expressions to get an expression."""

    name: str
    arity: int = 1
    _: KW_ONLY
    numpy: str = ""
    """The function's name in numpy. If the node has a label, that is its last argument."""
    torch: str = ""
    """Its name in torch, where that differs."""
    sympy: str = ""
    """Its name in sympy, from which text, LaTeX, MathML and exported code are printed."""
    derivative: Callable[..., Any] | None = None
    """From e, the operands and their derivatives. None for a function that counts as flat."""
    unit: Callable[..., Powers] = lambda *_: ()
    """From e and the operands. By default the value is a pure number."""
    expansion: Callable[..., Any] | None = None
    """From e and the operands, the same value in other operators, for a reader that lacks this one.

    The compiled tape runs this unless it has an instruction of the same name.
    """
    build: Callable[..., Any] | None = None
    """From the operands, what a call gives in place of a plain node."""
    written: bool = True
    """Whether an equation may call it by name."""
    pysr: str = ""
    """PySR's spelling, if PySR is to search with it."""

    def __call__(self, a: _E, *others: _E | float) -> _E:
        if len(others) + 1 != self.arity:
            raise TypeError(f"{self.name} takes {self.arity} argument(s), not {len(others) + 1}")
        result: _E = self.build(a, *others) if self.build else a.apply(self.name, *others)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A plug-in that travels to a worker takes only the name along."""
        return _named, (self.name,)


def _named(name: str) -> Operator:
    return OPERATORS[name]


def _enter(entry: Operator) -> Operator:
    return OPERATORS.setdefault(entry.name, entry)


def _shared(e: Any, *operands: Any) -> Powers:
    """The unit that the operands have in common. A bare number takes on any unit."""
    return [(a, 1.0) for a in operands if a.op != "number"][:1]


def _by_squaring(e: Any, a: Any) -> Any:
    half = a ** (e.label // 2)
    return (a ** (e.label - 1)).apply("mul", a) if e.label % 2 else half.apply("mul", half)


def _by_halving_the_angle(e: Any, a: Any) -> Any:
    """An eighth of the angle has a tangent below 0.2, where the series is exact to rounding."""
    for _ in range(3):
        a = a / (1 + sqrt(1 + a * a))
    return a * functools.reduce(lambda rest, k: 8 / k - a * a * rest, range(21, 0, -2), 0)


def _either(side: Any, da: Any, db: Any) -> Any:
    """`da` where `side` is ½, and `db` where it is -½."""
    return (0.5 + side) * da + (0.5 - side) * db


# fmt: off
_enter(Operator(
    "add", 2, numpy="add", build=operator.add, written=False, pysr="+",
    derivative=lambda e, a, b, da, db: da + db, unit=_shared,
))
_enter(Operator(
    "sub", 2, numpy="subtract", build=operator.sub, written=False, pysr="-",
    derivative=lambda e, a, b, da, db: da - db, unit=_shared,
))
_enter(Operator(
    "mul", 2, numpy="multiply", build=operator.mul, written=False, pysr="*",
    derivative=lambda e, a, b, da, db: b * da + a * db, unit=lambda e, a, b: [(a, 1), (b, 1)],
))
_enter(Operator(
    "div", 2, numpy="divide", build=operator.truediv, written=False, pysr="/",
    derivative=lambda e, a, b, da, db: (da - e * db) / b, unit=lambda e, a, b: [(a, 1), (b, -1)],
))
_enter(Operator(
    "pow", 2, numpy="power", torch="pow", sympy="Pow", written=False,
    build=lambda a, b: a ** (b.label if b.op == "number" else b),
    derivative=lambda e, a, b, da, db: b * a ** (b - 1) * da + e * log(a) * db,
    unit=lambda *_: None, expansion=lambda e, a, b: exp(b * log(a)),
))
# A whole power of 2 or more, which the label holds.
_enter(Operator(
    "ipow", numpy="power", torch="pow", sympy="Pow", written=False,
    derivative=lambda e, a, da: e.label * a ** (e.label - 1) * da,
    unit=lambda e, a: [(a, e.label)], expansion=_by_squaring,
))
_enter(Operator("square", build=lambda a: a * a if a.op == "number" else a**2, pysr="square"))
exp: Operator = _enter(Operator(
    "exp", numpy="exp", sympy="exp", pysr="exp", derivative=lambda e, a, da: e * da,
))
log: Operator = _enter(Operator(
    "log", numpy="log", sympy="log", pysr="log", derivative=lambda e, a, da: 1 / a * da,
))
sqrt: Operator = _enter(Operator(
    "sqrt", numpy="sqrt", sympy="sqrt", pysr="sqrt",
    derivative=lambda e, a, da: 0.5 / e * da, unit=lambda e, a: [(a, 0.5)],
))
sin: Operator = _enter(Operator(
    "sin", numpy="sin", sympy="sin", pysr="sin", derivative=lambda e, a, da: cos(a) * da,
))
cos: Operator = _enter(Operator(
    "cos", numpy="cos", sympy="cos", derivative=lambda e, a, da: -sin(a) * da,
))
tan: Operator = _enter(Operator("tan", build=lambda a: sin(a) / cos(a)))
atan: Operator = _enter(Operator(
    "atan", numpy="arctan", sympy="atan", derivative=lambda e, a, da: da / (1 + a * a),
    expansion=_by_halving_the_angle,
))
tanh: Operator = _enter(Operator(
    "tanh", numpy="tanh", sympy="tanh", pysr="tanh", derivative=lambda e, a, da: (1 - e * e) * da,
))
_enter(Operator(
    "abs", numpy="abs", sympy="Abs", pysr="abs",
    derivative=lambda e, a, da: sign(a) * da, unit=_shared,
))
sign: Operator = _enter(Operator("sign", numpy="sign", sympy="sign"))
maximum: Operator = _enter(Operator(
    "max", 2, numpy="maximum", sympy="Max", unit=_shared,
    derivative=lambda e, a, b, da, db: _either(sign(a - b) * 0.5, da, db),
))
minimum: Operator = _enter(Operator(
    "min", 2, numpy="minimum", sympy="Min", unit=_shared,
    derivative=lambda e, a, b, da, db: _either(sign(a - b) * -0.5, da, db),
))
# Its operand, which the solver keeps above the label so that a root or a logarithm has a value.
_enter(Operator(
    "positive", written=False, unit=_shared, expansion=lambda e, a: maximum(a, e.label),
    derivative=lambda e, a, da: (0.5 + 0.5 * sign(a - e.label)) * da,
))
# A steep tanh that stands for a sign. Like a sign it has no derivative: sampling the spike of the
# true one would make the filter's gain depend on where the solver's steps happen to fall.
switch: Operator = _enter(Operator("switch", written=False, expansion=lambda e, a: tanh(a)))
# From 0 below zero to 1 above, with the steepness in the label.
_enter(Operator("step", written=False, expansion=lambda e, a: 0.5 + 0.5 * switch(a * e.label)))
# fmt: on
