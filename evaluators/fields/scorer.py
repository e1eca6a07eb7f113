"""Scores of field programs, on windows of the data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from discover.evaluators.fields.filtering import FieldSurface, Filter
from discover.evaluators.fields.rollout import FreeRuns, stored_variances
from discover.evaluators.fields.scene import Scene
from discover.evaluators.fields.sensors import EDGE_CONSTANTS, Misses
from discover.evaluators.fields.space import HOST
from discover.evaluators.fields.stepping import linear_part
from discover.evaluators.fields.survey import Survey, spread_out
from discover.evaluators.fields.windows import Windows, cut, unbroken, windows_of
from discover.evaluators.fit import Starts, Wanted, square_root
from discover.evaluators.prior import Prior
from discover.evaluators.results import FOLLOWING_R2, Fit, Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.constants import Constant, Support, sized
from discover.grammar.edits import tidy
from discover.grammar.fields.calculus import contents_of
from discover.grammar.fields.catalogue import field_modules
from discover.grammar.fields.formulas import formula_nats
from discover.grammar.fields.statement import stated
from discover.grammar.fields.system import MASS, FieldModel, Setting
from discover.grammar.language import Language
from discover.grammar.model import Model
from discover.grammar.module import Kind, Module
from discover.grammar.program import Program, Term

_FREE_ROWS, _FREE_RUNS = 100, 6
_SERIES = 24
SYSTEMATIC = 0.5
MEMORY = "residuals/memory"
"""Among a fit's values: the largest correlation of any channel's residuals from row to row."""
_SLIGHT, _SOLVERS = 1e-6, 1e-4
"""The share of a channel's motion that a further term must explain. The error of a simulation's
own solver looks like derivatives or process noise, which must therefore explain more."""
_TRUSTED_NATS = 100.0
"""How far a step that was taken on trust may turn out wrong."""
_FAR_NATS, _ODD_NATS = 1000.0, 1.5
_BEYOND_CUBES = 4
"""Any other function of a field counts as this power, since a cubic may imitate it."""
_WHOLE_ERRORS = 4.0
"""An exponent that is nearer to a whole number could not pay for itself."""
_ASSESSED = 4
"""A dataset of more than so many times the rows that are scored is sampled."""


@dataclass(frozen=True, eq=False)
class Pulls:
    """How each window would move the constants, in their unit-free form θ."""

    gradients: Floats
    """(window, constant)."""
    curvatures: Floats
    """(window, constant, constant)."""
    precisions: Floats
    """Of the prior."""
    slopes: Floats
    """d value / d θ."""


def modules(dataset: Dataset) -> tuple[Module, ...]:
    return field_modules(Scene.of(dataset).contents)


def ordinary(model: FieldModel) -> dict[str, float]:
    """Values at which no term acts, with ordinary ones for the constants inside terms."""
    prior = Prior([*model.constants.values()])
    return prior.named(prior.values(prior.starts))


class FieldScorer(DirectScorer):
    block_rows = 6
    control_name = "a linear autoregression of each mode and object"

    def __init__(
        self, language: Language, dataset: Dataset, protocol: RowSelection,
        device: str | None = None, replayed: Dataset | None = None,
    ) -> None:  # fmt: skip
        super().__init__(language, dataset, protocol, device, replayed)
        self.survey, self.on = Survey(dataset), Device(device)
        self.scene = self.survey.scene
        self.setting = Setting(language, self.scene.contents, self.survey.extents)
        self._r2 = lru_cache(256)(self._free_run_r2)
        self.pulls = lru_cache(1)(self._pulls)
        self._short = lru_cache(256)(self._short_shares)

    @cached_property
    def rows_scored(self) -> int:
        return int((self.survey.scored.lengths - 1).sum())

    def model(self, program: Program) -> FieldModel:
        return FieldModel(self.setting, program)

    def filter(self, program: Program, windows: Windows | None = None) -> Filter:
        return Filter(self.survey, self.model(program), windows or self.survey.scored, self.on)

    def _sizes(self, model: FieldModel) -> dict[str, float]:
        """The size at which each coefficient changes a channel by its spread in a time scale."""
        survey, values, found = self.survey, ordinary(model), {}
        filter = Filter(survey, model, survey.windows, HOST)
        keys = [key for key, constant in model.constants.items() if constant.linear]
        with np.errstate(all="ignore"):
            law = filter.law(values)
            state, row = filter.start(law, filter.gains(law)), min(survey.rows - 2, 1)
            rest = law.rates(state, row, 0.5)
            for key in keys:
                rates, effects = filter.law({**values, key: 1.0}).rates(state, row, 0.5), [0.0]
                for s in filter.sensors:
                    pushed = s.place if s.hidden is None else s.hidden
                    change = (rates[s.kind][pushed] - rest[s.kind][pushed]) * s.scale
                    change = change * (1 if s.hidden is None else survey.time)
                    effects.append(np.mean(np.abs(change) ** 2) / s.sizes.power.mean())
                size = 1 / (survey.time * np.sqrt(np.nanmax(effects)))
                found[key] = float(size) if 0 < size < math.inf else 1.0
        if MASS.label in model.constants:  # as if the objects held as much energy as a field
            count, space = len(self.scene.fields), filter.geometry.plain
            powers = [sizes.power.mean() for sizes in survey.sizes]
            stiff = [found[key] for term in model.by["square"] for key in model.linear(term)]
            share = float(np.mean(powers[:count]) / np.mean(powers[count:]))
            per_value = space.volume / float(np.mean(space.scale**2))
            found[MASS.label] = max(stiff, default=1 / survey.time) * share * per_value * 10
        return found

    def lower(self, program: Program) -> Model:
        model = self.model(program)
        model.check_allowed()
        noises = [
            sized(
                f"noise/{c.name}", f"noise_{c.symbol}", f"sensor noise of {c.symbol}", Support.NOISE
            )
            for c in self.scene.observed
        ]
        space = self.survey.geometry(model).plain
        periodic = "".join(space.letters[axis] for axis, _ in space.rings)
        return stated(model, self._sizes(model) if model.law else {}, noises, periodic)

    def constant_count(self, program: Program, equations: Model) -> int:
        """Sites that are an input are coded by an autoregression, which has constants too."""
        given = sum(term.module == "measured" for term in program.terms)
        return len(equations.constants) + EDGE_CONSTANTS * given

    def structure_nats(self, program: Program) -> float:
        """With a little for unlike ends and for high powers. That decides where nothing moves
        near an end, or where a field moves so little that all its powers look alike."""
        walls = {(*t.site[:2], t.site[3]) for t in program.terms if t.module == "wall"}
        unlike = len(walls) - len({wall[:2] for wall in walls})
        powers = sum(i > 0 for t in program.terms if t.module == "reaction" for i in t.site[1:])
        powers += _BEYOND_CUBES * sum(term.module == "function" for term in program.terms)
        formulas = [term for term in program.terms if term.formula]
        nats = super().structure_nats(program.edited(drop=formulas))
        for term in formulas:
            nats += super().structure_nats(Program((), (replace(term, formula=()),)))
            nats += formula_nats(term, self.scene.contents)
        return nats + _ODD_NATS * (unlike + powers)

    def gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """What a law misses lasts through a window. For L rows with a correlation of ρ, that
        multiplies the variance of a sum by Kish's design effect, 1 + (L - 1) ρ."""
        rows = min(self.rows_scored / len(self.survey.scored.runs), self.survey.rows)
        bound = gain_bound(simpler, richer, 1 + (rows - 1) * richer.fit.values.get(MEMORY, 0.0))
        real = self.is_material(simpler, richer) and not _only_clips(simpler, richer)
        return bound if real else min(bound, 0.0)

    def least_share(self, program: Program, added: Sequence[Term]) -> float:
        """Of a channel's motion, what these terms of a program must explain."""
        model = self.model(program)
        shapes = (
            e for t in added for e in (*model.pushes[t].values(), model.densities.get(t)) if e
        )
        derived = (leaf.op == "slope" for shape in shapes for leaf in contents_of(shape))
        noisy = any(term.module in ("forgetting", "measured") for term in added)
        return _SOLVERS if noisy or any(derived) else _SLIGHT

    def is_material(self, simpler: Scored, richer: Scored) -> bool:
        """Whether what `richer` adds does more than follow the error of a simulation's solver."""
        before, after = simpler.fit.values, richer.fit.values
        added = sorted(set(richer.program.terms) - set(simpler.program.terms))
        longer = richer.parameter_nats > simpler.parameter_nats
        longer = longer or any(term.module == "forgetting" for term in added)
        if not (longer or richer.structure_nats > simpler.structure_nats + 1):
            return True
        share = self.least_share(richer.program, added) if longer else _SLIGHT
        channels = zip(self.scene.observed, self.survey.motions, self.survey.moving, strict=True)
        return any(
            before.get(key := f"misfit/{c.name}", math.inf) - after.get(key, 0) > share * motion
            for c, motion, moves in channels
            if moves
        )

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        filter, free = self.filter(program), equations.law_constants
        prior = Prior(free)
        starts = [{**ordinary(filter.model), **start} for start in starts]
        values = prior.named(prior.values(prior.theta(starts[0])))
        variances = stored_variances(starts[0], self.survey)
        if fresh := not any(key.startswith("noise/") for key in starts[0]):
            variances = [np.maximum(s.noise, 1e4 * s.floors) for s in self.survey.sizes]
        scheme = filter.scheme(values, variances)
        if fresh and scheme.follows:  # a rough pass shows the noise
            seen = filter.run(values, scheme)[0]
            if all(np.isfinite(own.variance).all() for own in seen):
                variances = [own.variance for own in seen]
                scheme = filter.scheme(values, variances)
        if not scheme.follows:
            return Fit({}, {}, math.inf, "it is too stiff to follow")
        for _ in range(3):
            fit = FieldSurface(free, filter, scheme, wanted).fit(starts, bar)
            if not math.isfinite(fit.data_nats):
                return fit
            seen = filter.run(fit.values, scheme)[0]
            before, variances = variances, [own.variance for own in seen]
            if (
                not sum(own.nats(own.variance).sum() for own in seen)
                < fit.data_nats + _TRUSTED_NATS
            ):
                return Fit({}, {}, math.inf, "it runs away at its best constants")
            finer, far = filter.scheme(fit.values, variances), fit.data_nats > bar + _FAR_NATS
            if max(np.mean(a / b) for a, b in zip(before, variances, strict=True)) < 4:
                finer = replace(finer, parts=scheme.parts)  # the noise is much as it seemed
            if (far and finer.parts <= scheme.parts) or scheme.is_like(
                finer, len(filter.windows.runs)
            ):
                break
            starts, scheme = [fit.values], finer
        return self._reported(fit, free, filter, seen)

    def _reported(
        self, fit: Fit, free: Sequence[Constant], filter: Filter, seen: Sequence[Misses]
    ) -> Fit:
        values, errors = dict(fit.values), dict(fit.errors)
        for channel, own in zip(self.scene.observed, seen, strict=True):
            key, count, variance = f"noise/{channel.name}", own.values.sum(), own.variance
            values[key] = math.sqrt(variance.mean())
            errors[key] = values[key] / math.sqrt(2 * count)
            values |= {
                f"{key}/{i}": math.sqrt(v) for i, v in enumerate(variance) if len(variance) > 1
            }
            # The variance of white noise that would cost as many nats.
            power = np.exp(2 * own.nats(variance).sum() / count - 1) / (2 * math.pi)
            values[f"misfit/{channel.name}"] = float(power)
        values[MEMORY] = _worst(filter, seen, [own.variance for own in seen])[0]
        zeros = [c.key for c in free if c.domain is Support.NONNEGATIVE and not values[c.key]]
        failure = fit.failure * any("@" not in key for key in zeros)
        return Fit(values, errors, fit.data_nats, failure)

    def _prepared(self, scored: Scored, windows: Windows) -> tuple[FieldSurface, list[Floats]]:
        filter, free = self.filter(scored.program, windows), scored.equations.law_constants
        variances = stored_variances(scored.fit.values, self.survey)
        with np.errstate(all="ignore"):
            scheme = filter.scheme(scored.fit.values, variances)
        return FieldSurface(free, filter, scheme, lambda: True), variances

    def windows(self, dataset: Dataset) -> Windows | None:
        survey = self.survey
        if dataset is self.dataset:
            return survey.scored
        parts = cut(unbroken(dataset, survey.bridged), len(survey.scored.times) * survey.stride)
        most = max(_ASSESSED * len(survey.scored.runs) // len(dataset.runs), 1)
        if survey.is_sampled:
            own = ([part for part in parts if part.run == run] for run in range(len(dataset.runs)))
            parts = [part for each in own if each for part in spread_out(each, most)]
        return windows_of(self.scene, dataset, parts, survey.stride) if parts else None

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        count = len(dataset.runs)
        if (windows := self.windows(dataset)) is None:
            return Assessment(np.zeros(count), np.zeros(count, dtype=np.int64), series([]))
        surface, variances = self._prepared(scored, windows)
        filter, values = surface.filter, scored.fit.values
        with np.errstate(all="ignore"):
            seen = filter.run(values, surface.scheme)[0]
            nats = np.sum([own.nats(v) for own, v in zip(seen, variances, strict=True)], axis=0)
            twin = filter.twin(values, surface.scheme, variances) if dataset is self.dataset else []
            worst = _worst(filter, seen, variances, twin)[1]
        parts = [worst[: length - 1, w] for w, length in enumerate(windows.lengths)]
        counts = np.sum([own.values for own in seen], axis=0)
        return Assessment.of(dataset, windows.owners, nats, counts, series(parts))

    def linearise(self, scored: Scored, dataset: Dataset) -> Linearised:
        surface, variances = self._prepared(scored, self.windows(dataset) or self.survey.scored)
        theta = surface.prior.theta(scored.fit.values)
        with np.errstate(all="ignore"):
            residuals, slopes = surface.slopes(surface.lanes(theta), variances)
        return Linearised(residuals, slopes.T, surface.prior, theta)

    def _pulls(self, scored: Scored) -> Pulls:
        surface, variances = self._prepared(scored, self.survey.scored)
        theta, tables = surface.prior.theta(scored.fit.values), []
        with np.errstate(all="ignore"):
            for own, variance in zip(surface.lanes(theta), variances, strict=True):
                table = np.ascontiguousarray(np.moveaxis(own.coded / np.sqrt(variance), 2, 1))
                tables.append(table.view(float).reshape(*table.shape[:2], -1))
        table = np.concatenate(tables, axis=-1)
        slopes = surface.differences.slopes(table).swapaxes(0, 1)
        gradients, prior = (slopes @ table[0, ..., None])[..., 0], surface.prior
        return Pulls(gradients, slopes @ slopes.mT, prior.cost(theta)[1], prior.slopes(theta))

    def errors(self, scored: Scored) -> dict[str, float]:
        """Widened to the scatter of the fit's pull from window to window."""
        pulls, keys = self.pulls(scored), [c.key for c in scored.equations.law_constants]
        spread = square_root(pulls.curvatures.sum(axis=0) + np.diag(pulls.precisions))
        wide = np.linalg.norm(spread @ spread.T @ pulls.gradients.T, axis=1) * abs(pulls.slopes)
        found = dict(zip(keys, wide.tolist(), strict=True))
        return {key: max(error, found.get(key, 0.0)) for key, error in scored.fit.errors.items()}

    def ill_posed(self, scored: Scored) -> list[str]:
        """The fields whose shortest waves grow, and faster than any others."""
        filter = Filter(self.survey, self.model(scored.program), self.survey.windows, HOST)
        law, fields = filter.law(scored.fit.values), filter.model.fields
        if not law.linear:
            return []
        block = linear_part(law)[..., 0, 0, :]
        rates = np.linalg.eigvals(np.moveaxis(block, -1, 0)).T if block.ndim == 3 else block
        order = np.argsort((filter.geometry.plain.k**2).sum(axis=0))
        growth = rates.real.max(axis=0)[order]
        middle, top = growth[len(growth) // 2], growth[-1]
        worst = fields[int(rates[:, order[-1]].real.argmax())].label
        return [worst] * bool(
            top > max(1.5 * middle, 1e-3 / self.survey.time, 1e-6 * abs(rates).max())
        )

    def control(self, train: Dataset, test: Dataset) -> Floats:
        known, asked = self.windows(train), self.windows(test)
        if known is None or asked is None:
            return np.zeros(len(test.runs))
        return by_run(test, asked.owners, autoregression_nats(self.survey, known, asked))

    def latent_part_count(self, scored: Scored) -> int:
        """Process noise. While the law misses, also velocities that were not measured, and while
        it plainly does, its ports, drives and sign-free terms, but for the least that is a law."""
        modules = [term.module for term in scored.program.terms]
        if not self.misses(scored) or scored.equations.family == "none":
            return modules.count("forgetting")
        kinds = [self.language[term].kind for term in self.language.law(scored.program)]
        least = 0 if Kind.ENERGY in kinds else len(self.scene.observed)
        opened = max(len(kinds) - kinds.count(Kind.ENERGY) - least, 0)
        unseen = sum(map(modules.count, ("forgetting", "inertial", "coasting")))
        return unseen + opened * (scored.fit.values.get(MEMORY, 0.0) > SYSTEMATIC)

    def misses(self, scored: Scored) -> bool:
        """Whether it leaves more than noise and the error of a simulation's solver."""
        survey = self.survey
        return any(
            scored.fit.values.get(f"noise/{c.name}", 0.0) ** 2 - sizes.noise.mean()
            > _SOLVERS * motion
            for c, sizes, motion in zip(
                self.scene.observed, survey.sizes, survey.motions, strict=True
            )
        )

    def _free_runs(self, scored: Scored, runs: Sequence[Run], given: int) -> FreeRuns:
        data = replace(self.dataset, runs=tuple(runs))
        return FreeRuns(self.survey, self.setting, scored, Request(data, data, scored, given, None))

    def free_run_r2(self, scored: Scored) -> float:
        return self._r2(scored)

    def _free_run_r2(self, scored: Scored) -> float:
        return self._free_runs(scored, self.replayed.runs, GIVEN_ROWS).r2()

    @cached_property
    def _long(self) -> list[Run]:
        survey = self.survey
        rows = min(_FREE_ROWS, self.rows_scored) * survey.stride
        parts = sorted(cut(survey.stretches, rows), key=len)
        parts = parts[-min(_FREE_RUNS, len(survey.windows.runs) // 3 + 1) :]
        return windows_of(self.scene, self.dataset, parts, survey.stride).runs

    def _short_shares(self, scored: Scored) -> Floats:
        """For each row of a few short free runs, the share of the variance that is missed."""
        free = self._free_runs(scored, self._long, 8)
        shares, found = np.full(len(free.windows.times), math.inf), free.shares()
        shares[: len(found)] = found.mean(axis=1)
        return shares

    def short_run_r2(self, scored: Scored) -> float:
        return 1 - float(self._short(scored).sum())

    def forecast_horizon(self, scored: Scored) -> float:
        shares = self._short(scored)
        rows = int(np.append(shares * len(shares) > 1 - FOLLOWING_R2, True).argmax())
        return (rows - 1) * self.survey.step if rows > self.block_rows else math.nan

    def contexts(self, program: Program) -> set[int]:
        model = self.model(program)
        return {j for j, leaf in enumerate(model.contents.contexts) if leaf in model.uses}

    def energy_drift(self, scored: Scored) -> float | None:
        language, program = self.language, scored.program
        if not scored.equations.family.startswith("H"):
            return None
        opened = [t for t in language.law(program) if language[t].kind is not Kind.ENERGY]
        closed = replace(scored, program=tidy(language, program.edited(drop=opened)))
        alone = replace(self.dataset, runs=(self._long[-1],))
        (columns,) = self.predict(closed, Request(alone, alone, scored, 8, None)).runs
        energy = columns.get("energy", np.zeros(1))
        return float(np.abs(energy - energy[0]).max() / abs(energy[0])) if energy[0] else None

    def imagine(self, scored: Scored, run: Run, given: int = 1) -> Run:
        """The run as the program would continue it from its first rows, without noise."""
        free = self._free_runs(scored, [run], given)
        rows = [free.samples(state, row) for row, state in enumerate(free.states())]
        channels = zip(self.scene.observed, zip(*rows, strict=True), strict=True)
        observed = {channel.name: np.concatenate(own) for channel, own in channels}
        return replace(run.take(slice(len(rows))), observed=observed)

    def predict(self, scored: Scored, request: Request) -> Forecast:
        return FreeRuns(self.survey, self.setting, scored, request).forecast()


def _only_clips(simpler: Scored, richer: Scored) -> bool:
    """Whether it swaps a term for a free power that comes out whole, and gains little. That gain is
    the solver's, which takes a free power of no less than zero and so cuts off some noise."""
    fit, (new, *others) = (
        richer.fit,
        [*set(richer.program.terms) - set(simpler.program.terms), None],
    )
    swapped = len(others) == 1 and len(richer.program.terms) == len(simpler.program.terms)
    if not (new and swapped and (key := new.key("n")) in fit.errors):
        return False
    whole = abs(fit.values[key] - round(fit.values[key])) < _WHOLE_ERRORS * fit.errors[key]
    return whole and simpler.total_nats < richer.total_nats + _TRUSTED_NATS


def _worst(
    filter: Filter, seen: Sequence[Misses], variances: Sequence[Floats], twin: Sequence[Misses] = ()
) -> tuple[float, Floats]:
    """The channel whose strongest entries' residuals are most correlated: how much, and those.

    The correlation and the excess that the filter also leaves in a `twin` are taken out.
    """
    found = [(0.0, np.zeros((*seen[0].modal.shape[:2], 1)))]
    for place, (sensor, variance) in enumerate(zip(filter.sensors, variances, strict=True)):
        signal = sensor.sizes.power * (1 if sensor.kind else sensor.space.resolved > 0.5)
        count = min(_SERIES, max(len(signal) // 3, 8), max(np.count_nonzero(signal), 1))
        strongest = np.argsort(-signal)[:count]
        z, *own = (
            np.ascontiguousarray((each[place].modal / np.sqrt(variance))[..., strongest]).view(
                float
            )
            for each in (seen, twin)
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
