"""Which scored program to believe: the paired-gain rule, applied from the simplest upwards."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from discover.evaluators.results import ONE_SIDED_95, Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.modules.instrument import clipping
from discover.grammar.program import Program, Role
from discover.search.policy import POLICY

_LIFTS = ("sector", "coherent")
"""Families that are selected only if no classical program is shorter."""


@dataclass(frozen=True, eq=False)
class Ranking:
    ranked: Sequence[Scored] = ()
    """The valid programs, shortest first."""
    rungs: Sequence[Scored] = ()
    """The ladder of proven gains. Its top is the selected program."""
    champions: Sequence[Scored] = ()
    """The selected program, the best with nothing unseen, and one that edits may yet prove."""
    contenders: Sequence[Scored] = ()
    """The shortest programs that are more than a slight correction by something unseen."""


def rank(scorer: Scorer, valid: Iterable[Scored]) -> Ranking:
    """Programs without the user's required terms count only while there is no other."""
    ranked = sorted(valid, key=lambda scored: (scored.total_nats, scored.program))
    required = set(scorer.language.knowledge.required)
    ranked = [s for s in ranked if required <= set(s.program.terms)] or ranked
    plain = ladder(scorer, [s for s in ranked if not scorer.latent_part_count(s)])[-1:]
    rungs = ladder(scorer, ranked, plain)
    selected = rungs[-1]
    serious = (
        s for s in ranked if not _incidental(scorer, selected, s) or scorer.residuals_are_white(s)
    )
    contenders = list(itertools.islice(serious, POLICY.width * POLICY.patience))
    champions = [selected] if _is_final(scorer, selected) else [selected, *plain]
    champions += (s for s in contenders[:1] if _promising(scorer, selected, s))
    return Ranking(ranked, rungs, champions, contenders)


def ladder(
    scorer: Scorer, programs: Sequence[Scored], plain: Sequence[Scored] = ()
) -> list[Scored]:
    """Programs of growing code length, each a proven gain on the last. The top one is selected.

    Something unseen must also matter beside the `plain` programs, even if those are longer.
    Claims come last, however short: they must beat every classical account. Once a rung is beaten,
    the next is the best so far, though that may have been too close to call.
    """

    def order(s: Scored) -> tuple[bool, float, float, Program]:
        unseen = s.equations.unobserved + bool(scorer.latent_part_count(s))
        burden = s.code_nats + POLICY.state_nats * unseen
        return _is_claim(scorer, s), burden, s.total_nats, s.program

    def open_to(candidate: Scored) -> bool:
        if classical and candidate.equations.family in _LIFTS:
            gap = classical.total_nats - candidate.total_nats
            gap = scorer.gain_bound(classical, candidate) if _is_claim(scorer, candidate) else gap
            if gap < 0:
                return False
        if any(_is_shorter_throughout(candidate, held) for held in plain):
            return True
        return not any(_incidental(scorer, held, candidate) for held in (rungs[-1], *plain))

    others = (s for s in programs if s.equations.family not in _LIFTS)
    classical = min(others, key=lambda s: s.total_nats, default=None)
    rungs, close = list[Scored](), list[Scored]()
    for candidate in sorted(programs, key=order):
        if not rungs:
            rungs.append(candidate)
        elif candidate.total_nats < rungs[-1].total_nats + (
            POLICY.too_close_nats * rungs[-1].equations.stochastic
        ) and open_to(candidate):
            if _displaces(scorer, rungs[-1], candidate):
                shorter = (s for s in close if _outdoes(scorer, s, candidate))
                rungs.append(min([candidate, *shorter], key=lambda s: s.total_nats))
                close.clear()
            else:
                close.append(candidate)
    return rungs


def _is_shorter_throughout(candidate: Scored, held: Scored) -> bool:
    """With less code and a better fit, it is a rival and no correction."""
    plainer = candidate.code_nats + POLICY.state_nats < held.code_nats
    return plainer and candidate.fit.data_nats < held.fit.data_nats


def _is_claim(scorer: Scorer, scored: Scored) -> bool:
    """Amplitudes, or events that a sensor's noise hides, so that any noise would do as well."""
    blurred = any(scorer.language[term].is_sensor_noise for term in scored.program.terms)
    return scored.equations.family == "coherent" or (
        blurred and scored.equations.family == "sector"
    )


