"""Edits that need no data: the places in a form, plainer forms, and other spellings of one."""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from discover.grammar.algebra.code import Code
from discover.grammar.algebra.form import (
    FREE,
    UNITY,
    Form,
    Product,
    call,
    monomial,
    number,
    product,
    raised,
    refilled,
    text,
    times,
    total,
    variables,
    variables_in,
)

_PRECISION_NATS = 10.0
"""Roughly what the digits of a free constant cost."""
Put = Callable[[Iterable[Product]], Form]
Edit = Callable[[], Form]
"""Edits are listed cheaply, and only some are made. Making one may raise, as any form may."""


class Place(NamedTuple):
    """A sum, or one term of it. `put` gives the whole form with other terms in their stead."""

    terms: Form
    put: Put
    is_term: bool
    depth: int


def made(edits: Iterable[Edit]) -> Iterator[Form]:
    for edit in edits:
        with contextlib.suppress(ArithmeticError, ValueError):
            if form := edit():
                yield form


def _between(put: Put, others: Form, new: Iterable[Product]) -> Form:
    return put([*others, *new])


def _inside(put: Put, term: Product, place: int, new: Iterable[Product]) -> Form:
    return put([times(term.without(place), refilled(term.factors[place], total(new)))])


def places(form: Form, put: Put = total, depth: int = 0) -> Iterator[Place]:
    """Each after all inside it, as the probes of a `Writer` are."""
    for i, term in enumerate(form):
        own = partial(_between, put, form[:i] + form[i + 1 :])
        for j, factor in enumerate(term.factors):
            if factor.inner:
                yield from places(factor.inner, partial(_inside, own, term, j), depth + 1)
        yield Place((term,), own, True, depth)
    yield Place(form, put, False, depth)


def _each_term(form: Form, change: Callable[[Product], Product]) -> Form:
    terms = []
    for term in form:
        whole = product(term.coefficient, term.free, (f for f in term.factors if not f.inner))
        for factor in (factor for factor in term.factors if factor.inner):
            whole = times(whole, refilled(factor, _each_term(factor.inner, change)))
        terms.append(change(whole))
    return total(terms)


def thawed(form: Form) -> Form:
    """With every coefficient free that can be."""
    return _each_term(form, lambda term: term.scaled(1.0, True))


def relaxed(form: Form, variables: Collection[int]) -> Form:
    """Thawed, and with a free power of each of these variables in each term with a coefficient."""
    loose = monomial(((j, 0.0) for j in variables), free=True)

    def relax(terms: Form, name: str) -> Form:
        found = []
        for term in terms:
            factors = (
                factor if not factor.inner
                else refilled(factor, relax(factor.inner, factor.name)).factors[0]
                for factor in term.factors
            )  # fmt: skip
            own = product(term.coefficient, term.free, factors)
            found.append(times(own, loose) if term.free and (term.factors or not name) else own)
        return total(found)

    return relax(thawed(form), "")


def deletions(form: Form) -> Iterator[Edit]:
    for place in places(form):
        for i in range(len(place.terms)) if len(place.terms) > 1 else ():
            yield partial(place.put, place.terms[:i] + place.terms[i + 1 :])


def _with_factor(put: Put, term: Product, place: int, base: Form, power: float) -> Form:
    return put([times(term.without(place).scaled(1.0, True), raised(base, power))])


def trimmings(form: Form) -> Iterator[Edit]:
    """Without what may do nothing on the data: a factor, a threshold that is never reached, or the
    power of a column of 0 and 1."""
    for terms, put, is_term, _ in places(form):
        for place, factor in enumerate(terms[0].factors) if is_term else ():
            swap = partial(_with_factor, put, terms[0], place)
            yield partial(swap, (UNITY,), 1.0)
            if factor.name in ("abs", "max"):
                yield partial(swap, factor.inner, factor.power)
            elif not factor.inner and factor.power > 0 and factor.power != 1:
                yield partial(swap, (product(1.0, False, [factor.to(1.0)]),), 1.0)


def _blind_to(terms: Form, variable: int) -> Form:
    """Without the variable, and without any function or bracket that it alone is in."""

    def blind(term: Product) -> Product:
        kept = (f for f in term.factors if variables_in(f.base) != {variable})
        return product(term.coefficient, True, kept)

    return _each_term(terms, blind)


