"""A likelihood that is known only by the losses of its parts."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.fit import Differences, Point, Surface, Wanted, square_root
from discover.grammar.constants import Constant

_DIFFERENCES = Differences(1e-4)
_FLATTEST = 0.05
_REACHES = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)


class Losses(Surface):
    """The scatter of the parts' slopes gives the information."""

    trusted_nats = 0.5
    patience = 1

    def __init__(
        self, constants: Sequence[Constant], losses: Callable[[Mapping[str, float]], Floats],
        wanted: Wanted,
    ) -> None:  # fmt: skip
        super().__init__(constants, wanted)
        self._losses = losses

    def at(self, theta: Floats) -> Point | None:
        self.check_wanted()
        table = np.array([self._parts(lane) for lane in _DIFFERENCES.lanes(theta)])
        slopes = _DIFFERENCES.slopes(table)
        centred = slopes - slopes.mean(axis=1, keepdims=True)
        return self.point(theta, float(table[0].sum()), slopes.sum(axis=1), centred @ centred.T)

    def stepped(self, point: Point, step: Floats) -> Point | None:
        """The step is doubled while that gains. Far from the best fit, slopes overstate the
        curvature, and a value costs much less than they do."""
        reach, least = 0.0, point.nats
        for share in _REACHES:
            if not (nats := self._nats(point.theta + share * step)) < least:
                break
            reach, least = share, nats
        return self.at(point.theta + reach * step) if reach else None

    def errors(self, values: Mapping[str, float]) -> dict[str, float]:
        """Widened to the curvature over two errors each way. Slopes overstate the information where
        the losses are rough, or where one part's gain is the next one's loss."""
        prior, theta = self.prior, self.prior.theta(values)
        if (point := self.at(theta)) is None:
            return {}
        axes = square_root(point.curvature)

        def rise(step: Floats) -> float:
            ends = theta + 2 * step, theta - 2 * step
            return sum(self._nats(end) - point.nats for end in ends) / 4

        curvature = np.diag([rise(axis) for axis in axes.T])
        for i, j in itertools.combinations(range(len(theta)), 2):
            both = rise(axes[:, i] + axes[:, j]) - curvature[i, i] - curvature[j, j]
            curvature[i, j] = curvature[j, i] = both / 2
        spectrum, turn = np.linalg.eigh(curvature)
        wide = np.linalg.norm(axes @ turn / np.sqrt(spectrum.clip(_FLATTEST, 1)), axis=1)
        return prior.named(wide * prior.slopes(theta))

    def _parts(self, theta: Floats) -> Floats:
        return self._losses(self.prior.named(self.prior.values(theta)))

    def _nats(self, theta: Floats) -> float:
        return float(self._parts(theta).sum()) + self.prior.cost(theta)[0]
