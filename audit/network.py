"""A small neural vector field, trained to carry one state estimate to the next."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from discover.evaluators.dataset import Floats, Ints

_EVALUATIONS = 160
_DECAY = 1e-5
_SPREAD = 1.3
"""Of a hidden unit's input at the start. Much less, and every unit is a straight line."""
_SUBSTEPS = 3
_STAGES = ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))
"""Runge-Kutta: how far each stage goes along the slope before it, and its weight in the step."""


@dataclass(frozen=True, eq=False)
class Transitions:
    """Pairs of rows. Features are standardised, the states first, and time is in time scales."""

    before: Floats
    """(pair, feature)."""
    after: Floats
    steps: Floats
    driven: Ints
    """The states whose rates the network gives."""
    known: Floats
    """(feature + 1, state): the other rates, such as x' = v, as a map of the features and 1."""
    discrete: bool = False
    """Whether a step is the rate times its length, as in a map."""


@dataclass(frozen=True, eq=False)
class Network:
    """rates = [z, 1, tanh([z, 1] inner)] outer, for features z."""

    inner: Floats
    outer: Floats
    anchor: Floats
    """Where `inner` began. Weights are pulled there, since at zero a unit dies for good."""


def weight_count(features: int, hidden: int, outputs: int) -> int:
    return (features + 1) * hidden + (features + 1 + hidden) * outputs


def _loss(data: Transitions, inner: Floats, outer: Floats) -> tuple[float, Floats, Floats]:
    """The robust error of Runge-Kutta steps, and its gradients by `inner` and `outer`."""
    features, states, steps = len(inner), data.known.shape[1], data.steps[:, None]
    z, after = (np.hstack([x, np.ones_like(steps)]) for x in (data.before, data.after))
    # Inputs move in a straight line over a step, so they are states with a known rate.
    drift = (after - z) / steps * (np.arange(features) >= states)
    weights = outer @ np.eye(features)[data.driven]
    weights[:features, :states] += data.known
    substeps = 1 if data.discrete else min(math.ceil(data.steps.max()), _SUBSTEPS)
    stages = ((0.0, 1.0),) if data.discrete else _STAGES
    h, layers = steps / substeps, []
    for _ in range(substeps):
        origin, slope = z, drift
        for node, share in stages:
            at = origin + node * h * slope
            layers.append(np.hstack([at, np.tanh(at @ inner)]))
            slope = drift + layers[-1] @ weights
            z = z + share * h * slope
    misses = (z - after) / steps * (np.arange(features) < states)
    count = len(misses) * states
    by_z = 2 * misses / (1 + misses**2) / steps / count
    by_inner, by_weights = np.zeros_like(inner), np.zeros_like(weights)
    for _ in range(substeps):
        by_end, from_next = by_z, np.zeros_like(z)
        for node, share in stages[::-1]:
            layer, by_slope = layers.pop(), share * h * by_end + from_next
            by_layer = by_slope @ weights.T
            by_units = by_layer[:, features:] * (1 - layer[:, features:] ** 2)
            by_weights += layer.T @ by_slope
            by_inner += layer[:, :features].T @ by_units
            by_at = by_layer[:, :features] + by_units @ inner.T
            by_z, from_next = by_z + by_at, node * h * by_at
    return float(np.log1p(misses**2).sum() / count), by_inner, by_weights[:, data.driven]


def train(data: Transitions, hidden: int) -> Network:
    """Fit the network. The same data always gives the same weights."""
    features = data.before.shape[1] + 1
    anchor = np.random.default_rng(0).normal(0, _SPREAD / math.sqrt(features), (features, hidden))
    start = np.append(anchor, np.zeros((features + hidden, len(data.driven))))

    def layers(flat: Floats) -> tuple[Floats, Floats]:
        inner, outer = np.split(flat, [anchor.size])
        return inner.reshape(anchor.shape), outer.reshape(features + hidden, -1)

    def objective(flat: Floats) -> tuple[float, Floats]:
        (loss, by_inner, by_outer), pull = _loss(data, *layers(flat)), flat - start
        return loss + _DECAY * float(pull @ pull), np.append(by_inner, by_outer) + 2 * _DECAY * pull

    with np.errstate(all="ignore"):
        best = minimize(
            objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _EVALUATIONS}
        )
    return Network(*layers(best.x), anchor)
