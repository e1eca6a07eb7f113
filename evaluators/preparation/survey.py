"""Choose the protocol from the unsealed data: what to leave out, and how far ahead to predict."""

from dataclasses import dataclass, replace

import numpy as np

from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.preparation.disturbances import DISTURBANCES, disturbances
from discover.evaluators.preparation.stretches import rests, spikes, unclipped
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import (
    ROW_LIMIT,
    Piece,
    RowSelection,
    Stretch,
    early_doses,
    pieces,
    scored_pieces,
)
from discover.evaluators.scaling import measure, typical_step, with_doses
from discover.evaluators.series.bank import filter_for, may_be_wide
from discover.evaluators.series.likelihood import fit
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.weak import FINEST
from discover.grammar.edits import everywhere
from discover.grammar.language import Language
from discover.grammar.modules.instrument import process_noise
from discover.grammar.modules.runs import start
from discover.grammar.variables import input_of

_HORIZON = 0.9
"""In time scales: about a seventh of a period."""
_FEWEST_ROWS, _FEWEST_UNRHYTHMIC = 60, 150
_MANY_TIME_SCALES = 30
"""A shorter record that does not swing is one transient, which needs its rows to show its shape."""
_GOVERNED_VARIANCE = 3.0
_NOISE_DRIVEN = 0.1
"""The share of the variance that cannot be predicted one horizon ahead."""
_UNRELATED = 0.1
"""The most for the correlation of neighbouring residuals."""
_AMPLE_ROWS = 500
"""With more rows than this to score, the horizon grows, up to double."""
_DENSE_ROWS = 1000
_BIASED, _NEARLY_WHITE = 3.5, 1.5
"""How far close rows may move a constant, in errors, and what they may leave, in white noises.
Each lab export exceeds one of them, and simulated records mostly neither."""


def survey(language: Language, dataset: Dataset) -> RowSelection:
    """The protocol that a search starts with."""
    stretches = sorted({spike for piece in pieces(dataset) for spike in spikes(piece)})
    left = pieces(dataset, tuple(stretches))
    protocol, swings = measure(left, stretches)

    def leave_out(found: list[Stretch]) -> tuple[list[Piece], RowSelection]:
        remaining = pieces(dataset, (*stretches, *found))
        if not found or sum(int(p.seen.sum()) - 2 for p in remaining) < 12:
            return left, protocol
        stretches.extend(found)
        new = measure(remaining, stretches)[0]
        # A rail is the sensor's, and stays though the stretches that reached it are left out.
        pairs = zip(protocol.scales.rails, new.scales.rails, strict=True)
        rails = tuple(max(pair, key=lambda ends: -ends.count(None)) for pair in pairs)
        return remaining, replace(new, scales=replace(new.scales, rails=rails))

    def resting() -> list[Stretch]:
        return [s for piece in unclipped(left, protocol) for s in rests(piece, protocol)]

    if swings:
        left, protocol = leave_out(resting())
        left, protocol = leave_out(disturbances(language, protocol, unclipped(left, protocol)))
        left, protocol = leave_out(resting())
    step, rows = typical_step(left), sum(int(piece.seen.sum()) for piece in left)
    recurs = step * rows > _MANY_TIME_SCALES * protocol.scales.time
    fewest = _FEWEST_ROWS if swings else _FEWEST_UNRHYTHMIC if recurs else _AMPLE_ROWS
    fewest += 2 * len(left)
    reach = _HORIZON * protocol.scales.time
    reach = float(np.clip(step * rows / _AMPLE_ROWS, reach, 2 * reach))
    if may_be_wide(language.channels):  # a wide system's parts need their neighbours' paths
        reach = FINEST * protocol.scales.time
    horizon = min(reach, step * rows / fewest)
    told = any(term.module == start.name for term in language.knowledge.required)
    if count := len(dataset.inputs):
        led = pieces(dataset, from_start=True)
        protocol = replace(protocol, scales=with_doses(protocol.scales, led, count))
        told = told or bool(early_doses(led, count))
    return replace(protocol, horizon=horizon if horizon > 1.5 * step else 0.0, from_start=told)


def _on_every_row(scorer: SeriesScorer, selected: Scored, stretches: tuple[Stretch, ...]) -> Floats:
    """The residuals of the law, as fitted, with no thinning and only these stretches left out.

    Rows far apart hardly tell process noise from a sensor's, so a noise-driven law's are refitted.
    """
    protocol = replace(scorer.protocol, horizon=0.0, stretches=stretches)
    rows, values = Rows(protocol, scored_pieces(scorer.dataset, protocol)), selected.fit.values
    if (equations := selected.equations).stochastic:
        law = {c.key: values[c.key] for c in equations.law_constants}
        values = {**values, **fit(filter_for(equations.fixing(law), rows), [values]).values}
    seen = filter_for(equations, rows).predict(values)
    if seen.failed_at is not None:
        return np.full(2, np.nan)
    order = np.argsort(rows.scored_channels, kind="stable")
    return np.asarray(seen.innovations[order, 0] / np.sqrt(seen.variances[order, 0]))


def _governed(scorer: SeriesScorer, selected: Scored, stretches: tuple[Stretch, ...]) -> bool:
    return bool(np.mean(_on_every_row(scorer, selected, stretches) ** 2) < _GOVERNED_VARIANCE)


