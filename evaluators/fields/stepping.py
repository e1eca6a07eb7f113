"""Carry a batch of windows from row to row: explicitly for scores, by collocation for rollouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy.integrate import DOP853, RK45

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.windows import Windows

State = tuple[Array, Array]
"""The fields and the objects."""
_GAUSS_STAGES = 4
_SWEEPS = 40
_SETTLED = 1e-11


@dataclass(frozen=True, eq=False)
class Scheme:
    """A Runge-Kutta tableau, applied `parts` times in a row."""

    a: Floats
    b: Floats
    parts: int

    @property
    def shares(self) -> list[float]:
        """How far into the row each stage of each part lies."""
        nodes = self.a.sum(axis=1)
        return [float(part + node) / self.parts for part in range(self.parts) for node in nodes]


_CLASSIC = (np.diag([0.5, 0.5, 1.0], -1), np.array([1, 2, 2, 1]) / 6)
EXPLICIT = (
    Scheme(*_CLASSIC, 1),
    Scheme(RK45.A, RK45.B, 1),
    *(Scheme(DOP853.A, DOP853.B, parts) for parts in (1, 2, 4, 8, 16)),
)
"""From the cheapest to the most exact."""


@cache
def gauss(parts: int) -> Scheme:
    """Gauss-Legendre collocation, of order 8. It is symplectic and symmetric, keeps any quadratic
    energy exactly, and never lets a port raise one."""
    nodes = (np.sort(Legendre.basis(_GAUSS_STAGES).roots().real) + 1) / 2
    basis = [Polynomial.fromroots(np.delete(nodes, j)) for j in range(_GAUSS_STAGES)]
    areas = [(each / each(node)).integ() for each, node in zip(basis, nodes, strict=True)]
    return Scheme(np.array([a(nodes) for a in areas]).T, np.array([a(1.0) for a in areas]), parts)


class Stepper:
    def __init__(self, law: FieldDynamics, windows: Windows, scheme: Scheme) -> None:
        put, self.law, self.scheme = law.device.put, law, scheme
        self._times = put(windows.times[..., None])
        self._inputs = [put(each) for each in windows.inputs_at(scheme.shares)]
        self._shares, self._a, self._b = scheme.shares, put(scheme.a), put(scheme.b)
        self._slopes: State | None = None

    def explicit(self, state: State, row: int) -> State:
        """The state at the next row."""
        scheme, span = self.scheme, self._times[row + 1] - self._times[row]
        h, stages = span / scheme.parts, len(scheme.b)
        for part in range(scheme.parts):
            slopes: list[State] = []
            for stage in range(stages):
                place = part * stages + stage
                time = self._times[row] + span * self._shares[place]
                inputs = [each[row, place] for each in self._inputs]
                slopes.append(
                    self.law.rates(*_moved(state, h, scheme.a[stage], slopes), time, inputs)
                )
            state = _moved(state, h, scheme.b, slopes)
        return state

    def implicit(self, state: State, row: int) -> State | None:
        """The same for one lane, with the stages as lanes. None if they do not settle."""
        span, xp = self._times[row + 1] - self._times[row], self.law.xp
        h, stages = span / self.scheme.parts, len(self.scheme.b)

        def mixed(weights: Array, slopes: Array) -> Array:
            flat = slopes.reshape(*slopes.shape[:2], slopes.shape[2] * slopes.shape[3])
            total = (weights + 0 * flat.sum()) @ flat
            return h * total.reshape(len(slopes), len(weights), *slopes.shape[2:])

        for part in range(self.scheme.parts):
            places = slice(part * stages, (part + 1) * stages)
            time = xp.stack([self._times[row] + span * share for share in self._shares[places]])
            inputs = [each[row, places] for each in self._inputs]
            slopes = self._slopes or tuple(xp.concatenate([0 * z] * stages, 1) for z in state)
            for _ in range(_SWEEPS):
                trial = (z + mixed(self._a, k) for z, k in zip(state, slopes, strict=True))
                old, slopes = slopes, self.law.rates(next(trial), next(trial), time, inputs)
                pairs = zip(old, slopes, strict=True)
                if all(abs(a - b).sum() <= _SETTLED * abs(b).sum() for a, b in pairs):
                    break
            else:
                return None
            fields, objects = (
                z + mixed(self._b[None], k) for z, k in zip(state, slopes, strict=True)
            )
            state, self._slopes = (fields, objects), (slopes[0], slopes[1])
        return state


def _moved(state: State, h: Array, weights: Floats, slopes: Sequence[State]) -> State:
    used = [
        (weight, slope) for weight, slope in zip(weights.tolist(), slopes, strict=False) if weight
    ]
    if not used:
        return state
    fields, objects = (
        z + h * sum(weight * slope[kind] for weight, slope in used) if len(z) else z
        for kind, z in enumerate(state)
    )
    return fields, objects
