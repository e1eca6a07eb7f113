"""Real recordings, by open search: python -m benchmarks.rigs [RIG]... [--sindy] [--plot FILE]"""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import sympy
import typer
from scipy.signal import savgol_filter

import discover
from benchmarks.common import data_folder, header, row
from benchmarks.parts import rigs_data
from benchmarks.parts.rigs_data import Record

EXPORTS = {
    "arduino_encoder_pendulum.csv": None,
    "capstone_ten_runs.csv": None,
    "cassy_pohl_wheel.csv": None,
    "loggerpro_video_pendulum.csv": "VideoAnalysis: X",
    "moku_torsion_ringdown.csv": "Input B (V)",
    "phyphox_pendulum.csv": "Linear Acceleration x (m/s^2)",
    "scope_rlc_ringdown.csv": "V_C",
    "spreadsheet_sphere_in_water.csv": None,
    "tracker_pendulum.txt": "func",
    "tracker_pendulum_chinese_title.csv": "rad",
}
DRIVEN = {
    "silverbox": (rigs_data.silverbox, 50, 1e3, "mV"),
    "tanks": (rigs_data.tanks, 50, 1, "V"),
    "emps": (rigs_data.emps, 20, 1e3, "mm"),
}
"""The records, the rows that may set the starting state, and the unit of the error."""
_SINDY_ROWS = 12_000


def _search(name: str, data, **options) -> discover.Law:
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        study = discover.run(data, out=Path(folder, "a.study"), **options)
        law, fired = study.selected, [alarm.name for alarm in study.alarms if alarm.fired]
        seconds = f"{time.perf_counter() - began:.0f} s, {study.status}"
    summary = f"{law.family}; own free run R² {law.free_run_r2:.4f}; alarms: {' '.join(fired)}"
    row(name, summary, seconds, law.text.replace("\n", "; "))
    return law


def _forecast(law: discover.Law, record: Record, name: str, given: int = 50) -> np.ndarray:
    try:
        return law.simulate(like=record, given=given)[name].to_numpy()
    except discover.DiscoverError:
        return np.full(len(record[name]), np.inf)


def _rms(miss: np.ndarray) -> float:
    return float(np.sqrt(np.mean(miss**2)))


def exports() -> None:
    for name, column in EXPORTS.items():
        _search(name, data_folder() / "lab-exports" / name, observe=column)


def alpha() -> None:
    study = discover.run(rigs_data.strong_coupling(data_folder()), holdout=0)
    gaps = (f"{gap.name} {gap.nats:.1f}, at least {gap.lower_nats:.1f}" for gap in study.gaps)
    constants = (f"{c.name} {c.value:.3g} ± {c.stderr:.2g}" for c in study.selected.parameters)
    row("α_s", "; ".join([*gaps, *constants]), study.status, study.selected.text.splitlines()[0])


def single(plot: Path | None) -> None:
    records = rigs_data.pendulum(data_folder(), "Single", ["angle"])
    law, test = _search("single pendulum", records["train"]), records["test"]
    forecast = _forecast(law, test, "angle", given=800)
    r2 = 1 - np.mean((forecast - test["angle"]) ** 2) / test["angle"].var()
    row("single pendulum, held-out piece", f"R² {r2:.4f}", "", "")
    if plot:
        from matplotlib.figure import Figure

        figure = Figure((8, 2.4), layout="constrained")
        axes = figure.subplots()
        axes.plot(
            test["t"], test["angle"], color="0.7", linewidth=3, label="measured, never searched"
        )
        axes.plot(test["t"], forecast, color="tab:blue", linewidth=1, label="free run of the law")
        axes.set(xlabel="time (s)", ylabel="angle (rad)")
        axes.legend(loc="upper right", ncols=2, frameon=False)
        axes.margins(0, 0.25)
        figure.savefig(plot, dpi=110)


def double() -> None:
    record = rigs_data.pendulum(data_folder(), "Double", ["a", "b"])["train"]
    law = _search("double pendulum", record)
    m1, m2, a1, a2, length = 0.0938439748, 0.137595970, 0.108565215, 0.116779018, 0.172719204
    first, second, g = (
        m1 * a1**2 + m2 * length**2 + 4.3752943e-4,
        m2 * a2**2 + 1.26882939e-3,
        9.80858,
    )
    authors = {
        "m": second / first, "mu": m2 * length * a2 / first,
        "k_a": g * (m1 * a1 + m2 * length) / first, "k_b": g * m2 * a2 / second,
        "c_a": 2.37142783e-4 / first, "gamma": 1e-5 / first,
    }  # fmt: skip
    found = ", ".join(f"{p.name} {p.value:.4g}" for p in law.parameters)
    row("its constants", found, "", "")
    row("the authors'", ", ".join(f"{n} {v:.4g}" for n, v in authors.items()), "", "")


def _sindy(records: dict[str, Record], weak: bool) -> dict[str, np.ndarray]:
    """A second-order law on a smoothed velocity, in units that make every column's spread one."""
    from benchmarks.parts.sindy import free_run, sweep

    def columns(record: Record) -> np.ndarray:
        step = record["t"][1] - record["t"][0]
        return np.column_stack(
            [record["y"], savgol_filter(record["y"], 7, 5, 1, step), record["u"]]
        )

    table, symbols = columns(records["train"])[:_SINDY_ROWS], sympy.symbols("y v u")
    sizes = table.std(axis=0)
    tick, table = sizes[0] / sizes[1], table / sizes
    t = records["train"]["t"][:_SINDY_ROWS] / tick
    rates = sympy.lambdify(symbols, sweep(t, table[:, :2], table[:, 2:], symbols, weak))
    forecasts = {}
    for name in records.keys() - {"train"}:
        own = columns(records[name]) / sizes
        path = free_run(rates, np.eye(2), own[0, :2], records[name]["t"] / tick, own[:, 2:])
        forecasts[name] = sizes[0] * path[:, 0]
    return forecasts


def driven(rig: str, sindy: bool) -> None:
    load, given, scale, unit = DRIVEN[rig]
    records = load(data_folder())
    if sindy:
        found = {"PySINDy": _sindy(records, False), "weak PySINDy": _sindy(records, True)}
    else:
        law = _search(rig, records["train"], input="u")
        tests = (name for name in records if name != "train")
        found = {"discover": {name: _forecast(law, records[name], "y", given) for name in tests}}
    for method, forecasts in found.items():
        for name, forecast in forecasts.items():
            miss = scale * _rms((forecast - records[name]["y"])[given:])
            row(f"{rig}, {name}, {method}", f"{miss:.3g} {unit}", "", "")


def main(
    rigs: Annotated[list[str] | None, typer.Argument()] = None,
    sindy: Annotated[bool, typer.Option(help="Run PySINDy on the driven rigs instead.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw the single pendulum here.")] = None,
) -> None:
    """RIG is exports, single, double, lynx, ball, alpha, silverbox, tanks or emps."""
    others = {
        "exports": exports,
        "single": lambda: single(plot),
        "double": double,
        "lynx": lambda: _search("lynx", data_folder() / "lynx-hare/hudson-bay-lynx-hare.csv"),
        "ball": lambda: _search(
            "ball", data_folder() / "lab-exports/tracker_bouncing_ball.csv", observe="y"
        ),
        "alpha": alpha,
    }
    header("record", "result", "search", "law")
    for rig in rigs or [*([] if sindy else others), *DRIVEN]:
        driven(rig, sindy) if rig in DRIVEN else others[rig]()


if __name__ == "__main__":
    typer.run(main)
