"""Clocks that tick too coarsely for their rows: times that repeat, or are visibly rounded."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Floats, Ints, Mask
from discover.grammar.errors import DiscoverError
from discover.reading.table import Table, quoted, row_notes

OFTEN = 0.2
"""Times that repeat in this share of the rows do so by design, and not by a glitch."""
_VISIBLE = 0.15
"""Rounding to less than this share of the step is left as it is."""


@dataclass(frozen=True, eq=False)
class _Ticks:
    """The rows that share a time."""

    of_row: Ints
    first: Ints
    counts: Ints
    times: Floats
    ahead: Floats
    """The time to the next tick of the run, and infinite after its last."""
    usual: float

    @classmethod
    def of(cls, times: Floats, run_of: Ints) -> "_Ticks":
        new = (np.diff(times, prepend=np.nan) != 0) | (np.diff(run_of, prepend=-1) != 0)
        first = np.flatnonzero(new)
        ahead = np.diff(times[first], append=np.inf)
        ahead[:-1][np.diff(run_of[first]) != 0] = np.inf
        usual = (
            np.quantile(ahead[ahead < np.inf], 0.5, method="lower") if ahead.min() < np.inf else 0
        )
        counts = np.diff(first, append=len(times))
        return cls(np.cumsum(new) - 1, first, counts, times[first], ahead, float(usual))

    @property
    def behind(self) -> Floats:
        return np.roll(self.ahead, 1)

    @property
    def even(self) -> bool:
        return bool(np.mean(np.abs(self.ahead[self.ahead < np.inf] / self.usual - 1) < 0.3) > 0.8)

    @property
    def ranks(self) -> Ints:
        return np.arange(len(self.of_row)) - self.first[self.of_row]


def labels_rows(values: Floats, frames: Ints) -> bool:
    """Whether a column has few values, each at most once a time, as a run or object number does."""
    codes, distinct = pd.factorize(values)
    if codes.min() < 0 or len(distinct) > 2 * np.bincount(frames).max():
        return False
    return len(pd.unique(frames * len(distinct) + codes)) == len(values)


def distinct_times(table: Table, run_of: Ints, time: str) -> tuple[Table, Ints, list[str]]:
    """Give each row of a run a time of its own, or join it to the row whose time it shares."""
    times = table.columns[time].values
    repeats = np.append(False, (np.diff(times) == 0) & (np.diff(run_of) == 0))
    if not repeats.any():
        return table, run_of, []
    ticks = _Ticks.of(times, run_of)
    if not ticks.usual:
        raise _repeated(table, time, repeats, "give the step between rows with --dt")
    measured = {
        name: column.values
        for name, column in table.columns.items()
        if column.kind == "number" and name != time and (np.diff(column.values) != 1).any()
    }
    if all(np.bincount(ticks.of_row, ~np.isnan(v)).max() <= 1 for v in measured.values()):
        return *_joined(table, run_of, ticks, "first"), ["rows with the same time were joined"]
    if repeats.mean() < OFTEN:
        return _mend_glitches(table, run_of, time, ticks, repeats, measured)
    votes = [_advances(values, ticks) for values in measured.values()]
    if True not in votes:
        for name, column in table.columns.items():
            if name != time and labels_rows(column.values, ticks.of_row):
                advice = (
                    f"if {quoted(name)} tells runs apart, name it with --run, or if it names "
                    "quantities or interacting objects, give --layout long or fields"
                )
                raise _repeated(table, time, repeats, advice)
        round_tick = abs(np.log10(ticks.usual) - round(np.log10(ticks.usual))) < 1e-3
        if False in votes or not (ticks.even and (round_tick or table.columns[time].is_stamp)):
            note = f"{quoted(time)} repeats while the values stand still: such rows were averaged"
            return *_joined(table, run_of, ticks, "mean"), [note]
    even = _even_steps(times, run_of)
    note = (
        f"{quoted(time)} ticks once in {len(times) / len(ticks.first):.3g} rows, so the rows of "
        "each tick were spread evenly over it"
    )
    spread = _spread(ticks) if even is None or (np.diff(even) == 0).any() else even
    return _retimed(table, time, spread), run_of, [note]


def unrounded(table: Table, run_of: Ints, time: str) -> tuple[Table, list[str]]:
    """Steps of 2, 3, 2, 3 ms are steps of 2.5 ms, if every time is within rounding of that."""
    even = _even_steps(table.columns[time].values, run_of)
    # Sensors that take turns also make such steps.
    if even is None or any(
        0.2 < np.isnan(column.values).mean() < 0.8 for column in table.columns.values()
    ):
        return table, []
    note = (
        f"{quoted(time)} is rounded, and was read as even steps of {np.median(np.diff(even)):.6g}; "
        "to keep it as written, give --time-format number"
    )
    return _retimed(table, time, even), [note]


def _repeated(table: Table, time: str, repeats: Mask, advice: str) -> DiscoverError:
    where = table.where(int(repeats.argmax()))
    return DiscoverError(f"{where}: the time {quoted(time)} repeats; {advice}")


def _retimed(table: Table, time: str, values: Floats) -> Table:
    column = replace(table.columns[time], values=values)
    return replace(table, columns={**table.columns, time: column})


def _joined(table: Table, run_of: Ints, ticks: _Ticks, how: str) -> tuple[Table, Ints]:
    columns = {}
    for name, column in table.columns.items():
        rows = pd.Series(column.values).groupby(ticks.of_row)
        values = rows.first()
        if column.kind == "number" and (np.diff(column.values) != 1).any():  # and no row counter
            # The mean of equal numbers may differ from them.
            values = values.where(rows.min() == rows.max(), rows.agg(how))
        columns[name] = replace(column, values=np.asarray(values, dtype=np.float64))
    return replace(table.take(ticks.first), columns=columns), run_of[ticks.first]


def _mend_glitches(
    table: Table, run_of: Ints, time: str, ticks: _Ticks, repeats: Mask, measured: dict[str, Floats]
) -> tuple[Table, Ints, list[str]]:
    """On an even clock, a stale time leaves a hole beside it, where its row belongs."""
    times, size = table.columns[time].values, ticks.counts * ticks.usual
    if (even := _even_steps(times, run_of)) is not None:
        times = even
    elif ticks.even:
        copies = repeats.copy()  # a row that was written twice fills no hole
        for values in measured.values():
            copies[1:] &= ~(np.abs(np.diff(values)) > 0)
        late = np.abs(ticks.ahead - size) < ticks.usual / 2
        early = ~late & (np.abs(ticks.behind - size) < ticks.usual / 2)
        each = np.where(late, ticks.ahead, np.where(early, ticks.behind, 0)) / ticks.counts
        places = ticks.ranks - (early * (ticks.counts - 1))[ticks.of_row]
        times = times + places * each[ticks.of_row] * ~copies
    mended = _retimed(table, time, times)
    left = _Ticks.of(times, run_of)
    skipped = left.ranks > 0
    # Where there is no clock to falter, a second row is a second reading of that moment.
    differ = (np.abs(np.diff(values))[skipped[1:]] > 0 for values in measured.values())
    again = not ticks.even and any(map(np.any, differ))
    how, done = ("mean", "averaged {}, with") if again else ("first", "skipped {}, with")
    notes = [
        *row_notes(table, repeats & ~skipped, "the time repeats at {}: placed between neighbours"),
        *row_notes(table, skipped, f"{done} the same time as the row before"),
    ]
    if skipped.any():
        mended, run_of = _joined(mended, run_of, left, how)
    return mended, run_of, notes


def _advances(values: Floats, ticks: _Ticks) -> bool | None:
    """Whether the rows of one tick follow the trend, as readings one after another do.

    False for readings of one moment, and None where the noise hides the difference.
    """
    means = np.add.reduceat(values, ticks.first) / ticks.counts
    within = values[ticks.first + ticks.counts - 1] - values[ticks.first]
    trend = (np.roll(means, -1) - np.roll(means, 1)) / 2 * (1 - 1 / ticks.counts)
    usable = (ticks.counts > 1) & (ticks.ahead + ticks.behind < np.inf) & ~np.isnan(within + trend)
    within, trend = within[usable], trend[usable]
    if len(trend) < 3 or not trend.any():
        return None
    noise = min(np.mean(within**2), np.mean((within - trend) ** 2))
    power = trend @ trend - noise * np.sum(0.25 / ticks.counts[usable])
    agreement, chance = within @ trend, 4 * np.sqrt(noise * (trend @ trend))
    if agreement > chance and 0.5 * power < agreement < 3 * (trend @ trend):
        return True
    return False if power - agreement > chance and agreement < 0.5 * power else None


def _spread(ticks: _Ticks) -> Floats:
    """A tick in which the record starts or stops holds only its last or first rows."""
    opens, closes = ticks.behind > 1.5 * ticks.usual, ticks.ahead > 1.5 * ticks.usual
    full = np.where(opens | closes, np.maximum(ticks.counts, np.median(ticks.counts)), ticks.counts)
    each = np.where(closes, ticks.usual, ticks.ahead) / full
    starts = ticks.times + each * (full - ticks.counts) * (opens & ~closes)
    return np.asarray(starts[ticks.of_row] + each[ticks.of_row] * ticks.ranks)


def _even_steps(times: Floats, run_of: Ints) -> Floats | None:
    """The times with each stretch between pauses on the even grid that it was rounded from."""
    steps = np.diff(times)
    moves = steps[:10_000][steps[:10_000] > 0]
    if len(moves) < 10 or not np.ptp(steps[:10_000]) > _VISIBLE * moves.min() / 2:
        return None
    longest = 1.01 * np.quantile(moves, 0.9, method="lower")
    edges = np.flatnonzero((steps > longest) | (np.diff(run_of) != 0)) + 1
    if len(edges) > len(times) / 20:
        return None
    found, mended = times.copy(), 0
    for start, end in pairwise([0, *edges, len(times)]):
        if (line := _line(times[start:end])) is not None:
            found[start:end] = line
            mended += end - start
    ordered = (np.diff(found)[np.diff(run_of) == 0] >= 0).all()
    return found if mended > len(times) / 2 and ordered else None


def _line(times: Floats) -> Floats | None:
    """The even grid through the first time, if all lie in a band of it as wide as the rounding."""
    if len(times) < 30:
        return None
    steps, rows, since = np.diff(times), np.arange(len(times)), times - times[0]
    rounding = np.ptp(steps)
    short = steps < steps.min() + rounding / 2
    if min(short.sum(), (~short).sum()) < 5 or rounding < _VISIBLE * steps.mean():
        return None
    if np.abs(steps / rounding - np.round(steps / rounding)).max() > 0.02:
        return None
    step = np.polyfit(rows, since, 1)[0]
    plain = [f for n in (1, 2, 3) for f in (float(f"{step:.{n}g}"), 1 / float(f"{1 / step:.{n}g}"))]
    for each, slack in [*((each, 1.001) for each in plain), (step, 1.1)]:
        if np.ptp(since - each * rows) <= slack * rounding:
            return np.asarray(times[0] + each * rows)
    return None
