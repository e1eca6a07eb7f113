"""Proposals for a table: the user's equations, the finds of the explorer, and kinds of noise."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.tables.formula import constant_leaves, leaves_of
from discover.evaluators.tables.origins import origins, shifted_names
from discover.evaluators.tables.scorer import TableScorer
from discover.evaluators.tables.starts import best_constants
from discover.grammar.algebra.convert import as_variables, form_of
from discover.grammar.algebra.form import FUNCTIONS, Form, number, text, values_of
from discover.grammar.expr import evaluate
from discover.grammar.modules import tables
from discover.grammar.program import Program
from discover.search.propose.expressions.explorer import Explorer
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.records import Proposal, View

_WORK_A_ROUND = 6_000
_OFFERED, _WITH_EACH_NOISE = 10, 2
_BETTER_NATS = 3.0
_START_EFFORT = 0.2
_RESTARTS, _RESTART_EFFORT = 3, 0.06
_SITES_AN_OFFER, _LAST_OFFER = 16, 16
_NOTHING = Program((), ())


def _noises(scorer: TableScorer, proposal: Proposal) -> Iterator[Proposal]:
    """Error bars say how large the noise is, and leave only its outliers open."""
    for terms in tables.NOISES:
        if not scorer.typical_bar or set(terms) <= {tables.outliers.at()}:
            yield replace(proposal, program=tables.law_of(proposal.program).edited(add=terms))


def _proposal(
    form: Form, beside: Program, known: Mapping[str, float], first: int = 0,
    names: Mapping[str, str] | None = None,
) -> Proposal:  # fmt: skip
    terms = tables.summands(form, first, names)
    values = dict(zip(tables.keys_of(terms), values_of(form), strict=True))
    return Proposal(beside.edited(add=terms), hints=({**known, **values},))


def as_form(scorer: TableScorer, scored: Scored) -> list[Form]:
    """Its formula in normal form, if it has one."""
    leaves = as_variables(leaves_of(scorer.dataset))
    with contextlib.suppress(ValueError, ArithmeticError):
        return [form_of(scored.equations.observe[0].mean, leaves, scored.fit.values)]
    return []


def _scored(scorer: TableScorer, proposal: Proposal) -> Scored:
    return scorer.score(proposal.program, scorer.lower(proposal.program), proposal.hints)


@np.errstate(all="ignore")
def _with_functions(problem: Problem, scorer: TableScorer) -> Problem:
    """Each plug-in's function is one more leaf, with the constants at which it explains most."""
    sample, starts, columns = problem.sample, dict(problem.known_values), []
    added = dict(zip(scorer.leaves[len(problem.leaves) :], scorer.functions.values(), strict=True))
    for function in added.values():
        values = best_constants(function.e, list(function.starts), problem.leaves, sample)
        at = {**dict(zip(problem.leaves, sample.columns, strict=True)), **values}
        column = evaluate(function.e, at) * np.ones(len(sample))
        columns.append(column if np.isfinite(column).all() else np.zeros(len(sample)))
        starts |= values
    return replace(
        problem, leaves=scorer.leaves, known_values=starts,
        sample=replace(sample, columns=np.vstack([sample.columns, *columns])),
        functions={leaf: function.e for leaf, function in added.items()},
    )  # fmt: skip


@dataclass(frozen=True)
class _Aim:
    beside: Program = _NOTHING
    """Terms of the user's, beside which more are sought."""
    robust: bool = False
    shifted: bool = False
    """Whether the columns that have another origin are counted from that."""


class _Quest:
    """One search of the explorer, and its finds as proposals."""

    def __init__(self, scorer: TableScorer, aim: _Aim, effort: float, seed: int = 0) -> None:
        knowledge, columns = scorer.language.knowledge, scorer.sample.columns
        zeros = origins(scorer.dataset.inputs, columns) if aim.shifted else {}
        columns = np.array([x - zeros.get(j, 0.0) for j, x in enumerate(columns)])
        grown = {tables.proportional.name, tables.mixed.name}
        problem = Problem(
            leaves_of(scorer.dataset), replace(scorer.sample, columns=columns, robust=aim.robust),
            units=scorer.code.units,
            banned=[name for name in FUNCTIONS if name in knowledge.forbidden_modules],
            links=not (scorer.typical_bar or grown <= set(knowledge.forbidden_modules)), seed=seed,
        )  # fmt: skip
        if aim.beside.terms:
            known = _scored(scorer, Proposal(aim.beside))
            mean, values = known.equations.observe[0].mean, known.fit.values
            starts = {leaf: values.get(leaf.label, 1.0) for leaf in constant_leaves(mean)}
            problem = replace(problem, known=mean, known_values=starts)
        self._names = {f"x{j}": n for j, n in enumerate(scorer.functions, len(problem.leaves))}
        self._names |= shifted_names(zeros)
        self.explorer = Explorer(_with_functions(problem, scorer), effort)
        self._scorer, self._aim = scorer, aim
        self._offers = dict[str, tuple[int, Candidate]]()

    def proposal(self, found: Candidate, offers: int = 0) -> Proposal:
        keys = (leaf.label for leaf in self.explorer.problem.others(found.start))
        known = dict(zip(keys, found.known_values, strict=True))
        own = _proposal(found.form, self._aim.beside, known, _SITES_AN_OFFER * offers, self._names)
        sample, sizes = found.sample, abs(found.sample.target)
        noise = [tables.outliers.at()] * sample.robust
        if sample.knee:
            noise.append(
                (tables.mixed if sample.knee > sizes[sizes > 0].min() else tables.proportional).at()
            )
        return replace(own, program=own.program.edited(add=noise))

    @property
    def is_exact(self) -> bool:
        best = self.explorer.archive.best
        return bool(self.explorer.finished and best and best.is_exact)

    def advance(self, view: View[TableScorer]) -> None:
        """The search ends after a last chance without a gain, so that lasts as long as it must."""
        self.explorer.advance(_WORK_A_ROUND, view.wanted)
        while view.last_chance and view.wanted() and not self.explorer.finished:
            if self._gains(view.leaders[0]):
                return
            self.explorer.advance(_WORK_A_ROUND, view.wanted)

    def _gains(self, selected: Scored) -> bool:
        best = self.explorer.archive.best
        found = best and _scored(self._scorer, self.proposal(best))
        return bool(found and self._scorer.gain_bound(selected, found) > 0)

    def proposals(self) -> Iterator[Proposal]:
        """A formula that has found a better optimum since it was offered counts as a new one."""
        for rank, found in enumerate(self.explorer.archive.front(_OFFERED)):
            offers, old = self._offers.setdefault(key := text(found.form), (0, found))
            if len(old.sample) != len(found.sample) or old.sample.knee != found.sample.knee:
                self._offers[key] = offers, found
            elif found.nats < old.nats - _BETTER_NATS:
                self._offers[key] = (offers := offers + 1), found
            proposal = self.proposal(found, offers)
            yield proposal
            yield from _noises(self._scorer, proposal) if rank < _WITH_EACH_NOISE else ()

    def restarts(self) -> Iterator[Proposal]:
        """Tasks for any worker, once it has ended with more than noise left."""
        explorer = self.explorer
        if explorer.finished and not explorer.explained and (front := explorer.archive.front(3)):
            for seed in range(1, _RESTARTS + 1):
                forms = tuple(found.form for found in front)
                task = _Restart(self._aim, seed, forms, self.proposal(front[0]))
                yield replace(self.proposal(front[0], _LAST_OFFER - seed), task=task)


