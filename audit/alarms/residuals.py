"""Is what the law leaves over mere noise, and is its process noise really random?

Under a right program the innovations cannot be predicted from anything earlier: not from earlier
innovations, and not from the state that the filter expected.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from discover.audit.alarms.alarm import Alarm, Case, brief
from discover.audit.alarms.causes import likeliest
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.results import Scored
from discover.evaluators.series.errors import series
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.simulate import Simulator

NAME = "residuals"
_LEVEL = 0.006
"""The chance of a false alarm, shared by all channels and tests."""
_LAGS = 20
_FEWEST = 10
_FLOORS = 2.0
"""Residuals within this many noise floors are rounding or solver error, which is never white."""
_AS_GOOD_NATS = 3.0
_SETTLING = 5
_GROSS = 0.3
"""In spreads: a miss that is worth a look at every row, though it is booked as sensor noise."""


@dataclass(frozen=True, order=True)
class _Finding:
    chance: float
    """The p-value."""
    seen: str
    by_state: bool = False


def _correlated(z: Floats, piece: Ints) -> list[_Finding]:
    """Portmanteau tests of lag 1 and of many lags. An uneven variance does not mislead them."""
    scores, sizes = [], []
    for lag in range(1, min(_LAGS, len(z) // 5) + 1):
        products = (z[lag:] * z[:-lag])[piece[lag:] == piece[:-lag]]
        if len(products) < _FEWEST or not products.any():
            break
        scores.append(products.sum() ** 2 / (products @ products))
        sizes.append(products.mean() / np.mean(z * z))
    if not scores:
        return []
    worst = int(np.argmax(scores))
    seen = f"are not white: their correlation at lag {worst + 1} is {sizes[worst]:.2f}"
    return [_Finding(float(chdtrc(n, sum(scores[:n]))), seen) for n in (1, len(scores))]


def _predictable(z: Floats, variables: Floats) -> list[_Finding]:
    """A score test for a polynomial of the variables, of the degree that the rows can afford."""
    if len(z) < _FEWEST:
        return []
    varying = variables[:, np.ptp(variables, axis=0) > 0]
    columns = ((varying - varying.mean(axis=0)) / varying.std(axis=0)).T
    products = [np.ones(len(z))]
    for degree in (1, 2, 3):
        more = list(itertools.combinations_with_replacement(columns, degree))
        if len(products) + len(more) <= min(len(z) / 5, 120):
            products += [np.prod(factors, axis=0) for factors in more]
    if len(products) == 1:
        return []
    # Regressing ones on the products with z is the form that an uneven variance does not mislead.
    design = np.column_stack(products) * z[:, None]
    weights, _, rank, _ = np.linalg.lstsq(design, np.ones(len(z)), rcond=1e-8)
    chance = float(chdtrc(rank, float(np.sum(design @ weights))))
    return [_Finding(chance, "can be predicted from the state and the inputs", by_state=True)]


def _states(scorer: SeriesScorer, scored: Scored) -> tuple[Floats, int]:
    """States whose errors are unrelated to the innovations, once so many values have passed.

    The filter's own errors are part of its innovations, and stand out where runs share an orbit.
    Those of the best free run are not. Only chaos or process noise leaves no such run, and they
    also make the filter forget its start.
    """
    rows, trace, equations = scorer.rows, scorer.trace(scored), scored.equations
    simulator = Simulator(equations, scored.fit.values, scorer.protocol)
    free = simulator.run(rows.pieces, simulator.starts(rows.pieces), precise=False)
    predicted = free.readings[rows.scored_rows, rows.scored_channels]
    misses = rows.values[rows.scored_rows, rows.scored_channels] - predicted
    if np.sum(misses**2 / trace.variances) < 2 * np.sum(trace.innovations**2 / trace.variances):
        return free.states, 0
    return trace.states, _SETTLING


def _findings(scorer: SeriesScorer, scored: Scored) -> list[_Finding]:
    found = []
    rows, protocol, trace = scorer.rows, scorer.protocol, scorer.trace(scored)
    states, settling = _states(scorer, scored)
    for channel, (places, piece) in enumerate(series(rows)):
        misses = trace.innovations[places]
        z, at = misses / np.sqrt(trace.variances[places]), rows.scored_rows[places]
        if len(z) < _FEWEST or np.median(np.abs(misses)) < _FLOORS * protocol.floors[channel]:
            continue
        share = np.sqrt(np.mean(misses**2)) / protocol.scales.spreads[channel]
        name = scorer.dataset.observed[channel].symbol
        subject = f"The residuals of {name} ({100 * share:.2g}% of its spread)"
        variables = np.column_stack([states[at, : len(scored.equations.states)], rows.inputs[at]])
        settled = np.arange(len(z)) - np.searchsorted(piece, piece) >= settling
        findings = _correlated(z, piece) + _predictable(z[settled], variables[settled])
        found += [replace(f, seen=f"{subject} {f.seen}") for f in findings]
    return found


def _all_findings(case: Case) -> list[_Finding]:
    scorer, selected = case.scorer, case.selected
    found = _findings(scorer, selected)
    gross = scorer.unpredicted(selected) > _GROSS**2
    if scorer.protocol.horizon and (selected.equations.stochastic or gross):
        # Between thinned rows a smooth unseen force looks random. From row to row it does not.
        close = SeriesScorer(scorer.language, scorer.dataset, replace(scorer.protocol, horizon=0.0))
        starts = [selected.fit.values]
        refitted = close.score(selected.program, selected.equations, starts, wanted=case.wanted)
        found += _findings(close, refitted) if refitted.fit.values else []
    return found


def residuals(case: Case) -> Alarm:
    found, selected = _all_findings(case), case.selected
    stochastic = selected.equations.stochastic and selected.equations.family != "none"
    standing_in = "Process noise may be standing in for missing physics"
    if clear := [finding for finding in found if finding.chance * len(found) < _LEVEL]:
        worst = min(clear)
        seen = f"{worst.seen} (p = {max(worst.chance, 1e-300):.0e})."
        cause = likeliest(case, by_state=any(finding.by_state for finding in clear))
        return Alarm.raised(NAME, seen + f" {standing_in}." * stochastic, *cause)
    for rival in case.rivals if stochastic else ():
        as_good = rival.fit.data_nats < selected.fit.data_nats + _AS_GOOD_NATS
        if as_good and not rival.equations.forgiving:
            change = brief(case.names.change(rival))
            seen = f"{standing_in}: a longer program without it ({change}) fits as well."
            remedy = "A longer record would tell them apart."
            return Alarm.raised(NAME, seen, "a term too faint to prove", remedy)
    seen = "The residuals look like white noise."
    if not found:
        seen = "The residuals are too few to test, or no larger than the data's rounding."
    random = " The law needs process noise, which looks random; it limits how far ahead it holds."
    return Alarm(NAME, False, seen + random * stochastic)
