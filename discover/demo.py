"""The whole story on a world whose law is known."""

from collections.abc import Iterator

import numpy as np

from discover.api import run
from discover.study import Progress, Study
from discover.views import study_text
from discover.worlds.oscillator import Oscillator

_WORLD = Oscillator(stiffness=2.25, quartic=0.5, damping=0.1, force=0.2, frequency=0.9)


def search(progress: Progress | None = None) -> Study:
    return run(_WORLD.observe(seed=0, noise=0.02, show_drive=False), progress=progress)


def story(study: Study) -> Iterator[str]:
    w = _WORLD
    yield "The search saw 800 noisy positions of a hidden oscillator: no velocity, and no drive.\n"
    yield study_text(study)
    yield "\nThe truth was"
    drive = f"{w.force}*cos({w.frequency}*t)"
    yield f"  x'' = -{w.quartic}*x**3 - {w.stiffness}*x - {w.damping}*x' + {drive}"
    fresh = w.observe(seed=1, noise=0, amplitude=1.5, show_drive=False).runs[0]
    forecast = study.selected.simulate(like={"t": fresh.times, **fresh.observed})
    miss = np.mean((forecast["x"] - fresh.observed["x"]) ** 2) / fresh.observed["x"].var()
    yield f"On a new and wider swing, the law's free run has R² {1 - miss:.4f}.\n"
    yield "Ten more swings are sealed, and then opened once.\n"
    study.preregister([w.observe(seed, noise=0.02, show_drive=False) for seed in range(2, 12)])
    yield study.audit().text
