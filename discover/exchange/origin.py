"""What both formats start from: the law, as it stood at the start of the study's first run."""

from dataclasses import dataclass

from discover.evaluators.dataset import Floats
from discover.grammar.expr import ONE, Expr, lift, substitute
from discover.grammar.variables import presence_of
from discover.present.fitted import FittedLaw
from discover.simulation.forecast import launches
from discover.simulation.predicting import Scenario


@dataclass(frozen=True, eq=False)
class InitialValueProblem:
    rates: tuple[Expr, ...]
    means: tuple[Expr, ...]
    """Like the rates, with that run's own values for what differs between runs."""
    time: float
    state: Floats
    inputs: Floats

    @staticmethod
    def of(law: FittedLaw) -> "InitialValueProblem":
        equations, first = (
            law.scored.equations,
            next(launches(law, Scenario(None, 1, {}, None, {}))),
        )
        count = len(equations.states)
        own = dict(zip(equations.unknowns[count:], map(lift, first.start[count:]), strict=True))
        own |= {presence_of(channel): ONE for channel in range(len(equations.observe))}
        return InitialValueProblem(
            tuple(substitute(rate, own) for rate in equations.rates),
            tuple(substitute(observation.reading, own) for observation in equations.observe),
            float(first.piece.times[0]), first.start[:count], first.piece.inputs[0],
        )  # fmt: skip