def _outdoes(scorer: Scorer, plainer: Scored, other: Scored) -> bool:
    """Whether it has the lower total, is a law, and runs freely about as well."""
    if plainer.total_nats >= other.total_nats or plainer.equations.family == "none":
        return False
    return 1 - scorer.short_run_r2(plainer) < POLICY.miss_slack * (1 - scorer.short_run_r2(other))


def _promising(scorer: Scorer, selected: Scored, other: Scored) -> bool:
    """Whether it is far shorter and follows the record better, though that is not proven."""
    if other.total_nats > selected.total_nats - POLICY.rival_nats:
        return False
    return POLICY.miss_slack * (1 - scorer.short_run_r2(other)) < 1 - scorer.short_run_r2(selected)


def _is_final(scorer: Scorer, scored: Scored) -> bool:
    """Whether it leaves nothing at all but white sensor noise."""
    return not scored.equations.stochastic and scorer.residuals_are_white(scored)


def _incidental(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether the candidate brings in something unseen for the sake of a slight correction.

    Such parts can always mop up some of a sensor's flaws, which is no evidence that they exist.
    """
    more = scorer.latent_part_count(candidate) > scorer.latent_part_count(held)
    if not more or _is_final(scorer, candidate):
        return False
    before, after = 1 - scorer.short_run_r2(held), 1 - scorer.short_run_r2(candidate)
    # No flaw of a sensor lets a law follow an input so much better.
    if scorer.dataset.inputs and after < before / POLICY.driven_miss:
        return False
    # One that does without the held law's nonlinear rates is its rival, and no correction.
    bent = scorer.language.bent
    if bent(held.program) and not bent(candidate.program) and after < before / POLICY.decisive_miss:
        return False
    return before < POLICY.material_miss or (
        before < POLICY.trusted_miss and after > before - POLICY.material_miss
    )


def _clips(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether it has the same law, and is the first to let the sensor clip."""
    law, before, after = scorer.language.law, held.program, candidate.program
    return law(before) == law(after) and len(after.using(clipping)) > len(before.using(clipping))


def _by_free_run(scorer: Scorer, held: Scored, candidate: Scored) -> bool | None:
    """Whether the candidate wins or loses by its free run. None if that leaves it to the score."""
    old, new, shorter = held.equations, candidate.equations, candidate.total_nats < held.total_nats
    further = new.stochastic and new.unobserved > old.unobserved
    partial = shorter and old.family != "none" and bool(held.program.having(Role.STILL))
    driven = shorter and bool(scorer.dataset.inputs and old.states)
    if not (further or old.forgiving or partial or driven):
        return None
    before, after = 1 - scorer.short_run_r2(held), 1 - scorer.short_run_r2(candidate)
    if driven and after < min(POLICY.trusted_miss, before / POLICY.driven_miss):
        return True
    # Process noise lets the filter forgive a slow error, and so does a column without a law.
    decisive = after < min(POLICY.trusted_miss, before / POLICY.decisive_miss)
    if decisive and (old.forgiving or partial):
        return True
    # A further state that noise shakes can follow any smooth miss, and so explains none.
    if further and before < min(POLICY.material_miss, POLICY.decisive_miss * after):
        return False
    worse = before < POLICY.trusted_miss and after > POLICY.miss_slack * before
    return False if old.forgiving and new.forgiving and worse else None


def _is_proven(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    if (gain := held.total_nats - candidate.total_nats) <= 0:
        return False
    bound = scorer.gain_bound(held, candidate)
    # Where the losses scatter no more than white noise makes them, the score is the odds.
    evidence = max(held.fit.data_nats - candidate.fit.data_nats, 0)
    usual = gain - bound < POLICY.scatter * ONE_SIDED_95 * math.sqrt(2 * evidence)
    ample = bool(candidate.equations.states) and scorer.count >= POLICY.ample_values
    sound = usual and ample and _is_final(scorer, candidate)
    # A handful of values cannot show how far their losses scatter, and so neither can the bound.
    few = bool(candidate.equations.states) and scorer.dataset.rows < POLICY.few_rows
    return bound > 0 or (gain > POLICY.too_close_nats and (few or sound))


def _displaces(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    gain = held.total_nats - candidate.total_nats
    # The paired bound guards a law against mere corrections, and a null program is none.
    if held.equations.family == "none" and held.equations.states and gain > POLICY.too_close_nats:
        return True
    # A rail shows in the values themselves, however few the episodes that reach it.
    if gain > POLICY.rival_nats and _clips(scorer, held, candidate):
        return True
    verdict = _by_free_run(scorer, held, candidate)
    return _is_proven(scorer, held, candidate) if verdict is None else verdict
