"""Models as formats 1 and 2 stored them. The stored studies test the rest."""

import copy

from discover.grammar.expr import ZERO, Expr, lift
from discover.grammar.model import Dynamics, Flow, Model, Observation
from discover.grammar.variables import beside, value_of, velocity_of, zero_of
from discover.serialise.trees import from_tree, to_tree
from discover.serialise.upgrade import upgraded

X, V = value_of(0).leaf, velocity_of(0).leaf
A, B, C, D = (Expr("constant", label=name) for name in "abcd")


def trees(*expressions):
    return [*map(to_tree, expressions)]


FIRST = {
    "family": "H", "states": [0, 1], "rates": trees(V, -X), "diffusion": trees(ZERO, lift(2)),
    "sensed": [0, 1, 0], "absolute": trees(*map(lift, (1, 2, 3))), "between": ["held"],
    "relative": trees(ZERO, lift(4), ZERO), "rezeroed": [], "energy": to_tree(ZERO),
    "constants": [], "coupled": [],
}  # fmt: skip
SECOND = FIRST | {
    "rezeroed": [0], "counted": [1], "flows": [["a", 0, to_tree(A)]], "statement": ["said"],
    "readouts": [[2, *trees(A, B), -1], [2, *trees(C, D), 1]],
}  # fmt: skip


def test_the_first_format_has_states_and_noises():
    model = from_tree(FIRST, Model)
    assert model.dynamics == Dynamics((V, -X), (ZERO, lift(2)), ("held",))
    assert model.observe[:2] == (Observation(X, lift(1)), Observation(V, lift(2), lift(4)))


def test_zeros_and_readouts_become_means():
    model, read = from_tree(SECOND, Model), X + zero_of(0)
    assert [o.mean for o in model.observe] == [read, V, beside(1, C * read + D, A * read + B)]
    assert [o.counts for o in model.observe] == [False, True, False]
    assert (model.own, model.sensed, model.rezeroed) == ({0: 0, 1: 1}, (0, 1, 0), (0,))
    assert (model.flows, model.statement) == ((Flow("a", 0, A),), ("said",))


def test_it_leaves_the_old_tree_alone_and_a_new_one_as_it_is():
    old = copy.deepcopy(SECOND)
    new = upgraded(old)
    assert old == SECOND
    assert upgraded(new) == new
    today = to_tree(from_tree(old, Model))  # which has further keys, at their defaults
    assert new.pop("dynamics").items() <= today["dynamics"].items()
    pairs = zip(new.pop("observe"), today["observe"], strict=True)
    assert all(then.items() <= now.items() for then, now in pairs)
    assert new.items() <= today.items()
