"""The smaller figures: residuals, phase portrait, energy, and nats against complexity."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.ticker import FuncFormatter

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.grammar.model import table
from discover.present.canvas import DATA, FAINT, LAW, SERIES, Picture, grid, label, picture
from discover.present.fitted import FittedLaw
from discover.report.courses import Course, Overlay
from discover.report.energy import Budget
from discover.report.record import Z_95, frame, time_label

_LAGS = 30
_HEIGHT = 2.6


def _colours(count: int) -> list[str]:
    return [DATA] if count == 1 else [SERIES[i % len(SERIES)] for i in range(count)]


def residuals(overlay: Overlay) -> Picture:
    rows, dataset = overlay.rows, overlay.law.result.dataset
    figure, (axes,) = grid(1.6)
    axes.axhspan(-Z_95, Z_95, color=LAW, alpha=0.1, lw=0)
    size = float(np.clip(70 / math.sqrt(max(rows.count, 1)), 1.5, 4))
    for channel, colour in enumerate(_colours(len(dataset.observed))):
        own = rows.scored_channels == channel
        times = rows.times[rows.scored_rows[own]]
        axes.plot(times, overlay.residuals[own], "o", ms=size, mew=0, color=colour)
    if len(dataset.observed) > 1:
        names = [label(column.name) for column in dataset.observed]
        figure.legend(axes.lines, names, loc="outside upper left", ncols=3, markerscale=2)
    axes.set(xlabel=time_label(dataset), ylabel="standard deviations")
    return picture(figure, wide=True)


def histogram(overlay: Overlay) -> Picture:
    figure, (axes,) = grid(1.6)
    bins = int(np.clip(1.5 * math.sqrt(overlay.rows.count), 9, 45))
    axes.hist(overlay.residuals.clip(-5, 5), bins, range=(-5, 5), density=True, color=FAINT)
    z = np.linspace(-5, 5, 200)
    axes.plot(z, np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), color=LAW)
    axes.set(xlabel="standard deviations", ylabel="density")
    return picture(figure)


def autocorrelation(overlay: Overlay) -> Picture:
    rows, count = overlay.rows, len(overlay.law.result.dataset.observed)
    figure, (axes,) = grid(1.6)
    pieces = np.searchsorted(rows.segments[:, 0], rows.scored_rows, "right")
    lags = np.arange(1, max(min(_LAGS, np.bincount(pieces).max() // count // 2), 1) + 1)
    for channel, colour in enumerate(_colours(count)):
        z, piece = (a[rows.scored_channels == channel] for a in (overlay.residuals, pieces))
        sums = np.array([(z[k:] * z[:-k]) @ (piece[k:] == piece[:-k]) for k in lags])
        places = lags + 0.6 * (channel - (count - 1) / 2) / count
        axes.bar(places, sums / (z @ z), 0.6 / count, color=colour)
    bound = Z_95 / math.sqrt(rows.count / count)
    axes.axhspan(-bound, bound, color=LAW, alpha=0.1, lw=0, zorder=0)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="lag, in scored rows", ylabel="correlation")
    return picture(figure)


def phase_portrait(overlay: Overlay, courses: Sequence[Course]) -> Picture:
    """A position against its velocity, else the first two states, else a state against its rate."""
    law, equations, rows = overlay.law, overlay.equations, overlay.rows
    across = equations.velocities[0] - 1 if equations.velocities else 0
    names = dict(enumerate(law.states))
    names |= {i: law.result.dataset.observed[channel].name for channel, i in equations.own.items()}

    def plane(times: Floats, states: Floats, inputs: Floats) -> Floats:
        read = equations.as_read(states)
        if len(equations.states) > 1:
            return read[:, across : across + 2].T
        rates = table(
            equations.rates, equations.along(law.scored.fit.values, times, states, inputs)
        )
        return np.array([read[:, 0], rates[0]])

    figure, (axes,) = grid(_HEIGHT)
    scored = np.unique(rows.scored_rows)
    x, y = plane(rows.times[scored], overlay.tracked.states[scored], rows.inputs[scored])
    size = float(np.clip(60 / math.sqrt(max(len(x), 1)), 1.3, 3.5))
    axes.plot(x, y, "o", ms=size, mew=0, color=DATA, zorder=2.1)
    curves = [plane(c.piece.times, c.states, c.piece.inputs) for c in courses]
    for curve in curves:
        axes.plot(*curve, color=LAW, lw=0.8, alpha=0.8)
    axes.set(xlim=frame(x, [c[0] for c in curves]), ylim=frame(y, [c[1] for c in curves]))
    upward = names.get(across + 1, f"rate of {names[0]}")
    axes.set(xlabel=label(names[across], 50), ylabel=label(upward))
    return picture(figure)


def stored_energy(law: FittedLaw, budget: Budget) -> Picture:
    figure, (axes,) = grid(_HEIGHT)
    axes.plot(budget.times, budget.potential, color=FAINT, lw=0.8, label="potential")
    axes.plot(budget.times, budget.stored, color=LAW, label="potential + kinetic")
    axes.set(xlabel=time_label(law.result.dataset), ylabel="energy per unit mass")
    figure.legend(loc="outside upper left", ncols=2)
    return picture(figure)


def work(law: FittedLaw, budget: Budget) -> Picture:
    figure, (axes,) = grid(2.2)
    for i, done in enumerate(budget.work.values()):
        axes.plot(budget.times, done, color=SERIES[i % len(SERIES)])
    axes.plot(budget.times, budget.change, color=LAW, ls=(0, (3, 2)))
    names = [*(label(name, 24) for name in budget.work), "change in energy"]
    figure.legend(axes.lines, names, loc="outside upper left", ncols=2)
    axes.set(xlabel=time_label(law.result.dataset), ylabel="work per unit mass")
    return picture(figure, wide=True)


def frontier(ladder: Sequence[FittedLaw], scored: Collection[Scored]) -> Picture:
    """Every program's total against its own length."""
    selected = ladder[-1].scored

    def points(programs: Collection[Scored]) -> Floats:
        pairs = [(s.code_nats, s.total_nats - selected.total_nats) for s in programs]
        return np.reshape(pairs, (-1, 2)).T

    figure, (axes,) = grid(_HEIGHT)
    axes.set_yscale("symlog", linthresh=10, linscale=0.8)
    axes.axhline(0, color=FAINT, lw=0.6)
    axes.plot(*points(scored), "o", ms=3, mew=0, color=FAINT, alpha=0.7, label="scored")
    axes.plot(*points([law.scored for law in ladder]), "o-", ms=4, color=LAW, label="ladder")
    axes.plot(*points([selected]), "*", ms=13, color=SERIES[0], label="selected")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda nats, _: f"{nats:g}".replace("-", "−")))
    axes.margins(0.06)
    axes.set(xlabel="complexity: structure + parameters, nats", ylabel="nats above the selected")
    figure.legend(loc="outside upper left", ncols=3)
    return picture(figure, wide=True)