@dataclass(frozen=True)
class _Restart:
    """A short search from these forms, with other random choices and other rows."""

    aim: _Aim
    seed: int
    forms: tuple[Form, ...]
    held: Proposal
    """The answer unless it finds a better one."""

    def __call__(self, scorer: TableScorer, wanted: Callable[[], bool]) -> Proposal:
        quest = _Quest(scorer, self.aim, _RESTART_EFFORT, self.seed)
        quest.explorer.archive.offer(self.forms)
        quest.explorer.advance(math.inf, wanted)
        if (best := quest.explorer.archive.best) is None:
            return self.held
        own = quest.proposal(best, _LAST_OFFER - self.seed)
        gain = _scored(scorer, self.held).total_nats - _scored(scorer, own).total_nats
        return own if gain > _BETTER_NATS else self.held


def adopted(scorer: TableScorer, forms: Iterable[Form]) -> Iterator[Proposal]:
    """Formulas from elsewhere, fitted and in their plainest spelling."""
    quest = _Quest(scorer, _Aim(), 0.0)
    quest.explorer.archive.offer(forms)
    with np.errstate(all="ignore"):
        quest.explorer.archive.simplify()
    return quest.proposals()


@lru_cache(1)
def _begun(scorer: TableScorer) -> dict[_Aim, _Quest]:
    return {}


def _quest(view: View[TableScorer], aim: _Aim, effort: float) -> _Quest:
    if aim not in (begun := _begun(view.scorer)):
        quest = _Quest(view.scorer, aim, effort)
        known = () if aim.beside.terms or aim.shifted else (*view.leaders, *view.members)
        quest.explorer.archive.offer(form for each in known for form in as_form(view.scorer, each))
        begun[aim] = quest
    return begun[aim]


def _stages(view: View[TableScorer]) -> Iterator[list[_Quest]]:
    """The searches that go on side by side.

    Outliers hide a law, so where the selected program has them the search is made again. What the
    user wrote, as an equation or in a plug-in, keeps the columns' own origins.
    """
    scorer, knowledge = view.scorer, view.scorer.language.knowledge
    required = _NOTHING.edited(add=knowledge.required)
    wild = any(scored.program.using(tables.outliers) for scored in view.leaders[:1])
    efforts = {knowledge.start or required: _START_EFFORT} | {required: 1.0}
    movable = bool(origins(scorer.dataset.inputs, scorer.sample.columns)) and not scorer.functions
    for robust in (False, True)[: 1 + wild]:
        for beside, effort in efforts.items():
            shifts = (False, True)[: 1 + (movable and not beside.terms)]
            yield [_quest(view, _Aim(beside, robust, own), effort / (1 + own)) for own in shifts]


def propose(view: View[TableScorer]) -> Iterator[Proposal]:
    scorer, knowledge = view.scorer, view.scorer.language.knowledge
    if not view.leaders:
        yield from _noises(scorer, _proposal((number(scorer.sample.target[0] or 1),), _NOTHING, {}))
        yield from _noises(scorer, Proposal(_NOTHING))
        for law in filter(
            lambda law: law.terms, (*knowledge.programs, _NOTHING.edited(knowledge.required))
        ):
            yield from _noises(scorer, Proposal(law))
        if knowledge.programs:
            return
    for parent in view.members[:_WITH_EACH_NOISE]:
        yield from _noises(scorer, Proposal(parent.program, hints=(parent.fit.values,)))
    for stage in _stages(view):
        for quest in stage:
            if not (quest.explorer.finished or any(each.is_exact for each in stage)):
                quest.advance(view)
                yield from quest.proposals()
                yield from quest.restarts()
        if any(quest.is_exact or not quest.explorer.finished for quest in stage):
            return
