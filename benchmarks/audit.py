"""The error rates of the audit and of the fit-gap alarm: python -m benchmarks.audit --help."""

import itertools
import json
import math
import resource
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import typer
from scipy.signal import lfilter

import discover
from benchmarks.common import data_folder
from benchmarks.parts import repeats as cases
from discover.audit.alarms.alarm import Case
from discover.audit.alarms.fit_gap import fit_gap
from discover.audit.evidence import Finalist, role_of, weigh
from discover.audit.holdout import choose_holdout
from discover.audit.registration import Rule
from discover.audit.repeats.overlap import repeated_runs, shared_runs
from discover.audit.seal import choose_seal, unsealed
from discover.audit.units import cut_units
from discover.audit.verdict import decide
from discover.columns import Columns
from discover.evaluators.dataset import Dataset, Run
from discover.evaluators.preparation.survey import survey
from discover.evaluators.results import Scored
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.expr import substitute
from discover.grammar.language import Language
from discover.grammar.modules import instrument, mechanics
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.variables import variable
from discover.search.execute.executors import Threads
from discover.search.loop import Search
from discover.search.propose import proposers
from discover.serialise.trees import to_tree
from discover.storage.settings import Settings
from discover.storage.store import Store
from discover.worlds.oscillator import LADDER, Oscillator

app = typer.Typer(add_completion=False)
LINEAR = (*instrument.MODULES, mechanics.spring, mechanics.weight, mechanics.viscous)
LINEAR += (mechanics.link, mechanics.forcing, mechanics.periodic)
"""The grammar without any term that could mimic a quartic."""
LINEAR_PROPOSERS = (
    proposers.seeds,
    proposers.repairs,
    proposers.combinations,
    proposers.local_edits,
)


def joined(datasets: Sequence[Dataset]) -> Dataset:
    return replace(datasets[0], runs=tuple(run for each in datasets for run in each.runs))


def true_law(world: Oscillator) -> dict[Term, tuple[str, float]]:
    """Each term of a world, with the name and the value of its constant."""
    terms = {
        Term("spring", (0,)): ("k", world.stiffness),
        Term("cubic_spring", (0,)): ("k3", world.quartic),
        Term("viscous", (0,)): ("c", world.damping),
        Term("forcing", (0, 0)): ("F", world.force),
    }
    return {term: constant for term, constant in terms.items() if constant[1]}


def fitted_truth(world: Oscillator, dataset: Dataset, thinned: bool) -> Case:
    language = Language(1, len(dataset.inputs))
    protocol = survey(language, dataset)
    scorer = SeriesScorer(
        language, dataset, protocol if thinned else replace(protocol, horizon=0.0)
    )
    law = true_law(world)
    program = Program((Slot(Role.POSITION),), (Term("sensor_noise", (0,)), *law))
    start = {f"{term}/{name}": value for term, (name, value) in law.items()}
    return Case(scorer, scorer.score(program, scorer.lower(program), [start]), ())


def searched_part(dataset: Dataset, seed: int) -> Dataset:
    held = choose_holdout(dataset, None, seed)
    return unsealed(dataset, held.seal, held.known_inputs)


def _off_centre(scored: Scored, shift: float) -> Scored:
    moved = {variable(0): variable(0) - shift}
    rates = tuple(substitute(rate, moved) for rate in scored.equations.rates)
    return replace(scored, equations=scored.equations.moving(rates=rates))


