"""The short expressions that an edit may bring in, with their values at the points.

Each is a template of one argument z. Its constants lie on a coarse grid, from which a fit starts.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from discover.evaluators.dataset import Floats, Ints
from discover.grammar.algebra.code import POWER_NATS, UNIT_NATS, Code
from discover.grammar.algebra.convert import form_of
from discover.grammar.algebra.form import Form, call, monomial, number, raised, times, total
from discover.grammar.expr import Expr, evaluate
from discover.grammar.parse import parse

Z = Expr("named", label="z")
_POWERS, _LONE_POWERS = (1.0, -1.0, 2.0, -2.0), (3.0, 0.5, -0.5, -3.0, 4.0)
_MONOMIALS, _WITH_UNITS = 700, 12_000
_FULL_POINTS = 500
"""With more points than this, the dictionary shrinks in proportion."""


def templates(texts: str) -> list[Expr]:
    return [parse(text, lambda _: Z) for text in texts.split(";")]


class Base(NamedTuple):
    """What a template's argument is made from."""

    form: Form
    values: Floats
    nats: float


Settings = Callable[[Floats], Sequence[tuple[float, float]]]
"""From a base's values u, the pairs (k, b) for z = k u + b."""


def _as_is(u: Floats) -> list[tuple[float, float]]:
    return [(1.0, 0.0)]


def _scaled(u: Floats) -> list[tuple[float, float]]:
    """z is 1 somewhere in or near the data, or changes by a few across them."""
    sizes = np.sort(np.abs(u[u != 0]))
    marks = sizes[(np.array([0.03, 0.2, 0.5, 0.8, 0.97]) * len(sizes)).astype(int)]
    steps = np.log([marks[0] / 3, *marks, 3 * marks[-1], u.std(), u.std() / 3, u.std() / 9])
    return [(math.exp(-0.8 * step), 0.0) for step in np.unique(np.round(steps / 0.8))]


def _located(u: Floats) -> list[tuple[float, float]]:
    """Each width at as many places as it takes to cover the data."""
    return [
        (count / np.ptp(u), -centre * count / np.ptp(u))
        for count in (3, 7, 16, 32)
        for centre in np.quantile(u, (np.arange(count) + 0.5) / count)
    ]


class _Kind(NamedTuple):
    templates: str
    settings: Settings
    bases: int
    """How many of the cheapest it is applied to. Zero for the variables and their logarithms."""


_TERMS = (
    _Kind("z", _as_is, _MONOMIALS),
    _Kind("sin(z); cos(z); log(z); exp(-z)", _as_is, 90),
    _Kind("sin(z)**2; sin(2*z); sin(z/2); cos(z/2); 1/(1+z); 1/(1-z); tanh(z)", _as_is, 24),
    _Kind("exp(-z); exp(z); 1/(1+z); 1/(1-z); tanh(z); log(1+z); log(1-exp(-z))", _scaled, 14),
    _Kind("exp(-z**2); 1/(1+z**2); 1/(1+exp(z)); atan(z); abs(z); max(0, z)", _located, 0),
)
_FACTORS = (
    _Kind("1+z; 1-z", _as_is, 300),
    _Kind("z; sin(z); cos(z); sin(z/2); log(z); exp(z)-1; exp(z)+exp(-z); tanh(z)", _as_is, 90),
    _Kind("1+z; 1-z; 1-exp(-z); 1+exp(z); tanh(z); log(1+z)", _scaled, 14),
    _Kind("1+z**2; 1+exp(z); 1+exp(-z)", _located, 0),
)


@dataclass(frozen=True, eq=False)
class Atoms:
    values: Floats
    """(atom, point), each scaled to a largest size of 1."""
    scales: Floats
    """What they were divided by. For logarithms, the sign of what they were taken of."""
    nats: Floats
    families: Ints
    """Atoms that differ only in their constants share a number."""
    recipes: Sequence[tuple[Expr, Base, float, float]]

    @cached_property
    def squares(self) -> Floats:
        return self.values**2

    def is_plain(self, atom: int) -> bool:
        return self.recipes[atom][0] == Z

    def form(self, atom: int) -> Form:
        shape, base, k, b = self.recipes[atom]
        z = base.form
        if (k, b) != (1, 0):
            z = total([times(number(k), raised(z)), *[number(b)] * bool(b)])
        return form_of(shape, {Z: z}, {})


