"""The 70 polynomial chaotic systems: python -m benchmarks.chaos [NUMBER]... [--noise 0.1 --runs 1]

As in the PySINDy benchmark, each run has 1,000 rows at 100 a period, and the noise is a share of
the RMS of all columns together.
"""

import json
import time
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import sympy
import typer
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import discover
from benchmarks.common import data_folder, header, in_parallel, row

ELEVEN = (28, 4, 5, 12, 31, 35, 42, 44, 48, 52, 64)
"""Lorenz, and ten more that were chosen before any was run."""
_ROWS, _PERIODS, _SETTLING = 1000, 10, 5


@dataclass(frozen=True)
class System:
    number: int
    name: str
    rates: tuple[sympy.Expr, ...]
    start: tuple[float, ...]
    period: float

    @property
    def states(self) -> list[sympy.Symbol]:
        return [sympy.Symbol(f"x_{i}") for i in range(len(self.rates))]

    def measure(self, noise: float, runs: int, seed: int) -> list[dict[str, np.ndarray]]:
        """Stretches of one path on the attractor, with a random time before each."""
        random, step = np.random.default_rng([self.number, seed]), _PERIODS * self.period / _ROWS
        flow = sympy.lambdify([sympy.Symbol("t"), self.states], list(self.rates))
        firsts = np.cumsum(_ROWS + random.integers(_SETTLING * 100, size=runs)) - _ROWS
        times = step * (firsts[:, None] + np.arange(_ROWS)).ravel()
        path = solve_ivp(flow, (0, times[-1]), self.start, "LSODA", times, rtol=1e-10, atol=1e-12).y
        path += noise * np.sqrt(np.mean(path**2)) * random.standard_normal(path.shape)
        return [
            {"t": step * np.arange(_ROWS), **dict(zip(map(str, self.states), own, strict=True))}
            for own in np.split(path, runs, axis=1)
        ]


def systems() -> list[System]:
    """The definitions are the benchmark's own formulas, not a user's text."""
    entries = json.loads((data_folder() / "dysts-polynomial" / "systems.json").read_text())
    return [
        System(i, e["name"], (*map(sympy.sympify, e["rhs"]),), e["initial_condition"], e["period"])
        for i, e in enumerate(entries, 1)
    ]


def _coefficients(system: System, rates: list[sympy.Expr]) -> dict[tuple, float]:
    """By equation and monomial. Raises `PolynomialError` if a rate is no polynomial."""
    parts = (sympy.Poly(rate, *system.states).terms() for rate in rates)
    return {(i, powers): float(c) for i, terms in enumerate(parts) for powers, c in terms if c}


def _error(true: dict[tuple, float], found: dict[tuple, float]) -> float:
    """The spectral norm of the coefficient matrix's error, over that of the matrix."""
    count, monomials = 1 + max(i for i, _ in true), sorted({m for _, m in {*true, *found}})
    a, b = (
        np.array([[own.get((i, m), 0.0) for m in monomials] for i in range(count)])
        for own in (true, found)
    )
    return float(np.linalg.norm(a - b, 2) / np.linalg.norm(a, 2))


def _covered(system: System, law: discover.Law) -> list[bool]:
    """For an exact law: whether each constant's 95% interval holds its true value."""
    symbolic = [law.symbolic_rates[str(x)] for x in system.states]
    constants = [c for c in law.parameters if any(e.has(sympy.Symbol(c.name)) for e in symbolic)]
    symbols = [sympy.Symbol(c.name) for c in constants]
    misses = [
        c
        for own, true in zip(symbolic, system.rates, strict=True)
        for c in sympy.Poly(own - true, *system.states).coeffs()
    ]
    miss = sympy.lambdify([symbols], misses)
    truth = least_squares(lambda v: np.array(miss(v), float), [c.value for c in constants]).x
    return [abs(c.value - v) < 1.96 * c.stderr for c, v in zip(constants, truth, strict=True)]


def ours(system: System, noise: float, runs: int, seed: int, budget: float) -> tuple:
    data, true = system.measure(noise, runs, seed), _coefficients(system, list(system.rates))
    began = time.process_time()
    study = discover.run(data, holdout=0, budget=budget, workers=1)
    seconds, law = time.process_time() - began, study.selected
    try:
        found = _coefficients(system, [law.rates[str(x)] for x in system.states])
        found = found if len(law.rates) == len(system.rates) else {}
    except (KeyError, TypeError, sympy.PolynomialError):
        found = {}
    exact = found.keys() == true.keys()
    covered = _covered(system, law) if exact else []
    return seconds, _error(true, found), exact, covered, study.trust, law.text


def main(
    numbers: Annotated[list[int] | None, typer.Argument()] = None,
    noise: float = 0.01,
    runs: int = 5,
    eleven: Annotated[bool, typer.Option(help="Only Lorenz and ten more.")] = False,
    seed: int = 0,
    budget: float = 60,
    jobs: int = 2,
) -> None:
    numbers = ELEVEN if eleven else numbers
    chosen = [s for s in systems() if not numbers or s.number in numbers]
    cases, results = [(system, noise, runs, seed, budget) for system in chosen], []
    header("system", "CPU s", "coefficient error", "exact", "trust", "law")
    for system, result in zip(chosen, in_parallel(ours, cases, jobs), strict=True):
        seconds, error, exact, _, trust, law = result
        results.append(result)
        law = law.replace("\n", "; ")
        row(f"{system.number} {system.name}", f"{seconds:.1f}", f"{error:.2%}", exact, trust, law)
    seconds, errors, exact, covered, *_ = zip(*results, strict=True)
    intervals = [each for own in covered for each in own]
    print(f"error under 1%: {sum(e < 0.01 for e in errors)}/{len(errors)}; exact: {sum(exact)}")
    print(f"95% intervals that cover: {sum(intervals)}/{len(intervals)}")
    print(f"CPU seconds: median {np.median(seconds):.1f}, most {max(seconds):.1f}")


if __name__ == "__main__":
    typer.run(main)
