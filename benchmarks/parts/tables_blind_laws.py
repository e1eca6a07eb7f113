"""Tables drawn at random. Nothing here is shared with the grammar.

A law is a random tree of positive functions with inner constants. Some of those functions cannot be
written in the grammar at all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

_UNARY = {
    "({0})**{1}": lambda a, c: a**c, "({0})**-{1}": lambda a, c: a**-c,
    "exp(-{1}*{0})": lambda a, c: np.exp(-c * a), "({1} + {0})": lambda a, c: c + a,
    "1/({1} + {0})": lambda a, c: 1 / (c + a), "hypot({1}, {0})": lambda a, c: np.hypot(c, a),
    "erf({1}*{0})": lambda a, c: special.erf(c * a),
    "asinh({1}*{0})": lambda a, c: np.arcsinh(c * a),
    "sech({0} - {1})": lambda a, c: 1 / np.cosh(a - c),
    "(2 + sin(3*{1}*{0}))": lambda a, c: 2 + np.sin(3 * c * a),
    "{1}**({0})": lambda a, c: c**a, "min({1}, {0})": lambda a, c: np.minimum(c, a),
}  # fmt: skip
_BINARY = {
    "({0} + {2}*{1})": lambda a, b, c: a + c * b, "{0}*{1}": lambda a, b, c: a * b,
    "{0}/({1})": lambda a, b, c: a / b,
    "1/(1/({0}) + {2}/({1}))": lambda a, b, c: 1 / (1 / a + c / b),
}  # fmt: skip
NOISES = ("absolute", "proportional", "error bars", "counts")
FLAWS = ("outliers", "useless", "kindred", "replicates", "groups", "gaps", "rounding")
_BEYOND = 0.2
"""The test rows lie up to this share of each input's range outside it."""
_TEST_ROWS = 500


def _tree(random: np.random.Generator, used: list[int], bends: int) -> tuple[str, Callable]:
    """It holds each of the `used` inputs once, and `bends` functions of one argument."""
    c = round(float(np.exp(random.uniform(-1, 1))), 2)
    if bends and (len(used) == 1 or random.random() < 0.25):
        (text, f), name = _tree(random, used, bends - 1), random.choice(list(_UNARY))
        return name.format(text, c), lambda u: _UNARY[name](f(u), c)
    if len(used) == 1:
        return f"u{used[0]}", lambda u: u[used[0]]
    cut, share = random.integers(1, len(used)), random.binomial(bends, 0.5)
    (a, f), (b, g) = _tree(random, used[:cut], share), _tree(random, used[cut:], bends - share)
    name = random.choice(list(_BINARY))
    return name.format(a, b, c), lambda u: _BINARY[name](f(u), g(u), c)


@dataclass(frozen=True)
class Draw:
    text: str
    traits: tuple[str, ...]
    table: pd.DataFrame
    test: pd.DataFrame
    """New rows over a wider range, without noise."""


def _measured(random: np.random.Generator, y: np.ndarray, noise: str) -> dict[str, np.ndarray]:
    level, z = 10 ** random.uniform(-2.5, -1), random.standard_normal(len(y))
    if noise == "error bars":
        bars = level * y.std() * 3 ** random.uniform(-1, 1, len(y))
        return {"y": y + bars * z, "y_err": bars}
    if noise == "counts":
        quantum = y.std() * level**2
        return {"y": random.poisson(np.abs(y) / quantum) * quantum * np.sign(y)}
    if noise == "proportional":
        return {"y": y * np.exp(level * z * y.std() / np.sqrt(np.mean(y * y)))}
    return {"y": y + level * y.std() * z}


@np.errstate(all="ignore")
def draw(seed: int) -> Draw:
    random = np.random.default_rng(seed)
    count, rows = random.choice([1, 1, 2, 2, 3, 4]), round(20 * 100 ** random.random())
    noise, flaws = random.choice(NOISES), random.choice(FLAWS, random.integers(3), replace=False)
    while True:
        twice = random.integers(count, size=int(random.random() < 0.35)).tolist()
        text, law = _tree(random, [*range(count), *twice], random.integers(1, 3))
        where = np.hstack([
            random.random((count, rows)), random.uniform(-_BEYOND, 1 + _BEYOND, (count, _TEST_ROWS))
        ])  # fmt: skip
        if "replicates" in flaws:
            where[:, :rows] = np.round(where[:, :rows] * 7) / 7
        wide = random.random((count, 1)) < 0.4
        u = np.where(wide, 0.1 * 50**where, 0.6 + 2.4 * where)
        y = law(u) * np.ones(u.shape[1])
        if 0.1 < y[:rows].std() / y[:rows].mean() < 2 and y.max() < 30 * y[:rows].max():
            break
    columns = {f"v{j}": x * 10 ** random.uniform(-6, 6) for j, x in enumerate(u)}
    if "groups" in flaws:
        group = random.integers(random.integers(2, 4), size=len(y))
        y = y * (1 + random.uniform(0.2, 1) * (group == 1))
        columns["kind"] = np.array(["ash", "elm", "oak"])[group]
    for j in range(random.integers(1, 9) * ("useless" in flaws)):
        columns[f"w{j}"] = random.normal(random.choice([0, 5]), 1, len(y))
    if "kindred" in flaws:
        columns["k"] = u[0] * np.exp(0.2 * random.standard_normal(len(y)))
    y = y + random.choice([0, 0, 1]) * random.uniform(-3, 3) * y[:rows].std()
    y *= 10 ** random.uniform(-9, 9)
    whole = pd.DataFrame({name: columns[name] for name in random.permutation(list(columns))})
    table = whole[:rows].assign(**_measured(random, y[:rows], noise))
    if "outliers" in flaws:
        table["y"] += (random.random(rows) < 0.04) * random.normal(0, 2 * y[:rows].std(), rows)
    if "rounding" in flaws:
        step = 10 ** np.floor(np.log10(y[:rows].std() / 5))
        table["y"] = np.round(table["y"] / step) * step
    if "gaps" in flaws:
        table = table.mask(random.random(table.shape) < 0.08)
    traits = (f"{rows} rows", str(noise), *sorted(flaws.tolist()))
    return Draw(text, traits, table, whole[rows:].assign(y=y[rows:]))
