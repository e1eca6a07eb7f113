"""The workbench on which modules assemble a program's equations."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from discover.grammar.constants import Constant, Dimension, Support
from discover.grammar.expr import ONE, TIME, ZERO, Expr, evaluate
from discover.grammar.model import Flow, Hidden, Nuisance
from discover.grammar.operators import OPERATORS
from discover.grammar.program import Program, Role
from discover.grammar.scales import Scales
from discover.grammar.variables import Variable, value_of, velocity_of

_LEAST = 0.03
"""Below this share of the data's least magnitude, an unknown constant's prior is flat."""


@dataclass(frozen=True)
class Coordinate:
    """A degree of freedom: its displacement from the rest position, and its velocity."""

    q: Expr
    v: Expr


Variation = Callable[[Constant, Expr], Expr]
"""From a constant and its value so far, its value in each chart or at each scale."""


class System:
    """Everything is in the user's units."""

    def __init__(self, program: Program, scales: Scales) -> None:
        self.program, self.scales = program, scales
        self.constants: dict[Expr, Constant] = {}
        self.offsets: dict[int, Expr] = defaultdict(lambda: ZERO)
        self.centred: list[int] = []
        self.gains: dict[int, Expr] = defaultdict(lambda: ONE)
        """Each slot's velocity per unit of the state that stands for it."""
        self.masses: dict[int, Expr] = defaultdict(lambda: ONE)
        self.pushes: dict[int, Expr] = defaultdict(lambda: ZERO)
        """By slot: the force per unit mass on a position, or the rate of a level."""
        self.contacts: dict[int, Expr] = defaultdict(lambda: ZERO)
        """Further pushes that stand for an impact, and are left out of what is shown."""
        self.inertia: list[tuple[int, int, Expr]] = []
        """Parts M(q) v_i v_j of the kinetic energy, beyond the constant masses."""
        self.potential = ZERO
        self.diffusion: dict[int, Expr] = defaultdict(lambda: ZERO)
        self.absolute: dict[int, Expr] = defaultdict(lambda: ZERO)
        self.relative: dict[int, Expr] = defaultdict(lambda: ZERO)
        self.between: dict[int, str] = defaultdict(
            lambda: "linear", dict.fromkeys(scales.stepwise, "held")
        )
        self.rezeroed: list[int] = []
        self.factors: dict[str, Expr] = defaultdict(lambda: ONE)
        """By term: the context values that multiply its coefficients."""
        self.variations: dict[str, list[Variation]] = defaultdict(list)
        """By term: how its coefficients differ between charts or run with a scale."""
        self.edges: dict[int, Expr] = {}
        """For each boundary between charts, 0 before it and 1 beyond."""
        self.readings: dict[int, Expr] = {}
        """The channels with no state of their own, each as a function of the states."""
        self.overlaps: dict[int, tuple[int, Expr]] = {}
        """By channel: another channel, and the function that holds in the rows that have both."""
        self.sensors: dict[int, dict[str, Any]] = defaultdict(dict)
        """By channel: further fields of its `Observation`."""
        self.errors: dict[int, Expr] = defaultdict(lambda: ZERO)
        """By channel: what its sensor adds that lasts from row to row."""
        self.curves: dict[int, Expr] = {}
        """By channel: what its sensor makes of its state."""
        self.bends: dict[Variable, Expr] = {}
        """What a variable turns into on its way to the others."""
        self.inner: dict[Variable, Expr] = {}
        """The rates of the states that modules keep for themselves."""
        self.chains: dict[int, list[Variable]] = {}
        """By slot: the inner states of its linear block."""
        self.hidden: dict[Variable, Hidden] = {}
        self.starts: dict[Variable, Expr] = {}
        self.nuisances: list[Nuisance] = []
        self.by_run: list[tuple[str, int]] = []
        """Constants that differ by run, each as a term and a place among `owned`."""
        self.owned: dict[str, list[str]] = defaultdict(list)
        """By term: the keys of the constants that it asked for."""
        self.step = 0.0
        """Of a discrete map, in which a level's pushes add up to its next value."""
        self.counted: set[int] = set()
        self.flows: list[Flow] = []
        self.statement: list[str] = []
        self._typical: dict[Expr, float | np.ndarray] = dict(scales.samples)
        self._measured = {s.of: i for i, s in enumerate(program.slots) if s.role is Role.VELOCITY}
        for slot, channel in self._measured.items():
            self._typical[velocity_of(slot).leaf] = scales.samples[value_of(channel).leaf]
        for slot in program.having(Role.LAG):
            self.like(value_of(slot), Variable(program.slots[slot].of).leaf)

    def like(self, state: Variable, e: Expr) -> None:
        """Let a hidden state have the typical values of `e`."""
        self._typical[state.leaf] = evaluate(e, self._typical)
        centre, size = self.mean(e), self.magnitude(e, about_mean=True)
        constant = np.ptp(self._typical[state.leaf]) == 0
        self.hidden[state] = Hidden(state, centre, (abs(centre) or 1.0) if constant else size)

    def new_state(self, like: Expr) -> Variable:
        """A state for a module's own use. It sets the rate in `inner`."""
        state = value_of(len(self.program.slots) + len(self.inner))
        self.inner[state] = ZERO
        self.like(state, like)
        return state

    def swing(self, slot: int) -> Expr:
        """A slot's value about its typical one."""
        return value_of(slot).leaf - self.mean(value_of(slot).leaf)

    def centre(self, slot: int, zero: Expr) -> None:
        """Count a channel from `zero`. Hidden variables have the scale of channel 0 less that."""
        self.offsets[slot] = zero
        self.centred.append(slot)
        for hidden in () if slot else range(len(self.scales.centres), len(self.program.slots)):
            if value_of(hidden) not in self.hidden:
                leaf = value_of(hidden).leaf
                self._typical[leaf] = self._typical[leaf] - self.mean(value_of(0).leaf)

    def coordinate(self, slot: int) -> Coordinate:
        velocity = self.gains[slot] * velocity_of(slot).leaf
        return Coordinate(value_of(slot).leaf - self._zero(slot), velocity)

    def _zero(self, slot: int) -> Expr:
        """A lag counts from the zero of what it repeats."""
        if self.program.slots[slot].role is not Role.LAG:
            return self.offsets[slot]
        signal = Variable(self.program.slots[slot].of)
        return self._zero(signal.slot) if signal.is_value else ZERO

    def state_size(self, state: Variable) -> float:
        own = self.hidden.get(state)
        return own.size if own else self.scales.size(self._own(state))

    def _own(self, state: Variable) -> Variable:
        """A measured velocity is in its column's units."""
        measured = state.is_velocity and state.slot in self._measured
        return value_of(self._measured[state.slot]) if measured else state

    def declare(self, constant: Constant) -> Expr:
        leaf = constant.leaf
        if leaf not in self.constants:
            self.constants[leaf] = constant
            theta = constant.starts[0]
            additive = constant.domain in (Support.REAL, Support.NONNEGATIVE)
            grown = np.exp(-theta if constant.domain is Support.FRACTION else theta)
            grown = np.sinh(theta) if constant.domain is Support.UNKNOWN else grown
            self._typical[leaf] = constant.centre + constant.size * (theta if additive else grown)
        return leaf

    def varied(self, leaf: Expr) -> Expr:
        """A declared constant, with whatever lifts its term has."""
        constant, value = self.constants[leaf], leaf
        for variation in self.variations.get(constant.term, ()):
            value = variation(constant, value)
        return value

    def magnitude(self, e: Expr, about_mean: bool = False) -> float:
        """The root mean square of `e` on typical rows, where it is defined."""
        with np.errstate(all="ignore"):
            values = np.atleast_1d(evaluate(e, self._typical))
        values = values[np.isfinite(values)]
        if about_mean and len(values):
            values = values - values.mean()
        return float(np.sqrt(values @ values / max(len(values), 1))) or 1.0

    def mean(self, e: Expr) -> float:
        return float(np.mean(evaluate(e, self._typical)))

    def push(self, coefficient: Constant, effects: Mapping[int, Expr]) -> Expr:
        """Add coefficient × effect to each slot. The coefficient's size and unit are set here."""
        factor = self.factors.get(coefficient.term, ONE)
        slot, effect = next((slot, factor * effect) for slot, effect in effects.items())
        order = 2 if self.program.pushed(slot).is_velocity else 0 if self.step else 1
        wanted = self.state_size(value_of(slot)) / self.scales.time**order
        unit = self.dimension(value_of(slot).leaf / (effect * TIME**order))
        sized = replace(coefficient, size=wanted / self.magnitude(effect), dimension=unit)
        strength = self.varied(self.declare(sized)) * factor
        for slot, effect in effects.items():
            self.pushes[slot] += strength * effect
        return strength

    def dimension(self, e: Expr) -> Dimension:
        powers: dict[str, float] = defaultdict(float)
        self._collect(e, 1.0, powers)
        return tuple(sorted((base, power) for base, power in powers.items() if power))

    def _collect(self, e: Expr, power: float, powers: dict[str, float]) -> None:
        match e.op:
            case "state":
                state = self._own(Variable(e.label))
                if state.slot in self.program.having(Role.LAG):
                    signal = Variable(self.program.slots[state.slot].of)
                    return self._collect(signal.leaf, power, powers)
                powers[f"x{state.slot}"] += power
                powers["t"] -= power * state.is_velocity
            case "input":
                powers[f"u{e.label}"] += power
            case "time":
                powers["t"] += power
            case "constant":
                for base, own in self.constants[e].dimension:
                    powers[base] += power * own
            case op if e.args:
                if (factors := OPERATORS[op].unit(e, *e.args)) is None:
                    powers["?"] = 1.0
                for operand, exponent in factors or ():
                    self._collect(operand, power * exponent, powers)
        return None


