"""The modes along one axis: Fourier's on a ring, and sines or cosines between two ends."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy.linalg import null_space
from scipy.optimize import brentq

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.devices import Array, Device
from discover.grammar.fields.system import VANISHING

_STEEP = 8
"""The power of the wavenumber by which modes that the sites cannot resolve are held down."""


def is_even(sites: Floats) -> bool:
    steps = np.diff(sites)
    return bool(np.ptp(steps) <= 2e-3 * steps.mean())


def _powers(k: Floats, order: int, step: float, stencil: str | None) -> Floats:
    """k to this power, as finite differences see it."""
    near, far = 2 * np.sin(k * step / 2) / step, np.sin(k * step) / step
    even, odd = {"staggered": (near, near), "centred": (far, far), "compact": (near, far)}.get(
        stencil or "", (k, k)
    )
    return np.asarray(even ** (order - order % 2) * odd ** (order % 2))


def along(matrix: Array, values: Array, axis: int) -> Array:
    """A matrix applied along one of the last axes."""
    if axis == -1:
        return (values.reshape(-1, values.shape[-1]) @ matrix.T).reshape(*values.shape[:-1], -1)
    shape = values.shape
    done = matrix @ values.reshape(*shape[: axis + 1], -1)
    return done.reshape(*shape[:axis], -1, *shape[axis + 1 :])


@dataclass(frozen=True, eq=False)
class Ring:
    """f(x) = Σ weight Re(c exp(i k (x - start)))."""

    start: float
    length: float
    sites: int
    orders: Ints
    """The waves around the ring."""
    size: int
    """The points of the grid on which products are taken."""
    half: bool
    """Whether each mode also stands for its mirror image, as along one axis of a real field."""
    stencil: str | None = None
    amplitudes: bool = False
    """Whether the data are amplitudes, of √(2/L) cos kx and √(2/L) sin kx."""

    @cached_property
    def k(self) -> Floats:
        return np.asarray(2 * math.pi * self.orders / self.length)

    @property
    def grid(self) -> Floats:
        return np.linspace(self.start, self.start + self.length, self.size, endpoint=False)

    @property
    def quadrature(self) -> Floats:
        return np.full(self.size, self.length / self.size)

    @property
    def weight(self) -> Floats:
        """The real numbers that each mode stands for."""
        return np.where(self.half & (self.orders > 0), 2.0, 1.0)

    @property
    def scale(self) -> Floats:
        """What turns a mode into numbers with the noise of one of the user's values."""
        return np.sqrt(self.weight * (self.length if self.amplitudes else self.sites))

    @property
    def unit(self) -> Floats:
        """The modes of a constant."""
        return np.where(self.orders == 0, 1.0, 0.0)

    def symbol(self, order: int) -> Any:
        """What a derivative multiplies each mode by."""
        powers = _powers(self.k, order, self.length / self.sites, self.stencil)
        return (-1) ** (order // 2) * powers * (1j if order % 2 else 1)

    @cached_property
    def _places(self) -> Any:
        return slice(len(self.orders)) if self.half and not self.amplitudes else self.orders

    def synthesise(self, modes: Array, axis: int, count: int, device: Device) -> Array:
        if not isinstance(self._places, slice):
            shape = list(modes.shape)
            shape[axis] = count // 2 + 1 if self.half else count
            modes, given = device.zeros(tuple(shape), modes), modes
            modes[..., self._places, *[slice(None)] * (-1 - axis)] = given
        transform = device.xp.fft.irfft if self.half else device.xp.fft.ifft
        return transform(modes, count, axis, "forward")

    def analyse(self, values: Array, axis: int, device: Device) -> Array:
        transform = device.xp.fft.rfft if self.half else device.xp.fft.fft
        return transform(values, None, axis, "forward")[
            ..., self._places, *[slice(None)] * (-1 - axis)
        ]


@dataclass(frozen=True, eq=False)
class Interval:
    """The modes of the second derivative between two ends, at which a field or its slope is given.

    The modes hold the whole of a field's projection. Where what is given is not zero, two further
    entries hold it. Their functions are the tails that the modes miss of a line or a parabola.
    """

    start: float
    length: float
    places: Floats
    """Of the sites."""
    ends: tuple[int, int]
    """0 where the field is given, and 1 where its slope is."""
    count: int
    size: int
    """The points of the grid, with both ends."""
    stencil: str | None = None
    _matrices: dict[Any, Array] = field(default_factory=dict, repr=False)

    @cached_property
    def k(self) -> Floats:
        return (np.arange(self.count) + 1 - sum(self.ends) / 2) * math.pi / self.length

    @cached_property
    def grid(self) -> Floats:
        return self.start + np.linspace(0, self.length, self.size)

    @cached_property
    def quadrature(self) -> Floats:
        return (
            np.pad(np.ones(self.size - 2), 1, constant_values=0.5) * self.length / (self.size - 1)
        )

    @property
    def weight(self) -> Floats:
        return np.ones(self.count)

    @cached_property
    def scale(self) -> Floats:
        return np.asarray(1 / (np.linalg.norm(self.encoder[: self.count], axis=1) + 1e-300))

    @cached_property
    def unit(self) -> Floats:
        return np.asarray(self._projector.sum(axis=1))

    def symbol(self, order: int) -> Any:
        """None for an odd order, which mixes the modes."""
        return None if order % 2 else (-1) ** (order // 2) * self._powers(order)

    def _powers(self, order: int) -> Floats:
        return _powers(self.k, order, float(np.diff(self.places).mean()), self.stencil)

    def _waves(self, x: Floats, order: int = 0) -> Floats:
        phases = np.outer(x - self.start, self.k) + (self.ends[0] + order) * math.pi / 2
        return np.asarray(np.sin(phases) * self._powers(order))

    def _lifts(self, x: Floats, order: int = 0) -> Floats:
        """For each end, the lowest polynomial that is 1 there and 0 at the other."""
        domain = (self.start, self.start + self.length)
        plain = [Polynomial.basis(n + min(self.ends), domain) for n in (0, 1)]
        given = [[p.deriv(n)(end) for p in plain] for n, end in zip(self.ends, domain, strict=True)]
        return np.asarray(np.array([p.deriv(order)(x) for p in plain]).T @ np.linalg.inv(given))

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray(self.quadrature @ self._waves(self.grid) ** 2)

    @cached_property
    def _projector(self) -> Floats:
        return np.asarray((self._waves(self.grid) * self.quadrature[:, None] / self._norms).T)

    @cached_property
    def _lifted(self) -> Floats:
        return np.asarray(self._projector @ self._lifts(self.grid))

    def functions(self, x: Floats, order: int = 0) -> Floats:
        """(place, entry): a derivative of the modes, and then of the two tails."""
        waves = self._waves(x, order)
        return np.hstack([waves, self._lifts(x, order) - waves @ self._lifted])

    def _fitted(self, functions: Floats) -> Floats:
        """Least squares at the sites, which leaves the modes smooth where those say nothing."""
        step = np.diff(self.places).max()
        beyond = np.abs(self.places[[0, -1]] - self.grid[[0, -1]]) / step
        dense = is_even(self.places) and self.count < len(self.places) and beyond.max() < 1.5
        roughness = (self.k * step * max(beyond.max() / 2, 1) / math.pi) ** _STEEP
        ends = np.where(beyond < 1.5, 1e-12, 1e-3)  # what is given far off cannot be extrapolated
        penalty = np.r_[roughness * (1e-7 if dense else 3e-3), ends][: functions.shape[1]]
        sizes = np.sqrt((functions**2).sum(axis=0).clip(len(self.places) * 1e-9))
        sizes[: self.count] = math.sqrt(len(self.places) / 2)
        scaled = functions / sizes
        normal = scaled.T @ scaled + np.diag(penalty + 1e-13)
        return np.asarray(np.linalg.solve(normal, scaled.T) / sizes[:, None])

    @cached_property
    def encoder(self) -> Floats:
        """(entry, site): from a field's values to its modes and what it has at the ends."""
        found = self._fitted(np.hstack([self._waves(self.places), self._lifts(self.places)]))
        found[: self.count] += self._lifted @ found[self.count :]
        return found

    @cached_property
    def leverage(self) -> Floats:
        """How far the sites determine each mode, from 0 to 1."""
        waves = self._waves(self.places)
        return np.asarray((self.matrix("correct", 0, Device()) * waves.T).sum(axis=1))

    def matrix(self, name: str, order: int, device: Device) -> Array:
        if (key := (name, order, device)) not in self._matrices:
            self._matrices[key] = device.put(np.ascontiguousarray(self._matrix(name, order)))
        return self._matrices[key]

    def _matrix(self, name: str, order: int) -> Floats:
        match name, order:
            case "grid" | "sites", _:
                return self.functions(self.grid if name == "grid" else self.places, order)
            case "encode", _:
                return self.encoder[: self.count]
            case "correct", _:
                return self._fitted(self._waves(self.places))
            case "project", 0:
                return self._projector
            case "probe", _:
                return self._probes(order)
        assert (name, order) == ("project", 1)
        # By parts, for a flux less the line through its two ends, whose slope is known.
        found = -(self._waves(self.grid, 1) * self.quadrature[:, None] / self._norms).T
        lines = np.linspace([1, 0], [0, 1], self.size)
        found[:, [0, -1]] += np.outer(self.unit, [-1, 1]) / self.length - found @ lines
        return np.asarray(found)

    def _probes(self, order: int) -> Floats:
        """(test, point of the grid): a derivative of cosines under a window, for the weak form.

        The window vanishes so flatly that derivatives may be moved onto the tests with nothing
        left at the ends. White noise keeps its size.
        """
        sites = len(self.places)
        flatness, wide = 2 if sites < 12 else 4, 1 if sites < 48 else 2
        count = max(min(sites - 1, self.count, max(sites // 2, 8)) - flatness * wide, 1)
        cosine = np.cos(math.pi * (self.grid - self.start) / self.length)
        window = (1 - cosine ** (2 * wide)) ** (flatness // 2)
        tests = self._waves(self.grid)[:, :count] * window[:, None]
        sums = self._projector @ (tests / np.sqrt(self.quadrature @ tests**2 / self.length))
        found = (self._waves(self.grid, order) @ sums).T * self.quadrature * (-1) ** order
        return np.asarray(found * (math.sqrt(sites) / self.length if order <= flatness else np.nan))


class Beam(Interval):
    """The modes of the fourth derivative, where an end is clamped or free. Nothing but zero is
    given at either end. With too few holds, the first modes are straight lines."""

    def _parts(self, turns: Any, share: Any, order: int) -> Floats:
        """(..., 4): the solutions of f'''' = k⁴f, a derivative of each over k to that power."""
        phase = turns * share + order * math.pi / 2
        layers = (-1) ** order * np.exp(-turns * share), np.exp(turns * (share - 1))
        return np.stack([np.cos(phase), np.sin(phase), *layers], axis=-1)

    def _conditions(self, turns: Any) -> Floats:
        given = ((side, order) for side, end in enumerate(self.ends) for order in VANISHING[end])
        return np.stack([self._parts(turns, *each) for each in given], axis=-2)

    @cached_property
    def _lines(self) -> Floats:
        """(2, line): the level at the middle, and the rise."""
        rows = [
            ([1, side - 0.5], [0, 1], [0, 0], [0, 0])[order]
            for side, end in enumerate(self.ends)
            for order in VANISHING[end]
        ]
        lines = null_space(np.array(rows))
        return np.asarray(lines / np.sqrt([2, 1 / 6] @ lines**2))

    @cached_property
    def k(self) -> Floats:
        def determinant(turns: Any) -> Any:
            return np.linalg.det(self._conditions(turns))

        scan = np.arange(1, (self.count + 2) * math.pi, 0.5)
        crossed = scan[:-1][np.diff(determinant(scan) > 0)]
        roots = [brentq(determinant, each, each + 0.5) for each in crossed]
        return np.asarray(np.r_[0 * self._lines[0], roots][: self.count] / self.length)

    def symbol(self, order: int) -> Any:
        return None if order % 4 else self.k**order

    def _waves(self, x: Floats, order: int = 0) -> Floats:
        share, k = (x[:, None] - self.start) / self.length, self.k[self._lines.shape[1] :]
        mixes = np.linalg.svd(self._conditions(k * self.length))[2][:, -1]
        mixes = mixes / np.hypot(*mixes.T[:2])[:, None]
        plain = ((1, share - 0.5), (0, 1 / self.length), (0, 0))[min(order, 2)]
        lines = plain[0] * self._lines[0] + (plain[1] + 0 * share) * self._lines[1]
        waves = (self._parts(k * self.length, share, order) * mixes).sum(axis=-1) * k**order
        return np.hstack([lines, waves])

    def _lifts(self, x: Floats, order: int = 0) -> Floats:
        return np.zeros((len(x), 2))

    @cached_property
    def _projector(self) -> Floats:
        """The grid's quadrature leaves these modes not quite orthogonal."""
        waves = self._waves(self.grid)
        weighed = waves.T * self.quadrature
        return np.asarray(np.linalg.solve(weighed @ waves, weighed))
