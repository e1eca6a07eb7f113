"""All that a search has scored under one row selection, and which of it is worth editing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from discover.evaluators.fit import EXACT_NATS
from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.errors import DiscoverError
from discover.grammar.modules.readouts import SENSOR_CURVES
from discover.grammar.program import Program, Slot
from discover.search.policy import POLICY
from discover.search.propose.known import best_of
from discover.search.records import Proposal, Trial
from discover.search.selection import Ranking, rank


@dataclass(frozen=True, eq=False)
class Candidate:
    scored: Scored
    """The best fit so far, which may have failed."""
    parent_nats: float
    """The total of the last parent that offered it."""


@dataclass(frozen=True, eq=False)
class Pool:
    """A value: `after` gives the next one, so replaying stored rounds resumes a search."""

    scorer: Scorer
    inherited: Sequence[Scored] = ()
    """The best programs under the row selection before this one."""
    candidates: Mapping[Program, Candidate] = field(default_factory=dict)
    ranking: Ranking = field(default_factory=Ranking)
    edited: frozenset[Scored] = frozenset()
    latest: Sequence[Trial] = ()
    rounds: int = 0
    idle_rounds: int = 0
    rough: frozenset[Scored] = frozenset()
    """The fits that trailed when they were made, and so may have stopped early."""

    @property
    def selected(self) -> Scored:
        return self.ranking.rungs[-1]

    @property
    def bar_nats(self) -> float:
        """The total beyond which a fit need not be exact."""
        return self.selected.total_nats + POLICY.rival_nats if self.rounds else math.inf

    def after(self, trials: Sequence[Trial]) -> "Pool":
        """The pool with a round's trials ranked among the rest."""
        latest, candidates = sorted(trials, key=lambda t: t.scored.program), {**self.candidates}
        for trial in latest:
            best, old = trial.scored, candidates.get(trial.scored.program)
            if old and not best.total_nats < old.scored.total_nats - POLICY.same_nats:
                best = old.scored
            candidates[best.program] = Candidate(best, trial.parent_nats)
        if not (valid := [c.scored for c in candidates.values() if not c.scored.fit.failure]):
            raise DiscoverError(f"no program could be fitted: {trials[0].scored.fit.failure}")
        ranking = rank(self.scorer, valid)
        before, now = ({s.program for s in each.champions} for each in (self.ranking, ranking))
        exact = self.bar_nats - POLICY.rival_nats + EXACT_NATS
        rough = self.rough.difference(self.ranking.rungs[-1:]).union(
            trial.scored for trial in latest if trial.scored.total_nats > exact
        )
        return Pool(
            self.scorer, self.inherited, candidates, ranking, self.edited.union(self.parents()),
            latest, self.rounds + 1, self.idle_rounds + 1 if before >= now else 0, rough,
        )  # fmt: skip

    def leaders(self) -> list[Scored]:
        """The selected program, and early on the shortest with each other set of roles."""
        if not self.rounds:
            return []
        selected, scorer = self.selected, self.scorer
        states, channels = len(selected.equations.states), scorer.language.channels
        modest = (
            s
            for s in self.ranking.ranked
            if len(s.equations.states) <= states or len(s.program.slots) == channels
        )
        best = {_frame(selected): selected}
        for scored in (*self.ranking.contenders, *modest):
            if scored.equations.family != "none":
                best.setdefault(_frame(scored), scored)
        reach = selected.total_nats + POLICY.role_reach(
            scorer.count, max(self.rounds - (channels > 1), 1)
        )
        # Once only white noise is left, or the instruments are seen to share their states, a
        # program with more states has nothing to explain.
        enough = scorer.residuals_are_white(selected) or _shares_states(selected)
        most = states if enough else math.inf
        near = (s for s in best.values() if s.total_nats < reach)
        return [s for s in near if len(s.equations.states) <= most][: POLICY.leaders]

    def parents(self) -> list[Scored]:
        """The beam: the leaders and the shortest others, of those not yet edited."""
        if not self.rounds:
            return []
        scorer, ranking, start = self.scorer, self.ranking, self.scorer.language.knowledge.start
        early = start and self.rounds < POLICY.start_rounds
        own = best_of(scorer.language, start, ranking.ranked) if start and early else None
        if scorer.residuals_are_white(self.selected):
            trail = POLICY.near_nats
        elif _shares_states(self.selected):
            trail = POLICY.rival_nats
        else:
            trail = POLICY.trail(scorer.count, self.idle_rounds)
        shortest = ranking.contenders[: POLICY.width * (1 + self.idle_rounds)]
        near = (s for s in shortest if s.total_nats < self.selected.total_nats + trail)
        members = dict.fromkeys([*ranking.champions, *self.leaders(), own, *near])
        crowded = len(self.latest) >= POLICY.crowded_trials and not self.idle_rounds
        width = POLICY.crowded_width if crowded else POLICY.width
        return [scored for scored in members if scored and scored not in self.edited][:width]

    def carried(self) -> list[Proposal]:
        """To be fitted again: at first the inherited programs, and later a rough selected one."""
        fitted = self.rough & {self.selected} if self.rounds else self.inherited
        return [Proposal(old.program, hints=(old.fit.values,), fitted=True) for old in fitted]

    def admits(self, proposal: Proposal) -> bool:
        """A new program, and an old one only if a better parent now offers it.

        One that has been edited is settled, unless the selected program offers it by dropping a
        term. That term may only have led the fit out of a false minimum.
        """
        program, parent = proposal.program, proposal.parent
        if not (old := self.candidates.get(program)):
            return True
        if program == self.selected.program and self.selected in self.rough:
            return True
        if not parent or (program in self._settled and not self._trims(program, parent)):
            return False
        lead = POLICY.same_nats if parent is self.selected else POLICY.refit_nats
        return parent.total_nats < old.parent_nats - lead

    @cached_property
    def _settled(self) -> set[Program]:
        return {scored.program for scored in self.edited}

    def _trims(self, program: Program, parent: Scored) -> bool:
        return parent is self.selected and {*program.terms} < {*parent.program.terms}


def _frame(scored: Scored) -> tuple[tuple[Slot, ...], bool]:
    """What the columns stand for. No short way of edits leads from one to another."""
    return scored.program.slots, bool(scored.program.using(*SENSOR_CURVES))


def _shares_states(scored: Scored) -> bool:
    return len(scored.equations.primary) < len(scored.equations.observe)
