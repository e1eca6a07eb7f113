"""The 95% band of a new measurement around what `simulate` gives.

It holds what the law itself expects: the noises, and the errors of the start and the constants. No
law is quite right about a real apparatus, so it also holds whatever more the law's own free runs
miss the searched data by.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from discover.evaluators.dataset import Channel, Floats
from discover.evaluators.direct import GIVEN_ROWS
from discover.evaluators.row_selection import scored_pieces, thin
from discover.evaluators.series import bands
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.replay import governed
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator
from discover.grammar.errors import DiscoverError
from discover.grammar.modules.instrument import zero_key
from discover.present.fitted import FittedLaw
from discover.report.courses import moving_errors
from discover.report.record import Z_95
from discover.simulation.forecast import launches
from discover.simulation.predicting import Scenario
from discover.validation.tracks import Forecaster, beside, has_start, predicted, single_runs

_OWN_RUNS, _OWN_ROWS = 6, 2000
_REST_SHARE = 0.1
"""In spreads, as for a sensor's zero: how far a disturbed system may rest elsewhere next time."""
_VALUES_PER_LEAD = 200
"""Misses are averaged over enough neighbouring leads to hold this many values."""

Variances = Mapping[Channel, Floats]
"""For the rows of a table: (row, entry), or (row, 1) if a channel's entries share one."""


class Filtered:
    """For a law with states."""

    def __init__(self, law: FittedLaw) -> None:
        self._law, self._protocol = law, law.result.outcome.protocol
        equations, values = law.scored.equations, law.scored.fit.values
        self._simulator = Simulator(equations, values, self._protocol)
        self._rows = Rows(self._protocol, scored_pieces(law.result.searched, self._protocol))
        self._correlations = bands.correlations(KalmanFilter(equations, self._rows), values)

    def shifts(self, changes: Mapping[str, float]) -> Floats:
        """The sizes are the errors that `show` prints."""
        return bands.moves(moving_errors(self._law, changes), self._correlations)

    @cached_property
    def _unsettled(self) -> Floats:
        """(constant, direction): how the rest levels of a new run may differ.

        Process noise shows that the surroundings act on the system. One run cannot tell their
        steady part from its rest level. With several runs, that part is in the `excess`.
        """
        equations, spreads = self._law.scored.equations, self._protocol.scales.spreads
        keys = np.array([constant.key for constant in equations.constants])
        alone = equations.forgiving and len({piece.run for piece in self._rows.pieces}) == 1
        slots = [slot for slot in equations.centred if alone and slot < len(spreads)]
        moves = [_REST_SHARE * spreads[slot] * (keys == zero_key(slot)) for slot in slots]
        return np.reshape(moves, (len(slots), len(keys))).T

    def _bounded(self, variances: Floats, curve: Floats) -> Floats:
        """A chaotic forecast that has lost the motion misses by no more than the motion is wide."""
        scales = self._protocol.scales
        if math.isnan(self._law.forecast_horizon) or self._law.scored.equations.stochastic:
            return variances
        return np.fmin(variances, (curve - scales.centres) ** 2 + np.square(scales.spreads))

    @cached_property
    def excess(self) -> Floats:
        """For each channel, the mean squared miss of the study's own runs beyond that expected."""
        simulator, found = self._simulator, [np.full((1, len(self._protocol.floors)), np.nan)]
        parts = governed(self._law.result.replayed, self._protocol)
        for part in parts[:: math.ceil(len(parts) / _OWN_RUNS) or 1]:
            opening = simulator.opening(part)
            if len(part) > 2 * _OWN_ROWS:
                kept = thin(part, float(np.ptp(part.times)) / _OWN_ROWS).times
                part = part.take(np.isin(part.times, np.union1d(kept, opening.times)))
            starts = simulator.starts([opening])
            curve = simulator.run([part], starts, precise=False, openings=[opening]).readings
            expected = bands.variances(simulator, self.shifts({}), part, curve, opening)
            more = (part.values - curve) ** 2 - self._bounded(expected, curve)
            found.append(more[part.times > opening.times[-1]])
        return np.asarray(np.ma.masked_invalid(np.vstack(found)).mean(axis=0).filled(0).clip(0))

    def __call__(self, asked: Scenario, table: pd.DataFrame) -> Variances:
        observed = self._law.result.dataset.observed
        unsettled = self._unsettled[:, : None if asked.like else 0]
        shifts = np.hstack([unsettled, self.shifts(asked.changes)])
        typical = np.sqrt(np.mean(np.vstack([p.errors for p in self._rows.pieces]) ** 2, axis=0))
        parts = []
        for launch in launches(self._law, asked):
            simulator, opening, piece = launch.simulator, launch.opening, launch.piece
            curve = simulator.run(
                [piece], launch.start[None], openings=[opening] if opening else []
            )
            piece = replace(piece, errors=np.where(piece.errors > 0, piece.errors, typical))
            origin = launch.start if opening is None else opening
            own = bands.variances(
                simulator, shifts, piece, curve.readings, origin, len(unsettled.T)
            )
            parts.append(self._bounded(own, curve.readings) + self.excess)
        found = np.vstack(parts)[: len(table)]
        return {channel: found[:, [i]] for i, channel in enumerate(observed)}


