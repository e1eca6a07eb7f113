"""Where the energy of a free run comes from and where it goes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid

from discover.evaluators.dataset import Floats
from discover.grammar.constants import Constant
from discover.grammar.expr import ZERO, Expr, derivative, evaluate
from discover.grammar.variables import variable
from discover.present.fitted import FittedLaw
from discover.report.courses import Course

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Budget:
    """Per unit mass. A NaN row parts one free run from the next."""

    times: Floats
    stored: Floats
    potential: Floats
    change: Floats
    """Of the stored energy since the start, jumps between free runs left out."""
    work: Mapping[str, Floats]
    """Done so far by each term that does any. Together they make up `change`."""


def _terms(law: FittedLaw) -> dict[str, list[Constant]]:
    """The coefficients that switch each term off, under a name for the term."""
    groups = defaultdict(list)
    for constant in law.scored.equations.constants:
        if constant.linear:
            groups[constant.term].append(constant)
    names = law.notation.constants
    return {
        f"{own[0].meaning} ({', '.join(names[c.key] for c in own)})": own for own in groups.values()
    }


def budget(law: FittedLaw, courses: Sequence[Course]) -> Budget | None:
    """A term's power is its share of dE/dt = ∇E · rates. None for a law with no energy."""
    equations = law.scored.equations
    if law.energy is None or not courses:
        return None
    pairs = zip(equations.states, equations.rates, strict=True)
    power = sum((derivative(equations.energy, variable(s)) * rate for s, rate in pairs), ZERO)
    terms, at_rest = _terms(law), {s.leaf: 0.0 for s in equations.states if s.is_velocity}
    tables, carried = [], np.zeros(1 + len(terms))
    for course in courses:
        times = course.piece.times
        leaves = equations.along(law.scored.fit.values, times, course.states, course.piece.inputs)

        def along(e: Expr, changed: Mapping[Expr, float]) -> Floats:
            return np.broadcast_to(evaluate(e, {**leaves, **changed}), times.shape)  # noqa: B023

        stored, total = along(equations.energy, {}), along(power, {})
        shares = [total - along(power, {c.leaf: 0.0 for c in own}) for own in terms.values()]
        work = [cumulative_trapezoid(share, times, initial=0) for share in shares]
        flows = carried + np.column_stack([stored - stored[0], *work])
        table = np.column_stack([times, stored, along(equations.energy, at_rest), flows])
        table = table[np.isfinite(table).all(axis=1)]
        if len(table):
            carried = table[-1, 3:]
            tables += [table, np.full((1, table.shape[1]), np.nan)]
    if not tables:
        return None
    times, stored, potential, change, *work = np.concatenate(tables[:-1]).T
    least = _ROUNDING * max(np.nanmax(np.abs(column)) for column in (stored, *work))
    done = {name: w for name, w in zip(terms, work, strict=True) if np.nanmax(np.abs(w)) > least}
    return Budget(times, stored, potential, change, done)
