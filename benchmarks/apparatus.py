"""Records with delays, doses, readouts or few rows: python -m benchmarks.apparatus [NAME]..."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import discover
from benchmarks.common import data_folder, header, row

_PINENE = "pinene -> dipentene; pinene -> alloocimene -> pyronene; alloocimene <-> dimer"
_PURE = {"pinene": 100, "dipentene": 0, "alloocimene": 0, "pyronene": 0, "dimer": 0}
_SUBJECTS = {"time": "Time", "observe": "conc", "run": "Subject", "context": "Dose"}
_ORAL = "gut' = -ka*gut; conc' = ka*gut/V - ke*conc"
_SIR = "S' = -beta*S*I/763; I' = beta*S*I/763 - gamma*I; in_bed = I"
FILES = {
    "pinene": ("alpha-pinene/pinene.csv", {}),
    "pinene-told": ("alpha-pinene/pinene.csv", {"require": _PINENE, "initial": _PURE}),
    "theophylline": ("theophylline/Theoph.csv", _SUBJECTS),
    "theophylline-told": (
        "theophylline/Theoph.csv",
        _SUBJECTS | {"require": _ORAL, "initial": {"gut": "Dose", "conc": 0}},
    ),
    "flu": ("flu-1978/flu.csv", {}),
    "flu-told": ("flu-1978/flu.csv", {"require": _SIR, "initial": {"S": 762, "I": 1, "t": 0}}),
    "blowflies": ("blowflies/population_I.csv", {}),
    "fish": ("fish-school/ectropus.csv", {"dt": 0.12}),
    "mars": ("mars/mars_de421.csv", {}),
}


def _record(step: float, u: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"t": step * np.arange(len(u)), "u": u, "y": y}, dtype=float)


def dryer(folder: Path) -> tuple:
    """As for each rig: the records to fit, the tests, and the rows that set a start."""
    train, test = (pd.read_csv(folder / "hair-dryer" / f"{name}.csv") for name in ("est", "val"))
    return [train], [test], 50


def drives(folder: Path) -> tuple:
    raw = pd.read_csv(folder / "coupled-electric-drives" / "DATAUNIF.csv")
    records = [_record(0.02, raw[f"u{k}"][:500], raw[f"z{k}"][:500]) for k in (11, 12)]
    return [own[:400] for own in records], [own[400:] for own in records], 10


def bouc_wen(folder: Path) -> tuple:
    raw = np.load(folder / "bouc-wen" / "bouc_wen.npz")
    test = _record(1 / 750, *(np.tile(raw[f"{name}_multisine"], 2) for name in "uy"))
    return [_record(1 / 750, raw["u_train"], raw["y_train"])], [test], 50


def wiener_hammerstein(folder: Path) -> tuple:
    raw = np.load(next((folder / "wiener-hammerstein").glob("*.npz")))
    whole = _record(1 / 51_200, raw["u"], raw["y"])
    return [whole[5200:105_200]], [whole[105_200:184_000]], 50


RIGS = {rig.__name__: rig for rig in (dryer, drives, bouc_wen, wiener_hammerstein)}


def _misses(law: discover.Law, test: pd.DataFrame, given: int) -> str:
    measured = test.iloc[given:, -1].to_numpy()
    miss = law.simulate(like=test, given=given).iloc[given:, -1].to_numpy() - measured
    rms = float(np.sqrt(np.mean(miss**2)))
    return f"RMS {rms:.3g}, fit {100 * (1 - rms / measured.std()):.1f}%"


def _own_misses(study: discover.Study) -> str:
    run, names = study.selected.simulate(), [channel.name for channel in study.dataset.observed]
    measured = np.vstack(
        [np.column_stack([r.observed[n] for n in names]) for r in study.dataset.runs]
    )
    squares = (run[names].to_numpy() - measured[-len(run) :]) ** 2
    return f"sum of squares {np.nansum(squares):.4g}, RMS {np.nanmean(squares) ** 0.5:.3g}"


def main(names: Annotated[list[str] | None, typer.Argument()] = None, budget: str = "60s") -> None:
    header("record", "free run", "search", "law", "constants")
    for name in names or [*FILES, *RIGS]:
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            options = {"out": Path(folder, "a.study"), "budget": budget}
            if name in RIGS:
                train, tests, given = RIGS[name](data_folder())
                study = discover.run(train, input="u", **options)
                result = "; ".join(_misses(study.selected, test, given) for test in tests)
            else:
                study = discover.run(data_folder() / FILES[name][0], **FILES[name][1], **options)
                result = _own_misses(study)
            law, seconds = study.selected, f"{time.perf_counter() - began:.0f} s, {study.status}"
            constants = ", ".join(
                f"{p.name} {p.value:.6g} ± {p.stderr:.2g}" for p in law.parameters
            )
            row(name, result, seconds, law.text.replace("\n", "; "), constants)


if __name__ == "__main__":
    typer.run(main)
