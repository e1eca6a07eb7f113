"""How fast the search is, and how it scales: python -m benchmarks.timing.speed [ROW]...

With no row named, all are run. Rows that use the wall clock need an otherwise idle machine.
"""

import math
import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import sympy
import typer
from scipy.integrate import solve_ivp

import discover
from benchmarks.parts import loopback
from benchmarks.parts.odebench_data import terms
from benchmarks.timing.probe import Probe, probed
from discover.evaluators.preparation.survey import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.attempt import attempt
from discover.worlds.oscillator import LADDER, Oscillator

DUFFING = Oscillator(quartic=1.0, damping=0.1, force=0.5)
SIZES = (800, 10_000)


@dataclass(frozen=True)
class Line:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.measure} | {self.value} | {self.target} | {verdict} |"


@cache
def _searched(samples: int, workers: int, ray: str | None) -> Probe:
    return probed(DUFFING.observe(0, samples=samples), workers=workers, ray=ray)


def _on_one_thread(samples: int = 800) -> Probe:
    return _searched(samples, 1, None)


def _on_ray(workers: int, samples: int = 800) -> Probe:
    return _searched(samples, workers, "local")


def _every_row(language: Language, dataset) -> SeriesScorer:
    protocol = replace(survey(language, dataset), horizon=0.0, stretches=(), excerpts=False)
    return SeriesScorer(language, dataset, protocol)


def casadi() -> Iterator[Line]:
    from benchmarks.timing.in_casadi import ours, theirs, timed

    world = Oscillator(quartic=1.0, damping=0.1)
    scorer = _every_row(Language(1, 0), world.observe(0, show_drive=False))
    names = ("spring", "cubic_spring", "viscous", "process_noise", "sensor_noise")
    program = Program((Slot(Role.POSITION),), tuple(Term(name, (0,)) for name in names))
    # Near the truth but off the optimum, where there is a gradient to compare.
    guesses = dict(zip(names, (2.3, 0.9, 0.12, 0.01, 0.005), strict=True))
    values = np.array([guesses[c.key.partition("(")[0]] for c in scorer.lower(program).constants])
    own = timed(lambda: ours(scorer.lower(program), scorer.rows), values)
    looped, unrolled = (
        timed(lambda u=u: theirs(scorer.lower(program), scorer.rows, unrolled=u), values)
        for u in (False, True)
    )
    for place, (what, target) in enumerate([("with its build", 10), ("without its build", 3)]):
        best = min(looped[place], unrolled[place])
        value = f"{best / own[place]:.1f}× ({own[place] * 1e3:.2f} ms against {best * 1e3:.2f} ms)"
        yield Line(f"against CasADi, {what}", value, f"{target}×", best >= target * own[place])
    (loss, gradient), (other_loss, other_gradient) = own[2], looped[2]
    apart = np.linalg.norm(gradient - other_gradient) / np.linalg.norm(gradient)
    value = f"{abs(loss - other_loss):.2g} nats, {apart:.2g} of the gradient"
    yield Line("the two filters differ by", value)


def _cpu_seconds(scorer: SeriesScorer, proposals: list) -> float:
    """For one program, fitted to the end: no bar lets a loser stop early."""
    began = time.process_time()
    for proposal in proposals:
        attempt(scorer, proposal, 0, math.inf, lambda: True)
    return (time.process_time() - began) / len(proposals)


def _edits() -> list:
    return [proposal for work in _on_one_thread().rounds for proposal in work.proposals]


def rate() -> Iterator[Line]:
    scorer = _every_row(_on_one_thread().rounds[0].scorer.language, DUFFING.observe(0))
    each = _cpu_seconds(scorer, _edits())
    value = f"{1 / each:.0f} ({len(_edits())} programs of a search)"
    yield Line("programs fully scored a CPU second, 800 samples", value, "30", each <= 1 / 30)


