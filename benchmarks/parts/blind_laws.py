"""Laws and instruments drawn at random. Nothing here is shared with the grammar.

A law is a stable skeleton of first or second order, plus one term that is a random expression tree.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

_UNARY = {
    "({})**2": np.square, "({})**3": lambda a: a**3, "tanh({})": np.tanh, "sin({})": np.sin,
    "abs({})": np.abs, "exp(-({})**2)": lambda a: np.exp(-a * a),
    "1/(1 + ({})**2)": lambda a: 1 / (1 + a * a),
}  # fmt: skip
FLAWS = ("delay", "clip", "rounding", "outliers", "correlated", "wander", "curve", "run noise")
_SKELETONS = {"relaxation": (1, 1), "oscillator": (2, 1), "pair": (2, 2), "chain": (2, 1)}
"""The number of states, and how many of them are measured."""
_BEYOND = 1.25
"""The test record swings this much wider than those that are searched."""


def _tree(random: np.random.Generator, count: int, depth: int) -> tuple[str, Callable]:
    if depth == 0:
        i = int(random.integers(count))
        return f"s{i}", lambda s: s[i]
    text, f = _tree(random, count, depth - 1)
    if random.random() < 0.4:
        other, g = _tree(random, count, 0)
        return f"{text}*{other}", lambda s: f(s) * g(s)
    name, gain = random.choice(list(_UNARY)), round(random.uniform(0.7, 1.8), 2)
    return name.format(f"{gain}*{text}"), lambda s: _UNARY[name](gain * f(s))


@dataclass(frozen=True)
class Draw:
    text: str
    flaws: tuple[str, ...]
    runs: list[pd.DataFrame]
    test: pd.DataFrame
    """A new run, through the same instrument but without its noise."""
    driven: bool


def _law(random: np.random.Generator) -> tuple[str, int, int, bool, Callable]:
    skeleton = str(random.choice(list(_SKELETONS)))
    count, measured = _SKELETONS[skeleton]
    a, b = random.uniform(0.4, 1.5), random.uniform(0.1, 0.5)
    matrix = np.array({
        "relaxation": [[-a]], "oscillator": [[0, 1], [-1, -b]], "pair": [[-b, a], [-1, -b / 2]],
        "chain": [[-a, 1], [0, -2 * a - b]],
    }[skeleton])  # fmt: skip
    driven = skeleton in ("relaxation", "chain") or random.random() < 0.5
    text, term = _tree(random, count, int(random.integers(1, 3)))
    size = random.choice([0, 1, -1], p=[0.2, 0.4, 0.4]) * random.uniform(0.2, 0.7)
    place = count - 1 if skeleton == "oscillator" else int(random.integers(count))

    def rates(s: np.ndarray, u: float) -> np.ndarray:
        change = matrix @ s
        change[-1] += u
        change[place] += size * term(s)
        return change

    said = f"{skeleton}{' driven' * driven}" + f", s{place}' += {size:.2f}*{text}" * bool(size)
    return said, count, measured, driven, rates


def _path(rates: Callable, start: np.ndarray, times: np.ndarray, u: np.ndarray, delay: float):
    """The input is held between rows, and was at its first value before them."""
    jumps = times[1:][np.diff(u) != 0] + delay
    edges, parts = np.concatenate([[0], jumps[jumps < times[-1]], times[-1:]]), []
    for a, b in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        level = u[max(np.searchsorted(times, (a + b) / 2 - delay) - 1, 0)]
        found = solve_ivp(
            lambda _, s, level=level: rates(s.clip(-50, 50), level), (a, b), start, "DOP853",
            dense_output=True, rtol=1e-9, atol=1e-11,
        )  # fmt: skip
        own = times[(times >= a) & (times < b)]
        parts += [found.sol(own)] if len(own) else []
        start = found.y[:, -1]
    return np.hstack([*parts, start[:, None]])


def _errors(random: np.random.Generator, flaws: tuple[str, ...], shape: tuple[int, ...]):
    """In units of the white noise."""
    errors = random.standard_normal(shape) * (
        3 ** random.uniform(-1, 1) if "run noise" in flaws else 1
    )
    if "outliers" in flaws:
        errors += (random.random(shape) < 0.03) * random.normal(0, 30, shape)
    if "correlated" in flaws:
        errors += lfilter([0.6], [1, -0.9], random.standard_normal(shape))
    if "wander" in flaws:
        errors += np.cumsum(random.standard_normal(shape), axis=1) * 3 / shape[1] ** 0.5
    return errors


def draw(seed: int) -> Draw:
    random = np.random.default_rng(seed)
    while True:
        text, count, measured, driven, rates = _law(random)
        runs, rows = int(random.choice([1, 1, 2, 4])), int(random.choice([300, 600, 1200]))
        possible = [f for f in FLAWS if (driven or f != "delay") and (runs > 1 or f != "run noise")]
        flaws = tuple(
            sorted(random.choice(possible, random.integers(1, 3), replace=False).tolist())
        )
        times = np.linspace(0, (80 if driven else 30) / runs**0.5, rows // runs)
        delay, paths, inputs = random.uniform(0.3, 2) * ("delay" in flaws), [], []
        for width in [1.0] * runs + [_BEYOND]:
            hold = max(round(random.uniform(1, 4) / times[1]), 1)
            inputs.append(
                driven * width * random.uniform(-1.5, 1.5, len(times)).repeat(hold)[: len(times)]
            )
            start = random.standard_normal(count)
            start *= width * (0.5 if driven else 1.5) / np.linalg.norm(start)
            paths.append(_path(rates, start, times, inputs[-1], delay)[:measured])
        if np.abs(paths).max() < 8 and np.std(paths, axis=2).min() > 0.1:
            break
    spread = np.std(paths[:-1], axis=(0, 2))[:, None]
    low, high = np.quantile(paths[:-1], [0.06, 0.94], axis=(0, 2))[..., None]
    tick, gain = 10 ** random.uniform(-3, 3, 2)
    unit = 10 ** random.uniform(-3, 3, (measured, 1))
    zero = random.choice([0, 1], (measured, 1)) * random.uniform(-20, 20, (measured, 1))
    noise, bend = spread * 10 ** random.uniform(-2.5, -1.5), 0.08 * ("curve" in flaws) / spread

    def recorded(path: np.ndarray, u: np.ndarray, noisy: bool) -> pd.DataFrame:
        y = path + bend * path**2 + noisy * noise * _errors(random, flaws, path.shape)
        y = np.round(y / (3 * noise)) * 3 * noise if noisy and "rounding" in flaws else y
        y = y.clip(low, high) if "clip" in flaws else y
        columns = {"t": tick * times, **dict(zip("xy", unit * (y + zero), strict=False))}
        return pd.DataFrame(columns | ({"u": gain * u} if driven else {}))

    tables = [
        recorded(path, u, i < runs) for i, (path, u) in enumerate(zip(paths, inputs, strict=True))
    ]
    return Draw(text, flaws, tables[:-1], tables[-1], bool(driven))
