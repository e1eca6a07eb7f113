"""PySR as a proposer. It works in a child process while the beam goes on."""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.tables.scorer import TableScorer
from discover.grammar import edits, formula
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.module import Kind, Socket
from discover.grammar.modules import rates
from discover.grammar.operators import OPERATORS
from discover.grammar.parse import parse
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import variable
from discover.search.propose.pysr_process import Child, Died, running
from discover.search.propose.pysr_tables import TableQuestion
from discover.search.propose.spelling import canonicalise, shapes_of
from discover.search.propose.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Proposal, View

_SEARCHED = {
    option: [entry.pysr for entry in OPERATORS.values() if entry.pysr and entry.arity == arity]
    for option, arity in (("unary_operators", 1), ("binary_operators", 2))
}
_ROWS = 400
_OFFERED = 6
_FAR_ZERO = 4.0
"""In spreads. A variable whose zero is further from its values than this is centred."""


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
        return _pose(Motion(view.scorer, view.leaders[0], self.slot), self)

    def proposals(self, view: View, equations: Sequence[str]) -> Iterator[Proposal]:
        if parent := next((s for s in view.leaders if s.program.slots == self.slots), None):
            yield from _proposals(view.scorer, parent, self, equations)


Question = _Question | TableQuestion


def _base(scorer: SeriesScorer, program: Program, slot: int, rewrite: bool) -> Program:
    """A rewrite keeps the ports, drives and couplings: they have a meaning that a formula lacks."""
    language = scorer.language
    replaced = [
        term
        for term in language.law(program)
        if (language[term].kind is Kind.RATE and slot in language.targets_of(term))
        or (language[term].kind is Kind.ENERGY and language.targets_of(term) == [slot])
    ]
    return edits.tidy(language, edits.without(program, slot, replaced)) if rewrite else program


def _questions(view: View[Any]) -> Iterator[Question]:
    if isinstance(view.scorer, TableScorer):
        yield TableQuestion.of(view)
        return
    language, program = view.scorer.language, view.leaders[0].program
    slots = [i for i in program.having(Role.LEVEL, Role.POSITION) if i < language.channels]
    # Terms that approximate an unlisted law leave a residual that is uglier than the law.
    for rewrite in (True, False) if view.wants_more else (True,):
        for slot in slots:
            law = language.law(_base(view.scorer, program, slot, rewrite))
            kept = frozenset(term for term in law if slot in language.targets_of(term))
            yield _Question(program.slots, slot, kept, rewrite)


def _rounded(values: Floats) -> list[float]:
    """The last bits differ between units, and an evolutionary search would amplify them."""
    return [round(value, 5) for value in values.tolist()]


def _pose(motion: Motion, question: _Question) -> dict[str, object] | None:
    scorer, inner = motion.scorer, motion.inner
    base = scorer.lower(_base(scorer, motion.parent.program, question.slot, question.rewrite))
    rows = inner[np.linspace(0, len(inner) - 1, min(len(inner), _ROWS)).astype(int)]
    target = motion.balance(base, motion.values(base, {})).miss[rows]
    if len(rows) < FEWEST_ROWS or not np.isfinite(target).all() or not target.std():
        return None
    names, columns = question.names, []
    for n, index in enumerate(scorer.language.options(question.slots, Socket.VARIABLE)):
        values = motion.leaves[variable(index)][rows]
        mean, spread = float(values.mean()), float(values.std())
        if spread > 1e-12 * abs(mean):
            zero = mean if abs(mean) > _FAR_ZERO * spread else 0.0
            names[f"x{n}"] = (variable(index) - zero) / spread
            columns.append(_rounded((values - zero) / spread))
    return {"names": list(names), "columns": columns, "target": _rounded(target / target.std())}


def _terms(base: Program, slot: int, e: Expr) -> tuple[list[Term], dict[str, float]]:
    """A term for each part of a sum. A part that the library has is spelt the library's way."""
    terms, hints = [], dict[str, float]()
    for part in map(canonicalise, shapes_of(e)):
        products: list[tuple[Term, ...]] = [()] if part.offset else []
        match part.tokens:
            case (name,):
                products.append((Term(rates.linear.name, (int(name[1:]),)),))
            case ("pow", name, power):
                products.append((Term(rates.POWERS[int(power[1:]) - 1].name, (int(name[1:]),)),))
            case (_, *_):
                terms.append(Term(formula.formula.name, (slot,), formula=part.tokens))
                hints |= part.hints(terms[-1])
        terms += [edits.spellings(base, Term(rates.rate.name, (slot,), p))[0] for p in products]
    return terms, hints


def _proposals(
    scorer: SeriesScorer, parent: Scored, question: _Question, equations: Sequence[str]
) -> Iterator[Proposal]:
    """The equations of the Pareto front that the weak form ranks best."""
    slot = question.slot
    motion = Motion(scorer, parent, slot)
    base, ranked = _base(scorer, parent.program, slot, question.rewrite), {}
    for text in equations:
        # PySR may write what the grammar cannot hold, such as a division by zero.
        with (
            contextlib.suppress(DiscoverError, LookupError, ValueError, ArithmeticError),
            np.errstate(all="ignore"),
        ):
            terms, hints = _terms(base, slot, parse(text, question.names.__getitem__))
            child = edits.tidy(scorer.language, base.edited(add=terms))
            nats, values = motion.appraise(child, hints)
            if math.isfinite(nats):
                ranked[child] = (nats, values)
    for child in sorted(ranked, key=lambda child: ranked[child][0])[:_OFFERED]:
        yield from motion.offer(child, ranked[child][1])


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