def cost() -> Iterator[Line]:
    probe = _on_one_thread()
    for samples in (200, 800, 8000):
        scorer = _every_row(probe.rounds[0].scorer.language, DUFFING.observe(0, samples=samples))
        yield Line(f"CPU a program, {samples} rows", f"{_cpu_seconds(scorer, _edits()[::4]):.3f} s")
    fits = probe.process_cpu_seconds - probe.driver_cpu_seconds
    sizes = ", ".join(str(len(work.proposals)) for work in probe.rounds)
    yield Line("programs in each round of that search", sizes)
    yield Line("CPU a program there, with racing", f"{fits / probe.programs:.4f} s")
    yield Line("driver CPU a program", f"{probe.driver_cpu_seconds / probe.programs:.4f} s")
    ray = _on_ray(1)
    yield Line("driver CPU a program, with Ray", f"{ray.process_cpu_seconds / ray.programs:.4f} s")


def ladder() -> Iterator[Line]:
    def to_final_law(world: Oscillator) -> float:
        data, since = world.observe(0), {}

        def note(count, law):
            if law and law.scored.program not in since:
                since.clear()
                since[law.scored.program] = time.perf_counter()

        began = time.perf_counter()
        study = discover.run(data, alarms=False, progress=note)
        return since.get(study.selected.scored.program, time.perf_counter()) - began

    times = [to_final_law(world) for world in LADDER]
    median = statistics.median(times)
    value = f"{median:.2f} s ({min(times):.2f} to {max(times):.2f})"
    yield Line("time to the final law on the ladder, median", value, "2 s", median <= 2)


def ray() -> Iterator[Line]:
    for samples in SIZES:
        one, two = _on_ray(1, samples), _on_ray(2, samples)
        ratio = one.search_seconds / two.search_seconds
        value = f"{ratio:.2f}× ({one.search_seconds:.1f} s, {two.search_seconds:.1f} s)"
        yield Line(f"2 Ray workers against 1, {samples:,} samples", value, "1.7×", ratio >= 1.7)
        yield Line("the same, fitting alone", f"{one.fitting_seconds / two.fitting_seconds:.2f}×")
    yield Line("starting a local Ray, left out above", f"{two.start_seconds:.1f} s")


def same() -> Iterator[Line]:
    killed = []

    def kill_one(count, law):
        if count > 40 and not killed and (busy := loopback.workers()):
            killed.append(busy[0])
            os.kill(busy[0], signal.SIGKILL)

    probes = {"2 threads": probed(DUFFING.observe(0), workers=2)}
    probes |= {"1 Ray worker": _on_ray(1), "2 Ray workers": _on_ray(2)}
    with loopback.cluster() as nodes:
        probes["a head and two nodes"] = probed(DUFFING.observe(0), ray=nodes.address)
    hurt = probed(DUFFING.observe(0), ray="local", workers=2, progress=kill_one)
    if not killed:
        raise RuntimeError("no worker was found to kill")
    probes[f"a killed worker ({hurt.executor.retries} retried)"] = hurt
    expected = _on_one_thread().trials
    for name, probe in probes.items():
        equal = probe.trials == expected
        value = f"{sum(trial in expected for trial in probe.trials)} of {len(expected)} identical"
        yield Line(f"{name} against 1 thread", value, "all", equal)


def _long_file(folder: str, count: int) -> Path:
    """x'' = -2.25 x - 0.1 x' + u in closed form, since integrating it would take minutes."""
    t, tones = 0.05 * np.arange(count), np.array([0.9, 1.37, 2.11])
    waves = np.exp(1j * t[:, None] * tones)
    free = np.exp(-0.05 * t) * np.cos(math.sqrt(2.25 - 0.05**2) * t)
    x = free + (waves / (2.25 - tones**2 + 0.1j * tones)).real.sum(axis=1)
    x += 0.01 * x.std() * np.random.default_rng(0).standard_normal(count)
    path = Path(folder) / f"{count}.csv"
    table = pd.DataFrame({"t": t, "u": waves.real.sum(axis=1), "x": x})
    table.to_csv(path, index=False, float_format="%.9g")
    return path