@app.command()
def ties(trials: int = 500) -> None:
    """False verdicts between two programs that miss the rest position by the same, either way."""
    world, rule, noise = Oscillator(), Rule(), 0.01 * math.sqrt(0.5)
    case = fitted_truth(world, world.observe(0, show_drive=False), thinned=False)
    scorer, protocol = case.scorer, case.scorer.protocol
    # With the fitted stiffness, the slight error in phase would favour one side on some rows.
    exact = {**case.selected.fit.values, "spring(0)/k": world.stiffness}
    truth = replace(case.selected, fit=replace(case.selected.fit, values=exact))
    above, below = (_off_centre(truth, side * noise) for side in (1, -1))
    finalists = [Finalist("below", role_of(below, above), below)]
    layouts = {"10 runs of 200": (10, 200), "1 run of 2,000": (1, 2000), "1 run of 752": (1, 752)}
    layouts["holdout of 800"] = (1, 800)
    for (name, (runs, rows)), memory in itertools.product(layouts.items(), (0.0, 0.9)):
        times, counts = 0.05 * np.arange(rows), Counter[str]()
        for seed in range(trials):
            white = np.random.default_rng([seed, runs, rows]).standard_normal((runs, rows + 100))
            errors = noise * lfilter([math.sqrt(1 - memory**2)], [1, -memory], white)[:, 100:]
            recorded = (Run(times, {"x": np.cos(1.5 * times) + error}) for error in errors)
            dataset = replace(scorer.dataset, runs=tuple(recorded))
            seal = tuple((run, 0, rows) for run in range(runs))
            seal = choose_seal([rows], 0.2, seed) if "holdout" in name else seal
            units = cut_units(dataset, seal, protocol, rule)
            counts[decide(weigh(above, finalists, scorer.rows, units, rule), rule)] += 1
            counts["units"] += len(units)
            sealed = np.concatenate([errors[run, first:end] for run, first, end in seal])
            counts["ratio"] += bool(np.cumsum(2 * sealed / noise).max() > math.log(20))
        print(
            f"{name}, AR({memory}): confirmed {counts['confirmed'] / trials:.1%}, "
            f"refuted {counts['refuted'] / trials:.1%}, {counts['units'] / trials:g} units; "
            f"likelihood ratio ever above 20: {counts['ratio'] / trials:.1%}"
        )


@app.command()
def ladder(trials: int = 5) -> None:
    """A full search of each ladder world, then audits of its holdout and of 10 fresh runs."""
    counts = Counter[str]()
    for (place, world), seed in itertools.product(enumerate(LADDER), range(trials)):
        random = np.random.default_rng([place, seed])
        study = discover.run(world.observe(int(random.integers(2**31))), seed=seed, workers=1)
        right = set(Language(1, 1).law(study.selected.scored.program)) == set(true_law(world))
        verdicts = {"holdout": study.audit()}
        for name, amplitudes in (("same", np.ones(10)), ("varied", random.uniform(0.5, 2, 10))):
            fresh = [world.observe(int(random.integers(2**31)), amplitude=a) for a in amplitudes]
            study.preregister(fresh)
            verdicts[name] = study.audit()
        for name, record in verdicts.items():
            counts[f"{name}: {'true' if right else 'wrong'} law {record.verdict}"] += 1
            if name != "holdout" and not (right and record.verdict == "confirmed"):
                print(f"world {place}, seed {seed}, {name}: {record.selected}: {record.reason}")
    print(
        *(f"{name}: {n} of {len(LADDER) * trials}" for name, n in sorted(counts.items())), sep="\n"
    )


@app.command()
def quartic(trials: int = 30, beta: str = "0,0.01,0.05") -> None:
    """How often fit-gap fires after a full search of a grammar that has only linear terms."""
    for strength in map(float, beta.split(",")):
        world, fired = Oscillator(1.0, strength), 0
        for seed in range(1000, 1000 + trials):  # the control was tuned on lower seeds
            swings = enumerate((0.5, 1.0, 2.0), 3 * seed)
            data = joined([world.observe(i, amplitude=a, show_drive=False) for i, a in swings])
            data, language = searched_part(data, seed), Language(1, 0, LINEAR)
            store = Store.create(data, Settings(Columns(), seed, 0.0, (), ()))
            # The survey fits nonlinear terms of its own, so it is done with the whole grammar.
            with store.transaction() as db:
                protocol = json.dumps(to_tree(survey(Language(1, 0), data)))
                db.execute("INSERT INTO stages VALUES (0, ?, 0)", (protocol,))
            Search(language, data, store, Threads(1), proposers=LINEAR_PROPOSERS).run(60.0)
            outcome = discover.Study(store).outcome
            scorer = SeriesScorer(language, data, outcome.protocol)
            fired += fit_gap(Case(scorer, outcome.ladder[-1].scored, ())).fired
        print(f"β = {strength}: fired in {fired} of {trials}")


