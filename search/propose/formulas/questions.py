"""What one equation lacks, as a table for a search over expressions, and its answers as terms."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar import edits, formula
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import Expr
from discover.grammar.module import Kind, Socket
from discover.grammar.modules import rates
from discover.grammar.program import Program, Term
from discover.grammar.variables import variable
from discover.search.propose.formulas.spelling import Template, canonicalise, shapes_of
from discover.search.propose.formulas.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Proposal

_FAR_ZERO = 4.0
"""In spreads. A variable whose zero is further from its values than this is centred."""


def unit_free(leaf: Expr, values: Floats) -> tuple[Expr, Floats]:
    """A variable in spreads, counted from its own zero if that is near, and its values then."""
    mean, spread = float(values.mean()), float(values.std())
    zero = mean if abs(mean) > _FAR_ZERO * spread else 0.0
    return (leaf - zero) / spread, (values - zero) / spread


def beside(scorer: SeriesScorer, program: Program, slot: int, rewrite: bool) -> Program:
    """The terms that an answer joins. A rewrite keeps only the ports, drives and couplings: they
    have a meaning that a formula lacks."""
    language = scorer.language
    replaced = [
        term
        for term in language.law(program)
        if (language[term].kind is Kind.RATE and slot in language.targets_of(term))
        or (language[term].kind is Kind.ENERGY and language.targets_of(term) == [slot])
    ]
    return edits.tidy(language, edits.without(program, slot, replaced)) if rewrite else program


@dataclass(frozen=True, eq=False)
class Table:
    """Free of units. Each leaf is an expression in the user's variables."""

    leaves: Sequence[Expr]
    columns: Floats
    target: Floats


def spread_out(columns: Floats, count: int) -> list[int]:
    """Rows that are each as far as can be from those before. A rest would crowd even ones."""
    rows, distances = [0], np.full(columns.shape[1], math.inf)
    for _ in range(min(count, columns.shape[1]) - 1):
        distances = np.minimum(distances, np.sum((columns - columns[:, rows[-1:]]) ** 2, axis=0))
        rows.append(int(distances.argmax()))
    return sorted(rows)


def table_of(motion: Motion, base: Program, most: int) -> Table | None:
    """The rate that `base` leaves, on at most so many rows. None if it cannot be told."""
    scorer, parent, rows = motion.scorer, motion.parent, motion.inner
    equations = scorer.lower(base)
    target = motion.balance(equations, motion.values(equations, {})).miss[rows]
    if scorer.residuals_are_white(parent) and not parent.equations.stochastic:
        # Its own rate is then nearer to the truth than a spline's slope.
        target -= motion.balance(parent.equations, parent.fit.values).miss[rows]
    if len(rows) < FEWEST_ROWS or not np.isfinite(target).all() or not target.std():
        return None
    leaves = map(variable, scorer.language.options(base.slots, Socket.VARIABLE))
    pairs = ((leaf, motion.leaves[leaf][rows]) for leaf in leaves)
    own = [unit_free(leaf, x) for leaf, x in pairs if x.std() > 1e-12 * abs(x.mean())]
    kept = spread_out(columns := np.array([x for _, x in own]), most)
    return Table([e for e, _ in own], columns[:, kept], target[kept] / target.std())


def _monomial(tokens: Iterator[str]) -> list[Term]:
    """The factors of a product of whole powers. Raises `ValueError` for any other formula."""
    token = next(tokens)
    if token == "mul":
        return _monomial(tokens) + _monomial(tokens)
    name, power = (next(tokens), next(tokens)) if token == "pow" else (token, "i1")
    (index,) = formula.variables((name,))
    return [Term(rates.POWERS[int(power[1:]) - 1].name, (index,))]


def _terms(base: Program, slot: int, part: Template) -> Iterator[Term]:
    """A part that the library has is spelt the library's way."""
    products: list[list[Term]] = [[]] if part.offset else []
    try:
        products += [_monomial(iter(part.tokens))] if part.tokens else []
    except ValueError:
        yield Term(formula.formula.name, (slot,), formula=part.tokens)
    yield from (edits.spellings(base, rates.rate.at(slot, factors=own))[0] for own in products)


def answers(motion: Motion, base: Program, found: Iterable[Expr], count: int) -> Iterator[Proposal]:
    """`base` with each of the rates that the weak form ranks best, as a term for each summand."""
    ranked = {}
    for e in found:
        with (  # a search may write what the grammar cannot hold, such as a division by zero
            contextlib.suppress(DiscoverError, LookupError, ValueError, ArithmeticError),
            np.errstate(all="ignore"),
        ):
            child, hints = base, dict[str, float]()
            for part in map(canonicalise, shapes_of(e)):
                for term in _terms(base, motion.slot, part):
                    child = child.edited(add=[term])
                    hints |= part.hints(term) if term.formula else {}
            child = edits.tidy(motion.scorer.language, child)
            nats, values = motion.appraise(child, hints)
            if math.isfinite(nats):
                ranked[child] = (nats, values)
    for child in sorted(ranked, key=lambda child: ranked[child][0])[:count]:
        yield from motion.offer(child, ranked[child][1])
