"""How a coefficient may vary along an axis, or with the time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from discover.grammar.constants import Support
from discover.grammar.expr import TIME, Expr
from discover.grammar.fields.calculus import position
from discover.grammar.fields.modules import only_if
from discover.grammar.fields.system import FieldModel, Use
from discover.grammar.operators import cos, exp, sin, tanh

_PLACES = (0.0, -0.125, 0.125, -0.25, 0.25, -0.375, 0.375)


@dataclass(frozen=True, eq=False)
class Along:
    use: Use
    x: Expr
    middle: float
    length: float

    @staticmethod
    def of(model: FieldModel, use: Use, axis: str) -> "Along":
        """Without an axis, the time."""
        if not axis:
            first, last = model.extents.duration
            return Along(use, TIME, (first + last) / 2, last - first)
        span = model.contents.spans[model.contents.axes.index(axis)]
        return Along(use, position(axis), (span.first + span.last) / 2, span.period)

    def around(self) -> Expr:
        """The distance from a fitted centre, in fitted widths."""
        centre = self.use.inner("c", "centre of", self.length, _PLACES, self.middle)
        width = self.use.inner("w", "width of", self.length / 8, (0, -1), domain=Support.POSITIVE)
        return (self.x - centre) / width

    def phase(self) -> Expr:
        turns = (1.0, 0.5, 1.5, 2.0, 3.0, 4.0)
        k = self.use.inner("q", "wavenumber of", 2 * math.pi / self.length, turns)
        return k * (self.x - self.middle) + self.use.inner("phi", "phase of", starts=(0, 1, 2))

    def growth(self) -> Expr:
        return self.use.inner("q", "growth of", 1 / self.length, (2, -2, 6, -6)) * self.x

    def inverse(self) -> Expr:
        """As a radius brings it into a Laplacian."""
        spans = self.use.model.contents.spans
        only_if(any(position(span.letter) == self.x and span.first >= 0 for span in spans))
        return 1 / self.x


Profile = Callable[[Along], Expr]
PROFILES: tuple[Profile, ...] = (
    lambda a: a.x,
    lambda a: a.x**2,
    lambda a: cos(2 * math.pi / a.length * a.x),
    lambda a: sin(2 * math.pi / a.length * a.x),
    lambda a: sin(a.phase()),
    lambda a: exp(-(a.around() ** 2)),
    lambda a: tanh(a.around()),
    lambda a: exp(a.growth()),
    Along.inverse,
)
WHOLE_WAVES = (2, 3)
"""The places of the profiles that are one wave around a ring."""
