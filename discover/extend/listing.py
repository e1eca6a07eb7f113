"""Everything that a search or a laboratory could use, built in or plugged in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from discover.domains.registry import built_in
from discover.extend.extensions import (
    BUILT_IN,
    Extension,
    Spec,
    built_in_proposers,
    load_extensions,
)
from discover.grammar.module import Kind, Module
from discover.plugin import NamedProposer
from discover.reading.readers import READERS

KINDS = (*(kind.name.lower() for kind in Kind), "edit", "proposer", "world")


@dataclass(frozen=True)
class Listed:
    kind: str
    """One of `KINDS`."""
    name: str
    meaning: str
    plugin: str | None
    """None for what is built in."""


def kind_of(member: Extension) -> str:
    if isinstance(member, Module):
        return member.kind.name.lower()
    return member.kind if isinstance(member, NamedProposer) else "world"


def of_other_layouts() -> Iterator[Listed]:
    """Their names recur, so each is listed as LAYOUT.NAME."""
    for domain in filter(None, map(built_in, READERS)):
        for member in domain.listed:
            meaning = re.sub(r"\{([fv])(\d)\}", _placeholder, member.meaning)
            yield Listed(kind_of(member), f"{domain.name}.{member.name}", meaning, None)


def _placeholder(socket: re.Match[str]) -> str:
    """A field or an object's variable, by a letter."""
    return {"f": "fgh", "v": "xyz"}[socket[1]][int(socket[2])]


def modules(plugins: Sequence[Spec] = ()) -> list[Listed]:
    """Module types, edits, proposers and worlds. In a kind and layout, short codes come first.

    Args:
        plugins: Files or modules whose members are listed too.
    """
    added = [(m, p.spec) for p in load_extensions(plugins).plugins for m in p.members]
    own = [(member, None) for member in (*BUILT_IN, *built_in_proposers())]
    listed = (Listed(kind_of(m), m.name, m.meaning, spec) for m, spec in (*own, *added))
    return sorted((*listed, *of_other_layouts()), key=lambda item: KINDS.index(item.kind))
