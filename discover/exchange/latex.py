"""A law as a fragment of a LaTeX document: its equations, constants and columns."""

import re

from discover.present.fitted import FittedLaw
from discover.present.printing import measured
from discover.present.tex import greek, tex_text


def _tex_unit(unit: str) -> str:
    parts = re.split(r"\^(-?\d+(?:\.\d+)?)", unit)
    return "".join(f"$^{{{p}}}$" if i % 2 else tex_text(p) for i, p in enumerate(parts))


def _tex_number(text: str) -> str:
    powers = re.sub(r"e([-+]\d+)", lambda found: rf" \times 10^{{{int(found[1])}}}", text)
    return "$" + powers.replace("±", r"\pm").replace("inf", r"\infty") + "$"


def _tex_math(formula: str) -> str:
    """Math fonts hold no other scripts, so their letters are set as text."""
    formula = "".join(f"{{{g}}}" if (g := greek(c)) else c for c in formula)
    return re.sub(r"[^\x00-\x7f]+", lambda found: rf"\text{{{found[0]}}}", formula)


def latex(law: FittedLaw) -> str:
    dataset = law.result.dataset
    constants = [
        (tex_text(p.name), _tex_number(measured(p)), _tex_unit(p.unit), tex_text(p.meaning))
        for p in law.parameters
    ]
    columns = [
        (tex_text(c.symbol), tex_text(c.name)) for c in (*dataset.observed, *law.notation.inputs)
    ]
    lines = [r"% Needs \usepackage{amsmath}.", r"\begin{equation}", _tex_math(law.latex)]
    lines.append(r"\end{equation}")
    for header, rows in (
        (("constant", "value", "unit", "meaning"), constants),
        (("symbol", "column"), [pair for pair in columns if pair[0] != pair[1]]),
    ):
        if rows:
            lines += ["", r"\begin{center}", rf"\begin{{tabular}}{{{'l' * len(header)}}}"]
            lines.append(" & ".join(header) + r" \\ \hline")
            lines += [" & ".join(row) + r" \\" for row in rows]
            lines += [r"\end{tabular}", r"\end{center}"]
    return "\n".join(lines) + "\n"
