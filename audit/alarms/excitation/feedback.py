"""An input that follows the state, so that its effect cannot be told from the state's own.

The search keeps one of the two terms and gives it the effect of both, or copies the state from the
input. Its fit then looks sharp, so neither the Fisher information nor a profile shows the doubt.
"""

import math
from collections.abc import Iterator

import numpy as np

from discover.audit.alarms.alarm import Case, listed
from discover.audit.alarms.excitation.twins import settings
from discover.audit.alarms.motion import visited
from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import roughness, trimmed_rms
from discover.grammar.expr import ZERO, Expr, derivative
from discover.grammar.model import table
from discover.grammar.variables import Variable, input_of

_UNEXPLAINED = 0.15
"""The share of an input's spread that may be its own, or the sensors' noise."""
_PART = 0.15
_ALIKE = 0.95
_FEWEST = 12
_ABOVE_NOISE = 2.0


def _standard(x: Floats) -> Floats:
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300))


def _followed(case: Case, index: int) -> tuple[list[Variable], bool]:
    """The states of which the input is nearly a linear function, and whether it is within noise."""
    rows, equations = case.scorer.rows, case.selected.equations
    at = np.unique(rows.scored_rows)
    predicted = case.scorer.trace(case.selected).states[at, : len(equations.states)]
    measured = predicted.copy()
    sensed, values = list(equations.own.values()), rows.values[at][:, list(equations.own)]
    measured[:, sensed] = np.where(np.isnan(values), predicted[:, sensed], values)
    u = _standard(rows.inputs[at, index])
    whole = pieces(case.scorer.dataset, rows.protocol.stretches)
    rough = np.concatenate([roughness(p.times, p.inputs[:, index]) for p in whole])
    own_noise = trimmed_rms(rough) / rows.inputs[at, index].std() if len(rough) else 0.0
    delayed = {lag.state for lag in equations.dynamics.lags if lag.signal.is_input}
    # A still channel's prediction is no use, and a noisy channel's measurement not much.
    for states in (measured, predicted) if len(at) >= _FEWEST * len(sensed) else ():
        design = _standard(states) * [state not in delayed for state in equations.states]
        weights = np.linalg.lstsq(design, u, rcond=1e-3)[0]
        if (unexplained := trimmed_rms(u - design @ weights)) < _UNEXPLAINED:
            noises = np.divide(rows.protocol.scales.noises, rows.protocol.scales.spreads)
            noise = math.hypot(own_noise, *(weights[sensed] * noises[list(equations.own)]))
            followed = [s for s, w in zip(equations.states, weights, strict=True) if abs(w) > _PART]
            return followed, unexplained < _ABOVE_NOISE * noise
    return [], False


def _effects(case: Case) -> dict[str, Expr]:
    """What each coefficient multiplies, in the first equation that holds it."""
    equations, effects = case.selected.equations, {}
    for constant in (c for c in equations.constants if c.linear):
        slopes = (derivative(rate, constant.leaf) for rate in equations.rates)
        effects[constant.key] = next((slope for slope in slopes if slope != ZERO), ZERO)
    return effects


def feedback(case: Case) -> Iterator[str]:
    """One finding for each such input."""
    rows, names, effects = case.scorer.rows, case.names, _effects(case)
    leaves = visited(case.scorer, case.selected)

    def stands_for(effect: Expr, state: Variable) -> bool:
        a, b = _standard(table([effect, state.leaf], leaves).T).T
        return state.leaf in effect.leaves() and abs(np.mean(a * b)) > _ALIKE

    for index in sorted(set(range(rows.inputs.shape[1])) - set(settings(rows))):
        states, exactly = _followed(case, index)
        driven = [key for key, e in effects.items() if input_of(index).leaf in e.leaves()]
        own = [[key for key, e in effects.items() if stands_for(e, state)] for state in states]
        keys = list(dict.fromkeys([*driven, *(key for found in own for key in found)]))
        both = bool(driven) and all(own)
        if not states or not keys or (both and not exactly):  # then the profile can judge
            continue
        u, followed = names.variable(input_of(index)), listed([names.variable(s) for s in states])
        other = "each other" if both else f"a term in {followed if driven else u}"
        yield (
            f"The input {u} follows {followed}, as under feedback, so "
            f"{listed([names.constant(key) for key in keys])} cannot be separated from {other}. "
            f"Trust only their joint effect, and vary {u} independently."
        )
