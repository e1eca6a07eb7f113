"""How fast the search is: python -m benchmarks.timing.speed [ROW]...

With no row named, all are run. Rows that use the wall clock need an otherwise idle machine.
"""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import discover
from benchmarks.common import Line
from benchmarks.timing.probe import Probe, probed
from benchmarks.timing.scaling import RSS_BYTES, apart, rows
from discover.evaluators.preparation.survey import survey
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.attempt import attempt
from discover.worlds.oscillator import LADDER, Oscillator

DUFFING = Oscillator(quartic=1.0, damping=0.1, force=0.5)
_METER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, time.perf_counter() - began)
"""
"""A small parent, since a child's peak memory starts from that of the process that forked it."""


@cache
def _on_one_thread() -> Probe:
    return probed(DUFFING.observe(0), workers=1)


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
    return [task.proposal for task in _on_one_thread().fits]


def rate() -> Iterator[Line]:
    scorer = _every_row(_on_one_thread().scorer.language, DUFFING.observe(0))
    each = _cpu_seconds(scorer, _edits())
    value = f"{1 / each:.0f} ({len(_edits())} programs of a search)"
    yield Line("programs fully scored a CPU second, 800 samples", value, "30", each <= 1 / 30)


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


def budget() -> Iterator[Line]:
    for count, allowed in ((10**4, 2), (10**5, 5), (10**6, 10)):
        spent = apart(rows, count, budget=allowed)
        over, most, ending = spent.seconds - allowed, max(0.1 * allowed, 2), spent.ending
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


def start() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        data, run = Path(folder, "swing.csv"), LADDER[5].observe(0).runs[0]
        pd.DataFrame({"t": run.times, **run.observed, **run.inputs}).to_csv(data, index=False)
        words = [sys.executable, "-m", "discover", "run", data, "--input", "u"]
        words = [sys.executable, "-c", _METER, *words]

        def once() -> tuple[float, float]:
            cold = os.environ | {"NUMBA_CACHE_DIR": folder}
            peak, seconds = subprocess.check_output(words, env=cold, cwd=folder).split()
            return int(peak) * RSS_BYTES, float(seconds)

        (first_bytes, first), *later = (once() for _ in range(6))
    value = f"{first:.1f} s, {first_bytes / 1e6:.0f} MB"
    yield Line("the first run, which compiles", value, "10 s", first <= 10)
    peak, seconds = np.median(later, axis=0)
    value, met = f"{seconds:.1f} s, {peak / 1e6:.0f} MB", seconds <= 2 and peak <= 3e8
    yield Line("discover run on 800 samples, alarms included", value, "2 s, 300 MB", met)


ROWS = {row.__name__: row for row in (start, casadi, rate, ladder, budget, commands)}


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
