"""Scores of predictive-state machines: each state and symbol lead to one next state."""

import math
import string
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from discover.evaluators.compiling import kernel
from discover.evaluators.dataset import Dataset, Floats, Ints, spans
from discover.evaluators.direct import (
    Assessment,
    DirectScorer,
    Forecast,
    Request,
    printable,
    series,
)
from discover.evaluators.fit import Starts, Wanted
from discover.evaluators.results import Fit, Scored
from discover.grammar.constants import Support, sized
from discover.grammar.errors import DiscoverError
from discover.grammar.model import Model, marked
from discover.grammar.program import Program

ENTROPY = "machine/h"
_CONTEXTS = 4096


@kernel
def _walk(table: Ints, symbols: Ints, state: int) -> Ints:
    """The state before each symbol."""
    states = np.empty(len(symbols), dtype=np.int64)
    for place in range(len(symbols)):
        states[place] = state
        state = table[state, symbols[place]]
    return states


def _evidence(counts: Floats) -> float:
    """The prequential loss under Jeffreys's prior, which is in closed form. (state, symbol)."""
    half = counts.shape[1] / 2
    each = gammaln(counts.sum(axis=1) + half) - gammaln(half)
    return float(each.sum() - (gammaln(counts + 0.5) - gammaln(0.5)).sum())


def _chances(counts: Floats) -> Floats:
    return np.asarray((counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True))


def _sequences(dataset: Dataset) -> list[list[Ints]]:
    """For each run, its unbroken stretches."""
    columns = (run.observed[dataset.observed[0].name] for run in dataset.runs)
    return [[c[a:b].astype(np.int64) for a, b in spans(np.isfinite(c))] for c in columns]


