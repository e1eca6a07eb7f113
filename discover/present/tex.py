"""Equations in LaTeX, with users' text kept as text."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.core.alphabets import greeks

from discover.present.printing import one_line

_TEX = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "±": r"$\pm$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$",
}  # fmt: skip


def greek(letter: str) -> str | None:
    """The command for a Greek letter, which pdfLaTeX cannot read as a character."""
    words = unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").split()
    if len(words) != 4 or words[0] != "GREEK":
        return None
    name = words[3].lower().replace("lamda", "lambda")
    return str(sympy.latex(sympy.Symbol(name.title() if words[1] == "CAPITAL" else name)))


def tex_text(text: str) -> str:
    return "".join(f"${g}$" if (g := greek(c)) else _TEX.get(c, c) for c in one_line(text))


def equation_row(left: str, right: Any) -> str:
    names = {symbol: _tex(symbol.name) for symbol in right.free_symbols}
    return f"{_tex(left)} &= {sympy.latex(right, symbol_names=names, order='none')}"


def field_row(field: str, rates: Mapping[str, Any]) -> str:
    """A field's equation, with derivatives as subscripts and u_dot as a dotted u."""

    def typeset(name: str) -> str:
        stem, _, along = name.rpartition("_")
        if stem not in rates or (name in rates and along != "dot"):
            return _tex(name)
        return _tex(stem + "'") if name in rates else f"{{{typeset(stem)}}}_{{{along}}}"

    right = rates[field].xreplace({x: sympy.Float(x, 5) for x in rates[field].atoms(sympy.Float)})
    names = {symbol: typeset(symbol.name) for symbol in right.free_symbols}
    return rf"\partial_t {typeset(field)} &= {sympy.latex(right, symbol_names=names)}"


def _tex(name: str) -> str:
    """A symbol is an identifier with primes, so the underscore is its only special character."""
    bare = name.rstrip("'")
    if bare in greeks:
        body = sympy.latex(sympy.Symbol(bare))
    else:
        body = (
            bare
            if len(bare) == 1
            else r"\mathrm{" + bare.replace("_", r"\_").replace(" ", r"\ ") + "}"
        )
    return ("{}", r"\dot{{{}}}", r"\ddot{{{}}}")[len(name) - len(bare)].format(body)
