"""A SIMD vector of doubles for numba. Each lane carries one set of constants through the filter.

Numba does not vectorise an interpreter's loop by itself, and LLVM turns a vector `sin` into one
library call a lane, so the type and its elementary functions are defined here.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from discover.evaluators.compiling import inner

WIDTH = 16

Lanes = Any
"""Exists only inside compiled functions, where it supports + - * / with lanes and with floats."""

_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


def _broadcast(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(emit: Callable[..., Any], arity: int) -> Any:
    """An intrinsic that applies `emit(builder, *vectors)` to lanes or floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(signature.args, args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    typers = {
        1: lambda _, a: (_LANES(a), generate),
        2: lambda _, a, b: (_LANES(a, b), generate),
        4: lambda _, a, b, c, d: (_LANES(a, b, c, d), generate),
    }
    return intrinsic(typers[arity])


def _llvm(name: str) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, [a])

    return _lanewise(emit, 1)


def _arithmetic(symbols: tuple[Any, ...], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b = (
            _broadcast(context, builder, *own) for own in zip(signature.args, args, strict=True)
        )
        return getattr(builder, instruction)(a, b, flags=("contract",))

    def generic(_: Any, kinds: Any, named: Any) -> Any:
        return _LANES(*kinds) if _LANES in kinds else None

    for symbol in symbols:
        infer_global(symbol)(type("Arithmetic", (AbstractTemplate,), {"generic": generic}))
        for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
            lower_builtin(symbol, *kinds)(generate)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub, operator.isub), "fsub")
_arithmetic((operator.mul, operator.imul), "fmul")
_arithmetic((operator.truediv,), "fdiv")


def _power_of_two(ll: Any, k: Any) -> Any:
    biased = ll.add(ll.fptosi(k, _INTEGERS), _INTEGERS([1023] * WIDTH))
    return ll.bitcast(ll.shl(biased, _INTEGERS([52] * WIDTH)), _DOUBLES)


def _binary_exponent(ll: Any, x: Any) -> Any:
    biased = ll.lshr(ll.bitcast(x, _INTEGERS), _INTEGERS([52] * WIDTH))
    return ll.sitofp(ll.sub(biased, _INTEGERS([1023] * WIDTH)), _DOUBLES)


splat = _lanewise(lambda ll, a: a, 1)
if_less = _lanewise(lambda ll, a, b, yes, no: ll.select(ll.fcmp_ordered("<", a, b), yes, no), 4)
absolute, floor, sqrt = _llvm("fabs"), _llvm("floor"), _llvm("sqrt")
_exp2, _logb = _lanewise(_power_of_two, 1), _lanewise(_binary_exponent, 1)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [row])


def _load(_: Any, rows: Any, row: Any) -> Any:
    return _LANES(rows, row), lambda c, ll, s, a: ll.load(_address(c, ll, s, a), align=8)


def _store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _broadcast(context, builder, value, args[2])
        builder.store(vector, _address(context, builder, signature, args), align=8)

    return types.void(rows, row, value), generate


def _first(_: Any, a: Any) -> Any:
    return types.float64(a), lambda c, ll, s, args: ll.extract_element(args[0], ir.IntType(32)(0))


load, store, first = intrinsic(_load), intrinsic(_store), intrinsic(_first)
"""`load(rows, i)` and `store(rows, i, value)` address a C-ordered array of shape (..., WIDTH)."""

_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(10)))
_EXP = tuple(1 / math.factorial(k) for k in reversed(range(13)))
_ATANH = tuple(2 / (2 * k + 1) for k in reversed(range(10)))
_LN2 = math.log(2)


@inner
def _horner(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    total = splat(coefficients[0])
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inner
def sin(x: Lanes) -> Lanes:
    half_turns = floor(x * (1 / math.pi) + 0.5)
    rest = x - half_turns * math.pi
    parity = half_turns - 2.0 * floor(0.5 * half_turns)
    return (1.0 - 2.0 * parity) * rest * _horner(_SINE, rest * rest)


@inner
def exp(x: Lanes) -> Lanes:
    x = if_less(x, -700.0, -700.0, if_less(700.0, x, 700.0, x))
    k = floor(x * (1 / _LN2) + 0.5)
    return _horner(_EXP, x - k * _LN2) * _exp2(if_less(k, 2000.0, k, 0.0))  # a NaN has no integer


@inner
def log(x: Lanes) -> Lanes:
    k = if_less(0.0, x, _logb(x * math.sqrt(2)), 0.0)
    mantissa = x * _exp2(0.0 - k)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return if_less(0.0, x, k * _LN2 + s * _horner(_ATANH, s * s), math.nan)


@inner
def tanh(x: Lanes) -> Lanes:
    return 1.0 - 2.0 / (exp(2.0 * x) + 1.0)
