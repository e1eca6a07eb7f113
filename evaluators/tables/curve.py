"""Fitting one formula to rows: leaves, a target, a linear map between them, and a kind of noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.tables import least_squares
from discover.evaluators.tables.assembly import Writer
from discover.evaluators.tables.least_squares import DEGREES, Packed, Tape
from discover.grammar.expr import Expr

PRECISION = 1e-11
"""No noise is less than this share of the target."""
_USUAL_POWER = 4.0
"""A power is a pure number, and the prior makes a much larger one rare."""


def _padded(values: Floats) -> Floats:
    widths = [*[(0, 0)] * (values.ndim - 1), (0, -values.shape[-1] % WIDTH)]
    return np.ascontiguousarray(np.pad(values, widths, mode="edge"), dtype=np.float64)


def finite(values: Floats, infinity: float = 0.0) -> Floats:
    """With zero where there is no number. Mostly there is, which is quick to see."""
    if math.isfinite(values.sum()):
        return values
    return np.nan_to_num(values, posinf=infinity, neginf=0.0)


def _rms(values: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest and largest * math.sqrt(np.mean((values / largest) ** 2))


@dataclass(frozen=True, eq=False)
class Sample:
    """target = mapping @ formula(columns), but for noise.

    With a `knee`, the noise is even in asinh(target / knee): it is absolute below the knee, and
    proportional above.
    """

    columns: Floats
    """(leaf, point)."""
    target: Floats
    mapping: csr_array | None = None
    """(row, point). None for the identity. A map allows no knee."""
    errors: Floats | None = None
    """Each row's noise, but for a common factor."""
    least_noise: float = 0.0
    """In units of the errors, or without them of the target."""
    knee: float = 0.0
    robust: bool = False
    """Whether the noise has outliers."""

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Ints) -> "Sample":
        errors = None if self.errors is None else self.errors[rows]
        mapping = None if self.mapping is None else self.mapping[rows]
        points = rows if mapping is None else np.unique(mapping.indices)
        return replace(
            self, columns=self.columns[:, points], target=self.target[rows], errors=errors,
            mapping=None if mapping is None else mapping[:, points],
        )  # fmt: skip

    def link(self, values: Floats) -> Floats:
        if not self.knee:
            return values
        level = np.log(np.abs(values) + np.hypot(values, self.knee)) - math.log(self.knee)
        return np.asarray(np.sign(values) * level)

    def gain(self, values: Floats) -> Floats:
        """How far a change of the values moves the residuals."""
        return self.weights / np.hypot(values, self.knee) if self.knee else self.weights

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.errors is None else 1 / self.errors

    def residuals(self, predicted: Floats) -> Floats:
        return (self.link(self.target) - self.link(predicted)) * self.weights

    def mapped(self, values: Floats) -> Floats:
        """From (…, point) to (…, row)."""
        return values if self.mapping is None else np.asarray(self.mapping @ values.T).T

    @cached_property
    def stretch_nats(self) -> float:
        """What turns a log loss of the residuals into one of the target."""
        return -float(np.log(self.gain(self.target)).sum())

    @cached_property
    def packed(self) -> Packed:
        linked, gains, pad = self.link(self.target), self.gain(self.target), -len(self) % WIDTH
        rounding = PRECISION * (1.0 if self.knee else _rms(self.target * self.weights))
        floor = max(rounding, self.least_noise * (gains.min() if self.knee else 1.0), 1e-150)
        spread = max(
            _rms((linked - np.average(linked, weights=self.weights)) * self.weights), floor
        )
        starts, places, entries = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        if self.mapping is not None:
            starts = np.pad(self.mapping.indptr, (0, pad), mode="edge").astype(np.int64)
            places, entries = self.mapping.indices.astype(np.int64), self.mapping.data
        return Packed(
            _padded(self.columns), _padded(self.target), _padded(linked),
            np.pad(self.weights, (0, pad)), len(self), float(self.knee), starts, places, entries,
            float(floor), float(spread), self.robust,
        )  # fmt: skip


def proportional_knee(target: Floats) -> float:
    """One so low that all noise is proportional. Beside zeros, it is the least other value."""
    least = float(np.abs(target[target != 0]).min(initial=math.inf)) if target.any() else 1.0
    return max(least * (1e-6 if target.all() else 1), 1e-295)


class Estimate(NamedTuple):
    values: Floats
    loss: float
    """-log of the target's probability at these values. Infinite if the formula has no value."""
    nats: float
    """The same, averaged over the prior of the constants and of the noise."""
    noise: float
    gram: Floats

    def covariance(self, robust: bool = False) -> Floats:
        """A constant that the rows do not fix gets a huge variance."""
        gram = self.gram[:-1, :-1] * ((DEGREES + 1) / (DEGREES + 3) if robust else 1)
        sizes = np.sqrt(gram.diagonal()).clip(1e-150)
        spectrum, axes = np.linalg.eigh(finite(gram / sizes / sizes[:, None]))
        root = axes / np.sqrt(spectrum.clip(1e-15)) / sizes[:, None] * self.noise
        return np.asarray(root @ root.T)


@dataclass(frozen=True, eq=False)
class Curve:
    """A formula, ready for the kernel."""

    tape: Tape
    powers: Sequence[int]
    """The constants that are exponents."""

    @staticmethod
    def written(
        writer: Writer, result: int, linear: Sequence[bool], growing: Sequence[bool]
    ) -> "Curve":
        """See `Tape` for `linear` and `growing`."""
        powers = sorted(j for j in writer.powers if 0 <= j < len(linear))
        return Curve(writer.tape(result, linear, growing), powers)

    @staticmethod
    def of(
        e: Expr, leaves: Sequence[Expr], constants: Sequence[Expr], linear: Sequence[bool] = ()
    ) -> "Curve":
        """`leaves` are those of a sample's columns."""
        writer, plain = Writer(len(leaves), len(constants)), [False] * len(constants)
        result = writer.expression(e, {leaf: j for j, leaf in enumerate([*leaves, *constants])})
        return Curve.written(writer, result, linear or plain, plain)

    def fit(
        self, sample: Sample, start: Sequence[float] | Floats, iterations: int = 500,
        tolerance: float = 1e-11, bar: float = math.inf,
    ) -> Estimate:  # fmt: skip
        """Stops once a step promises under `tolerance` nats, or crawls far above the loss `bar`."""
        values, stretch = np.array(start, dtype=np.float64), sample.stretch_nats
        loss, averaging, noise, gram = least_squares.fit(
            self.tape, sample.packed, values, iterations, tolerance, bar - stretch - len(sample)
        )
        steep = sum(2 * math.log(math.hypot(1, values[j] / _USUAL_POWER)) for j in self.powers)
        nats = loss + stretch + averaging + steep
        return Estimate(values, loss + stretch, nats if nats < math.inf else math.inf, noise, gram)

    def slopes(self, sample: Sample, values: Sequence[float] | Floats) -> tuple[Floats, Floats]:
        """The formula at each point, and its slopes there as (constant, point)."""
        columns, theta = sample.packed.columns, np.array(values, dtype=np.float64)
        out = np.empty((len(theta) + 1, columns.shape[1]))
        work = np.empty((2, len(self.tape.numbers), WIDTH))
        least_squares.slopes(self.tape, columns, theta, out, work)
        points = sample.columns.shape[1]
        return out[-1, :points], out[:-1, :points]
