"""What a dataset of fields and objects holds, and the spaces that its axes allow."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import next_fast_len

from discover.evaluators.dataset import Axis, Channel, Dataset, Floats
from discover.evaluators.fields.bases import Beam, Interval, Ring, is_even
from discover.evaluators.fields.space import Space
from discover.grammar.expr import Expr
from discover.grammar.fields.contents import Contents, Span

_DRIVEN_WAVES = 64
_FEWEST_MODES, MOST_MODES = 20, 512
"""Along an interval. Between a few sensors, a field still needs more modes than they show."""
_FEWEST_ON_RING = 8


@dataclass(frozen=True)
class Walls:
    """The two ends of an axis."""

    start: float
    stop: float
    orders: tuple[int, int] = (1, 1)
    """Those of the `End`s."""


@dataclass(frozen=True, eq=False)
class Scene:
    fields: tuple[Channel, ...]
    variables: tuple[Channel, ...]
    """Of each object."""
    inputs: tuple[Channel, ...]
    context: tuple[Channel, ...]
    axes: tuple[Axis, ...]
    """Of the fields."""

    @staticmethod
    def of(dataset: Dataset) -> "Scene":
        axes = tuple(axis for axis in dataset.axes if axis.kind != "objects")
        names = tuple(axis.name for axis in axes)
        fields = tuple(channel for channel in dataset.observed if channel.axes == names)
        variables = tuple(channel for channel in dataset.observed if channel not in fields)
        return Scene(fields, variables, dataset.inputs, dataset.context, axes if fields else ())

    @property
    def observed(self) -> tuple[Channel, ...]:
        """Fields first."""
        return (*self.fields, *self.variables)

    @property
    def amplitudes(self) -> bool:
        """Whether the fields come as modes."""
        return any(axis.kind == "modes" for axis in self.axes)

    @cached_property
    def places(self) -> list[Floats]:
        """Each axis's sites. For modes, a grid that makes their products exact."""
        if not self.amplitudes:
            return [np.array(axis.values) for axis in self.axes]
        k = np.array(self.axes[0].values)
        lowest = float(np.diff(k, prepend=0).min())
        count = 3 * round(k[-1] / lowest) + 2
        return [2 * math.pi / lowest * np.arange(count) / count]

    def may_close(self, axis: int) -> bool:
        """Whether an axis is a ring in a program that gives it no ends."""
        sites = self.places[axis]
        return self.amplitudes or (len(sites) >= _FEWEST_ON_RING and is_even(sites))

    def open(self, axis: int) -> Walls:
        return Walls(float(self.places[axis][0]), float(self.places[axis][-1]))

    def _letters(self) -> str:
        """An axis keeps a name of one letter. Any other is x, y or z."""
        taken = {"t", *(c.symbol for c in (*self.fields, *self.inputs, *self.context))}
        own = [re.match(r"[A-Za-z](?![A-Za-z])", a.name * (a.kind == "sites")) for a in self.axes]
        letters = ""
        for place, match in enumerate(own):
            others = {each[0] for each in own[place + 1 :] if each}
            wanted = [
                *([match[0]] if match else []),
                *(c for c in "xyzrspqabcdef" if c not in others),
            ]
            letters += next(c for c in wanted if c not in taken and c not in letters)
        return letters

    def _waves(self, spans: Sequence[Span]) -> Floats:
        if self.amplitudes or not spans:
            return np.array([axis.values for axis in self.axes]).T
        reach = range(-7, _DRIVEN_WAVES if len(spans) < 3 else 8)
        every = np.array(np.meshgrid(*[reach] * len(spans))).reshape(len(spans), -1).T
        leading = np.array([next((n for n in wave[::-1] if n), 0) for wave in every.tolist()])
        every = every[(leading >= 0) & (2 * np.abs(every) < [s.sites for s in spans]).all(axis=1)]
        every = every[np.argsort((every**2).sum(axis=1), kind="stable")]
        return np.asarray(2 * math.pi * every / [span.period for span in spans])

    @cached_property
    def contents(self) -> Contents:
        pairs = zip(self._letters(), self.places, strict=True)
        spans = tuple(Span(a, float(x[0]), float(x[-1]), len(x)) for a, x in pairs)
        on_sites = self.fields[0].axes if self.fields else None
        inputs = [
            Expr(
                "forcing" if c.axes == on_sites else "push" if c.shape else "input", label=c.symbol
            )
            for c in self.inputs
        ]
        return Contents(
            tuple(Expr("field", label=channel.symbol) for channel in self.fields),
            spans,
            tuple(map(tuple, self._waves(spans)[:_DRIVEN_WAVES].tolist())),
            tuple(Expr("object", label=channel.symbol) for channel in self.variables),
            self.variables[0].shape[0] if self.variables else 0,
            tuple(inputs),
            tuple(Expr("property" if c.shape else "context", label=c.symbol) for c in self.context),
        )

    def space(
        self, walls: Sequence[Walls | None], band: Sequence[int], stencil: str | None = None
    ) -> Space:
        """`band` is the most waves along each axis. An axis without walls is a ring."""
        bases: list[Ring | Interval] = []
        for axis, (own, most) in enumerate(zip(walls, band, strict=True)):
            if own:
                bases.append(self._interval(axis, own, most, stencil))
            else:
                bases.append(self._ring(axis, most, all(walls[axis + 1 :]), stencil))
        return Space(self.contents.axes, tuple(bases))

    def _ring(self, axis: int, most: int, half: bool, stencil: str | None) -> Ring:
        span, most = self.contents.spans[axis], min(most, (len(self.places[axis]) - 1) // 2)
        orders = np.arange(most + 1) if half else np.r_[: most + 1, -most:0]
        size = min(next_fast_len(3 * most + 1, real=True), span.sites)
        if self.amplitudes:
            waves = np.array(self.axes[0].values) * span.period / (2 * math.pi)
            orders, size = waves.round().astype(np.int64), span.sites
        return Ring(
            span.first, span.period, span.sites, orders, size, half, stencil, self.amplitudes
        )

    def _interval(self, axis: int, walls: Walls, most: int, stencil: str | None) -> Interval:
        sites, length = self.places[axis], walls.stop - walls.start
        steps = round(length / self.contents.spans[axis].step)
        count = max(min(2 * most + 1, len(sites) - 2, MOST_MODES), _FEWEST_MODES)
        cells = math.ceil(1.5 * count)
        if count < steps < cells and is_even(sites):
            cells = steps
        basis = Beam if max(walls.orders) > 1 else Interval
        return basis(walls.start, length, sites, walls.orders, count, cells + 1, stencil)
