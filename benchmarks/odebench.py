"""ODEBench, beside PySINDy: python -m benchmarks.odebench [ID]... [--method sindy|weak-sindy]"""

import json
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import discover
from benchmarks.common import data_folder, header, in_parallel, row
from benchmarks.parts.odebench_data import System, exact, r2, systems, terms
from discover.dispatch import scorer_of
from discover.law import Law
from discover.search.records import Entry

NOISES = (0.01, 0.05)
_UNSEEN_NATS = 15.0
"""About what one term and a start cost."""
INEXPRESSIBLE = {10: "(1 - x)^c", 35: "cot, and squared sines", 62: "a sigmoid of two variables"}
"""No product of the built-in factors writes these."""


@dataclass
class Result:
    system: int
    noise: float
    seconds: float
    law: str
    reconstruction: float
    generalisation: float
    exact: bool
    alarms: tuple[str, ...] = ()
    truth_kept: bool = False
    miss: str = ""
    shortfall: float = 0.0

    @property
    def silently_wrong(self) -> bool:
        return not (self.exact or self.alarms or self.truth_kept)


def _judged(system: System, noise: float, seconds: float, rates: dict, law: str) -> Result:
    fits = (r2(system, rates, which) for which in (0, 1))
    return Result(system.id, noise, seconds, law, *fits, exact(system, rates))


def _spellings_of_truth(system: System, study: discover.Study) -> list[Law]:
    """Every scored program that has the true structure, shortest first."""
    most = sum(len(terms(rate)) for rate in system.rates)
    alike = (
        trial.scored
        for stage in study.result.store.stages()
        for trial in stage.trials
        if trial.scored.fit.values
        and len(trial.scored.equations.states) == len(system.rates)
        and sum(c.linear for c in trial.scored.equations.constants) <= most
    )
    verdicts, found = {}, []
    for scored in sorted(alike, key=lambda scored: scored.total_nats):
        law, rates = Law(Entry(scored, 0.0), study.result), scored.equations.rates
        if rates not in verdicts:
            verdicts[rates] = exact(system, law.rates)
        found += [law] * verdicts[rates]
    return found


def _shortfall(system: System, noise: float, study: discover.Study) -> float:
    """The nats by which the selected law predicts the scored values worse than the true path."""
    scorer, path = scorer_of(study.result), system.measure(0.0)
    rows, losses = scorer.rows, scorer.trace(study.selected.scored).losses
    true = np.column_stack([np.interp(rows.times, path["t"], path[str(x)]) for x in system.states])
    cells = rows.scored_rows, rows.scored_channels
    variances = (noise * true[cells]) ** 2 + rows.floors[cells]
    misses = rows.values[cells] - true[cells]
    return float(np.sum(losses - (misses**2 / variances + np.log(variances)) / 2))


def ours(system: System, noise: float, seed: int, budget: float, alarms: bool) -> Result:
    began = time.perf_counter()
    study = discover.run(
        system.measure(noise, seed), holdout=0, budget=budget, workers=1, alarms=alarms
    )
    law = study.selected
    result = _judged(system, noise, time.perf_counter() - began, law.rates, law.text)
    result.alarms = tuple(alarm.name for alarm in study.alarms if alarm.fired)
    if not result.exact:
        truths = _spellings_of_truth(system, study)
        review = study.result.review
        kept = {member.program for member in review.candidates.members} if review else set()
        result.truth_kept = any(truth.scored.program in kept for truth in truths)
        result.shortfall = _shortfall(system, noise, study)
        if truths:
            result.miss = "outscored" if r2(system, truths[0].rates, 0) > 0.9 else "badly fitted"
        else:
            result.miss = "inexpressible" if system.id in INEXPRESSIBLE else "never proposed"
    return result


def theirs(system: System, noise: float, seed: int, weak: bool) -> Result:
    from benchmarks.parts.sindy import sweep

    t, *columns = system.measure(noise, seed).values()
    began = time.perf_counter()
    rates = sweep(t, np.column_stack(columns), np.empty((len(t), 0)), system.states, weak)
    named = dict(zip(map(str, system.states), rates, strict=True))
    law = "\n".join(f"{name}' = {rate.n(3)}" for name, rate in named.items())
    return _judged(system, noise, time.perf_counter() - began, named, law)


def main(
    ids: Annotated[list[int] | None, typer.Argument()] = None,
    method: str = "discover",
    seed: int = 0,
    budget: float = 60,
    alarms: bool = True,
    jobs: int = 2,
    out: Annotated[Path | None, typer.Option(help="Keep each result as a line of JSON.")] = None,
) -> None:
    chosen = [s for s in systems(data_folder()) if not ids or s.id in ids]
    function, options = {
        "discover": (ours, (budget, alarms)),
        "sindy": (theirs, (False,)),
        "weak-sindy": (theirs, (True,)),
    }[method]
    cases = [(system, noise, seed, *options) for system in chosen for noise in NOISES]
    results = []
    header("system", "noise", "s", "R²", "unseen R²", "structure", "alarms", "law")
    for r in in_parallel(function, cases, jobs):
        results.append(r)
        fits = (f"{max(fit, -9):.2f}" for fit in (r.reconstruction, r.generalisation))
        structure = "exact" if r.exact else r.miss + ", kept" * r.truth_kept
        law = r.law.replace("\n", "; ")
        row(r.system, r.noise, f"{r.seconds:.0f}", *fits, structure, " ".join(r.alarms), law)
    if out:
        out.write_text("".join(json.dumps(asdict(r)) + "\n" for r in results))
    shares = {
        "reconstruction": [r.reconstruction > 0.9 for r in results],
        "from the unseen initial condition": [r.generalisation > 0.9 for r in results],
        "exact structure": [r.exact for r in results],
        "wrong, with no alarm and the truth not kept": [r.silently_wrong for r in results],
    }
    print(*(f"{name}: {np.mean(own):.1%}" for name, own in shares.items()), sep="\n")
    seconds = [r.seconds for r in results]
    print(f"seconds: median {np.median(seconds):.1f}, most {max(seconds):.1f}")
    if missed := [r for r in results if r.miss]:
        print("misses:", dict(Counter(r.miss for r in missed)))
        hidden = sum(r.shortfall < _UNSEEN_NATS for r in missed)
        print(f"those that predict the data within {_UNSEEN_NATS:g} nats of the truth: {hidden}")


if __name__ == "__main__":
    typer.run(main)
