"""Equations made ready to run on the filter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.kalman import Machine, Record, run_filter
from discover.evaluators.lanes import WIDTH
from discover.evaluators.rows import Rows
from discover.evaluators.tape import Assembler, as_code
from discover.grammar.equations import Equations, variable
from discover.grammar.expr import TIME, ZERO, Expr, derivative, substitute


@dataclass(frozen=True, eq=False)
class Prediction:
    """One pass of the filter."""

    states: Floats
    """(row, state): the prediction before each row is taken in. NaN after a failure.

    The zeros of rezeroed sensors follow the states.
    """
    innovations: Floats
    """(scored value, lane)."""
    variances: Floats
    failed_at: float | None
    """The time at which the law ran away or became too stiff to follow."""


class Model:
    def __init__(self, equations: Equations, rows: Rows, *, deterministic: bool = False) -> None:
        """`deterministic` leaves out the process noise."""
        self.equations, self.rows = equations, rows
        zeros = {2 * channel: Expr("zero", label=channel) for channel in equations.rezeroed}
        shifts = {variable(state): variable(state) - zero for state, zero in zeros.items()}
        states = [*map(variable, equations.states), *zeros.values()]
        flow = [substitute(rate, shifts) if shifts else rate for rate in equations.rates]
        flow += [ZERO] * len(zeros)
        inputs = [variable(-1 - j) for j in range(len(equations.between))]
        varying = [*states, *inputs, TIME]
        assembler = Assembler(varying, [constant.leaf for constant in equations.constants])
        rates = assembler.section(flow)
        jacobian = assembler.section([derivative(rate, x) for rate in flow for x in states])
        diffusion = [*(() if deterministic else equations.diffusion), *[ZERO] * len(states)]
        noises = (diffusion[: len(states)], equations.absolute, equations.relative)
        process, absolute, relative = (assembler.section(e)[1] for e in noises)
        self._machine = Machine(
            as_code(assembler.setup), *rates, *jacobian, process, absolute, relative,
            np.array(equations.sensed), rows.sizes(equations),
        )  # fmt: skip
        self._registers = np.zeros((assembler.size, WIDTH))
        for register, number in assembler.numbers.items():
            self._registers[register] = number
        self._constants = slice(len(varying), len(varying) + len(equations.constants))
        self.record: Record = rows.record(equations)

    def run(self, lanes: Floats, out: Floats | None = None) -> Prediction:
        """Filter with constants of shape (constant, lane). `out` is (2, scored value, lane)."""
        registers = self._registers.copy()
        registers[self._constants] = lanes
        states = np.full((len(self.rows.times), len(self._machine.rates)), math.nan)
        innovations, variances = np.empty((2, self.rows.count, WIDTH)) if out is None else out
        time = run_filter(self._machine, self.record, registers, states, innovations, variances)
        return Prediction(states, innovations, variances, None if math.isnan(time) else time)

    def predict(self, values: Mapping[str, float]) -> Prediction:
        """Filter with one set of constants, given by key."""
        column = np.array([values[constant.key] for constant in self.equations.constants])
        return self.run(column[:, None])
