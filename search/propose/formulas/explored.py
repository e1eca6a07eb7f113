"""The search over expressions for rates and readouts, once the library has done what it can."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.tables.curve import Sample
from discover.grammar.algebra.convert import expression, numbered
from discover.grammar.algebra.form import Form, values_of
from discover.grammar.expr import ONE, ZERO, Expr, lift, substitute
from discover.grammar.language import Language
from discover.grammar.modules import instrument, mechanics, rates, readouts
from discover.grammar.program import Program, Role, Term
from discover.grammar.variables import value_of
from discover.search.policy import POLICY
from discover.search.propose.expressions.explorer import search
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.propose.formulas.questions import (
    Table,
    answers,
    beside,
    spread_out,
    table_of,
    unit_free,
)
from discover.search.propose.formulas.spelling import canonicalise
from discover.search.propose.formulas.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Errand, Proposal, View

_WORK, _EFFORT = 7000, 0.2
"""About two seconds for each question, and less once nothing gains."""
_ROWS, _FRONT, _OFFERED = 80, 4, 4
_MOST_VARIABLES, _MOST_EQUATIONS = 4, 2
_BUMPS, _CLEAR = 40, 10.0
_SLOPES = 0.003
"""Of their spread: no rates are known better than this from the values."""
_POLYNOMIAL = {module.name for module in (*rates.POWERS, rates.shifted, rates.difference)}


def explore(
    sample: Sample, wanted: Callable[[], bool], starts: Iterable[Form] = (), affine: bool = False,
    work: float = _WORK,
) -> list[Candidate]:  # fmt: skip
    """The front of accuracy against length, in x0, x1, … for the sample's columns.

    An `affine` part is fitted beside each formula, and costs nothing. Most rates have one, and the
    search then has only to find the term that bends. With no `work`, only the `starts` are fitted.
    """
    leaves = [Expr("column", label=j) for j in range(len(sample.columns))]
    problem = Problem(leaves, sample, banned=["abs", "max"])
    if affine:
        weights = {Expr("constant", label=f"w{j}"): 0.1 for j in range(len(leaves) + 1)}
        known = sum((w * x for w, x in zip(weights, (ONE, *leaves), strict=True)), ZERO)
        problem = replace(problem, known=known, known_values=weights)
    return search(problem, wanted, _EFFORT, starts=starts, work=work, count=_FRONT)


def with_numbers(form: Form, leaves: Sequence[Expr]) -> Expr:
    numbers = {numbered(place): lift(value) for place, value in enumerate(values_of(form))}
    return substitute(expression(form, leaves), numbers)


def _rates(found: Candidate, table: Table) -> Iterator[Expr]:
    """With all of its affine part, and with as much of it as stands out from the misses."""
    pairs = list(zip(found.known_values, (ONE, *table.leaves), strict=True))
    for least in (0.0, _CLEAR * found.estimate.noise):
        line = sum((w * x for w, x in pairs if abs(w) > least), ZERO)
        yield Expr("add", (with_numbers(found.form, table.leaves), line))


def _bumps(columns: Floats) -> Floats:
    """Smooth functions of the columns, about points as far apart as can be."""
    distances = cdist(columns.T[spread_out(columns, _BUMPS)], columns.T, "sqeuclidean")
    return np.asarray(np.sqrt(1 + distances / (9 * distances.min(axis=0).max() + 1e-300)))


def _room(motion: Motion) -> float:
    """The share of an equation's squares that a free function of the variables clearly removes."""
    equations = motion.parent.equations
    if len(motion.inner) < 3 * FEWEST_ROWS:
        return 0.0
    balance = motion.balance(equations, motion.parent.fit.values)
    variables = [x for leaf, x in motion.leaves.items() if leaf.op != "time" and x.std()]
    basis = _bumps(np.array([x / x.std() for x in variables]))
    table = motion.integrated(np.vstack([balance.slopes, basis, balance.miss]))
    if not np.isfinite(table).all():
        return 0.0
    left = np.asarray(np.linalg.qr(table.T, mode="r"))[len(balance.slopes) :, -1] ** 2
    whole = float(np.sum(motion.integrated(motion.rate[None]) ** 2))
    return motion.clear_gain(float(left.sum()), float(left[-1]), whole)