class Constants:
    """What a module calls to get the free constants inside its expression."""

    def __init__(self, system: System, owner: str, slot: int, meaning: str) -> None:
        self._system, self._owner, self._slot, self._meaning = system, owner, slot, meaning

    def key(self, name: str) -> str:
        return self._asked(f"{self._owner}/{name}")

    def _asked(self, key: str) -> str:
        if key not in (owned := self._system.owned[self._owner]):
            owned.append(key)
        return key

    @property
    def time(self) -> Expr:
        """The time, counted from the middle of the data."""
        return TIME - self._system.scales.epoch

    def typical(self, e: Expr) -> float:
        """The root mean square of `e` in the data."""
        return self._system.magnitude(e)

    def like(self, name: str, e: Expr, starts: Sequence[float] = (1.0,)) -> Expr:
        """A positive constant in the units of `e`. `starts` are multiples of its typical size."""
        return self._add(name, Support.POSITIVE, self.typical(e), e, np.log(starts).tolist())

    def per(
        self, name: str, e: Expr, starts: Sequence[float] = (1.0,), *, signed: bool = False
    ) -> Expr:
        """A constant that makes `e` a pure number. `starts` are in units of 1 / (e's spread)."""
        size = 1 / self._system.magnitude(e, about_mean=True)
        if signed:
            return self._add(name, Support.REAL, size, 1 / e, starts)
        return self._add(name, Support.POSITIVE, size, 1 / e, np.log(starts).tolist())

    def wavenumber(self, name: str, e: Expr, starts: Sequence[float]) -> Expr:
        """As `per`, for the a of sin(a e), which may not stand in for an offset by a half turn."""
        leaf = self.per(name, e, starts)
        most = np.pi / 2 / max(abs(self._system.mean(e)), 1e-9 * self.typical(e))
        self._system.constants[leaf] = replace(self._system.constants[leaf], most=most)
        return leaf

    def within(self, name: str, e: Expr, starts: Sequence[float] = (0.0,)) -> Expr:
        """A value that `e` may take. `starts` are in spreads from its mean."""
        spread = self._system.magnitude(e, about_mean=True)
        return self._add(name, Support.REAL, spread, e, starts, centre=self._system.mean(e))

    def number(self, name: str, starts: Sequence[float] = (1.0,)) -> Expr:
        """A pure number of either sign, such as an exponent or a phase."""
        return self._add(name, Support.REAL, 1.0, ONE, starts)

    def signed(self, name: str, size: float, like: Expr, starts: Sequence[float]) -> Expr:
        """A constant of either sign, in the units of `like`. `starts` are multiples of `size`."""
        return self._add(name, Support.REAL, size, like, starts)

    def sized(self, name: str, size: float, like: Expr) -> Expr:
        """A positive constant near `size`, in the units of `like`."""
        return self._add(name, Support.POSITIVE, size, like, (0.0,))

    def fraction(self, name: str, start: float) -> Expr:
        """A pure number above 0 and at most 1."""
        return self._add(name, Support.FRACTION, 1.0, ONE, (-float(np.log(start)),))

    def near(self, name: str, start: float, *, shared: bool = False) -> Expr:
        """A constant of unknown unit. A `shared` one is the same in every term that names it."""
        key = self._asked(f"{'shared' if shared else self._owner}/{name}")
        own = Constant(
            key, name, self._slot, self._meaning, Support.REAL, abs(start), (("?", 1.0),), start
        )
        if shared:  # a user's start may be decades off, and must not hold the constant back
            size = _LEAST * min(abs(start), *self._system.scales.magnitudes)
            theta = float(np.arcsinh(start / size))
            own = replace(own, domain=Support.UNKNOWN, size=size, centre=0.0, starts=(theta,))
        return self._system.declare(own)

    def frequency(self, name: str) -> Expr:
        """An angular frequency. The search starts it at the peaks of the residual spectrum."""
        size = 1 / self._system.scales.time
        return self._add(name, Support.POSITIVE, size, 1 / TIME, (0.0,), spectral=True)

    def deviation(self, name: str, size: float, like: Expr, start: float = 1.0) -> Expr:
        """The standard deviation of a noise."""
        return self._add(name, Support.NOISE, size, like, (float(np.log(start)),))

    def coefficient(self, name: str, *, nonnegative: bool = False) -> Constant:
        """The multiplier of a whole term, to be handed to `System.push`."""
        domain = Support.NONNEGATIVE if nonnegative else Support.REAL
        return Constant(
            self.key(name), name, self._slot, self._meaning, domain, 1.0, (), linear=True
        )

    def _add(
        self,
        name: str,
        domain: Support,
        size: float,
        like: Expr,
        starts: Sequence[float],
        centre: float = 0.0,
        spectral: bool = False,
    ) -> Expr:
        constant = Constant(
            self.key(name), name, self._slot, self._meaning, domain, size,
            self._system.dimension(like), centre, tuple(starts), spectral=spectral,
        )  # fmt: skip
        return self._system.declare(constant)
