"""`validate`: how well a law predicts other data. Nothing is fitted, and nothing is stored."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.audit.registration import Printable
from discover.auditing import labels
from discover.dispatch import read_more, scorer_of
from discover.evaluators.dataset import Channel, Dataset, Floats
from discover.evaluators.direct import GIVEN_ROWS, DirectScorer
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.canvas import drawing, finished
from discover.present.fitted import FittedLaw
from discover.present.printing import columns, finite, one_line, wrapped
from discover.report.record import Z_95
from discover.simulation.predicting import Scenario
from discover.validation.bands import band_of
from discover.validation.plots import Track, tracks_figure
from discover.validation.tracks import (
    beside,
    forecaster,
    has_start,
    predicted,
    rows_of,
    single_runs,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from discover.reading import Source

_NARROW_BAND = 0.8
"""A lower coverage than this is remarked on."""


@dataclass(frozen=True)
class Agreement:
    """Of one column with its forecast. A figure that has no value is None."""

    rms: float | None
    r2: float | None
    fit_percent: float | None
    """100 (1 - |miss| / |measured - mean|)."""
    coverage: float
    """The share of the values within the 95% band."""
    values: int


@dataclass(frozen=True)
class LogLoss:
    """Nats a value, for a law that predicts chances and no curve. Lower is better."""

    new: float
    searched: float
    """On the data that the law was fitted to."""
    no_law: float
    """Of a predictor with no law, on the new data."""


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Printable):
    """How well a law predicted other data. `columns` has the figures for each."""

    law: FittedLaw
    columns: Mapping[str, Agreement]
    log_loss: LogLoss | None
    notes: tuple[str, ...]
    tracks: tuple[Track, ...]

    @property
    def text(self) -> str:
        def shown(number: float | None, form: str) -> str:
            return "-" if number is None else format(number, form)

        rows = [
            (one_line(name), shown(a.rms, ".4g"), shown(a.r2, ".4f"), shown(a.fit_percent, ".1f"),
             f"{a.coverage:.0%}", f"{a.values:,}")
            for name, a in self.columns.items()
        ]  # fmt: skip
        header = ("column", "RMS miss", "R²", "fit %", "in the 95% band", "values")
        lines = ["Validated:", *(f"  {line}" for line in self.law.text.splitlines()), ""]
        lines += columns([header, *rows], range(1, 6)) if rows else []
        if loss := self.log_loss:
            lines += wrapped(
                f"The log loss is {loss.new:.4g} nat a value, against {loss.searched:.4g} on the "
                f"searched data, and {loss.no_law:.4g} with no law. Lower is better."
            )
        notes = [line for note in self.notes for line in wrapped(one_line(note))]
        return "\n".join([*lines, *[""] * bool(notes), *notes])

    def to_json(self) -> dict[str, Any]:
        """What `discover validate --json` prints."""
        return {
            "columns": {name: asdict(each) for name, each in self.columns.items()},
            "log_loss": self.log_loss
            and {key: finite(value) for key, value in asdict(self.log_loss).items()},
            "notes": list(self.notes),
        }

    def plot(self, out: str | os.PathLike[str] | None = None) -> "Figure":
        """The data against the forecasts and their bands.

        Args:
            out: A new .png, .svg or .pdf file to write the figure to as well.
        """
        if not self.tracks:
            raise DiscoverError("this law predicts chances and no curve, so leave out --plot")
        with drawing():
            return finished(tracks_figure(self.law.result.dataset, self.tracks), out)


def _agreement(channel: Channel, tracks: Sequence[Track]) -> Agreement:
    """A forecast that has diverged misses by everything."""
    mean = np.nanmean(np.concatenate([track.counted.ravel() for track in tracks]))
    missed, spread, inside, count = 0.0, np.float64(0), 0, 0
    for track in tracks:
        known = np.isfinite(values := track.counted)
        misses = np.nan_to_num(np.abs(values - track.forecast), nan=math.inf, posinf=math.inf)
        centre = np.ma.masked_invalid(values).mean(axis=0).data if channel.shape else mean
        missed += (misses[known] ** 2).sum()
        spread += np.nansum((values - centre) ** 2)
        inside, count = inside + int((misses <= track.reach).sum()), count + int(known.sum())
    share = missed / spread
    figures = np.sqrt(missed / count), 1 - share, 100 * (1 - np.sqrt(share))
    rms, r2, fit_percent = map(finite, figures)
    return Agreement(rms, r2, fit_percent, inside / count, count)


def _log_loss(law: FittedLaw, data: Dataset, plugins: Sequence[Spec]) -> LogLoss | None:
    scorer = scorer_of(law.result, plugins)
    if not isinstance(scorer, DirectScorer):
        return None
    new, own = (scorer.assess(law.scored, each) for each in (data, scorer.dataset))
    if not (count := int(new.values.sum())):
        return None
    fresh, searched = (float(each.nats.sum() / each.values.sum()) for each in (new, own))
    return LogLoss(fresh, searched, float(scorer.control(scorer.dataset, data).sum()) / count)


def _searched(result_data: Dataset, single: Dataset) -> bool:
    def same(a: Mapping[str, Floats], b: Mapping[str, Floats]) -> bool:
        return all(np.array_equal(values, b[name], equal_nan=True) for name, values in a.items())

    return any(same(run.observed, single.runs[0].observed) for run in result_data.runs)


def _runs(
    sources: "Sequence[Source | Dataset]", read: "Callable[[Source], Dataset]"
) -> Iterator[tuple[str, Dataset]]:
    for name, source in zip(labels(sources, "table"), sources, strict=True):
        data = source if isinstance(source, Dataset) else read(source)
        for number, single in enumerate(single_runs(data), 1):
            yield name + f", run {number}" * (len(data.runs) > 1), single


@np.errstate(all="ignore")
def validate(
    law: FittedLaw, sources: "Sequence[Source | Dataset]", given: int | None,
    plugins: Sequence[Spec], time_format: str | None = None,
) -> Validation:  # fmt: skip
    if not sources:
        raise DiscoverError("validate needs a file of other measurements")
    runs = list(_runs(sources, lambda source: read_more(law.result, source, plugins, time_format)))
    forecast = forecaster(law.result, plugins)
    band, tracks, notes, firsts = None, list[Track](), [], set()
    for name, single in runs:
        (run,) = single.runs
        rows = given or max(min(GIVEN_ROWS, len(run) // 2), 1)
        asked = Scenario(single, rows, {}, None, {})
        found = forecast(law, asked)
        if _searched(law.result.dataset, single):
            notes.append(f"{name} is the study's own data, so it flatters the law.")
        if found.diverged_at is not None:
            notes.append(f"On {name} the law diverges at t = {found.diverged_at:.6g}.")
        if not (channels := predicted(single, found.table)):
            continue
        band = band or band_of(law, forecast)
        firsts.add(first := rows * has_start(law))
        variances = band(asked, found.table)
        for channel, names in channels.items():
            measured, curve = beside(single, found.table, channel, names)
            reach = np.full((len(run), 1), np.nan)
            reach[rows_of(single, found.table)] = Z_95 * np.sqrt(variances[channel])
            times = run.times if has_start(law) else None
            tracks.append(Track(name, channel, times, measured, curve, reach, first))
    tracks = [track for track in tracks if np.isfinite(track.counted).any()]
    groups = {t.channel: [o for o in tracks if o.channel == t.channel] for t in tracks}
    agreements = {channel.name: _agreement(channel, own) for channel, own in groups.items()}
    pooled = replace(runs[0][1], runs=tuple(single.runs[0] for _, single in runs))
    loss = None if band else _log_loss(law, pooled, plugins)
    if not (agreements or loss):
        raise DiscoverError(
            "the data hold no measurement to compare with"
            + " after the rows that give the start; lower --given" * any(firsts)
        )
    if any(firsts):
        count = " to ".join(map(str, sorted({min(firsts), max(firsts)})))
        notes.insert(0, f"Each free run starts from its first {count} rows, which are not counted.")
    if any(a.coverage < _NARROW_BAND for a in agreements.values()):
        notes.append(
            "The law misses these data by more than it missed its own. If the apparatus is the "
            "same, `discover add` searches on with them."
        )
    return Validation(law, agreements, loss, tuple(notes), tuple(tracks))