def _is_patched(language: Language, program: Program, slot: int) -> bool:
    """Whether an equation has so many terms, and curves too, that they may stand in for one."""
    own = [term for term in language.law(program) if language.targets_of(term) == [slot]]
    curves = sum(factor.module not in _POLYNOMIAL for term in own for factor in term.factors)
    curves += sum(term.module == mechanics.sine.name for term in own)
    return curves > 0 and len(own) + curves > POLICY.plain_terms + 1


def is_due(view: View, parent: Scored, slot: int) -> bool:
    """Whether an equation has just become patched, or still is as the search is about to end.

    With white residuals it waits to be rid of its process noise, which then counts as new.
    """

    def state(program: Program) -> tuple[bool, bool]:
        shaken = bool(program.using(*instrument.PROCESS_NOISES))
        return _is_patched(view.scorer.language, program, slot), shaken

    patched, shaken = now = state(parent.program)
    before = (trial.parent for trial in view.latest if trial.scored is parent)
    new = any(own is None or state(own) != now for own in before)
    waits = patched and shaken and view.scorer.residuals_are_white(parent)
    return patched and (view.last_chance or (new and not waits))


def _rewritten(view: View, parent: Scored, slot: int) -> Iterator[Proposal]:
    motion = Motion(view.scorer, parent, slot)
    base = beside(view.scorer, parent.program, slot, rewrite=True)
    if table := table_of(motion, base, _ROWS):
        sample = Sample(table.columns, table.target, least_noise=_SLOPES)
        front = explore(sample, view.wanted, affine=True)
        yield from answers(motion, base, (e for own in front for e in _rates(own, table)), _OFFERED)


def rate_formulas(view: View) -> Iterator[Errand]:
    """Rewrite the first-order equations that are patched, or clearly lack a function."""
    scorer, language = view.scorer, view.scorer.language
    for parent in view.leaders[:1]:
        if len(parent.equations.states) + language.inputs > _MOST_VARIABLES:
            return
        levels = [slot for slot in parent.program.having(Role.LEVEL) if slot < language.channels]
        due = [slot for slot in levels if is_due(view, parent, slot)]
        asked = levels if view.last_chance and view.wants_more else due
        needs = {slot: slot in due or _room(Motion(scorer, parent, slot)) for slot in asked}
        for slot in sorted(filter(needs.get, needs), key=lambda i: -needs[i])[:_MOST_EQUATIONS]:
            yield view.errand(_rewritten, parent, slot)


def _readouts(view: View, parent: Scored, channel: int) -> Iterator[Proposal]:
    """The column's values as a formula of the states that the law predicts for them."""
    scorer, program, x = view.scorer, parent.program, value_of(channel)
    rows = scorer.rows.scored_rows[scorer.rows.scored_channels == channel]
    states = scorer.trace(parent).states[rows, parent.equations.states.index(x)]
    groups = np.array_split(np.argsort(states), min(_ROWS // 2, len(rows)))
    leaf, column = unit_free(x.leaf, np.array([states[own].mean() for own in groups]))
    values = np.array([scorer.rows.values[rows[own], channel].mean() for own in groups])
    sample = Sample(column[None], (values - values.mean()) / values.std(), least_noise=_SLOPES / 3)
    old = [term for term in program.using(*readouts.SENSOR_CURVES) if term.site[0] == channel]
    for found in explore(sample, view.wanted):
        with contextlib.suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            shape = canonicalise(with_numbers(found.form, [leaf]))
            if len(shape.tokens) > 1:
                term = Term(readouts.shaped.name, (channel,), formula=shape.tokens)
                yield Proposal(program.edited(add=[term], drop=old), parent, (shape.hints(term),))


def readout_formulas(view: View) -> Iterator[Proposal]:
    """Rewrite a sensor's curve if it takes several of the usual shapes, or leaves a pattern."""
    for parent in view.leaders[:1] if view.last_chance else ():
        curves = parent.program.using(readouts.curved)
        counts = Counter(term.site[0] for term in curves if term.site[1])  # a magnitude is exact
        for channel, count in counts.items():
            if count > 1 or not view.settled:
                yield from _readouts(view, parent, channel)
