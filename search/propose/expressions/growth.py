"""Edits that the residuals ask for.

To first order, any edit at a place adds (the formula's slope by that place) × (an expression). One
matrix product therefore tests every expression of the dictionary at every place, each as if the
formula's constants were fitted again. Only the best few are then really fitted.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from discover.evaluators.dataset import Floats
from discover.evaluators.tables.least_squares import DEGREES
from discover.grammar.algebra.convert import form_of
from discover.grammar.algebra.form import (
    FREE,
    UNITY,
    Form,
    Product,
    call,
    number,
    product,
    raised,
    revalued,
    times,
    total,
    values_of,
)
from discover.grammar.expr import Expr
from discover.search.propose.expressions.dictionary import Atoms, Dictionary, Z, templates
from discover.search.propose.expressions.problem import Candidate, Problem
from discover.search.propose.expressions.rewrites import Edit, Place, places

_BENDS = templates("tanh(z); sin(z); 1-exp(-z); exp(z)-1; log(1+z); z/(1+z); atan(z); min(1, z)")
"""What a part may be the small-argument limit of."""
_AROUND = templates("exp(z); exp(-z); (1-z)**2; 1/(1+z); 1/(1+z**2); sqrt(1+z**2); 1+z; max(1, z)")
_LIMITS = {
    1: dict(zip(templates("exp(z); (exp(z)-1)/z; log(1+z)/z"), (1, 1 / 2, -1 / 2), strict=True)),
    2: dict(
        zip(
            templates("sin(z)/z; tanh(z)/z; cos(z); exp(z)+exp(-z)"),
            (-1 / 6, -1 / 3, -1 / 2, 1 / 2),
            strict=True,
        )
    ),
}
"""By n, functions that start as 1 + s z**n, each with its s."""
_AROUND_EXP = templates("exp(z)-1; 1+exp(z); exp(z)+exp(-z); 1+z")
_SWAPS = {
    "sin": ("cos", "tanh"),
    "cos": ("sin",),
    "tanh": ("atan", "sin"),
    "atan": ("tanh",),
    "abs": ("max",),
}
_MOST_SITES, _PICKS_A_SITE, _WAVE_BASES = 9, 3, 60


class Site(NamedTuple):
    place: Place
    slopes: Floats
    """Of the formula at each point: by a sum's value, or by the logarithm of a term's."""


class _Pick(NamedTuple):
    nats: float
    site: Site
    atoms: Atoms
    atom: int
    weight: float
    """The atom's coefficient, to first order."""
    modest: float
    """The share of that which changes the formula by no more than its residuals."""


