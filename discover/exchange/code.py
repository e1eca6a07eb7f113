"""A law as source text that works without this package.

An export for sympy needs neither numba nor pandas, so those load where they are used.
"""

import keyword
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import derivative
from discover.grammar.model import table
from discover.grammar.operators import OPERATORS
from discover.present.fitted import FittedLaw, Parameter
from discover.present.notation import plain
from discover.present.printing import one_line
from discover.present.templates import render

_FUNCTIONS = {entry.sympy: entry for entry in OPERATORS.values() if entry.sympy and entry.written}
_CHECKED_ROWS, _STIFF = 2000, 30.0
"""A law is stiff if a row spans so many time constants of its fastest decay."""
_RESERVED = {
    *_FUNCTIONS,
    "delay",
    "updates",
    "readouts",
    "sympy",
    "rates",
    "formulas",
    "constants",
    "energy",
    "ends",
    "_known",
    "__debug__",
}


@dataclass(frozen=True)
class _Variable:
    identifier: str
    key: str
    """What the exported code's user calls it: a column's header, or a symbol."""
    value: float = 0.0
    note: str = ""
    symbol: str = ""


def module(law: FittedLaw, to: str) -> str:
    """The source of a Python module. `to` is "python", "torch" or "sympy"."""
    if law.formulas:
        return _formula_module(law, to)
    if law.field_rates:
        return _field_module(law, to)
    if not law.dynamic:
        raise DiscoverError(
            f"only differential equations, maps and formulas are exported as {to}; use --to latex, "
            "or `discover simulate` for this law's predictions"
        )
    return _series_module(law, to)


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


def _series_module(law: FittedLaw, to: str) -> str:
    equations, notation, dataset = law.scored.equations, law.notation, law.result.dataset
    dynamics, count = equations.dynamics, len(law.states)
    moves = [
        *map(notation.formula, (dynamics.coupled if dynamics.step else dynamics.rates)[:count])
    ]
    readings = [notation.formula(observation.reading) for observation in equations.observe]
    energy = (
        [notation.formula(equations.energy)] if to == "sympy" and law.energy is not None else []
    )
    used = {symbol.name for e in (*moves, *readings, *energy) for symbol in e.free_symbols}
    inputs = {
        c: way for c, way in zip(notation.inputs, dynamics.between, strict=True) if c.symbol in used
    }
    every = ["t", *notation.states.values(), *(c.symbol for c in notation.inputs)]
    names = _identifiers([*every, *(p.name for p in law.parameters)])
    # In code that runs, a delayed signal is one more argument.
    late = {
        notation.symbols[lag.state.leaf]: sympy.Symbol(notation.states[lag.state])
        for lag in dynamics.lags
    }
    moves, readings, energy = (
        [_code(e.xreplace({} if to == "sympy" else late), names) for e in own]
        for own in (moves, readings, energy)
    )
    called = _called(" ".join([*moves, *readings, *energy]).replace("delay(", "("))
    time, start, stiff = (
        _start(law) if to != "sympy" else (0.0, [0.0] * len(equations.unknowns), False)
    )
    rezeroed = (law.states[equations.primary[channel]] for channel in equations.rezeroed)
    columns = {channel.symbol: channel.name for channel in notation.inputs}
    return render(
        f"{to}.py.j2",
        summary=[*map(one_line, law.text.splitlines())],
        time=_Variable("t", dataset.clock_name, time),
        states=[_Variable(names[s], s, x) for s, x in zip(law.states, start, strict=False)],
        zeros=dict(zip(rezeroed, start[len(equations.states) :], strict=False)),
        inputs=[
            _Variable(names[c.symbol], c.name, note=way, symbol=c.symbol)
            for c, way in inputs.items()
        ],
        lags=[
            _Variable(names[symbol.name], columns.get(call.args[0].name, call.args[0].name), past)
            for (call, symbol), past in zip(late.items(), start[count:], strict=False)
        ],
        delays=[
            call.args[1].name if call.args[1].is_Symbol else float(call.args[1]) for call in late
        ],
        constants=[_constant(p, names[p.name]) for p in law.parameters if p.name in used],
        observed={dataset.observed[c].name: law.states[i] for c, i in equations.primary.items()},
        readouts=dict(zip((channel.name for channel in dataset.observed), readings, strict=True)),
        turns={channel.name: channel.turn for channel in dataset.observed if channel.turn},
        sizes=_sizes(law)[:count],
        time_scale=law.result.outcome.protocol.scales.time,
        step=dynamics.step,
        stiff=stiff,
        rates=moves,
        energy="".join(energy),
        functions=called,
        imports=_imports(called, "torch" if to == "torch" else "numpy"),
    )


def _sizes(law: FittedLaw) -> list[float]:
    equations, scales = law.scored.equations, law.result.outcome.protocol.scales
    own = {hidden.state: hidden.size for hidden in equations.hidden}
    return [own.get(state) or scales.size(state) for state in equations.states]


