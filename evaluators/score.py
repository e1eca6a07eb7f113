"""The score of a program, in nats, and paired comparisons between two."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.fit import fit
from discover.evaluators.model import Model
from discover.evaluators.protocol import Piece, Protocol, scored_pieces
from discover.evaluators.results import Fit, Scored
from discover.evaluators.rows import Rows
from discover.evaluators.simulate import Simulator
from discover.grammar.code import structure_nats
from discover.grammar.equations import Equations
from discover.grammar.language import Language
from discover.grammar.lower import lower
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import Scales

BLOCK_ENDS = (1 / 8, 1 / 4, 1 / 2, 1.0)
"""Each block reaches this far into every piece of the data."""
_SMALLEST_BLOCK = 12
_ONE_SIDED_95 = 1.645


@dataclass(frozen=True, eq=False)
class Trace:
    """What the filter saw under a fitted program."""

    states: Floats
    innovations: Floats
    variances: Floats


class Scorer:
    """Scores programs on one dataset under one protocol. Safe to share between threads."""

    def __init__(
        self, language: Language, dataset: Dataset, protocol: Protocol, rows: Rows | None = None
    ) -> None:
        self.language, self.dataset, self.protocol = language, dataset, protocol
        self.rows = rows or Rows(protocol, scored_pieces(dataset, protocol))
        self.trace = lru_cache(64)(self._trace)
        self.free_run_r2 = lru_cache(1024)(self._free_run_r2)
        self.gain_bound = lru_cache(4096)(self._gain_bound)

    def lower(self, program: Program) -> Equations:
        return lower(self.language, program, self.protocol.scales)

    def code(self, program: Program, equations: Equations) -> tuple[float, float]:
        """The structure and parameter nats. Each constant is written to one part in √n."""
        each = 0.5 * math.log(self.rows.count)
        return structure_nats(self.language, program), each * len(equations.constants)

    def score(
        self,
        program: Program,
        equations: Equations,
        starts: Sequence[Mapping[str, float]],
        bar_nats: float = math.inf,
        wanted: Callable[[], bool] = lambda: True,
    ) -> Scored:
        """The blocks' scores telescope into the evidence of all of them, so one fit is enough."""
        code = self.code(program, equations)
        result = fit(Model(equations, self.rows), starts, bar_nats - sum(code), wanted)
        return Scored(program, equations, result, *code)

    def blocks(
        self,
        equations: Equations,
        start: Mapping[str, float],
        wanted: Callable[[], bool] = lambda: True,
    ) -> list[Fit]:
        """Fits to the first block, the first two, and so on, each started from the one before.

        The rise in `data_nats` from one to the next is -log p(block | earlier blocks). No fit sees
        a later block. This is also the safe way in from a rough start.
        """
        fits: list[Fit] = []
        for end in BLOCK_ENDS:
            rows = self.rows.head(end)
            if rows.count >= _SMALLEST_BLOCK or end == 1:
                starts = [start, *(last.values for last in fits[-1:])]
                fits.append(fit(Model(equations, rows), starts, wanted=wanted))
        return fits

    def _trace(self, scored: Scored) -> Trace:
        seen = Model(scored.equations, self.rows).predict(scored.fit.values)
        return Trace(seen.states, seen.innovations[:, 0].copy(), seen.variances[:, 0].copy())

    def _free_run_r2(self, scored: Scored) -> float:
        return Simulator(scored.equations, scored.fit.values, self.protocol).r2(self.rows.pieces)

    def _gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """A lower confidence bound on the nats that `richer` saves.

        The noise is that of the total gain: each value's gain less what `richer` itself expects
        there, summed in batches. Evidence that is merely uneven along the record adds nothing.
        """
        a, b = self.trace(simpler), self.trace(richer)
        apart = a.innovations - b.innovations
        surprise = (b.innovations**2 - b.variances) * (1 / a.variances - 1 / b.variances) / 2
        surprise += apart * b.innovations / a.variances
        edges = np.arange(0, len(surprise), round(math.sqrt(len(surprise))))
        noise = float(np.linalg.norm(np.add.reduceat(surprise, edges)))
        return simpler.total_nats - richer.total_nats - _ONE_SIDED_95 * noise


def warm_up() -> None:
    """Compile the kernels, or load them from disk, so that no budget is charged for it."""
    scales = Scales(1.0, 0.0, (0.0,), (1.0,), (1.0,), ((0.0, 1.0),))
    program = Program((Slot(Role.STILL),), (Term("sensor_noise", (0,)),))
    piece = Piece(0, np.arange(4.0), np.ones((4, 1)), np.zeros((4, 1)), np.empty((4, 0)))
    fit(
        Model(lower(Language(1, 0), program, scales), Rows(Protocol(scales, (1.0,)), [piece])), [{}]
    )
