"""Run an experiment in a world, and write it as a table that `run` reads back."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Dataset
from discover.extend.extensions import Spec, blaming, load_extensions
from discover.grammar.errors import DiscoverError
from discover.worlds.catalogue import BUILT_IN
from discover.worlds.world import Setting, World

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a finite number"}


@dataclass(frozen=True, eq=False)
class Experiment:
    table: pd.DataFrame
    options: Mapping[str, Any]
    """The roles that a table cannot show, as options of `run`: input, run, context and error."""
    arrays: Mapping[str, Any] | None = None
    """Fields or images, which no table holds. The table is then empty."""

    @property
    def data(self) -> "pd.DataFrame | Mapping[str, Any]":
        """What `run` takes, together with `options`."""
        return self.table if self.arrays is None else self.arrays

    def csv(self) -> str:
        """The table as text. Fields and images have none."""
        if self.arrays is not None:
            raise DiscoverError(
                "this world gives arrays, which CSV cannot hold; add --out FILE.npz"
            )
        return self.table.to_csv(index=False, lineterminator="\n")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new CSV file, or for arrays a new .npz file.

        Args:
            path: A file that does not exist yet.
        """
        kind, *suffixes = ("CSV", ".csv", ".txt", "") if self.arrays is None else ("arrays", ".npz")
        if Path(path).suffix.lower() not in suffixes:
            raise DiscoverError(
                f"this sample is written as {kind}, so end its name in {suffixes[0]}, not {path}"
            )
        try:
            with Path(path).open("xb") as file:
                if self.arrays is None:
                    file.write(self.csv().encode())
                else:
                    np.savez(file, **self.arrays)
        except FileExistsError:
            raise DiscoverError(f"{path} exists already; choose another --out") from None
        except OSError as error:
            raise DiscoverError(f"cannot write {path}: {error.strerror}") from error


def list_worlds(plugins: Sequence[Spec] = ()) -> list[World]:
    """The worlds that can be sampled and explored.

    Args:
        plugins: Files or modules whose worlds are listed too.
    """
    return [*BUILT_IN, *load_extensions(plugins).worlds]


def sample_world(
    name: str | World,
    set: Mapping[str, Setting] | None = None,
    *,
    seed: int = 0,
    plugins: Sequence[Spec] = (),
) -> Experiment:
    """One experiment in a world. The same seed and settings give the same table.

    Args:
        name: A world, or its name.
        set: New values of its settings.
        seed: Decides the noise.
        plugins: Files or modules that hold more worlds.
    """
    world = name if isinstance(name, World) else find_world(name, list_worlds(plugins))
    if seed < 0:
        raise DiscoverError(f"--seed takes a whole number from 0 up, not {seed}")
    settings = {key: _setting(world, key, value) for key, value in (set or {}).items()}
    with blaming(f"the world {world.name}"):
        return experiment_of(world.observe(seed, **settings))


def experiment_of(sample: object) -> Experiment:
    return _of_dataset(sample) if isinstance(sample, Dataset) else _of_columns(sample)


def find_world(name: str, worlds: Sequence[World]) -> World:
    for world in worlds:
        if world.name == name:
            return world
    names = ", ".join(world.name for world in worlds)
    raise DiscoverError(f"there is no world {name!r}; choose from {names}, or give its --plugin")


def _setting(world: World, name: str, value: Setting) -> Setting:
    """The value in the type of the setting's default."""
    if name not in world.settings:
        names = ", ".join(world.settings) or "none"
        raise DiscoverError(f"the world {world.name} has no setting {name!r}; it has {names}")
    default, text = world.settings[name], str(value).strip()
    if isinstance(default, str):
        return text
    wanted = next(kind for kind in _WANTED if isinstance(default, kind))
    try:
        number = _TRUTH[text.lower()] if wanted is bool else float(text)
    except (KeyError, ValueError):
        number = math.nan
    if not math.isfinite(number) or wanted(number) != number:
        raise DiscoverError(f"--set {name} takes {_WANTED[wanted]}, not {text!r}")
    setting: Setting = wanted(number)
    return setting


def _of_columns(columns: object) -> Experiment:
    if not isinstance(columns, Mapping | pd.DataFrame):
        raise TypeError(f"it must return columns by name, not a {type(columns).__name__}")
    arrays = {str(name): np.asarray(column) for name, column in columns.items()}
    if any(array.ndim > 1 for array in arrays.values()):
        return Experiment(pd.DataFrame(), {}, arrays)
    table = pd.DataFrame(
        {name: a if a.dtype.kind in "iU" else a.astype(float) for name, a in arrays.items()}
    )
    if table.empty:
        raise ValueError("it returned no rows")
    return Experiment(table, {})


def _of_dataset(dataset: Dataset) -> Experiment:
    if shaped := [c.name for c in (*dataset.observed, *dataset.inputs) if c.shape]:
        raise ValueError(f"{shaped[0]} has several values a row, which CSV cannot hold")
    several, tables = len(dataset.runs) > 1, []
    for number, run in enumerate(dataset.runs, 1):
        columns = {dataset.time_name: run.times, **run.observed}
        errors = {f"{name}_error": values for name, values in run.errors.items()}
        table = pd.DataFrame({**columns, **errors, **run.inputs, **run.context})
        tables.append(table.assign(run=number) if several else table)
    roles = {
        "input": [channel.name for channel in dataset.inputs],
        "run": ["run"] * several,
        "context": [channel.name for channel in dataset.context],
        "error": [f"{name}_error" for name in dataset.runs[0].errors],
    }
    options = {option: ",".join(names) for option, names in roles.items() if names}
    return Experiment(pd.concat(tables, ignore_index=True), options)
