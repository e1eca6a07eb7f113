"""Whether a law will hold on new data like its own, and a little beyond."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, brief
from discover.audit.alarms.review_records import MISFITS, SLIGHT, Review
from discover.audit.verdict import Audit
from discover.present.fitted import FittedLaw, ranked
from discover.result import Result

Level = Literal["high", "medium", "low"]
_GROSS = 0.3
"""In spreads of the data: a forecast that is off by more is of little use."""
_FEWEST_ROWS, _ROWS_PER_CONSTANT = 20, 4
"""With fewer, the checks would pass almost any law."""
_CALLED_NATS = 3.0
_LEEWAY = 0.03
"""In spreads. At one deviation of this, a formula stays within 5% nine times in ten."""
_ALIKE = 0.01
"""In spreads. Formulas that agree within this make one forecast. Set on blind tables."""
_LONG_NATS, _BENDING = 45.0, 3
"""A longer formula with this many constants, not all of them coefficients, can mimic most laws."""
_BESIDE_THE_POINT = ("stability", "second law")
"""These speak of the far future and of the energy's source, and fire on right laws too."""


@dataclass(frozen=True)
class Doubt:
    level: Level
    reason: str
    remedy: str = ""


@dataclass(frozen=True)
class Trust:
    level: Level
    reasons: tuple[str, ...]
    """The weightiest first."""
    remedy: str = ""
    """What would raise it."""


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "less than 1%"


def _miss(law: FittedLaw) -> float:
    """Of the free runs, in spreads. NaN for a law that has none."""
    review = law.result.review
    return review.outlook.miss if review and review.outlook else math.sqrt(abs(1 - law.free_run_r2))


