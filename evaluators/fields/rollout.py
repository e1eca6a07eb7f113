"""Free runs of a field program, with its energy along them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats, Run
from discover.evaluators.direct import Forecast, Request
from discover.evaluators.fields.dynamics import FieldDynamics, State
from discover.evaluators.fields.filtering import Filter
from discover.evaluators.fields.space import HOST
from discover.evaluators.fields.stepping import Stepper
from discover.evaluators.fields.survey import Geometry, Survey
from discover.evaluators.fields.windows import Windows, filled, periods
from discover.evaluators.results import Scored
from discover.grammar.errors import DiscoverError
from discover.grammar.fields.system import FieldModel, Setting
from discover.grammar.module import Kind

_ALLOWED = 3e-3
"""The solver's error in a row, as a share of the noise."""
_CHECKED_EVERY, _DIP, _NUDGE = 8, 0.1, 1e-6
_MOST_VALUES = 200_000_000
_SURELY, _EMPTY = 40.0, 4.0


def stored_variances(values: Mapping[str, float], survey: Survey) -> list[Floats]:
    """The noise of each entry, as a fit stored it. The floors if there was no fit."""
    found = []
    for channel, sizes in zip(survey.scene.observed, survey.sizes, strict=True):
        level = values.get(f"noise/{channel.name}", 0.0)
        own = [values.get(f"noise/{channel.name}/{i}", level) for i in range(len(sizes.floors))]
        found.append(np.maximum(np.square(own), sizes.floors))
    return found


def _band(survey: Survey, starts: Sequence[Run]) -> tuple[int, ...]:
    """The study's, unless a start plainly holds shorter waves."""
    scene, band = survey.scene, np.array(survey.band)
    if scene.amplitudes or not scene.fields:
        return survey.band
    full = survey.space_of(survey.walls, band=tuple(len(sites) for sites in scene.places))
    waves = np.abs(full.k) * [[span.period / (2 * math.pi)] for span in scene.contents.spans]
    for channel, sizes in zip(scene.fields, survey.sizes, strict=False):
        modes = full.encode(np.array([filled(run.observed[channel.name][0]) for run in starts]))
        squares = np.abs(modes * full.scale) ** 2 / full.weight
        noise = max(sizes.noise[0], 2 * np.median(squares))
        reach = waves[:, (squares > _SURELY * noise).any(axis=0)].max(axis=1, initial=0)
        band = np.where(reach > band + 0.5, np.ceil(1.5 * reach), band)
    return tuple(band.astype(int).tolist()) if survey.space.modes < 5000 else survey.band


def _opening(
    survey: Survey, model: FieldModel, geometry: Geometry, scored: Scored, run: Run, given: int
) -> State:
    """The state at the first row: by filtering a few rows backwards, if the law allows that."""
    rows = min(int(np.append(run.complete, False).argmin()), given, max(survey.rows, 8))
    kinds = {model.setting.module(term).kind for term in model.law}
    first_order = any(f not in model.velocities for f in model.contents.fields)
    smooths = (first_order and Kind.RATE in kinds) or model.of("diffusion")
    reversible = rows > 1 and not (smooths or model.forgetting)
    for order in [np.arange(rows)[::-1]] * reversible + [np.arange(min(rows, 8))]:
        windows = Windows(survey.scene, [run.take(order)])
        filter = Filter(survey, model, windows, HOST, geometry)
        for sensor in filter.sensors:
            sensor.trust_start()
        if not order[0]:
            break
        scheme = filter.scheme(scored.fit.values, stored_variances(scored.fit.values, survey))
        fields, objects = filter.run(scored.fit.values, scheme)[1]
        first = Windows(survey.scene, [run.take(slice(1))]).objects
        objects[: len(first)] += first - windows.objects[:, -1:]  # undo any unwrapping
        if np.isfinite(fields).all() and np.isfinite(objects).all():
            return fields, objects
    law = filter.law(scored.fit.values)
    state = filter.start(law, filter.gains(law))
    for place in _growing(law, state):
        _clear_noise(law, state, place)
    return state


def _growing(law: FieldDynamics, state: State) -> list[int]:
    """The densities in which an error grows by itself."""
    model = law.model
    places = (i for i, f in enumerate(model.fields) if f in model.extents.nonnegative)
    return [place for place in places if law.growth(state, place).any()]


