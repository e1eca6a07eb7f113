"""The public rigs, split as their benchmarks prescribe. Each record is a dict of columns."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import loadmat

Record = dict[str, np.ndarray]


def silverbox(folder: Path) -> dict[str, Record]:
    raw = loadmat(folder / "silverbox" / "SNLS80mV.mat")
    whole = {"t": np.arange(131072) * 2**14 / 1e7, "u": raw["V1"][0], "y": raw["V2"][0]}
    parts = {"train": (40650, 105712), "multisine": (105712, 127400), "arrow": (100, 40575)}
    return {name: {k: v[a:b] for k, v in whole.items()} for name, (a, b) in parts.items()}


def strong_coupling(folder: Path) -> Record:
    """Both experiments' values of α_s against the energy in GeV, pooled."""
    blocks = {"JADE_OPAL_2000_S4300807": "d03-x01-y01", "ALEPH_2004_S5765862": "d52-x01-y01"}
    lines = []
    for paper, block in blocks.items():
        text = (folder / "alpha-s" / f"{paper}.yoda").read_text().partition(f"/{block}\n")[2]
        lines += text.partition("---")[2].partition("END")[0].splitlines()
    q, _, _, alpha, down, up = np.loadtxt(lines).T
    return {"Q": q, "alpha_s": alpha, "error": (down + up) / 2}


def tanks(folder: Path) -> dict[str, Record]:
    raw = pd.read_csv(folder / "cascaded-tanks" / "dataBenchmark.csv")
    return {
        name: {
            "t": 4.0 * np.arange(len(raw)),
            "u": raw[f"u{end}"].to_numpy(),
            "y": raw[f"y{end}"].to_numpy(),
        }
        for name, end in (("train", "Est"), ("test", "Val"))
    }


def emps(folder: Path) -> dict[str, Record]:
    files = {"train": "DATA_EMPS.mat", "test": "DATA_EMPS_PULSES.mat"}
    raws = {name: loadmat(folder / "emps" / file) for name, file in files.items()}
    return {
        n: {"t": r["t"][:, 0], "u": r["vir"][:, 0], "y": r["qm"][:, 0]} for n, r in raws.items()
    }


def pendulum(folder: Path, kind: str, angles: list[str]) -> dict[str, Record]:
    """The angles alone. The file's consecutive pieces are joined again."""
    raw = loadmat(folder / "pendulum" / f"{kind}PendulumDataForParameterEstimation.mat")
    records = {}
    for name, end in (("train", "id"), ("test", "vad")):
        times, values = np.vstack(raw[f"Time_{end}"][:, 0])[:, 0], np.hstack(raw[f"Y_{end}"][:, 0])
        records[name] = {"t": times, **dict(zip(angles, values, strict=False))}
    return records
