"""Does the law hold together far beyond the data? It runs on from where the record ends."""

import math
from dataclasses import dataclass

import numpy as np

from discover.audit.alarms.alarm import Alarm, Case
from discover.evaluators.dataset import Floats
from discover.evaluators.fit import Abandoned
from discover.evaluators.row_selection import Piece
from discover.evaluators.series.simulate import FreeRun, Simulator
from discover.grammar.expr import ZERO
from discover.grammar.model import table

NAME = "stability"
HORIZONS = 100
_LEGS = 10
_LEG_ROWS = 200
_MOST_STARTS = 3
_MOST_WORK = 4e5
"""Time scales run, times the square of the number of states over two: this bounds the cost."""
_FAR = 10.0
"""In multiples of the recorded range."""
_BALLISTIC = 4.5
"""A fall or a spin goes at most about four times as far in twice the time."""
_ENERGY_DRIFT = 0.01
_CAUSE = "a limiting term that acts only beyond the recorded range"
_REMEDY = "Do not forecast far with it; a longer record may show that term."


@dataclass(frozen=True, eq=False)
class _Flight:
    """A free run under steady inputs."""

    times: Floats
    states: Floats
    inputs: Floats
    diverged_at: float | None = None


def _leg(case: Case, times: Floats, start: Floats, inputs: Floats, precise: bool) -> FreeRun:
    if not case.wanted():
        raise Abandoned
    equations = case.selected.equations
    blank = np.zeros((len(times), len(equations.observe)))
    piece = Piece(0, times, blank, blank, np.tile(inputs, (len(times), 1)))
    simulator = Simulator(equations, case.selected.fit.values, case.scorer.protocol)
    return simulator.run([piece], start[None], precise=precise)


def _fly(case: Case, segment: int, duration: float) -> _Flight:
    """Stops early at a divergence, at rest, or where the law is too stiff to follow."""
    equations, rows = case.selected.equations, case.scorer.rows
    begin, _, end = rows.segments[segment]
    inputs, sizes = rows.inputs[begin:end].mean(axis=0), rows.sizes(equations)
    times, states = rows.times[end - 1 : end], case.scorer.trace(case.selected).states[[end - 1]]
    diverged_at = None
    for _ in range(_LEGS):
        clock = times[-1] + np.linspace(0, duration / _LEGS, _LEG_ROWS + 1)
        # Without friction nothing hides the solver's own drift, and nothing makes it costly.
        run = _leg(case, clock, states[-1], inputs, precise=equations.family == "H")
        reached = np.isfinite(run.states[1:]).all(axis=1)
        times = np.append(times, clock[1:][reached])
        states = np.vstack([states, run.states[1:][reached]])
        if run.diverged_at is not None:
            closer = np.linspace(times[-1], clock[reached.sum() + 1], 2)
            diverged_at = _leg(case, closer, states[-1], inputs, precise=True).diverged_at
            break
        if (np.ptp(run.states, axis=0) < 1e-4 * sizes).all():
            states = np.vstack([states, states[-1]])
            times = np.append(times, times[0] + duration)
            break
    return _Flight(times, states, inputs, diverged_at)


