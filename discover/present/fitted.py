"""A fitted program in the user's names and units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import sympy

from discover.evaluators.results import Scored
from discover.evaluators.row_selection import are_amounts
from discover.grammar.expr import ZERO, Expr
from discover.grammar.model import marked
from discover.grammar.modules.atlas import reads
from discover.grammar.modules.reactions import reaction
from discover.grammar.operators import sqrt
from discover.grammar.variables import Variable, value_of, velocity_of
from discover.present.flows import Running, running
from discover.present.notation import Notation, arranged, filled, plain
from discover.present.printing import finite
from discover.present.tex import equation_row, field_row, tex_text
from discover.present.words import worded
from discover.result import Result
from discover.search.records import Entry

_EXPRESSIONS = (
    "rates",
    "updates",
    "formulas",
    "readouts",
    "diffusion",
    "field_rates",
    "boundaries",
)


@dataclass(frozen=True)
class Parameter:
    name: str
    value: float
    stderr: float
    unit: str
    meaning: str


@dataclass(frozen=True)
class Nats:
    data: float
    structure: float
    parameters: float
    total: float


class FittedLaw:
    def __init__(self, entry: Entry, result: Result) -> None:
        self.scored, self.result = entry.scored, result
        self.free_run_r2 = entry.free_run_r2
        """R² of what `simulate` gives, over the unsealed rows that the law governs."""
        self.forecast_horizon = entry.forecast_horizon
        """Where that is poor, the time ahead for which forecasts keep an R² of 0.5. Else NaN."""
        self.notation = Notation(self.scored.equations, result.dataset)

    @staticmethod
    def of(scored: Scored, result: Result) -> "FittedLaw":
        """A program whose free run was not measured."""
        return FittedLaw(Entry(scored, 0.0), result)

    @property
    def family(self) -> str:
        """Such as "H+port" or "rates". "none" means that no law was found."""
        return self.scored.equations.family

    @property
    def states(self) -> list[str]:
        """Their names. An unobserved velocity ends in `_dot`."""
        names = (*self._named(self.scored.equations.rates), *self.scored.equations.names)
        return [] if self.family == "none" else list(names)

    def _named(self, expressions: Sequence[Expr]) -> dict[str, Expr]:
        """From one for each state. A delayed signal is written out, and so has no equation."""
        lags = {lag.state for lag in self.scored.equations.dynamics.lags}
        pairs = zip(self.notation.states.items(), expressions, strict=True)
        return {name: e for (state, name), e in pairs if state not in lags}

    @property
    def dynamic(self) -> bool:
        """Whether it is a set of differential equations in time, or a discrete map."""
        return bool(self.states and self.scored.equations.states)

    @property
    def differential(self) -> bool:
        """Whether it is a set of differential equations in time, with or without delays."""
        return self.dynamic and not self.scored.equations.dynamics.step

    @cached_property
    def symbolic_rates(self) -> dict[str, Any]:
        """Each state's rate in sympy, with the constants as symbols."""
        rates = self._named(self.scored.equations.rates) if self.differential else {}
        return {name: self.notation.formula(rate) for name, rate in rates.items()}

    @property
    def updates(self) -> dict[str, Any]:
        """Each state's next value in a discrete map, in sympy."""
        dynamics = self.scored.equations.dynamics
        return self._numeric(self._named(dynamics.coupled) if self.family == "map" else {})

    @property
    def diffusion(self) -> dict[str, Any]:
        """Each state's g in dx = f dt + g dW, in sympy, where that is not zero."""
        variances = self._named(self.scored.equations.dynamics.diffusion) if self.dynamic else {}
        return self._numeric({name: _root(e) for name, e in variances.items() if e != ZERO})

    @cached_property
    def rates(self) -> dict[str, Any]:
        """Each state's rate in sympy, in the user's units and at full precision."""
        numbers = self.notation.numbers(self.scored.fit.values)
        return {state: formula.xreplace(numbers) for state, formula in self.symbolic_rates.items()}

    def _numeric(self, expressions: Mapping[str, Expr]) -> dict[str, Any]:
        numbers = self.notation.numbers(self.scored.fit.values)
        return {name: filled(self.notation.formula(e), numbers) for name, e in expressions.items()}

    @property
    def means(self) -> dict[str, Expr]:
        """By its symbol, each column that is no state itself."""
        equations, observed = self.scored.equations, self.result.dataset.observed
        own = enumerate(equations.observe) if self.family != "none" else ()
        plain = {c for c in equations.own if observed[c].symbol in self.notation.states.values()}
        altered = ((c, o) for c, o in own if c not in plain or o.reading != o.mean)
        return {observed[c].symbol: o.reading for c, o in altered}

    @property
    def formulas(self) -> dict[str, Any]:
        """A table's target in sympy, as `rates` has the rates."""
        return {} if self.scored.equations.states else self._numeric(self.means)

    @property
    def readouts(self) -> dict[str, Any]:
        """Each column in sympy, as a function of the states."""
        pairs = zip(self.result.dataset.observed, self.scored.equations.observe, strict=False)
        return self._numeric({c.symbol: o.reading for c, o in pairs if self.dynamic})

    @property
    def field_rates(self) -> dict[str, Any]:
        """Each field's time derivative in sympy."""
        return self._numeric(self.scored.equations.field_rates)

    @property
    def boundaries(self) -> dict[str, Any]:
        """The condition at each end of each of a field's axes, in sympy."""
        return self._numeric(self.scored.equations.boundaries)

    @property
    def energy(self) -> Any:
        """The energy per unit mass in sympy, or None if the law has none."""
        if not (self.family.startswith("H") and self.differential):
            return None
        numbers = self.notation.numbers(self.scored.fit.values)
        return self.notation.formula(self.scored.equations.energy).xreplace(numbers)

    @cached_property
    def _shared_rates(self) -> set[str]:
        """The keys of reactions that the search found among signed variables. Nothing reacts there:
        two rates only share a constant."""
        program = self.scored.program  # a field has no slots, and a `reaction` of its own
        keys = {term.key("k") for term in program.using(reaction) if program.slots}
        result, physics = self.result, self.result.settings.physics
        told = any("->" in text for text in (*physics.start, *physics.require, *physics.compare))
        signed = keys and not told and not are_amounts(result.searched, result.outcome.protocol)
        return keys if signed else set()

    @property
    def parameters(self) -> list[Parameter]:
        """The constants, each with `name`, `value`, `stderr`, `unit` and `meaning`."""
        fit, notation, review = self.scored.fit, self.notation, self.result.review
        selected = review and self.scored.fit == self.result.outcome.ladder[-1].scored.fit
        errors = review.errors if review and selected else fit.errors
        return [
            Parameter(
                notation.constants[c.key],
                fit.values[c.key],
                errors[c.key],
                notation.unit(c),
                "rate"
                if c.key in self._shared_rates
                else worded(c.meaning, self.scored, self.result.outcome.protocol.scales),
            )
            for c in self.scored.equations.constants
        ]

    @property
    def nats(self) -> Nats:
        """The score: `data`, `structure`, `parameters` and `total`. Lower is better."""
        s = self.scored
        return Nats(s.fit.data_nats, s.structure_nats, s.parameter_nats, s.total_nats)

    @cached_property
    def _folded(self) -> dict[Variable, str]:
        """Each unobserved velocity, with the name of its position."""
        equations, names = self.scored.equations, self.notation.states
        return {
            state: names[value_of(state.slot)]
            for i, state in enumerate(equations.states)
            if state.is_velocity
            and i not in equations.sensed
            and equations.rates[i - 1] == state.leaf
        }

    def primed(self, formula: Any) -> Any:
        """With x' and x'' for an unobserved velocity and its rate."""
        return formula.xreplace(
            {
                sympy.Symbol(self.notation.states[state] + mark): sympy.Symbol(f"{name}'{mark}")
                for state, name in self._folded.items()
                for mark in ("", "'")
            }
        )

    def lines(self, numeric: bool) -> list[tuple[str, int, Any]]:
        """(name, order, right side). An unobserved velocity is written as its position's x'."""
        equations, names = self.scored.equations, self.notation.states
        folded = self._folded
        numbers = self.notation.numbers(self.scored.fit.values)
        formulas = [
            self.notation.formula(rate, brief=True)
            for rate in equations.dynamics.coupled or equations.rates
        ]
        lines, repeating = [], {lag.state for lag in equations.dynamics.lags}
        repeating |= {own.state for own in equations.hidden if own.repeats is not None}
        for state, formula in zip(equations.states, formulas, strict=True):
            if state in repeating or not (
                state.is_velocity or velocity_of(state.slot) not in folded
            ):
                continue
            if equations.dynamics.step:
                lines.append((f"{names[state]}[k]", 0, formula.xreplace(self.notation.indexed)))
            else:
                name, order = (folded[state], 2) if state in folded else (names[state], 1)
                lines.append((name, order, self.primed(formula)))
        stated = {
            self.result.dataset.observed[t.site[0]].symbol for t in self.scored.program.using(reads)
        }
        for name, mean in ((name, mean) for name, mean in self.means.items() if name not in stated):
            label = f"measured {name}" if name in names.values() else name
            lines.append((label, 0, self.primed(self.notation.formula(mean, brief=True))))
        time = equations.dynamics.start_time
        for start in equations.dynamics.starts:
            label = f"{names[start.state]}({'start' if time is None else f'{time:g}'})"
            lines.append((label, 0, self.notation.formula(start.value)))
        for name, variance in self._named(equations.dynamics.diffusion).items():
            if not equations.counts and any(x.op == "state" for x in variance.leaves()):
                lines.append((f"noise in {name}", 0, self.notation.formula(_root(variance))))
        return [(name, n, arranged(right, numbers, numeric=numeric)) for name, n, right in lines]

    def _text(self, numeric: bool) -> str:
        equations = self.scored.equations
        if self.family == "none" and equations.observe:
            walk = "a random walk" if equations.stochastic else "a constant plus noise"
            return f"no law found: nothing predicts the data better than {walk}"
        noises = zip(self.notation.states.values(), equations.dynamics.diffusion, strict=True)
        shaken = {name for name, noise in noises if noise != ZERO}
        lines = []
        for name, order, right in self.lines(numeric):
            walks = right == 0 and name + "_dot" * (order == 2) in shaken
            lines.append(f"{name}{chr(39) * order} = {'random' if walks else plain(right, 'none')}")
        return "\n".join([*lines, *self.notes(numeric)])

    @cached_property
    def flows(self) -> list[Running]:
        """Each coupling that runs with a scale, with its β and fixed points."""
        return (
            running(self.scored, self.notation, self.result) if self.family == "scale-flow" else []
        )

    def notes(self, numeric: bool) -> list[str]:
        """What the differential equations do not say: charts, events, flows, or the whole law."""
        values = self.scored.fit.values if numeric else None
        unsaid = [marked(key) for key in self._shared_rates]
        said = (s for s in self.scored.equations.statement if not any(k in s for k in unsaid))
        lines = [self.notation.sentence(line, values) for line in said]
        return lines + [line for flow in self.flows for line in flow.lines(numeric)]

    @cached_property
    def text(self) -> str:
        """The equations with short numbers."""
        return self._text(numeric=True)

    @property
    def form(self) -> str:
        """The equations with the constants' names."""
        return self._text(numeric=False)

    @property
    def latex(self) -> str:
        """The equations as an `aligned` environment."""
        if self.family == "none":
            return rf"\text{{{tex_text(self.text)}}}"
        rows = [equation_row(name + "'" * order, right) for name, order, right in self.lines(True)]
        notes, axes = self.notes(numeric=True), self.result.dataset.axes
        if fields := self.field_rates if all(axis.kind != "objects" for axis in axes) else {}:
            rows += [field_row(name, fields) for name in fields]
            notes = [line for line in notes if line.partition("' = ")[0] not in fields]
        rows += [rf"& \text{{{tex_text(line)}}}" for line in notes]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def to_json(self) -> dict[str, Any]:
        """The program as `discover show --json` gives it."""
        return {
            "family": self.family,
            "states": self.states,
            **{key: {n: plain(e) for n, e in getattr(self, key).items()} for key in _EXPRESSIONS},
            "parameters": [asdict(parameter) for parameter in self.parameters],
            "nats": asdict(self.nats),
            "text": self.text,
            "free_run_r2": finite(self.free_run_r2),
            "forecast_horizon": finite(self.forecast_horizon),
        } | ({"flows": [flow.to_json() for flow in self.flows]} if self.flows else {})

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def ranked(result: Result, rank: int = 1) -> FittedLaw:
    """The law of that rank, by default the selected one."""
    return FittedLaw(result.entry(rank), result)


def as_laws(result: Result, entries: Iterable[Entry]) -> list[FittedLaw]:
    return [FittedLaw(entry, result) for entry in entries]


def _root(variance: Expr) -> Expr:
    if variance.op == "ipow" and variance.label == 2:
        return variance.args[0]
    return (
        _root(variance.args[0]) * _root(variance.args[1])
        if variance.op == "mul"
        else sqrt(variance)
    )