@dataclass(frozen=True, eq=False)
class Growth:
    problem: Problem
    dictionary: Dictionary
    parent: Candidate
    random: np.random.Generator

    @cached_property
    def _probed(self) -> tuple[Floats, Floats, list[Site]]:
        """The formula's values, its slopes by its constants, and its sites."""
        parent, count = self.parent, len(self.parent.values)
        probes = [float(place.is_term) for place in places(parent.form)]
        curve = self.problem.probed(parent.form, len(probes))
        values, slopes = curve.slopes(parent.sample, [*parent.values, *probes])
        sites = list(map(Site, places(parent.form), slopes[count:]))
        for (terms, put, is_term, depth), own in sites[:]:
            if len(terms) > 1 and not is_term:  # the sum as one term
                whole = own * self.problem.values(terms, parent.sample)
                sites.append(Site(Place((raised(terms),), put, True, depth), whole))
        return values, slopes[:count], sites

    @cached_property
    def _noise(self) -> tuple[Floats, Floats]:
        """Each row's weight and its residual, in units of the noise."""
        sample = self.parent.sample
        predicted = sample.mapped(self._probed[0])
        residuals, gains = sample.residuals(predicted), sample.gain(predicted)
        z = residuals / self.parent.estimate.noise
        trust = 1 / np.sqrt(1 + sample.robust * z * z / DEGREES) / self.parent.estimate.noise
        return gains * trust, residuals * trust

    @property
    def residuals(self) -> Floats:
        return self._noise[1]

    def _basis(self, loose: Sequence[int]) -> Floats:
        """What the constants cannot explain, then an orthonormal basis of what they can.

        The powers of the `loose` variables count as constants, in every term.
        """
        sample, (_, slopes, sites) = self.parent.sample, self._probed
        logs = np.log(sample.columns[list(loose)])
        logs -= logs.mean(axis=1, keepdims=True)
        own = [
            site.slopes for site in sites if site.place.is_term and (loose or not site.place.depth)
        ]
        table = np.vstack([slopes, *own, *(each * logs for each in own)])
        table = np.nan_to_num(sample.mapped(table) * self._noise[0])
        table /= np.abs(table).max(axis=1, keepdims=True).clip(1e-300)
        spectrum, axes = np.linalg.eigh(table @ table.T)
        kept = spectrum > 1e-11 * spectrum[-1]
        basis = (axes[:, kept] / np.sqrt(spectrum[kept])).T @ table
        left = self.residuals - basis.T @ (basis @ self.residuals)
        return np.vstack([left, basis])

    def _scan(self, sites: Sequence[Site], atoms: Atoms, basis: Floats, rows: float) -> list[_Pick]:
        sample, weights, power = self.parent.sample, self._noise[0], basis[0] @ basis[0]
        if not sites or not len(atoms.values):
            return []
        slopes = np.array([site.slopes for site in sites])
        if sample.mapping is None:
            pulled, norms = basis * weights, (slopes * weights) ** 2 @ atoms.squares.T
        else:
            pulled = (sample.mapping.T @ (basis * weights).T).T
            norms = np.array([sample.mapped(atoms.values * g) ** 2 @ weights**2 for g in slopes])
        stacked = (slopes[:, None] * pulled).reshape(-1, slopes.shape[1])
        overlaps = (stacked @ atoms.values.T).reshape(len(sites), len(basis), -1)
        room = norms - np.einsum("spa,spa->sa", overlaps[:, 1:], overlaps[:, 1:])
        weight = np.where(room > 1e-9 * norms, overlaps[:, 0] / room, 0.0)
        left = np.nan_to_num(1 - weight * overlaps[:, 0] / power, nan=1.0).clip(1e-9)
        nats = rows / 2 * np.log(left) + 0.5 * atoms.nats
        nats += 0.5 * self.random.random(nats.shape[1])
        picks = []
        for s, site in enumerate(sites):
            best = np.argpartition(nats[s], min(20, len(atoms.nats) - 1))[:20]
            families = {atoms.families[a]: int(a) for a in best[np.argsort(-nats[s, best])]}
            for a in sorted(families.values(), key=nats[s].__getitem__)[:_PICKS_A_SITE]:
                if c := float(weight[s, a]):
                    modest = min(1.0, math.sqrt(power / norms[s, a]) / abs(c))
                    picks.append(_Pick(nats[s, a], site, atoms, a, c, modest))
        return picks

    def guided(self, rows: float, count: int, loose: Sequence[int] = ()) -> Iterator[Edit]:
        """The edits for the `count` best expressions, if the evidence were that of `rows` rows."""
        sites, basis = self._probed[2], self._basis(loose)
        if len(basis) > len(self.parent.sample) - 2:
            return
        sites = [sites[i] for i in self.random.permutation(len(sites))[:_MOST_SITES]]
        terms = [site for site in sites if site.place.is_term]
        added = self._scan(sites, self.dictionary.terms, basis, rows)
        powers = self._scan(terms, self.dictionary.factors, basis, rows)
        for picks, most in ((added, count), (powers, count // 2 + 1)):
            for pick in sorted(picks, key=lambda pick: pick.nats)[:most]:
                yield from self._powers(pick) if picks is powers else self._additions(pick)

    def _additions(self, pick: _Pick) -> Iterator[Edit]:
        site, atoms, atom = pick.site, pick.atoms, partial(pick.atoms.form, pick.atom)
        weight = pick.weight * pick.modest
        if not site.place.is_term:
            yield partial(self._add, site, atom, weight / atoms.scales[pick.atom])
            return
        weight = min(max(weight, -0.4), 0.4) / atoms.scales[pick.atom]
        yield lambda: self._times(site, raised(atom()))
        rarer = self.random.choice([0.5, -0.5, 2.0, -2.0], 2, replace=False).tolist()
        for power in (1.0, -1.0, 0.0, *rarer) if atoms.is_plain(pick.atom) else (1.0, -1.0):
            yield partial(self._modulate, site, atom, weight, power)

    def _powers(self, pick: _Pick) -> Iterator[Edit]:
        def edit(power: float, free: bool = False) -> Form:
            sign = pick.atoms.scales[pick.atom]
            atom = tuple(term.scaled(sign) for term in pick.atoms.form(pick.atom))
            return self._times(pick.site, raised(atom, power, free))

        size = abs(pick.weight)
        near = sorted(
            (0.5, 1.0, 2.0, 3.0, 4.0), key=lambda p: abs(math.log(p / size)) + (p > 2) / 4
        )
        yield from (partial(edit, math.copysign(p, pick.weight)) for p in near[:2])
        yield partial(edit, min(max(pick.weight, -3), 3), True)

    def _add(self, site: Site, atom: Edit, weight: float) -> Form:
        return site.place.put([*site.place.terms, times(number(weight), raised(atom()))])

    def _modulate(self, site: Site, atom: Edit, weight: float, power: float) -> Form:
        """Times (1 + c atom) to a power. The power 0 stands for exp(c atom)."""
        small = times(number(weight / (power or 1)), raised(atom()))
        factor = raised(total([UNITY, small]), power) if power else call("exp", total([small]))
        return site.place.put([times(site.place.terms[0].scaled(1, True), factor)])

    def _values(self, term: Product) -> Floats:
        return self.problem.values((term,), self.parent.sample)

    def _times(self, site: Site, factor: Product) -> Form:
        return self._replace(site, times(site.place.terms[0], factor))

    def _replace(self, site: Site, new: Product) -> Form:
        """With the coefficient that keeps the term near its old values where they matter."""
        gain = 1.0
        if site.place.depth:
            ratio = self._values(site.place.terms[0]) / self._values(new)
            sample, logs = self.parent.sample, np.log(np.abs(ratio))
            weights = (site.slopes * (self._noise[0] if sample.mapping is None else 1)) ** 2
            weights = np.where(np.isfinite(logs), weights, 0) / weights.sum()
            gain = math.exp(weights @ np.nan_to_num(logs))
            gain = math.copysign(gain, weights @ np.sign(np.nan_to_num(ratio)))
        return site.place.put([new.scaled(gain, True)])

    def waves(self, count: int) -> Iterator[Edit]:
        """Sines at the highest peaks of the residuals' spectrum along any short expression."""
        sample, bases = self.parent.sample, self.dictionary.bases[:_WAVE_BASES]
        outer = [site for site in self._probed[2] if not site.place.depth][-3:]
        left = self._basis(())[0] * self._noise[0]
        left = left if sample.mapping is None else sample.mapping.T @ left
        if not bases:
            return
        u = np.array([base.values for base in bases])
        low, span, cells = (
            u.min(axis=1),
            np.ptp(u, axis=1),
            2 ** math.ceil(math.log2(u.shape[1] + 1)),
        )
        where = np.rint((u - low[:, None]) / span[:, None] * (cells - 1)).astype(int)
        where += cells * np.arange(len(u))[:, None]
        found = []
        for site in outer:
            pulls = np.nan_to_num(left * site.slopes / np.linalg.norm(left * site.slopes))
            grid = np.bincount(where.ravel(), np.tile(pulls, len(u)), len(u) * cells)
            spectrum = np.fft.rfft(grid.reshape(len(u), cells), 4 * cells)[:, 2 : u.shape[1] * 2]
            for i, k in enumerate(np.abs(spectrum).argmax(axis=1).tolist()):
                height = abs(spectrum[i, k]) ** 2 - bases[i].nats
                omega = 2 * math.pi * (k + 2) * (cells - 1) / (4 * cells) / span[i]
                found.append((height, i, omega, np.angle(spectrum[i, k]) - omega * low[i], site))
        for _, i, omega, phase, site in sorted(found, key=lambda peak: -peak[0])[:count]:
            z = times(number(omega), raised(bases[i].form))
            sums = [
                ("cos", [z, number(math.remainder(phase, math.pi))]),
                ("cos", [z]),
                ("sin", [z]),
            ]
            for wave in (call(name, total(terms)) for name, terms in sums):
                if site.place.is_term:
                    yield partial(self._modulate, site, partial(total, [wave]), 0.05, 1.0)
                    yield partial(self._times, site, wave)
                else:
                    yield partial(self._add, site, partial(total, [wave]), 1.0)
            for name in ("sin", "cos") if site.place.is_term else ():
                yield partial(self._times, site, raised((call(name, total([z.scaled(0.5)])),), 2.0))

    def mutations(self) -> Iterator[Edit]:
        """Changes that are too large for a first order to judge."""
        for site in self._probed[2]:
            terms, put, is_term, _ = site.place
            if not is_term:
                if all(term.factors for term in terms):
                    yield partial(self._offset, site)
                continue
            if FREE in terms[0].shape:
                yield from (partial(self._split, site, way) for way in (0.7, 0.7, 0.1))
            if terms[0].factors:
                yield from (
                    partial(self._bend, site, UNITY, terms[0], b) for b in (*_BENDS, *_AROUND)
                )
                yield lambda put=put, t=terms[0]: put(  # type: ignore[misc]
                    [times(number(t.coefficient), raised((t.at(1.0),), 1.0, True))]
                )
            for j in range(len(terms[0].factors)):
                yield from self._factor_edits(site, j)

    def _split(self, site: Site, width: float) -> Form:
        """A term as two of its kind, with their inner constants moved apart."""
        half = (site.place.terms[0].scaled(0.5, True),)
        values = np.array(values_of(half))
        moves = width * self.random.standard_normal(len(values)) * (np.arange(len(values)) > 0)
        twins = ((values * np.exp(sign * moves)).tolist() for sign in (1, -1))
        return site.place.put(
            term for own in twins for term in revalued(half, ((value, True) for value in own))
        )

    def _offset(self, site: Site) -> Form:
        size = 0.01 * float(np.median(np.abs(self._values(site.place.terms[0]))))
        return site.place.put([*site.place.terms, number(size)])

    def _bend(
        self, site: Site, rest: Product, part: Product, shape: Expr, power: float = 1.0
    ) -> Form:
        if self.random.random() < 0.25:  # the limit may be that of a large argument
            part, power = raised((part,), -1.0), -power
        values = np.sort(self._values(part))
        typical = float(np.sort(np.abs(values))[int(self.random.uniform(0.3, 1) * len(values))])
        sign = math.copysign(1, values[len(values) // 2])
        z = total([part.scaled(sign / typical, True)])
        return self._replace(site, times(rest, raised(form_of(shape, {Z: z}, {}), power)))

    def _factor_edits(self, site: Site, place: int) -> Iterator[Edit]:
        (term,) = site.place.terms
        factor, rest = term.factors[place], term.without(place)
        base, p = product(1.0, False, [factor.to(1.0)]), factor.power

        def swap(new: Form, power: float = p, free: bool = factor.free) -> Form:
            return self._replace(site, times(rest, raised(new, power, free)))

        def shift(quantile: float) -> Form:
            u = self._values(base)
            away = float(u.min() - np.ptp(u) * math.exp(-8 * quantile) if quantile < 0.5 else 0)
            return swap(total([base, number(-away or -float(np.quantile(u, 2 * quantile - 1)))]))

        def limit(small: Product, order: int, shape: Expr, power: float) -> Form:
            slope = _LIMITS[order][shape]
            power *= math.copysign(1, small.coefficient * slope) if order == 2 else 1
            z = total([raised((small.scaled(1 / (power * slope), True),), 1 / order)])
            return swap(form_of(shape, {Z: z}, {}), power, False)

        def algebraic(u: Product, order: float, power: float) -> Form:
            u = raised((u.at(1.0),), order)
            size = self.random.choice([0.3, -0.3]) / np.abs(self._values(u)).max()
            return swap(total([UNITY, u.scaled(float(size), True)]), power, False)

        yield partial(self._replace, site, rest)
        for order, power in itertools.product((1.0, 2.0), (1.0, -1.0, 0.5, -0.5)):
            if factor.inner and factor.inner[-1].factors:
                yield partial(algebraic, factor.inner[-1], order, power)
        first, *others = factor.inner or (UNITY,)
        if (factor.name == "exp" and not others) or (not factor.name and len(others) == 1):
            small = times(others[0], raised((first,), -1.0)).scaled(p) if others else first
            for order, shapes in _LIMITS.items() if not (others and first.factors) else ():
                for shape in shapes:
                    yield from (
                        partial(limit, small, order, shape, q) for q in (1.0, order * 3 - 4.0)
                    )
        if factor.name == "exp":
            for shape in _AROUND_EXP:
                for sign in (1, -1):
                    z = tuple(each.scaled(sign) for each in factor.inner)
                    yield lambda s=shape, z=z, n=sign: swap(form_of(s, {Z: z}, {}), n)  # type: ignore[misc]
            return
        powers = {round(p) + 1, round(p) - 1, -p, 2 * p, p / 2} if not factor.free else {round(p)}
        yield from (
            partial(swap, (base,), float(power), False) for power in sorted(powers) if power
        )
        yield partial(swap, (base,), p, True)
        for name in _SWAPS.get(factor.name, ()):
            yield lambda name=name: swap((call(name, factor.inner),))  # type: ignore[misc]
        if factor.name and factor.inner:
            yield partial(swap, factor.inner)
        if factor.name:
            yield lambda: swap(total([base, number(1e-3 * np.abs(self._values(base)).min())]))
            yield from (partial(shift, quantile) for quantile in self.random.random(2).tolist())
        if not factor.inner and len(term.factors) > 1:
            shape = _BENDS[self.random.integers(len(_BENDS))]
            yield partial(self._bend, site, rest, base, shape, p)
