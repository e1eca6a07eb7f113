"""Gaps, parts, symmetries and past experiments, as `show` and `report` give them."""

from typing import Any

from discover.audit.alarms.review_records import Symmetry
from discover.evaluators.results import Gap
from discover.present.fitted import FittedLaw
from discover.present.printing import columns, wrapped
from discover.result import Result, Step

HIDDEN_BREAKING = "The law leans on process noise, which may hide a force that breaks these."


def gap_json(result: Result, gap: Gap) -> dict[str, Any]:
    lifted, base = (FittedLaw.of(scored, result).text for scored in (gap.lifted, gap.base))
    numbers = {"nats": gap.nats, "lower_nats": gap.lower_nats}
    return {"name": gap.name, "meaning": gap.meaning, **numbers, "lifted": lifted, "base": base}


def symmetry_text(symmetry: Symmetry) -> str:
    s = symmetry
    text = f"{s.name}: {s.generator}. Residuals: equivariance {s.equivariance:.1g}, "
    text += f"cocycle {s.cocycle:.1g}"
    if s.paired_nats is not None:
        text += f"; data mapped to another observer cost {s.paired_nats:+.2g} nat a value"
    if s.conserved:
        text += f". Conserved: {s.conserved}, {s.formula}"
        text += f", with a drift of {100 * s.drift:.2g}% on the data" if s.drift is not None else ""
    return text + "."


def findings(result: Result) -> list[str]:
    lines, review = [], result.review
    if gaps := result.outcome.gaps:
        rows = [(g.name, f"{g.nats:+.1f}", f"{g.lower_nats:+.1f}", g.meaning) for g in gaps]
        lines += ["", "Gaps", *columns([("", "nats", "at least", ""), *rows], (1, 2))]
    if review and review.parts:
        table = [
            ("no fit" if part.gain_nats is None else f"{part.gain_nats:.1f}", part.kind, part.name)
            for part in review.parts
        ]
        lines += ["", "Parts", *columns([("nats lost without", "", ""), *table], (0,))]
    if review and review.symmetries:
        lines += ["", "Symmetries"]
        lines += [line for each in review.symmetries for line in wrapped(symmetry_text(each))]
        lines += wrapped(HIDDEN_BREAKING) * result.entry().scored.equations.stochastic
    return lines


def history(result: Result) -> list[str]:
    """The experiments of an exploration, or else the last block that was added."""
    if explored := result.explored:
        steps = (f"{n}. {Step(**step).text}" for n, step in enumerate(explored["steps"]))
        lines = [line for step in steps for line in wrapped(step)]
        return ["", "Experiments", *lines, f"  The exploration ended: {explored['ending']}."]
    for block in result.blocks[-1:]:
        rows = [(f"{rival['gain_nats']:+.1f}", rival["change"]) for rival in block["rivals"]]
        said = f"Last added: {block['rows']:,} rows, predicted before they were fitted"
        header = ("nats gained", "over the program that was selected then, by")
        return ["", said, *(columns([header, *rows], (0,)) if rows else ())]
    return []
