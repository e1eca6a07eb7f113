"""What every alarm is given and what it answers. Reading an answer needs no compiled code."""

import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from typing_extensions import TypeVar

from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.grammar.expr import Expr
from discover.grammar.program import Term
from discover.grammar.variables import Variable

if typing.TYPE_CHECKING:
    from discover.evaluators.scorer import Scorer
    from discover.evaluators.series.scorer import SeriesScorer

S = TypeVar("S", bound="Scorer", default="SeriesScorer")


@dataclass(frozen=True)
class Alarm:
    name: str
    fired: bool
    message: str
    """What was seen, and what to do next if the alarm fired."""
    ran: bool = True
    """False if the check was cut short or failed, so that its silence means nothing."""
    remark: bool = False
    """Whether it found something slight or unproven, and so did not fire."""
    cause: str = ""
    """The likeliest reason for what it found."""
    remedy: str = ""
    """The option or the experiment that would settle it."""

    @staticmethod
    def raised(name: str, seen: str, cause: str, remedy: str) -> "Alarm":
        message = f"{seen} The likeliest cause is {cause}. {remedy}"
        return Alarm(name, True, message, cause=cause, remedy=remedy)


class Describer(typing.Protocol):
    """The user's words for the parts of the selected program."""

    def constant(self, key: str) -> str: ...

    def variable(self, index: int) -> str:
        """A state or an input, by its `Variable`."""

    def term(self, term: Term) -> str: ...

    def formula(self, e: Expr) -> str:
        """An expression in the states and the constants, with the constants' values."""

    def change(self, other: Scored) -> str:
        """The edits that lead from the selected program to another."""


@dataclass(frozen=True, eq=False)
class Literal:
    """A describer that uses the grammar's own words."""

    dataset: Dataset
    selected: Scored

    def constant(self, key: str) -> str:
        return key

    def variable(self, index: int) -> str:
        own, observed = Variable(index), self.dataset.observed
        if own.is_input:
            return (*self.dataset.inputs, *self.dataset.context)[own.column].symbol
        name = observed[own.slot].symbol if own.slot < len(observed) else f"z{own.slot}"
        return name + "'" * own.is_velocity

    def term(self, term: Term) -> str:
        return str(term)

    def formula(self, e: Expr) -> str:
        return repr(e)

    def change(self, other: Scored) -> str:
        before, after = self.selected.program.terms, other.program.terms
        parts = [f"+ {term}" for term in after if term not in before]
        parts += [f"- {term}" for term in before if term not in after]
        return "  ".join(parts) or f"as {other.equations.family}"


@dataclass(frozen=True, eq=False)
class Case(Generic[S]):
    """A finished search."""

    scorer: S
    selected: Scored
    rivals: Sequence[Scored]
    """Every other valid program, shortest first. Some may be shorter than the selected one."""
    wanted: Callable[[], bool] = lambda: True
    """Once this turns false, a check should stop by raising `evaluators.fit.Abandoned`."""
    describe: Describer | None = None

    @property
    def names(self) -> Describer:
        return self.describe or Literal(self.scorer.dataset, self.selected)


NARROW_RANGE = "too narrow a range"


def brief(change: str, width: int = 72) -> str:
    """The first of a long list of edits."""
    return change if len(change) <= width else change[: change.rfind("  ", 0, width)][:width] + " …"


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
