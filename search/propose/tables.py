"""Proposals for a table: the user's equations, the finds of the explorer, and kinds of noise."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.tables.formula import constant_leaves, leaves_of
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
_OFFERED, _WITH_EACH_NOISE = 6, 2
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


class _Quest:
    """A search for terms to stand `beside` some of the user's."""

    def __init__(
        self, scorer: TableScorer, beside: Program, robust: bool, effort: float, seed: int = 0
    ) -> None:
        knowledge = scorer.language.knowledge
        grown = {tables.proportional.name, tables.mixed.name}
        problem = Problem(
            leaves_of(scorer.dataset), replace(scorer.sample, robust=robust),
            units=scorer.code.units,
            banned=[name for name in FUNCTIONS if name in knowledge.forbidden_modules],
            links=not (scorer.typical_bar or grown <= set(knowledge.forbidden_modules)), seed=seed,
        )  # fmt: skip
        if beside.terms:
            known = _scored(scorer, Proposal(beside))
            mean, values = known.equations.observe[0].mean, known.fit.values
            starts = {leaf: values.get(leaf.label, 1.0) for leaf in constant_leaves(mean)}
            problem = replace(problem, known=mean, known_values=starts)
        self._names = {f"x{j}": n for j, n in enumerate(scorer.functions, len(problem.leaves))}
        self.explorer = Explorer(_with_functions(problem, scorer), effort)
        self._scorer, self._beside = scorer, beside
        self._offers = dict[str, tuple[int, Candidate]]()

    def proposal(self, found: Candidate, offers: int = 0) -> Proposal:
        keys = (leaf.label for leaf in self.explorer.problem.others(found.start))
        known = dict(zip(keys, found.known_values, strict=True))
        own = _proposal(found.form, self._beside, known, _SITES_AN_OFFER * offers, self._names)
        sample, sizes = found.sample, abs(found.sample.target)
        noise = [tables.outliers.at()] * sample.robust
        if sample.knee:
            noise.append(
                (tables.mixed if sample.knee > sizes[sizes > 0].min() else tables.proportional).at()
            )
        return replace(own, program=own.program.edited(add=noise))

    def gains(self, selected: Scored) -> bool:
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
        explorer, robust = self.explorer, self.explorer.problem.sample.robust
        if explorer.finished and not explorer.explained and (front := explorer.archive.front(3)):
            for seed in range(1, _RESTARTS + 1):
                forms = tuple(found.form for found in front)
                task = _Restart(self._beside, robust, seed, forms, self.proposal(front[0]))
                yield replace(self.proposal(front[0], _LAST_OFFER - seed), task=task)


@dataclass(frozen=True)
class _Restart:
    """A short search from these forms, with other random choices and other rows."""

    beside: Program
    robust: bool
    seed: int
    forms: tuple[Form, ...]
    held: Proposal
    """The answer unless it finds a better one."""

    def __call__(self, scorer: TableScorer, wanted: Callable[[], bool]) -> Proposal:
        quest = _Quest(scorer, self.beside, self.robust, _RESTART_EFFORT, self.seed)
        quest.explorer.archive.offer(self.forms)
        quest.explorer.advance(math.inf, wanted)
        if (best := quest.explorer.archive.best) is None:
            return self.held
        own = quest.proposal(best, _LAST_OFFER - self.seed)
        gain = _scored(scorer, self.held).total_nats - _scored(scorer, own).total_nats
        return own if gain > _BETTER_NATS else self.held


def adopted(scorer: TableScorer, forms: Iterable[Form]) -> Iterator[Proposal]:
    """Formulas from elsewhere, fitted and in their plainest spelling."""
    quest = _Quest(scorer, _NOTHING, False, 0.0)
    quest.explorer.archive.offer(forms)
    with np.errstate(all="ignore"):
        quest.explorer.archive.simplify()
    return quest.proposals()


@lru_cache(1)
def _begun(scorer: TableScorer) -> dict[tuple[Program, bool], _Quest]:
    return {}


def _quests(view: View[TableScorer]) -> Iterator[_Quest]:
    """Outliers hide a law, so where the selected program has them the search is made again."""
    scorer, knowledge, begun = view.scorer, view.scorer.language.knowledge, _begun(view.scorer)
    required = _NOTHING.edited(add=knowledge.required)
    wild = any(scored.program.using(tables.outliers) for scored in view.leaders[:1])
    efforts = {knowledge.start or required: _START_EFFORT} | {required: 1.0}
    for robust in (False, True)[: 1 + wild]:
        for beside, effort in efforts.items():
            if (beside, robust) not in begun:
                quest = _Quest(scorer, beside, robust, effort)
                known = (*view.leaders, *view.members) if not beside.terms else ()
                quest.explorer.archive.offer(
                    form for scored in known for form in as_form(scorer, scored)
                )
                begun[beside, robust] = quest
            yield begun[beside, robust]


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
    for quest in _quests(view):
        if not quest.explorer.finished:
            quest.explorer.advance(_WORK_A_ROUND, view.wanted)
            # The search ends after a last chance without a gain, so that lasts as long as it must.
            while view.last_chance and view.wanted() and not quest.explorer.finished:
                if quest.gains(view.leaders[0]):
                    break
                quest.explorer.advance(_WORK_A_ROUND, view.wanted)
            yield from quest.proposals()
            yield from quest.restarts()
        best = quest.explorer.archive.best
        if not quest.explorer.finished or (best and best.is_exact):
            return