def ruins(form: Form) -> Iterator[Edit]:
    """Without one term, or with one term that has lost a variable or one of its larger factors."""
    yield from deletions(form)
    for terms, put, is_term, _ in places(form):
        for variable in sorted(variables(terms)) if is_term else ():
            yield partial(lambda put, terms, j: put(_blind_to(terms, j)), put, terms, variable)
        for place, factor in enumerate(terms[0].factors) if is_term else ():
            if factor.inner:
                yield partial(put, [terms[0].without(place).scaled(1.0, True)])


def _into_exponent(put: Put, term: Product) -> Form:
    inner = next(factor.inner for factor in term.factors if factor.name == "exp")
    rest = product(
        math.copysign(1, term.coefficient), False, (f for f in term.factors if f.name != "exp")
    )
    return put([times(rest, call("exp", total([*inner, number(math.log(abs(term.coefficient)))])))])


def exponents(form: Form) -> Iterator[Edit]:
    """With c exp(u) as exp(u + log c), so that an edit can act on the two together."""
    for terms, put, is_term, depth in places(form):
        if is_term and depth and terms[0].free and any(f.name == "exp" for f in terms[0].factors):
            yield partial(_into_exponent, put, terms[0])


def _squared(put: Put, terms: Form, linear: Product, square: Product) -> Form:
    """a x + b x² as b (x + K)² and a constant."""
    shift = linear.coefficient / square.coefficient / 2
    whole = raised(total([linear.at(1.0), number(shift)]), 2.0).scaled(square.coefficient, True)
    rest = [term for term in terms if term not in (linear, square)]
    return put([*rest, whole, number(-square.coefficient * shift**2)])


def _over(term: Product, divisor: Product) -> Product:
    return times(term, raised((divisor,), -1.0))


def _shared(terms: Form) -> Product:
    """The factors that all have, each to the power that is nearest to zero."""
    common = []
    for factor in terms[0].factors:
        powers = [f.power for t in terms for f in t.factors if f.base == factor.base and not f.free]
        if len(powers) == len(terms) and FREE not in factor.base and min(powers) * max(powers) > 0:
            common.append(factor.to(min(powers, key=abs)))
    return product(1.0, False, common)


def _gathered(put: Put, terms: Form, common: Product, rest: Form = ()) -> Form:
    """With the common part outside a bracket. Coefficients that are then nearly ±1 become so."""
    inner = [_over(term, common) for term in terms]
    exact = [t.at(round(t.coefficient)) if abs(abs(t.coefficient) - 1) < 0.05 else t for t in inner]
    return put([*rest, times(common, raised(total(exact)))])


def _multiplied_out(put: Put, term: Product, place: int) -> Form:
    bracket, terms = term.factors[place], [term.without(place)]
    for _ in range(int(bracket.power)):
        terms = [times(a, b) for a in terms for b in bracket.inner]
    return put(terms)


def _moved_in(put: Put, term: Product, place: int, part: Product) -> Form:
    """With the bracket multiplied by `part`, and the rest of the term making up for it."""
    bracket = term.factors[place]
    inner = total(times(own, part) for own in bracket.inner)
    outer = times(term.without(place), raised((part,), -bracket.power, bracket.free))
    return put([times(outer, raised(inner, bracket.power, bracket.free))])


def _without_phase(put: Put, term: Product, place: int) -> Form:
    """A sine or cosine with its phase at the nearest quarter turn."""
    wave = term.factors[place]
    quarters = round(wave.inner[0].coefficient / (math.pi / 2)) + (wave.name == "cos")
    plain = call(("sin", "cos")[quarters % 2], wave.inner[1:]).scaled(1 - (quarters & 2))
    return put([times(term.without(place), raised((plain,), wave.power, wave.free))])


def _halved(put: Put, terms: Form, plain: Product, term: Product, place: int) -> Form:
    """a ∓ a cos u as 2a sin²(u/2) or 2a cos²(u/2), which keeps its digits near its zeros."""
    half = total(own.scaled(0.5) for own in term.factors[place].inner)
    wave = call("sin" if plain.coefficient * term.coefficient < 0 else "cos", half)
    rest = [own for own in terms if own not in (plain, term)]
    return put([*rest, times(plain.scaled(2.0), raised((wave,), 2.0))])