def _clear_noise(law: FieldDynamics, state: State, place: int) -> None:
    """Where a density is zero but for noise, that noise would grow into fronts of its own."""
    field = law.model.fields[place]
    values = law.at(state, 0, 0.0)[field]
    if (below := values < 0).any():
        empty = values < _EMPTY * np.sqrt(np.mean(values[below] ** 2))
        if below.sum() > empty.sum() / 4:
            state[0][place] -= law.geometry[field].to_modes(values * empty)


def _until(run: Run, until: float | None, driven: bool) -> Run:
    if until is None:
        return run
    first, last = run.times[[0, -1]]
    step = float(np.median(np.diff(run.times))) if len(run) > 1 else (until - first) / 100
    if until <= first:
        raise DiscoverError(f"--until {until:g} is not after the start, t = {first:g}")
    if until <= last + step / 2:
        return run.take(run.times <= until + 1e-6 * step)
    if driven:
        raise DiscoverError(f"the inputs end at t = {last:g}; give longer ones with --like")
    count = round((until - last) / step)
    if count * sum(values[0].size for values in run.observed.values()) > _MOST_VALUES:
        raise DiscoverError(f"--until {until:g} needs more than {_MOST_VALUES:,} values")
    longer = run.take(np.minimum(np.arange(len(run) + count), len(run) - 1))
    return replace(longer, times=np.append(run.times, np.linspace(last, until, count + 1)[1:]))


