"""The user's names and units for a program's variables and constants, and its formulas in sympy.

Sympy objects are built node by node. No text is ever parsed, so a column's name stays a name.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import sympy
from sympy.printing.str import StrPrinter

from discover.evaluators.dataset import Channel, Dataset
from discover.grammar.algebra.form import NUMBERS
from discover.grammar.constants import Constant
from discover.grammar.expr import TIME, Expr
from discover.grammar.model import MARK, Model
from discover.grammar.operators import OPERATORS
from discover.grammar.variables import Variable, input_of, presence_of, rate_of, value_of, zero_of

_STEP, DELAY = sympy.Function("step"), sympy.Function("delay")
_EXP = sympy.Function("exp")
"""Sympy's own splits exp(a*(x - b)) into two factors whenever a printer moves a sign."""
SHOWN_DIGITS, _LONG_NUMBER = 5, 12


def to_sympy(e: Expr, symbols: Mapping[Expr, Any], *, brief: bool = False) -> Any:
    if e.op == "number":
        long = len(repr(e.label)) > _LONG_NUMBER  # such as a user's 1/763
        simple = sympy.Rational(e.label).limit_denominator(10**6 if long else 12)
        third = simple.q == 3 and e.label in NUMBERS
        exact = float(simple) == e.label and (1 in (abs(simple.p), simple.q) or third)
        return simple if exact else sympy.Float(e.label)
    if not e.args:
        return sympy.Symbol(e.label) if e.op == "named" else symbols[e]
    entry, args = OPERATORS[e.op], [to_sympy(arg, symbols, brief=brief) for arg in e.args]
    if e.op == "step" and brief:
        return _STEP(*args)
    if e.op in ("min", "max") and brief:  # a sensor's rail is a measured value
        args = [sympy.Float(f"{float(x):.{SHOWN_DIGITS}g}") if x.is_Float else x for x in args]
    if e.op == "positive" and brief:
        return args[0]
    if entry.sympy:
        return getattr(sympy, entry.sympy)(*args, *([] if e.label is None else [e.label]))
    return entry.build(*args) if entry.build else to_sympy(e.expanded(), symbols, brief=brief)


