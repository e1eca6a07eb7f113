"""What goes into a reading and what comes out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import ArrayLike, NDArray

from discover.columns import Columns
from discover.evaluators.dataset import Dataset

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, ArrayLike] | NDArray[Any]


@dataclass(frozen=True)
class ColumnRole:
    """What became of one column."""

    name: str
    role: str
    """One of time, observed, input, run, context, error and set aside."""
    unit: str
    reason: str
    """Why it was set aside, in plain words. Empty for the other roles."""


@dataclass(frozen=True)
class Reading:
    """A dataset, and how it came from the sources."""

    dataset: Dataset
    roles: tuple[ColumnRole, ...]
    notes: tuple[str, ...]
    question: str | None
    """Set when the choice of columns is the user's. A search should not start until it is made."""
    columns: Columns = field(default_factory=Columns)
    """The options that it was read with, and the time format if the file settled one."""
