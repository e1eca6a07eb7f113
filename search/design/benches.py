"""From named settings to the run that they would give, as each program sees it."""

import math
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.direct import Linearised, stretches
from discover.evaluators.prior import Prior
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import Piece, whole
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import linearise
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.scorer import SeriesScorer
from discover.evaluators.series.simulate import Simulator
from discover.grammar.errors import DiscoverError
from discover.grammar.program import Term
from discover.search.propose.lifts import factored
from discover.search.records import Proposal

Context = Mapping[str, float | str]
SAMPLING = ("duration", "step")
_LOOKED_AT, _MOST_ROWS = 300, 1_000_000
_WAVEFORM = ("amplitude", "frequency", "offset")


class Bench(typing.Protocol):
    """What a planner needs of a kind of data."""

    most_rivals: ClassVar[int]
    looks: ClassVar[int]
    """How many settings a planner can afford to try."""

    @property
    def names(self) -> Sequence[str]:
        """What may be varied."""

    def plan(self, context: Context) -> Run | None:
        """The run that the selected program expects, without noise. None if that runs away."""

    def seen(self, scored: Scored, run: Run | None) -> Linearised | None:
        """How a program sees a planned run, or with None the study's data."""

    def course(self, scored: Scored, run: Run) -> Run | None:
        """The run as this program would continue it from its start."""

    def unexercised(self, context: int) -> Iterator[Proposal | None]:
        """The ways in which a context that has had one value might multiply the law's terms."""


def planned_times(old: Floats, context: Context) -> Floats:
    if not context.keys() & set(SAMPLING):
        return old
    step = float(context.get("step", np.median(np.diff(old))))
    duration = float(context.get("duration", np.ptp(old)))
    if not (step > 0 and 0 <= duration / step < _MOST_ROWS):
        raise DiscoverError(f"'duration' over 'step' must give from 1 to {_MOST_ROWS:,} rows")
    return np.asarray(old[0] + step * np.arange(math.floor(duration / step + 1e-9) + 1))


def planned_inputs(
    dataset: Dataset, old: Run, times: Floats, context: Context
) -> dict[str, Floats]:
    """A held value, a cosine, or else what the last run had."""
    found = {}
    for channel in dataset.inputs:
        values, names = old.inputs[channel.name], (channel.name, channel.symbol)
        wave = {
            p: float(context[k]) for p in _WAVEFORM for n in names if (k := f"{n}.{p}") in context
        }
        if held := [float(context[name]) for name in names if name in context]:
            found[channel.name] = np.full((len(times), *channel.shape), held[0])
        elif channel.shape:
            found[channel.name] = values[np.searchsorted(old.times, times).clip(max=len(old) - 1)]
        else:
            known = np.isfinite(values)
            own = np.interp(times, old.times[known], values[known]) if known.any() else 0 * times
            shape = (own - own.mean()) / (np.ptp(own) / 2) if np.ptp(own) else 1 + 0 * own
            if "frequency" in wave:
                shape = np.cos(wave["frequency"] * (times - times[0]))
            changed = (
                wave.get("offset", own.mean()) + wave.get("amplitude", np.ptp(own) / 2) * shape
            )
            found[channel.name] = changed if wave else own
    return found


def planned_settings(dataset: Dataset, old: Run, context: Context) -> dict[str, Any]:
    found: dict[str, Any] = dict(old.context)
    for channel in dataset.context:
        for name in {channel.name, channel.symbol} & context.keys():
            found[channel.name] = np.full(channel.shape, context[name], dtype=float).tolist()
    return found


def common_names(dataset: Dataset) -> list[str]:
    inputs = [
        f"{c.symbol}{part}" for c in dataset.inputs for part in ("", *(f".{p}" for p in _WAVEFORM))
    ]
    columns = (name for c in (*dataset.inputs, *dataset.context) for name in (c.symbol, c.name))
    waves = (f"{c.name}.{part}" for c in dataset.inputs for part in _WAVEFORM)
    return list(dict.fromkeys([*inputs, *columns, *waves, *SAMPLING]))


