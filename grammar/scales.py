"""Typical sizes in the data. Every prior is stated in them, so units cannot change a structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from discover.grammar.expr import TIME, Expr
from discover.grammar.variables import Variable, input_of, value_of, velocity_of

HIDDEN_LIMIT = 8


@dataclass(frozen=True)
class Scales:
    time: float
    """The time in which the signal changes by its own spread: 1/ω for an oscillation."""
    epoch: float
    """The time from which a periodic drive's phase is counted."""
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    noises: tuple[float, ...]
    """Each channel's white noise, estimated without any model."""
    rows: tuple[tuple[float, ...], ...]
    """A few typical rows: the time, the channels, then the inputs."""
    step: float = 0.0
    """The time between rows, if every gap is a whole number of such steps."""
    rails: tuple[tuple[float | None, float | None], ...] = ()
    """Each channel's least and greatest value, if it rests there as a clipped sensor does."""
    stepwise: tuple[int, ...] = ()
    """The inputs that mostly keep their value from row to row, and so are taken to be held."""

    def centre(self, state: Variable) -> float:
        """Its typical value."""
        return 0.0 if state.is_velocity else self.centres[self._channel(state.slot)]

    def size(self, state: Variable) -> float:
        """Its typical variation."""
        return self.spreads[self._channel(state.slot)] / (self.time if state.is_velocity else 1)

    @cached_property
    def magnitudes(self) -> tuple[float, ...]:
        """The sizes that a constant of unknown unit may well have: 1, the data's, or inverses."""
        sizes = [own for own in (self.time, *np.abs(self.rows)[:, 1:].mean(axis=0)) if own > 0]
        return (1.0, *map(float, sizes), *(float(1 / own) for own in sizes))

    def _channel(self, slot: int) -> int:
        """A hidden variable has no unit of its own, and borrows the first channel's."""
        return slot if slot < len(self.spreads) else 0

    @cached_property
    def samples(self) -> dict[Expr, NDArray[np.float64]]:
        """Typical values of every variable. Unobserved ones are observed ones, shuffled."""
        table, channels = np.array(self.rows).T, len(self.spreads)
        shuffle = np.random.default_rng(0).permutation
        leaves = {TIME: table[0]}
        for slot in range(channels + HIDDEN_LIMIT):
            values = table[1 + self._channel(slot)]
            leaves[value_of(slot).leaf] = values if slot < channels else shuffle(values)
            leaves[velocity_of(slot).leaf] = shuffle(values - values.mean()) / self.time
        for j, values in enumerate(table[1 + channels :]):
            leaves[input_of(j).leaf] = values
        return leaves
