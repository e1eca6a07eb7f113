"""The interface of a module type. Built-in modules and plug-ins use the same decorators."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, StrEnum
from typing import Any

from discover.grammar.expr import ZERO, Expr, derivative
from discover.grammar.program import Term
from discover.grammar.system import Constants, System
from discover.grammar.variables import Variable, input_of, value_of


class Kind(IntEnum):
    """Terms are assembled in this order, so a force can use an offset."""

    FRAME = 0
    ENERGY = 1
    PORT = 2
    DRIVE = 3
    RATE = 4
    NOISE = 5
    FACTOR = 6
    """Never a term by itself: rate terms are products of factors."""


class Socket(Enum):
    """What an index of a term's site may point at."""

    POSITION = "a degree of freedom"
    PAIRED = "a degree of freedom whose velocity is measured"
    MOVING = "a degree of freedom or a level"
    LEVEL = "a first-order variable"
    SLOT = "any variable with a state of its own"
    CHANNEL = "an observed channel"
    INPUT = "a known input"
    VARIABLE = "a state or an input"
    CONTEXT = "a setting that is constant in each run"
    COUNT = "a first-order variable that counts objects"
    SPECIES = "a first-order variable, or -1 for none"


class Lift(StrEnum):
    """What a module adds to the language of one law for a fixed set of things."""

    CHART = "chart"
    GLUING = "gluing"
    SECTOR = "sector"
    SCALE = "scale"
    COHERENCE = "coherence"


Sockets = tuple[Socket | tuple[Any, ...], ...]
"""A tuple in place of a `Socket` is a fixed choice among its members."""


@dataclass(frozen=True)
class Module:
    name: str
    kind: Kind
    sockets: Sockets
    meaning: str
    build: Callable[..., Expr | None]
    """Called with the system, the term's constants, its site, and a rate term's product."""
    ordered: bool = False
    """Whether swapping two sockets of one type gives another term."""
    special_case: tuple[str, Mapping[str, float]] | None = None
    """A module and values of its constants that give this one. Only that module leads here."""
    group: str = ""
    """A product holds at most one factor of a group for each variable."""
    positive: bool = False
    """Whether a factor only makes sense of a variable that stays positive."""
    located: bool = False
    """Whether a factor has no use for its variable's offset, as it holds a place of its own."""
    free_form: bool = False
    """Whether a rate term holds a formula in place of factors."""
    neutral: Mapping[str, float] = field(default_factory=dict)
    """The values of its constants at which the module does nothing."""
    lift: Lift | None = None
    targeted: bool = False
    """Whether its term acts on the coefficient of another, which it holds as its one factor."""
    offered: bool = True
    """False if plain edits do not try it, because a proposer knows when and where it may help."""
    one_body: bool = False
    """Whether its degrees of freedom are coordinates of one body, and so have one mass."""
    is_object: bool = False
    """Whether each of its terms is a thing in the world, and not a part of a law."""
    removable: bool = True
    """False if a program without one of its terms is no matched comparison."""
    flaw: bool = False
    """Whether a noise module alters a channel's noise, and is none by itself."""
    listed: bool = False
    """Whether its terms come in numbers, so that one bit announces each further one."""
    latent: bool = False
    """Whether it brings in something unseen, which must then matter to be believed."""
    takes: Callable[[Term], bool] | None = None
    """For an energy or a port that is a product of factors, which products it may be."""

    def at(self, *site: int, factors: Iterable[Term] = ()) -> Term:
        """Its use at a site."""
        return Term(self.name, site, tuple(factors))

    @property
    def is_sensor_noise(self) -> bool:
        """Of one channel, or without a socket of all."""
        return self.kind is Kind.NOISE and self.sockets in ((Socket.CHANNEL,), ()) and not self.flaw

    @property
    def product(self) -> bool:
        """Whether its terms are products of factors."""
        return bool(self.takes) or (self.kind is Kind.RATE and self.offered and not self.free_form)


def choice(name: str, kind: Kind, meaning: str, *options: Sequence[Any], **more: Any) -> Module:
    """A module that its scorer interprets. Options that are one object are told apart by order."""
    sockets = {id(each): (*each,) for each in options}
    ports = tuple(sockets[id(each)] for each in options)
    more.setdefault("offered", False)
    return Module(name, kind, ports, meaning, _interpreted, **more)


def _interpreted(*_: Any) -> None:
    raise TypeError("this module has no state-space form")


Shape = Callable[..., Any]
Decorator = Callable[[Shape], Module]


def _describe(function: Shape) -> tuple[str, str]:
    return function.__name__, (inspect.getdoc(function) or function.__name__).splitlines()[0]


def _called(decorator: str, first: object) -> None:
    """Without its brackets a decorator would swallow the function and define nothing."""
    if callable(first):
        raise TypeError(f"write @{decorator}() with its brackets")


