"""Few columns that explain a response: best-subset regression by a beam."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats, Ints

_WIDTH = 10
_LARGEST = 6
_BEYOND_CORE = 3
_TRUST = 0.6
"""The weak form's errors are not quite white, so each of its rows counts for less than one."""

Subset = tuple[int, ...]


def _unit(vectors: Floats) -> Floats:
    """Of length one, or zero where the length underflows or overflows."""
    scaled = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.where(np.isfinite(scaled).all(axis=-1, keepdims=True), scaled, 0.0)


class Regression:
    def __init__(
        self, columns: Floats, response: Floats, costs: Floats, names: Sequence[object],
        floor: float,
    ) -> None:  # fmt: skip
        """`columns` is (column, row), and `costs` in nats. Namesakes exclude each other.

        Explaining the last `floor` of the response's squares earns little.
        """
        self._floor = floor
        with np.errstate(all="ignore"):
            self._columns = _unit(columns)
            self._overlaps = self._columns @ _unit(response)
        numbers: dict[object, int] = {}
        self._names = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        self._costs, self._half_rows = costs, _TRUST * len(response) / 2
        self._gram: dict[int, Floats] = {}

    def _project(self, subset: Subset) -> tuple[Floats, Floats]:
        """Every column and the response, in an orthonormal basis of the subset."""
        for j in set(subset) - self._gram.keys():
            self._gram[j] = self._columns @ self._columns[j]
        if not subset:
            return np.zeros((0, len(self._costs))), np.zeros(0)
        gram = np.array([self._gram[j] for j in subset])
        inverse = np.linalg.inv(np.linalg.cholesky(gram[:, subset] + 1e-11 * np.eye(len(subset))))
        return inverse @ gram, inverse @ self._overlaps[list(subset)]

    def _nats(self, unexplained: Any, subset: Subset, extra: Any = 0.0) -> Any:
        """`extra` is the cost of a column beyond the subset."""
        misfit = self._half_rows * np.log(np.maximum(unexplained, 0) + self._floor)
        return misfit + extra + self._costs[list(subset)].sum()

    def nats(self, subset: Subset) -> float:
        explained = self._project(subset)[1]
        return float(self._nats(1 - explained @ explained, subset))

    def extensions(
        self, subset: Subset, count: int, among: int | None = None
    ) -> list[tuple[float, Subset]]:
        """The best subsets with one more of the first `among` columns, and their nats."""
        basis, explained = self._project(subset)
        room = 1 - (basis**2).sum(axis=0)
        gain = (self._overlaps - explained @ basis) ** 2 / np.maximum(room, 1e-9)
        nats = self._nats(1 - explained @ explained - gain, subset, self._costs)
        nats[room < 1e-8] = math.inf
        found, taken = list[tuple[float, Subset]](), set(self._names[list(subset)].tolist())
        for j in np.argsort(nats[:among], kind="stable").tolist():
            if len(found) == count or nats[j] == math.inf:
                break
            if self._names[j] not in taken:
                taken.add(self._names[j])
                found.append((float(nats[j]), tuple(sorted((*subset, j)))))
        return found

    @cached_property
    def _neighbours(self) -> tuple[Ints, Ints, Floats]:
        """Each pair of consecutive namesakes, and their overlap."""
        order = np.argsort(self._names, kind="stable")
        same = np.diff(self._names[order]) == 0
        a, b = order[:-1][same], order[1:][same]
        return a, b, np.einsum("ij,ij->i", self._columns[a], self._columns[b])

    def between(self, subset: Subset, count: int) -> list[tuple[float, int]]:
        """The columns that promise most if their constants may move, and the nats then.

        Two neighbours on a grid nearly span every column that lies between them.
        """
        (a, b, overlap), (basis, explained) = self._neighbours, self._project(subset)
        room, pull = 1 - (basis**2).sum(axis=0), self._overlaps - explained @ basis
        overlap = overlap - (basis[:, a] * basis[:, b]).sum(axis=0)
        area = room[a] * room[b] - overlap**2
        gain = pull[a] ** 2 * room[b] + pull[b] ** 2 * room[a] - 2 * overlap * pull[a] * pull[b]
        left = 1 - explained @ explained - gain / np.maximum(area, 1e-14)
        nats = self._nats(left, subset, self._costs[a])
        nats[(area < 1e-14) | np.isin(self._names[a], self._names[list(subset)])] = math.inf
        order = np.argsort(nats, kind="stable")
        best = order[np.sort(np.unique(self._names[a[order]], return_index=True)[1])[:count]]
        return [(float(nats[i]), int(a[i])) for i in best if nats[i] < math.inf]

    def _distinct(self, scored: Iterable[tuple[float, Subset]]) -> list[tuple[float, Subset]]:
        best: dict[frozenset[int], tuple[float, Subset]] = {}
        for entry in sorted(scored):
            best.setdefault(frozenset(self._names[list(entry[1])].tolist()), entry)
        return list(best.values())

    def _pruned(self, subset: Subset) -> tuple[float, Subset]:
        """Backward elimination, while that shortens the code."""
        best = (self.nats(subset), subset)
        while len(own := best[1]) > 1:
            rests = (own[:i] + own[i + 1 :] for i in range(len(own)))
            if (smaller := min((self.nats(rest), rest) for rest in rests)) > best:
                break
            best = smaller
        return best

    def _around(self, core: Subset, among: int) -> Iterator[tuple[float, Subset]]:
        """Columns that help only together, as x and y do in x - y, must be there from the start."""
        for _ in range(_BEYOND_CORE):
            if not (grown := self.extensions(core, 1, among)):
                return
            yield self._pruned(core := grown[0][1])

    def ranked(self, subsets: Sequence[Subset]) -> list[Subset]:
        """Best first, without those that differ from a better one only in namesakes."""
        return [subset for _, subset in self._distinct((self.nats(s), s) for s in subsets)]

    def search(self, among: int, core: Subset = (), largest: int = _LARGEST) -> list[Subset]:
        """Subsets of the first `among` columns, best first. Each size is grown, then swapped.

        The `core` is also grown as a whole, and then pruned.
        """
        beam: list[tuple[float, Subset]] = [(0.0, ())]
        seen = list(beam)
        for size in range(1, largest + 1):
            grown = (e for _, s in beam for e in self.extensions(s, _WIDTH, among))
            beam = self._distinct(grown)[:_WIDTH]
            smaller = {s[:i] + s[i + 1 :] for _, s in beam[:4] for i in range(size)}
            swapped = (e for s in sorted(smaller) for e in self.extensions(s, 4, among))
            beam = self._distinct([*beam, *swapped])[:_WIDTH]
            seen += beam
            if not beam or (size > 3 and beam[0][0] > min(seen)[0] + 20):
                break
        seen += (e for e in self._around(core, among) if len(e[1]) <= largest and e[0] < math.inf)
        return [subset for _, subset in self._distinct(seen)]
