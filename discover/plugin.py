"""Everything that a plug-in imports: the decorators, the maths functions and the types."""

import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from discover.grammar import operators
from discover.grammar.edits import tidy
from discover.grammar.expr import ONE, Expr
from discover.grammar.module import drive, energy, factor, port
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.system import Constants, Coordinate
from discover.search.records import Proposal, Proposer, View
from discover.worlds.world import Knob, world

_FUNCTIONS = {name: f for name, f in vars(operators).items() if isinstance(f, operators.Operator)}
__all__ = [
    "ONE", "Constants", "Coordinate", "Expr", "Knob", "Program", "Proposal", "Role", "Slot",
    "Term", "View", "drive", "edit", "energy", "factor", "port", "proposer", "world",
]  # fmt: skip
__all__ += list(_FUNCTIONS)
_FOR_DOMAINS = {
    "domains.domain": ("Domain",),
    "evaluators.dataset": ("Channel", "Dataset", "Run"),
    "evaluators.direct": ("Assessment", "DirectScorer", "Forecast"),
    "evaluators.results": ("Fit",),
    "grammar.constants": ("Support", "sized"),
    "grammar.model": ("Model", "marked"),
    "grammar.module": ("Kind", "choice"),
    "present.canvas": ("grid", "picture"),
}
"""By their homes. They load on first use, as a domain brings the compiled filter with it."""


def __getattr__(name: str) -> Any:
    """The maths functions are those that the table of operators names."""
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    for home, names in _FOR_DOMAINS.items():
        if name in names:
            return getattr(importlib.import_module(f"discover.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@dataclass(frozen=True)
class NamedProposer:
    """A proposer that can be listed, and named when it fails."""

    name: str
    kind: Literal["edit", "proposer"]
    meaning: str
    propose: Callable[[View], Iterable[Proposal]]

    def __call__(self, view: View) -> Iterable[Proposal]:
        return self.propose(view)


def _describe(function: Callable[..., object]) -> str:
    return (inspect.getdoc(function) or function.__name__).splitlines()[0]


def proposer(propose: Proposer) -> NamedProposer:
    """Offer programs to the search. The score alone decides among them.

    Args:
        propose: Is called with a `View` before each round, and yields `Proposal`s.
    """

    def checked(view: View) -> Iterator[Proposal]:
        for proposal in propose(view) or ():
            if not isinstance(proposal, Proposal):
                raise TypeError(f"a proposer yields Proposals, not a {type(proposal).__name__}")
            _check_names(view, proposal.program)
            yield proposal

    return NamedProposer(propose.__name__, "proposer", _describe(propose), checked)


def edit(change: Callable[[Program], Iterable[Program]]) -> NamedProposer:
    """Add a way to change a program.

    Args:
        change: Is called with each program that the beam edits, and yields programs.
    """

    def propose(view: View) -> Iterator[Proposal]:
        for parent in view.members:
            for child in change(parent.program) or ():
                _check_names(view, child)
                child = tidy(view.scorer.language, child)
                if child != parent.program:
                    yield Proposal(child, parent)

    return NamedProposer(change.__name__, "edit", _describe(change), propose)


def _check_names(view: View, program: object) -> None:
    """The beam drops an ill-typed program in silence, which would hide a misspelt module."""
    if not isinstance(program, Program):
        raise TypeError(f"it must give a Program, not a {type(program).__name__}")
    known = {module.name for module in view.scorer.language.modules}
    for term in program.terms:
        for part in (term, *term.factors):
            if part.module not in known:
                raise ValueError(f"there is no module type {part.module!r}")
