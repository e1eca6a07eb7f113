"""Worlds whose objects are born and die, seen as counts or as unlabelled detections."""

import numpy as np

from discover.evaluators.dataset import Floats
from discover.worlds.world import Columns, Knob, world


@world(vary={"start": Knob(0, 100, means="n")})
def population(
    seed: int, birth: float = 5.0, death: float = 0.25, annihilation: float = 0.0,
    start: int = 20, seen: float = 1.0, samples: int = 1000, step: float = 0.5,
) -> Columns:  # fmt: skip
    """a count of objects that are born, die and annihilate in pairs; a share `seen` is counted"""
    random, times = np.random.default_rng(seed), step * np.arange(float(samples))
    counts, number, now = np.empty(samples, dtype=int), start, 0.0
    while now <= times[-1]:  # Gillespie's exact method
        rates = np.array([birth, death * number, annihilation * number * (number - 1) / 2])
        counts[times >= now] = number
        if not rates.any():
            break
        now += random.exponential(1 / rates.sum())
        number += int(random.choice((1, -1, -2), p=rates / rates.sum()))
    return {"t": times, "n": random.binomial(counts, seen)}


@world
def swarm(
    seed: int, birth: float = 1.0, death: float = 0.15, start: int = 6, seen: float = 0.9,
    clutter: float = 1.0, noise: float = 0.01, frames: int = 300, step: float = 0.2,
) -> Columns:  # fmt: skip
    """detections, with misses and clutter, of objects that circle in a trap until they die"""
    random, rows = np.random.default_rng(seed), list[Floats]()
    turn = np.array([[np.cos(step), -np.sin(step)], [np.sin(step), np.cos(step)]])
    objects = random.standard_normal((start, 2, 2))  # object, coordinate, (position, velocity)
    for frame in range(frames):
        found = objects[random.random(len(objects)) < seen, :, 0]
        found = found + noise * random.standard_normal(found.shape)
        found = np.vstack([found, random.uniform(-3, 3, (random.poisson(clutter), 2))])
        found = random.permutation(found) if len(found) else np.full((1, 2), np.nan)
        rows.append(np.column_stack([np.full(len(found), round(frame * step, 9)), found]))
        alive = random.random(len(objects)) < np.exp(-death * step)
        arrivals = birth * (-np.expm1(-death * step) / death if death else step)
        born = random.standard_normal((random.poisson(arrivals), 2, 2))
        objects = np.concatenate([objects[alive] @ turn, born])
    return dict(zip(("t", "x", "y"), np.vstack(rows).T, strict=True))
