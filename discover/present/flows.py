"""The couplings of a scale-flow program: each one's β, and where it vanishes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.grammar.expr import Expr, evaluate
from discover.grammar.variables import input_of, variable
from discover.present.notation import Notation, arranged, plain
from discover.result import Result

_GRID = 4001
_REACH = 3.0
"""Fixed points are sought up to this many times the largest coupling, on its side of zero."""


@dataclass(frozen=True)
class BetaZero:
    value: float
    attracts: bool
    """Whether the coupling, coming from its measured values, nears it as the scale grows."""
    extrapolated: bool
    """Whether it lies beyond the measured couplings, where β is not known."""


@dataclass(frozen=True)
class Running:
    coupling: str
    scale: str
    beta: Any
    """d coupling / d ln scale, in sympy."""
    fixed_points: tuple[BetaZero, ...]
    written: tuple[str, str]
    """β with the constants' names, and with their values."""

    def lines(self, numeric: bool) -> list[str]:
        lines = [f"β = d {self.coupling} / d ln {self.scale} = {self.written[numeric]}"]
        for point in self.fixed_points if numeric else ():
            way = "grows" if point.attracts else "falls"
            name = "extrapolated fixed point" if point.extrapolated else "fixed point"
            lines.append(f"{name}: {self.coupling} = {point.value:.5g}, as {self.scale} {way}")
        return lines

    def to_json(self) -> dict[str, Any]:
        points = [asdict(point) for point in self.fixed_points]
        names = {"coupling": self.coupling, "scale": self.scale}
        return names | {"beta": plain(self.beta), "fixed_points": points}


def _fixed_points(
    beta: Expr, leaf: Expr, known: dict[Expr, float], seen: Sequence[float]
) -> list[BetaZero]:
    from scipy.optimize import brentq

    def at(g: float | Floats) -> Any:
        with np.errstate(all="ignore"):
            return evaluate(beta, {**known, leaf: np.float64(g)}) + 0 * g

    typical = max(seen, key=abs)
    grid = np.linspace(0, _REACH * typical, _GRID)
    values = at(grid)
    size = np.nanmedian(np.abs(values))
    crossings = np.flatnonzero(values[:-1] * values[1:] < 0)
    roots = [0.0] * bool(abs(values[0]) <= 1e-5 * size)
    roots += [float(brentq(at, *sorted(grid[i : i + 2]))) for i in crossings]
    nudge = 1e-3 * typical
    return [
        BetaZero(root, bool(at(root + nudge) * nudge < 0), not min(seen) < root < max(seen))
        for root in roots
        if abs(at(root)) <= 1e-5 * size  # a pole also changes the sign
    ]


def running(scored: Scored, notation: Notation, result: Result) -> list[Running]:
    equations, values = scored.equations, scored.fit.values
    dataset, known = result.dataset, equations.at(values)
    leaves = {c.key: c.leaf for c in equations.constants}
    flows = [
        (leaves[f.key], notation.variable(input_of(f.input)), f.beta, [values[f.key]])
        for f in equations.flows
    ]
    if dataset.logarithmic:
        samples = result.outcome.protocol.scales.samples
        for state, rate in zip(map(variable, equations.states), equations.rates, strict=True):
            flows.append((state, dataset.time_name, rate, [*map(float, samples[state])]))
    found = []
    for leaf, scale, beta, seen in flows:
        name, formula = notation.symbols[leaf], notation.formula(beta)
        numbers = {s: v for s, v in notation.numbers(values).items() if s != name}
        form, text = (plain(arranged(formula, numbers, numeric=n), "none") for n in (False, True))
        alone = all(x.op in ("number", "constant") or x == leaf for x in beta.leaves())
        points = _fixed_points(beta, leaf, known, seen) if alone else []
        found.append(Running(str(name), scale, formula.xreplace(numbers), (*points,), (form, text)))
    return found
