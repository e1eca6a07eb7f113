"""A model made ready to run on the compiled filter."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.kalman import Machine, Record, run_filter
from discover.evaluators.series.lanes import WIDTH
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.tape import Assembler, as_code
from discover.grammar.expr import TIME, ZERO, Expr, derivative
from discover.grammar.model import Model, Observation
from discover.grammar.variables import input_of, presence_of

_SOLVER_SHARE = 4e-3
_SHORT_SPAN = 50
"""In time scales."""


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


class KalmanFilter:
    def __init__(self, equations: Model, rows: Rows, *, deterministic: bool = False) -> None:
        """`deterministic` leaves out the process noise."""
        self.equations, self.rows = equations, rows
        states, observe = equations.unknowns, equations.observe
        still = [ZERO] * len(states)
        flow = [*equations.rates, *still][: len(states)]
        diffusion = [*(() if deterministic else equations.dynamics.diffusion), *still]
        watched = sorted({x.label for o in observe for x in o.mean.leaves() if x.op == "presence"})
        inputs = [input_of(j).leaf for j in range(len(equations.dynamics.between))]
        varying = [*states, *inputs, TIME, *map(presence_of, watched)]
        assembler = Assembler(varying, [constant.leaf for constant in equations.constants])
        rates = assembler.section(flow)
        slopes = [derivative(rate, x) for rate in flow for x in states]
        code, outputs = assembler.section([*slopes, *diffusion[: len(states)]])
        noises = assembler.section([e for o in observe for e in (o.absolute, o.relative)])[1]
        sensed = np.array([states.index(o.mean) if o.mean in states else -1 for o in observe])
        means = _mean_tapes(assembler, observe, states)
        self._machine = Machine(
            as_code(assembler.setup), *rates, code, outputs[: len(slopes)], outputs[len(slopes) :],
            noises[::2].copy(), noises[1::2].copy(), sensed, rows.sizes(equations), *means,
            np.array(watched, np.int64), np.array([o.counts for o in observe], np.int64),
        )  # fmt: skip
        self._registers = np.zeros((assembler.size, WIDTH))
        for register, number in assembler.numbers.items():
            self._registers[register] = number
        self._constants = slice(len(varying), len(varying) + len(equations.constants))
        self._forgets = equations.stochastic
        sensors = {x for o in observe for e in (o.absolute, o.relative) for x in e.leaves()}
        self._noises = [(i, c.leaf) for i, c in enumerate(equations.constants) if c.leaf in sensors]
        self.record: Record = rows.record(equations)

    def _tolerance(self, lanes: Floats) -> float:
        """The solver's errors must stay far below the noise that the program claims.

        Unless process noise lets the filter forget them, they add up to a drift in phase that
        grows with the square of the time. A false term could be bought by undoing that drift.
        """
        if self._forgets:
            return math.inf
        equations, rows = self.equations, self.rows
        values = {leaf: lanes[place, 0] for place, leaf in self._noises}
        spreads = rows.protocol.scales.spreads
        parts = zip(equations.observe, rows.least_floors, spreads, strict=True)
        least = min((o.variance(values, spread) + floor) / spread**2 for o, floor, spread in parts)
        return max(
            _SOLVER_SHARE * math.sqrt(least) / max(rows.longest / _SHORT_SPAN, 1) ** 2, 1e-12
        )

    def run(self, lanes: Floats, out: Floats | None = None) -> Prediction:
        """Filter with constants of shape (constant, lane). `out` is (2, value, lane)."""
        registers = self._registers.copy()
        registers[self._constants] = lanes
        states = np.full((len(self.rows.times), len(self._machine.rates)), math.nan)
        out = np.empty((2, self.rows.coded.sum(), WIDTH)) if out is None else out
        record = self.record._replace(tolerance=min(self.record.tolerance, self._tolerance(lanes)))
        time = run_filter(self._machine, record, registers, states, out[0], out[1])
        count, failed_at = self.rows.count, None if math.isnan(time) else time
        return Prediction(states, out[0, :count], out[1, :count], failed_at, out[:, count:, 0])

    def predict(self, values: Mapping[str, float]) -> Prediction:
        """Filter with one set of constants, given by key."""
        column = np.array([values[constant.key] for constant in self.equations.constants])
        return self.run(column[:, None])
