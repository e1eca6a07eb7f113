"""Formulas in a normal form: sums of products of powers of variables, brackets and functions.

The functions that build a form also simplify it, so that no constant is redundant. Its `text` is
arithmetic in x0, x1, … with # for each free constant, and two forms with one text are one law.
They raise `ArithmeticError` or `ValueError` where a number leaves the reals.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

FREE = "#"
FUNCTIONS = ("exp", "log", "sin", "cos", "tanh", "atan", "abs", "max")
"""The last is max(0, …), a threshold."""
PROPORTIONAL = ("", "abs", "max")
"""A bracket and these functions let a positive factor, and a unit, pass through."""
_ODD, _EVEN = ("sin", "tanh", "atan"), ("cos", "abs")
_VARIABLE = re.compile(r"x(\d+)")
_SIMPLE = "1 2 1/2 3 1/3 4 1/4 3/2 2/3 3/4 4/3 5 5/2 6 8 1/8 12"
NUMBERS = {s * float(Fraction(n)): "-" * (s < 0) + n for n in _SIMPLE.split() for s in (1, -1)}
"""What a coefficient or an exponent may be fixed at, with its text. Any other number is free."""
_POWER_TEXTS = {
    n: ("*" if n > 0 else "/", f"**({NUMBERS[abs(n)]})" * (abs(n) != 1)) for n in NUMBERS
}


class Factor(NamedTuple):
    name: str
    """A function, a variable such as "x0", or "" for a bracket."""
    inner: "Form"
    """Empty for a variable."""
    base: str
    """Its text without the power."""
    power: float = 1.0
    free: bool = False

    @property
    def divides(self) -> bool:
        return self.power < 0 and not self.free

    @property
    def text(self) -> str:
        if self.free:
            return f"*{self.base}**{FREE}"
        sign, power = _POWER_TEXTS[self.power]
        return f"{sign}{self.base}{power}"

    def to(self, power: float, free: bool = False) -> "Factor":
        return Factor(self.name, self.inner, self.base, power, free or power not in _FIXED)


class Product(NamedTuple):
    coefficient: float
    free: bool
    factors: tuple[Factor, ...] = ()
    shape: str = ""
    """Its text without the coefficient."""

    @property
    def text(self) -> str:
        return (FREE if self.free else NUMBERS.get(self.coefficient, "0")) + self.shape

    def at(self, coefficient: float, free: bool = False) -> "Product":
        """With another coefficient."""
        return Product(coefficient, free or coefficient not in _FIXED, self.factors, self.shape)

    def scaled(self, number: float, free: bool = False) -> "Product":
        return self.at(self.coefficient * number, self.free or free)

    def without(self, place: int) -> "Product":
        """Without one of its factors."""
        rest = self.factors[:place] + self.factors[place + 1 :]
        return product(self.coefficient, self.free, rest)


Form = tuple[Product, ...]
_FIXED = {0.0, *NUMBERS}
UNITY = Product(1.0, False)
_SHAPE = attrgetter("shape")


def text(form: Form) -> str:
    return " + ".join([term.text for term in form])


def number(value: float, free: bool = True) -> Product:
    return UNITY.at(value, free)


def monomial(powers: Iterable[tuple[int, float]], free: bool = False) -> Product:
    """From pairs of a variable's index and its power."""
    return product(1.0, False, [Factor(f"x{j}", (), f"x{j}").to(p, free) for j, p in powers])


def _wrapped(name: str, inner: Form) -> Factor:
    return Factor(name, inner, f"{name}({'0, ' * (name == 'max')}{text(inner)})")


def product(coefficient: float, free: bool, factors: Iterable[Factor]) -> Product:
    """Like factors are merged. So are all exponentials, whose constant joins a free coefficient."""
    rigid: dict[str, Factor] = {}
    others: list[Factor] = []
    exponent: list[Product] = []
    for factor in factors:
        if factor.name == "exp":
            exponent += [term.scaled(factor.power, factor.free) for term in factor.inner]
        elif FREE in factor.base:
            others.append(factor)
        elif old := rigid.get(factor.base):
            rigid[factor.base] = old.to(old.power + factor.power, old.free or factor.free)
        else:
            rigid[factor.base] = factor
    if exponent and (inner := total(exponent)):
        if not inner[0].factors and (free or len(inner) == 1):
            coefficient, free, inner = coefficient * math.exp(inner[0].coefficient), True, inner[1:]
        others += [_wrapped("exp", inner)] if inner else []
    kept = [factor for factor in (*rigid.values(), *others) if factor.free or factor.power]
    for place, factor in enumerate(kept) if coefficient < 0 else ():  # -(1 - x) is x - 1
        odd = not (factor.name or factor.free) and factor.power % 2 == 1
        if odd and any(term.coefficient < 0 and not term.free for term in factor.inner):
            turned = tuple(term.scaled(-1) for term in factor.inner)
            kept[place], coefficient = _wrapped("", turned).to(factor.power), -coefficient
            break
    if len(kept) > 1:
        kept.sort(key=lambda f: (f.power < 0 and not f.free, bool(f.inner), f.base))
    shape = "".join([factor.text for factor in kept])
    return Product(coefficient, free or coefficient not in _FIXED, tuple(kept), shape)


def times(a: Product, b: Product) -> Product:
    return product(a.coefficient * b.coefficient, a.free or b.free, a.factors + b.factors)


