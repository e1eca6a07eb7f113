"""A model made ready to run on the compiled filter."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.curvature import dropped_variance, variance_leaves
from discover.evaluators.series.kalman import run_filter
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.machine import Machine, Record
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.tape import Assembler, as_code
from discover.grammar.constants import Constant
from discover.grammar.expr import TIME, ZERO, Expr, derivative, substitute
from discover.grammar.model import Lag, Model, Observation
from discover.grammar.operators import maximum
from discover.grammar.variables import input_of, presence_of

_SOLVER_SHARE = 4e-3
_SHORT_SPAN = 50
"""In time scales."""
_RESTLESS = 4.0
_FORGOTTEN = 1e-6
"""A start is forgotten once the variance that it leaves is this share of the sensors' noise."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """One pass of the filter."""

    states: Floats
    """(row, unknown): the prediction before each row is taken in. NaN after a failure."""
    innovations: Floats
    """(scored value, lane)."""
    variances: Floats
    failed_at: float | None
    """The time at which the law ran away or became too stiff to follow."""
    start_up: Floats
    """(2, start-up value): lane 0's innovations and variances."""

    @property
    def settled_nats(self) -> float:
        """-log likelihood of the values after the start-ups, in the user's units."""
        return self._nats(self.innovations[:, 0], self.variances[:, 0])

    @property
    def nats(self) -> float:
        """The same of all values."""
        return self.settled_nats + self._nats(*self.start_up)

    def _nats(self, misses: Floats, variances: Floats) -> float:
        if self.failed_at is not None:
            return math.inf
        return 0.5 * float(np.sum(misses**2 / variances + np.log(2 * math.pi * variances)))


def _mean_tapes(
    assembler: Assembler, observe: Sequence[Observation], states: Sequence[Expr]
) -> tuple[Ints, Ints, Ints]:
    """`Machine.mean_code`, with its spans and its registers. A mean that is a state needs none."""
    codes, registers = [as_code([])] * len(observe), np.zeros((len(observe), 1 + len(states)))
    for channel, mean in enumerate(observation.mean for observation in observe):
        if mean not in states:
            gradient = [derivative(mean, x) for x in states]
            codes[channel], registers[channel] = assembler.section([mean, *gradient])
    spans = np.array([0, *itertools.accumulate(map(len, codes))], np.int64)
    return np.concatenate(codes), spans, registers.astype(np.int64)


def _flaws(observe: Sequence[Observation]) -> tuple[Ints, Floats]:
    plain, rows = (-math.inf, math.inf, 0.0, False), []
    for o in observe:
        low, high = -math.inf if o.low is None else o.low, math.inf if o.high is None else o.high
        rows.append((low, high, o.tails, o.by_run))
    return np.array([row != plain for row in rows], np.int64), np.array(rows, float)


def _unrecorded(lag: Lag) -> Expr:
    """The flag that `Machine` describes."""
    return Expr("unrecorded", label=int(lag.state))


@dataclass(frozen=True, eq=False)
class StateSpace:
    """What one filter runs: a whole model, or a part that takes its neighbours for inputs."""

    states: Sequence[Expr]
    inputs: Sequence[Expr]
    flow: Sequence[Expr]
    diffusion: Sequence[Expr]
    kicks: list[Expr]
    """What a row's doses add to each state. Empty without doses."""
    observe: Sequence[Observation]
    constants: Sequence[Constant]
    sizes: Floats
    record: Record
    shaken: bool
    """Whether any noise keeps the states uncertain."""


def state_space(equations: Model, rows: Rows, deterministic: bool = False) -> StateSpace:
    """`deterministic` leaves out the process noise, but for a delayed state's unknown past."""
    dynamics, nuisances = equations.dynamics, equations.nuisances
    zeros = [ZERO] * len(equations.rezeroed)
    flow = [*equations.rates, *zeros, *(nuisance.rate for nuisance in nuisances)]
    noises = [*dynamics.diffusion, *zeros, *(nuisance.diffusion for nuisance in nuisances)]
    noises = [ZERO] * len(flow) if deterministic else noises
    for lag in dynamics.lags:
        if not (deterministic and lag.signal.is_input):
            # A run may begin from rest, but before a later cut the signal moved as it always does.
            place, flag = equations.states.index(lag.state), _unrecorded(lag)
            usual = _RESTLESS * rows.sizes(equations)[place] ** 2 / rows.protocol.scales.time
            noises[place] = flag * lag.wander + maximum(flag - 1, 0) * float(usual)
    doses = {input_of(j).leaf: ZERO for j, way in enumerate(dynamics.between) if way == "impulse"}
    between = [substitute(rate, doses) for rate in flow] if doses else flow
    return StateSpace(
        equations.unknowns, [input_of(j).leaf for j in range(len(dynamics.between))], between,
        noises, [a - b for a, b in zip(flow, between, strict=True) if doses], equations.observe,
        equations.constants, rows.sizes(equations), rows.record(equations),
        equations.forgiving and not deterministic,
    )  # fmt: skip


def jacobian(expressions: Sequence[Expr], leaves: Sequence[Expr]) -> list[Expr]:
    """Row by row. Most entries of a wide system's are zero, and cost nothing."""
    pairs = ((e, set(e.leaves())) for e in expressions)
    return [derivative(e, x) if x in used else ZERO for e, used in pairs for x in leaves]


