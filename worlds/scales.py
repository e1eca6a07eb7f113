"""Worlds whose couplings depend on the scale at which they are looked at."""

import numpy as np

from discover.evaluators.dataset import Channel, Dataset, Run
from discover.worlds.oscillator import Oscillator
from discover.worlds.world import Columns, Knob, world

_BLOCKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32)


def ising_beta(coupling: float) -> float:
    """Keeping every b-th spin raises tanh K to the power b."""
    return float(np.sinh(2 * coupling) / 2 * np.log(np.tanh(coupling)))


@world(truth=lambda **_: {"beta": ising_beta})
def ising(
    seed: int, coupling: float = 2.0, spins: int = 400_000, chains: int = 3, flows: bool = True
) -> Columns:
    """the coupling of an Ising chain of which every b-th spin is kept, against the scale b"""
    random, rows = np.random.default_rng(seed), []
    for chain in range(chains):
        flip = 1 / (1 + np.exp(2 * (coupling - 0.45 * chain / max(chains, 3))))
        for block in _BLOCKS:
            kept = block if flows else 1  # the control measures the bare chain again and again
            count = spins * kept
            walls = np.cumsum(random.geometric(flip, int(1.1 * count * flip) + 1000))
            chain_spins = np.searchsorted(walls, np.arange(0, count, kept), "right") % 2
            unlike = float(np.mean(np.diff(chain_spins) != 0))
            error = 0.5 / np.sqrt(spins * unlike * (1 - unlike))
            rows.append((chain + 1, block, 0.5 * np.log(1 / unlike - 1), error))
    return dict(zip(("run", "scale", "K", "K_error"), np.array(rows).T, strict=True))


@world(vary={"scale": Knob(1.0, 100.0)})
def running_spring(
    seed: int, beta: float = -0.15, scale: float = 0.0, noise: float = 0.01, samples: int = 200
) -> Dataset:
    """a spring whose stiffness obeys dk / d ln scale = beta k²; scale 0 gives five scales"""
    runs = []
    for place, own in enumerate([scale] if scale else [1.0, 2.0, 5.0, 15.0, 50.0]):
        spring = Oscillator(2.25 / (1 - beta * 2.25 * np.log(own)), damping=0.1)
        run = spring.observe(
            5 * seed + place, noise=noise, samples=samples, step=0.1, show_drive=False
        ).runs[0]
        runs.append(Run(run.times, run.observed, context={"scale": own}))
    context = (Channel("scale", "scale"),)
    return Dataset(tuple(runs), Channel("t", "t"), (Channel("x", "x"),), context=context)
