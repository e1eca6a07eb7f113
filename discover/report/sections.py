"""Which figures a study gets, and of which runs."""

import math
from dataclasses import dataclass

import numpy as np

from discover.evaluators.dataset import Dataset
from discover.evaluators.row_selection import whole
from discover.present.canvas import Picture, drawing
from discover.present.fitted import ranked
from discover.report import figures
from discover.report.courses import Overlay
from discover.report.energy import budget
from discover.report.record import MOST_DOTS, Panel, record, shows_misses
from discover.result import Result

_MOST_RUNS, _MOST_AXES = 4, 6
_CROWDED_PERIODS, _CLOSE_UP_PERIODS = 50, 8


@dataclass(frozen=True)
class Plots:
    runs: list[int]
    """The runs that are drawn, counted from 1."""
    sealed: bool
    misses: bool
    thinned: bool
    restarts: bool
    """Whether some run is drawn as several free runs."""
    divergences: list[tuple[int, float]]
    """Each as its run and time."""
    record: Picture
    close_up: Picture | None
    residuals: tuple[Picture, Picture, Picture]
    """Along time, as a histogram, and against their own past."""
    phase_portrait: Picture | None
    energy: Picture | None
    work: Picture | None


def _panels(result: Result, overlay: Overlay, shown: Dataset) -> list[Panel]:
    """Runs that the search saw, spread from the first to the last."""
    scored = sorted({piece.run for piece in overlay.rows.pieces})
    count = min(len(scored), _MOST_RUNS, max(_MOST_AXES // len(shown.observed), 1))
    panels = []
    for run in (scored[i] for i in np.linspace(0, len(scored) - 1, count).round().astype(int)):
        piece = whole(shown, run)
        sealed = np.zeros(len(piece), dtype=bool)
        for own, first, end in result.settings.seal:
            sealed[first:end] |= own == run
        left_out = [s for s in overlay.protocol.stretches if s.run == run]
        panels.append(Panel(run, piece.times, piece.values, sealed, left_out, overlay.courses(run)))
    return panels


def _close_up(overlay: Overlay, panel: Panel) -> tuple[float, float] | None:
    period = 2 * math.pi * overlay.protocol.scales.time
    if not panel.courses or np.ptp(panel.times) < _CROWDED_PERIODS * period:
        return None
    start = float(panel.courses[0].piece.times[0])
    return start, start + _CLOSE_UP_PERIODS * period


def plots(result: Result, *, opened: bool) -> Plots:
    """Sealed rows are drawn only once `opened`, and never enter a computation."""
    law, searched = ranked(result), result.searched
    overlay = Overlay(law, searched)
    panels = _panels(result, overlay, result.dataset if opened else searched)
    window = _close_up(overlay, panels[0])
    courses = [course for panel in panels for course in panel.courses]
    with drawing():
        flows = budget(law, panels[0].courses)
        return Plots(
            runs=[panel.run + 1 for panel in panels],
            sealed=any(panel.sealed.any() for panel in panels),
            misses=shows_misses(searched, panels),
            thinned=any(len(panel.times) > MOST_DOTS for panel in panels),
            restarts=any(len(panel.courses) > 1 for panel in panels),
            divergences=[
                (panel.run + 1, course.diverged_at)
                for panel in panels
                for course in panel.courses
                if course.diverged_at is not None
            ],
            record=record(searched, panels),
            close_up=record(searched, panels[:1], window) if window else None,
            residuals=(
                figures.residuals(overlay),
                figures.histogram(overlay),
                figures.autocorrelation(overlay),
            ),
            phase_portrait=figures.phase_portrait(overlay, courses) if law.states else None,
            energy=figures.stored_energy(law, flows) if flows else None,
            work=figures.work(law, flows) if flows and flows.work else None,
        )
