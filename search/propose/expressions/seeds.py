"""First formulas, by regressing the target, or a function of it, on a few expressions."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from scipy.linalg.blas import dgemm

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.curve import Sample, finite
from discover.grammar.algebra.curves import CURVES, curve_form
from discover.grammar.algebra.form import (
    UNITY,
    Form,
    Product,
    call,
    monomial,
    number,
    raised,
    times,
    total,
)
from discover.grammar.expr import Expr
from discover.search.propose.expressions.dictionary import Dictionary
from discover.search.propose.expressions.rewrites import Edit
from discover.search.propose.subsets import Regression, Subset

_MOST_DEGREE = 4
_TERM_NATS = 6.0
_CURVE_STARTS = ((0.5, 2.0, 5.0), (0.2, 1.0, -8.0), (0.8, -2.0, 8.0), (0.97, 0.5, -3.0))
"""For a familiar curve: the quantile that gives its size and place, its power, and how many of its
widths span the data."""


def _solve(columns: Floats, response: Floats) -> list[float]:
    sizes = np.abs(columns).max(axis=1).clip(1e-300)
    table = np.nan_to_num(columns.T / sizes, posinf=0, neginf=0)
    found = np.linalg.lstsq(table, np.nan_to_num(response), rcond=1e-13)[0] / sizes
    return [float(value) for value in found]


def _subsets(
    columns: Floats, response: Floats, nats: Floats, names: Sequence[int], largest: int
) -> Iterator[Subset]:
    """The best two of each size."""
    ranked = Regression(columns, response, nats + _TERM_NATS, names, 1e-13).search(
        len(columns), largest=largest
    )
    for size in range(1, largest + 1):
        yield from itertools.islice((subset for subset in ranked if len(subset) == size), 2)


def _logarithms(sample: Sample) -> Iterator[tuple[Floats, Floats, Callable[[Product], Form]]]:
    """What may be the logarithm of a product, each row's weight, and the way back."""
    y = sample.target
    weights = np.abs(y) * sample.gain(y)
    yield (
        np.log(np.abs(y), where=y != 0, out=0 * y),
        weights / np.hypot(weights, np.quantile(weights, 0.7)),
        lambda term: total([term.scaled(math.copysign(1, np.median(y)))]),
    )
    if not sample.knee and np.abs(y).max() < 600 and np.ptp(y) > 1:
        yield y, sample.weights, lambda term: (call("log", (term,)),)


def power_laws(
    sample: Sample, positive: Sequence[int], dictionary: Dictionary | None = None
) -> Iterator[Edit]:
    """Free powers of the `positive` variables, times a few factors of the dictionary."""
    plain = np.vstack([np.ones(len(sample)), np.log(sample.columns[list(positive)])])

    def law(
        response: Floats, weights: Floats, back: Callable[[Product], Form], chosen: Subset = ()
    ) -> Form:
        rows = np.vstack([table[list(chosen)], plain]) if chosen else plain
        found, term = _solve(rows * weights, response * weights), UNITY
        for atom, weight in zip(chosen, found, strict=False):
            assert dictionary
            if (place := atom - len(dictionary.factors.nats)) >= 0:
                weight /= dictionary.terms.scales[place]
                part = call(
                    "exp", total([times(number(weight), raised(dictionary.terms.form(place)))])
                )
            else:
                sign, whole = dictionary.factors.scales[atom], round(2 * weight) / 2
                form = tuple(own.scaled(sign) for own in dictionary.factors.form(atom))
                near = whole and abs(weight - whole) < 0.2
                part = raised(form, whole if near else weight, not near)
            term = times(term, part)
        powers = monomial(zip(positive, found[len(chosen) + 1 :], strict=True), free=True)
        return back(times(term, powers).at(math.exp(found[len(chosen)]), True))

    if dictionary:
        both = (dictionary.factors, dictionary.terms)
        table, nats = np.vstack([a.values for a in both]), np.hstack([a.nats for a in both])
        names = [*both[0].families.tolist(), *(-1 - both[1].families).tolist()]
    for response, weights, back in _logarithms(sample):
        if not dictionary:
            yield partial(law, response, weights, back)
            continue
        basis = np.linalg.qr((plain * weights).T)[0]
        columns, left = table * weights, response * weights
        along = columns @ basis
        columns = dgemm(-1.0, basis, along.T, 1.0, columns.T, overwrite_c=True).T  # in place
        squares = np.einsum("ij,ij->i", columns, columns)
        columns[squares < 1e-14 * np.einsum("ij,ij->i", along, along)] = 0
        for chosen in _subsets(columns, left - basis @ (basis.T @ left), nats, names, 3):
            yield partial(law, response, weights, back, chosen)


