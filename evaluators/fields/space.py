"""A periodic domain in Fourier modes: f(x) = Σ weight Re(c exp(i k (x - origin)))."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.evaluators.dataset import Axis, Floats, Ints
from discover.evaluators.devices import Array, Device

Complexes = NDArray[np.complex128]
_HOST = Device()


@dataclass(frozen=True, eq=False)
class Space:
    grid: tuple[int, ...]
    """The sites on which products are taken."""
    lengths: tuple[float, ...]
    origin: tuple[float, ...]
    kept: Ints
    """The modes that move, as places in the grid's flattened half spectrum."""
    spectral: bool
    """Whether the data are mode amplitudes, of √(2/L) cos kx and √(2/L) sin kx."""

    @staticmethod
    def of(axes: Sequence[Axis]) -> "Space":
        """With every mode that the data holds. With no axes, a space with no modes."""
        if not axes:
            return Space((2,), (1.0,), (0.0,), np.empty(0, dtype=np.int64), False)
        if axes[0].kind == "modes":
            lowest = float(np.diff(axes[0].values, prepend=0).min())
            kept = np.round(np.array(axes[0].values) / lowest).astype(np.int64)
            return Space((3 * int(kept[-1]) + 2,), (2 * math.pi / lowest,), (0.0,), kept, True)
        grid = tuple(len(axis.values) for axis in axes)
        lengths = (
            n * (a.values[-1] - a.values[0]) / (n - 1) for n, a in zip(grid, axes, strict=True)
        )
        every = np.arange(math.prod(grid[:-1]) * (grid[-1] // 2 + 1))
        return Space(grid, tuple(lengths), tuple(axis.values[0] for axis in axes), every, False)

    def within(self, band: float) -> "Space":
        """Only the modes up to this share of the sites along every axis, and below Nyquist's."""
        most = np.minimum(band * np.array(self.grid) + 1e-9, (np.array(self.grid) - 1) // 2)
        return replace(self, kept=self.kept[(np.abs(self.orders) <= most[:, None]).all(axis=0)])

    @property
    def half(self) -> tuple[int, ...]:
        return (*self.grid[:-1], self.grid[-1] // 2 + 1)

    @property
    def volume(self) -> float:
        return math.prod(self.lengths)

    @cached_property
    def orders(self) -> Ints:
        """(axis, mode): the waves around the domain."""
        places, sites = (
            np.array(np.unravel_index(self.kept, self.half)),
            np.array(self.grid)[:, None],
        )
        return np.where(places > sites // 2, places - sites, places)

    @cached_property
    def k(self) -> Floats:
        return np.asarray(2 * math.pi * self.orders / np.array(self.lengths)[:, None])

    @cached_property
    def weight(self) -> Floats:
        """The real numbers that each mode stands for."""
        return np.where((self.orders[-1] == 0) | (2 * self.orders[-1] == self.grid[-1]), 1.0, 2.0)

    @cached_property
    def scale(self) -> Floats:
        """What turns a mode's two parts into numbers with the noise of one of the user's values."""
        return np.sqrt(self.weight * (self.volume if self.spectral else math.prod(self.grid)))

    def slopes(self, stencil: str | None) -> Floats:
        """(axis, mode): a derivative is a factor i times this."""
        if stencil is None:
            return self.k
        reach = np.divide(self.lengths, self.grid)[:, None] / (2 if stencil == "staggered" else 1)
        return np.asarray(np.sin(self.k * reach) / reach)

    def to_sites(self, modes: Array, device: Device = _HOST) -> Array:
        full = device.zeros((*modes.shape[:-1], math.prod(self.half)), modes)
        full[..., self.kept] = modes
        shaped, axes = full.reshape(*modes.shape[:-1], *self.half), tuple(range(-len(self.grid), 0))
        return device.xp.fft.irfftn(shaped, self.grid, axes, "forward")

    def to_modes(self, sites: Array, device: Device = _HOST) -> Array:
        full = device.xp.fft.rfftn(sites, self.grid, tuple(range(-len(self.grid), 0)), "forward")
        return full.reshape(*sites.shape[: -len(self.grid)], -1)[..., self.kept]

    def encode(self, samples: Floats) -> Complexes:
        """From the user's values, with any leading axes."""
        if self.spectral:
            return np.asarray((samples[..., 0] - 1j * samples[..., 1]) / self.scale)
        return np.asarray(self.to_modes(samples))

    def decode(self, modes: Complexes) -> Floats:
        if self.spectral:
            return np.stack([modes.real * self.scale, -modes.imag * self.scale], axis=-1)
        return np.asarray(self.to_sites(modes))

    @cached_property
    def waves(self) -> Ints:
        """(wave, axis): the distinct plane waves that a drive may have, the longest first."""
        if self.spectral:
            return self.orders.T
        every = (
            np.array(np.meshgrid(*[range(-7, 64)] * len(self.grid))).reshape(len(self.grid), -1).T
        )
        leading = np.array([next((n for n in wave[::-1] if n), 0) for wave in every.tolist()])
        every = every[(leading >= 0) & (2 * np.abs(every) < self.grid).all(axis=1)]
        return np.asarray(every[np.argsort((every**2).sum(axis=1), kind="stable")])

    def wave(self, number: int) -> tuple[Complexes, Complexes]:
        """The modes of cos k·x and sin k·x."""
        order = self.waves[number][:, None]
        phase: Any = np.exp(
            2j * math.pi * np.sum(order[:, 0] * self.origin / np.array(self.lengths))
        )
        forward = (self.orders == order).all(axis=0) * phase
        backward = (self.orders == -order).all(axis=0) / phase
        return (forward + backward) / 2, (forward - backward) / 2j
