"""How a kind of data is sealed, and how frozen programs are scored on rows they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from discover.audit.control import affordable, capacity, fit_control
from discover.audit.evidence import RUNAWAY_NATS, Finalist, Forecaster, weigh
from discover.audit.holdout import is_imposed
from discover.audit.ledger import Finalists
from discover.audit.registration import Registration
from discover.audit.seal import UNITS, Grain, Seal
from discover.audit.units import Look, cut_units
from discover.audit.verdict import Comparison, Role, compare
from discover.evaluators.dataset import Dataset
from discover.evaluators.direct import DirectScorer, blocks
from discover.evaluators.preparation.disturbances import DISTURBANCES
from discover.evaluators.preparation.survey import survey
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection, Stretch, pieces, scored_pieces
from discover.evaluators.series.rows import Rows
from discover.grammar.language import Language

_LISTED = 5
_SURVEYED_VALUES = 20
Stretches = tuple[Stretch, ...]
Losses = tuple[list[float], int]
"""-log p(a new block | the data so far) under each program, and the number of values."""


@dataclass(frozen=True, eq=False)
class Searched:
    """What the programs were fitted to."""

    dataset: Dataset
    protocol: RowSelection
    scorer: Callable[[], Any]
    """Built only if it is needed: a series is audited without the plug-ins of its modules."""

    @property
    def rows(self) -> Rows:
        return Rows(self.protocol, scored_pieces(self.dataset, self.protocol))


@dataclass(frozen=True)
class Findings:
    comparisons: tuple[Comparison, ...]
    units: int
    values: int
    weight: float
    """How many values the evidence is worth."""
    notes: tuple[str, ...] = ()


class Examiner(Protocol):
    def grain(self, scorer: Any) -> Grain:
        """How finely the data can be cut, given the class of its scorer."""

    def shows(self, dataset: Dataset, name: str) -> bool:
        """Whether an input stays visible in sealed rows."""

    def left_out(self, dataset: Dataset, seal: Seal, known: Stretches) -> Stretches:
        """The stretches that no law governs, once the sealed rows are opened."""

    def control(self, selected: Scored, searched: Searched) -> Scored | None:
        """A program with no law, if one has to be frozen with the finalists."""

    def examine(
        self, searched: Searched, registration: Registration, frozen: Finalists, dataset: Dataset,
        seal: Seal,
    ) -> Findings: ...  # fmt: skip

    def losses(self, searched: Searched, programs: Sequence[Scored], block: Dataset) -> Losses: ...


@dataclass(frozen=True)
class ByBlocks:
    """For a `DirectScorer`, which assesses each block of rows by itself."""

    driven: bool = False
    """Whether the inputs drive the system. Otherwise they say what a row shows, and are sealed."""

    def grain(self, scorer: type[DirectScorer]) -> Grain:
        return Grain(scorer.block_rows, UNITS)

    def shows(self, dataset: Dataset, name: str) -> bool:
        return self.driven

    def left_out(self, dataset: Dataset, seal: Seal, known: Stretches) -> Stretches:
        return known

    def control(self, selected: Scored, searched: Searched) -> None:
        return None

    def examine(
        self, searched: Searched, registration: Registration, frozen: Finalists, dataset: Dataset,
        seal: Seal,
    ) -> Findings:  # fmt: skip
        scorer: DirectScorer = searched.scorer()
        stretches = [dataset.runs[run].take(slice(first, end)) for run, first, end in sorted(seal)]
        runs, follows = blocks(stretches, registration.rule.units, scorer.block_rows)
        sealed = replace(dataset, runs=tuple(runs))
        own = scorer.assess(frozen.selected, sealed)
        used, values = own.values > 0, int(own.values.sum())
        others = [scorer.assess(scored, sealed).nats for _, _, scored in frozen.finalists]
        table = np.array([own.nats, *others, scorer.control(scorer.dataset, sealed)])[:, used]
        losses = np.fmin(table / own.values[used], RUNAWAY_NATS)
        named: list[tuple[str, Role]] = [(name, role) for name, role, _ in frozen.finalists]
        named.append((scorer.control_name, "control"))
        touching = np.array(follows)[used][1:]
        comparisons = compare(named, losses[1:] - losses[0], touching, registration.rule)
        return Findings(comparisons, int(used.sum()), values, values)

    def losses(self, searched: Searched, programs: Sequence[Scored], block: Dataset) -> Losses:
        seen = list(map(searched.scorer().assess, programs, [block] * len(programs)))
        return [float(each.nats.sum()) for each in seen], int(seen[0].values.sum())


@dataclass(frozen=True)
class ByForecasts:
    """For state-space models, which forecast each unit from the rows that lead up to it."""

    surveyed: bool = True
    """Whether a record may hold disturbances, which no law has to explain."""

    def grain(self, scorer: object) -> Grain:
        return Grain()

    def shows(self, dataset: Dataset, name: str) -> bool:
        return is_imposed(dataset, name)

    def left_out(self, dataset: Dataset, seal: Seal, known: Stretches) -> Stretches:
        return _ungoverned(dataset, seal, known) if self.surveyed else known

    def control(self, selected: Scored, searched: Searched) -> Scored | None:
        rows = affordable(searched.dataset, searched.rows, selected.equations)
        return fit_control(selected, rows)

    def examine(
        self, searched: Searched, registration: Registration, frozen: Finalists, dataset: Dataset,
        seal: Seal,
    ) -> Findings:  # fmt: skip
        rule, protocol, selected = registration.rule, searched.protocol, frozen.selected
        finalists = [Finalist(*each) for each in frozen.finalists]
        network = f"a neural network of {capacity(selected.equations)[1]} weights"
        if frozen.control:
            finalists.append(Finalist(network, "control", frozen.control))
        stretches = self.left_out(dataset, seal, protocol.stretches if registration.holdout else ())
        units = cut_units(dataset, seal, replace(protocol, stretches=stretches), rule)
        comparisons = weigh(selected, finalists, searched.rows, units, rule)
        notes = _notes(dataset, seal, stretches)
        if horizon := protocol.horizon:
            notes.append(f"as in the search, one row is scored about every {horizon:.3g} of t")
        if not frozen.control:
            comparisons += (Comparison(network, "control", None),)
            notes.append("the control could not be fitted, so nothing can be confirmed")
        values, weight = sum(unit.values for unit in units), sum(unit.weight for unit in units)
        return Findings(comparisons, len(units), values, weight, tuple(notes))

    def losses(self, searched: Searched, programs: Sequence[Scored], block: Dataset) -> Losses:
        parts = scored_pieces(block, replace(searched.protocol, stretches=()))
        if not parts or not (rows := Rows(searched.protocol, parts)).count:
            return [], 0
        look, old = Look(rows, np.ones(rows.count, dtype=bool)), searched.rows
        return [rows.count * Forecaster(s, old).look_loss(look) for s in programs], rows.count


def _ungoverned(dataset: Dataset, seal: Seal, known: Stretches) -> Stretches:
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


def _notes(dataset: Dataset, seal: Seal, stretches: Stretches) -> list[str]:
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