class FreeRuns:
    """The runs that were asked for, each from its first whole row."""

    def __init__(self, survey: Survey, setting: Setting, scored: Scored, request: Request) -> None:
        self.survey, self.request, scene = survey, request, survey.scene
        model = FieldModel(setting, scored.program)
        driven = any(end.value is None for end in model.ends.values())
        driven |= not model.uses.isdisjoint(model.contents.inputs)
        runs, openings = [], []
        for run, recorded in zip(request.dataset.runs, request.recorded.runs, strict=True):
            seen = recorded.complete
            if not seen[: request.given].any() and len(request.dataset.runs) == 1:
                raise DiscoverError("the first rows hold no whole state to start from")
            if seen.any():  # a run that is sealed whole has no start
                first = int(seen.argmax())
                runs.append(_until(run.take(slice(first, None)), request.until, driven))
                openings.append(recorded.take(slice(first, first + request.given)))
        geometry, recorder = survey.geometry(model, _band(survey, openings)), request.recorder
        earlier = FieldModel(setting, recorder.program)
        with np.errstate(all="ignore"):
            starts = [
                _opening(survey, earlier, geometry, recorder, run, request.given)
                for run in openings
            ]
        fields, objects = (np.concatenate(kind, axis=2) for kind in zip(*starts, strict=True))
        self.start, self.windows = (fields, objects), Windows(scene, runs)
        firsts = Windows(scene, [run.take(slice(1)) for run in openings])
        self.filter = Filter(survey, model, firsts, HOST, geometry)
        self.law = self.filter.law(scored.fit.values, self.windows)
        self.closed = request.until is not None and scored.equations.family == "H"
        self.variances = stored_variances(scored.fit.values, survey)
        self.allowed = _ALLOWED * self.filter.leeway

    def states(self) -> Iterator[State]:
        """Row by row, until the end or a divergence. Now and then, halved steps are a check."""
        state, parts, most = self.start, 1, 4 * self.filter.most_parts
        yield state
        with np.errstate(all="ignore"):
            growing, stepper = _growing(self.law, state), Stepper(self.law, state)
        for row in range(len(self.windows.times) - 1):
            with np.errstate(all="ignore"):
                after = stepper.step(state, row, parts)
                checked = self.law.is_linear or (row % _CHECKED_EVERY and _is_finite(after))
                while not checked and parts < most:
                    rough, after = after, stepper.step(state, row, 2 * parts)
                    error = self.filter.error(rough, after, self.variances) / self.allowed
                    checked = error < 1
                    parts = max(parts // 2, 1) if error < 1 / 40 else parts * (2 - checked)
                if self.closed and not self.law.is_linear:
                    after = self._with_energy(after, row + 1, self.law.energy(state, row))
            if not _is_finite(state := after):
                return
            for place in growing:
                self._keep_positive(state, row + 1, place)
            yield state

    def _with_energy(self, state: State, row: int, energy: Floats) -> State:
        """The waves and velocities scaled to give back the energy that the solver lost, or else its
        error would add up. A larger change than that error is the law's own, through an end."""
        law, space = self.law, self.law.geometry.plain
        moving = np.array([x not in law.model.velocities for x in law.model.variables])
        parts = (state[0] * space.k.any(axis=0), state[1] * moving.reshape(-1, 1, 1, 1))

        def scaled(by: Any) -> State:
            return state[0] + by * parts[0], state[1] + by * parts[1]

        now = law.energy(state, row)
        share = _NUDGE * (energy - now) / (law.energy(scaled(_NUDGE), row) - now)
        kept = scaled(np.asarray(share)[..., None])
        return kept if self.filter.error(state, kept, self.variances) < 10 * self.allowed else state

    def _keep_positive(self, state: State, row: int, place: int) -> None:
        """Noise in a start can put a density below zero, from where its growth would run away."""
        field = self.law.model.fields[place]
        values = self.law.at(state, row, 0.0)[field]
        if values.min() < -_DIP * values.max():
            state[0][place] -= self.law.geometry[field].to_modes(values.clip(None, 0))

    def samples(self, state: State, row: int) -> list[Floats]:
        """Each channel as (run, ...), fields first."""
        with np.errstate(all="ignore"):
            now = self.law.at(state, row, 0.0)
            return [sensor.read(now) for sensor in self.filter.sensors]

    def shares(self) -> Floats:
        """(row, channel): the squares missed in each row that was reached, as shares of each
        channel's squares about its entries' means. Only the channels that move are listed."""
        scene, runs, rows = self.survey.scene, self.windows.runs, []
        lengths = [span.period for span in scene.contents.spans]
        wraps = {
            (c.name, w): periods(run.observed[c.name], lengths)
            for c in scene.variables
            for w, run in enumerate(runs)
        }
        for row, state in enumerate(self.states()):
            rows.append(np.zeros(len(scene.observed)))
            for place, own in enumerate(self.samples(state, row)):
                name = scene.observed[place].name
                for w in np.flatnonzero(self.windows.shown[row]).tolist():
                    miss = runs[w].observed[name][row] - own[w]
                    for period in wraps.get((name, w), ()):
                        miss -= period * np.round(miss / period)
                    with np.errstate(over="ignore"):
                        rows[-1][place] += np.nansum(miss**2)
        totals = [_squares([run.observed[c.name] for run in runs]) for c in scene.observed]
        return np.asarray(np.array(rows) / (np.array(totals) + 1e-300))[:, self.survey.moving]

    def r2(self) -> float:
        """Against the request's own values. It is the mean over the channels that move."""
        if len(shares := self.shares()) < len(self.windows.times):
            return -math.inf
        return 1 - float(shares.sum(axis=0).mean()) if shares.size else math.nan

    def forecast(self) -> Forecast:
        law, scene, rows, energies = self.law, self.survey.scene, [], []
        energetic = bool(law.model.densities or law.model.variables)
        with np.errstate(all="ignore"):
            for row, state in enumerate(self.states()):
                rows.append(self.samples(state, row))
                energies.append(
                    law.energy(state, row)[0] + np.zeros(len(self.windows.runs)) if energetic else 0
                )
            energy, space = np.array(energies), law.geometry.plain
            if energetic and not (scene.variables or space.intervals):
                # A mean level holds energy that never moves.
                energy -= law.energy((self.start[0] * ~space.k.any(axis=0), self.start[1]))
        tables = []
        for w, run in enumerate(self.windows.runs):
            count = min(len(run), len(rows))
            columns: dict[str, Any] = {self.request.dataset.time_name: run.times[:count]}
            for place, channel in enumerate(scene.observed):
                values = np.array([each[place][w] for each in rows[:count]])
                names = channel.labels or [
                    f"{channel.name}[{','.join(map(str, at))}]"
                    for at in np.ndindex(values.shape[1:])
                ]
                columns |= zip(names, values.reshape(count, -1).T, strict=True)
            tables.append(columns | {"energy": energy[:count, w]} if energy.any() else columns)
        diverged = len(rows) < len(self.windows.times)
        return Forecast(tables, float(self.windows.times[len(rows)].min()) if diverged else None)


def _is_finite(state: State) -> bool:
    return all(np.abs(kind).max(initial=0) < 1e100 for kind in state)


def _squares(runs: Sequence[Floats]) -> float:
    """About each entry's mean over the rows. Row by row, since a run may fill the memory."""
    count = total = 0.0 * np.nan_to_num(runs[0][0])
    for row in (row for run in runs for row in run):
        count, total = count + np.isfinite(row), total + np.nan_to_num(row)
    mean = total / np.maximum(count, 1)
    return float(sum(np.nansum((row - mean) ** 2) for run in runs for row in run))
