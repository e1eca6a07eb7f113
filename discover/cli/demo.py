"""The whole story on a world whose law is known."""

from collections.abc import Iterator

import numpy as np

from discover.api import run
from discover.exploring import explore
from discover.extend.sampling import sample_world
from discover.result import Step
from discover.study import Progress, Study
from discover.worlds.oscillator import Oscillator

_WORLD = Oscillator(stiffness=2.25, quartic=0.5, damping=0.1, force=0.2, frequency=0.9)
_SMALL_SWING = {"quartic": 0.02, "amplitude": 0.2}


def search(progress: Progress | None = None) -> Study:
    return run(_WORLD.observe(seed=0, noise=0.02, show_drive=False), progress=progress)


def story(study: Study) -> Iterator[str]:
    w = _WORLD
    yield "The search saw 800 noisy positions of a hidden oscillator: no velocity, and no drive.\n"
    yield repr(study)
    yield "\nThe truth was"
    drive = f"{w.force}*cos({w.frequency}*t)"
    yield f"  x'' = -{w.quartic}*x**3 - {w.stiffness}*x - {w.damping}*x' + {drive}"
    fresh = w.observe(seed=1, noise=0, amplitude=1.5, show_drive=False).runs[0]
    forecast = study.selected.simulate(like={"t": fresh.times, **fresh.observed})
    miss = np.mean((forecast["x"] - fresh.observed["x"]) ** 2) / fresh.observed["x"].var()
    yield f"On a new and wider swing, the law's free run has R² {1 - miss:.4f}.\n"
    yield "Now another spring, of which the search has seen one small swing. It chooses the next.\n"
    steps: list[Step] = []
    explored = explore(
        "oscillator", set=_SMALL_SWING, experiments=2, alarms=False,
        on_step=lambda step, _: steps.append(step),
    )  # fmt: skip
    yield from (f"  {step.text}" for step in steps)
    yield f"\nThe truth was x'' = -2.25*x - {_SMALL_SWING['quartic']}*x**3 - 0.1*x'"
    yield "Ten more swings are sealed, and then opened once.\n"
    wide = {**_SMALL_SWING, "amplitude": 2.0}
    explored.preregister([sample_world("oscillator", wide, seed=n).table for n in range(10, 20)])
    yield explored.audit().text
