"""Partial differential equations by open search: python -m benchmarks.fields_equations [NAME]...

Each cell has the draws of noise that gave exactly the true terms, then their median mean
coefficient error, and the most CPU time that a search took.
"""

import functools
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import sympy
import typer

import discover
from benchmarks.common import data_folder, header, in_parallel, row
from benchmarks.parts.fields_data import CASES, Case

FISHER_KPP = (787, 557, 617, 619, 685, 964)
"""Its loss on the scratch assay at each setting, as Lagergren et al. report it."""
THERMISTORS = "3,8,13,18,23,28,33,43"


@functools.lru_cache(1)
def _case(name: str) -> Case:
    return CASES[name]()


def _terms(rates: dict) -> dict[tuple[str, str], float]:
    return {
        (field, str(term)): float(number)
        for field, rate in rates.items()
        for term, number in sympy.expand(sympy.sympify(rate)).as_coefficients_dict().items()
    }


def _error(found: dict, true: dict) -> float:
    """NaN unless the terms are the true ones."""
    if found.keys() != true.keys():
        return np.nan
    return float(np.mean([abs(found[term] / number - 1) for term, number in true.items()]))


def searched(name: str, noise: float, seed: int) -> tuple[float, bool, float]:
    """The mean coefficient error, whether the ends are of the true kinds, and the seconds."""
    case = _case(name)
    data, began = case.noisy(noise, seed), time.process_time()
    law = discover.run(data, input=case.inputs, workers=1, budget=300, alarms=False).selected
    seconds, found = time.process_time() - began, _terms(law.field_rates)
    error = np.fmin(*(_error(found, _terms(own)) for own in (case.rates, case.also or case.rates)))
    ends = not case.boundaries or law.boundaries.keys() == case.boundaries.keys()
    if np.isnan(error) or not ends:
        print(
            f"{name} at {noise:g}, seed {seed}: {'; '.join(law.text.splitlines())}", file=sys.stderr
        )
    return error, ends, seconds


def by_pysindy(name: str, noise: float, seed: int) -> tuple[float, bool, float]:
    """Its weak library for one real field on a line, at the best of five thresholds."""
    import pysindy

    case, began = _case(name), time.process_time()
    data = {key: np.squeeze(values) for key, values in case.noisy(noise, seed).items()}
    x, t = data["x"], data.get("t", data.get("tt"))
    u = data["u"] if len(data["u"]) == len(x) else data["u"].T
    np.random.seed(seed)  # noqa: NPY002
    library = pysindy.WeakPDELibrary(
        function_library=pysindy.PolynomialLibrary(2, include_bias=False), derivative_order=4,
        spatiotemporal_grid=np.stack(np.meshgrid(x, t, indexing="ij"), axis=-1), K=300,
    )  # fmt: skip
    errors, true = [], _terms(case.rates)
    for threshold in (0.01, 0.03, 0.07, 0.2, 0.5):
        model = pysindy.SINDy(pysindy.STLSQ(threshold, alpha=1e-12), library)
        model.fit(u[..., None], t=t, feature_names=["u"])
        names = (
            n.replace("1", "x").replace("^", "**").replace("uu", "u*u").replace("2u", "2*u")
            for n in model.get_feature_names()
        )
        rate = " + ".join(
            f"{k}*{n}" for k, n in zip(model.coefficients()[0], names, strict=True) if k
        )
        errors.append(_error(_terms({"u": rate or "0"}), true))
    return np.fmin.reduce(errors), True, (time.process_time() - began) / len(errors)


def _cell(results: list[tuple[float, bool, float]]) -> str:
    errors, ends, seconds = np.transpose(results)
    right = np.isfinite(errors)
    error = f", {100 * np.median(errors[right]):.2g}%" if right.any() else ""
    wrong = f", ends {ends.sum():.0f}/{len(ends)}" * (not ends.all())
    return f"{right.sum()}/{len(right)}{error}{wrong}, {seconds.max():.0f} s"


def rod(folder: Path) -> None:
    """Three periods are searched, and the fourth is forecast from its outer two sensors."""
    files = [data_folder() / "heated-rod" / f"al_{period}s.csv" for period in (10, 35, 60, 20)]
    study = discover.run(files[:3], positions=THERMISTORS, budget=300, out=folder / "rod.study")
    (forecast,) = study.validate(files[3]).columns.values()
    print(f"{study.selected.text}\n20 s, left out: {forecast.rms:.3f} °C RMS, R² {forecast.r2:.4f}")


def scratch(folder: Path) -> None:
    """The authors' loss: of a free run from the mean of the replicates, without the first site."""
    table = pd.read_csv(path := data_folder() / "scratch-assay" / "scratch_assay.csv")
    law = discover.run(path, budget=300, out=folder / "scratch.study").selected
    print(law.text)
    means = table.groupby(["seeded_cells", "t_h", "x_um"], as_index=False).mean()
    runs = law.simulate(means.drop(columns="replicate"), given=1).groupby("run")
    for (cells, own), (_, run), published in zip(
        means.groupby("seeded_cells"), runs, FISHER_KPP, strict=True
    ):
        model = 1e6 * run.filter(like="density").to_numpy()[:, 1:]
        seen = 1e6 * own["density_per_um2"].to_numpy().reshape(5, -1)[:, 1:]
        loss = np.mean(((model - seen) / model.clip(1) ** 0.2) ** 2)
        print(f"{cells} cells: a loss of {loss:.0f}, against {published} for Fisher–KPP")


MEASURED = {"rod": rod, "scratch": scratch}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join([*CASES, *MEASURED]))] = None,
    noises: Annotated[str, typer.Option(help="Shares of each field's deviation.")] = "0,0.01,0.1",
    seeds: int = 10,
    pysindy: Annotated[bool, typer.Option(help="Run PySINDy in place of discover.")] = False,
    jobs: int = 2,
) -> None:
    levels, names = [float(text) for text in noises.split(",")], names or [*CASES, *MEASURED]
    header("field", *(f"{level:.0%} noise" for level in levels))
    for name in (name for name in names if name in CASES):
        draws = [(name, level, seed) for level in levels for seed in range(seeds if level else 1)]
        results = list(in_parallel(by_pysindy if pysindy else searched, draws, jobs))
        own = ([r for r, draw in zip(results, draws, strict=True) if draw[1] == n] for n in levels)
        row(name, *map(_cell, own))
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in names if name in MEASURED):
            MEASURED[name](Path(folder))


if __name__ == "__main__":
    typer.run(main)
