"""How well frozen programs predict units of sealed data."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from discover.audit.registration import Rule
from discover.audit.units import Look, Unit
from discover.audit.verdict import Comparison, Role, compare
from discover.evaluators.fit import square_root
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import curvature, linearise
from discover.evaluators.series.rows import Rows
from discover.grammar.constants import Support

_NOISE_DEGREES = 10.0
"""The fitted noise level weighs as much as this many values of a new unit."""
RUNAWAY_NATS = 100.0
"""The loss a sample, in units of the data's spread, on a unit where a program runs away."""


@dataclass(frozen=True, eq=False)
class Finalist:
    name: str
    role: Role
    scored: Scored


def role_of(other: Scored, selected: Scored) -> Role:
    """Whether a rival is simpler or richer, by code and then by constants. A tie is simpler."""
    own, its = ((round(s.code_nats, 6), len(s.equations.constants)) for s in (selected, other))
    return "simpler" if its <= own else "richer"


class Forecaster:
    """A fitted program with the uncertainty that the search's rows left in its constants.

    Bare fitted values would not do: the true law drifts out of phase on a longer or larger run,
    and any program with process noise would refute it.
    """

    def __init__(self, scored: Scored, searched: Rows) -> None:
        self._equations, self._values = scored.equations, scored.fit.values
        self._free = np.array([c.domain is not Support.NOISE for c in scored.equations.constants])
        precision = np.eye(self._free.sum())
        # The control may have seen only excerpts, and run away on the rest. It keeps its prior.
        with contextlib.suppress(ArithmeticError):
            found = curvature(filter_for(self._equations, searched), self._values)
            whole = np.diag(found.precision)
            for slopes, own in found.parts:
                whole[own[:, None], own] += slopes.mean.T @ slopes.mean
            precision = whole[np.ix_(self._free, self._free)]
        self.spread = square_root(precision)

    def loss(self, unit: Unit) -> float:
        """The mean of `look_loss` over the unit's values."""
        weights = [look.counted.sum() for look in unit.looks]
        return float(np.average([*map(self.look_loss, unit.looks)], weights=weights))

    def look_loss(self, look: Look) -> float:
        """-log p(the unit's values | the search's rows, the unit's lead-in), a sample.

        It averages over the linearised posterior of the constants, and over the unit's own noise
        level, so that a noisier run does not hand the win to whichever program was vaguest.
        """
        kalman = KalmanFilter(self._equations, look.rows)
        try:
            seen = linearise(kalman, self._values)
        except ArithmeticError:
            return RUNAWAY_NATS
        z, slopes = seen.residuals[look.counted], seen.mean[look.counted][:, self._free]
        deviations = np.sqrt(kalman.predict(self._values).variances[look.counted, 0])
        spreads = np.take(look.rows.protocol.scales.spreads, look.rows.scored_channels)
        axes, gains, _ = np.linalg.svd(slopes @ self.spread, full_matrices=False)
        along = axes.T @ z
        miss = np.sum((z - axes @ along) ** 2) + np.sum(along**2 / (1 + gains**2))
        count, degrees = len(z), _NOISE_DEGREES
        nats = (degrees + count) / 2 * math.log1p(miss / degrees) + np.log1p(gains**2).sum() / 2
        nats += np.log(deviations / spreads[look.counted]).sum()
        nats += math.lgamma(degrees / 2) - math.lgamma((degrees + count) / 2)
        return min(float(nats) / count + math.log(math.pi * degrees) / 2, RUNAWAY_NATS)


def weigh(
    selected: Scored,
    finalists: Sequence[Finalist],
    searched: Rows,
    units: Sequence[Unit],
    rule: Rule,
) -> tuple[Comparison, ...]:
    """Each unit is predicted from the search's fit alone: none learns constants from another."""
    forecasters = [Forecaster(s, searched) for s in (selected, *(f.scored for f in finalists))]
    losses = np.array([[each.loss(unit) for unit in units] for each in forecasters])
    touching = np.array([unit.follows for unit in units[1:]], dtype=bool)
    return compare([(f.name, f.role) for f in finalists], losses[1:] - losses[0], touching, rule)
