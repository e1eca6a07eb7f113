"""What the terms of a field program may name, and the sizes that their priors are stated in."""

from collections.abc import Mapping
from dataclasses import dataclass

from discover.grammar.expr import Expr


@dataclass(frozen=True)
class Span:
    """An axis of the fields."""

    letter: str
    first: float
    last: float
    sites: int

    @property
    def step(self) -> float:
        return (self.last - self.first) / (self.sites - 1)

    @property
    def period(self) -> float:
        """If it closes into a ring."""
        return self.step * self.sites


@dataclass(frozen=True)
class Contents:
    """Each quantity is a leaf that is labelled by its symbol."""

    fields: tuple[Expr, ...] = ()
    spans: tuple[Span, ...] = ()
    waves: tuple[tuple[float, ...], ...] = ()
    """The wave vectors that a drive may have, the longest waves first."""
    variables: tuple[Expr, ...] = ()
    """Of each object."""
    objects: int = 0
    inputs: tuple[Expr, ...] = ()
    """The op is "forcing" for a field, "push" for a value of each object, and else "input"."""
    contexts: tuple[Expr, ...] = ()
    """The op is "property" for a value of each object, and else "context"."""

    @property
    def axes(self) -> str:
        return "".join(span.letter for span in self.spans)

    @property
    def sources(self) -> tuple[Expr, ...]:
        """The fields, and then the inputs that are fields."""
        return (*self.fields, *(leaf for leaf in self.inputs if leaf.op == "forcing"))

    def rate_of(self, leaf: Expr) -> Expr:
        """The velocity of a field or a variable, where that was not measured."""
        taken = {x.label for x in (*self.fields, *self.variables, *self.inputs, *self.contexts)}
        symbol = f"{leaf.label}_dot"
        while symbol in taken:
            symbol += "_"
        return Expr(leaf.op, label=symbol)


@dataclass(frozen=True, eq=False)
class Extents:
    time: float
    """The time in which the quickest channel changes by its own spread."""
    duration: tuple[float, float]
    wavenumber: float
    """The largest that moves."""
    means: Mapping[Expr, float]
    """Of each field and input."""
    spreads: Mapping[Expr, float]
    nonnegative: frozenset[Expr]
    """The fields that stay above zero, but for noise."""
    periodic: bool
    """Whether the data look periodic along every axis."""
    conditions: tuple[tuple[float, ...], ...]
    """The values that each context takes in the data."""
