"""The compiled Poisson multi-Bernoulli filter, for detections that carry no labels.

Each track has a chance of existing and two Gaussian states: for having been seen in the last frame,
and for having been missed. Merged into one, the wide state of a miss would blur a young track, and
the fit would understate misses and births to avoid that. Belief propagation weighs which detection
belongs to which track, and its Bethe energy gives the probability of each frame.
"""

import math
from typing import NamedTuple

import numpy as np

from discover.evaluators.compiling import inner, kernel
from discover.evaluators.dataset import Floats, Ints

_MOST_TRACKS = 600
_FORGOTTEN = 1e-5
_SWEEPS = 6
X, V, XX, XV, VV = range(5)
SEEN, MISSED = range(2)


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


@inner
def _predict(tracks: Floats, count: int, flow: Floats, forces: Floats) -> None:
    a, b, c, d = flow[0], flow[1], flow[2], flow[3]
    for i, case in np.ndindex(count, 2):
        for axis in range(tracks.shape[2]):
            s = tracks[i, case, axis]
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


@inner
def _add(sums: Floats, weight: float, x: float, v: float, xx: float, xv: float, vv: float) -> None:
    sums[X] += weight * x
    sums[V] += weight * v
    sums[XX] += weight * (xx + x * x)
    sums[XV] += weight * (xv + x * v)
    sums[VV] += weight * (vv + v * v)


@inner
def _update(
    track: Floats, shares: Floats, chances: Floats, points: Floats, noises: Floats, sums: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """`shares` weighs the track's cases, and `chances` each case's taking each detection."""
    taken = chances.sum()
    for axis in range(track.shape[1]):
        x0, v0 = track[SEEN, axis, X], track[SEEN, axis, V]
        sums.fill(0.0)
        for case in range(2):
            s = track[case, axis]
            x, v, variance = s[X] - x0, s[V] - v0, s[XX] + noises[axis]
            _add(sums[MISSED], shares[case], x, v, s[XX], s[XV], s[VV])
            kx, kv = s[XX] / variance, s[XV] / variance
            xx, xv, vv = s[XX] - kx * s[XX], s[XV] - kx * s[XV], s[VV] - kv * s[XV]
            for j in range(len(points)):
                if chances[case, j] > 0:
                    miss, weight = points[j, axis] - s[X], chances[case, j] / taken
                    _add(sums[SEEN], weight, x + kx * miss, v + kv * miss, xx, xv, vv)
        for case in range(2):
            s, m = out[case, axis], sums[case if taken > 0 else MISSED]
            s[X], s[V], s[XV] = x0 + m[X], v0 + m[V], m[XV] - m[X] * m[V]
            s[XX], s[VV] = max(m[XX] - m[X] ** 2, 0.0), max(m[VV] - m[V] ** 2, 0.0)


@inner
def _weigh(track: Floats, shares: Floats, points: Floats, noises: Floats, chances: Floats) -> None:
    """Each case's share of the track's density at each detection."""
    for case in range(2):
        for j in range(len(points)):
            square, volume = 0.0, 1.0
            for axis in range(points.shape[1]):
                spread = track[case, axis, XX] + noises[axis]
                square += (points[j, axis] - track[case, axis, X]) ** 2 / spread
                volume *= 2 * math.pi * spread
            if square < 80:
                chances[case, j] = shares[case] * math.exp(-0.5 * square) / math.sqrt(volume)


@kernel
def track(law: Swarm, steps: Floats, kinds: Ints, counts: Floats, points: Floats) -> Floats:
    """(frame, 3): the loss, the number of objects, and the count's standardised surprise."""
    axes = points.shape[2]
    tracks, exists = np.zeros((_MOST_TRACKS, 2, axes, 5)), np.zeros(_MOST_TRACKS)
    shares, sums = np.zeros((_MOST_TRACKS, 2)), np.zeros((2, 5))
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
        chances = np.zeros((count, 2, len(here)))
        nats = variance = law.clutter + law.seen * unseen
        for j in range(len(here)):
            fresh[j] = law.seen * unseen
            for axis in range(axes):
                fresh[j] *= math.exp(-0.5 * here[j, axis] ** 2) / math.sqrt(2 * math.pi)
            nats -= math.log(fresh[j] + law.clutter / law.volume)
        for i in range(count):
            hit = exists[i] * law.seen
            nats, variance = nats - math.log1p(-hit), variance + hit * (1 - hit)
            _weigh(tracks[i], shares[i], here, law.noises, chances[i])
            for j in range(len(here)):
                against = (1 - hit) * (fresh[j] + law.clutter / law.volume)
                for case in range(2):
                    chances[i, case, j] *= hit / against
                    odds[i, j] += chances[i, case, j]
        outward, inward, assignments = _associate(odds)
        found[frame, 0] = nats - assignments
        surprise = len(here) - law.clutter - law.seen * found[frame, 1]
        found[frame, 2] = surprise / math.sqrt(variance)
        kept = 0
        for i in range(count):
            taken = 0.0
            for case in range(2):
                for j in range(len(here)):
                    chances[i, case, j] *= inward[i, j]
                    taken += chances[i, case, j]
            missed = exists[i] * (1 - law.seen) / (1 - exists[i] * law.seen)
            chance = (taken + missed) / (1 + taken)
            if chance > _FORGOTTEN:
                _update(tracks[i], shares[i], chances[i], here, law.noises, sums, tracks[kept])
                shares[kept, SEEN] = taken / (taken + missed)
                shares[kept, MISSED] = missed / (taken + missed)
                exists[kept], kept = chance, kept + 1
        for j in range(len(here)):
            chance = fresh[j] / (fresh[j] + law.clutter / law.volume) / (1 + outward[:, j].sum())
            if chance > _FORGOTTEN and kept < _MOST_TRACKS:
                for case, axis in np.ndindex(2, axes):
                    s = tracks[kept, case, axis]
                    s[X], s[V], s[XV] = here[j, axis], 0, 0
                    s[XX], s[VV] = law.noises[axis], law.speed
                shares[kept, SEEN], shares[kept, MISSED] = 1, 0
                exists[kept], kept = chance, kept + 1
        count, unseen = kept, unseen * (1 - law.seen)
    return found
