"""The figure of a validation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.present.canvas import DATA, FAINT, LAW, grid, label

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_AXES, _MOST_POINTS, _MOST_ENTRIES = 8, 20_000, 3


@dataclass(frozen=True, eq=False)
class Track:
    """One channel of one run beside its forecast. The arrays are (row, entry)."""

    source: str
    channel: Channel
    times: Floats | None
    """None if each row is predicted by itself."""
    measured: Floats
    forecast: Floats
    reach: Floats
    """Half the width of the 95% band."""
    given: int
    """The rows that gave the start."""

    @property
    def counted(self) -> Floats:
        """The measurements, with gaps for those that gave the start or lack an input."""
        unasked = self.times is None and np.isnan(self.forecast)
        given = np.arange(len(self.measured))[:, None] < self.given
        return np.where(given | unasked, np.nan, self.measured)


def _draw(axes: Any, track: Track, entry: int) -> None:
    """Against the time, or without one against the forecast itself."""
    across = track.forecast[:, entry] if track.times is None else track.times
    rows = np.random.default_rng(0).permutation(len(across))[:_MOST_POINTS]
    rows = rows[np.argsort(across[rows], kind="stable")]
    x, line, reach = across[rows], track.forecast[rows, entry], track.reach[rows, 0]
    size = float(np.clip(90 / np.sqrt(len(rows)), 1.3, 4))
    axes.plot(x, track.measured[rows, entry], "o", ms=size, mew=0, color=DATA, label="measured")
    axes.plot(x, line, color=LAW, label="predicted")
    axes.fill_between(x, line - reach, line + reach, color=LAW, alpha=0.18, lw=0, label="95% band")


def tracks_figure(dataset: Dataset, tracks: Sequence[Track]) -> "Figure":
    """An axis for each of the first few tracks. Of a field it shows a few sites."""
    figure, stack = grid(*[2.4 if len(tracks) == 1 else 1.6] * min(len(tracks), _MOST_AXES))
    for axes, track in zip(stack, tracks, strict=False):
        entries = track.measured.shape[1]
        for entry in np.unique(((np.arange(_MOST_ENTRIES) + 0.5) * entries) // _MOST_ENTRIES):
            _draw(axes, track, int(entry))
        if track.times is not None:
            ends = track.times[[0, track.given - 1]]
            axes.axvspan(*ends, color=FAINT, alpha=0.2, lw=0, label="gives the start")
        low, high = np.nanmin(track.measured), np.nanmax(track.measured)
        shown, margin = axes.get_ylim(), (high - low) / 2 or 1.0
        axes.set_ylim(max(shown[0], low - margin), min(shown[1], high + margin))
        axes.set_ylabel(label(track.channel.name, 20))
    for _, own in itertools.groupby(zip(stack, tracks, strict=False), lambda pair: pair[1].source):
        axes, track = next(own)
        axes.set_title(label(track.source[-100:], 100))
    stack[-1].set_xlabel("predicted" if tracks[0].times is None else label(dataset.clock_name, 50))
    handles, names = stack[0].get_legend_handles_labels()
    key = dict(zip(names, handles, strict=True))
    figure.legend(key.values(), key, loc="outside upper right", ncols=4)
    return figure
