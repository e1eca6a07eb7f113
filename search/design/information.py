"""What an experiment would tell, in nats, when each program's forecast is Gaussian.

In units of the noise, a program expects y = mean + spread θ + ε, with θ and ε standard normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # loads each part at its first use
from scipy.special import ndtri, rel_entr, softmax

from discover.evaluators.dataset import Floats


@dataclass(frozen=True, eq=False)
class Expectation:
    mean: Floats
    spread: Floats
    """(value, constant): what the uncertainty of its constants does to the forecast."""


class Disagreement:
    """The forecasts, in the few dimensions in which they differ."""

    def __init__(self, forecasts: Sequence[Expectation]) -> None:
        tables = [np.column_stack([each.mean, each.spread]) for each in forecasts]
        small = np.linalg.qr(np.hstack(tables), mode="r")
        parts = np.split(small, np.cumsum([table.shape[1] for table in tables])[:-1], axis=1)
        self._means = [part[:, 0] for part in parts]
        self._shapes = [np.linalg.svd(part[:, 1:], full_matrices=False) for part in parts]
        self.constants_nats = np.array([0.5 * np.log1p(s.S**2).sum() for s in self._shapes])
        """For each program, what the experiment tells about its constants."""

    def direction(self, program: int, which: int = 0) -> Floats:
        """A unit change of its constants that moves its forecast most, or next most."""
        axes = self._shapes[program].Vh
        return np.asarray(axes[min(which, len(axes) - 1)]) if len(axes) else np.empty(0)

    def _log_density(self, program: int, points: Floats) -> Floats:
        (axes, gains, _), apart = self._shapes[program], points - self._means[program]
        along = apart @ axes
        square = ((apart - along @ axes.T) ** 2).sum(axis=-1) + (along**2 / (1 + gains**2)).sum(
            axis=-1
        )
        return np.asarray(-0.5 * square - self.constants_nats[program])

    def densities(self, draws: int) -> Floats:
        """(truth, judge, draw): the log density of outcomes that each program might bring."""
        size = len(self._means[0])
        even = scipy.stats.qmc.Sobol(2 * size, seed=0).random(draws)
        noise, free = np.split(ndtri(even.clip(1e-9, 1 - 1e-9)), 2, axis=1)
        points = np.array(
            [
                mean + noise + (free[:, : len(gains)] * gains) @ axes.T
                for mean, (axes, gains, _) in zip(self._means, self._shapes, strict=True)
            ]
        )
        return np.stack([self._log_density(each, points) for each in range(len(points))], axis=1)


def mutual_information(densities: Floats, weights: Floats) -> float:
    """Between the outcome and the program: H(Σ w q) - Σ w H(q).

    It is taken as the mean divergence of the posterior from the weights, which varies far less.
    """
    posterior = softmax(densities + np.log(weights)[:, None], axis=1)
    return float(weights @ rel_entr(posterior, weights[:, None]).sum(axis=1).mean(axis=1))


def separations(densities: Floats) -> Floats:
    """For each program, the evidence expected for it against the first if it is true, or for the
    first against it if that is, whichever is more."""
    programs = np.arange(len(densities))
    if_true = densities[programs, programs] - densities[:, 0]
    return np.asarray(
        np.maximum(if_true.mean(axis=1), (densities[0, 0] - densities[0]).mean(axis=1))
    )
