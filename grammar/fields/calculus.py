"""Expressions of fields and of many objects.

What is not local, such as a derivative or a sum over pairs, is a leaf whose label holds its
operand. So `evaluate` and `derivative` serve as they are, and see u, u_x and u_xx as independent.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from discover.grammar.expr import ONE, ZERO, Expr, derivative, evaluate, substitute
from discover.grammar.variables import named

_WITH_OPERAND = ("slope", "potential", "gather", "deposit", "own", "other", "pairs", "alias")
_UNIFORM = ("number", "constant", "context")
"""The same everywhere and throughout a run."""
ON_SITES = ("field", "forcing")
"""A field of the state, and one that is an input."""
WIDTH = Expr("constant", label="kernel/s")
SAME = Expr("same")
"""1 for the pair of an object with itself, and 0 for the others."""

Places = tuple[tuple[str, Expr], ...]
"""For each axis of the fields, its letter and the objects' variable that lies along it."""


def position(axis: str) -> Expr:
    return Expr("position", label=axis)


def slope(e: Expr, axes: str) -> Expr:
    """The derivative along each of these axes in turn, such as "xx"."""
    if e.op == "slope":
        e, axes = e.label[0], e.label[1] + axes
    return Expr("slope", label=(e, "".join(sorted(axes)))) if axes and e != ZERO else e


def laplacian(e: Expr, axes: str, times: int = 1) -> Expr:
    if not times:
        return e
    total = sum((slope(laplacian(e, axes, times - 1), 2 * axis) for axis in axes), ZERO)
    return total if len(axes) == 1 else alias(Expr("nabla", (e,), times), total)


def potential(e: Expr) -> Expr:
    """The field of mean zero whose Laplacian is `e`, less its mean."""
    return Expr("potential", label=(e,))


def gather(e: Expr, places: Places, axes: str = "") -> Expr:
    """A field, or a derivative of it, averaged over a Gaussian around each object."""
    return Expr("gather", label=(e, places, axes))


def deposit(amount: Expr, places: Places) -> Expr:
    """The field of each object's amount, spread by the same Gaussian."""
    return Expr("deposit", label=(amount, places))


def own(e: Expr) -> Expr:
    """In a pair of objects, the first one's value."""
    return e if e == ONE else Expr("own", label=(e,))


def other(e: Expr) -> Expr:
    return e if e == ONE else Expr("other", label=(e,))


def over_pairs(e: Expr, consecutive: bool) -> Expr:
    """For each object, the sum over its partners: all others, or those next to it in number."""
    return Expr("pairs", label=(e, consecutive))


def among(members: Sequence[int]) -> Expr:
    """1 for these objects, and 0 for the others."""
    return Expr("among", label=tuple(members))


def alias(shown: Expr | str, e: Expr) -> Expr:
    """`e`, written another way in a statement. A factor that is shown as ONE is left out."""
    if e in (ZERO, ONE):
        return e
    return Expr("alias", label=(e, named(shown) if isinstance(shown, str) else shown))


@lru_cache(50_000)
def contents_of(e: Expr) -> frozenset[Expr]:
    """Every leaf at any depth, but for the aliases themselves."""
    found = {leaf for leaf in e.leaves() if leaf.op != "alias"}
    for leaf in e.leaves():
        found |= contents_of(leaf.label[0]) if leaf.op in _WITH_OPERAND else set()
        found |= {WIDTH} if leaf.op in ("gather", "deposit") else set()
    return frozenset(found)


def is_uniform(e: Expr) -> bool:
    return all(leaf.op in _UNIFORM for leaf in contents_of(e))


def jet(leaf: Expr) -> tuple[Expr, str]:
    """A leaf as what is differentiated, and the axes."""
    return (leaf.label[0], leaf.label[1]) if leaf.op == "slope" else (leaf, "")


@dataclass(frozen=True)
class Flow:
    """coefficient × ∂^axes local: the form in which rates are stepped, and tested weakly."""

    coefficient: Expr
    axes: str
    local: Expr


def factors(e: Expr) -> Iterator[Expr]:
    if e.op == "mul":
        yield from (part for arg in e.args for part in factors(arg))
    elif e.op == "div" and e.args[0] != ONE:
        yield from (*factors(e.args[0]), Expr("div", (ONE, e.args[1])))
    else:
        yield e


