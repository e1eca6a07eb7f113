"""How often the alarms fire when they should and when they should not, and what error bars cover.

    python -m benchmarks.alarms quiet|loud|coverage|calibrate|cost [--trials N]

The fit-gap alarm is measured in `audit.py`, and joins in here only with `--fit-gap`.
"""

import math
import textwrap
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import typer
from scipy.integrate import odeint
from scipy.signal import lfilter

from discover.audit.alarms import candidates_calibration
from discover.audit.alarms.candidates import ALPHA, conformal_threshold
from discover.audit.holdout import choose_holdout
from discover.audit.review import CHECKS, review
from discover.audit.seal import unsealed
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.evaluators.preparation.survey import survey
from discover.evaluators.row_selection import pieces
from discover.evaluators.scaling import measure
from discover.evaluators.series.scorer import SeriesScorer
from discover.grammar.language import Language
from discover.grammar.program import Program, Role, Slot, Term
from discover.search.execute.executors import Threads
from discover.search.loop import Search
from discover.worlds.oscillator import LADDER

app = typer.Typer(help=__doc__, add_completion=False)
TIMES = 0.05 * np.arange(800)
OWN = {name: check for name, check in CHECKS.items() if name != "fit-gap"}
NOISE = Term("sensor_noise", (0,))


def rate(slot: int, *factors: tuple[str, int]) -> Term:
    return Term("rate", (slot,), tuple(Term(name, (index,)) for name, index in factors))


def body(*terms: str | Term) -> Program:
    made = [Term(t, (0,) * (1 + (t == "forcing"))) if isinstance(t, str) else t for t in terms]
    return Program((Slot(Role.POSITION),), (NOISE, *made))


def dataset(runs: list[Run]) -> Dataset:
    first = runs[0]
    groups = (first.observed, first.inputs, first.context)
    return Dataset(
        tuple(runs), Channel("t", "t"), *(tuple(Channel(n, n) for n in g) for g in groups)
    )


def sense(x: np.ndarray, random, noise: float = 0.01, memory: float = 0.0) -> np.ndarray:
    """Add stationary AR(1) noise, as a fraction of the standard deviation."""
    errors = lfilter([math.sqrt(1 - memory**2)], [1, -memory], random.normal(size=len(x) + 2000))
    return x + noise * x.std() * errors[2000:]


def flow(rates: Callable, start, times: np.ndarray = TIMES) -> np.ndarray:
    return odeint(lambda y, t: rates(t, *y), start, times, rtol=1e-10, atol=1e-12, mxstep=5000).T


def swing(force: Callable, start: float = 1.0, times: np.ndarray = TIMES) -> np.ndarray:
    return flow(lambda t, x, v: (v, force(t, x, v)), (start, 0), times)[0]


def single(force: Callable, start: float = 1.0, noise: float = 0.01) -> Callable[[int], Dataset]:
    def draw(seed: int) -> Dataset:
        x = sense(swing(force, start), np.random.default_rng(seed), noise)
        return dataset([Run(TIMES, {"x": x})])

    return draw


def levels(rates: Callable, start, times: np.ndarray = TIMES) -> Callable[[int], Dataset]:
    def draw(seed: int) -> Dataset:
        random = np.random.default_rng(seed)
        paths = zip("xyzw", flow(rates, start, times), strict=False)
        return dataset([Run(times, {name: sense(x, random) for name, x in paths})])

    return draw


def kicked(seed: int) -> Dataset:
    """A Langevin oscillator, whose process noise is real."""
    random, x, v, path = np.random.default_rng(seed), 1.0, 0.0, []
    for kick in 0.3 * math.sqrt(0.005) * random.normal(size=8000):
        path.append(x)
        v += 0.005 * (-2.25 * x - 0.3 * v) + kick
        x += 0.005 * v
    return dataset([Run(TIMES, {"x": sense(np.array(path[::10]), random)})])


def coupled(settings: tuple[float, ...]) -> Callable[[int], Dataset]:
    """x'' = -(2.25 + G) x - 0.1 x', with one run for each G."""

    def draw(seed: int) -> Dataset:
        random, times, runs = np.random.default_rng(seed), TIMES[:200], []
        for g in settings:
            x = swing(lambda t, x, v, g=g: -(2.25 + g) * x - 0.1 * v, times=times)
            runs.append(Run(times, {"x": sense(x, random)}, context={"G": g}))
        return dataset(runs)

    return draw


def fed_back(dither: float) -> Callable[[int], Dataset]:
    """The input is -1.25 x, plus a sine of its own."""

    def draw(seed: int) -> Dataset:
        x = swing(lambda t, x, v: -2.25 * x - 0.1 * v + dither * np.sin(0.9 * t))
        u = -1.25 * x + dither * np.sin(0.9 * TIMES)
        return dataset([Run(TIMES, {"x": sense(x, np.random.default_rng(seed))}, {"u": u})])

    return draw


