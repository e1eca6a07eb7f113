"""Canonical form, edits, and the equations that programs become."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from programs import ANY_VALUES, LANGUAGE, programs, quick

from discover.evaluators.prior import Prior
from discover.grammar import edits
from discover.grammar.expr import TIME, derivative, evaluate
from discover.grammar.lower import lower
from discover.grammar.model import Model
from discover.grammar.module import Kind
from discover.grammar.program import Program, Role, Slot, Term
from discover.grammar.scales import Scales
from discover.grammar.variables import variable
from discover.serialise.trees import from_tree, to_tree

ROWS = np.random.default_rng(0).uniform(0.5, 1.5, (30, 4))
SCALES = Scales(1.0, 0.0, (1.0, 1.0), (0.3, 0.3), (0.01, 0.01), tuple(map(tuple, ROWS.tolist())))
BODIES = edits.bare(LANGUAGE, Role.POSITION)


def somewhere(equations):
    """Twenty random states, and positive constants."""
    random, prior = np.random.default_rng(1), Prior(equations.constants)
    values = prior.values(random.uniform(0.2, 0.6, len(prior.keys)))
    leaves = {c.leaf: value for c, value in zip(equations.constants, values, strict=True)}
    for index in (*equations.states, -1):
        leaves[variable(index)] = random.uniform(-1 if index % 2 else 0.5, 1.5, 20)
    return leaves | {TIME: 0.3}


def power(program):
    """The rate at which the program's own motion changes its energy."""
    equations = lower(LANGUAGE, program, SCALES)
    pairs = zip(equations.states, equations.rates, strict=True)
    change = sum(derivative(equations.energy, variable(i)) * rate for i, rate in pairs)
    return evaluate(change, somewhere(equations))


def uses(kind):
    modules = [module for module in LANGUAGE.of_kind(kind) if not module.free_form]
    products = {"conservative": Term("hyperbolic", (0,)), "friction": Term("cube", (1,))}
    first = (next(LANGUAGE.terms((Slot(Role.POSITION),) * 3, module)) for module in modules)
    return [replace(t, factors=(products[t.module],)) if t.module in products else t for t in first]


@pytest.mark.parametrize("term", uses(Kind.ENERGY), ids=str)
def test_every_energy_is_conserved(term):
    slots = (Slot(Role.POSITION),) * max(len(term.site), 2)
    program = Program(slots, (*BODIES.terms, term, Term("link", (0, 1)), Term("offset", (0,))))
    assert power(program) == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("module", ["impact", "bounce"])
def test_no_fit_and_no_start_gives_a_restitution_above_one(module):
    constants = lower(LANGUAGE, BODIES.edited(add=[Term(module, (0, 0))]), SCALES).constants
    prior = Prior([c for c in constants if c.name == "restitution"])
    values = prior.values(np.array([[-5.0], [0.0], [np.log(2)]]))[:, 0]
    assert values == pytest.approx([1, 1, 0.5])
    assert prior.theta({prior.keys[0]: 1.05}) == [0]


@pytest.mark.parametrize("term", uses(Kind.PORT), ids=str)
def test_every_port_only_takes_energy(term):
    taken = power(BODIES.edited(add=[term, Term("hinge", (0, 1))]))
    if LANGUAGE[term].lift:  # an impact acts only within its chart
        assert taken.max() < 1e-9 < -taken.min()
    else:
        assert (taken < 0).all()


@quick
@given(programs())
def test_the_order_of_terms_does_not_matter(program):
    assert Program(program.slots, program.terms[::-1] * 2) == program


@quick
@given(programs())
def test_edits_stay_in_the_language(program):
    children = edits.neighbours(LANGUAGE, program, ANY_VALUES)
    assert children
    assert program not in children
    assert all(lower(LANGUAGE, child, SCALES).rates for child in children[::7])


@quick
@given(programs())
def test_programs_and_equations_survive_json(program):
    equations = lower(LANGUAGE, program, SCALES)
    assert from_tree(json.loads(json.dumps(to_tree(program))), Program) == program
    assert from_tree(json.loads(json.dumps(to_tree(equations))), Model) == equations


@quick
@given(programs())
def test_derivatives_match_differences(program):
    equations = lower(
        LANGUAGE, program.edited(drop=[Term("coulomb", (i,)) for i in (0, 1)]), SCALES
    )
    leaves = somewhere(equations)
    for rate in equations.rates:
        for x in map(variable, equations.states):
            up, down = (evaluate(rate, leaves | {x: leaves[x] + h}) for h in (1e-6, -1e-6))
            slope = evaluate(derivative(rate, x), leaves)
            np.testing.assert_allclose(slope, (up - down) / 2e-6, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "terms",
    [
        [Term("viscous", (0,))],
        [Term("spring", (2,))],
        [Term("rate", (0,), (Term("linear", (0,)), Term("square", (0,))))],
        [Term("between", (0, 0))],
        [Term("no_such_module", (0,))],
    ],
)
def test_ill_typed_and_idle_terms_are_refused(terms):
    levels = edits.bare(LANGUAGE, Role.LEVEL)
    assert LANGUAGE.admits(levels)
    assert not LANGUAGE.admits(levels.edited(add=terms))


def test_a_damper_in_disguise_is_one_edit_from_the_port():
    disguised = BODIES.edited(add=[Term("rate", (1,), (Term("shifted", (3,)),))])
    near = edits.neighbours(LANGUAGE, disguised, ANY_VALUES)
    assert BODIES.edited(add=[Term("viscous", (1,))]) in near


def test_a_hidden_variable_must_act_on_something():
    alone = Program((*BODIES.slots, Slot(Role.POSITION)), (*BODIES.terms, Term("spring", (2,))))
    assert not LANGUAGE.admits(alone)
    assert LANGUAGE.admits(alone.edited(add=[Term("link", (0, 2))]))
