"""The compiled Poisson multi-Bernoulli filter, for detections that carry no labels.

Each track has a chance of existing and a Gaussian state. Belief propagation weighs which detection
belongs to which track, and its Bethe energy gives the probability of each frame.
"""

import math
from typing import NamedTuple

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.lanes import kernel

_MOST_TRACKS = 600
_FORGOTTEN = 1e-5
_SWEEPS = 6
X, V, XX, XV, VV = range(5)


class Swarm(NamedTuple):
    """A law, with every coordinate in units of its spread about its mean."""

    flows: Floats
    """(kind of step, 9): the 2 by 2 transition, the response to a force, and the process noise."""
    forces: Floats
    noises: Floats
    speed: float
    """The variance of a new object's velocity."""
    number: float
    birth: float
    death: float
    annihilation: float
    seen: float
    clutter: float
    volume: float


@kernel
def _predict(tracks: Floats, count: int, flow: Floats, forces: Floats) -> None:
    a, b, c, d = flow[0], flow[1], flow[2], flow[3]
    for i in range(count):
        for axis in range(tracks.shape[1]):
            s = tracks[i, axis]
            x, v, xx, xv, vv = s[X], s[V], s[XX], s[XV], s[VV]
            s[X] = a * x + b * v + flow[4] * forces[axis]
            s[V] = c * x + d * v + flow[5] * forces[axis]
            s[XX] = a * a * xx + 2 * a * b * xv + b * b * vv + flow[6]
            s[XV] = a * c * xx + (a * d + b * c) * xv + b * d * vv + flow[7]
            s[VV] = c * c * xx + 2 * c * d * xv + d * d * vv + flow[8]


@kernel
def _associate(odds: Floats) -> tuple[Floats, Floats, float]:
    """The messages from tracks and from detections, and the log of the sum over assignments."""
    tracks, points = odds.shape
    outward, inward, total = np.zeros((tracks, points)), np.ones((tracks, points)), 0.0
    for sweep in range(_SWEEPS):
        total = 0.0
        for i in range(tracks):
            claimed = 0.0
            for j in range(points):
                claimed += odds[i, j] * inward[i, j]
            for j in range(points):
                outward[i, j] = odds[i, j] / (1 + max(claimed - odds[i, j] * inward[i, j], 0.0))
        for j in range(points):
            claimed = 0.0
            for i in range(tracks):
                claimed += outward[i, j]
            for i in range(tracks):
                inward[i, j] = 1 / (1 + max(claimed - outward[i, j], 0.0))
            total += math.log1p(claimed) if sweep == _SWEEPS - 1 else 0.0
    for i in range(tracks):
        claimed = 0.0
        for j in range(points):
            claimed += odds[i, j] * inward[i, j]
            if odds[i, j] > 0:
                total -= math.log1p(outward[i, j] * inward[i, j])
        total += math.log1p(claimed)
    return outward, inward, total


@kernel
def _update(track: Floats, chances: Floats, points: Floats, noises: Floats) -> None:
    """Merge the track's updates by each detection, and its miss, into one Gaussian."""
    for axis in range(len(track)):
        s, mean, square, taken = track[axis], 0.0, 0.0, 0.0
        for j in range(len(chances)):
            miss = points[j, axis] - s[X]
            mean, square = mean + chances[j] * miss, square + chances[j] * miss * miss
            taken += chances[j]
        variance = s[XX] + noises[axis]
        kx, kv, change = s[XX] / variance, s[XV] / variance, square - mean * mean - taken * variance
        s[X], s[V] = s[X] + kx * mean, s[V] + kv * mean
        s[XX] = max(s[XX] + kx * kx * change, 0.0)
        s[XV], s[VV] = s[XV] + kx * kv * change, max(s[VV] + kv * kv * change, 0.0)


@kernel
def track(law: Swarm, steps: Floats, kinds: Ints, counts: Floats, points: Floats) -> Floats:
    """(frame, 3): the loss, the number of objects, and the count's standardised surprise."""
    axes = points.shape[2]
    tracks, exists = np.zeros((_MOST_TRACKS, axes, 5)), np.zeros(_MOST_TRACKS)
    found, count, unseen = np.zeros((len(counts), 3)), 0, law.number
    for frame in range(len(counts)):
        if frame:
            step, others = steps[frame - 1], max(exists[:count].sum() + unseen - 1, 0.0)
            hazard = law.death + law.annihilation * others
            survives = math.exp(-hazard * step)
            unseen = unseen * survives - law.birth * math.expm1(-hazard * step) / hazard
            exists[:count] *= survives
            _predict(tracks, count, law.flows[kinds[frame - 1]], law.forces)
        found[frame, 1] = exists[:count].sum() + unseen
        if math.isnan(counts[frame]):
            continue
        here = points[frame, : int(counts[frame])]
        odds, fresh = np.zeros((count, len(here))), np.zeros(len(here))
        nats = variance = law.clutter + law.seen * unseen
        for j in range(len(here)):
            fresh[j] = law.seen * unseen
            for axis in range(axes):
                fresh[j] *= math.exp(-0.5 * here[j, axis] ** 2) / math.sqrt(2 * math.pi)
            nats -= math.log(fresh[j] + law.clutter / law.volume)
        for i in range(count):
            hit = exists[i] * law.seen
            nats, variance = nats - math.log1p(-hit), variance + hit * (1 - hit)
            for j in range(len(here)):
                square, volume = 0.0, 1.0
                for axis in range(axes):
                    spread = tracks[i, axis, XX] + law.noises[axis]
                    square += (here[j, axis] - tracks[i, axis, X]) ** 2 / spread
                    volume *= 2 * math.pi * spread
                if square < 80:
                    density = math.exp(-0.5 * square) / math.sqrt(volume)
                    odds[i, j] = hit * density / (1 - hit) / (fresh[j] + law.clutter / law.volume)
        outward, inward, assignments = _associate(odds)
        found[frame, 0] = nats - assignments
        found[frame, 2] = (len(here) - law.clutter - law.seen * found[frame, 1]) / math.sqrt(
            variance
        )
        kept = 0
        for i in range(count):
            chances = odds[i] * inward[i]
            alive = chances.sum() + exists[i] * (1 - law.seen) / (1 - exists[i] * law.seen)
            chance = alive / (1 + chances.sum())
            if chance > _FORGOTTEN:
                _update(tracks[i], chances / alive, here, law.noises)
                for axis in range(axes):
                    for part in range(5):
                        tracks[kept, axis, part] = tracks[i, axis, part]
                exists[kept], kept = chance, kept + 1
        for j in range(len(here)):
            chance = fresh[j] / (fresh[j] + law.clutter / law.volume) / (1 + outward[:, j].sum())
            if chance > _FORGOTTEN and kept < _MOST_TRACKS:
                for axis in range(axes):
                    s = tracks[kept, axis]
                    s[X], s[V], s[XX], s[XV], s[VV] = (
                        here[j, axis],
                        0,
                        law.noises[axis],
                        0,
                        law.speed,
                    )
                exists[kept], kept = chance, kept + 1
        count, unseen = kept, unseen * (1 - law.seen)
    return found