@dataclass
class Journal:
    """Keeps the last stage of a search in memory."""

    index: int = 0
    trials: list = field(default_factory=list)
    last: object = None

    def stages(self):
        return []

    def outcome(self):
        return self.last

    def conclude(self, outcome):
        self.last = outcome

    def record(self, index, stage, outcome):
        self.trials = [*(self.trials if index == self.index else ()), *stage.trials]
        self.index, self.last = index, outcome or self.last


def language(data: Dataset) -> Language:
    return Language(len(data.observed), len(data.inputs) + len(data.context))


def searched(data: Dataset, seed: int, seconds: float = 60):
    """The scorer, the selected program and the others, from a search with the default holdout."""
    held = choose_holdout(data, None, seed)
    data = unsealed(data, held.seal, held.known_inputs)
    journal = Journal()
    Search(language(data), data, journal, Threads(1)).run(seconds)
    best = {}
    for scored in sorted((trial.scored for trial in journal.trials), key=lambda s: s.total_nats):
        if not scored.fit.failure:
            best.setdefault(scored.program, scored)
    selected = journal.last.ladder[-1].scored
    others = [scored for program, scored in best.items() if program != selected.program]
    return SeriesScorer(language(data), data, journal.last.protocol), selected, others


def fixed(data: Dataset, program: Program, start: dict[str, float], thinned: bool = False):
    """The scorer and one given program's fit."""
    protocol = survey(language(data), data) if thinned else measure(pieces(data))[0]
    scorer = SeriesScorer(language(data), data, protocol)
    return scorer, scorer.score(program, scorer.lower(program), [start])


def ladder_law(world) -> Program:
    return body("spring", *["viscous"] * bool(world.damping), *["forcing"] * bool(world.force))


RIGHT = {
    **{
        f"ladder σ={w.damping} F={w.force}": (
            lambda seed, w=w: w.observe(seed, show_drive=bool(w.force)),
            ladder_law(w),
        )
        for w in LADDER
    },
    "ladder σ=0.1, 5% noise": (
        single(lambda t, x, v: -2.25 * x - 0.1 * v, noise=0.05),
        body("spring", "viscous"),
    ),
    "pendulum with drag": (
        single(lambda t, x, v: -2.25 * np.sin(x) - 0.05 * v * abs(v), 2.0),
        body("pendulum", "drag"),
    ),
}


@app.command()
def quiet(trials: int = 200, fit_gap: bool = False, first_seed: int = 0) -> None:
    """Alarms after full searches of well-excited worlds."""
    worlds, tally = list(RIGHT.items()), Counter()
    for seed in range(first_seed, first_seed + trials):
        name, (draw, truth) = worlds[seed % len(worlds)]
        scorer, selected, others = searched(draw(seed), seed)
        found = review(scorer, selected, others, checks=CHECKS if fit_gap else OWN)
        fired, right = [a for a in found.alarms if a.fired], selected.program == truth
        tally["right selections"] += right
        tally["right, with an alarm"] += right and bool(fired)
        tally["wrong, with an alarm"] += not right and bool(fired)
        tally["truth in the set"] += truth in [m.program for m in found.candidates.members]
        tally["programs in the sets"] += len(found.candidates.members)
        tally["checks not run"] += sum(not alarm.ran for alarm in found.alarms)
        if not right:
            print(f"seed {seed}, {name}: selected {selected.program}")
        for alarm in fired:
            print(f"seed {seed}, {name}: {alarm.name}: {alarm.message}")
    print(f"{trials} runs", *(f"{count:6} {what}" for what, count in tally.items()), sep="\n")


COUPLING = rate(0, ("linear", 0), ("linear", -1))
LOUD = {
    "violator σ=-0.05": ("second law", single(lambda t, x, v: -2.25 * x + 0.05 * v)),
    "violator σ=-0.002": ("second law", single(lambda t, x, v: -2.25 * x + 0.002 * v)),
    "van der Pol": ("second law", single(lambda t, x, v: -x + (1 - x * x) * v)),
    "control σ=0": ("second law", single(lambda t, x, v: -2.25 * x)),
    "control σ=0.05": ("second law", single(lambda t, x, v: -2.25 * x - 0.05 * v)),
    "control, unseen drive": (
        "second law",
        lambda seed: LADDER[5].observe(seed, amplitude=0.01, show_drive=False),
    ),
    "G > 0": ("identifiability", coupled((0.5, 1.0, 1.5, 2.0))),
    "control, G of both signs": ("identifiability", coupled((-1.0, -0.5, 1.0, 2.0))),
    "feedback": ("identifiability", fed_back(0.0)),
    "control, feedback with dither": ("identifiability", fed_back(0.3)),
    "k steps by 1%": (
        "drift",
        single(lambda t, x, v: -2.25 * (1 + 0.01 * (t > 24)) * x - 0.05 * v),
    ),
    "unseen chirp": (
        "residuals",
        single(lambda t, x, v: -2.25 * x - 0.3 * v + 0.3 * np.sin(t * t / 20)),
    ),
    "control, random kicks": ("residuals", kicked),
}


