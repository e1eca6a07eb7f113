"""The curves of one variable that textbooks of regression fit: powers, decays, saturations, peaks
and thresholds.

The code is short for these, and the search starts from each.
"""

import re
from collections.abc import Iterable, Mapping

from discover.grammar.algebra.convert import form_of
from discover.grammar.algebra.form import Factor, Form, monomial, raised
from discover.grammar.expr import Expr
from discover.grammar.parse import parse

_SHARES = {
    "x**n": 19, "exp(-x/K)": 15, "x/(K + x)": 9, "1 - exp(-x/K)": 7, "log(x)": 7,
    "1/(c + c*exp((m - x)/w))": 5, "1/(c + (x/K)**n)": 5, "exp(-K/x)": 4, "1/(K + x)": 4,
    "exp(-((x - m)/w)**2)": 3, "exp(-c*K/(K + x))": 2, "cos(c + x/w)": 2, "sin(x/w)": 2,
    "1/(w*w + (x - m)**2)": 2, "exp(-c*exp((m - x)/w))": 2, "log(K + x)": 1, "log(1 + x/K)": 1,
    "tanh(x/K)": 1, "exp(-(x/K)**n)": 1, "1 - exp(-(x/K)**n)": 1, "exp(-(x/K)**2)": 1,
    "1/(K*K + x**2)": 1, "(K + x)**n": 1, "cos(x/w)": 1, "1/(exp(x/K) - 1)": 1,
    "max(0, (x - m)/w)": 1.5, "max(0, (m - x)/w)**n": 0.5,
}  # fmt: skip
"""In percent. K is a size of x, m a place among its values, w a width, n a power and c near 1."""
_X = Expr("named", label="x")
CURVES = [parse(t, lambda n: _X if n == "x" else Expr("constant", label=n)) for t in _SHARES]


def curve_form(curve: Expr, variable: int, values: Mapping[str, float]) -> Form:
    """One of `CURVES` along a variable, with `values` for the constants by name."""
    return form_of(curve, {_X: (monomial([(variable, 1.0)]),)}, values)


def _outline(factors: Iterable[Factor]) -> str:
    """Signs count only beside an exponential: 1 - exp(x) is a saturation, and 1 + exp(x) none."""
    whole = "".join(factor.text for factor in factors)
    return re.sub(r"(?<=x)\d+|-", "", whole) + "-" * ("-" in whole and "exp" in whole)


_CHANCES = {
    _outline(raised(curve_form(curve, 0, {})).factors): share / 100
    for curve, share in zip(CURVES, _SHARES.values(), strict=True)
}


def chance_of(factors: Iterable[Factor]) -> float:
    """That a familiar curve is this product of factors in one variable. Zero if none is."""
    return _CHANCES.get(_outline(factors), 0.0)
