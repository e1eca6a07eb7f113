"""Which scored program to believe: the paired-gain rule, applied from the simplest upwards."""

from collections.abc import Iterable

import numpy as np

from discover.evaluators.results import Scored
from discover.evaluators.score import Scorer

_TRUSTED_MISS = 0.1
"""A free run that leaves more of the variance unexplained than this says little about a law."""
_SLACK = 1.25
_DECISIVE = 3.0
_MATERIAL_DRIVE = 0.02


def ladder(scorer: Scorer, programs: Iterable[Scored]) -> list[Scored]:
    """Programs of growing code length, each a proven gain on the last. The top one is selected."""
    rungs: list[Scored] = []
    for candidate in sorted(programs, key=lambda s: (s.code_nats, s.total_nats, s.program)):
        if not rungs or _displaces(scorer, rungs[-1], candidate):
            rungs.append(candidate)
    return rungs


def _frequencies(scored: Scored) -> int:
    return sum(constant.spectral for constant in scored.equations.constants)


def _displaces(scorer: Scorer, held: Scored, candidate: Scored) -> bool:
    if candidate.total_nats >= held.total_nats:
        return False
    if not held.equations.stochastic and _frequencies(candidate) <= _frequencies(held):
        return scorer.gain_bound(held, candidate) > 0
    before, after = 1 - scorer.free_run_r2(held), 1 - scorer.free_run_r2(candidate)
    if _frequencies(candidate) > _frequencies(held):
        # An imperfect law always leaves some spectral peak, which is no evidence of a drive.
        scales = scorer.protocol.scales
        white = float(np.mean(np.square(np.divide(scales.noises, scales.spreads))))
        if before - _MATERIAL_DRIVE < after < _TRUSTED_MISS and after > 1.5 * white:
            return False
    # Process noise lets the filter forgive a slow error, which a free run brings out.
    if held.equations.stochastic and after < min(_TRUSTED_MISS, before / _DECISIVE):
        return True
    if (
        held.equations.stochastic
        and candidate.equations.stochastic
        and before < _TRUSTED_MISS
        and after > _SLACK * before
    ):
        return False
    return scorer.gain_bound(held, candidate) > 0
