"""Experiments chosen by disagreement, against random and space-filling choice."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.integrate import solve_ivp
from scipy.special import entr
from scipy.stats import norm

import discover
from benchmarks.common import header, in_parallel, row
from discover.dispatch import language_of
from discover.grammar.module import Kind
from discover.search.design.choice import FINE_DRAWS
from discover.search.design.information import Disagreement, Expectation, mutual_information
from discover.worlds.oscillator import Oscillator

STRATEGIES = ("disagreement", "random", "space-filling")
LIMIT = 2.0
MOST = 5
"""Experiments after the first. A run that never settles counts as one more."""


def modules(study: discover.Study) -> list[str]:
    terms, language = study.selected.scored.program.terms, language_of(study.result)
    return sorted(t.module for t in terms if language[t].kind is not Kind.NOISE)


@dataclass(frozen=True)
class Task:
    world: str
    settings: dict
    truth: str
    """The module types of the true program, apart from its noise."""


DUFFING = "cubic_spring spring viscous"
TASKS = {
    "quartic": Task(
        "oscillator", {"quartic": 0.02, "amplitude": 0.2, "samples": 200, "step": 0.2}, DUFFING
    ),
    "faint": Task(
        "oscillator",
        {"quartic": 0.02, "amplitude": 0.2, "samples": 100, "step": 0.2, "noise": 0.04}, DUFFING,
    ),
    "stop": Task("stop", {"amplitude": 0.2, "wall": -0.8, "samples": 100}, "spring stop viscous"),
    "scale": Task("running_spring", {"scale": 1, "samples": 60}, "flow spring viscous"),
    "fluid": Task(
        "fluid", {"amplitude": 0.005, "gamma": 3, "noise": 0.2, "sites": 32, "samples": 30},
        "carried cube flux",
    ),
    "cavity": Task(
        "cavity", {"samples": 30, "particles": 1},
        "conjugate electric gradient located magnetic rotation square times times times velocity",
    ),
    "telescope": Task(
        "telescope",
        {"stars": 2, "bodies": 1, "artifacts": 0, "speed": 0.003, "signal": 10, "dither": 0},
        "body slope star star",
    ),
}  # fmt: skip


class Settled(Exception):
    pass


def explored(name: str, strategy: str, seed: int, verbose: bool) -> int:
    task, right = TASKS[name], []

    def note(step, study: discover.Study) -> None:
        right.append(modules(study) == task.truth.split())
        if verbose:
            row(f"{time.process_time():.0f}", right[-1], step.text[:150], *modules(study))
        if (right[-2:] == [True, True]) or (len(right) > MOST and not right[-1]):
            raise Settled

    settings = task.settings | ({"sky": seed} if task.world == "telescope" else {})
    with suppress(Settled):
        discover.explore(
            task.world, set=settings, experiments=MOST + 1, strategy=strategy,
            seed=seed, budget=600, alarms=False, workers=1, on_step=note,
        )  # fmt: skip
    wrong = [place for place, own in enumerate(right) if not own]
    return (wrong[-1] + 1 if wrong else 0) if right[-1] else MOST + 1


def race(names: list[str], seeds: int, jobs: int, verbose: bool, out: Path | None) -> None:
    """Seed by seed, so that a race that was cut short has treated all tasks alike."""
    lines = out.read_text().splitlines() if out and out.exists() else []
    counts = {tuple(case): count for *case, count in map(json.loads, lines)}
    cases = [(n, way, seed) for seed in range(seeds) for n in names for way in STRATEGIES]
    cases = [case for case in cases if case not in counts]
    results = in_parallel(explored, [(*case, verbose) for case in cases], jobs)
    for case, count in zip(cases, results, strict=True):
        counts[case] = count
        if out:
            with out.open("a") as file:
                print(json.dumps([*case, count]), file=file)
    header("task: median (mean; within 3)", *STRATEGIES)
    for name in names:
        table = np.array([[counts[name, way, seed] for seed in range(seeds)] for way in STRATEGIES])
        row(name, *(f"{np.median(c):g} ({c.mean():.2f}; {(c <= 3).sum()}/{seeds})" for c in table))


def information() -> None:
    """Two programs whose forecasts of one value are N(0, 1) and N(d, 1 + s²), by quadrature."""
    errors = []
    for distance, spread in ((0.5, 0), (1, 0), (3, 0), (0, 2), (2, 3), (30, 0)):
        laws = (norm(0, 1), norm(distance, np.hypot(1, spread)))
        y = np.linspace(-40, 70, 200_001)
        mixed = (laws[0].pdf(y) + laws[1].pdf(y)) / 2
        exact = np.trapezoid(entr(mixed), y) - (laws[0].entropy() + laws[1].entropy()) / 2
        pairs = ((0, 0), (distance, spread))
        forecasts = [Expectation(np.full(1, 1.0 * d), np.full((1, 1), 1.0 * s)) for d, s in pairs]
        found = mutual_information(Disagreement(forecasts).densities(FINE_DRAWS), np.full(2, 0.5))
        errors.append(abs(found / exact - 1))
    row("information, worst of 6 cases", f"{max(errors):.1%}")


def bounded(seed: int) -> tuple[float, float]:
    """How far the truth swings from the suggested start, and the seconds of `suggest`."""
    spring = Oscillator(quartic=(-0.05, 0.05)[seed % 2], damping=0.1)
    study = discover.run(
        spring.observe(seed, amplitude=0.2, show_drive=False), alarms=False, workers=1
    )
    began = time.process_time()
    start = study.suggest({"x": (0, 4), "x_dot": (0, 6)}, limit={"x": (-LIMIT, LIMIT)}).context
    seconds = time.process_time() - began

    def rates(t, state):
        x, v = state
        return v, -spring.stiffness * x - spring.quartic * x**3 - spring.damping * v

    path = solve_ivp(rates, (0, 40), [start["x"], start["x_dot"]], max_step=0.02)
    return float(np.abs(path.y[0]).max()), seconds


def main(
    names: Annotated[list[str] | None, typer.Argument(help="checks, " + ", ".join(TASKS))] = None,
    seeds: int = 20,
    jobs: int = 2,
    verbose: bool = False,
    out: Annotated[
        Path | None, typer.Option(help="Keep each result, and go on from those.")
    ] = None,
) -> None:
    names = names or ["checks", *TASKS]
    if "checks" in names:
        header("measure", "result")
        information()
        reach, seconds = np.array(list(in_parallel(bounded, zip(range(seeds)), jobs))).T
        row(
            f"|x| above {LIMIT}",
            f"{(reach > LIMIT).sum()}/{seeds}, {reach.min():.3f} to {reach.max():.3f}",
        )
        cases = [("quartic", STRATEGIES[0], seed, False) for seed in range(seeds)]
        counts = np.array(list(in_parallel(explored, cases, jobs)))
        row("the quartic within 3", f"{(counts <= 3).sum()}/{seeds}, at most {counts.max()}")
        row("one suggest", f"{seconds.max():.1f} CPU s at most")
    race([name for name in names if name != "checks"], seeds, jobs, verbose, out)


if __name__ == "__main__":
    typer.run(main)
