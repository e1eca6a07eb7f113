"""Algorithm 1: an anytime beam search over programs, under one protocol."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer
from discover.grammar.program import Program
from discover.search import proposers
from discover.search.executors import Round
from discover.search.records import Proposal, Trial
from discover.search.selection import ladder

WIDTH = 4
PATIENCE = 2
_RIVAL_NATS = 40.0
"""A candidate further than this behind the selected program is not fitted to full precision."""
_REFIT_NATS = 25.0
_SAME_NATS = 0.2


@dataclass
class Beam:
    """`propose`, score, `absorb`, and repeat. Absorbing stored rounds resumes a search."""

    scorer: Scorer
    inherited: Sequence[Scored] = ()
    """The best programs under the protocol before this one."""
    rounds: int = 0
    idle_rounds: int = 0
    best: dict[Program, Trial] = field(default_factory=dict)
    ranked: list[Scored] = field(default_factory=list)
    """The valid programs, shortest first."""
    rungs: list[Scored] = field(default_factory=list)
    """The ladder of proven gains. Its top is the selected program."""
    _edited: set[Scored] = field(default_factory=set)
    _offers: dict[Program, float] = field(default_factory=dict)
    _latest: Sequence[Trial] = ()

    @property
    def converged(self) -> bool:
        return self.idle_rounds >= PATIENCE

    def propose(self) -> Round:
        """Edit the beam's programs, and keep the edits that are worth scoring."""
        proposals = self._admit(self._edits() if self.rounds else self._seeds())
        bar_nats = self.rungs[-1].total_nats + _RIVAL_NATS if self.rungs else math.inf
        return Round(self.scorer, proposals, self.rounds, bar_nats)

    def absorb(self, trials: Sequence[Trial]) -> None:
        """Rank a round's trials with the rest, and select by the paired-gain rule."""
        held = self.rungs[-1].program if self.rungs else None
        self._edited.update(self.members())
        self._latest = sorted(trials, key=lambda trial: trial.scored.program)
        for trial in self._latest:
            program, old = trial.scored.program, self.best.get(trial.scored.program)
            self._offers[program] = trial.parent_nats
            if old is None or trial.scored.total_nats < old.scored.total_nats - _SAME_NATS:
                self.best[program] = trial
        valid = (trial.scored for trial in self.best.values() if not trial.scored.fit.failure)
        self.ranked = sorted(valid, key=lambda scored: (scored.total_nats, scored.program))
        self.rungs = ladder(self.scorer, self.ranked)
        self.idle_rounds = self.idle_rounds + 1 if self.rungs[-1].program == held else 0
        self.rounds += 1

    def members(self) -> list[Scored]:
        """The selected program and the shortest others, of those not yet edited."""
        shortest = self.ranked[: WIDTH * (1 + self.idle_rounds)]
        lawful = next(([s] for s in self.ranked if s.equations.family != "none"), [])
        members = dict.fromkeys([*self.rungs[-1:], *lawful, *shortest])
        return [scored for scored in members if scored not in self._edited][:WIDTH]

    def _seeds(self) -> Iterator[Proposal]:
        yield from (Proposal(old.program, hints=(old.fit.values,)) for old in self.inherited)
        yield from proposers.seeds(self.scorer)

    def _edits(self) -> Iterator[Proposal]:
        for trial in self._latest:
            if trial.scored.fit.failure and trial.scored.total_nats < trial.parent_nats - 1:
                yield from proposers.without_stuck(self.scorer, trial.scored)
        valid = [trial for trial in self._latest if not trial.scored.fit.failure]
        for program in dict.fromkeys(trial.parent for trial in valid if trial.parent):
            children = [trial.scored for trial in valid if trial.parent == program]
            yield from proposers.combinations(self.scorer, self.best[program].scored, children)
        for parent in self.members():
            yield from proposers.local_edits(self.scorer, parent)

    def _admit(self, proposals: Iterable[Proposal]) -> list[Proposal]:
        """Each program once, and an old one only if a better parent now offers it."""
        admitted: dict[Program, Proposal] = {}
        settled = {scored.program for scored in self._edited}
        for proposal in proposals:
            old = self._offers.get(proposal.program)
            offer = proposal.parent.total_nats if proposal.parent else math.inf
            lead = _SAME_NATS if proposal.parent in self.rungs[-1:] else _REFIT_NATS
            if old is None or (offer < old - lead and proposal.program not in settled):
                admitted.setdefault(proposal.program, proposal)
        return list(admitted.values())
