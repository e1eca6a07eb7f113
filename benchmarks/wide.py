"""Systems of many variables: python -m benchmarks.wide springs:10 chain:20 lorenz96:40 phases:100

Each has 1% noise. A term is a variable's dependence on another, or on itself.
"""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import sympy
import typer
from scipy.integrate import solve_ivp

import discover
from benchmarks.common import header, row

_NOISE = 0.01


@dataclass(frozen=True)
class Draw:
    runs: list[dict[str, np.ndarray]]
    rates: list[sympy.Expr]
    """Each variable's highest derivative, in x0, x1, … and x0_dot, x1_dot, …."""
    order: int


def _symbols(count: int, suffix: str = "") -> list[sympy.Symbol]:
    return [sympy.Symbol(f"x{i}{suffix}") for i in range(count)]


def _measured(
    rates: list[sympy.Expr], starts: np.ndarray, times: np.ndarray, random: np.random.Generator,
    noise: float | None = None,
) -> Draw:  # fmt: skip
    count, order = len(rates), starts.shape[1] // len(rates)
    speeds = _symbols(count, "_dot") * (order - 1)
    flow = sympy.lambdify([sympy.Symbol("t"), _symbols(count) + speeds], speeds + rates)
    runs = []
    for start in starts:
        path = solve_ivp(flow, (0, times[-1]), start, "DOP853", times, rtol=1e-9).y[:count]
        path += (noise or _NOISE * path.std()) * random.standard_normal(path.shape)
        runs.append({"t": times - times[0], **{f"x{i}": own for i, own in enumerate(path)}})
    return Draw(runs, rates, order)


def springs(count: int, random: np.random.Generator) -> Draw:
    """Independent, and seen by their positions."""
    pairs = zip(_symbols(count), _symbols(count, "_dot"), strict=True)
    rates = [-random.uniform(1, 5) * x - random.uniform(0.05, 0.2) * v for x, v in pairs]
    return _measured(rates, random.normal(size=(1, 2 * count)), np.arange(800) * 0.05, random)


def chain(count: int, random: np.random.Generator) -> Draw:
    """Unlike masses and springs between two walls, seen by their positions."""
    x, v = [0, *_symbols(count), 0], _symbols(count, "_dot")
    k, m = random.uniform(1, 3, count + 1), random.uniform(0.7, 1.4, count)
    rates = [
        (k[i] * (x[i] - x[i + 1]) + k[i + 1] * (x[i + 2] - x[i + 1])) / m[i] - 0.05 * v[i]
        for i in range(count)
    ]
    return _measured(rates, random.normal(size=(1, 2 * count)), np.arange(1000) * 0.05, random)


def lorenz96(count: int, random: np.random.Generator) -> Draw:
    x = _symbols(count)
    rates = [(x[(i + 1) % count] - x[i - 2]) * x[i - 1] - x[i] + 8 for i in range(count)]
    return _measured(rates, random.normal(8, 1, (1, count)), 5 + np.arange(1000) * 0.02, random)


def phases(count: int, random: np.random.Generator) -> Draw:
    """Kuramoto's oscillators, with three neighbours on average. The noise is 0.02 rad."""
    x, rates = _symbols(count), [sympy.Float(w) for w in random.uniform(1, 3, count)]
    pairs = np.column_stack(np.triu_indices(count, 1))
    for i, j in random.permutation(pairs)[: 3 * count // 2]:
        pull = random.uniform(0.2, 0.5) * sympy.sin(x[i] - x[j])
        rates[i], rates[j] = rates[i] - pull, rates[j] + pull
    starts = random.uniform(0, 2 * np.pi, (5, count))
    return _measured(rates, starts, np.arange(200) * 0.1, random, 0.02)


SYSTEMS: dict[str, Callable] = {f.__name__: f for f in (springs, chain, lorenz96, phases)}


def drawn(name: str, seed: int = 0) -> Draw:
    kind, count = name.split(":")
    return SYSTEMS[kind](int(count), np.random.default_rng(seed))


def _terms(rates: list[sympy.Expr]) -> set[tuple[int, sympy.Expr]]:
    parts = (sympy.expand(rate).as_coefficients_dict() for rate in rates)
    return {(i, term) for i, own in enumerate(parts) for term in own}


def judged(own: Draw, law: discover.Law) -> tuple[int, int, int]:
    """The numbers of true terms, of those that were found, and of false ones."""
    names, rates = _symbols(len(own.rates), "_dot" * (own.order - 1)), law.rates
    true, found = _terms(own.rates), _terms([rates.get(str(x), sympy.S.Zero) for x in names])
    return len(true), len(true & found), len(found - true)


def main(names: list[str], seed: int = 0, budget: float = 60, workers: int = 1) -> None:
    header("system", "s", "most MB so far", "true terms", "found", "false", "trust")
    for name in names:
        own, began = drawn(name, seed), time.perf_counter()
        columns = [str(x) for x in _symbols(len(own.rates))]
        study = discover.run(own.runs, observe=columns, budget=budget, workers=workers)
        seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF)
        row(
            name,
            f"{seconds:.1f}",
            peak.ru_maxrss // 1024,
            *judged(own, study.selected),
            study.trust,
        )


if __name__ == "__main__":
    typer.run(main)
