"""What a reader works out from a law: periods, time constants, gains and fixed points."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from discover.evaluators.dataset import Floats
from discover.grammar.constants import Support
from discover.present.fitted import FittedLaw
from discover.present.landmarks import landmarks
from discover.present.linear import Linearisation, Steady, steady_of
from discover.present.printing import measured
from discover.present.schemes import dispersion, reactions, transfer

_STEP, _FORMULA_STEP = 1e-2, 1e-5
"""Of a finite difference, in standard errors. The factor of an exponential needs the smaller."""
_SPANS = {"years": 31_557_600, "days": 86_400, "h": 3_600}
"""Dates are read as seconds, which nobody counts a season in."""
_MOST_POINTS, _MOST_MODES, _MOST_CONSTANTS = 5, 6, 60


@dataclass(frozen=True)
class Quantity:
    name: str
    value: float
    stderr: float
    """From the constants' errors and, once the alarms have run, their correlations."""
    unit: str = ""

    def __str__(self) -> str:
        spans = (f" ({self.value / s:.3g} {u})" for u, s in _SPANS.items() if self.value >= 2 * s)
        familiar = next(spans, "") * (self.unit == "s")
        return f"{self.name} = {measured(self)} {self.unit}".rstrip() + familiar


@dataclass(frozen=True)
class FixedPoint:
    columns: tuple[Quantity, ...]
    stability: str
    """stable, unstable, a saddle or neutral."""

    def __str__(self) -> str:
        return ", ".join(f"{q.name} = {measured(q) if q.value else 0}" for q in self.columns)


