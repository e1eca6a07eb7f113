"""A term of a field whose coefficient is any product of the normal form.

Its `Term.formula` is the product's text, in which x0, x1, … are the `arguments`.
"""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache

from discover.grammar.algebra.code import Code
from discover.grammar.algebra.convert import as_variables, form_of, numbered, read
from discover.grammar.algebra.form import FREE
from discover.grammar.algebra.units import dimensions
from discover.grammar.expr import Expr, substitute
from discover.grammar.fields.calculus import jet, position, slope
from discover.grammar.fields.contents import Contents
from discover.grammar.fields.modules import Pick, only_if, pushing
from discover.grammar.fields.system import FieldModel, Use
from discover.grammar.fields.terms import VARYING
from discover.grammar.module import Kind
from discover.grammar.program import Term

ROLES = VARYING[:4]
"""The coefficient is a source, a growth rate, a diffusivity or a speed."""
_NUMBER_NATS = 5.0
"""About the charge for a constant, which a simple number inside a formula pays too."""


def arguments(contents: Contents) -> list[Expr]:
    """The fields and the inputs that are fields, the axes, and on a line the fields' slopes."""
    slopes = [slope(f, contents.axes) for f in contents.fields if len(contents.axes) == 1]
    return [*contents.sources, *map(position, contents.axes), *slopes]


@lru_cache(256)
def _product(text: str, count: int) -> tuple[Expr, list[Expr]]:
    leaves = [Expr("input", label=j) for j in range(count)]
    return read(text, leaves, map(numbered, itertools.count())), leaves


def formula_nats(term: Term, contents: Contents) -> float:
    e, leaves = _product(term.formula[0], len(arguments(contents)))
    code = Code(len(leaves), _NUMBER_NATS)
    return sum(map(code.shape_nats, form_of(e, as_variables(leaves), {})))


def _size(model: FieldModel, leaf: Expr) -> float:
    extents, spans = model.extents, model.contents.spans
    if leaf.op == "position":
        return spans[model.contents.axes.index(leaf.label)].period / 4
    field, axes = jet(leaf)
    if axes:
        return extents.spreads[field] * math.sqrt(extents.wavenumber / spans[0].period)
    return math.hypot(extents.means[field], extents.spreads[field])


@pushing(Kind.RATE, Pick.FIELD, ROLES, Pick.AXIS, free_form=True)
def formula(model: FieldModel, use: Use, f: Expr, role: Callable[..., Expr], axis: str) -> Expr:
    """a source, growth rate, diffusivity or speed of {f0} that is any formula"""
    only_if(use.term.formula)
    (text,), own = use.term.formula, arguments(model.contents)
    e, leaves = _product(text, len(own))
    inner, found = [*map(numbered, range(text.count(FREE)))], dict(zip(leaves, own, strict=True))
    sizes = {f"u{j}": _size(model, leaf) for j, leaf in enumerate(own)}
    outer = numbered(len(inner))
    units = dimensions(outer * e, [*inner, outer])
    for leaf in inner:
        size = math.prod(sizes.get(base, 1.0) ** power for base, power in units[leaf])
        found[leaf] = use.inner(leaf.label, "in", size, (1.0,))
    return role(model, f, substitute(e, found), axis)
