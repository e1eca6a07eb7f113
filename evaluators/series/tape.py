"""Expressions as short register programs, and the interpreter that runs them on all lanes.

One compiled interpreter serves every candidate, so a new candidate costs no compilation.
"""

import math
from collections.abc import Sequence

import numpy as np

from discover.evaluators.compiling import aside, inner
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series import lanes
from discover.evaluators.series.lanes import if_less, load, store
from discover.grammar.expr import Expr

_OPS = (
    "fma", "fms", "mul", "add", "sub", "div", "sin", "cos", "exp", "log", "sqrt", "tanh", "abs",
    "sign", "max", "min",
)  # fmt: skip
"""Any other operator is expanded in these. A branch that called a library function lane by lane
slowed the filter by 7%, even where it was never taken."""
FMA, FMS, MUL, ADD, SUB, DIV, SIN, COS, EXP, LOG, SQRT, TANH, ABS, SIGN, MAX, MIN = range(len(_OPS))
_CODES = {op: code for code, op in enumerate(_OPS)}


class Assembler:
    """Assigns registers. The first hold `varying`, then `fixed`; the rest hold what is computed."""

    def __init__(self, varying: Sequence[Expr], fixed: Sequence[Expr]) -> None:
        self._varying = {leaf: register for register, leaf in enumerate(varying)}
        self._fixed = {leaf: len(varying) + k for k, leaf in enumerate(fixed)}
        self._once = set(self._fixed.values())
        self.size = len(varying) + len(fixed)
        self.numbers: dict[int, float] = {}
        self.setup: list[tuple[int, ...]] = []
        """Instructions that depend on no varying leaf, to be run once a pass."""

    def section(self, outputs: Sequence[Expr]) -> tuple[Ints, Ints]:
        """The instructions that compute `outputs`, and the register in which each ends up."""
        known, code = dict(self._varying), list[tuple[int, ...]]()
        registers = [self._emit(e, known, code) for e in outputs]
        return as_code(code), np.array(registers, dtype=np.int64)

    def _emit(self, e: Expr, known: dict[Expr, int], code: list[tuple[int, ...]]) -> int:
        if (register := known.get(e, self._fixed.get(e))) is not None:
            return register
        op, args = _instruction(e)
        sources = [self._emit(arg, known, code) for arg in args]
        register, self.size = self.size, self.size + 1
        once = self._once.issuperset(sources)
        if op == "number":
            self.numbers[register] = e.label
        else:
            padded = (*sources, sources[0], sources[0])[:3]
            (self.setup if once else code).append((_CODES[op], register, *padded))
        if once:
            self._once.add(register)
        (self._fixed if once else known)[e] = register
        return register


def _instruction(e: Expr) -> tuple[str, tuple[Expr, ...]]:
    if e.args and e.op not in _CODES:
        return _instruction(e.expanded())
    if e.op in ("add", "sub") and e.args[1].op == "mul":
        return "fma" if e.op == "add" else "fms", (*e.args[1].args, e.args[0])
    return e.op, e.args


def as_code(instructions: Sequence[tuple[int, ...]]) -> Ints:
    """Rows of (operation, destination, three sources)."""
    return np.array(instructions, dtype=np.int64).reshape(-1, 5)


@inner
def execute(code: Ints, registers: Floats) -> None:
    for k in range(code.shape[0]):
        op = code[k, 0]
        a, b = load(registers, code[k, 2]), load(registers, code[k, 3])
        if op == FMA:
            out = load(registers, code[k, 4]) + a * b
        elif op == FMS:
            out = load(registers, code[k, 4]) - a * b
        elif op == MUL:
            out = a * b
        elif op == ADD:
            out = a + b
        elif op == SUB:
            out = a - b
        elif op == DIV:
            out = a / b
        elif op == SIN:
            out = lanes.sin(a)
        elif op == COS:
            out = lanes.sin(a + math.pi / 2)
        elif op == EXP:
            out = lanes.exp(a)
        elif op == LOG:
            out = lanes.log(a)
        elif op == SQRT:
            out = lanes.sqrt(a)
        elif op == TANH:
            out = lanes.tanh(a)
        elif op == ABS:
            out = lanes.absolute(a)
        elif op == SIGN:
            out = if_less(a, 0.0, -1.0, if_less(0.0, a, 1.0, 0.0))
        elif op == MAX:
            out = if_less(a, b, b, a)
        else:
            out = if_less(b, a, b, a)
        store(registers, code[k, 1], out)


@aside
def execute_aside(code: Ints, registers: Floats) -> None:
    execute(code, registers)
