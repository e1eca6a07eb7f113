"""A program: a slot for each variable and a set of terms, in canonical order."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Protocol

from discover.grammar.variables import Variable, value_of, velocity_of


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Role(StrEnum):
    STILL = "still"
    """No law: a constant, or with process noise a random walk."""
    POSITION = "position"
    """A degree of freedom of the energy. It brings a velocity with it."""
    LEVEL = "level"
    """A first-order variable, moved by rate terms."""
    VELOCITY = "velocity"
    """No state of its own: the channel reads another slot's velocity."""
    LAG = "lag"
    """A hidden variable that repeats another variable after a time, or in a map after one step."""


_RELATIVE = (Role.VELOCITY, Role.LAG)


@dataclass(frozen=True, order=True)
class Slot:
    """What stands behind an observed channel. Slots beyond the channels are hidden variables."""

    role: Role
    of: int = -1
    """For a velocity, the slot of its position. For a lag, the `Variable` that it repeats."""

    def __str__(self) -> str:
        return f"{self.role}({self.of})" if self.role in _RELATIVE else str(self.role)


@dataclass(frozen=True, order=True)
class Term:
    """One use of a module. `site` holds one index for each of the module's sockets."""

    module: str
    site: tuple[int, ...]
    factors: tuple["Term", ...] = ()
    formula: tuple[str, ...] = ()
    """The tokens of a free-form term."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "factors", tuple(sorted(set(self.factors))))

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    @cached_property
    def _text(self) -> str:
        head = f"{self.module}({','.join([*map(str, self.site), *self.formula])})"
        return "*".join([head, *map(str, self.factors)])

    def key(self, name: str) -> str:
        """The `Constant.key` of this term's constant of that name."""
        return f"{self}/{name}"


@dataclass(frozen=True, order=True)
class Program:
    """Equal programs are equal values: terms are kept sorted and without repeats."""

    slots: tuple[Slot, ...]
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", tuple(sorted(set(self.terms))))

    def __str__(self) -> str:
        return " ".join([",".join(map(str, self.slots)), *map(str, self.terms)])

    def having(self, *roles: Role) -> tuple[int, ...]:
        return tuple(i for i, slot in enumerate(self.slots) if slot.role in roles)

    def using(self, *modules: Named) -> list[Term]:
        """The terms of these modules."""
        names = [module.name for module in modules]
        return [term for term in self.terms if term.module in names]

    def pushed(self, slot: int) -> Variable:
        """The state that a push on this slot changes."""
        return velocity_of(slot) if self.slots[slot].role is Role.POSITION else value_of(slot)

    def measured(self, channel: int) -> Variable:
        """The state that a channel's slot stands for."""
        slot = self.slots[channel]
        return velocity_of(slot.of) if slot.role is Role.VELOCITY else value_of(channel)

    def edited(self, add: Iterable[Term] = (), drop: Iterable[Term] = ()) -> "Program":
        return Program(self.slots, tuple(set(self.terms).difference(drop).union(add)))
