"""Which columns are independent measurements, and why the others are not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Floats
from discover.grammar.errors import DiscoverError
from discover.reading.names import RUN_LABEL, bare, folded, named, unit_of
from discover.reading.screening.differenced import differenced
from discover.reading.screening.relations import (
    angles,
    is_copy,
    is_rounded_copy,
    magnitudes,
    quantum,
)
from discover.reading.switches import levels
from discover.reading.table import quoted
from discover.reading.times.clock import is_clock, is_counter, time_naming
from discover.reading.times.runs import Timeline

_MOST_COMPARED = 40
"""Comparing each pair of more columns than this would be slow."""
_WIDE_ROWS = 100
"""The search of a wide system needs this many."""
_DEAD_STEPS = 4
_SPECTRUM = re.compile(r"(?<![a-z])(fft|psd|spe[ck]trum)(?![a-z])", re.IGNORECASE)
_CLOCK = r"ts|epoch|unix|uptime|runtime|clock|timer|ticks?|stamp|m?jd|.*(ms|us|millis|secs?)"
_ANGULAR = re.compile(r"^$|rad|deg|°|rev|turn", re.IGNORECASE)
_POSITION = r"[xyz]\d*|pos.*|dist.*|height|angle"
_ERROR_WORD = r"(?:err(?:or)?|std|sd|sigma|σ|unc(?:ertainty)?)"
_ERROR_BAR = re.compile(rf"{_ERROR_WORD}_?(.+)|(.+?)_?{_ERROR_WORD}")


@dataclass(frozen=True)
class Screening:
    observed: tuple[str, ...]
    reasons: Mapping[str, str]
    """For each column that is set aside."""
    question: str | None = None
    notes: tuple[str, ...] = ()


def screen(timeline: Timeline, roles: Mapping[str, str], lacking: Mapping[str, str]) -> Screening:
    """Decide on every column that `roles`, the user's own choices and the time, leaves open."""
    columns = timeline.table.columns
    free = [name for name in columns if name not in roles]
    chosen = {name: columns[name].values for name, role in roles.items() if role == "observed"}
    if chosen:
        reasons = dict.fromkeys(free, "not named in --observe")
        if len(chosen) <= _MOST_COMPARED:
            reasons |= differenced(chosen, timeline)
        return Screening(tuple(name for name in chosen if name not in reasons), reasons)

    reasons = {name: why for name in free if (why := _unusable(name, timeline, lacking))}

    def left() -> dict[str, Floats]:
        return {name: columns[name].values for name in free if name not in reasons}

    if not left():
        why = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(reasons.items())[:5])
        raise DiscoverError(
            f"{timeline.table.label} has no measurement to explain ({why or 'no other column'}); "
            "add one, or name one with --observe"
        )
    # These are judgements, so none of them may take the last column.
    for judge in (_spectra, _bookkeeping, _dead):
        if len(found := judge(left(), timeline)) < len(left()):
            reasons |= found
    if len(left()) > _MOST_COMPARED:
        firsts: dict[bytes, str] = {}
        for name, values in left().items():
            if (original := firsts.setdefault(values.tobytes(), name)) != name:
                reasons[name] = f"identical to {quoted(original)}"
        note = (
            f"all {len(left())} columns are observed, too many to check whether some were computed "
            "from others; if so, or if they are separate experiments, choose with --observe"
        )
        crowd = f"{len(left())} columns are too many for one law on {len(timeline.times)} rows"
        if len(timeline.times) < _WIDE_ROWS:
            return Screening(tuple(left()), reasons, f"{crowd}; choose some with --observe")
        return Screening(tuple(left()), reasons, notes=(note,))
    inputs = {name: columns[name].values for name, role in roles.items() if role == "input"}
    reasons |= _copies(left(), inputs)
    distinct = left()
    reasons |= magnitudes(distinct)
    reasons |= differenced({n: v for n, v in distinct.items() if n not in reasons}, timeline)
    question = None
    for name, (x, y) in angles(left()).items():
        # A small angle is a ratio, so a power or a resistance passes the same test.
        what = "an angle" if _ANGULAR.search(unit_of(timeline.table, name)) else "a value"
        reasons[name] = f"{what} computed from {quoted(x)} and {quoted(y)}"
        question = question or (
            f"{quoted(name)} is {reasons[name]}, so they are not separate measurements; "
            f'choose with --observe "{name}" or --observe "{x},{y}"'
        )
    return Screening(tuple(left()), reasons, question)


def interleaved_runs(timeline: Timeline, roles: Mapping[str, str]) -> str | None:
    """The question to ask if the rows go round wells or subjects, each at a time of its own."""
    for name in named(f"{RUN_LABEL}|well(id|name)?", timeline.table.columns):
        codes = timeline.table.columns[name].values
        codes = codes[~np.isnan(codes)]
        recur = 1 < len(np.unique(codes)) <= len(codes) / 3
        if name not in roles and recur and np.mean(np.abs(np.diff(codes)) > 0) > 0.8:
            return (
                f"{timeline.table.label}: the rows take turns among the labels in {quoted(name)}; "
                f'give --run "{name}" if they are runs, or --layout series if they are one record'
            )
    return None


