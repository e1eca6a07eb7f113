"""`simulate` for state-space models: from the user's request to a table of free runs."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats
from discover.evaluators.row_selection import Piece, whole
from discover.evaluators.scaling import typical_step
from discover.evaluators.series.replay import governed
from discover.evaluators.series.simulate import Simulator
from discover.grammar.constants import Support
from discover.grammar.errors import DiscoverError
from discover.grammar.variables import input_of
from discover.present.fitted import FittedLaw
from discover.simulation.predicting import Scenario, check_context, check_used, tabulate

_MOST_ROWS = 5_000_000
_run_of = attrgetter("run")


@dataclass(frozen=True, eq=False)
class Launch:
    """One free run, before it is made."""

    simulator: Simulator
    piece: Piece
    start: Floats
    opening: Piece | None
    """The rows that gave the start. None if it was chosen, or recorded under other values."""


def forecast(law: FittedLaw, asked: Scenario, _scorer_of: object) -> pd.DataFrame:
    """A stored model runs without its scorer, and so without the plug-ins of its modules."""
    planned, runs = list(launches(law, asked)), []
    several = len({launch.piece.run for launch in planned}) > 1
    for launch in planned:
        openings = [launch.opening] if launch.opening else []
        run = launch.simulator.run([launch.piece], launch.start[None], openings=openings)
        runs.append((launch.piece.run, _columns(law, launch.piece, run.readings)))
        if run.diverged_at is not None:
            return tabulate(runs, several, float(_clock(law, np.array(run.diverged_at))))
    return tabulate(runs, several)


def launches(law: FittedLaw, asked: Scenario) -> Iterator[Launch]:
    result, scored = law.result, law.scored
    like, initial, until = asked.like, asked.initial, asked.until
    values, held = _changes(law, asked.changes)
    for j, value in held.items():
        check_context(law, law.notation.inputs[j], [value])
        check_used(law.notation.inputs[j], scored.equations.uses(input_of(j)))
    if result.dataset.logarithmic and until is not None:
        until = _log_scale(law, until)
    chosen = states_by_name(law, initial)
    fitted = Simulator(scored.equations, scored.fit.values, result.outcome.protocol)
    changed = replace(fitted, values=values)
    if like is None:
        pairs = own_runs(law, fitted)
        if initial or until is not None:
            pairs = _unbroken(law, pairs)[: 1 if initial else None]
    else:
        for channel in like.context:
            if channel not in (law.notation.inputs[j] for j in held):
                check_context(law, channel, like.settings(channel.name).tolist())
        wholes = (whole(like, index) for index in range(len(like.runs)))
        pairs = [(run, run.take(slice(asked.given))) for run in wholes]
    from_zero = bool(initial) and like is None and not result.dataset.logarithmic
    measured = not chosen and (like is not None or not asked.changes)
    for piece, opening in pairs:
        if like is not None:  # the other file was recorded under the changed values
            opening = _holding(law, opening, held)
        start = _start(law, changed if like is not None else fitted, opening, chosen)
        if like is None and (asked.changes and scored.equations.dynamics.starts):
            start = _restarted(changed, _holding(law, opening, held), start, chosen)
        if until is not None:
            piece = _retimed(law, piece, until, held, from_zero)
        yield Launch(changed, _holding(law, piece, held), start, opening if measured else None)


def _log_scale(law: FittedLaw, scale: float) -> float:
    if scale <= (first := law.result.dataset.time_range[0]):
        raise DiscoverError(f"--until takes a scale above the first one, {first:g}")
    return math.log(scale)


def _clock(law: FittedLaw, times: Floats) -> Floats:
    return np.exp(times) if law.result.dataset.logarithmic else times


def _changes(
    law: FittedLaw, changes: Mapping[str, float]
) -> tuple[dict[str, float], dict[int, float]]:
    """The constants by key, and the inputs that are held at a value."""
    keys = {name: key for key, name in law.notation.constants.items()}
    inputs = {n: j for j, c in enumerate(law.notation.inputs) for n in (c.name, c.symbol)}
    for name in changes.keys() - keys.keys() - inputs.keys():
        known = ", ".join([*keys, *(channel.symbol for channel in law.notation.inputs)])
        raise DiscoverError(f"--set knows no {name!r}; this law has {known}")
    shares = {c.key for c in law.scored.equations.constants if c.domain is Support.FRACTION}
    for name, value in changes.items():
        if keys.get(name) in shares and not 0 < value <= 1:
            raise DiscoverError(f"--set {name} takes a number above 0 and at most 1, not {value:g}")
    values = {**law.scored.fit.values, **{keys[n]: v for n, v in changes.items() if n in keys}}
    return values, {inputs[name]: value for name, value in changes.items() if name in inputs}


def states_by_name(law: FittedLaw, initial: Mapping[str, float]) -> dict[int, float]:
    index = {law.result.dataset.observed[c].name: i for c, i in law.scored.equations.own.items()}
    index |= {name: i for i, name in enumerate(law.states)}
    for name in initial.keys() - index.keys():
        raise DiscoverError(f"--initial knows no {name!r}; the states are {', '.join(law.states)}")
    return {index[name]: value for name, value in initial.items()}


def own_runs(law: FittedLaw, simulator: Simulator) -> list[tuple[Piece, Piece]]:
    """Each run from wherever the law takes over, with the unsealed rows that give its start.

    After a disturbance the state is unknown, so the next stretch starts from its own first rows.
    """
    result, pairs = law.result, []
    for index, own in itertools.groupby(governed(result.replayed, simulator.protocol), _run_of):
        run, parts = whole(result.dataset, index), list(own)
        edges = np.searchsorted(run.times, [*(part.times[0] for part in parts), math.inf])
        for part, (first, end) in zip(parts, itertools.pairwise(edges), strict=True):
            pairs.append((run.take(slice(first, end)), simulator.opening(part)))
    return pairs


def _unbroken(law: FittedLaw, pairs: Sequence[tuple[Piece, Piece]]) -> list[tuple[Piece, Piece]]:
    """One for each run, from its first start to its end."""
    openings = {opening.run: opening for _, opening in reversed(pairs)}
    runs = (whole(law.result.dataset, index) for index in sorted(openings))
    return [(r.take(r.times >= openings[r.run].times[0]), openings[r.run]) for r in runs]


def _doses(law: FittedLaw) -> list[int]:
    return [j for j, way in enumerate(law.scored.equations.dynamics.between) if way == "impulse"]


def _holding(law: FittedLaw, piece: Piece, held: Mapping[int, float]) -> Piece:
    """Doses keep their rows, and only change their amount."""
    inputs = piece.inputs.copy()
    for j, value in held.items():
        inputs[:, j] = value * (inputs[:, j] != 0) if j in _doses(law) else value
    return replace(piece, inputs=inputs)


def _start(
    law: FittedLaw, simulator: Simulator, opening: Piece, chosen: Mapping[int, float]
) -> Floats:
    """From the opening rows, unless states are chosen: then the other velocities start at rest."""
    equations = simulator.equations
    unknown = [i for i in equations.sensed if i not in chosen]
    told = {equations.states.index(start.state) for start in equations.dynamics.starts}
    if {*unknown} - told and not opening.seen.any():
        names = ", ".join(law.states[i] for i in unknown)
        raise DiscoverError(f"the first rows hold no value of {names}; give one with --initial")
    start = simulator.starts([opening])[0]
    if chosen:
        start[len(equations.states) :] = 0
        start[equations.velocities] = 0
        start[list(chosen)] = list(chosen.values())
        for lag in (lag for lag in equations.dynamics.lags if not lag.signal.is_input):
            start[equations.states.index(lag.state)] = start[equations.states.index(lag.signal)]
    return np.asarray(start)


def _restarted(
    changed: Simulator, opening: Piece, start: Floats, chosen: Mapping[int, float]
) -> Floats:
    """A known start follows the new dose or constant, as the measured one cannot."""
    equations, blind = changed.equations, opening.take(slice(None), np.zeros(len(opening), bool))
    told = [equations.states.index(own.state) for own in equations.dynamics.starts]
    told = [place for place in told if place not in chosen]
    start[told] = changed.starts([blind])[0, told]
    return start


def _retimed(
    law: FittedLaw, piece: Piece, until: float, held: Mapping[int, float], from_zero: bool
) -> Piece:
    """The piece cut at `until`, or continued to it at its usual step."""
    needed = [
        channel.name
        for j, channel in enumerate(law.result.dataset.inputs)
        if law.scored.equations.uses(input_of(j)) and j not in held
    ]
    step = typical_step([replace(piece, values=np.zeros_like(piece.values))])
    if from_zero and not (needed or _doses(law)) and 0 < until < _MOST_ROWS * step:
        piece = replace(piece.take(slice(1)), times=np.zeros(1))
    first, last = piece.times[0], piece.times[-1]
    if until <= first:
        raise DiscoverError(f"--until {until:g} is not after the start, t = {first:g}")
    scale = law.result.dataset.logarithmic
    if scale and until <= last:  # the last row is the scale asked for
        piece, last = piece.take(piece.times < until), piece.times[piece.times < until][-1]
    elif until <= last + step / 2 and not scale:
        return piece.take(piece.times <= until + 1e-6 * step)
    if needed:
        raise DiscoverError(
            f"the input {needed[0]} ends at t = {last:g}; use --like, or hold it with --set"
        )
    count = max(round((until - last) / step), 1)
    if count > _MOST_ROWS:
        raise DiscoverError(f"--until {until:g} needs more than {_MOST_ROWS:,} rows")
    longer = piece.take(np.minimum(np.arange(len(piece) + count), len(piece) - 1))
    longer.inputs[len(piece) :, _doses(law)] = 0
    return replace(longer, times=np.append(piece.times, np.linspace(last, until, count + 1)[1:]))


def _columns(law: FittedLaw, piece: Piece, readings: Floats) -> dict[str, Floats]:
    dataset = law.result.dataset
    columns = {dataset.time_name: _clock(law, piece.times)}
    return columns | {c.name: c.as_recorded(readings[:, i]) for i, c in enumerate(dataset.observed)}