def module(kind: Kind, *sockets: Socket | tuple[Any, ...], **options: Any) -> Decorator:
    """A module that works on the `System` directly. Its docstring's first line is its meaning."""

    def decorate(build: Shape) -> Module:
        name, meaning = _describe(build)
        return Module(name, kind, sockets, meaning, build, **options)

    return decorate


def _shaped(kind: Kind, sockets: Sockets, assemble: Shape, options: dict[str, Any]) -> Decorator:
    def decorate(shape: Shape) -> Module:
        def build(system: System, constants: Constants, *site: int) -> Expr | None:
            operands = [
                _operand(system, socket, index, located=options.get("located", False))
                for socket, index in zip(sockets, site, strict=True)
            ]
            slots = [
                i for socket, i in zip(sockets, site, strict=True) if socket is Socket.POSITION
            ]
            made = _expressions(shape(constants, *operands), kind)
            result: Expr | None = assemble(system, constants, slots, made)
            return result

        name, meaning = _describe(shape)
        return Module(name, kind, sockets, meaning, build, **options)

    return decorate


def _expressions(made: object, kind: Kind) -> Any:
    """What a shape returned, if it is an expression or, for a drive, several."""
    parts = made if kind is Kind.DRIVE and isinstance(made, tuple | list) else [made]
    for part in parts:
        if not isinstance(part, Expr):
            raise TypeError(f"it must return an expression of its arguments, not {part!r}")
    return made


def _operand(system: System, socket: Socket | tuple[Any, ...], index: int, located: bool) -> Any:
    if isinstance(socket, tuple):
        return socket[index]
    if socket is Socket.POSITION:
        return system.coordinate(index)
    own = input_of(index) if socket is Socket.INPUT else Variable(index)
    counted_from_zero = socket is Socket.VARIABLE and own.is_value and not located
    return system.coordinate(own.slot).q if counted_from_zero else own.leaf


def _forces(system: System, forces: Mapping[int, Expr]) -> dict[int, Expr]:
    """A term on one degree of freedom is per unit mass. One that couples two is a true force."""
    if len(forces) == 1:
        return dict(forces)
    return {slot: force / system.masses[slot] for slot, force in forces.items()}


def energy(coefficient: str = "k", bodies: int = 1, **options: Any) -> Decorator:
    """A potential energy: `shape(constants, *coordinates)` times a coefficient of either sign."""
    _called("energy", coefficient)

    def assemble(system: System, constants: Constants, slots: list[int], shape: Expr) -> None:
        forces = {slot: -derivative(shape, value_of(slot).leaf) for slot in slots}
        if forces[slots[0]] == ZERO:
            raise TypeError("it exerts no force: an energy must depend on each body's q")
        strength = system.push(constants.coefficient(coefficient), _forces(system, forces))
        system.potential += (system.masses[slots[0]] if bodies == 1 else 1) * strength * shape

    return _shaped(Kind.ENERGY, (Socket.POSITION,) * bodies, assemble, options)


def port(coefficient: str = "c", bodies: int = 1, **options: Any) -> Decorator:
    """A loss: the force is -coefficient × shape, and the coefficient cannot be negative.

    The shape must have the sign of the velocity. With two bodies it must have the sign of the
    first's velocity less the second's, and the second feels the opposite force.
    """
    _called("port", coefficient)

    def assemble(system: System, constants: Constants, slots: list[int], shape: Expr) -> None:
        forces = dict(zip(slots, (-shape, shape), strict=False))
        system.push(constants.coefficient(coefficient, nonnegative=True), _forces(system, forces))

    return _shaped(Kind.PORT, (Socket.POSITION,) * bodies, assemble, options)


def drive(coefficients: Sequence[str] = ("b",), inputs: int = 0, **options: Any) -> Decorator:
    """An outside force: `shape(constants, coordinate, *inputs)` gives one part a coefficient."""
    _called("drive", coefficients)
    coefficients = (coefficients,) if isinstance(coefficients, str) else coefficients

    def assemble(
        system: System, constants: Constants, slots: list[int], parts: Expr | Sequence[Expr]
    ) -> None:
        parts = [parts] if isinstance(parts, Expr) else parts
        if len(parts) != len(coefficients):
            raise TypeError(f"it returns {len(parts)} parts for the coefficients {coefficients}")
        for name, part in zip(coefficients, parts, strict=True):
            system.push(constants.coefficient(name), {slots[0]: part})

    return _shaped(Kind.DRIVE, (Socket.POSITION, *[Socket.INPUT] * inputs), assemble, options)


def factor(variables: int = 1, choice: tuple[Any, ...] = (), **options: Any) -> Decorator:
    """A function that rate terms may multiply: `shape(constants, *variables[, choice])`."""
    _called("factor", variables)
    sockets: Sockets = (*[Socket.VARIABLE] * variables, *([choice] if choice else []))
    return _shaped(Kind.FACTOR, sockets, lambda _system, _constants, _slots, e: e, options)
