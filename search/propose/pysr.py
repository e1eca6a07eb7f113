"""PySR as a proposer. It works in a child process while the beam goes on."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.operators import OPERATORS
from discover.grammar.parse import parse
from discover.grammar.program import Role, Slot, Term
from discover.search.propose.formulas.questions import answers, beside, table_of
from discover.search.propose.formulas.unexplained import Motion
from discover.search.propose.pysr_process import Child, Died, running
from discover.search.propose.pysr_tables import TableQuestion
from discover.search.records import Proposal, View

_SEARCHED = {
    option: [entry.pysr for entry in OPERATORS.values() if entry.pysr and entry.arity == arity]
    for option, arity in (("unary_operators", 1), ("binary_operators", 2))
}
_ROWS = 400
_OFFERED = 6


@dataclass(frozen=True)
class _Question:
    """What is missing from one equation, beside some of its terms?"""

    slots: tuple[Slot, ...]
    slot: int
    kept: frozenset[Term]
    rewrite: bool
    """Whether the answer takes the place of the other terms, or is added to them."""
    names: dict[str, Expr] = field(default_factory=dict, compare=False)
    """Once it is posed, what each of PySR's unit-free variables is in the user's units."""

    def pose(self, view: View) -> dict[str, object] | None:
        motion = Motion(view.scorer, view.leaders[0], self.slot)
        base = beside(view.scorer, motion.parent.program, self.slot, self.rewrite)
        if not (table := table_of(motion, base, _ROWS)):
            return None
        self.names.update({f"x{n}": leaf for n, leaf in enumerate(table.leaves)})
        columns = [*map(_rounded, table.columns)]
        return {"names": list(self.names), "columns": columns, "target": _rounded(table.target)}

    def proposals(self, view: View, equations: Sequence[str]) -> Iterator[Proposal]:
        found = []
        for text in equations:
            with contextlib.suppress(DiscoverError, LookupError, ValueError, ArithmeticError):
                found.append(parse(text, self.names.__getitem__))
        if parent := next((s for s in view.leaders if s.program.slots == self.slots), None):
            base = beside(view.scorer, parent.program, self.slot, self.rewrite)
            yield from answers(Motion(view.scorer, parent, self.slot), base, found, _OFFERED)


Question = _Question | TableQuestion


def _questions(view: View[Any]) -> Iterator[Question]:
    if isinstance(view.scorer, TableScorer):
        yield TableQuestion.of(view)
        return
    language, program = view.scorer.language, view.leaders[0].program
    slots = [i for i in program.having(Role.LEVEL, Role.POSITION) if i < language.channels]
    # Terms that approximate an unlisted law leave a residual that is uglier than the law.
    for rewrite in (True, False) if view.wants_more else (True,):
        for slot in slots:
            law = language.law(beside(view.scorer, program, slot, rewrite))
            kept = frozenset(term for term in law if slot in language.targets_of(term))
            yield _Question(program.slots, slot, kept, rewrite)


def _rounded(values: Floats) -> list[float]:
    """The last bits differ between units, and an evolutionary search would amplify them."""
    return [round(value, 5) for value in values.tolist()]


class PySR:
    """Enter it before the search, and add it to the proposers.

    `interpreter` is the path of a Python that has PySR, or a command that runs one. It is split
    into words as a shell would, but no shell runs. None means this Python.
    """

    def __init__(self, interpreter: str | None = None) -> None:
        self._interpreter, self._stack = interpreter, contextlib.ExitStack()
        self._child: Child | None = None
        self._pending: Question | None = None
        self._asked: set[Question] = set()
        self._answered: list[tuple[Question, list[str]]] = []

    def __enter__(self) -> Self:
        """Raises `DiscoverError` if PySR cannot be imported there."""
        self._child = self._stack.enter_context(running(self._interpreter))
        return self

    def __exit__(self, *_: object) -> None:
        self._child = self._pending = None
        self._stack.close()

    def __call__(self, view: View[Any]) -> Iterator[Proposal]:
        if not view.leaders:
            return
        known = len(self._answered)
        try:
            if self._child:
                self._converse(self._child, view)
        except Died as reason:
            self.__exit__()
            print(f"PySR stopped ({reason}); the search goes on without it", file=sys.stderr)
        # An old answer may do better beside the terms that the beam has found since.
        for question, equations in self._answered[0 if view.last_chance else known :]:
            if view.wanted():
                yield from question.proposals(view, equations)

    def _converse(self, child: Child, view: View[Any]) -> None:
        """Take in an answer and ask the next question. Only the last chance waits for answers."""
        while view.wanted():
            if self._pending:
                texts = child.receive("equations", lambda: view.last_chance and view.wanted())
                if texts is None:
                    return
                self._answered.append((self._pending, texts))
                self._pending = None
            question = next((q for q in _questions(view) if q not in self._asked), None)
            if question is None:
                return
            self._asked.add(question)
            if message := question.pose(view):
                self._pending = question
                child.send({**message, "operators": _SEARCHED})
