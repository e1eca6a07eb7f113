"""Machines, symmetries, words and amplitudes: python -m benchmarks.worlds.menu [TABLE]..."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import typer

import discover
from benchmarks.common import header, in_parallel, row

ENTROPY = {
    "golden": 2 / 3 * np.log(2),
    "even": 2 / 3 * np.log(2),
    "coin": -0.3 * np.log(0.3) - 0.7 * np.log(0.7),
}
LONGEST_SEEN = 3
PREDICTED = 0.05
"""The largest miss of a predicted place, as a share of the places' spread. The noise is 0.01."""


def _gap(study: discover.Study, name: str) -> float:
    return next((gap.nats for gap in study.gaps if gap.name == name), np.nan)


def _machine(study: discover.Study, seed: int) -> dict:
    entropy = next(each.value for each in study.selected.parameters if each.name == "h")
    return {"states": len(study.selected.scored.equations.names), "entropy": entropy}


def _symmetry(study: discover.Study, seed: int) -> dict:
    found = study.result.review.symmetries
    return {
        "rotation": any(each.name.startswith("rotation") for each in found),
        "drifts": {each.conserved: each.drift for each in found if each.conserved},
        "H": study.selected.family == "H",
    }


def _dictionary(study: discover.Study, seed: int) -> dict:
    """Asks for noiseless words that are longer than any in the data, and hold pan and roll."""
    settings = {"longest": 2 * LONGEST_SEEN, "noise": 0, "trials": 400}
    fresh = discover.sample_world("controls", settings, seed=10_000 + seed).table[:200]
    words = fresh["word"].str.split()
    asked = words.map(lambda word: len(word) > LONGEST_SEEN and {"pan", "roll"} <= set(word))
    fresh, place = fresh[asked], ["x_after", "y_after"]
    truth = fresh[place].to_numpy()

    def miss(words: list[list[str]]) -> float:
        like = fresh.assign(word=[" ".join(word) for word in words])
        like[[name for name in like if name.endswith("_after")]] = np.nan
        predicted = study.selected.simulate(like)[place].to_numpy()
        return float(np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std())

    operators = int(study.selected.text.partition(" operator")[0])
    return {
        "operators": operators,
        "gap": _gap(study, "G_new"),
        "miss": miss(list(words[asked])),
        "reversed": miss([word[::-1] for word in words[asked]]),
    }


def _coherence(study: discover.Study, seed: int) -> dict:
    return {"coherent": study.selected.family == "coherent", "gap": _gap(study, "Δ_coh")}


def trial(world: str, settings: dict, seed: int, rounds: int | None, read: Callable) -> dict:
    experiment, began = discover.sample_world(world, settings, seed=seed), time.process_time()
    study = discover.run(experiment.data, **experiment.options, seed=seed, workers=1, rounds=rounds)
    found = {"seconds": time.process_time() - began} | read(study, seed)
    print(f"{world} {settings}, seed {seed}: {found}", file=sys.stderr)
    return found


@dataclass(frozen=True)
class Plan:
    seeds: int
    jobs: int
    rounds: int | None

    def results(self, world: str, read: Callable, **settings: object) -> list[dict]:
        cases = [(world, settings, seed, self.rounds, read) for seed in range(self.seeds)]
        return list(in_parallel(trial, cases, self.jobs))


def _row(measure: str, results: list[dict], test: Callable[[dict], bool], detail: str = "") -> None:
    slowest = max(result["seconds"] for result in results)
    row(measure, f"{sum(map(test, results))}/{len(results)}", detail, f"{slowest:.1f} s")


def _span(results: list[dict], key: str, form: str = "+.0f") -> str:
    values = [result[key] for result in results]
    return f"{np.min(values):{form}} to {np.max(values):{form}}"


def machines(plan: Plan) -> None:
    for process, states in (("golden", 2), ("even", 2), ("coin", 1)):
        results = plan.results("sequence", _machine, process=process)
        for result in results:
            result["miss"] = abs(result["entropy"] - ENTROPY[process])
            result["right"] = result["states"] == states
        _row(
            f"{process}: {states} state{'s' * (states > 1)}, and the entropy rate within 0.01 nat",
            results,
            lambda r: r["right"] and r["miss"] < 0.01,
            f"misses by {_span(results, 'miss', '.4f')}",
        )


def symmetries(plan: Plan) -> None:
    results = plan.results("orbit", _symmetry, anisotropy=0)
    drifts = [r["drifts"].get("angular momentum") or 0 for r in results]
    _row(
        "central force: rotation and angular momentum",
        results,
        lambda r: r["rotation"] and "angular momentum" in r["drifts"],
        f"drifts by at most {max(drifts):.2%}",
    )
    results = plan.results("orbit", _symmetry, anisotropy=0.3)
    _row(
        "anisotropic force: neither, under a Hamiltonian law",
        results,
        lambda r: r["H"] and not r["rotation"] and "angular momentum" not in r["drifts"],
    )


def words(plan: Plan) -> None:
    """Pan, roll, zoom and filter need four operators. Slew is pan and then roll."""
    results = plan.results("controls", _dictionary, newcomer="slew", longest=LONGEST_SEEN)
    for measure, key in (("unseen words", "miss"), ("the same words reversed", "reversed")):
        _row(
            f"{measure}: predicted within {PREDICTED:.0%}",
            results,
            lambda r, key=key: r[key] < PREDICTED,
            f"misses by {_span(results, key, '.1%')}",
        )
    centre = plan.results("controls", _dictionary, newcomer="centre", longest=LONGEST_SEEN)
    for measure, own in (("a new control", centre), ("a word of the old controls", results)):
        detail = f"G_new {_span(own, 'gap')}"
        _row(f"{measure}: an operator is invented", own, lambda r: r["operators"] > 4, detail)


def coherence(plan: Plan) -> None:
    for measure, level in (("interference counts", 1), ("decohered counts", 0)):
        results = plan.results("interferometer", _coherence, coherence=level)
        detail = f"Δ_coh {_span(results, 'gap')}"
        _row(f"{measure}: the coherent program", results, lambda r: r["coherent"], detail)


TABLES = {table.__name__: table for table in (machines, symmetries, words, coherence)}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(TABLES))] = None,
    seeds: int = 20,
    jobs: int = 2,
    rounds: Annotated[int | None, typer.Option(help="Stop each search early.")] = None,
) -> None:
    header("measure", "seeds", "range", "slowest, in CPU time")
    for name in names or TABLES:
        TABLES[name](Plan(seeds, jobs, rounds))


if __name__ == "__main__":
    typer.run(main)
