"""A small neural vector field, trained in torch to carry one state estimate to the next."""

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


@dataclass(frozen=True, eq=False)
class Network:
    """rates = [z, 1, tanh([z, 1] inner)] outer, for features z."""

    inner: Floats
    outer: Floats
    anchor: Floats
    """Where `inner` began. Weights are pulled there, since at zero a unit dies for good."""


def weight_count(features: int, hidden: int, outputs: int) -> int:
    return (features + 1) * hidden + (features + 1 + hidden) * outputs


def train(data: Transitions, hidden: int) -> Network:
    """Least robust error of Runge-Kutta steps. The same data always gives the same weights."""
    import torch

    features, states = data.before.shape[1] + 1, data.known.shape[1]
    random = np.random.default_rng(0)
    inner = random.normal(0, _SPREAD / math.sqrt(features), (features, hidden))
    start = np.append(inner, np.zeros((features + hidden, len(data.driven))))
    ones = np.ones((len(data.steps), 1))
    before, after = (torch.tensor(np.hstack([z, ones])) for z in (data.before, data.after))
    steps = torch.tensor(data.steps[:, None])
    # Inputs move in a straight line over a step, so they are states with a known rate.
    drift = (after - before) / steps * (torch.arange(features) >= states)
    known = torch.tensor(np.pad(data.known, ((0, 0), (0, features - states))))
    place = torch.eye(features, dtype=torch.float64)[torch.tensor(data.driven)]
    substeps = min(math.ceil(data.steps.max()), _SUBSTEPS)
    h, anchor = steps / substeps, torch.tensor(start)

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = torch.tensor(flat, requires_grad=True)
        first = weights[: inner.size].view(features, hidden)
        outer = weights[inner.size :].view(features + hidden, -1) @ place
        linear, last = known + outer[:features], outer[features:]

        def rates(z: torch.Tensor) -> torch.Tensor:
            return torch.addmm(torch.addmm(drift, z, linear), torch.tanh(z @ first), last)

        z = before
        for _ in range(substeps):
            a = rates(z)
            b = rates(z + h / 2 * a)
            c = rates(z + h / 2 * b)
            z = z + h / 6 * (a + 2 * (b + c) + rates(z + h * c))
        misses = ((z - after) / steps)[:, :states]
        loss = torch.log1p(misses**2).mean() + _DECAY * ((weights - anchor) ** 2).sum()
        return loss.item(), torch.autograd.grad(loss, weights)[0].numpy()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums in a fixed order
    try:
        with torch.enable_grad():  # the caller may have turned gradients off
            # Importing `torch.optim` would cost more time and memory than the whole training.
            best = minimize(
                objective, start, jac=True, method="L-BFGS-B", options={"maxfun": _EVALUATIONS}
            ).x
    finally:
        torch.set_num_threads(threads)
    outer = best[inner.size :].reshape(features + hidden, -1)
    return Network(best[: inner.size].reshape(inner.shape), outer, inner)
