"""What a program is lowered to: a state-space model. Using one needs no module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discover.grammar.constants import Constant, Support
from discover.grammar.expr import TIME, ZERO, Expr, Values, evaluate, lift, substitute
from discover.grammar.operators import maximum, minimum
from discover.grammar.variables import Variable, input_of, presence_of, value_of, zero_of

MARK = "\ue000"
Leaves = dict[Expr, Any]
"""A number or an array for each leaf of some expressions."""


def marked(name: str | int) -> str:
    """In a statement: a constant by its key, or a `Variable`."""
    return f"{MARK}{name}{MARK}"


@dataclass(frozen=True)
class Lag:
    """A state that repeats a signal after a time. Its own rate is zero."""

    state: Variable
    signal: Variable
    time: Expr
    wander: Expr
    """The variance in unit time of the random walk that stands for the signal's unrecorded past."""


@dataclass(frozen=True)
class Start:
    """A state's known value at the beginning of every run."""

    state: Variable
    value: Expr
    """Of the constants and the contexts."""


@dataclass(frozen=True)
class Hidden:
    """An unobserved state with a scale or a name of its own."""

    state: Variable
    centre: float
    size: float
    name: str = ""
    repeats: int | None = None
    """In a map, the `Variable` whose last value it keeps."""


@dataclass(frozen=True)
class Nuisance:
    """A pure number that each run draws afresh from N(0, width²), and that may then drift.

    It is a sensor's error or a constant's deviation, and so zero in the law as it is stated.
    """

    leaf: Expr
    width: float = 1.0
    rate: Expr = ZERO
    diffusion: Expr = ZERO


@dataclass(frozen=True)
class Dynamics:
    """How the states move. The expressions are one for each state."""

    rates: tuple[Expr, ...] = ()
    diffusion: tuple[Expr, ...] = ()
    """The variance that process noise adds in unit time."""
    between: tuple[str, ...] = ()
    """For each input, what it does between samples: held, linear or cubic, or else impulse."""
    coupled: tuple[Expr, ...] = ()
    """For reading: `rates` with other bodies' accelerations left in or with impacts left out, or
    a map's next values."""
    lags: tuple[Lag, ...] = ()
    """Their states come last."""
    step: float = 0.0
    """Of a discrete map, in which a state's next value is its own plus `step` times its rate."""
    starts: tuple[Start, ...] = ()
    start_time: float | None = None
    """When the `starts` hold, if that is before the first row."""
    impacts: bool = False
    """Whether a stiff spring sets in abruptly."""