def _is_invariant(space: StateSpace, slopes: Sequence[Expr]) -> bool:
    plain = not any(_flaws(space.observe)[0]) and space.shaken
    if not plain or any(o.counts or o.relative != ZERO for o in space.observe):
        return False
    sensing = jacobian([o.mean for o in space.observe], space.states)
    parts = (*slopes, *space.diffusion, *sensing)
    return all(x.op in ("number", "constant") for e in parts for x in e.leaves())


class KalmanFilter:
    def __init__(self, equations: Model, rows: Rows, space: StateSpace | None = None) -> None:
        self.equations, self.rows = equations, rows
        scales = rows.protocol.scales
        variances = [] if space else variance_leaves(equations, scales)
        self.space = space = space or state_space(equations, rows)
        states, observe, dynamics = [*space.states], space.observe, equations.dynamics
        watched = sorted({x.label for o in observe for x in o.mean.leaves() if x.op == "presence"})
        flags = [*map(_unrecorded, dynamics.lags)]
        varying = [*states, *space.inputs, TIME, *map(presence_of, watched), *flags, *variances]
        assembler = Assembler(varying, [constant.leaf for constant in space.constants])
        rates, slopes = assembler.section(space.flow), jacobian(space.flow, states)
        diffusion = [
            own + dropped_variance(rate, states, variances, scales)
            for own, rate in zip(space.diffusion, space.flow, strict=True)
        ]
        code, outputs = assembler.section([*slopes, *diffusion])
        noises = assembler.section([e for o in observe for e in (o.absolute, o.relative)])[1]
        sensed = np.array([states.index(o.mean) if o.mean in states else -1 for o in observe])
        means = _mean_tapes(assembler, observe, states)
        lags = [
            (
                states.index(lag.state.leaf),
                lag.signal if lag.signal.is_input else states.index(lag.signal.leaf),
                assembler.section([lag.time])[1][0],
                varying.index(flag),
            )
            for lag, flag in zip(dynamics.lags, flags, strict=True)
        ]
        told = {start.state.leaf: start.value for start in dynamics.starts}
        values = [told.get(x, x) for x in states] if told else []
        table = [e for value in values for e in (value, *(derivative(value, x) for x in states))]
        start_code, starts = assembler.section(table)
        felt = any(x in states for kick in space.kicks for x in kick.leaves())
        kick_tape = assembler.section([*space.kicks, *jacobian(space.kicks * felt, states)])
        self._machine = Machine(
            as_code(assembler.setup), *rates, code, outputs[: len(slopes)], outputs[len(slopes) :],
            np.array([*map(varying.index, variances)], np.int64),
            noises[::2].copy(), noises[1::2].copy(), sensed, space.sizes, *means,
            np.array(watched, np.int64), np.array([o.counts for o in observe], np.int64),
            *_flaws(observe), np.array(lags, np.int64).reshape(-1, 4), start_code,
            starts.reshape(-1, 1 + len(states)),
            *kick_tape, float(dynamics.step),
            not (dynamics.step or lags or felt) and _is_invariant(space, slopes),
        )  # fmt: skip
        self._registers = np.zeros((assembler.size, WIDTH))
        for register, number in assembler.numbers.items():
            self._registers[register] = number
        self._constants = slice(len(varying), len(varying) + len(space.constants))
        sensors = {x for o in observe for e in (o.absolute, o.relative) for x in e.leaves()}
        self._noises = [(i, c.leaf) for i, c in enumerate(space.constants) if c.leaf in sensors]
        self.record = space.record
        self.revise()

    def revise(self, **changes: object) -> None:
        """Replace parts of the record. numba would compile the filter anew for an array in
        another order, so none is let in."""
        parts = self.record._replace(**changes)  # type: ignore[arg-type]
        self.record = Record._make(
            np.ascontiguousarray(part) if isinstance(part, np.ndarray) else part for part in parts
        )

    @property
    def filters(self) -> Sequence["KalmanFilter"]:
        """As of a bank."""
        return [self]

    def _precise(self, lanes: Floats) -> Record:
        """The solver's errors must stay far below the noise that the program claims.

        Unless process noise lets the filter forget them, they add up to a drift in phase that
        grows with the square of the time. A false term could be bought by undoing that drift.
        """
        equations, rows, record = self.equations, self.rows, self.record
        if self.space.shaken:
            return record
        values = {leaf: lanes[place, 0] for place, leaf in self._noises}
        parts = zip(self.space.observe, rows.least_floors, rows.spreads, strict=True)
        least = min((o.variance(values, spread) + floor) / spread**2 for o, floor, spread in parts)
        drift = _SOLVER_SHARE * math.sqrt(least) / max(rows.longest / _SHORT_SPAN, 1) ** 2
        tolerance = min(record.tolerance, math.inf if equations.stochastic else max(drift, 1e-9))
        return record._replace(tolerance=tolerance, certain=_FORGOTTEN * min(float(least), 1.0))

    def run(self, lanes: Floats, out: Floats | None = None) -> Prediction:
        """Filter with constants of shape (constant, lane). `out` is (2, value, lane)."""
        registers = self._registers.copy()
        registers[self._constants] = lanes
        states = np.full((len(self.rows.times), len(self._machine.rates)), math.nan)
        out = np.empty((2, self.rows.coded.sum(), WIDTH)) if out is None else out
        time = run_filter(self._machine, self._precise(lanes), registers, states, out[0], out[1])
        count, failed_at = self.rows.count, None if math.isnan(time) else time
        return Prediction(states, out[0, :count], out[1, :count], failed_at, out[:, count:, 0])

    def predict(self, values: Mapping[str, float]) -> Prediction:
        """Filter with one set of constants, given by key."""
        column = np.array([values[constant.key] for constant in self.space.constants])
        return self.run(column[:, None])
