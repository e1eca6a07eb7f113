"""Sequences of symbols."""

import numpy as np

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.machines import MachineScorer
from discover.grammar.modules.menu import machine_modules
from discover.present.canvas import DATA, LAW, grid, label, picture
from discover.present.fitted import FittedLaw
from discover.search.propose.special.machines import propose

_RING = {"boxstyle": "circle,pad=0.6", "fc": "white", "ec": LAW}
_ARROW = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.25", "shrinkA": 16, "shrinkB": 16}


def _pictures(law: FittedLaw, scorer: MachineScorer) -> Shown:
    (table, chances), labels = scorer.chances(law.scored), scorer.dataset.observed[0].labels
    figure, (axes,) = grid(3.0)
    places = np.exp(2j * np.pi * np.arange(len(table)) / len(table))
    for name, place in zip(law.states, places, strict=True):
        axes.text(place.real, place.imag, name, ha="center", va="center", bbox=_RING)
    for state, place in enumerate(places):
        likely = chances[state] > 0.01
        for to in np.unique(table[state][likely]):
            symbols = np.flatnonzero((table[state] == to) & likely)
            words = "\n".join(f"{label(labels[x], 10)}: {chances[state, x]:.2f}" for x in symbols)
            loops, end = bool(to == state), places[to]
            spot = 1.55 * place if loops else (place + end) / 2 - 0.2j * (end - place)
            axes.text(spot.real, spot.imag, "↻ " * loops + words, ha="center", va="center")
            arrow = None if loops else _ARROW | {"color": DATA}
            axes.annotate("", (end.real, end.imag), (place.real, place.imag), arrowprops=arrow)
    axes.set(xlim=(-2, 2), ylim=(-1.7, 1.7))
    axes.set_axis_off()
    yield (
        picture(figure),
        "The machine: each arrow has its symbol and chance. Those below 1% are left out.",
    )


DOMAIN = Domain(
    "symbols", lambda data: machine_modules(len(data.observed[0].labels)), MachineScorer, [propose],
    pictures=_pictures, listed=machine_modules(1),
)  # fmt: skip
