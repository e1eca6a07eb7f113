"""The score of a program, in nats, and paired comparisons between two."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from discover.evaluators.dataset import Dataset, Floats
from discover.evaluators.prior import parameter_nats
from discover.evaluators.results import ONE_SIDED_95, Contrast, Fit, Scored
from discover.evaluators.row_selection import ROW_LIMIT, Piece, RowSelection, pieces, scored_pieces
from discover.evaluators.scaling import has_sensor_noise, roughness, series, trimmed_rms
from discover.evaluators.series.bank import filter_for
from discover.evaluators.series.errors import spread
from discover.evaluators.series.filter import KalmanFilter
from discover.evaluators.series.likelihood import fit
from discover.evaluators.series.replay import Replay
from discover.evaluators.series.rows import Rows
from discover.evaluators.series.simulate import Simulator
from discover.evaluators.series.weak import WeakForm
from discover.grammar.code import structure_nats
from discover.grammar.constants import term_of
from discover.grammar.language import Language
from discover.grammar.lower import lower
from discover.grammar.model import Model
from discover.grammar.module import Kind, Lift
from discover.grammar.modules.instrument import offset
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import Scales

BLOCK_ENDS = (1 / 8, 1 / 4, 1 / 2, 1.0)
"""Each block reaches this far into every piece of the data."""
_SMALLEST_BLOCK = 12
_RACED_VALUES, _PREFIX_SHARE = 4000, 1 / 6
_TRACED_VALUES = 2_000_000
_RECORDED_ZERO_NATS = 1.0
"""The log odds, before any data, that a column's zero is the law's own, if it lies in the data."""
_WHITE = 1.35
_QUIETER_THAN_SENSORS = 1e-4
"""In spreads. A record that is smoother in every column may have been computed."""
_LOOSE_SOLVER = 0.02
"""Of the change between scored rows: what a solver misses at the common tolerance of 0.001."""
_MENDED = 3.0
_TURN = 1.1
"""A range this much wider than the change from the first value to the last shows a turn."""


@dataclass(frozen=True, eq=False)
class Trace:
    """What the filter saw under a fitted program."""

    states: Floats
    innovations: Floats
    variances: Floats

    @property
    def losses(self) -> Floats:
        """Each value's log loss, but for a constant."""
        return np.asarray((self.innovations**2 / self.variances + np.log(self.variances)) / 2)


