"""A second opinion on the selection: does BIC agree, and is the lead large enough to call?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, brief
from discover.audit.alarms.candidates import is_contender
from discover.audit.alarms.motion import same_law
from discover.audit.alarms.review_records import SLIGHT, BicRow
from discover.audit.alarms.trips import Trips
from discover.evaluators.fit import Abandoned
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import filter_for
from discover.grammar.module import Kind
from discover.grammar.program import Term

NAME = "BIC"
GROWS = "an effect that the law leaves out, and that grows beyond the data"
"""A finding with this cause is never a mere remark."""
_COMPARED = 24
_SHOWN = 6
_CALLED_NATS = 3.0
"""A lead of 20 to 1."""
_STRONG = 6.0
"""The same odds on the scale of BIC."""


@dataclass(frozen=True, eq=False)
class _Rival:
    scored: Scored
    delta_bic: float
    delta_nats: float
    richer: bool


def law_of(case: Case, scored: Scored) -> object:
    """What sets a law apart. Its noises and the way its inputs are interpolated do not."""
    if scored.equations.family == "none":
        return None
    language = case.scorer.language

    def moves(term: Term) -> bool:
        owned = any(c.term == str(term) for c in scored.equations.constants)
        return owned and language[term].kind is not Kind.NOISE

    return scored.program.slots, tuple(filter(moves, scored.program.terms))


def _bic(case: Case, scored: Scored) -> float:
    if not case.wanted():
        raise Abandoned
    rows, equations = case.scorer.rows, scored.equations
    misfit = filter_for(equations, rows).predict(scored.fit.values).settled_nats
    return 2 * misfit + len(equations.constants) * math.log(rows.count)


def _rivals(case: Case) -> list[_Rival]:
    """The shortest spelling of each of the best other laws."""
    selected, found = case.selected, []
    own, laws = _bic(case, selected), {law_of(case, selected)}
    for rival in case.rivals:
        if len(laws) > _COMPARED:
            break
        if (law := law_of(case, rival)) not in laws:
            laws.add(law)
            delta = _bic(case, rival) - own
            richer = len(rival.equations.constants) > len(selected.equations.constants)
            if math.isfinite(delta):
                found.append(_Rival(rival, delta, rival.total_nats - selected.total_nats, richer))
    return found


def _verdict(case: Case, rivals: Sequence[_Rival]) -> tuple[_Rival | None, str]:
    """The rival that the alarm is about, if any, and the message."""
    # BIC does not pay for the search: the best of m needless terms gains about 2 ln m by luck.
    luck = 2 * math.log(max(sum(rival.richer for rival in rivals), 1))

    def distinct(rival: _Rival) -> bool:
        return not same_law(case.scorer, case.selected, rival.scored)

    for rival in sorted(rivals, key=lambda rival: rival.delta_bic):
        if rival.delta_bic < -_STRONG - luck * rival.richer and distinct(rival):
            change = brief(case.names.change(rival.scored))
            return rival, f"BIC prefers another law ({change}) by {-rival.delta_bic:.1f}."
    for rival in rivals:
        # A law can never lead far ahead of itself plus a small term.
        if rival.delta_nats < (0 if rival.richer else _CALLED_NATS) and distinct(rival):
            change, lead = brief(case.names.change(rival.scored)), rival.delta_nats
            seen = (
                f"Another law ({change}) scores {-lead:.1f} nats better, but its gain is not proven"
                if lead < 0
                else f"The lead over another law ({change}) is {lead:.1f} nats, too small to call"
            )
            return rival, f"{seen}."
    if not rivals:
        return None, "No other law was scored, so there is nothing to compare."
    return None, f"Neither BIC nor the score clearly favours any of the next {len(rivals)} laws."


def _raised(case: Case, rival: _Rival, seen: str) -> Alarm:
    real = rival.delta_bic < -_STRONG and rival.delta_nats < -_CALLED_NATS
    if real and law_of(case, case.selected) and is_contender(case, rival.scored):
        apart = (trips := Trips(case)).apart(rival.scored)
        if (distance := math.sqrt(np.mean(apart**2))) >= SLIGHT:
            seen += (
                f" A little beyond the data they differ by {min(distance, 1):.0%} of the spread."
            )
            return Alarm.raised(NAME, seen, GROWS, f"Measure {trips.place(int(apart.argmax()))}.")
    cause = "an effect that the law leaves out" if rival.richer else NARROW_RANGE
    remedy = "Record a wider range or other inputs; `discover suggest` says where the two differ."
    return Alarm.raised(NAME, seen, cause, remedy)


def bic(case: Case) -> tuple[Alarm, tuple[BicRow, ...]]:
    """The alarm and the ΔBIC table."""
    rivals = _rivals(case)
    named, message = _verdict(case, rivals)
    shown = sorted(rivals, key=lambda rival: (rival is not named, rival.delta_bic))[:_SHOWN]
    rows = [BicRow(case.selected.program, "", len(case.selected.equations.constants), 0.0, 0.0)]
    for rival in sorted(shown, key=lambda rival: rival.delta_bic):
        scored, deltas = rival.scored, (rival.delta_bic, rival.delta_nats)
        count = len(scored.equations.constants)
        rows.append(BicRow(scored.program, case.names.change(scored), count, *deltas))
    return _raised(case, named, message) if named else Alarm(NAME, False, message), tuple(rows)
