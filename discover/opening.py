"""The two steps of an audit: freeze the finalists, then score them on the sealed data."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.audit.control import affordable, capacity, fit_control
from discover.audit.evidence import Finalist, role_of, weigh, weigh_directly
from discover.audit.registration import Registration, Rule
from discover.audit.seal import Seal
from discover.audit.units import cut_units
from discover.audit.verdict import Audit, Comparison, decide
from discover.evaluators.dataset import Dataset
from discover.evaluators.preparation.disturbances import DISTURBANCES
from discover.evaluators.preparation.survey import survey
from discover.evaluators.row_selection import RowSelection, Stretch, pieces, scored_pieces
from discover.evaluators.series.rows import Rows
from discover.grammar.errors import DiscoverError
from discover.grammar.language import Language
from discover.grammar.program import Program
from discover.languages import direct_scorer_of
from discover.law import Law
from discover.ledger import Ledger
from discover.present.views import difference
from discover.sealing import file_hash, holdout_registration, search_hash
from discover.search.records import Entry
from discover.store import scored_from_json, scored_json

if TYPE_CHECKING:
    from discover.study import Study

_LISTED = 5
_SURVEYED_VALUES = 20


def sealed_data(study: "Study", registration: Registration) -> tuple[Dataset, Seal]:
    """The registered data and its sealed rows. Refuses if anything differs from its hash."""
    ledger = Ledger(study.store)
    if search_hash(study) != registration.search_sha256:
        raise ledger.changed("the search's data")
    if registration.holdout:
        if holdout_registration(study, registration.rule).data_sha256 != registration.data_sha256:
            raise ledger.changed("the holdout")
        return study.dataset, study.settings.seal
    for file in registration.files:
        # The study holds its own copy, so a file that has only gone away does no harm.
        if Path(file.path).is_file() and file_hash(Path(file.path)) != file.sha256:
            raise DiscoverError(
                f"{file.path} changed after it was registered; restore it, or move it away to "
                "audit the copy in the study"
            )
    dataset = ledger.kept(registration, study.dataset)
    return dataset, tuple((index, 0, len(run)) for index, run in enumerate(dataset.runs))


def _searched(study: "Study", protocol: RowSelection) -> tuple[Dataset, Rows]:
    dataset = study.searched
    return dataset, Rows(protocol, scored_pieces(dataset, protocol))


def freeze(study: "Study", rule: Rule) -> dict[str, Any]:
    """The finalists with their fitted constants, as a JSON document. It reads no sealed row."""
    outcome, law = study.outcome, study.ladder[-1]
    others = [*study.ladder[:-1], *study.rivals[: rule.rivals], *study.unproven]
    lifts: dict[Program, str] = {}
    for gap in outcome.gaps:  # a gap is audited as the selected program against its opponent
        sides = {gap.lifted.program: gap.base, gap.base.program: gap.lifted}
        opponent = sides.get(law.scored.program)
        # Charts are tried on any record that is not fully explained. A failed one is no claim.
        if opponent and (opponent is gap.base or opponent.equations.family != "atlas"):
            others.append(Law(Entry(opponent, 0.0), study))
            sign = "-" * (opponent is gap.lifted)
            lifts[opponent.program] = f"{lifts.get(opponent.program, '')}{sign}{gap.name}: "
    finalists = [
        Finalist(
            lifts.get(other.scored.program, "")
            + ("no law" if other.family == "none" != law.family else difference(law, other)),
            role_of(other.scored, law.scored),
            other.scored,
        )
        for other in {other.scored.program: other for other in others}.values()
    ]
    control = None
    if study.dataset.filtered:
        rows = affordable(*_searched(study, outcome.protocol), law.scored.equations)
        control = fit_control(law.scored, rows)
    return {
        "candidates_scored": outcome.candidates_scored,
        "protocol": outcome.protocol.to_json(),
        "text": law.text,
        "selected": scored_json(law.scored),
        "finalists": [[f.name, f.role, scored_json(f.scored)] for f in finalists],
        "control": control and scored_json(control),
    }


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
    study: "Study", registration: Registration, frozen: Any, dataset: Dataset, seal: Seal
) -> Audit:
    """A function of what was registered and frozen, so an audit that crashed ends the same way."""
    rule, protocol = registration.rule, RowSelection.from_json(frozen["protocol"])
    selected = scored_from_json(frozen["selected"])
    finalists = [
        Finalist(name, role, scored_from_json(tree)) for name, role, tree in frozen["finalists"]
    ]
    if not dataset.filtered:
        comparisons, count, values = weigh_directly(
            direct_scorer_of(study), selected, finalists, dataset, seal, rule
        )
        return _verdict(registration, frozen, comparisons, count, values, values, ())
    network = f"a neural network of {capacity(selected.equations)[1]} weights"
    if frozen["control"]:
        finalists.append(Finalist(network, "control", scored_from_json(frozen["control"])))
    stretches = protocol.stretches if registration.holdout else ()
    stretches = ungoverned(dataset, seal, stretches) if dataset.layout == "series" else stretches
    units = cut_units(dataset, seal, replace(protocol, stretches=stretches), rule)
    comparisons = weigh(selected, finalists, _searched(study, protocol)[1], units, rule)
    notes = _left_out(dataset, seal, stretches)
    if protocol.horizon:
        notes.append(f"as in the search, one row is scored about every {protocol.horizon:.3g} of t")
    if not frozen["control"]:
        comparisons += (Comparison(network, "control", None),)
        notes.append("the control could not be fitted, so nothing can be confirmed")
    values, weight = sum(unit.values for unit in units), sum(unit.weight for unit in units)
    return _verdict(registration, frozen, comparisons, len(units), values, weight, tuple(notes))


def _verdict(
    registration: Registration, frozen: Any, comparisons: tuple[Comparison, ...], units: int,
    values: int, weight: float, notes: tuple[str, ...],
) -> Audit:  # fmt: skip
    """`weight` is how many values the evidence is worth."""
    rule, lawful = registration.rule, frozen["selected"]["equations"]["family"] != "none"
    tie = rule.tie(weight)
    return Audit(
        decide(comparisons, rule, weight, lawful=lawful), registration, frozen["text"], lawful,
        comparisons, units, values, notes, widened=tie * (tie > rule.margin),
    )  # fmt: skip