def weightiest(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Those that fired. BIC only compares laws, so it says the least about a cause."""
    fired = (alarm for alarm in alarms if alarm.fired)
    return sorted(fired, key=lambda alarm: (alarm.name in _BESIDE_THE_POINT, alarm.name == "BIC"))


def _from_alarms(law: FittedLaw, review: Review) -> Iterator[Doubt]:
    miss, several = _miss(law), len(law.scored.equations.states) > 1
    for alarm in weightiest(review.alarms):
        if alarm.name in MISFITS:
            misses = f", and its forecasts miss by {_percent(min(miss, 1))} of the spread"
            reason = f"it leaves a pattern in the data ({alarm.name})" + misses * (miss >= SLIGHT)
            yield Doubt("medium" if miss < _GROSS else "low", reason, alarm.remedy)
        elif alarm.name == "BIC" or alarm.cause == NARROW_RANGE:
            yield Doubt("medium", "another law fits as well or better", alarm.remedy)
        elif alarm.name == "stability" and several:  # perhaps in a direction that no run took
            yield Doubt("medium", "it runs away beyond the data", alarm.remedy)
        elif alarm.name not in _BESIDE_THE_POINT:
            reason = f"the data do not fix all of it ({alarm.cause or alarm.name})"
            yield Doubt("medium", reason, alarm.remedy)
    if law.scored.equations.drifts and not law.scored.equations.stochastic and miss >= SLIGHT:
        reason = f"it puts a miss of {_percent(min(miss, 1))} of the spread down to the sensor"
        yield Doubt("medium" if miss < _GROSS else "low", reason, "Record the sensor at rest.")
    if skipped := [a.name for a in review.alarms if not (a.ran or a.name in _BESIDE_THE_POINT)]:
        yield Doubt("medium", f"some checks did not run ({', '.join(skipped)})")


def _from_rivals(law: FittedLaw, review: Review) -> Iterator[Doubt]:
    alike = review.outlook and review.outlook.doubt < _ALIKE
    for alarm in review.alarms if law.family == "formula" and not alike else ():
        if alarm.remark and alarm.cause == NARROW_RANGE:
            yield Doubt("medium", "another formula fits as well, and predicts alike", alarm.remedy)
    if outlook := review.outlook:
        if outlook.leeway > _LEEWAY and outlook.doubt < SLIGHT:
            by = f"by {_percent(min(outlook.leeway, 1))} of the spread a little beyond them"
            yield Doubt("medium", f"the rows leave room for a correction {by}", "Record more rows.")
        if outlook.doubt >= SLIGHT:
            level: Level = "medium" if outlook.doubt < _GROSS else "low"
            who = "laws that fit as well differ" if outlook.rival else "its constants leave it open"
            by = f"by {_percent(min(outlook.doubt, 1))} of the spread"
            remedy = f"Measure {outlook.where}." if outlook.rival else "Measure over a wider range."
            yield Doubt(level, f"a little beyond the data, {who} {by}", remedy)
        return
    own, *others = review.candidates.members
    for other in others:
        plainer = len(other.program.terms) <= len(own.program.terms)
        if other.nats - own.nats < _CALLED_NATS * plainer:
            reason = f"another law ({brief(other.change)}) fits as well"
            yield Doubt("medium", reason, "Measure over a wider range.")
            return


def refutation(audit: Audit) -> float:
    """How many times smaller the winner's misses were. A nat a sample is a factor of e."""
    rule = audit.registration.rule
    return math.exp(min(max(-(c.gain or 0) for c in audit.comparisons if c.refutes(rule)), 20))


def _from_audit(law: FittedLaw) -> Iterator[Doubt]:
    standing = law.result.standing
    if standing and standing.audit and standing.covered and standing.verdict == "refuted":
        factor = refutation(standing.audit)
        if not (miss := _miss(law) * math.sqrt(factor)) < SLIGHT:
            level: Level = "medium" if miss < _GROSS else "low"
            yield Doubt(level, "another program predicted the sealed data better")


def _doubts(law: FittedLaw) -> Iterator[Doubt]:
    result, review = law.result, law.result.review
    if law.family == "none":
        remedy = "Check each column's role with `discover peek`."
        if result.dataset.rows < _FEWEST_ROWS:
            remedy = "Record more rows, or state a law to fit with --require."
        yield Doubt("low", "no law was found", remedy)
        return
    if law.free_run_r2 == -math.inf and math.isnan(law.forecast_horizon):
        yield Doubt("low", "its free run diverges within the data")
    if not review:
        yield Doubt("medium", "the checks have not run", "`discover resume` runs them.")
    else:
        yield from _from_rivals(law, review)
        yield from _from_alarms(law, review)
    yield from _from_audit(law)
    count, dataset = len(law.parameters), result.dataset
    rows, plain = result.outcome.rows_scored, not any(c.shape for c in dataset.observed)
    if plain and rows * len(dataset.observed) < max(_FEWEST_ROWS, _ROWS_PER_CONSTANT * count):
        yield Doubt("medium", f"{rows} rows are too few to test it", "Record more rows.")
    linear = [c.linear for c in law.scored.equations.law_constants]
    bends = len(linear) >= _BENDING and not all(linear)
    if law.family == "formula" and law.scored.structure_nats > _LONG_NATS and bends:
        yield Doubt(
            "medium", "it is long, and may only approximate a law", "Measure over a wider range."
        )
    open_ended = review and any(alarm.remark for alarm in review.alarms)
    if result.status != "converged" and (open_ended or (law.family == "formula" and bends)):
        yield Doubt("medium", "the search stopped before it had explained all that it could")


def trust(result: Result) -> Trust:
    """Of the selected law."""
    law = ranked(result)
    if doubts := sorted(_doubts(law), key=lambda doubt: doubt.level != "low"):
        reasons = tuple(dict.fromkeys(doubt.reason for doubt in doubts))
        return Trust(doubts[0].level, reasons, next((d.remedy for d in doubts if d.remedy), ""))
    review = result.review
    assert review
    flawed = any(alarm.remark and alarm.name in MISFITS for alarm in review.alarms)
    flawed |= bool(result.standing and result.standing.verdict == "refuted")
    only = "only " * ((miss := _miss(law)) >= 0.01)
    found = [
        f"it is not exact, but misses the data by {only}{_percent(miss)} of their spread"
        if flawed
        else "no check finds a flaw"
    ]
    found.append(
        "its close rivals agree with it a little beyond the data"
        if review.outlook
        else "no other law fits as well"
    )
    if result.standing and result.standing.covered and result.standing.verdict == "confirmed":
        found.append("the audit confirmed it")
    return Trust("high", tuple(found))


def verdict_text(result: Result) -> str:
    """What the audit's verdict on the selected law does not say. Empty if it needs no gloss."""
    standing, law = result.standing, ranked(result)
    if not (standing and standing.audit and standing.covered):
        return ""
    unfixed = [a for a in result.alarms if a.fired and a.name == "identifiability"]
    if standing.verdict == "confirmed" and unfixed:
        return (
            "That holds only for rows like the searched ones, and they do not fix all of the law "
            f"({unfixed[0].cause})."
        )
    if standing.verdict != "refuted":
        return ""
    smaller = 1 - 1 / refutation(standing.audit)
    text = "The law is not the whole truth: on the sealed rows another program misses by about "
    text += f"{min(smaller, 0.99):.0%} less"
    if law.family == "none" or not law.free_run_r2 > 1 - _GROSS**2:
        return f"{text}."
    r2 = math.floor(law.free_run_r2 * 1e4) / 1e4
    return f"{text}. It is still a close approximation, with R² {r2:.4f} on the searched rows."
