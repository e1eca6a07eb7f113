"""Units: those of columns as powers of base units, and those that a formula gives its constants."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from discover.grammar.algebra.code import Units
from discover.grammar.constants import Dimension
from discover.grammar.expr import ZERO, Expr
from discover.grammar.operators import OPERATORS

Powers = dict[str, float]
_DERIVED = {
    "N": "g m/s2", "J": "N m", "W": "J/s", "Pa": "N/m2", "C": "A s", "V": "W/A", "F": "C/V",
    "Ω": "V/A", "ohm": "Ω", "Ohm": "Ω", "S": "A/V", "Wb": "V s", "T": "Wb/m2", "H": "Wb/A",
    "Hz": "1/s", "L": "m3", "l": "L", "M": "mol/L", "eV": "J", "cal": "J", "bar": "Pa", "atm": "Pa",
    "min": "s", "h": "s", "d": "s", "yr": "s", "AU": "m", "pc": "m", "rad": "", "sr": "", "deg": "",
}  # fmt: skip
_NAMED = {*_DERIVED, "m", "g", "s", "A", "K", "mol"}
_PREFIXES = "fpnuμmcdhkMGT"
_TOKEN = re.compile(r"(°?[^\W\d_]+|\))(?:\^|\*\*)?(-?\d+(?:\.\d+)?)?|[(/]")


def _sum(*parts: tuple[Mapping[str, float], float]) -> Powers:
    found = defaultdict[str, float](float)
    for powers, weight in parts:
        for base, power in powers.items():
            found[base] += weight * power
    return {base: round(power, 9) for base, power in found.items() if abs(power) > 1e-9}


def _named(name: str) -> Powers:
    if name not in _NAMED and name[0] in _PREFIXES and name[1:] in _NAMED:
        name = name[1:]
    return _powers(_DERIVED[name]) if name in _DERIVED else {name: 1.0}


def _powers(unit: str) -> Powers:
    """A word that is not known is a base of its own. All after a slash divides."""
    groups, signs = [Powers()], [1.0]
    for token in _TOKEN.finditer(unicodedata.normalize("NFKC", unit).replace("−", "-")):
        if token[0] == "/":
            signs[-1] = -1.0
        elif token[0] == "(":
            groups.append({})
            signs.append(1.0)
        elif token[1] != ")" or len(groups) > 1:
            own = groups.pop() if token[1] == ")" else _named(token[1])
            del signs[len(groups) :]
            groups[-1] = _sum((groups[-1], 1), (own, signs[-1] * float(token[2] or 1)))
    return groups[0]


def unit_table(units: Sequence[str]) -> Units | None:
    """(column, base unit). None unless at least two columns, and half of all, state a unit."""
    powers = list(map(_powers, units))
    if not (bases := sorted(set[str]().union(*powers))):
        return None
    if sum(map(bool, units)) < max(2, len(units) / 2):
        return None
    return np.array([[own.get(base, 0.0) for base in bases] for own in powers])


def dimensions(e: Expr, constants: Iterable[Expr]) -> dict[Expr, Dimension]:
    """The unit of each constant for which `e` has that of the first observed column.

    It has the base "?" if the formula does not settle it, or raises a unit to a free power.
    """
    solved = {leaf: {f"#{leaf.label}": 1.0} for leaf in constants}

    def resolved(powers: Powers) -> Powers:
        own = {f"#{leaf.label}": known for leaf, known in solved.items()}
        return _sum(*((own.get(base, {base: 1.0}), power) for base, power in powers.items()))

    def equate(a: Powers, b: Powers) -> None:
        gap = resolved(_sum((a, 1), (b, -1)))
        if unknown := next((base for base in gap if base[0] == "#"), None):
            for leaf, known in solved.items():
                solved[leaf] = _sum((known, 1), (gap, -known.get(unknown, 0) / gap[unknown]))

    def unit(part: Expr) -> Powers:
        if not part.args:
            return {f"u{part.label}": 1.0} if part.op == "input" else solved.get(part, {})
        operands = {arg: unit(arg) for arg in part.args}
        first, last = operands[part.args[0]], operands[part.args[-1]]
        if part.op == "pow":
            equate(last, {})
            if part.args[1].op == "number":
                return _sum((first, part.args[1].label))
            equate(first, {})
            return {"?": 1.0} if resolved(first) else {}
        factors = OPERATORS[part.op].unit(part, *part.args) or ()
        if part.op in ("add", "sub", "max", "min") and ZERO not in part.args:
            equate(first, last)
        elif not factors:
            equate(first, {})
        return _sum(*((operands[operand], power) for operand, power in factors))

    equate(unit(e), {"x0": 1.0})
    return {
        leaf: tuple(sorted(("?" if base[0] == "#" else base, p) for base, p in known.items()))
        for leaf, known in solved.items()
    }
