"""Each lift on a world that needs it and on its control, and the telescope."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

import discover
from benchmarks.common import header, in_parallel, row
from discover.evaluators.special import sky
from discover.worlds import scales, telescope

FAMILIES = ("H", "H+port", "H+port+drive", "atlas", "sector", "scale-flow")
CASES = {
    "spring": ("oscillator", {"damping": 0}, "H"),
    "driven": ("oscillator", {"force": 0.5, "show_drive": True}, "H+port+drive"),
    "stop": ("stop", {}, "atlas"),
    "stop-control": ("stop", {"wall": -5}, "H+port"),
    "rig": ("changed_rig", {}, "atlas"),
    "rig-control": ("changed_rig", {"stiffness_after": 2.25}, "H+port"),
    "triangle": ("triangle", {}, "atlas"),
    "triangle-control": ("triangle", {"holonomy": 1}, "H+port"),
    "counts": ("population", {}, "sector"),
    "counts-control": ("population", {"birth": 0, "death": 0, "seen": 0.8}, None),
    "ising": ("ising", {}, "scale-flow"),
    "ising-long": ("ising", {"spins": 4_000_000}, "scale-flow"),
    "ising-control": ("ising", {"flows": False}, None),
    "running": ("running_spring", {}, "scale-flow"),
    "running-control": ("running_spring", {"beta": 0}, "H+port"),
    "swarm": ("swarm", {}, "sector"),
    "swarm-control": ("swarm", {"birth": 0, "death": 0}, "H"),
}
"""A world, its settings, and its family where that is one of the six."""
BOUNDARIES = {"stop": -0.5, "rig": 21.0}
RATES = {"counts": {"birth": 5.0, "death": 0.25}, "swarm": {"birth": 1.0, "death": 0.15}}
NEAR_PIXELS = 2.0


@dataclass(frozen=True)
class Result:
    family: str
    seconds: float
    glued: bool
    error: float | None
    text: str


def searched(world: str, settings: dict, seed: int) -> tuple[discover.Study, float]:
    experiment, began = discover.sample_world(world, settings, seed=seed), time.process_time()
    study = discover.run(experiment.data, **experiment.options, alarms=False, workers=1, budget=600)
    return study, time.process_time() - began


def beta_error(name: str, study: discover.Study) -> float:
    """The worst relative error over the couplings that were sampled."""
    if not (flows := study.selected.flows):
        return np.inf
    if name.startswith("ising"):
        couplings = np.concatenate([run.observed["K"] for run in study.dataset.runs])
        couplings = np.linspace(couplings.min(), couplings.max(), 50)
        truth = np.array([scales.ising_beta(coupling) for coupling in couplings])
    else:
        couplings = 2.25 / (1 + 0.15 * 2.25 * np.linspace(0, np.log(50), 50))
        truth = -0.15 * couplings**2
    beta = flows[0].beta
    found = [float(beta.subs(dict.fromkeys(beta.free_symbols, g))) for g in couplings]
    return float(np.abs(found / truth - 1).max())


def lifted(name: str, seed: int) -> Result:
    study, seconds = searched(*CASES[name][:2], seed)
    law, error = study.selected, None
    found = {parameter.name: parameter for parameter in law.parameters}
    if name in BOUNDARIES:
        edge = found.get("boundary")
        error = abs(edge.value / BOUNDARIES[name] - 1) if edge else np.inf
    elif name in RATES:
        error = max(
            abs(found[rate].value - truth) / found[rate].stderr if rate in found else np.inf
            for rate, truth in RATES[name].items()
        )
    elif CASES[name][2] == "scale-flow":
        error = beta_error(name, study)
    glued = any(gap.name == "Γ" and gap.lower_nats > 0 for gap in study.gaps)
    return Result(law.family, seconds, glued, error, law.text.replace("\n", "; "))


def sorted_sky(study: discover.Study, truth: list[telescope.Thing]) -> tuple[int, Counter]:
    """How many true things were found as their own kind, and the kinds of all that were found."""
    scored, right = study.selected.scored, 0
    found = [(t.module, sky.thing_of(t, scored.fit.values)) for t in sky.things(scored.program)]

    def pixels(thing: telescope.Thing, place: dict[str, float]) -> float:
        if thing.kind == "artifact":
            return float(np.hypot(*(thing.place - (place["x"], place["y"]))))
        ray = telescope.attitude(place["ra"], place["dec"], 0).apply([0, 0, 1.0])
        start = study.dataset.runs[0].times[0]
        own = thing.ray(start) / np.linalg.norm(thing.ray(start))
        return float(telescope.ZOOM * np.linalg.norm(ray - own))

    for kind in ("star", "body", "artifact"):
        true, ours = [t for t in truth if t.kind == kind], [p for k, p in found if k == kind]
        if true and ours:
            distances = np.array([[pixels(thing, place) for place in ours] for thing in true])
            near = distances < NEAR_PIXELS
            right += int(near[linear_sum_assignment(near, maximize=True)].sum())
    return right, Counter(kind for kind, _ in found)


def observed(seed: int, bodies: int) -> tuple[int, int, Counter, float]:
    settings = {"sky": seed, "bodies": bodies}
    study, seconds = searched("telescope", settings, seed)
    truth = telescope.telescope.truth(**settings)["things"]
    right, kinds = sorted_sky(study, truth)
    return right, len(truth), kinds, seconds


def skies(seeds: int, jobs: int) -> None:
    header("sky", "right kind and place", "spurious", "skies with a body", "most CPU s")
    for name, bodies in (("2 bodies", 2), ("no body", 0)):
        cases = [(seed, bodies) for seed in range(seeds)]
        right, count, kinds, seconds = zip(*in_parallel(observed, cases, jobs), strict=True)
        spurious = sum(own.total() for own in kinds) - sum(right)
        moving = f"{sum(own['body'] > 0 for own in kinds)}/{seeds}"
        row(name, f"{sum(right)}/{sum(count)}", spurious, moving, f"{max(seconds):.0f}")


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help="telescope, " + ", ".join(CASES))
    ] = None,
    seeds: int = 20,
    jobs: int = 2,
) -> None:
    names, confusion = names or [*CASES, "telescope"], Counter()
    header("case", "families", "Γ > 0", "error: median, worst", "CPU s: median, most")
    for name in (name for name in names if name != "telescope"):
        results = list(in_parallel(lifted, [(name, seed) for seed in range(seeds)], jobs))
        confusion.update((CASES[name][2], r.family) for r in results if name != "ising-long")
        errors = [r.error for r in results if r.error is not None]
        seconds = [r.seconds for r in results]
        row(
            name, dict(Counter(r.family for r in results)), sum(r.glued for r in results),
            f"{np.median(errors):.3g}, {max(errors):.3g}" if errors else "",
            f"{np.median(seconds):.1f}, {max(seconds):.1f}",
        )  # fmt: skip
        for seed, r in enumerate(results):
            if CASES[name][2] not in (None, r.family) or r.error == np.inf:
                row(f"seed {seed}", r.text)
    header("true", *FAMILIES, "other")
    for true in FAMILIES:
        other = sum(n for (t, f), n in confusion.items() if t == true and f not in FAMILIES)
        row(true, *(confusion[true, family] for family in FAMILIES), other)
    if "telescope" in names:
        skies(seeds, jobs)


if __name__ == "__main__":
    typer.run(main)
