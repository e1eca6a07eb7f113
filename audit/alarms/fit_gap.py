"""Whether a network with no structure predicts the searched rows better than the program does."""

from discover.audit.alarms.alarm import Alarm, Case
from discover.audit.alarms.causes import MISSING_TERM, clip, delay
from discover.audit.control import affordable, capacity, fit_control
from discover.audit.registration import MARGIN_NATS
from discover.evaluators.series.scorer import SeriesScorer

NAME = "fit-gap"
_LEAST_NATS = 5.0
"""The evidence of a network is only approximate, so a smaller lead is no lead."""


def fit_gap(case: Case) -> Alarm:
    scorer, selected = case.scorer, case.selected
    rows = affordable(scorer.dataset, scorer.rows, selected.equations)
    if rows is not scorer.rows:
        scorer = SeriesScorer(scorer.language, scorer.dataset, scorer.protocol, rows)
        starts = [selected.fit.values]
        selected = scorer.score(selected.program, selected.equations, starts, wanted=case.wanted)
    control = fit_control(selected, rows, case.wanted) if selected.fit.values else None
    if control is None:
        return Alarm(NAME, False, "no neural network could be fitted to these rows", ran=False)
    network = f"an unstructured network of {capacity(selected.equations)[1]} weights"
    gap_nats = selected.fit.data_nats - control.fit.data_nats
    needed = max(_LEAST_NATS, MARGIN_NATS * rows.count)
    if gap_nats <= 0:
        return Alarm(NAME, False, f"{network} predicts no better than the program")
    lead = f"{gap_nats:.0f} nats ({gap_nats / rows.count:.2g} a sample)"
    if scorer.gain_bound(selected, control) <= needed:
        return Alarm(NAME, False, f"{network} leads by {lead}, which is too little to call")
    cause, remedy = clip(case) or delay(case) or MISSING_TERM
    seen = f"A network with no structure predicts the data better than the law, by {lead}."
    return Alarm.raised(NAME, seen, cause, remedy)