def _half_angles(put: Put, terms: Form) -> Iterator[Edit]:
    """Only where the angle has free constants, which halving makes no longer."""
    for plain, term in itertools.permutations(terms, 2):
        if math.isclose(abs(plain.coefficient), abs(term.coefficient), rel_tol=0.05):
            for j, f in enumerate(term.factors):
                free = f.name == "cos" and f.power == 1 and all(own.free for own in f.inner)
                if free and FREE not in plain.shape and term.without(j).shape == plain.shape:
                    yield partial(_halved, put, terms, plain, term, j)


def _joined(put: Put, term: Product, first: int, second: int) -> Form:
    """Two brackets with one power, multiplied into one."""
    a, b = term.factors[first], term.factors[second]
    inner = total(times(x, y) for x in a.inner for y in b.inner)
    return put([times(term.without(second).without(first), raised(inner, a.power))])


def _over_one_line(put: Put, terms: Form, place: int, which: int) -> Form:
    term, bracket = terms[place], terms[place].factors[which]
    others = (times(a, b) for a in terms[:place] + terms[place + 1 :] for b in bracket.inner)
    above = total([term.without(which), *others])
    return put([times(raised(above), raised(bracket.inner, -1.0))])


def respellings(form: Form) -> Iterator[Edit]:
    """The same values, or nearly, with the brackets elsewhere."""
    yield partial(thawed, form)
    for terms, put, is_term, _ in places(form):
        for i, term in enumerate(terms):
            for j, factor in enumerate(term.factors):
                if is_term and factor.name in ("sin", "cos") and not factor.inner[0].factors:
                    yield partial(_without_phase, put, term, j)
                if factor.name or (not is_term and (factor.power != -1 or len(terms) == 1)):
                    continue
                if not is_term:
                    yield partial(_over_one_line, put, terms, i, j)
                    continue
                if factor.power in (1, 2) and not factor.free:
                    yield partial(_multiplied_out, put, term, j)
                for k, other in enumerate(term.factors[:j]):
                    if (
                        not (other.name or other.free or factor.free)
                        and other.power == factor.power
                    ):
                        yield partial(_joined, put, term, k, j)
                plain = [f for own in factor.inner for f in own.factors if not f.inner]
                parts = [own.at(abs(own.coefficient), own.free) for own in factor.inner]
                parts += [product(1.0, False, [f]) for f in plain] + [_shared(factor.inner)]
                for part in dict.fromkeys(p for p in parts if p != UNITY and p.coefficient):
                    if FREE not in part.shape:
                        yield lambda put=put, term=term, j=j, part=part: _moved_in(  # type: ignore[misc]
                            put, term, j, _over(UNITY, part)
                        )
        yield from _half_angles(put, terms)
        for a, b in itertools.permutations(terms, 2):
            if a.factors and FREE not in a.shape and times(a, a).shape == b.shape:
                yield partial(_squared, put, terms, a, b)
        pairs = itertools.combinations(range(len(terms)), 2) if len(terms) > 2 else ()
        for chosen in (tuple(range(len(terms))), *pairs) if len(terms) > 1 else ():
            own = tuple(terms[i] for i in chosen)
            rest = tuple(term for i, term in enumerate(terms) if i not in chosen)
            common = _shared(own)
            if common.factors or not rest:
                for lead in dict.fromkeys([own[0], own[-1]]):
                    yield partial(_gathered, put, own, common.at(lead.coefficient, lead.free), rest)
            for lead in own if len(own) == 2 else ():
                if FREE not in lead.shape and lead.factors != common.factors:
                    yield partial(_gathered, put, own, lead, rest)


def plainest(form: Form, code: Code, steps: int) -> list[Form]:
    """Up to two shorter spellings, from respelling the shortest so far for some steps."""

    def length(own: Form) -> float:
        return code.nats(own) + text(own).count(FREE) * (code.constant_nats + _PRECISION_NATS)

    found, done = {text(form): (length(form), form)}, set[str]()
    for _ in range(steps):
        if key := min(
            (key for key in found if key not in done), key=lambda k: found[k][0], default=""
        ):
            done.add(key)
            for new in made(respellings(found[key][1])):
                if text(new) not in found:
                    found[text(new)] = length(new), new
    shorter = (entry for entry in found.values() if entry[0] < length(form) - 1e-9)
    return [own for _, own in sorted(shorter, key=lambda entry: entry[0])[:2]]
