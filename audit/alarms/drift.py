"""Does a constant change along the record? One program is fitted to two parts of the data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from discover.audit.alarms.alarm import Alarm, Case
from discover.audit.alarms.motion import moving_constants
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import Piece, RowSelection
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.errors import spread
from discover.evaluators.series.likelihood import fit
from discover.evaluators.series.rows import Rows

NAME = "drift"
_LEVEL = 0.004
_SPARE_VALUES = 8
"""A part must hold this many more values than there are constants."""


@dataclass(frozen=True)
class Shift:
    """One constant in the two parts."""

    key: str
    values: tuple[float, float]
    error: float
    """Of the difference, allowing for correlated residuals."""
    chance: float
    """The two-sided p-value of so large a difference."""


def split_test(
    scored: Scored,
    protocol: RowSelection,
    parts: tuple[Sequence[Piece], Sequence[Piece]],
    wanted: Callable[[], bool] = lambda: True,
) -> list[Shift]:
    """How each constant of the law differs between any two parts, the clearest difference first.

    Empty if a part is too small to fit. A difference counts only as far as it also improves the
    likelihood, since error bars mislead in a part that holds little signal.
    """
    equations, pooled = scored.equations, scored.fit.values
    if not all(parts):
        return []
    filters = [filter_for(equations, Rows(protocol, pieces)) for pieces in parts]
    spare = min(kalman.rows.count for kalman in filters) - len(equations.constants)
    if spare < _SPARE_VALUES:
        return []
    values, spreads, gain = [], [], 0.0
    for kalman in filters:
        own = fit(kalman, [pooled], wanted=wanted).values
        if not own:
            return []
        shared = {**own, **{c.key: pooled[c.key] for c in moving_constants(equations)}}
        gain += kalman.predict(shared).nats - kalman.predict(own).nats
        values.append(own)
        spreads.append(spread(kalman, own, wanted))
    shifts = []
    for key in (constant.key for constant in moving_constants(equations)):
        error = math.hypot(*(each.errors[key] for each in spreads))
        inflation = max(each.inflation[key] for each in spreads)
        wald = abs(values[1][key] - values[0][key]) / error
        sigmas = min(wald, math.sqrt(max(2 * gain, 0)))
        chance = 2 * float(stdtr(max(spare / inflation, _SPARE_VALUES), -sigmas))
        shifts.append((-wald, Shift(key, (values[0][key], values[1][key]), error, chance)))
    return [shift for _, shift in sorted(shifts, key=lambda pair: (pair[1].chance, pair[0]))]


def halves(groups: Sequence[Sequence[Piece]]) -> tuple[list[Piece], list[Piece]]:
    """The earlier and the later half of the values in each group of consecutive pieces."""
    parts: tuple[list[Piece], list[Piece]] = ([], [])
    for group in groups:
        left = sum(int(piece.seen.sum()) for piece in group) // 2
        for piece in group:
            seen = np.flatnonzero(piece.seen)
            cut = min(max(left, 0), len(seen))
            for part, own in zip(parts, (seen[:cut], seen[cut:]), strict=True):
                if len(own):
                    part.append(piece.take(slice(own[0], own[-1] + 1)))
            left -= len(seen)
    return parts


def _splits(pieces: Sequence[Piece]) -> Iterator[tuple[str, str, list[list[Piece]]]]:
    runs: dict[int, list[Piece]] = {}
    for piece in pieces:
        runs.setdefault(piece.run, []).append(piece)
    yield "in the first half of the data", "in the second", [list(pieces)]
    if len(runs) > 1:
        yield "early in the runs", "late in them", list(runs.values())


def drift(case: Case) -> Alarm:
    selected, rows = case.selected, case.scorer.rows
    if selected.equations.family == "none" or not moving_constants(selected.equations):
        return Alarm(NAME, False, "There is no constant of a law that could drift.")
    found = [
        (shift, early, late)
        for early, late, groups in _splits(rows.pieces)
        for shift in split_test(selected, rows.protocol, halves(groups), case.wanted)
    ]
    if not found:
        return Alarm(NAME, False, "Not run: half of the data is too little to fit.", ran=False)
    shift, early, late = min(found, key=lambda each: each[0].chance)
    if shift.chance * len(found) >= _LEVEL:
        return Alarm(NAME, False, "Each constant is the same in both halves of the data.")
    first, second = shift.values
    digits = int(np.clip(2 + math.log10(max(abs(first), abs(second)) / shift.error), 3, 12))
    return Alarm.raised(
        NAME,
        f"{case.names.constant(shift.key)} is {first:.{digits}g} {early} and {second:.{digits}g} "
        f"{late}, {abs(second - first) / shift.error:.0f} standard errors apart.",
        "a change in the apparatus, or a missing term that makes it seem so",
        "Search the two parts separately, or repeat the run: a missing term drifts alike again.",
    )