@app.command()
def loud(trials: int = 5, only: str = "", verbose: bool = False) -> None:
    """Worlds that must fire one alarm, and controls that must not, after full searches."""
    for world, (name, draw) in LOUD.items():
        if only not in world:
            continue
        tally = Counter()
        for seed in range(trials):
            scorer, selected, others = searched(draw(seed), seed)
            found = review(scorer, selected, others, checks=OWN)
            tally.update(alarm.name for alarm in found.alarms if alarm.fired)
            if verbose:
                print(
                    seed,
                    selected.program,
                    *(a for a in found.alarms if a.fired or not a.ran),
                    sep="\n  ",
                )
        print(f"{world}: {name} fired in {tally.pop(name, 0)}/{trials}; others {dict(tally)}")


@app.command()
def signs(trials: int = 40) -> None:
    """G against |G|, with the law in G given and no rival: the review must find the other."""
    law, other = (
        body("spring", "viscous", rate(0, ("linear", 0), (g, -1))) for g in ("linear", "magnitude")
    )
    start = {"spring(0)/k": 2.25, "viscous(0)/c": 0.1, f"{COUPLING}/r": -1.0}
    for world, lowest in (("G > 0", 0.2), ("G of both signs", -1.2)):
        fired = kept = 0
        for seed in range(trials):
            settings = np.linspace(lowest, 2, 4) + np.random.default_rng(seed).uniform(0, 0.3, 4)
            scorer, selected = fixed(coupled(tuple(settings))(seed), law, start)
            found = review(scorer, selected, [], checks={"identifiability": OWN["identifiability"]})
            fired += found.alarms[-1].fired
            kept += other in [member.program for member in found.candidates.members]
        print(f"{world}: fired in {fired}/{trials}; both laws are candidates in {kept}/{trials}")


@app.command()
def coverage(trials: int = 200, searches: int = 0) -> None:
    """How often value ± 1.96 errors holds the truth, under AR(1) sensor noise."""
    truth, law = {"spring(0)/k": 2.25, "viscous(0)/c": 0.1}, body("spring", "viscous")
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v)
    plans = [(memory, how) for memory in (0, 0.5, 0.9, 0.98) for how in ("all rows", "thinned")]
    for memory, how in [*plans * bool(trials), *[(0.9, "searched")] * bool(searches)]:
        hits, count = defaultdict(list), searches if how == "searched" else trials
        for seed in range(count):
            data = dataset([Run(TIMES, {"x": sense(x, np.random.default_rng(seed), 0.02, memory)})])
            if how == "searched":
                scorer, selected, _ = searched(data, seed)
            else:
                scorer, selected = fixed(data, law, truth, how == "thinned")
            wide = review(scorer, selected, [], checks={}).errors
            for key, value in truth.items():  # a constant that the search lost counts as a miss
                miss = abs(selected.fit.values.get(key, math.inf) - value)
                hits["fit's own"].append(miss < 1.96 * selected.fit.errors.get(key, 0))
                hits["widened"].append(miss < 1.96 * wide.get(key, 0))
        shares = ", ".join(f"{name} {np.mean(own):.1%}" for name, own in hits.items())
        print(f"ρ = {memory}, {how}, {count} runs: {shares}")


WORLDS = (
    "single oscillators of 200 to 800 samples with 1 to 10% white noise: a spring, up to two "
    "strong terms, and one more that ranged from undetectable to strong"
)


def random_world(seed: int) -> tuple[Dataset, Program, dict[str, float]]:
    random = np.random.default_rng([1, seed])

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(math.log(low), math.log(high))))

    strongest = {
        "cubic_spring(0)/k3": 1,
        "viscous(0)/c": 0.2,
        "drag(0)/c2": 0.3,
        "forcing(0,0)/b": 0.5,
    }
    values = dict.fromkeys(strongest, 0.0)
    *clear, faint = random.permutation(list(strongest))[: random.integers(1, 4)].tolist()
    values |= {key: strongest[key] * between(0.3, 1) for key in clear}
    values[faint] = strongest[faint] * between(0.003, 1)
    k, (k3, c, c2, b) = between(1, 4), values.values()
    times = np.linspace(0, 40, random.choice([200, 400, 800]))
    x = swing(
        lambda t, x, v: b * np.cos(0.7 * t) - k * x - k3 * x**3 - c * v - c2 * v * abs(v), 1, times
    )
    inputs = {"u": np.cos(0.7 * times)} if b else {}
    data = dataset([Run(times, {"x": sense(x, random, between(0.01, 0.1))}, inputs)])
    truth = body("spring", *(key.partition("(")[0] for key, value in values.items() if value))
    return data, truth, values | {"spring(0)/k": k}


