"""A transfer function taken apart into filter, curve, filter: a Wiener-Hammerstein model.

A curve hardly moves the poles and zeros of the best linear fit, but hides which side they are on.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from discover.evaluators.dataset import Floats
from discover.search.propose.experiment.transfer import Grid, Roots, Transfer, regress, respond

_GAIN = 0.7
"""The share of the linear fit's miss that a cascade may leave."""
_KNEES, _WIDTH = (-0.7, 0.0, 0.7), 0.2
"""In spreads of the column."""
_REFINED, _STEPS = 3, 50
_ORDERS = (4, 6)
"""Tried beside the best linear fit's, since a strong curve hides the faster poles."""


@dataclass(frozen=True, eq=False)
class Filter:
    poles: Roots
    numerator: Floats
    """From the highest power down."""

    def __call__(self, u: Floats) -> Floats:
        return float(self.numerator[0]) * respond(self.poles, np.roots(self.numerator) + 0j, u)


@dataclass(frozen=True, eq=False)
class Cascade:
    """In steps of the grid. The first filter's gain gives its response the column's spread."""

    filters: tuple[Filter, Filter]
    knee: float
    width: float
    turn: float
    offset: float
    misses: Floats

    @property
    def miss(self) -> float:
        return float(np.mean(self.misses**2))


def _fitted(
    u: Floats, y: Floats, first: Filter, second: Filter, knee: float, width: float
) -> Cascade:
    """With the best gains. The knee and its width are in spreads."""
    w, spread = first(u), float(np.nanstd(y))
    first, w = replace(first, numerator=first.numerator * spread / w.std()), w * spread / w.std()
    knee, width = float(w.mean()) + spread * knee, spread * width
    bend = width * np.logaddexp(0, (w - knee) / width)
    columns = np.array([np.ones(len(y)), second(w), second(bend)])
    offset, gain, turn = solution = regress(columns, y)
    filters = first, replace(second, numerator=gain * second.numerator)
    misses = np.nan_to_num((solution @ columns - y)[np.isfinite(y)], nan=spread).clip(-1e50, 1e50)
    return Cascade(filters, knee, width, turn / gain, offset, misses)


def _halves(roots: Roots) -> Iterator[tuple[Roots, Roots]]:
    """Every way to part the roots that keeps conjugates together."""
    groups = [[r, r.conjugate()][: 1 + bool(r.imag)] for r in roots if r.imag >= 0]
    for sides in itertools.product((False, True), repeat=len(groups)):
        pairs = list(zip(groups, sides, strict=True))
        a, b = ([r for g, own in pairs if own == side for r in g] for side in (False, True))
        yield np.array(a, complex), np.array(b, complex)


def _partings(fit: Transfer) -> Iterator[tuple[Filter, Filter]]:
    ways, damped = [*_halves(fit.poles)], -fit.poles.real / abs(fit.poles) * (fit.poles.imag != 0)
    if (pair := (damped == damped.max()) & (damped > 0)).any():
        real = -2 * abs(fit.poles[pair][0])  # a real pole on each side looks like a damped pair
        ways += [(np.append(a, real), np.append(b, real)) for a, b in _halves(fit.poles[~pair])]
    zeros = np.roots(fit.numerators[0, ::-1]).astype(complex)
    for poles, own in itertools.product(ways, _halves(zeros)):
        if all(len(a) > len(b) for a, b in zip(poles, own, strict=True)):
            first, second = map(Filter, poles, (np.atleast_1d(np.poly(z)).real for z in own))
            yield first, second


def _refined(u: Floats, y: Floats, filters: tuple[Filter, Filter], knee: float) -> Cascade:
    """All coefficients at their least miss. Poles may so leave the real axis, or come to it."""
    parts = [(np.log(np.poly(f.poles).real[1:]), f.numerator[1:]) for f in filters]
    edges = np.cumsum([len(own) for own in itertools.chain(*parts)])

    def at(numbers: Floats) -> Cascade:
        a, b, c, d, (place, width) = np.split(numbers.clip(-50, 50), edges)
        first, second = (
            Filter(np.roots([1, *np.exp(logs)]) + 0j, np.append(1, numerator))
            for logs, numerator in ((a, b), (c, d))
        )
        return _fitted(u, y, first, second, place, float(np.exp(width)))

    def misses(numbers: Floats) -> Floats:
        return at(numbers).misses

    start = np.concatenate([*itertools.chain(*parts), [knee, np.log(_WIDTH)]])
    return at(least_squares(misses, start, x_scale="jac", max_nfev=_STEPS).x)


def _parted(grid: Grid, fit: Transfer) -> Cascade | None:
    """None unless a curve clearly helps. The best parting of each pair of orders is refined."""
    y, u = grid.values[0], grid.late(fit.delays)[0][0]
    y = np.where(np.arange(len(y)) > len(y) // 10, y, np.nan)  # the start is not modelled here
    with np.errstate(all="ignore"):
        rough = [
            (_fitted(u, y, *filters, knee, _WIDTH).miss, filters, knee)
            for filters, knee in itertools.product(_partings(fit), _KNEES)
        ]
        rough.sort(key=lambda each: each[0], reverse=True)
        if not rough or rough[-1][0] > _GAIN * fit.miss:
            return None
        orders = {len(filters[0].poles): (miss, filters, knee) for miss, filters, knee in rough}
        best = sorted(orders.values(), key=lambda each: each[0])[:_REFINED]
        return min((_refined(u, y, *own[1:]) for own in best), key=lambda own: own.miss)


@lru_cache(4)
def cascade(grid: Grid, fits: tuple[Transfer, ...]) -> tuple[Transfer, Cascade] | None:
    """From the linear fits of rising order: the first whose cascade is about as good as any."""
    best = min(fits, key=lambda fit: fit.nats)
    tried = (
        fit for fit in fits if fit is best or (fit.order in _ORDERS and fit.order > best.order)
    )
    found = [(fit, own) for fit in tried if not fit.rectified and (own := _parted(grid, fit))]
    least = min((own.miss for _, own in found), default=0.0)
    return next((pair for pair in found if _GAIN * pair[1].miss < least), None)
