"""Which scored program to believe: the paired-gain rule, applied from the simplest upwards."""

from collections.abc import Sequence

from discover.evaluators.direct import DirectScorer
from discover.evaluators.results import Scored
from discover.evaluators.scorer import Scorer
from discover.grammar.module import Kind, Lift
from discover.grammar.program import Program, Role

_TRUSTED_MISS = 0.1
"""A free run that leaves more of the variance unexplained than this says little about a law."""
_SLACK = 1.25
_DECISIVE = 3.0
_TOO_CLOSE_NATS = 3.0
"""Odds of 20 to 1. Within them, a decisively better free run outweighs the score."""
_STATE_NATS = 7.0
"""About one term. Where a term and an unobserved state explain the same, the state must prove
itself, or a starting speed could stand in for any cause. It orders programs and scores none."""
_MATERIAL = 0.02


def ladder(
    scorer: Scorer, programs: Sequence[Scored], plain: Sequence[Scored] = ()
) -> list[Scored]:
    """Programs of growing code length, each a proven gain on the last. The top one is selected.

    Something unseen must also matter beside the `plain` programs, even if those are longer.
    Amplitudes come last, however short: they are a claim, and must beat every classical account.
    """

    def order(s: Scored) -> tuple[bool, float, float, Program]:
        equations = s.equations
        burden = s.code_nats + _STATE_NATS * (len(equations.states) - len(equations.own))
        return equations.family == "coherent", burden, s.total_nats, s.program

    rungs: list[Scored] = []
    for candidate in sorted(programs, key=order):
        if not rungs or (
            candidate.total_nats < rungs[-1].total_nats + _slack(rungs[-1])
            and not any(incidental(scorer, held, candidate) for held in (rungs[-1], *plain))
            and _displaces(scorer, rungs[-1], candidate)
        ):
            rungs.append(candidate)
    return rungs


def _slack(held: Scored) -> float:
    return _TOO_CLOSE_NATS * held.equations.stochastic


def best_plain(scorer: Scorer, programs: Sequence[Scored]) -> list[Scored]:
    """The program, if any, that is selected among those which bring in nothing unseen."""
    return ladder(scorer, [scored for scored in programs if not latent_part_count(scorer, scored)])[
        -1:
    ]


def latent_part_count(scorer: Scorer, scored: Scored) -> int:
    """Parts that bring in something unseen: inferred drives, active forces, hidden variables,
    and the boundaries between charts."""
    program, language = scored.program, scorer.language
    if isinstance(scorer, DirectScorer):
        return scorer.suspects(scored)
    charts = sum(language[t].lift is Lift.CHART and not language[t].targeted for t in program.terms)
    bodies = program.having(Role.POSITION)
    active = [t for t in program.terms if language[t].kind is Kind.RATE and t.site[0] in bodies]
    drives = sum(constant.spectral for constant in scored.equations.constants)
    return charts + drives + len(active) + len(program.slots) - language.channels


def _miss(scorer: Scorer, scored: Scored) -> float:
    """The share of the variance that a free run leaves."""
    if isinstance(scorer, DirectScorer):
        return 1 - scorer.short_run_r2(scored)
    return 1 - scorer.free_run_r2(scored)


def incidental(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    """Whether the candidate brings in something unseen for the sake of a slight correction.

    Such parts can always mop up some of a sensor's flaws, which is no evidence that they exist.
    It is another matter if they leave nothing at all but white sensor noise.
    """
    if latent_part_count(scorer, candidate) <= latent_part_count(scorer, held):
        return False
    if not candidate.equations.stochastic and scorer.residuals_are_white(candidate):
        return False
    before = _miss(scorer, held)
    return before < _MATERIAL or (
        before < _TRUSTED_MISS and _miss(scorer, candidate) > before - _MATERIAL
    )


def _displaces(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    # The paired bound guards a law against mere corrections, and a null program is none.
    lawless = held.equations.family == "none" and held.equations.states
    if lawless and candidate.total_nats < held.total_nats - _TOO_CLOSE_NATS:
        return True
    if held.equations.stochastic:
        # Process noise lets the filter forgive a slow error, which a free run brings out.
        before, after = _miss(scorer, held), _miss(scorer, candidate)
        if after < min(_TRUSTED_MISS, before / _DECISIVE):
            return True
        if candidate.equations.stochastic and before < _TRUSTED_MISS and after > _SLACK * before:
            return False
    return candidate.total_nats < held.total_nats and scorer.gain_bound(held, candidate) > 0
