"""The two steps of an audit: freeze the finalists, then score them on the sealed data."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from discover.audit.control import affordable, capacity, fit_control
from discover.audit.evidence import Finalist, role_of, weigh, weigh_directly
from discover.audit.ledger import Finalists
from discover.audit.registration import Registration
from discover.audit.seal import Seal
from discover.audit.units import cut_units
from discover.audit.verdict import Audit, Comparison, decide
from discover.evaluators.dataset import Dataset
from discover.evaluators.direct import DirectScorer
from discover.evaluators.preparation.disturbances import DISTURBANCES
from discover.evaluators.preparation.survey import survey
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection, Stretch, pieces, scored_pieces
from discover.evaluators.series.rows import Rows
from discover.grammar.language import Language

_LISTED = 5
_SURVEYED_VALUES = 20


def freeze(
    selected: Scored, text: str, others: Mapping[Scored, str], searched: Dataset,
    protocol: RowSelection, candidates_scored: int,
) -> Finalists:  # fmt: skip
    """`others` holds each opponent with its name. It reads no sealed row."""
    control = None
    if searched.filtered:
        rows = Rows(protocol, scored_pieces(searched, protocol))
        control = fit_control(selected, affordable(searched, rows, selected.equations))
    finalists = tuple((name, role_of(other, selected), other) for other, name in others.items())
    return Finalists(candidates_scored, protocol, text, selected, finalists, control)


def ungoverned(dataset: Dataset, seal: Seal, known: tuple[Stretch, ...]) -> tuple[Stretch, ...]:
    """What the survey leaves out once it sees the sealed rows. No finalist has a say in it.

    Within a searched run, the search has already judged what is a disturbance. The survey may only
    extend one of those into sealed rows, or it could hide just the rows where the law fails.
    """
    if sum(int(piece.seen.sum()) for piece in pieces(dataset)) < _SURVEYED_VALUES:
        return known
    unseen = {run for run, first, end in seal if end - first == len(dataset.runs[run])}
    language = Language(len(dataset.observed), len(dataset.inputs) + len(dataset.context))
    found = (
        s
        for s in survey(language, dataset).stretches
        if s.run in unseen
        or s.reason not in DISTURBANCES
        or any(
            k.restart and k.run == s.run and k.start <= s.end and s.start <= k.end for k in known
        )
    )
    return tuple(sorted({*known, *found}))


def _left_out(dataset: Dataset, seal: Seal, stretches: tuple[Stretch, ...]) -> list[str]:
    sealed = [np.zeros(len(run), dtype=bool) for run in dataset.runs]
    for run, first, end in seal:
        sealed[run][first:end] = True
    notes = []
    for s in stretches:
        times = dataset.runs[s.run].times
        rows = slice(np.searchsorted(times, s.start), np.searchsorted(times, s.end, "right"))
        if count := int(sealed[s.run][rows].sum()):
            sealed[s.run][rows] = False
            notes.append(
                f"left out {count:,} sealed row{'s' * (count > 1)} of run {s.run + 1}, "
                f"t = {s.start:.10g} to {s.end:.10g}: {s.reason}"
            )
    more = len(notes) - _LISTED
    return notes if more < 2 else [*notes[:_LISTED], f"and {more} more such stretches"]


def judge(
    searched: Dataset, direct_scorer: Callable[[], DirectScorer], registration: Registration,
    frozen: Finalists, dataset: Dataset, seal: Seal,
) -> Audit:  # fmt: skip
    """A function of what was registered and frozen, so an audit that crashed ends the same way."""
    rule, protocol, selected = registration.rule, frozen.protocol, frozen.selected
    finalists = [Finalist(*each) for each in frozen.finalists]
    if not dataset.filtered:
        comparisons, count, values = weigh_directly(
            direct_scorer(), selected, finalists, dataset, seal, rule
        )
        return _verdict(registration, frozen, comparisons, count, values, values, ())
    network = f"a neural network of {capacity(selected.equations)[1]} weights"
    if frozen.control:
        finalists.append(Finalist(network, "control", frozen.control))
    stretches = protocol.stretches if registration.holdout else ()
    stretches = ungoverned(dataset, seal, stretches) if dataset.layout == "series" else stretches
    units = cut_units(dataset, seal, replace(protocol, stretches=stretches), rule)
    rows = Rows(protocol, scored_pieces(searched, protocol))
    comparisons = weigh(selected, finalists, rows, units, rule)
    notes = _left_out(dataset, seal, stretches)
    if protocol.horizon:
        notes.append(f"as in the search, one row is scored about every {protocol.horizon:.3g} of t")
    if not frozen.control:
        comparisons += (Comparison(network, "control", None),)
        notes.append("the control could not be fitted, so nothing can be confirmed")
    values, weight = sum(unit.values for unit in units), sum(unit.weight for unit in units)
    return _verdict(registration, frozen, comparisons, len(units), values, weight, tuple(notes))


def _verdict(
    registration: Registration, frozen: Finalists, comparisons: tuple[Comparison, ...], units: int,
    values: int, weight: float, notes: tuple[str, ...],
) -> Audit:  # fmt: skip
    """`weight` is how many values the evidence is worth."""
    rule, lawful = registration.rule, frozen.selected.equations.family != "none"
    tie = rule.tie(weight)
    return Audit(
        decide(comparisons, rule, weight, lawful=lawful), registration, frozen.text, lawful,
        comparisons, units, values, notes, widened=tie * (tie > rule.margin),
    )  # fmt: skip
