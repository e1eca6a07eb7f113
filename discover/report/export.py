"""A law as source text that works without this package."""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from discover.evaluators.series.simulate import Simulator
from discover.forecast import own_runs
from discover.grammar.errors import DiscoverError
from discover.grammar.operators import OPERATORS
from discover.present.fitted import FittedLaw, Parameter
from discover.present.notation import plain
from discover.present.tex import greek, printable, tex_text
from discover.present.views import measured
from discover.report.templates import render

TARGETS = ("python", "sympy", "latex", "torch")
_FUNCTIONS = {entry.sympy: entry for entry in OPERATORS.values() if entry.sympy and entry.written}
_RESERVED = {*_FUNCTIONS, "sympy", "rates", "formulas", "constants", "energy", "__debug__"}


@dataclass(frozen=True)
class _Variable:
    identifier: str
    key: str
    """What the exported code's user calls it: a column's header, or a symbol."""
    value: float = 0.0
    note: str = ""
    symbol: str = ""


def export(law: FittedLaw, to: str) -> str:
    """The source of a Python module for `python`, `torch` and `sympy`; a fragment for `latex`."""
    if to not in TARGETS:
        raise DiscoverError(f"--to takes one of {', '.join(TARGETS)}, not {to!r}")
    if law.family == "none":
        raise DiscoverError("no law was found, so there is nothing to export")
    if to != "latex" and law.formulas:
        return _formula_module(law, to)
    if to != "latex" and not law.differential:
        raise DiscoverError(
            f"only ordinary differential equations are exported as {to}; use --to latex, "
            "or `discover simulate` for this law's predictions"
        )
    return _latex(law) if to == "latex" else _module(law, to)


def _identifiers(names: Iterable[str]) -> dict[str, str]:
    """Only these reach the code unquoted, so they are checked here whatever their origin."""
    found: dict[str, str] = {}
    for name in names:
        word = unicodedata.normalize("NFKC", name)
        word = word if word.isidentifier() else "v"
        while keyword.iskeyword(word) or word in _RESERVED or word in found.values():
            word += "_"
        found[name] = word
    return found


def _code(formula: Any, identifiers: dict[str, str]) -> str:
    """Real symbols keep sympy from writing re(x), and plain numbers from writing E or sqrt(2)."""
    real = {s: sympy.Symbol(identifiers[s.name], real=True) for s in formula.free_symbols}
    return plain(
        formula.xreplace(real).replace(
            lambda e: e.is_number and not e.is_Number, lambda e: sympy.Float(float(e))
        )
    )


def _imports(functions: Iterable[str], library: str) -> list[str]:
    """Lines that give a library's functions their names in sympy.

    Sympy's Max and Min take any number of arguments, so the templates define those.
    """
    own = {f: getattr(_FUNCTIONS[f], library) or _FUNCTIONS[f].numpy for f in functions}
    renamed = [f"{name} as {f}" for f, name in own.items() if f not in (name, "Max", "Min")]
    same = ", ".join(f for f, name in own.items() if f == name)
    return [f"from {library} import {names}" for names in (*renamed, same) if names]


def _module(law: FittedLaw, to: str) -> str:
    equations, notation, dataset = law.scored.equations, law.notation, law.result.dataset
    used = {symbol.name for rate in law.symbolic_rates.values() for symbol in rate.free_symbols}
    inputs = {
        channel: way
        for channel, way in zip(notation.inputs, equations.dynamics.between, strict=True)
        if channel.symbol in used
    }
    energy = notation.formula(equations.energy) if law.energy is not None else None
    if to == "sympy" and energy is not None:
        used |= {symbol.name for symbol in energy.free_symbols}
    parameters = [p for p in law.parameters if p.name in used]
    names = _identifiers(
        ["t", *law.states, *(c.symbol for c in notation.inputs), *(p.name for p in law.parameters)]
    )
    rates = [_code(rate, names) for rate in law.symbolic_rates.values()]
    energy_code = _code(energy, names) if to == "sympy" and energy is not None else ""
    called = _called(" ".join([*rates, energy_code]))
    zeros = [equations.own[channel] for channel in equations.rezeroed]
    time, start = _start(law) if to != "sympy" else (0.0, [0.0] * (len(law.states) + len(zeros)))
    return render(
        f"{to}.py.j2",
        summary=[line for line in law.text.splitlines() if line.isprintable()],
        time=_Variable("t", dataset.clock_name, time),
        states=[_Variable(names[s], s, x) for s, x in zip(law.states, start, strict=False)],
        zeros={law.states[i]: x for i, x in zip(zeros, start[len(law.states) :], strict=True)},
        inputs=[
            _Variable(names[c.symbol], c.name, note=way, symbol=c.symbol)
            for c, way in inputs.items()
        ],
        constants=[_constant(p, names[p.name]) for p in parameters],
        observed={dataset.observed[c].name: law.states[i] for c, i in equations.own.items()},
        sizes=[law.result.outcome.protocol.scales.size(state) for state in equations.states],
        time_scale=law.result.outcome.protocol.scales.time,
        rates=rates,
        energy=energy_code,
        functions=called,
        imports=_imports(called, "torch" if to == "torch" else "numpy"),
    )


