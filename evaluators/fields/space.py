"""A domain as the product of its axes' modes. Arrays have the modes or the sites flattened last."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.devices import Array, Device
from discover.evaluators.fields.bases import Interval, Ring, along

HOST = Device()
Given = Mapping[tuple[int, int], tuple[Array, Array | None]]
"""By axis and side: what is given at that end, and any gain on the field's own value there."""


def outer(parts: Sequence[Any]) -> Any:
    """The product of one vector for each axis."""
    return functools.reduce(np.multiply.outer, parts).ravel() if parts else np.zeros(0)


@dataclass(frozen=True, eq=False)
class Space:
    letters: str
    bases: tuple[Ring | Interval, ...]
    _symbols: dict[Any, Array] = field(default_factory=dict, repr=False)

    @cached_property
    def rings(self) -> list[tuple[int, Ring]]:
        """Each with its axis, counted from the last."""
        return [(i, b) for i, b in enumerate(self.bases, -len(self.bases)) if isinstance(b, Ring)]

    @cached_property
    def intervals(self) -> list[tuple[int, Interval]]:
        places = enumerate(self.bases, -len(self.bases))
        return [(i, b) for i, b in places if isinstance(b, Interval)]

    @property
    def amplitudes(self) -> bool:
        return any(ring.amplitudes for _, ring in self.rings)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(basis.k) for basis in self.bases)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(basis.size for basis in self.bases)

    @cached_property
    def modes(self) -> int:
        return math.prod(self.shape) if self.bases else 0

    @property
    def volume(self) -> float:
        return math.prod(basis.length for basis in self.bases)

    def spread(self, axis: int, values: Any, shape: Sequence[int]) -> Any:
        return outer([values if i == axis else np.ones(n) for i, n in enumerate(shape)])

    @cached_property
    def k(self) -> Floats:
        """(axis, mode)."""
        return np.array([self.spread(i, b.k, self.shape) for i, b in enumerate(self.bases)])

    @cached_property
    def weight(self) -> Floats:
        """The real numbers that each mode stands for."""
        return np.asarray(outer([basis.weight for basis in self.bases]))

    @cached_property
    def resolved(self) -> Floats:
        """The same, as far as the sites determine them."""
        parts = [b.weight if isinstance(b, Ring) else b.leverage for b in self.bases]
        return np.asarray(outer(parts))

    @cached_property
    def scale(self) -> Floats:
        """What turns a mode's parts into numbers with the noise of one of the user's values."""
        return np.asarray(outer([basis.scale for basis in self.bases]))

    def symbol(self, axes: str, device: Device = HOST) -> Array:
        """What a derivative multiplies each mode by. None if it mixes them."""
        if (axes, device) not in self._symbols:
            parts = [b.symbol(axes.count(a)) for a, b in zip(self.letters, self.bases, strict=True)]
            mixes = any(part is None for part in parts)
            self._symbols[axes, device] = None if mixes else device.put(outer(parts))
        return self._symbols[axes, device]

    def _around(self, axes: str) -> str:
        return "".join(a for a in axes if isinstance(self.bases[self.letters.index(a)], Ring))

    def _shaped(self, modes: Array) -> Array:
        plain = modes.shape[-1] == self.modes
        shape = [len(b.k) + 2 * (isinstance(b, Interval) and not plain) for b in self.bases]
        return modes.reshape(*modes.shape[:-1], *shape)

    def _flat(self, values: Array) -> Array:
        return values.reshape(*values.shape[: -len(self.bases)], -1)

    def to_sites(
        self, modes: Array, axes: str = "", device: Device = HOST, where: str = "grid"
    ) -> Array:
        """A derivative on the "grid" or at the "sites", from modes that may be `extended`."""
        values = self._shaped(modes)
        for axis, ring in self.rings:
            if order := axes.count(self.letters[axis]):
                values = values * device.put(ring.symbol(order)).reshape(-1, *[1] * (-1 - axis))
            values = ring.synthesise(
                values, axis, ring.size if where == "grid" else ring.sites, device
            )
        for axis, interval in self.intervals:
            matrix = interval.matrix(where, axes.count(self.letters[axis]), device)
            values = along(matrix[:, : values.shape[axis]], values, axis)
        return self._flat(values)

    def analysed(self, values: Array, matrices: Sequence[Array], device: Device = HOST) -> Array:
        """From shaped values, with a matrix for each interval."""
        for (axis, _), matrix in zip(self.intervals, matrices, strict=True):
            values = along(matrix, values, axis)
        for axis, ring in self.rings[::-1]:
            values = ring.analyse(values, axis, device)
        return self._flat(values)

    def to_modes(self, values: Array, axes: str = "", device: Device = HOST) -> Array:
        """A derivative of values on the grid. Between two ends it may be the first at most."""
        orders = [(b, axes.count(self.letters[axis])) for axis, b in self.intervals]
        matrices = [basis.matrix("project", order, device) for basis, order in orders]
        modes = self.analysed(values.reshape(*values.shape[:-1], *self.grid), matrices, device)
        return modes * self.symbol(around, device) if (around := self._around(axes)) else modes

    def encode(self, samples: Array, device: Device = HOST, how: str = "encode") -> Array:
        """From the user's values, with any leading axes. To "correct" is to fit the modes alone."""
        if self.amplitudes:
            return (samples[..., 0] - 1j * samples[..., 1]) / self.scale
        matrices = [basis.matrix(how, 0, device) for _, basis in self.intervals]
        return self.analysed(samples, matrices, device)

    def decode(self, modes: Array, device: Device = HOST) -> Array:
        if self.amplitudes:
            return np.stack([modes.real * self.scale, -modes.imag * self.scale], axis=-1)
        sites = [b.sites if isinstance(b, Ring) else len(b.places) for b in self.bases]
        return self.to_sites(modes, "", device, "sites").reshape(*modes.shape[:-1], *sites)

    def face(self, samples: Floats, axis: int, side: int) -> Array:
        """The outermost sites, as `extended` takes them."""
        axis -= len(self.bases)
        matrices = [
            np.ones((1, 1)) if i == axis else basis.encoder[: None if i < axis else basis.count]
            for i, basis in self.intervals
        ]
        return self.analysed(np.take(samples, [-side], axis), matrices)

    def extended(self, modes: Array, given: Given, device: Device = HOST) -> Array:
        """With two more entries along each interval, for what is given at its ends."""
        values, units = self._shaped(modes), [basis.unit for basis in self.bases]
        for axis, interval in self.intervals:
            units[axis], faces = np.ones(1), []
            shape, blank = [*map(len, units)], 0 * values[..., :1, *[slice(None)] * (-1 - axis)]
            for side in (0, 1):
                level, gain = given.get((axis + len(self.bases), side), (0.0, None))
                if np.ndim(level):
                    level = level * device.put(outer(units)) if level.shape[-1] == 1 else level
                    level = level.reshape(*level.shape[:-1], *shape)
                if gain is not None:
                    edge, gain = (
                        interval.matrix("grid", 0, device)[-side],
                        gain[..., *[None] * (len(shape) - 1)],
                    )
                    own = values * edge[:-2].reshape(-1, *[1] * (-1 - axis))
                    level = (level + gain * own.sum(axis, keepdims=True)) / (
                        1 - gain * edge[side - 2]
                    )
                faces.append(level + blank)
            values = device.xp.concatenate([values, *faces], axis)
            units[axis] = np.r_[interval.unit, 1 - np.array(interval.ends)]
        return self._flat(values)
