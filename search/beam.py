"""Algorithm 1: an anytime beam search over programs, under one protocol."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.errors import DiscoverError
from discover.grammar.program import Program, Slot
from discover.search.execute.executors import Round
from discover.search.propose.known import best_of
from discover.search.records import Proposal, Proposer, Trial, View
from discover.search.selection import best_plain, incidental, ladder

WIDTH = 4
PATIENCE = 2
_CONTENDERS = WIDTH * PATIENCE
_RIVAL_NATS = 40.0
"""A candidate further than this behind the selected program is not fitted to full precision."""
_NEAR_NATS = 8.0
_REFIT_NATS = 25.0
_SAME_NATS = 0.2
_REACH = 1.5
"""Nats a value by which another kind of program may trail after one round and still be edited."""
_TRAIL = 0.05
"""The same for a program of the selected one's kind, as long as every round brings a gain."""
_CROWDED = 250
"""After a round with this many trials, fewer programs are edited, so that rounds stay short."""


@dataclass
class Beam:
    """`propose`, score, go on from the beam `after` that. Stored rounds resume a search."""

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
    _champions: list[Scored] = field(default_factory=list)
    """The selected program, and the best with nothing unseen, which edits may yet make enough."""
    _contenders: list[Scored] = field(default_factory=list)
    _edited: set[Scored] = field(default_factory=set)
    _offers: dict[Program, float] = field(default_factory=dict)
    _latest: Sequence[Trial] = ()

    @property
    def converged(self) -> bool:
        return self.idle_rounds >= PATIENCE

    def propose(
        self, proposers: Sequence[Proposer], wanted: Callable[[], bool], device: str | None = None
    ) -> Iterator[Proposal]:
        """Edit the beam's programs, and yield the edits that are worth scoring."""
        last_chance = self.idle_rounds == PATIENCE - 1
        view = View(
            self.scorer, self.members(), self.leaders(), self._latest, last_chance, wanted, device
        )
        carried = [
            Proposal(old.program, hints=(old.fit.values,), fitted=True) for old in self.inherited
        ]
        offered = (proposal for proposer in proposers for proposal in proposer(view))
        yield from self._admit(itertools.chain(() if self.rounds else carried, offered))

    def round(self, proposals: Sequence[Proposal]) -> Round:
        bar_nats = self.rungs[-1].total_nats + _RIVAL_NATS if self.rungs else math.inf
        return Round(self.scorer, proposals, self.rounds, bar_nats)

    def after(self, trials: Sequence[Trial]) -> "Beam":
        """The beam with a round's trials ranked among the rest. This one stays as it is."""
        beam = replace(self, best={**self.best}, _edited={*self._edited}, _offers={**self._offers})
        beam._absorb(trials)
        return beam

    def _absorb(self, trials: Sequence[Trial]) -> None:
        """Select by the paired-gain rule."""
        held = {scored.program for scored in self._champions}
        self._edited.update(self.members())
        self._latest = sorted(trials, key=lambda trial: trial.scored.program)
        for trial in self._latest:
            program, old = trial.scored.program, self.best.get(trial.scored.program)
            self._offers[program] = trial.parent_nats
            if old is None or trial.scored.total_nats < old.scored.total_nats - _SAME_NATS:
                self.best[program] = trial
        valid = (trial.scored for trial in self.best.values() if not trial.scored.fit.failure)
        self.ranked = sorted(valid, key=lambda scored: (scored.total_nats, scored.program))
        if not self.ranked:
            raise DiscoverError(f"no program could be fitted: {trials[0].scored.fit.failure}")
        required = set(self.scorer.language.knowledge.required)
        eligible = [s for s in self.ranked if required <= set(s.program.terms)]
        self.ranked = eligible or self.ranked
        plain = best_plain(self.scorer, self.ranked)
        self.rungs = ladder(self.scorer, self.ranked, plain)
        selected = self.rungs[-1]
        final = not selected.equations.stochastic and self.scorer.residuals_are_white(selected)
        self._champions = [selected, *([] if final else plain)]
        serious = (
            s
            for s in self.ranked
            if not incidental(self.scorer, self.rungs[-1], s) or self.scorer.residuals_are_white(s)
        )
        self._contenders = list(itertools.islice(serious, _CONTENDERS))
        idle = held >= {scored.program for scored in self._champions}
        self.idle_rounds = self.idle_rounds + 1 if idle else 0
        self.rounds += 1

    def leaders(self) -> list[Scored]:
        """The selected program, and early on the shortest with each other set of roles."""
        best: dict[tuple[Slot, ...], Scored] = {}
        for scored in (*self.rungs[-1:], *self._contenders, *self._alternatives()):
            if scored.equations.family != "none" or not best:
                best.setdefault(scored.program.slots, scored)
        if not best:
            return []
        selected = self.rungs[-1]
        reach = selected.total_nats + _REACH * self.scorer.count / self.rounds**2 + _RIVAL_NATS
        # Once only white noise is left, or the instruments are seen to share their states, a
        # program with more states has nothing to explain.
        enough = self.scorer.residuals_are_white(selected) or selected.equations.readouts
        most = len(selected.equations.states) if enough else math.inf
        near = (s for s in best.values() if s.total_nats < reach)
        return [scored for scored in near if len(scored.equations.states) <= most][:3]

    def _alternatives(self) -> list[Scored]:
        """Programs with no more states than the selected one, or than there are channels."""
        most = len(self.rungs[-1].equations.states) if self.rungs else 0
        channels = self.scorer.language.channels
        return [
            s
            for s in self.ranked
            if len(s.equations.states) <= most or len(s.program.slots) == channels
        ]

    def members(self) -> list[Scored]:
        """The leaders and the shortest others, of those not yet edited."""
        start = self.scorer.language.knowledge.start
        own = (
            best_of(self.scorer.language, start, self.ranked) if start and self.rounds < 3 else None
        )
        shortest = self._contenders[: WIDTH * (1 + self.idle_rounds)]
        if shortest:
            near = _RIVAL_NATS + _TRAIL * self.scorer.count * (1 + 10 * self.idle_rounds)
            if self.scorer.residuals_are_white(
                self.rungs[-1]
            ):  # only a shorter code is left to gain
                near = _NEAR_NATS
            elif self.rungs[-1].equations.readouts:
                near = _RIVAL_NATS
            shortest = [s for s in shortest if s.total_nats < self.rungs[-1].total_nats + near]
        members = dict.fromkeys(
            [*self._champions, *self.leaders(), *([own] if own else []), *shortest]
        )
        width = WIDTH if len(self._latest) < _CROWDED or self.idle_rounds else 2
        return [scored for scored in members if scored not in self._edited][:width]

    def _admit(self, proposals: Iterable[Proposal]) -> Iterator[Proposal]:
        """Each program once, and an old one only if a better parent now offers it."""
        admitted = set[Program]()
        settled = {scored.program for scored in self._edited}
        language = self.scorer.language
        for proposal in proposals:
            if not language.admits(proposal.program):
                whole = proposal.program.edited(add=language.knowledge.required)
                if whole == proposal.program or not language.admits(whole):
                    continue
                proposal = replace(proposal, program=whole)
            old = self._offers.get(proposal.program)
            offer = proposal.parent.total_nats if proposal.parent else math.inf
            lead = _SAME_NATS if proposal.parent in self.rungs[-1:] else _REFIT_NATS
            worthy = old is None or (offer < old - lead and proposal.program not in settled)
            if worthy and proposal.program not in admitted:
                admitted.add(proposal.program)
                yield proposal
