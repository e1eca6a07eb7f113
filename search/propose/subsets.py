"""Few columns that explain a response: best-subset regression by a beam."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.compiling import kernel
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.series.weak import TRUST

_WIDTH = 10
_LARGEST = 6
_BEYOND_CORE = 3
_SPANNED = 1e-10
"""A column with less than this share of its squares outside a subset's span lies within it."""
_FRAGILE = 1e5
"""Taking so nearly spanned a column out of an inverse would leave mostly rounding."""

Subset = tuple[int, ...]


@kernel
def _sweep(gram: Floats, subset: Ints, room: Floats, pull: Floats) -> float:
    """Turn the subset's rows of the Gram matrix into an orthonormal basis, and take that out of
    each column's squares and of its overlap with the response. Returns the share explained."""
    explained = 0.0
    for a in range(len(subset)):
        for b in range(a):
            along = gram[b, subset[a]]
            for j in range(len(room)):
                gram[a, j] -= along * gram[b, j]
        pivot = gram[a, subset[a]]
        scale = 1 / math.sqrt(pivot) if pivot > _SPANNED / 100 else 0.0
        part = scale * pull[subset[a]]
        explained += part * part
        for j in range(len(room)):
            gram[a, j] *= scale
            room[j] -= gram[a, j] * gram[a, j]
            pull[j] -= part * gram[a, j]
    return explained


@kernel
def _best(
    room: Floats, pull: Floats, left: float, floor: float, costs: Floats, names: Ints, subset: Ints,
    scores: Floats, chosen: Ints,
) -> None:  # fmt: skip
    """Fill `scores` and `chosen` with the columns that are best added, no two with one name."""
    for j in range(len(costs)):
        if not room[j] > _SPANNED:
            continue
        score = math.log(max(left - pull[j] * pull[j] / room[j], 0.0) + floor) + costs[j]
        place = len(scores) - 1
        if not score < scores[place]:
            continue
        for k in range(len(chosen)):
            if chosen[k] >= 0 and names[chosen[k]] == names[j]:
                place = k
        for member in subset:
            if names[member] == names[j]:
                score = math.inf
        if score < scores[place]:
            while place and score < scores[place - 1]:
                scores[place], chosen[place] = scores[place - 1], chosen[place - 1]
                place -= 1
            scores[place], chosen[place] = score, j


def _inverse_lengths(vectors: Floats) -> Floats:
    """Zero where the length underflows or overflows."""
    with np.errstate(all="ignore"):
        inverses = np.einsum("...i,...i->...", vectors, vectors) ** -0.5
    return np.where(np.isfinite(inverses), inverses, 0.0)


