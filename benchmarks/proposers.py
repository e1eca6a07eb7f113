"""Laws outside the library, searched with and without a proposer.

python -m benchmarks.proposers learned [--seeds 3] [WORLD ...]
python -m benchmarks.proposers pysr [--python COMMAND] [--seeds 1] [WORLD ...]
"""

import argparse
import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.alarms import Journal
from discover.evaluators.dataset import Channel, Dataset, Run
from discover.grammar.language import Language
from discover.present.notation import Notation, arranged, plain
from discover.search.execute.executors import Threads
from discover.search.loop import Search
from discover.search.propose.formulas.learned import learned_energy
from discover.search.propose.proposers import BUILT_IN
from discover.search.propose.pysr import PySR
from discover.search.records import Proposer


@dataclass(frozen=True)
class World:
    """x'' = force(x, v), released from rest. Only x is measured."""

    force: Callable[[float, float], float]
    start: float

    def observe(self, seed: int, noise: float) -> Dataset:
        times = 0.05 * np.arange(800)
        x = solve_ivp(
            lambda _, s: (s[1], self.force(*s)), (0, times[-1]), [self.start, 0], "DOP853", times,
            rtol=1e-11, atol=1e-13,
        ).y[0]  # fmt: skip
        x = x + noise * x.std() * np.random.default_rng(seed).standard_normal(len(x))
        return Dataset((Run(times, {"x": x}),), Channel("t", "t"), (Channel("x", "x"),))


WORLDS = {
    "morse": World(lambda x, v: -4 * (np.exp(-x) - np.exp(-2 * x)) - 0.05 * v, 2.5),
    "bump": World(
        lambda x, v: -2 * x + 8 * (x - 0.4) * np.exp(-4 * (x - 0.4) ** 2) - 0.05 * v, 1.8
    ),
    "plummer": World(lambda x, v: -3 * x / (0.25 + x * x) ** 1.5 - 0.05 * v, 2.0),
    "lennard-jones": World(lambda x, v: 1.2 * (x**-13 - x**-7) - 0.05 * v, 1.5),
    "ripple": World(lambda x, v: -2 * x + np.sin(2 * x * x) - 0.05 * v, 2.2),
    "duffing": World(lambda x, v: -2.25 * x - x**3 - 0.05 * v, 1.5),
    "van-der-pol": World(lambda x, v: -x + (1 - x * x) * v, 0.5),
}
SHOWN = {"learned": [name for name in WORLDS if name != "ripple"], "pysr": ["ripple"]}


def report(label: str, data: Dataset, proposers: Sequence[Proposer], budget: float) -> None:
    journal, began = Journal(), time.process_time()
    Search(Language(1, 0), data, journal, Threads(1), proposers=proposers).run(budget)
    outcome = journal.last
    scored = outcome.ladder[-1].scored
    notation = Notation(scored.equations, data)
    rate = notation.formula(scored.equations.rates[min(1, len(scored.equations.rates) - 1)])
    print(
        f"{label}: {outcome.status}, {time.process_time() - began:.1f} CPU s,",
        f"{scored.equations.family}, {scored.total_nats:.0f} nats\n    {scored.program}\n   ",
        plain(arranged(rate, notation.numbers(scored.fit.values), numeric=True), "none"),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proposer", choices=SHOWN)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", help=", ".join(WORLDS))
    parser.add_argument("--python", help="the interpreter that has PySR")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--noise", type=float, default=0.002)
    parser.add_argument("--budget", type=float, default=600)
    parser.add_argument("--no-baseline", action="store_true")
    options = parser.parse_intermixed_args()
    library = [proposer for proposer in BUILT_IN if proposer.__name__ != learned_energy.__name__]
    baseline = library if options.proposer == "learned" else BUILT_IN
    for name in options.worlds or SHOWN[options.proposer]:
        for seed in range(options.seeds):
            data, label = WORLDS[name].observe(seed, options.noise), f"{name}, seed {seed}"
            if not options.no_baseline:
                report(f"{label}, without", data, baseline, options.budget)
            with contextlib.ExitStack() as stack:
                pysr = options.proposer == "pysr"
                extra = [stack.enter_context(PySR(options.python))] if pysr else []
                report(f"{label}, with", data, [*BUILT_IN, *extra], options.budget)


if __name__ == "__main__":
    main()
