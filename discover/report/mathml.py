"""Formulas as MathML, which browsers typeset with no script, font or image.

Sympy's own printer reorders the factors that `arranged` has put in reading order, and writes an
equation as one row, which cannot wrap on a phone.
"""

from typing import Any

import sympy
from markupsafe import Markup
from sympy.printing.conventions import split_super_sub
from sympy.printing.pretty.pretty_symbology import greek_unicode

from discover.present.fitted import FittedLaw
from discover.present.notation import plain

_THIN = Markup('<mspace width="0.17em"></mspace>')
_MINUS = Markup("<mo>−</mo>")


def _tag(name: str, *children: str) -> Markup:
    """Children that are not markup are escaped."""
    return Markup("<{0}>{1}</{0}>").format(name, Markup().join(children))


def _fenced(inner: Markup, left: str = "(", right: str = ")") -> Markup:
    """A bracket that may stretch is set wider, so only those around a fraction do."""
    fence = Markup('<mo lspace="0" rspace="0" stretchy="{}">{}</mo>')
    tall = "true" if "<mfrac>" in inner else "false"
    return _tag("mrow", fence.format(tall, left), inner, fence.format(tall, right))


def _word(name: str) -> Markup:
    return _tag("mn", name) if name.isdigit() else _tag("mi", greek_unicode.get(name, name))


def _symbol(name: str) -> Markup:
    """A letter takes what follows it as a subscript. A longer name stays as the user wrote it."""
    bare = name.rstrip("'")
    stem, supers, subs = split_super_sub(bare)
    if (len(stem) == 1 or stem in greek_unicode) and len(subs) == 1 and subs[0] and not supers:
        body = _tag("msub", _word(stem), _word(subs[0]))
    else:
        body = _word(bare)
    primes = len(name) - len(bare)
    return _tag("mrow", body, _tag("mtext", "′″"[primes - 1])) if primes else body


def _number(number: Any) -> Markup:
    if number.is_Rational and not number.is_Integer:
        return _tag("mfrac", _number(sympy.Integer(number.p)), _number(sympy.Integer(number.q)))
    digits, _, power = plain(number).replace("-", "−").partition("e")
    mantissa = _tag("mn", digits.removesuffix(".0"))
    if not power:
        return mantissa
    exponent = _tag("mn", str(int(power.replace("−", "-"))).replace("-", "−"))
    return _tag("mrow", mantissa, _tag("mo", "×"), _tag("msup", _tag("mn", "10"), exponent))


def _factors(e: Any) -> list[Any]:
    return [factor for arg in e.args for factor in _factors(arg)] if e.is_Mul else [e]


def _signed(term: Any) -> tuple[bool, Markup]:
    """Whether a product is negative, and the product without its sign."""
    negative, above, below = False, [], []
    for factor in _factors(term):
        if factor.is_Number:
            negative, factor = negative ^ bool(factor < 0), abs(factor)
        if factor.is_Pow and factor.exp.is_Number and factor.exp < 0:
            power = sympy.Pow(factor.base, -factor.exp, evaluate=False)
            below.append(factor.base if factor.exp == -1 else power)
        elif factor != 1:
            above.append(factor)
    top, bottom = (_product(part, alone=bool(below)) for part in (above, below))
    return negative, _tag("mfrac", top, bottom) if below else top


def _product(factors: list[Any], alone: bool) -> Markup:
    if len(factors) == 1 and alone:
        return _row(factors[0])
    parts = [_fenced(_row(f)) if f.is_Add else _atom(f) for f in factors or [sympy.Integer(1)]]
    gaps = [_tag("mo", "·") if f.is_Number else _THIN for f in factors[1:]]
    return _tag("mrow", parts[0], *(gap + part for gap, part in zip(gaps, parts[1:], strict=True)))


def _terms(e: Any) -> list[tuple[bool, Markup]]:
    return [term for arg in e.args for term in _terms(arg)] if e.is_Add else [_signed(e)]


def _row(e: Any) -> Markup:
    (negative, first), *rest = _terms(e)
    later = (_tag("mo", "−" if minus else "+") + term for minus, term in rest)
    return _tag("mrow", _MINUS * negative, first, *later)


def _atom(e: Any) -> Markup:
    if e.is_Number:
        return _number(e)
    if e.is_Atom:
        return _symbol(e.name if e.is_Symbol else str(e).lower())
    if e.is_Pow and e.exp == sympy.S.Half:
        return _tag("msqrt", _row(e.base))
    if e.is_Pow:
        bare = e.base.is_Symbol or isinstance(e.base, sympy.Abs)
        return _tag("msup", _atom(e.base) if bare else _fenced(_row(e.base)), _row(e.exp))
    inner = _tag("mo", ",").join(map(_row, e.args))
    if isinstance(e, sympy.Abs):
        return _fenced(inner, "|", "|")
    return _tag("mrow", _tag("mi", e.func.__name__.lower()), _fenced(inner))


def _math(*children: Markup) -> Markup:
    return Markup('<math displaystyle="true">{}</math>').format(_tag("mrow", *children))


def symbol(name: str) -> Markup:
    return _math(_symbol(name))


def equation(name: str, right: Any) -> tuple[Markup, list[Markup]]:
    """The left side, and the right side term by term so that a line may break between terms."""
    (negative, first), *rest = _terms(right)
    infix = Markup('<mo form="infix">{}</mo>')
    later = [_math(infix.format("−" if minus else "+"), term) for minus, term in rest]
    return _math(_symbol(name), infix.format("=")), [_math(_MINUS * negative, first), *later]


def equations(law: FittedLaw, *, numeric: bool) -> list[tuple[Markup, list[Markup]]]:
    if law.family == "none":
        return []
    return [equation(name + "'" * order, right) for name, order, right in law.lines(numeric)]
