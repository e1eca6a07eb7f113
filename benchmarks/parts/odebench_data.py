"""ODEBench's systems, its noisy trajectories, and how a found law is judged against the truth."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import sympy
from scipy.integrate import solve_ivp

TIMES = np.linspace(0, 10, 512)
_MOST_CALLS = 200_000


@dataclass(frozen=True)
class System:
    id: int
    name: str
    rates: tuple[sympy.Expr, ...]
    starts: tuple[tuple[float, ...], ...]

    @property
    def states(self) -> list[sympy.Symbol]:
        return [sympy.Symbol(f"x_{i}") for i in range(len(self.rates))]

    def measure(self, noise: float, seed: int = 0) -> dict[str, np.ndarray]:
        path = integrate(self.states, self.rates, self.starts[0])
        random = np.random.default_rng([self.id, round(1000 * noise), seed])
        path = path * (1 + noise * random.standard_normal(path.shape))
        return {"t": TIMES, **dict(zip(map(str, self.states), path, strict=True))}


def systems(folder: Path) -> list[System]:
    """The definitions are the benchmark's own formulas, not a user's text."""
    return [
        System(
            entry["id"],
            entry["name"],
            tuple(sympy.sympify(rate).subs(entry["constants"]) for rate in entry["rhs"]),
            tuple(map(tuple, entry["initial_conditions"])),
        )
        for entry in json.loads((folder / "odebench" / "odebench.json").read_text())
    ]


def integrate(states, rates, start) -> np.ndarray:
    """NaN if the law cannot be followed to the end."""
    function, calls = (
        sympy.lambdify([sympy.Symbol("t"), states], list(rates)),
        iter(range(_MOST_CALLS)),
    )

    def counted(t, x):
        next(calls)
        return function(t, x)

    try:
        with np.errstate(all="ignore"):
            path = solve_ivp(counted, (0, 10), start, "LSODA", TIMES, rtol=1e-9, atol=1e-11).y
    except (StopIteration, ValueError, TypeError):
        path = np.empty((0, 0))
    return path if path.shape[1:] == TIMES.shape else np.full((len(start), len(TIMES)), np.nan)


def r2(system: System, rates: dict[str, sympy.Expr], which: int) -> float:
    """Variance-weighted, from the true initial condition. A law with other states cannot count."""
    if set(rates) != set(map(str, system.states)):
        return -np.inf
    truth = integrate(system.states, system.rates, system.starts[which])
    found = integrate(system.states, [rates[str(x)] for x in system.states], system.starts[which])
    with np.errstate(all="ignore"):
        value = 1 - ((found - truth) ** 2).sum() / (truth.var(axis=1).sum() * len(TIMES))
    return float(np.nan_to_num(value, nan=-np.inf))


def _skeleton(e: sympy.Expr) -> str:
    """The formula with every fitted number blanked. Small whole exponents are kept."""
    if e.is_number:
        return "c"
    if e.is_Pow:
        whole = e.exp.is_number and float(e.exp).is_integer()
        return f"({_skeleton(e.base)})^{int(e.exp) if whole else 'c'}"
    if e.is_Mul or e.is_Add:
        parts = {_skeleton(arg) for arg in e.args if e.is_Add or not arg.is_number}
        return ("+" if e.is_Add else "*").join(sorted(parts)).join("()" if e.is_Add else ("", ""))
    return f"{e.func}({','.join(map(_skeleton, e.args))})" if e.args else str(e)


def terms(rate: sympy.Expr) -> frozenset[str]:
    """The skeletons of the expanded rate's terms. Only products of sums are multiplied out."""
    rate = rate.replace(
        sympy.Max, lambda a, b: b if a.is_number and 0 < a < 1e-3 else sympy.Max(a, b)
    )
    atoms = [
        a
        for a in rate.atoms(sympy.Function, sympy.Pow)
        if not (a.is_Pow and a.exp.is_Integer and (a.exp > 0 or a.base.is_Symbol))
    ]
    hidden = {atom: sympy.Symbol(_skeleton(atom)) for atom in atoms}
    return frozenset(map(_skeleton, sympy.Add.make_args(sympy.expand(rate.xreplace(hidden)))))


def exact(system: System, rates: dict[str, sympy.Expr]) -> bool:
    return set(rates) == set(map(str, system.states)) and all(
        terms(rates[str(x)]) == terms(rate)
        for x, rate in zip(system.states, system.rates, strict=True)
    )