def _by_lead(squares: Floats) -> Callable[[Floats], Floats]:
    """The mean of (lead, value) against the lead. Beyond the last, it grows as a walk's does."""
    known = np.isfinite(squares)
    width = math.ceil(_VALUES_PER_LEAD * len(squares) / max(known.sum(), 1))
    edges = np.arange(0, max(len(squares) - width, 0) + 1, width)
    counts = np.add.reduceat(known.sum(axis=1), edges)
    means = np.add.reduceat(np.nansum(squares, axis=1), edges) / counts.clip(1)
    leads, means = (edges + (width - 1) / 2)[counts > 0], means[counts > 0]
    if not len(means):
        return lambda lead: lead * np.nan
    growth = max(means[-1] - means.min(), 0) / len(squares)
    return lambda lead: np.interp(lead, leads, means) + growth * (lead - len(squares)).clip(0)


class Empirical:
    """For any other law, from its forecasts alone."""

    def __init__(self, law: FittedLaw, forecast: Forecaster) -> None:
        self._law, self._forecast = law, forecast
        usable = (s for s in single_runs(law.result.replayed) if s.runs[0].complete[:2].any())
        singles = itertools.islice(usable, _OWN_RUNS) if has_start(law) else usable
        asked = [Scenario(single, GIVEN_ROWS, {}, None, {}) for single in singles]
        self._own = [(each, forecast(law, each).table) for each in asked]

    def _misses(self, channel: Channel) -> list[Floats]:
        """(row, entry) for each of the study's own runs."""
        return [
            np.subtract(*beside(asked.like, table, channel, predicted(asked.like, table)[channel]))
            for asked, table in self._own
            if asked.like
        ]

    def _slopes(self, asked: Scenario, table: pd.DataFrame, channel: Channel) -> Floats:
        """(row, constant): what one standard error of each does to the channel."""
        law, fit, columns = self._law, self._law.scored.fit, []
        for constant, error in zip(
            law.scored.equations.constants, moving_errors(law, asked.changes), strict=True
        ):
            values = {**fit.values, constant.key: fit.values[constant.key] + bands.NUDGE * error}
            moved = FittedLaw.of(replace(law.scored, fit=replace(fit, values=values)), law.result)
            other = self._forecast(moved, asked).table if error else table
            columns.append((other[channel.name] - table[channel.name]).to_numpy() / bands.NUDGE)
        return np.nan_to_num(np.reshape(columns, (-1, len(table))).T)

    def _noise(self, channel: Channel, values: Floats) -> Floats:
        """The variance that the law states at these values, up to a factor."""
        equations, dataset = self._law.scored.equations, self._law.result.dataset
        bars = [r.errors[channel.name] for r in dataset.runs if channel.name in r.errors]
        noise = np.full(len(values), np.nanmean(np.concatenate(bars) ** 2) if bars else 1e-150)
        for observation in equations.observe[dataset.observed.index(channel) :][:1]:
            noise += observation.variance(equations.at(self._law.scored.fit.values), values)
        return noise

    def _rowwise(self, asked: Scenario, table: pd.DataFrame, channel: Channel) -> Floats:
        curvature, squares = np.diag(np.full(len(self._law.parameters), 1e-12)), []
        for own, rows in self._own:
            assert own.like
            measured, fitted = (x[:, 0] for x in beside(own.like, rows, channel, [channel.name]))
            squares.append((measured - fitted) ** 2 / self._noise(channel, fitted))
            noise = self._noise(channel, rows[channel.name].to_numpy())
            slopes = np.nan_to_num(self._slopes(own, rows, channel) / np.sqrt(noise)[:, None])
            curvature += slopes.T @ slopes
        pooled, slopes = np.concatenate(squares), self._slopes(asked, table, channel)
        spare = max(np.isfinite(pooled).sum() - np.count_nonzero(moving_errors(self._law, {})), 1)
        noise = np.nansum(pooled) / spare * self._noise(channel, table[channel.name].to_numpy())
        return np.asarray(noise + np.sum(slopes @ bands.correlated(curvature) * slopes, axis=1))

    def __call__(self, asked: Scenario, table: pd.DataFrame) -> Variances:
        dataset, found = self._law.result.dataset, {}
        runs = table[table.columns[0]] if table.columns[0] in ("run", "run_") else [0] * len(table)
        leads = table.groupby(np.asarray(runs)).cumcount().to_numpy().astype(np.float64)
        for channel in predicted(dataset, table):
            if has_start(self._law):
                squares = [pd.DataFrame(misses**2) for misses in self._misses(channel)]
                pooled = pd.concat(squares or [pd.DataFrame([np.nan])], axis=1)
                found[channel] = _by_lead(pooled.to_numpy())(leads)[:, None]
            else:
                found[channel] = self._rowwise(asked, table, channel)[:, None]
        return found


Band = Callable[[Scenario, pd.DataFrame], Variances]


def band_of(law: FittedLaw, forecast: Forecaster) -> Band:
    return Filtered(law) if law.scored.equations.states else Empirical(law, forecast)


@np.errstate(all="ignore")
def with_bands(
    law: FittedLaw, asked: Scenario, table: pd.DataFrame, forecast: Forecaster
) -> pd.DataFrame:
    """The table with the band's columns, NAME_low and NAME_high, appended."""
    if not (channels := predicted(law.result.dataset, table)):
        raise DiscoverError("this law predicts chances and no curve, so leave out --bands")
    variances = band_of(law, forecast)(asked, table)
    added: dict[str, pd.Series] = {}
    for channel, names in channels.items():
        reach = Z_95 * np.sqrt(variances[channel][:, 0])
        for name in names:
            added |= {f"{name}_low": table[name] - reach, f"{name}_high": table[name] + reach}
    if taken := added.keys() & {*table.columns}:
        raise DiscoverError(f"the column {min(taken)!r} has the name of a band; rename it")
    return pd.concat([table, pd.DataFrame(added)], axis="columns")