def _formula_module(law: FittedLaw, to: str) -> str:
    from discover.reading.layouts.categories import categories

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
        summary=[*map(one_line, law.text.splitlines())],
        target=_Variable(names[target.symbol], target.name, symbol=target.symbol),
        inputs=[_Variable(names[c.symbol], c.name, symbol=c.symbol) for c in inputs],
        categories={channel.name: own for channel, own in categories(inputs).items()},
        ranges={n: (float(np.nanmin(x)), float(np.nanmax(x))) for n, x in columns.items()},
        constants=[_constant(p, names[p.name]) for p in law.parameters if p.name in used],
        formula=code,
        functions=_called(code),
        imports=_imports(_called(code), "torch" if to == "torch" else "numpy"),
    )


def _field_module(law: FittedLaw, to: str) -> str:
    from discover.evaluators.fields.scene import Scene

    dataset, formula, equations = law.result.dataset, law.notation.formula, law.scored.equations
    scene, rates = Scene.of(dataset), {n: formula(e) for n, e in equations.field_rates.items()}
    axes, ends = scene.contents.axes, {}
    for key, e in equations.boundaries.items():
        if found := re.fullmatch(r"(.+)\((.)=(.+)\)", key):
            field, _, along = (found[1], "", "") if found[1] in rates else found[1].rpartition("_")
            given = formula(e).xreplace({sympy.Symbol("measured"): sympy.Symbol(key)})
            ends[field, found[2], float(found[3]), len(along)] = given
    used = {s.name for e in (*rates.values(), *ends.values()) for s in e.free_symbols}
    forcing = [leaf.label for leaf in scene.contents.sources if leaf.op == "forcing"]
    wanted = {
        name: (stem, along)
        for name in sorted(used - {*rates, *forcing})
        for stem, _, along in [name.rpartition("_")]
        if stem in (*rates, *forcing) and set(along) <= set(axes)
    }
    forcing = [n for n in forcing if n in used or any(n == stem for stem, _ in wanted.values())]
    constants = [p for p in law.parameters if p.name in used]
    given = sorted(used - {"t", *axes, *rates, *forcing, *wanted, *(p.name for p in constants)})
    known = {*(c.symbol for c in law.notation.inputs), *equations.boundaries}
    if scene.variables or scene.amplitudes or not known.issuperset(given):
        raise DiscoverError(
            f"only a local law of fields on sites is exported as {to}; use --to latex, "
            "or `discover simulate` for this law's predictions"
        )
    names = _identifiers(dict.fromkeys(["t", *axes, *rates, *forcing, *sorted(used)]))
    own = {name: _Variable(identifier, name) for name, identifier in names.items()}
    codes = [_code(e, names) for e in (*rates.values(), *ends.values())]
    return render(
        "field.py.j2",
        to=to,
        summary=[*map(one_line, law.text.splitlines())],
        plain=[own[name] for name in ("t", *axes, *given)],
        fields=[own[name] for name in (*rates, *forcing)],
        arguments=", ".join(names[name] for name in ("t", *axes)),
        slopes=[(own[n], own[f], [own[a] for a in along]) for n, (f, along) in wanted.items()],
        wanted=wanted,
        constants=[_constant(p, names[p.name]) for p in constants],
        inputs=[*given, *forcing],
        sites={a: own.tolist() for a, own in zip(axes, scene.places, strict=True)},
        periodic=[axis for axis in axes if axis in equations.boundaries],
        rates=list(zip((own[name] for name in rates), codes, strict=False)),
        ends=list(zip(ends, codes[len(rates) :], strict=True)),
        functions=_called(" ".join(codes)),
        imports=_imports(_called(" ".join(codes)), "torch" if to == "torch" else "numpy"),
    )


def _called(code: str) -> list[str]:
    called = set(re.findall(r"(\w+)\(", code))
    if unknown := called.difference(_FUNCTIONS):
        raise DiscoverError(f"cannot export the function {min(unknown)}; --to latex shows the law")
    return sorted(called)


def _constant(p: Parameter, identifier: str) -> _Variable:
    note = one_line(f"{p.meaning}, ± {p.stderr:.2g} {p.unit}")
    return _Variable(identifier, p.name, p.value, note)


def _start(law: FittedLaw) -> tuple[float, list[float], bool]:
    """Where `simulate` starts the study's first run, and whether the law is stiff along it."""
    from discover.evaluators.series.simulate import Simulator
    from discover.simulation.forecast import own_runs

    equations, values = law.scored.equations, law.scored.fit.values
    simulator = Simulator(equations, values, law.result.outcome.protocol)
    piece, opening = own_runs(law, simulator)[0]
    start, head = simulator.starts([opening]), piece.take(slice(_CHECKED_ROWS))
    leaves = equations.along(values, head.times, simulator.run([head], start).states, head.inputs)
    decays = table(
        [-derivative(f, x.leaf) for x, f in zip(equations.states, equations.rates, strict=True)],
        leaves,
    )
    stiff = bool((decays[:, 1:] * np.diff(head.times) > _STIFF).any())
    return float(piece.times[0]), equations.as_read(start[0]).tolist(), stiff
