"""Users' text, kept as text in LaTeX."""

import unicodedata

import sympy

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
