"""Random laws in flawed tables: python -m benchmarks.tables_blind FIRST_SEED [--draws N]"""

import time
from collections import Counter

import numpy as np
import typer

import discover
from benchmarks.common import header, row
from benchmarks.parts.tables_blind_laws import Draw, draw
from discover.present.trust import trust

_RIGHT = 0.05
"""A law is right if it misses new rows over a wider range by this share of their spread."""


def miss(law: discover.Law, own: Draw) -> float:
    if law.family == "none":
        return np.inf
    found = law.simulate(like=own.test.drop(columns="y"))["y"].to_numpy()
    truth = own.test["y"].to_numpy()
    return float(np.nan_to_num(np.sqrt(np.mean((found - truth) ** 2)) / truth.std(), nan=np.inf))


def main(first_seed: int, draws: int = 200, budget: float = 30.0) -> None:
    """Use seeds that no earlier figure has used."""
    outcomes = Counter[tuple[str, str]]()
    header("seed", "truth", "table", "outcome", "trust", "miss", "CPU", "law")
    for seed in range(first_seed, first_seed + draws):
        own, began = draw(seed), time.process_time()
        study = discover.run(own.table, target="y", budget=budget, workers=1)
        seconds, missed = time.process_time() - began, miss(study.selected, own)
        warned = study.selected.family == "none" or any(alarm.fired for alarm in study.alarms)
        outcome = "wrong, alarm" if warned else "silently wrong"
        outcome = "right" + ", alarm" * warned if missed < _RIGHT else outcome
        outcomes[outcome, level := trust(study.result).level] += 1
        figures = f"{missed:.3f}", f"{seconds:.1f} s"
        row(seed, own.text, ", ".join(own.traits), outcome, level, *figures, study.selected.text)
    print({", trust ".join(key): f"{count}/{draws}" for key, count in sorted(outcomes.items())})


if __name__ == "__main__":
    typer.run(main)