class MachineScorer(DirectScorer):
    block_rows = 75
    control_name = "a Markov chain of the best order"

    @staticmethod
    def warm_up() -> None:
        _walk(np.zeros((1, 1), np.int64), np.zeros(1, np.int64), 0)

    @cached_property
    def _own(self) -> list[Ints]:
        return [part for parts in _sequences(self.dataset) for part in parts]

    @property
    def _labels(self) -> tuple[str, ...]:
        return self.dataset.observed[0].labels

    def table(self, program: Program) -> Ints:
        """(state, symbol): the next state."""
        states = max((max(t.site[0], t.site[2] + 1) for t in program.terms), default=0) + 1
        table = np.zeros((states, len(self._labels)), dtype=np.int64)
        for term in program.terms:
            table[term.site[:2]] = term.site[2] + 1
        return table

    def constant_count(self, program: Program, equations: Model) -> int:
        return len(self.table(program)) * (len(self._labels) - 1)

    def lower(self, program: Program) -> Model:
        table, names = self.table(program), string.ascii_uppercase
        shown = printable(self._labels)
        lines = [f"{len(table)} state{'s' * (len(table) > 1)}, {marked(ENTROPY)} nat a symbol"]
        constants = [sized(ENTROPY, "h", "entropy rate, in nats a symbol", Support.POSITIVE)]
        for state, row in enumerate(table):
            name, edges = names[state], []
            for i, (symbol, to) in enumerate(zip(shown, row, strict=True)):
                key, meaning = f"state({state})/{i}", f"chance of {symbol} in {name}"
                edges.append(f"{symbol} with chance {marked(key)}, then {names[to]}")
                constants.append(sized(key, f"p{name}{i}", meaning, Support.POSITIVE))
            lines.append(f"{name}: {'; '.join(edges)}")
        labels = {
            str(t): f"{names[t.site[0]]} {shown[t.site[1]]} → {names[t.site[2] + 1]}"
            for t in program.terms
        }
        return Model.stated("machine", lines, constants, labels, names[: len(table)])

    def _counts(self, table: Ints, parts: Sequence[Ints]) -> Floats:
        """(stretch, starting state, state, symbol)."""
        counts = [
            np.bincount(_walk(table, part, start) * table.shape[1] + part, minlength=table.size)
            for part in parts
            for start in range(len(table))
        ]
        return np.reshape(counts, (len(parts), len(table), *table.shape)).astype(np.float64)

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        """Each stretch's starting state is named, at a cost, and so found by turns."""
        table = self.table(program)
        counts, found = self._counts(table, self._own), []
        for total in counts[np.argmax([len(part) for part in self._own])]:
            for _ in range(2):
                best = (counts * np.log(_chances(total))).sum(axis=(2, 3)).argmax(axis=1)
                total = counts[np.arange(len(counts)), best].sum(axis=0)
            found.append(total)
        total = min(found, key=_evidence)
        chances, visits = _chances(total), total.sum(axis=1, keepdims=True)
        deviations = np.sqrt(chances * (1 - chances) / (visits + 2))
        keys = [constant.key for constant in equations.constants]
        entropy = -xlogy(total, total / np.maximum(visits, 1)).sum() / total.sum()
        scatter = (total * (np.log(chances) + entropy) ** 2).sum() ** 0.5 / total.sum()
        return Fit(
            dict(zip(keys, [float(entropy), *chances.ravel().tolist()], strict=True)),
            dict(zip(keys, [float(scatter), *deviations.ravel().tolist()], strict=True)),
            _evidence(total) + len(counts) * math.log(len(table)),
        )

    def chances(self, scored: Scored) -> tuple[Ints, Floats]:
        table, constants = self.table(scored.program), scored.equations.constants[1:]
        chances = np.reshape([scored.fit.values[c.key] for c in constants], table.shape)
        chances = chances.clip(1e-300)
        return table, chances / chances.sum(axis=1, keepdims=True)

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        (table, chances), nats, values, surprises = self.chances(scored), [], [], []
        for parts in _sequences(dataset):
            likely = (self._counts(table, parts) * np.log(chances)).sum(axis=(2, 3))
            nats.append(float(np.sum(math.log(len(table)) - np.logaddexp.reduce(likely, axis=1))))
            values.append(sum(map(len, parts)))
            for part, start in zip(parts, likely.argmax(axis=1), strict=True):
                first = chances[_walk(table, part, start), 0].clip(0.02, 0.98)
                surprises.append(((part == 0) - first) / np.sqrt(first * (1 - first)))
        return Assessment(np.array(nats), np.array(values), series(surprises))

    def _chain(self, parts: Sequence[Ints], order: int) -> Floats:
        """(context, symbol). A stretch's first symbols have shorter contexts of their own."""
        base = len(self._labels) + 1
        counts = np.zeros((base**order, base - 1))
        for part in parts:
            padded = np.pad(part + 1, (order, 0))
            digits = (padded[lag : lag + len(part)] * base**lag for lag in range(order))
            context = sum(digits, 0 * part)
            np.add.at(counts, (context, part), 1)
        return counts

    def control(self, train: Dataset, test: Dataset) -> Floats:
        known = [part for parts in _sequences(train) for part in parts]
        orders = range(1 + int(math.log(_CONTEXTS * 16, len(self._labels) + 1)))
        order = min(orders, key=lambda order: _evidence(self._chain(known, order)))
        losses = -np.log(_chances(self._chain(known, order)))
        return np.array([(self._chain(parts, order) * losses).sum() for parts in _sequences(test)])

    def predict(self, scored: Scored, request: Request) -> Forecast:
        """The given symbols, and then one draw of how they may go on."""
        (table, chances), tables = self.chances(scored), []
        name, random = self.dataset.observed[0].name, np.random.default_rng(0)
        if request.until is not None and not 0 <= request.until <= 1e6:
            raise DiscoverError("--until takes a number of rows, up to a million")
        for run in request.dataset.runs:
            rows = len(run) if request.until is None else int(request.until)
            known = int(np.append(run.complete, False).argmin())
            symbols = run.observed[name][: min(request.given, known, rows)].astype(np.int64)
            start = (self._counts(table, [symbols]) * np.log(chances)).sum(axis=(2, 3)).argmax()
            state, drawn = _walk(table, np.append(symbols, 0), start)[-1], symbols.tolist()
            for draw in random.random(rows - len(drawn)):
                drawn.append(int(np.searchsorted(np.cumsum(chances[state])[:-1], draw)))
                state = table[state, drawn[-1]]
            tables.append({name: [self._labels[symbol] for symbol in drawn]})
        return Forecast(tables)
