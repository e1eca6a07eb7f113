"""How a module of fields or objects is declared, and how its sockets get their options."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.fields.contents import Contents
from discover.grammar.fields.system import FieldModel, FieldModule, Use
from discover.grammar.module import Kind


class Pick(Enum):
    """What a socket holds. Two of the first two kinds in one term hold different things."""

    FIELD = auto()
    VARIABLE = auto()
    SOURCE = auto()
    """Any field, or an input that is one."""
    OPTIONAL = auto()
    """None, or the same."""
    ANY_VARIABLE = auto()
    AXIS = auto()
    SLOPE = auto()
    """No axis, or one."""
    INPUT = auto()
    TIMING = auto()
    """An input, then 1 for a steady drive, then None for a sinusoid."""
    CONTEXT = auto()
    OBJECT = auto()
    WAVE = auto()


Socket = Pick | Sequence[Any]
Build = Callable[..., None]


def options(contents: Contents, socket: Socket) -> Sequence[Any]:
    if not isinstance(socket, Pick):
        return socket
    c = contents
    return {
        Pick.FIELD: c.fields, Pick.VARIABLE: c.variables, Pick.SOURCE: c.sources,
        Pick.OPTIONAL: (None, *c.sources), Pick.ANY_VARIABLE: c.variables, Pick.AXIS: c.axes,
        Pick.SLOPE: ("", *c.axes), Pick.INPUT: c.inputs, Pick.TIMING: (*c.inputs, 1, None),
        Pick.CONTEXT: c.contexts, Pick.OBJECT: range(c.objects), Pick.WAVE: c.waves,
    }[socket]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Declared:
    """A module before the data have said what its sockets may hold."""

    name: str
    kind: Kind
    meaning: str
    sockets: tuple[Socket, ...]
    assemble: Build
    """Called with the model, the term's `Use`, and what its sockets hold."""
    traits: dict[str, Any] = field(default_factory=dict)

    def on(self, contents: Contents) -> FieldModule:
        held = [options(contents, socket) for socket in self.sockets]
        # Sockets that are one object are told apart by order.
        shared = {pick: (*options(contents, pick),) for pick in (Pick.FIELD, Pick.VARIABLE)}
        sockets = tuple(
            shared[socket] if socket in (Pick.FIELD, Pick.VARIABLE) else (*own,)
            for socket, own in zip(self.sockets, held, strict=True)
        )

        def build(model: FieldModel, use: Use, *site: int) -> None:
            self.assemble(model, use, *(own[i] for own, i in zip(held, site, strict=True)))

        traits = {"offered": False, **self.traits}
        return FieldModule(self.name, self.kind, sockets, self.meaning, build, **traits)


Decorator = Callable[[Callable[..., Any]], Declared]


def _decorator(
    kind: Kind, sockets: tuple[Socket, ...], traits: dict[str, Any],
    place: Callable[[FieldModel, Use, Any, Any], None] | None = None,
) -> Decorator:  # fmt: skip
    def decorate(shape: Callable[..., Any]) -> Declared:
        def assemble(model: FieldModel, use: Use, *operands: Any) -> None:
            made = shape(model, use, *operands)
            if place:
                place(model, use, operands[0] if operands else None, made)

        meaning = (inspect.getdoc(shape) or "").partition("\n")[0]
        return Declared(shape.__name__, kind, meaning, sockets, assemble, traits)

    return decorate


def module(kind: Kind, *sockets: Socket, **traits: Any) -> Decorator:
    """One that works on the model directly. Its docstring's first line is its meaning."""
    return _decorator(kind, sockets, traits)


def density(*sockets: Socket, **traits: Any) -> Decorator:
    """An energy of fields: a coefficient times the density that the function returns."""

    def place(model: FieldModel, use: Use, _: Expr, shape: Expr) -> None:
        model.densities[use.term] = use.k() * shape

    return _decorator(Kind.ENERGY, sockets, traits, place)


def pushing(kind: Kind, *sockets: Socket, **traits: Any) -> Decorator:
    """A coefficient times what the function returns, in the rate of the first socket's state."""

    def place(model: FieldModel, use: Use, target: Expr, shape: Expr) -> None:
        model.push(use, target, use.k() * (use.charge if use.module.on_objects else 1) * shape)

    return _decorator(kind, sockets, traits, place)


def only_if(sensible: object) -> None:
    """Rule out a use of a module that another one spells, or that means nothing for these data."""
    if not sensible:
        raise DiscoverError("it has a term that does not apply to these data")
