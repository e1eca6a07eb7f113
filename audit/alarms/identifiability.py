"""Do the data fix each constant? The Fisher information names suspects, and profiles try them."""

import math
from collections.abc import Iterator, Mapping

from discover.audit.alarms.alarm import NARROW_RANGE, Alarm, Case, listed
from discover.audit.alarms.excitation.coverage import coverage
from discover.audit.alarms.excitation.feedback import feedback
from discover.audit.alarms.excitation.idle_inputs import idle_inputs
from discover.audit.alarms.excitation.twins import twins
from discover.audit.alarms.motion import moving_constants
from discover.evaluators.results import Scored
from discover.evaluators.series.bank import Filter, filter_for
from discover.evaluators.series.errors import Spread, spread
from discover.evaluators.series.likelihood import fit
from discover.grammar.constants import Constant, Support

NAME = "identifiability"
_SUSPECT = 0.15
"""An error of this share of a constant's yardstick earns it a profile."""
_MOVE = 0.5
"""The data should rule out a move by this share of the yardstick, either way."""
_RULED_OUT_NATS = 1.92
_CARRIED = 0.1
_MOST_PROFILES = 6


def _yardsticks(scored: Scored) -> dict[str, float]:
    """What each constant's error is compared with: its value, unless zero is a natural one."""
    constants, values = moving_constants(scored.equations), scored.fit.values

    def yardstick(c: Constant) -> float:
        if c.linear:  # the cosine part of a drive may vanish if its sine part does not
            term = c.term
            own = (o.key for o in constants if o.linear and o.term == term)
            return math.hypot(*(values[key] for key in own)) or c.size
        return (
            values[c.key]
            if c.domain is Support.POSITIVE
            else max(c.size, abs(values[c.key] - c.centre))
        )

    return {constant.key: yardstick(constant) for constant in constants}


def _profile(case: Case, constant: Constant, move: float, nats: float) -> Mapping[str, float]:
    """The other constants that make up for the move within `nats`. Empty if none do."""
    selected, rows = case.selected, case.scorer.rows
    values = selected.fit.values
    for share in (0.1, 0.4, 1.0):  # in steps, to stay in a curved valley
        value = selected.fit.values[constant.key] + share * move
        kalman = filter_for(selected.equations.fixing({constant.key: value}), rows)
        values = fit(kalman, [values], wanted=case.wanted).values
        if not values or kalman.predict(values).nats > nats:
            return {}
    return values


def _loose(case: Case, kalman: Filter, uncertainty: Spread) -> Iterator[str]:
    selected, names = case.selected, case.names
    values, yardsticks = selected.fit.values, _yardsticks(selected)
    doubt = {key: uncertainty.unaided[key] / size for key, size in yardsticks.items()}
    suspects = [c for c in moving_constants(selected.equations) if doubt[c.key] > _SUSPECT]
    least, named = kalman.predict(values).nats, set[str]()
    for constant in sorted(suspects, key=lambda c: -doubt[c.key])[:_MOST_PROFILES]:
        key = constant.key
        if key in named:
            continue
        nats = least + _RULED_OUT_NATS * uncertainty.inflation[key]
        for move in (_MOVE * yardsticks[key], -_MOVE * yardsticks[key]):
            if not (others := _profile(case, constant, move, nats)):
                continue
            partners = [
                other
                for other, size in yardsticks.items()
                if other != key and abs(others[other] - values[other]) > _CARRIED * size
            ]
            named.update(partners)
            name = names.constant(key)
            seen = f"{name} = {values[key] + move:.3g} fits as well as {values[key]:.3g}"
            if partners:
                group = listed([names.constant(each) for each in (key, *partners)])
                yield (
                    f"{group} only appear together: {seen}, with the rest adjusted. Do not quote "
                    "them singly; record a wider range, or an input that moves them apart."
                )
            else:
                yield f"The data barely excite {name}: {seen}. Record a wider range, or for longer."
            break


def _signs(case: Case) -> Iterator[str]:
    for setting, sign in sorted({(t.setting, t.sign) for t in twins(case.scorer, case.selected)}):
        name = case.names.variable(setting)
        unseen = "negative" if sign > 0 else "positive"
        yield (
            f"{name} is never {unseen} in the data, so laws in {name} and in |{name}| fit alike "
            f"and both are candidates. Record a run with {name} {unseen}, if it can be."
        )


def identifiability(case: Case) -> Alarm:
    selected = case.selected
    if selected.equations.family == "none":
        return Alarm(NAME, False, "There is no law whose constants could be checked.")
    kalman = filter_for(selected.equations, case.scorer.rows)
    uncertainty = spread(kalman, selected.fit.values, case.wanted)
    causes = {
        "a setting that never changes sign": _signs(case),
        "feedback": feedback(case),
        "an input that varies too little, or in one rhythm": idle_inputs(case),
        "more constants than this range can fix": _loose(case, kalman, uncertainty),
        NARROW_RANGE: coverage(case),
    }
    found = [(cause, finding) for cause, findings in causes.items() for finding in findings]
    if not found:
        return Alarm(NAME, False, "The data fix the law and every constant in it.")
    (cause, first), message = found[0], " ".join(finding for _, finding in found)
    return Alarm(NAME, True, message, cause=cause, remedy=first.rpartition(". ")[2])