def _is_markov(scorer: SeriesScorer, selected: Scored) -> bool:
    """Whether noise drives the law, and it holds from row to row as it does over the horizon."""
    equations, protocol = selected.equations, scorer.protocol
    if not (equations.stochastic and equations.family != "none" and protocol.horizon):
        return False
    if scorer.unpredicted(selected) < _NOISE_DRIVEN:
        return False
    z = _on_every_row(scorer, selected, scorer.protocol.stretches)
    return all(abs(z[lag:] @ z[:-lag]) < _UNRELATED * (z @ z) for lag in (1, 2, 3))


def _event_by_event(scorer: SeriesScorer) -> RowSelection | None:
    """A count has no sensor to distrust. Its rows need only be about one event apart."""
    protocol, left = scorer.protocol, pieces(scorer.dataset, scorer.protocol.stretches)
    changes = np.concatenate([np.diff(piece.values[piece.seen], axis=0) for piece in left])
    rows = max(1 / max(np.nanmean(changes**2, axis=0).max(), 1e-9), len(changes) / ROW_LIMIT)
    horizon = float(rows * typical_step(left)) if rows > 1.5 else 0.0
    return replace(protocol, horizon=horizon) if horizon < 0.7 * protocol.horizon else None


def refined(scorer: SeriesScorer, selected: Scored) -> RowSelection | None:
    """A protocol that scores more rows, once a law shows that the survey was too careful.

    Thinning guards against sensor errors that are correlated from row to row, and a law that
    leaves only white noise shows that there are none. It may also explain a supposed disturbance.
    And if it needs no input, the gaps in the inputs need not cut the record into short pieces,
    between which a slow loss would go unseen.
    """
    protocol = scorer.protocol
    calm = tuple(s for s in protocol.stretches if s.reason not in DISTURBANCES)
    if selected.equations.counts:
        return _event_by_event(scorer)
    if not (scorer.residuals_are_white(selected) or _is_markov(scorer, selected)):
        return None
    readmit = not selected.equations.stochastic and calm != protocol.stretches
    stretches = calm if readmit and _governed(scorer, selected, calm) else protocol.stretches
    left = pieces(scorer.dataset, stretches)
    step, count = typical_step(left), sum(int(piece.seen.sum()) for piece in left)
    horizon = step * count / ROW_LIMIT if count > 1.5 * ROW_LIMIT else 0.0
    horizon = horizon if horizon < 0.7 * protocol.horizon else protocol.horizon
    inputs = [*map(input_of, range(len(scorer.dataset.inputs)))]
    undriven = not any(map(selected.equations.uses, inputs))
    cut = len(left) > len(pieces(scorer.dataset, stretches, coasts=True)) if inputs else False
    coasts = protocol.coasts or (undriven and cut)
    revised = replace(protocol, horizon=horizon, stretches=stretches, coasts=coasts)
    return None if revised == protocol else revised


def denser(scorer: SeriesScorer, selected: Scored) -> RowSelection | None:
    """A protocol with closer rows, unless they would pull the law's constants aside.

    This is Hausman's test. A sensor's backlash or smoothing biases a fit to close rows, and not one
    to thinned rows. Where both agree and little but white noise is left, thinning wastes evidence.
    """
    protocol, left = scorer.protocol, pieces(scorer.dataset, scorer.protocol.stretches)
    step, count = typical_step(left), sum(int(piece.seen.sum()) for piece in left)
    horizon = step * count / _DENSE_ROWS if count > 1.5 * _DENSE_ROWS else 0.0
    if max(horizon, step) > protocol.horizon / 2 or selected.equations.family == "none":
        return None
    language, values, errors = scorer.language, selected.fit.values, selected.fit.errors
    dense = SeriesScorer(language, scorer.dataset, replace(protocol, horizon=horizon))
    loose = everywhere(language, selected.program, process_noise)
    refitted = dense.score(loose, dense.lower(loose), [values])
    if not (refitted.fit.values and dense.residuals_are_white(refitted, _NEARLY_WHITE)):
        return None
    law = (c.key for c in selected.equations.law_constants)
    agree = all(abs(refitted.fit.values[k] - values[k]) < _BIASED * errors[k] for k in law)
    return dense.protocol if agree else None


@dataclass(frozen=True)
class SeriesPreparation:
    surveyed: bool
    """False where there is no sensor to distrust, as in a table of measured couplings."""

    def every_row(self, dataset: Dataset) -> RowSelection:
        return measure(pieces(dataset))[0]

    def survey(self, scorer: SeriesScorer) -> RowSelection:
        return survey(scorer.language, scorer.dataset) if self.surveyed else scorer.protocol

    def refined(self, scorer: SeriesScorer, selected: Scored) -> RowSelection | None:
        return refined(scorer, selected)

    def when_stalled(self, scorer: SeriesScorer, selected: Scored) -> RowSelection | None:
        return denser(scorer, selected)

    def is_long(self, scorer: SeriesScorer) -> bool:
        return sum(map(len, pieces(scorer.dataset, scorer.protocol.stretches))) > ROW_LIMIT

    def in_full(self, scorer: SeriesScorer, selected: Scored) -> RowSelection | None:
        protocol = scorer.protocol
        horizon = 0.0 if scorer.residuals_are_white(selected) else protocol.horizon
        whole = replace(protocol, horizon=horizon, excerpts=False)
        rows = sum(map(len, scored_pieces(scorer.dataset, whole)))
        return whole if rows > len(scorer.rows.times) else None


SURVEYED, UNSURVEYED = SeriesPreparation(True), SeriesPreparation(False)
