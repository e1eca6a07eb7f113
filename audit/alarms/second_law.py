"""Does the motion gain energy from nowhere? A port may only take it away."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import hadamard

from discover.audit.alarms.alarm import Alarm, Case
from discover.audit.alarms.motion import visited
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.errors import spread
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.expr import ZERO, derivative
from discover.grammar.model import table
from discover.grammar.modules import mechanics, rates
from discover.grammar.program import Role
from discover.grammar.variables import value_of, velocity_of

NAME = "second law"
_SIGMAS = 3.5
_PUMPED = 0.1
"""A smaller share is the curvature of a friction law, overshooting where there are few data."""
_ROUNDING = 1e-9
_CAUSE = "a source that is not among the inputs, such as a motor, a feedback loop or an air flow"
_REMEDY = "Record that source and name it with --input, and check that time runs forwards."


def pumped_share(scorer: SeriesScorer, scored: Scored) -> float:
    """Of the energy that friction-like forces move along the record, the share that they put in.

    The power of a spring, a drive or a magnetic force changes sign with some velocity, so its mean
    over all signs of the velocities is zero. What remains is friction, or its opposite.
    """
    equations, leaves = scored.equations, visited(scorer, scored)
    flows = zip(equations.states, equations.rates, strict=True)
    parts = [derivative(equations.energy, state.leaf) * rate for state, rate in flows]
    velocities = [state.leaf for state in equations.states if state.is_velocity]
    # Under Hadamard's signs, any product of up to three velocities has a mean of zero.
    patterns = hadamard(1 << (len(velocities) - 1).bit_length())[:, : len(velocities)]
    powers = np.nan_to_num([
        table(parts, leaves | {v: s * leaves[v] for v, s in zip(velocities, signs, strict=True)})
        for signs in np.vstack([patterns, -patterns])
    ])  # fmt: skip
    power = powers.sum(axis=1).mean(axis=0)
    moved = np.abs(power).sum() + _ROUNDING * np.abs(powers[0]).sum()
    return float(power.clip(0).sum() / moved) if moved else 0.0


def _freed(case: Case) -> Iterator[tuple[int, str, Scored]]:
    """The selected program with a sign-free linear port on each body that has no linear port.

    A one-way port that the fit left above zero would stay there if its sign were freed.
    """
    scorer, program = case.scorer, case.selected.program
    ports = {
        slot: rates.rate.at(slot, factors=[rates.linear.at(velocity_of(slot))])
        for slot in program.having(Role.POSITION)
    }
    held = {*program.terms}
    ports = {i: free for i, free in ports.items() if not {free, mechanics.viscous.at(i)} & held}
    if ports:
        wider, starts = program.edited(add=ports.values()), [case.selected.fit.values]
        scored = scorer.score(wider, scorer.lower(wider), starts, wanted=case.wanted)
        yield from ((slot, free.key("r"), scored) for slot, free in ports.items())


def second_law(case: Case) -> Alarm:
    scorer, selected = case.scorer, case.selected
    if selected.equations.family == "none" or selected.equations.energy == ZERO:
        return Alarm(NAME, False, "The law has no energy, so the check does not apply.")
    if (share := pumped_share(scorer, selected)) > _PUMPED:
        seen = f"{share:.0%} of the energy that its velocity-dependent forces move goes in, not out"
        return Alarm.raised(NAME, f"The law holds an active force: {seen}.", _CAUSE, _REMEDY)
    for slot, key, freed in _freed(case):
        if (growth := freed.fit.values.get(key, 0.0)) <= _SIGMAS * freed.fit.errors.get(key, 0.0):
            continue
        kalman = filter_for(freed.equations, scorer.rows)
        error = spread(kalman, freed.fit.values, case.wanted).errors[key]
        if growth > _SIGMAS * error and pumped_share(scorer, freed) > _PUMPED:
            name = case.names.variable(value_of(slot))
            seen = f"the damping of {name} comes out as {-growth:.3g} ± {error:.2g}"
            seen = f"A sign-free port beats the one-way port: {seen}."
            return Alarm.raised(NAME, seen, _CAUSE, _REMEDY)
    return Alarm(NAME, False, "A port that may add energy fits no better than a one-way port.")