def _unusable(name: str, timeline: Timeline, lacking: Mapping[str, str]) -> str | None:
    column = timeline.table.columns[name]
    if name in lacking:
        return f"missing from {lacking[name]}"
    if column.kind == "text":
        changes = np.diff(column.values) != 0
        if changes.any() and not changes[np.diff(timeline.run_of) == 0].any():
            return "a label for each run; if they name quantities instead, give --layout long"
        switch = "on or off; if it drove the system, name it with --input"
        return switch if levels(column) else "text, not numbers"
    if is_clock(name, timeline.table, timeline.run_of):
        return "a date or time, and the times are taken from elsewhere"
    known = ~np.isnan(column.values)
    values = column.values[known]
    if column.problem and (len(values) > 2 or not len(values)):
        raise DiscoverError(column.problem)
    if not len(values):
        return "empty"
    if len(values) <= 2:
        return f"has only {len(values)} value{'s' * (len(values) > 1)}, {values[0]:.6g} first"
    # Arithmetic leaves a constant wobbling in its last digits.
    changes = np.abs(np.diff(values)) > 1e-14 * np.abs(values[1:])
    if not changes.any():
        return f"constant at {values[0]:.6g}"
    if not changes[np.diff(timeline.run_of[known]) == 0].any():
        setting = "constant within each run; if it is a setting, name it with --context"
        return "labels the runs" if named(RUN_LABEL, [name]) else setting
    return None


def _spectra(columns: Mapping[str, Floats], timeline: Timeline) -> dict[str, str]:
    """A spectrum has its own axis, which rises evenly and ends before the time series does."""
    found = {name: "a spectrum, not a time series" for name in columns if _SPECTRUM.search(name)}
    counts = {name: int((~np.isnan(values)).sum()) for name, values in columns.items()}
    for axis, values in columns.items():
        short = 8 <= counts[axis] < 0.9 * len(values) and not np.isnan(values[1])
        if short and is_copy(values, _position(timeline)):
            filled = np.isnan(values)
            beside = [n for n, v in columns.items() if (np.isnan(v) != filled).mean() < 0.01]
            if len(beside) > 1:
                found |= dict.fromkeys(beside, f"a spectrum over {quoted(axis)}, not a time series")
                found[axis] = "the axis of a spectrum, not a time series"
    return found


def _position(timeline: Timeline) -> Floats:
    rows = np.arange(len(timeline.times), dtype=np.float64)
    return rows - np.searchsorted(timeline.run_of, timeline.run_of)


def _bookkeeping(columns: Mapping[str, Floats], timeline: Timeline) -> dict[str, str]:
    stems = {folded(bare(name)): name for name in timeline.table.columns}
    found = {}
    for name, values in columns.items():
        stem = folded(bare(name))
        bar = _ERROR_BAR.fullmatch(stem)
        if is_counter(values, timeline.run_of) or named(r"rownames|unnamed\d+", [name]):
            found[name] = "only counts the rows or frames"
        elif _second_clock(name, values, timeline):
            found[name] = "only follows the time, in a straight line"
        elif named(RUN_LABEL, [name]) and stem != "id":
            found[name] = "looks like a run number; if it is, name it with --run"
        elif bar and (owner := stems.get(bar[1] or bar[2])) and np.nanmin(values) >= 0:
            found[name] = f"looks like error bars of {quoted(owner)}; if so, name it with --error"
    return found


def _second_clock(name: str, values: Floats, timeline: Timeline) -> bool:
    """A body in uniform motion follows the time too, but it has noise, or a position's name."""
    if (time_naming(name) and bare(name) != "T") or named(_CLOCK, [name]):
        return is_copy(values, timeline.times)
    measured = unit_of(timeline.table, name) or named(_POSITION, [name])
    return not measured and is_rounded_copy(values, timeline.times)


def _dead(columns: Mapping[str, Floats], timeline: Timeline) -> dict[str, str]:
    found = {}
    for name, values in columns.items():
        taken = np.unique(values[~np.isnan(values)])
        few = len(taken) <= 2 or np.ptp(taken) < (_DEAD_STEPS + 0.5) * quantum(np.repeat(taken, 2))
        if few and np.count_nonzero(~np.isnan(values)) > 3 * len(taken):
            found[name] = (
                f"takes only {len(taken)} values: a dead channel, or else a switch or label "
                "to name with --input or --run"
            )
    return found


def _copies(columns: Mapping[str, Floats], inputs: Mapping[str, Floats]) -> dict[str, str]:
    # A state proportional to an input is feedback, which is for the search to report.
    found: dict[str, str] = {}
    kept: dict[str, Floats] = {}
    for name, values in columns.items():
        twin = (n for n, v in (kept | dict(inputs)).items() if np.array_equal(v, values, True))
        if (original := next(twin, None)) and (kept or len(columns) - len(found) > 1):
            found[name] = f"identical to {quoted(original)}"
        elif original := next((n for n, v in kept.items() if is_copy(values, v)), None):
            found[name] = f"a linear copy of {quoted(original)}"
        else:
            kept[name] = values
    return found