def sums(
    sample: Sample, dictionary: Dictionary, power: float = 1.0, family: Sequence[int] = ()
) -> Iterator[Edit]:
    """Formulas for which the target, to this power, is a short sum.

    With a `family` of atoms that differ only in their constants, it is a sum of several of those.
    """
    atoms, y = dictionary.terms, sample.target
    own, sign = list(family or range(len(atoms.nats))), math.copysign(1, np.median(y))
    sign, weights = 1.0 if power == 1 else sign, sample.gain(y) * np.abs(y) ** (1 - power)
    response = np.nan_to_num((sign * y) ** power * weights, posinf=0, neginf=0)
    values = atoms.values[own] if family else atoms.values
    columns = sample.mapped(np.vstack([values, np.ones(sample.columns.shape[1])]))
    columns = finite(np.multiply(columns, weights, out=columns))

    def term(column: int, c: float) -> Product:
        if column == len(own):
            return number(c)
        return times(number(c / atoms.scales[own[column]]), raised(atoms.form(own[column])))

    def law(chosen: Subset) -> Form:
        terms = total(map(term, chosen, _solve(columns[list(chosen)], response)))
        return terms if power == 1 else total([raised(terms, 1 / power).scaled(sign)])

    names = [*(family or atoms.families.tolist()), -1]
    for chosen in _subsets(columns, response, np.append(atoms.nats[own], 0), names, 5):
        yield partial(law, chosen)


def series(sample: Sample, dictionary: Dictionary, variable: int) -> Iterator[Edit]:
    """Sums of like terms in one variable, such as peaks or decays."""
    atoms, x, families = dictionary.terms, (monomial([(variable, 1.0)]),), dict[int, list[int]]()
    for atom, (_, base, _, _) in enumerate(atoms.recipes):
        if base.form == x:
            families.setdefault(int(atoms.families[atom]), []).append(atom)
    for family in families.values():
        yield from sums(sample, dictionary, family=family) if len(family) > 1 else ()


def ratios(sample: Sample, variable: int) -> Iterator[Edit]:
    """Ratios of polynomials in one variable, from y Q(x) = P(x) reweighted by 1 / Q."""
    x, y = sample.columns[variable], sample.target

    def law(above: int, below: int) -> Form:
        powers, weights = x ** np.arange(_MOST_DEGREE + 1.0)[:, None], sample.gain(y)
        rows, found = np.vstack([powers[: above + 1], -y * powers[1 : below + 1]]), [0.0]
        for _ in range(4):
            found = _solve(rows * weights, y * weights)
            weights = sample.gain(y) / np.abs(1 + found[above + 1 :] @ powers[1 : below + 1])
        terms = [
            monomial([(variable, float(k))]) for k in (*range(above + 1), *range(1, below + 1))
        ]
        terms = [term.at(c, True) for term, c in zip(terms, found, strict=True)]
        upper, lower = total(terms[: above + 1]), total([UNITY, *terms[above + 1 :]])
        return total([times(raised(upper), raised(lower, -1.0))])

    for below in range(1, _MOST_DEGREE + 1):
        yield from (partial(law, above, below) for above in range(below - 1, min(below + 2, 5)))


def familiar(sample: Sample, variable: int) -> Iterator[Edit]:
    """Each of the familiar curves, alone and above a constant."""
    x, one = sample.columns[variable], number(1.0)

    def law(curve: Expr, values: Mapping[str, float], base: Form) -> Form:
        return total([*base, times(one, raised(curve_form(curve, variable, values)))])

    for quantile, power, widths in _CURVE_STARTS:
        size, place = np.quantile([np.abs(x), x], quantile, axis=1).tolist()
        values = {"K": size, "m": place, "n": power, "w": float(np.ptp(x)) / widths}
        yield from (partial(law, curve, values, base) for curve in CURVES for base in ((), (one,)))


def curves(sample: Sample, variable: int) -> Iterator[Edit]:
    """A power of one variable, and an exponential that falls and one that rises with it."""
    x, one = monomial([(variable, 1.0)]), number(1.0)
    yield lambda: (times(one, monomial([(variable, 1.0)], free=True)),)
    for sign in (-1, 1):
        rate = number(sign / max(float(sample.columns[variable].std()), 1e-300))
        yield partial(lambda z: total([one, times(one, call("exp", (z,)))]), times(rate, x))
