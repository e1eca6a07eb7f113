"""A law as Python source for python-control: the law itself, and its linearisation."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter

from discover.evaluators.dataset import Floats
from discover.exchange.origin import InitialValueProblem
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, ZERO, Expr
from discover.grammar.model import Dynamics, Model, Observation
from discover.grammar.variables import Variable, input_of, value_of
from discover.present.derived import steady
from discover.present.fitted import FittedLaw
from discover.present.notation import to_sympy
from discover.present.printing import one_line
from discover.present.templates import render

_PADE_ORDER = 6


class _Printer(NumPyPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Any) -> str:
        return repr(float(number))


def _code(e: Expr, names: Mapping[Expr, str]) -> str:
    symbols = {leaf: sympy.Symbol(name, real=True) for leaf, name in names.items()}
    return str(_Printer().doprint(to_sympy(e, symbols)))


def _rational(
    law: FittedLaw, origin: InitialValueProblem
) -> tuple[Model, dict[Variable, Variable | None]]:
    """With a Padé filter for each delay. Also its states, each with the signal that it rests at."""
    equations, lags = law.scored.equations, law.scored.equations.dynamics.lags
    count, n = len(equations.states) - len(lags), _PADE_ORDER
    weights = [math.comb(n, k) / math.perm(2 * n, k) for k in range(n + 1)]
    slots = itertools.count(max(state.slot for state in equations.states) + 1)
    rates, added, delayed = list(origin.rates[:count]), dict[Variable, Variable | None](), {}
    for lag in lags:
        chain = [value_of(next(slots)) for _ in range(n)]
        parts = [weight * state.leaf for weight, state in zip(weights, chain, strict=False)]
        parts.append(lag.signal.leaf - sum(parts, ZERO))
        rates += [e / lag.time for e in (*(x.leaf for x in chain[1:]), parts[-1] / weights[-1])]
        delayed[lag.state.leaf] = sum(((-1) ** k * part for k, part in enumerate(parts)), ZERO)
        added |= dict.fromkeys(chain) | {chain[0]: lag.signal}
    dynamics = Dynamics(tuple(rates), step=equations.dynamics.step)
    states, observe = (*equations.states[:count], *added), tuple(map(Observation, origin.means))
    model = Model(equations.family, equations.constants, states, dynamics, observe)
    return model.substituted(delayed), added


def control(law: FittedLaw) -> str:
    """The user's names reach the code only as quoted text."""
    origin, held = InitialValueProblem.of(law), steady(law)
    model, added = _rational(law, origin)

    def extended(state: Floats, inputs: Floats) -> Floats:
        own = state[: len(law.states)]
        known = dict(zip(model.states, own, strict=False))
        known |= {input_of(j): u for j, u in enumerate(inputs)}
        return np.append(own, [0.0 if x is None else known[x] for x in added.values()])

    centre = held.central
    near = centre and replace(held, equations=model).at(extended(centre.point, held.inputs))
    if near is None or not np.isfinite(np.append(near.b, near.c)).all():
        raise DiscoverError("this law has no slope where the data lie; use --to python")
    means, step = [observation.mean for observation in model.observe], model.dynamics.step
    leaves = {leaf for e in (*model.rates, *means) for leaf in e.leaves()}
    used = [j for j in range(len(origin.inputs)) if input_of(j).leaf in leaves]
    pairs = zip(model.constants, law.parameters, strict=True)
    constants = {c.leaf: p for c, p in pairs if c.leaf in leaves}
    names = {state.leaf: f"x[{i}]" for i, state in enumerate(model.states)} | {TIME: "t"}
    names |= {input_of(j).leaf: f"u[{place}]" for place, j in enumerate(used)}
    names |= {leaf: f"params[{p.name!r}]" for leaf, p in constants.items()}
    pushes = zip(model.states, model.rates, strict=True)
    a, b = (np.eye(len(near.a)) + step * near.a, step * near.b) if step else (near.a, near.b)
    return render(
        "control.j2",
        summary=[*map(one_line, law.text.splitlines())],
        constants={p.name: p.value for p in constants.values()},
        states=[*law.states, *(f"pade[{i}]" for i in range(len(added)))],
        inputs=[law.notation.inputs[j].symbol for j in used],
        outputs=[channel.symbol for channel in law.result.dataset.observed],
        rates=[_code(x.leaf + step * rate if step else rate, names) for x, rate in pushes],
        means=[_code(mean, names) for mean in means],
        step=step,
        pade=_PADE_ORDER * bool(added),
        doses="impulse" in law.scored.equations.dynamics.between,
        time=origin.time,
        start=extended(origin.state, origin.inputs).tolist(),
        near=near,
        at_rest=any(centre is point for point in held.fixed_points),
        held=held.inputs[used].tolist(),
        matrices={"A": a, "B": b[:, used], "C": near.c, "D": near.d[:, used]},
    )
