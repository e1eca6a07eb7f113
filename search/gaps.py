"""The gap of each lift: the shortest program without it less the shortest with it."""

from collections.abc import Iterator, Sequence

from discover.evaluators.results import Contrast, Gap, Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.module import Lift
from discover.grammar.modules import atlas, rates

_NAMES = {
    Lift.CHART: ("chart gain", "several charts on one shared state, against one law throughout"),
    Lift.GLUING: ("Γ", "maps that hold on each overlap, against one shared state"),
    Lift.SECTOR: ("Δ_sec", "a changing number of objects, against a fixed one"),
    Lift.SCALE: ("Δ_RG", "couplings that run with the scale, against those that do not"),
    Lift.COHERENCE: ("Δ_coh", "amplitudes, against the best simplex or operational program"),
}
_THRESHOLDS = {rates.excess.name, rates.shortfall.name, rates.ceiling.name}


def _contrast(scorer: Scorer, lift: Lift) -> Contrast:
    language = scorer.language

    def lifted(scored: Scored) -> bool:
        return lift in language.lifts(scored.program)

    def base(scored: Scored) -> bool:
        program = scored.program
        if lift is Lift.GLUING:
            readers = sum(term.module == atlas.reads.name for term in program.terms)
            return not lifted(scored) and readers == language.channels - 1
        if lift is Lift.SECTOR and language.counts:
            return not (language.law(program) or scored.equations.stochastic)
        if lift is Lift.CHART:  # a rate that sets in at a threshold is a chart by another name
            factors = {factor.module for term in program.terms for factor in term.factors}
            return not (lifted(scored) or factors & _THRESHOLDS)
        return not lifted(scored)

    return Contrast(*_NAMES[lift], lifted, base)


def gaps(scorer: Scorer, selected: Scored, ranked: Sequence[Scored]) -> Iterator[Gap]:
    """Of the lifts that were tried. The selected program stands for its own class, unless the lift
    would then be credited with unproven terms that its opponent could also have."""
    for contrast in (*(_contrast(scorer, lift) for lift in Lift), *scorer.contrasts(selected)):
        if not (lifted := next(filter(contrast.lifted, (selected, *ranked)), None)):
            continue
        others = ranked if lifted.total_nats < selected.total_nats else (selected, *ranked)
        if base := next(filter(contrast.base, others), None):
            yield Gap(
                contrast.name, contrast.meaning, lifted, base, scorer.gain_bound(base, lifted)
            )
