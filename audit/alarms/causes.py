"""What most likely leaves a pattern in the residuals, and what would settle it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from discover.audit.alarms.alarm import Case
from discover.evaluators.dataset import Floats, Ints
from discover.evaluators.row_selection import pieces
from discover.evaluators.series.errors import series
from discover.grammar.variables import input_of

_PILED, _FEWEST_PILED = 3, 8
"""An end of a sensor's range holds this many times the values of the levels next to it."""
_LAGS = 24
_EXPLAINED = 0.2
"""The share of the residuals' variance that a cause must account for."""
_SIGMAS = 4.0


class Cause(NamedTuple):
    cause: str
    remedy: str


MISSING_TERM = Cause(
    "a term that the search has not found",
    "Search on with `discover resume`, or try your own with --start.",
)


def _residuals(case: Case) -> Iterator[tuple[str, Floats, Ints]]:
    """Each channel's symbol, its standardised innovations, and their rows."""
    rows, trace = case.scorer.rows, case.scorer.trace(case.selected)
    for channel, (places, _) in zip(case.scorer.dataset.observed, series(rows), strict=True):
        z = trace.innovations[places] / np.sqrt(trace.variances[places])
        if len(z) > _LAGS and z.std() > 0:
            yield channel.symbol, (z - z.mean()) / z.std(), rows.scored_rows[places]


def clip(case: Case) -> Cause | None:
    """Values pile up at an extreme, which is reached and left again more than once."""
    scorer = case.scorer
    values = np.vstack(
        [piece.values for piece in pieces(scorer.dataset, scorer.protocol.stretches)]
    )
    for channel, column in zip(scorer.dataset.observed, values.T, strict=True):
        levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        for level, own in ((levels[0], counts), (levels[-1], counts[::-1])):
            piled = len(own) > 4 and own[0] >= max(_FEWEST_PILED, _PILED * own[1:4].max())
            if piled and np.count_nonzero(np.diff(column == level)) > 2:
                return Cause(
                    f"a clip of {channel.symbol} at {level:.4g}",
                    "Record it again within the sensor's range.",
                )
    return None


def delay(case: Case) -> Cause | None:
    """The residuals follow an input's earlier changes."""
    rows, times = case.scorer.rows, case.scorer.rows.times
    for name, z, at in _residuals(case):
        step = float(np.median(np.diff(times[at])))
        first = rows.segments[np.searchsorted(rows.segments[:, 0], at, "right") - 1, 0]
        clock = np.cumsum(np.diff(times, prepend=times[0]).clip(0))
        back = clock[at][:, None] - step * np.arange(_LAGS + 1)
        earlier = np.maximum(np.searchsorted(clock, back - 1e-6 * step), first[:, None])
        for index in range(len(case.scorer.dataset.inputs)):
            changes = np.diff(rows.inputs[earlier, index], axis=1)
            weights, _, rank, _ = np.linalg.lstsq(changes, z, rcond=1e-3)
            explained = float(np.mean((changes @ weights) ** 2))
            # The changes of a sine have rank 2, and any term of that rhythm would follow them.
            if rank > 2 and explained > _EXPLAINED + _SIGMAS * rank / len(z):
                u = case.names.variable(input_of(index))
                return Cause(
                    f"a delay or a lag between {u} and {name}",
                    f"Record one sharp step of {u}, at a finer time step.",
                )
    return None


def _unlike_runs(case: Case) -> Cause | None:
    """Some runs lie above the law and others below, by an analysis of variance."""
    parts = case.scorer.rows.pieces
    owners = np.repeat([piece.run for piece in parts], [len(piece) for piece in parts])
    for _, z, at in _residuals(case):
        _, run, counts = np.unique(owners[at], return_inverse=True, return_counts=True)
        explained = float(np.sum(np.bincount(run, z) ** 2 / counts)) / len(z)
        if len(counts) > 2 and explained > _EXPLAINED + len(counts) / len(z):
            return Cause(
                "a constant that differs from run to run",
                "Give what differs with --context, or state the law with --require and --per-run.",
            )
    return None


def _smoothing(case: Case) -> Cause | None:
    """The residuals are correlated with their neighbours, and with little further off."""
    for name, z, _ in _residuals(case):
        near = float(np.mean(z[1:] * z[:-1]))
        far = np.sqrt(np.mean([np.mean(z[k:] * z[:-k]) ** 2 for k in range(_LAGS // 3, _LAGS)]))
        if abs(near) > _SIGMAS * max(far, len(z) ** -0.5):
            return Cause(
                f"a filter in the sensor or the software that gives {name}",
                "Record it raw, with any smoothing off. The error bars allow for it.",
            )
    return None


def likeliest(case: Case, *, by_state: bool) -> Cause:
    """`by_state` says that the residuals can be predicted from the state and the inputs."""
    unrecorded = Cause(
        "an input that was not recorded",
        "Record what else acts on the system, and name it with --input.",
    )
    seen = clip(case) or delay(case) or _unlike_runs(case)
    return seen or (MISSING_TERM if by_state else _smoothing(case) or unrecorded)