def _fresh(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class Notation:
    def __init__(self, equations: Model, dataset: Dataset) -> None:
        self._equations, self._dataset = equations, dataset
        self.inputs: tuple[Channel, ...] = (*dataset.inputs, *dataset.context)
        taken = {"t", *(channel.symbol for channel in (*dataset.observed, *self.inputs))}
        names = {equations.states[i]: dataset.observed[c].symbol for c, i in equations.own.items()}
        hidden = {own.state: own for own in equations.hidden}
        names = {x: name for x, name in names.items() if not (x in hidden and hidden[x].name)}
        for state in (state for state in equations.states if state not in names):
            own, unseen = hidden.get(state), state.slot - len(dataset.observed)
            if state.is_velocity:
                name = f"{names[value_of(state.slot)]}_dot"
            elif own and own.repeats is not None:
                name = "{}_lag{}".format(*self._kept(state, names))
            else:
                name = (
                    f"z{unseen + 1}" if unseen >= 0 else f"{dataset.observed[unseen].symbol}_true"
                )
            names[state] = _fresh(own.name if own and own.name else name, taken)
        self.states = {state: names[state] for state in equations.states}
        self.constants = self._name_constants(taken)

    def _kept(self, variable: Variable, names: Mapping[Variable, str]) -> tuple[str, int]:
        """In a map: whose value a variable holds, and from how many steps back."""
        for own in self._equations.hidden:
            if own.state == variable and own.repeats is not None:
                name, back = self._kept(Variable(own.repeats), names)
                return name, back + 1
        return self.inputs[variable.column].symbol if variable.is_input else names[variable], 0

    @cached_property
    def indexed(self) -> dict[Any, Any]:
        """For the right side of x[k] in a map: each variable with the index of its step."""
        variables = (*self.states, *map(input_of, range(len(self._dataset.inputs))))
        kept = {self.symbols[x.leaf]: self._kept(x, self.states) for x in variables}
        return {x: sympy.Symbol(f"{name}[k-{back + 1}]") for x, (name, back) in kept.items()}

    def _name_constants(self, taken: set[str]) -> dict[str, str]:
        """Namesakes are told apart by their variable, and failing that by a number."""
        constants = self._equations.constants
        told = {c.key: c.name for c in constants if c.key.startswith("shared/")}
        told = {key: _fresh(name, taken) for key, name in told.items()}  # the user's come first
        constants = tuple(c for c in constants if c.key not in told)
        plain = Counter(c.name for c in self._equations.constants)
        observed = [channel.symbol for channel in self._dataset.observed]
        owners = [
            observed[c.slot] if c.slot < len(observed) else self.states[value_of(c.slot)]
            for c in constants
        ]
        names = [
            f"{c.name}_{owner}" if plain[c.name] > 1 and len(set(owners)) > 1 else c.name
            for c, owner in zip(constants, owners, strict=True)
        ]
        numbered = [
            f"{name}_{names[: i + 1].count(name)}" if names.count(name) > 1 else name
            for i, name in enumerate(names)
        ]
        told |= {c.key: _fresh(name, taken) for c, name in zip(constants, numbered, strict=True)}
        return {c.key: told[c.key] for c in self._equations.constants}

    @cached_property
    def symbols(self) -> dict[Expr, Any]:
        names = {state.leaf: name for state, name in self.states.items()}
        names |= {input_of(j).leaf: channel.symbol for j, channel in enumerate(self.inputs)}
        for state, name in self.states.items():
            names[rate_of(state)] = f"{name}'"
        names |= {c.leaf: self.constants[c.key] for c in self._equations.constants}
        found = {leaf: sympy.Symbol(name) for leaf, name in (names | {TIME: "t"}).items()}
        # A sensor's zero in one run and a gap in another channel are no part of the law.
        channels = range(len(self._equations.observe))
        found |= {leaf(c): sympy.S.Zero for c in channels for leaf in (zero_of, presence_of)}
        found |= {nuisance.leaf: sympy.S.Zero for nuisance in self._equations.nuisances}
        for lag in self._equations.dynamics.lags:
            found[lag.state.leaf] = DELAY(found[lag.signal.leaf], to_sympy(lag.time, found))
        return found

    def variable(self, index: int) -> str:
        """The name of a state, a channel or an input, by its `Variable`."""
        if (own := Variable(index)).is_input:
            return self.inputs[own.column].symbol
        return self.states.get(own) or self._dataset.observed[own.slot].symbol

    def sentence(self, line: str, values: Mapping[str, float] | None) -> str:
        """A line of a statement, with the constants' values if given, or else their names."""
        parts = line.split(MARK)
        for place in range(1, len(parts), 2):
            if (name := parts[place]) not in self.constants:
                parts[place] = self.variable(int(name))
            elif values is None or (place == 1 and parts[2].startswith(" is ")):
                parts[place] = self.constants[name]
            else:
                parts[place] = f"{values[name]:.{SHOWN_DIGITS}g}"
        return "".join(parts).replace("+ -", "- ").replace("- -", "+ ").replace("= --", "= ")

    def formula(self, e: Expr, *, brief: bool = False) -> Any:
        """`e` in sympy, with a symbol for each constant. If `brief`, a chart's edge is `step`,
        and the solver's guards are left out."""
        return to_sympy(e, self.symbols, brief=brief)

    def numbers(self, values: Mapping[str, float]) -> dict[Any, Any]:
        return {
            sympy.Symbol(name): sympy.Float(values[key]) for key, name in self.constants.items()
        }

    def unit(self, constant: Constant) -> str:
        """Empty when a column that it depends on states no unit, unless such columns cancel."""
        time = None if self._dataset.logarithmic else self._dataset.time
        units = {"t": time.unit if time else ""}
        units |= {f"x{i}": channel.unit for i, channel in enumerate(self._dataset.observed)}
        units |= {f"u{j}": channel.unit for j, channel in enumerate(self.inputs)}
        powers: Counter[str] = Counter()
        for base, power in constant.dimension:
            if base not in units:  # a hidden variable's, or that of a formula
                return ""
            powers[units[base]] += power  # type: ignore[assignment]
        if "" in powers and (powers.pop("") or not units["t"]):
            return ""
        return " ".join(
            unit if power == 1 and len(powers) == 1 else
            (unit if unit.isalpha() else f"({unit})") + (f"^{power:g}" if power != 1 else "")
            for unit, power in sorted(powers.items(), key=lambda item: -item[1])
            if power
        )  # fmt: skip


def filled(formula: Any, numbers: Mapping[Any, Any]) -> Any:
    """The formula with numbers for its constants, unsimplified if a double would overflow."""
    found = formula.xreplace(numbers)
    if all(0 < abs(float(x)) < math.inf for x in found.atoms(sympy.Float) if x):
        return found
    with sympy.evaluate(False):
        return formula.xreplace(numbers)


def arranged(formula: Any, numbers: Mapping[Any, Any], *, numeric: bool) -> Any:
    """For reading: terms in the order of their constants, each led by its constant factor.

    With `numeric`, that factor is one short number. Brackets such as k (x - x0) stay whole.
    """
    variables = formula.free_symbols - numbers.keys()
    if not variables:
        value = float(formula.xreplace(numbers))
        return (
            sympy.Float(f"{value:.{SHOWN_DIGITS}g}")
            if numeric and formula.free_symbols
            else formula
        )
    if formula.is_Mul:
        factor, rest = formula.as_independent(*variables, as_Add=False)
        parts = (
            sympy.Mul.make_args(arranged(factor, numbers, numeric=numeric)) if factor != 1 else ()
        )
        others = sorted(
            sympy.Mul.make_args(rest),
            key=lambda arg: (not arg.as_base_exp()[0].is_Symbol, str(arg)),
        )
        return sympy.Mul(
            *parts, *(arranged(arg, numbers, numeric=numeric) for arg in others), evaluate=False
        )
    args = formula.args
    if formula.is_Add:
        order = list(numbers)

        def place(term: Any) -> tuple[bool, int, bool, str]:
            latest = max((order.index(s) for s in term.free_symbols if s in numbers), default=-1)
            return (
                not term.free_symbols & variables,
                latest,
                term.could_extract_minus_sign(),
                str(term),
            )

        fixed, varying = formula.as_independent(*variables, as_Add=True)
        alike = defaultdict(list)
        for term in sympy.Add.make_args(varying):
            factor, rest = term.as_independent(*variables, as_Add=False)
            alike[rest].append(factor)
        args = [sympy.Mul(sympy.Add(*factors), rest) for rest, factors in alike.items()]
        args += [] if fixed == 0 else [fixed] if numeric else sympy.Add.make_args(fixed)
        args = sorted(args, key=place)
        if (
            len(args) == 2
            and args[1] == 1
            and args[0].xreplace(numbers if numeric else {}).could_extract_minus_sign()
        ):
            args.reverse()  # 1 - x
    parts = [arranged(arg, numbers, numeric=numeric) for arg in args]
    if formula.func is sympy.exp:
        return _EXP(*parts)
    return formula.func(*parts, evaluate=False) if parts else formula


class _Printer(StrPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Any) -> str:
        value = float(number)
        short = f"{value:.{SHOWN_DIGITS}g}"
        return short if float(short) == value and "e" in short else repr(value)


def plain(formula: Any, order: str | None = None) -> str:
    """Sympy syntax, in which every number reads back as the same double."""
    return str(_Printer({"order": order}).doprint(formula))
