"""Measurements as the engine sees them: runs of named channels, in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Channel:
    """One measured or imposed quantity."""

    name: str
    """The column's header as the user wrote it, unit included. Never evaluated."""
    symbol: str
    """The identifier that stands for it in equations, unique within a dataset."""
    unit: str = ""
    kind: Literal["real", "count", "symbol"] = "real"
    shape: tuple[int, ...] = ()
    """The shape of one sample: () for a scalar, else per object, site or pixel."""
    axes: tuple[str, ...] = ()
    """The names of the dataset's axes that `shape` runs along."""
    labels: tuple[str, ...] = ()
    """What a symbol's values 0, 1, … stand for."""
    turn: tuple[float, float] | None = None
    """The ends of the circle, for an angle that wrapped in the file. Its values are unwrapped."""

    def as_recorded(self, values: Floats) -> Floats:
        """Wrapped as the file's values were."""
        if self.turn is None:
            return values
        return (values - self.turn[0]) % (self.turn[1] - self.turn[0]) + self.turn[0]

    def nearest(self, values: Floats, others: Floats) -> Floats:
        """The values, each moved by whole turns to lie beside the other."""
        if self.turn is None:
            return values
        period = self.turn[1] - self.turn[0]
        return values - period * np.nan_to_num(np.round((values - others) / period))


@dataclass(frozen=True)
class Axis:
    name: str
    kind: Literal["sites", "modes", "objects"]
    values: tuple[float, ...]
    """Evenly spaced coordinates on a ring, wavenumbers, or the objects' numbers."""


@dataclass(frozen=True, eq=False)
class Run:
    """One recording. Mappings are keyed by `Channel.name`, and axis 0 of each array is the row."""

    times: Floats
    """Never decreasing. A repeated time means several rows at that time."""
    observed: Mapping[str, Floats]
    """NaN marks a gap."""
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    """NaN marks a gap."""
    errors: Mapping[str, Floats] = field(default_factory=dict)
    """One-sigma error bars of the observed channels that have them."""
    context: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    """One number, or one for each object."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def complete(self) -> Mask:
        """The rows in which every channel and input has a value, or for an image some value."""
        found = np.ones(len(self), dtype=bool)
        for values in (*self.observed.values(), *self.inputs.values()):
            found &= np.isfinite(values).reshape(len(self), -1).any(axis=1)
        return found

    def take(self, rows: slice | Ints | Mask) -> "Run":
        """The same run with only the given rows."""
        return replace(
            self,
            times=self.times[rows],
            observed={name: values[rows] for name, values in self.observed.items()},
            inputs={name: values[rows] for name, values in self.inputs.items()},
            errors={name: values[rows] for name, values in self.errors.items()},
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Runs that share their channels."""

    runs: tuple[Run, ...]
    time: Channel | None
    """None when no column holds the time: `Run.times` then come from a stated step."""
    observed: tuple[Channel, ...]
    inputs: tuple[Channel, ...] = ()
    context: tuple[Channel, ...] = ()
    layout: str = "series"
    """The name of its domain. It decides the likelihood, never the law."""
    axes: tuple[Axis, ...] = ()

    @property
    def logarithmic(self) -> bool:
        """Whether the column `time` is a scale, of which `Run.times` hold the logarithm."""
        return self.layout == "scale"

    @property
    def timed(self) -> bool:
        """Whether `Run.times` are times, from a column or a stated step, and not row numbers."""
        return bool(self.time) or self.layout == "series"

    @property
    def time_name(self) -> str:
        return self.time.name if self.time else "t"

    @property
    def clock_name(self) -> str:
        """What `Run.times` hold."""
        return "ln " * self.logarithmic + self.time_name

    def settings(self, name: str) -> Floats:
        """The distinct values that a context takes."""
        return np.unique(np.concatenate([np.ravel(run.context[name]) for run in self.runs]))

    @property
    def rows(self) -> int:
        return sum(len(run) for run in self.runs)

    @property
    def time_range(self) -> tuple[float, float]:
        first = min(float(run.times[0]) for run in self.runs)
        last = max(float(run.times[-1]) for run in self.runs)
        if self.logarithmic:
            return float(f"{np.exp(first):.14g}"), float(f"{np.exp(last):.14g}")
        return first, last


def spans(mask: Mask) -> Ints:
    """The start and end of each unbroken stretch of True, one a row."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
