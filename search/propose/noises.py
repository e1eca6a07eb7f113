"""What another kind of sensor noise would gain, from a law's own misses and without a fit."""

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.modules.instrument import SENSOR_NOISES
from discover.grammar.program import Program
from discover.search.policy import POLICY

_BINS, _FEWEST = 24, 200
_SHARES = np.append(0, np.geomspace(0.01, 10, 61))
"""Of the present noise's variance, that each kind may take."""
_WORTH_NATS = 2.0
"""Far less than a second kind of noise costs."""


def _losses(scorer: SeriesScorer, parent: Scored, channel: int) -> Floats:
    """For each share of absolute and of proportional noise. Values of like size are pooled."""
    rows, trace, own = scorer.rows, scorer.trace(parent), scorer.rows.scored_channels == channel
    misses, sensor = trace.innovations[own], parent.equations.observe[channel]
    means = rows.values[rows.scored_rows[own], channel] - misses
    noise = sensor.variance(parent.equations.at(parent.fit.values), means)
    rest = np.maximum(trace.variances[own] - noise, 0)
    bins = np.argsort(np.argsort(means**2)) * _BINS // len(means)
    counts = np.bincount(bins)
    squares, rest, powers = (np.bincount(bins, x) / counts for x in (misses**2, rest, means**2))
    absolute, relative = _SHARES * noise.mean(), _SHARES * noise.mean() / np.mean(means**2)
    variances = rest + absolute[:, None, None] + relative[:, None] * powers
    nats = (squares / variances + np.log(variances)) @ counts / 2
    return np.where(np.isnan(nats), np.inf, nats)


class NoiseTest:
    def __init__(self, scorer: SeriesScorer, parent: Scored) -> None:
        """It knows only plain sensors, on enough values that a law leaves white."""
        self._parent, self._losses = parent.program, list[Floats]()
        language, channels = scorer.language, range(scorer.language.channels)
        others = parent.program.edited(drop=parent.program.using(*SENSOR_NOISES)).terms
        flawed = any(language[term].flaw or language[term].is_sensor_noise for term in others)
        flawed |= parent.equations.counts
        ample = np.bincount(scorer.rows.scored_channels, minlength=len(channels)).min() >= _FEWEST
        if ample and not flawed and scorer.residuals_are_white(parent):
            self._losses = [_losses(scorer, parent, channel) for channel in channels]

    def _nats(self, program: Program) -> float:
        def reach(channel: int) -> tuple[slice, ...]:
            has = (module.at(channel) in program.terms for module in SENSOR_NOISES)
            return tuple(slice(None if own else 1) for own in has)

        return sum(float(own[reach(channel)].min()) for channel, own in enumerate(self._losses))

    def rules_out(self, child: Program) -> bool:
        """Whether it differs from the parent only in its sensors' noise, and cannot come near."""
        parent = self._parent
        old, new = parent.using(*SENSOR_NOISES), child.using(*SENSOR_NOISES)
        if not self._losses or parent.edited(drop=old) != child.edited(drop=new):
            return False
        gain = self._nats(parent) - self._nats(child)
        return gain < (_WORTH_NATS if len(new) > len(old) else -POLICY.tested_nats)