class Dictionary:
    def __init__(self, columns: Floats, focus: Sequence[int], code: Code) -> None:
        """Only the variables in `focus` are combined."""
        self._columns, self._focus, self._code = columns, focus, code
        self._share = min(1.0, _FULL_POINTS / columns.shape[1])

    def _base(self, powers: Sequence[tuple[int, float]]) -> Base:
        values = math.prod((self._columns[j] ** power for j, power in powers), start=np.ones(1))
        term = monomial(powers)
        return Base((term,), values, self._code.shape_nats(term))

    def _exponents(self) -> Iterator[list[tuple[int, float]]]:
        """Of the cheapest monomials. With units, those that fit them come first."""
        count, code = len(self._columns), self._code
        lone = [(j, p) for j in range(count) for p in (*_POWERS, *_LONE_POWERS)]
        yield from ([(j, p)] for j, p in lone if j in self._focus or abs(p) == 1)
        table, nats = np.zeros((1, 0)), np.zeros(1)
        options = np.array([0.0, *_POWERS])
        costs = np.array([0.0, *(0.6 + POWER_NATS[power] for power in _POWERS)])
        for _ in self._focus:
            nats = (nats[:, None] + costs).ravel()
            kept = np.argsort(nats, kind="stable")[
                : _WITH_UNITS if code.complete else 2 * _MONOMIALS
            ]
            table, nats = np.column_stack([table[kept // 5], options[kept % 5]]), nats[kept]
        if code.complete and code.units is not None:
            units = table @ code.units[list(self._focus)]
            nats = nats + UNIT_NATS * (units.any(axis=1) & (units != code.units[-1]).any(axis=1))
        order = np.argsort(nats, kind="stable")
        for row in table[order[(table[order] != 0).sum(axis=1) > 1][:_MONOMIALS]].tolist():
            yield [(j, power) for j, power in zip(self._focus, row, strict=True) if power]

    def _differences(self) -> Iterator[Base]:
        units = self._code.units
        for (i, j), sign in itertools.product(itertools.combinations(self._focus, 2), (-1, 1)):
            if units is None or (units[i] == units[j]).all():
                a, b = self._base([(i, 1.0)]), self._base([(j, 1.0)])
                pair = total([a.form[0], b.form[0].scaled(sign)])
                gap = Base(
                    pair, a.values + sign * b.values, a.nats + b.nats - 0.5 + 1.5 * (sign > 0)
                )
                yield gap
                yield Base((raised(pair, 2.0),), gap.values**2, gap.nats + 3)
                for k, power in itertools.product(self._focus, (1.0, -1.0)) if sign < 0 else ():
                    if k not in (i, j):
                        other = self._base([(k, power)])
                        term = times(raised(pair), other.form[0])
                        yield Base((term,), gap.values * other.values, gap.nats + other.nats)

    @cached_property
    def bases(self) -> list[Base]:
        """Monomials and differences, the cheapest first."""
        found, code = list[Base](), self._code
        for base in (*map(self._base, self._exponents()), *self._differences()):
            if 0 < base.values.std() < math.inf:
                carries = code.complete and any(code.unit(base.form[0]))
                found.append(base._replace(nats=base.nats + UNIT_NATS / 2 * carries))
        return sorted(found, key=lambda base: base.nats)

    def _lone(self) -> Iterator[Base]:
        for base in (self._base([(j, 1.0)]) for j in self._focus):
            low, high = base.values.min(), base.values.max()
            if low < high:
                yield base
            if low > 0 and high > 20 * low:
                yield Base((call("log", base.form),), np.log(base.values), base.nats + 2)

    def _atoms(self, kinds: Sequence[_Kind], logarithmic: bool) -> Atoms:
        tables, nats, families, recipes = [], list[float](), list[int](), []
        family, x = itertools.count(), (monomial([(0, 1.0)]),)
        for kind in kinds:
            count = max(round(kind.bases * self._share), 2 * len(self._focus))
            bases = self.bases[:count] if kind.bases else list(self._lone())
            stride = 1 if kind.bases else math.ceil(len(bases) / 4 / self._share**0.5)
            grid = [
                (i, *pair)
                for i, b in enumerate(bases)
                for pair in kind.settings(b.values)[::stride]
            ]
            z = np.array([k * bases[i].values + b for i, k, b in grid])
            fitted = (_as_is, _scaled, _located).index(kind.settings)
            for shape in templates(kind.templates):
                own = self._code.nats(form_of(shape, {Z: x}, {})) - self._code.nats(x)
                own += fitted * 2 * self._code.constant_nats
                numbers = [next(family) for _ in bases]
                tables.append(evaluate(shape, {Z: z}).reshape(len(grid), self._columns.shape[1]))
                nats += [own + bases[i].nats for i, _, _ in grid]
                families += [numbers[i] for i, _, _ in grid]
                recipes += [(shape, bases[i], k, b) for i, k, b in grid]
        values = np.vstack(tables)
        if logarithmic:
            scales = np.where(values.max(axis=1) < 0, -1.0, 1.0)
            np.log(np.abs(values, out=values), out=values)
            values -= values.mean(axis=1, keepdims=True)
        else:
            scales = np.maximum(values.max(axis=1), -values.min(axis=1))
            values /= scales[:, None]
        kept = np.flatnonzero(np.isfinite(values.sum(axis=1)) & (np.ptp(values, axis=1) > 1e-9))
        return Atoms(
            values[kept], scales[kept], np.array(nats)[kept], np.array(families, dtype=int)[kept],
            [recipes[i] for i in kept],
        )  # fmt: skip

    @cached_property
    def terms(self) -> Atoms:
        """What may be added."""
        return self._atoms(_TERMS, logarithmic=False)

    @cached_property
    def factors(self) -> Atoms:
        """What may multiply, to some power. The values are centred logarithms, and not scaled."""
        return self._atoms(_FACTORS, logarithmic=True)
