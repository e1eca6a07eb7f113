"""Scores of field programs, on windows of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.devices import Device
from discover.evaluators.direct import (
    GIVEN_ROWS,
    Assessment,
    DirectScorer,
    Forecast,
    Linearised,
    Request,
    by_run,
    gain_bound,
    series,
)
from discover.evaluators.fields.autoregression import autoregression_nats
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.filtering import FieldSurface, Filter
from discover.evaluators.fields.model import MASS, WIDTH, FieldModel, Setting
from discover.evaluators.fields.rollout import course, rollout, rollout_r2
from discover.evaluators.fields.statement import Statement
from discover.evaluators.fields.windows import Scene, Survey, Windows, cut
from discover.evaluators.fit import Starts, Wanted, square_root
from discover.evaluators.prior import Prior
from discover.evaluators.results import Fit, Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.constants import Constant, Support
from discover.grammar.edits import tidy
from discover.grammar.errors import DiscoverError
from discover.grammar.language import Language
from discover.grammar.model import Model
from discover.grammar.module import Kind, Module
from discover.grammar.modules.fields import SIGN_FREE_BITS, Contents, field_modules
from discover.grammar.program import Program

_FREE_ROWS, _FREE_RUNS = 100, 6
_SERIES = 24
_SYSTEMATIC = 0.5
MEMORY = "residuals/memory"
"""Among a fit's values: the largest correlation of any channel's residuals from row to row."""


def modules(dataset: Dataset) -> tuple[Module, ...]:
    scene = Scene.of(dataset)
    dimensions, waves = (len(scene.space.grid), len(scene.space.waves)) if scene.fields else (0, 0)
    objects = scene.variables[0].shape[0] if scene.variables else 0
    return field_modules(
        Contents(
            len(scene.fields), dimensions, waves, len(scene.variables), objects,
            len(dataset.inputs), len(dataset.context),
        )
    )  # fmt: skip


def _free(equations: Model) -> list[Constant]:
    return [constant for constant in equations.constants if constant.domain is not Support.NOISE]


class FieldScorer(DirectScorer):
    block_rows = 6
    control_name = "a linear autoregression of each mode and object"

    def __init__(
        self, language: Language, dataset: Dataset, protocol: RowSelection,
        device: str | None = None, replayed: Dataset | None = None,
    ) -> None:  # fmt: skip
        super().__init__(language, dataset, protocol, device, replayed)
        if (survey := Survey.of(dataset)) is None:
            raise DiscoverError("no two complete rows follow one another; fill the gaps")
        self.survey, self.scene, self.on = survey, survey.scene, Device(device)
        space, sizes = survey.scene.space, survey.sizes[0]
        means = (sizes.centres.real * space.scale * ~space.orders.any(axis=0)).sum(axis=1)
        offsets = means / np.sqrt(sizes.power @ space.weight + 1e-300)
        conditions = tuple(dataset.settings(channel.name) for channel in dataset.context)
        self.setting = Setting(language, survey.scene, conditions, offsets)
        self._r2, self._short_r2 = map(lru_cache(256), (self._free_run_r2, self._short_run_r2))

    @cached_property
    def rows_scored(self) -> int:
        return int((self.survey.windows.lengths - 1).sum())

    def filter(self, program: Program, windows: Windows | None = None) -> Filter:
        model = FieldModel(self.setting, program)
        return Filter(self.survey, model, windows or self.survey.windows, self.on)

    def neutral(self, model: FieldModel) -> dict[str, float]:
        """Values at which no term acts, with ordinary ones for the constants inside terms."""
        top = float(np.abs(self.scene.space.k).max(initial=1e-300))
        values = {WIDTH: 1.5 / top, MASS: 1.0}
        for term in model.law:
            values |= dict.fromkeys(model.linear(term), 0.0)
            inner = 2.5 if term.module != "antenna" else 1 / self.survey.time
            values |= {key: inner for key in model.inner(term) if key != WIDTH}
        values |= {f"group({group})/charge": 1.0 for group in model.groups.values()}
        return values | {f"{term}/mass": 1.0 for term in model.by["heavy"]}

    def _sizes(self, model: FieldModel) -> dict[str, float]:
        """The size at which each coefficient changes a channel by its spread in a time scale."""
        survey, w, values = self.survey, self.survey.windows, self.neutral(model)
        keys = [key for term in model.law for key in model.linear(term)]
        lanes = np.eye(len(keys) + 1)[1:]
        law = FieldDynamics(
            model, {**values, **dict(zip(keys, lanes, strict=True))}, w.context,
            w.objects.shape[-1], Device(),
        )  # fmt: skip
        state = [np.repeat(each[:, :1], len(keys) + 1, axis=1) for each in (w.fields, w.objects)]
        inputs = [each[0] for each in w.inputs_at([0.5])]
        with np.errstate(all="ignore"):
            rates = law.rates(state[0], state[1], w.times[0, :, None], inputs)
            effects = [
                (np.abs((rate[1:] - rate[:1]) * scale) ** 2).mean(axis=(1, 2)) / power.mean()
                for kind, scale, sizes in zip(
                    rates, (law.space.scale, 1), survey.sizes, strict=True
                )
                for rate, power in zip(kind, sizes.power, strict=True)
            ]
            sizes = 1 / (survey.time * np.sqrt(np.nanmax(effects, axis=0)))
        found = {k: float(s) if 0 < s < math.inf else 1.0 for k, s in zip(keys, sizes, strict=True)}
        if model.massive:  # as if the objects held as much energy as a field
            fields, objects = (float(each.power.mean()) for each in survey.sizes)
            stiff = [found[key] for term in model.by["square"] for key in model.linear(term)]
            per_value = law.space.volume / float(np.mean(law.space.scale**2))
            values[MASS] = max(stiff, default=1 / survey.time) * fields * per_value * 10 / objects
        return {key: value for key, value in values.items() if not key.endswith("/n")} | found

    def lower(self, program: Program) -> Model:
        model = FieldModel(self.setting, program)
        ring = [axis for axis in self.dataset.axes if axis.kind != "objects"]
        names = [a.name if a.kind == "sites" and a.name.isidentifier() else "x" for a in ring]
        return Statement(model, names).equations(self._sizes(model))

    def structure_nats(self, program: Program) -> float:
        free = sum(self.language[term].kind is Kind.RATE for term in program.terms)
        return super().structure_nats(program) + free * SIGN_FREE_BITS * math.log(2)

    def gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """What a law misses lasts through a window. For L rows with a correlation of ρ, that
        multiplies the variance of a sum by Kish's design effect, 1 + (L - 1) ρ."""
        rows = self.rows_scored / len(self.survey.windows.runs)
        return gain_bound(simpler, richer, 1 + (rows - 1) * richer.fit.values.get(MEMORY, 0.0))

    def variances(self, values: Mapping[str, float], floors: Sequence[Floats]) -> list[Floats]:
        """The noise of each entry, as a fit stored it. The floors if there was no fit."""
        found = []
        for channel, floor in zip(self.scene.observed, floors, strict=True):
            level = values.get(f"noise/{channel.name}", 0.0)
            own = [values.get(f"noise/{channel.name}/{i}", level) for i in range(len(floor))]
            found.append(np.maximum(np.square(own), floor))
        return found

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        filter, free = self.filter(program), _free(equations)
        neutral, prior = self.neutral(filter.model), Prior(free)
        starts = [{**neutral, **start} for start in starts]
        values = prior.named(prior.values(prior.theta(starts[0])))
        variances = self.variances(starts[0], filter.floors)
        if not any(key.startswith("noise/") for key in starts[0]):  # a rough pass shows the noise
            rough = filter.scheme(values, [1e4 * floor for floor in filter.floors])
            variances = filter.run(values, rough)[0].variances(filter.floors, filter.pooled)
        scheme = filter.scheme(values, variances)
        for _ in range(3):
            fit = FieldSurface(free, filter, scheme, wanted).fit(starts, bar)
            if not math.isfinite(fit.data_nats):
                return fit
            seen = filter.run(fit.values, scheme)[0]
            before, variances = variances, seen.variances(filter.floors, filter.pooled)
            sharper = max(np.mean(a / b) for a, b in zip(before, variances, strict=True)) > 4
            if not sharper or (finer := filter.scheme(fit.values, variances)) is scheme:
                break
            starts, scheme = [fit.values], finer
        values, errors = dict(fit.values), dict(fit.errors)
        channels = zip(self.scene.observed, variances, filter.pooled, strict=True)
        for channel, variance, pooled in channels:
            key, count = f"noise/{channel.name}", self.rows_scored * math.prod(channel.shape)
            values[key] = math.sqrt(variance.mean())
            errors[key] = values[key] / math.sqrt(2 * count)
            values |= {f"{key}/{i}": math.sqrt(v) for i, v in enumerate(() if pooled else variance)}
        values[MEMORY] = _worst(seen.misses, variances, self._signals)[0]
        zeros = [c.key for c in free if c.domain is Support.NONNEGATIVE and not values[c.key]]
        failure = fit.failure * any("@" not in key for key in zeros)
        return Fit(values, errors, fit.data_nats, failure)

    @property
    def _signals(self) -> list[Floats]:
        return [power for sizes in self.survey.sizes for power in sizes.power]

    def _prepared(self, scored: Scored, windows: Windows) -> tuple[FieldSurface, list[Floats]]:
        filter, free = self.filter(scored.program, windows), _free(scored.equations)
        variances = self.variances(scored.fit.values, filter.floors)
        with np.errstate(all="ignore"):
            scheme = filter.scheme(scored.fit.values, variances)
        return FieldSurface(free, filter, scheme, lambda: True), variances

    def windows(self, dataset: Dataset) -> Windows | None:
        if dataset is self.dataset:
            return self.survey.windows
        runs, owners = cut(dataset, self.survey.rows)
        return Windows(self.scene, runs, owners) if runs else None

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        count = len(dataset.runs)
        if (windows := self.windows(dataset)) is None:
            return Assessment(np.zeros(count), np.zeros(count, dtype=np.int64), series([]))
        surface, variances = self._prepared(scored, windows)
        with np.errstate(all="ignore"):
            seen = surface.filter.run(scored.fit.values, surface.scheme)[0]
            nats = seen.nats(variances)
            twin = surface.filter.twin(scored.fit.values, surface.scheme, variances)
            worst = _worst(seen.misses, variances, self._signals, twin)[1]
        parts = [worst[: length - 1, w] for w, length in enumerate(windows.lengths)]
        return Assessment.of(dataset, windows.owners, nats, seen.values, series(parts))

    def linearise(self, scored: Scored, dataset: Dataset) -> Linearised:
        surface, variances = self._prepared(scored, self.windows(dataset) or self.survey.windows)
        theta = surface.prior.theta(scored.fit.values)
        with np.errstate(all="ignore"):
            residuals, slopes = surface.slopes(surface.lanes(theta), variances)
        return Linearised(residuals, slopes.T, surface.prior, theta)

    def errors(self, scored: Scored) -> dict[str, float]:
        """Widened to the scatter of the fit's pull from window to window."""
        surface, variances = self._prepared(scored, self.survey.windows)
        theta = surface.prior.theta(scored.fit.values)
        seen = surface.lanes(theta)
        slopes = surface.slopes(seen, variances)[1]
        spread = square_root(slopes @ slopes.T + np.diag(surface.prior.cost(theta)[1]))
        pulls = sum(
            (surface.differences.slopes(miss) * miss[:1].conj() / variance).real.sum(axis=(1, 3))
            for miss, variance in zip(seen.misses, variances, strict=True)
        )
        wide = np.linalg.norm(spread @ spread.T @ pulls, axis=1)
        found = surface.prior.named(wide * surface.prior.slopes(theta))
        return {key: max(error, found.get(key, 0.0)) for key, error in scored.fit.errors.items()}

    def control(self, train: Dataset, test: Dataset) -> Floats:
        known, asked = self.windows(train), self.windows(test)
        if known is None or asked is None:
            return np.zeros(len(test.runs))
        return by_run(test, asked.owners, autoregression_nats(self.survey, known, asked))

    def latent_part_count(self, scored: Scored) -> int:
        """Ports, drives and sign-free terms, while the residuals are plainly systematic."""
        kinds = [self.language[term].kind for term in scored.program.terms]
        systematic = scored.fit.values.get(MEMORY, 0.0) > _SYSTEMATIC
        return sum(kind in (Kind.PORT, Kind.DRIVE, Kind.RATE) for kind in kinds) * systematic

    def free_run_r2(self, scored: Scored) -> float:
        return self._r2(scored)

    def _free_run_r2(self, scored: Scored) -> float:
        request = Request(self.dataset, self.dataset, scored, GIVEN_ROWS, None)
        return rollout_r2(self.survey, self.setting, scored, request)

    def short_run_r2(self, scored: Scored) -> float:
        return self._short_r2(scored)

    @cached_property
    def _long(self) -> Windows:
        runs = sorted(cut(self.dataset, _FREE_ROWS)[0], key=len)
        return Windows(self.scene, runs[-min(_FREE_RUNS, len(self.survey.windows.runs) // 3 + 1) :])

    def _short_run_r2(self, scored: Scored) -> float:
        surface = self._prepared(scored, self._long)[0]
        with np.errstate(all="ignore"):
            seen = surface.filter.run(scored.fit.values, surface.scheme, free=True)[0]
            shares = [
                (np.abs(miss) ** 2).sum() / (seen.rows.sum() * power @ weight)
                for miss, power, weight, moves in zip(
                    seen.misses, self._signals, seen.weights, self.survey.moving, strict=True
                )
                if moves
            ]
        return 1 - float(np.mean(shares)) if np.isfinite(shares).all() else -math.inf

    def contexts(self, program: Program) -> set[int]:
        model = FieldModel(self.setting, program)
        factors = {context for term in model.law for context, _ in model.factors(term)}
        return factors | {term.site[0] for term in model.of("each", "inertia")}

    def energy_drift(self, scored: Scored) -> float | None:
        language, program = self.language, scored.program
        if not scored.equations.family.startswith("H"):
            return None
        opened = [t for t in language.law(program) if language[t].kind is not Kind.ENERGY]
        closed = replace(scored, program=tidy(language, program.edited(drop=opened)))
        alone = replace(self.dataset, runs=(self._long.runs[-1],))
        (columns,) = self.predict(closed, Request(alone, alone, scored, 1, None)).runs
        energy = columns.get("energy", np.zeros(1))
        return float(np.abs(energy - energy[0]).max() / abs(energy[0])) if energy[0] else None

    def imagine(self, scored: Scored, run: Run) -> Run:
        """The run as the program would continue it from its first row, without noise."""
        windows = Windows(self.scene, [run])
        law = self.filter(scored.program, windows).law(scored.fit.values)
        with np.errstate(all="ignore"):
            start = windows.fields[:, :1], windows.objects[:, :1]
            (fields, objects), rows = course(law, windows, start)
        samples = [*map(self.scene.space.decode, fields[:, :, 0]), *objects[:, :, 0]]
        names = (channel.name for channel in self.scene.observed)
        return replace(run.take(slice(rows)), observed=dict(zip(names, samples, strict=True)))

    def predict(self, scored: Scored, request: Request) -> Forecast:
        return rollout(self.survey, self.setting, scored, request)


def _worst(
    misses: Sequence[Floats], variances: Sequence[Floats], signals: Sequence[Floats],
    twin: Sequence[Floats] = (),
) -> tuple[float, Floats]:  # fmt: skip
    """The channel whose strongest entries' residuals are most correlated: how much, and those.

    The correlation and the excess that the filter also leaves in a `twin` are taken out.
    """
    found = [(0.0, np.zeros((*misses[0].shape[1:3], 1)))]
    for place, (variance, signal) in enumerate(zip(variances, signals, strict=True)):
        strongest = np.argsort(-signal)[: min(_SERIES, max(len(signal) // 3, 8))]
        z, *own = (
            np.ascontiguousarray((each[place][0] / np.sqrt(variance))[..., strongest]).view(float)
            for each in (misses, twin)
            if each
        )
        if np.mean(z * z) < 0.1:  # that is the solver's error, at the floor
            continue
        if own and (memory := _memory(own[0])) > 0:
            z[1:] = (z[1:] - memory * z[:-1]) * (z[1:] != 0)
            z /= math.sqrt(max(np.mean(own[0] ** 2), 1))
        found.append((_memory(z), z))
    return max(found, key=lambda each: each[0])


def _memory(z: Floats) -> float:
    return float(np.sum(z[1:] * z[:-1]) / np.sum(z * z))
