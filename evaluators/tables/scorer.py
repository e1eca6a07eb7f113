"""The likelihood of a table: each row's target is the formula there, and noise."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.optimize import minimize_scalar

from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.direct import (
    Assessment,
    DirectScorer,
    Forecast,
    Linearised,
    Request,
    by_run,
    complete,
    owners_of,
)
from discover.evaluators.fit import Starts, Wanted
from discover.evaluators.prior import Prior, parameter_nats
from discover.evaluators.results import Fit, Scored
from discover.evaluators.row_selection import RowSelection
from discover.evaluators.tables import formula, gaps
from discover.evaluators.tables.curve import Curve, Estimate, Sample, proportional_knee
from discover.evaluators.tables.formula import ABSOLUTE, RELATIVE, WIDENING, inputs_in, leaves_of
from discover.evaluators.tables.functions import Function, functions
from discover.evaluators.tables.least_squares import DEGREES
from discover.evaluators.tables.neighbours import CLEAR_DEVIATIONS, likeness
from discover.evaluators.tables.origins import origin_nats, unshifted
from discover.evaluators.tables.smoother import smoother_nats
from discover.evaluators.tables.starts import best_start
from discover.grammar.algebra.code import Code
from discover.grammar.algebra.convert import as_variables, form_of
from discover.grammar.algebra.units import unit_table
from discover.grammar.expr import ZERO, Expr, evaluate
from discover.grammar.language import Language
from discover.grammar.model import Model
from discover.grammar.module import Kind
from discover.grammar.modules import tables
from discover.grammar.program import Program
from discover.grammar.variables import input_of

ROW_LIMIT = 20_000
"""The search scores this many rows, drawn at random. Its finalists are then fitted to all."""
_PROOF_NATS = math.log(20)
"""Rows are independent, so noise shortens a code by k nats with a chance of at most exp(-k)."""
_NOISE_NATS = 1.5
"""The code of each term of the noise."""
_ROWS_A_CONSTANT = 4
"""With fewer, a fit could pass through some rows and call all the others outliers."""
_LEAST_CORRELATION = 0.05
_LEAST_SQUARES_NATS = 1.0
"""A row. An equation to compare keeps the constants of least squares, unless those cost more."""


def _decimal_step(values: Floats) -> float:
    """The power of ten to which the values were rounded, or zero."""
    sizes = np.abs(values[values != 0][:1000])
    top = math.floor(math.log10(sizes.max())) if len(sizes) else 0
    for step in (10.0**power for power in range(top, max(top - 8, -300), -1)):
        if np.allclose(sizes / step, np.round(sizes / step).clip(1), 0, 1e-5):
            return step
    return 0.0


class TableScorer(DirectScorer):
    control_name = "a Gaussian process"

    def __init__(
        self, language: Language, dataset: Dataset, protocol: RowSelection,
        device: str | None = None, replayed: Dataset | None = None,
    ) -> None:  # fmt: skip
        kept = gaps.blanked(dataset, protocol.left_out)
        super().__init__(language, kept, protocol, device, replayed or dataset)

    @staticmethod
    def warm_up() -> None:
        x, sample = Expr("input", label=0), Sample(np.ones((1, 3)), np.arange(3.0))
        (curve := Curve.of(x, [x], [])).fit(sample, [])
        curve.slopes(sample, [])

    def _complete(self, dataset: Dataset) -> list[Run]:
        return complete(gaps.blanked(dataset, self.protocol.left_out))

    def sample_of(self, dataset: Dataset) -> Sample:
        """The complete rows. One without an error bar gets the typical one."""
        runs, name = self._complete(dataset), dataset.observed[0].name
        columns = [np.concatenate([r.inputs[c.name] for r in runs]) for c in dataset.inputs]
        target, errors = np.concatenate([run.observed[name] for run in runs]), None
        if bar := self.typical_bar:
            errors = np.concatenate([r.errors.get(name, np.zeros(len(r))) for r in runs])
            errors = np.where(errors > 0, errors, bar)
        return Sample(np.array(columns), target, errors=errors)

    @cached_property
    def typical_bar(self) -> float:
        bars = np.concatenate([[0.0], *(b for r in self.dataset.runs for b in r.errors.values())])
        return float(np.median(bars[bars > 0])) if (bars > 0).any() else 0.0

    @cached_property
    def sample(self) -> Sample:
        found = self.sample_of(self.dataset)
        if self.protocol.excerpts and len(found) > ROW_LIMIT:
            found = found.take(
                np.sort(np.random.default_rng(0).permutation(len(found))[:ROW_LIMIT])
            )
        least = 1.0 if self.typical_bar else _decimal_step(found.target) / math.sqrt(12)
        return replace(found, least_noise=least)

    @cached_property
    def rows_scored(self) -> int:
        return len(self.sample)

    @cached_property
    def functions(self) -> dict[str, Function]:
        return functions(self.language.of_kind(Kind.FACTOR), self.sample)

    @cached_property
    def leaves(self) -> list[Expr]:
        """The inputs, and then one more for each of the `functions`."""
        return [input_of(j).leaf for j in range(len(self.dataset.inputs) + len(self.functions))]

    @cached_property
    def code(self) -> Code:
        """A plug-in's function counts as a pure number."""
        count, plugged = len(self.dataset.inputs), len(self.functions)
        units = unit_table([c.unit for c in (*self.dataset.inputs, *self.dataset.observed)])
        units = None if units is None else np.insert(units, [count] * plugged, 0, axis=0)
        return Code(count, parameter_nats(1, self.rows_scored), units, plugged)

    def lower(self, program: Program) -> Model:
        knowledge = self.language.knowledge
        return formula.lower(program, self.dataset, knowledge, self.typical_bar, self.functions)

    def structure_nats(self, program: Program) -> float:
        """Each equation of the user's costs one bit, whether the program has it or not."""
        data, knowledge = self.dataset, self.language.knowledge
        named = dict(zip(self.functions, self.leaves[len(data.inputs) :], strict=True))
        own = program.using(tables.summand)
        plain = (replace(term, formula=(unshifted(term.formula[0]),)) for term in own)
        e = sum((formula.term_expression(term, data, knowledge, named) for term in plain), ZERO)
        nats = self.code.nats(form_of(e, as_variables(self.leaves), {}))
        nats += origin_nats((term.formula[0] for term in own), e, self.leaves)
        noises = len(program.terms) - len(tables.law_of(program).terms)
        known = math.log(2) * len(self.language.inherited.terms)
        return nats + _NOISE_NATS * noises + known

    def curve(self, equations: Model) -> Curve:
        own = equations.law_constants
        leaves, linear = [c.leaf for c in own], [c.linear for c in own]
        return Curve.of(equations.observe[0].mean, leaves_of(self.dataset), leaves, linear)

    def noisy(self, sample: Sample, program: Program, values: Mapping[str, float]) -> Sample:
        """The sample under a fitted program's noise."""
        knee = self._lowest_knee if program.using(tables.proportional) else 0.0
        if program.using(tables.mixed):
            knee = values[ABSOLUTE] / values[RELATIVE] if RELATIVE in values else self._middle_knee
        return replace(sample, knee=knee, robust=bool(program.using(tables.outliers)))

    @cached_property
    def _lowest_knee(self) -> float:
        return proportional_knee(self.sample.target)

    @cached_property
    def _middle_knee(self) -> float:
        return max(float(np.median(np.abs(self.sample.target))), self._lowest_knee)

    def _best_knee(self, curve: Curve, sample: Sample, start: Floats) -> Sample:
        sizes = np.abs(sample.target)
        bounds = np.log([max(np.quantile(sizes, 0.02), self._lowest_knee), 3 * sizes.max()])

        def nats(log: float) -> float:
            return min(curve.fit(replace(sample, knee=math.exp(log)), start, 3, 0.01).nats, 1e30)

        found = minimize_scalar(nats, bounds=tuple(bounds), options={"xatol": 0.1})
        return replace(sample, knee=math.exp(found.x))

    def fit(
        self, program: Program, equations: Model, starts: Starts, bar: float, wanted: Wanted
    ) -> Fit:
        own, curve = equations.law_constants, self.curve(equations)
        sample, knowledge = self.noisy(self.sample, program, {}), self.language.knowledge
        if len(sample) < max(len(own) + 1, sample.robust * _ROWS_A_CONSTANT * (len(own) + 1)):
            return Fit({}, {}, math.inf, "it has too many constants for these rows")
        if set(inputs_in(equations.observe[0].mean)) & set(self.protocol.left_out):
            return Fit({}, {}, math.inf, "it needs a column that is empty in some rows")
        points = [np.array([start.get(c.key, 1.0) for c in own]) for start in starts]
        if own and not program.using(tables.summand):
            known = {**(starts[0] if starts and not knowledge.guesses else {}), **knowledge.guesses}
            points = [best_start(curve, sample, own, known, wanted), *points]
        fits = [curve.fit(sample, point) for point in points]
        best = next(each for each in fits if each.loss <= min(fit.loss for fit in fits) + 0.01)
        if best.nats == math.inf:
            return Fit({}, {}, math.inf, "it has no value in some row, from any start")
        if program.using(tables.mixed):
            sample = self._best_knee(curve, sample, best.values)
            best = curve.fit(sample, best.values)
        shown = self._as_compared(program, curve, sample, best)
        values = dict(zip((c.key for c in own), shown[0].tolist(), strict=True))
        errors = dict(zip(values, shown[1].tolist(), strict=True))
        noises = {
            ABSOLUTE: best.noise * (sample.knee or 1),
            RELATIVE: best.noise,
            WIDENING: best.noise,
        }
        for key in (c.key for c in equations.constants[len(own) :]):
            values[key] = noises[key]
            errors[key] = noises[key] / math.sqrt(2 * (len(sample) - len(own)))
        if not np.isfinite(self.values(equations, values, sample.columns)).all():
            return Fit({}, {}, math.inf, "it overflows in some row")
        return Fit(values, errors, best.nats + _PROOF_NATS * len(program.using(tables.mixed)))

    def _as_compared(
        self, program: Program, curve: Curve, sample: Sample, best: Estimate
    ) -> tuple[Floats, Floats]:
        """The constants to report, and their errors. Their choice does not move the evidence."""
        law, knowledge = tables.law_of(program), self.language.knowledge
        if law in knowledge.compared and law != knowledge.start:
            plain = replace(sample, knee=self._lowest_knee * law.terms[0].site[0], robust=False)
            ordinary = curve.fit(plain, best.values)
            exact = ordinary.noise <= plain.packed.floor
            if exact or ordinary.loss < best.loss + _LEAST_SQUARES_NATS * len(sample):
                sample, best = plain, ordinary
        shrink, freedom = 1.0, len(sample) - len(best.values)
        if best.noise <= sample.packed.floor and not sample.least_noise:  # down to the last digits
            shrink = max(math.sqrt(best.gram[-1, -1] / freedom) / best.noise, 1e-5)
        return best.values, shrink * np.sqrt(best.covariance(sample.robust).diagonal())

    def values(self, equations: Model, values: Mapping[str, float], columns: Floats) -> Floats:
        """The formula at each row of `columns`, which is (input, row). NaN where it has none."""
        leaves = equations.at(values) | dict(zip(leaves_of(self.dataset), columns, strict=True))
        with np.errstate(all="ignore"):
            return np.broadcast_to(evaluate(equations.observe[0].mean, leaves), columns.shape[1:])

    def standardised(self, scored: Scored, rows: Sample) -> tuple[Floats, Floats]:
        """The residuals in units of the noise, and how far a change of each target moves them."""
        values = scored.fit.values
        sample = self.noisy(rows, scored.program, values)
        noise = next(values[key] for key in (WIDENING, RELATIVE, ABSOLUTE) if key in values)
        with np.errstate(all="ignore"):
            z = sample.residuals(self.values(scored.equations, values, sample.columns)) / noise
        return z, sample.gain(sample.target) / noise

    def pattern(self, scored: Scored) -> tuple[list[int], float] | None:
        """Inputs in which close rows miss alike, and their correlation. None if there are none.

        It looks at all the inputs together, at those used, and at each alone.
        """
        sample, count, found = self.sample, len(self.dataset.inputs), None
        z = self.standardised(scored, sample)[0].clip(-3, 3)
        used = inputs_in(scored.equations.observe[0].mean)
        views = [list(range(count)), used, *([j] for j in range(min(count, 30)))]
        needed = math.sqrt((CLEAR_DEVIATIONS - 0.5) ** 2 + math.log(count))
        for view in views if np.sqrt(np.mean(z * z)) > 0.5 else ():
            correlation, deviations = likeness(sample.columns[view], z)
            if deviations > needed and correlation > _LEAST_CORRELATION:
                found, needed = (view, correlation), deviations
        return found

    def assess(self, scored: Scored, dataset: Dataset) -> Assessment:
        z, gains = self.standardised(scored, self.sample_of(dataset))
        robust, owners = scored.program.using(tables.outliers), owners_of(self._complete(dataset))
        with np.errstate(all="ignore"):
            nats = -(stats.t.logpdf(z, DEGREES) if robust else stats.norm.logpdf(z)) - np.log(gains)
        return Assessment.of(dataset, owners, np.fmin(nats, 1e100), np.ones(len(z)), z[:, None])

    def control(self, train: Dataset, test: Dataset) -> Floats:
        nats = smoother_nats(self.sample_of(train), self.sample_of(test))
        return by_run(test, owners_of(self._complete(test)), nats)

    def imagine(self, scored: Scored, run: Run) -> Run:
        columns = np.array([run.inputs[channel.name] for channel in self.dataset.inputs])
        target = self.values(scored.equations, scored.fit.values, columns)
        return replace(run, observed={self.dataset.observed[0].name: target})

    def predict(self, scored: Scored, request: Request) -> Forecast:
        runs = (self.imagine(scored, run) for run in request.dataset.runs)
        return Forecast([{**run.inputs, **run.observed} for run in runs])

    def linearise(self, scored: Scored, dataset: Dataset) -> Linearised:
        rows, values = self.sample_of(dataset), scored.fit.values
        z, gains = self.standardised(scored, rows)
        own, prior = scored.equations.law_constants, Prior(scored.equations.constants)
        slopes = np.zeros((len(z), len(prior.keys)))
        found = self.curve(scored.equations).slopes(rows, [values[c.key] for c in own])[1]
        slopes[:, : len(own)] = (found * gains).T
        return Linearised(z, slopes, prior, prior.theta(values))

    def gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """Between two laws the code is proof enough: any further part costs more than that."""
        claims = simpler.equations.family == "none"
        return simpler.total_nats - richer.total_nats - _PROOF_NATS * claims

    def free_run_r2(self, scored: Scored) -> float:
        size = np.abs(self.sample.target).max()
        y = self.sample.target / size
        miss = y - self.values(scored.equations, scored.fit.values, self.sample.columns) / size
        return 1 - float(np.mean(miss**2) / y.var()) if y.var() else math.nan