@app.command()
def calibrate(trials: int = 99, first_seed: int = 0, write: bool = False) -> None:
    """J(truth) - min J after full searches. Without --write, try the stored threshold on them."""
    scores, tally = [], Counter()
    for seed in range(first_seed, first_seed + trials):
        data, truth, values = random_world(seed)
        scorer, selected, others = searched(data, seed)
        own = scorer.score(truth, scorer.lower(truth), [values]).total_nats
        scores.append(round(max(own - min(s.total_nats for s in (selected, *others)), 0), 2))
        found = review(scorer, selected, others, checks=OWN)
        kept = truth in [member.program for member in found.candidates.members]
        tally["selected"] += selected.program == truth
        tally["scored validly"] += truth in [scored.program for scored in (selected, *others)]
        tally["in the stored set"] += kept
        tally["outside it, with no alarm"] += not kept and not any(a.fired for a in found.alarms)
    stored = conformal_threshold(candidates_calibration.SCORES, ALPHA)
    print(f"{trials} worlds give {conformal_threshold(scores, ALPHA)} nats; stored: {stored}")
    print(f"within the stored threshold: {sum(s <= stored for s in scores)}; truth {dict(tally)}")
    if write:
        rows = textwrap.wrap(" ".join(f"{score:.2f}," for score in sorted(scores)), 96)
        words = textwrap.wrap(WORLDS, 92, drop_whitespace=False)
        lines = [f'"""{candidates_calibration.__doc__}"""', "", "WORLDS = ("]
        lines += [*(f'    "{line}"' for line in words), ")", "SCORES: tuple[float, ...] = ("]
        lines += [*(f"    {row}" for row in rows), ")  # fmt: skip", ""]
        Path(candidates_calibration.__file__).write_text("\n".join(lines))


def _first_order(*equations: dict[tuple[tuple[str, int], ...], float]):
    start = {rate(i, *f): r for i, terms in enumerate(equations) for f, r in terms.items()}
    noises = [replace(NOISE, site=(i,)) for i in range(len(equations))]
    program = Program((Slot(Role.LEVEL),) * len(equations), (*start, *noises))
    return program, {f"{term}/r": r for term, r in start.items()}


@app.command()
def cost() -> None:
    """CPU seconds of a review of the true program, with the same fit standing in as 24 rivals."""
    random, ring = np.random.default_rng(0), lambda t, x, v: -2.25 * x - 0.01 * v
    law = (body("spring", "viscous"), {"spring(0)/k": 2.25, "viscous(0)/c": 0.01})
    long, short = 0.05 * np.arange(8000), TIMES[:16] * 4
    x, y, z, w = (("linear", 2 * i) for i in range(4))
    many = [
        Run(short, {"x": sense(swing(ring, a, short), random)}) for a in np.linspace(1, 1.2, 500)
    ]
    cases = {
        "800 rows, no friction": (single(lambda t, x, v: -2.25 * x)(0), body("spring"), law[1]),
        "8,000 rows": (dataset([Run(long, {"x": sense(swing(ring, 1, long), random)})]), *law),
        "500 runs": (dataset(many), *law),
        "Lorenz": (
            levels(
                lambda t, x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z),
                (2, 3, 20),
                TIMES / 5,
            )(0),
            *_first_order(
                {(y,): 10, (x,): -10}, {(x,): 28, (x, z): -1, (y,): -1}, {(x, y): 1, (z,): -8 / 3}
            ),
        ),
        "4 variables, 8,000 rows": (
            levels(lambda t, x, y, z, w: (y, z - 2 * x, w, x - 2 * z), (1, 0, 0, 0), long)(0),
            *_first_order({(y,): 1}, {(z,): 1, (x,): -2}, {(w,): 1}, {(x,): 1, (z,): -2}),
        ),
        "growth": (levels(lambda t, x: (0.1 * x,), (1,))(0), *_first_order({(x,): 0.1})),
    }
    for name, (data, program, start) in cases.items():
        scorer, selected = fixed(data, program, start)
        rivals = [
            replace(selected, program=replace(program, slots=program.slots * i), structure_nats=999)
            for i in range(2, 26)
        ]
        began = time.process_time()
        found = review(scorer, selected, rivals, checks=OWN)
        notes = [
            f"\n  {a.name}: {a.message}"
            for a in found.alarms
            if a.fired or not a.ran or a.name == "stability"
        ]
        print(f"{name}: {time.process_time() - began:.2f} s", *notes)


if __name__ == "__main__":
    app()