@dataclass(frozen=True)
class Derived:
    quantities: tuple[Quantity, ...] = ()
    near: str = ""
    """Where a law that is not linear was linearised for them."""
    fixed_points: tuple[FixedPoint, ...] = ()
    reactions: tuple[str, ...] = ()
    dispersion: str = ""
    transfer: str = ""

    def sentences(self) -> list[str]:
        """Those that say the most come first."""
        quantities = "; ".join(map(str, self.quantities))
        points = "; ".join(f"{point} ({point.stability})" for point in self.fixed_points)
        found = {
            f"Near {self.near}" if self.near else "Derived": quantities,
            "Transfer function": self.transfer,
            "Reactions": "; ".join(self.reactions),
            "Fixed point" + "s" * (len(self.fixed_points) > 1): points,
            "Dispersion": self.dispersion,
        }
        return [f"{title}: {text}" for title, text in found.items() if text]

    def to_json(self) -> dict[str, Any]:
        def finite(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {
                key: None if key == "stderr" and not math.isfinite(value) else
                list(value) if isinstance(value, tuple) else value
                for key, value in pairs
            }  # fmt: skip

        return asdict(self, dict_factory=finite)


def steady(law: FittedLaw) -> Steady:
    return steady_of(law.scored, law.result.outcome.protocol.scales)


def _covariance(law: FittedLaw) -> Floats:
    """Of the constants, in their standard errors."""
    review, scored = law.result.review, law.scored
    own = review and scored.program == law.result.outcome.ladder[-1].scored.program
    count = len(scored.equations.constants)
    return (
        np.array(review.correlations) if review and own and review.correlations else np.eye(count)
    )


def _propagated(
    law: FittedLaw,
    found: Sequence[Quantity],
    at: Callable[[Mapping[str, float]], Sequence[Quantity]],
) -> tuple[Quantity, ...]:
    """With their errors. `at` gives them for other values of the constants."""
    values, step = law.scored.fit.values, _FORMULA_STEP if law.family == "formula" else _STEP
    pairs = list(zip(law.scored.equations.constants, law.parameters, strict=True))
    slopes = np.zeros((len(found), len(pairs)))
    for place, (constant, parameter) in enumerate(pairs if found else ()):
        if constant.domain is Support.NOISE or not parameter.stderr:
            continue
        nudged = {**values, constant.key: parameter.value + step * parameter.stderr}
        others = {q.name: q.value for q in (at(nudged) if math.isfinite(parameter.stderr) else ())}
        slopes[:, place] = [(others.get(q.name, math.inf) - q.value) / step for q in found]
    errors = np.sqrt(np.abs(np.sum(slopes @ _covariance(law) * slopes, axis=1)))
    errors[np.isnan(errors)] = math.inf
    return tuple(replace(q, stderr=float(e)) for q, e in zip(found, errors, strict=True))


def _with_errors(
    law: FittedLaw, near: Linearisation, of: Callable[[Linearisation], Sequence[Quantity]]
) -> tuple[Quantity, ...]:
    def at(values: Mapping[str, float]) -> Sequence[Quantity]:
        return of(moved) if (moved := steady(law).moved(values, near)) else ()

    return _propagated(law, of(near), at)


def _of_formula(law: FittedLaw) -> tuple[Quantity, ...]:
    def at(values: Mapping[str, float]) -> Sequence[Quantity]:
        return [Quantity(name, value, 0, unit) for name, value, unit in landmarks(law, values)]

    return _propagated(law, at(law.scored.fit.values), at)


def _time_unit(law: FittedLaw) -> str:
    return time.unit if (time := law.result.dataset.time) else ""


def _modes(law: FittedLaw, near: Linearisation, driven: bool) -> Iterator[Quantity]:
    swings = [pole for pole in near.poles if pole.imag > 0][:_MOST_MODES]
    rates = [float(pole.real) for pole in near.poles if pole and not pole.imag][:_MOST_MODES]
    unit = _time_unit(law)
    for number, pole in enumerate(swings, 1):
        tag, ratio = f" {number}" * (len(swings) > 1), float(-pole.real / abs(pole))
        yield Quantity(f"period{tag}", 2 * math.pi / float(pole.imag), 0, unit)
        if ratio:
            yield Quantity(f"damping ratio{tag}", ratio, 0)
        if 0 < ratio < 0.5:
            yield Quantity(f"Q{tag}", 1 / (2 * ratio), 0)
    for number, rate in enumerate(rates, 1):
        tag = f" {number}" * (len(rates) > 1)
        if rate > 0:
            yield Quantity(f"doubling time{tag}", math.log(2) / rate, 0, unit)
        else:
            yield Quantity(f"time constant{tag}", -1 / rate, 0, unit)
    if rates and not (swings or driven) and max(rates) < 0:
        name = "slowest " * (len(rates) > 1) + "half-life"
        yield Quantity(name, -math.log(2) / rates[0], 0, unit)


def _gains(law: FittedLaw, near: Linearisation) -> Iterator[Quantity]:
    """What a unit of each input adds to each column, once it has settled."""
    dataset = law.result.dataset
    if near.stability != "stable":
        return
    gains = near.d - near.c @ np.linalg.solve(near.a, near.b)
    several = len(dataset.observed) * len(dataset.inputs) > 1
    for y, row, spread in zip(
        dataset.observed, gains, law.result.outcome.protocol.scales.spreads, strict=False
    ):
        for j, (u, gain) in enumerate(zip(dataset.inputs, row, strict=False)):
            size = max(
                abs(each[1 + len(gains) + j]) for each in law.result.outcome.protocol.scales.rows
            )
            dosed = law.scored.equations.dynamics.between[j] == "impulse"
            if abs(gain) * size > 1e-9 * spread and not dosed:
                name = "gain" + f" from {u.symbol} to {y.symbol}" * several
                yield Quantity(name, float(gain), 0, f"{y.unit}/{u.unit}" * bool(y.unit and u.unit))


def _delays(law: FittedLaw, near: Linearisation) -> Iterator[Quantity]:
    for lag, time in zip(law.scored.equations.dynamics.lags, near.delays, strict=True):
        name = "dead time" if lag.signal.is_input else "delay"
        name += f" of {law.notation.variable(lag.signal)}" * (len(near.delays) > 1)
        yield Quantity(name, time, 0, _time_unit(law))


def _columns(law: FittedLaw, near: Linearisation) -> list[Quantity]:
    equations, pairs = (
        law.scored.equations,
        zip(law.result.dataset.observed, near.readings, strict=True),
    )
    return [
        Quantity(channel.symbol, float(value), 0, channel.unit)
        for index, (channel, value) in enumerate(pairs)
        if equations.own.get(index) not in equations.velocities
    ]


def _reachable(held: Steady) -> list[Linearisation]:
    """The fixed points, but for negative amounts, which one at zero cuts off from the data."""
    points, count = held.fixed_points, len(held.scales.spreads)
    if held.equations.velocities or not points:
        return points
    walled = np.any([point.readings == 0 for point in points], axis=0)
    walled &= np.min(held.scales.rows, axis=0)[1 : 1 + count] >= 0
    return [point for point in points if not (point.readings[walled] < 0).any()]


def _lyapunov_time(law: FittedLaw) -> Iterator[Quantity]:
    review, selected = law.result.review, law.result.outcome.ladder[-1].scored
    if review and review.lyapunov and law.scored.program == selected.program:
        exponent, error = review.lyapunov
        yield Quantity("Lyapunov time", 1 / exponent, error / exponent**2, _time_unit(law))


@np.errstate(all="ignore")
def derived(law: FittedLaw) -> Derived:
    """A law with charts has no one linearisation, and a running coupling states its own."""
    equations = law.scored.equations
    if law.family == "formula":
        return Derived(_of_formula(law))
    if not law.dynamic or law.family in ("atlas", "scale-flow"):
        return Derived(dispersion=dispersion(law))
    if len(equations.constants) > _MOST_CONSTANTS:
        return Derived(reactions=reactions(law))
    held, quantities, where, ratio = steady(law), tuple(_lyapunov_time(law)), "", ""

    # A delayed state has endlessly many modes, which no Jacobian gives.
    remembers = any(not lag.signal.is_input for lag in equations.dynamics.lags)

    def response(near: Linearisation) -> list[Quantity]:
        gains = list(_gains(law, near))
        modes = [] if remembers else [*gains[:_MOST_MODES], *_modes(law, near, bool(gains))]
        return [*modes, *_delays(law, near)]

    if not quantities and (near := held.operating):
        quantities = _with_errors(law, near, response)
        where = ", ".join(f"{q.name} = {q.value:.4g}" for q in _columns(law, near))
        ratio = "" if remembers else transfer(law, near)
    points = _reachable(held)[:_MOST_POINTS]
    plain = len(points) == 1 and points[0] is held.operating
    if remembers or held.linear or (plain and equations.velocities) or law.result.dataset.inputs:
        points = []
    fixed = [
        FixedPoint(_with_errors(law, p, lambda n: _columns(law, n)), p.stability) for p in points
    ]
    where *= not (held.proportional if law.result.dataset.inputs else held.linear) and not remembers
    return Derived(quantities, where, tuple(fixed), reactions(law), transfer=ratio)
