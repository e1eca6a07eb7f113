"""Columns whose zero is not the law's: degrees Celsius, and years or clock times far from zero.

A formula may count such a column from another origin, which is then a number in its text.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from discover.evaluators.dataset import Channel, Floats
from discover.grammar.algebra.convert import as_variables, form_of
from discover.grammar.algebra.form import number, text, total
from discover.grammar.expr import Expr

_KELVIN_NATS, _START_NATS = 0.7, 4.0
"""The code for each kind of origin. That a law hinges on where the data happen to start is luck."""
_ABSOLUTE_ZERO, _COLDEST_KELVIN = -273.15, 200.0
_FAR_RANGES = 6.0
_CELSIUS = re.compile(r"(°|º|o|deg(rees?)?)?[ _]?c(elsius)?|℃", re.IGNORECASE)
_TEMPERATURE = re.compile(r"temp|celsius|t_?c$", re.IGNORECASE)
_SHIFTED = re.compile(r"\(x(\d+) ([-+]) [\d.]+(?:e[-+]\d+)?\)")


def _origin(channel: Channel, low: float, high: float) -> float:
    named = not channel.unit and _TEMPERATURE.match(channel.name) and low < _COLDEST_KELVIN
    if (named or _CELSIUS.fullmatch(channel.unit)) and low > _ABSOLUTE_ZERO:
        return _ABSOLUTE_ZERO
    if not low > _FAR_RANGES * (high - low) > 0:
        return 0.0
    step = 10.0 ** math.floor(math.log10((high - low) / 10))
    return float(f"{math.floor(low / step + 1e-9) * step:.15g}")


def origins(inputs: Sequence[Channel], columns: Floats) -> dict[int, float]:
    """By its place, each input's other origin: absolute zero, or a round number at its start."""
    pairs = enumerate(zip(inputs, columns, strict=True))
    found = {j: _origin(channel, float(x.min()), float(x.max())) for j, (channel, x) in pairs}
    return {j: origin for j, origin in found.items() if origin}


def shifted_names(own: Mapping[int, float]) -> dict[str, str]:
    """What stands in a formula's text for each variable that is counted from these origins."""
    return {f"x{j}": f"(x{j} {'-' if at > 0 else '+'} {abs(at):.15g})" for j, at in own.items()}


def unshifted(term: str) -> str:
    """A term's text without its origins."""
    return _SHIFTED.sub(r"x\1", term)


def origin_nats(terms: Iterable[str], e: Expr, leaves: Sequence[Expr]) -> float:
    """For the origins in these terms, whose sum is `e` when they are `unshifted`.

    One that the formula's constants could take up changes no law, and so is free.
    """
    plain, nats = as_variables(leaves), 0.0
    for j, sign in sorted({pair for term in terms for pair in _SHIFTED.findall(term)}):
        moved = plain | {(leaf := leaves[int(j)]): total([number(1.0), *plain[leaf]])}
        if text(form_of(e, moved, {})) != text(form_of(e, plain, {})):
            nats += _KELVIN_NATS if sign == "+" else _START_NATS
    return nats
