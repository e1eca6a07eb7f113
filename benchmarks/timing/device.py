"""Fields searched in numpy and on a torch device: python -m benchmarks.timing.device [NAME]..."""

import time
from typing import Annotated

import typer

import discover
from benchmarks.common import header, row
from benchmarks.parts.fields_data import CASES
from benchmarks.parts.fields_trials import FACTORS
from discover.evaluators.results import Scored

SHOWN = ("swift_hohenberg", "fisher", "block", "vorticity_alone", "spirals", "fluid", "cavity")


def _problem(name: str) -> dict:
    if name in FACTORS:
        return {"data": discover.sample_world(name).data, "factor": FACTORS[name]}
    case = CASES[name]()
    return {"data": case.noisy(0.01, 0), "input": case.inputs}


def _timed(problem: dict, device: str | None) -> tuple[Scored, float]:
    began = time.perf_counter()
    study = discover.run(**problem, device=device, workers=1, budget=300)
    return study.selected.scored, time.perf_counter() - began


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join([*FACTORS, *CASES]))] = None,
    device: str = "cuda",
) -> None:
    _timed(_problem("swift_hohenberg"), device)  # loads torch and compiles
    header("field", "numpy", device, "the same law", "nats apart")
    for name in names or SHOWN:
        problem = _problem(name)
        (usual, seconds), (other, others) = (_timed(problem, on) for on in (None, device))
        apart = abs(usual.total_nats - other.total_nats)
        same = usual.program == other.program
        row(name, f"{seconds:.1f} s", f"{others:.1f} s", same, f"{apart:.1g}")


if __name__ == "__main__":
    typer.run(main)
