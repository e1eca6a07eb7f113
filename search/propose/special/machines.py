"""Proposals for machines: split a state, merge two, or lead an edge elsewhere."""

import itertools
from collections.abc import Iterator

import numpy as np

from discover.evaluators.dataset import Ints
from discover.evaluators.special.machines import MachineScorer
from discover.grammar.modules.menu import MOST_STATES
from discover.grammar.program import Program, Term
from discover.search.records import Proposal, View

_MOST_EDITS = 600


def _reached(table: Ints, root: int) -> list[int]:
    order = [root]
    for state in order:
        order += [to for to in dict.fromkeys(table[state].tolist()) if to not in order]
    return order


def canonical(table: Ints) -> Program:
    """Only the states that the machine stays among, numbered so that its code is shortest."""
    orders = [_reached(table, root) for root in range(len(table))]
    fewest, options = min(map(len, orders)), []
    for order in (order for order in orders if len(order) == fewest):
        place = np.zeros(len(table), dtype=np.int64)
        place[order] = range(fewest)
        rows = place[table[order]]
        edges = (Term("edge", (s, x, int(rows[s, x]) - 1)) for s, x in np.argwhere(rows).tolist())
        options.append(Program((), tuple(edges)))
    return min(options, key=lambda program: (len(program.terms), program))


def _split(table: Ints, edges: Ints) -> Ints:
    """The edges, which lead to one state, lead to a copy of it instead."""
    longer = np.vstack([table, table[table[*edges[0]]]])
    longer[*edges.T] = len(table)
    return longer


def _edits(table: Ints) -> Iterator[Ints]:
    states, edges = range(len(table)), np.argwhere(table >= 0)
    for kept, lost in itertools.permutations(states, 2):
        yield np.where(table == lost, kept, table)
    if len(table) < MOST_STATES:
        for edge in edges:
            yield (longer := _split(table, edge[None]))
            alike = edges[(table[*edges.T] == table[*edge]) & (edges[:, 1] == edge[1])]
            yield (grouped := _split(table, alike))
            grouped = grouped.copy()
            grouped[-1, edge[1]] = len(table) if table[table[*edge], edge[1]] == table[*edge] else 0
            yield grouped
            # Some memory pays only when two steps of it come together.
            if len(longer) < MOST_STATES and table.size <= 12:
                yield from (
                    _split(longer, np.array([[len(table), x]])) for x in range(table.shape[1])
                )
    for edge, to in itertools.product(edges, states):
        moved = table.copy()
        moved[*edge] = to
        yield moved


def _last_symbols(symbols: int, order: int) -> Ints:
    """The machine whose state is the last few symbols."""
    return np.asarray(
        (np.arange(symbols**order)[:, None] * symbols + np.arange(symbols)) % symbols**order
    )


def propose(view: View[MachineScorer]) -> Iterator[Proposal]:
    symbols = len(view.scorer.dataset.observed[0].labels)
    for order in range(4) if not view.leaders else ():
        if symbols**order <= MOST_STATES:
            yield Proposal(canonical(_last_symbols(symbols, order)))
    for parent in view.members:
        tables = itertools.islice(_edits(view.scorer.table(parent.program)), _MOST_EDITS)
        yield from (Proposal(canonical(table), parent) for table in tables)