def _escape(case: Case, flight: _Flight) -> tuple[bool, str]:
    """Whether a channel swells beyond the data, and what it does. A steady fall or spin is fine."""
    values, steady = case.scorer.rows.values, ""
    widths = np.maximum(np.nanmax(values, 0) - np.nanmin(values, 0), case.scorer.protocol.floors)
    for channel, place in case.selected.equations.own.items():
        path = flight.states[:, place] - flight.states[0, place]
        reach, half = float(np.abs(path).max() / widths[channel]), len(path) // 2
        if reach > _FAR:
            name = case.scorer.dataset.observed[channel].symbol
            seen = f"{name} moves {reach:.2g} times its recorded range"
            onwards = np.diff(path[half :: _LEG_ROWS // 4]) * np.sign(path[-1])
            one_way = (onwards > -1e-3 * abs(path[-1])).all()
            if not (one_way and abs(path[-1]) <= _BALLISTIC * abs(path[half])):
                return True, seen
            steady = f"{seen}, but steadily"
    return False, steady


def _energy_drift(case: Case, flight: _Flight) -> str:
    """An energy that moves one way in every leg, when the law gives it no reason to."""
    equations = case.selected.equations
    if equations.energy == ZERO or len(flight.times) <= _LEGS * _LEG_ROWS:
        return ""
    leaves = equations.along(case.selected.fit.values, flight.times, flight.states, flight.inputs)
    energy = table([equations.energy], leaves)[0]
    still = leaves | {state.leaf: 0.0 for state in equations.states if state.is_velocity}
    kinetic = np.abs(energy - table([equations.energy], still)[0])
    change = np.diff(energy[1 : 1 + _LEGS * _LEG_ROWS].reshape(_LEGS, -1).mean(axis=1))
    share = change.sum() / max(kinetic[: _LEG_ROWS + 1].max(), 1e-300)
    undriven = equations.family in ("H", "H+port") and not kinetic[-1] > _FAR**2 * kinetic.mean()
    rises = (change > 0.1 * change.mean()).all() and share > _ENERGY_DRIFT
    swings = kinetic[-_LEG_ROWS:].min() < 0.5 * kinetic[-_LEG_ROWS:].max()
    if (undriven or swings) and (rises or (equations.family == "H" and share < -_ENERGY_DRIFT)):
        return f"the energy drifts by {share:+.0%} of the kinetic energy"
    return ""


def _segments(case: Case) -> list[int]:
    """The last piece of each of the runs that end farthest from the middle of the data."""
    rows, equations = case.scorer.rows, case.selected.equations
    last = list({piece.run: i for i, piece in enumerate(rows.pieces)}.values())
    ends = case.scorer.trace(case.selected).states[rows.segments[last, 2] - 1]
    away = np.linalg.norm((ends - ends.mean(axis=0)) / rows.sizes(equations), axis=1)
    return [last[i] for i in np.argsort(-away, kind="stable")[:_MOST_STARTS]]


def stability(case: Case) -> Alarm:
    scorer, equations = case.scorer, case.selected.equations
    if equations.family == "none":
        return Alarm(NAME, False, "There is no law to run.")
    pieces, segments = scorer.rows.pieces, _segments(case)
    firsts = {piece.run: piece.times[0] for piece in reversed(pieces)}
    record = max(float(piece.times[-1] - firsts[piece.run]) for piece in pieces)
    affordable = _MOST_WORK * scorer.protocol.scales.time / max(len(equations.states) ** 2 / 2, 1)
    duration = min(HORIZONS * record, affordable)
    held = " with the inputs held at their means" * bool(scorer.dataset.inputs)
    followed, remark = math.inf, ""
    for segment in segments[: max(int(affordable / duration), 1)]:
        flight = _fly(case, segment, duration)
        if flight.diverged_at is not None:
            seen = f"the law diverges at t = {flight.diverged_at:.5g}"
            lead = f"Run on from the end of the data{held}"
            return Alarm.raised(NAME, f"{lead}, {seen}.", _CAUSE, _REMEDY)
        followed = min(followed, float(flight.times[-1] - flight.times[0]) / record)
        escapes, course = _escape(case, flight)
        if seen := course if escapes else _energy_drift(case, flight):
            lead = f"Over {followed:.3g} times the record{held}"
            return Alarm.raised(NAME, f"{lead}, {seen}.", _CAUSE, _REMEDY)
        remark = remark or course
    if followed < 1:
        return Alarm(NAME, False, "Not run: the law is too stiff to follow far.", ran=False)
    seen = remark or "the motion stays bounded"
    return Alarm(NAME, False, f"Over {followed:.3g} times the record{held}, {seen}.")
