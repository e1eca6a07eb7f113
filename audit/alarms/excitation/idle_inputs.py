"""An input whose effect the law has booked under something else."""

from collections.abc import Iterator

import numpy as np

from discover.audit.alarms.alarm import Case, listed
from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import Piece, pieces
from discover.grammar.model import Model
from discover.grammar.variables import input_of, value_of

_SHARED_RHYTHM = 0.5
"""The share of an input's variance at a drive's frequency that makes them one thing."""
_PURE = 0.95
_STEADY = 0.1
"""The share of its mean by which an input's slow part must vary for its effect to show."""


def _slow_spread(parts: list[Piece], index: int, time: float) -> float:
    """The spread of an input's means over stretches of about one `time`."""
    means = [
        stretch.mean()
        for piece in parts
        for stretch in np.array_split(
            piece.inputs[:, index], int(np.clip(np.ptp(piece.times) / time, 1, len(piece)))
        )
    ]
    return float(np.std(means))


def _share_at(parts: list[Piece], index: int, omega: float) -> float:
    times, u = np.concatenate([np.column_stack([p.times, p.inputs[:, index]]) for p in parts]).T
    waves: Floats = np.column_stack([np.cos(omega * times), np.sin(omega * times), times * 0 + 1])
    return float(1 - np.var(u - waves @ np.linalg.lstsq(waves, u)[0]) / np.var(u))


def _one_rhythm(parts: list[Piece], index: int) -> bool:
    """Only a sine's bend over an eighth of its period is in proportion to its value."""
    u = max(parts, key=len).inputs[:, index]
    if (crossings := np.count_nonzero(np.diff(u > u.mean()))) < 4:
        return False
    lag = max(len(u) // int(crossings) // 4, 1)
    bend = u[2 * lag :] + u[: -2 * lag] - 2 * u[lag:-lag]
    return bool(np.corrcoef(bend, u[lag:-lag])[0, 1] ** 2 > _PURE)


def _shifts_phase(equations: Model, index: int) -> bool:
    """Whether an input acts after a delay, or by several ways into one linear block."""
    leaf = input_of(index).leaf
    ways = sum(leaf in rate.leaves() for rate in equations.rates)
    delayed = any(lag.signal == input_of(index) for lag in equations.dynamics.lags)
    return delayed or ways > len(equations.observe)


def idle_inputs(case: Case) -> Iterator[str]:
    """One finding for each input that hardly changes, or that an inferred drive stands in for."""
    scorer, equations, names = case.scorer, case.selected.equations, case.names
    parts = pieces(scorer.dataset, scorer.protocol.stretches)
    drives = [c.key for c in equations.constants if c.spectral]
    time = scorer.protocol.scales.time
    resting = listed([names.variable(value_of(slot)) for slot in equations.centred])
    for index in range(len(scorer.dataset.inputs)):
        u, values = names.variable(input_of(index)), scorer.rows.inputs[:, index]
        acts, mean = equations.uses(input_of(index)), float(values.mean())
        rest = f", nor where {resting} would rest without it" * bool(resting)
        omegas = [case.selected.fit.values[key] for key in drives] if np.ptp(values) else []
        if any(_share_at(parts, index, omega) > _SHARED_RHYTHM for omega in omegas):
            yield (
                f"The periodic drive has the rhythm of {u}, so it is probably {u} after a delay. "
                f"The data do not show what another {u} would do{rest}. Record a step of {u}."
            )
        elif _shifts_phase(equations, index) and _one_rhythm(parts, index):
            yield (
                f"The response has the rhythm of {u}, which has only one, so a delay cannot be "
                f"told from other ways to shift its phase. The data do not show what a steady {u} "
                f"would do{rest}. Record a step of {u}."
            )
        elif (acts and mean and not np.ptp(values)) or (
            resting and not acts and _slow_spread(parts, index, time) < _STEADY * abs(mean)
        ):
            yield (
                f"{u} stays near {mean:.3g} for as long as the system takes to respond, so the "
                f"data cannot tell its effect from where {resting or 'the system'} would rest "
                f"without it. Record a step of {u}."
            )