@dataclass(frozen=True)
class Observation:
    """What one channel records: a mean, and independent noise about it."""

    mean: Expr
    """Of the states, the inputs, the time, the constants, `zero_of` and `presence_of`."""
    absolute: Expr = ZERO
    """The noise variance, from the constants alone."""
    relative: Expr = ZERO
    """A further variance for each unit of the squared signal."""
    counts: bool = False
    """Whether it counts objects, and so is a whole number without having been rounded."""
    low: float | None = None
    high: float | None = None
    """The sensor's rails, beyond which it reads no further."""
    tails: float = 0.0
    """The degrees of freedom of Student's t, or 0 for Gaussian noise."""
    by_run: bool = False
    """Whether each run has a level of noise of its own. `tails` then says how far they scatter."""

    @property
    def reading(self) -> Expr:
        """The mean, within the rails."""
        above = self.mean if self.low is None else maximum(self.mean, self.low)
        return above if self.high is None else minimum(above, self.high)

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
    hidden: tuple[Hidden, ...] = ()
    nuisances: tuple[Nuisance, ...] = ()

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
    def law_constants(self) -> list[Constant]:
        """All but the levels of noise."""
        return [constant for constant in self.constants if constant.domain is not Support.NOISE]

    @property
    def velocities(self) -> list[int]:
        """Their places in `states`."""
        return [place for place, state in enumerate(self.states) if state.is_velocity]

    @property
    def stochastic(self) -> bool:
        """Whether any noise enters the motion itself."""
        return any(e != ZERO for e in self.dynamics.diffusion)

    @property
    def drifts(self) -> bool:
        """Whether a sensor's errors last from row to row."""
        return any(nuisance.diffusion != ZERO for nuisance in self.nuisances)

    @property
    def forgiving(self) -> bool:
        """Whether the filter can follow a slow error of the law, which a free run would show."""
        return self.stochastic or self.drifts

    @property
    def varies(self) -> bool:
        """Whether some constant differs from run to run."""
        return any(nuisance.rate == nuisance.diffusion == ZERO for nuisance in self.nuisances)

    @property
    def leaves(self) -> set[Expr]:
        """All that its motion and its observation depend on."""
        found = set[Expr]()

        def note(e: Expr) -> Expr:
            found.update(e.leaves())
            return e

        self._mapped(note)
        return found

    def acting(self, variable: Variable) -> Variable:
        """The state that repeats a variable after a delay, or else the variable."""
        return next((lag.state for lag in self.dynamics.lags if lag.signal == variable), variable)

    def uses(self, variable: Variable) -> bool:
        """Whether a state or an input enters a free run."""
        dynamics, means = self.dynamics, (observation.mean for observation in self.observe)
        parts = (*self.rates, *means, *(start.value for start in dynamics.starts))
        signals = (lag.signal for lag in dynamics.lags)
        return variable in signals or any(variable.leaf in e.leaves() for e in parts)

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
        """The channels that are a state, but for a sensor's errors, each with its place."""
        found = {}
        for channel, observation in enumerate(self.observe):
            x = observation.mean
            while x.op == "add" and any(e.op in ("zero", "nuisance") for e in x.args[1].leaves()):
                x = x.args[0]
            if x.op == "state":
                found[channel] = self.states.index(x.label)
        return found

    @cached_property
    def primary(self) -> dict[int, int]:
        """As `own`, with the channels that read a state of their own through a curve."""
        places = {state: place for place, state in enumerate(self.states)}
        channels = (c for c in range(len(self.observe)) if value_of(c) in places)
        return {channel: places[value_of(channel)] for channel in channels} | self.own

    @property
    def unobserved(self) -> int:
        """How many states no channel stands for."""
        return len(self.states) - len(self.primary)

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
        """What is estimated afresh in each run: the states, the sensors' zeros, the nuisances."""
        zeros, nuisances = map(zero_of, self.rezeroed), (each.leaf for each in self.nuisances)
        return [*(state.leaf for state in self.states), *zeros, *nuisances]

    def at(self, values: Mapping[str, float]) -> Leaves:
        """The constants, from their values by key, and every nuisance at zero."""
        calm: Leaves = {nuisance.leaf: 0.0 for nuisance in self.nuisances}
        return calm | {constant.leaf: values[constant.key] for constant in self.constants}

    def along(self, values: Mapping[str, float], times: Any, states: Any, inputs: Any) -> Leaves:
        """All leaves of the dynamics on a path. `states` and `inputs` are (row, variable)."""
        leaves = self.at(values) | dict(zip(self.unknowns, states.T, strict=False))
        return leaves | {TIME: times} | {input_of(j).leaf: u for j, u in enumerate(inputs.T)}

    def readings(self, leaves: Leaves, measured: NDArray[np.float64]) -> NDArray[np.float64]:
        """(channel, row): the means. `measured`, as (row, channel), shows where the gaps are."""
        present = {presence_of(c): 1.0 * np.isfinite(y) for c, y in enumerate(measured.T)}
        return table([observation.reading for observation in self.observe], leaves | present)

    def as_read(self, unknowns: NDArray[np.float64]) -> NDArray[np.float64]:
        """With each state counted from its sensor's zero, as its column is. The axis is last."""
        read, first = unknowns.copy(), len(self.states)
        zeros = read[..., first : first + len(self.rezeroed)]
        read[..., [self.primary[channel] for channel in self.rezeroed]] += zeros
        return read

    def moving(self, **changes: Any) -> "Model":
        """With these fields of its `Dynamics` replaced."""
        return replace(self, dynamics=replace(self.dynamics, **changes))

    def _mapped(self, change: Callable[[Expr], Expr]) -> "Model":
        def done(part: Any) -> Any:
            if is_dataclass(part) and not isinstance(part, type):
                return replace(part, **{name: done(each) for name, each in vars(part).items()})
            if isinstance(part, tuple):
                return tuple(map(done, part))
            return change(part) if isinstance(part, Expr) else part

        names = ("dynamics", "observe", "energy", "nuisances")
        return replace(self, **{name: done(getattr(self, name)) for name in names})

    def substituted(self, leaves: Mapping[Expr, Expr]) -> "Model":
        """With these leaves replaced in all that moves or is observed."""
        return self._mapped(lambda e: substitute(e, leaves))

    def fixing(self, values: Mapping[str, float]) -> "Model":
        """With numbers in place of some of the constants, which are given by key."""
        numbers = {c.leaf: lift(values[c.key]) for c in self.constants if c.key in values}
        free = tuple(constant for constant in self.constants if constant.key not in values)
        return replace(self.substituted(numbers), constants=free)


def table(expressions: Sequence[Expr], leaves: Values) -> NDArray[np.float64]:
    """(expression, row), with a row for each time. NaN where an expression has no value."""
    found = np.empty((len(expressions), *np.shape(leaves[TIME])))
    with np.errstate(all="ignore"):
        for place, e in enumerate(expressions):
            found[place] = evaluate(e, leaves)
    return found
