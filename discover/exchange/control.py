"""A law as Python source for python-control: the law itself, and its linearisation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from sympy.printing.numpy import NumPyPrinter

from discover.exchange.origin import Origin
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, Expr
from discover.grammar.variables import input_of
from discover.present.derived import steady
from discover.present.fitted import FittedLaw
from discover.present.notation import to_sympy
from discover.report.templates import render


class _Printer(NumPyPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Any) -> str:
        return repr(float(number))


def _code(e: Expr, names: Mapping[Expr, str]) -> str:
    symbols = {leaf: sympy.Symbol(name, real=True) for leaf, name in names.items()}
    return str(_Printer().doprint(to_sympy(e, symbols)))


def control(law: FittedLaw) -> str:
    """The user's names reach the code only as quoted text."""
    equations, origin, held = law.scored.equations, Origin.of(law), steady(law)
    if (near := held.central) is None or not np.isfinite(np.append(near.b, near.c)).all():
        raise DiscoverError("this law has no slope where the data lie; use --to python")
    used = [j for j in range(len(origin.inputs)) if input_of(j).leaf in origin.leaves]
    pairs = zip(equations.constants, law.parameters, strict=True)
    constants = {c.leaf: p for c, p in pairs if c.leaf in origin.leaves}
    names = {state.leaf: f"x[{i}]" for i, state in enumerate(equations.states)} | {TIME: "t"}
    names |= {input_of(j).leaf: f"u[{place}]" for place, j in enumerate(used)}
    names |= {leaf: f"params[{p.name!r}]" for leaf, p in constants.items()}
    return render(
        "control.j2",
        summary=[line for line in law.text.splitlines() if line.isprintable()],
        constants={p.name: p.value for p in constants.values()},
        states=list(law.notation.states.values()),
        inputs=[law.notation.inputs[j].symbol for j in used],
        outputs=[channel.symbol for channel in law.result.dataset.observed],
        rates=[_code(rate, names) for rate in origin.rates],
        means=[_code(mean, names) for mean in origin.means],
        origin=origin,
        near=near,
        at_rest=any(near is point for point in held.fixed_points),
        held=held.inputs[used].tolist(),
        matrices={"A": near.a, "B": near.b[:, used], "C": near.c, "D": near.d[:, used]},
    )
