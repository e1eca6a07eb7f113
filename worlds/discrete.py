"""Worlds of symbols and of counted outcomes."""

import numpy as np

from discover.worlds.world import Columns, chosen, world

PROCESSES = {
    "golden": ((0.5, (1, 0)), (1.0, (0, 0))),
    "even": ((0.5, (0, 1)), (1.0, (0, 0))),
    "coin": ((0.3, (0, 0)),),
}
"""For each state, the chance of a 1, and the states that follow a 0 and a 1."""


def _rate(process: str = "golden", **_: object) -> dict[str, float]:
    coin = -0.3 * np.log(0.3) - 0.7 * np.log(0.7)
    return {
        "states": len(PROCESSES[process]),
        "entropy": coin if process == "coin" else 2 / 3 * np.log(2),
    }


@world(truth=_rate)
def sequence(seed: int, process: str = "golden", samples: int = 20_000) -> Columns:
    """symbols from the golden-mean process, the even process, or a biased coin"""
    chosen("process", process, tuple(PROCESSES))
    state, symbols = 0, []
    for draw in np.random.default_rng(seed).random(samples):
        chance, following = PROCESSES[process][state]
        symbols.append(int(draw < chance))
        state = following[symbols[-1]]
    return {"symbol": symbols}


@world
def interferometer(
    seed: int, coherence: float = 1.0, settings: int = 10, shots: int = 200
) -> Columns:
    """counts behind a two-path interferometer, by how the paths were prepared and recombined"""
    if not 0 <= coherence <= 1:
        raise ValueError("the coherence runs from 0 to 1")
    random = np.random.default_rng(seed)
    first, second = np.indices((settings, settings)).reshape(2, -1)
    (split, joined), (lead, lag) = (
        random.uniform(0.05, 0.95, (2, settings)),
        random.uniform(0, 7, (2, settings)),
    )
    upper, lower = split[first] * joined[second], (1 - split[first]) * (1 - joined[second])
    fringe = 2 * coherence * np.sqrt(upper * lower) * np.cos(lead[first] - lag[second])
    bright = random.binomial(shots, 0.025 + 0.95 * (upper + lower + fringe))
    return {"preparation": first, "measurement": second, "bright": bright, "dark": shots - bright}