def _search_file(path: Path, options: dict) -> tuple[float, float, str]:
    """Seconds from the file to the answer, the process's peak gigabytes, and how it ended."""
    discover.run(DUFFING.observe(0, samples=100), rounds=1, alarms=False)  # imports are not timed
    began = time.perf_counter()
    study = discover.run(path, out=path.with_suffix(".study"), input="u", **options)
    seconds, outcome = time.perf_counter() - began, study.outcome
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return seconds, peak, f"{outcome.status}, {outcome.rows_scored:,} rows scored"


def _apart(count: int, **options) -> tuple[float, float, str]:
    """In a new process, so that the peak memory is this search's own."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        path = fresh.submit(_long_file, folder, count).result()
        return fresh.submit(_search_file, path, options).result()


def rows() -> Iterator[Line]:
    before = None
    for count in (10**4, 10**5, 10**6):
        seconds, peak, ending = _apart(count, budget="30m", alarms=False)
        yield Line(f"{count:,} rows", f"{seconds:.1f} s, {peak:.2f} GB, {ending}")
        if before:
            ratio = seconds / before
            yield Line("against a tenth of them", f"{ratio:.1f}×", "12×", ratio <= 12)
        before = seconds
    yield Line("peak memory at 1,000,000 rows", f"{peak:.2f} GB", "2 GB", peak < 2)


def wide() -> Iterator[Line]:
    def rates(t, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    t, random = np.linspace(0, 20, 1000), np.random.default_rng(0)
    paths = solve_ivp(rates, (0, 20), random.normal(8, 3, 10), "DOP853", t, rtol=1e-9).y
    paths += random.normal(0, 0.01 * paths.std(), paths.shape)
    began = time.perf_counter()
    found = discover.run({"t": t, **{f"x{i}": x for i, x in enumerate(paths)}}).selected.rates
    seconds, x = time.perf_counter() - began, np.array(sympy.symbols("x:10"))
    pairs = zip(x, rates(0, x), strict=True)
    right = sum(terms(found.get(str(name), name)) == terms(rate) for name, rate in pairs)
    yield Line("Lorenz-96 with 10 variables", f"{right} exact equations in {seconds:.0f} s")


def driver() -> Iterator[Line]:
    for samples in SIZES:
        probe = _on_one_thread(samples)
        share = probe.driver_cpu_seconds / probe.process_cpu_seconds
        measure = f"the driver's share of CPU time, {samples:,} samples"
        yield Line(measure, f"{share:.1%}", "5%", share < 0.05)


def budget() -> Iterator[Line]:
    for count, allowed in ((10**4, 2), (10**5, 5), (10**6, 10)):
        seconds, _, ending = _apart(count, budget=allowed)
        over, most = seconds - allowed, max(0.1 * allowed, 2)
        measure = f"overshoot of --budget {allowed}s, {count:,} rows, reading included"
        yield Line(measure, f"{over:+.1f} s ({ending})", f"{most:g} s", over < most)


def commands() -> Iterator[Line]:
    def once(*words) -> float:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "discover", *words], check=True, capture_output=True)
        return time.perf_counter() - began

    with tempfile.TemporaryDirectory() as folder:
        study = discover.run(LADDER[1].observe(0), out=Path(folder) / "ladder.study")
        for words, target in ((["--help"], 0.5), (["show", study.path], 1.5)):
            seconds = statistics.median(once(*words) for _ in range(5))
            yield Line(f"discover {words[0]}", f"{seconds:.2f} s", f"{target} s", seconds <= target)


ROWS = {
    row.__name__: row
    for row in (casadi, rate, ladder, ray, same, rows, wide, driver, budget, commands, cost)
}


def main(names: Annotated[list[str] | None, typer.Argument(help=", ".join(ROWS))] = None) -> None:
    if unknown := set(names or ()) - set(ROWS):
        raise typer.BadParameter(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    SeriesScorer.warm_up()
    discover.run(DUFFING.observe(1, samples=100), rounds=2, alarms=False)  # imports are not timed
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| measure | measured | target | |\n|---|---|---|---|")
    for name in names or ROWS:
        for line in ROWS[name]():
            print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