class Regression:
    def __init__(
        self, columns: Floats, response: Floats, costs: Floats, names: Sequence[object],
        floor: float, rows: float | None = None,
    ) -> None:  # fmt: skip
        """`columns` is (column, row), and `costs` in nats. Namesakes exclude each other.

        Explaining the last `floor` of the response's squares earns little. The evidence is that of
        so many independent `rows`, by default somewhat fewer than there are.
        """
        self._floor, self._scales = floor, _inverse_lengths(columns)
        usable = self._scales > 0
        self._columns = columns if usable.all() else np.where(usable[:, None], columns, 0.0)
        size = _inverse_lengths(response)
        self._overlaps = self._scales * (self._columns @ np.where(size > 0, size * response, 0.0))
        numbers: dict[object, int] = {}
        self._names = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        self._costs, self._half_rows = costs, (rows or TRUST * len(response)) / 2
        self._room, self._gram = usable.astype(np.float64), dict[int, Floats]()

    def _rows(self, subset: Subset) -> Floats:
        """Of the Gram matrix, for columns of length one."""
        if new := [j for j in subset if j not in self._gram]:
            rows = (self._scales[new, None] * self._columns[new]) @ self._columns.T * self._scales
            self._gram.update(zip(new, rows, strict=True))
        return np.array([self._gram[j] for j in subset]).reshape(len(subset), len(self._costs))

    def _project(self, subset: Subset) -> tuple[Floats, Floats, Floats, float]:
        """Every column in an orthonormal basis of the subset; outside that, its squares and its
        overlap with the response; and the share of the response that is left."""
        basis, room, pull = self._rows(subset), self._room.copy(), self._overlaps.copy()
        return basis, room, pull, 1 - _sweep(basis, np.array(subset, np.int64), room, pull)

    def nats_of(self, unexplained: Any, subset: Subset, extra: Any = 0.0) -> Any:
        """If this share of the response is left. `extra` is the cost of a further column."""
        misfit = self._half_rows * np.log(np.maximum(unexplained, 0) + self._floor)
        return misfit + extra + self._costs[list(subset)].sum()

    def nats(self, subset: Subset) -> float:
        own, count = list(subset), len(subset)
        gram = np.ascontiguousarray(self._rows(subset)[:, own])
        explained = _sweep(gram, np.arange(count), np.ones(count), self._overlaps[own])
        return float(self.nats_of(1 - explained, subset))

    def extensions(
        self, subset: Subset, count: int, among: int | None = None
    ) -> list[tuple[float, Subset]]:
        """The best subsets with one more of the first `among` columns, and their nats."""
        _, room, pull, left = self._project(subset)
        scores, chosen, half = np.full(count, math.inf), np.full(count, -1), self._half_rows
        costs, members = self._costs[:among] / half, np.array(subset, np.int64)
        _best(room, pull, left, float(self._floor), costs, self._names, members, scores, chosen)
        pairs = zip(
            (half * scores + self._costs[members].sum()).tolist(), chosen.tolist(), strict=True
        )
        return [(nats, tuple(sorted((*subset, j)))) for nats, j in pairs if j >= 0]

    @cached_property
    def _neighbours(self) -> tuple[Ints, Ints, Floats]:
        """Each pair of consecutive namesakes, and their overlap."""
        a = np.flatnonzero(np.diff(self._names) == 0)
        overlaps = np.einsum("ij,ij->i", self._columns[:-1], self._columns[1:])[a]
        return a, a + 1, overlaps * self._scales[a] * self._scales[a + 1]

    def between(self, subset: Subset, count: int) -> list[tuple[float, int]]:
        """The columns that promise most if their constants may move, and the nats then.

        Two neighbours on a grid nearly span every column that lies between them.
        """
        (a, b, overlap), (basis, room, pull, left) = self._neighbours, self._project(subset)
        overlap = overlap - (basis[:, a] * basis[:, b]).sum(axis=0)
        area = room[a] * room[b] - overlap**2
        gain = pull[a] ** 2 * room[b] + pull[b] ** 2 * room[a] - 2 * overlap * pull[a] * pull[b]
        nats = self.nats_of(left - gain / np.maximum(area, 1e-14), subset, self._costs[a])
        nats[(area < 1e-14) | np.isin(self._names[a], self._names[list(subset)])] = math.inf
        order = np.argsort(nats, kind="stable")
        best = order[np.sort(np.unique(self._names[a[order]], return_index=True)[1])[:count]]
        return [(float(nats[i]), int(a[i])) for i in best if nats[i] < math.inf]

    def distinct(self, scored: Iterable[tuple[float, Subset]]) -> list[tuple[float, Subset]]:
        """Best first, without those that differ from a better one only in namesakes."""
        best, names = dict[frozenset[int], tuple[float, Subset]](), self._names.item
        for entry in sorted(scored):
            best.setdefault(frozenset(map(names, entry[1])), entry)
        return list(best.values())

    def pruned(self, subset: Subset) -> tuple[float, Subset]:
        """The shortest code that backward elimination meets."""
        own, path = [j for j in subset if self._costs[j] < math.inf], [(self.nats(()), Subset(()))]
        gram = self._rows((*own,))[:, own] + _SPANNED / 100 * np.eye(len(own))
        inverse, costs, overlaps = np.linalg.inv(gram), self._costs[own], self._overlaps[own]
        kept = np.ones(len(own), bool)
        while kept.any():
            weights = inverse @ overlaps
            left, sizes = max(1 - weights @ overlaps, 0), inverse.diagonal().clip(1)
            misfit = self._half_rows * math.log(left + self._floor)
            path.append((misfit + costs[kept].sum(), (*itertools.compress(own, kept),)))
            losses = self._half_rows * np.log1p(weights**2 / sizes / (left + self._floor)) - costs
            kept[gone := int(np.where(kept, losses, math.inf).argmin())] = False
            inverse -= np.outer(inverse[gone], inverse[gone] / sizes[gone])
            inverse[gone] = inverse[:, gone] = 0
            if sizes[gone] > _FRAGILE:
                inverse[np.ix_(kept, kept)] = np.linalg.inv(gram[np.ix_(kept, kept)])
        best = min(path[1:] or path)[1]
        return self.nats(best), best

    def grown(self, among: int, size: int) -> Subset:
        """Column after column, whether or not each pays: many small terms may pay only together."""
        subset = Subset(())
        while len(subset) < size and (best := self.extensions(subset, 1, among)):
            subset = best[0][1]
        return subset

    def improved(self, subset: Subset, among: int, largest: int) -> Iterator[tuple[float, Subset]]:
        """Add, drop or exchange a column, for as long as that shortens the code."""
        best = (self.nats(subset), subset)
        while True:
            yield best
            own = best[1]
            rests = [own[:i] + own[i + 1 :] for i in range(len(own))]
            near = [(self.nats(rest), rest) for rest in rests if rest]
            for rest in [*rests, own][: len(own) + (len(own) < largest)]:
                near += self.extensions(rest, 1, among)
            if not min(near, default=best)[0] < best[0] - 0.01:
                return
            best = min(near)

    def _around(self, core: Subset, among: int) -> Iterator[tuple[float, Subset]]:
        """Columns that help only together, as x and y do in x - y, must be there from the start."""
        for _ in range(_BEYOND_CORE):
            if not (grown := self.extensions(core, 1, among)):
                return
            yield self.pruned(core := grown[0][1])

    def search(self, among: int, core: Subset = (), largest: int = _LARGEST) -> list[Subset]:
        """Subsets of the first `among` columns, best first. Each size is grown, then swapped.

        The `core` is also grown as a whole, and then pruned.
        """
        beam: list[tuple[float, Subset]] = [(0.0, ())]
        seen = list(beam)
        for size in range(1, largest + 1):
            grown = (e for _, s in beam for e in self.extensions(s, _WIDTH, among))
            beam = self.distinct(grown)[:_WIDTH]
            smaller = {s[:i] + s[i + 1 :] for _, s in beam[:4] for i in range(size)}
            swapped = (e for s in sorted(smaller) for e in self.extensions(s, 4, among))
            beam = self.distinct([*beam, *swapped])[:_WIDTH]
            seen += beam
            if not beam or (size > 3 and beam[0][0] > min(seen)[0] + 20):
                break
        seen += (e for e in self._around(core, among) if len(e[1]) <= largest and e[0] < math.inf)
        return [subset for _, subset in self.distinct(seen)]
