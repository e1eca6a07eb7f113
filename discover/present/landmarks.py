"""What a reader looks for on a formula's curve: its peak, its plateau, and where it is half-way."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from discover.evaluators.dataset import Floats
from discover.grammar.expr import Expr, derivative, evaluate
from discover.grammar.variables import input_of
from discover.present.fitted import FittedLaw

_GRID, _ZOOMS = 513, 6
_FAR = 10.0 ** np.arange(-3, 10, 0.25)
"""Steps away from the data, in units of their range."""
_LEVEL = 1e-3
"""A curve has levelled off once its last decades move it by this share of its range in the data."""
_Curve = Callable[[Floats], Floats]


class Landmark(NamedTuple):
    name: str
    value: float
    unit: str


def _crossings(f: _Curve, grid: Floats) -> Iterator[float]:
    """Where `f` changes its sign."""
    grid = grid[np.abs(f(grid)) > 0]
    for place in np.flatnonzero(np.diff(f(grid) > 0)):
        ends = grid[place : place + 2]
        for _ in range(_ZOOMS):
            fine = np.linspace(ends[0], ends[1], _GRID)
            first = int(np.diff(f(fine) > 0).argmax())
            ends = fine[first : first + 2]
        yield float(ends[0])


def _level(f: _Curve, path: Floats, size: float) -> float | None:
    """The value that `f` comes to along a path, if it does so without turning back."""
    y = f(path)
    y = y[: np.argmin([*np.isfinite(y), False])]  # an exponential may overflow on its way
    steps = np.diff(y)
    steady = len(y) > 12 and min(steps.max(), -steps.min()) < 1e-9 * size
    if not (steady and np.ptp(y[-3:]) < _LEVEL**2 * size):
        return None
    return float(y[-1]) * bool(abs(y[-1]) > _LEVEL * size)


@np.errstate(all="ignore")
def landmarks(law: FittedLaw, values: Mapping[str, float]) -> Iterator[Landmark]:
    """The derived quantities of a formula in one input, at these values of its constants."""
    equations, dataset = law.scored.equations, law.result.dataset
    mean, target = equations.observe[0].mean, dataset.observed[0]
    if len(used := {leaf.label for leaf in mean.leaves() if leaf.op == "input"}) != 1:
        return
    along, leaf = dataset.inputs[min(used)], input_of(min(used)).leaf
    x = np.concatenate([run.inputs[along.name] for run in dataset.runs])
    grid = np.nanquantile(x, np.linspace(0, 1, _GRID))
    grid = np.union1d(grid, np.linspace(grid[0], grid[-1], _GRID))

    def curve(e: Expr) -> _Curve:
        return lambda at: evaluate(e, {**equations.at(values), leaf: at}) * np.ones_like(at)

    f, slope = curve(mean), curve(derivative(mean, leaf))
    size, turns = float(np.ptp(f(grid))), list(_crossings(slope, grid))
    if len(turns) == 1:
        height = float(f(np.array(turns))[0])
        name = "peak" if height > f(grid[:1])[0] else "lowest"
        yield Landmark(f"{name} {target.symbol}", height, target.unit)
        yield Landmark(f"{along.symbol} at the {name}", turns[0], along.unit)
    right, left = grid[-1] + np.ptp(grid) * _FAR, grid[0] - np.ptp(grid) * _FAR
    if turns or (end := _level(f, np.append(grid, right), size)) is None:
        return
    if end:
        yield Landmark(f"plateau of {target.symbol}", end, target.unit)
    start = _level(f, np.append(grid[::-1], left), size)
    if start is None and grid[0] >= 0:
        left = grid[0] / (1 + _FAR)
        start = _level(f, np.append(grid[::-1], left), size)
    if start is not None:
        path = np.concatenate([left[::-1], grid, right])
        for middle in _crossings(lambda at: f(at) - (start + end) / 2, path):
            yield Landmark(f"{along.symbol} at half-way", middle, along.unit)