@dataclass(frozen=True, eq=False)
class SeriesBench:
    """A new run is like the last, but for what is varied."""

    scorer: SeriesScorer
    selected: Scored
    states: Mapping[str, int]
    """The selected program's states by name."""
    most_rivals: ClassVar[int] = 12
    looks: ClassVar[int] = 24

    @property
    def names(self) -> list[str]:
        dataset = self.scorer.dataset
        scale = [dataset.time_name] * dataset.logarithmic
        return [*self.states, *scale, *common_names(dataset), "observe"]

    def _simulator(self, scored: Scored) -> Simulator:
        return Simulator(scored.equations, scored.fit.values, self.scorer.protocol)

    @cached_property
    def _starts(self) -> tuple[list[int], Floats]:
        """The runs that were scored, and the state that each began in."""
        firsts = {piece.run: piece for piece in reversed(self.scorer.rows.pieces)}
        runs, simulator = sorted(firsts)[-20:], self._simulator(self.selected)
        return runs, simulator.starts([simulator.opening(firsts[run]) for run in runs])

    def _start(self, context: Context, settings: Mapping[str, Any]) -> Floats:
        """A context may also decide where a run starts, which the runs so far then show."""
        dataset, (runs, starts) = self.scorer.dataset, self._starts
        start = starts[-1].copy()
        if dataset.context:
            table = np.array(
                [[dataset.runs[r].context[c.name] for c in dataset.context] for r in runs]
            )
            slopes = np.linalg.lstsq(table - table.mean(axis=0), starts - starts.mean(axis=0))[0]
            start += (np.array([settings[c.name] for c in dataset.context]) - table[-1]) @ slopes
        if chosen := {
            self.states[name]: float(v) for name, v in context.items() if name in self.states
        }:
            start[self.selected.equations.velocities] = 0
            zeros = self.selected.equations.as_read(start) - start
            start[list(chosen)] = list(chosen.values()) - zeros[list(chosen)]
        return np.asarray(start)

    def _piece(self, run: Run) -> Piece:
        return whole(replace(self.scorer.dataset, runs=(run,)), 0)

    def _run(self, scored: Scored, run: Run, start: Floats) -> Run | None:
        simulator, piece = self._simulator(scored), self._piece(run)
        free = simulator.run([piece], start[None], precise=False)
        readings = free.readings + 0 * piece.values
        names = (channel.name for channel in self.scorer.dataset.observed)
        observed = dict(zip(names, readings.T, strict=True))
        return replace(run, observed=observed) if free.diverged_at is None else None

    def plan(self, context: Context) -> Run | None:
        dataset = self.scorer.dataset
        old = dataset.runs[self._starts[0][-1]]
        times = planned_times(old.times, context)
        if dataset.logarithmic and dataset.time_name in context:
            reach = math.log(max(float(context[dataset.time_name]), 1e-300))
            times = np.linspace(times[0], max(reach, times[0]), len(times))
        watched = context.get("observe")
        blank = {
            c.name: np.full(len(times), 0 if watched in (None, c.name, c.symbol) else np.nan)
            for c in dataset.observed
        }
        errors = {
            name: np.full(len(times), np.nanmedian(bars)) for name, bars in old.errors.items()
        }
        settings = planned_settings(dataset, old, context)
        run = Run(times, blank, planned_inputs(dataset, old, times, context), errors, settings)
        return self._run(self.selected, run, self._start(context, settings))

    def seen(self, scored: Scored, run: Run | None) -> Linearised | None:
        rows, boost = self.scorer.rows, 1.0
        if run is not None:  # a few rows stand for many, and count for as many as would be scored
            piece, horizon = self._piece(run), self.scorer.protocol.horizon
            count = min(len(piece), np.ptp(piece.times) / horizon + 1) if horizon else len(piece)
            shown = np.zeros(len(piece), dtype=bool)
            shown[np.linspace(0, len(piece) - 1, int(min(count, _LOOKED_AT))).astype(int)] = True
            kept = shown | bool(self.scorer.dataset.inputs)
            rows, boost = (
                Rows(rows.protocol, [piece.take(kept, shown[kept])]),
                (count / shown.sum()) ** 0.5,
            )
        prior = Prior(scored.equations.constants)
        if not rows.count:
            return Linearised(
                np.zeros(1), np.zeros((1, len(prior.keys))), prior, prior.theta(scored.fit.values)
            )
        try:
            slopes = linearise(KalmanFilter(scored.equations, rows), scored.fit.values)
        except ArithmeticError:
            return None
        mean = boost * slopes.mean * ~prior.noise
        return Linearised(boost * slopes.residuals, mean, prior, prior.theta(scored.fit.values))

    def course(self, scored: Scored, run: Run) -> Run | None:
        """It starts where the planned run does, whatever it calls its states."""
        first, mine = self._piece(run).take(slice(12)), self._simulator(self.selected)
        same = scored.equations.unknowns == self.selected.equations.unknowns
        return self._run(
            scored, run, (mine if same else self._simulator(scored)).starts([first])[0]
        )

    def unexercised(self, context: int) -> Iterator[Proposal | None]:
        place = len(self.scorer.dataset.inputs) + context
        for target in self.scorer.language.law(self.selected.program)[:4]:
            yield factored(self.scorer, self.selected, Term("times", (place, 0), (target,)))


@dataclass(frozen=True, eq=False)
class ShapedBench(ABC):
    """For a scorer that can `imagine` a run, and `linearise` a program on one."""

    scorer: Any
    selected: Scored
    most_rivals: ClassVar[int] = 6
    looks: ClassVar[int] = 24

    @abstractmethod
    def blank(self, old: Run, context: Context) -> Run:
        """A run like an old one but for the context, of which the law fills in the values."""

    def unexercised(self, context: int) -> Iterator[Proposal]:
        return iter(())

    def plan(self, context: Context) -> Run | None:
        dataset = self.scorer.dataset
        old = max(
            reversed(stretches(replace(dataset, runs=dataset.runs[-3:])) or stretches(dataset)),
            key=len,
        )
        return self.course(self.selected, self.blank(old, context))

    def seen(self, scored: Scored, run: Run | None) -> Linearised | None:
        dataset = self.scorer.dataset
        found = self.scorer.linearise(
            scored, dataset if run is None else replace(dataset, runs=(run,))
        )
        return found if np.isfinite(found.residuals.sum() + found.slopes.sum()) else None

    def course(self, scored: Scored, run: Run) -> Run | None:
        return found if len(found := self.scorer.imagine(scored, run)) == len(run) else None


class ImageBench(ShapedBench):
    @property
    def names(self) -> list[str]:
        return [*(channel.name for channel in self.scorer.dataset.inputs), "time", "frames"]

    def blank(self, old: Run, context: Context) -> Run:
        count, latest = max(round(float(context.get("frames", 1))), 1), old.times[-1]
        inputs = {n: np.full(count, float(context.get(n, v[-1]))) for n, v in old.inputs.items()}
        inputs["band"] = inputs["band"].round().clip(0, 7)
        return Run(np.full(count, float(context.get("time", latest))), {}, inputs)
