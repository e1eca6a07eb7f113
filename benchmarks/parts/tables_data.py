"""The problems of `benchmarks.tables`, each set in the order in which it is numbered from 1."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from benchmarks.common import data_folder
from discover.grammar.expr import Expr, evaluate, lift
from discover.grammar.parse import parse

_LAWS = """
michaelis-menten | 3.7*S/(0.83+S) | S 0.02 10
logistic | 9.3/(1+27*exp(-0.83*t)) | t 0 10
arrhenius | 2.3e7*exp(-5400/T)*C**1.37 | T 280 420, C 0.1 2
cooling | 21.3+63*exp(-t/7.7) | t 0 30
hill | 0.4+5.1*x**2.7/(9.3+x**2.7) | x 0.1 20
freundlich-two | 0.83*c**0.41*exp(910/T) | c 0.05 20, T 280 360
two-decays | 4.3*exp(-0.21*t)+1.7*exp(-2.3*t) | t 0 15
vogel-fulcher | 0.024*exp(570/(T-140)) | T 200 500
lorentz-peak | 1.3+0.17*x+4.4/(1+((x-6.3)/0.45)**2) | x 0 10
carreau | 0.3+41/(1+(2.3*g)**2)**0.31 | g 0.01 300
ring-down | 2.6*exp(-0.23*t)*cos(3.4*t+0.7) | t 0 12
herschel-bulkley | 7.3+1.9*g**0.56 | g 0.1 200
competitive-inhibition | 7.3*S/(1.7*(1+I/0.6)+S) | S 0.1 10, I 0 3
cauchy-index | 1.504+0.0042/w**2+0.00031/w**4 | w 0.25 1.2
haldane | 5.3*S/(0.7+S+S**2/4.3) | S 0.05 30
bet | 3.1*47*p/((1-p)*(1+46*p)) | p 0.01 0.8
van-der-waals | 0.083*T/(V-0.043)-3.6/V**2 | T 300 500, V 0.1 1.5
butler-volmer | 0.013*(exp(14.3*u)-exp(-23.1*u)) | u -0.15 0.22
morse | 4.6*(1-exp(-1.9*(r-0.74)))**2 | r 0.45 3
weibull | 1-exp(-(s/3.7)**2.4) | s 0.3 8
lennard-jones | 2.7*(0.9/r**12-1.3/r**6) | r 0.9 2.2
van-deemter | 0.37+1.9/u+0.083*u | u 0.3 30
gompertz | 8.3*exp(-4.7*exp(-0.6*t)) | t 0 12
curie-weiss | 2.7*H/(T-43)+0.004*H | T 55 300, H 0.5 5
bateman | 3.3*(exp(-0.17*t)-exp(-1.3*t))*D | t 0 24, D 1 5
eyring | 2.1e4*T*exp(-3900/T) | T 250 500
resonance | 1.7/sqrt((6.3-w**2)**2+0.37*w**2) | w 0.2 6
ricker | 4.7*S*exp(-0.31*S) | S 0.1 15
diode | 1.3e-9*(exp(V/(0.00013*T))-1) | V 0.01 0.6, T 250 350
two-site | 1.3*L/(0.07+L)+2.9*L/(6.1+L) | L 0.005 80
antoine | exp(16.3-3800/(T-46)) | T 280 450
ping-pong | 6.1*A*B/(0.7*B+1.9*A+A*B) | A 0.1 8, B 0.1 8
langmuir-hinshelwood | 0.7*a*x/(1+2.3*x+0.6*y)**2*y | a 1 2, x 0.05 3, y 0.1 6
hall-petch | 70+19.3/sqrt(d)+3.7*log(r) | d 0.005 1, r 0.001 10
stretched-decay | 2.3+1.7*exp(-(t/3.3)**0.62) | t 0.01 40
yukawa | 3.3*q*exp(-r/1.7)/r | q 1 4, r 0.3 7
sutherland | 1.458e-6*T**1.5/(T+110.4) | T 30 1500
beats | 1.7*sin(2.3*t+0.4)+0.9*sin(3.7*t-1.1) | t 0 20
schiller-naumann | 24.3/R*(1+0.17*R**0.687) | R 0.1 800
debye-relaxation | 2.3+5.9/(1+(0.37*w)**2) | w 0.03 100
paramagnet | 3.1*tanh(0.7*H/T)+0.013*H | H -20 20, T 1 8
varshni | 1.17-4.73e-4*T**2/(T+636) | T 4 900
two-peaks | 2.2*exp(-(x-3.1)**2/0.5)+1.3*exp(-(x-5.2)**2/1.7)+0.3 | x 0 10
einstein-solid | 24.9*(240/T)**2*exp(240/T)/(exp(240/T)-1)**2 | T 25 600
temperature-optimum | 12.3*x/(2.1+x)*exp(-((T-31)/9)**2) | x 0.1 12, T 5 50, u 1 5, v -1 1
ergun | 13.7*v/d**2+1.9*v**2/d | v 0.1 5, d 0.3 3, idle 1 2
temkin | 0.37*log(1+x/0.21)*T+4.3 | x 0.01 9, T 1 3
lognormal | 3.9*exp(-(log(d)-1.3)**2/0.43)/d | d 0.6 20
fermi | 1/(1+exp((E-5.3)/(0.086*T))) | E 3 8, T 2 12
light-response | 17*tanh(0.0043*I)-1.3 | I 0 900
gamma-ramp | 3.7*x**2.3*exp(-1.1*x/y)+0.9*z | x 0.2 8, y 0.5 2, z -3 3
bi-arrhenius | 3.1e3*exp(-4100/T)+0.27*exp(-900/T) | T 200 900
"""
"""Laws of the kind that is measured, with the range of each input."""
_EMPIRICAL = {
    "bode": "0.4 + 0.3*exp(0.693*n)", "hubble": "470*D", "ideal_gas": "8.314*n*T/V",
    "kepler": "365*a**1.5", "leavitt": "15.6 - 0.87*log(P)", "newton": "6.674e-11*m1*m2/r**2",
    "planck": "1.4745e-50*nu**3/(exp(4.799e-11*nu/T) - 1)",
    "rydberg": "9.116e-8/(1/n_1**2 - 1/n_2**2)", "schechter": "0.0957*L**-1.2*exp(-4e-9*L)",
}  # fmt: skip


@dataclass(frozen=True)
class Case:
    name: str
    table: Mapping[str, np.ndarray]
    """The inputs, and last the target y."""
    law: Expr
    columns: np.ndarray
    clean: np.ndarray
    """The law at those columns."""
    units: Sequence[str] = ()
    equation: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)
    guesses: Mapping[str, float] = field(default_factory=dict)

    @property
    def leaves(self) -> list[Expr]:
        return [Expr("input", label=j) for j in range(len(self.columns))]

    @property
    def with_units(self) -> dict[str, np.ndarray]:
        pairs = zip(self.table.items(), self.units, strict=True)
        return {f"{name} [{unit}]" if unit else name: own for (name, own), unit in pairs}


def _case(name: str, formula: str, inputs: Mapping[str, np.ndarray], **values: float) -> Case:
    """The inputs are renamed v0, v1, …, so that their names give nothing away."""
    leaves = {n: Expr("input", label=j) for j, n in enumerate(inputs)}
    law = parse(
        formula, lambda n: (leaves | {"pi": lift(math.pi)}).get(n, Expr("constant", label=n))
    )
    at = {leaves[n]: x for n, x in inputs.items()}
    with np.errstate(all="ignore"):
        clean = evaluate(law, at | {Expr("constant", label=n): v for n, v in values.items()})
    table = {f"v{j}": x for j, x in enumerate(inputs.values())} | {"y": clean}
    return Case(name, table, law, np.array([*inputs.values()]), clean, values=values)


def _measured(case: Case, y: np.ndarray) -> Case:
    return replace(case, table={**case.table, "y": y})


def feynman(noise: float) -> Iterator[Case]:
    """10,000 rows, with noise in proportion to the target's root mean square, as in SRBench."""

    def unit(powers: Sequence[float]) -> str:
        bases = zip(("m", "s", "kg", "K", "V"), powers, strict=True)
        return " ".join(f"{base}^{power:g}" for base, power in bases if power) or "rad"

    records = json.loads((data_folder() / "feynman" / "feynman.json").read_text())
    for seed, record in enumerate(r for r in records if r["in_srbench_116"]):
        random, own = np.random.default_rng(seed), record["variables"]
        inputs = {v["name"]: random.uniform(v["low"], v["high"], 10_000) for v in own}
        case = _case(record["id"], record["formula"], inputs)
        y = case.clean + noise * np.sqrt(np.mean(case.clean**2)) * random.standard_normal(10_000)
        units = [*(unit(v["units"]) for v in own), unit(record["output_units"])]
        yield replace(_measured(case, y), units=units)


