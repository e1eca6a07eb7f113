"""Draws of what a program expects over windows of the data, with all of its noise."""

import math
from collections.abc import Sequence

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import Piece
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.simulate import Simulator
from discover.grammar.model import Leaves, table
from discover.grammar.modules.atlas import bounce, impact, stop
from discover.grammar.modules.mechanics import coulomb

MEMBERS = 100
_STEP = 0.25
_MOST_STEPS = 200
_DOUBT = 0.3
"""The members' first scatter, in typical sizes of a state."""


def forecasts(
    scorer: SeriesScorer, scored: Scored, windows: Sequence[tuple[Piece, int]]
) -> list[Floats]:
    """For each window, (member, row, channel) after its lead-in, with the data's own gaps.

    An ensemble Kalman filter reads the lead-in, and then each member runs free.
    """
    equations, random = scored.equations, np.random.default_rng(0)
    simulator = Simulator(equations, scored.fit.values, scorer.protocol)
    leads, longest = np.array([lead for _, lead in windows]), max(len(p) for p, _ in windows)
    padded = [piece.take(np.minimum(np.arange(longest), len(piece) - 1)) for piece, _ in windows]
    times, values, inputs, errors = (
        np.stack([getattr(p, n) for p in padded], axis=1)
        for n in ("times", "values", "inputs", "errors")
    )
    openings = [piece.take(slice(lead)) for piece, lead in windows]
    starts, count = simulator.starts(openings), len(equations.states)
    sizes = Rows(scorer.protocol, openings).sizes(equations)[:count]
    scatter = _DOUBT * sizes * random.standard_normal((MEMBERS, len(windows), count))
    state = (starts[:, :count] + scatter).T
    zeros = dict(zip(equations.unknowns[count:], starts.T[count:, :, None], strict=True))

    def at(state: Floats, row: int, share: float) -> Leaves:
        """Each leaf as (window, member)."""
        time, u = (a[row - 1] + share * (a[row] - a[row - 1]) for a in (times, inputs))
        clock = np.broadcast_to(time[:, None], state.shape[1:])
        return equations.along(scored.fit.values, clock, state.T, u[None]) | zeros

    fastest = _fastest(scorer, scored)
    found = np.empty((len(windows), MEMBERS, longest, values.shape[2]))
    for row in range(longest):
        span = (times[row] - times[max(row - 1, 0)])[:, None]
        parts = min(math.ceil(span.max() / (_STEP * fastest)), _MOST_STEPS)
        for part in range(parts):
            h, slopes = span / parts, [0 * state]
            for node in (0, 0.5, 0.5, 1):
                leaves = at(state + node * h * slopes[-1], row, (part + node) / parts)
                slopes.append(table(equations.rates, leaves))
            diffusion = table(equations.dynamics.diffusion, at(state, row, part / parts))
            kicks = np.sqrt(h * diffusion.clip(0))
            state = state + h / 6 * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4])
            state += kicks * random.standard_normal(state.shape)
        for channel, floor in enumerate(scorer.protocol.floors):
            leaves = at(state, row, 1.0)
            read = equations.readings(leaves, values[row, None])[channel]
            noise = floor**2 + errors[row, :, channel, None] ** 2
            noise = noise + equations.observe[channel].variance(leaves, read)
            noisy = read + np.sqrt(noise) * random.standard_normal(read.shape)
            found[:, :, row, channel] = noisy + 0 * values[row, :, channel, None]
            apart = read - read.mean(axis=1, keepdims=True)
            gain = (state * apart).mean(axis=2) / ((apart**2).mean(axis=1) + noise.mean(axis=1))
            miss = np.nan_to_num(values[row, :, channel, None] - noisy)
            state += gain[..., None] * miss * (row < leads)[:, None]
    return [own[:, lead : len(piece)] for own, (piece, lead) in zip(found, windows, strict=True)]


def _fastest(scorer: SeriesScorer, scored: Scored) -> float:
    """The time scale to step by. Contacts and dry friction are far quicker than the motion."""
    using = scored.program.using
    sharpness = 100 if using(impact) else 8 if using(bounce, stop, coulomb) else 1
    return scorer.protocol.scales.time / sharpness