@lru_cache(50_000)
def flows(e: Expr) -> tuple[Flow, ...]:
    """`e` as a sum of flows."""
    if is_uniform(e):
        return () if e == ZERO else (Flow(e, "", ONE),)
    match e.op:
        case "add" | "sub":
            return flows(e.args[0]) + flows(e.args[1] if e.op == "add" else -e.args[1])
        case "alias":
            return flows(e.label[0])
        case "slope":
            inner = (f for f in flows(e.label[0]) if f.local != ONE)
            return tuple(
                Flow(f.coefficient, "".join(sorted(f.axes + e.label[1])), f.local) for f in inner
            )
    common = math.prod(filter(is_uniform, factors(e)), start=ONE)
    rest = [part for part in factors(e) if not is_uniform(part)]
    if len(rest) > 1 or rest == [e]:
        return (Flow(common, "", math.prod(rest, start=ONE)),)
    return tuple(Flow(common * f.coefficient, f.axes, f.local) for f in flows(rest[0]))


def orders(rate: Expr) -> set[int]:
    """How many derivatives each of its flows takes in all."""
    return {
        len(flow.axes) + sum(len(jet(leaf)[1]) for leaf in flow.local.leaves())
        for flow in flows(rate)
    }


def _along(e: Expr, axis: str) -> Expr:
    """The chain rule."""
    total = ZERO
    for leaf in dict.fromkeys(e.leaves()):
        if leaf.op in (*ON_SITES, "slope", "potential", "deposit"):
            total += derivative(e, leaf) * slope(leaf, axis)
    return total + derivative(e, position(axis))


@lru_cache(50_000)
def expanded(e: Expr) -> Expr:
    """Without aliases, and with derivatives of nothing but single fields."""
    found = {}
    for leaf in (leaf for leaf in e.leaves() if leaf.op in ("alias", "slope")):
        found[leaf] = expanded(leaf.label[0])
        for axis in jet(leaf)[1]:
            found[leaf] = _along(found[leaf], axis)
    return substitute(e, found)


def are_alike(a: Expr, b: Expr) -> bool:
    """Whether one is a constant multiple of the other, as far as a few random points show."""
    random, both = np.random.default_rng(0), (expanded(a), expanded(b))
    leaves = dict.fromkeys(leaf for e in both for leaf in e.leaves())
    points = {x: 1.0 if x.op == "constant" else random.uniform(1, 2, 4) for x in leaves}
    with np.errstate(all="ignore"):
        ratios = evaluate(both[0], points) / (evaluate(both[1], points) * np.ones(4))
    return bool(np.ptp(ratios) < 1e-9 * np.abs(ratios).min())


def variation(density: Expr, field: Expr) -> Expr:
    """δ/δfield of the integral of a density, by Euler and Lagrange."""
    density, total = expanded(density), ZERO
    for leaf in dict.fromkeys(density.leaves()):
        if (parts := jet(leaf))[0] == field:
            total += (-1) ** len(parts[1]) * slope(derivative(density, leaf), parts[1])
    return total


def gradient(energy: Expr, x: Expr, distance: Expr) -> Expr:
    """The derivative of each object's energy by its own position `x`, as the others stand still."""
    total = derivative(energy, x)
    for leaf in dict.fromkeys(energy.leaves()):
        if leaf.op == "gather":
            field, places, axes = leaf.label
            along = (gather(field, places, axes + axis) for axis, own in places if own == x)
            total += derivative(energy, leaf) * sum(along, ZERO)
        elif leaf.op == "pairs":
            pull = derivative(leaf.label[0], distance) / distance * (own(x) - other(x))
            total += derivative(energy, leaf) * over_pairs(pull, leaf.label[1])
    return total


def in_symbols(e: Expr, helpers: Mapping[Expr, str]) -> Expr:
    """With `named` leaves, such as u_xx. `helpers` name the fields that are not local."""
    e, found = expanded(e), {}
    for leaf in (leaf for leaf in e.leaves() if leaf.op not in ("number", "constant", "time")):
        base, axes = jet(leaf)
        found[leaf] = named((helpers.get(base) or base.label) + f"_{axes}" * bool(axes))
    return substitute(e, found)
