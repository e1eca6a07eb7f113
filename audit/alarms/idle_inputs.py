"""An input whose effect the law has booked under something else."""

from collections.abc import Iterator

import numpy as np

from discover.audit.alarms.alarm import Case, listed
from discover.evaluators.dataset import Floats
from discover.evaluators.protocol import Piece, pieces
from discover.grammar.equations import variable

_SHARED_RHYTHM = 0.5
"""The share of an input's variance at a drive's frequency that makes them one thing."""


def _share_at(parts: list[Piece], index: int, omega: float) -> float:
    times, u = np.concatenate([np.column_stack([p.times, p.inputs[:, index]]) for p in parts]).T
    waves: Floats = np.column_stack([np.cos(omega * times), np.sin(omega * times), times * 0 + 1])
    return float(1 - np.var(u - waves @ np.linalg.lstsq(waves, u)[0]) / np.var(u))


def idle_inputs(case: Case) -> Iterator[str]:
    """One finding for each input that never changes, or that an inferred drive stands in for."""
    scorer, equations, names = case.scorer, case.selected.equations, case.names
    parts = pieces(scorer.dataset, scorer.protocol.stretches)
    used = {leaf for rate in equations.rates for leaf in rate.leaves()}
    drives = [c.key for c in equations.constants if c.spectral]
    resting = listed([names.variable(2 * slot) for slot in equations.centred])
    for index in range(len(scorer.dataset.inputs)):
        u, values = names.variable(-1 - index), scorer.rows.inputs[:, index]
        if not np.ptp(values):
            if values[0] and (resting or variable(-1 - index) in used):
                yield (
                    f"{u} is {values[0]:g} throughout, so the data cannot tell its effect from "
                    f"where {resting or 'the system'} would rest without it. Record another {u}."
                )
            continue
        for key in drives:
            if _share_at(parts, index, case.selected.fit.values[key]) > _SHARED_RHYTHM:
                rest = f", nor where {resting} would rest without it" * bool(resting)
                yield (
                    f"The periodic drive has the rhythm of {u}, so it is probably {u} after a "
                    f"delay. The data do not show what another {u} would do{rest}. Record a "
                    f"step or a slower change of {u}."
                )
