"""A formula as instructions for the kernel.

The search fits each of many thousand forms about once, so a form is written down as it stands,
without an `Expr` in between.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from discover.evaluators.series import tape
from discover.evaluators.series.tape import ADD, DIV, EXP, FMA, LOG, MAX, MUL, SQRT
from discover.evaluators.tables.least_squares import Tape
from discover.grammar.algebra.form import FREE, Factor, Form
from discover.grammar.expr import Expr

_ALMOST_ZERO = 1e-300
_ARGUMENT = Expr("named", label="argument")


@cache
def _instruction(op: str) -> int | None:
    found: int | None = getattr(tape, op.upper(), None)
    return found


@cache
def _expansion(op: str, label: int | None = None) -> Expr:
    return Expr(op, (_ARGUMENT,), label).expanded()


class Writer:
    """The first registers hold the columns and the next the constants. Each method appends
    instructions, and returns the register of their result."""

    def __init__(self, columns: int, constants: int) -> None:
        self._columns, self._numbers = columns, [0.0] * (columns + constants)
        self._code, self._held = list[int](), dict[float | str, int]()
        self._constants = iter(range(columns, columns + constants))
        self.powers = set[int]()
        """The constants, by their place, that are exponents."""

    def tape(self, result: int, linear: Sequence[bool], growing: Sequence[bool]) -> Tape:
        code = np.array(self._code, dtype=np.int64).reshape(-1, 5)
        masks = np.array(linear, dtype=bool), np.array(growing, dtype=bool)
        return Tape(code, np.array(self._numbers), result, *masks)

    def emit(self, op: int, a: int, b: int | None = None) -> int:
        register = len(self._numbers)
        self._numbers.append(0.0)
        self._code += op, register, a, a if b is None else b, a
        return register

    def _number(self, value: float) -> int:
        if value not in self._held:
            self._held[value] = len(self._numbers)
            self._numbers.append(float(value))
        return self._held[value]

    def _power(self, base: int, power: int) -> int:
        """0 ** p has a value, which exp(p log 0) has not."""
        self.powers.add(power - self._columns)
        logarithm = self.emit(LOG, self.emit(ADD, base, self._number(_ALMOST_ZERO)))
        return self.emit(EXP, self.emit(MUL, power, logarithm))

    def expression(self, e: Expr, known: dict[Expr, int]) -> int:
        """`known` has the register of each leaf, and gets those of the parts."""
        if (register := known.get(e)) is None:
            if e.op == "number":
                register = self._number(e.label)
            elif e.op == "pow":
                register = self._power(*[self.expression(arg, known) for arg in e.args])
            elif (op := _instruction(e.op)) is None:
                register = self.expression(e.expanded(), known)
            else:
                register = self.emit(op, *[self.expression(arg, known) for arg in e.args])
            known[e] = register
        return register

    def form(self, form: Form, variables: Mapping[str, int], probes: Iterator[int] | None) -> int:
        """Its free constants are the first, in the order of its text.

        `variables` has the registers of those that are no column. After all inside it, each term
        is multiplied by the next of the `probes`, and each sum has the next one added.
        """
        whole = None
        for term in form:
            own, fresh = None, False
            if term.free or term.coefficient != 1 or not term.factors or term.factors[0].divides:
                own = next(self._constants) if term.free else self._number(term.coefficient)
            for factor in term.factors:
                base = self._factor(factor, variables, probes)
                own = base if own is None else self.emit(DIV if factor.divides else MUL, own, base)
                fresh = own != base
            assert own is not None
            own = self.emit(MUL, own, next(probes)) if probes else own
            if whole is None:
                whole = own
            elif fresh and self._code[-5] == MUL:  # no other instruction reads that product
                self._code[-5], self._code[-1], whole = FMA, whole, own
            else:
                whole = self.emit(ADD, whole, own)
        whole = self._number(0.0) if whole is None else whole
        return self.emit(ADD, whole, next(probes)) if probes else whole

    def _factor(
        self, factor: Factor, variables: Mapping[str, int], probes: Iterator[int] | None
    ) -> int:
        """To the size of its power."""
        name, size = factor.name, abs(factor.power)
        if not factor.inner:
            base = variables[name] if name in variables else int(name[1:])
        elif probes or FREE in factor.base or (base := self._held.get(factor.base, -1)) < 0:
            base = self.form(factor.inner, variables, probes)
            if name == "max":
                base = self.emit(MAX, self._number(0.0), base)
            elif name and (op := _instruction(name)) is not None:
                base = self.emit(op, base)
            elif name:
                base = self.expression(_expansion(name), {_ARGUMENT: base})
            self._held[factor.base] = base
        if factor.free:
            return self._power(base, next(self._constants))
        if size == 1:
            return base
        if size == 2:
            return self.emit(MUL, base, base)
        if size == 0.5:
            return self.emit(SQRT, base)
        if size % 1:
            return self._power(base, self._number(size))
        return self.expression(_expansion("ipow", int(size)), {_ARGUMENT: base})
