"""From a table's program to its formula and its model."""

import itertools
import math
import re
import string
from collections.abc import Mapping, Sequence

from discover.evaluators.dataset import Dataset
from discover.evaluators.tables.functions import Function
from discover.grammar.algebra.convert import read
from discover.grammar.algebra.form import FREE
from discover.grammar.algebra.units import dimensions
from discover.grammar.constants import Constant, Support
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import ZERO, Expr, derivative, lift
from discover.grammar.knowledge import Knowledge
from discover.grammar.model import Model, Observation
from discover.grammar.modules import tables
from discover.grammar.operators import exp
from discover.grammar.parse import parse
from discover.grammar.program import Program, Term
from discover.grammar.variables import input_of

ABSOLUTE, RELATIVE, WIDENING = "noise/absolute", "noise/relative", "noise/widening"
_NOISES = {
    ABSOLUTE: ("sigma", "noise", (("x0", 1.0),)),
    RELATIVE: ("sigma_rel", "noise, as a share of the value", ()),
    WIDENING: ("widening", "noise, in units of the error bars", ()),
}
_NONE: Mapping[str, Expr] = {}
_LETTERS = [letter for letter in string.ascii_lowercase if letter not in "eijlot"]


def leaves_of(dataset: Dataset) -> list[Expr]:
    return [input_of(j).leaf for j in range(len(dataset.inputs))]


def constant_leaves(e: Expr) -> list[Expr]:
    return [leaf for leaf in dict.fromkeys(e.leaves()) if leaf.op == "constant"]


def inputs_in(e: Expr) -> list[int]:
    return sorted({leaf.label for leaf in e.leaves() if leaf.op == "input"})


def linear_in(e: Expr, constants: Sequence[Expr]) -> list[bool]:
    """For each constant, whether it belongs to a set in which `e` is jointly linear."""
    chosen = list[Expr]()
    for leaf in constants:
        if not {leaf, *chosen} & set(derivative(e, leaf).leaves()):
            chosen.append(leaf)
    return [leaf in chosen for leaf in constants]


def term_expression(
    term: Term, dataset: Dataset, knowledge: Knowledge, functions: Mapping[str, Expr] = _NONE
) -> Expr:
    def function(name: str) -> Expr:
        if name not in functions:
            module = name.rpartition("__")[0]
            raise DiscoverError(f"this study needs the module {module}; load it with --plugin")
        return functions[name]

    leaves = leaves_of(dataset)
    if term.module == tables.summand.name:
        fresh = (Expr("constant", label=key) for key in tables.keys_of([term]))
        return read(term.formula[0], leaves, fresh, function)
    known = {"pi": lift(math.pi)} | {
        c.symbol: x for c, x in zip(dataset.inputs, leaves, strict=True)
    }

    def leaf(name: str) -> Expr:
        if name == dataset.observed[0].symbol:
            raise DiscoverError(f"{name} is the target, and may not appear on the right as well")
        key = tables.shared_key(name)
        own = lift(knowledge.fixed[key]) if key in knowledge.fixed else Expr("constant", label=key)
        return known.get(name, own)

    e = parse(term.formula[0][1:], leaf)
    return exp(e) if term.site[0] else e


def _label(term: Term, words: Mapping[str, str], names: Mapping[str, str]) -> str:
    """A term in the user's `words` for its leaves. `names` are the constants', by key."""
    if term.module == tables.stated.name:
        return term.formula[0][1:]
    text = re.sub(r"\*\*\((\d+)\)", r"**\1", term.formula[0]).replace("+ -", "- ")
    text = re.sub(r"(?<![\w/*])1\*(?!\*)", "", text)
    own = (names.get(key, "c") for key in tables.keys_of([term]))
    return re.sub(
        rf"\w+|{FREE}", lambda x: next(own) if x[0] == FREE else words.get(x[0], x[0]), text
    )


def _noise(program: Program, bar: float) -> tuple[list[Constant], Expr, Expr]:
    """Its constants, its absolute variance and its relative one."""
    keys = [WIDENING] if bar else [ABSOLUTE] * (not program.using(tables.proportional))
    keys += [RELATIVE] * bool(program.using(tables.proportional, tables.mixed))
    wild = ", with outliers" * bool(program.using(tables.outliers))
    found = {
        key: Constant(key, name, 0, meaning + wild, Support.NOISE, 1.0, unit)
        for key, (name, meaning, unit) in _NOISES.items()
        if key in keys
    }
    squares = {key: constant.leaf**2 for key, constant in found.items()}
    absolute = squares[WIDENING] * bar**2 if bar else squares.get(ABSOLUTE, ZERO)
    return list(found.values()), absolute, squares.get(RELATIVE, ZERO)


def lower(
    program: Program, dataset: Dataset, knowledge: Knowledge, bar: float,
    functions: Mapping[str, Function],
) -> Model:  # fmt: skip
    """`bar` is the typical error bar, or zero without any."""
    law, shapes = tables.law_of(program).terms, {name: f.e for name, f in functions.items()}
    mean = sum((term_expression(term, dataset, knowledge, shapes) for term in law), ZERO)
    leaves = constant_leaves(mean)
    given = {
        leaf: leaf.label[7:] for leaf in leaves if leaf.label.startswith(tables.shared_key(""))
    }
    taken = {*given.values(), *(c.symbol for c in (*dataset.observed, *dataset.inputs))}
    names = (n for n in itertools.chain(_LETTERS, map("c{}".format, range(999))) if n not in taken)
    units, meanings = dimensions(mean, leaves), dict.fromkeys(given, "as you wrote it")
    meanings |= {
        c.leaf: f"{c.name} of {c.meaning}" for f in functions.values() for c in f.constants
    }
    constants = [
        Constant(
            leaf.label, given.get(leaf) or next(names), 0,
            meanings.get(leaf, "coefficient" if linear else "inner constant"),
            Support.REAL, 1.0, units[leaf], linear=linear,
        )
        for leaf, linear in zip(leaves, linear_in(mean, leaves), strict=True)
    ]  # fmt: skip
    noises, absolute, relative = _noise(program, bar)
    lawful = program.using(tables.stated) or inputs_in(mean)
    words = {f"x{j}": channel.symbol for j, channel in enumerate(dataset.inputs)}
    for name, f in functions.items():
        words[name] = f"{f.module}({', '.join(words[f'x{j}'] for j in f.columns)})"
    labels = {str(term): _label(term, words, {c.key: c.name for c in constants}) for term in law}
    labels |= {str(module.at()): module.meaning for module in tables.MODULES if not module.sockets}
    return Model(
        "formula" if lawful else "none", (*constants, *noises),
        observe=(Observation(mean, absolute, relative),), labels=labels,
    )  # fmt: skip
