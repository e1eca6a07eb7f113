"""Random laws through flawed instruments: python -m benchmarks.blind FIRST_SEED [--draws N]"""

import time
from collections import Counter

import numpy as np
import typer

import discover
from benchmarks.common import header, in_parallel, row
from benchmarks.parts.blind_laws import Draw, draw

_RIGHT = 0.05
"""A law is right if its free run misses a new and wider record by this share of its spread."""


def miss(law: discover.Law, own: Draw) -> float:
    given = len(own.test) // 6
    try:
        run = law.simulate(like=own.test, given=given)
    except discover.DiscoverError:
        return np.inf
    names = [name for name in own.test if name in "xy"]
    return float(
        (((run[names] - own.test[names])[given:] ** 2).mean() ** 0.5 / own.test[names].std()).max()
    )


def judged(seed: int, budget: float) -> tuple[str, ...]:
    own, began = draw(seed), time.process_time()
    study = discover.run(own.runs, input="u" if own.driven else None, budget=budget, workers=1)
    seconds, missed = time.process_time() - began, miss(study.selected, own)
    warned = study.selected.family == "none" or any(alarm.fired for alarm in study.alarms)
    outcome = "right" if missed < _RIGHT else "wrong, alarm" if warned else "wrong, no alarm"
    law, flaws = study.selected.text.replace("\n", "; "), ", ".join(own.flaws)
    return outcome, study.trust, own.text, flaws, f"{missed:.3f}", f"{seconds:.0f} s", law


def main(first_seed: int, draws: int = 200, budget: float = 60.0, jobs: int = 2) -> None:
    """Use seeds that no earlier figure has used."""
    seeds, outcomes = range(first_seed, first_seed + draws), Counter[tuple[str, ...]]()
    header("seed", "outcome", "trust", "truth", "flaws", "miss", "CPU", "law")
    found = in_parallel(judged, [(seed, budget) for seed in seeds], jobs)
    for seed, cells in zip(seeds, found, strict=True):
        outcomes[cells[:2]] += 1
        row(seed, *cells)
    for (outcome, trust), count in sorted(outcomes.items()):
        print(f"{outcome}, {trust} trust: {count}/{draws}")


if __name__ == "__main__":
    typer.run(main)
