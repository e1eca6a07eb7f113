"""The lines of a user's system, sorted by what they say. No name is looked up here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from discover.grammar.errors import DiscoverError

_LEFT = re.compile(r"\s*(?:(\w+?)(_dot)?\s*('{1,2})|d(\w+)\s*/\s*dt)\s*")
_INDEXED = re.compile(r"(\w+)\s*\[\s*[a-z]\s*(?:([-+])\s*(\d+)\s*)?\]")
_ARROW = re.compile(r"(<->|<=>|⇌|->|→)")
_SPECIES = re.compile(r"\s*([12])?\s*\*?\s*([^\W\d]\w*)\s*")
_NOTHING = ("", "0", "∅", "nothing")


@dataclass(frozen=True)
class Equation:
    name: str
    order: int
    """Of the derivative on the left. It is 1 in a map, and 0 for a readout."""
    right: str


@dataclass(frozen=True)
class Reaction:
    reactants: tuple[str, ...]
    products: tuple[str, ...]
    constant: str
    """Its name, or empty."""


@dataclass
class Lines:
    equations: list[Equation] = field(default_factory=list)
    reactions: list[Reaction] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    """Lines that only name a module."""
    stepped: bool = False
    """Whether the equations are a map's. Their delays then count steps beyond the first."""

    @property
    def moved(self) -> list[str]:
        """The names that have a law, in the order of their first mention."""
        species = (name for r in self.reactions for name in (*r.reactants, *r.products))
        return [*dict.fromkeys([*(e.name for e in self.equations if e.order), *species])]


def _index(found: re.Match[str]) -> int:
    return int((found[2] or "") + (found[3] or "0"))


def _update(left: re.Match[str], right: str) -> Equation:
    def earlier(found: re.Match[str]) -> str:
        if (back := _index(left) - _index(found)) < 1:
            raise DiscoverError(f"{left[0]} can depend only on earlier steps, not on {found[0]}")
        return f"delay({found[1]}, {back - 1})" if back > 1 else found[1]

    return Equation(left[1], 1, _INDEXED.sub(earlier, right))


def _side(text: str) -> tuple[str, ...]:
    parts = [] if text.strip() in _NOTHING else [*map(_SPECIES.fullmatch, text.split("+"))]
    names = tuple(part[2] for part in parts if part for _ in range(int(part[1] or 1)))
    if not all(parts) or len(names) > 2:
        raise DiscoverError(
            f"a side of a reaction has up to two molecules, as A + B or 2 A, not {text.strip()!r}"
        )
    return names


def _reactions(line: str) -> Iterator[Reaction]:
    """A chain such as A -> B <-> C, with the constants' names after a colon."""
    scheme, _, named = line.partition(":")
    parts, names = _ARROW.split(scheme), (name.strip() for name in named.split(","))
    for left, arrow, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        yield Reaction(_side(left), _side(right), next(names, ""))
        if arrow not in ("->", "→"):
            yield Reaction(_side(right), _side(left), next(names, ""))


def lines(texts: Sequence[str]) -> Lines:
    found, flows = Lines(), False
    whole = ";".join(texts).replace("″", "''").replace("′", "'")
    for line in filter(None, map(str.strip, re.split(r"[;\n]", whole))):
        left, equals, right = (part.strip() for part in line.partition("="))
        if _ARROW.search(line):
            found.reactions += _reactions(line)
        elif not equals and re.fullmatch(r"[a-z_, ]+", line):
            found.modules += [word.strip() for word in line.split(",")]
        elif right and (rate := _LEFT.fullmatch(left)):
            order, flows = len(rate[3] or "'") + bool(rate[2]), True
            found.equations.append(Equation(rate[1] or rate[4], order, right))
        elif right and (indexed := _INDEXED.fullmatch(left)):
            found.equations.append(_update(indexed, right))
            found.stepped = True
        elif right and left.isidentifier():
            found.equations.append(Equation(left, 0, right))
        else:
            raise DiscoverError(f"write an equation as x' = ... or x'' = ..., not {line!r}")
    if found.stepped and (flows or found.reactions):
        raise DiscoverError(
            "a system is either a map, x[k+1] = ..., or has rates; it cannot mix them"
        )
    if found.equations and not found.moved:
        raise DiscoverError(f"write an equation as x' = ... or x'' = ..., not {whole.strip()!r}")
    return found