def _opened(term: Product) -> Sequence[Product]:
    """The terms of a lone bracket, unless it lets them share a constant."""
    if len(term.factors) == 1 and not (only := term.factors[0]).name:
        shares = term.free and sum(not part.free for part in only.inner) > 1
        if only.power == 1 and not only.free and not shares:
            return [times(number(term.coefficient, term.free), part) for part in only.inner]
    return (term,)


def total(terms: Iterable[Product]) -> Form:
    """Like terms are merged, and the constant comes first."""
    rigid: dict[str, Product] = {}
    others: list[Product] = []
    for term in [part for whole in terms for part in _opened(whole)]:
        if FREE in term.shape:
            others.append(term)
        elif old := rigid.get(term.shape):
            rigid[term.shape] = old.at(old.coefficient + term.coefficient, old.free or term.free)
        else:
            rigid[term.shape] = term
    kept = [term for term in (*rigid.values(), *others) if term.free or term.coefficient]
    return tuple(sorted(kept, key=_SHAPE))


def _lone_variable(form: Form) -> Factor | None:
    """The x**n of a + b x**n."""
    if len(form) == 2 and not form[0].factors and len(form[1].factors) == 1:
        factor = form[1].factors[0]
        return None if factor.inner or factor.free else factor
    return None


def raised(form: Form, power: float = 1.0, free: bool = False) -> Product:
    """A power of a form, as one product. In a bracket one coefficient is ±1."""
    if not form:
        return number(math.pow(0, power), False)
    if len(form) == 1:
        (term,) = form
        if power == 1 and not free:
            return term
        factors = [factor.to(factor.power * power, factor.free or free) for factor in term.factors]
        loose = term.free or (free and term.coefficient != 1)
        return product(math.pow(term.coefficient, power), loose, factors)
    whole, lone = power % 1 == 0 and not free, _lone_variable(form)
    if lone and lone.divides and whole and power < 0:  # 1 / (1 + K / x) is written x / (K + x)
        x = product(1.0, False, [lone.to(-lone.power)])
        return times(raised((x,), -power), raised(total(times(x, term) for term in form), power))
    fixed = [term for term in form if not term.free]
    pivot = min(fixed, key=lambda t: abs(t.coefficient) != 1) if fixed else form[bool(lone)]
    scale = pivot.coefficient if whole else abs(pivot.coefficient)
    inner = tuple(t.at(t.coefficient / scale, t.free and t is not pivot) for t in form)
    loose = pivot.free or (free and scale != 1)
    return product(math.pow(scale, power), loose, [_wrapped("", inner).to(power, free)])


def call(name: str, form: Form) -> Product:
    """One of `FUNCTIONS` of a form."""
    if not any(term.factors for term in form):
        value = sum(term.coefficient for term in form)
        if name in PROPORTIONAL:
            return number(abs(value) if name == "abs" else max(value, 0.0))
        return number(getattr(math, name)(value))
    if name == "exp":
        logs = [t for t in form if [(f.name, f.power) for f in t.factors] == [("log", 1)]]
        found = product(1.0, False, [_wrapped(name, tuple(t for t in form if t not in logs))])
        for term in logs:
            found = times(found, raised(term.factors[0].inner, term.coefficient, term.free))
        return found
    if name == "log" and len(form) == 1 and [f.name for f in form[0].factors] == ["exp"]:
        level = number(math.log(form[0].coefficient), form[0].free)
        return raised(total([level, *form[0].factors[0].inner]))
    if name in PROPORTIONAL and all(term.free for term in form):
        scale = form[-1].coefficient if name in _EVEN else abs(form[-1].coefficient)
        inner = tuple(term.at(term.coefficient / scale, term is not form[-1]) for term in form)
        return product(abs(scale), True, [_wrapped(name, inner)])
    if name in (*_ODD, *_EVEN) and form[-1].coefficient < 0:
        return call(name, tuple(term.scaled(-1) for term in form)).scaled(-1 if name in _ODD else 1)
    return product(1.0, False, [_wrapped(name, form)])


def refilled(factor: Factor, inner: Form) -> Product:
    """A bracket or a function around another form, with the power that it had."""
    base = (call(factor.name, inner),) if factor.name else inner
    return raised(base, factor.power, factor.free)


def constants(form: Form) -> Iterator[tuple[Product, Factor | None]]:
    """The free constants in the order of the text: a term's coefficient, or a factor's power."""
    for term in form:
        if term.free:
            yield term, None
        for factor in term.factors:
            if FREE in factor.base:
                yield from constants(factor.inner)
            if factor.free:
                yield term, factor


def values_of(form: Form) -> list[float]:
    return [factor.power if factor else term.coefficient for term, factor in constants(form)]


def revalued(form: Form, values: Iterator[tuple[float, bool]]) -> Form:
    """With a new value for each free constant, and whether it stays free."""
    terms = []
    for term in form:
        own = next(values) if term.free else (term.coefficient, False)
        if FREE not in term.shape and own[0] > 0:
            terms.append(term.at(*own))
            continue
        parts = []
        for factor in term.factors:
            inner = revalued(factor.inner, values) if FREE in factor.base else None
            new = factor.to(*next(values)) if factor.free else factor
            parts.append(Product(1.0, False, (new,)) if inner is None else refilled(new, inner))
        if own[0] or own[1]:
            coefficient = math.prod((part.coefficient for part in parts), start=own[0])
            free = own[1] or any(part.free for part in parts)
            terms.append(product(coefficient, free, (f for part in parts for f in part.factors)))
    return total(terms)


@lru_cache(10_000)
def variables_in(text: str) -> frozenset[int]:
    return frozenset(map(int, _VARIABLE.findall(text)))


def variables(form: Form) -> frozenset[int]:
    return variables_in(text(form))
