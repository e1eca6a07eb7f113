"""Which scored program to believe: the paired-gain rule, applied from the simplest upwards."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from discover.evaluators.results import ONE_SIDED_95, Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.modules.instrument import clipping
from discover.grammar.program import Program, Role
from discover.grammar.variables import input_of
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
        if scorer.is_solver_error(rungs[-1], candidate):
            return False
        return not any(_incidental(scorer, held, candidate) for held in (rungs[-1], *plain))

    others = (s for s in programs if s.equations.family not in _LIFTS)
    classical = min(others, key=lambda s: s.total_nats, default=None)
    rungs, close = list[Scored](), list[Scored]()
    for candidate in sorted(programs, key=order):
        if not rungs:
            rungs.append(candidate)
        elif _within_reach(scorer, rungs[-1], candidate) and open_to(candidate):
            if _displaces(scorer, rungs[-1], candidate):
                shorter = (s for s in close if _outdoes(scorer, s, candidate))
                rungs.append(min([candidate, *shorter], key=lambda s: s.total_nats))
                close.clear()
            else:
                close.append(candidate)
    return rungs


def _within_reach(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether its score allows it to replace `held`.

    One row ahead, a random walk follows a few steps of an input almost as well as their law does.
    So where the held program cannot run freely, a plain law that can needs only more evidence.
    """
    if candidate.total_nats < held.total_nats + POLICY.too_close_nats * held.equations.stochastic:
        return True
    return (
        held.equations.forgiving
        and candidate.fit.data_nats < held.fit.data_nats - POLICY.too_close_nats
        and _heeds_the_inputs(scorer, held, candidate)
        and not scorer.latent_part_count(candidate)
        and 1 - scorer.short_run_r2(held) > POLICY.trusted_miss
        and 1 - scorer.short_run_r2(candidate) < POLICY.material_miss
    )


def _heeds_the_inputs(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether it uses them all, or one more. Half a free swing also follows a rise and fall."""
    inputs = {*map(input_of, range(len(scorer.dataset.inputs)))}
    old, new = ({*filter(each.equations.uses, inputs)} for each in (held, candidate))
    return bool(new) and (new == inputs or not new <= old)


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
    if scorer.is_solver_error(selected, other):
        return False
    return POLICY.miss_slack * (1 - scorer.short_run_r2(other)) < 1 - scorer.short_run_r2(selected)


def _is_final(scorer: Scorer, scored: Scored) -> bool:
    """Whether it leaves nothing at all but white sensor noise."""
    return not scored.equations.stochastic and scorer.residuals_are_white(scored)


def _misses(scorer: Scorer, held: Scored, candidate: Scored) -> tuple[float, float]:
    """The shares of the variance that their free runs leave."""
    return 1 - scorer.short_run_r2(held), 1 - scorer.short_run_r2(candidate)


def _follows_inputs_better(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    if not (scorer.dataset.inputs and held.equations.states):
        return False
    before, after = _misses(scorer, held, candidate)
    return after < min(POLICY.trusted_miss, before / POLICY.driven_miss)


def _incidental(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether the candidate brings in something unseen for the sake of a slight correction.

    Such parts can always mop up some of a sensor's flaws, which is no evidence that they exist.
    """
    more = scorer.latent_part_count(candidate) > scorer.latent_part_count(held)
    if not more or _is_final(scorer, candidate) or _follows_inputs_better(scorer, held, candidate):
        return False
    before, after = _misses(scorer, held, candidate)
    return before < POLICY.material_miss or (
        before < POLICY.trusted_miss and after > before - POLICY.material_miss
    )


def _beats_no_law(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """The paired bound guards a law against mere corrections, and a null program is none."""
    null = held.equations.family == "none" and bool(held.equations.states)
    return null and held.total_nats - candidate.total_nats > POLICY.too_close_nats


def _is_first_to_clip(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """A rail shows in the values themselves, however few the episodes that reach it."""
    law, before, after = scorer.language.law, held.program, candidate.program
    clips = law(before) == law(after) and len(after.using(clipping)) > len(before.using(clipping))
    return clips and held.total_nats - candidate.total_nats > POLICY.rival_nats


def _runs_far_better(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Process noise lets the filter forgive a slow error, and so does a column without a law."""
    shorter, old = candidate.total_nats < held.total_nats, held.equations
    if shorter and _follows_inputs_better(scorer, held, candidate):
        return True
    if not (
        old.forgiving or (shorter and old.family != "none" and held.program.having(Role.STILL))
    ):
        return False
    before, after = _misses(scorer, held, candidate)
    return after < min(POLICY.trusted_miss, before / POLICY.decisive_miss)


def _only_adds_a_shaken_state(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """A further state that noise shakes can follow any smooth miss, and so explains none."""
    old, new = held.equations, candidate.equations
    if not (new.stochastic and new.unobserved > old.unobserved):
        return False
    before, after = _misses(scorer, held, candidate)
    return before < min(POLICY.material_miss, POLICY.decisive_miss * after)


def _runs_worse(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Where the filter forgives both their slow errors, only a free run shows them."""
    if not (held.equations.forgiving and candidate.equations.forgiving):
        return False
    before, after = _misses(scorer, held, candidate)
    return before < POLICY.trusted_miss and after > POLICY.miss_slack * before


def _is_proven(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    return candidate.total_nats < held.total_nats and scorer.gain_bound(held, candidate) > 0


def _leads_in_white_noise(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Where the losses scatter no more than white noise makes them, the score is the odds."""
    gain = held.total_nats - candidate.total_nats
    ample = bool(candidate.equations.states) and scorer.count >= POLICY.ample_values
    if not (ample and gain > POLICY.too_close_nats):
        return False
    evidence = max(held.fit.data_nats - candidate.fit.data_nats, 0)
    noise = (gain - scorer.gain_bound(held, candidate)) / ONE_SIDED_95
    return noise < POLICY.scatter * math.sqrt(2 * evidence) and _is_final(scorer, candidate)


def _leads_on_few_rows(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """A handful of rows cannot show how far their losses scatter, so the bound means little. What a
    known start gains lies in such a handful, each run's first."""
    old, new = held.equations, candidate.equations
    starts = len(new.dynamics.starts) > len(old.dynamics.starts)
    few = bool(new.states) and (starts or scorer.dataset.rows < POLICY.few_rows)
    return few and held.total_nats - candidate.total_nats > POLICY.too_close_nats


def _displaces(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """The first rule that applies decides."""
    rules = (
        (_beats_no_law, True), (_is_first_to_clip, True), (_runs_far_better, True),
        (_only_adds_a_shaken_state, False), (_runs_worse, False),
        (_is_proven, True), (_leads_in_white_noise, True), (_leads_on_few_rows, True),
    )  # fmt: skip
    return next((wins for rule, wins in rules if rule(scorer, held, candidate)), False)