def laws(noise: float, rows: int = 200) -> Iterator[Case]:
    """What spans decades is drawn evenly in its logarithm, or has proportional noise."""
    for seed, line in enumerate(_LAWS.strip().splitlines()):
        (name, formula, ranges), random, inputs = line.split(" | "), np.random.default_rng(seed), {}
        for symbol, *ends in map(str.split, ranges.split(", ")):
            (low, high), u = map(float, ends), random.random(rows)
            inputs[symbol] = (
                low * (high / low) ** u if 0 < 40 * low < high else low + u * (high - low)
            )
        case = _case(name, formula, inputs)
        y, z = case.clean, noise * random.standard_normal(rows)
        yield _measured(case, y * np.exp(z) if 0 < 100 * y.min() < y.max() else y + y.std() * z)


def empirical(noise: float) -> Iterator[Case]:
    """The target is the quantity, not its logarithm. Rows where it underflows are left out."""
    for name, formula in _EMPIRICAL.items():
        table = pd.read_csv(data_folder() / "empirical-bench" / f"{name}.csv")
        table = table[table["y"].abs() > 1e-290]
        inputs = {column: table[column].to_numpy(float) for column in table.columns[:-2]}
        yield _measured(_case(name, formula, inputs), table["y"].to_numpy())


def nist(noise: float) -> Iterator[Case]:
    for path in sorted((data_folder() / "nist-strd").glob("*.dat")):
        text, (y, *columns) = path.read_text(), np.loadtxt(path, skiprows=60).T
        left, right = re.search(r"\n\s+(y|log\[y\])\s*=(.*?)\+\s+e\s", text, re.DOTALL).groups()
        right = " ".join(
            right.replace("[", "(").replace("]", ")").replace("arctan", "atan").split()
        )
        right = re.sub(r"\bx(\d?)\b", lambda x: f"v{int(x[1] or 1) - 1}", right)
        lines = re.findall(r"(b\d) =\s+(\S+)\s+\S+\s+(\S+)\s+(\S+)", text)
        guesses, values, errors = ({own[0]: float(own[k]) for own in lines} for k in (1, 2, 3))
        inputs = {f"v{j}": x for j, x in enumerate(columns)}
        case = _case(path.stem, right if left == "y" else f"exp({right})", inputs, **values)
        equation = f"{'y' if left == 'y' else 'log(y)'} = {right}"
        yield replace(_measured(case, y), equation=equation, errors=errors, guesses=guesses)


def noise(_: float) -> Iterator[Case]:
    """From 6 to 1,000 rows and 1 to 6 inputs. The target is normal, uniform, skewed or heavy."""
    for seed in range(100):
        random = np.random.default_rng(seed)
        rows, count = round(6 * (1000 / 6) ** random.random()), random.integers(1, 7)
        inputs = {f"v{j}": random.uniform(random.choice([-3, 1]), 5, rows) for j in range(count)}
        draws = random.normal, random.uniform, random.lognormal, random.laplace
        yield _measured(_case(f"{seed}: {rows} rows", "v0", inputs), draws[seed % 4](size=rows))
