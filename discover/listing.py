"""Everything that a search or a laboratory could use, built in or plugged in."""

from collections.abc import Sequence
from dataclasses import dataclass

from discover.extensions import BUILT_IN, Extension, Spec, built_in_proposers, load_extensions
from discover.grammar.module import Kind, Module
from discover.plugin import NamedProposer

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


def modules(plugins: Sequence[Spec] = ()) -> list[Listed]:
    """Module types, edits, proposers and worlds. Within a kind, shorter codes come first."""
    added = [(m, p.spec) for p in load_extensions(plugins).plugins for m in p.members]
    own = [(member, None) for member in (*BUILT_IN, *built_in_proposers())]
    listed = (Listed(kind_of(m), m.name, m.meaning, spec) for m, spec in (*own, *added))
    return sorted(listed, key=lambda item: KINDS.index(item.kind))
