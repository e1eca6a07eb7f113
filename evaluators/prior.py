"""The prior of a program's constants, over the unit-free numbers θ that are fitted."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.grammar.constants import Constant, Support

_LOG_WIDTH = {Support.POSITIVE: 1.5, Support.NOISE: 4.0, Support.UNKNOWN: 15.0}
NEGATIVE_SHARE = 0.12
"""Of unknown constants. People write their signs into an equation, so most are positive."""
_BOUNDED = (Support.NONNEGATIVE, Support.FRACTION)


def parameter_nats(constants: int, values: int) -> float:
    """The charge for constants, in every domain: ½ ln n each, for n scored values."""
    return 0.5 * math.log(max(values, 2)) * constants


class Prior:
    def __init__(self, constants: Sequence[Constant]) -> None:
        self.keys = [constant.key for constant in constants]
        self.starts = np.array([constant.starts[0] for constant in constants])
        self.noise = np.array([c.domain is Support.NOISE for c in constants], dtype=bool)
        self.fraction = np.array([c.domain is Support.FRACTION for c in constants], dtype=bool)
        self.bounded = np.array([c.domain in _BOUNDED for c in constants], dtype=bool)
        self.logarithmic = np.array([c.domain in _LOG_WIDTH for c in constants], dtype=bool)
        self._signed = np.array([c.domain is Support.UNKNOWN for c in constants], dtype=bool)
        self._unusual = any(c.domain in (Support.UNKNOWN, Support.FRACTION) for c in constants)
        self._sizes = np.array([constant.size for constant in constants])
        self._centres = np.array([constant.centre for constant in constants])
        self._precision = np.array([_LOG_WIDTH.get(c.domain, 1.0) ** -2 for c in constants])
        cauchy = np.where(self.bounded, math.pi / 2, math.pi)
        normal = np.sqrt(2 * math.pi / self._precision)
        self._normaliser = float(np.log(np.where(self.logarithmic, normal, cauchy)).sum())

    def values(self, theta: Floats) -> Floats:
        """The constants in the user's units. The last axis of `theta` is the constant."""
        grown = np.exp(np.minimum(theta, 200), where=self.logarithmic, out=theta.copy())
        if self._unusual:
            grown[..., self._signed] = np.sinh(theta[..., self._signed].clip(-200, 200))
            grown[..., self.fraction] = np.exp(-theta[..., self.fraction].clip(0, 200))
        return np.asarray(self._centres + self._sizes * grown)

    def named(self, numbers: Floats) -> dict[str, float]:
        """One number for each constant, by its key."""
        return dict(zip(self.keys, numbers.tolist(), strict=True))

    def slopes(self, theta: Floats) -> Floats:
        """d value / d θ."""
        values = self.values(theta)
        slopes = np.where(self.logarithmic, values, self._sizes)
        slopes[..., self._signed] = np.hypot(values, self._sizes)[..., self._signed]
        slopes[..., self.fraction] = -values[..., self.fraction]
        return slopes

    def theta(self, values: Mapping[str, float]) -> Floats:
        """The inverse of `values`. A constant that is not given takes its first start."""
        given = np.array([values.get(key, math.nan) for key in self.keys])
        theta = (given - self._centres) / self._sizes
        positive = self.logarithmic & ~self._signed
        theta[positive] = np.log(np.maximum(theta[positive], 1e-30))
        theta[self._signed] = np.arcsinh(theta[self._signed])
        theta[self.fraction] = -np.log(np.maximum(theta[self.fraction], 1e-30))
        theta[self.bounded] = np.maximum(theta[self.bounded], 0)
        return np.where(np.isfinite(theta), theta, self.starts)

    def cost(self, theta: Floats) -> tuple[float, Floats]:
        """-log density, and a curvature Λ such that the gradient is Λθ."""
        square = theta * theta
        nats = np.where(self.logarithmic, 0.5 * self._precision * square, np.log1p(square))
        curvature = np.where(self.logarithmic, self._precision, 2 / (1 + square))
        if self._unusual:
            signs = np.where(theta[self._signed] < 0, NEGATIVE_SHARE, 1 - NEGATIVE_SHARE)
            nats[self._signed] -= np.log(2 * signs)
        return self._normaliser + float(nats.sum()), curvature
