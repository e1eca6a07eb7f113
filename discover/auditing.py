"""What an audit needs from outside itself: new data read, and its finalists named.

Showing a study or a finished audit must not wait for pandas or numba, so those load late.
"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from discover.audit.custody import Custody
from discover.audit.ledger import Finalists
from discover.audit.registration import Registration, Rule
from discover.audit.seal import Seal
from discover.audit.verdict import Audit, decide
from discover.dispatch import domain_of, read_more, searched_of
from discover.evaluators.dataset import Dataset
from discover.evaluators.results import Scored
from discover.grammar.program import Program
from discover.present.fitted import FittedLaw
from discover.present.views import difference
from discover.result import Result

if TYPE_CHECKING:
    from discover.extend.extensions import Spec
    from discover.reading import Source


def as_list(data: object) -> list[Any]:
    """No source, one or several, as a list."""
    return list(data) if isinstance(data, list | tuple) else [] if data is None else [data]


def labels(sources: Sequence[object], otherwise: str) -> list[str]:
    return [
        str(source) if isinstance(source, str | os.PathLike) else f"{otherwise} {number}"
        for number, source in enumerate(sources, 1)
    ]


def read_fresh(
    result: Result, sources: "Sequence[Source | Dataset]", seen: Sequence[tuple[str, Dataset]],
    plugins: "Sequence[Spec]", time_format: str | None, *, whole: bool,
) -> Dataset:  # fmt: skip
    """The sources, read as the study's data was. See `fresh_runs`."""
    from discover.audit.repeats.fresh import fresh_runs

    read = partial(read_more, result, plugins=plugins, time_format=time_format, errors=True)
    tables = (source if isinstance(source, Dataset) else read(source) for source in sources)
    names = labels(sources, "audit table" if whole else "new table")
    return fresh_runs(result.dataset, zip(names, tables, strict=True), seen, whole=whole)


def _custody(result: Result) -> Custody:
    settings = result.settings
    return Custody(
        result.ledger, result.dataset, result.added_runs, settings.seal, settings.known_inputs,
        settings.unsealed_because,
    )  # fmt: skip


def preregister(
    result: Result, sources: "Sequence[Source | Dataset]", rule: Rule, plugins: "Sequence[Spec]",
    time_format: str | None = None,
) -> Registration:  # fmt: skip
    def intake(opened: Sequence[Dataset]) -> tuple[Dataset, list[Path]]:
        seen = [("data that an earlier audit opened", dataset) for dataset in opened]
        paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
        data = read_fresh(result, sources, seen, plugins, time_format, whole=True)
        return data, [p for p in paths if p.is_file()]

    return _custody(result).register(rule, intake if sources else None)


def _opponents(law: FittedLaw, rule: Rule) -> dict[Scored, str]:
    """The finalists beside the selected law, each with its name."""
    outcome, program = law.result.outcome, law.scored.program
    entries = (*outcome.ladder[:-1], *outcome.rivals[: rule.rivals], *outcome.unproven)
    others = {entry.scored.program: entry.scored for entry in entries}
    lifts: dict[Program, str] = {}
    for gap in outcome.gaps:  # a gap is audited as the selected program against its opponent
        opponent = {gap.lifted.program: gap.base, gap.base.program: gap.lifted}.get(program)
        # Charts are tried on any record that is not fully explained. A failed one is no claim.
        if opponent and (opponent is gap.base or opponent.equations.family != "atlas"):
            others[opponent.program] = opponent
            sign = "-" * (opponent is gap.lifted)
            lifts[opponent.program] = f"{lifts.get(opponent.program, '')}{sign}{gap.name}: "
    return {
        other.scored: lifts.get(other.scored.program, "")
        + ("no law" if other.family == "none" != law.family else difference(law, other))
        for other in (FittedLaw.of(scored, law.result) for scored in others.values())
    }


def audit(result: Result, plugins: "Sequence[Spec]" = ()) -> Audit:
    def freeze(rule: Rule) -> Finalists:
        """It reads no sealed row."""
        from discover.audit.evidence import role_of

        outcome, examiner = result.outcome, domain_of(result.dataset.layout, plugins).examiner
        law = FittedLaw(outcome.ladder[-1], result)
        others = _opponents(law, rule).items()
        return Finalists(
            outcome.candidates_scored, outcome.protocol, law.text, law.scored,
            tuple((name, role_of(other, law.scored), other) for other, name in others),
            examiner.control(law.scored, searched_of(result, outcome.protocol, plugins)),
        )  # fmt: skip

    def judge(registration: Registration, frozen: Finalists, data: Dataset, seal: Seal) -> Audit:
        """A function of what was registered and frozen, so an audit that crashed ends alike."""
        examiner, rule = domain_of(data.layout, plugins).examiner, registration.rule
        searched = searched_of(result, frozen.protocol, plugins)
        found = examiner.examine(searched, registration, frozen, data, seal)
        lawful, tie = frozen.selected.equations.family != "none", rule.tie(found.weight)
        return Audit(
            decide(found.comparisons, rule, found.weight, lawful=lawful), registration, frozen.text,
            lawful, found.comparisons, found.units, found.values, found.notes,
            widened=tie * (tie > rule.margin),
        )  # fmt: skip

    return _custody(result).audit(freeze, judge)
