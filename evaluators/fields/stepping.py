"""Carry a batch of windows from row to row, by Krogstad's exponential Runge-Kutta method.

The linear part is stepped exactly, however stiff it is, and the remainder to the fourth order.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array
from discover.evaluators.fields.dynamics import FieldDynamics, State

_SMALL, _TERMS = 0.2, 9
_KEPT = 6


def _product(a: Any, b: Any) -> Any:
    """Matrices are (to, from, lane, window, mode), and diagonal ones lack the first axis."""
    return a * b if a.ndim == 4 else np.einsum("ij...,jk...->ik...", a, b)


def _apply(matrix: Array, vector: Array) -> Array:
    if matrix.ndim == 4:
        return matrix * vector
    return sum((matrix[:, j] * vector[j] for j in range(1, len(vector))), matrix[:, 0] * vector[0])


def exponentials(z: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
    """exp - 1, φ₁, φ₂ and φ₃ of half of `z`, and then of `z`, by scaling and squaring."""
    size = float(np.abs(z).max(initial=0)) * (len(z) if z.ndim == 5 else 1)
    doublings = max(math.ceil(math.log2(size / _SMALL + 1e-300)), 1) if math.isfinite(size) else 1
    one = np.eye(len(z))[..., None, None, None] if z.ndim == 5 else 1.0
    z, series = z / 2**doublings, [0 * z]
    for n in range(_TERMS + 3, 0, -1):
        series.append(_product(z, series[-1]) + one / math.factorial(n))
    third, second, first = series[-3:]
    grown = _product(z, first)
    for left in range(doublings, 0, -1):
        if left == 1:
            yield grown, first, second, third
        grown, first, second, third = (
            _product(grown, grown) + 2 * grown,
            _product(grown, first) / 2 + first,
            (_product(grown, second) + 2 * second + first) / 4,
            (_product(grown, third) + 2 * third + second + first / 2) / 8,
        )
    yield grown, first, second, third


@dataclass(frozen=True, eq=False)
class _Weights:
    half: Array
    first_half: Array
    second_half: Array
    whole: Array
    first: Array
    second: Array
    third: Array

    @staticmethod
    def of(linear: Any, h: Floats, law: FieldDynamics) -> "_Weights":
        half, whole = exponentials(linear * h)
        parts = (half[0], h / 2 * half[1], h * half[2], whole[0], h * whole[1], h * whole[2])
        return _Weights(*map(law.device.put, (*parts, 4 * h * whole[3])))


def linear_part(law: FieldDynamics) -> Any:
    entries, count = law.linear, len(law.model.fields)
    shape = np.broadcast_shapes((1, 1, 1), *(each.shape for each in entries.values()))
    found = np.zeros((count, count, *shape), np.result_type(float, *entries.values()))
    for place, each in entries.items():
        found[place] = each
    diagonal = all(to == source for to, source in entries)
    return found[range(count), range(count)] if diagonal else found


class Stepper:
    def __init__(self, law: FieldDynamics, start: State) -> None:
        law.stiffen(start)
        self.law, self._linear = law, (linear_part(law), np.zeros((1, 1, 1, 1)))
        self._steps = np.diff(law.windows.times, axis=0)
        self._weights: dict[bytes, list[_Weights]] = {}

    def _weighted(self, h: Floats) -> list[_Weights]:
        key = h.astype(np.float32)
        if np.ptp(key) == 0:
            key, h = key[:1], h[:1]
        if key.tobytes() not in self._weights:
            if len(self._weights) >= _KEPT:
                self._weights.clear()
            self._weights[key.tobytes()] = [
                _Weights.of(z, h[:, None], self.law) for z in self._linear
            ]
        return self._weights[key.tobytes()]

    def step(self, state: State, row: int, parts: int) -> State:
        """The state at the next row. A longer row than the first has more `parts`."""
        law, longest = self.law, np.abs(self._steps[[0, row]]).max(axis=1)
        parts = 1 if law.is_linear else parts * int(np.clip(round(longest[1] / longest[0]), 1, 16))
        weights = self._weighted(self._steps[row] / parts)
        if law.is_linear:
            return state[0] + _apply(weights[0].whole, state[0]), state[1]
        for part in range(parts):
            state = self._part(state, weights, row, [(part + c) / parts for c in (0, 0.5, 1)])
        return state

    def _part(self, state: State, weights: list[_Weights], row: int, shares: list[float]) -> State:
        def each(formula: Any, *more: State) -> State:
            kinds = zip(weights, state, *more, strict=True)
            fields, objects = (formula(w, z, *rest) if len(z) else z for w, z, *rest in kinds)
            return fields, objects

        rest = self.law.remainder
        n1 = rest(state, row, shares[0])
        a = each(lambda w, z, n1: z + _apply(w.half, z) + _apply(w.first_half, n1), n1)
        n2 = rest(a, row, shares[1])
        b = each(lambda w, z, a, n1, n2: a + _apply(w.second_half, n2 - n1), a, n1, n2)
        n3 = rest(b, row, shares[1])
        euler = each(lambda w, z, n1: z + _apply(w.whole, z) + _apply(w.first, n1), n1)
        c = each(lambda w, z, e, n1, n3: e + _apply(w.second, 2 * (n3 - n1)), euler, n1, n3)
        n4 = rest(c, row, shares[2])

        def last(
            w: _Weights, z: Array, e: Array, n1: Array, n2: Array, n3: Array, n4: Array
        ) -> Array:
            rise = n2 + n3 - n1
            bend = n4 - rise
            return e + _apply(w.second, rise - n1 - bend) + _apply(w.third, bend)

        return each(last, euler, n1, n2, n3, n4)
