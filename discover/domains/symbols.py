"""Sequences of symbols."""

from typing import Any

import numpy as np

from discover.domains.domain import Domain, Shown
from discover.evaluators.special.machines import MachineScorer
from discover.grammar.modules.menu import machine_modules
from discover.present.canvas import (
    DATA,
    LAW,
    grid,
    label,
    picture,
)
from discover.present.fitted import FittedLaw
from discover.search.propose.special.machines import propose


def _pictures(law: FittedLaw, scorer: Any) -> Shown:
    (table, chances), names = scorer.chances(law.scored), law.states
    figure, (axes,) = grid(3.0)
    places = np.exp(2j * np.pi * np.arange(len(table)) / len(table))
    for name, place in zip(names, places, strict=True):
        axes.text(
            place.real,
            place.imag,
            name,
            ha="center",
            va="center",
            bbox={"boxstyle": "circle,pad=0.6", "fc": "white", "ec": LAW},
        )
    for state, place in enumerate(places):
        for to in np.unique(table[state][chances[state] > 0.01]):
            symbols = np.flatnonzero((table[state] == to) & (chances[state] > 0.01))
            words = "\n".join(
                f"{label(scorer.dataset.observed[0].labels[x], 10)}: {chances[state, x]:.2f}"
                for x in symbols
            )
            end = (
                1.55 * place
                if to == state
                else (place + places[to]) / 2 - 0.2j * (places[to] - place)
            )
            axes.text(
                end.real, end.imag, "↻ " * bool(to == state) + words, ha="center", va="center"
            )
            arrow = {
                "arrowstyle": "->",
                "connectionstyle": "arc3,rad=0.25",
                "shrinkA": 16,
                "shrinkB": 16,
                "color": DATA,
            }
            axes.annotate(
                "",
                (places[to].real, places[to].imag),
                (place.real, place.imag),
                arrowprops=arrow if to != state else None,
            )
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