@app.command()
def quiet(trials: int = 200) -> None:
    """How often fit-gap fires on the true program of the ladder and the quartic worlds."""
    worlds = (*LADDER, Oscillator(1.0, 1.0), Oscillator(1.0, 1.0, 0.2, 0.5))
    settings = itertools.product((0.01, 0.05), (False, True), worlds)
    fired = 0
    for seed, (noise, thinned, world) in zip(range(trials), itertools.cycle(settings)):
        data = searched_part(world.observe(seed, noise=noise), seed)
        alarm = fit_gap(fitted_truth(world, data, thinned))
        fired += alarm.fired
        if "no better" not in alarm.message:
            print(f"seed {seed}, {world}: {alarm.message}")
    print(f"fired in {fired} of {trials}")


@app.command()
def cost(rows: int = 800) -> None:
    """The time of a process's first fit-gap alarm, with the import of torch, and peak memory."""
    world, times = Oscillator(), 0.05 * np.arange(rows)
    x = np.cos(1.5 * times) + 0.007 * np.random.default_rng(0).standard_normal(rows)
    data = replace(world.observe(0, show_drive=False), runs=(Run(times, {"x": x}),))
    case = fitted_truth(world, searched_part(data, 0), thinned=False)
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    alarm = fit_gap(case)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{time.process_time() - began:.1f} s, {before / 1024:.0f} to {peak / 1024:.0f} MB: {alarm}"
    )


@app.command()
def repeats(trials: int = 5, only: str = "") -> None:
    """Independent runs that are refused, copies that are not, and the time that it takes."""
    random, folder = np.random.default_rng(0), data_folder()
    honest = {
        "noise-free": (case for _ in range(trials) for case in cases.noise_free(random)),
        "noisy": (case for _ in range(trials) for case in cases.noisy(random)),
        "worlds": cases.worlds(0),
        "recorded": cases.recorded(folder),
    }
    for kind in (kind for kind in honest if only in kind):
        found = [(name, repeated_runs(runs)) for name, runs in honest[kind]]
        refused = Counter(name for name, pair in found if pair)
        print(f"{kind}: {refused.total()} of {len(found)} sets refused", dict(refused) or "")
    originals = {
        "copies of swings": cases.swings(random, 12, 800),
        "copies of heater runs": cases.heaters(folder, "T1"),
    }
    for kind in (kind for kind in originals if only in kind):
        runs, missed = originals[kind], Counter[str]()
        for (name, alter), place in itertools.product(cases.ALTERED.items(), range(len(runs))):
            missed[name] += shared_runs([alter(runs[place])], runs) != (0, place)
        count = len(cases.ALTERED) * len(runs)
        print(f"{kind}: {missed.total()} of {count} missed", dict(+missed) or "")
    for count, rows in ((2, 800), (100, 800), (1000, 800), (1000, 12), (2, 500_000)):
        if only in "time":
            runs, began = cases.swings(random, count, rows), time.process_time()
            pair, spent = repeated_runs(runs), time.process_time() - began
            copy = cases.ALTERED["rescaled" if rows > 12 else "unchanged"](runs[1])
            seen = repeated_runs([*runs, copy]) == (count, 1)
            print(f"{count} runs of {rows}: {spent:.2f} s, refused {bool(pair)}; copy found {seen}")


if __name__ == "__main__":
    app()