class SeriesScorer:
    """Scores programs on one dataset under one protocol. Safe to share between threads."""

    def __init__(
        self, language: Language, dataset: Dataset, protocol: RowSelection,
        rows: Rows | None = None, *, device: str | None = None, replayed: Dataset | None = None,
    ) -> None:  # fmt: skip
        """`rows` replaces those of the protocol. `replayed` is the dataset with all its inputs."""
        self.language, self.dataset, self.protocol = language, dataset, protocol
        self.device, self.replayed = device, replayed or dataset
        self.rows = rows or Rows(protocol, scored_pieces(dataset, protocol))
        self.trace = lru_cache(max(3, min(64, _TRACED_VALUES // len(self.rows.times))))(self._trace)
        self.short_run_r2 = lru_cache(1024)(self._short_run_r2)
        self.residuals_are_white = lru_cache(1024)(self._residuals_are_white)
        self.latent_part_count = lru_cache(4096)(self._latent_part_count)
        self._misses = lru_cache(1024)(self._channel_misses)
        self.gain_bound = lru_cache(4096)(self._gain_bound)

    @property
    def count(self) -> int:
        """The number of scored values."""
        return self.rows.count

    @property
    def rows_scored(self) -> int:
        return int(np.isfinite(self.rows.values).any(axis=1).sum())

    def excerpted(self) -> "SeriesScorer":
        """For stretches spread along the same rows, as many as a search scores."""
        protocol = replace(self.protocol, excerpts=True)
        return SeriesScorer(
            self.language, self.dataset, protocol, device=self.device, replayed=self.replayed
        )

    @cached_property
    def weak_form(self) -> WeakForm:
        return WeakForm(self.dataset, self.protocol)

    @cached_property
    def _prefix(self) -> Rows | None:
        """The first part of every piece, if the rows are so many that fits should begin there."""
        head = self.rows.head(_PREFIX_SHARE) if self.count >= _RACED_VALUES else None
        return head if head and head.count > _PREFIX_SHARE * self.count / 2 else None

    @cached_property
    def _roughness(self) -> list[tuple[Floats, Floats]]:
        """For each channel, what white noise there is at some rows, and the values at them."""
        found, whole = [], pieces(self.dataset, self.protocol.stretches)
        for channel, floor in enumerate(self.protocol.floors):
            parts = [series(piece, channel) for piece in whole]
            rough = np.concatenate([roughness(*part) for part in parts])
            values = np.concatenate([y[3:-3] for _, y in parts])
            step = len(rough) // ROW_LIMIT + 1
            found.append((np.hypot(rough[::step], floor), values[::step]))
        return found

    def _residuals_are_white(self, scored: Scored, within: float = _WHITE) -> bool:
        """Whether the program leaves nothing but the white noise between neighbouring rows, or no
        more than `within` times that."""
        equations, values = scored.equations, scored.fit.values
        constants = equations.at(values)
        for channel, (rough, y) in enumerate(self._roughness):
            own, floor = self.rows.scored_channels == channel, self.protocol.floors[channel]
            sensor = equations.observe[channel]
            inside = ~np.isin(y, [rail for rail in (sensor.low, sensor.high) if rail is not None])
            rough, y = rough[inside], y[inside]
            if not (len(rough) and own.any()) or equations.drifts:
                return False
            if equations.stochastic:
                left = trimmed_rms(self.trace(scored).innovations[own])
            else:
                left = np.sqrt(sensor.variance(constants, y) + floor**2)
            # Far more roughness than misfit means coarse sampling, which hides the white noise.
            most = 2 * _WHITE if equations.stochastic else math.inf
            if not 1 / within < trimmed_rms(rough / left) < most:
                return False
        return True

    def _by_channel(self, values: Floats) -> Floats:
        """The RMS of a number for each scored value."""
        channels, count = self.rows.scored_channels, self.language.channels
        counts = np.bincount(channels, minlength=count).clip(1)
        return np.asarray(np.sqrt(np.bincount(channels, values**2, count) / counts))

    def _channel_misses(self, scored: Scored) -> Floats:
        return self._by_channel(self.trace(scored).innovations)

    @cached_property
    def _quiet(self) -> Floats:
        """In each channel, less than a sensor could show. Zero if a fine one has recorded it."""
        whole, spreads = pieces(self.dataset, self.protocol.stretches), self.protocol.scales.spreads
        computed = [not has_sensor_noise(whole, *own) for own in enumerate(spreads)]
        return np.where(computed, np.multiply(_QUIETER_THAN_SENSORS, spreads), 0.0)

    @cached_property
    def _solver_limits(self) -> Floats:
        """The largest miss in each channel that may be a solver's. Where rows are too far apart to
        show their white noise, only the miss itself can show that there is none."""
        rows, quiet = self.rows, self._quiet
        steps = np.diff(rows.values, axis=0)[rows.scored_rows - 1, rows.scored_channels]
        loose = _LOOSE_SOLVER * self._by_channel(np.nan_to_num(steps))
        rough = [trimmed_rms(own) if len(own) else math.inf for own, _ in self._roughness]
        return np.where(rough < quiet, loose, np.minimum(quiet, loose))

    def is_solver_error(self, simpler: Scored, richer: Scored) -> bool:
        """Without noise, any term can prove itself on a solver's errors. But a true one leaves only
        a small part of the miss in some channel, and that miss was not next to nothing already."""
        old, new = simpler.equations, richer.equations
        if old.family == "none" or len(new.law_constants) < len(old.law_constants):
            return False
        if len(new.dynamics.starts) > len(old.dynamics.starts):  # it explains more than the misses
            return False
        before = self._misses(simpler)
        if not (before < self._solver_limits).all():
            return False
        return self.is_exact(simpler) or bool((_MENDED * self._misses(richer) > before).all())

    def is_exact(self, scored: Scored) -> bool:
        """Whether it follows the record more closely than any sensor could, with no help."""
        return not scored.equations.forgiving and bool((self._misses(scored) < self._quiet).all())

    def lower(self, program: Program) -> Model:
        return lower(self.language, program, self.protocol.scales)

    def code(self, program: Program, equations: Model) -> tuple[float, float]:
        """The structure and parameter nats.

        Each constant, and each unobserved state, takes one part in √n. The place where a channel
        rests is no constant that a law adds: it has one, whether fitted or taken to be zero. But
        inside a nonlinear rate a fitted zero changes the shape, and counts like any constant.
        """
        plain = self.language.resting(program) - self.language.bent(program)
        rests = {str(Term(offset.name, (slot,))) for slot in plain}
        free = sum(constant.term in rests for constant in equations.constants)
        return structure_nats(self.language, program), self.freedom_nats(equations, free)

    def freedom_nats(self, equations: Model, free: int = 0) -> float:
        """½ ln n for each unobserved state, and for each constant but `free` of them."""
        count = len(equations.constants) - free + equations.unobserved
        return parameter_nats(count, self.rows.coded.sum())

    def _zero_nats(self, program: Program, equations: Model) -> float:
        """What the prior of an offset would charge for the value 0, where a law rests there.

        Otherwise a far zero that the data cannot rule out would be cheaper than any near rest.
        """
        scales, resting = self.protocol.scales, self.language.resting(program)
        return sum(
            _RECORDED_ZERO_NATS
            if slot in equations.centred
            else math.log1p((scales.centres[slot] / scales.spreads[slot]) ** 2)
            for slot in resting
        )

    def score(
        self,
        program: Program,
        equations: Model,
        starts: Sequence[Mapping[str, float]],
        bar_nats: float = math.inf,
        wanted: Callable[[], bool] = lambda: True,
    ) -> Scored:
        """The blocks' scores telescope into the evidence of all of them, so one fit is enough."""
        code, zero = self.code(program, equations), self._zero_nats(program, equations)
        kalman, bar = filter_for(equations, self.rows), bar_nats - sum(code) - zero
        prefix = partial(KalmanFilter, equations, self._prefix) if self._prefix else None
        result = fit(kalman, starts, bar, wanted, prefix=prefix)
        result = replace(result, data_nats=result.data_nats + zero)
        zeros = {term_of(key) for key, value in result.values.items() if not value}
        if zeros and zeros <= set(map(str, self.language.knowledge.required)):
            result = replace(result, failure="")  # the user wants the term even if it is nothing
        return Scored(program, equations, result, *code)

    def blocks(
        self,
        equations: Model,
        start: Mapping[str, float],
        wanted: Callable[[], bool] = lambda: True,
        ends: Sequence[float] = BLOCK_ENDS,
        bar_nats: float = math.inf,
    ) -> list[Fit]:
        """Fits to the first block, the first two, and so on, each started from the one before.

        The rise in `data_nats` from one to the next is -log p(block | earlier blocks). No fit sees
        a later block. This is also the safe way in from a rough start.
        """
        fits: list[Fit] = []
        for end in ends:
            rows = self.rows.head(end)
            if rows.count >= _SMALLEST_BLOCK or end == 1:
                starts = [start, *(last.values for last in fits[-1:])]
                fits.append(fit(filter_for(equations, rows), starts, bar_nats, wanted))
        return fits

    def _trace(self, scored: Scored) -> Trace:
        seen = filter_for(scored.equations, self.rows).predict(scored.fit.values)
        return Trace(seen.states, seen.innovations[:, 0].copy(), seen.variances[:, 0].copy())

    def unpredicted(self, scored: Scored) -> float:
        """The share of the variance that is left from one scored row to the next."""
        spreads = np.take(self.protocol.scales.spreads, self.rows.scored_channels)
        return float(np.mean((self.trace(scored).innovations / spreads) ** 2))

    def _short_run_r2(self, scored: Scored) -> float:
        return Simulator(scored.equations, scored.fit.values, self.protocol).r2(self.rows.pieces)

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.replayed, self.protocol)

    def free_run_r2(self, scored: Scored) -> float:
        return self._replay.r2(scored)

    def forecast_horizon(self, scored: Scored) -> float:
        return self._replay.horizon(scored)

    def errors(self, scored: Scored) -> dict[str, float]:
        wide = spread(filter_for(scored.equations, self.rows), scored.fit.values).errors
        return {key: max(error, wide[key]) for key, error in scored.fit.errors.items()}

    def contrasts(self, selected: Scored) -> Iterator[Contrast]:
        return iter(())

    def _latent_part_count(self, scored: Scored) -> int:
        """Charts, inferred drives, active forces, curves, hidden variables, and a free swing of a
        body that is never seen to turn."""
        program, language = scored.program, self.language
        modules, bodies = [language[t] for t in program.terms], program.having(Role.POSITION)
        charts = sum(module.lift is Lift.CHART and not module.targeted for module in modules)
        active = sum(language[t].kind is Kind.RATE and t.site[0] in bodies for t in program.terms)
        drives = sum(constant.spectral for constant in scored.equations.constants)
        lags = (lag for lag in scored.equations.dynamics.lags if lag.signal.is_input)
        hidden = len(program.slots) - language.channels - len([*lags])  # a dead time is no claim
        lossless = not any(module.kind in (Kind.PORT, Kind.DRIVE) for module in modules)
        swings = lossless * len(language.resting(program) & {*bodies} & self._one_way)
        return charts + drives + active + hidden + swings + sum(m.latent for m in modules)

    @cached_property
    def _one_way(self) -> set[int]:
        """The channels that go from one end of their range to the other in every piece."""

        def turns(y: Floats) -> bool:
            return len(y) > 2 and np.ptp(y) > _TURN * abs(y[-1] - y[0])

        channels, parts = range(self.language.channels), self.rows.pieces
        return {i for i in channels if not any(turns(series(piece, i)[1]) for piece in parts)}

    def _gain_bound(self, simpler: Scored, richer: Scored) -> float:
        """A lower confidence bound on the nats that `richer` saves.

        The noise is that of the total gain: each value's gain less what `richer` itself expects
        there, summed in batches. Evidence that is merely uneven along the record adds nothing.
        """
        a, b = self.trace(simpler), self.trace(richer)
        apart = a.innovations - b.innovations
        # Data more exact than the floor are expected to miss by less than the variance says.
        channels, squares = self.rows.scored_channels, b.innovations**2
        usual = np.bincount(channels, squares / b.variances) / np.bincount(channels).clip(1)
        expected = b.variances * np.minimum(usual, 1)[channels]
        surprise = (squares - expected) * (1 / a.variances - 1 / b.variances) / 2
        surprise += apart * b.innovations / a.variances
        edges = np.arange(0, len(surprise), round(math.sqrt(len(surprise))))
        noise = float(np.linalg.norm(np.add.reduceat(surprise, edges)))
        return simpler.total_nats - richer.total_nats - ONE_SIDED_95 * noise

    @staticmethod
    def warm_up() -> None:
        """Compile the kernels, or load them from disk, so that no budget is charged for it."""
        scales = Scales(1.0, 0.0, (0.0,), (1.0,), (1.0,), ((0.0, 1.0),))
        program = Program((Slot(Role.STILL),), (Term("sensor_noise", (0,)),))
        piece = Piece(0, np.arange(4.0), np.ones((4, 1)), np.zeros((4, 1)), np.empty((4, 0)))
        fit(
            filter_for(
                lower(Language(1, 0), program, scales), Rows(RowSelection(scales, (1.0,)), [piece])
            ),
            [{}],
        )