def _formula_module(law: FittedLaw, to: str) -> str:
    dataset, (mean,) = law.result.searched, law.means.values()
    formula, target = law.notation.formula(mean), dataset.observed[0]
    used = {symbol.name for symbol in formula.free_symbols}
    inputs = [channel for channel in dataset.inputs if channel.symbol in used]
    names = _identifiers([target.symbol, *sorted(used)])
    code = _code(formula, names)
    columns = {c.name: np.concatenate([run.inputs[c.name] for run in dataset.runs]) for c in inputs}
    return render(
        "formula.py.j2",
        to=to,
        summary=[line for line in law.text.splitlines() if line.isprintable()],
        target=_Variable(names[target.symbol], target.name, symbol=target.symbol),
        inputs=[_Variable(names[c.symbol], c.name, symbol=c.symbol) for c in inputs],
        ranges={n: (float(np.nanmin(x)), float(np.nanmax(x))) for n, x in columns.items()},
        constants=[_constant(p, names[p.name]) for p in law.parameters if p.name in used],
        formula=code,
        functions=_called(code),
        imports=_imports(_called(code), "torch" if to == "torch" else "numpy"),
    )


def _called(code: str) -> list[str]:
    called = set(re.findall(r"(\w+)\(", code))
    if unknown := called.difference(_FUNCTIONS):
        raise DiscoverError(f"cannot export the function {min(unknown)}; --to latex shows the law")
    return sorted(called)


def _constant(p: Parameter, identifier: str) -> _Variable:
    note = printable(f"{p.meaning}, ± {p.stderr:.2g} {p.unit}")
    return _Variable(identifier, p.name, p.value, note)


def _start(law: FittedLaw) -> tuple[float, list[float]]:
    """Where `simulate` starts the study's first run."""
    simulator = Simulator(law.scored.equations, law.scored.fit.values, law.result.outcome.protocol)
    piece, opening = own_runs(law, simulator)[0]
    return float(piece.times[0]), simulator.equations.as_read(
        simulator.starts([opening])[0]
    ).tolist()


def _tex_unit(unit: str) -> str:
    parts = re.split(r"\^(-?\d+(?:\.\d+)?)", unit)
    return "".join(f"$^{{{p}}}$" if i % 2 else tex_text(p) for i, p in enumerate(parts))


def _tex_number(text: str) -> str:
    powers = re.sub(r"e([-+]\d+)", lambda found: rf" \times 10^{{{int(found[1])}}}", text)
    return "$" + powers.replace("±", r"\pm").replace("inf", r"\infty") + "$"


def _tex_math(formula: str) -> str:
    """Math fonts hold no other scripts, so their letters are set as text."""
    formula = "".join(f"{{{g}}}" if (g := greek(c)) else c for c in formula)
    return re.sub(r"[^\x00-\x7f]+", lambda found: rf"\text{{{found[0]}}}", formula)


def _latex(law: FittedLaw) -> str:
    dataset = law.result.dataset
    constants = [
        (tex_text(p.name), _tex_number(measured(p)), _tex_unit(p.unit), tex_text(p.meaning))
        for p in law.parameters
    ]
    columns = [
        (tex_text(c.symbol), tex_text(c.name)) for c in (*dataset.observed, *law.notation.inputs)
    ]
    lines = [r"% Needs \usepackage{amsmath}.", r"\begin{equation}", _tex_math(law.latex)]
    lines.append(r"\end{equation}")
    for header, rows in (
        (("constant", "value", "unit", "meaning"), constants),
        (("symbol", "column"), [pair for pair in columns if pair[0] != pair[1]]),
    ):
        if rows:
            lines += ["", r"\begin{center}", rf"\begin{{tabular}}{{{'l' * len(header)}}}"]
            lines.append(" & ".join(header) + r" \\ \hline")
            lines += [" & ".join(row) + r" \\" for row in rows]
            lines += [r"\end{tabular}", r"\end{center}"]
    return "\n".join(lines) + "\n"
