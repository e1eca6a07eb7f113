"""The modules of a table's formula, and its programs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from discover.grammar.algebra.form import FREE, Form
from discover.grammar.module import Kind, choice
from discover.grammar.program import Program, Term

summand = choice("summand", Kind.RATE, "a term of a formula", range(256), free_form=True)
"""Its formula is the text of a product. Its site tells apart those with one text."""
stated = choice("stated", Kind.RATE, "as you wrote it", range(2), free_form=True)
"""Its formula is "=" and the user's right side. At site 1 that gives the target's logarithm."""
proportional = choice("proportional_noise", Kind.NOISE, "noise in proportion to the target")
mixed = choice("mixed_noise", Kind.NOISE, "absolute noise, and noise in proportion to the target")
outliers = choice("outliers", Kind.NOISE, "outliers")
MODULES = (summand, stated, proportional, mixed, outliers)
NOISES = tuple(
    (*kind, *more)
    for more in ((), (outliers.at(),))
    for kind in ((), (proportional.at(),), (mixed.at(),))
)
"""Each choice of noise. With no term it is normal and of one size, or that of the error bars."""


def summands(form: Form, first: int = 0, names: Mapping[str, str] | None = None) -> list[Term]:
    """One for each term of the form, in its order. Their sites count from `first`.

    `names` replaces the leaves that stand for functions from plug-ins, or have another origin.
    """
    seen, found = Counter[str](), list[Term]()
    for term in form:
        text = re.sub(r"x\d+", lambda x: (names or {}).get(x[0], x[0]), term.text)
        found.append(Term(summand.name, (first + seen[text],), formula=(text,)))
        seen[text] += 1
    return found


def keys_of(terms: Iterable[Term]) -> list[str]:
    """Of the constants of summands, in the order of their text."""
    return [term.key(f"p{k}") for term in terms for k in range(term.formula[0].count(FREE))]


def shared_key(name: str) -> str:
    """Of a constant that the user named."""
    return f"shared/{name}"


def law_of(program: Program) -> Program:
    return Program((), tuple(program.using(summand, stated)))
