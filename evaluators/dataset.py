"""Measurements as the engine sees them: runs of named channels, in the user's units."""

from collections.abc import Mapping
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
    context: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.times)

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

    @property
    def rows(self) -> int:
        return sum(len(run) for run in self.runs)

    @property
    def time_range(self) -> tuple[float, float]:
        return (
            min(float(run.times[0]) for run in self.runs),
            max(float(run.times[-1]) for run in self.runs),
        )
