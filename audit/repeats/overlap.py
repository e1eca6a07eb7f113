"""Whether one run repeats another. It goes by their noise, so no name, unit or clock hides it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from discover.audit.repeats.alignments import Alignment, Strand, alignments
from discover.audit.repeats.copying import Pairing
from discover.audit.repeats.noise import Signal
from discover.evaluators.dataset import Floats, Run

FALSE_ALARM = 1e-4
"""The most that one check may risk of calling any two independent runs a repeat."""
_ENTRIES, _SEARCHED, _STRIDES = 4, 3, 4
"""The entries of a field that are compared, the columns searched, and the thinnings tried."""
_NEAR = 32
_Column = tuple[str, int]
"""A channel's name, and an entry of its samples."""


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), -1)


def _entry(values: Floats, entry: int) -> Floats:
    return _flat(values)[:, entry % values[0].size]


class _Comparison:
    """The runs from `known` on are new. They meet the earlier ones, or else each other."""

    def __init__(self, runs: Sequence[Run], known: int) -> None:
        self.runs, self.new = runs, range(known, len(runs))
        self.old = range(known) if known else self.new
        self.enough = math.log(len(self.new) * len(self.old) / FALSE_ALARM)
        self._traces: dict[tuple[int, _Column], Signal] = {}

    def trace(self, run: int, column: _Column) -> Signal:
        if (run, column) not in self._traces:
            values = _entry(self.runs[run].observed[column[0]], column[1])
            self._traces[run, column] = Signal.of(values, self.runs[run].times)
        return self._traces[run, column]

    @cached_property
    def columns(self) -> list[_Column]:
        """Of a field or an image, the entries that vary most. Those with most values come first."""
        found, longest = [], max(range(len(self.runs)), key=lambda run: len(self.runs[run]))
        for name, values in self.runs[longest].observed.items():
            changes = np.nansum(np.abs(np.diff(_flat(values)[:1000], axis=0)), axis=0)
            found += [(name, int(entry)) for entry in np.argsort(-changes)[:_ENTRIES]]
        return sorted(found, key=lambda c: -len(np.unique(self.trace(longest, c).values[:1000])))

    def _thinnings(self) -> Iterator[tuple[int, Sequence[int], Sequence[int]]]:
        """Strides, each with the runs whose clocks are that much slower, and the faster ones."""
        yield 1, self.new, self.old
        steps = [np.diff(run.times) for run in self.runs]
        usual = [float(f"{np.median(s[s > 0]):.3g}") if s.any() else 0.0 for s in steps]
        for slow, fast in dict.fromkeys([(self.new, self.old), (self.old, self.new)]):
            ours, theirs = (Counter(usual[run] for run in side) for side in (slow, fast))
            ratios = [
                (round(a / b), a, b)
                for a, _ in ours.most_common(16)
                for b, _ in theirs.most_common(16)
                if a > 1.5 * b > 0 and abs(a / b / round(a / b) - 1) < 0.03
            ]
            for stride in list(dict.fromkeys(ratio[0] for ratio in ratios))[:_STRIDES]:
                longer, shorter = ({r[side] for r in ratios if r[0] == stride} for side in (1, 2))
                sources = [
                    r for r in fast if usual[r] in shorter and len(self.runs[r]) > 4 * stride
                ]
                yield stride, [run for run in slow if usual[run] in longer], sources

    def guesses(self) -> Iterator[Alignment]:
        for stride, copies, sources in self._thinnings():
            for column in self.columns[:_SEARCHED]:
                strands = {run: Strand(run, self.trace(run, column)) for run in copies}
                thinned = [
                    (stride == 1 and strands.get(run))
                    or Strand(run, self.trace(run, column), stride, phase)
                    for run in sources
                    for phase in range(stride)
                ]
                for each in alignments([*strands.values()], thinned):
                    yield each
                    if stride == 1:
                        yield Alignment(each.source, each.copy, each.source_row, each.row, 1)

    def _pairings(self, at: Alignment) -> Iterator[tuple[_Column, Pairing]]:
        """For each column that both runs have, and each field's entry that differs most."""
        columns, alike = dict.fromkeys(self.columns), self._alike(at, _NEAR)
        for name, values in self.runs[at.copy].observed.items():
            if values.ndim > 1:
                apart = values[at.row] - self.runs[at.source].observed[name][at.source_row]
                columns[name, int(np.nan_to_num(np.abs(apart)).argmax())] = None
        for column in columns:
            copy, source = self.trace(at.copy, column), self.trace(at.source, column)
            if len(copy) and len(source):
                place = min(int(np.searchsorted(copy.rows, at.row)), len(copy) - 1)
                row = at.source_row + at.stride * (copy.rows[place] - at.row)
                shift = int(np.searchsorted(source.rows, row)) - at.stride * place
                yield column, Pairing(copy, source, at.stride, shift, place, alike)

    def _alike(self, at: Alignment, reach: int) -> bool:
        """Whether the runs have one context, and the same inputs within so many rows."""
        copy, source = self.runs[at.copy], self.runs[at.source]
        own = np.arange(max(at.row - reach, 0), min(at.row + reach, len(copy)))
        rows = at.source_row + at.stride * (own - at.row)
        own, rows = (each[(rows >= 0) & (rows < len(source))] for each in (own, rows))
        pairs = [(v[own], source.inputs[n][rows]) for n, v in copy.inputs.items()]
        pairs += [(np.array(v), np.array(source.context[n])) for n, v in copy.context.items()]
        return all(np.allclose(a, b, rtol=1e-5, atol=0, equal_nan=True) for a, b in pairs)

    def repeats(self, at: Alignment) -> bool:
        """Every column must follow, as one alone may be a drive that honest runs do share."""
        copy, source = self.runs[at.copy], self.runs[at.source]
        if any(v.shape[1:] != source.observed[n].shape[1:] for n, v in copy.observed.items()):
            return False
        pairings = dict(self._pairings(at))
        causes = [_entry(values, 0) for values in source.inputs.values()]
        altered = [pairing for pairing in pairings.values() if not pairing.equal]
        if altered:
            equal = [column for column, pairing in pairings.items() if pairing.equal]
            causes += [_entry(source.observed[name], entry) for name, entry in equal[:_SEARCHED]]
        elif self._alike(at, len(copy)):
            total = sum(max(pairing.equality_nats(causes), 0) for pairing in pairings.values())
            if total > self.enough:
                return True
        best, enough = 0.0, self.enough + math.log(len(pairings) or 1)
        for pairing in altered or pairings.values():
            if (nats := pairing.nats(causes, enough)) is None and altered:
                return False
            best = max(best, nats or 0.0)
        return best > enough

    def first_repeat(self) -> tuple[int, int] | None:
        """The later run, and the earlier."""
        tried = set[Alignment]()
        with threadpool_limits(1, "blas"):  # on a busy machine its threads wait for each other
            for at in self.guesses():
                if at not in tried and self.repeats(at):
                    return max(at.copy, at.source), min(at.copy, at.source)
                tried.add(at)
        return None


def shared_runs(new: Sequence[Run], old: Sequence[Run]) -> tuple[int, int] | None:
    """A new run and an old one that share measurements, even in part or altered."""
    found = _Comparison([*old, *new], len(old)).first_repeat()
    return found and (found[0] - len(old), found[1])


def repeated_runs(runs: Sequence[Run]) -> tuple[int, int] | None:
    """A run and an earlier one that share measurements, and so are not two pieces of evidence."""
    return _Comparison(runs, 0).first_repeat() if len(runs) > 1 else None
