"""From a formula with numbers in it to tokens whose constants are free, and as few as can be.

Factors and offsets are carried outwards until something stops them, so 2 (3 x + 1) / (4 y) is one
coefficient times (x - p) / y.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from discover.evaluators.results import Scored
from discover.grammar.expr import Expr, evaluate
from discover.grammar.formula import FITTED, Tokens, tokenise
from discover.grammar.operators import OPERATORS
from discover.grammar.program import Term
from discover.search.records import Proposal

_LARGEST_EXPONENT = 8.0
"""exp(a x + b) becomes a coefficient times exp(a x) unless that coefficient would be extreme."""
_NEGLIGIBLE = 3.0
"""In standard errors."""


@dataclass(frozen=True)
class Template:
    """gain × shape + offset. A plain number has no tokens."""

    tokens: Tokens = ()
    values: tuple[float, ...] = ()
    """One for each token that brings a constant, in order."""
    gain: float = 1.0
    offset: float = 0.0

    def hints(self, term: Term) -> dict[str, float]:
        """The values by the keys that they have in `term`."""
        return dict(zip(_keys(term), self.values, strict=True))

    def times(self, factor: float) -> "Template":
        if not factor:
            return Template()
        return replace(self, gain=self.gain * factor, offset=self.offset * factor)

    @property
    def shifted(self) -> "Template":
        """The same value, with the offset inside the shape."""
        if not self.offset:
            return self
        return Template(
            ("shift", *self.tokens), (-self.offset / self.gain, *self.values), self.gain
        )

    @property
    def scaled(self) -> "Template":
        """The same value, with the offset and the gain inside the shape."""
        return Template(("scale", *self.shifted.tokens), (self.gain, *self.shifted.values))


def _keys(term: Term) -> list[str]:
    return [term.key(f"p{place}") for place, token in enumerate(term.formula) if token in FITTED]


def _apply(op: str, *shapes: Template) -> Template:
    tokens = (op, *(token for shape in shapes for token in shape.tokens))
    return Template(tokens, tuple(value for shape in shapes for value in shape.values))


def _sum(a: Template, b: Template) -> Template:
    offset = a.offset + b.offset
    if not (a.tokens and b.tokens):
        return replace(a if a.tokens else b, offset=offset)
    if (a.tokens, a.values) == (b.tokens, b.values):
        return replace(Template(a.tokens, a.values).times(a.gain + b.gain), offset=offset)
    both = _apply("blend", a, b)
    return Template(both.tokens, (b.gain / a.gain, *both.values), a.gain, offset)


def _power(a: Template, power: int) -> Template:
    return _apply("pow", a.shifted, Template((f"i{power}",))).times(a.gain**power)


def canonicalise(e: Expr) -> Template:
    """Raises `ValueError` or `ArithmeticError` if `e` cannot be spelt."""
    if all(leaf.op == "number" for leaf in e.leaves()):
        return Template(offset=float(evaluate(e, {})))
    if not e.args:
        return Template(tokenise(e, {}))
    operands = [canonicalise(arg) for arg in e.args]
    a, b = operands[0], operands[-1]
    match e.op:
        case "add" | "sub":
            return _sum(a, b.times(1 if e.op == "add" else -1))
        case "mul" if not (a.tokens and b.tokens):
            return a.times(b.offset) if a.tokens else b.times(a.offset)
        case "mul" if a == b:
            return _power(a, 2)
        case "mul":
            return _apply("mul", a.shifted, b.shifted).times(a.gain * b.gain)
        case "div" if not b.tokens:
            return a.times(1 / b.offset)
        case "div" if not a.tokens:
            return _apply("div", Template(("i1",)), b.shifted).times(a.offset / b.gain)
        case "div":
            return _apply("div", a.shifted, b.shifted).times(a.gain / b.gain)
        case _ if not a.tokens:
            raise ValueError("the variables of an operand cancel")
        case "ipow" if e.label <= 5:
            return _power(a, e.label)
        case "pow" if not b.tokens and a.gain > 0 and 2 * b.offset in (3, 5):
            return _apply("sqrt", _power(a, round(2 * b.offset))).times(a.gain**b.offset)
        case "exp" if abs(a.offset) < _LARGEST_EXPONENT:
            return _apply("exp", replace(a, offset=0.0).scaled).times(math.exp(a.offset))
        case "abs":
            return _apply("abs", a.shifted).times(abs(a.gain))
        case "sqrt" if a.gain > 0:
            return _apply("sqrt", a.shifted).times(math.sqrt(a.gain))
        case op if len(operands) == 1 and OPERATORS[op].written and OPERATORS[op].derivative:
            return _apply(e.op, a.scaled)
    raise ValueError(f"{e.op} has no spelling with free constants")


def shapes_of(e: Expr) -> Iterator[Expr]:
    """The parts of a sum, each without its sign and its numerical factor."""
    numbers = [arg.op == "number" for arg in e.args]
    if e.op in ("add", "sub"):
        for arg in e.args:
            yield from shapes_of(arg)
    elif e.op == "mul" and any(numbers):
        yield from shapes_of(e.args[numbers[0]])
    else:
        yield e


def prunings(parent: Scored) -> Iterator[Proposal]:
    """The parent without one shift that its fit cannot tell from zero."""
    values, errors = parent.fit.values, parent.fit.errors
    for term in parent.program.terms:
        for place in (i for i, token in enumerate(term.formula) if token == "shift"):
            gone = term.key(f"p{place}")
            if abs(values[gone]) < _NEGLIGIBLE * errors[gone]:
                short = replace(term, formula=term.formula[:place] + term.formula[place + 1 :])
                hints = {key.replace(f"{term}/", f"{short}/"): v for key, v in values.items()}
                kept = [values[key] for key in _keys(term) if key != gone]
                hints |= dict(zip(_keys(short), kept, strict=True))
                yield Proposal(parent.program.edited(add=[short], drop=[term]), parent, (hints,))
