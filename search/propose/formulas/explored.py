"""The search over expressions as a proposer of rates, once the library has done what it can."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.tables.curve import Sample
from discover.grammar.algebra.convert import expression, numbered
from discover.grammar.algebra.form import Form, values_of
from discover.grammar.expr import Expr, lift, substitute
from discover.grammar.language import Language
from discover.grammar.modules import mechanics, rates
from discover.grammar.program import Program, Role
from discover.search.policy import POLICY
from discover.search.propose.expressions.explorer import Explorer
from discover.search.propose.expressions.problem import Problem
from discover.search.propose.formulas.questions import answers, beside, table_of
from discover.search.propose.formulas.unexplained import FEWEST_ROWS, Motion
from discover.search.records import Proposal, View

_WORK, _EFFORT = 6000, 0.1
"""About a second for each question, and less once nothing gains."""
_ROWS, _FRONT, _OFFERED = 200, 6, 4
_MOST_VARIABLES, _MOST_EQUATIONS = 4, 2
_BUMPS = 40
_SLOPES = 0.003
"""Of their spread: no rates are known better than this from the values."""
_POLYNOMIAL = {module.name for module in (*rates.POWERS, rates.shifted, rates.difference)}


def explore(sample: Sample, wanted: Callable[[], bool], starts: Iterable[Form] = ()) -> list[Form]:
    """The front of accuracy against length, in x0, x1, … for the sample's columns."""
    leaves = [Expr("column", label=j) for j in range(len(sample.columns))]
    explorer = Explorer(Problem(leaves, sample, banned=["abs"]), _EFFORT)
    explorer.archive.offer(starts)
    explorer.advance(_WORK, wanted)
    return [found.form for found in explorer.archive.front(_FRONT)]


def with_numbers(form: Form, leaves: Sequence[Expr]) -> Expr:
    numbers = {numbered(place): lift(value) for place, value in enumerate(values_of(form))}
    return substitute(expression(form, leaves), numbers)


def _bumps(columns: Floats) -> Floats:
    """Smooth functions of the columns, about points as far apart as can be."""
    distances = [np.sum((columns - columns[:, :1]) ** 2, axis=0)]
    for _ in range(_BUMPS - 1):
        farthest = np.min(distances, axis=0).argmax()
        distances.append(np.sum((columns - columns[:, [farthest]]) ** 2, axis=0))
    return np.sqrt(1 + np.array(distances) / (9 * np.min(distances, axis=0).max() + 1e-300))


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
    """Whether an equation has just become patched, or still is as the search is about to end."""
    patched = partial(_is_patched, view.scorer.language, slot=slot)
    before = [trial.parent for trial in view.latest if trial.scored is parent]
    new = any(own and not patched(own) for own in before)
    return patched(parent.program) and (new or view.last_chance)


def rate_formulas(view: View) -> Iterator[Proposal]:
    """Rewrite the first-order equations that are patched, or clearly lack a function."""
    scorer, language = view.scorer, view.scorer.language
    for parent in view.leaders[:1]:
        if len(parent.equations.states) + language.inputs > _MOST_VARIABLES:
            return
        levels = [slot for slot in parent.program.having(Role.LEVEL) if slot < language.channels]
        due = [slot for slot in levels if is_due(view, parent, slot)]
        stalled = view.last_chance and view.wants_more
        motions = (Motion(scorer, parent, slot) for slot in (levels if stalled else due))
        needs = {motion: motion.slot in due or _room(motion) for motion in motions}
        for motion in sorted(filter(needs.get, needs), key=lambda m: -needs[m])[:_MOST_EQUATIONS]:
            base = beside(scorer, parent.program, motion.slot, rewrite=True)
            if table := table_of(motion, base, _ROWS):
                forms = explore(
                    Sample(table.columns, table.target, least_noise=_SLOPES), view.wanted
                )
                found = (with_numbers(form, table.leaves) for form in forms)
                yield from answers(motion, base, found, _OFFERED)
