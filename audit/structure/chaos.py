"""The largest Lyapunov exponent of a law, from pairs of free runs that start almost together."""

import math

import numpy as np

from discover.audit.alarms.alarm import Case
from discover.evaluators.row_selection import Piece
from discover.evaluators.scaling import typical_step
from discover.evaluators.series.simulate import Simulator

_PAIRS, _ROWS = 12, 300
_TIME_SCALES = 600
_NUDGE, _ALIGNED, _SATURATED = 1e-8, 1e-7, 1e-3
"""In sizes of a state: the first distance, and those between which its growth is measured."""
_BOUNDED = 30.0


def lyapunov(case: Case) -> tuple[float, float] | None:
    """The exponent and its standard error. None unless the law is chaotic under steady inputs."""
    selected, rows = case.selected, case.scorer.rows
    equations, time = selected.equations, rows.protocol.scales.time
    driven = any(constant.spectral for constant in equations.constants)
    too_few = len(equations.states) + driven < 3 and equations.family != "map"
    if too_few or equations.family == "none" or np.ptp(rows.inputs, axis=0).any():
        return None
    origins = rows.scored_rows[np.linspace(rows.count // 10, rows.count - 1, _PAIRS).astype(int)]
    step = typical_step(rows.pieces)
    times = step * math.ceil(_TIME_SCALES * time / step / _ROWS) * np.arange(_ROWS)
    blank, inputs = np.zeros((_ROWS, len(equations.observe))), rows.inputs[[0] * _ROWS]
    pieces = [Piece(0, rows.times[row] + times, blank, blank, inputs) for row in origins]
    starts, sizes = case.scorer.trace(selected).states[origins], rows.sizes(equations)
    nudges = _NUDGE * sizes * np.random.default_rng(0).standard_normal(starts.shape)
    simulator = Simulator(equations, selected.fit.values, rows.protocol)
    paths = [
        simulator.run(pieces, x).states.reshape(_PAIRS, _ROWS, -1)
        for x in (starts, starts + nudges)
    ]
    if not (np.abs(paths[0] - starts[:, None]) < _BOUNDED * sizes).all():
        return None
    logs = np.log(np.linalg.norm((paths[1] - paths[0]) / sizes, axis=2).clip(1e-300))
    first, last = (int(np.argmax(logs.mean(axis=0) > math.log(x))) for x in (_ALIGNED, _SATURATED))
    if last <= first:
        return None
    rates = (logs[:, last] - logs[:, first]) / (times[last] - times[first])
    return float(rates.mean()), float(rates.std(ddof=1) / math.sqrt(_PAIRS))
