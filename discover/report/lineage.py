"""How the search came to the selected program."""

from collections.abc import Sequence
from dataclasses import dataclass

from discover.evaluators.results import Scored
from discover.grammar.program import Program
from discover.present.fitted import FittedLaw
from discover.present.views import difference
from discover.search.records import Entry, Stage, Trial


@dataclass(frozen=True)
class Ancestor:
    round: int
    edit: str
    law: FittedLaw
    excess_nats: float | None
    """Over the selected program. None if it was scored only under an earlier protocol."""


def best_fits(stage: Stage) -> dict[Program, Scored]:
    """Each program's best usable fit."""
    usable = (trial.scored for trial in stage.trials if not trial.scored.fit.failure)
    return {s.program: s for s in sorted(usable, key=lambda s: -s.total_nats)}


def lineage(selected: FittedLaw, stages: Sequence[Stage]) -> list[Ancestor]:
    """The programs from a start to the selected one, each with the edit that first reached it."""
    first: dict[Program, tuple[int, Trial]] = {}
    earlier = 0
    for stage in stages:
        for trial in stage.trials:
            if trial.scored.fit.values:
                first.setdefault(trial.scored.program, (earlier + trial.round + 1, trial))
        earlier += stage.rounds
    latest = best_fits(stages[-1]) | {selected.scored.program: selected.scored}
    chain: list[tuple[int, Scored]] = []
    program: Program | None = selected.scored.program
    while program is not None and program in first:
        number, trial = first.pop(program)
        chain.insert(0, (number, latest.get(program, trial.scored)))
        program = trial.parent
    steps: list[Ancestor] = []
    for number, scored in chain:
        law = FittedLaw(Entry(scored, float("nan")), selected.result)
        excess = scored.total_nats - selected.nats.total if scored.program in latest else None
        steps.append(Ancestor(number, difference(steps[-1].law, law) if steps else "", law, excess))
    return steps
