"""Free runs of a field program that keep its structure, with its energy along them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats, Run
from discover.evaluators.devices import Device
from discover.evaluators.direct import Forecast, Request
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.filtering import Filter
from discover.evaluators.fields.model import FieldModel, Setting
from discover.evaluators.fields.stepping import State, Stepper, gauss
from discover.evaluators.fields.windows import Survey, Windows, periods
from discover.evaluators.results import Scored
from discover.grammar.errors import DiscoverError

_TOLERANCE = 1e-7
_MOST_PARTS = 256
_MOST_VALUES = 200_000_000
_SMOOTHING = ("diffusion", "linear", "forgetting")
"""With these a law cannot be run backwards, so its start is the first row alone."""


def _opening(survey: Survey, setting: Setting, scored: Scored, run: Run, given: int) -> State:
    """The state at the first row, from filtering the first few rows backwards."""
    model = FieldModel(setting, scored.program)
    rows = int(np.append(run.complete, False).argmin())
    rows = 1 if model.of(*_SMOOTHING) else min(rows, given, survey.rows)
    windows = Windows(survey.scene, [run.take(np.arange(rows)[::-1])])
    filter = Filter(survey, model, windows, Device())
    if rows == 1:
        return windows.fields, windows.objects
    floors = [floor.mean(keepdims=True) for floor in filter.floors]  # for any number of objects
    scheme = filter.scheme(scored.fit.values, floors)
    fields, objects = filter.run(scored.fit.values, scheme)[1]
    first = Windows(survey.scene, [run.take(slice(1))]).objects
    return fields, objects + first - windows.objects[:, -1:]  # undo any unwrapping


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


def _parts(law: FieldDynamics, windows: Windows, state: State) -> int:
    """The steps a row at which halving them changes nothing that matters."""
    last: State | None = None
    for parts in (1 << power for power in range(_MOST_PARTS.bit_length())):
        end = Stepper(law, windows, gauss(parts)).implicit(state, 0)
        if last and end:
            pairs = zip(last, end, strict=True)
            if all(abs(a - b).sum() <= _TOLERANCE * abs(b).sum() for a, b in pairs):
                return parts // 2
        last = end
    return _MOST_PARTS


def course(law: FieldDynamics, windows: Windows, state: State) -> tuple[State, int]:
    """The states as (channel, row, window, entry), and the number of rows before a divergence."""
    states = [state]
    parts = _parts(law, windows, state) if len(windows.times) > 1 else 1
    stepper, most = Stepper(law, windows, gauss(parts)), min(16 * parts, _MOST_PARTS)
    while len(states) < len(windows.times):
        if (after := stepper.implicit(states[-1], len(states) - 1)) is not None:
            states.append(after)
        elif (parts := 2 * parts) <= most:
            stepper = Stepper(law, windows, gauss(parts))
        else:
            break
    fields, objects = (np.concatenate(kind, axis=1) for kind in zip(*states, strict=True))
    return (fields, objects), len(states)


@dataclass(frozen=True, eq=False)
class _FreeRuns:
    law: FieldDynamics
    windows: Windows
    """The runs that were asked for, each from its first whole row."""
    states: State
    reached: int

    def samples(self, w: int) -> list[Floats]:
        """Each channel of one run, fields first."""
        rows = slice(min(self.windows.lengths[w], self.reached))
        fields, objects = (kind[:, rows, w] for kind in self.states)
        return [*map(self.windows.scene.space.decode, fields), *objects]


def _free_runs(survey: Survey, setting: Setting, scored: Scored, request: Request) -> _FreeRuns:
    scene, model = survey.scene, FieldModel(setting, scored.program)
    fed = [term for term in model.by["antenna"] if term.site[1] < len(scene.inputs)]
    driven = bool(fed or model.of("forcing", "push"))
    runs, starts = [], []
    with np.errstate(all="ignore"):
        for run, recorded in zip(request.dataset.runs, request.recorded.runs, strict=True):
            seen = recorded.complete
            if not seen[: request.given].any() and len(request.dataset.runs) == 1:
                raise DiscoverError("the first rows hold no whole state to start from")
            if seen.any():  # a run that is sealed whole has no start
                rows = slice(int(seen.argmax()), None)
                runs.append(_until(run.take(rows), request.until, driven))
                opening = recorded.take(rows)
                starts.append(_opening(survey, setting, request.recorder, opening, request.given))
        windows = Windows(scene, runs)
        count = windows.objects.shape[-1]
        law = FieldDynamics(model, scored.fit.values, windows.context, count, Device())
        start = [np.concatenate(kind, axis=2) for kind in zip(*starts, strict=True)]
        return _FreeRuns(law, windows, *course(law, windows, (start[0], start[1])))


def rollout_r2(survey: Survey, setting: Setting, scored: Scored, request: Request) -> float:
    """Of `rollout` against the request's own values, about each entry's mean over the rows.

    It is the mean over the channels that move.
    """
    scene, free = survey.scene, _free_runs(survey, setting, scored, request)
    if free.reached < len(free.windows.times):
        return -math.inf
    runs, shares = free.windows.runs, []
    samples = [free.samples(w) for w in range(len(runs))]
    for place, channel in enumerate(scene.observed):
        if not survey.moving[place]:
            continue
        lengths = scene.space.lengths if scene.fields and channel in scene.variables else ()
        missed = 0.0
        for run, own in zip(runs, samples, strict=True):
            miss = run.observed[channel.name] - own[place]
            for period in periods(run.observed[channel.name], lengths):
                miss -= period * np.round(miss / period)
            missed += np.nansum(miss[run.complete] ** 2)
        seen = np.concatenate([run.observed[channel.name][run.complete] for run in runs])
        shares.append(missed / np.nansum((seen - np.nanmean(seen, axis=0)) ** 2))
    return 1 - float(np.mean(shares)) if shares else math.nan


def rollout(survey: Survey, setting: Setting, scored: Scored, request: Request) -> Forecast:
    scene, free = survey.scene, _free_runs(survey, setting, scored, request)
    law, windows, (fields, objects), reached = free.law, free.windows, free.states, free.reached
    with np.errstate(all="ignore"):
        # A mean level holds energy that never moves.
        rest = fields * ~scene.space.orders.any(axis=0)
        energy = law.energy(fields, objects) + np.zeros(fields.shape[1:3])
        if not scene.variables:
            energy -= law.energy(rest[:, :1], objects[:, :1])
    channels, tables = scene.observed, []
    for w, run in enumerate(windows.runs):
        rows = slice(min(len(run), reached))
        columns: dict[str, Any] = {request.dataset.time_name: run.times[rows]}
        for channel, values in zip(channels, free.samples(w), strict=True):
            for place in np.ndindex(values.shape[1:]):
                columns[f"{channel.name}[{','.join(map(str, place))}]"] = values[:, *place]
        tables.append(columns | {"energy": energy[rows, w]} if energy.any() else columns)
    diverged = reached < len(windows.times)
    return Forecast(tables, float(windows.times[reached].min()) if diverged else None)
