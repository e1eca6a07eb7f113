"""Every module of fields and many objects."""

from discover.grammar.fields import formulas, frames, objects, terms
from discover.grammar.fields.contents import Contents
from discover.grammar.module import Module

_DECLARED = (
    *frames.MODULES, *terms.ENERGIES, *objects.ENERGIES, *terms.RARER_ENERGIES,
    *objects.RARER_ENERGIES, *terms.OTHERS, *objects.OTHERS, formulas.formula,
)  # fmt: skip


def field_modules(contents: Contents) -> tuple[Module, ...]:
    """Within a kind, earlier modules have shorter codes. Those that cannot apply take no place."""
    modules = [declared.on(contents) for declared in _DECLARED]
    return tuple(sorted(modules, key=lambda module: () in module.sockets))
