"""From each unit's gains to one-sided bounds, and from the bounds to a verdict."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from discover.audit.registration import Printable, Registration, Rule
from discover.evaluators.dataset import Floats, Mask
from discover.serialise.trees import to_tree

Verdict = Literal["confirmed", "refuted", "undecided"]
Role = Literal["simpler", "richer", "control"]
_AMPLE_NATS = 1.0
"""A unit won by more than this a sample, beyond the margin, counts as won by this much."""


@dataclass(frozen=True)
class Comparison:
    """The nats a sample by which the selected program predicts better than one finalist."""

    name: str
    role: Role
    gain: float | None
    """The mean over units. None when there is no unit."""
    lower: float | None = None
    """None, like `upper`, when there are too few units."""
    upper: float | None = None

    def passes(self, tie: float) -> bool:
        needed = 0.0 if self.role == "simpler" else -tie
        return self.lower is not None and self.lower > needed

    def refutes(self, rule: Rule) -> bool:
        return self.upper is not None and self.upper < -rule.margin


def lower_bound(gains: Floats, touching: Mask, alpha: float) -> float:
    """Student's bound on the mean. `touching[i]` says that unit i + 1 directly follows unit i.

    Correlation between touching blocks widens the bound and never narrows it.
    """
    from scipy.special import stdtrit

    count, apart = len(gains), gains - gains.mean()
    variance = float(apart @ apart) / (count * (count - 1))
    # Taking out the mean lowers each product of neighbours by about the mean's own variance.
    shared = float((apart[:-1] * apart[1:] + variance)[touching].sum())
    error = math.sqrt(variance + 2 * max(shared, 0.0) / (count * (count - 1)))
    return float(gains.mean() + stdtrit(count - 1, alpha) * error)


def compare(
    finalists: Sequence[tuple[str, Role]], gains: Floats, touching: Mask, rule: Rule
) -> tuple[Comparison, ...]:
    """`gains` is (finalist, unit).

    Confirming needs every lower bound, so each may use all of alpha. Any one upper bound refutes,
    so they share it. A bound caps only the units that favour its claim, which can only lower the
    mean that it bounds, and keeps one crushing win from drowning nine clear ones in its variance.
    """
    cap, found = _AMPLE_NATS + rule.margin, []
    for (name, role), own in zip(finalists, gains, strict=True):
        bounds = []
        if len(own) >= rule.units:
            bounds.append(lower_bound(np.minimum(own, cap), touching, rule.alpha))
            bounds.append(-lower_bound(np.minimum(-own, cap), touching, rule.alpha / len(gains)))
        found.append(Comparison(name, role, float(own.mean()) if len(own) else None, *bounds))
    return tuple(found)


def decide(
    comparisons: Sequence[Comparison], rule: Rule, values: float = math.inf, *, lawful: bool = True
) -> Verdict:
    """A selected program that is not `lawful` claims nothing, so it can only be refuted.

    `values` is how many the comparisons rest on.
    """
    tie = rule.tie(values)
    if any(comparison.refutes(rule) for comparison in comparisons):
        return "refuted"
    passed = lawful and comparisons and all(c.passes(tie) for c in comparisons)
    return "confirmed" if passed else "undecided"


@dataclass(frozen=True, repr=False)
class Audit(Printable):
    """The record of one opening of sealed data."""

    verdict: Verdict
    registration: Registration
    selected: str
    """The audited program, as `show` printed it."""
    lawful: bool
    comparisons: tuple[Comparison, ...]
    units: int
    values: int
    """How many sealed values were scored."""
    notes: tuple[str, ...] = ()
    digest: str = ""
    widened: float = 0.0
    """What counted as a tie, in nats a sample, if that was more than the rule's margin."""

    @property
    def tie(self) -> float:
        return max(self.widened, self.registration.rule.margin)

    @property
    def reason(self) -> str:
        rule = self.registration.rule
        margin, tie = (f"{nats:.2g} nat a sample" for nats in (rule.margin, self.tie))
        if self.verdict == "confirmed":
            return (
                f"At alpha {rule.alpha:g}, the program beats every simpler finalist, and is within "
                f"{tie} of every richer one and of the unstructured control."
            )
        if self.verdict == "refuted":
            winner = min(self.comparisons, key=lambda c: c.upper or 0.0)
            return (
                f"At alpha {rule.alpha:g}, {_called(winner)} beats the program by more than "
                f"{margin}. Search on, then preregister new data."
            )
        if self.units < rule.units:
            return (
                f"The sealed data gave {self.units} of the {rule.units} units that a verdict "
                f"needs. Preregister {rule.units} new runs, or one with at least "
                f"{rule.units * rule.block_values} scored values."
            )
        if not self.lawful:
            return (
                f"There is no law to confirm, and at alpha {rule.alpha:g} no finalist beats "
                f"having none by {margin}."
            )
        first, *others = (c for c in self.comparisons if not c.passes(self.tie))
        claim = "beats" if first.role == "simpler" else f"is within {tie} of"
        more = f"; {len(others)} more stay{'s' * (len(others) == 1)} open" if others else ""
        return (
            f"At alpha {rule.alpha:g}, the sealed data does not show that the program {claim} "
            f"{_called(first)}{more}. Preregister more runs."
        )

    def _row(self, c: Comparison) -> str:
        rule = self.registration.rule
        result = "refutes" if c.refutes(rule) else "passed" if c.passes(self.tie) else "open"
        numbers = "".join(
            f"{'-' if x is None else f'{x:+.3g}':>11}" for x in (c.gain, c.lower, c.upper)
        )
        return f"{numbers}  {result:<7}  {c.role:<7}  {c.name}"

    @property
    def text(self) -> str:
        lines = [f"Audit: {self.verdict}", *(f"  {line}" for line in self.selected.splitlines())]
        lines += textwrap.wrap(self.reason, 96, initial_indent="  ", subsequent_indent="  ")
        lines += [
            "",
            "Nats a sample gained over each finalist, with one-sided bounds",
            f"{'gain':>11}{'at least':>11}{'at most':>11}",
            *map(self._row, self.comparisons),
            "",
            f"Sealed: {self.registration.data}; {self.values:,} values scored "
            f"in {self.units} unit{'s' * (self.units != 1)}",
            *(f"  {note}" for note in self.notes),
            f"Registration: {self.registration.digest}",
            f"Record: {self.digest}",
        ]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {**to_tree(self), "reason": self.reason}


def _called(comparison: Comparison) -> str:
    if comparison.role == "control":
        return "the unstructured control"
    return f"the {comparison.role} finalist ({comparison.name})"
