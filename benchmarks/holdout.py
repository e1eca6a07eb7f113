"""What the default holdout costs and decides: python -m benchmarks.holdout [GROUP]..."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import discover
from benchmarks.common import data_folder, header, in_parallel, row
from benchmarks.rigs import EXPORTS
from discover.dispatch import language_of
from discover.worlds.oscillator import LADDER

HEATER = {"observe": "T1", "input": "Q1"}
_ENOUGH_ROWS = 500


def _records(group: str) -> list[tuple[str, object, dict]]:
    if group == "ladder":
        seeds = [(place, 5 * place + k) for place in range(len(LADDER)) for k in range(5)]
        return [(f"ladder {p}, seed {s}", LADDER[p].observe(s), {"seed": s}) for p, s in seeds]
    if group == "heater":
        return [(f.stem, f, HEATER) for f in sorted((data_folder() / "tclab").glob("*.csv"))]
    folder = data_folder() / "lab-exports"
    return [(name, folder / name, {"observe": column}) for name, column in EXPORTS.items()]


def trial(name: str, data: object, options: dict) -> dict:
    """A law is its roles and the terms that move something."""
    with tempfile.TemporaryDirectory() as folder:
        held, whole = (
            discover.run(data, out=Path(folder, n), holdout=h, workers=1, alarms=False, **options)
            for n, h in (("held", None), ("whole", 0))
        )
        programs = [study.selected.scored.program for study in (held, whole)]
        first, second = ((p.slots, language_of(held.result).law(p)) for p in programs)
        return {
            "name": name,
            "rows": held.dataset.rows,
            "same": first == second,
            "verdict": held.audit().verdict if held.result.settings.seal else "not sealed",
            "laws": [f"{s.selected.text} (R² {s.selected.free_run_r2:.4f})" for s in (held, whole)],
        }


def rest(path: Path) -> tuple[str, ...]:
    """Where the heater's law comes to rest, and how it predicts the third sin_5 run."""
    with tempfile.TemporaryDirectory() as folder:
        study = discover.run(path, out=Path(folder, "a.study"), workers=1, **HEATER)
        found = [f"{p.value:.1f} ± {p.stderr:.1f}" for p in study.selected.parameters[:1]]
        other = path.with_name("sin_5_50_run_3.csv")
        miss = study.selected.simulate(like=other)["T1"] - pd.read_csv(other)["T1"]
        said = any(a.fired and "rest" in a.message for a in study.alarms)
    first = pd.read_csv(path)["T1"][0]
    return path.stem, f"{first:.1f}", *found, "yes" * said, f"{np.sqrt(np.mean(miss**2)):.2f}"


def main(
    groups: Annotated[list[str] | None, typer.Argument(help="exports heater ladder rest")] = None,
    jobs: int = 2,
) -> None:
    for group in groups or ("exports", "heater", "ladder", "rest"):
        if group == "rest":
            header("file", "first reading", "rest", "said to be unknown", "RMS on sin_5_50_run_3")
            for cells in in_parallel(rest, [(path,) for _, path, _ in _records("heater")], jobs):
                row(*cells)
            continue
        header("record", "rows", "verdict", "with the holdout", "with none, if it differs")
        results = []
        for r in in_parallel(trial, _records(group), jobs):
            results.append(r)
            row(r["name"], r["rows"], r["verdict"], r["laws"][0], r["laws"][1] * (not r["same"]))
        verdicts = Counter(r["verdict"] for r in results if r["rows"] >= _ENOUGH_ROWS)
        print(f"{group}: the same law in {sum(r['same'] for r in results)} of {len(results)}")
        print(f"verdicts with {_ENOUGH_ROWS} rows or more: {dict(verdicts)}\n")


if __name__ == "__main__":
    typer.run(main)
