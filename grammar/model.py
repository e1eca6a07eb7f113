"""What a program is lowered to: a state-space model. Using one needs no module."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.grammar.constants import Constant
from discover.grammar.expr import TIME, ZERO, Expr, Values, evaluate, lift, substitute
from discover.grammar.variables import Variable, input_of, presence_of, zero_of

MARK = "\ue000"
Leaves = dict[Expr, Any]
"""A number or an array for each leaf of some expressions."""


def marked(name: str | int) -> str:
    """In a statement: a constant by its key, or a `Variable`."""
    return f"{MARK}{name}{MARK}"


@dataclass(frozen=True)
class Dynamics:
    """How the states move. The expressions are one for each state."""

    rates: tuple[Expr, ...] = ()
    diffusion: tuple[Expr, ...] = ()
    """The variance that process noise adds in unit time."""
    between: tuple[str, ...] = ()
    """For each input, what it does between samples: held, linear or cubic."""
    coupled: tuple[Expr, ...] = ()
    """For reading: `rates` with other bodies' accelerations left in, or with impacts left out."""


@dataclass(frozen=True)
class Observation:
    """What one channel records: a mean, and white noise about it."""

    mean: Expr
    """Of the states, the inputs, the time, the constants, `zero_of` and `presence_of`."""
    absolute: Expr = ZERO
    """The noise variance, from the constants alone."""
    relative: Expr = ZERO
    """A further variance for each unit of the squared signal."""
    counts: bool = False
    """Whether it counts objects, and so is a whole number without having been rounded."""

    def variance(self, constants: Values, signal: Any) -> Any:
        return evaluate(self.absolute, constants) + evaluate(self.relative, constants) * signal**2


@dataclass(frozen=True)
class Flow:
    """A constant that runs with a context Λ: dg / d ln Λ = beta, written in the constant's leaf."""

    key: str
    input: int
    beta: Expr


@dataclass(frozen=True)
class Model:
    family: str
    constants: tuple[Constant, ...]
    states: tuple[Variable, ...] = ()
    dynamics: Dynamics = Dynamics()
    observe: tuple[Observation, ...] = ()
    """One for each channel."""
    energy: Expr = ZERO
    """Per unit mass of the first degree of freedom. Zero when there is none."""
    centred: tuple[int, ...] = ()
    """The channels whose zero is fitted."""
    flows: tuple[Flow, ...] = ()
    statement: tuple[str, ...] = ()
    """Lines that say what `rates` cannot, with `marked` names. Without states, the whole law."""
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Words for the terms of a law without states, by the term as text."""
    names: tuple[str, ...] = ()
    """What such a law calls its own variables, or a machine its states."""
    field_rates: Mapping[str, Expr] = field(default_factory=dict, hash=False)
    """Each field's time derivative by the field's symbol, in constants and `named` leaves."""
    boundaries: Mapping[str, Expr] = field(default_factory=dict, hash=False)
    """The condition at each end of each axis, likewise."""

    @staticmethod
    def stated(
        family: str, lines: Iterable[str], constants: Iterable[Constant], labels: Mapping[str, str],
        names: Iterable[str] = (),
    ) -> "Model":  # fmt: skip
        """A law that is no state-space model."""
        return Model(family, (*constants,), statement=(*lines,), labels=labels, names=(*names,))

    @property
    def rates(self) -> tuple[Expr, ...]:
        return self.dynamics.rates

    @property
    def velocities(self) -> list[int]:
        """Their places in `states`."""
        return [place for place, state in enumerate(self.states) if state.is_velocity]

    @property
    def stochastic(self) -> bool:
        """Whether any noise enters the motion itself."""
        return any(e != ZERO for e in self.dynamics.diffusion)

    @property
    def counts(self) -> bool:
        """Whether any channel counts objects."""
        return any(observation.counts for observation in self.observe)

    @cached_property
    def sensed(self) -> tuple[int, ...]:
        """The place in `states` of each state that a channel depends on, channel by channel."""
        means = (dict.fromkeys(observation.mean.leaves()) for observation in self.observe)
        return tuple(self.states.index(x.label) for own in means for x in own if x.op == "state")

    @cached_property
    def own(self) -> dict[int, int]:
        """The channels that are a state, but for a sensor's zero, each with that state's place."""
        firsts = ((c, o.mean, next(o.mean.leaves())) for c, o in enumerate(self.observe))
        return {
            channel: self.states.index(x.label)
            for channel, mean, x in firsts
            if x.op == "state" and mean in (x, x + zero_of(channel))
        }

    @property
    def indirect(self) -> bool:
        """Whether some channel is no state itself, and only a function of the states."""
        return len(self.own) < len(self.observe)

    @cached_property
    def rezeroed(self) -> tuple[int, ...]:
        """The channels whose sensor has a zero of its own in each run."""
        leaves = (x for observation in self.observe for x in observation.mean.leaves())
        return tuple(sorted({x.label for x in leaves if x.op == "zero"}))

    @property
    def unknowns(self) -> list[Expr]:
        """What is estimated afresh in each run: the states, then the sensors' zeros."""
        return [*(state.leaf for state in self.states), *map(zero_of, self.rezeroed)]

    def at(self, values: Mapping[str, float]) -> Leaves:
        """The constants, from their values by key."""
        return {constant.leaf: values[constant.key] for constant in self.constants}

    def along(self, values: Mapping[str, float], times: Any, states: Any, inputs: Any) -> Leaves:
        """All leaves of the dynamics on a path. `states` and `inputs` are (row, variable)."""
        leaves = self.at(values) | dict(zip(self.unknowns, states.T, strict=False))
        return leaves | {TIME: times} | {input_of(j).leaf: u for j, u in enumerate(inputs.T)}

    def readings(self, leaves: Leaves, measured: NDArray[np.float64]) -> NDArray[np.float64]:
        """(channel, row): the means. `measured`, as (row, channel), shows where the gaps are."""
        present = {presence_of(c): 1.0 * np.isfinite(y) for c, y in enumerate(measured.T)}
        return table([observation.mean for observation in self.observe], leaves | present)

    def as_read(self, unknowns: NDArray[np.float64]) -> NDArray[np.float64]:
        """With each state counted from its sensor's zero, as its column is. The axis is last."""
        read = unknowns.copy()
        read[..., [self.own[channel] for channel in self.rezeroed]] += read[..., len(self.states) :]
        return read

    def moving(self, **changes: Any) -> "Model":
        """With these fields of its `Dynamics` replaced."""
        return replace(self, dynamics=replace(self.dynamics, **changes))

    def fixing(self, values: Mapping[str, float]) -> "Model":
        """With numbers in place of some of the constants, which are given by key."""
        numbers = {c.leaf: lift(values[c.key]) for c in self.constants if c.key in values}

        def fixed(part: Any) -> Any:
            if isinstance(part, Dynamics | Observation):
                return replace(part, **{name: fixed(each) for name, each in vars(part).items()})
            if isinstance(part, tuple):
                return tuple(map(fixed, part))
            return substitute(part, numbers) if isinstance(part, Expr) else part

        parts = {name: fixed(getattr(self, name)) for name in ("dynamics", "observe", "energy")}
        free = tuple(constant for constant in self.constants if constant.key not in values)
        return replace(self, constants=free, **parts)


def table(expressions: Sequence[Expr], leaves: Values) -> NDArray[np.float64]:
    """(expression, row), with a row for each time. NaN where an expression has no value."""
    found = np.empty((len(expressions), *np.shape(leaves[TIME])))
    with np.errstate(all="ignore"):
        for place, e in enumerate(expressions):
            found[place] = evaluate(e, leaves)
    return found
