"""The largest Lyapunov exponent of a law, from pairs of free runs that start almost together."""

import math

import numpy as np

from discover.audit.alarms.alarm import Case
from discover.evaluators.row_selection import Piece
from discover.evaluators.scaling import typical_step
from discover.evaluators.series.simulate import Simulator

_PAIRS, _FEWEST_PAIRS, _STATES, _ROWS = 12, 3, 48, 300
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
    pairs = max(min(_PAIRS, _STATES // len(equations.states)), _FEWEST_PAIRS)
    origins = rows.scored_rows[np.linspace(rows.count // 10, rows.count - 1, pairs).astype(int)]
    step = typical_step(rows.pieces)
    times = step * math.ceil(_TIME_SCALES * time / step / _ROWS) * np.arange(_ROWS)
    blank, inputs = np.zeros((_ROWS, len(equations.observe))), rows.inputs[[0] * _ROWS]
    starts, sizes = case.scorer.trace(selected).states[origins], rows.sizes(equations)
    nudges = _NUDGE * sizes * np.random.default_rng(0).standard_normal(starts.shape)
    simulator, found = Simulator(equations, selected.fit.values, rows.protocol), []
    for row, start, nudge in zip(origins, starts, nudges, strict=True):
        piece = Piece(0, rows.times[row] + times, blank, blank, inputs)
        a, b = np.split(simulator.run([piece] * 2, np.array([start, start + nudge])).states, 2)
        found.append(np.log(np.linalg.norm((b - a) / sizes, axis=1).clip(1e-300)))
        if not (np.abs(a - start) < _BOUNDED * sizes).all() or found[0].max() < math.log(_ALIGNED):
            return None
    logs = np.array(found)
    first, last = (int(np.argmax(logs.mean(axis=0) > math.log(x))) for x in (_ALIGNED, _SATURATED))
    if last <= first:
        return None
    rates = (logs[:, last] - logs[:, first]) / (times[last] - times[first])
    return float(rates.mean()), float(rates.std(ddof=1) / math.sqrt(pairs))
